//! Runs to put in a store.

use bytes::Bytes;
use plane_graph::{
    Digest, RunId, Time,
    chain::{self, Head},
    event::{Actor, Event, Kind, Payload},
    fold::Summary,
};
use plane_store::{Commit, Fence, RunQuery, Store, Wake};

/// The owner of a run, who keeps track of its head.
#[derive(Clone)]
pub struct Owner {
    pub run: RunId,
    pub fence: Fence,
    pub head: Head,
    pub summary: Summary,
    pub wake: Wake,
}

impl Owner {
    pub fn of(name: impl ToString) -> Self {
        let run = RunId::for_key(&name.to_string());
        Self { run, fence: Fence::NEW, head: Head::default(), summary: Summary::default(), wake: Wake::Never }
    }

    /// The next commit, with one event for each value.
    pub fn next(&mut self, values: &[&[u8]]) -> Commit {
        let event = |(seq, value): (u64, &&[u8])| {
            let value = Payload::Bytes(Bytes::copy_from_slice(value));
            Event { seq, node: None, time: Time(seq), actor: Actor::Host, kind: Kind::Cleared, value }
        };
        let events: Vec<Event> = (self.head.len..).zip(values).map(event).collect();
        let sealed = (!events.is_empty()).then(|| chain::seal(self.head, &events));
        self.head = sealed.as_ref().map_or(self.head, |sealed| sealed.batch.head);
        let Self { run, fence, summary, wake, .. } = self.clone();
        Commit { fence, sealed, wake, summary, ..Commit::empty(run) }
    }

    pub async fn append(&mut self, store: &dyn Store, values: &[&[u8]]) {
        store.commit(self.next(values)).await.unwrap();
    }

    pub async fn values(&self, store: &dyn Store) -> Vec<Bytes> {
        let mut values = Vec::new();
        for batch in store.batches(self.run, 0, usize::MAX).await.unwrap() {
            for event in chain::open(&batch).unwrap() {
                values.push(store.value(&event.value).await.unwrap().unwrap());
            }
        }
        values
    }
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let seed = Digest::default().derive(seed);
    (0..).flat_map(|index| seed.derive(index).0).take(len).collect()
}

pub async fn listed(store: &dyn Store, query: RunQuery) -> Vec<RunId> {
    store.runs(&query).await.unwrap().into_iter().map(|row| row.id).collect()
}
