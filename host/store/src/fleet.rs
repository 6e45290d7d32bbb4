//! What a store offers when several processes share it.
//!
//! Invariant: a run has one owner at a time. Each process is a *member* with one lease, on the
//! store's clock, for all that it owns. Once it has been dismissed for letting that run out, it can
//! commit to none of those runs.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{RunId, Time, chain::Batch, usage::Charge};
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, watch};

use crate::{Claim, Document, Letter, StoreError};

pub const DEFAULT_QUEUE: &str = "default";

#[async_trait]
pub trait Fleet: Send + Sync {
    /// Tells this store from any other, however it is addressed.
    fn identity(&self) -> u64;

    fn member(&self) -> &Member;

    fn lease(&self) -> watch::Receiver<Lease>;

    /// Any of them may be lost, so whoever relies on them also polls.
    fn notices(&self) -> broadcast::Receiver<Notice>;

    /// Claims at most `most` of the runs that are ready on `queues`, in a fair order.
    async fn claim_ready(&self, queues: &[String], most: usize) -> Result<Haul, StoreError>;

    /// Claims a run, ready or not, unless another member owns it.
    async fn claim_named(&self, run: RunId) -> Result<Sought, StoreError>;

    /// Frees the runs of members whose leases have run out. Gives this member's, each with whether
    /// it has letters.
    async fn survey(&self) -> Result<Vec<(RunId, bool)>, StoreError>;

    /// The [`Placement::standing`] of each of the runs that has one.
    async fn standings(&self, runs: &[RunId]) -> Result<Vec<(RunId, Bytes)>, StoreError>;

    /// Has another member carry out an errand, and gives its reply. None if it left without starting.
    async fn ask(&self, holder: &Holder, errand: Bytes) -> Result<Option<Bytes>, StoreError>;

    /// Takes the errands for this member. Each is given once.
    async fn errands(&self) -> Result<Vec<Letter>, StoreError>;

    async fn reply(&self, errand: u64, reply: Bytes) -> Result<(), StoreError>;

    /// Waits until fewer than `most` passes of the gate are held, by all members together, and the
    /// last was given `interval` ago.
    async fn enter(&self, gate: &str, most: Option<u64>, interval: Duration) -> Pass;

    /// Notes that each of the budgets lies within the next. It waits while the store is away.
    async fn nest(&self, budgets: &Budgets);

    /// Sets `charge` aside from the budgets and all that they lie within, once each has room for it.
    /// If no draw that is under way can make that room, gives what is left of each that lacks it.
    async fn draw(&self, budgets: &Budgets, charge: Charge) -> Result<Arc<dyn Draw>, Vec<Charge>>;

    /// Gives a document another body, unless it has changed or gone. Tells whether it did.
    async fn swap_document(&self, old: &Document, body: Bytes) -> Result<bool, StoreError>;

    /// Moves the runs of each queue whose name starts with `prefix` to the queue that the rest names.
    async fn strip_queues(&self, prefix: &str) -> Result<(), StoreError>;

    /// The members whose leases hold.
    async fn members(&self) -> Result<Vec<MemberRow>, StoreError>;

    /// The queues that have runs ready or on a timer.
    async fn backlog(&self) -> Result<Vec<Backlog>, StoreError>;

    /// Who else owns runs of these queues.
    async fn holders(&self, queues: &[String]) -> Result<Holders, StoreError>;

    /// Gives up the lease for good, so that other members take over at once.
    async fn leave(&self);
}

/// What a process tells the others about itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// The queue of the runs that must stay on its machine, which it always serves.
    pub machine: String,
    /// The other queues that it serves. A process that has any is a worker.
    pub queues: Vec<String>,
    /// It claims no more while it has this many runs at work.
    pub most: usize,
    pub lease: Duration,
}

impl Member {
    pub const USUAL_LEASE: Duration = Duration::from_secs(15);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    /// Changes when the member has been dismissed, and has lost all that it owned.
    pub term: u64,
    /// No other member takes over before this.
    pub until: Instant,
}

/// What a commit means to the rest of a fleet. A store of one process ignores it.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// Lets go of the run. It is ready at once if its wake-up is now, or it has letters.
    pub release: bool,
    /// The run's queue. None leaves it as it is.
    pub queue: Option<String>,
    /// The child runs that its letters start. Any other recipient that does not exist goes on its own queue.
    pub births: Vec<Birth>,
    /// What followers on other members need to know, in a few bytes.
    pub standing: Option<Bytes>,
}

#[derive(Clone, Debug)]
pub struct Birth {
    pub run: RunId,
    pub queue: String,
    /// How many rounds of the queue it sits out, so that siblings take one turn each.
    pub rounds: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// This queue has a run that is ready, or will soon be.
    Ready(String),
    /// A run of this member's has letters.
    Mail(RunId),
    /// A run has come to rest or left it, with this [`Placement::standing`].
    News(RunId, Bytes),
    Errand,
    /// A document of this kind has changed.
    Document(String),
    /// Anything may have happened.
    Missed,
}

#[derive(Debug, Default)]
pub struct Haul {
    pub runs: Vec<Claimed>,
    /// How soon more will be ready, as far as is known.
    pub pause: Option<Duration>,
}

#[derive(Debug)]
pub struct Claimed {
    pub run: RunId,
    pub claim: Claim,
    pub queue: String,
    pub has_letters: bool,
    /// The start of its log.
    pub batches: Vec<Batch>,
}

#[derive(Debug)]
pub enum Sought {
    Claimed(Claimed),
    Held(Holder),
    Absent,
}

/// Another member, which owns a run.
#[derive(Clone, Debug)]
pub struct Holder {
    pub id: u64,
    pub name: String,
}

/// Whether there are members whose leases hold, and members whose leases have run out.
#[derive(Clone, Copy, Debug)]
pub struct Holders {
    pub living: bool,
    pub lapsed: bool,
}

/// A place at a gate, until it is dropped.
pub type Pass = Box<dyn Send + Sync>;

/// Budgets for models, the narrowest first.
#[derive(Clone, Debug)]
pub struct Budgets {
    /// The run that a person started.
    pub family: RunId,
    pub chain: Vec<Budget>,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub run: RunId,
    pub account: u32,
    pub most: Charge,
}

/// What an attempt has set aside. Dropping it gives back all that was not used.
pub trait Draw: Send + Sync {
    fn note_used(&self, used: Charge);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberRow {
    pub member: Member,
    pub joined: Time,
    /// How many runs it owns.
    pub runs: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    pub queue: String,
    pub ready: u64,
    pub timed: u64,
}
