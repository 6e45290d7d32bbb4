//! When a cron line is due in a time zone.
//!
//! Invariant: a line that names its hours and minutes is due once for each on every day that it
//! matches, however the clocks change: at the end of a gap, and on the first pass of a repeat.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use plane_graph::{
    Failure, Time,
    text::{shorten, suggest},
};

const NICKNAMES: [&str; 5] = ["@hourly", "@daily", "@weekly", "@monthly", "@yearly"];
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// Each field's name, range and words. A line of five fields leaves out the first.
const FIELDS: [(&str, &str, &[&str]); 6] = [
    ("second", "0 to 59", &[]),
    ("minute", "0 to 59", &[]),
    ("hour", "0 to 23", &[]),
    ("day of the month", "1 to 31", &[]),
    ("month", "1 to 12", &MONTHS),
    ("day of the week", "0 to 7", &WEEKDAYS),
];

#[derive(Clone, Debug)]
pub struct Calendar {
    cron: Cron,
    zone: TimeZone,
}

impl Calendar {
    pub fn new(line: &str, zone: &str) -> Result<Self, Failure> {
        let zone = TimeZone::get(zone.trim()).map_err(|_| {
            let known: Vec<_> = jiff::tz::db().available().collect();
            Failure::unknown("time zone", zone, known.iter().map(|name| name.as_str()))
        })?;
        let cron = parse(line).filter(|_| line.split_whitespace().count() <= FIELDS.len());
        let cron = cron.ok_or_else(|| explain(line).context(format_args!("cron line `{}`", shorten(line, 80))))?;
        Ok(Self { cron, zone })
    }

    /// The name of this machine's time zone.
    pub fn local_zone() -> Result<String, Failure> {
        let name = TimeZone::try_system().ok().and_then(|zone| zone.iana_name().map(String::from));
        name.ok_or_else(|| {
            Failure::invalid("this machine's time zone has no name").hint("give one, such as `--tz Europe/London`")
        })
    }

    pub fn next_after(&self, time: Time) -> Option<Time> {
        self.cron.find_next_occurrence(&self.zoned(time)?, false).ok().and_then(instant)
    }

    /// The last time that it was due, up to and including `time`.
    pub fn latest_by(&self, time: Time) -> Option<Time> {
        self.cron.find_previous_occurrence(&self.zoned(time)?, true).ok().and_then(instant)
    }

    /// `time` as the clocks in the zone show it, with their offset.
    pub fn show(&self, time: Time) -> String {
        self.zoned(time).map_or_else(|| time.to_string(), |zoned| zoned.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string())
    }

    /// To the whole second, which is as fine as a cron line goes.
    fn zoned(&self, time: Time) -> Option<ZonedDateTime> {
        let timestamp = Timestamp::from_second((time.0 / 1_000_000).try_into().ok()?).ok()?;
        Some(timestamp.to_zoned_datetime(self.zone.clone()))
    }
}

fn instant(zoned: ZonedDateTime) -> Option<Time> {
    zoned.timestamp().as_microsecond().try_into().ok().map(Time)
}

fn parse(line: &str) -> Option<Cron> {
    CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(line).ok()
}

/// Finds the field that is wrong by trying each among wildcards.
fn explain(line: &str) -> Failure {
    let typed: Vec<&str> = line.split_whitespace().collect();
    if line.trim_start().starts_with('@') {
        return Failure::invalid("there is no such nickname").hint(suggest(line.trim(), NICKNAMES));
    }
    let shape = "write minute, hour, day of the month, month and day of the week, such as `30 2 * * mon-fri`";
    if !matches!(typed.len(), 5 | 6) {
        return Failure::invalid(format!("it needs 5 fields, and has {}", typed.len())).hint(shape);
    }
    let first = FIELDS.len() - typed.len();
    for (index, text) in (first..).zip(typed) {
        let mut alone = ["*"; FIELDS.len()];
        alone[index] = text;
        if parse(&alone.join(" ")).is_some() {
            continue;
        }
        let (name, range, words) = FIELDS[index];
        let mut typed_words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        let hint = match typed_words.find(|word| !words.contains(&word.to_lowercase().as_str())) {
            Some(word) if !words.is_empty() => suggest(word, words.iter().copied()),
            _ => format!("write `*`, a number from {range}, a list `1,2`, a range `1-5` or a step `*/2`"),
        };
        return Failure::invalid(format!("`{}` is not valid as the {name}", shorten(text, 40))).hint(hint);
    }
    Failure::invalid("its fields do not go together").hint(shape)
}
