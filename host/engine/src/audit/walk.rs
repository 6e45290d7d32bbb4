//! Reads a log against its hashes.

use std::sync::Arc;

use plane_graph::{
    Digest, Failure, RunId, Seq,
    chain::{self, Batch, Damage, Head},
    event::Event,
    fold::RunState,
};
use plane_store::{Records, StoreError};

use crate::log::damaged;

pub(super) const PAGE_BYTES: usize = 128 << 10;

/// Reads a log from its start, checking each event against the chain and folding it.
pub struct Walk {
    store: Arc<dyn Records>,
    run: RunId,
    pub state: RunState,
    /// The end of the last batch that has been checked.
    pub head: Head,
    batches: std::vec::IntoIter<Batch>,
    events: std::vec::IntoIter<(Event, Digest)>,
}

/// Why a log cannot be read any further.
pub(super) enum Stop {
    Damage(Damage),
    Store(StoreError),
}

impl Stop {
    pub fn at(seq: Seq, why: impl Into<String>) -> Self {
        Self::Damage(Damage { seq, why: why.into() })
    }

    /// For an error met while reading the event at `seq`.
    pub fn reading(seq: Seq) -> impl Fn(StoreError) -> Self {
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

    /// Hands it the log's first batches, which it then need not read.
    pub(crate) fn primed(self, batches: Vec<Batch>) -> Self {
        Self { batches: batches.into_iter(), ..self }
    }

    /// The next event with its hash. It has been applied to [`Self::state`].
    pub async fn next(&mut self) -> Result<Option<(Event, Digest)>, Failure> {
        self.step().await.map_err(|stop| match stop {
            Stop::Damage(damage) => damaged(self.run, damage),
            Stop::Store(error) => error.into(),
        })
    }

    pub(super) async fn step(&mut self) -> Result<Option<(Event, Digest)>, Stop> {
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
