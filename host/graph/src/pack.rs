//! What a run knows of packs: the names of their plugins, and the terms that each plugin carries.
//!
//! | Name in a run | Plugin |
//! |---|---|
//! | `shop` | The main plugin of the pack `shop` |
//! | `shop:cart` | Another of its plugins |
//! | `shop+tax`, `shop+tax:rates` | Those of a pack that it depends on |
//! | `shop+tax@1f0c…` | One that a node of `shop` loaded |
//! | `shop@local`, `shop@local:cart` | Those that only call themselves after the installed `shop` |
//!
//! Invariant: configuration, secrets and mailboxes go by these names, which the host makes, so a
//! pack gains nothing by calling itself after another.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Digest, Failure, description::Description, grants::Grants, source::Source};

/// In a plugin's [`Source`]: its [`Terms`], and the files that its nodes find under `/pack`.
pub const TERMS_FILE: &str = ".pack/terms.json";
pub const DATA_DIRECTORY: &str = ".pack/data/";

/// What a manifest says of one plugin. It rides in the plugin, so a run that pins the one pins both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Terms {
    /// Written as in a step. If present, the plugin gets no others.
    pub grants: Option<Vec<String>>,
    /// It asks for a host that the user is to name, so any that it is given stays.
    pub any_host: bool,
    /// If present, the only nodes that people and other packs may start.
    pub entries: Option<Vec<String>>,
    /// Overrides the plugin's own defaults.
    pub config: Option<Value>,
}

impl Terms {
    pub fn limit(&self, given: &Grants) -> Result<Grants, Failure> {
        let Some(asked) = &self.grants else { return Ok(given.clone()) };
        let mut kept = given.narrow(asked)?;
        if self.any_host {
            kept.net.clone_from(&given.net);
        }
        Ok(kept)
    }
}

impl Description {
    /// Takes in the terms that the plugin carries, if it does.
    pub fn with_terms_in(mut self, source: &Source) -> Result<Self, Failure> {
        let terms = source.0.get(TERMS_FILE).map(|json| serde_json::from_slice::<Terms>(json)).transpose();
        self.pack = terms.map_err(|error| Failure::invalid(format!("the plugin's terms are damaged: {error}")))?;
        if let Some(config) = self.pack.as_mut().and_then(|terms| terms.config.take()) {
            merge(self.config.get_or_insert_default(), config);
        }
        Ok(self)
    }

    /// Whether people and other packs may start this node.
    pub fn is_entry(&self, node: &str) -> bool {
        let entries = self.pack.as_ref().and_then(|terms| terms.entries.as_ref());
        entries.is_none_or(|entries| entries.iter().any(|entry| entry == node))
    }
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// The name of the plugin `key` of the pack `pack`.
pub fn member(pack: &str, key: &str) -> String {
    if key == declared_name(pack) { pack.into() } else { format!("{pack}:{key}") }
}

/// The name of `plugin` when its pack is a dependency of the pack of `user`.
pub fn dependency(user: &str, plugin: &str) -> String {
    format!("{}+{plugin}", pack_of(user))
}

/// What steps call a pack that was loaded. Two builds of one never share it.
pub fn loaded(name: &str, digest: Digest) -> String {
    format!("{name}@{digest:.12}")
}

/// The pack that a run with `plugin` would have been started with.
pub fn owner(plugin: &str) -> &str {
    plugin.split([':', '+']).next().unwrap_or(plugin)
}

/// The name of `plugin` when an installed pack has that of its [`owner`].
pub fn local(plugin: &str) -> String {
    let (owner, rest) = plugin.split_at(owner(plugin).len());
    format!("{owner}@local{rest}")
}

pub fn pack_of(plugin: &str) -> &str {
    plugin.split(':').next().unwrap_or(plugin)
}

/// What a pack's manifest calls it.
fn declared_name(pack: &str) -> &str {
    let last = pack.rsplit('+').next().unwrap_or(pack);
    last.split('@').next().unwrap_or(last)
}

/// Whether the pack of `plugin` is one that another depends on or loaded.
pub fn is_dependency(plugin: &str) -> bool {
    plugin.contains('+')
}

/// Whether the pack of `plugin` came into the run through that of `user`.
pub fn serves(plugin: &str, user: &str) -> bool {
    plugin.strip_prefix(pack_of(user)).is_some_and(|rest| rest.starts_with('+'))
}

/// The plugins that a run is started with count as one pack.
pub fn same_pack(this: &str, that: &str) -> bool {
    pack_of(this) == pack_of(that) || !(is_dependency(this) || is_dependency(that))
}

/// The names that `written` may stand for in a step of `caller`, in order. None is of a pack that
/// uses the caller's, nor of a dependency's dependency.
pub fn meanings(caller: &str, written: &str) -> Vec<String> {
    if is_dependency(written) {
        return Vec::new();
    }
    let beside = (!is_dependency(caller)).then(|| [written.into(), local(written)]).into_iter().flatten();
    [member(pack_of(caller), written), dependency(caller, written)].into_iter().chain(beside).collect()
}

/// What a step of `caller` would write for `plugin`, if it can name it.
pub fn as_written<'a>(caller: &str, plugin: &'a str) -> Option<&'a str> {
    let after = |separator| plugin.rsplit(separator).next().unwrap_or(plugin);
    let spellings = [after(':'), declared_name(plugin), after('+')];
    spellings.into_iter().find(|written| meanings(caller, written).iter().any(|meant| meant == plugin))
}

/// Whether some step could have reached `plugin` by writing `written`.
pub fn answers_to(plugin: &str, written: &str) -> bool {
    let is_last_part = plugin.strip_suffix(written).is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '+']));
    is_last_part || (pack_of(plugin) == plugin && declared_name(plugin) == written)
}
