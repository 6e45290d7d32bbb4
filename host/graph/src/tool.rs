//! Calls to the tools of MCP servers. Guests send and get these as JSON.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Blob, text::shorten};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolCall {
    /// The tools that the node has been granted, of one server or of all.
    List { server: Option<String> },
    /// `tool` is `SERVER/TOOL`.
    Use { tool: String, arguments: Value },
    /// Goes on with a use whose server has asked something. Only the sandbox makes this and the next.
    Answer(Box<ToolAnswers>),
    /// Gives up the use that is held open under this [`Thread::Open`].
    Withdraw(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolReply {
    Listed(Vec<Tool>),
    Used(ToolResult),
    Asks(Inquiry),
    Withdrawn,
}

/// What a server wants to know from a person before it gives a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inquiry {
    pub questions: Vec<Question>,
    pub thread: Thread,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The server's name for it.
    pub key: String,
    pub prompt: String,
    /// A JSON Schema.
    pub form: Value,
    /// The person is to visit a page, which takes the answer itself.
    pub is_visit: bool,
}

/// How answers find their way back into a use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Thread {
    /// The server holds the call open, for as long as its connection lasts.
    Open(u64),
    /// The call is made again, with this state of the server's.
    State(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolAnswers {
    pub tool: String,
    pub arguments: Value,
    pub inquiry: Inquiry,
    /// One for each question. None if it was rejected.
    pub answers: Vec<Option<Value>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tool {
    /// `SERVER/TOOL`.
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolResult {
    /// The text parts of `content`, a line each.
    pub text: String,
    /// As MCP has them.
    pub content: Vec<Value>,
    pub structured: Option<Value>,
    /// The tool ran and failed, and `text` says why.
    pub is_error: bool,
}

impl ToolCall {
    pub fn describe(&self) -> String {
        match self {
            Self::List { server: None } => "list tools".into(),
            Self::List { server: Some(server) } => format!("list the tools of {}", shorten(server, 200)),
            Self::Use { tool, .. } => format!("use the tool {}", shorten(tool, 200)),
            Self::Answer(answers) => format!("answer the tool {}", shorten(&answers.tool, 200)),
            Self::Withdraw(_) => "stop waiting for a tool".into(),
        }
    }

    /// What goes to the tool, for whoever approves or compares it.
    pub fn details(&self) -> Option<String> {
        match self {
            Self::Use { arguments, .. } => Some(arguments.to_string()),
            Self::Answer(it) => Some(format!("{} with {}", it.arguments, Value::from(it.answers.clone()))),
            Self::List { .. } | Self::Withdraw(_) => None,
        }
    }
}

impl ToolReply {
    /// All of it that does not differ from run to run. It holds a server's text.
    pub fn describe(&self) -> String {
        match self {
            Self::Listed(tools) => Vec::from_iter(tools.iter().map(|tool| tool.name.as_str())).join(" "),
            Self::Used(result) => {
                let said = match &result.structured {
                    _ if !result.text.is_empty() => result.text.clone(),
                    Some(structured) => structured.to_string(),
                    None => Value::from(result.content.clone()).to_string(),
                };
                if result.is_error { format!("error: {said}") } else { said }
            }
            Self::Asks(inquiry) => Vec::from_iter(inquiry.questions.iter().map(|it| it.prompt.as_str())).join("; "),
            Self::Withdrawn => "ok".into(),
        }
    }

    /// For a call in doubt that a person says has happened.
    pub fn assumed(result: &Blob) -> Self {
        let (text, structured) = (String::from_utf8_lossy(result).into(), serde_json::from_slice(result).ok());
        Self::Used(ToolResult { text, structured, ..ToolResult::default() })
    }
}
