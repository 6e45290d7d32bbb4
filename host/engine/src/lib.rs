//! Schedules nodes, records their calls and replays them.
//!
//! Invariant: nothing leaves the host, be it an effect, a result or an acknowledgement, until every
//! event before it is on disk. Checked by the crash simulation in this crate's tests.
//!
//! The engine knows its surroundings only as the traits in [`Parts`], so that it runs alike on
//! wasmtime and SQLite and on closures, a fake world and a simulated clock.

mod a2ui;
mod audit;
mod clock;
mod feed;
mod fleet;
mod frontier;
mod history;
mod log;
mod operate;
mod original;
mod outline;
mod plugins;
mod pool;
mod replay;
mod run;
mod session;
mod start;
mod streams;
mod trace;
mod watched;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

pub use audit::{Auditor, Checked, Choice, Erasure, Flaw, Manifest, Touched, Trust, Verified, Walk, hold_restored};
pub use clock::{Clock, SystemClock};
pub use feed::{Follower, Outcome, Until, Update};
pub use fleet::{MACHINE_MARK, QUEUE_LABEL, Transfer, are_local, queue_for};
pub use history::History;
pub use log::Log;
pub use operate::{
    Cancelled, Delivery, ForkPoint, Forked, Moved, NewFork, PendingId, Resolution, Resume, Retry, Upgraded,
};
pub use original::KeptExports;
pub use outline::Outline;
use parking_lot::Mutex;
use plane_graph::{
    RunId,
    seam::{Sandbox, World},
};
use plane_store::Store;
pub use plugins::{InstalledPacks, LoadedPlugin};
pub use pool::Throttle;
pub use replay::{Difference, Replayed};
use rustc_hash::FxHashMap;
pub use start::{NewRun, Started};
pub use streams::Tokens;
use tokio::sync::{RwLock, watch};
pub use trace::{SpanId, TraceContext};
pub use watched::Watched;

pub struct Parts {
    pub store: Arc<dyn Store>,
    pub sandbox: Arc<dyn Sandbox>,
    pub world: Arc<dyn World>,
    pub clock: Arc<dyn Clock>,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// How many sandboxes may exist at once.
    pub slots: usize,
    /// How long a cancelled node has to clean up.
    pub grace: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { slots: 1024, grace: Duration::from_secs(10) }
    }
}

/// A cheap handle. It must be made and used inside a tokio runtime.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

type Observer = Box<dyn Fn(RunId, Result<&plane_graph::fold::Summary, &plane_graph::Failure>) + Send + Sync>;

struct Shared {
    store: Arc<dyn Store>,
    sandbox: Arc<dyn Sandbox>,
    world: Arc<dyn World>,
    clock: Arc<dyn Clock>,
    grace: Duration,
    pool: Arc<pool::Pool>,
    plugins: plugins::Cache,
    audit: audit::Audit,
    crew: fleet::Crew,
    packs: std::sync::OnceLock<Box<dyn InstalledPacks>>,
    exports: std::sync::OnceLock<Box<dyn KeptExports>>,
    /// The runs that are loaded or followed.
    feeds: Mutex<FxHashMap<RunId, Weak<feed::Feed>>>,
    activity: watch::Sender<frontier::Activity>,
    /// Each write holds it shared from its intent to its answer, and shutting down takes it whole.
    writing: Arc<RwLock<()>>,
    observer: std::sync::OnceLock<Observer>,
}

impl Engine {
    /// Does nothing with stored runs until [`Self::recover`] or a request names one.
    pub fn new(parts: Parts, options: Options) -> Self {
        let Parts { store, sandbox, world, clock } = parts;
        Self(Arc::new(Shared {
            pool: pool::Pool::start(options.slots, store.clone()),
            store,
            sandbox,
            world,
            clock,
            grace: options.grace,
            crew: fleet::Crew::default(),
            plugins: plugins::Cache::default(),
            packs: Default::default(),
            exports: Default::default(),
            audit: audit::Audit::default(),
            feeds: Mutex::default(),
            activity: watch::Sender::default(),
            writing: Arc::default(),
            observer: std::sync::OnceLock::new(),
        }))
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    /// Has `observer` told of each commit that adds events, and of each stall, before any follower is.
    pub fn observe(&self, observer: Observer) {
        _ = self.0.observer.set(observer);
    }

    /// Replaces the limits on node types. A node takes the first that matches it.
    pub fn set_throttles(&self, throttles: Vec<Throttle>) {
        self.0.pool.set_throttles(throttles);
    }
}
