//! Gathers small writes into few calls.
//!
//! Invariant: no write is lost in silence. If one fails after the guest was told that it worked,
//! the guest hears of it from the write or sync that it is making on that file, or else the node
//! fails before it does anything more.

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{
    Failure,
    call::Reply,
    effect::{Effect, EffectReply},
    file::{BLOCK, FileCall, FileError, FileReply, Position, Postponed, Stat},
    limits::Limit,
};
use wasmtime::Result;

use super::{
    descriptors,
    paths::Side,
    perform,
    types::{DescriptorFlags, ErrorCode, Fault},
};
use crate::{
    io::{Sink, StreamError},
    memory::Charge,
    state::{State, unexpected},
};

/// Appends wait for this much, so that siblings' records stay whole, and so do writes that a person
/// must approve. Others go out by the block.
const MOST_BUFFERED: u64 = 8 << 20;
const MOST_PENDING: usize = 256;

struct Pending {
    number: u32,
    id: u64,
    at: Position,
    data: Vec<u8>,
    first: Option<Postponed>,
    /// The file has been looked at since this was begun.
    heard: bool,
    memory: Charge,
}

#[derive(Default)]
pub struct Buffer {
    /// In the order in which they must be made.
    pending: Vec<Pending>,
    bytes: usize,
}

impl Buffer {
    pub fn holds(&self, number: u32) -> bool {
        self.pending.iter().any(|pending| pending.number == number)
    }

    /// Whether the file may have changed since it was last looked at. It is then taken to be.
    pub fn must_hear(&mut self, number: u32) -> bool {
        let oldest = self.pending.iter_mut().find(|pending| pending.number == number);
        oldest.is_some_and(|oldest| oldest.first.is_none() && !std::mem::replace(&mut oldest.heard, true))
    }

    /// What the buffered writes will make of a file.
    pub fn foresee(&self, mut stat: Stat, now: u64) -> Stat {
        for Pending { at, data, .. } in self.pending.iter().filter(|pending| pending.id == stat.id) {
            stat.size = match at {
                Position::At(offset) => (offset + data.len() as u64).max(stat.size),
                Position::End => stat.size.saturating_add(data.len() as u64),
            };
        }
        Stat { modified: now, changed: now, ..stat }
    }
}

pub fn postpone(state: &mut State, number: u32, postponed: Postponed) {
    let pending = start(state, number, Position::End);
    state.files.buffer.pending.push(Pending { first: Some(postponed), ..pending });
}

fn start(state: &mut State, number: u32, at: Position) -> Pending {
    let id = state.files.get(number).stat.id;
    Pending { number, id, at, data: Vec::new(), first: None, heard: false, memory: state.memory.charge_host() }
}

pub async fn write(state: &mut State, number: u32, mut at: Position, data: Bytes) -> Result<(), Fault> {
    let open = state.files.file(number, DescriptorFlags::WRITE)?;
    if let Some(code) = open.broken {
        return Err(code.into());
    }
    if matches!(at, Position::At(offset) if offset.saturating_add(data.len() as u64) > i64::MAX.cast_unsigned()) {
        return Err(ErrorCode::FileTooLarge.into());
    }
    if open.side == Side::Private {
        let call = FileCall::Write { file: open.handle.clone(), at, data: data.into(), first: None };
        return perform(state, Side::Private, call).await.map(drop);
    }
    let synced = open.flags.intersects(DescriptorFlags::FILE_SYNC | DescriptorFlags::DATA_SYNC);
    let by_block = !open.asks && at != Position::End;
    // A call must stay within the `value` limit.
    let most = MOST_BUFFERED.min(state.job.limits.get(Limit::Value) / 4).max(1) as usize;
    state.files.changed(number);
    for part in data.chunks(BLOCK.min(most)) {
        let gathered = enqueue(state, number, at, part)?;
        at = advance(at, part.len());
        let Buffer { pending, bytes } = &state.files.buffer;
        if (by_block && gathered >= BLOCK) || *bytes >= most || pending.len() >= MOST_PENDING {
            let unfinished = if at == Position::End { take_unfinished_line(state, number) } else { Vec::new() };
            sync(state, number).await?;
            if !unfinished.is_empty() {
                enqueue(state, number, at, &unfinished)?;
            }
        }
    }
    if synced { sync(state, number).await } else { Ok(()) }
}

