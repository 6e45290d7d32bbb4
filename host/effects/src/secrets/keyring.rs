//! The values of one run's secrets.
//!
//! Invariant: they live only in memory. One that has been replaced stays, to be scrubbed.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use plane_graph::{
    grants::{Origin, Scope, SecretGrant, SecretSource},
    seam::Denial,
};
use tokio::time::Instant;

use super::{SecretValue, source};

/// Spares a source from being tried by each node of a fan-out in turn.
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(2);
const MOST_REPLACED_KEPT: usize = 3;
/// A shorter value turns up by chance, and a host could find it by listing guesses.
const SHORTEST_WATCHED_EVERYWHERE: usize = 16;

struct Entry {
    placeholder: String,
    /// The last is the current one.
    values: Vec<SecretValue>,
    /// A server has turned the current one down.
    stale: bool,
    /// Where it may have been sent.
    scopes: Vec<Scope>,
}

impl Entry {
    fn bind(&mut self, scope: &Scope) {
        if !self.scopes.contains(scope) {
            self.scopes.push(scope.clone());
        }
    }
}

#[derive(Default)]
pub(crate) struct Keyring {
    /// Whether this process's own variables stand in for those that nobody has supplied.
    pub reads_variables: bool,
    /// By [`SecretGrant::reference`].
    entries: Mutex<HashMap<String, Entry>>,
    /// When each source was last tried, and why that failed. It is held while one is tried.
    tries: tokio::sync::Mutex<HashMap<String, (Instant, String)>>,
}

impl Keyring {
    pub fn new(reads_variables: bool) -> Self {
        Self { reads_variables, ..Self::default() }
    }

    pub fn insert(&self, grant: &SecretGrant, value: SecretValue) {
        let mut entries = self.entries.lock();
        let new = || Entry { placeholder: grant.placeholder(), values: Vec::new(), stale: false, scopes: Vec::new() };
        let entry = entries.entry(grant.reference()).or_insert_with(new);
        entry.values.retain(|known| *known != value);
        entry.values.drain(..entry.values.len().saturating_sub(MOST_REPLACED_KEPT));
        entry.values.push(value);
        entry.stale = false;
        entry.bind(&grant.scope);
    }

    /// Has a file or a command read again before its next use, since tokens expire.
    pub fn distrust(&self, grant: &SecretGrant) {
        if let Some(entry) = self.entries.lock().get_mut(&grant.reference()) {
            entry.stale = grant.source != SecretSource::Variable;
        }
    }

    pub async fn value(&self, grant: &SecretGrant) -> Result<SecretValue, Denial> {
        let reference = grant.reference();
        let current = |stale_will_do: bool| {
            let mut entries = self.entries.lock();
            let entry = entries.get_mut(&reference).filter(|entry| stale_will_do || !entry.stale)?;
            entry.bind(&grant.scope);
            entry.values.last().cloned()
        };
        if let Some(value) = current(false) {
            return Ok(value);
        }
        let mut tries = self.tries.lock().await;
        let tried_lately = tries.get(&reference).is_some_and(|(when, _)| when.elapsed() < PAUSE_BETWEEN_TRIES);
        if current(false).is_none() && !tried_lately {
            let resolved = match grant.source {
                SecretSource::Variable if self.reads_variables => {
                    source::resolve_for_user(grant).map_err(|failure| format!("on the worker, {failure}"))
                }
                _ => source::resolve_unattended(grant).await,
            };
            let why_not = resolved.map(|value| self.insert(grant, value)).err();
            tries.insert(reference.clone(), (Instant::now(), why_not.unwrap_or_default()));
        }
        current(true).ok_or_else(|| {
            let why = tries.get(&reference).map(|(_, why)| why.clone()).unwrap_or_default();
            Denial::NeedsSecret { name: grant.name.clone(), why }
        })
    }

    /// The values to look for in replies from `origin`, each with its placeholder.
    pub(super) fn watched(&self, origin: &Origin) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for entry in self.entries.lock().values() {
            let is_bound = entry.scopes.iter().any(|scope| scope.reaches(origin));
            let values = entry.values.iter().filter(|value| is_bound || value.0.len() >= SHORTEST_WATCHED_EVERYWHERE);
            pairs.extend(values.map(|value| (value.0.clone(), entry.placeholder.clone())));
        }
        pairs
    }
}
