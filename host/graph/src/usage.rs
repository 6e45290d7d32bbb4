//! What model calls use and cost.
//!
//! Invariant: an attempt is reserved before it leaves and counts as unknown until it is read, so a
//! crash can lose no spending. Only these two events count, so no replay, retry or fork counts again.

use std::{
    fmt,
    ops::AddAssign,
    str::FromStr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;

use crate::{
    Failure, Json, Seq,
    model::{Embeddings, Usage},
};

/// Billionths of the unit that prices are written in. In JSON it is a number of whole units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
pub struct Money(#[schemars(with = "f64")] pub u64);

impl Money {
    pub const UNIT: u64 = 1_000_000_000;

    pub fn units(self) -> f64 {
        self.0 as f64 / Self::UNIT as f64
    }

    fn of_units(units: f64) -> Self {
        Self((units * Self::UNIT as f64).round() as u64)
    }
}

impl FromStr for Money {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let units = text.trim().trim_start_matches('$').replace('_', "").parse::<f64>().ok();
        units.filter(|units| units.is_finite() && *units >= 0.0).map(Self::of_units).ok_or_else(|| {
            Failure::invalid(format!("`{}` is not an amount of money", text.trim())).hint("write it like `2.50`")
        })
    }
}

/// With at least two decimals, and all that are not zero.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = format!("{:09}", self.0 % Self::UNIT);
        write!(f, "${}.{:0<2}", self.0 / Self::UNIT, decimals.trim_end_matches('0'))
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { self.units().serialize(serializer) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => f64::deserialize(deserializer).map(Self::of_units),
            false => u64::deserialize(deserializer).map(Self),
        }
    }
}

/// For a million tokens of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Price {
    pub input: Money,
    pub output: Money,
    pub cache_read: Money,
    pub cache_write: Money,
}

impl Price {
    pub const TOKENS: u64 = 1_000_000;

    pub fn of(&self, usage: &Usage) -> Money {
        let plain = usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (plain, self.input),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
            (usage.output_tokens, self.output),
        ];
        let each = parts.map(|(tokens, price)| u128::from(tokens) * u128::from(price.0));
        let sum = each.into_iter().fold(0, u128::saturating_add);
        Money(sum.div_ceil(Self::TOKENS.into()).try_into().unwrap_or(u64::MAX))
    }
}

/// What counts against the `tokens` and `cost` budgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub tokens: u64,
    pub cost: Money,
}

impl Charge {
    pub fn of(usage: &Usage, price: Option<Price>) -> Self {
        let tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        Self { tokens, cost: price.unwrap_or_default().of(usage) }
    }

    pub fn replace(&mut self, old: Self, new: Self) {
        self.tokens = self.tokens.saturating_sub(old.tokens).saturating_add(new.tokens);
        self.cost.0 = self.cost.0.saturating_sub(old.cost.0).saturating_add(new.cost.0);
    }
}

/// The most that an attempt may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub call: Seq,
    /// `PROVIDER/MODEL`.
    pub model: SmolStr,
    pub charge: Charge,
}

/// What an attempt did use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The `Reserved` event.
    pub reserved: Seq,
    pub usage: Consumed,
    /// None unless both the usage and the price are known.
    pub cost: Option<Money>,
    /// It takes the reservation's place. For unknown usage it is an estimate.
    pub charge: Charge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Consumed {
    /// The request was not sent, or was turned away.
    #[default]
    Nothing,
    Unknown,
    Known(Usage),
}

/// The value of a `Used` event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remarks {
    /// Why the attempt gave no reply.
    pub failure: Option<String>,
    /// The text that had come when it was cancelled or broke off.
    pub partial: Option<String>,
    /// The usage in the provider's own words.
    pub reported: Option<Json>,
    /// How long plane waits before the next attempt.
    pub pause_ms: Option<u64>,
}

/// A total of model calls. The tokens and the cost are those that are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub calls: u64,
    /// It includes those read from and written to a cache.
    pub input_tokens: u64,
    /// It includes reasoning.
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub reasoning_tokens: u64,
    /// None if no call has both a known usage and a price.
    pub cost: Option<Money>,
    /// Those that are under way, were cut short, or whose provider did not say what they used.
    pub unknown_calls: u64,
    /// Those whose usage is known, and whose model has no price.
    pub unpriced_calls: u64,
}

impl Spend {
    pub(crate) fn unknown() -> Self {
        Self { calls: 1, unknown_calls: 1, ..Self::default() }
    }

