//! Purges runs once they are older than `config.toml` says to keep them.
//!
//! Invariant: it purges only what `plane purge` would, and nothing while the file has a mistake.

use std::{sync::Arc, time::Duration};

use plane_graph::{Failure, fold::RunStatus};

use crate::{Runtime, api::Select, runtime::complain};

const LOOK_EVERY: Duration = Duration::from_secs(3600);
/// Whom tombstones name.
const ACTOR: &str = "retention";

/// How long runs that ended with each status are kept. Others are kept for good.
#[derive(Clone, Debug, Default)]
pub struct Retention(pub Vec<(RunStatus, Duration)>);

impl Runtime {
    pub(crate) async fn keep_retention(self: Arc<Self>) {
        loop {
            if let Ok(config) = self.config()
                && let Err(failure) = self.purge_expired(&config.retention).await
            {
                complain(failure.context("retention"));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn purge_expired(&self, Retention(rules): &Retention) -> Result<(), Failure> {
        let mut expired = Vec::new();
        for &(status, span) in rules {
            let old = Select { named: Vec::new(), older_than: Some(span), include_cleared: true };
            expired.extend(old.among(self, Some(status)).await?.runs);
        }
        if expired.is_empty() { Ok(()) } else { self.engine.purge(&expired, ACTOR).await }
    }
}
