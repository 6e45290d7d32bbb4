//! Keeps the record trustworthy and findable: seals, verifying, erasing, search and restoring.
//!
//! Invariant: none of this is on the path of a commit. Seals and search terms follow behind, from
//! the store's list of changes, so they catch up after a crash.

mod auditor;
mod erase;
mod notary;
mod reindex;
mod restore;
mod seals;
mod search;
mod verify;
mod walk;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use auditor::{Auditor, Checked, Flaw};
pub use erase::{Choice, Erasure};
use plane_graph::key::Key;
pub use restore::hold_restored;
pub use search::Touched;
use tokio::sync::{Mutex, RwLock};
pub use verify::{Manifest, Trust, Verified};
pub use walk::Walk;

use crate::Engine;

/// Runs that come to rest within this span share a seal, and so a signature and a sync.
const SEAL_EVERY: Duration = Duration::from_secs(1);
/// Search terms are gathered once no run has committed for this long, or when a search needs them.
const QUIET: Duration = Duration::from_secs(2);
/// Enough for many runs to share each sync.
const RUNS_AT_ONCE: usize = 64;

#[derive(Default)]
pub(crate) struct Audit {
    key: OnceLock<Arc<Key>>,
    /// None until it has been read, and after a failure.
    ledger: Mutex<Option<notary::Ledger>>,
    /// Purging and erasing take it whole. Whatever must not see them half done holds it shared.
    pub removing: Arc<RwLock<()>>,
}

impl Engine {
    /// From now on, seals runs with `key` as they come to rest. Call it once.
    pub fn start_sealing(&self, key: Arc<Key>) {
        if self.0.audit.key.set(key).is_ok() {
            tokio::spawn(self.clone().follow_changes());
        }
    }

    async fn follow_changes(self) -> Option<()> {
        let mut news = self.archive().ok()?.news();
        loop {
            tokio::time::sleep(SEAL_EVERY).await;
            news.mark_unchanged();
            // Whatever failed is tried again, and a person who asks for a seal is told why.
            if self.seal().await.is_ok() && tokio::time::timeout(QUIET, news.changed()).await.is_err() {
                while !news.has_changed().ok()? && self.gather_terms().await.unwrap_or(false) {}
                news.changed().await.ok()?;
            }
        }
    }
}
