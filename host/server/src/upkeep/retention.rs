//! Purges runs once they are older than `config.toml` says to keep them.
//!
//! Invariant: it purges only what `plane purge` would, and nothing while the file has a mistake.

use std::{collections::HashSet, sync::Arc, time::Duration};

use plane_engine::{Clock, SystemClock};
use plane_graph::{Failure, fold::RunStatus};
use plane_store::RunQuery;

use crate::{Runtime, runtime::complain};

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
        if rules.is_empty() {
            return Ok(());
        }
        let (store, now) = (self.engine.store(), SystemClock.now());
        let query = |statuses| RunQuery { statuses, include_cleared: true, ..RunQuery::default() };
        let live = store.runs(&query(vec![RunStatus::Running, RunStatus::Waiting])).await?;
        let live: HashSet<_> = live.iter().map(|row| row.id).collect();
        let mut expired = Vec::new();
        for &(status, span) in rules {
            let rows = store.runs(&query(vec![status])).await?.into_iter().filter(|row| {
                let is_needed =
                    row.summary.pending > 0 || row.summary.parent.is_some_and(|parent| live.contains(&parent));
                !is_needed && row.summary.ended.is_some_and(|ended| ended.after(span) <= now)
            });
            expired.extend(rows.map(|row| row.id));
        }
        if expired.is_empty() { Ok(()) } else { self.engine.purge(&expired, ACTOR).await }
    }
}
