//! Pushes what a run does to a person who watches it.
//!
//! Invariant: a client that resumes from the last [`News::next`] that it saw gets every byte of a
//! plain command's output once, and no line twice.

mod glance;
mod happenings;
mod narrate;
mod relay;

use std::sync::Arc;

use plane_engine::{Follower, History, Outcome, Tokens, Until, Update};
use plane_graph::{
    Blob, Failure, NodeId, RunId, Seq,
    call::Progress,
    fold::{RunState, RunStatus},
};
use serde::{Deserialize, Serialize};

use self::{glance::Glancer, narrate::Narrator};
pub use self::{
    happenings::Happening,
    relay::{Halt, Relay, Standing},
};
use super::{Caller, Identity, Request, Role, Start, input::Connection};
use crate::{
    Leaving, Runtime,
    views::{Branch, Brief, LogLine, PendingItem},
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Watch {
    pub until: Until,
    /// Whether the client redraws a tree, rather than printing a line for each node.
    pub tree: bool,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct StartAndFollow {
    pub start: Start,
    pub watch: Watch,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Follow {
    pub run: RunId,
    pub from: Seq,
    pub watch: Watch,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct News {
    /// Where to resume following.
    pub next: Seq,
    pub report: Report,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Report {
    /// Comes first, and tells whether the run is that of a plain command.
    Attached {
        command: bool,
    },
    /// A node that takes commands has started.
    TakesCommands,
    /// The command reads its standard input. [`super::FeedInput`] answers.
    WantsInput,
    /// What a plain command writes.
    Output {
        stderr: bool,
        bytes: Blob,
    },
    /// What any other node logs or prints.
    Line(LogLine),
    /// More of what a model is writing in reply to the event `call`. A client that comes late gets the
    /// text so far. It is provisional: only the whole reply is recorded.
    Tokens {
        node: NodeId,
        /// The node's type.
        name: String,
        call: Seq,
        text: String,
        /// No more follows, be the reply whole or not.
        last: bool,
    },
    /// Only for the first nodes, and the first failures after them.
    Ended(Box<Brief>),
    Refused(Failure),
    Frame(Frame),
    /// The oldest items that wait for a person, in the run or its child runs, and how many there are.
    Pending {
        oldest: Vec<PendingItem>,
        count: u64,
    },
    /// The run carries on by itself once it can.
    Stalled(Failure),
}

/// How the run stands.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Frame {
    pub status: RunStatus,
    pub nodes: u64,
    pub ended: u64,
    /// From its start to its latest event.
    pub took_micros: u64,
    /// Empty unless it was asked for.
    pub tree: Vec<Branch>,
    pub progress: Vec<(NodeId, Progress)>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Followed {
    Reached(Outcome),
    RuntimeLeft(Leaving),
}

impl Runtime {
    /// Chooses the machine of a run that its starter follows, and tells whether it is a plain command.
    async fn place_followed(&self, start: &mut Start) -> Result<bool, Failure> {
        let command = self.first_plugin(start).await?.description().command;
        self.place_awaited(start, command).await.map(|()| command)
    }

    /// Whether the run is a plain command that a person started, whose output is its own.
    async fn is_attached_command(&self, state: &RunState) -> Result<bool, Failure> {
        let Some(root) = state.root().filter(|_| state.launch.parent.is_none()) else { return Ok(false) };
        Ok(self.engine.plugin(state.plugin(root).digest).await?.description().command)
    }
}

impl Request for StartAndFollow {
    const NAME: &str = "start-and-follow";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = true;
    type Item = News;
    type Reply = Followed;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        self.start.admit(runtime, by).await
    }

    async fn serve(mut self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, News>) -> Result<Followed, Failure> {
        let run = self.start.run_id();
        let command = runtime.place_followed(&mut self.start).await?;
        let input = command.then(|| Connection::open(runtime, run)).flatten();
        // It comes first, or a quick model's text would be gone.
        let follower = runtime.engine.follow(run, 0);
        let started = runtime.start(self.start, caller.user).await?;
        // This client's input is not the one that an earlier run has been reading.
        let input = input.filter(|_| started.created);
        let state = if started.created { RunState::default() } else { runtime.engine.history(run).await?.state };
        follow(runtime, caller, Follow { run, from: 0, watch: self.watch }, follower, state, command, input).await
    }
}

impl Request for Follow {
    const NAME: &str = "follow";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = News;
    type Reply = Followed;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, News>) -> Result<Followed, Failure> {
        let state = runtime.engine.history(self.run).await?.state;
        let command = runtime.is_attached_command(&state).await?;
        let follower = runtime.engine.follow(self.run, self.from.min(state.len));
        follow(runtime, caller, self, follower, state, command, None).await
    }
}

/// `state` is the run as it stood when the client came, so that an old failure is not taken for the end.
async fn follow(
    runtime: &Runtime,
    caller: &mut Caller<'_, News>,
    Follow { run, from, watch }: Follow,
    mut follower: Follower,
    state: RunState,
    command: bool,
    input: Option<Connection<'_>>,
) -> Result<Followed, Failure> {
    let mut narrator = Narrator::new(runtime, &state, from.min(state.len), command, !watch.tree).await?;
    let mut glancer = Glancer::new(runtime, &state, watch.tree && !command);
    let mut history = History { state, log: follower.log().clone() };
    let mut reports = vec![Report::Attached { command }];
    let reached = loop {
        narrator.tell(caller, &mut reports).await?;
        let (state, caught_up) = (&history.state, narrator.next >= history.state.len);
        if let Some(root) = state.root().filter(|_| caught_up && state.status().has_ended()) {
            break Outcome { status: state.status(), result: history.outcome(root).await? };
        }
        let may_leave = watch.until == Until::NeedsPerson && caught_up && state.status() == RunStatus::Waiting;
        if may_leave && glancer.child_needs_person {
            break Outcome { status: RunStatus::Waiting, result: None };
        }
        let may_leave = may_leave && !state.pending.is_empty();
        caller.flush().await?;
        tokio::select! {
            biased;
            why = runtime.leaving() => return Ok(Followed::RuntimeLeft(why)),
            gone = caller.gone() => return Err(gone),
            () = glancer.due(), if caught_up && state.len > 0 => glancer.look(&mut history, &mut reports).await?,
            update = follower.next() => match update? {
                Update::Events(events) => for event in events {
                    glancer.fold(&mut history, &event)?;
                    narrator.narrate(&history, &event, &mut reports).await?;
                    narrator.tell(caller, &mut reports).await?;
                },
                Update::Progress(node, progress) => glancer.note_progress(node, progress),
                Update::Tokens(Tokens { node, call, text, last }) => {
                    let name = history.state.get(node).map(|node| node.name.to_string()).unwrap_or_default();
                    reports.push(Report::Tokens { node, name, call, text, last });
                }
                Update::Stalled(why) => reports.push(Report::Stalled(why)),
            },
            Some(()) = async { input.as_ref()?.wanted.notified().await; Some(()) } => reports.push(Report::WantsInput),
            // Only the engine knows whether a node that waits is about to wake.
            Ok(outcome @ Outcome { result: None, .. }) = runtime.engine.outcome(run, Until::NeedsPerson), if may_leave => {
                break outcome;
            }
        }
    };
    narrator.finish(&mut reports);
    glancer.look_last(&mut history, &mut reports).await?;
    narrator.tell(caller, &mut reports).await?;
    Ok(Followed::Reached(reached))
}
