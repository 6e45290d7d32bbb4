//! A pack in memory, and the plugins that it gives a run.
//!
//! Invariant: one that was read from a file has passed every check that its author's `plane pack`
//! made, since a stranger need not have used that.

use std::collections::BTreeMap;

use bytes::Bytes;
use plane_graph::{
    Blob, Failure,
    key::{Key, PublicKey},
    pack::{self, DATA_DIRECTORY, TERMS_FILE, Terms},
    source::{self, Source},
    text::{shorten, suggest},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    archive::{self, Contents},
    manifest::check_name,
    request::{Kind, Request},
};

const ABOUT_FILE: &str = "pack.json";
pub(crate) const LARGEST_ABOUT: usize = 1 << 20;
const MOST_REQUESTS: usize = 100;
/// With those of all its dependencies.
const MOST_PLUGINS: usize = 64;
const DEEPEST_DEPENDENCY: usize = 8;

/// What a manifest says, apart from where files are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct About {
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
    /// `node` or `plugin/node`. If there are none, each node of the main plugin is one.
    pub entry: Vec<String>,
    pub config: Option<Value>,
    /// If present, the pack gets no others.
    pub grants: Option<Vec<Request>>,
}

#[derive(Clone, Debug, Default)]
pub struct Pack {
    pub about: About,
    /// The main one has the pack's name.
    pub plugins: BTreeMap<String, Bytes>,
    /// By path under `/pack`.
    pub data: Contents,
    pub dependencies: Vec<PackFile>,
}

/// A pack as it travels: a signed file, or else a lone `.wasm`.
#[derive(Clone, Debug)]
pub struct PackFile {
    pub pack: Pack,
    pub bytes: Bytes,
    pub digest: String,
    pub signer: Option<PublicKey>,
}

pub fn is_wasm(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\0asm")
}

impl PackFile {
    /// `name` is for a lone `.wasm`, which has no manifest.
    pub fn read(bytes: Bytes, name: &str) -> Result<Self, Failure> {
        let file = Self::read_within(bytes, name, 0, &mut { archive::LARGEST_EXPANDED })?;
        if file.pack.plugin_count() > MOST_PLUGINS {
            return Err(Failure::invalid(format!("with its dependencies, a pack has at most {MOST_PLUGINS} plugins")));
        }
        Ok(file)
    }

    fn read_within(bytes: Bytes, name: &str, depth: usize, room: &mut u64) -> Result<Self, Failure> {
        if bytes.len() as u64 > archive::LARGEST_FILE || depth > DEEPEST_DEPENDENCY {
            let limits = format!("a pack file has at most 256 MiB, and dependencies {DEEPEST_DEPENDENCY} deep");
            return Err(Failure::invalid(limits));
        }
        let (mut pack, digest) = (Pack::default(), archive::sha256(&bytes));
        if is_wasm(&bytes) {
            check_name(name)?;
            (pack.about.name, pack.plugins) = (name.into(), [(name.into(), bytes.clone())].into());
            return Ok(Self { pack, bytes, digest, signer: None });
        }
        let (signer, mut contents) = archive::read(&bytes, room)?;
        let about = contents.remove(ABOUT_FILE).filter(|about| about.len() <= LARGEST_ABOUT);
        let about = about.ok_or_else(|| Failure::invalid("the pack has no manifest, or one of over 1 MiB"))?;
        pack.about = serde_json::from_slice(&about).map_err(|error| {
            Failure::invalid(format!("the pack's manifest is unreadable: {error}")).hint("it may need a newer plane")
        })?;
        for (path, bytes) in contents {
            match path.split_once('/') {
                Some(("plugins", file)) if let Some(key) = file.strip_suffix(".wasm") => {
                    pack.plugins.insert(key.into(), bytes);
                }
                Some(("data", path)) => _ = pack.data.insert(path.into(), bytes),
                Some(("packs", name)) => {
                    let read = Self::read_within(bytes, name, depth + 1, room).and_then(|file| file.named(name));
                    let place = format!("the dependency `{}`", shorten(name, 100));
                    pack.dependencies.push(read.map_err(|failure| failure.context(place))?);
                }
                _ => {
                    return Err(Failure::invalid(format!(
                        "the pack holds `{}`, which is of no use",
                        shorten(&path, 100)
                    )));
                }
            }
        }
        pack.check()?;
        // Each plugin is given the data.
        let data_bytes: usize = pack.data.values().map(Bytes::len).sum();
        archive::spend(room, (data_bytes as u64).saturating_mul(pack.plugins.len() as u64 - 1))?;
        Ok(Self { pack, bytes, digest, signer: Some(signer) })
    }

    /// Fails if the pack calls itself something else.
    pub(crate) fn named(self, name: &str) -> Result<Self, Failure> {
        match &self.pack.about.name {
            own if own == name => Ok(self),
            own => Err(Failure::invalid(format!("that pack is called `{own}`")).hint("use its own name as the key")),
        }
    }
}

