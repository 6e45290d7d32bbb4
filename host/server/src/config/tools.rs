//! `[tools.NAME]`: the MCP servers that nodes may be granted.

use std::path::{Path, PathBuf};

use plane_effects::tools::{Address, OAuth, Template, ToolServer};
use plane_graph::{
    Failure,
    grants::{Grants, SecretGrant, SecretSource, Service, Target},
    text::suggest,
};

use super::{Config, document::Entry, standing::whole_path};
use crate::permissions::Permission;

const PROGRAM_KEYS: [&str; 5] = ["command", "args", "directory", "env", "handshake"];
const URL_KEYS: [&str; 4] = ["url", "headers", "oauth", "handshake"];
const OAUTH_KEYS: [&str; 5] = ["issuer", "client-id", "client-secret", "scopes", "port"];

/// A relative path to a secret starts beside `file`.
pub fn read(table: &Entry, file: &Path) -> Result<Vec<ToolServer>, Failure> {
    table.table()?.iter().map(|server| read_server(server, file.parent().unwrap_or(file))).collect()
}

fn read_server(table: &Entry, home: &Path) -> Result<ToolServer, Failure> {
    let wrong = |why: &str, hint: &str| Err(table.blame(Failure::invalid(why).hint(hint)));
    let name = table.name;
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return wrong("it is no name for a server", "use letters, digits, `-` and `_`");
    }
    let entries = table.table()?;
    let find = |key: &str| entries.iter().find(|entry| entry.name == key);
    let keys = match (find("command"), find("url")) {
        (Some(_), None) => &PROGRAM_KEYS[..],
        (None, Some(_)) => &URL_KEYS[..],
        _ => {
            return wrong(
                "it needs either `command` or `url`",
                "write `command = \"PROGRAM\"` or `url = \"https://…\"`",
            );
        }
    };
    if let Some(stray) = entries.iter().find(|entry| !keys.contains(&entry.name)) {
        return Err(stray.unknown(keys.iter().copied()));
    }
    let address = match find("command") {
        Some(command) => Address::Program {
            command: command.read(read_command)?,
            args: find("args").map(texts).transpose()?.unwrap_or_default(),
            directory: find("directory").map_or(Ok("/".into()), |entry| entry.read(whole_path))?.into(),
        },
        None => Address::Url(
            find("url").unwrap_or(table).read(read_url)?,
            find("oauth").map(|oauth| read_oauth(oauth, home)).transpose()?.unwrap_or_default().into(),
        ),
    };
    let settings = find("env").or(find("headers")).map(Entry::table).transpose()?.unwrap_or_default();
    let settings = settings.iter().map(|entry| Ok((entry.name.into(), read_template(entry, home)?)));
    let needs_handshake = find("handshake").map(|entry| {
        entry.json()?.as_bool().ok_or_else(|| entry.blame(Failure::invalid("it must be `true` or `false`")))
    });
    Ok(ToolServer {
        name: name.into(),
        address,
        settings: settings.collect::<Result<_, Failure>>()?,
        needs_handshake: needs_handshake.transpose()?.unwrap_or_default(),
    })
}

fn read_url(text: &str) -> Result<url::Url, Failure> {
    match text.contains("${") {
        true => Err(Failure::invalid("a URL takes no reference to a secret").hint("send the secret in `headers`")),
        false => Target::new("POST", text.trim()).map(|target| target.url),
    }
}

fn read_command(text: &str) -> Result<PathBuf, Failure> {
    match text.trim() {
        path if path.starts_with(['/', '~']) => whole_path(path).map(PathBuf::from),
        name if name.is_empty() || name.contains(char::is_whitespace) => {
            Err(Failure::invalid("it must be one program").hint("put its arguments in `args = [\"…\"]`"))
        }
        path if path.contains('/') => whole_path(path).map(PathBuf::from),
        name => Ok(name.into()),
    }
}

fn texts(entry: &Entry) -> Result<Vec<String>, Failure> {
    entry.items().iter().map(|item| item.read(|text| Ok(text.into()))).collect()
}

fn read_template(entry: &Entry, home: &Path) -> Result<Template, Failure> {
    entry.read(|text| {
        let own = std::env::home_dir().map(|own| text.replace("${file:~/", &format!("${{file:{}/", own.display())));
        Template::parse(entry.name, own.as_deref().unwrap_or(text), home)
    })
}

fn read_oauth(table: &Entry, home: &Path) -> Result<OAuth, Failure> {
    let mut oauth = OAuth::default();
    for entry in table.table()? {
        match entry.name {
            "issuer" => {
                oauth.issuer = Some(entry.read(|url| Target::new("GET", url.trim()).map(|_| url.trim().into()))?)
            }
            "client-id" => oauth.client_id = Some(entry.read(|id| Ok(id.trim().into()))?),
            "client-secret" => oauth.client_secret = Some(read_template(&entry, home)?),
            "scopes" => {
                oauth.scopes = texts(&entry)?.iter().flat_map(|it| it.split_whitespace()).map(String::from).collect()
            }
            "port" => {
                oauth.port =
                    entry.read(|port| port.trim().parse().map_err(|_| Failure::invalid("it is not a port")))?;
            }
            _ => return Err(entry.unknown(OAUTH_KEYS)),
        }
    }
    if oauth.client_secret.is_some() && oauth.client_id.is_none() {
        return Err(table.blame(Failure::invalid("it has a `client-secret`, and no `client-id`")));
    }
    Ok(oauth)
}

impl Config {
    pub fn tool_servers(&self) -> &[ToolServer] {
        &self.tools
    }

    pub fn tool_server(&self, name: &str) -> Result<&ToolServer, Failure> {
        self.tools.iter().find(|server| server.name == name).ok_or_else(|| {
            let hint = match self.tools.is_empty() {
                true => format!("add `[tools.{name}]` to config.toml"),
                false => suggest(name, self.tools.iter().map(|server| server.name.as_str())),
            };
            Failure::invalid(format!("there is no MCP server `{name}`")).hint(hint)
        })
    }

    /// The secrets of the granted servers that only a client can read.
    pub fn tool_variables(&self, grants: &Grants) -> Vec<SecretGrant> {
        variables(self.tools.iter().filter(|server| server.is_granted(grants)))
    }

    /// As [`Self::tool_variables`], for a run that has yet to get its standing grants.
    pub fn tool_variables_at_start(&self, grants: &Grants) -> Vec<SecretGrant> {
        let sections = self.plugins.values().map(|plugin| &plugin.own).chain([&self.everywhere]);
        let mut rules = sections.flat_map(|section| &section.grants);
        match rules.any(|rule| matches!(rule.permission, Permission::Service { service: Service::Tool, .. })) {
            true => variables(self.tools.iter()),
            false => self.tool_variables(grants),
        }
    }
}

fn variables<'a>(servers: impl Iterator<Item = &'a ToolServer>) -> Vec<SecretGrant> {
    servers.flat_map(ToolServer::secrets).filter(|secret| secret.source == SecretSource::Variable).cloned().collect()
}
