//! `wasi:io/streams` and `wasi:io/error`.
//!
//! Invariant: an output stream always has room, and an input stream is ready only by a reply, so
//! neither tells a guest how fast anything outside it is.

use std::any::Any;

use async_trait::async_trait;
use bytes::Bytes;
use wasmtime::{
    Error, Result,
    component::{ComponentType, Lower, Resource},
    ensure, format_err,
};

use super::Pollable;
use crate::{link::Links, state::State};

/// The most that one read gives, and what `check-write` allows.
const MOST_AT_ONCE: u64 = 1 << 20;

/// What an [`InputStream`] reads from.
#[async_trait]
pub trait Source: Send {
    /// Ready when `read` would give bytes or an error.
    fn pollable(&self) -> Pollable {
        Pollable::Ready
    }

    /// From one to `most` bytes, or `Closed` at the end. Asked only when ready; it may make calls.
    async fn read(&mut self, state: &mut State, most: usize) -> Result<Bytes, StreamError>;

    /// The guest has dropped the stream.
    async fn close(&mut self, _state: &mut State) -> Result<()> {
        Ok(())
    }
}

/// What an [`OutputStream`] writes to.
#[async_trait]
pub trait Sink: Send {
    async fn write(&mut self, state: &mut State, bytes: Bytes) -> Result<(), StreamError>;

    /// The guest has dropped the stream.
    async fn close(&mut self, _state: &mut State) -> Result<()> {
        Ok(())
    }
}

pub enum StreamError {
    Closed,
    Failed(IoError),
    /// Stops the guest.
    Trap(Error),
}

impl From<Error> for StreamError {
    fn from(error: Error) -> Self {
        Self::Trap(error)
    }
}

/// The resource `error`.
pub struct IoError {
    /// The guest can read it, so it must follow from replies.
    text: String,
    code: Box<dyn Any + Send>,
}

impl IoError {
    /// `code` is what `filesystem-error-code` or `http-error-code` will find in it.
    pub fn new(text: impl Into<String>, code: impl Any + Send) -> Self {
        Self { text: text.into(), code: Box::new(code) }
    }

    pub fn code<T: Any>(&self) -> Option<&T> {
        self.code.downcast_ref()
    }
}

pub struct InputStream {
    /// Taken out during a read, which needs all of the state that holds it.
    source: Option<Box<dyn Source>>,
    /// The last read found nothing.
    starved: bool,
}

impl InputStream {
    pub fn new(source: impl Source + 'static) -> Self {
        Self { source: Some(Box::new(source)), starved: false }
    }

    fn pollable(&self) -> Pollable {
        self.source.as_ref().map_or(Pollable::Ready, |source| source.pollable())
    }
}

/// The sink is taken out during a write, which needs all of the state that holds it.
pub struct OutputStream(Option<Box<dyn Sink>>);

impl OutputStream {
    pub fn new(sink: impl Sink + 'static) -> Self {
        Self(Some(Box::new(sink)))
    }
}

type Input = Resource<InputStream>;
type Output = Resource<OutputStream>;

#[derive(ComponentType, Lower)]
#[component(variant)]
enum GuestError {
    #[component(name = "last-operation-failed")]
    LastOperationFailed(Resource<IoError>),
    #[component(name = "closed")]
    Closed,
}

type Answer<T> = Result<(Result<T, GuestError>,)>;

fn answer<T>(state: &mut State, result: Result<T, StreamError>) -> Answer<T> {
    Ok((match result {
        Ok(value) => Ok(value),
        Err(StreamError::Closed) => Err(GuestError::Closed),
        Err(StreamError::Failed(error)) => Err(GuestError::LastOperationFailed(state.table.push(error)?)),
        Err(StreamError::Trap(error)) => return Err(error),
    },))
}

fn entry<'a, T: Any>(state: &'a mut State, stream: &Resource<T>) -> Result<&'a mut T> {
    Ok(state.table.get_mut(stream)?)
}

fn in_use() -> Error {
    format_err!("the stream is in use")
}

