//! Calls that open, read and write files.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use cap_std::fs::{Metadata, OpenOptions};
use plane_graph::{
    Blob,
    file::{
        BLOCK, FileError, FileKind, FileReply, Handle, NewTime, OpenMode, Opened, Position, Postponed, Stat, Subject,
    },
    grants::files::{self, Access},
};
use rustix::{
    buffer::spare_capacity,
    fs::{AtFlags, OFlags, Timespec, Timestamps},
};

use super::{
    error::Stop,
    held::{Handles, OpenFile},
    lookup::{kind, made_up, stat},
    place::{Place, Want},
    plan::{Change, ENTRY_BYTES, Plan, Planner},
};

impl Planner {
    pub fn open(&self, handle: Handle, mode: OpenMode) -> Result<Plan, Stop> {
        let path = &handle.path;
        let exclusive = mode.create && mode.exclusive;
        let access = if mode.write || mode.create || mode.truncate { Access::Write } else { Access::Read };
        let want = Want::lookup(access, path, mode.follow && !exclusive);
        let want = Want { directory: want.directory || mode.directory, ..want };
        self.handles.forget(&handle);
        let place = match access {
            Access::Write => Some(self.locate(path, want)?),
            Access::Read => self.locate_or_pass(path, want)?,
        };
        let Some(place) = place else {
            return Ok(FileReply::Opened(made_up(FileKind::Directory, Path::new(path)).into()).into());
        };
        let plain = files::plain_path(&self.grants, &place.real).filter(|plain| plain != path);
        let opened = |stat, asks, postponed| FileReply::Opened(Opened { stat, asks, postponed, plain });
        match &place.found {
            Some(_) if exclusive && self.earlier.is_none() => return Err(FileError::Exists.into()),
            Some(found) if found.is_dir() && access == Access::Read => {
                return Ok(opened(stat(found), false, None).into());
            }
            Some(found) if found.is_file() && mode.directory => return Err(FileError::NotDirectory.into()),
            Some(found) => require_file(found)?,
            None if !mode.create => return Err(FileError::NotFound.into()),
            None if want.directory => return Err(FileError::IsDirectory.into()),
            None => {}
        }

        let (ask, missing) = (self.asks(&place.real, access), place.found.is_none());
        if !(missing || mode.truncate || self.earlier.is_some()) {
            let file = hold(&self.handles, &handle, &place, access, &mut OpenOptions::new())?.file;
            let reply = opened(stat(&Metadata::from_file(&file)?), ask && access == Access::Write, None);
            return Ok(Plan::Reply { reply, ask: ask && access == Access::Read, digest_only: false });
        }
        if ask && !exclusive && self.earlier.is_none() {
            let before = place.found.as_ref().map_or_else(|| made_up(FileKind::File, &place.real), stat);
            let postponed = if mode.truncate { Postponed::Replace } else { Postponed::Create };
            return Ok(opened(Stat { size: 0, ..before }, true, Some(postponed)).into());
        }
        let (handles, may_be_new) = (self.handles.clone(), missing || self.earlier.is_some());
        let change = Change::new(place.real.clone(), ask, move || {
            let mut options = OpenOptions::new();
            options.create(mode.create).create_new(exclusive && missing).truncate(mode.truncate);
            let file = hold(&handles, &handle, &place, access, &mut options)?.file;
            // A new file is empty, so its name is all that there is to sync.
            if !missing {
                file.sync_all()?;
            }
            if may_be_new {
                place.sync()?;
            }
            Ok(opened(stat(&Metadata::from_file(&file)?), ask, None))
        });
        Ok(Plan::Change(Change { disk_bytes: if missing { ENTRY_BYTES } else { 0 }, ..change }))
    }

