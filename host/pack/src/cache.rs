//! Build tools and build products, each made once for its inputs.
//!
//! Invariant: a directory's stamp is written last and under its lock, so work that was cut short or
//! is under way in another process is never taken for done.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use plane_graph::Failure;

use crate::{carried::Files, io_failure, tool};

pub struct Cache(PathBuf);

impl Cache {
    /// Everything in `directory` can be made again.
    pub fn at(directory: impl Into<PathBuf>) -> Self {
        Self(directory.into())
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }

    /// Gives the directory `slot`, such as `tools/jco`. Unless it was last made from the same
    /// `inputs`, it is emptied, `doing` is shown (unless it is empty), and `make` fills it.
    pub fn made(
        &self,
        slot: &str,
        inputs: &Inputs,
        doing: &str,
        make: impl FnOnce(&Path) -> Result<(), Failure>,
    ) -> Result<PathBuf, Failure> {
        // Products become inputs by their paths, which must not depend on the link that led here.
        let real = fs::create_dir_all(&self.0).and_then(|()| self.0.canonicalize());
        let directory = real.map_err(io_failure("make", &self.0))?.join(slot);
        let (stamp, lock) = (directory.with_added_extension("made"), directory.with_added_extension("lock"));
        let digest = inputs.0.finalize().to_hex();
        let lock = fs::create_dir_all(lock.parent().unwrap_or(&self.0)).and_then(|()| File::create(&lock));
        let _held = lock.and_then(|file| file.lock().map(|()| file)).map_err(io_failure("lock", &directory))?;
        if directory.is_dir() && fs::read(&stamp).is_ok_and(|made| made == digest.as_bytes()) {
            return Ok(directory);
        }
        let emptied = fs::write(&stamp, "").and_then(|()| remove_directory(&directory));
        emptied.and_then(|()| fs::create_dir(&directory)).map_err(io_failure("empty", &directory))?;
        if !doing.is_empty() {
            tool::say(doing);
        }
        make(&directory)?;
        fs::write(&stamp, digest.as_bytes()).map_err(io_failure("write", &stamp))?;
        Ok(directory)
    }
}

/// One that is missing counts as removed.
pub(crate) fn remove_directory(directory: &Path) -> io::Result<()> {
    fs::remove_dir_all(directory)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Sums up all that a piece of work depends on.
#[derive(Clone, Default)]
pub struct Inputs(blake3::Hasher);

impl Inputs {
    #[must_use]
    pub fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.update(&bytes.as_ref().len().to_le_bytes()).update(bytes.as_ref());
        self
    }

    #[must_use]
    pub fn carried(self, files: &Files) -> Self {
        files.0.iter().fold(self, |inputs, (path, bytes)| inputs.bytes(path).bytes(bytes))
    }

    /// The names and contents of files. One that cannot be read counts as absent.
    #[must_use]
    pub fn files(self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        paths.into_iter().fold(self, |inputs, path| match fs::read(&path) {
            Ok(contents) => inputs.bytes(path.as_ref().as_os_str().as_encoded_bytes()).bytes(contents),
            Err(_) => inputs,
        })
    }
}
