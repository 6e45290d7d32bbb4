//! Copies the runs of a store that nobody is using into a shared one.
//!
//! Invariant: batches are copied byte for byte, so every hash holds. The runs wait on queues that
//! nobody serves until the last is whole, so a transfer that is cut short has started none of them,
//! and can be made again.

use std::sync::Arc;

use futures::future::try_join_all;
use plane_graph::{
    Digest, Failure, RunId, Seq, Time,
    chain::{self, Batch, Sealed},
    event::{Kind, Payload, Settings},
    value::{decode, encode},
};
use plane_store::{Backend, Birth, Commit, DEFAULT_QUEUE, Fence, Fleet, Placement, RunQuery, Wake};
use rustc_hash::FxHashSet;

use super::queue_for;
use crate::{History, Log, feed::Standing, log::damaged, run::Letter};

const RUNS_AT_ONCE: usize = 64;

pub struct Transfer<'a> {
    from: Arc<dyn Backend>,
    to: &'a dyn Backend,
    fleet: &'a dyn Fleet,
    /// Oldest first.
    runs: Vec<RunId>,
    plugins: tokio::sync::Mutex<FxHashSet<Digest>>,
}

/// A run of which some batches are still to be copied.
struct Moving {
    next: Seq,
    len: Seq,
    /// All of its last commit but the batch.
    last: Commit,
}

impl<'a> Transfer<'a> {
    /// Changes nothing. Fails if the shared store has another run under the id of one of them.
    pub async fn plan(from: Arc<dyn Backend>, to: &'a dyn Backend) -> Result<Self, Failure> {
        let fleet = to.fleet().ok_or_else(|| Failure::invalid("runs move only to a shared store"))?;
        let rows = from.runs(&RunQuery { include_cleared: true, ..RunQuery::default() }).await?;
        for rows in rows.chunks(RUNS_AT_ONCE) {
            try_join_all(rows.iter().map(async |row| {
                let (ours, theirs) = (from.batches(row.id, 0, 0).await?, to.batches(row.id, 0, 0).await?);
                if theirs.first().is_none_or(|theirs| ours.first().is_some_and(|ours| ours.head == theirs.head)) {
                    return Ok(());
                }
                Err(Failure::error(format!("both stores have a run {}, as they were given the same key", row.id))
                    .hint(format!("nothing was moved; remove one of them with `plane purge {}`", row.id)))
            }))
            .await?;
        }
        Ok(Self { from, to, fleet, runs: rows.iter().rev().map(|row| row.id).collect(), plugins: Default::default() })
    }

    fn parked(&self, queue: &str) -> String {
        format!("moving {} {queue}", self.fleet.member().machine)
    }

    /// Gives how many runs there were.
    pub async fn carry_out(&self) -> Result<usize, Failure> {
        for runs in self.runs.chunks(RUNS_AT_ONCE) {
            let mut left =
                Vec::from_iter(try_join_all(runs.iter().map(|&run| self.prepare(run))).await?.into_iter().flatten());
            while !left.is_empty() {
                // Made first and then committed in order, so that the list of runs keeps its order.
                let commits = try_join_all(left.iter_mut().map(|moving| self.next_commit(moving))).await?;
                try_join_all(commits.into_iter().map(|commit| self.to.commit(commit))).await?;
                left.retain(|moving| moving.next < moving.len);
            }
        }
        for run in self.from.frontier(Time::default()).await?.due {
            if self.from.indexed(run).await?.is_none() {
                self.copy_unstarted(run).await?;
            }
        }
        self.fleet.strip_queues(&self.parked("")).await?;
        Ok(self.runs.len())
    }

