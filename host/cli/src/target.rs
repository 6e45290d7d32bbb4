//! What a command's `TARGET` names: a `.wasm` file, or a source directory that is built first.

use std::path::{Path, PathBuf};

use plane_graph::{
    Failure,
    description::NodeType,
    event::Pin,
    text::{shorten, suggest},
};
use plane_pack::{Cache, Purpose};
use plane_server::api::Plugin;

use crate::context::{Context, Error, Result};

/// Plugins that the runtime has been given.
pub struct Target {
    pub main: Plugin,
    /// Those whose nodes the main one may call.
    pub others: Vec<Plugin>,
}

impl Target {
    pub async fn load(context: &Context, path: &Path) -> Result<Self> {
        let wasm = if path.is_dir() { build(context, path, Purpose::Quick)? } else { path.into() };
        Ok(Self { main: context.client.add_plugin(&wasm).await?, others: Vec::new() })
    }

    pub fn pins(&self) -> Vec<Pin> {
        [&self.main].into_iter().chain(&self.others).map(|plugin| plugin.pin.clone()).collect()
    }

    /// The node type called `name`, or else the one that the plugin starts with.
    pub fn node(&self, name: Option<&str>) -> Result<&NodeType> {
        let (plugin, description) = (&self.main.pin.name, &self.main.description);
        let names = || description.nodes.iter().map(|node| node.name.as_str());
        let failure = match (name.or(description.entry.as_deref()), &description.nodes[..]) {
            (None, [only]) => return Ok(only),
            (None, _) => Failure::invalid(format!("`{plugin}` has several nodes; name the one to run after it"))
                .hint(suggest("", names())),
            (Some(name), nodes) => {
                let alike = |node: &&NodeType| node.name.replace('-', "_") == name.replace('-', "_");
                if let Some(node) = description.node(name).or_else(|| nodes.iter().find(alike)) {
                    return Ok(node);
                }
                let hint = match description.command {
                    true => "it is a plain command, whose arguments go after `--`".into(),
                    false => suggest(name, names()),
                };
                Failure::invalid(format!("`{plugin}` has no node `{}`", shorten(name, 100))).hint(hint)
            }
        };
        Err(Error::Usage(failure))
    }
}

/// Builds a source directory, and gives the path of its `.wasm`.
pub fn build(context: &Context, directory: &Path, purpose: Purpose) -> Result<PathBuf, Failure> {
    plane_pack::build(directory, purpose, &Cache::at(context.client.home().cache().join("builds")))
}
