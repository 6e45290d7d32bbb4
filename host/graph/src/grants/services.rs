//! Grants of what a node reaches by name: models, tools, agents, programs and people's mailboxes.
//!
//! Invariant: a name covers itself and what lies within it, and `*` covers all. Where grants
//! overlap, a use that any of them asks about is asked about.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{NetGrant, Scope, options, unknown_option};
use crate::{
    Failure,
    effect::Class,
    text::{shell_word, shorten},
};

const ALL: &str = "*";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Service {
    Model,
    Tool,
    Agent,
    Exec,
    Mail,
}

impl Service {
    pub const ALL: [Self; 5] = [Self::Model, Self::Tool, Self::Agent, Self::Exec, Self::Mail];

    /// As in `--allow-KEY`, and a step's `KEY=NAME`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Agent => "agent",
            Self::Exec => "exec",
            Self::Mail => "mail",
        }
    }

    pub fn named(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|service| service.key() == key)
    }

    /// What comes before a name, in plain words.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Model => "use the model",
            Self::Tool => "use the tool",
            Self::Agent => "talk to the agent",
            Self::Exec => "run the program",
            Self::Mail => "send mail to",
        }
    }

    /// The one spelling of what a grant, a step or a pack names.
    pub fn parse_name(self, text: &str) -> Result<String, Failure> {
        let text = text.trim();
        let unusable = |form: &str| {
            Failure::invalid(format!("`{}` names no {}", shorten(text, 200).escape_debug(), self.key()))
                .hint(format!("write {form}"))
        };
        let is_plain = |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_control() || "*;".contains(c));
        let is_word = |text: &str| is_plain(text) && !text.contains(|c: char| c.is_whitespace() || c == ',');
        match self {
            _ if text == ALL => Ok(ALL.into()),
            Self::Model if is_word(text) => Ok(text.into()),
            Self::Model => Err(unusable("an alias such as `default`, or a model's name, with a flag for each")),
            Self::Tool => match text.strip_suffix("/*").unwrap_or(text) {
                name if name.splitn(2, '/').all(is_word) => Ok(name.into()),
                _ => Err(unusable("`SERVER` or `SERVER/TOOL`, with a flag for each")),
            },
            Self::Agent => Scope::parse(text).map(|scope| scope.to_string()),
            Self::Exec if is_plain(text) => Ok(text.into()),
            Self::Exec => Err(unusable("a program's name or path, without arguments")),
            Self::Mail => match text.strip_prefix("*@").map_or(text.split_once('@'), |domain| Some(("", domain))) {
                Some((user, domain)) if is_mailbox(user, domain) => Ok(format!("{user}@{domain}").to_ascii_lowercase()),
                _ => Err(unusable("`NAME@DOMAIN` or `@DOMAIN`, with a flag for each")),
            },
        }
    }

    /// The name that covers just what both of these parsed names do.
    pub fn intersect(self, this: &str, that: &str) -> Option<String> {
        if self == Self::Agent && that != ALL {
            return Some(Scope::parse(this).ok()?.intersect(&Scope::parse(that).ok()?)?.to_string());
        }
        let (_, inner) = [(that, this), (this, that)].into_iter().find(|(outer, inner)| self.covers(outer, inner))?;
        Some(inner.into())
    }

    fn covers(self, outer: &str, inner: &str) -> bool {
        match self {
            _ if outer == ALL || outer == inner => true,
            Self::Tool => inner.split_once('/').is_some_and(|(server, _)| server == outer),
            Self::Mail => outer.starts_with('@') && inner.ends_with(outer),
            Self::Model | Self::Agent | Self::Exec => false,
        }
    }
}

/// Without quotes, `%` and `!`, by which an address can have a server pass the mail on.
fn is_mailbox(user: &str, domain: &str) -> bool {
    let has_only = |text: &str, more: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c));
    has_only(user, ".+-_=&'#/") && has_only(domain, ".-") && !domain.is_empty()
}

/// `NAME[; OPTION]…`, as `docs/grants.md` sets out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceGrant {
    pub service: Service,
    pub name: String,
    /// A person approves each use first.
    pub ask: bool,
    /// What the operator says follows when a use is left without a result.
    pub class: Option<Class>,
    /// For an agent: where its name may lead, as in a network grant. For a model: its base URL, or its script.
    pub at: Vec<String>,
    pub program: ProgramTerms,
    /// For a model that only `*` allowed: the names that are asked about, since it may be one of them by another name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asked_as: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgramTerms {
    /// The file that the name meant to whoever granted it.
    pub path: PathBuf,
    /// What it may read and run beside the system's own files, such as its libraries.
    pub needs: Vec<PathBuf>,
    /// It may reach any host.
    pub network: bool,
    /// It may do whatever the user can.
    pub unconfined: bool,
    /// It may change modes, owners and times by path, which the kernel cannot hold to its files.
    #[serde(default)]
    pub modes: bool,
}

