//! Shares a fixed number of sandboxes among all runs.
//!
//! Invariant: a waiting node can always be evicted, so no depth or width deadlocks the pool. It is
//! first left waiting for many times what replaying it would cost, so replay stays a small share of
//! its time and a long parent never goes quadratic. Checked by `a_long_parent_stays_linear`.
//!
//! Only a sandbox with a *seat* may wait, and there are fewer seats than slots, so waiting parents
//! always leave room for children. A node is replayed only once it has a seat, so not in vain.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use plane_store::{Pass, Store};
use slab::Slab;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, sleep_until},
};

/// How many times its cost of replay a node waits before it is evicted for another's sake.
const PATIENCE_WHEN_CROWDED: u32 = 20;
/// The same when nobody needs its room, up to [`LONGEST_IDLE`].
const PATIENCE_WHEN_IDLE: u32 = 1000;
const LONGEST_IDLE: Duration = Duration::from_secs(30);
const SWEEP_EVERY: Duration = Duration::from_millis(25);
const CROWDED_SWEEP_EVERY: Duration = Duration::from_millis(1);

/// An operator's limit on a node type, across all runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Throttle {
    /// None for any plugin.
    pub plugin: Option<String>,
    /// None for all of a plugin's nodes together.
    pub node: Option<String>,
    /// How many may hold a sandbox at once.
    pub concurrency: Option<usize>,
    /// The least time from one's start to the next's.
    pub interval: Option<Duration>,
}

pub(crate) struct Gate {
    throttle: Throttle,
    places: Arc<Semaphore>,
    last_start: tokio::sync::Mutex<Option<Instant>>,
}

/// Reaches the task that runs a node.
#[derive(Default)]
pub(crate) struct Signal {
    /// Something that the node may be waiting for has changed.
    pub changed: Notify,
    pub kill: Notify,
    evict: AtomicBool,
    seat: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Signal {
    pub fn for_slot(slot: &mut Slot) -> Self {
        Self { seat: slot.seat.take().into(), ..Self::default() }
    }

    pub fn take_eviction(&self) -> bool {
        self.evict.swap(false, Ordering::Relaxed)
    }
}

/// The right to one sandbox.
pub(crate) struct Slot {
    sandbox: Option<OwnedSemaphorePermit>,
    _place: Option<OwnedSemaphorePermit>,
    _pass: Option<Pass>,
    seat: Option<OwnedSemaphorePermit>,
}

impl Slot {
    /// For a node that is still at work without its sandbox, and so keeps its place under a throttle.
    pub fn vacate(&mut self, signal: &Signal) {
        (self.sandbox, *signal.seat.lock()) = (None, None);
    }
}

/// What a node needs, beside a slot, before it can run.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    pub gate: Option<Arc<Gate>>,
    pub seat: bool,
}

impl PartialEq for Needs {
    fn eq(&self, other: &Self) -> bool {
        self.seat == other.seat && self.gate.as_ref().map(Arc::as_ptr) == other.gate.as_ref().map(Arc::as_ptr)
    }
}

pub(crate) struct Pool {
    size: usize,
    /// In a fleet, it holds the throttles of all members together.
    store: Arc<dyn Store>,
    slots: Arc<Semaphore>,
    seats: Arc<Semaphore>,
    gates: Mutex<Vec<Arc<Gate>>>,
    warm: Mutex<WarmSet>,
    sweep: Arc<Notify>,
    /// A sandbox has ended, and its memory is free.
    pub released: Notify,
}

#[derive(Default)]
struct WarmSet {
    waiters: Slab<Waiter>,
    sweeping: bool,
}

struct Waiter {
    signal: Arc<Signal>,
    since: Instant,
    cost: Duration,
}

/// A waiting node's entry among those that can be evicted.
pub(crate) struct Warm<'a>(&'a Pool, usize);

impl Drop for Warm<'_> {
    fn drop(&mut self) {
        self.0.warm.lock().waiters.remove(self.1);
    }
}

/// How long a node that costs this much to replay is kept while nobody needs its room.
pub(crate) fn idle_patience(cost: Duration) -> Duration {
    (cost * PATIENCE_WHEN_IDLE).min(LONGEST_IDLE).max(cost * PATIENCE_WHEN_CROWDED)
}

/// The same while others need its room.
pub(crate) fn crowded_patience(cost: Duration) -> Duration {
    cost * PATIENCE_WHEN_CROWDED
}

impl Pool {
    pub fn start(size: usize, store: Arc<dyn Store>) -> Arc<Self> {
        let pool = Arc::new(Self {
            size,
            store,
            slots: Arc::new(Semaphore::new(size)),
            seats: Arc::new(Semaphore::new((size * 3 / 4).max(1))),
            gates: Mutex::default(),
            warm: Mutex::default(),
            sweep: Arc::default(),
            released: Notify::new(),
        });
        tokio::spawn(sweep(Arc::downgrade(&pool), pool.sweep.clone()));
        pool
    }

    pub fn set_throttles(&self, throttles: Vec<Throttle>) {
        let mut gates = self.gates.lock();
        let gate_for = |throttle: Throttle| {
            gates.iter().find(|gate| gate.throttle == throttle).cloned().unwrap_or_else(|| {
                let places = throttle.concurrency.unwrap_or(usize::MAX).clamp(1, Semaphore::MAX_PERMITS);
                Arc::new(Gate { throttle, places: Arc::new(Semaphore::new(places)), last_start: None.into() })
            })
        };
        *gates = throttles.into_iter().map(gate_for).collect();
    }

