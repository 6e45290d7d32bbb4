//! Lets a node give up its sandbox while a model thinks, so that the pool does not bound how many calls wait.
//!
//! Invariant: the node's task goes on with the same attempt and records its answer, which a fresh
//! sandbox then finds in the record. Nothing is sent again.

use std::time::Duration;

use plane_graph::{
    Seq,
    effect::Effect,
    seam::{Acted, Action},
};

use super::{Answered, Caller, Session, Stop, effect::Launched};
use crate::pool::crowded_patience;

const LEAST_PATIENCE: Duration = Duration::from_millis(5);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) enum Aside {
    #[default]
    Sandboxed,
    /// The lock is only there so that the caller can be shared.
    Leaving(Box<(Seq, Effect, Launched, parking_lot::Mutex<Action>)>),
    Left,
}

impl Caller {
    /// Gives none if the node is cancelled first, and stops the sandbox if others need its room.
    pub(super) async fn await_aside(
        &mut self,
        call: Seq,
        effect: &Effect,
        launched: Launched,
        mut action: Action,
    ) -> Answered<(Launched, Option<Acted>)> {
        let crowded = async {
            tokio::time::sleep(crowded_patience(self.cost).max(LEAST_PATIENCE)).await;
            while !self.run.engine.0.pool.is_busy() {
                tokio::time::sleep(LOOK_AGAIN_AFTER).await;
            }
        };
        tokio::select! {
            biased;
            acted = self.unless_cancelled(&mut action) => return Ok((launched, acted)),
            () = crowded, if matches!(self.aside, Aside::Sandboxed) => {}
        }
        self.aside = Aside::Leaving(Box::new((call, effect.clone(), launched, action.into())));
        Err(Stop::Evicted)
    }
}

impl Session {
    /// Sees through the call that the sandbox was stopped in, if there is one. `leave` frees its room.
    pub async fn finish_aside(&self, leave: impl FnOnce()) -> Answered<()> {
        let mut caller = self.caller.lock().await;
        let Aside::Leaving(waiting) = std::mem::replace(&mut caller.aside, Aside::Left) else { return Ok(()) };
        let (call, effect, launched, action) = *waiting;
        leave();
        Box::pin(caller.settle(call, &effect, Some((launched, action.into_inner())))).await.map(drop)
    }
}
