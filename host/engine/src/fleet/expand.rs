//! Works on one named run for a limited time, for a process that claims nothing by itself.
//!
//! Invariant: when it returns well, the run has been let go in a commit that holds all it did.

use std::{sync::Arc, time::Duration};

use plane_graph::{Failure, RunId};
use tokio::time::{Instant, timeout_at};

use crate::Engine;

impl Engine {
    /// Works on a run of a shared store, whatever its queue, until it waits or ends, or until `deadline`.
    /// Writes that are under way by then get `patience` to end. Does nothing to a run that another has.
    pub async fn expand(&self, id: RunId, deadline: Instant, patience: Duration) -> Result<(), Failure> {
        if !self.0.crew.expanding.lock().insert(id) {
            return Ok(());
        }
        // A caller that gives up half way must not leave the run at work.
        let engine = self.clone();
        let expanding = tokio::spawn(async move {
            let worked = engine.work_until(id, deadline, patience).await;
            engine.0.crew.expanding.lock().remove(&id);
            worked
        });
        expanding.await.map_err(|error| Failure::error(error.to_string()))?
    }

    async fn work_until(&self, id: RunId, deadline: Instant, patience: Duration) -> Result<(), Failure> {
        let open = loop {
            let Ok(open) = self.try_open(id).await? else { return Ok(()) };
            if open.lock().is_active() {
                break open;
            }
            let run = Arc::clone(&open);
            drop(open);
            run.unloaded().await;
        };
        let read = timeout_at(deadline, open.read_inbox()).await.unwrap_or(Ok(()));
        _ = timeout_at(deadline, open.quiet()).await;
        open.hand_over(patience).await.and(read)
    }

    pub fn is_expanding(&self, run: RunId) -> bool {
        self.0.crew.expanding.lock().contains(&run)
    }
}