    pub fn gate(&self, plugin: &str, node: &str) -> Option<Arc<Gate>> {
        let fits = |wanted: &Option<String>, name: &str| wanted.as_deref().is_none_or(|wanted| wanted == name);
        let gates = self.gates.lock();
        gates.iter().find(|gate| fits(&gate.throttle.plugin, plugin) && fits(&gate.throttle.node, node)).cloned()
    }

    pub fn free_slots(&self) -> usize {
        self.slots.available_permits()
    }

    /// How many nodes one run may have at work, as things stand.
    pub fn share(&self) -> usize {
        let free = self.free_slots();
        free.saturating_sub(self.size / 4).max(free / 32)
    }

    /// Whether so many sandboxes exist that their memory matters more than a replay.
    pub fn is_busy(&self) -> bool {
        self.size - self.free_slots() > self.size / 8
    }

    /// Whether more than one fan-out's share is taken.
    pub fn is_half_full(&self) -> bool {
        self.free_slots() * 2 < self.size
    }

    pub fn try_slot(&self, needs: &Needs) -> Option<Slot> {
        let seat = match needs {
            Needs { gate: Some(_), .. } => return None,
            Needs { seat: true, .. } => Some(self.seats.clone().try_acquire_owned().ok()?),
            Needs { seat: false, .. } => None,
        };
        Some(Slot { sandbox: Some(self.slots.clone().try_acquire_owned().ok()?), _place: None, _pass: None, seat })
    }

    /// Whether the node may keep its sandbox while it waits.
    pub fn try_seat(&self, signal: &Signal) -> bool {
        let mut seat = signal.seat.lock();
        *seat = seat.take().or_else(|| self.seats.clone().try_acquire_owned().ok());
        seat.is_some()
    }

    /// Waits in line for a slot.
    pub async fn slot(&self, needs: &Needs) -> Slot {
        let (mut place, mut pass, mut last_start) = (None, None, None);
        if let Some(gate) = &needs.gate {
            place = Some(acquire(&gate.places).await);
            let last = last_start.insert(gate.last_start.lock().await);
            if let (Some(last), Some(interval)) = (**last, gate.throttle.interval) {
                sleep_until(last + interval).await;
            }
            if let Some(fleet) = self.store.fleet() {
                let Throttle { plugin, node, concurrency, interval } = &gate.throttle;
                let name = format!("node {} {}", plugin.as_deref().unwrap_or("*"), node.as_deref().unwrap_or("*"));
                pass =
                    Some(fleet.enter(&name, concurrency.map(|most| most as u64), interval.unwrap_or_default()).await);
            }
        }
        let seat = if needs.seat { Some(self.acquire_evicting(&self.seats).await) } else { None };
        let sandbox = self.acquire_evicting(&self.slots).await;
        if let Some(mut last_start) = last_start {
            *last_start = Some(Instant::now());
        }
        Slot { sandbox: Some(sandbox), _place: place, _pass: pass, seat }
    }

    /// Evicts waiting nodes if they are what fills the pool.
    async fn acquire_evicting(&self, room: &Arc<Semaphore>) -> OwnedSemaphorePermit {
        let mut permit = std::pin::pin!(acquire(room));
        loop {
            let crowded = self.warm.lock().waiters.len() * 2 >= self.size;
            tokio::select! {
                biased;
                permit = &mut permit => return permit,
                () = sleep(if crowded { CROWDED_SWEEP_EVERY } else { SWEEP_EVERY }) => if crowded { self.make_room() },
            }
        }
    }

    /// Evicts every waiting node that is cheap to replay for how long it has waited.
    pub fn make_room(&self) {
        self.evict(crowded_patience);
    }

    pub fn keep_warm(&self, signal: &Arc<Signal>, cost: Duration) -> Warm<'_> {
        let mut warm = self.warm.lock();
        if !std::mem::replace(&mut warm.sweeping, true) {
            self.sweep.notify_one();
        }
        Warm(self, warm.waiters.insert(Waiter { signal: signal.clone(), since: Instant::now(), cost }))
    }

    fn evict(&self, patience: impl Fn(Duration) -> Duration) {
        let now = Instant::now();
        for (_, waiter) in &self.warm.lock().waiters {
            if now - waiter.since >= patience(waiter.cost) {
                waiter.signal.evict.store(true, Ordering::Relaxed);
                waiter.signal.changed.notify_one();
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.sweep.notify_one();
    }
}

async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("the pool's semaphores are never closed")
}

/// Evicts idle nodes. It sleeps while there are none, so that waiting runs use no CPU.
async fn sweep(pool: Weak<Pool>, wanted: Arc<Notify>) {
    loop {
        wanted.notified().await;
        loop {
            sleep(SWEEP_EVERY).await;
            let Some(pool) = pool.upgrade() else { return };
            pool.evict(idle_patience);
            let mut warm = pool.warm.lock();
            if warm.waiters.is_empty() {
                warm.sweeping = false;
                break;
            }
        }
    }
}
