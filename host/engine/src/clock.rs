//! The engine's source of wall-clock time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use plane_graph::Time;

/// Sleeping goes through tokio, so a simulated clock follows tokio's paused one.
pub trait Clock: Send + Sync {
    fn now(&self) -> Time;

    /// How long a sleeper goes without looking at the time. Tokio's clock stands still while a laptop
    /// sleeps, and ignores a corrected wall clock.
    fn longest_nap(&self) -> Duration {
        Duration::from_secs(30)
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time::default().after(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

/// Sleeps until `time`, or for ever.
pub(crate) async fn sleep_until(clock: &dyn Clock, time: Option<Time>) {
    let Some(time) = time else { return std::future::pending().await };
    while clock.now() < time {
        tokio::time::sleep(time.since(clock.now()).min(clock.longest_nap())).await;
    }
}
