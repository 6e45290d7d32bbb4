//! Pushes what a run does to a person who watches it.
//!
//! Invariant: a client that resumes from the last [`News::next`] that it saw misses no output and
//! gets none twice.

use std::sync::Arc;

use plane_engine::{History, Outcome, Until, Update};
use plane_graph::{
    Failure, NodeId, RunId, Seq,
    call::{self, Note},
    event::{CallKind, Event, Kind},
    fold::{RunState, RunStatus},
};
use serde::{Deserialize, Serialize};

use super::{Caller, Request, Start, input::Connection};
use crate::{Leaving, Runtime};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub until: Until,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StartAndFollow {
    pub start: Start,
    pub watch: Watch,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Follow {
    pub run: RunId,
    pub from: Seq,
    pub watch: Watch,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct News {
    /// Where to resume following.
    pub next: Seq,
    pub report: Report,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Comes first, and tells whether the run is that of a plain command.
    Attached {
        command: bool,
    },
    /// The command reads its standard input. [`super::FeedInput`] answers.
    WantsInput,
    Note {
        node: NodeId,
        name: String,
        note: Note,
    },
    /// The run carries on by itself once it can.
    Stalled(Failure),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Followed {
    Reached(Outcome),
    RuntimeLeft(Leaving),
}

impl Request for StartAndFollow {
    const NAME: &str = "start-and-follow";
    const REPEATABLE: bool = true;
    type Item = News;
    type Reply = Followed;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, News>) -> Result<Followed, Failure> {
        let run = self.start.run_id();
        let command = match self.start.plugins.first() {
            Some(pin) => runtime.engine.plugin(pin.digest).await?.description().command,
            None => false,
        };
        let input = command.then(|| Connection::open(runtime, run)).flatten();
        let started = runtime.start(self.start, caller.user).await?;
        // This client's input is not the one that an earlier run has been reading.
        let input = input.filter(|_| started.created);
        let state = if started.created { RunState::default() } else { runtime.engine.history(run).await?.state };
        follow(runtime, caller, Follow { run, from: 0, watch: self.watch }, state, command, input).await
    }
}

impl Request for Follow {
    const NAME: &str = "follow";
    const REPEATABLE: bool = true;
    type Item = News;
    type Reply = Followed;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, News>) -> Result<Followed, Failure> {
        let state = runtime.engine.history(self.run).await?.state;
        let command = match state.root() {
            Some(root) => runtime.engine.plugin(state.plugin(root).digest).await?.description().command,
            None => false,
        };
        follow(runtime, caller, self, state, command, None).await
    }
}

async fn follow(
    runtime: &Runtime,
    caller: &mut Caller<'_, News>,
    Follow { run, from, watch }: Follow,
    state: RunState,
    command: bool,
    input: Option<Connection<'_>>,
) -> Result<Followed, Failure> {
    let mut next = from.min(state.len);
    let mut follower = runtime.engine.follow(run, next);
    let mut history = History { state, log: follower.log().clone() };
    caller.push(News { next, report: Report::Attached { command } }).await?;
    loop {
        let (state, caught_up) = (&history.state, next >= history.state.len);
        if let Some(root) = state.root().filter(|_| caught_up && state.status().has_ended()) {
            return Ok(Followed::Reached(Outcome { status: state.status(), result: history.outcome(root).await? }));
        }
        let may_need_person = caught_up && state.status() == RunStatus::Waiting && !state.pending.is_empty();
        caller.flush().await?;
        let report = tokio::select! {
            biased;
            why = runtime.leaving() => return Ok(Followed::RuntimeLeft(why)),
            gone = caller.gone() => return Err(gone),
            update = follower.next() => match update? {
                Update::Events(events) => {
                    for event in events {
                        if event.seq == history.state.len {
                            history.state.apply(&event).map_err(|misfit| Failure::error(misfit.to_string()))?;
                        }
                        next = event.seq + 1;
                        if let Some(report) = report(&history, &event).await? {
                            caller.push(News { next, report }).await?;
                        }
                    }
                    continue;
                }
                Update::Progress(..) => continue,
                Update::Stalled(why) => Report::Stalled(why),
            },
            Some(()) = async { input.as_ref()?.wanted.notified().await; Some(()) } => Report::WantsInput,
            Ok(outcome @ Outcome { result: None, .. }) = runtime.engine.outcome(run, Until::NeedsPerson),
                if may_need_person && watch.until == Until::NeedsPerson => return Ok(Followed::Reached(outcome)),
        };
        caller.push(News { next, report }).await?;
    }
}

async fn report(history: &History, event: &Event) -> Result<Option<Report>, Failure> {
    let (Some(node), Kind::Called(CallKind::Note)) = (event.node, &event.kind) else { return Ok(None) };
    let call::Request::Note(note) = history.log.value_of(event).await? else { return Ok(None) };
    Ok(Some(Report::Note { node, name: history.state.node(node).name.to_string(), note }))
}
