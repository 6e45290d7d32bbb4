//! What a guest has open.

use plane_graph::file::{FileCall, FileKind, FileReply, Handle, OpenMode, Opened, Stat, Subject};
use wasmtime::Result;

use super::{
    Files, ask_host, misfit, nanos,
    paths::{self, Location, ROOT, Side},
    perform,
    types::{DescriptorFlags, ErrorCode, Fault, OpenFlags},
    writes,
};
use crate::{memory::Charge, state::State};

/// A file or directory, shared by its descriptor and that descriptor's streams.
pub struct Open {
    pub side: Side,
    pub handle: Handle,
    /// Takes the place of the handle's path once the node has removed or moved a name.
    pub plain: Option<String>,
    pub flags: DescriptorFlags,
    /// As last heard.
    pub stat: Stat,
    /// A person approves each write.
    pub asks: bool,
    /// Why a write was lost. Later ones fail too, or they would leave a gap.
    pub broken: Option<ErrorCode>,
    /// Where the last read ended.
    pub read_to: u64,
    users: u32,
    _memory: Charge,
}

impl Files {
    pub(super) fn get(&mut self, number: u32) -> &mut Open {
        &mut self.open[number as usize]
    }

    pub(super) fn directory(&mut self, number: u32) -> Result<&mut Open, ErrorCode> {
        Some(self.get(number)).filter(|open| open.stat.kind == FileKind::Directory).ok_or(ErrorCode::NotDirectory)
    }

    /// A file that was opened with `needed`.
    pub(super) fn file(&mut self, number: u32, needed: DescriptorFlags) -> Result<&mut Open, ErrorCode> {
        match self.get(number) {
            open if open.stat.kind == FileKind::Directory => Err(ErrorCode::IsDirectory),
            open if !open.flags.contains(needed) => Err(ErrorCode::BadDescriptor),
            open => Ok(open),
        }
    }
}

impl Open {
    pub fn subject(&self) -> Subject {
        match self.stat.kind {
            FileKind::Directory => Subject::Path { path: self.handle.path.clone(), follow: true },
            _ => Subject::Open(self.handle.clone()),
        }
    }

    /// Its path may lead to another by now.
    pub fn is_removed_directory(&self) -> bool {
        self.handle.removed && self.stat.kind == FileKind::Directory
    }

    /// Keeps it open until one more [`release`].
    pub fn share(&mut self) {
        self.users += 1;
    }
}

fn insert(state: &mut State, at: &Location, flags: DescriptorFlags, opened: Opened) -> Result<u32> {
    let Opened { stat, asks, postponed, plain } = opened;
    let mut memory = state.memory.charge();
    memory.grow((size_of::<Open>() + at.path.len() + plain.as_ref().map_or(0, String::len)) as u64)?;
    let number = state.files.open.vacant_key() as u32;
    let handle = Handle { number, path: paths::bare(&at.path).into(), removed: false };
    let flags = match stat.kind {
        FileKind::Directory => DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
        _ if flags.contains(DescriptorFlags::WRITE) => flags,
        _ => flags | DescriptorFlags::READ,
    };
    let open =
        Open { side: at.side, handle, plain, flags, stat, asks, broken: None, read_to: 0, users: 1, _memory: memory };
    state.files.open.insert(open);
    if let Some(postponed) = postponed {
        writes::postpone(state, number, postponed);
    }
    Ok(number)
}

/// The root comes first, since some languages take the first for their working directory. Through
/// it every path reaches the host, so that what is not granted is refused on the record.
pub async fn preopen(state: &mut State) -> Result<Vec<(u32, String)>> {
    let named = paths::mounts(state).await?.iter().filter(|mount| mount.named && mount.path != "/");
    let names: Vec<String> = ["/".into()].into_iter().chain(named.map(|mount| mount.path.clone())).collect();
    let open = |name: String| {
        let path = if name == "/" { ROOT } else { name.trim_start_matches('/') };
        let at = Location { side: Side::Granted, path: path.into() };
        Ok((insert(state, &at, DescriptorFlags::READ, Stat::blank(FileKind::Directory, 0).into())?, name))
    };
    names.into_iter().map(open).collect()
}

pub async fn open(
    state: &mut State,
    at: Location,
    follow: bool,
    how: OpenFlags,
    flags: DescriptorFlags,
) -> Result<u32, Fault> {
    let mode = OpenMode {
        follow,
        write: flags.contains(DescriptorFlags::WRITE),
        create: how.contains(OpenFlags::CREATE),
        exclusive: how.contains(OpenFlags::EXCLUSIVE),
        truncate: how.contains(OpenFlags::TRUNCATE),
        directory: how.contains(OpenFlags::DIRECTORY),
    };
    if mode.directory && (mode.create || mode.exclusive || mode.truncate) {
        return Err(ErrorCode::Invalid.into());
    }
    let file = Handle { number: state.files.open.vacant_key() as u32, path: at.path.clone(), removed: false };
    let number = match perform(state, at.side, FileCall::Open { file, mode }).await? {
        FileReply::Opened(opened) => insert(state, &at, flags, opened)?,
        other => return Err(misfit(other)),
    };
    if mode.truncate {
        state.files.changed(number);
    }
    Ok(number)
}

pub async fn release(state: &mut State, number: u32) -> Result<()> {
    let open = state.files.get(number);
    open.users -= 1;
    if open.users > 0 {
        return Ok(());
    }
    if state.files.buffer.holds(number) {
        writes::flush(state, None).await?;
    }
    let open = state.files.open.remove(number as usize);
    state.files.blocks.forget(open.stat.id, number);
    if let (Side::Private, Some(tmp)) = (open.side, &mut state.files.tmp) {
        tmp.close(number);
    }
    Ok(())
}

pub async fn stat(state: &mut State, number: u32) -> Result<Stat, Fault> {
    // Libraries ask for the size after each append. A flush for that would cut lines in two.
    let is_unwritten = state.files.buffer.holds(number);
    let is_known = is_unwritten && !state.files.buffer.must_hear(number);
    let open = state.files.get(number);
    if !is_known && !open.is_removed_directory() {
        let (side, call) = (open.side, FileCall::Stat(open.subject()));
        match if is_unwritten { ask_host(state, call).await? } else { perform(state, side, call).await? } {
            FileReply::Stat(stat) => state.files.get(number).stat = Stat { id: id(state, number, stat), ..stat },
            FileReply::Error(error) => return Err(error.into()),
            other => return Err(misfit(other)),
        }
    }
    let stat = state.files.get(number).stat;
    if !is_unwritten {
        return Ok(stat);
    }
    let now = nanos(state.now().await?);
    Ok(state.files.buffer.foresee(stat, now))
}

/// A file keeps the id that it was opened with. A preopened directory has none until it is asked for.
fn id(state: &mut State, number: u32, heard: Stat) -> u64 {
    Some(state.files.get(number).stat.id).filter(|id| *id != 0).unwrap_or(heard.id)
}

pub async fn identify(state: &mut State, number: u32) -> Result<u64, Fault> {
    match state.files.get(number).stat.id {
        0 => Ok(stat(state, number).await?.id),
        id => Ok(id),
    }
}
