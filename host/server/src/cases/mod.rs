//! Test cases: an input, stand-ins for the world and for people, and an expected ending.
//!
//! Invariant: a case reaches no network and none of the user's files, and leaves no run behind. It
//! is played on the real engine and sandbox, with a store and a directory of its own.

mod models;
mod people;
mod play;
mod remote;
mod save;
mod saved_files;
mod world;

use std::collections::BTreeMap;

use data_encoding::BASE64;
use plane_graph::{Failure, text::suggest};
pub use play::Stage;
pub use save::SaveCase;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// `docs/testing.md` explains the fields.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    now: Option<jiff::Timestamp>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    config: BTreeMap<String, Value>,
    /// A path that ends in `/` is a directory.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, Content>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    http: Vec<Exchange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    models: Vec<models::Saying>,
    #[serde(skip_serializing_if = "remote::Tools::is_empty")]
    tools: remote::Tools,
    #[serde(skip_serializing_if = "remote::Agents::is_empty")]
    agents: remote::Agents,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    answers: Vec<Answer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<Command>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub result: Option<Value>,
    /// A part of the failure's message.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    written: BTreeMap<String, Content>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exchange {
    /// `METHOD URL`.
    request: String,
    /// If present, the request's body must mean the same.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    body: Option<Content>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    response: Option<Content>,
    /// In place of a response.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// It answers any number of requests, and not just one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    repeat: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    /// A part of the question, or of the action to approve.
    to: String,
    /// If present, an approval must be of exactly these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    params: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    answer: Option<Value>,
    /// False rejects a question too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    approve: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Command {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    body: Option<Value>,
    /// Since the run's start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<jiff::SignedDuration>,
}

/// A string is its own text, `{"base64": "…"}` any bytes, and any other value its JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
struct Content(Value);

impl Content {
    /// JSON is kept as JSON only if writing it again gives the same bytes.
    fn of(bytes: &[u8]) -> Self {
        let json = serde_json::from_slice(bytes).ok().map(Self);
        match (json.filter(|json| json.bytes() == bytes), str::from_utf8(bytes)) {
            (Some(json), _) => json,
            (None, Ok(text)) => Self(text.into()),
            (None, Err(_)) => Self(serde_json::json!({ "base64": BASE64.encode(bytes) })),
        }
    }

    fn bytes(&self) -> Vec<u8> {
        let encoded = self.0.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("base64"));
        match (&self.0, encoded.and_then(|text| BASE64.decode(text.as_str()?.as_bytes()).ok())) {
            (Value::String(text), _) => text.clone().into(),
            (_, Some(bytes)) => bytes,
            (other, None) => other.to_string().into(),
        }
    }

    fn means(&self, bytes: &[u8]) -> bool {
        let (own, json) = (self.bytes(), |bytes| serde_json::from_slice::<Value>(bytes).ok());
        own == bytes || json(&own).zip(json(bytes)).is_some_and(|(own, other)| difference(&own, &other).is_none())
    }
}

/// Tells `null` from a field that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl Case {
    pub fn parse(file: &[u8]) -> Result<Self, Failure> {
        serde_json::from_str(&plane_graph::text::decode(file)?).map_err(|error| {
            let (message, line) = (error.to_string(), error.line());
            let mut names = message.split('`').skip(1).step_by(2);
            match message.starts_with("unknown field").then(|| names.next()).flatten() {
                Some(key) => {
                    Failure::invalid(format!("line {line}: there is no key `{key}`")).hint(suggest(key, names))
                }
                None => Failure::invalid(&message).hint(r#"a case is JSON, like {"input": {}, "result": 1}"#),
            }
        })
    }
}

/// The first place at which two values differ, and what each has there. 1 and 1.0 are the same.
fn difference<'a>(expected: &'a Value, got: &'a Value) -> Option<(String, Option<&'a Value>, Option<&'a Value>)> {
    let within = |place: String, expected: Option<&'a Value>, got: Option<&'a Value>| match expected.zip(got) {
        Some((expected, got)) => difference(expected, got).map(|(rest, expected, got)| (place + &rest, expected, got)),
        None => Some((place, expected, got)),
    };
    match (expected, got) {
        (Value::Object(these), Value::Object(those)) => {
            these.keys().chain(those.keys()).find_map(|key| within(format!(".{key}"), these.get(key), those.get(key)))
        }
        (Value::Array(these), Value::Array(those)) => {
            (0..these.len().max(those.len())).find_map(|at| within(format!("[{at}]"), these.get(at), those.get(at)))
        }
        (Value::Number(this), Value::Number(that))
            if (this.is_f64() || that.is_f64()) && this.as_f64() == that.as_f64() =>
        {
            None
        }
        _ => (expected != got).then_some((String::new(), Some(expected), Some(got))),
    }
}
