//! Secrets: where a value comes from, and the one place that it may go.
//!
//! Invariant: a grant holds a reference and never a value, so it is safe to record and to show.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Origin, Scope, address, env::variable_name, options, unknown_option};
use crate::Failure;

/// Where a secret goes unless its grant names a header or a parameter.
pub const CREDENTIAL_HEADERS: [&str; 8] = [
    "authorization",
    "x-api-key",
    "api-key",
    "apikey",
    "x-goog-api-key",
    "x-auth-token",
    "x-access-token",
    "private-token",
];

/// `NAME[=file:PATH|=cmd:PROGRAM]@SCOPE[; header=NAME|; query=NAME|; path]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretGrant {
    pub name: String,
    pub source: SecretSource,
    pub scope: Scope,
    pub slot: Slot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecretSource {
    /// The user's variable of the same name. Only a client can read it.
    Variable,
    File(PathBuf),
    /// A shell command that prints the value.
    Command {
        line: String,
        directory: PathBuf,
    },
}

/// The part of a request in which a placeholder becomes the value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Slot {
    CredentialHeaders,
    /// In lower case.
    Header(String),
    Query(String),
    /// The end of the URL's path, as in the address of an incoming webhook.
    Path,
}

impl SecretGrant {
    /// Reads the value of `--secret`, as typed in the absolute `directory`.
    pub fn parse(text: &str, directory: &Path) -> Result<Self, Failure> {
        // No message repeats the part before `@`, where someone may have pasted the value itself.
        const FORMS: &str = "write `NAME@HOST`, `NAME=file:PATH@HOST` or `NAME=cmd:PROGRAM@HOST`";
        let (reference, binding) = text
            .rsplit_once('@')
            .ok_or_else(|| Failure::invalid("a secret needs the host that it is for").hint(FORMS))?;
        let (name, source) = reference.split_once('=').map_or((reference, None), |(name, rest)| (name, Some(rest)));
        let name = variable_name(name)?.to_owned();
        let source = match source.map(|source| source.trim().split_once(':')) {
            None => SecretSource::Variable,
            Some(Some(("file", path))) if !path.is_empty() => SecretSource::File(directory.join(path)),
            Some(Some(("cmd", line))) if !line.is_empty() => {
                SecretSource::Command { line: line.into(), directory: directory.into() }
            }
            Some(_) => {
                let message = format!("the secret `{name}` must come from a variable, a file or a command");
                return Err(Failure::invalid(message).hint(FORMS));
            }
        };
        let (scope, options) = options(binding);
        let mut grant = Self { name, source, scope: Scope::parse(scope)?, slot: Slot::CredentialHeaders };
        for (option, value) in options {
            let slot = match (option.as_str(), value.filter(|value| !value.is_empty())) {
                ("header", Some(header)) => Slot::Header(header.to_ascii_lowercase()),
                ("query", Some(parameter)) => Slot::Query(parameter.into()),
                ("path", None) => Slot::Path,
                _ => return Err(unknown_option(&option, ["header=NAME", "query=NAME", "path"])),
            };
            if std::mem::replace(&mut grant.slot, slot) != Slot::CredentialHeaders {
                return Err(
                    Failure::invalid("a secret is bound to one header or parameter").hint("repeat `--secret` for each")
                );
            }
        }
        Ok(grant)
    }

    /// What the guest's variable holds. It needs no escaping anywhere, and none begins another.
    pub fn placeholder(&self) -> String {
        format!("plane-secret-{}-placeholder", self.name)
    }

    /// Names the value: grants with equal references share one.
    pub fn reference(&self) -> String {
        match &self.source {
            SecretSource::Variable => self.name.clone(),
            SecretSource::File(path) => format!("{}=file:{}", self.name, path.display()),
            SecretSource::Command { line, .. } => format!("{}=cmd:{line}", self.name),
        }
    }

    /// Whether the value would cross no network in the clear, unless the grant asks for that.
    pub fn is_safe_towards(&self, origin: &Origin) -> bool {
        origin.tls || self.scope.is_plain_only() || address::is_loopback(&origin.host)
    }
}

impl Slot {
    /// `name` is in lower case.
    pub fn is_header(&self, name: &str) -> bool {
        match self {
            Self::CredentialHeaders => CREDENTIAL_HEADERS.contains(&name),
            Self::Header(header) => header == name,
            Self::Query(_) | Self::Path => false,
        }
    }

    pub fn is_parameter(&self, name: &str) -> bool {
        matches!(self, Self::Query(parameter) if parameter == name)
    }
}

impl fmt::Display for SecretGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.reference(), self.scope)?;
        match &self.slot {
            Slot::CredentialHeaders => Ok(()),
            Slot::Header(name) => write!(f, "; header={name}"),
            Slot::Query(name) => write!(f, "; query={name}"),
            Slot::Path => f.write_str("; path"),
        }
    }
}
