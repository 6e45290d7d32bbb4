//! The keys `concurrency` and `rate`, which hosts and node types share.

use std::{num::NonZeroU32, time::Duration};

use plane_graph::{Failure, limits::parse_duration};

use super::document::Entry;

const LONGEST_INTERVAL: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub concurrency: Option<NonZeroU32>,
    /// The least time from one start to the next.
    pub interval: Option<Duration>,
}

impl Pace {
    pub const KEYS: [&str; 2] = ["concurrency", "rate"];

    /// Takes in `entry`, or gives false if it is about something else.
    pub fn read(&mut self, entry: &Entry) -> Result<bool, Failure> {
        match entry.name {
            "concurrency" => self.concurrency = Some(entry.read(parse_count)?),
            "rate" => self.interval = Some(entry.read(parse_rate)?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

pub fn parse_count(text: &str) -> Result<NonZeroU32, Failure> {
    text.trim().parse().map_err(|_| {
        Failure::invalid(format!("`{text}` is not a count")).hint("write a whole number from 1, or leave the key out")
    })
}

/// Reads `10/s`, `600/min` or `1/5s`, and gives the time between starts.
fn parse_rate(text: &str) -> Result<Duration, Failure> {
    let unusable = |why: &str| Failure::invalid(format!("`{text}` {why}")).hint("write `10/s`, `600/min` or `1/5s`");
    let (count, span) = text.split_once('/').ok_or_else(|| unusable("is not a rate"))?;
    let span = span.trim();
    let one = if span.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
    let count =
        count.trim().parse::<NonZeroU32>().map_err(|_| unusable("does not start with a whole number from 1"))?;
    match parse_duration(&format!("{one}{span}"))? / count.get() {
        Duration::ZERO => Err(unusable("leaves no time between starts")),
        interval if interval > LONGEST_INTERVAL => Err(unusable("is less than one a year")),
        interval => Ok(interval),
    }
}
