//! Answers the calls of one sandbox.
//!
//! Invariant: every call passes through [`Caller::answer`], which gives the recorded reply if there
//! is one and otherwise records the call before doing anything about it. A live reply is read back
//! from what was just recorded, by the code that replays it, so the two cannot differ. Waking,
//! recovery, retries and `plane replay` are all this one path.

mod aside;
mod children;
mod effect;
mod fork;
mod load;
mod model;
mod postpone;
mod record;
mod request;
mod time;
mod wait;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
pub(crate) use effect::finish_file_change;
pub(crate) use model::UnderWay;
use plane_graph::{
    Failure, NodeId,
    call::{Call, Reply, Request},
    limits::Limit,
    seam::{Effects, Exit, Halt, Host},
};
use tokio::{
    sync::{Mutex, Notify},
    time::Instant,
};

use crate::{pool::Signal, run::Run};

/// What replaying a sandbox costs before its computing: to start it, and for each call.
const COST_OF_START: Duration = Duration::from_micros(30);
const COST_OF_CALL: Duration = Duration::from_micros(2);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Live,
    /// Nothing is done past the end of the record.
    Replay,
    /// As `Replay`, on another build. The record holds only what a node inherits.
    Trial,
}

/// Why a sandbox must end.
pub(crate) enum Stop {
    Evicted,
    EndOfRecord,
    /// The node fails: a limit, a divergence, or a cancellation that no call could carry.
    Fail(Failure),
    /// The host cannot go on for now, through no fault of the node's.
    Trouble(Failure),
}

impl From<Failure> for Stop {
    fn from(trouble: Failure) -> Self {
        Self::Trouble(trouble)
    }
}

type Answered<T = Reply> = Result<T, Stop>;

pub(crate) struct Session {
    caller: Mutex<Caller>,
    replaying: AtomicBool,
    /// The last recorded call has been answered.
    pub caught_up: Notify,
}

/// The host's side of a node's code.
struct Caller {
    run: Arc<Run>,
    node: NodeId,
    signal: Arc<Signal>,
    mode: Mode,
    cursor: record::Cursor,
    clock: time::NodeClock,
    effects: Option<Arc<dyn Effects>>,
    grants: effect::CachedGrants,
    begun: Option<effect::Begun>,
    aside: aside::Aside,
    /// That of its latest model call, with the call.
    meter: Option<(plane_graph::Seq, Arc<plane_graph::usage::Meter>)>,
    /// What it would take to get back to this point.
    cost: Duration,
    computing_since: Instant,
    stop: Option<Stop>,
    /// The standard output of a trial, which has no record to put it in.
    printed: Vec<u8>,
}

impl Session {
    pub fn new(run: &Arc<Run>, node: NodeId, signal: Arc<Signal>, mode: Mode) -> Arc<Self> {
        let caller = Caller::new(run, node, signal, mode);
        // A record from elsewhere is no proof that its code ends.
        let replaying = AtomicBool::new(caller.is_replaying() && !run.log.records().are_foreign());
        Arc::new(Self { caller: Mutex::new(caller), replaying, caught_up: Notify::new() })
    }

    /// Why the host stopped the sandbox, or would have.
    pub async fn close(&self, exit: &Exit) -> Option<Stop> {
        let mut caller = self.caller.lock().await;
        let stop = match (caller.stop.take(), exit) {
            (None, Exit::Done(_) | Exit::Next(_)) if !caller.cursor.is_at_end() => {
                Box::pin(caller.check_nothing_is_left()).await.err()
            }
            (None, Exit::Done(_) | Exit::Next(_) | Exit::Failed(_)) => caller.check_more_than_cleanup(exit).err(),
            (stop, _) => stop,
        };
        if matches!((&stop, &caller.aside), (Some(Stop::Evicted), aside::Aside::Sandboxed)) {
            caller.keep_open();
        }
        stop
    }

    /// What a trial printed, and whether it stopped short of the end of its record.
    pub async fn remains(&self) -> (Vec<u8>, bool) {
        let mut caller = self.caller.lock().await;
        (std::mem::take(&mut caller.printed), caller.next_inherited().is_some())
    }
}