    /// Puts `reading` in the place of one unknown call.
    pub(crate) fn settle(&mut self, reading: &Reading) {
        if reading.usage != Consumed::Unknown {
            (self.calls, self.unknown_calls) = (self.calls.saturating_sub(1), self.unknown_calls.saturating_sub(1));
        }
        if let Consumed::Known(usage) = reading.usage {
            *self += Self::of(usage, reading.cost);
        }
    }

    /// Of one call.
    pub fn of(usage: Usage, cost: Option<Money>) -> Self {
        let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens } = usage;
        Self {
            calls: 1,
            input_tokens,
            output_tokens,
            cache_read_tokens,
            cache_write_tokens,
            reasoning_tokens,
            cost,
            unknown_calls: 0,
            unpriced_calls: cost.is_none().into(),
        }
    }

    /// None if there are no calls.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut total = Self::default();
        parts.into_iter().for_each(|part| total += part);
        (total.calls > 0).then_some(total)
    }

    /// Such as `120 in, 40 out`. What is unknown is said to be.
    pub fn tokens_text(&self) -> String {
        let known = format!("{} in, {} out", self.input_tokens, self.output_tokens);
        match self.unknown_calls {
            0 => known,
            unknown if unknown == self.calls => "unknown".into(),
            unknown => format!("{known}, and {unknown} of {} calls unknown", self.calls),
        }
    }

    pub fn cost_text(&self) -> String {
        match (self.cost, self.unknown_calls.saturating_add(self.unpriced_calls)) {
            (Some(cost), 0) => cost.to_string(),
            (Some(cost), _) => format!("at least {cost}"),
            (None, _) => "unknown".into(),
        }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        add(&mut self.calls, more.calls);
        add(&mut self.input_tokens, more.input_tokens);
        add(&mut self.output_tokens, more.output_tokens);
        add(&mut self.cache_read_tokens, more.cache_read_tokens);
        add(&mut self.cache_write_tokens, more.cache_write_tokens);
        add(&mut self.reasoning_tokens, more.reasoning_tokens);
        add(&mut self.unknown_calls, more.unknown_calls);
        add(&mut self.unpriced_calls, more.unpriced_calls);
        if let Some(cost) = more.cost {
            add(&mut self.cost.get_or_insert_default().0, cost.0);
        }
    }
}

/// Such as `160 tokens, $0.0012`.
impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens = self.input_tokens.saturating_add(self.output_tokens);
        match self.unknown_calls {
            0 => write!(f, "{tokens} tokens")?,
            unknown if unknown == self.calls => return f.write_str("unknown usage"),
            _ => write!(f, "at least {tokens} tokens")?,
        }
        if self.cost.is_some() { write!(f, ", {}", self.cost_text()) } else { Ok(()) }
    }
}

/// What an attempt would take, as far as can be told before it is made.
#[derive(Clone, Debug)]
pub struct Quote {
    /// `PROVIDER/MODEL`.
    pub model: SmolStr,
    pub price: Option<Price>,
    /// No tokenizer makes more of the request than this.
    pub most_input: u64,
    pub likely_input: u64,
    /// The engine lowers it to what the budgets leave, before the action is polled.
    pub most_output: u64,
}

/// Where the engine, which holds the budgets and the followers, meets the effects over one model call.
pub struct Meter {
    /// The model that a fork uses in place of the one that the node names.
    pub instead: Option<String>,
    show: Box<dyn Fn(&str) + Send + Sync>,
    dials: Mutex<Dials>,
}

#[derive(Default)]
pub struct Dials {
    /// How many of the model and its fallbacks have been given up on, and the attempts on the present one.
    pub given_up: usize,
    pub attempts: u32,
    /// It has turned down a request that had no key.
    pub wants_key: bool,
    /// Of the first texts, which earlier attempts have paid for.
    pub embedded: Option<Embeddings>,
    /// The rest is about the latest attempt.
    pub quote: Option<Quote>,
    pub consumed: Consumed,
    /// The bytes that it has written beside its text, in tool calls and reasoning.
    pub unshown: u64,
    pub remarks: Remarks,
    /// Present if another attempt is to follow, after this long.
    pub pause: Option<Duration>,
}

impl Meter {
    pub fn new(instead: Option<String>, show: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { instead, show: Box::new(show), dials: Mutex::default() }
    }

    pub fn dials(&self) -> MutexGuard<'_, Dials> {
        self.dials.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Passes on more of the reply's text, which is partial until the attempt succeeds.
    pub fn show(&self, text: &str) {
        if !text.is_empty() {
            self.dials().remarks.partial.get_or_insert_default().push_str(text);
            (self.show)(text);
        }
    }
}
