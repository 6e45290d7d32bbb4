//! Lists runs.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use plane_engine::Touched;
use plane_graph::{
    Failure, RunId,
    fold::{RunStatus, Summary},
};
use plane_store::{RunQuery, RunRow};
use serde::{Deserialize, Serialize};

use super::Stamp;
use crate::{
    Leaving, Runtime,
    api::{Caller, Request, Role},
};

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct List(pub RunQuery, pub Vec<Touched>);

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Listed {
    pub id: RunId,
    pub status: RunStatus,
    pub plugin: String,
    pub node: String,
    pub key: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub parent: Option<RunId>,
    pub started: Stamp,
    pub ended: Option<Stamp>,
    pub nodes: u64,
    pub pending: u64,
    pub cleared: bool,
    /// Of its own model calls.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub usage: Option<plane_graph::usage::Spend>,
}

/// The status that a person has typed.
pub fn status_named(name: &str) -> Result<RunStatus, Failure> {
    let found = RunStatus::ALL.into_iter().find(|status| status.name().eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| Failure::unknown("status", name, RunStatus::ALL.map(RunStatus::name)))
}

impl From<RunRow> for Listed {
    fn from(RunRow { id, summary }: RunRow) -> Self {
        let Summary { status, plugin, node, key, labels, parent, started, ended, nodes, pending, cleared, usage } =
            summary;
        let (plugin, node, started, ended) = (plugin.into(), node.into(), Stamp(started), ended.map(Stamp));
        Self { id, status, plugin, node, key, labels, parent, started, ended, nodes, pending, cleared, usage }
    }
}

impl Request for List {
    const NAME: &str = "list";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<Listed>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<Listed>, Failure> {
        Ok(runtime.engine.search(self.0, &self.1).await?.into_iter().map(Listed::from).collect())
    }
}

/// Pushes the list, and pushes it again whenever it has changed.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FollowList(pub RunQuery);

impl Request for FollowList {
    const NAME: &str = "follow-list";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = Vec<Listed>;
    type Reply = Leaving;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, Vec<Listed>>) -> Result<Leaving, Failure> {
        /// The pause after a look, as a multiple of the time that it took.
        const REST: u32 = 20;
        let (mut news, mut told) = (runtime.store.news(), None);
        loop {
            news.mark_unchanged();
            let began = Instant::now();
            let rows = runtime.engine.search(self.0.clone(), &[]).await?;
            if told.as_ref() != Some(&rows) {
                caller.push(told.insert(rows).iter().cloned().map(Listed::from).collect()).await?;
                caller.flush().await?;
            }
            let rest =
                tokio::time::sleep((began.elapsed() * REST).clamp(Duration::from_millis(10), Duration::from_secs(1)));
            tokio::select! {
                why = runtime.leaving() => return Ok(why),
                gone = caller.gone() => return Err(gone),
                _ = async { tokio::join!(rest, news.changed()) } => {}
            }
        }
    }
}
