//! Remote agents that speak A2A, as far as `--allow-agent` grants them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Result, bindings::agents, input::encode, service::read};

/// What the agent says of itself.
pub fn card(url: &str) -> Result<Value> {
    read(agents::card(url))
}

/// Hands over a task, and waits until the agent answers or asks.
pub fn send(url: &str, text: impl Into<String>) -> Result<Answer> {
    message(url, text).send()
}

/// A message, to be given options and then sent.
pub fn message(url: &str, text: impl Into<String>) -> Message {
    Message { url: url.into(), text: text.into(), data: None, task: None, context: None }
}

#[derive(Clone, Debug, Serialize)]
#[must_use = "a message does nothing until `.send()`"]
pub struct Message {
    url: String,
    text: String,
    data: Option<Value>,
    task: Option<String>,
    context: Option<String>,
}

impl Message {
    pub fn data(self, data: impl Into<Value>) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    /// Goes on with the conversation of an earlier answer and, if that asked, with its task.
    pub fn after(self, earlier: &Answer) -> Self {
        self.within(earlier.task.clone().filter(|_| earlier.asks), earlier.context.clone())
    }

    /// As [`Self::after`], by the ids.
    pub fn within(self, task: Option<String>, context: Option<String>) -> Self {
        Self { task, context, ..self }
    }

    /// Waits until the agent answers or asks. One that fails, rejects or cancels its task gives a failure.
    pub fn send(self) -> Result<Answer> {
        read(agents::send(&encode(&self)?))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Answer {
    /// `text` is a question. [`Message::after`] answers it.
    pub asks: bool,
    /// The text parts, a line each.
    pub text: String,
    /// The data parts.
    pub data: Vec<Value>,
    /// As A2A has them.
    pub artifacts: Vec<Value>,
    pub task: Option<String>,
    pub context: Option<String>,
}
