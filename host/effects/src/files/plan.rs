//! Turns a call into a reply or a change. All of it blocks, so it runs on threads of its own.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
};

use plane_graph::{
    Time,
    file::{FileCall, FileReply},
    grants::files::{Access, FileGrant},
};

use super::{Overlay, Shared, error::Stop, held::Handles};

/// What a new name counts against the `disk` budget, so that empty files are not free.
pub const ENTRY_BYTES: u64 = 512;

pub enum Plan {
    Reply { reply: FileReply, ask: bool, digest_only: bool },
    Change(Change),
}

impl From<FileReply> for Plan {
    fn from(reply: FileReply) -> Self {
        Self::Reply { reply, ask: false, digest_only: false }
    }
}

pub struct Change {
    /// The real paths to lock.
    pub paths: Vec<PathBuf>,
    pub ask: bool,
    pub disk_bytes: u64,
    /// For an append, where it starts. For a removal or a rename, the id of the file.
    pub prior: Option<u64>,
    /// For a removal or a rename, the call's plain paths, unless it has those.
    pub plain: Vec<String>,
    pub act: Box<dyn FnOnce() -> io::Result<FileReply> + Send>,
}

impl Change {
    pub fn new(path: PathBuf, ask: bool, act: impl FnOnce() -> io::Result<FileReply> + Send + 'static) -> Self {
        Self { paths: vec![path], ask, disk_bytes: 0, prior: None, plain: Vec::new(), act: Box::new(act) }
    }
}

/// The same change was planned before, so it was possible then, and may have been made.
#[derive(Clone, Copy)]
pub struct Earlier {
    pub prior: Option<u64>,
}

pub struct Planner {
    pub(super) shared: Arc<Shared>,
    pub handles: Arc<Handles>,
    pub overlay: Option<Overlay>,
    /// Whether a path has led into the overlay.
    pub met_overlay: AtomicBool,
    pub grants: Vec<FileGrant>,
    /// The time of the first attempt.
    pub now: Time,
    pub earlier: Option<Earlier>,
}

impl Planner {
    pub fn plan(&self, call: FileCall) -> Result<Plan, Stop> {
        match call {
            FileCall::Open { file, mode } => self.open(file, mode),
            FileCall::Read { file, offset, len } => self.read(&file, offset, len),
            FileCall::Write { file, at, data, first } => self.write(file, at, data, first).map(Plan::Change),
            FileCall::Resize { file, size } => self.resize(&file, size).map(Plan::Change),
            FileCall::Stat(subject) => self.stat(&subject).map(|stat| FileReply::Stat(stat).into()),
            FileCall::SetTimes { subject, accessed, modified } => {
                self.set_times(&subject, accessed, modified).map(Plan::Change)
            }
            FileCall::List { path } => self.list(&path),
            FileCall::MakeDirectory { path } => self.make_directory(&path).map(Plan::Change),
            FileCall::RemoveDirectory { path } => self.remove(&path, true).map(Plan::Change),
            FileCall::RemoveFile { path } => self.remove(&path, false).map(Plan::Change),
            FileCall::Rename { from, to } => self.rename(&from, &to).map(Plan::Change),
            FileCall::Link { from, to } => self.link(&from, &to).map(Plan::Change),
            FileCall::Symlink { target, path } => self.symlink(target, &path).map(Plan::Change),
            FileCall::Hold { file, write } => {
                self.reach(&file, if write { Access::Write } else { Access::Read }).map(|_| FileReply::Done.into())
            }
            FileCall::ReadLink { path } => self.read_link(&path).map(|target| FileReply::Target(target).into()),
        }
    }
}
