//! `wasi:io`: streams, pollables and errors, for stdio, files and HTTP alike.

mod poll;
mod streams;

pub use poll::{Awaited, Pollable};
pub use streams::{InputStream, IoError, OutputStream, Sink, Source, StreamError};

pub fn link(links: &mut crate::link::Links) -> wasmtime::Result<()> {
    poll::link(links)?;
    streams::link(links)
}
