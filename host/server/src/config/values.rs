//! The values that a node reads through `wasi:config`, each with its source.
//!
//! Invariant: merging is deep. A later layer replaces single values and whole arrays, never a
//! table's other keys.

use std::collections::BTreeMap;

use plane_graph::Failure;
use serde_json::Value;

use super::{Row, document::Entry};

#[derive(Clone, Debug, PartialEq)]
pub struct Sourced {
    pub value: Value,
    /// `FILE:LINE` or `plugin`.
    pub source: String,
}

/// By dotted key. No key lies inside another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values(pub BTreeMap<String, Sourced>);

impl Values {
    pub fn bundled(defaults: Option<&Value>) -> Self {
        let mut values = Self::default();
        let mut unvisited: Vec<(String, &Value)> = defaults.map(|table| (String::new(), table)).into_iter().collect();
        while let Some((key, value)) = unvisited.pop() {
            match value {
                Value::Object(table) => unvisited.extend(table.iter().map(|(name, value)| (join(&key, name), value))),
                _ if key.is_empty() => {}
                _ => values.set(key, Sourced { value: value.clone(), source: "plugin".into() }),
            }
        }
        values
    }

    pub fn read(table: &Entry) -> Result<Self, Failure> {
        let mut values = Self::default();
        for Row { key, value, source } in table.leaves()? {
            values.set(key[table.key.len() + 1..].into(), Sourced { value, source });
        }
        Ok(values)
    }

    pub fn merge(&mut self, later: &Self) {
        later.0.iter().for_each(|(key, sourced)| self.set(key.clone(), sourced.clone()));
    }

    fn set(&mut self, key: String, sourced: Sourced) {
        for (dot, _) in key.match_indices('.') {
            self.0.remove(&key[..dot]);
        }
        // `/` is the character after `.`.
        self.0.extract_if(format!("{key}.")..format!("{key}/"), |_, _| true).for_each(drop);
        self.0.insert(key, sourced);
    }

    /// Strings stand as themselves, and other values as JSON. A null is no value.
    pub fn into_pairs(self) -> Vec<(String, String)> {
        let pair = |(key, sourced): (String, Sourced)| match sourced.value {
            Value::Null => None,
            Value::String(text) => Some((key, text)),
            other => Some((key, other.to_string())),
        };
        self.0.into_iter().filter_map(pair).collect()
    }
}

fn join(prefix: &str, name: &str) -> String {
    if prefix.is_empty() { name.into() } else { format!("{prefix}.{name}") }
}