async fn read(state: &mut State, this: &Input, most: u64, block: bool) -> Result<Bytes, StreamError> {
    if most == 0 {
        return Ok(Bytes::new());
    }
    let stream = entry(state, this)?;
    let (pollable, starved) = (stream.pollable(), stream.starved);
    let ready = match &pollable {
        Pollable::Ready => true,
        Pollable::Effect(awaited) if awaited.is_ready(state) => true,
        _ if block => pollable.block(state).await.map(|()| true)?,
        // Most guests wait after an empty read, which takes one call where a check takes several.
        _ => starved && pollable.check(state).await?,
    };
    let stream = entry(state, this)?;
    stream.starved = !ready;
    if !ready {
        return Ok(Bytes::new());
    }
    let mut source = stream.source.take().ok_or_else(in_use)?;
    let read = source.read(state, most.min(MOST_AT_ONCE) as usize).await;
    entry(state, this)?.source = Some(source);
    read
}

async fn write(state: &mut State, this: &Output, bytes: Bytes) -> Result<(), StreamError> {
    if bytes.is_empty() {
        return Ok(());
    }
    let mut sink = entry(state, this)?.0.take().ok_or_else(in_use)?;
    let written = sink.write(state, bytes).await;
    entry(state, this)?.0 = Some(sink);
    written
}

async fn read_bytes<const BLOCK: bool>(state: &mut State, (this, most): (Input, u64)) -> Answer<Vec<u8>> {
    let read = read(state, &this, most, BLOCK).await;
    answer(state, read.map(Vec::from))
}

async fn skip<const BLOCK: bool>(state: &mut State, (this, most): (Input, u64)) -> Answer<u64> {
    let read = read(state, &this, most, BLOCK).await;
    answer(state, read.map(|bytes| bytes.len() as u64))
}

async fn write_bytes(state: &mut State, (this, bytes): (Output, Vec<u8>)) -> Answer<()> {
    let written = write(state, &this, bytes.into()).await;
    answer(state, written)
}

async fn write_zeroes(state: &mut State, (this, count): (Output, u64)) -> Answer<()> {
    ensure!(count <= MOST_AT_ONCE, "more zeroes were written than `check-write` allows");
    write_bytes(state, (this, vec![0; count as usize])).await
}

async fn splice<const BLOCK: bool>(state: &mut State, (this, from, most): (Output, Input, u64)) -> Answer<u64> {
    let moved = async {
        let bytes = read(state, &from, most, BLOCK).await?;
        let count = bytes.len() as u64;
        write(state, &this, bytes).await.map(|()| count)
    };
    let moved = moved.await;
    answer(state, moved)
}

pub fn link(links: &mut Links) -> Result<()> {
    let mut api = links.wasi("io/error")?;
    api.resource::<IoError>("error")?;
    api.derived("[method]error.to-debug-string", |state, (this,): (Resource<IoError>,)| {
        Ok((state.table.get(&this)?.text.clone(),))
    })?;

    let mut api = links.wasi("io/streams")?;
    api.closing_resource("input-stream", async |state: &mut State, stream: InputStream| {
        stream.source.ok_or_else(in_use)?.close(state).await
    })?;
    api.recorded("[method]input-stream.read", read_bytes::<false>)?;
    api.recorded("[method]input-stream.blocking-read", read_bytes::<true>)?;
    api.recorded("[method]input-stream.skip", skip::<false>)?;
    api.recorded("[method]input-stream.blocking-skip", skip::<true>)?;
    api.derived("[method]input-stream.subscribe", |state, (this,): (Input,)| {
        let pollable = state.table.get(&this)?.pollable();
        Ok((state.table.push(pollable)?,))
    })?;

    api.closing_resource("output-stream", async |state: &mut State, stream: OutputStream| {
        stream.0.ok_or_else(in_use)?.close(state).await
    })?;
    api.derived("[method]output-stream.check-write", |state, (_,): (Output,)| answer(state, Ok(MOST_AT_ONCE)))?;
    api.recorded("[method]output-stream.write", write_bytes)?;
    api.recorded("[method]output-stream.blocking-write-and-flush", write_bytes)?;
    api.recorded("[method]output-stream.write-zeroes", write_zeroes)?;
    api.recorded("[method]output-stream.blocking-write-zeroes-and-flush", write_zeroes)?;
    api.recorded("[method]output-stream.splice", splice::<false>)?;
    api.recorded("[method]output-stream.blocking-splice", splice::<true>)?;
    // C libraries flush after every write, so a flush that made a call would defeat all buffering.
    api.derived("[method]output-stream.flush", |state, (_,): (Output,)| answer(state, Ok(())))?;
    api.derived("[method]output-stream.blocking-flush", |state, (_,): (Output,)| answer(state, Ok(())))?;
    api.derived("[method]output-stream.subscribe", |state, (_,): (Output,)| Ok((state.table.push(Pollable::Ready)?,)))
}
