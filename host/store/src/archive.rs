//! What a store offers beside running runs: seals, erasing, backups, and caches for reading.

use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{
    Digest, RunId, Seq,
    chain::{Batch, Head},
};
use tokio::sync::watch;

use crate::{Indexed, StoreError};

#[async_trait]
pub trait Archive: Send + Sync {
    /// What the next `most` batches after a position added, in any run. Positions start at 0.
    async fn changes(&self, after: u64, most: u32) -> Result<Changes, StoreError>;

    /// For each run and event, the index's entry and perhaps some batches from that event on. Many
    /// short runs are thus read at the cost of one.
    async fn peek(&self, places: Vec<(RunId, Seq)>) -> Result<Vec<Peek>, StoreError>;

    /// Changes with every commit.
    fn news(&self) -> watch::Receiver<()>;

    /// Seals in order from the one numbered `from`, a bounded amount at a time.
    async fn seals(&self, from: u64) -> Result<Vec<(u64, Bytes)>, StoreError>;

    async fn last_seal(&self) -> Result<Option<(u64, Bytes)>, StoreError>;

    /// Gives [`StoreError::Fenced`] if there is a seal with this number.
    async fn add_seal(&self, number: u64, seal: Bytes) -> Result<(), StoreError>;

    /// Replaces batches with ones that have the same heads, lets go of chunks that the run no longer
    /// uses, and drops its search terms.
    async fn erase(&self, run: RunId, batches: Vec<Batch>, unused: Vec<Digest>) -> Result<(), StoreError>;

    /// Sees to it that what has been erased can be found in none of the store's files.
    async fn scrub(&self) -> Result<(), StoreError>;

    /// Writes the store as of one instant to a new file, without holding up commits.
    async fn back_up(&self, to: &Path) -> Result<(), StoreError>;

    async fn document_kinds(&self) -> Result<Vec<String>, StoreError>;

    /// The position up to which changes have their search terms. Terms are a part of the index.
    async fn terms_position(&self) -> Result<u64, StoreError>;

    /// Also moves the position to the end of `span`, if it is at its start.
    async fn add_terms(&self, terms: Vec<(RunId, Vec<String>)>, span: [u64; 2]) -> Result<(), StoreError>;

    /// Replaces the run's outline with one of its first `len` events. Outlines are a part of the index.
    async fn save_outline(&self, run: RunId, len: Seq, parts: Vec<Bytes>) -> Result<(), StoreError>;

    async fn outline_part(&self, run: RunId, len: Seq, part: u32) -> Result<Option<Bytes>, StoreError>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    /// Each run once.
    pub runs: Vec<Change>,
    /// Where to go on from. Purging never lets a position be used again.
    pub position: u64,
    pub has_more: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub run: RunId,
    /// The first of the events that were added, and the head after the last.
    pub from: Seq,
    pub head: Head,
    /// Whether the run has by now ended, or waits.
    pub resting: bool,
}

/// Whatever is damaged is left out.
#[derive(Clone, Debug, PartialEq)]
pub struct Peek {
    pub indexed: Option<Indexed>,
    pub batches: Vec<Batch>,
}

pub(crate) fn unless_damaged<T: Default>(read: Result<T, StoreError>) -> Result<T, StoreError> {
    if matches!(read, Err(StoreError::Damaged(_))) { Ok(T::default()) } else { read }
}
