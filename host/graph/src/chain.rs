//! Seals events into hash-chained batches, and opens them again.

use bytes::Bytes;

use crate::{Digest, Seq, event::Event};

/// The end of a log: how many events it has, and the hash that covers them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub len: Seq,
    pub hash: Digest,
}

/// Consecutive events in their stored form.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub first: Seq,
    /// The log's head after the last of them.
    pub head: Head,
    pub bytes: Bytes,
}

pub struct Sealed {
    pub batch: Batch,
    /// The chunks of the batch's large values, each once.
    pub chunks: Vec<(Digest, Bytes)>,
}

/// A batch that is not what was sealed.
#[derive(Debug, thiserror::Error)]
#[error("event {seq} is damaged: {why}")]
pub struct Damage {
    pub seq: Seq,
    pub why: String,
}

/// The events of a batch, without checking the chain.
pub fn open(batch: &Batch) -> Result<Vec<Event>, Damage> {
    let _ = batch;
    unimplemented!()
}

/// Chains `events`, which follow `head`, salting each value.
pub fn seal<'a>(head: Head, events: impl IntoIterator<Item = &'a Event>) -> Sealed {
    let _ = (head, events.into_iter());
    unimplemented!()
}
