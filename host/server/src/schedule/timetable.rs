//! Decides what a schedule does at a given time.
//!
//! Invariant: each time at which it is due is dealt with at most once, and only if it is the latest.
//! So no downtime, however long, and no step of the clock, in either direction, gives a burst of runs.

use std::time::Duration;

use plane_graph::{Failure, RunId, Time};
use serde::{Deserialize, Serialize};

use super::Calendar;

/// A start that is later than this counts as missed.
const LATEST_START: Duration = Duration::from_secs(300);

/// What to do when the time has passed with no runtime to see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Missed {
    /// Start one run, however many were missed.
    #[default]
    Once,
    Skip,
}

/// What to do when an earlier run of the schedule has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overlap {
    #[default]
    Skip,
    Allow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Timetable {
    pub cron: String,
    pub zone: String,
    pub missed: Missed,
    pub overlap: Overlap,
}

/// What became of one time at which a schedule was due.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case", tag = "outcome", content = "run")]
pub enum Turn {
    Started(RunId),
    Missed,
    /// This earlier run had not ended.
    Overlapped(RunId),
}

impl Timetable {
    pub fn calendar(&self) -> Result<Calendar, Failure> {
        Calendar::new(&self.cron, &self.zone)
    }

    /// The time to deal with `now`, if all up to `handled` have been dealt with.
    pub fn due(calendar: &Calendar, handled: Time, now: Time) -> Option<Time> {
        let first = calendar.next_after(handled).filter(|&first| first <= now)?;
        Some(calendar.latest_by(now).map_or(first, |latest| latest.max(first)))
    }

    /// `run` is the one for `due`, which is among the `unended` if a crash came just after its start.
    pub fn turn(&self, due: Time, now: Time, run: RunId, unended: &[RunId]) -> Turn {
        match unended.first() {
            _ if unended.contains(&run) => Turn::Started(run),
            _ if self.missed == Missed::Skip && now.since(due) > LATEST_START => Turn::Missed,
            Some(&earlier) if self.overlap == Overlap::Skip => Turn::Overlapped(earlier),
            _ => Turn::Started(run),
        }
    }
}
