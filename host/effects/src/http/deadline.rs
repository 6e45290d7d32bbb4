//! Bounds the time of an effect.

use std::time::Duration;

use plane_graph::{Failure, FailureKind, limits::Limit};
use tokio::time::{Instant, timeout_at};

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub at: Instant,
    span_ms: u64,
    /// The guest set it, rather than the limit `effect-time`.
    is_guests: bool,
}

impl Deadline {
    /// The end of an effect that starts now.
    pub fn after(limit_ms: u64) -> Self {
        const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        Self { at: Instant::now() + Duration::from_millis(limit_ms).min(NEVER), span_ms: limit_ms, is_guests: false }
    }

    /// This deadline, or the end of the guest's `timeout_ms` from now if that comes first.
    pub fn or_after(self, timeout_ms: Option<u64>) -> Self {
        let guests = timeout_ms.map(|span_ms| Self { is_guests: true, ..Self::after(span_ms) });
        guests.filter(|guests| guests.at < self.at).unwrap_or(self)
    }

    pub async fn bound<T>(self, work: impl Future<Output = T>) -> Result<T, Failure> {
        timeout_at(self.at, work).await.map_err(|_| self.failure())
    }

    pub fn failure(self) -> Failure {
        if self.is_guests {
            return Failure::new(
                FailureKind::Timeout,
                format!("timed out after {}", Limit::EffectTime.show(self.span_ms)),
            );
        }
        Failure { kind: FailureKind::Timeout, ..Limit::EffectTime.exceeded(self.span_ms) }
    }
}
