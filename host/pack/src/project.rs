//! A source directory.

use std::path::{Path, PathBuf};

use plane_graph::{Digest, Failure};
use walkdir::{DirEntry, WalkDir};

use crate::{
    LANGUAGES, Language, io_failure,
    manifest::{self, Manifest},
};

/// Where a project keeps its copy of the SDK.
pub const SDK_DIRECTORY: &str = "plane-sdk";

pub struct Project {
    /// Absolute, and without links.
    pub directory: PathBuf,
    /// From `plane.toml`, or else from the directory.
    pub name: String,
    pub manifest: Manifest,
}

impl Project {
    pub fn open(directory: &Path) -> Result<Self, Failure> {
        let unopened = |error| io_failure("open", directory)(error).hint("name a project's directory");
        let directory = directory.read_dir().and_then(|_| directory.canonicalize()).map_err(unopened)?;
        let manifest = Manifest::read(&directory)?;
        let own_name = || manifest::name_from(&directory.file_name().unwrap_or_default().to_string_lossy());
        Ok(Self { name: manifest.name.clone().unwrap_or_else(own_name), directory, manifest })
    }

    pub fn has(&self, file: &str) -> bool {
        self.directory.join(file).is_file()
    }

    pub(crate) fn language(&self) -> Result<&'static dyn Language, Failure> {
        LANGUAGES.iter().copied().find(|language| language.recognises(self)).ok_or_else(|| {
            Failure::invalid(format!("`{}` holds no project that plane can build", self.directory.display()))
                .hint("name a project's directory, or make one with `plane init DIR --lang LANGUAGE`")
        })
    }

    /// The author's files, in order: none that is hidden, installed or built.
    pub fn sources(&self) -> impl Iterator<Item = PathBuf> + use<> {
        sources(&self.directory)
    }

    /// Those of [`Self::sources`] whose names end in one of `extensions`, written without dots.
    pub fn sources_with<'a>(&self, extensions: &'a [&str]) -> impl Iterator<Item = PathBuf> + use<'a> {
        self.sources().filter(|path| path.extension().is_some_and(|own| extensions.iter().any(|it| own == *it)))
    }

    /// A plain command goes by the name of its file.
    pub fn wasm_name(&self) -> String {
        format!("{}.wasm", self.name)
    }

    /// A slot in the cache for this project's `product`.
    pub fn slot(&self, product: &str) -> String {
        let place = Digest::of(self.directory.as_os_str().as_encoded_bytes());
        format!("builds/{}-{place:.16}/{product}", self.name)
    }
}

pub(crate) fn sources(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter();
    let kept = entries.filter_entry(|entry| entry.depth() == 0 || !is_generated(entry)).flatten();
    kept.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

fn is_generated(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let holds = |marker: &str| entry.file_type().is_dir() && entry.path().join(marker).is_file();
    name.starts_with('.')
        || [SDK_DIRECTORY, "node_modules", "__pycache__"].contains(&&*name)
        || ["CACHEDIR.TAG", "pyvenv.cfg"].into_iter().any(holds)
}
