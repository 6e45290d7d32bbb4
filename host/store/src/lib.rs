//! Keeps runs' logs, their values, their plugins and the letters between them.
//!
//! Invariant: when a write returns, it is on disk, whole, with `fsync`. The store knows no event
//! kinds: batches, chunks and letters are bytes, and what it is told of a run beside them is an
//! index that the engine can rebuild.

mod archive;
mod columns;
mod fleet;
mod plugins;
mod postgres;
mod sqlite;

use std::collections::BTreeMap;

pub use archive::{Archive, Change, Changes, Peek};
use async_trait::async_trait;
use bytes::Bytes;
pub use fleet::{
    Backlog, Birth, Budget, Budgets, Claimed, DEFAULT_QUEUE, Draw, Fleet, Haul, Holder, Holders, Lease, Member,
    MemberRow, Notice, Pass, Placement, Sought,
};
use plane_graph::{
    Digest, Failure, RunId, Seq, Time,
    chain::{Batch, Head, Sealed, Tree},
    event::Payload,
    fold::{RunStatus, Summary},
};
pub use postgres::{Address, Postgres};
use serde::{Deserialize, Serialize};
pub use sqlite::Sqlite;

const CHUNKS_AT_ONCE: usize = 256;

/// Logs, their values and their plugins, for reading.
#[async_trait]
pub trait Records: Send + Sync {
    /// Batches in order, from the one that holds `from`, until they have about `bytes` bytes. There
    /// is at least one, unless the log ends before `from`.
    async fn batches(&self, run: RunId, from: Seq, bytes: usize) -> Result<Vec<Batch>, StoreError>;

    /// The chunks, in the order asked for, each checked against its digest.
    async fn chunks(&self, digests: &[Digest]) -> Result<Vec<Bytes>, StoreError>;

    /// The bytes of an event's value. None if it has none, or it has been erased.
    async fn value(&self, payload: &Payload) -> Result<Option<Bytes>, StoreError> {
        let (len, tree) = match payload {
            Payload::None | Payload::Erased { .. } => return Ok(None),
            Payload::Bytes(bytes) => return Ok(Some(bytes.clone())),
            &Payload::Chunked { len, tree } => (len, tree),
        };
        let mut value = Vec::new();
        // A part at a time, so that a large value is not in memory twice.
        for digests in self.tree(len, tree).await?.1.chunks(CHUNKS_AT_ONCE) {
            self.chunks(digests).await?.iter().for_each(|chunk| value.extend_from_slice(chunk));
            if value.len() as u64 > len {
                break;
            }
        }
        if value.len() as u64 == len { Ok(Some(value.into())) } else { Err(StoreError::misshapen(len, tree)) }
    }

    /// The chunks that list the parts of a large value, and those whose concatenation it is.
    async fn tree(&self, len: u64, tree: Tree) -> Result<(Vec<Digest>, Vec<Digest>), StoreError> {
        let (mut lists, mut level) = (Vec::new(), vec![tree.root]);
        for _ in 0..tree.depth {
            let above = std::mem::take(&mut level);
            for digests in above.chunks(CHUNKS_AT_ONCE) {
                Tree::list(&self.chunks(digests).await?, len, &mut level)
                    .ok_or_else(|| StoreError::misshapen(len, tree))?;
            }
            lists.extend(above);
        }
        Ok((lists, level))
    }

    async fn plugin(&self, digest: Digest) -> Result<Option<Bytes>, StoreError>;

    /// Whether they come from elsewhere, so that their grants and limits carry no authority here.
    fn are_foreign(&self) -> bool {
        false
    }
}

#[async_trait]
pub trait Store: Records {
    /// None for a store that can only run runs, as in a simulation.
    fn archive(&self) -> Option<&dyn Archive> {
        None
    }

    /// None for a store that one process has to itself.
    fn fleet(&self) -> Option<&dyn Fleet> {
        None
    }

    /// Takes ownership of a run, which may have no events yet. Earlier owners can commit no more.
    async fn claim(&self, run: RunId) -> Result<Claim, StoreError>;

    /// Applies all of `commit` or none of it. Commits that wait at the same time share one sync.
    async fn commit(&self, commit: Commit) -> Result<(), StoreError>;

    /// The letters to a run that no commit has consumed, oldest first.
    async fn inbox(&self, run: RunId) -> Result<Vec<Letter>, StoreError>;

    /// The runs with work to do at `now`: left unreleased, due to wake, or with letters.
    async fn frontier(&self, now: Time) -> Result<Frontier, StoreError>;

    /// Runs that have events, newest first.
    async fn runs(&self, query: &RunQuery) -> Result<Vec<RunRow>, StoreError>;

    /// Deletes runs, with the chunks and plugins that only they use, and gives the space back.
    /// Letters to them stay, so that their senders get an answer.
    async fn purge(&self, runs: &[RunId]) -> Result<(), StoreError>;

    /// Keeps a plugin for a run or a document that is about to name it. Quick if it is there already.
    async fn put_plugin(&self, digest: Digest, wasm: Bytes) -> Result<(), StoreError>;

    /// [`Self::put_plugin`] for a caller without the bytes at hand. False if they are needed after all.
    async fn keep_plugin(&self, _digest: Digest) -> Result<bool, StoreError> {
        Ok(false)
    }

    /// Adds a document, or replaces the one of the same kind and name.
    async fn put_document(&self, document: Document) -> Result<(), StoreError>;

    /// Tells whether there was one.
    async fn delete_document(&self, kind: &str, name: &str) -> Result<bool, StoreError>;

    /// The documents of one kind, by name.
    async fn documents(&self, kind: &str) -> Result<Vec<Document>, StoreError>;

