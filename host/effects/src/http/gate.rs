//! Keeps a fan-out from flooding a server.
//!
//! Invariant: requests to one origin pass in the order of their arrival, from all runs together,
//! under the limits that hold at that moment.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    pin::Pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use plane_graph::{
    Failure,
    grants::{Origin, Scope},
};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

/// For a host that no limit names.
pub const DEFAULT_CONCURRENCY: u32 = 16;
const MOST_IDLE_GATES: usize = 1024;

/// If several name one host, the strictest counts.
#[derive(Clone, Debug)]
pub struct HostLimit {
    hosts: Scope,
    concurrency: Option<NonZeroU32>,
    interval: Option<Duration>,
}

impl HostLimit {
    /// `hosts` is `HOST`, `HOST:PORT`, `*.HOST` or `*`. At most `concurrency` requests to each
    /// await a reply at once, and they start at least `interval` apart.
    pub fn new(hosts: &str, concurrency: Option<NonZeroU32>, interval: Option<Duration>) -> Result<Self, Failure> {
        let typed = Scope::parse(hosts)?;
        if !typed.is_whole_hosts() {
            let message = format!("`{hosts}` names methods or a path, but a limit is for a whole host");
            return Err(Failure::invalid(message).hint("write `HOST` or `HOST:PORT`"));
        }
        let on_any_port = Scope::parse(&format!("{}:*", hosts.trim().trim_end_matches('/')));
        Ok(Self { hosts: on_any_port.unwrap_or(typed), concurrency, interval })
    }
}

#[derive(Default)]
struct Gate {
    /// When the last request passed. Whoever holds it is first in line.
    line: tokio::sync::Mutex<Option<Instant>>,
    in_flight: Mutex<u32>,
    released: Notify,
}

/// A place among the requests in flight.
pub(crate) struct Pass {
    gate: Arc<Gate>,
    _shared: Option<SharedPass>,
}

type SharedPass = Box<dyn Send + Sync>;
/// Waits for a place among the requests of all processes to an origin, given its concurrency and interval.
pub type SharedGate = Box<
    dyn Fn(String, Option<u64>, Duration) -> Pin<Box<dyn Future<Output = Option<SharedPass>> + Send>> + Send + Sync,
>;

impl Drop for Pass {
    fn drop(&mut self) {
        *self.gate.in_flight.lock() -= 1;
        self.gate.released.notify_one();
    }
}

pub(crate) struct Gates {
    limits: watch::Sender<Vec<HostLimit>>,
    gates: Mutex<HashMap<Origin, Arc<Gate>>>,
    pub shared: OnceLock<SharedGate>,
}

impl Gates {
    pub fn new(limits: Vec<HostLimit>) -> Self {
        Self { limits: watch::Sender::new(limits), gates: Mutex::default(), shared: OnceLock::new() }
    }

    pub fn set_limits(&self, limits: Vec<HostLimit>) {
        self.limits.send_replace(limits);
    }

    pub(super) async fn enter(&self, origin: &Origin) -> Pass {
        self.enter_or(origin, DEFAULT_CONCURRENCY).await
    }

    /// `usual` is how many may be in flight if no limit says.
    pub(super) async fn enter_or(&self, origin: &Origin, usual: u32) -> Pass {
        let gate = self.gate(origin);
        let mut last = gate.line.lock().await;
        let mut limits = self.limits.subscribe();
        loop {
            let (concurrency, interval) = limits_of(&limits.borrow_and_update(), origin);
            let pause = last.map_or(Duration::ZERO, |last| interval.saturating_sub(last.elapsed()));
            if pause.is_zero() && *gate.in_flight.lock() < concurrency.map_or(usual, NonZeroU32::get) {
                break;
            }
            tokio::select! {
                () = tokio::time::sleep(pause), if !pause.is_zero() => {}
                () = gate.released.notified() => {}
                _ = limits.changed() => {}
            }
        }
        let (concurrency, interval) = limits_of(&limits.borrow(), origin);
        let _shared = match self.shared.get().filter(|_| concurrency.is_some() || !interval.is_zero()) {
            Some(enter) => enter(origin.to_string(), concurrency.map(|most| most.get().into()), interval).await,
            None => None,
        };
        *last = Some(Instant::now());
        *gate.in_flight.lock() += 1;
        Pass { gate: gate.clone(), _shared }
    }

    fn gate(&self, origin: &Origin) -> Arc<Gate> {
        let mut gates = self.gates.lock();
        if gates.len() >= MOST_IDLE_GATES && gates.len() == gates.capacity() {
            let limits = self.limits.borrow();
            gates.retain(|origin, gate| {
                let is_pacing = |last: Instant| last.elapsed() < limits_of(&limits, origin).1;
                Arc::strong_count(gate) > 1 || gate.line.try_lock().is_ok_and(|last| last.is_some_and(is_pacing))
            });
        }
        gates.entry(origin.clone()).or_default().clone()
    }
}

fn limits_of(limits: &[HostLimit], origin: &Origin) -> (Option<NonZeroU32>, Duration) {
    let naming = || limits.iter().filter(|limit| limit.hosts.reaches(origin));
    let concurrency = naming().filter_map(|limit| limit.concurrency).min();
    let interval = naming().filter_map(|limit| limit.interval).max();
    (concurrency, interval.unwrap_or_default())
}
