//! `plane worker` and `plane workers`, and what other commands do when the store is shared.

use std::time::Duration;

use plane_effects::Supplies;
use plane_engine::{QUEUE_LABEL, are_local};
use plane_graph::{Failure, limits::parse_duration};
use plane_server::{
    api::Start,
    fleet::{Duty, IsServed, ListWorkers, QueueRow, SharedStore, Worker, WorkerRow, check_queue, move_store},
};
use plane_store::DEFAULT_QUEUE;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    context::{Context, Error, Result, labelled, program, say},
    views::phrases::{count, moment, table},
};

/// Carry out the runs of the PostgreSQL store in PLANE_STORE, until stopped
#[derive(clap::Args)]
pub struct Work {
    /// The queues to serve
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_value = DEFAULT_QUEUE)]
    queue: Vec<String>,
    /// How many runs to have at work at once. Runs that wait do not count
    #[arg(long, value_name = "RUNS", default_value_t = Duty::default().most as u32, value_parser = clap::value_parser!(u32).range(1..))]
    concurrency: u32,
    /// How long it may be out of touch before others take over its runs
    #[arg(long, value_name = "DURATION", default_value = "15s")]
    lease: String,
    /// What the record and `plane workers` call it. By default, the host's name and the process id
    #[arg(long)]
    name: Option<String>,
}

impl Work {
    fn duty(self) -> Result<Duty, Failure> {
        let lease = parse_duration(&self.lease).map_err(|failure| failure.context("`--lease`"))?;
        if !(Duration::from_secs(1)..=Duration::from_secs(3600)).contains(&lease) {
            return Err(Failure::invalid("`--lease` is not from 1s to 1h").hint("leave it out for 15s"));
        }
        if self
            .name
            .as_ref()
            .is_some_and(|name| !(1..=64).contains(&name.trim().len()) || name.contains(char::is_control))
        {
            return Err(
                Failure::invalid("`--name` is not a line of 1 to 64 bytes").hint("leave it out for the host's name")
            );
        }
        let queues = self.queue.iter().map(|name| queue(name)).collect::<Result<_, _>>()?;
        Ok(Duty { name: self.name, queues, most: self.concurrency as usize, lease })
    }

    pub async fn run(self, context: &Context) -> Result {
        let duty = self.duty().map_err(Error::Usage)?;
        // Before the first claim, so that no signal finds it with runs and unprepared.
        let listen = |kind| signal(kind).map_err(|error| Failure::error(format!("cannot listen for signals: {error}")));
        let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
        let worker = Worker::start(context.client.home().clone(), program()?, duty).await?;
        let member = worker.member();
        let printed = context
            .print(&json!({ "name": member.name, "machine": member.machine, "queues": member.queues }), || {
                [format!("worker {} serves {}", member.name, member.queues.join(", "))]
            });
        let mut told_to_stop = async || {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        told_to_stop().await;
        say("draining: writes under way get to end; a second signal stops at once");
        tokio::select! {
            () = worker.drain() => printed,
            () = told_to_stop() => Err(Error::Exit(Error::TERMINATED)),
        }
    }
}

/// Show the workers of a PostgreSQL store, and the runs that wait for them
#[derive(clap::Args)]
pub struct List {}

impl List {
    pub async fn run(self, context: &Context) -> Result {
        let roster = context.call(&ListWorkers).await?;
        context.print(&roster, || {
            let workers = roster.workers.iter().map(|WorkerRow { name, machine, queues, runs, concurrency, since }| {
                [
                    name.clone(),
                    machine.clone(),
                    queues.join(","),
                    runs.to_string(),
                    concurrency.to_string(),
                    moment(*since),
                ]
            });
            let queues = roster.queues.iter().map(|QueueRow { name, ready, sleeping, workers }| {
                [name.clone(), ready.to_string(), sleeping.to_string(), workers.to_string()]
            });
            let mut lines = vec![format!("store {}; this machine is {}", roster.store, roster.machine), String::new()];
            match roster.workers.is_empty() {
                true => lines.push("no workers; start one with `plane worker`".into()),
                false => {
                    let heading = ["WORKER", "MACHINE", "QUEUES", "RUNS", "CONCURRENCY", "SINCE"].map(String::from);
                    lines.extend(table([heading].into_iter().chain(workers)));
                }
            }
            if !roster.queues.is_empty() {
                let heading = ["QUEUE", "READY", "SLEEPING", "WORKERS"].map(String::from);
                lines.extend([String::new()].into_iter().chain(table([heading].into_iter().chain(queues))));
            }
            lines
        })
    }
}

/// A queue's name as people type it.
pub fn queue(typed: &str) -> Result<String, Failure> {
    let name = typed.trim().to_lowercase();
    check_queue(&name).map(|()| name)
}

pub fn is_shared(context: &Context) -> bool {
    !crate::remote::is_chosen() && context.client.home().shared_store().is_some()
}

/// What this process has for a new run. It need not have the secrets of one that goes to a worker.
pub async fn supplies(context: &Context, start: &Start, is_detached: bool) -> Result<Supplies> {
    let (grants, named) = (&start.permissions.grants, start.labels.get(QUEUE_LABEL));
    if is_shared(context) && !are_local(grants) {
        let queue = named.map_or(DEFAULT_QUEUE, String::as_str);
        let is_served = context.call(&IsServed(queue.into())).await?;
        if !is_served && (is_detached || named.is_some()) {
            say(&labelled("note", &format!("the run waits until `plane worker --queue {queue}` is started")));
        }
        if is_served || is_detached || named.is_some() {
            // A plain command may stay here all the same.
            let mut supplies = Supplies::gather(&Default::default())?;
            supplies.add_variables(grants.secrets.clone());
            return Ok(supplies);
        }
    }
    Supplies::gather(grants).map_err(Error::Usage)
}

/// `plane store move`.
pub async fn move_runs(context: &Context, url: Option<String>) -> Result {
    let home = context.client.home();
    let to = url.as_deref().map(SharedStore::at).transpose().map_err(Error::Usage)?.or(home.shared_store().cloned());
    let nowhere = || Failure::invalid("no store to move to is named").hint("set PLANE_STORE, or give its URL");
    let to = to.ok_or_else(|| Error::Usage(nowhere()))?;
    let moved = move_store(home, program()?, &to).await?;
    context.print(&moved, || {
        let left_out =
            moved.left_out.iter().map(|what| format!("left out the {what}, as the store has one of that name"));
        let done = format!(
            "moved {} to {to}; the old file is kept as {}",
            count(moved.runs as u64, "run"),
            moved.kept.display()
        );
        [done].into_iter().chain(left_out)
    })
}
