//! A store in memory that takes time to sync, and can crash at any commit or run full.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{
    Digest, RunId, Seq, Time,
    chain::{Batch, Head},
    event::Event,
    fold::Summary,
};
use plane_store::{
    Claim, Commit, Document, Fence, Frontier, Indexed, Letter, RunQuery, RunRow, Store, StoreError, Wake,
};
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug)]
pub struct Crash {
    /// Counts all commits since the disk was new.
    pub at_commit: u64,
    /// Whether that commit reaches the disk, unacknowledged.
    pub synced: bool,
}

#[derive(Default)]
pub struct Disk(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    runs: BTreeMap<RunId, Stored>,
    chunks: HashMap<Digest, Bytes>,
    plugins: HashMap<Digest, Bytes>,
    letters: u64,
    commits: u64,
    crash: Option<Crash>,
    crashed: Arc<Notify>,
    is_off: bool,
    is_full: bool,
}

#[derive(Default)]
struct Stored {
    fence: Fence,
    batches: Vec<Batch>,
    inbox: Vec<Letter>,
    index: Option<(Summary, Wake)>,
}

impl Stored {
    fn head(&self) -> Head {
        self.batches.last().map(|batch| batch.head).unwrap_or_default()
    }
}

impl Disk {
    pub fn power_on(&self) -> Arc<Notify> {
        let mut contents = self.0.lock();
        (contents.is_off, contents.crashed) = (false, Arc::default());
        contents.crashed.clone()
    }

    pub fn plan(&self, crash: Option<Crash>) {
        self.0.lock().crash = crash;
    }

    pub fn set_full(&self, is_full: bool) {
        self.0.lock().is_full = is_full;
    }

    /// Adds to a log behind the engine's back. The values must be small.
    pub fn extend(&self, run: RunId, events: &[Event]) {
        let mut contents = self.0.lock();
        let run = contents.runs.get_mut(&run).unwrap();
        run.batches.push(plane_graph::chain::seal(run.head(), events).batch);
    }

    pub fn commits(&self) -> u64 {
        self.0.lock().commits
    }

    pub fn summaries(&self) -> Vec<(RunId, Summary)> {
        let contents = self.0.lock();
        let logs = contents.runs.iter().filter(|(_, run)| !run.batches.is_empty());
        logs.filter_map(|(&id, run)| Some((id, run.index.clone()?.0))).collect()
    }

    pub fn print_logs(&self) {
        for (id, run) in &self.0.lock().runs {
            for event in run.batches.iter().flat_map(|batch| plane_graph::chain::open(batch).unwrap()) {
                println!("{id} {:>3} {} {:?} {:?}", event.seq, event.time, event.node, event.kind);
            }
        }
    }

    pub fn runs_with_pending(&self) -> Vec<RunId> {
        self.summaries().into_iter().filter(|(_, summary)| summary.pending > 0).map(|(id, _)| id).collect()
    }
}

impl Contents {
    /// None if the power goes first.
    fn commit(&mut self, commit: Commit) -> Option<Result<(), StoreError>> {
        if self.is_off {
            return None;
        }
        if self.is_full {
            return Some(Err(StoreError::Full));
        }
        let crash = self.crash.take_if(|crash| crash.at_commit == self.commits);
        self.commits += 1;
        let result = if crash.is_none_or(|crash| crash.synced) { self.apply(commit) } else { Ok(()) };
        if crash.is_some() {
            self.is_off = true;
            self.crashed.notify_one();
        }
        (!self.is_off).then_some(result)
    }

    fn apply(&mut self, commit: Commit) -> Result<(), StoreError> {
        let run = self.runs.entry(commit.run).or_default();
        let starts_again = commit.sealed.as_ref().is_some_and(|it| it.batch.first == 0) && !run.batches.is_empty();
        if run.fence != commit.fence || starts_again {
            return Err(StoreError::Fenced);
        }
        if let Some(sealed) = commit.sealed {
            assert_eq!(sealed.batch.first, run.head().len, "a commit must continue the log");
            run.batches.push(sealed.batch);
            self.chunks.extend(sealed.chunks);
        }
        run.inbox.retain(|letter| !commit.consumed.contains(&letter.id));
        run.index = Some((commit.summary, commit.wake));
        for (to, body) in commit.outbox {
            self.letters += 1;
            self.runs.entry(to).or_default().inbox.push(Letter { id: self.letters, body });
        }
        Ok(())
    }
}