fn advance(at: Position, len: usize) -> Position {
    match at {
        Position::At(offset) => Position::At(offset + len as u64),
        Position::End => Position::End,
    }
}

/// Returns the size of the write that `data` is now part of.
fn enqueue(state: &mut State, number: u32, at: Position, data: &[u8]) -> Result<usize> {
    let new = start(state, number, at);
    let Buffer { pending, bytes } = &mut state.files.buffer;
    let continued = pending.iter().rposition(|earlier| earlier.id == new.id).filter(|&index| {
        let earlier = &pending[index];
        earlier.number == number && (earlier.data.is_empty() || advance(earlier.at, earlier.data.len()) == at)
    });
    let write = match continued {
        Some(index) => &mut pending[index],
        None => pending.push_mut(new),
    };
    if write.data.is_empty() {
        write.at = at;
    }
    write.memory.grow(data.len() as u64)?;
    write.data.extend_from_slice(data);
    *bytes += data.len();
    Ok(write.data.len())
}

/// Holds back the end of an append, so that a sibling's cannot land in the middle of a line.
fn take_unfinished_line(state: &mut State, number: u32) -> Vec<u8> {
    let pending = state.files.buffer.pending.iter_mut().rfind(|pending| pending.number == number);
    let cut = pending.and_then(|pending| {
        let end = pending.data.iter().rposition(|byte| *byte == b'\n')?;
        Some(pending.data.split_off(end + 1))
    });
    cut.unwrap_or_default()
}

/// Puts what was written to this file on disk, or tells why it is not.
pub async fn sync(state: &mut State, number: u32) -> Result<(), Fault> {
    if state.files.buffer.holds(number) {
        flush(state, Some(number)).await?;
    }
    state.files.get(number).broken.map_or(Ok(()), |code| Err(code.into()))
}

/// Makes the buffered writes. The guest is about to be told of a failure in the file `listening`.
pub async fn flush(state: &mut State, listening: Option<u32>) -> Result<()> {
    for Pending { number, at, data, first, .. } in std::mem::take(&mut state.files.buffer).pending {
        let open = state.files.get(number);
        if open.broken.is_some() {
            continue;
        }
        let call = FileCall::Write { file: open.handle.clone(), at, data: data.into(), first };
        let (code, failure) = match state.call_unflushed(Effect::File(call).into()).await? {
            Reply::Effect(EffectReply::File(FileReply::Done)) => continue,
            Reply::Effect(EffectReply::File(FileReply::Error(error))) => (error.into(), explain(error)),
            Reply::Failed(failure) => (failure.kind.into(), failure),
            other => return Err(unexpected(other)),
        };
        let open = state.files.get(number);
        open.broken = Some(code);
        if listening != Some(number) {
            return Err(failure.context(format_args!("could not write `{}`", open.handle.path)).into());
        }
    }
    Ok(())
}

fn explain(error: FileError) -> Failure {
    match error {
        FileError::NoSpace => Failure::error("the disk is full").hint("make room, then `plane retry` the run"),
        FileError::NotFound => Failure::error("the file or its directory is gone"),
        FileError::Access | FileError::NotPermitted | FileError::ReadOnly => {
            Failure::error("the system denied permission").hint("let the user who runs plane write there")
        }
        other => Failure::error(format!("the system reported the error {other:?}")),
    }
}

pub async fn resize(state: &mut State, number: u32, size: u64) -> Result<(), Fault> {
    let open = state.files.file(number, DescriptorFlags::WRITE)?;
    let (side, call) = (open.side, FileCall::Resize { file: open.handle.clone(), size });
    sync(state, number).await?;
    state.files.changed(number);
    perform(state, side, call).await.map(drop)
}

pub struct Writer {
    pub number: u32,
    pub at: Position,
}

#[async_trait]
impl Sink for Writer {
    async fn write(&mut self, state: &mut State, bytes: Bytes) -> Result<(), StreamError> {
        let len = bytes.len();
        write(state, self.number, self.at, bytes).await?;
        self.at = advance(self.at, len);
        Ok(())
    }

    async fn close(&mut self, state: &mut State) -> Result<()> {
        descriptors::release(state, self.number).await
    }
}
