//! Follows a run for a program, until it ends or needs someone.
//!
//! Invariant: a caller that resumes from the last `next` that it saw is told no event twice.

use std::{sync::Arc, time::Duration};

use plane_engine::{History, Outcome, PendingId, Update, Watched};
use plane_graph::{Failure, Json, RunId, Seq, event::PendingKind, fold::RunStatus};
use serde::{Deserialize, Serialize};

use super::{
    Report,
    glance::Glancer,
    happenings::{Happening, Witness},
};
use crate::{
    Leaving, Runtime,
    access::Identity,
    api::{Caller, Request, Role, Start},
    views::{PendingItem, Stamp, printed},
};

/// Replies with how the run stands, or with why the runtime left first.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Relay {
    /// Starts `run`, unless that has been done, and tells of it from its first event.
    pub start: Option<Start>,
    pub run: RunId,
    /// The first event to tell of. Past the end of the log, only what happens from now on is told.
    pub from: Seq,
    pub halt: Halt,
    /// How long to stay with a run that has not halted.
    pub patience: Option<Duration>,
}

/// What ends the following, apart from the end of the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Halt {
    Never,
    AtQuestion,
    /// Or when the run can only wait, and has anything pending.
    AtPerson,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Relayed {
    pub next: Seq,
    pub happening: Happening,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Standing {
    pub run: RunId,
    pub status: RunStatus,
    /// Where to resume following.
    pub next: Seq,
    pub started: Stamp,
    pub changed: Stamp,
    pub nodes: u64,
    pub ended_nodes: u64,
    /// None until the run has ended. A plain command gives what it printed.
    pub result: Option<Result<Json, Failure>>,
    /// The oldest items that wait for a person, in the run or its child runs.
    pub pending: Vec<PendingItem>,
}

impl Standing {
    fn of(watched: &Watched, pending: Vec<PendingItem>) -> Self {
        let status = watched.status();
        watched.read(|state| Self {
            run: watched.log().run(),
            status,
            next: watched.reached(),
            started: Stamp(state.started_at),
            changed: Stamp(state.last_event_at),
            nodes: state.nodes.len() as u64,
            ended_nodes: state.nodes.iter().filter(|node| node.ended.is_some()).count() as u64,
            result: None,
            pending,
        })
    }
}

impl Halt {
    fn is_due(self, status: RunStatus, pending: &[PendingItem]) -> bool {
        let asks = pending.iter().any(|item| item.kind == PendingKind::Question);
        match self {
            Self::Never => false,
            Self::AtQuestion => asks,
            Self::AtPerson => asks || (status == RunStatus::Waiting && !pending.is_empty()),
        }
    }
}

impl Request for Relay {
    const NAME: &str = "relay";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = Relayed;
    type Reply = Result<Standing, Leaving>;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        let Some(start) = &mut self.start else { return Ok(()) };
        by.require(Role::Run)?;
        start.admit(runtime, by).await?;
        self.run = start.run_id();
        Ok(())
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, Relayed>) -> Result<Self::Reply, Failure> {
        let Self { start, run, from, halt, patience } = self;
        let from = if start.is_some() { 0 } else { from };
        // Progress is not recorded, so the listening begins before the run does.
        let from_start = start.is_some().then(|| runtime.engine.follow(run, from));
        let is_new = match start {
            Some(mut start) => {
                runtime.place_followed(&mut start).await?;
                runtime.start(start, caller.user).await?.created
            }
            None => false,
        };
        let mut watched = if is_new { runtime.engine.watch_new(run) } else { runtime.engine.watch(run).await? };
        let mut next = from.min(watched.reached());
        let mut follower = from_start.unwrap_or_else(|| runtime.engine.follow(run, next));
        let (mut glancer, mut witness) = (Glancer::new(runtime, &watched, false), Witness::default());
        let (mut pending, mut reports) = (Vec::<PendingItem>::new(), Vec::new());
        let mut weary = std::pin::pin!(tokio::time::sleep(patience.unwrap_or(Duration::MAX)));
        let mut is_over = false;
        caller.push(Relayed { next, happening: Happening::Attached }).await?;
        while !is_over {
            let is_caught_up = next >= watched.reached() && watched.reached() > 0;
            if is_caught_up && watched.status().has_ended() {
                break;
            }
            caller.flush().await?;
            let mut has_looked = false;
            tokio::select! {
                biased;
                why = runtime.leaving() => return Ok(Err(why)),
                gone = caller.gone() => return Err(gone),
                () = glancer.due(), if is_caught_up => {
                    glancer.look(&watched, &mut reports).await?;
                    has_looked = true;
                }
                () = &mut weary, if is_caught_up => {
                    glancer.look_last(&watched, &mut reports).await?;
                    is_over = true;
                }
                update = follower.next() => match update? {
                    Update::Events(events) => {
                        watched.reach(&events).await?.iter().for_each(|event| glancer.note(event));
                        for event in events {
                            next = event.seq + 1;
                            witness.see(&watched, &event).await?;
                            tell(&mut witness, next, caller).await?;
                        }
                    }
                    live => witness.hear(live),
                },
            }
            let mut has_moved = false;
            for report in reports.drain(..) {
                match report {
                    Report::Pending { oldest, .. } => {
                        has_moved |= ids(&oldest) != ids(&pending);
                        pending = oldest;
                    }
                    _ => has_moved = true,
                }
            }
            is_over |= has_looked && halt.is_due(watched.status(), &pending);
            if has_moved && !is_over {
                witness.told.push(Happening::Stands(Standing::of(&watched, pending.clone()).into()));
            }
            tell(&mut witness, next, caller).await?;
        }
        follower.last_progress().for_each(|live| witness.hear(live));
        witness.finish();
        tell(&mut witness, next, caller).await?;
        let Some(Outcome { status, mut result }) = watched.outcome().await? else {
            return Ok(Ok(Standing::of(&watched, pending)));
        };
        if let Some(Ok(result)) = &mut result
            && runtime.is_attached_command(&watched).await?
            && let History { state, log } = runtime.engine.history(run).await?
            && let Some(root) = state.root()
        {
            let printed = printed(&state, &log, root).await?;
            *result = serde_json::Value::from(String::from_utf8_lossy(&printed)).into();
        }
        Ok(Ok(Standing { status, result, ..Standing::of(&watched, Vec::new()) }))
    }
}

fn ids(items: &[PendingItem]) -> Vec<PendingId> {
    items.iter().map(|item| item.id).collect()
}

async fn tell(witness: &mut Witness, next: Seq, caller: &mut Caller<'_, Relayed>) -> Result<(), Failure> {
    for happening in witness.told.drain(..) {
        caller.push(Relayed { next, happening }).await?;
    }
    Ok(())
}
