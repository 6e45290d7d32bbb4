//! Standard input, output and error.
//!
//! Invariant: how output is cut into notes follows from the writes alone, never from their timing.

use std::{collections::VecDeque, mem, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{
    Failure, Json,
    call::{Note, Reply},
    effect::{Effect, EffectReply},
    limits::Limit,
};
use serde::de::IgnoredAny;
use wasmtime::Result;

use crate::{
    io::{Awaited, InputStream, IoError, OutputStream, Pollable, Sink, Source, StreamError},
    link::Links,
    memory::Charge,
    state::{State, unexpected},
};

/// Guests cut a long text into writes of this size, which is all that WASI promises to take at once.
const PIECE: usize = 4096;
const MOST_HELD: usize = 256 << 10;
const LAST_WORDS_BYTES: usize = 4096;
const LAST_WORDS_LINES: usize = 20;

#[derive(Default)]
pub struct Stdio {
    unread: Bytes,
    /// What a read gets once `unread` is empty. None while more may come.
    end: Option<Result<(), Failure>>,
    /// The first pieces of a long text, waiting for the rest.
    held: Option<(Output, Vec<u8>)>,
    /// The standard output of a command that a node started.
    captured: Option<(Vec<u8>, Charge)>,
    /// The end of standard error.
    last_words: VecDeque<u8>,
}

impl Stdio {
    /// Makes `input` all of standard input, and standard output the result.
    pub fn pipe(&mut self, input: Json, charge: Charge) {
        self.unread = input.0.into();
        self.captured = Some((Vec::new(), charge));
    }

    /// The captured output: as it is if it is JSON, or else as a string. `null` if there is none.
    pub fn result(&mut self) -> Result<Json, Failure> {
        let output = self.captured.take().map(|(output, _)| output).unwrap_or_default();
        let text = String::from_utf8(output).map_err(|_| {
            Failure::invalid("the command's standard output is its result, but is not UTF-8 text")
                .hint("have it write binary data to a file")
        })?;
        let document = text.trim_start_matches('\u{feff}').trim_ascii();
        Ok(match serde_json::from_str::<IgnoredAny>(document) {
            Ok(_) => Json(document.into()),
            Err(_) if text.is_empty() => Json::null(),
            Err(_) => serde_json::Value::String(text).into(),
        })
    }

    /// The last lines of standard error, which is where a program says why it fails.
    pub fn last_words(&mut self) -> Option<String> {
        let text = String::from_utf8_lossy(self.last_words.make_contiguous());
        let lines: Vec<&str> = text.trim().lines().collect();
        (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(LAST_WORDS_LINES)..].join("\n"))
    }
}

struct Stdin;

impl Awaited for Stdin {
    fn is_ready(&self, state: &State) -> bool {
        let stdio = &state.wasi.stdio;
        !state.job.attached || !stdio.unread.is_empty() || stdio.end.is_some()
    }

    fn effect(&self, _: &mut State) -> Result<Effect> {
        Ok(Effect::Stdin)
    }

    fn receive(&self, state: &mut State, reply: Reply) -> Result<()> {
        let stdio = &mut state.wasi.stdio;
        match reply {
            Reply::Effect(EffectReply::Stdin(bytes)) if bytes.is_empty() => stdio.end = Some(Ok(())),
            Reply::Effect(EffectReply::Stdin(bytes)) => stdio.unread = bytes.0,
            Reply::Failed(failure) => stdio.end = Some(Err(failure)),
            other => return Err(unexpected(other)),
        }
        Ok(())
    }
}

#[async_trait]
impl Source for Stdin {
    fn pollable(&self) -> Pollable {
        Pollable::Effect(Arc::new(Self))
    }

    async fn read(&mut self, state: &mut State, most: usize) -> Result<Bytes, StreamError> {
        let stdio = &mut state.wasi.stdio;
        match &stdio.end {
            _ if !stdio.unread.is_empty() => Ok(stdio.unread.split_to(most.min(stdio.unread.len()))),
            Some(Err(failure)) => Err(StreamError::Failed(IoError::new(&failure.message, ()))),
            _ => Err(StreamError::Closed),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Stdout,
    Stderr,
}

#[async_trait]
impl Sink for Output {
    async fn write(&mut self, state: &mut State, bytes: Bytes) -> Result<(), StreamError> {
        let stdio = &mut state.wasi.stdio;
        match (*self, &mut stdio.captured) {
            (Self::Stdout, Some((output, charge))) => {
                let size = (output.len() + bytes.len()) as u64;
                state.job.limits.check(Limit::Value, size).map_err(wasmtime::Error::from)?;
                charge.grow(bytes.len() as u64)?;
                output.extend_from_slice(&bytes);
                return Ok(());
            }
            (Self::Stdout, None) => {}
            (Self::Stderr, _) => {
                stdio.last_words.extend(&bytes[bytes.len().saturating_sub(LAST_WORDS_BYTES)..]);
                stdio.last_words.drain(..stdio.last_words.len().saturating_sub(LAST_WORDS_BYTES));
            }
        }
        if stdio.held.as_ref().is_some_and(|(output, _)| output != self) {
            flush_output(state).await?;
        }
        let (_, held) = state.wasi.stdio.held.get_or_insert((*self, Vec::new()));
        let goes_on = bytes.len() == PIECE && !bytes.ends_with(b"\n") && held.len() < MOST_HELD;
        held.extend_from_slice(&bytes);
        if !goes_on {
            flush_output(state).await?;
        }
        Ok(())
    }
}

/// Notes what is held back of a long text.
pub async fn flush_output(state: &mut State) -> Result<()> {
    let note = match mem::take(&mut state.wasi.stdio.held) {
        None => return Ok(()),
        Some((Output::Stdout, bytes)) => Note::Stdout(bytes.into()),
        Some((Output::Stderr, bytes)) => Note::Stderr(bytes.into()),
    };
    state.call_unflushed(note.into()).await.map(drop)
}

pub fn link(links: &mut Links) -> Result<()> {
    links.wasi("cli/stdin")?.derived("get-stdin", |state, ()| Ok((state.table.push(InputStream::new(Stdin))?,)))?;
    let mut api = links.wasi("cli/stdout")?;
    api.derived("get-stdout", |state, ()| Ok((state.table.push(OutputStream::new(Output::Stdout))?,)))?;
    let mut api = links.wasi("cli/stderr")?;
    api.derived("get-stderr", |state, ()| Ok((state.table.push(OutputStream::new(Output::Stderr))?,)))
}
