//! A node's clock.
//!
//! Invariant: each reading follows from the record. The clock moves to the time of each answer,
//! and a reading is recorded only when real time has left it noticeably behind.

use std::time::Duration;

use plane_graph::{
    Time,
    call::Reply,
    event::{CallKind, Kind},
};

use super::{Answered, Caller, Mode};

const NOTICEABLE: Duration = Duration::from_millis(10);
/// Readings between two recorded times go up by a microsecond each, but a loop that only reads the
/// clock must not run ahead of real time.
const MOST_DERIVED: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(super) struct NodeClock {
    recorded: Time,
    shown: Time,
    /// Readings since the last wait, start or effect.
    reads: u64,
}

impl NodeClock {
    pub fn new(start: Time) -> Self {
        Self { recorded: start, shown: start, reads: 0 }
    }

    pub fn now(&self) -> Time {
        self.shown
    }

    pub fn move_to(&mut self, time: Time) {
        self.recorded = self.recorded.max(time);
        self.shown = self.shown.max(time);
    }

    pub fn restart_count(&mut self) {
        self.reads = 0;
    }
}

impl Caller {
    pub(super) async fn read_clock(&mut self) -> Answered {
        self.clock.reads += 1;
        if let Some(call) = self.recorded_reading(self.clock.reads) {
            self.clock.move_to(self.run.log.event(call).await?.time);
        } else if self.mode == Mode::Live
            && self.cursor.is_at_end()
            && self.run.engine.0.clock.now().since(self.clock.recorded) > NOTICEABLE
        {
            self.go_live(0).await?;
            let mut run = self.run.lock();
            run.note(self.node, Kind::Called(CallKind::Clock(self.clock.reads)));
            self.clock.move_to(run.state.last_event_at);
        } else if self.clock.shown.since(self.clock.recorded) < MOST_DERIVED {
            self.clock.shown.0 = self.clock.shown.0.saturating_add(1);
        }
        Ok(Reply::Time(self.clock.shown))
    }
}
