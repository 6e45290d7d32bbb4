//! Rebuilds the store's list of runs from their logs.

use futures::{StreamExt, TryStreamExt};
use plane_graph::{Failure, RunId, Time, chain::Head};
use plane_store::{Indexed, StoreError, Wake};

use super::{RUNS_AT_ONCE, Walk, walk::Stop};
use crate::Engine;

impl Engine {
    /// Drops every index and cache of the store, and rebuilds those that lists need.
    pub async fn rebuild_index(&self) -> Result<(), Failure> {
        let _alone = self.0.audit.removing.write().await;
        self.0.store.drop_index().await?;
        self.restore_index().await
    }

    /// Indexes the runs that the store's index lacks. Lists are incomplete until it has returned.
    pub async fn restore_index(&self) -> Result<(), Failure> {
        let runs = futures::stream::iter(self.0.store.unindexed().await?).map(Ok);
        Ok(runs.try_for_each_concurrent(RUNS_AT_ONCE, |run| self.reindex(run)).await?)
    }

    async fn reindex(&self, run: RunId) -> Result<(), StoreError> {
        let mut walk = Walk::new(self.0.store.clone(), run);
        let is_whole = loop {
            match walk.step().await {
                Ok(Some(_)) => {}
                Ok(None) => break true,
                // It is listed as far as it can be read, so that `verify` finds it.
                Err(Stop::Damage(_)) => break false,
                Err(Stop::Store(error)) => return Err(error),
            }
        };
        // Whoever takes up a run works out its next wake-up, and commits that.
        let wake = if is_whole && !walk.state.status().has_ended() { Wake::Now } else { Wake::Never };
        // Checking stops at the head, which must thus lie beyond any damage.
        let head = Head { len: walk.head.len + u64::from(!is_whole), ..walk.head };
        self.0.store.reindex(run, Indexed { head, summary: walk.state.summary(), wake }).await?;
        if wake == Wake::Now {
            self.wake_by(Time::default());
        }
        Ok(())
    }
}
