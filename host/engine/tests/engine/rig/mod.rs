//! A machine that can lose power: closures for guests, a fake world and disk, a simulated clock.

mod disk;
mod guest;
mod server;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

pub use disk::{Crash, Disk};
pub use guest::{Ctx, Ended, Guests, step};
use plane_engine::{Clock, Engine, NewRun, Options, Parts, PendingId, Until};
use plane_graph::{
    Failure, RunId, Time,
    event::{PendingKind, Pin},
};
use serde_json::Value;
pub use server::{Behaviour, Server};
use tokio::time::Instant;

pub const HOUR: Duration = Duration::from_secs(3600);

/// What survives a crash.
pub struct Machine {
    pub disk: Arc<Disk>,
    pub server: Arc<Server>,
    pub guests: Arc<Guests>,
    pub options: Options,
    now: Arc<AtomicU64>,
}

struct SimulatedClock {
    booted: (Time, Instant),
    latest: Arc<AtomicU64>,
}

impl Clock for SimulatedClock {
    fn now(&self) -> Time {
        let now = self.booted.0.after(self.booted.1.elapsed());
        self.latest.fetch_max(now.0, Ordering::Relaxed);
        now
    }
}

impl Machine {
    pub fn new(guests: Guests) -> Self {
        let now = Arc::new(AtomicU64::new(1_800_000_000_000_000));
        Self { disk: Arc::default(), server: Arc::default(), guests: guests.into(), options: Options::default(), now }
    }

    /// One life of the process. It dies, unwarned, when `life` returns or the disk's crash comes.
    pub fn boot<T>(&self, life: impl AsyncFnOnce(Host) -> T) -> Option<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let crashed = self.disk.power_on();
        runtime.block_on(async {
            let booted = (Time(self.now.load(Ordering::Relaxed)), Instant::now());
            let clock = Arc::new(SimulatedClock { booted, latest: self.now.clone() });
            let parts = Parts {
                store: self.disk.clone(),
                sandbox: self.guests.clone(),
                world: Arc::new(server::Network(self.server.clone())),
                clock,
            };
            let engine = Engine::new(parts, self.options.clone());
            engine.recover();
            tokio::select! {
                biased;
                () = crashed.notified() => None,
                () = tokio::time::sleep(100 * HOUR) => panic!("the engine hangs"),
                result = life(Host { engine, disk: self.disk.clone() }) => Some(result),
            }
        })
    }

    /// A life that meets no crash before its end.
    pub fn live<T>(&self, life: impl AsyncFnOnce(Host) -> T) -> T {
        self.boot(life).expect("no crash is planned")
    }

    pub fn stay_off(&self, span: Duration) {
        self.now.fetch_add(span.as_micros() as u64, Ordering::Relaxed);
    }
}

/// The engine as an operator uses it.
pub struct Host {
    pub engine: Engine,
    disk: Arc<Disk>,
}

impl Host {
    pub async fn build(&self, name: &str) -> Pin {
        self.engine.add_plugin(name.to_string().into()).await.unwrap().pin("")
    }

    pub async fn new_run(&self, node: &str, input: Value) -> NewRun {
        NewRun {
            plugins: vec![self.build("first").await],
            node: node.into(),
            input: input.into(),
            settings: Default::default(),
            timeout: None,
            key: None,
            id: None,
            labels: Default::default(),
            empty_stdin: false,
            by: "ada".into(),
        }
    }

    pub async fn start(&self, node: &str, input: Value) -> RunId {
        self.engine.start(self.new_run(node, input).await).await.unwrap().run
    }

    pub async fn result(&self, run: RunId) -> Result<Value, Failure> {
        let outcome = self.engine.outcome(run, Until::Ended).await.unwrap();
        outcome.result.unwrap().map(|result| result.parse().unwrap())
    }

    /// Everything that waits for a person, with the request that it is about.
    pub async fn pending(&self) -> Vec<(PendingId, PendingKind, String)> {
        let mut items = Vec::new();
        for run in self.disk.runs_with_pending() {
            let history = self.engine.history(run).await.unwrap();
            for (&call, item) in &history.state.pending {
                let about = match history.log.value(call).await.unwrap() {
                    plane_graph::call::Request::Effect(effect) => effect.describe(),
                    plane_graph::call::Request::Approve { action, .. } => action,
                    plane_graph::call::Request::Ask { prompt, .. } => prompt,
                    other => panic!("{other:?} cannot be pending"),
                };
                items.push((PendingId { run, asked: item.asked }, item.kind, about));
            }
        }
        items
    }

    /// The pending items, once the run can do nothing without a person.
    pub async fn awaited(&self, run: RunId) -> Vec<(PendingId, PendingKind, String)> {
        assert_eq!(self.engine.outcome(run, Until::NeedsPerson).await.unwrap().result, None);
        self.pending().await
    }

    pub async fn assert_replays(&self, run: RunId) {
        assert_eq!(self.engine.replay(run).await.unwrap().differences, []);
    }
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}
