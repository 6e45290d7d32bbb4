//! Reads a run's events and their values by sequence number.
//!
//! Invariant: an event that is not yet on disk is in the tail. Everything else here is a bounded
//! cache, so that a run's memory does not grow with its values.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{
    Failure, Json, RunId, Seq, chain,
    event::{Event, Payload},
    value::decode,
};
use plane_store::{Records, StoreError};
use serde::de::DeserializeOwned;

/// How much of what is on disk stays in the tail. Most results are read right after they are made.
const TAIL_EVENTS: usize = 4096;
const TAIL_BYTES: u64 = 2 << 20;
const CACHED_BATCHES: usize = 8;
const PAGE_BYTES: usize = 128 << 10;

pub struct Log {
    store: Arc<dyn Records>,
    run: RunId,
    tail: Mutex<Tail>,
    /// The most recently used comes last.
    batches: Mutex<VecDeque<Vec<Arc<Event>>>>,
    /// Siblings want the same batch at the same moment, and only one should read it.
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Tail {
    events: VecDeque<Arc<Event>>,
    bytes: u64,
}

impl Tail {
    fn index(&self, seq: Seq) -> Option<usize> {
        let index = seq.checked_sub(self.events.front()?.seq)? as usize;
        (index < self.events.len()).then_some(index)
    }
}

pub(crate) fn damaged(run: RunId, why: impl std::fmt::Display) -> Failure {
    StoreError::Damaged(format!("run {run}: {why}")).into()
}

/// Marks a failure as one that says what a sound record does not hold.
const LACKING: &str = r#"{"lacking":true}"#;

pub(crate) fn lacking(what: String) -> Failure {
    Failure { data: Some(Json(LACKING.into())), ..Failure::error(what) }
}

pub(crate) fn is_lacking(failure: &Failure) -> bool {
    failure.data.as_ref().is_some_and(|data| data.0 == LACKING)
}

impl Log {
    pub fn new(store: Arc<dyn Records>, run: RunId) -> Self {
        Self { store, run, tail: Mutex::default(), batches: Mutex::default(), fetching: Default::default() }
    }

    pub fn run(&self) -> RunId {
        self.run
    }

    pub fn records(&self) -> &Arc<dyn Records> {
        &self.store
    }

    pub fn walk(&self) -> crate::Walk {
        crate::Walk::new(self.store.clone(), self.run)
    }

    pub async fn event(&self, seq: Seq) -> Result<Arc<Event>, Failure> {
        match self.at_hand(seq) {
            Some(event) => Ok(event),
            None => Box::pin(self.fetch(seq)).await,
        }
    }

    /// Stored events in order from `from`, a bounded number at a time, and none at the log's end.
    pub async fn page(&self, from: Seq) -> Result<Vec<Arc<Event>>, Failure> {
        let mut events = self.read(from, PAGE_BYTES).await?;
        events.retain(|event| event.seq >= from);
        Ok(events)
    }

    /// The value of the event at `seq`.
    pub async fn value<T: DeserializeOwned>(&self, seq: Seq) -> Result<T, Failure> {
        self.value_of(&*self.event(seq).await?).await
    }

    pub async fn value_of<T: DeserializeOwned>(&self, event: &Event) -> Result<T, Failure> {
        let bytes = self.bytes_of(event).await?;
        decode(&bytes).map_err(|error| damaged(self.run, format_args!("event {} is unreadable: {error}", event.seq)))
    }

    /// The value of the event at `seq`, unless it has none or that has been erased.
    pub async fn kept<T: DeserializeOwned>(&self, seq: Seq) -> Result<Option<T>, Failure> {
        self.kept_of(&*self.event(seq).await?).await
    }

    pub async fn kept_of<T: DeserializeOwned>(&self, event: &Event) -> Result<Option<T>, Failure> {
        match event.value {
            Payload::None | Payload::Erased { .. } => Ok(None),
            Payload::Bytes(_) | Payload::Chunked { .. } => self.value_of(event).await.map(Some),
        }
    }

    /// An event's value, still encoded. It is empty if there is none.
    pub async fn bytes_of(&self, event: &Event) -> Result<Bytes, Failure> {
        match &event.value {
            Payload::None => Ok(Bytes::new()),
            Payload::Bytes(bytes) => Ok(bytes.clone()),
            Payload::Chunked { .. } => Ok(self.store.value(&event.value).await?.unwrap_or_default()),
            Payload::Erased { .. } => {
                Err(lacking(format!("the value of event {} of run {} has been erased", event.seq, self.run)))
            }
        }
    }

    fn at_hand(&self, seq: Seq) -> Option<Arc<Event>> {
        {
            let tail = self.tail.lock();
            if let Some(index) = tail.index(seq) {
                return Some(tail.events[index].clone());
            }
        }
        let mut batches = self.batches.lock();
        let position = batches.iter().rposition(|batch| find(batch, seq).is_some())?;
        let batch = batches.remove(position)?;
        let event = find(&batch, seq);
        batches.push_back(batch);
        event
    }

    async fn fetch(&self, seq: Seq) -> Result<Arc<Event>, Failure> {
        // A run with effects has a batch for every few events, and replay reads them in order.
        const READ_AHEAD_BYTES: usize = 8 << 10;
        let _fetching = self.fetching.lock().await;
        if let Some(event) = self.at_hand(seq) {
            return Ok(event);
        }
        let batch = self.read(seq, READ_AHEAD_BYTES).await?;
        let event = find(&batch, seq).ok_or_else(|| damaged(self.run, format_args!("event {seq} is missing")))?;
        let mut batches = self.batches.lock();
        if batches.len() == CACHED_BATCHES {
            batches.pop_front();
        }
        batches.push_back(batch);
        Ok(event)
    }

    async fn read(&self, from: Seq, bytes: usize) -> Result<Vec<Arc<Event>>, Failure> {
        let mut events = Vec::new();
        for batch in self.store.batches(self.run, from, bytes).await? {
            events.extend(chain::open(&batch).map_err(|damage| damaged(self.run, damage))?.into_iter().map(Arc::new));
        }
        Ok(events)
    }

    pub(crate) fn push(&self, event: Arc<Event>) {
        let mut tail = self.tail.lock();
        tail.bytes += event.value.size();
        tail.events.push_back(event);
    }

    /// The events `from..to`, if the tail holds them.
    pub(crate) fn recent(&self, from: Seq, to: Seq) -> Option<Vec<Arc<Event>>> {
        let tail = self.tail.lock();
        let (first, last) = (tail.index(from)?, tail.index(to.checked_sub(1)?)?);
        (first <= last).then(|| tail.events.range(first..=last).cloned().collect())
    }

    /// Lets go of old events, given that the first `durable` are on disk.
    pub(crate) fn trim(&self, durable: Seq) {
        let mut tail = self.tail.lock();
        let mut dropped = Vec::new();
        while (tail.events.len() > TAIL_EVENTS || tail.bytes > TAIL_BYTES)
            && let Some(oldest) = tail.events.pop_front_if(|oldest| oldest.seq < durable)
        {
            tail.bytes -= oldest.value.size();
            dropped.push(oldest);
        }
        // Freeing them would otherwise hold up the run's next append.
        drop(tail);
    }

    /// Forgets everything, including events that never reached the disk.
    pub(crate) fn reset(&self) {
        *self.tail.lock() = Tail::default();
        self.batches.lock().clear();
    }
}

fn find(events: &[Arc<Event>], seq: Seq) -> Option<Arc<Event>> {
    events.get(seq.checked_sub(events.first()?.seq)? as usize).cloned()
}
