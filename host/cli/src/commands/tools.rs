//! `plane tools`. It talks to a server from this process, which has the operator's variables.

use std::sync::Arc;

use plane_effects::{
    Supplies,
    tools::{Address, ToolServer},
};
use plane_graph::{grants::Grants, text::shorten, tool::Tool};
use plane_server::config::{Config, ConfigFile};
use serde_json::json;

use crate::context::{Context, Error, Result, say};

/// List the MCP servers in `config.toml`, or the tools of one
#[derive(clap::Args)]
pub struct Args {
    /// A server to start or connect to, or SERVER/TOOL for all of one tool
    #[arg(value_name = "SERVER[/TOOL]")]
    name: Option<String>,
}

pub fn config(context: &Context) -> Result<Arc<Config>> {
    Ok(ConfigFile::new(context.client.home().config()).refresh(|_| {})?)
}

/// Adds models' keys, and the variables that the servers in `grants` need, unless the runtime is on
/// another machine. A mistake in the file is the runtime's to report.
pub fn supply(context: &Context, supplies: &mut Supplies, grants: &Grants) {
    if crate::remote::is_chosen() {
        // A server has keys and a proxy of its own, and gets only the secrets that were named.
        *supplies = Supplies { secrets: std::mem::take(&mut supplies.secrets), ..Supplies::default() };
        return;
    }
    supplies.keys = Some(plane_effects::model::KeyVariables::from_env());
    if let Ok(config) = config(context) {
        supplies.add_variables(config.tool_variables_at_start(grants));
    }
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let config = config(context)?;
        let Some(name) = &self.name else { return list_servers(context, config.tool_servers()) };
        let (server, tool) = name.split_once('/').unwrap_or((name, ""));
        let tools = config.tool_server(server).map_err(Error::Usage)?.list(context.client.home().path()).await?;
        if tool.is_empty() {
            let width = tools.iter().map(|tool| tool.name.chars().count().min(60)).max().unwrap_or_default();
            let line = |tool: &Tool| {
                let summary = shorten(tool.description.trim().lines().next().unwrap_or_default(), 100);
                format!("{:width$}  {:9}  {summary}", tool.name, class(tool)).trim_end().into()
            };
            return context.print(&tools, || tools.iter().map(line));
        }
        let tool = tools.iter().find(|tool| tool.name == *name).ok_or_else(|| {
            let hint = plane_graph::text::suggest(name, tools.iter().map(|tool| tool.name.as_str()));
            Error::Usage(plane_graph::Failure::invalid(format!("there is no tool `{name}`")).hint(hint))
        })?;
        let text = format!("{name}  {}\n\n{}\n\n{:#}", class(tool), tool.description.trim(), tool.input_schema);
        context.print(tool, || text.lines().map(String::from))
    }
}

fn class(tool: &Tool) -> &'static str {
    if tool.read_only { "read-only" } else { "once" }
}

fn list_servers(context: &Context, servers: &[ToolServer]) -> Result {
    if servers.is_empty() && !context.json {
        say("config.toml has no `[tools.NAME]`");
    }
    let address = |server: &ToolServer| match &server.address {
        Address::Program { command, .. } => command.display().to_string(),
        Address::Url(url, _) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
    };
    let rows = Vec::from_iter(servers.iter().map(|it| json!({ "name": it.name, "address": address(it) })));
    let width = servers.iter().map(|server| server.name.len()).max().unwrap_or_default();
    context.print(&rows, || servers.iter().map(|server| format!("{:width$}  {}", server.name, address(server))))
}
