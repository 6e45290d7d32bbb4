//! Measures how long a guest computes, and makes it share its thread.
//!
//! Invariant: a guest that is not in a call is interrupted at every tick, and the ticker sleeps
//! while there is no such guest.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use plane_graph::limits::{Limit, Limits};
use wasmtime::{Engine, Result, UpdateDeadline};

const TICK: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Activity {
    running: AtomicUsize,
    asleep: AtomicBool,
}

pub struct Ticker {
    activity: Arc<Activity>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: &Engine) -> io::Result<Arc<Self>> {
        let activity = Arc::new(Activity::default());
        let (engine, watched) = (engine.weak(), Arc::downgrade(&activity));
        let tick = move || {
            loop {
                thread::sleep(TICK);
                engine.upgrade()?.increment_epoch();
                let activity = watched.upgrade()?;
                activity.asleep.store(true, SeqCst);
                if activity.running.load(SeqCst) == 0 {
                    thread::park();
                }
                activity.asleep.store(false, SeqCst);
            }
        };
        let thread = thread::Builder::new().name("plane-ticker".into()).spawn::<_, Option<()>>(tick)?;
        Ok(Arc::new(Self { activity, thread: thread.thread().clone() }))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}

/// Stops a guest that has used up its computing time. Where that happens differs from run to run.
#[derive(Debug, thiserror::Error)]
#[error("out of computing time")]
pub struct OutOfTime;

/// One guest's stopwatch.
pub struct Meter {
    ticker: Arc<Ticker>,
    limit: Duration,
    spent: Duration,
    /// Catching up with a record is free.
    charged: bool,
    /// None during a call.
    since: Option<Instant>,
    /// How long the last interruption let others run.
    yielded: Option<Arc<Mutex<Duration>>>,
}

impl Meter {
    pub fn paused(ticker: Arc<Ticker>, limits: &Limits) -> Self {
        let limit = limits.time(Limit::Compute);
        Self { ticker, limit, spent: Duration::ZERO, charged: false, since: None, yielded: None }
    }

    pub fn resume(&mut self, charged: bool) {
        self.charged = charged;
        if self.since.replace(Instant::now()).is_none() {
            let Ticker { activity, thread } = &*self.ticker;
            activity.running.fetch_add(1, SeqCst);
            if activity.asleep.load(SeqCst) && activity.asleep.swap(false, SeqCst) {
                thread.unpark();
            }
        }
    }

    pub fn pause(&mut self) {
        if let Some(since) = self.since.take() {
            let yielded = self.yielded.take().map_or(Duration::ZERO, |yielded| *yielded.lock());
            if self.charged {
                self.spent += since.elapsed().saturating_sub(yielded);
            }
            self.ticker.activity.running.fetch_sub(1, SeqCst);
        }
    }

    /// Decides, at a tick, whether the guest goes on.
    pub fn interrupt(&mut self) -> Result<UpdateDeadline> {
        self.pause();
        if self.spent > self.limit {
            return Err(OutOfTime.into());
        }
        self.resume(self.charged);
        let yielded = self.yielded.insert(Arc::default()).clone();
        let give_way = async move {
            let start = Instant::now();
            tokio::task::yield_now().await;
            *yielded.lock() = start.elapsed();
        };
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(give_way)))
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.pause();
    }
}
