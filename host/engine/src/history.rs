//! A run as it stands on disk, for reading.

use std::sync::Arc;

use plane_graph::{
    Failure, Json, NodeId, RunId,
    fold::{NodeStatus, RunState},
    step::StepBody,
};

use crate::{Engine, Log, run::DEEPEST_CHILD_RUN};

pub struct History {
    pub state: RunState,
    pub log: Arc<Log>,
}

impl History {
    /// Checks and folds a stored log. A run that does not exist gives an empty state.
    pub async fn read(log: Arc<Log>) -> Result<Self, Failure> {
        let mut walk = log.walk();
        while walk.next().await?.is_some() {}
        Ok(Self { state: walk.state, log })
    }

    /// A child run, from the same store or export. None if it has not begun, or has been purged.
    pub async fn child(&self, run: RunId) -> Result<Option<Self>, Failure> {
        let child = Self::read(Arc::new(Log::new(self.log.records().clone(), run))).await?;
        // An export could claim any nesting, and callers recurse.
        let depth = self.state.launch.top.map_or(0, |(_, depth)| depth);
        let is_below = child.state.launch.top.is_some_and(|(_, own)| depth < own && own <= DEEPEST_CHILD_RUN);
        Ok(is_below.then_some(child))
    }

    /// A node's input, label and narrowed grants.
    pub async fn step(&self, node: NodeId) -> Result<StepBody, Failure> {
        self.log.value(self.state.node(node).step).await
    }

    /// None for a node that has not ended, or that handed its place on.
    pub async fn outcome(&self, node: NodeId) -> Result<Option<Result<Json, Failure>>, Failure> {
        match Ending::of(&self.state, node) {
            Some(ending) => ending.read(&self.log).await.map(Some),
            None => Ok(None),
        }
    }
}

/// Where the log holds a node's outcome.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Ending {
    pub seq: plane_graph::Seq,
    pub ok: bool,
}

impl Ending {
    pub fn of(state: &RunState, node: NodeId) -> Option<Self> {
        let node = state.node(node);
        Some(Self { seq: node.ended.and(node.outcome)?, ok: node.status == NodeStatus::Done })
    }

    pub async fn read(self, log: &Log) -> Result<Result<Json, Failure>, Failure> {
        Ok(if self.ok { Ok(log.value(self.seq).await?) } else { Err(log.value(self.seq).await?) })
    }
}

pub(crate) fn no_such_run(run: RunId) -> Failure {
    Failure::missing(format!("there is no run {run}")).hint("`plane ls` lists the runs")
}

impl Engine {
    pub async fn history(&self, run: RunId) -> Result<History, Failure> {
        let history = History::read(Arc::new(Log::new(self.0.store.clone(), run))).await?;
        if history.state.len == 0 { Err(no_such_run(run)) } else { Ok(history) }
    }
}
