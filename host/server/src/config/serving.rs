//! `[server]`, and the `expose` of a plugin's section.

use std::path::Path;

use bytesize::ByteSize;
use plane_graph::Failure;
use serde_json::Value;
use url::Url;

use super::{Config, document::Entry};

#[derive(Clone, Debug)]
pub struct Serving {
    pub listen: Option<String>,
    /// Where people reach the server, if that is not where it listens.
    pub url: Option<Url>,
    /// More names by which it is reached, in lower case.
    pub hosts: Vec<String>,
    /// Other sites whose pages may call it, as in an `Origin` header.
    pub origins: Vec<String>,
    pub max_body: u64,
    /// Requests a second, for each token and each hook.
    pub rate: u32,
}

impl Default for Serving {
    fn default() -> Self {
        Self { listen: None, url: None, hosts: Vec::new(), origins: Vec::new(), max_body: 32 << 20, rate: 5_000 }
    }
}

impl Serving {
    /// The origin of `url`, which links start with.
    pub(crate) fn site(&self) -> Option<String> {
        self.url.as_ref().map(|url| url.origin().ascii_serialization())
    }

    pub(super) fn read(table: &Entry) -> Result<Self, Failure> {
        let mut serving = Self::default();
        for entry in table.table()? {
            let each = |read: fn(&str) -> Result<String, Failure>| {
                entry.items().iter().map(|item| item.read(read)).collect::<Result<_, _>>()
            };
            match entry.name {
                "listen" => serving.listen = Some(entry.read(|text| Ok(text.trim().into()))?),
                "url" => serving.url = Some(entry.read(site)?),
                "hosts" => serving.hosts = each(host)?,
                "origins" => serving.origins = each(|text| Ok(site(text)?.origin().ascii_serialization()))?,
                "max-body" => serving.max_body = entry.read(size)?,
                "rate" => serving.rate = entry.read(rate)?,
                _ => return Err(entry.unknown(["listen", "url", "hosts", "origins", "max-body", "rate"])),
            }
        }
        Ok(serving)
    }
}

fn site(text: &str) -> Result<Url, Failure> {
    let is_site = |url: &Url| ["http", "https"].contains(&url.scheme()) && url.path() == "/" && url.query().is_none();
    let url = Url::parse(text.trim()).ok().filter(is_site);
    url.ok_or_else(|| {
        Failure::invalid("it is not a site").hint("write it like `https://plane.example.com`, with no path")
    })
}

fn host(text: &str) -> Result<String, Failure> {
    let host = url::Host::parse(text.trim().trim_end_matches('.')).ok().filter(|_| !text.contains('*'));
    let wrong = || Failure::invalid("it is not a host's name").hint("write it like `plane.internal`, with no port");
    host.map(|host| host.to_string()).ok_or_else(wrong)
}

fn size(text: &str) -> Result<u64, Failure> {
    let size = text.trim().parse::<ByteSize>().ok().filter(|size| size.0 > 0);
    size.map(|size| size.0).ok_or_else(|| Failure::invalid("it is not a size").hint("write it like `32MiB`"))
}

fn rate(text: &str) -> Result<u32, Failure> {
    let rate = text.trim().trim_end_matches("/s").parse().ok().filter(|&rate| rate > 0);
    rate.ok_or_else(|| Failure::invalid("it is not a rate").hint("give the requests a second, like `5000`"))
}

/// Which nodes of a plugin or a pack anyone with the role `run` may start.
#[derive(Clone, Debug, PartialEq)]
pub enum Exposure {
    Nothing,
    /// Those that are meant to be started. A step may be safe only behind its parent's checks and approvals.
    Entries,
    /// The name `*` stands for all.
    Nodes(Vec<String>),
}

impl Exposure {
    pub(super) fn read(entry: &Entry) -> Result<Self, Failure> {
        if let Value::Bool(is_exposed) = entry.json()? {
            return Ok(if is_exposed { Self::Entries } else { Self::Nothing });
        }
        let nodes =
            entry.items().iter().map(|item| item.read(|name| Ok(name.trim().into()))).collect::<Result<Vec<_>, _>>()?;
        Ok(if nodes.is_empty() { Self::Nothing } else { Self::Nodes(nodes) })
    }

    pub fn has(&self, node: &str, is_entry: bool) -> bool {
        match self {
            Self::Nothing => false,
            Self::Entries => is_entry,
            Self::Nodes(nodes) => {
                nodes.iter().any(|name| name == "*" || name.replace('-', "_") == node.replace('-', "_"))
            }
        }
    }
}

impl Config {
    /// None if the file does not say.
    pub(crate) fn exposure(&self, plugin: &str) -> Option<&Exposure> {
        self.plugins.get(plugin)?.exposure.as_ref()
    }

    pub(crate) fn exposed(&self) -> impl Iterator<Item = &str> {
        self.plugins
            .keys()
            .map(String::as_str)
            .filter(|name| self.exposure(name).is_some_and(|it| *it != Exposure::Nothing))
    }

    pub(crate) fn exposed_file(&self, plugin: &str) -> Option<&Path> {
        self.plugins.get(plugin)?.identity.path.as_deref()
    }
}
