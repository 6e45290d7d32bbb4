//! What a command's `TARGET` names: a `.wasm` file, a pack, or a source directory that is built first.

use std::path::{Path, PathBuf};

use plane_graph::{
    Failure,
    description::NodeType,
    event::Pin,
    text::{shorten, suggest},
};
use plane_pack::{Cache, Purpose, workflow};
use plane_server::api::Plugin;

use crate::context::{Context, Result};

/// Plugins that the runtime has been given.
pub struct Target {
    pub main: Plugin,
    /// Those whose nodes the main one may call.
    pub others: Vec<Plugin>,
    /// Where each `.wasm` lies.
    pub files: Vec<PathBuf>,
    pub pack: Option<crate::packs::open::Packed>,
    /// It is a server's offer, whose plugins the server supplies.
    pub is_offered: bool,
}

impl Target {
    pub async fn load(context: &Context, path: &Path) -> Result<Self> {
        if let Some(offer) = Self::load_offer(context, path).await? {
            return Ok(offer);
        }
        if let Some(pack) = Self::load_pack(context, path).await? {
            return Ok(pack);
        }
        let (mut others, mut files) = (Vec::new(), Vec::new());
        for member in workflow::members(path)? {
            let wasm = member.wasm(&cache(context))?;
            let mut plugin = add(context, &wasm).await?;
            plugin.pin.name = member.name.map_or(plugin.pin.name, Into::into);
            others.push(plugin);
            files.push(wasm);
        }
        let main = others.remove(0);
        // A plugin that it lists may list it in turn.
        others.retain(|other| other.pin != main.pin);
        if others.iter().any(|other| other.pin.name == main.pin.name) {
            let failure = Failure::invalid(format!("`{}` lists another plugin under its own name", main.pin.name));
            return Err(failure.hint("give that one another name in plane.toml").into());
        }
        Ok(Self { main, others, files, pack: None, is_offered: false })
    }

    pub fn pins(&self) -> Vec<Pin> {
        self.plugins().map(|plugin| plugin.pin.clone()).collect()
    }

    /// The node type called `name`, or else the one that the plugin starts with.
    pub fn node(&self, name: Option<&str>) -> Result<&NodeType, Failure> {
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
        Err(failure)
    }
}

/// The plugins of each build that `--with` names.
pub async fn builds(context: &Context, paths: &[PathBuf]) -> Result<Vec<Pin>> {
    let mut pins = Vec::new();
    for path in paths {
        pins.extend(Target::load(context, path).await?.pins());
    }
    Ok(pins)
}

/// Gives the runtime a `.wasm`, and tells a person at a terminal why if that takes long.
async fn add(context: &Context, wasm: &Path) -> Result<Plugin, Failure> {
    let mut adding = std::pin::pin!(context.client.add_plugin(wasm));
    if let Ok(added) = tokio::time::timeout(std::time::Duration::from_secs(2), &mut adding).await {
        return added;
    }
    if console::user_attended_stderr() {
        crate::context::say("compiling the plugin, which is done once for each build");
    }
    adding.await
}

/// Builds a source directory, and gives the path of its `.wasm`.
pub fn build(context: &Context, directory: &Path, purpose: Purpose) -> Result<PathBuf, Failure> {
    plane_pack::build(directory, purpose, &cache(context))
}

pub fn cache(context: &Context) -> Cache {
    Cache::at(context.client.home().cache().join("builds"))
}
