//! Limits the rate of one caller's requests.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use plane_graph::{Failure, FailureKind};

use super::ApiError;

/// A caller who has been quiet may send this long's worth at once.
const BURST: Duration = Duration::from_secs(2);

/// The time by which the requests so far would have been sent, had they kept to the rate.
#[derive(Debug, Default)]
pub(crate) struct Allowance(Mutex<Option<Instant>>);

impl Allowance {
    pub fn spend(&self, rate: u32) -> Result<(), ApiError> {
        if self.spend_at(rate, Instant::now()) {
            return Ok(());
        }
        let failure = Failure::new(FailureKind::Limit, format!("that is more than {rate} requests a second"));
        Err(ApiError::new(429, failure.hint("slow down, or have the operator raise `server.rate` in config.toml")))
    }

    pub fn is_spent(&self, rate: u32) -> bool {
        self.0.lock().is_some_and(|due| due + Duration::from_secs(1) / rate > Instant::now() + BURST)
    }

    fn spend_at(&self, rate: u32, now: Instant) -> bool {
        let mut due = self.0.lock();
        let next = due.map_or(now, |due| due.max(now)) + Duration::from_secs(1) / rate;
        let is_allowed = next <= now + BURST;
        if is_allowed {
            *due = Some(next);
        }
        is_allowed
    }
}

#[test]
fn a_burst_is_allowed_and_then_the_rate() {
    let (allowance, start) = (Allowance::default(), Instant::now());
    let allowed = |ms| (0..100).filter(|_| allowance.spend_at(10, start + Duration::from_millis(ms))).count();
    assert_eq!([allowed(0), allowed(50), allowed(500), allowed(60_000)], [20, 0, 5, 20]);
}
