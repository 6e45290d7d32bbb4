//! The tools of the operator's MCP servers, as far as `--allow-tool` grants them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Failure, FailureKind, Result,
    bindings::tools,
    input::{decode, encode},
    service::{convert, read},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Tool {
    /// `SERVER/TOOL`.
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Output {
    /// The text parts of `content`, a line each.
    pub text: String,
    /// As MCP has them.
    pub content: Vec<Value>,
    pub structured: Option<Value>,
}

impl Output {
    /// The structured result, or else the text as JSON.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        const WHAT: &str = "the tool's result";
        self.structured.as_ref().map_or_else(|| decode(&self.text, WHAT), |value| convert(value, WHAT))
    }
}

/// Every tool that the node has been granted.
pub fn list() -> Result<Vec<Tool>> {
    read(tools::granted(None))
}

/// As [`list`], for one server.
pub fn list_of(server: &str) -> Result<Vec<Tool>> {
    read(tools::granted(Some(server)))
}

/// Calls `SERVER/TOOL`. If the tool reports an error, that is a failure with its result as the data.
pub fn call(tool: &str, arguments: impl Serialize) -> Result<Output> {
    let result: Value = read(tools::call(tool, &encode(&arguments)?))?;
    let output: Output = convert(&result, "the host's reply")?;
    if result["is_error"] == true {
        let message = format!("the tool `{tool}` failed: {}", output.text);
        return Err(Failure::untraced(FailureKind::Error, message).with_data(result));
    }
    Ok(output)
}
