//! Finds what a guest's path names on the host.
//!
//! Invariant: a path is walked one name at a time, and the system never follows a link for us. So
//! the real path is known at every step, and the walk stops before it would look at anything that
//! is in a plane home, or neither in a grant nor on the way to one.

use std::{
    collections::VecDeque,
    ffi::OsString,
    fs::{File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::atomic::Ordering::Relaxed,
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsExt, OpenOptionsFollowExt, ambient_authority};
use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, Metadata, OpenOptions};
use plane_graph::{
    file::FileError,
    grants::files::{self, Access, Terms},
};
use rustix::fs::OFlags;

use super::{error::Stop, homes, plan::Planner, refusal};

/// As on Linux.
const MOST_LINKS: u32 = 40;
const MOST_STEPS: u32 = 10_000;

/// What a call wants of a path.
#[derive(Clone, Copy)]
pub struct Want {
    pub access: Access,
    /// Follow a link at the end.
    pub follow: bool,
    /// The guest takes it for a directory, so a hint names it rather than its parent.
    pub directory: bool,
}

impl Want {
    pub const READ: Self = Self { access: Access::Read, follow: true, directory: false };
    /// A change to a name, rather than to what it leads to.
    pub const ENTRY: Self = Self { access: Access::Write, follow: false, directory: false };

    /// A final slash asks for a directory, even behind a link.
    pub fn lookup(access: Access, path: &str, follow: bool) -> Self {
        Self { access, follow: follow || path.ends_with('/'), directory: path.ends_with('/') }
    }
}

/// A name in a directory.
pub struct Place {
    pub dir: Dir,
    pub name: OsString,
    pub real: PathBuf,
    /// None if nothing has the name.
    pub found: Option<Metadata>,
    /// An overlay has taken it over, so `dir` is there.
    pub is_taken: bool,
    /// For what is created here.
    pub umask: Option<u32>,
}

impl Place {
    pub fn existing(&self) -> Result<&Metadata, FileError> {
        self.found.as_ref().ok_or(FileError::NotFound)
    }

    /// The name may have passed to a link or a pipe since it was looked at.
    pub fn open(&self, options: &mut OpenOptions) -> io::Result<File> {
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        let file = self.dir.open_with(&self.name, options.follow(FollowSymlinks::No).custom_flags(flags))?.into_std();
        let kind = file.metadata()?.file_type();
        if kind.is_file() || kind.is_dir() { Ok(file) } else { Err(rustix::io::Errno::NOTSUP.into()) }
    }

    /// Like [`Self::open`], for options that may create the file.
    pub fn open_or_create(&self, options: &mut OpenOptions) -> io::Result<File> {
        let Some(umask) = self.umask.filter(|_| self.found.is_none()) else { return self.open(options) };
        let file = self.open(options.mode(0o666 & !umask))?;
        widen(&file, 0o666 & !umask);
        Ok(file)
    }

    pub fn make_directory(&self) -> io::Result<()> {
        let Some(umask) = self.umask else { return self.dir.create_dir(&self.name) };
        self.dir.create_dir_with(&self.name, DirBuilder::new().mode(0o777 & !umask))?;
        if let Ok(directory) = self.open(OpenOptions::new().read(true)) {
            widen(&directory, 0o777 & !umask);
        }
        Ok(())
    }

    pub fn enter(&self) -> io::Result<Dir> {
        self.dir.open_dir_nofollow(&self.name)
    }

    /// Puts the directory's entries on disk.
    pub fn sync(&self) -> io::Result<()> {
        self.dir.open(".")?.sync_all()
    }
}

/// Gives a new file the part of `mode` that the runtime's own umask took away.
fn widen(file: &File, mode: u32) {
    if let Ok(given) = file.metadata().map(|metadata| metadata.permissions().mode())
        && given & mode != mode
    {
        // Some file systems keep no modes, and the file has been made all the same.
        _ = file.set_permissions(Permissions::from_mode(given | mode));
    }
}

impl Planner {
    /// In a fork, a place that is to be changed is in the overlay.
    pub fn locate(&self, path: &str, want: Want) -> Result<Place, Stop> {
        let place = self.find(path, want)?;
        if want.access == Access::Write { self.take_over(path, place, false) } else { Ok(place) }
    }

    /// Where a path can be read in two ways, the reading of which more exists is meant.
    pub fn find(&self, path: &str, want: Want) -> Result<Place, Stop> {
        let rank = |walked: &Result<Place, Stop>| match walked {
            Ok(place) => u8::from(place.found.is_none()),
            Err(Stop::Refused(_)) => 2,
            Err(Stop::Error(_)) => 3,
        };
        let readings = files::readings(&self.grants, path);
        let mut walks: Vec<_> = readings.iter().map(|host| self.walk(path, host, want)).collect();
        walks.sort_by_key(rank);
        if let [first @ Ok(one), second @ Ok(other)] = &walks[..] {
            let matters = path != "." && (one.found.is_some() || want.access == Access::Write);
            if matters && rank(first) == rank(second) && one.real != other.real {
                return Err(refusal::ambiguous(path, &one.real, &other.real));
            }
        }
        let place = walks.into_iter().next().unwrap_or_else(|| Err(refusal::ungranted(path, want)))?;
        self.terms(path, &place.real, want)?;
        if path.ends_with('/') && place.found.as_ref().is_some_and(|found| !found.is_dir()) {
            return Err(FileError::NotDirectory.into());
        }
        Ok(place)
    }

