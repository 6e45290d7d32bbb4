//! What the runtime holds in memory for runs: secrets, a proxy, standard input.
//!
//! Invariant: it is dropped when the run ends, and the runtime does not exit for want of work while
//! it holds a secret that only a person could supply again.

use std::collections::HashSet;

use parking_lot::Mutex;
use plane_effects::Supplies;
use plane_graph::{Failure, RunId, grants::SecretSource};

use crate::Runtime;

/// The runs whose secrets came from variables.
#[derive(Default)]
pub(crate) struct Holders(Mutex<HashSet<RunId>>);

impl Holders {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

impl Runtime {
    pub(crate) fn supply(&self, run: RunId, supplies: Supplies) {
        let has_keys = supplies.keys.as_ref().is_some_and(|keys| !keys.0.is_empty());
        if has_keys || supplies.secrets.iter().any(|(grant, _)| grant.source == SecretSource::Variable) {
            self.holders.0.lock().insert(run);
        }
        self.outside.supply(run, supplies);
    }

    /// Supplies the run that a person started, of which `run` may be a child, and gives its id.
    pub(crate) async fn supply_family(&self, run: RunId, supplies: Supplies) -> Result<RunId, Failure> {
        let top = self.top_of(run).await?;
        self.supply(top, supplies);
        Ok(top)
    }

    pub(crate) fn release(&self, run: RunId) {
        self.holders.0.lock().remove(&run);
        self.outside.forget(run);
    }

    /// For a request that supplied a run and then did not start it.
    pub(crate) async fn release_unless_live(&self, run: RunId) {
        let indexed = self.engine.store().indexed(run).await;
        if indexed.is_ok_and(|indexed| indexed.is_none_or(|indexed| indexed.summary.status.has_ended())) {
            self.release(run);
        }
    }
}
