//! Checks stored runs against their hashes, and rebuilds the index from them.
//!
//! Invariant: checking changes nothing, and a run that passes has every event, value and plugin
//! that its last commit vouched for.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use plane_graph::{
    Digest, Failure, RunId, Seq, Time,
    chain::{self, Batch, Damage, Head, Tree},
    event::{Event, Kind, Payload},
    fold::RunState,
};
use plane_store::{Indexed, Records, Store, StoreError, Wake};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::{Engine, history::no_such_run, log::damaged};

const PAGE_BYTES: usize = 128 << 10;
const CHUNKS_AT_ONCE: usize = 256;
/// Enough for many runs to share each sync.
const REINDEXED_AT_ONCE: usize = 64;

/// Reads a log from its start, checking each event against the chain and folding it.
pub struct Walk {
    store: Arc<dyn Records>,
    run: RunId,
    pub state: RunState,
    /// The end of the last batch that has been checked.
    head: Head,
    batches: std::vec::IntoIter<Batch>,
    events: std::vec::IntoIter<(Event, Digest)>,
}

/// Why a log cannot be read any further.
enum Stop {
    Damage(Damage),
    Store(StoreError),
}

impl Stop {
    fn at(seq: Seq, why: impl Into<String>) -> Self {
        Self::Damage(Damage { seq, why: why.into() })
    }

    /// For an error met while reading the event at `seq`.
    fn reading(seq: Seq) -> impl Fn(StoreError) -> Self {
        move |error| match error {
            StoreError::Damaged(why) => Self::at(seq, why),
            error => Self::Store(error),
        }
    }
}

impl Walk {
    pub fn new(store: Arc<dyn Records>, run: RunId) -> Self {
        let (state, head, batches, events) = Default::default();
        Self { store, run, state, head, batches, events }
    }

    /// The next event with its hash. It has been applied to [`Self::state`].
    pub async fn next(&mut self) -> Result<Option<(Event, Digest)>, Failure> {
        self.step().await.map_err(|stop| match stop {
            Stop::Damage(damage) => damaged(self.run, damage),
            Stop::Store(error) => error.into(),
        })
    }