    /// Like [`Self::locate`], but gives none for a directory that exists only on the guest's way to a grant.
    pub fn locate_or_pass(&self, path: &str, want: Want) -> Result<Option<Place>, Stop> {
        match self.locate(path, want) {
            Ok(place) if place.found.is_some() => Ok(Some(place)),
            _ if self.is_on_the_way(path) => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn is_on_the_way(&self, path: &str) -> bool {
        files::leads_to_grant(&self.grants, path)
    }

    /// Whether a person must approve this use of `real`.
    pub fn asks(&self, real: &Path, access: Access) -> bool {
        files::terms(&self.grants, real, access).is_some_and(|terms| terms.ask)
    }

    pub fn terms(&self, path: &str, real: &Path, want: Want) -> Result<Terms, Stop> {
        files::terms(&self.grants, real, want.access).ok_or_else(|| refusal::uncovered(&self.grants, path, real, want))
    }

    fn walk(&self, path: &str, host: &Path, want: Want) -> Result<Place, Stop> {
        let root = || Dir::open_ambient_dir("/", ambient_authority());
        let (mut dir, mut real) = (root()?, PathBuf::from("/"));
        let mut ahead: VecDeque<OsString> = host.iter().map(OsString::from).collect();
        if path.ends_with("/.") {
            ahead.push_back(".".into());
        }
        let (mut links, mut is_taken) = (0, false);
        for _ in 0..MOST_STEPS {
            let name = ahead.pop_front().unwrap_or_else(|| ".".into());
            let last = ahead.is_empty();
            if name == "/" {
                (dir, real, is_taken) = (root()?, PathBuf::from("/"), false);
                continue;
            }
            if name == ".." {
                // The system's `..` could leave the grant if the directory has been moved meanwhile.
                real.pop();
                real.iter().rev().for_each(|name| ahead.push_front(name.into()));
                continue;
            }
            let next = if name == "." { real.clone() } else { real.join(&name) };
            if !self.may_look_at(&next) {
                let end = files::tidy(&next.join(ahead.iter().collect::<PathBuf>()));
                let end = if files::terms(&self.grants, &end, want.access).is_some() { next } else { end };
                return Err(refusal::uncovered(&self.grants, path, &end, want));
            }
            if self.shared.homes.protects(&next) {
                return Err(refusal::home(path));
            }
            if homes::shows_process(&dir, &name) {
                return Err(refusal::process(path));
            }
            if let Some(overlay) = self.overlay.as_ref().filter(|it| !is_taken && name != "." && it.has_taken(&next)) {
                (dir, is_taken) = (overlay.twin(&real)?, true);
                self.met_overlay.store(true, Relaxed);
            }
            let found = match dir.symlink_metadata(&name) {
                Err(error) if last && error.kind() == io::ErrorKind::NotFound => None,
                found => Some(found?),
            };
            if found.as_ref().is_some_and(Metadata::is_symlink) && (want.follow || !last) {
                links += 1;
                if links > MOST_LINKS {
                    return Err(FileError::Loop.into());
                }
                let target = dir.read_link_contents(&name)?;
                // A path's parts leave out the ending that asks for a directory.
                if matches!(target.as_os_str().as_encoded_bytes(), [.., b'/'] | [.., b'/', b'.']) {
                    ahead.push_front(".".into());
                }
                target.iter().rev().for_each(|name| ahead.push_front(name.into()));
                continue;
            }
            let inner = match &found {
                Some(found) if found.is_dir() => Some(dir.open_dir_nofollow(&name)?),
                _ => None,
            };
            let shared = !is_taken && found.as_ref().is_some_and(|found| self.shared.homes.share(found));
            let forges = last && want.access == Access::Write && homes::is_store_name(&name);
            if shared || forges || inner.as_ref().is_some_and(homes::is_home) {
                return Err(refusal::home(path));
            }
            if last {
                let umask = files::umask(&self.grants, &next);
                return Ok(Place { dir, name, real: next, found, is_taken, umask });
            }
            (dir, real) = (inner.ok_or(FileError::NotDirectory)?, next);
        }
        Err(FileError::NameTooLong.into())
    }

    fn may_look_at(&self, real: &Path) -> bool {
        self.grants.iter().any(|grant| grant.host.starts_with(real) || real.starts_with(&grant.host))
    }
}