    /// The file behind a handle, which is opened again if it is not held.
    pub fn reach(&self, handle: &Handle, access: Access) -> Result<OpenFile, Stop> {
        let want = Want { access, ..Want::READ };
        // An overlay may have taken over a file since it was opened to read.
        let reads_the_same = access == Access::Read && (self.overlay.is_none() || handle.removed);
        if let Some(open) = self.handles.get(handle).filter(|open| open.writable || reads_the_same) {
            self.terms(&handle.path, &open.real, want)?;
            return Ok(open);
        }
        if handle.removed {
            return Err(FileError::NotFound.into());
        }
        let place = self.locate(&handle.path, want)?;
        require_file(place.existing()?)?;
        Ok(hold(&self.handles, handle, &place, access, &mut OpenOptions::new())?)
    }

    pub fn read(&self, handle: &Handle, offset: u64, len: u32) -> Result<Plan, Stop> {
        let open = self.reach(handle, Access::Read)?;
        let digest_only = self.terms(&handle.path, &open.real, Want::READ)?.digests_only;
        let data = read_at(&open.file, offset, BLOCK.min(len as usize))?;
        Ok(Plan::Reply { reply: FileReply::Data(data.into()), ask: false, digest_only })
    }

    pub fn write(&self, handle: Handle, at: Position, data: Blob, first: Option<Postponed>) -> Result<Change, Stop> {
        let Some(first) = first else {
            let open = self.reach(&handle, Access::Write)?;
            let write = self.prepare(Some(&open.file), at, data)?;
            return Ok(self.writing(&open.real.clone(), write, move || Ok(open.file)));
        };
        let place = self.locate(&handle.path, Want { access: Access::Write, ..Want::READ })?;
        place.found.as_ref().map(require_file).transpose()?;
        let kept = place.found.is_some() && first == Postponed::Create;
        let kept = kept.then(|| place.open(OpenOptions::new().read(true))).transpose()?;
        let write = self.prepare(kept.as_ref(), at, data)?;
        let handles = self.handles.clone();
        let change = self.writing(&place.real.clone(), write, move || {
            let mut options = OpenOptions::new();
            options.create(true).truncate(first == Postponed::Replace);
            let open = hold(&handles, &handle, &place, Access::Write, &mut options)?;
            place.sync().map(|()| open.file)
        });
        Ok(Change { disk_bytes: change.disk_bytes.saturating_add(ENTRY_BYTES), ..change })
    }

    /// `file` is none if it will be empty.
    fn prepare(&self, file: Option<&File>, at: Position, data: Blob) -> io::Result<PreparedWrite> {
        let size = file.map(File::metadata).transpose()?.map_or(0, |metadata| metadata.len());
        let mut write = PreparedWrite { at, data, size, landed: 0 };
        let start = self.earlier.and_then(|earlier| earlier.prior).filter(|start| *start < size);
        if let (Some(file), Position::End, Some(start)) = (file, at, start) {
            let there = read_at(file, start, write.data.len())?;
            if write.data.starts_with(&there) {
                (write.size, write.landed) = (start, there.len());
            }
        }
        Ok(write)
    }

    fn writing(
        &self,
        real: &Path,
        write: PreparedWrite,
        open: impl FnOnce() -> io::Result<Arc<File>> + Send + 'static,
    ) -> Change {
        let (hole, prior) = match write.at {
            Position::At(offset) => (offset.saturating_sub(write.size), None),
            Position::End => (0, Some(write.size)),
        };
        let disk_bytes = hole.saturating_add(write.data.len() as u64);
        let change = Change::new(real.into(), self.asks(real, Access::Write), move || {
            let file = open()?;
            write.apply(&file)?;
            file.sync_data().map(|()| FileReply::Done)
        });
        Change { disk_bytes, prior, ..change }
    }

    pub fn resize(&self, handle: &Handle, size: u64) -> Result<Change, Stop> {
        let OpenFile { file, real, .. } = self.reach(handle, Access::Write)?;
        let (disk_bytes, ask) = (size.saturating_sub(file.metadata()?.len()), self.asks(&real, Access::Write));
        let change = Change::new(real, ask, move || {
            file.set_len(size)?;
            file.sync_data().map(|()| FileReply::Done)
        });
        Ok(Change { disk_bytes, ..change })
    }

