//! A node's private `/tmp`: a file system in memory, which answers the same calls as the host.
//!
//! Invariant: its state follows from the guest's own calls and clock, so it needs no record, and a
//! replay builds it again.

use std::collections::{BTreeMap, HashMap};

use plane_graph::{
    file::{
        Entry, FileCall, FileError, FileKind, FileReply, Handle, NewTime, OpenMode, Opened, Position, Stat, Subject,
    },
    limits::{Limit, Limits},
};
use slab::Slab;

use super::{paths::TMP, types::Fault};
use crate::memory::Charge;

/// What a name counts against the limit. It covers the longest name and its node.
const ENTRY_BYTES: u64 = 512;
const LONGEST_NAME: usize = 255;
const MOST_LINKS: u32 = 40;
const ROOT: usize = 0;

enum Contents {
    File(Vec<u8>),
    Directory(BTreeMap<String, usize>),
    Symlink(String),
}

struct Node {
    contents: Contents,
    /// Its size is not kept up to date.
    stat: Stat,
    opens: u32,
}

/// A name in a directory, or with no `parent`, a directory that was reached without naming it.
struct Place {
    parent: Option<(usize, String)>,
    found: Option<usize>,
    /// The directories above it.
    above: Vec<usize>,
    /// Without links and `..`.
    path: String,
}

pub struct Tmp {
    nodes: Slab<Node>,
    /// By handle.
    open: HashMap<u32, usize>,
    ids: u64,
    /// In nanoseconds.
    now: u64,
    used: u64,
    most: u64,
    memory: Charge,
}

impl Contents {
    fn size(&self) -> u64 {
        match self {
            Self::File(data) => data.len() as u64,
            Self::Directory(_) => 0,
            Self::Symlink(target) => target.len() as u64,
        }
    }
}

impl Tmp {
    pub fn new(limits: &Limits, memory: Charge, now: u64) -> Self {
        let most = limits.get(Limit::Tmp);
        let mut tmp = Self { nodes: Slab::new(), open: HashMap::new(), ids: 0, now, used: 0, most, memory };
        tmp.new_node(Contents::Directory(BTreeMap::new()));
        tmp.nodes[ROOT].stat.links = 1;
        tmp
    }

    /// Paths start with `tmp`.
    pub fn perform(&mut self, call: FileCall, now: u64) -> Result<FileReply, Fault> {
        self.now = now;
        match call {
            FileCall::Open { file, mode } => return self.open(&file, mode).map(FileReply::Opened),
            FileCall::Read { file, offset, len } => {
                let data = self.data(self.opened(&file)?)?;
                let rest = usize::try_from(offset).ok().and_then(|offset| data.get(offset..)).unwrap_or_default();
                return Ok(FileReply::Data(rest[..rest.len().min(len as usize)].to_vec().into()));
            }
            FileCall::Stat(subject) => return Ok(FileReply::Stat(self.stat(self.subject(&subject)?))),
            FileCall::List { path } => return Ok(FileReply::Entries(self.list(&path)?)),
            FileCall::ReadLink { path } => {
                let Contents::Symlink(target) = &self.nodes[self.existing(&path, false)?].contents else {
                    return Err(FileError::Invalid.into());
                };
                return Ok(FileReply::Target(target.clone()));
            }
            FileCall::Write { file, at, data, .. } => self.write(self.opened(&file)?, at, &data)?,
            FileCall::Resize { file, size } => self.resize(self.opened(&file)?, size)?,
            FileCall::SetTimes { subject, accessed, modified } => self.set_times(&subject, accessed, modified)?,
            FileCall::Hold { .. } => {}
            FileCall::MakeDirectory { path } => _ = self.create(&path, Contents::Directory(BTreeMap::new()))?,
            FileCall::RemoveDirectory { path } => return Ok(self.remove(&path, true)?),
            FileCall::RemoveFile { path } => return Ok(self.remove(&path, false)?),
            FileCall::Rename { from, to } => return self.rename(&from, &to),
            FileCall::Link { from, to } => self.link(&from, &to)?,
            FileCall::Symlink { target, .. } if target.starts_with('/') => return Err(FileError::NotPermitted.into()),
            FileCall::Symlink { target, path } => _ = self.create(&path, Contents::Symlink(target))?,
        }
        Ok(FileReply::Done)
    }

    pub fn close(&mut self, handle: u32) {
        if let Some(node) = self.open.remove(&handle) {
            self.nodes[node].opens -= 1;
            self.collect(node);
        }
    }

