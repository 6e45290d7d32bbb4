//! Names of artifacts in OCI registries.

use std::fmt;

use plane_graph::{Failure, grants::address::is_local, text::shorten};
use url::Url;

pub const DOCKER_HUB: &str = "docker.io";

/// `HOST[:PORT]/REPOSITORY[:TAG][@sha256:DIGEST]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    /// Of the manifest. It outranks the tag.
    pub digest: Option<String>,
    /// The repository's place in the registry's API. It ends in `/`.
    pub(super) api: Url,
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |digits: &str| digits.len() == 64 && digits.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(is_hex)
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let wrong = |why: &str| {
            Failure::invalid(format!("`{}` names nothing in a registry: {why}", shorten(text, 200)))
                .hint("write it like `ghcr.io/you/name:1.0`")
        };
        let plain = text.trim().trim_start_matches("oci://");
        let (named, digest) = plain.split_once('@').map_or((plain, None), |(named, digest)| (named, Some(digest)));
        let (host, path) = named.split_once('/').ok_or_else(|| wrong("it has no `/` after its host"))?;
        let (repository, tag) = path.split_once(':').map_or((path, None), |(name, tag)| (name, Some(tag)));
        let is_word = |word: &str| {
            word.len() <= 128
                && word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
                && word.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
        };
        if !repository.split('/').all(is_word) || repository.contains(char::is_uppercase) {
            return Err(wrong("a repository's name is lower-case letters, digits, `.`, `_`, `-` and `/`"));
        }
        if !tag.is_none_or(is_word) || !digest.is_none_or(is_digest) {
            return Err(wrong("its tag or digest is malformed"));
        }
        let host = host.to_ascii_lowercase();
        let is_in_host = |it: char| it.is_ascii_alphanumeric() || ".-_:[]".contains(it);
        let (server, library) = match &*host {
            DOCKER_HUB => ("registry-1.docker.io", if repository.contains('/') { "" } else { "library/" }),
            host if (host.contains(['.', ':']) || host == "localhost") && host.chars().all(is_in_host) => (host, ""),
            _ => return Err(wrong("it does not start with a host")),
        };
        let repository = format!("{library}{repository}");
        let api =
            |scheme| Url::parse(&format!("{scheme}://{server}/v2/{repository}/")).map_err(|it| wrong(&it.to_string()));
        let api = if is_local(&api("https")?) { api("http")? } else { api("https")? };
        Ok(Self { api, repository, host, tag: tag.map(String::from), digest: digest.map(String::from) })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}
