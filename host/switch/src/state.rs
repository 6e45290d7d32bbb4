//! The directory in which the stages keep their files.
//!
//! Invariant: a file is replaced whole, so a crash leaves the old one or the new one.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use plane_graph::Failure;
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use crate::redact::Redactor;

pub const IMPORT: &str = "import.json";
pub const CALLS: &str = "calls.jsonl";
pub const APP: &str = "app.json";
pub const PROFILE: &str = "profile.json";
pub const WORKFLOWS: &str = "workflows.json";
pub const CASES: &str = "cases.json";
pub const REPLAY: &str = "replay.json";
pub const REPORT: &str = "report.json";
pub const PAGE: &str = "report.html";
pub(crate) const MESSAGES: &str = "messages";
/// Holds what only plane reads.
pub(crate) const INTERNAL: &str = "internal";

#[derive(Clone)]
pub struct State {
    directory: PathBuf,
    pub(crate) redactor: Arc<Redactor>,
}

/// For `map_err`.
pub(crate) fn cannot<E: std::fmt::Display>(verb: &str, path: &Path) -> impl Fn(E) -> Failure {
    move |error| Failure::error(format!("cannot {verb} `{}`: {error}", path.display()))
}

/// Gives UTF-8 without a byte-order mark.
pub(crate) fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).bom_override(true).build(bytes)
}

/// None if there is no such file.
pub(crate) fn read_text(path: &Path) -> Result<Option<String>, Failure> {
    match File::open(path).and_then(|file| io::read_to_string(decoded(file))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(cannot("read", path)),
    }
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T, Failure> {
    serde_json::from_str(text).map_err(|error| {
        Failure::invalid(format!("`{}` has a mistake: {error}", path.display())).hint("correct the file at that place")
    })
}

impl State {
    pub const DEFAULT_DIRECTORY: &str = ".plane-switch";

    fn salt_in(directory: &Path) -> PathBuf {
        directory.join(INTERNAL).join("salt")
    }

    pub fn exists(directory: &Path) -> bool {
        Self::salt_in(directory).is_file()
    }

    /// Makes the directory unless it is there.
    pub fn create(directory: &Path) -> Result<Self, Failure> {
        if Self::exists(directory) {
            return Self::open(directory);
        }
        let entries = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
        // An earlier attempt, or one beside this, may have got as far as the directories.
        let is_own = |entry: fs::DirEntry| [INTERNAL, MESSAGES].iter().any(|own| entry.file_name() == *own);
        if !entries(directory).all(is_own) || entries(&directory.join(MESSAGES)).next().is_some() {
            return Err(Failure::invalid(format!("`{}` holds other files", directory.display()))
                .hint("give `--state-dir` a directory that is new or empty"));
        }
        let make = || {
            for part in [MESSAGES, INTERNAL] {
                DirBuilder::new().recursive(true).mode(0o700).create(directory.join(part))?;
            }
            let mut salt = NamedTempFile::new_in(directory.join(INTERNAL))?;
            write!(salt, "{:032x}", rand::random::<u128>())?;
            // Of two that race here, both go on with the first one's salt.
            let _ = salt.persist_noclobber(Self::salt_in(directory));
            // Redaction finds no names, so histories are kept out of repositories.
            File::options().append(true).create(true).open(directory.join(".gitignore"))?.write_all(b"*\n")
        };
        make().map_err(cannot("make", directory))?;
        Self::open(directory)
    }

    pub fn open(directory: &Path) -> Result<Self, Failure> {
        let salt = read_text(&Self::salt_in(directory))?.ok_or_else(|| {
            Failure::invalid(format!("nothing has been imported into `{}`", directory.display()))
                .hint("start with `plane switch import`, or try `plane switch run --demo`")
        })?;
        Ok(Self { directory: directory.into(), redactor: Arc::new(Redactor::new(salt.trim())) })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Such as `cases.edited-1.json`.
    pub(crate) fn unused_name(&self, name: &str, word: &str) -> String {
        let names = (1_u64..).map(|number| name.replacen('.', &format!(".{word}-{number}."), 1));
        names.into_iter().find(|name| !self.path(name).exists()).unwrap_or_default()
    }

    /// Waits until no other stage is at work here.
    pub(crate) fn lock(&self) -> Result<File, Failure> {
        let path = Self::salt_in(&self.directory);
        File::open(&path).and_then(|file| file.lock().map(|()| file)).map_err(cannot("lock", &path))
    }

    /// Two replays at once would each pay for the same answers, and keep only their own.
    pub fn lock_replay(&self) -> Result<File, Failure> {
        let path = self.directory.join(INTERNAL).join("replay.lock");
        let file = File::create(&path).map_err(cannot("lock", &path))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(fs::TryLockError::WouldBlock) => {
                Err(Failure::error(format!("another replay is under way in `{}`", self.directory.display()))
                    .hint("wait for it, or interrupt it; the same command then carries on"))
            }
            Err(error) => Err(cannot("lock", &path)(error)),
        }
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Failure> {
        let path = self.path(name);
        read_text(&path)?.map(|text| parse(&text, &path)).transpose()
    }

    /// Reads the file that the command `stage` writes.
    pub fn need<T: DeserializeOwned>(&self, name: &str, stage: &str) -> Result<T, Failure> {
        self.read(name)?.ok_or_else(|| {
            Failure::invalid(format!("there is no `{}` yet", self.path(name).display()))
                .hint(format!("run `plane switch {stage}` first"))
        })
    }

    /// `value`, with a stand-in for each secret and personal detail.
    pub(crate) fn redacted<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T, Failure> {
        serde_json::to_string(value)
            .and_then(|json| serde_json::from_str(&self.redactor.json(&json)))
            .map_err(cannot("redact a value for", &self.directory))
    }

    pub(crate) fn write(&self, name: &str, value: &impl Serialize) -> Result<(), Failure> {
        let text = serde_json::to_string_pretty(value).map_err(cannot("write", &self.path(name)))?;
        self.replace(name, |file| writeln!(file, "{text}"))
    }

    pub(crate) fn replace(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Failure> {
        let path = self.path(name);
        let write = || {
            let mut draft = self.draft()?;
            fill(draft.as_file_mut())?;
            draft.as_file().sync_data()?;
            draft.persist(&path).map(drop).map_err(io::Error::from)
        };
        write().map_err(cannot("write", &path))
    }

    /// A file that the next import clears away, if a crash leaves it.
    pub(crate) fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.path(MESSAGES))
    }
}
