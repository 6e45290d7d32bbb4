//! Recognises plane's homes, which no guest may read, change, move or forge.

use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use cap_fs_ext::{DirExt, ambient_authority};
use cap_std::fs::{Dir, DirEntry, Metadata};

use super::lookup::id;

/// A directory that holds this is a home, whichever runtime it belongs to.
const STORE: &str = "plane.db";

pub struct Homes {
    protected: Vec<PathBuf>,
    /// Every name on the way to a protected path. Some may be symbolic links.
    approaches: Vec<PathBuf>,
}

impl Homes {
    pub fn new(protected: &[PathBuf]) -> Self {
        let absolute: Vec<_> = protected.iter().map(|path| std::path::absolute(path).unwrap_or(path.clone())).collect();
        let protected: Vec<_> = absolute.iter().map(|path| real(path)).collect();
        let names = absolute.iter().chain(&protected).flat_map(|path| path.ancestors());
        let approaches = names.filter_map(|path| Some(real(path.parent()?).join(path.file_name()?))).collect();
        Self { protected, approaches }
    }

    pub fn protects(&self, real: &Path) -> bool {
        self.protected.iter().any(|home| real.starts_with(home))
    }

    /// Whether to move or replace `real` would take a home from under its runtime.
    pub fn leads_to_one(&self, real: &Path) -> bool {
        self.approaches.iter().any(|approach| approach == real)
    }

    /// Whether a file has another name inside a protected directory.
    pub fn share(&self, file: &Metadata) -> bool {
        let same = |entry: &DirEntry| entry.metadata().is_ok_and(|other| id(&other) == id(file));
        let inside = |home| Dir::open_ambient_dir(home, ambient_authority()).and_then(|dir| any_below(&dir, &same));
        file.is_file()
            && cap_fs_ext::MetadataExt::nlink(file) > 1
            && self.protected.iter().any(|home| inside(home).unwrap_or_else(|error| !is_missing(&error)))
    }
}

pub fn is_home(dir: &Dir) -> bool {
    dir.symlink_metadata(STORE).is_ok()
}

/// Some file systems ignore letter case.
pub fn is_store_name(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(STORE)
}

/// Whether `name` shows a process's memory and variables, where a runtime holds its home and secrets.
#[cfg(target_os = "linux")]
pub fn shows_process(dir: &Dir, name: &OsStr) -> bool {
    (name == "kcore" || name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
        && rustix::fs::fstatfs(dir).is_ok_and(|system| system.f_type == rustix::fs::PROC_SUPER_MAGIC)
}

#[cfg(not(target_os = "linux"))]
pub fn shows_process(_: &Dir, _: &OsStr) -> bool {
    false
}

pub fn has_home_below(dir: &Dir) -> io::Result<bool> {
    any_below(dir, &|entry| is_store_name(&entry.file_name()))
}

fn any_below(top: &Dir, test: &dyn Fn(&DirEntry) -> bool) -> io::Result<bool> {
    let mut unseen = vec![PathBuf::from(".")];
    while let Some(path) = unseen.pop() {
        let entries = match top.open_dir_nofollow(&path).and_then(|dir| dir.entries()) {
            Err(error) if is_missing(&error) => continue,
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            if test(&entry) {
                return Ok(true);
            }
            if entry.file_type()?.is_dir() {
                unseen.push(path.join(entry.file_name()));
            }
        }
    }
    Ok(false)
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// `path` with its links followed, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let resolved = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolved).map_or_else(|| path.into(), |real| real.components().collect())
}