    async fn step(&mut self) -> Result<Option<(Event, Digest)>, Stop> {
        if self.events.len() == 0 {
            if self.batches.len() == 0 {
                let page = self.store.batches(self.run, self.head.len, PAGE_BYTES).await;
                self.batches = page.map_err(Stop::reading(self.head.len))?.into_iter();
            }
            let Some(batch) = self.batches.next() else { return Ok(None) };
            self.events = chain::verify(self.head, &batch).map_err(Stop::Damage)?.into_iter();
            self.head = batch.head;
        }
        let Some((event, hash)) = self.events.next() else { return Ok(None) };
        self.state.apply(&event).map_err(|misfit| Stop::at(misfit.seq, misfit.why))?;
        Ok(Some((event, hash)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verified {
    pub run: RunId,
    /// How many events were found whole, and the hash that covers them.
    pub events: Seq,
    pub hash: Digest,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flaw {
    /// The first bad event. None if the log is whole, and only the index is wrong.
    pub seq: Option<Seq>,
    pub why: String,
}

/// Verifies runs, reading each chunk and plugin once however many of them use it.
pub struct Auditor {
    store: Arc<dyn Store>,
    chunk_sizes: FxHashMap<Digest, u64>,
    plugins: FxHashSet<Digest>,
}

impl Auditor {
    /// Checks a run up to its last commit at the time of the call.
    pub async fn verify(&mut self, run: RunId) -> Result<Verified, Failure> {
        let indexed = match self.store.indexed(run).await {
            Err(StoreError::Damaged(_)) => None,
            indexed => indexed?,
        };
        let mut walk = Walk::new(self.store.clone(), run);
        let mut verified = Verified { run, events: 0, hash: Digest::default(), flaw: None };
        let checked = self.check_log(&mut walk, indexed.as_ref().map(|indexed| indexed.head), &mut verified).await;
        verified.flaw = match (checked, indexed) {
            (Err(Stop::Store(error)), _) => return Err(error.into()),
            (Err(Stop::Damage(Damage { seq, why })), _) => Some(Flaw { seq: Some(seq), why }),
            (Ok(()), None) if verified.events == 0 => return Err(no_such_run(run)),
            (Ok(()), Some(indexed)) if indexed.summary == walk.state.summary() => None,
            (Ok(()), _) => Some(Flaw { seq: None, why: "the list of runs does not agree with its log".into() }),
        };
        Ok(verified)
    }

    async fn check_log(&mut self, walk: &mut Walk, end: Option<Head>, verified: &mut Verified) -> Result<(), Stop> {
        while let Some((event, hash)) = walk.step().await? {
            self.check_contents(&event).await.map_err(Stop::reading(event.seq))?;
            let end = end.filter(|end| end.len == event.seq + 1);
            if end.is_some_and(|end| end.hash != hash) {
                return Err(Stop::at(event.seq, "the log's hash is not the one that was committed"));
            }
            (verified.events, verified.hash) = (event.seq + 1, hash);
            if end.is_some() {
                return Ok(());
            }
        }
        end.map_or(Ok(()), |end| Err(Stop::at(verified.events, format!("it is missing; {} were committed", end.len))))
    }

    async fn check_contents(&mut self, event: &Event) -> Result<(), StoreError> {
        if let Kind::Pinned(pin) = &event.kind
            && !self.plugins.contains(&pin.digest)
        {
            let flaw = |what| StoreError::Damaged(format!("its plugin `{}` {what}", pin.name));
            let wasm = self.store.plugin(pin.digest).await?.ok_or_else(|| flaw("is missing"))?;
            if Digest::of(&wasm) != pin.digest {
                return Err(flaw("does not match its digest"));
            }
            self.plugins.insert(pin.digest);
        }
        match event.value {
            Payload::Chunked { len, tree } => self.check_value(len, tree).await,
            _ => Ok(()),
        }
    }

    async fn check_value(&mut self, len: u64, tree: Tree) -> Result<(), StoreError> {
        let leaves = self.store.leaves(len, tree).await?;
        let unseen: Vec<Digest> = leaves.iter().copied().filter(|leaf| !self.chunk_sizes.contains_key(leaf)).collect();
        for digests in unseen.chunks(CHUNKS_AT_ONCE) {
            let sizes = self.store.chunks(digests).await?.into_iter().map(|chunk| chunk.len() as u64);
            self.chunk_sizes.extend(digests.iter().copied().zip(sizes));
        }
        let found: u64 = leaves.iter().filter_map(|leaf| self.chunk_sizes.get(leaf)).sum();
        if found == len { Ok(()) } else { Err(StoreError::misshapen(len, tree)) }
    }
}

impl Engine {
    pub fn auditor(&self) -> Auditor {
        Auditor { store: self.0.store.clone(), chunk_sizes: FxHashMap::default(), plugins: FxHashSet::default() }
    }

    /// Indexes the runs that the store's index lacks. Lists are incomplete until it has returned.
    pub async fn restore_index(&self) -> Result<(), Failure> {
        let runs = futures::stream::iter(self.0.store.unindexed().await?).map(Ok);
        Ok(runs.try_for_each_concurrent(REINDEXED_AT_ONCE, |run| self.reindex(run)).await?)
    }

    async fn reindex(&self, run: RunId) -> Result<(), StoreError> {
        let mut walk = Walk::new(self.0.store.clone(), run);
        let is_whole = loop {
            match walk.step().await {
                Ok(Some(_)) => {}
                Ok(None) => break true,
                // It is listed as far as it can be read, so that `verify` finds it.
                Err(Stop::Damage(_)) => break false,
                Err(Stop::Store(error)) => return Err(error),
            }
        };
        // Whoever takes up a run works out its next wake-up, and commits that.
        let wake = if is_whole && !walk.state.status().has_ended() { Wake::Now } else { Wake::Never };
        // Checking stops at the head, which must thus lie beyond any damage.
        let head = Head { len: walk.head.len + u64::from(!is_whole), ..walk.head };
        self.0.store.reindex(run, Indexed { head, summary: walk.state.summary(), wake }).await?;
        if wake == Wake::Now {
            self.wake_by(Time::default());
        }
        Ok(())
    }
}
