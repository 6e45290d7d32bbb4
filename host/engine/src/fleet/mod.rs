//! What an engine does differently when it shares its store with others.
//!
//! Invariant: a run is loaded only by the member that has claimed it, and gets sandboxes only where
//! its queue is served. Any other member may claim it while it rests, to append what a person has
//! decided, and lets go at once.

mod claiming;
mod errands;
mod expand;
mod lease;
mod news;
mod transfer;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
};

pub(crate) use errands::{Errand, Reached};
use parking_lot::Mutex;
use plane_graph::{
    Failure, RunId,
    grants::{Grants, Service},
};
use plane_store::{DEFAULT_QUEUE, Document, Fleet};
use rustc_hash::FxHashSet;
use tokio::sync::Notify;
pub use transfer::Transfer;

use crate::Engine;

/// The label that names a run's queue. Child runs inherit it, as they do every label.
pub const QUEUE_LABEL: &str = "queue";
/// The name of each machine's own queue starts with this.
pub const MACHINE_MARK: char = '@';
/// A document for each key that members seal with.
const SIGNERS: &str = "signer";

/// Whether the grants name things that only one machine has.
pub fn are_local(grants: &Grants) -> bool {
    !grants.files.is_empty() || grants.services.iter().any(|grant| grant.service == Service::Exec)
}

/// The queue of a new run, made on the machine whose queue is `machine`.
pub fn queue_for<'a>(grants: &Grants, labels: &'a BTreeMap<String, String>, machine: &'a str) -> &'a str {
    if are_local(grants) { machine } else { labels.get(QUEUE_LABEL).map_or(DEFAULT_QUEUE, String::as_str) }
}

/// This member's share of the fleet's work.
#[derive(Default)]
pub(crate) struct Crew {
    at_work: AtomicUsize,
    is_draining: AtomicBool,
    /// A run has stopped being at work.
    room: Notify,
    /// A queue may have runs ready.
    ready: Notify,
    /// The store should be asked about whatever notices tell of.
    doubted: Notify,
    followed: Notify,
    expanding: Mutex<FxHashSet<RunId>>,
}

/// Counts a run among those at work.
pub(crate) struct AtWork(Engine);

impl Drop for AtWork {
    fn drop(&mut self) {
        let crew = &self.0.0.crew;
        crew.at_work.fetch_sub(1, Ordering::Relaxed);
        crew.room.notify_one();
    }
}

impl Engine {
    /// None unless the store is shared.
    pub fn fleet(&self) -> Option<&dyn Fleet> {
        self.0.store.fleet()
    }

    /// Whether a run on `queue` gets its sandboxes here.
    pub fn serves(&self, queue: &str) -> bool {
        self.fleet().map(Fleet::member).is_none_or(|member| {
            !self.0.crew.is_draining.load(Ordering::Relaxed)
                && (member.machine == queue || member.queues.iter().any(|own| own == queue))
        })
    }

    pub(crate) fn at_work(&self) -> AtWork {
        self.0.crew.at_work.fetch_add(1, Ordering::Relaxed);
        AtWork(self.clone())
    }

    /// How many more runs it may claim.
    pub(crate) fn room(&self) -> usize {
        let crew = &self.0.crew;
        let most = self.fleet().filter(|_| !crew.is_draining.load(Ordering::Relaxed)).map_or(0, |it| it.member().most);
        most.saturating_sub(crew.at_work.load(Ordering::Relaxed))
    }

    pub(crate) fn stop_claiming(&self) {
        self.0.crew.is_draining.store(true, Ordering::Relaxed);
    }

    /// Tells the other members that this engine's key is one of the fleet's. It comes before any seal.
    pub async fn enrol(&self, key: plane_graph::key::PublicKey) -> Result<(), Failure> {
        let Some(fleet) = self.fleet() else { return Ok(()) };
        let (name, body) = (key.to_string(), fleet.member().name.clone().into());
        Ok(self.0.store.put_document(Document { kind: SIGNERS.into(), name, body, plugins: Vec::new() }).await?)
    }

    /// The keys that the store says are the fleet's.
    pub(crate) async fn enrolled(&self) -> Result<Vec<plane_graph::key::PublicKey>, Failure> {
        let signers = if self.fleet().is_some() { self.0.store.documents(SIGNERS).await? } else { Vec::new() };
        signers.iter().map(|signer| signer.name.parse()).collect()
    }
}
