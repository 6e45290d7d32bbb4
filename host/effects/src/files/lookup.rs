//! Calls that read names and metadata.

use std::{ffi::OsStr, path::Path};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use plane_graph::{
    Digest,
    file::{Entry, FileError, FileKind, FileReply, Stat, Subject},
    grants::files::{Access, tidy},
};

use super::{
    error::Stop,
    homes,
    place::Want,
    plan::{Plan, Planner},
};

impl Planner {
    pub fn stat(&self, subject: &Subject) -> Result<Stat, Stop> {
        Ok(match subject {
            Subject::Open(handle) => stat(&Metadata::from_file(&self.reach(handle, Access::Read)?.file)?),
            Subject::Path { path, follow } => {
                match self.locate_or_pass(path, Want::lookup(Access::Read, path, *follow))? {
                    Some(place) => stat(place.existing()?),
                    None => made_up(FileKind::Directory, Path::new(path)),
                }
            }
        })
    }

    pub fn list(&self, path: &str) -> Result<Plan, Stop> {
        let place = self.locate(path, Want { directory: true, ..Want::READ })?;
        let twin =
            self.overlay.as_ref().filter(|_| !place.is_taken).and_then(|it| Some((it, it.twin(&place.real).ok()?)));
        let is_taken =
            |name: &OsStr| twin.as_ref().is_some_and(|(overlay, _)| overlay.has_taken(&place.real.join(name)));
        let (own, mut entries) = (place.enter()?, Vec::new());
        for (dir, has_the_taken) in [(&own, false)].into_iter().chain(twin.as_ref().map(|(_, twin)| (twin, true))) {
            for entry in dir.entries()? {
                let entry = entry?;
                let name = entry.file_name();
                let metadata = match entry.metadata() {
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                    metadata => metadata?,
                };
                // Were a home listed, every guest that walks a tree would fail on reaching it.
                if is_taken(&name) == has_the_taken && !(metadata.is_dir() && self.is_home(dir, &place.real, &name)) {
                    let name = name.to_string_lossy().into();
                    entries.push(Entry { name, kind: kind(&metadata), id: id(&metadata) });
                }
            }
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let ask = self.asks(&place.real, Access::Read);
        Ok(Plan::Reply { reply: FileReply::Entries(entries), ask, digest_only: false })
    }

    fn is_home(&self, parent: &Dir, real_parent: &Path, name: &OsStr) -> bool {
        self.shared.homes.protects(&real_parent.join(name))
            || parent.open_dir_nofollow(name).is_ok_and(|dir| homes::is_home(&dir))
    }

    pub fn read_link(&self, path: &str) -> Result<String, Stop> {
        let place = self.locate_or_pass(path, Want::lookup(Access::Read, path, false))?.ok_or(FileError::Invalid)?;
        Ok(place.dir.read_link_contents(&place.name)?.to_string_lossy().into())
    }
}

pub fn kind(metadata: &Metadata) -> FileKind {
    match metadata.file_type() {
        kind if kind.is_file() => FileKind::File,
        kind if kind.is_dir() => FileKind::Directory,
        kind if kind.is_symlink() => FileKind::Symlink,
        _ => FileKind::Special,
    }
}

pub fn id(metadata: &Metadata) -> u64 {
    short_digest([metadata.dev().to_le_bytes(), metadata.ino().to_le_bytes()].as_flattened())
}

/// Describes something that is not on the host's disk.
pub fn made_up(kind: FileKind, path: &Path) -> Stat {
    Stat::blank(kind, short_digest(tidy(path).as_os_str().as_encoded_bytes()))
}

fn short_digest(bytes: &[u8]) -> u64 {
    let digest = Digest::of(bytes).0;
    u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
}

pub fn stat(metadata: &Metadata) -> Stat {
    // WASI has no times before 1970.
    let nanos = |seconds: i64, nanos: i64| {
        u64::try_from(seconds.saturating_mul(1_000_000_000).saturating_add(nanos)).unwrap_or(0)
    };
    Stat {
        kind: kind(metadata),
        id: id(metadata),
        links: metadata.nlink(),
        size: metadata.len(),
        accessed: nanos(metadata.atime(), metadata.atime_nsec()),
        modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
        changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
    }
}
