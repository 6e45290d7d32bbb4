//! What `plane config` shows: each value, and where it came from.

use plane_effects::DEFAULT_CONCURRENCY;
use plane_graph::{
    Failure,
    limits::{Limit, Limits},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Config, Subject, standing::Rule};
use crate::permissions::Permission;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Row {
    pub key: String,
    pub value: Value,
    /// `FILE:LINE`, `plugin` or `default`.
    pub source: String,
}

impl Config {
    /// All that the file says, and the defaults that it leaves.
    pub fn rows(&self) -> Vec<Row> {
        let defaults = limit_rows(&self.everywhere.limits.iter().collect::<Vec<_>>());
        let defaults = defaults.into_iter().filter(|row| row.source == DEFAULT);
        self.written.iter().cloned().chain(defaults).chain([default_concurrency()]).collect()
    }

    /// What holds for a run of one plugin, and for `node` in it. Of the standing grants, a pack gets only the asking.
    pub fn rows_for(&self, subject: &Subject, node: Option<&str>, is_packed: bool) -> Result<Vec<Row>, Failure> {
        let rules = self.rules(subject)?;
        let values = self.values(&subject.pin.name, subject.description.config.as_ref(), node).0.into_iter();
        let values = values.map(|(key, it)| Row { key: format!("config.{key}"), value: it.value, source: it.source });
        let grants = rules.iter().filter(|rule| !matches!(rule.permission, Permission::Max(_)));
        let grants = grants.filter(|rule| !is_packed || rule.asks());
        let grants = grants.map(|rule| row_of(format!("grants.{}", rule.permission.name()), rule));
        let other =
            self.plugins.get(&*subject.pin.name).filter(|it| !it.identity.fits(subject.pin.digest, subject.source));
        let grants = grants.chain(other.map(|plugin| Row {
            key: format!("plugins.{}.grants", subject.pin.name),
            value: "(withheld: they are for another path or digest)".into(),
            source: plugin.place.clone(),
        }));
        // A node's own values are among the above if it was named, and are shown as written if none was.
        let nodes = format!("plugins.{}.nodes.", subject.pin.name);
        let models = format!("plugins.{}.models.", subject.pin.name);
        let is_relevant = |row: &&Row| match (row.key.strip_prefix(&nodes), node) {
            (Some(key), Some(node)) => {
                key.split_once('.').is_some_and(|(owner, rest)| owner == node && !rest.starts_with("config."))
            }
            (key, _) => key.is_some() || ["hosts.", "models.", &models].iter().any(|it| row.key.starts_with(it)),
        };
        let written = self.written.iter().filter(is_relevant).cloned();
        Ok(values.chain(grants).chain(limit_rows(&rules)).chain(written).chain([default_concurrency()]).collect())
    }
}

const DEFAULT: &str = "default";

fn row_of(key: String, rule: &Rule) -> Row {
    Row { key, value: rule.text.as_str().into(), source: rule.place.clone() }
}

fn limit_rows(rules: &[&Rule]) -> Vec<Row> {
    let row = |limit: Limit| {
        let key = format!("limits.{}", limit.name());
        match rules.iter().rfind(|rule| rule.permission == Permission::Max(limit)) {
            Some(rule) => row_of(key, rule),
            None => Row { key, value: limit.show(Limits::default().get(limit)).into(), source: DEFAULT.into() },
        }
    };
    Limit::ALL.map(row).into()
}

fn default_concurrency() -> Row {
    Row { key: "hosts.(others).concurrency".into(), value: DEFAULT_CONCURRENCY.into(), source: DEFAULT.into() }
}
