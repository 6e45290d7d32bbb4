//! Looks up, lists, moves and removes names.

use std::{collections::HashMap, path::Path};

use plane_graph::file::{Entry, FileCall, FileKind, FileReply, Handle, Stat, Subject};

use super::{
    descriptors::Open,
    misfit,
    paths::{self, Location, Side, bare},
    perform,
    types::{DescriptorFlags, ErrorCode, Fault},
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
    if open.handle.removed {
        return Ok(Listing { entries: Vec::new().into_iter(), _memory: state.memory.charge() });
    }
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
    let [path] = take_name(state, at.side, call, [&at.path]).await?;
    state.files.lookups.listed.remove(bare(&at.path));
    state.files.lookups.listed.remove(&path);
    handles(state, at.side).for_each(|handle| handle.removed = handle.path == path);
    Ok(())
}

/// Makes a call that takes the last of `paths` from the file that has it. Gives the plain paths.
async fn take_name<const N: usize>(
    state: &mut State,
    side: Side,
    call: FileCall,
    paths: [&str; N],
) -> Result<[String; N], Fault> {
    // The host may have let go of an open file, which it could not find again without the name.
    let name = Path::new(paths[N - 1]).file_name();
    let is_at_risk = |open: &&Open| {
        let path = Path::new(open.plain.as_ref().unwrap_or(&open.handle.path));
        open.side == Side::Granted && open.stat.kind == FileKind::File && path.file_name() == name
    };
    let hold =
        |open: &Open| FileCall::Hold { file: open.handle.clone(), write: open.flags.contains(DescriptorFlags::WRITE) };
    let named = state.files.open.iter().map(|(_, open)| open).filter(|open| !open.handle.removed);
    for call in Vec::from_iter(named.filter(is_at_risk).map(hold)) {
        if let Err(Fault::Trap(error)) = perform(state, Side::Granted, call).await {
            return Err(error.into());
        }
    }
    let plain = match perform(state, side, call).await? {
        FileReply::DoneAt(plain) => plain.try_into().map_err(|plain| misfit(FileReply::DoneAt(plain)))?,
        _ => paths.map(|path| bare(path).into()),
    };
    for (_, open) in state.files.open.iter_mut().filter(|(_, open)| open.side == side) {
        if let Some(path) = open.plain.take() {
            open.handle.path = path;
        }
    }
    Ok(plain)
}

/// Those whose files still have their names.
fn handles(state: &mut State, side: Side) -> impl Iterator<Item = &mut Handle> {
    let open = state.files.open.iter_mut().map(|(_, open)| open);
    open.filter(move |open| open.side == side && !open.handle.removed).map(|open| &mut open.handle)
}

pub async fn link(state: &mut State, from: Location, to: Location) -> Result<(), Fault> {
    same_device(&from, &to)?;
    perform(state, from.side, FileCall::Link { from: from.path, to: to.path }).await.map(drop)
}

pub async fn rename(state: &mut State, from: Location, to: Location) -> Result<(), Fault> {
    same_device(&from, &to)?;
    let (side, call) = (from.side, FileCall::Rename { from: from.path.clone(), to: to.path.clone() });
    let [from, to] = take_name(state, side, call, [&from.path, &to.path]).await?;
    state.files.lookups = Lookups::default();
    for handle in handles(state, side) {
        match handle.path.strip_prefix(&from).filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => handle.path = format!("{to}{rest}"),
            None => handle.removed = handle.path == to,
        }
    }
    Ok(())
}

/// On this error, a library that moves files falls back to copying.
fn same_device(from: &Location, to: &Location) -> Result<(), ErrorCode> {
    if from.side == to.side { Ok(()) } else { Err(ErrorCode::CrossDevice) }
}