impl Pack {
    pub fn sign(&self, key: &Key) -> Result<PackFile, Failure> {
        let unwritable = |error: std::io::Error| Failure::error(format!("cannot write the pack: {error}"));
        let about = serde_json::to_vec_pretty(&self.about).map_err(|error| unwritable(error.into()))?;
        let mut contents = Contents::from([(ABOUT_FILE.into(), about.into())]);
        contents.extend(self.plugins.iter().map(|(key, wasm)| (format!("plugins/{key}.wasm"), wasm.clone())));
        contents.extend(self.data.iter().map(|(path, bytes)| (format!("data/{path}"), bytes.clone())));
        contents.extend(self.dependencies.iter().map(|it| (format!("packs/{}", it.pack.about.name), it.bytes.clone())));
        PackFile::read(archive::write(&contents, key).map_err(unwritable)?.into(), &self.about.name)
    }

    pub fn requests(&self) -> &[Request] {
        self.about.grants.as_deref().unwrap_or_default()
    }

    fn plugin_count(&self) -> usize {
        self.plugins.len() + self.dependencies.iter().map(|file| file.pack.plugin_count()).sum::<usize>()
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        let About { name, version, description, .. } = &self.about;
        self.plugins.keys().chain([name]).try_for_each(|name| check_name(name))?;
        let is_version = |text: &String| {
            text.len() <= 60 && text.chars().all(|it| it.is_ascii_alphanumeric() || ".-+_".contains(it))
        };
        let is_twice = |file: &&PackFile| self.plugins.keys().chain([name]).any(|it| *it == file.pack.about.name);
        let problem = if self.plugins.is_empty() {
            "the pack has no plugin".into()
        } else if !version.iter().all(is_version) {
            "a version is at most 60 letters, digits, `.`, `-`, `+` and `_`".into()
        } else if description.as_ref().is_some_and(|text| text.len() > 1000) {
            "a description has at most 1,000 bytes".into()
        } else if self.requests().len() > MOST_REQUESTS {
            format!("a pack makes at most {MOST_REQUESTS} requests")
        } else if let Some(file) = self.dependencies.iter().find(is_twice) {
            format!("`{}` names both a dependency and the pack or one of its plugins", file.pack.about.name)
        } else if let Some((key, _)) = self.about.entries().find(|(key, _)| !self.plugins.contains_key(*key)) {
            let failure = Failure::invalid(format!("an entry node is in `{}`, which is no plugin", shorten(key, 100)));
            return Err(failure.hint(suggest(key, self.plugins.keys().map(String::as_str))));
        } else {
            return self.requests().iter().try_for_each(Request::check);
        };
        Err(Failure::invalid(problem))
    }

    /// Its plugins and its dependencies', by their names in a run. The main one comes first.
    pub fn members(&self) -> Result<Vec<(String, Bytes)>, Failure> {
        let name = &self.about.name;
        let own = self.plugins.iter().map(|(key, wasm)| Ok((pack::member(name, key), self.with_terms(key, wasm)?)));
        let mut members = own.collect::<Result<Vec<_>, Failure>>()?;
        members.sort_by_key(|(member, _)| member != name);
        for file in &self.dependencies {
            let theirs = file.pack.members()?.into_iter();
            members.extend(theirs.map(|(member, wasm)| (pack::dependency(name, &member), wasm)));
        }
        Ok(members)
    }

    fn terms(&self, key: &str) -> Terms {
        let kept = |request: &Request| match (request.kind, request.parameter()) {
            (Kind::Read | Kind::Write, Some(_)) => Some(format!("{}=/", request.kind.key())),
            (Kind::Secret, _) => request.secret().ok().map(|secret| format!("secret={}", secret.name)),
            (_, None) => Some(request.written()),
            (_, Some(_)) => None,
        };
        let About { name, entry, config, grants, .. } = &self.about;
        let is_open = entry.is_empty() && (key == name || !self.plugins.contains_key(name));
        let own_entries = self.about.entries().filter(|(plugin, _)| *plugin == key).map(|(_, node)| node.into());
        Terms {
            grants: grants.as_ref().map(|requests| requests.iter().filter_map(kept).collect()),
            any_host: self.requests().iter().any(|it| it.kind == Kind::Net && it.parameter().is_some()),
            entries: (!is_open).then(|| own_entries.collect()),
            config: config.clone(),
        }
    }

    fn with_terms(&self, key: &str, wasm: &Bytes) -> Result<Bytes, Failure> {
        let terms = self.terms(key);
        if terms == Terms::default() && self.data.is_empty() {
            return Ok(wasm.clone());
        }
        let mut files = Source::of(wasm)?;
        files.insert(TERMS_FILE, serde_json::to_vec(&terms).map_err(|error| Failure::error(error.to_string()))?);
        files.0.extend(self.data.iter().map(|(path, bytes)| (format!("{DATA_DIRECTORY}{path}"), Blob(bytes.clone()))));
        let code = source::interpreter(wasm).unwrap_or(wasm);
        let whole = files.attach_to(code.to_vec());
        // A last section that claims more bytes than it has could swallow the terms.
        if source::interpreter(&whole).map(<[u8]>::len) != Some(code.len()) {
            return Err(Failure::invalid(format!("the plugin `{key}` is not well-formed WebAssembly")));
        }
        Ok(whole.into())
    }
}

impl About {
    /// Each entry node, after the key of its plugin.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entry.iter().map(|entry| entry.split_once('/').unwrap_or((&self.name, entry)))
    }

    /// The name and the version.
    pub fn title(&self) -> String {
        self.version.as_ref().map_or_else(|| self.name.clone(), |version| format!("{} {version}", self.name))
    }
}
