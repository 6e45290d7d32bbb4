//! Calls to remote agents that speak A2A. Guests send and get these as JSON.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Blob, Digest, text::shorten};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AgentCall {
    Card {
        url: String,
    },
    Send(Box<AgentMessage>),
    /// Waits until a task ends or asks. Only the sandbox makes this and the next.
    Await(Box<AgentTask>),
    Cancel(Box<AgentTask>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AgentReply {
    Card(Value),
    Answer(Box<AgentAnswer>),
    Working(Box<AgentTask>),
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentTask {
    pub url: String,
    pub id: String,
    /// Marks the question that has just been answered, which the task may show for a while yet.
    pub outdated: Option<Digest>,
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
#[serde(default)]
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
            Self::Await(task) | Self::Cancel(task) => &task.url,
        }
    }

    pub fn describe(&self) -> String {
        let verb = match self {
            Self::Card { .. } => "read the card of",
            Self::Send(_) => "send a message to",
            Self::Await(_) => "wait for",
            Self::Cancel(_) => "cancel the task of",
        };
        format!("{verb} the agent {}", shorten(self.url(), 200))
    }

    /// What goes to the agent, for whoever approves or compares it.
    pub fn details(&self) -> Option<String> {
        let Self::Send(message) = self else { return None };
        let data = message.data.iter().map(Value::to_string);
        let task = message.task.iter().map(|task| format!("(in the task {task})"));
        Some(Vec::from_iter([message.text.clone()].into_iter().chain(data).chain(task)).join("\n"))
    }
}

impl AgentReply {
    /// All of it that does not differ from run to run. It holds an agent's text.
    pub fn describe(&self) -> String {
        match self {
            Self::Card(card) => format!("the card of {}", card["name"]),
            Self::Answer(answer) => {
                let data = answer.data.iter().map(|data| format!(" {data}"));
                format!("{}{}{}", if answer.asks { "asks: " } else { "" }, answer.text, String::from_iter(data))
            }
            Self::Working(_) => "it is at work".into(),
            Self::Cancelled => "ok".into(),
        }
    }

    /// For a message in doubt that a person says has been dealt with.
    pub fn assumed(result: &Blob) -> Self {
        Self::Answer(Box::new(AgentAnswer { text: String::from_utf8_lossy(result).into(), ..AgentAnswer::default() }))
    }
}
