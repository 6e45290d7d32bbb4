//! `plane mcp`.

use std::path::{Path, PathBuf};

use plane_effects::Supplies;
use plane_graph::{Failure, Json, description::NodeType, limits::parse_duration, pack, text::suggest};
use plane_server::{
    access::FindOwnName,
    api::{Plugin, Start},
    callers::{Desk, Entry},
    mcp,
    offers::ListOffers,
    permissions::Permissions,
};

use crate::{
    context::{Context, Error, Result},
    grants::GrantFlags,
    target::Target,
};

/// Offer nodes as tools to an MCP client, on standard input and output
#[derive(clap::Args)]
pub struct Args {
    /// A `.wasm` file, a pack or a source directory. By default, the installed packs and exposed plugins
    #[arg(value_name = "TARGET")]
    targets: Vec<PathBuf>,
    /// Offer this node, in place of those that are meant to be started
    #[arg(long = "node", value_name = "NODE")]
    nodes: Vec<String>,
    /// Offer every node, also those that are only steps of another
    #[arg(long, conflicts_with = "nodes")]
    all_nodes: bool,
    /// How long a call waits for its run, which then goes on without it [default: 50s]
    #[arg(long, value_name = "DURATION")]
    wait: Option<String>,
    #[command(flatten)]
    grants: GrantFlags,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let patience = self.wait.as_deref().map(parse_duration).transpose();
        let patience = patience.map_err(|failure| Error::Usage(failure.context("`--wait`")))?;
        let (permissions, mut entries) = (self.grants.resolve()?, Vec::new());
        for path in &self.targets {
            entries.extend(self.entries_of(context, path, &permissions).await?);
        }
        if self.targets.is_empty() {
            entries.extend(context.call(&ListOffers).await?.iter().flat_map(Entry::all_of));
            entries.iter_mut().for_each(|entry| entry.start.permissions = permissions.clone());
        }
        let known = || entries.iter().map(|entry| entry.node.name.as_str());
        if let Some(name) = self.nodes.iter().find(|&name| known().all(|known| known != name)) {
            let failure = Failure::invalid(format!("`--node`: there is no node `{name}`"));
            return Err(Error::Usage(failure.hint(suggest(name, known()))));
        }
        entries.retain(|entry| self.nodes.is_empty() || self.nodes.contains(&entry.node.name));
        for Entry { start, .. } in &mut entries {
            start.supplies = Supplies::gather(&start.permissions.grants).map_err(Error::Usage)?;
            super::tools::supply(context, &mut start.supplies, &start.permissions.grants);
        }
        // What a model does is not recorded as the person's own doing.
        let client = context.client.acting_as(match crate::remote::is_chosen() {
            true => context.call(&FindOwnName).await?,
            false => format!("{} via mcp", context.client.user()),
        });
        let patience = patience.unwrap_or(mcp::USUAL_PATIENCE);
        // These work on the machine's files, so a server for chosen targets does without them.
        let local = if self.targets.is_empty() { plane_server::switch::tools(&client, patience) } else { Vec::new() };
        let desk = Desk::on_socket(client, entries, self.targets.len() == 1);
        Ok(mcp::serve_stdio(desk, local, patience).await?)
    }

    async fn entries_of(&self, context: &Context, path: &Path, permissions: &Permissions) -> Result<Vec<Entry>> {
        let target = Target::load(context, path).await?;
        let main = &target.main.description;
        // A step may be safe only behind its parent's checks and approvals.
        let has_list = main.pack.as_ref().is_some_and(|terms| terms.entries.is_some());
        let only = main.entry.as_ref().filter(|_| !(has_list || self.all_nodes) && self.nodes.is_empty());
        let is_offered = |(plugin, node): &(&Plugin, &NodeType)| {
            let is_main = plugin.pin == target.main.pin;
            only.map_or(is_main || target.pack.is_some(), |only| is_main && *only == node.name)
        };
        let (source, directory) = super::run::places(path);
        // With no input, nothing that a pack ties to its parameters is granted.
        let mut start = Start {
            permissions: permissions.clone(),
            source,
            directory,
            ..Start::new(target.pins(), "", Json::null())
        };
        target.apply_consent(&mut start)?;
        if crate::remote::is_chosen() {
            let offer = target.is_offered.then(|| target.main.pin.name.to_string());
            (start.source, start.directory, start.offer) = (None, None, offer);
        }
        let entry = |(plugin, node): (&Plugin, &NodeType)| {
            let mut start = Start { node: node.name.clone(), ..start.clone() };
            start.plugins.sort_by_key(|pin| *pin != plugin.pin);
            Entry {
                offer: pack::owner(&plugin.pin.name).into(),
                node: node.clone(),
                is_usual: false,
                is_command: plugin.description.command,
                mcp: mcp::declared(&plugin.description),
                start,
            }
        };
        Ok(target.entries().filter(is_offered).map(entry).collect())
    }
}