impl ServiceGrant {
    /// Reads the value of `--allow-SERVICE` or, with `ask`, of `--ask-SERVICE`.
    pub fn parse(service: Service, text: &str, ask: bool) -> Result<Self, Failure> {
        use Service::{Agent, Exec, Tool};
        let (name, options) = options(text);
        let name = service.parse_name(name)?;
        if service == Exec && name == ALL {
            return Err(Failure::invalid("programs are granted one by one").hint("give each a flag of its own"));
        }
        let (at, program, asked_as) = Default::default();
        let mut grant = Self { service, name, ask, class: None, at, program, asked_as };
        for (option, value) in options {
            match (service, option.as_str(), value) {
                (_, "ask", None) => grant.ask = true,
                (Tool | Exec, "repeatable", None) => grant.class = Some(Class::Repeatable),
                (Tool | Exec, "idempotent", None) => grant.class = Some(Class::Idempotent),
                (Tool | Exec, "once", None) => grant.class = Some(Class::Once),
                (Agent, "at", Some(addresses)) => grant.at.push(addresses.into()),
                (Service::Model, "at", Some(place)) => grant.at = vec![place.into()],
                (Exec, "network", None) => grant.program.network = true,
                (Exec, "modes", None) => grant.program.modes = true,
                (Exec, "unconfined", None) => grant.program.unconfined = true,
                (Exec, "needs", Some(path)) if path.starts_with('/') => grant.program.needs.push(path.into()),
                _ => {
                    let own: &[&str] = match service {
                        Tool => &["repeatable", "idempotent", "once"],
                        Agent => &["at=ADDRESS"],
                        Exec => &["repeatable", "idempotent", "once", "network", "modes", "unconfined", "needs=/PATH"],
                        Service::Model => &["at=URL"],
                        Service::Mail => &[],
                    };
                    return Err(unknown_option(&option, own.iter().copied().chain(["ask"])));
                }
            }
        }
        if service == Agent {
            grant.as_net()?;
        }
        Ok(grant)
    }

    /// For an agent: the requests that reach it.
    pub fn as_net(&self) -> Result<NetGrant, Failure> {
        let at = String::from_iter(self.at.iter().map(|addresses| format!("; at={addresses}")));
        NetGrant::parse(&format!("{}{at}", self.name), self.ask)
    }
}

/// As the flag that grants it.
impl fmt::Display for ServiceGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ProgramTerms { needs, network, modes, unconfined, .. } = &self.program;
        let mut words = vec![self.name.clone()];
        words.extend(self.class.map(|class| format!("{class:?}").to_lowercase()));
        words.extend(self.at.iter().map(|addresses| format!("at={addresses}")));
        words.extend(needs.iter().map(|path| format!("needs={}", path.display())));
        let switches = [(network, "network"), (modes, "modes"), (unconfined, "unconfined")];
        words.extend(switches.iter().filter(|it| *it.0).map(|it| it.1.into()));
        let verb = if self.ask { "ask" } else { "allow" };
        write!(f, "--{verb}-{} {}", self.service.key(), shell_word(&words.join("; ")))
    }
}

pub(super) fn narrow(grants: &[ServiceGrant], keep: &[(Service, String)]) -> Vec<ServiceGrant> {
    let mut kept = Vec::new();
    for grant in grants {
        let names = keep.iter().filter(|(service, _)| *service == grant.service);
        let names = names.filter_map(|(service, name)| service.intersect(&grant.name, name));
        super::add_new(
            &mut kept,
            names.map(|name| ServiceGrant { name, asked_as: asked_as(grants, grant), ..grant.clone() }),
        );
    }
    kept
}

fn asked_as(grants: &[ServiceGrant], grant: &ServiceGrant) -> Vec<String> {
    let mut names = grant.asked_as.clone();
    if grant.service == Service::Model && grant.name == ALL {
        let asked = grants.iter().filter(|it| it.service == Service::Model && it.ask && it.name != ALL);
        super::add_new(&mut names, asked.map(|it| it.name.clone()));
    }
    names
}

/// The latest grant that covers `name`, made as careful as any other that does.
pub(super) fn access(grants: &[ServiceGrant], service: Service, name: &str) -> Result<ServiceGrant, Failure> {
    let parsed = service.parse_name(name)?;
    let is_one = parsed != ALL && !(service == Service::Mail && parsed.starts_with('@'));
    if !is_one || !parsed.eq_ignore_ascii_case(name) {
        return Err(Failure::invalid(format!("`{}` is not one {}", shorten(name, 200).escape_debug(), service.key())));
    }
    let covering = || grants.iter().filter(|it| it.service == service && service.covers(&it.name, &parsed));
    let name = shorten(&parsed, 200);
    let mut grant = covering().next_back().cloned().ok_or_else(|| {
        let flag = format!("--allow-{} {}", service.key(), shell_word(&name));
        Failure::refused(format!("may not {} `{name}`", service.verb()), flag)
    })?;
    grant.ask = covering().any(|it| it.ask);
    grant.class = covering().filter_map(|it| it.class).max();
    // Otherwise a grant that names no place would send a private model's requests to its provider.
    grant.at = covering().rfind(|it| !it.at.is_empty()).map(|it| it.at.clone()).unwrap_or_default();
    grant.asked_as = covering().map(|it| asked_as(grants, it)).min_by_key(Vec::len).unwrap_or_default();
    Ok(grant)
}
