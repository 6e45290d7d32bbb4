//! Reads the sections of `config.toml`.
//!
//! Invariant: every key is known, or is under a `config` table, whose keys are a plugin's own.

use std::path::Path;

use plane_effects::HostLimit;
use plane_graph::{Failure, fold::RunStatus, limits::parse_duration};

use super::{
    Config, NodeSection, PluginSection, Section,
    document::{Document, Entry},
    pace::Pace,
    standing::{Identity, Rule},
    values::Values,
};
use crate::upkeep::Retention;

impl Config {
    /// `file` is for messages.
    pub fn parse(file: &Path, text: &str) -> Result<Self, Failure> {
        let document = Document::parse(file, text)?;
        let mut config = Self::default();
        for entry in document.root().table()? {
            match entry.name {
                "hosts" => config.hosts = entry.table()?.iter().map(read_host).collect::<Result<_, _>>()?,
                "mail" => config.mail = Some(super::mail::read(&entry)?),
                "server" => config.serving = super::Serving::read(&entry)?,
                "tools" => config.tools = super::tools::read(&entry, file)?,
                "retention" => config.retention = read_retention(&entry)?,
                "plugins" => config.plugins = read_each(&entry, read_plugin)?,
                _ if config.everywhere.read(&entry)? => {}
                _ => {
                    return Err(entry.unknown(Section::KEYS.into_iter().chain([
                        "hosts",
                        "mail",
                        "server",
                        "tools",
                        "retention",
                        "plugins",
                    ])));
                }
            }
        }
        config.check_models().map_err(|failure| failure.context(file.display()))?;
        config.written = document.root().leaves()?;
        Ok(config)
    }
}

impl Section {
    const KEYS: [&str; 4] = ["config", "grants", "limits", "models"];

    /// Takes in `entry`, or gives false if it is about something else.
    fn read(&mut self, entry: &Entry) -> Result<bool, Failure> {
        match entry.name {
            "config" => self.values = Values::read(entry)?,
            "grants" => self.grants = Rule::read_grants(entry)?,
            "models" => self.models = super::models::read(entry)?,
            "limits" => self.limits = Rule::read_limits(entry)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn read_each<T, All: FromIterator<(String, T)>>(
    table: &Entry,
    read: fn(&Entry) -> Result<T, Failure>,
) -> Result<All, Failure> {
    table.table()?.iter().map(|entry| Ok((entry.name.into(), read(entry)?))).collect()
}

fn read_retention(table: &Entry) -> Result<Retention, Failure> {
    const ENDED: [RunStatus; 3] = [RunStatus::Done, RunStatus::Failed, RunStatus::Cancelled];
    let rule = |entry: &Entry| {
        let status = ENDED.into_iter().find(|status| status.name() == entry.name);
        Ok((status.ok_or_else(|| entry.unknown(ENDED.map(RunStatus::name)))?, entry.read(parse_duration)?))
    };
    table.table()?.iter().map(rule).collect::<Result<_, _>>().map(Retention)
}

fn read_host(host: &Entry) -> Result<HostLimit, Failure> {
    let mut pace = Pace::default();
    for entry in host.table()? {
        if entry.is_table() {
            let failure = Failure::invalid("a host's name needs quotes, or its dots make tables");
            return Err(entry.blame(failure.hint("write it like `[hosts.\"api.example.com\"]`")));
        }
        if !pace.read(&entry)? {
            return Err(entry.unknown(Pace::KEYS));
        }
    }
    HostLimit::new(host.name, pace.concurrency, pace.interval).map_err(|failure| host.blame(failure))
}

fn read_plugin(table: &Entry) -> Result<PluginSection, Failure> {
    let mut plugin = PluginSection { place: table.place(), ..PluginSection::default() };
    for entry in table.table()? {
        match entry.name {
            "expose" => plugin.exposure = Some(super::Exposure::read(&entry)?),
            "nodes" => plugin.nodes = read_each(&entry, read_node)?,
            _ if plugin.own.read(&entry)? || plugin.identity.read(&entry)? => {}
            _ => return Err(entry.unknown(Section::KEYS.into_iter().chain(Identity::KEYS).chain(["expose", "nodes"]))),
        }
    }
    if !plugin.own.grants.is_empty() && !plugin.identity.is_given() {
        let failure = Failure::invalid("it has grants, and any plugin could take its name to get them");
        let hint = format!("under `[{}]`, add `path = \"/its/file.wasm\"` or its `digest`", table.key);
        return Err(table.blame(failure.hint(hint)));
    }
    Ok(plugin)
}

fn read_node(table: &Entry) -> Result<NodeSection, Failure> {
    let mut node = NodeSection { place: table.place(), ..NodeSection::default() };
    for entry in table.table()? {
        match entry.name {
            "config" => node.values = Values::read(&entry)?,
            "models" => node.models = super::models::read(&entry)?,
            _ if node.pace.read(&entry)? => {}
            _ => return Err(entry.unknown(Pace::KEYS.into_iter().chain(["config", "models"]))),
        }
    }
    Ok(node)
}