    pub fn set_times(&self, subject: &Subject, accessed: NewTime, modified: NewTime) -> Result<Change, Stop> {
        let at = |nanos: u64| Timespec { tv_sec: (nanos / 1_000_000_000) as _, tv_nsec: (nanos % 1_000_000_000) as _ };
        let timespec = |time| match time {
            NewTime::Keep => Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT },
            NewTime::Now => at(self.now.0.saturating_mul(1000)),
            NewTime::At(nanos) => at(nanos),
        };
        let times = Timestamps { last_access: timespec(accessed), last_modification: timespec(modified) };
        match subject {
            Subject::Open(handle) => {
                // Times can be set on a file that cannot be opened to write. Only an overlay needs a copy.
                let access = if self.overlay.is_some() { Access::Write } else { Access::Read };
                let OpenFile { file, real, .. } = self.reach(handle, access)?;
                self.terms(&handle.path, &real, Want::ENTRY)?;
                Ok(Change::new(real.clone(), self.asks(&real, Access::Write), move || {
                    rustix::fs::futimens(&file, &times)?;
                    file.sync_all().map(|()| FileReply::Done)
                }))
            }
            Subject::Path { path, follow } => {
                let place = self.locate(path, Want::lookup(Access::Write, path, *follow))?;
                let opens = matches!(kind(place.existing()?), FileKind::File | FileKind::Directory);
                Ok(Change::new(place.real.clone(), self.asks(&place.real, Access::Write), move || {
                    rustix::fs::utimensat(&place.dir, &place.name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
                    let synced =
                        if opens { place.open(OpenOptions::new().read(true))?.sync_all() } else { place.sync() };
                    synced.map(|()| FileReply::Done)
                }))
            }
        }
    }
}

struct PreparedWrite {
    at: Position,
    data: Blob,
    /// The file's size before any attempt.
    size: u64,
    /// How much of an append an earlier attempt has made.
    landed: usize,
}

impl PreparedWrite {
    fn apply(&self, mut file: &File) -> io::Result<()> {
        // Other programs do not take our lock, so only the system's own append is safe from them.
        rustix::fs::fcntl_setfl(file, if self.at == Position::End { OFlags::APPEND } else { OFlags::empty() })?;
        match self.at {
            Position::At(offset) => file.write_all_at(&self.data, offset),
            Position::End => file.write_all(&self.data[self.landed..]).or_else(|error| {
                // The reply says that nothing was appended, and a retry relies on that.
                let there = read_at(file, self.size, self.data.len())?;
                if there.len() < self.data.len() && self.data.starts_with(&there) {
                    file.set_len(self.size.min(file.metadata()?.len()))?;
                }
                Err(error)
            }),
        }
    }
}

/// Opening a pipe or a device can block for ever, or set a machine in motion.
fn require_file(found: &Metadata) -> Result<(), FileError> {
    match kind(found) {
        FileKind::File => Ok(()),
        FileKind::Directory => Err(FileError::IsDirectory),
        FileKind::Symlink => Err(FileError::Loop),
        FileKind::Special => Err(FileError::Unsupported),
    }
}

fn hold(
    handles: &Handles,
    handle: &Handle,
    place: &Place,
    access: Access,
    options: &mut OpenOptions,
) -> io::Result<OpenFile> {
    let writable = access == Access::Write;
    let file = Arc::new(place.open_or_create(options.read(true).write(writable))?);
    let open = OpenFile { file, real: place.real.clone(), writable };
    handles.keep(handle, open.clone());
    Ok(open)
}

/// Gives fewer than `len` bytes only at the end of the file.
fn read_at(file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut data = Vec::with_capacity(len);
    while data.len() < len {
        let at = offset.saturating_add(data.len() as u64);
        if rustix::io::pread(file, spare_capacity(&mut data), at)? == 0 {
            break;
        }
    }
    data.truncate(len);
    data.shrink_to_fit();
    Ok(data)
}
