//! `config.toml`: plugins' settings, standing grants, limits, and the pace of nodes and hosts.
//!
//! Invariant: the narrower section wins. A plugin's bundled defaults come first, then the file's top
//! level, the plugin's section, the node's, and last a run's own flags. Grants add up.

mod document;
mod file;
mod mail;
mod models;
mod pace;
mod parse;
mod requests;
mod rows;
mod serving;
mod spelling;
mod standing;
mod tools;
mod values;

use std::{collections::BTreeMap, path::Path};

use plane_effects::HostLimit;
use plane_effects::model::Aliases;
use plane_engine::Throttle;
use plane_graph::{Failure, description::Description, event::Pin};
use serde_json::Value;

pub(crate) use self::values::Values;
pub use self::{
    file::ConfigFile,
    requests::ShowConfig,
    rows::Row,
    serving::{Exposure, Serving},
};
use self::{
    pace::Pace,
    standing::{Identity, Rule},
};
use crate::permissions::Permissions;

#[derive(Debug, Default)]
pub struct Config {
    everywhere: Section,
    plugins: BTreeMap<String, PluginSection>,
    hosts: Vec<HostLimit>,
    tools: Vec<plane_effects::tools::ToolServer>,
    pub(crate) serving: Serving,
    mail: Option<plane_effects::MailServer>,
    pub(crate) retention: crate::upkeep::Retention,
    /// Every value, as the file has it.
    written: Vec<Row>,
}

/// What the top level and a plugin's section both hold.
#[derive(Debug, Default)]
struct Section {
    values: Values,
    grants: Vec<Rule>,
    limits: Vec<Rule>,
    models: Aliases,
}

#[derive(Debug, Default)]
struct PluginSection {
    place: String,
    identity: Identity,
    exposure: Option<Exposure>,
    own: Section,
    nodes: BTreeMap<String, NodeSection>,
}

#[derive(Debug, Default)]
struct NodeSection {
    place: String,
    values: Values,
    pace: Pace,
    models: Aliases,
}

/// The plugin whose node a run starts with.
pub struct Subject<'a> {
    pub pin: &'a Pin,
    pub description: &'a Description,
    /// The real path of the file or directory that a person named.
    pub source: Option<&'a Path>,
}

impl Config {
    /// The standing grants and limits of a run that is started in `directory`.
    pub fn permissions(&self, subject: &Subject, directory: &Path) -> Result<Permissions, Failure> {
        let mut permissions = Permissions::default();
        for rule in self.rules(subject)? {
            let mut one = rule.permissions(directory)?;
            one.resolve_paths().map_err(|failure| failure.context(&rule.place))?;
            permissions.extend(one);
        }
        Ok(permissions)
    }

    /// Whether the section of `name` gives a path or a digest, and it is this plugin's.
    pub(crate) fn ties(&self, name: &str, digest: plane_graph::Digest, source: Option<&Path>) -> bool {
        self.plugins.get(name).is_some_and(|plugin| plugin.identity.is_given() && plugin.identity.fits(digest, source))
    }

    fn rules(&self, subject: &Subject) -> Result<Vec<&Rule>, Failure> {
        let Subject { pin, description, source } = *subject;
        self.check_spelling(&pin.name, description)?;
        let plugin = self.plugins.get(&*pin.name);
        let trusted = plugin.filter(|plugin| plugin.identity.fits(pin.digest, source));
        let grants = self.everywhere.grants.iter().chain(trusted.into_iter().flat_map(|plugin| &plugin.own.grants));
        let limits = self.everywhere.limits.iter().chain(plugin.into_iter().flat_map(|plugin| &plugin.own.limits));
        Ok(grants.chain(limits).collect())
    }

    fn values(&self, plugin: &str, bundled: Option<&Value>, node: Option<&str>) -> Values {
        let pack = self.plugins.get(plane_graph::pack::pack_of(plugin)).map(|it| &it.own.values);
        let plugin = self.plugins.get(plugin);
        let node = plugin.zip(node).and_then(|(plugin, node)| plugin.nodes.get(node));
        let layers = [Some(&self.everywhere.values), pack, plugin.map(|it| &it.own.values), node.map(|it| &it.values)];
        let mut values = Values::bundled(bundled);
        layers.into_iter().flatten().for_each(|layer| values.merge(layer));
        values
    }

    pub fn host_limits(&self) -> Vec<HostLimit> {
        self.hosts.clone()
    }

    pub fn throttles(&self) -> Vec<Throttle> {
        let nodes = self.plugins.iter().flat_map(|(name, plugin)| plugin.nodes.iter().map(move |node| (name, node)));
        let paced = nodes.filter(|(_, (_, node))| node.pace != Pace::default());
        let throttles = paced.map(|(plugin, (name, node))| Throttle {
            plugin: Some(plugin.clone()),
            node: Some(name.clone()),
            concurrency: node.pace.concurrency.map(|most| most.get() as usize),
            interval: node.pace.interval,
        });
        throttles.collect()
    }
}
