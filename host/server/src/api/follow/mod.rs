//! Pushes what a run does to a person who watches it.
//!
//! Invariant: a client that resumes from the last [`News::next`] that it saw gets every byte of a
//! plain command's output once, and no line twice.

mod glance;
mod happenings;
mod narrate;
mod relay;

use std::sync::Arc;

use plane_engine::{Follower, Outcome, Tokens, Until, Update, Watched};
use plane_graph::{Blob, Failure, NodeId, RunId, Seq, call::Progress, fold::RunStatus};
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
    async fn is_attached_command(&self, watched: &Watched) -> Result<bool, Failure> {
        let digest =
            watched.read(|state| Some(state.plugin(state.root().filter(|_| state.launch.parent.is_none())?).digest));
        let Some(digest) = digest else { return Ok(false) };
        Ok(self.engine.plugin(digest).await?.description().command)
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
        let watched = if started.created { runtime.engine.watch_new(run) } else { runtime.engine.watch(run).await? };
        follow(runtime, caller, Follow { run, from: 0, watch: self.watch }, follower, watched, command, input).await
    }
}

impl Request for Follow {
    const NAME: &str = "follow";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = News;
    type Reply = Followed;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, News>) -> Result<Followed, Failure> {
        let watched = runtime.engine.watch(self.run).await?;
        let command = runtime.is_attached_command(&watched).await?;
        let follower = runtime.engine.follow(self.run, self.from.min(watched.reached()));
        follow(runtime, caller, self, follower, watched, command, None).await
    }
}

/// `watched` is the run as it stood when the client came, so that an old failure is not taken for the end.
async fn follow(
    runtime: &Runtime,
    caller: &mut Caller<'_, News>,
    Follow { run, from, watch }: Follow,
    mut follower: Follower,
    mut watched: Watched,
    command: bool,
    input: Option<Connection<'_>>,
) -> Result<Followed, Failure> {
    let mut narrator = Narrator::new(runtime, &watched, from.min(watched.reached()), command, !watch.tree).await?;
    let mut glancer = Glancer::new(runtime, &watched, watch.tree && !command);
    let mut reports = vec![Report::Attached { command }];
    let reached = loop {
        narrator.tell(caller, &mut reports).await?;
        let caught_up = narrator.next >= watched.reached();
        if caught_up && let Some(outcome) = watched.outcome().await? {
            break outcome;
        }
        let may_leave = watch.until == Until::NeedsPerson && caught_up && watched.status() == RunStatus::Waiting;
        if may_leave && glancer.child_needs_person {
            break Outcome { status: RunStatus::Waiting, result: None };
        }
        let may_leave = may_leave && watched.read(|state| !state.pending.is_empty());
        caller.flush().await?;
        tokio::select! {
            biased;
            why = runtime.leaving() => return Ok(Followed::RuntimeLeft(why)),
            gone = caller.gone() => return Err(gone),
            () = glancer.due(), if caught_up && watched.reached() > 0 => glancer.look(&watched, &mut reports).await?,
            update = follower.next() => match update? {
                Update::Events(events) => {
                    watched.reach(&events).await?.iter().for_each(|event| glancer.note(event));
                    for event in events {
                        narrator.narrate(&watched, &event, &mut reports).await?;
                        narrator.tell(caller, &mut reports).await?;
                    }
                }
                Update::Progress(node, progress) => glancer.note_progress(node, progress),
                Update::Tokens(Tokens { node, call, text, last }) => {
                    let name = watched.name(node).into();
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
    glancer.look_last(&watched, &mut reports).await?;
    narrator.tell(caller, &mut reports).await?;
    Ok(Followed::Reached(reached))
}
