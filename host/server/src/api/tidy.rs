//! Hides and deletes runs that have ended.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use plane_engine::{Clock, SystemClock};
use plane_graph::{
    Failure, RunId,
    fold::{RunStatus, Summary},
};
use plane_store::RunQuery;
use serde::{Deserialize, Serialize};

use super::{Caller, Request, Role};
use crate::{Runtime, hooks::ABOUT, views::find_run};

const CLEARED_AT_ONCE: usize = 256;

/// Works out which runs to clear or purge. A run's child runs go with it.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Select {
    /// These, whatever their state. If there are none, every family that has ended and has no doubt.
    pub named: Vec<String>,
    /// Only those that ended at least this long ago.
    pub older_than: Option<Duration>,
    pub include_cleared: bool,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Selection {
    pub runs: Vec<RunId>,
    /// Runs that have ended, but are left out because an effect of theirs is in doubt.
    pub in_doubt: Vec<RunId>,
}

impl Request for Select {
    const NAME: &str = "select";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Selection;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Selection, Failure> {
        self.among(runtime, None).await
    }
}

impl Select {
    /// Given a `status`, it takes only the families whose first run has that.
    pub(crate) async fn among(&self, runtime: &Runtime, status: Option<RunStatus>) -> Result<Selection, Failure> {
        let rows = runtime.engine.store().runs(&RunQuery { include_cleared: true, ..RunQuery::default() }).await?;
        let runs: HashMap<RunId, &Summary> = rows.iter().map(|row| (row.id, &row.summary)).collect();
        let mut children: HashMap<Option<RunId>, Vec<RunId>> = HashMap::new();
        for row in &rows {
            children.entry(row.summary.parent.filter(|parent| runs.contains_key(parent))).or_default().push(row.id);
        }
        let family = |head: RunId| {
            let (mut family, mut next) = (vec![head], 0);
            while let Some(&run) = family.get(next) {
                family.extend(children.get(&Some(run)).into_iter().flatten());
                next += 1;
            }
            family
        };
        let mut selection = Selection { runs: Vec::new(), in_doubt: Vec::new() };
        for name in &self.named {
            selection.runs.extend(family(find_run(&runtime.engine, name).await?));
        }
        let now = SystemClock.now();
        let is_old =
            |run: &RunId| runs[run].ended.is_some_and(|at| now.since(at) >= self.older_than.unwrap_or_default());
        // A notice is the only record that its items were told of.
        let is_needed = |run: &RunId| {
            let about = runs[run].labels.get(ABOUT).and_then(|about| runs.get(&about.parse().ok()?));
            self.include_cleared && about.is_some_and(|about| about.pending > 0)
        };
        for &head in children.get(&None).into_iter().flatten().filter(|_| self.named.is_empty()) {
            match family(head) {
                _ if status.is_some_and(|status| runs[&head].status != status) => {}
                family if !family.iter().all(is_old) || is_needed(&head) => {}
                family if family.iter().any(|run| runs[run].pending > 0) => selection.in_doubt.push(head),
                family => {
                    selection.runs.extend(family.iter().filter(|&run| self.include_cleared || !runs[run].cleared))
                }
            }
        }
        let mut seen = HashSet::new();
        selection.runs.retain(|&run| seen.insert(run));
        Ok(selection)
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Clear(pub Vec<RunId>);

impl Request for Clear {
    const NAME: &str = "clear";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<(), Failure> {
        let user = caller.user;
        let cleared = futures::stream::iter(self.0).map(|run| runtime.engine.clear(run, user));
        let all: Vec<_> = cleared.buffered(CLEARED_AT_ONCE).collect().await;
        all.into_iter().collect()
    }
}

/// Deletes all of the runs, or none.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Purge(pub Vec<RunId>);

impl Request for Purge {
    const NAME: &str = "purge";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<(), Failure> {
        runtime.engine.purge(&self.0, caller.user).await
    }
}