#[async_trait]
impl Host for Session {
    async fn call(&self, call: Call) -> Result<Reply, Halt> {
        let mut caller = self.caller.lock().await;
        if caller.stop.is_some() {
            return Err(Halt);
        }
        caller.cost = caller.cost + caller.computing_since.elapsed() + COST_OF_CALL;
        let reply = caller.answer(call).await;
        caller.computing_since = Instant::now();
        if self.replaying.load(Ordering::Relaxed) && !caller.is_replaying() {
            self.replaying.store(false, Ordering::Relaxed);
        }
        if caller.mode != Mode::Live && reply.is_ok() && caller.cursor.is_at_end() {
            self.caught_up.notify_one();
        }
        reply.map_err(|stop| {
            caller.stop = Some(stop);
            Halt
        })
    }

    fn is_replaying(&self) -> bool {
        self.replaying.load(Ordering::Relaxed)
    }
}

impl Caller {
    fn new(run: &Arc<Run>, node: NodeId, signal: Arc<Signal>, mode: Mode) -> Self {
        let mut locked = run.lock();
        let recorded = locked.state.node(node);
        let started = locked.state.node(recorded.seeded_by).began_at.unwrap_or(recorded.spawned_at);
        Self {
            run: run.clone(),
            node,
            signal,
            mode,
            cursor: record::Cursor::new(recorded),
            clock: time::NodeClock::new(started),
            effects: locked.held_open.remove(&node),
            grants: None,
            begun: None,
            aside: Default::default(),
            meter: None,
            cost: COST_OF_START,
            computing_since: Instant::now(),
            stop: None,
            printed: Vec::new(),
        }
    }

    /// Leaves what could not be opened again to the node's next sandbox.
    fn keep_open(&mut self) {
        if let Some(effects) = self.effects.take().filter(|effects| effects.holds_open()) {
            let mut run = self.run.lock();
            let holder = run.state.holder(self.node);
            if run.state.node(holder).ended.is_none() {
                run.held_open.insert(holder, effects);
            }
        }
    }

    /// An inherited record does not count: a new build may do anything before it gets to a call.
    fn is_replaying(&self) -> bool {
        self.mode == Mode::Replay || self.cursor.has_own_left()
    }

    async fn answer(&mut self, call: Call) -> Answered {
        match call {
            Call::Spawn(step) => self.spawn(*step).await,
            Call::Wait(wait, deadline) => self.wait(wait, deadline).await,
            Call::Clock => self.read_clock().await,
            Call::Progress(progress) => {
                if self.mode == Mode::Live && !self.is_replaying() {
                    self.run.feed.report_progress(self.node, progress);
                }
                Ok(Reply::Done)
            }
            // These futures are large, and most calls are one of the above.
            Call::Load(load) => Box::pin(self.load(load)).await,
            Call::RunId(which) => Box::pin(self.run_id(which)).await,
            Call::Request(Request::Effect(effect)) => Box::pin(self.effect(effect)).await,
            Call::Request(request) => Box::pin(self.request(request)).await,
            Call::Begin(effect) => Box::pin(self.begin(effect)).await,
            Call::Finish => Box::pin(self.finish()).await,
            Call::Abandon => Box::pin(self.abandon()).await,
        }
    }

    /// Comes before each new entry in the record, which is about `bytes` large.
    async fn go_live(&mut self, bytes: u64) -> Answered<()> {
        self.require_live()?;
        let is_too_far_ahead = {
            let run = self.run.lock();
            run.check_budget(self.node, Limit::Record, bytes).map_err(Stop::Fail)?;
            run.is_too_far_ahead()
        };
        if is_too_far_ahead {
            Box::pin(self.run.durable()).await?;
        }
        Ok(())
    }

    fn require_live(&self) -> Answered<()> {
        if self.mode == Mode::Live { Ok(()) } else { Err(Stop::EndOfRecord) }
    }
}
