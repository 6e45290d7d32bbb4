//! What a node asks for when it starts another.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{Json, NodeId};

/// `wit/node.wit` explains the fields.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub node_type: SmolStr,
    pub causes: Vec<NodeId>,
    pub body: StepBody,
    pub options: StepOptions,
}

impl Step {
    pub fn new(node_type: impl Into<SmolStr>, input: Json) -> Self {
        Self {
            node_type: node_type.into(),
            causes: Vec::new(),
            body: StepBody { input, label: None, grants: None },
            options: StepOptions::default(),
        }
    }
}

/// The part of a step that may hold personal data. It is the value of its `Spawned` event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepBody {
    pub input: Json,
    pub label: Option<String>,
    pub grants: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepOptions {
    pub retry: Option<RetryPolicy>,
    pub timeout_ms: Option<u64>,
    /// Each is `NAME=VALUE`.
    pub limits: Vec<String>,
    pub background: bool,
    pub own_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetryPolicy {
    /// All attempts, the first included.
    pub attempts: u32,
    pub delay_ms: u64,
    pub factor: u32,
    pub max_delay_ms: u64,
}

impl RetryPolicy {
    /// The pause after `failed` attempts, or none if they were all that the policy allows.
    pub fn delay_after(&self, failed: u32) -> Option<Duration> {
        let growth = u64::from(self.factor.max(1)).saturating_pow(failed.saturating_sub(1));
        let delay = self.delay_ms.saturating_mul(growth).min(self.max_delay_ms);
        (failed < self.attempts).then(|| Duration::from_millis(delay))
    }
}
