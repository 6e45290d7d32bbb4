//! A home's installed packs: `NAME.json` for each, and its file under its digest.
//!
//! Invariant: the record is replaced in one step, after the file that it names is on disk and
//! before the old one goes, so an install that is cut short leaves the old version working.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use plane_graph::{
    Failure,
    event::Pin,
    key::PublicKey,
    text::{shorten, suggest},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    archive,
    consent::{self, Consent},
    io_failure,
    manifest::check_name,
    pack::{About, PackFile},
    save,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Installed {
    pub label: Label,
    /// Where it came from.
    pub source: String,
    pub pins: Vec<Pin>,
    /// One for each request, in their order.
    pub consents: Vec<Consent>,
    /// The command of its name, if it has one.
    pub command: Option<PathBuf>,
}

/// All that people are told of a pack, apart from its plugins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Label {
    pub about: About,
    /// None for a source directory.
    pub digest: Option<String>,
    pub signer: Option<PublicKey>,
    pub dependencies: Vec<Label>,
}

impl Label {
    pub fn of(file: &PackFile) -> Self {
        let dependencies = file.pack.dependencies.iter().map(Self::of).collect();
        Self { about: file.pack.about.clone(), digest: Some(file.digest.clone()), signer: file.signer, dependencies }
    }

    /// Whether both have one signer. Nothing but its digest vouches for an unsigned plugin.
    pub fn has_source_of(&self, other: &Self) -> bool {
        self.signer == other.signer && (self.signer.is_some() || self.digest == other.digest)
    }
}

#[derive(Clone, Debug)]
pub struct Shelf(PathBuf);

/// The right to change a shelf, which one process has at a time.
pub struct Keeper<'a> {
    shelf: &'a Shelf,
    _lock: File,
}

pub fn not_installed<'a>(name: &str, installed: impl IntoIterator<Item = &'a str>) -> Failure {
    Failure::invalid(format!("no pack `{}` is installed", shorten(name, 100))).hint(suggest(name, installed))
}

impl Shelf {
    pub const DIRECTORY: &str = "packs";

    pub fn of(home: &Path) -> Self {
        Self(home.join(Self::DIRECTORY))
    }

    fn record(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }

    fn file(&self, digest: Option<&str>) -> PathBuf {
        self.0.join("files").join(digest.unwrap_or_default().trim_start_matches("sha256:"))
    }

    /// None if nothing is installed under `name`, which may be any text.
    pub fn find(&self, name: &str) -> Result<Option<Installed>, Failure> {
        if check_name(name).is_err() {
            return Ok(None);
        }
        let path = self.record(name);
        let read = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
        };
        read.map_err(|error| io_failure("read", &path)(error).hint("remove that file, and install the pack again"))
    }

    pub fn get(&self, name: &str) -> Result<Installed, Failure> {
        self.find(name)?.ok_or_else(|| not_installed(name, self.names().iter().map(String::as_str)))
    }

    pub fn names(&self) -> Vec<String> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut names =
            Vec::from_iter(files.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".json")?.into())));
        names.sort();
        names
    }

    pub fn all(&self) -> Result<Vec<Installed>, Failure> {
        self.names().iter().filter_map(|name| self.find(name).transpose()).collect()
    }

    /// The very file that was agreed to.
    pub fn open(&self, name: &str, digest: Option<&str>) -> Result<PackFile, Failure> {
        let path = self.file(digest);
        let bytes = fs::read(&path).and_then(|bytes| match Some(&*archive::sha256(&bytes)) == digest {
            true => Ok(bytes),
            false => Err(io::Error::other("it has changed since it was installed")),
        });
        let again = |error| io_failure("read", &path)(error).hint(format!("install `{name}` again"));
        PackFile::read(bytes.map_err(again)?.into(), name)
    }

    pub fn keep(&self) -> Result<Keeper<'_>, Failure> {
        let lock = fs::create_dir_all(&self.0).and_then(|()| File::create(self.0.join("lock")));
        let lock = lock.and_then(|file| file.lock().map(|()| file)).map_err(io_failure("lock", &self.0))?;
        Ok(Keeper { shelf: self, _lock: lock })
    }
}

impl Keeper<'_> {
    pub fn install(&self, installed: &Installed, file: &PackFile, by: &str) -> Result<(), Failure> {
        save(&self.shelf.file(Some(&file.digest)), &file.bytes)?;
        self.update(installed, by)?;
        self.sweep()
    }

    pub fn update(&self, installed: &Installed, by: &str) -> Result<(), Failure> {
        self.note(installed, &installed.consents, by)?;
        let json = serde_json::to_vec_pretty(installed).map_err(|error| Failure::error(error.to_string()))?;
        save(&self.shelf.record(&installed.label.about.name), &json)
    }

    pub fn remove(&self, installed: &Installed, by: &str) -> Result<(), Failure> {
        self.note(installed, &[], by)?;
        let record = self.shelf.record(&installed.label.about.name);
        fs::remove_file(&record).map_err(io_failure("remove", &record))?;
        self.sweep()
    }

    /// Appends to the history of consent, which outlasts the packs.
    fn note(&self, installed: &Installed, consents: &[Consent], by: &str) -> Result<(), Failure> {
        let Label { about, digest, signer, .. } = &installed.label;
        let entry = json!({
            "at": consent::now(), "by": by, "pack": about.name, "digest": digest, "signer": signer, "consents": consents,
        });
        let path = self.shelf.0.join("consent.jsonl");
        let log = File::options().append(true).create(true).open(&path);
        let written = log.and_then(|mut log| log.write_all(format!("{entry}\n").as_bytes()).and(log.sync_data()));
        written.map_err(io_failure("write", &path))
    }

    /// Removes the files of earlier versions, and of installs that were cut short.
    fn sweep(&self) -> Result<(), Failure> {
        // A damaged record may yet name any of them.
        let Ok(all) = self.shelf.all() else { return Ok(()) };
        let used = Vec::from_iter(all.iter().map(|it| self.shelf.file(it.label.digest.as_deref())));
        let files = fs::read_dir(self.shelf.file(None)).into_iter().flatten().flatten().map(|entry| entry.path());
        files
            .filter(|path| !used.contains(path))
            .try_for_each(|it| fs::remove_file(&it).map_err(io_failure("remove", &it)))
    }
}