    /// What the run's last commit told the index.
    async fn indexed(&self, run: RunId) -> Result<Option<Indexed>, StoreError>;

    /// Empties the index, as if it had been lost.
    async fn drop_index(&self) -> Result<(), StoreError>;

    /// The runs with events that the index lacks. Until it is reindexed, a run is in no list and never wakes.
    async fn unindexed(&self) -> Result<Vec<RunId>, StoreError>;

    /// Puts a run back in the index, unless a commit has done so.
    async fn reindex(&self, run: RunId, indexed: Indexed) -> Result<(), StoreError>;
}

/// A store that people keep their runs in, which has an archive.
pub trait Backend: Store + Archive {}

impl<T: Store + Archive> Backend for T {}

/// Something small that belongs to no run, such as a schedule.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub kind: String,
    pub name: String,
    pub body: Bytes,
    /// The plugins that it keeps from being purged.
    pub plugins: Vec<Digest>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Indexed {
    pub head: Head,
    pub summary: Summary,
    pub wake: Wake,
}

/// Tells an owner of a run from those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fence(pub u64);

impl Fence {
    /// Creates a run that nobody has claimed, without a claim of its own.
    pub const NEW: Self = Self(0);
}

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub fence: Fence,
    pub head: Head,
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub run: RunId,
    pub fence: Fence,
    /// Must continue the log.
    pub sealed: Option<Sealed>,
    /// The plugins that `sealed` pins.
    pub pins: Vec<Digest>,
    /// The ids of the letters that `sealed` deals with.
    pub consumed: Vec<u64>,
    /// Letters for other runs, which need not exist yet.
    pub outbox: Vec<(RunId, Bytes)>,
    pub wake: Wake,
    pub summary: Summary,
    pub placement: Placement,
}

impl Commit {
    /// Adds nothing to a run that nobody has claimed.
    pub fn empty(run: RunId) -> Self {
        let (sealed, pins, consumed, outbox, summary, placement) = Default::default();
        Self { run, fence: Fence::NEW, sealed, pins, consumed, outbox, wake: Wake::Never, summary, placement }
    }
}

/// When a run next needs an owner, should it hear nothing before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// It has work in hand, so it is taken up at once if its owner dies.
    Now,
    At(Time),
    Never,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Letter {
    pub id: u64,
    pub body: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frontier {
    pub due: Vec<RunId>,
    /// The earliest wake-up after `now`.
    pub next_wake: Option<Time>,
}

/// Every condition that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct RunQuery {
    /// The start of the id's text.
    pub prefix: Option<String>,
    /// Any of these, or any at all if empty.
    pub statuses: Vec<RunStatus>,
    pub plugin: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Bounds on the start.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub terms: Vec<TermQuery>,
    pub only_pending: bool,
    /// Leaves out child runs.
    pub only_top_level: bool,
    pub include_cleared: bool,
    pub limit: Option<u64>,
    /// For paging: only the runs that come after this one in the list. None do if it has been purged.
    pub after: Option<RunId>,
}

/// Holds for a run that has a search term with this start and this text in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TermQuery {
    pub starts: String,
    pub contains: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRow {
    pub id: RunId,
    pub summary: Summary,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another owner has taken over the run")]
    Fenced,
    /// Nothing of the write was kept, and it may be tried again.
    #[error("the disk that holds the store is full")]
    Full,
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("a newer plane wrote the store: it has format {found}, and this plane reads format {known}")]
    Newer { found: i64, known: i64 },
    /// A write may or may not have been kept, and may be tried again.
    #[error("the database is away: {0}")]
    Away(String),
    #[error("the store's URL is unusable: {0}")]
    Address(String),
    #[error("cannot open the store at {address}: {why}")]
    Unopened { address: String, why: String },
    #[error("the store failed: {0}")]
    Other(String),
}

impl StoreError {
    /// Gives what was found under `digest`, if that is the chunk.
    pub fn check_chunk(digest: Digest, found: Option<Bytes>) -> Result<Bytes, Self> {
        match found {
            Some(bytes) if Digest::of(&bytes) == digest => Ok(bytes),
            Some(_) => Err(Self::Damaged(format!("chunk {digest:.12} does not match its digest"))),
            None => Err(Self::Damaged(format!("chunk {digest:.12} is missing"))),
        }
    }

    pub fn misshapen(len: u64, tree: Tree) -> Self {
        Self::Damaged(format!("chunk {:.12} is not a value of {len} bytes", tree.root))
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let failure = Self::new(plane_graph::FailureKind::Unavailable, error.to_string());
        match error {
            StoreError::Full => {
                failure.hint("free some space; nothing is lost, and runs carry on from their last commit")
            }
            StoreError::Damaged(_) => failure
                .hint("plane has left it as it is; restore it from a backup, or set PLANE_HOME to another directory"),
            StoreError::Newer { .. } => {
                failure.hint("plane has left it as it is; upgrade plane, or set PLANE_HOME to another directory")
            }
            StoreError::Away(_) => failure.hint("nothing is lost, and runs carry on by themselves when it is back"),
            StoreError::Address(_) => failure.hint("set PLANE_STORE to `postgres://USER:PASSWORD@HOST:PORT/DATABASE`"),
            StoreError::Unopened { why, .. } if why.contains("TLS") => failure.hint(
                "add `?sslrootcert=FILE` to PLANE_STORE to name the server's authority, or `?sslmode=disable` if \
                 the network is private",
            ),
            StoreError::Unopened { .. } => {
                failure.hint("check that PostgreSQL runs there, and the user, password and database in PLANE_STORE")
            }
            StoreError::Fenced | StoreError::Other(_) => failure,
        }
    }
}
