//! Looks up, lists, moves and removes names.

use std::collections::HashMap;

use plane_graph::file::{Entry, FileCall, FileKind, FileReply, Stat, Subject};

use super::{
    misfit,
    paths::{self, Location, bare},
    perform,
    types::{ErrorCode, Fault},
};
use crate::{memory::Charge, state::State};

/// WASI gives inode numbers by a function of their own, which libraries call with each `stat` and
/// for each entry of a listing. These answer it without another call.
#[derive(Default)]
pub struct Lookups {
    last: Option<Lookup>,
    /// The ids in the last listing, by path.
    listed: HashMap<String, u64>,
}

struct Lookup {
    subject: Subject,
    stat: Stat,
    /// The guest has had more of it than the id.
    told: bool,
}

impl Lookups {
    pub fn forget_last(&mut self) {
        self.last = None;
    }
}

pub async fn stat(state: &mut State, at: Location, follow: bool) -> Result<Stat, Fault> {
    look_up(state, at, follow, true).await
}

pub async fn identify(state: &mut State, at: Location, follow: bool) -> Result<u64, Fault> {
    match state.files.lookups.listed.get(&at.path) {
        Some(id) => Ok(*id),
        None => Ok(look_up(state, at, follow, false).await?.id),
    }
}

async fn look_up(state: &mut State, at: Location, follow: bool, tells: bool) -> Result<Stat, Fault> {
    let subject = Subject::Path { path: at.path, follow };
    if let Some(last) = state.files.lookups.last.take().filter(|last| last.subject == subject && last.told != tells) {
        return Ok(last.stat);
    }
    match perform(state, at.side, FileCall::Stat(subject.clone())).await? {
        FileReply::Stat(stat) => Ok(state.files.lookups.last.insert(Lookup { subject, stat, told: tells }).stat),
        other => Err(misfit(other)),
    }
}

/// The resource `directory-entry-stream`.
pub struct Listing {
    pub entries: std::vec::IntoIter<Entry>,
    _memory: Charge,
}

pub async fn list(state: &mut State, number: u32) -> Result<Listing, Fault> {
    let open = state.files.directory(number)?;
    let (side, path) = (open.side, open.handle.path.clone());
    let entries = match perform(state, side, FileCall::List { path: path.clone() }).await? {
        FileReply::Entries(entries) => entries,
        other => return Err(misfit(other)),
    };
    let mut memory = state.memory.charge();
    memory.grow(entries.iter().map(|entry| (2 * (size_of::<Entry>() + entry.name.len()) + path.len()) as u64).sum())?;
    let plain = entries.iter().filter(|entry| entry.kind != FileKind::Symlink);
    state.files.lookups.listed =
        plain.filter_map(|entry| Some((paths::join(&path, &entry.name).ok()?, entry.id))).collect();
    Ok(Listing { entries: entries.into_iter(), _memory: memory })
}

pub async fn read_link(state: &mut State, at: Location) -> Result<String, Fault> {
    match perform(state, at.side, FileCall::ReadLink { path: at.path }).await? {
        FileReply::Target(target) => Ok(target),
        other => Err(misfit(other)),
    }
}

pub async fn remove(state: &mut State, at: Location, directory: bool) -> Result<(), Fault> {
    let path = at.path.clone();
    let call = if directory { FileCall::RemoveDirectory { path } } else { FileCall::RemoveFile { path } };
    perform(state, at.side, call).await?;
    mark_removed(state, bare(&at.path));
    Ok(())
}

fn mark_removed(state: &mut State, path: &str) {
    state.files.lookups.listed.remove(path);
    for (_, open) in &mut state.files.open {
        open.handle.removed |= open.handle.path == path;
    }
}

pub async fn link(state: &mut State, from: Location, to: Location) -> Result<(), Fault> {
    same_device(&from, &to)?;
    perform(state, from.side, FileCall::Link { from: from.path, to: to.path }).await.map(drop)
}

pub async fn rename(state: &mut State, from: Location, to: Location) -> Result<(), Fault> {
    same_device(&from, &to)?;
    perform(state, from.side, FileCall::Rename { from: from.path.clone(), to: to.path.clone() }).await?;
    let (from, to) = (bare(&from.path), bare(&to.path));
    if from != to {
        mark_removed(state, to);
    }
    state.files.lookups = Lookups::default();
    for (_, open) in state.files.open.iter_mut().filter(|(_, open)| !open.handle.removed) {
        if let Some(rest) = open.handle.path.strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/'))
        {
            open.handle.path = format!("{to}{rest}");
        }
    }
    Ok(())
}

/// On this error, a library that moves files falls back to copying.
fn same_device(from: &Location, to: &Location) -> Result<(), ErrorCode> {
    if from.side == to.side { Ok(()) } else { Err(ErrorCode::CrossDevice) }
}
