//! Limits and budgets. Like grants, they only narrow on the way from the operator to a node.

use std::time::Duration;

use bytesize::{ByteSize, GIB, MIB};
use serde::{Deserialize, Serialize};

use crate::{Failure, FailureKind, text::suggest, usage::Money};

/// A limit that `--max-NAME` sets, or `NAME=VALUE` in a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Memory,
    Compute,
    EffectTime,
    Output,
    Value,
    Tmp,
    Nodes,
    Disk,
    Record,
    Tokens,
    Cost,
}

#[derive(Clone, Copy)]
enum Unit {
    Bytes,
    Millis,
    Count,
    Money,
}

impl Limit {
    /// In the order in which [`Limits`] stores them.
    pub const ALL: [Self; 11] = [
        Self::Memory,
        Self::Compute,
        Self::EffectTime,
        Self::Output,
        Self::Value,
        Self::Tmp,
        Self::Nodes,
        Self::Disk,
        Self::Record,
        Self::Tokens,
        Self::Cost,
    ];

    /// Name, unit, default and meaning.
    fn facts(self) -> (&'static str, Unit, u64, &'static str) {
        match self {
            Self::Memory => ("memory", Unit::Bytes, GIB, "memory for one node"),
            Self::Compute => ("compute", Unit::Millis, 600_000, "computing time for one node"),
            Self::EffectTime => ("effect-time", Unit::Millis, 300_000, "time for one effect"),
            Self::Output => ("output", Unit::Bytes, 256 * MIB, "text that one node prints or logs"),
            Self::Value => ("value", Unit::Bytes, 128 * MIB, "size of one input, result or request"),
            Self::Tmp => ("tmp", Unit::Bytes, 256 * MIB, "size of one node's /tmp"),
            Self::Nodes => ("nodes", Unit::Count, 2_000_000, "nodes in a run"),
            Self::Disk => ("disk", Unit::Bytes, 4 * GIB, "bytes that a run writes to files"),
            Self::Record => ("record", Unit::Bytes, 8 * GIB, "bytes that a run records"),
            Self::Tokens => ("tokens", Unit::Count, 20_000_000, "tokens that a run's model calls use"),
            Self::Cost => ("cost", Unit::Money, 100 * Money::UNIT, "cost of a run's model calls"),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().0
    }

    pub fn meaning(self) -> &'static str {
        self.facts().3
    }

    pub fn named(name: &str) -> Result<Self, Failure> {
        Self::ALL
            .into_iter()
            .find(|limit| limit.name() == name)
            .ok_or_else(|| Failure::unknown("limit", name, Self::ALL.map(Self::name)))
    }

    /// Reads an amount such as `256MiB`, `30s` or `1000`.
    pub fn parse(self, text: &str) -> Result<u64, Failure> {
        let text = text.trim();
        let unreadable = |example: &str| {
            Failure::invalid(format!("`{text}` is not an amount of {}", self.meaning()))
                .hint(format!("write it like `{example}`"))
        };
        match self.facts().1 {
            Unit::Bytes => text.parse::<ByteSize>().map(|size| size.0).map_err(|_| unreadable("256MiB")),
            Unit::Millis => parse_duration(text).map(|span| span.as_millis().try_into().unwrap_or(u64::MAX)),
            Unit::Count => text.replace('_', "").parse().map_err(|_| unreadable("1000")),
            Unit::Money => text.parse().map(|Money(amount)| amount),
        }
    }

    pub fn show(self, amount: u64) -> String {
        match self.facts().1 {
            Unit::Bytes => ByteSize(amount).display().iec().to_string(),
            Unit::Millis => humantime::format_duration(Duration::from_millis(amount)).to_string(),
            Unit::Count => amount.to_string(),
            Unit::Money => Money(amount).to_string(),
        }
    }

    pub fn exceeded(self, amount: u64) -> Failure {
        let message = format!("over the `{}` limit: {} is at most {}", self.name(), self.meaning(), self.show(amount));
        Failure::new(FailureKind::Limit, message).hint(format!("raise it with `--max-{}`", self.name()))
    }
}

/// Reads a span such as `30s`, `1h 30m` or `2days`.
pub fn parse_duration(text: &str) -> Result<Duration, Failure> {
    const UNITS: [&str; 12] = ["ms", "s", "sec", "seconds", "m", "min", "minutes", "h", "hours", "d", "days", "weeks"];
    // To `humantime` a capital M is a month, but whoever types `5M` may well mean minutes.
    let unclear = text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M");
    let hint = match humantime::parse_duration(&text.trim().to_lowercase()) {
        _ if unclear => "write `m` for minutes or `months` for months".into(),
        Ok(span) => return Ok(span),
        Err(humantime::DurationError::UnknownUnit { unit, .. }) if !unit.is_empty() => suggest(&unit, UNITS),
        Err(_) => "write a number and a unit, such as `30s`, `5m` or `2h`".into(),
    };
    Err(Failure::invalid(format!("`{text}` is not a duration")).hint(hint))
}

/// An amount for every [`Limit`]: bytes, milliseconds, a count or [`Money`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub struct Limits([u64; Limit::ALL.len()]);

impl Default for Limits {
    fn default() -> Self {
        Self(Limit::ALL.map(|limit| limit.facts().2))
    }
}

/// A limit that a record does not know yet has its default.
impl From<Vec<u64>> for Limits {
    fn from(amounts: Vec<u64>) -> Self {
        let mut limits = Self::default();
        limits.0.iter_mut().zip(amounts).for_each(|(slot, amount)| *slot = amount);
        limits
    }
}

impl From<Limits> for Vec<u64> {
    fn from(limits: Limits) -> Self {
        limits.0.into()
    }
}

impl Limits {
    pub const NONE: Self = Self([u64::MAX; Limit::ALL.len()]);

    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    pub fn time(&self, limit: Limit) -> Duration {
        Duration::from_millis(self.get(limit))
    }

    pub fn set(&mut self, limit: Limit, amount: u64) {
        self.0[limit as usize] = amount;
    }

    pub fn check(&self, limit: Limit, used: u64) -> Result<(), Failure> {
        if used > self.get(limit) { Err(limit.exceeded(self.get(limit))) } else { Ok(()) }
    }

    /// These limits with each `NAME=VALUE` in place of the present amount.
    pub fn with(mut self, settings: &[String]) -> Result<Self, Failure> {
        for setting in settings {
            let (name, amount) = setting.split_once('=').ok_or_else(|| {
                Failure::invalid(format!("`{setting}` is not a limit")).hint("write it like `memory=64MiB`")
            })?;
            let limit = Limit::named(name.trim())?;
            self.set(limit, limit.parse(amount)?);
        }
        Ok(self)
    }

    #[must_use]
    pub fn min(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].min(other.0[index])))
    }
}