    /// None if an earlier transfer has copied all of it.
    async fn prepare(&self, run: RunId) -> Result<Option<Moving>, Failure> {
        let indexed = self.from.indexed(run).await?.ok_or_else(|| damaged(run, "it is not in the list"))?;
        let (fence, next) = match self.to.indexed(run).await? {
            Some(copied) if copied.head.len >= indexed.head.len => return Ok(None),
            Some(copied) => (self.to.claim(run).await?.fence, copied.head.len),
            None => (Fence::NEW, 0),
        };
        let History { state, log } = History::read(Arc::new(Log::new(self.from.clone(), run))).await?;
        let settings: Settings = log.kept(state.settings).await?.unwrap_or_default();
        let queue = queue_for(&settings.grants, &state.launch.labels, &self.fleet.member().machine);
        let standing = Some(encode(&Standing::of(&state, indexed.wake != Wake::Now)));
        let placement = Placement { release: true, queue: Some(self.parked(queue)), standing, births: Vec::new() };
        let outbox = self.letters(run).await?;
        let last =
            Commit { fence, outbox, wake: indexed.wake, summary: indexed.summary, placement, ..Commit::empty(run) };
        Ok(Some(Moving { next, len: indexed.head.len, last }))
    }

    async fn letters(&self, run: RunId) -> Result<Vec<(RunId, bytes::Bytes)>, Failure> {
        Ok(self.from.inbox(run).await?.into_iter().map(|letter| (run, letter.body)).collect())
    }

    async fn next_commit(&self, moving: &mut Moving) -> Result<Commit, Failure> {
        let run = moving.last.run;
        let batch = self.from.batches(run, moving.next, 0).await?.into_iter().next();
        let (sealed, pins) = self.with_contents(run, batch.ok_or_else(|| damaged(run, "its log ends early"))?).await?;
        moving.next = sealed.batch.head.len;
        let mut commit = Commit { sealed: Some(sealed), pins, ..moving.last.clone() };
        if moving.next < moving.len {
            (commit.outbox, commit.placement.release, commit.placement.standing) = (Vec::new(), false, None);
        }
        Ok(commit)
    }

    /// The batch with its chunks, and the plugins that it pins, which are copied.
    async fn with_contents(&self, run: RunId, batch: Batch) -> Result<(Sealed, Vec<Digest>), Failure> {
        let (mut digests, mut pins) = (FxHashSet::default(), Vec::new());
        for event in chain::open(&batch).map_err(|damage| damaged(run, damage))? {
            if let Payload::Chunked { len, tree } = event.value {
                let (lists, leaves) = self.from.tree(len, tree).await?;
                digests.extend(lists.into_iter().chain(leaves));
            }
            if let Kind::Pinned(pin) = event.kind {
                self.copy_plugin(pin.digest).await?;
                pins.push(pin.digest);
            }
        }
        let digests = Vec::from_iter(digests);
        let chunks = if digests.is_empty() { Vec::new() } else { self.from.chunks(&digests).await? };
        Ok((Sealed { batch, chunks: digests.into_iter().zip(chunks).collect() }, pins))
    }

    pub async fn copy_plugin(&self, digest: Digest) -> Result<(), Failure> {
        let mut copied = self.plugins.lock().await;
        if copied.insert(digest)
            && let Some(wasm) = self.from.plugin(digest).await?
        {
            self.to.put_plugin(digest, wasm).await?;
        }
        Ok(())
    }

    /// A run that is there only as letters to it.
    async fn copy_unstarted(&self, run: RunId) -> Result<(), Failure> {
        if self.to.indexed(run).await?.is_some() || !self.to.inbox(run).await?.is_empty() {
            return Ok(());
        }
        let (outbox, mut queue) = (self.letters(run).await?, self.parked(DEFAULT_QUEUE));
        for (_, body) in &outbox {
            if let Ok(Letter::Start(new, _)) = decode(body) {
                queue = self.parked(queue_for(&new.settings.grants, &new.labels, &self.fleet.member().machine));
            }
        }
        let placement = Placement { births: vec![Birth { run, queue, rounds: 0 }], ..Placement::default() };
        Ok(self.to.commit(Commit { outbox, placement, ..Commit::empty(run) }).await?)
    }
}
