//! Lets a node give up its sandbox while its effect waits for its turn or its reply, so that slow services
//! cannot fill the pool.
//!
//! Invariant: the node's task goes on with the same attempt and records its answer, which a fresh
//! sandbox then finds in the record. Nothing is sent again.

use std::time::Duration;

use parking_lot::Mutex;
use plane_graph::{
    Seq,
    effect::Effect,
    seam::{Acted, Action},
};

use super::{Answered, Caller, Session, Stop, effect::Launched};
use crate::pool::{Pool, crowded_patience};

const LEAST_PATIENCE: Duration = Duration::from_millis(5);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) enum Aside {
    #[default]
    Sandboxed,
    Leaving(Box<Unfinished>),
    Left,
}

pub(super) struct Unfinished {
    call: Seq,
    effect: Effect,
    /// None before its turn has come. The lock is only there so that the caller can be shared.
    attempt: Option<(Launched, Mutex<Action>)>,
}

impl Caller {
    /// Gives none if others need the sandbox's room before `work` is done.
    pub(super) async fn unless_crowded<T>(&self, effect: &Effect, work: impl Future<Output = T>) -> Option<T> {
        let is_crowded = if matches!(effect, Effect::Model(_)) { Pool::is_busy } else { Pool::is_half_full };
        let crowded = async {
            tokio::time::sleep(crowded_patience(self.cost).max(LEAST_PATIENCE)).await;
            while !is_crowded(&self.run.engine.0.pool) {
                tokio::time::sleep(LOOK_AGAIN_AFTER).await;
            }
        };
        let may_leave = matches!(self.aside, Aside::Sandboxed) && !matches!(effect, Effect::File(_));
        tokio::select! {
            biased;
            done = work => Some(done),
            () = crowded, if may_leave => None,
        }
    }

    /// Gives what stops the sandbox.
    pub(super) fn step_aside(&mut self, call: Seq, effect: &Effect, attempt: Option<(Launched, Action)>) -> Stop {
        let attempt = attempt.map(|(launched, action)| (launched, action.into()));
        self.aside = Aside::Leaving(Box::new(Unfinished { call, effect: effect.clone(), attempt }));
        Stop::Evicted
    }

    /// Gives none if the node is cancelled first, and stops the sandbox if others need its room.
    pub(super) async fn await_action(
        &mut self,
        call: Seq,
        effect: &Effect,
        launched: Launched,
        mut action: Action,
    ) -> Answered<(Launched, Option<Acted>)> {
        let acting = async {
            if launched.yields_to_cancel() {
                self.unless_cancelled(&mut action).await
            } else {
                Some((&mut action).await)
            }
        };
        match self.unless_crowded(effect, acting).await {
            Some(acted) => Ok((launched, acted)),
            None => Err(self.step_aside(call, effect, Some((launched, action)))),
        }
    }
}

impl Session {
    /// Sees through the call that the sandbox was stopped in, if there is one. `leave` frees its room, and is told
    /// whether a model is at work on the call. Budgets and the provider's concurrency bound those, so only they
    /// let the run start another node in its place.
    pub async fn finish_aside(&self, leave: impl FnOnce(bool)) -> Answered<()> {
        let mut caller = self.caller.lock().await;
        let Aside::Leaving(unfinished) = std::mem::replace(&mut caller.aside, Aside::Left) else { return Ok(()) };
        let Unfinished { call, effect, attempt } = *unfinished;
        leave(attempt.is_some() && matches!(effect, Effect::Model(_)));
        let attempt = attempt.map(|(launched, action)| (launched, action.into_inner()));
        let settled = Box::pin(caller.settle(call, &effect, attempt)).await;
        caller.keep_open();
        settled.map(drop)
    }
}
