//! The line that lists show for a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{NodeStatus, RunState};
use crate::{NodeId, RunId, Time, usage::Spend};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RunStatus {
    #[default]
    Running,
    /// Every node that has not ended waits.
    Waiting,
    Done,
    Failed,
    Cancelled,
}

impl RunStatus {
    pub const ALL: [Self; 5] = [Self::Running, Self::Waiting, Self::Done, Self::Failed, Self::Cancelled];

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub status: RunStatus,
    pub plugin: SmolStr,
    /// The first node's type.
    pub node: SmolStr,
    pub key: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub parent: Option<RunId>,
    pub started: Time,
    pub ended: Option<Time>,
    pub nodes: u64,
    /// How many items wait for a person.
    pub pending: u64,
    pub cleared: bool,
    /// None if it has called no model.
    #[serde(default)]
    pub usage: Option<Spend>,
}

impl RunState {
    pub fn status(&self) -> RunStatus {
        match self.root().map(|root| self.node(root).status) {
            Some(NodeStatus::Done) => RunStatus::Done,
            Some(NodeStatus::Failed) => RunStatus::Failed,
            Some(NodeStatus::Cancelled) => RunStatus::Cancelled,
            Some(_) if self.blocked_nodes == self.live_nodes => RunStatus::Waiting,
            _ => RunStatus::Running,
        }
    }

    pub fn summary(&self) -> Summary {
        let first = self.get(NodeId::ROOT);
        Summary {
            status: self.status(),
            plugin: first.map(|_| self.plugin(NodeId::ROOT).name.clone()).unwrap_or_default(),
            node: first.map(|node| node.name.clone()).unwrap_or_default(),
            key: self.launch.key.clone(),
            labels: self.launch.labels.clone(),
            parent: self.launch.parent.map(|link| link.run),
            started: self.started_at,
            ended: self.root().and_then(|root| self.node(root).ended).map(|(_, time)| time),
            nodes: self.nodes.len() as u64,
            pending: self.pending.len() as u64,
            cleared: self.cleared,
            usage: Spend::total([self.spending.total]),
        }
    }
}
