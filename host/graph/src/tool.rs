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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolReply {
    Listed(Vec<Tool>),
    Used(ToolResult),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// `SERVER/TOOL`.
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
        }
    }
}

impl ToolReply {
    /// For a call in doubt that a person says has happened.
    pub fn assumed(result: &Blob) -> Self {
        let (text, structured) = (String::from_utf8_lossy(result).into(), serde_json::from_slice(result).ok());
        Self::Used(ToolResult { text, structured, ..ToolResult::default() })
    }
}
