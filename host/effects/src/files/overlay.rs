//! A fork's private copies of the files that it changes.
//!
//! Invariant: before a path is changed, the overlay takes it over: what is there is copied to its
//! twin under `files/`, and then a mark goes in `taken/`. From then on the twin alone says what is
//! at and below that path, even if it is missing. A twin without a mark counts for nothing, so a
//! crash leaves no path half taken.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::atomic::Ordering::Relaxed,
};

use cap_fs_ext::{DirExt, ambient_authority};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use plane_graph::{
    Digest, RunId,
    file::{FileError, FileKind},
    grants::files::Access,
};

use super::{
    blocking,
    error::Stop,
    homes,
    lookup::kind,
    place::{Place, Want},
    plan::Planner,
    refusal,
};

const FILES: &str = "files";
const MARKS: &str = "taken";

#[derive(Clone)]
pub struct Overlay {
    home: PathBuf,
    /// From the home.
    within: PathBuf,
}

impl Overlay {
    /// Where in a home the overlays are.
    pub const DIRECTORY: &str = "forks";

    pub fn new(home: &Path, run: RunId) -> Self {
        Self { home: home.into(), within: Path::new(Self::DIRECTORY).join(run.to_string()) }
    }

    /// It holds all that is kept for the fork outside the store.
    pub fn directory(&self) -> PathBuf {
        self.home.join(&self.within)
    }

    /// Where the changed files lie, each under its whole path, if there are any.
    pub fn files(&self) -> Option<PathBuf> {
        Some(self.directory().join(FILES)).filter(|files| files.exists())
    }

    pub async fn remove(&self) {
        let directory = self.directory();
        // Most runs have none.
        _ = blocking(move || std::fs::remove_dir_all(directory)).await;
    }

    pub(super) fn has_taken(&self, real: &Path) -> bool {
        self.directory().join(MARKS).join(mark_of(real)).exists()
    }

    /// The twin of the directory `real`.
    pub(super) fn twin(&self, real: &Path) -> io::Result<Dir> {
        self.descend(FILES, real, |dir, name| dir.open_dir_nofollow(name))
    }

    /// A guest can put links among the twins, so the system never follows one for us.
    fn descend(&self, part: &str, real: &Path, step: impl Fn(&Dir, &OsStr) -> io::Result<Dir>) -> io::Result<Dir> {
        let mut names = self.within.iter().chain([part.as_ref()]).chain(real.iter().skip(1));
        names.try_fold(Dir::open_ambient_dir(&self.home, ambient_authority())?, |dir, name| step(&dir, name))
    }

    fn mark(&self, real: &Path) -> io::Result<()> {
        let marks = self.descend(MARKS, Path::new("/"), made)?;
        marks.create(mark_of(real)).and_then(|_| sync(&marks))
    }
}

fn mark_of(real: &Path) -> String {
    Digest::of(real.as_os_str().as_encoded_bytes()).to_string()
}

/// The directory `name`, which is made if it is missing.
fn made(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    match parent.create_dir(name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        created => created.and_then(|()| sync(parent))?,
    }
    parent.open_dir_nofollow(name)
}

fn sync(dir: &Dir) -> io::Result<()> {
    dir.open(".")?.sync_all()
}

fn look(dir: &Dir, name: &OsStr) -> io::Result<Option<Metadata>> {
    match dir.symlink_metadata(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

impl Planner {
    pub fn has_changed(&self, path: &str) -> bool {
        let Some(overlay) = self.overlay.as_ref().filter(|overlay| overlay.files().is_some()) else { return false };
        let place = self.find(path, Want::lookup(Access::Read, path, true));
        self.met_overlay.load(Relaxed) || place.is_ok_and(|place| overlay.twin(&place.real).is_ok())
    }

    /// Gives the twin of `place`, if there is an overlay. A directory is copied only if it is wanted `whole`.
    pub fn take_over(&self, path: &str, place: Place, whole: bool) -> Result<Place, Stop> {
        let Some(overlay) = self.overlay.as_ref().filter(|_| !place.is_taken) else { return Ok(place) };
        if place.found.as_ref().is_some_and(|found| kind(found) == FileKind::Special) {
            return Err(FileError::Unsupported.into());
        }
        let _alone = self.shared.taking.lock();
        let parent = place.real.parent().filter(|_| place.name != ".").unwrap_or(&place.real);
        // Another node may have come first.
        let is_late = place.real.ancestors().any(|real| overlay.has_taken(real));
        let is_taken = is_late || whole || !place.found.as_ref().is_some_and(Metadata::is_dir);
        let dir = if is_late { overlay.twin(parent)? } else { overlay.descend(FILES, parent, made)? };
        if is_taken && !is_late {
            self.copy(overlay, path, &place, &dir)?;
            sync(&dir)?;
            overlay.mark(&place.real)?;
        } else if !is_taken {
            made(&dir, &place.name)?;
        }
        Ok(Place { found: look(&dir, &place.name)?, dir, is_taken, ..place })
    }

    /// Copies into `twin` whatever at and below `place` has not been taken yet.
    fn copy(&self, overlay: &Overlay, path: &str, place: &Place, twin: &Dir) -> Result<(), Stop> {
        let name = &place.name;
        if look(twin, name)?.is_some_and(|left_by_a_crash| !left_by_a_crash.is_dir()) {
            twin.remove_file(name)?;
        }
        let Some(found) = &place.found else { return Ok(()) };
        if self.shared.homes.protects(&place.real) || self.shared.homes.share(found) || homes::is_store_name(name) {
            return Err(refusal::home(path));
        }
        match kind(found) {
            FileKind::File => {
                let mut from = place.open(OpenOptions::new().read(true))?;
                let (mut to, metadata) = (twin.create(name)?.into_std(), from.metadata()?);
                io::copy(&mut from, &mut to)?;
                to.set_modified(metadata.modified()?)?;
                to.set_permissions(metadata.permissions())?;
                to.sync_all()?;
            }
            FileKind::Directory => {
                let (from, to) = (place.enter()?, made(twin, name)?);
                for entry in from.entries()? {
                    let name = entry?.file_name();
                    let (real, found) = (place.real.join(&name), look(&from, &name)?);
                    if !overlay.has_taken(&real) {
                        self.copy(
                            overlay,
                            path,
                            &Place { dir: from.try_clone()?, name, real, found, is_taken: false, umask: None },
                            &to,
                        )?;
                    }
                }
                sync(&to)?;
            }
            FileKind::Symlink => twin.symlink_contents(place.dir.read_link_contents(name)?, name)?,
            FileKind::Special => {}
        }
        Ok(())
    }
}
