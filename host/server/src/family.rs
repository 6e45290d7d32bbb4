//! Finds the runs above a child run.

use plane_graph::{Failure, RunId};

use crate::Runtime;

impl Runtime {
    /// The parent of `run`, its parent, and so on.
    pub(crate) async fn ancestry(&self, mut run: RunId) -> Result<Vec<RunId>, Failure> {
        let mut ancestors = Vec::new();
        while let Some(parent) = self.engine.store().indexed(run).await?.and_then(|indexed| indexed.summary.parent) {
            ancestors.push(parent);
            run = parent;
        }
        Ok(ancestors)
    }

    /// The run that a person started: `run` itself, or its furthest ancestor.
    pub(crate) async fn top_of(&self, run: RunId) -> Result<RunId, Failure> {
        Ok(self.ancestry(run).await?.pop().unwrap_or(run))
    }
}
