//! What passes over the socket: frames of MessagePack, each after its length in four bytes.
//!
//! A client sends a [`Hello`], then requests, one at a time, each as its name and its body. The
//! runtime sends a [`Greeting`], then [`Part`]s until each request's last. Fields go by name, so
//! that releases understand each other.
//!
//! Invariant: a request is served only after a [`Greeting::Welcome`] has been sent, so a client
//! that saw none may send it again. `Hello` and `Greeting` never change, so that any release can
//! replace any other.

use std::{io, path::Path, time::SystemTime};

use plane_graph::Failure;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

/// Above the largest value that a sandbox's memory can hold.
const LARGEST_FRAME: usize = 2 << 30;
/// Frames are gathered up to about this size before they are written.
const GATHERED: usize = 64 << 10;

/// A build of the `plane` binary. The greater is the newer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Build {
    version: Vec<u64>,
    /// Tells builds of one version apart.
    modified: Option<SystemTime>,
}

impl Build {
    pub fn of(program: &Path) -> Self {
        let parts = [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH")];
        Self {
            version: parts.iter().filter_map(|part| part.parse().ok()).collect(),
            modified: program.metadata().and_then(|metadata| metadata.modified()).ok(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub build: Build,
    /// The person whom decisions are recorded as made by.
    pub user: String,
    pub meeting: Meeting,
}

/// What the client wants of the runtime that it meets. Only one started on demand ever makes way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Meeting {
    Serve,
    DeclineIfOlder,
    /// The client holds `start.lock`, and starts a successor.
    RetireIfOlder,
    /// The same, whatever the runtime's age.
    Succeed,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Greeting {
    Welcome,
    Declined,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Part<Item, Reply> {
    Item(Item),
    Reply(Reply),
    Failed(Failure),
}

pub struct Wire {
    stream: BufReader<UnixStream>,
    unsent: Vec<u8>,
}

impl Wire {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream: BufReader::new(stream), unsent: Vec::new() }
    }

    /// Adds a frame to those that the next flush sends.
    pub fn queue<T: Serialize + ?Sized>(&mut self, frame: &T) -> Result<(), Failure> {
        append_frame(&mut self.unsent, frame)
    }

    pub fn is_full(&self) -> bool {
        self.unsent.len() >= GATHERED
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        // Taken, so that an idle connection keeps no large buffer.
        self.stream.get_mut().write_all(&std::mem::take(&mut self.unsent)).await
    }

    /// Waits until the other side sends or leaves. Unlike `receive`, it may be dropped at any point.
    pub async fn stirred(&mut self) {
        let _ = self.stream.fill_buf().await;
    }

    pub async fn receive(&mut self) -> io::Result<Frame> {
        let length = self.stream.read_u32_le().await? as usize;
        if length > LARGEST_FRAME {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut bytes = vec![0; length];
        self.stream.read_exact(&mut bytes).await?;
        Ok(Frame(bytes))
    }
}

pub fn append_frame<T: Serialize + ?Sized>(unsent: &mut Vec<u8>, frame: &T) -> Result<(), Failure> {
    let start = unsent.len();
    unsent.extend([0; 4]);
    let written = rmp_serde::encode::write_named(unsent, frame).map_err(|error| error.to_string());
    let length = unsent.len() - start - 4;
    if let Err(why) = written.and(if length > LARGEST_FRAME { Err("it is over 2 GiB".into()) } else { Ok(()) }) {
        unsent.truncate(start);
        return Err(Failure::invalid(format!("cannot send the message: {why}")));
    }
    unsent[start..start + 4].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(())
}

pub struct Frame(pub Vec<u8>);

impl Frame {
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, Failure> {
        rmp_serde::from_slice(&self.0).map_err(mismatch)
    }
}

pub fn mismatch(why: impl std::fmt::Display) -> Failure {
    Failure::error(format!("this plane and its runtime do not understand each other: {why}"))
        .hint("they may be different releases; use the newer `plane`, and restart the runtime if it is a service")
}
