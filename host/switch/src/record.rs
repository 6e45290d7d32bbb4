//! What an import stores, in one shape for every source.

use std::{fmt, ops::AddAssign};

use jiff::Timestamp;
use plane_graph::model::{Role, ToolProposal};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::import::Format;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A hash that identifies something. Its letter keeps redaction from taking it for a card number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(pub u64);

impl Key {
    pub fn of(parts: &[&str]) -> Self {
        parts.iter().fold(Self(0), |key, part| key.then(part.as_bytes()))
    }

    #[must_use]
    pub fn then(self, bytes: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64_with_seed(bytes, self.0))
    }

    #[must_use]
    pub fn and(self, number: u64) -> Self {
        self.then(&number.to_le_bytes())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "k{:016x}", self.0)
    }
}

impl Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digits = <&str>::deserialize(deserializer)?.trim_start_matches('k');
        u64::from_str_radix(digits, 16).map(Self).map_err(serde::de::Error::custom)
    }
}

/// None is unknown, not zero. Input includes the cache, and output includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
}

/// The sum of the parts that are known, if any is.
pub(crate) fn sum(parts: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    parts.into_iter().flatten().reduce(u64::saturating_add)
}

impl Usage {
    pub fn is_known(&self) -> bool {
        self.input_tokens.is_some() && self.output_tokens.is_some()
    }

    pub fn total(&self) -> Option<u64> {
        sum([self.input_tokens, self.output_tokens])
    }

    /// For sources whose input leaves the cache out.
    #[must_use]
    pub(crate) fn with_cache_added(self) -> Self {
        Self { input_tokens: sum([self.input_tokens, self.cache_read_tokens, self.cache_write_tokens]), ..self }
    }

    #[must_use]
    pub(crate) fn with_reasoning_added(self) -> Self {
        Self { output_tokens: sum([self.output_tokens, self.reasoning_tokens]), ..self }
    }

    #[must_use]
    pub(crate) fn less(self, other: Self) -> Self {
        self.combine(other, |own, other| Some(own?.saturating_sub(other.unwrap_or(0))))
    }

    fn combine(self, other: Self, with: fn(Option<u64>, Option<u64>) -> Option<u64>) -> Self {
        Self {
            input_tokens: with(self.input_tokens, other.input_tokens),
            output_tokens: with(self.output_tokens, other.output_tokens),
            cache_read_tokens: with(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens: with(self.cache_write_tokens, other.cache_write_tokens),
            reasoning_tokens: with(self.reasoning_tokens, other.reasoning_tokens),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, |own, other| sum([own, other]));
    }
}

impl From<plane_graph::model::Usage> for Usage {
    fn from(usage: plane_graph::model::Usage) -> Self {
        Self {
            input_tokens: Some(usage.input_tokens),
            output_tokens: Some(usage.output_tokens),
            cache_read_tokens: Some(usage.cache_read_tokens),
            cache_write_tokens: Some(usage.cache_write_tokens),
            reasoning_tokens: Some(usage.reasoning_tokens),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Message {
    pub role: Role,
    #[serde(skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolProposal>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// The application added it in the user's name, so it opens no turn.
    #[serde(skip_serializing_if = "is_default")]
    pub injected: bool,
    /// The kinds of content that it had and that are not kept, such as `image` and `reasoning`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }

    pub fn result(id: impl Into<String>, text: impl Into<String>, is_error: bool) -> Self {
        Self { tool_call_id: Some(id.into()), is_error, ..Self::new(Role::Tool, text) }
    }

    pub(crate) fn opens_turn(&self) -> bool {
        self.role == Role::User && !self.injected
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    Call,
    /// Usage that the source gives only as a sum over calls.
    Totals,
    /// The running of a tool.
    Tool,
    /// Work that the source does not break into calls.
    Task,
}

/// How much of a request a source keeps, from most to least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fidelity {
    #[default]
    Recorded,
    /// Pieced together from a session, without the tools' schemas or the whole system prompt.
    Reconstructed,
    /// Good for finding workflows, and not for replay.
    DiscoveryOnly,
}

/// A line of `calls.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub id: Key,
    pub kind: Kind,
    pub source: Format,
    pub file: String,
    pub position: String,
    pub fidelity: Fidelity,
    pub session: String,
    pub time: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// Calls with the same name are one workflow.
    #[serde(skip_serializing_if = "is_default")]
    pub workflow: Option<String>,
    /// Only suggests a name for the workflow.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// Rounded or estimated, and so kept out of `usage`.
    #[serde(skip_serializing_if = "is_default")]
    pub approximate: Usage,
    /// How many calls without usage of their own these totals account for.
    #[serde(skip_serializing_if = "is_default")]
    pub covers: u64,
    /// In dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub acus: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub latency_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// The names of the tools that it called or ran.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: Vec<String>,
    /// Request parameters, such as `temperature`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub settings: Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub span: Option<Key>,
    pub content: Content,
}

/// Where a record's messages are: at these offsets of `messages/FILE.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    pub file: Key,
    #[serde(skip_serializing_if = "is_default")]
    pub prompt: Option<Stored>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Stored>,
    /// The last message of the request, which leads to the others.
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<Link>,
    #[serde(skip_serializing_if = "is_default")]
    pub reply: Vec<u64>,
}

/// A system prompt, or a list of tools.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub key: Key,
    pub at: u64,
}

/// A stored message, and with it the conversation that it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub at: u64,
    /// Of the whole conversation.
    #[serde(skip)]
    pub key: Key,
    /// The conversation's key at the user's latest message.
    pub turn: Option<Key>,
    /// The model has already spoken in this turn.
    pub underway: bool,
    /// A tool has failed in this turn.
    #[serde(skip_serializing_if = "is_default")]
    pub troubled: bool,
    /// The conversation's size.
    pub bytes: u64,
}

/// A line of a file in `messages/`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Line<T> {
    /// The offset of the message before.
    #[serde(skip_serializing_if = "is_default")]
    pub after: Option<u64>,
    pub value: T,
}

/// What one record adds to [`Totals`].
#[derive(Clone, Copy)]
pub(crate) struct Tally {
    pub kind: Kind,
    pub usage: Usage,
    pub tool_calls: u32,
    pub covers: u32,
}

impl From<&Record> for Tally {
    fn from(record: &Record) -> Self {
        let Record { kind, usage, .. } = *record;
        Self { kind, usage, tool_calls: record.tool_calls.len() as u32, covers: record.covers as u32 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub model_calls: u64,
    pub tool_calls: u64,
    #[serde(flatten)]
    pub usage: Usage,
    /// Calls whose input or output is missing from the sums.
    pub unknown_usage_calls: u64,
    pub tool_executions: u64,
    pub tasks: u64,
    /// Calls that were accounted for before they were added.
    #[serde(skip)]
    credit: u64,
}

impl Totals {
    pub(crate) fn add(&mut self, tally: impl Into<Tally>) {
        let tally = tally.into();
        self.usage += tally.usage;
        match tally.kind {
            Kind::Call => {
                self.model_calls += 1;
                self.tool_calls += u64::from(tally.tool_calls);
                self.unknown_usage_calls += u64::from(!tally.usage.is_known());
            }
            Kind::Totals => self.credit += u64::from(tally.covers),
            Kind::Tool => self.tool_executions += 1,
            Kind::Task => self.tasks += 1,
        }
        let settled = self.credit.min(self.unknown_usage_calls);
        self.credit -= settled;
        self.unknown_usage_calls -= settled;
    }
}
