//! What one sandbox knows, and its way out.
//!
//! Invariant: calls reach the host in the order in which the guest meant them. Buffered writes go
//! first, and an effect that was begun is finished before the next.
//!
//! An import stops its guest by returning an error. A `Failure` becomes the node's own, and `Halt`
//! and `Crowded` the exits of those names. Anything else is a trap.

use std::{collections::VecDeque, sync::Arc};

use plane_graph::{
    Digest, Json, Time,
    agent::AgentTask,
    call::{Call, Reply, Request},
    limits::{Limit, Limits},
    seam::{Halt, Host, Job},
    source::Source,
};
use wasmtime::{Error, Result, component::ResourceTable};

use crate::{
    compute::Meter,
    files::{self, Files},
    io::Awaited,
    machine::Machine,
    memory::{Account, Growth},
    wasi::{Wasi, flush_output},
};

/// Streams, files, requests and pollables that one node may hold open.
pub const MOST_HANDLES: usize = 100_000;

pub struct State {
    pub job: Job,
    pub source: Arc<Source>,
    pub table: ResourceTable,
    pub memory: Arc<Account>,
    /// The node's clock, as of the last reply that told it.
    pub clock: Time,
    pub wasi: Wasi,
    pub files: Files,
    pub growth: Growth,
    pub meter: Meter,
    /// The remote tasks that work for the node or wait for its answer.
    pub agent_tasks: VecDeque<AgentTask>,
    /// The guest has called an import, and so may have learned something of its job.
    pub has_imported: bool,
    /// None in stock.
    host: Option<Arc<dyn Host>>,
    /// Whose effect has been begun and not yet finished.
    begun: Option<Arc<dyn Awaited>>,
}

impl State {
    pub fn new(job: Job, source: Arc<Source>, host: Arc<dyn Host>, machine: &Machine) -> Self {
        let mut state = Self::without_host(job, source, machine);
        state.meter.resume(!host.is_replaying());
        state.host = Some(host);
        state
    }

    /// That of a sandbox without a node.
    pub fn vacant(machine: &Machine) -> Self {
        Self::without_host(blank_job(Limits::default()), Arc::default(), machine)
    }

    fn without_host(job: Job, source: Arc<Source>, machine: &Machine) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_HANDLES);
        let memory = Account::new(machine.budget.clone(), job.limits.get(Limit::Memory));
        Self {
            wasi: Wasi::default(),
            files: Files::default(),
            growth: Growth(memory.charge()),
            meter: Meter::paused(machine.ticker.clone(), &job.limits),
            job,
            source,
            table,
            memory,
            clock: Time::default(),
            has_imported: false,
            host: None,
            begun: None,
            agent_tasks: VecDeque::new(),
        }
    }

    pub fn importing(&mut self) -> &mut Self {
        self.has_imported = true;
        self
    }

    /// Makes a call, after whatever must come before it.
    pub async fn call(&mut self, call: impl Into<Call>) -> Result<Reply> {
        let call = call.into();
        flush_output(self).await?;
        // Were writes cut at a log line or a clock read, a build that adds one would make other effects.
        if !matches!(call, Call::Clock | Call::Progress(_) | Call::Request(Request::Note(_))) {
            self.flush_writes().await?;
        }
        let reply = self.call_unflushed(call).await?;
        if !self.agent_tasks.is_empty() {
            Box::pin(crate::node::dialogue::pass_on_cancellation(self, &reply)).await?;
        }
        Ok(reply)
    }

    /// Makes a call ahead of buffered file writes. It serves to flush them.
    pub async fn call_unflushed(&mut self, call: Call) -> Result<Reply> {
        if matches!(call, Call::Request(Request::Effect(_)) | Call::Begin(_)) {
            self.finish_begun().await?;
        }
        self.send(call).await
    }

    async fn send(&mut self, call: Call) -> Result<Reply> {
        self.meter.pause();
        let host = self.host.as_ref().ok_or(Halt)?;
        let reply = host.call(call).await?;
        self.meter.resume(!host.is_replaying());
        Ok(reply)
    }

    /// Runs before each call that the world or another node could notice, and when the guest ends.
    pub async fn flush_writes(&mut self) -> Result<()> {
        files::flush_writes(self).await
    }

    /// Reads the node's clock.
    pub async fn now(&mut self) -> Result<Time> {
        match self.call(Call::Clock).await? {
            Reply::Time(time) => self.clock = time,
            other => return Err(unexpected(other)),
        }
        Ok(self.clock)
    }

    /// Makes the next effect that `awaited` needs, if it needs one, and waits for the reply.
    pub async fn perform(&mut self, awaited: &dyn Awaited) -> Result<()> {
        self.flush_writes().await?;
        self.finish_begun().await?;
        if awaited.is_ready(self) {
            return Ok(());
        }
        let effect = awaited.effect(self)?;
        let reply = self.call(effect).await?;
        awaited.receive(self, reply)
    }

    /// Begins the next effect that `awaited` needs. It must not be ready, and no effect begun.
    pub async fn begin(&mut self, awaited: Arc<dyn Awaited>) -> Result<()> {
        let effect = awaited.effect(self)?;
        match self.call(Call::Begin(effect)).await? {
            Reply::Done => self.begun = Some(awaited),
            refusal => awaited.receive(self, refusal)?,
        }
        Ok(())
    }

    pub fn has_begun(&self) -> bool {
        self.begun.is_some()
    }

    /// Waits for the effect that was begun, if one was, and hands its reply to whoever awaits it.
    pub async fn finish_begun(&mut self) -> Result<()> {
        let Some(awaited) = self.begun.take() else { return Ok(()) };
        let reply = self.send(Call::Finish).await?;
        awaited.receive(self, reply)
    }

    /// Gives up on the effect that was begun, if it was for this very `awaited`.
    pub async fn abandon(&mut self, awaited: &dyn Awaited) -> Result<()> {
        if self.begun.take_if(|begun| std::ptr::addr_eq(Arc::as_ptr(begun), awaited)).is_some() {
            self.send(Call::Abandon).await?;
        }
        Ok(())
    }

    /// Makes the calls that are still owed when the guest has ended.
    pub async fn close(&mut self) -> Result<()> {
        flush_output(self).await?;
        if let Some(begun) = self.begun.clone() {
            self.abandon(&*begun).await?;
        }
        self.flush_writes().await
    }
}

/// The job of a guest that runs no node.
pub fn blank_job(limits: Limits) -> Job {
    let (plugin_name, node_type) = ("plugin".into(), "".into());
    Job { plugin_name, node_type, input: Json::null(), attached: false, seed: Digest::default(), limits }
}

/// Stops a guest whose import has no way to pass on `reply`. A failure becomes the node's own.
pub fn unexpected(reply: Reply) -> Error {
    match reply {
        Reply::Failed(failure) => failure.into(),
        _ => Error::msg("the host's reply does not fit the call"),
    }
}
