//! `plane inspect`, which is also the `--help` of a plugin.

use std::path::{Path, PathBuf};

use plane_graph::{
    description::{CommandType, NodeType},
    text::shell_word,
};
use plane_server::api::Plugin;
use serde_json::{Value, json};

use crate::{
    context::{Context, Result},
    params::{Schema, help},
    target::Target,
};

/// Show the nodes of a plugin or a pack, their parameters, the grants that it asks for and its signer
#[derive(clap::Args)]
pub struct Args {
    /// A `.wasm` file, a pack, or a source directory to build first
    target: PathBuf,
    /// Only this node
    node: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        print(context, &self.target, Target::load(context, &self.target).await?, self.node.as_deref())
    }
}

pub fn print(context: &Context, path: &Path, mut target: Target, only: Option<&str>) -> Result {
    let path = shell_word(&path.to_string_lossy());
    if only.is_some() {
        let only = target.turn_to(only)?;
        let node = target.node(only.as_deref()).map_err(crate::context::Error::Usage)?;
        return context.print(node, || describe_node(&path, node, false));
    }
    if let Some(pack) = &target.pack {
        return crate::packs::inspect::print(context, &path, &target, pack);
    }
    let Plugin { pin, description } = &target.main;
    let mut whole = json!(description);
    (whole["name"], whole["digest"]) = (json!(pin.name), json!(pin.digest));
    let first = target.node(None).ok();
    context.print(&whole, || {
        let version = description.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let mut lines = vec![format!("{}{version} ({:.12})", pin.name, pin.digest)];
        lines.extend(prose(description.description.as_deref()));
        if description.command {
            lines.extend([String::new(), format!("plane run {path} -- [ARGS]..."), "  A plain WASI command.".into()]);
        }
        let rest = description.nodes.iter().filter(|node| Some(*node) != first);
        for node in first.into_iter().chain(rest).filter(|_| !description.command) {
            lines.push(String::new());
            lines.extend(describe_node(&path, node, Some(node) == first));
        }
        let others: Vec<&str> = target.others.iter().map(|other| other.pin.name.as_str()).collect();
        let asked = description.grants.as_ref().map(|grants| grants.join(", "));
        let asked = asked.map(|asked| if asked.is_empty() { "no grants".into() } else { asked });
        let unversioned = description.imports.iter().filter_map(|import| import.split(['/', '@']).next());
        let packages = Vec::from_iter(std::collections::BTreeSet::from_iter(unversioned));
        lines.push(String::new());
        lines.extend((!others.is_empty()).then(|| format!("Calls: {}", others.join(", "))));
        lines.extend(asked.map(|asked| format!("Asks for: {asked}")));
        lines.extend(description.config.as_ref().map(|config| format!("Configuration: {config}")));
        lines.push(format!("Imports: {}", if packages.is_empty() { "nothing".into() } else { packages.join(", ") }));
        lines
    })
}

pub fn describe_node(path: &str, node: &NodeType, is_default: bool) -> Vec<String> {
    let name = if is_default { format!("[{}]", node.name) } else { node.name.clone() };
    let mut lines = usage(format!("plane run {path} {name}"), node.description.as_deref(), node.input.as_ref());
    lines.extend(node.commands.iter().flat_map(|command| describe_command("plane send RUN ", command)).map(indent));
    lines
}

pub fn describe_command(prefix: &str, command: &CommandType) -> Vec<String> {
    usage(format!("{prefix}{}", command.name), command.description.as_deref(), command.input.as_ref())
}

fn usage(head: String, description: Option<&str>, input: Option<&Value>) -> Vec<String> {
    [head]
        .into_iter()
        .chain(prose(description))
        .chain(help::table(Schema::new(input)).into_iter().map(indent))
        .collect()
}

fn prose(text: Option<&str>) -> impl Iterator<Item = String> {
    text.unwrap_or_default().lines().map(String::from).map(indent)
}

fn indent(line: String) -> String {
    format!("  {line}").trim_end().into()
}
