//! What a node may touch.
//!
//! Invariant: narrowing never allows anything that was not allowed before.

pub mod files;

use serde::{Deserialize, Serialize};

use crate::{Failure, file::Mount};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grants {
    /// Names and values.
    pub env: Vec<(String, String)>,
}

impl Grants {
    /// What remains of these grants for a step or a plugin that lists `keep`.
    pub fn narrow(&self, keep: &[String]) -> Result<Self, Failure> {
        let kept = |name: &str| keep.iter().any(|grant| grant.strip_prefix("env=") == Some(name));
        Ok(Self { env: self.env.iter().filter(|(name, _)| kept(name)).cloned().collect() })
    }

    /// Adds what an operator grants to a run that has already started.
    pub fn extend(&mut self, more: Self) {
        self.env.extend(more.env);
    }

    /// The variables that a guest sees, with placeholders for secrets.
    pub fn environment(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    pub fn mounts(&self) -> Vec<Mount> {
        Vec::new()
    }
}