fn not_simulated<T>() -> Result<T, StoreError> {
    Err(StoreError::Other("the simulated disk does not do this".into()))
}

#[async_trait]
impl plane_store::Records for Disk {
    async fn batches(&self, run: RunId, from: Seq, bytes: usize) -> Result<Vec<Batch>, StoreError> {
        let contents = self.0.lock();
        let batches = contents.runs.get(&run).map_or(&[][..], |run| &run.batches);
        let mut taken = 0;
        let wanted = batches[batches.partition_point(|batch| batch.head.len <= from)..].iter().take_while(|batch| {
            let has_room = taken < bytes.max(1);
            taken += batch.bytes.len();
            has_room
        });
        Ok(wanted.cloned().collect())
    }

    async fn chunks(&self, digests: &[Digest]) -> Result<Vec<Bytes>, StoreError> {
        let contents = self.0.lock();
        Ok(digests.iter().map(|digest| contents.chunks[digest].clone()).collect())
    }

    async fn plugin(&self, digest: Digest) -> Result<Option<Bytes>, StoreError> {
        Ok(self.0.lock().plugins.get(&digest).cloned())
    }
}

#[async_trait]
impl Store for Disk {
    async fn claim(&self, run: RunId) -> Result<Claim, StoreError> {
        let mut contents = self.0.lock();
        let run = contents.runs.entry(run).or_default();
        run.fence.0 += 1;
        Ok(Claim { fence: run.fence, head: run.head() })
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        super::pause(1).await;
        let result = self.0.lock().commit(commit);
        match result {
            Some(result) => result,
            None => std::future::pending().await,
        }
    }

    async fn inbox(&self, run: RunId) -> Result<Vec<Letter>, StoreError> {
        Ok(self.0.lock().runs.get(&run).map(|run| run.inbox.clone()).unwrap_or_default())
    }

    async fn frontier(&self, now: Time) -> Result<Frontier, StoreError> {
        let mut frontier = Frontier::default();
        for (&id, run) in &self.0.lock().runs {
            match run.index.as_ref().map_or(Wake::Never, |(_, wake)| *wake) {
                _ if !run.inbox.is_empty() => frontier.due.push(id),
                Wake::At(time) if time > now => frontier.next_wake = Some(time.min(frontier.next_wake.unwrap_or(time))),
                Wake::Now | Wake::At(_) => frontier.due.push(id),
                Wake::Never => {}
            }
        }
        Ok(frontier)
    }

    async fn runs(&self, query: &RunQuery) -> Result<Vec<RunRow>, StoreError> {
        let rows = self.summaries().into_iter().map(|(id, summary)| RunRow { id, summary });
        Ok(rows.filter(|row| row.id.to_string().starts_with(query.prefix.as_deref().unwrap_or(""))).collect())
    }

    async fn purge(&self, runs: &[RunId]) -> Result<(), StoreError> {
        self.0.lock().runs.retain(|id, _| !runs.contains(id));
        Ok(())
    }

    async fn put_plugin(&self, digest: Digest, wasm: Bytes) -> Result<(), StoreError> {
        self.0.lock().plugins.insert(digest, wasm);
        Ok(())
    }

    async fn unindexed(&self) -> Result<Vec<RunId>, StoreError> {
        Ok(Vec::new())
    }

    async fn put_document(&self, _: Document) -> Result<(), StoreError> {
        not_simulated()
    }

    async fn delete_document(&self, _: &str, _: &str) -> Result<bool, StoreError> {
        not_simulated()
    }

    async fn documents(&self, _: &str) -> Result<Vec<Document>, StoreError> {
        not_simulated()
    }

    async fn indexed(&self, _: RunId) -> Result<Option<Indexed>, StoreError> {
        not_simulated()
    }

    async fn drop_index(&self) -> Result<(), StoreError> {
        not_simulated()
    }

    async fn reindex(&self, _: RunId, _: Indexed) -> Result<(), StoreError> {
        not_simulated()
    }
}