    fn locate(&self, path: &str, follow: bool) -> Result<Place, FileError> {
        let wants_directory = path.ends_with('/');
        let mut ahead: Vec<&str> = path.split('/').skip(1).filter(|name| !name.is_empty()).collect();
        ahead.reverse();
        let (mut above, mut here, mut links, mut names) = (Vec::new(), ROOT, 0, vec![TMP]);
        while let Some(name) = ahead.pop() {
            let entries = self.entries(here)?;
            let found = entries.get(name).copied();
            match (name, found.map(|node| &self.nodes[node].contents)) {
                (".", _) => {}
                ("..", _) => {
                    here = above.pop().ok_or(FileError::NotPermitted)?;
                    names.pop();
                }
                _ if name.len() > LONGEST_NAME => return Err(FileError::NameTooLong),
                (_, Some(Contents::Symlink(_))) if links == MOST_LINKS => return Err(FileError::Loop),
                (_, Some(Contents::Symlink(target))) if follow || !ahead.is_empty() => {
                    links += 1;
                    ahead.extend(target.ends_with('/').then_some("."));
                    ahead.extend(target.rsplit('/').filter(|name| !name.is_empty()));
                }
                (_, Some(Contents::File(_) | Contents::Symlink(_))) if wants_directory => {
                    return Err(FileError::NotDirectory);
                }
                _ if ahead.is_empty() => {
                    above.push(here);
                    names.push(name);
                    return Ok(Place { parent: Some((here, name.into())), found, above, path: names.join("/") });
                }
                _ => {
                    above.push(std::mem::replace(&mut here, found.ok_or(FileError::NotFound)?));
                    names.push(name);
                }
            }
        }
        Ok(Place { parent: None, found: Some(here), above, path: names.join("/") })
    }

    fn existing(&self, path: &str, follow: bool) -> Result<usize, FileError> {
        self.locate(path, follow || path.ends_with('/'))?.found.ok_or(FileError::NotFound)
    }

    fn opened(&self, handle: &Handle) -> Result<usize, FileError> {
        self.open.get(&handle.number).copied().ok_or(FileError::NotFound)
    }

    fn subject(&self, subject: &Subject) -> Result<usize, FileError> {
        match subject {
            Subject::Path { path, follow } => self.existing(path, *follow),
            Subject::Open(handle) => self.opened(handle),
        }
    }

    fn entries(&self, node: usize) -> Result<&BTreeMap<String, usize>, FileError> {
        match &self.nodes[node].contents {
            Contents::Directory(entries) => Ok(entries),
            _ => Err(FileError::NotDirectory),
        }
    }

    fn data(&mut self, node: usize) -> Result<&mut Vec<u8>, FileError> {
        match &mut self.nodes[node].contents {
            Contents::File(data) => Ok(data),
            Contents::Directory(_) => Err(FileError::IsDirectory),
            Contents::Symlink(_) => Err(FileError::Loop),
        }
    }

    fn stat(&self, node: usize) -> Stat {
        Stat { size: self.nodes[node].contents.size(), ..self.nodes[node].stat }
    }

    fn list(&self, path: &str) -> Result<Vec<Entry>, FileError> {
        let entry = |(name, node): (&String, &usize)| {
            let Stat { kind, id, .. } = self.nodes[*node].stat;
            Entry { name: name.clone(), kind, id }
        };
        Ok(self.entries(self.existing(path, true)?)?.iter().map(entry).collect())
    }

    fn open(&mut self, handle: &Handle, mode: OpenMode) -> Result<Opened, Fault> {
        let (path, exclusive) = (&handle.path, mode.create && mode.exclusive);
        let place = self.locate(path, !exclusive && (mode.follow || path.ends_with('/')))?;
        let plain = Some(place.path.clone());
        let node = match place.found {
            Some(_) if exclusive => return Err(FileError::Exists.into()),
            Some(node) => node,
            None if !mode.create => return Err(FileError::NotFound.into()),
            None if path.ends_with('/') => return Err(FileError::IsDirectory.into()),
            None => self.create_at(place, Contents::File(Vec::new()))?,
        };
        let writes = mode.write || mode.create || mode.truncate;
        if writes || self.entries(node).is_err() {
            self.data(node)?;
            if mode.directory {
                return Err(FileError::NotDirectory.into());
            }
            if mode.truncate {
                self.resize(node, 0)?;
            }
            self.nodes[node].opens += 1;
            self.open.insert(handle.number, node);
        }
        Ok(Opened { plain, ..self.stat(node).into() })
    }

    fn write(&mut self, node: usize, at: Position, data: &[u8]) -> Result<(), Fault> {
        let size = self.nodes[node].contents.size();
        let start = match at {
            Position::At(offset) => offset,
            Position::End => size,
        };
        self.resize(node, size.max(start.saturating_add(data.len() as u64)))?;
        self.data(node)?[start as usize..][..data.len()].copy_from_slice(data);
        Ok(())
    }

    fn resize(&mut self, node: usize, size: u64) -> Result<(), Fault> {
        let before = self.nodes[node].contents.size();
        self.spend(size.saturating_sub(before))?;
        self.refund(before.saturating_sub(size));
        let data = self.data(node)?;
        data.resize(size as usize, 0);
        if size < before {
            data.shrink_to_fit();
        }
        self.touch(node);
        Ok(())
    }

    fn set_times(&mut self, subject: &Subject, accessed: NewTime, modified: NewTime) -> Result<(), FileError> {
        let node = self.subject(subject)?;
        let stat = &mut self.nodes[node].stat;
        for (time, new) in [(&mut stat.accessed, accessed), (&mut stat.modified, modified)] {
            match new {
                NewTime::Keep => {}
                NewTime::Now => *time = self.now,
                NewTime::At(nanos) => *time = nanos,
            }
        }
        Ok(())
    }

