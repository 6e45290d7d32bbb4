//! Environment variables that a node may read.
//!
//! Invariant: their values go into the log, so one that looks like a credential is refused, and no
//! message repeats a value.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Failure, FailureKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvGrant {
    pub name: String,
    pub value: String,
}

impl EnvGrant {
    /// Reads `NAME=VALUE`, or `NAME` with the value that `lookup` finds in the user's environment.
    pub fn parse(text: &str, lookup: impl FnOnce(&str) -> Option<String>) -> Result<Self, Failure> {
        let (name, typed) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.into())));
        let name = variable_name(name)?;
        let credential = |what: &str| {
            let message = format!("the {what} of `{name}` looks like a credential, and granted variables are recorded");
            Failure::new(FailureKind::Refused, message).hint(format!("pass it with `--secret {name}@HOST`"))
        };
        if names_credential(name) {
            return Err(credential("name"));
        }
        let value = typed.or_else(|| lookup(name)).ok_or_else(|| {
            Failure::invalid(format!("the variable `{name}` is not set"))
                .hint(format!("export it, or write `--allow-env {name}=VALUE`"))
        })?;
        if holds_credential(&value) {
            return Err(credential("value"));
        }
        Ok(Self { name: name.into(), value })
    }
}

impl fmt::Display for EnvGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

pub(super) fn variable_name(text: &str) -> Result<&str, Failure> {
    let name = text.trim();
    let well_formed = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    // What was typed may be `$NAME` after the shell has replaced it, so it is not repeated.
    well_formed.then_some(name).ok_or_else(|| {
        Failure::invalid("a variable's name is letters, digits and `_`, and starts with no digit")
            .hint("give one name, without `$`, to each flag")
    })
}

fn names_credential(name: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "CREDENTIAL", "CREDENTIALS"];
    const LAST_WORDS: [&str; 7] = ["KEY", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION", "COOKIE"];
    const ABOUT_ONE: [&str; 14] = [
        "FILE", "PATH", "DIR", "URL", "URI", "ENDPOINT", "NAME", "TYPE", "LIMIT", "COUNT", "BUDGET", "LENGTH", "TTL",
        "ID",
    ];
    const PLAIN_KEYS: [&str; 11] =
        ["PUBLIC", "SORT", "PRIMARY", "FOREIGN", "PARTITION", "CACHE", "OBJECT", "GROUP", "JOIN", "PROJECT", "ROUTING"];
    let name = name.to_ascii_uppercase();
    let words: Vec<&str> = name.split('_').collect();
    match words[..] {
        ["PWD"] => false,
        [.., last] if ABOUT_ONE.contains(&last) => false,
        [.., kind, "KEY"] if PLAIN_KEYS.contains(&kind) => false,
        [.., last] if LAST_WORDS.contains(&last) => true,
        _ => name.contains("API_KEY") || words.iter().any(|word| ENDINGS.iter().any(|it| word.ends_with(it))),
    }
}

fn holds_credential(value: &str) -> bool {
    const SHORTEST_KEY: usize = 20;
    const KEY_PREFIXES: [&str; 19] = [
        "sk-",
        "sk_live_",
        "sk_test_",
        "rk_live_",
        "whsec_",
        "ghp_",
        "gho_",
        "ghs_",
        "ghu_",
        "github_pat_",
        "glpat-",
        "xoxb-",
        "xoxp-",
        "AKIA",
        "ASIA",
        "AIza",
        "ya29.",
        "hf_",
        "eyJ",
    ];
    let is_key = |word: &str| {
        word.len() >= SHORTEST_KEY
            && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
            && KEY_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
    };
    let lower = value.to_ascii_lowercase();
    value.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).any(is_key)
        || value.contains("PRIVATE KEY-----")
        || lower.starts_with("bearer ")
        || ["password=", "secret=", "token=", "api_key=", "apikey=", "accountkey="].iter().any(|it| lower.contains(it))
        || Url::parse(value).is_ok_and(|url| url.password().is_some())
}
