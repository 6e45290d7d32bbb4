//! Lists runs.

use std::{collections::BTreeMap, sync::Arc};

use plane_engine::Touched;
use plane_graph::{
    Failure, RunId,
    fold::{RunStatus, Summary},
};
use plane_store::RunQuery;
use serde::{Deserialize, Serialize};

use super::Stamp;
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct List(pub RunQuery, pub Vec<Touched>);

#[derive(Debug, Serialize, Deserialize)]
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
    pub usage: Option<plane_graph::usage::Spend>,
}

impl Request for List {
    const NAME: &str = "list";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<Listed>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<Listed>, Failure> {
        let listed = |id, summary: Summary| {
            let Summary { status, plugin, node, key, labels, parent, started, ended, nodes, pending, cleared, usage } =
                summary;
            let (plugin, node, started, ended) = (plugin.into(), node.into(), Stamp(started), ended.map(Stamp));
            Listed { id, status, plugin, node, key, labels, parent, started, ended, nodes, pending, cleared, usage }
        };
        Ok(runtime.engine.search(self.0, &self.1).await?.into_iter().map(|row| listed(row.id, row.summary)).collect())
    }
}