    fn vacant(&self, path: &str, for_directory: bool) -> Result<Place, FileError> {
        match self.locate(path, false)? {
            Place { found: Some(_), .. } => Err(FileError::Exists),
            _ if path.ends_with('/') && !for_directory => Err(FileError::NotFound),
            place => Ok(place),
        }
    }

    fn create(&mut self, path: &str, contents: Contents) -> Result<usize, Fault> {
        let place = self.vacant(path, matches!(contents, Contents::Directory(_)))?;
        self.create_at(place, contents)
    }

    fn create_at(&mut self, place: Place, contents: Contents) -> Result<usize, Fault> {
        self.spend(contents.size())?;
        let node = self.new_node(contents);
        self.attach(place, node).map(|()| node)
    }

    fn link(&mut self, from: &str, to: &str) -> Result<(), Fault> {
        let (node, place) = (self.existing(from, false)?, self.vacant(to, false)?);
        if self.entries(node).is_ok() { Err(FileError::NotPermitted.into()) } else { self.attach(place, node) }
    }

    fn remove(&mut self, path: &str, directory: bool) -> Result<FileReply, FileError> {
        let place = self.locate(path, false)?;
        self.check_removable(place.found.ok_or(FileError::NotFound)?, directory)?;
        self.detach(&place).map(|()| FileReply::DoneAt(vec![place.path]))
    }

    fn check_removable(&self, node: usize, directory: bool) -> Result<(), FileError> {
        match (self.entries(node), directory) {
            (Ok(_), false) => Err(FileError::IsDirectory),
            (Ok(entries), true) if !entries.is_empty() => Err(FileError::NotEmpty),
            (Err(error), true) => Err(error),
            _ => Ok(()),
        }
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<FileReply, Fault> {
        let (source, target) = (self.locate(from, false)?, self.locate(to, false)?);
        let node = source.found.ok_or(FileError::NotFound)?;
        let directory = self.entries(node).is_ok();
        match target.found {
            _ if source.parent.is_none() || target.parent.is_none() || target.above.contains(&node) => {
                return Err(FileError::Invalid.into());
            }
            Some(replaced) if replaced == node => return Ok(FileReply::DoneAt(vec![source.path; 2])),
            None if to.ends_with('/') && !directory => return Err(FileError::NotDirectory.into()),
            None => {}
            Some(replaced) => self.check_removable(replaced, directory).and_then(|()| self.detach(&target))?,
        }
        let paths = vec![source.path.clone(), target.path.clone()];
        self.attach(target, node)?;
        self.detach(&source)?;
        Ok(FileReply::DoneAt(paths))
    }

    fn new_node(&mut self, contents: Contents) -> usize {
        let kind = match contents {
            Contents::File(_) => FileKind::File,
            Contents::Directory(_) => FileKind::Directory,
            Contents::Symlink(_) => FileKind::Symlink,
        };
        self.ids += 1;
        let now = self.now;
        let stat = Stat { kind, id: self.ids, links: 0, size: 0, accessed: now, modified: now, changed: now };
        self.nodes.insert(Node { contents, stat, opens: 0 })
    }

    fn attach(&mut self, place: Place, node: usize) -> Result<(), Fault> {
        let (parent, name) = place.parent.ok_or(FileError::Exists)?;
        self.spend(ENTRY_BYTES)?;
        if let Contents::Directory(entries) = &mut self.nodes[parent].contents {
            entries.insert(name, node);
        }
        self.nodes[node].stat.links += 1;
        self.touch(parent);
        Ok(())
    }

    fn detach(&mut self, place: &Place) -> Result<(), FileError> {
        let ((parent, name), node) = place.parent.as_ref().zip(place.found).ok_or(FileError::Busy)?;
        if let Contents::Directory(entries) = &mut self.nodes[*parent].contents {
            entries.remove(name);
        }
        self.refund(ENTRY_BYTES);
        self.nodes[node].stat.links -= 1;
        self.touch(*parent);
        self.collect(node);
        Ok(())
    }

    /// Frees a node that has no name and is not open.
    fn collect(&mut self, node: usize) {
        if self.nodes[node].stat.links == 0 && self.nodes[node].opens == 0 {
            let freed = self.nodes.remove(node).contents.size();
            self.refund(freed);
        }
    }

    fn touch(&mut self, node: usize) {
        let stat = &mut self.nodes[node].stat;
        (stat.modified, stat.changed) = (self.now, self.now);
    }

    /// Past the limit the node fails, as it does for memory. An error code would not name the limit.
    fn spend(&mut self, bytes: u64) -> wasmtime::Result<()> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.most {
            return Err(Limit::Tmp.exceeded(self.most).into());
        }
        self.memory.grow(bytes)
    }

    fn refund(&mut self, bytes: u64) {
        self.used -= bytes;
        self.memory.shrink(bytes);
    }
}
