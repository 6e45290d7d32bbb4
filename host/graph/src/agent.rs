//! Calls to remote agents that speak A2A. Guests send and get these as JSON.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Blob, text::shorten};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AgentCall {
    Card { url: String },
    Send(Box<AgentMessage>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AgentReply {
    Card(Value),
    Answer(Box<AgentAnswer>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentMessage {
    pub url: String,
    pub text: String,
    pub data: Option<Value>,
    /// Those of an earlier answer, to go on with its task or its conversation.
    pub task: Option<String>,
    pub context: Option<String>,
}

/// An agent that fails, rejects or cancels its task gives a failure instead.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentAnswer {
    /// `text` is a question, and the task goes on with a message that names it.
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

impl AgentCall {
    pub fn url(&self) -> &str {
        match self {
            Self::Card { url } => url,
            Self::Send(message) => &message.url,
        }
    }

    pub fn describe(&self) -> String {
        let verb = if matches!(self, Self::Card { .. }) { "read the card of" } else { "send a message to" };
        format!("{verb} the agent {}", shorten(self.url(), 200))
    }
}

impl AgentReply {
    /// For a message in doubt that a person says has been dealt with.
    pub fn assumed(result: &Blob) -> Self {
        Self::Answer(Box::new(AgentAnswer { text: String::from_utf8_lossy(result).into(), ..AgentAnswer::default() }))
    }
}
