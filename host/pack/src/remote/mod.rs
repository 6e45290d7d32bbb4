//! Where packs come from and go to: files, URLs and OCI registries.

mod artifact;
mod credentials;
mod reference;
mod registry;
mod web;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use plane_graph::{Failure, text::shorten};
use url::Url;

pub use self::{reference::Reference, registry::Registry, web::check_hop};
use crate::{archive::LARGEST_FILE, io_failure, manifest::name_from, tool};

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    File(PathBuf),
    Url(Url),
    Registry(Reference),
}

impl Location {
    /// Reads `text` as typed in `directory`.
    pub fn parse(text: &str, directory: &Path) -> Result<Self, Failure> {
        let (text, path) = (text.trim(), directory.join(text.trim()));
        let is_host = |first: &str| !first.starts_with('.') && (first.contains(['.', ':']) || first == "localhost");
        match text.split_once("://").map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
            Some((scheme, rest)) if scheme == "oci" => Reference::parse(rest).map(Self::Registry),
            Some(_) => Url::parse(text)
                .map(Self::Url)
                .map_err(|error| Failure::invalid(format!("`{}` is not a URL: {error}", shorten(text, 200)))),
            None if text.ends_with(".pack") || text.ends_with(".wasm") => Ok(Self::File(path)),
            None if !path.exists() && text.split_once('/').is_some_and(|(first, _)| is_host(first)) => {
                Reference::parse(text).map(Self::Registry)
            }
            None => Ok(Self::File(path)),
        }
    }

    /// What to call a plugin from here that has no name of its own.
    pub fn stem(&self) -> String {
        let path = match self {
            Self::File(path) => path,
            Self::Url(url) => Path::new(url.path()),
            Self::Registry(reference) => Path::new(&reference.repository),
        };
        name_from(&path.file_stem().unwrap_or_default().to_string_lossy())
    }

    pub async fn fetch(&self) -> Result<Bytes, Failure> {
        match self {
            Self::File(path) => {
                let mut bytes = Vec::new();
                let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
                let hint = "name a pack file, a `.wasm`, an HTTPS URL, or `REGISTRY/NAME:TAG`";
                read.map(|_| bytes.into()).map_err(|error| io_failure("read", path)(error).hint(hint))
            }
            Self::Url(url) => {
                tool::say(&format!("downloading {self}"));
                let reply = web::Web::default().get(url.clone(), &[], LARGEST_FILE).await?;
                reply.expect_success(&format!("download {self}")).map(|reply| reply.body)
            }
            Self::Registry(reference) => {
                tool::say(&format!("pulling {self}"));
                Registry::new(reference.clone()).pull().await
            }
        }
    }
}

/// Without a URL's password or query, which may be a token.
impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::Registry(reference) => reference.fmt(f),
        }
    }
}
