//! What a plugin's `describe` export says about it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Description {
    /// Empty for a plain command, which takes the name of its file.
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
    pub nodes: Vec<NodeType>,
    /// The node type that runs when none is named.
    pub entry: Option<String>,
    /// The grants that the plugin asks for, written as in a step. If it lists any, it gets no others.
    pub grants: Option<Vec<String>>,
    /// Default configuration, which the operator's overrides.
    pub config: Option<Value>,
    /// Set by the host: a `wasi:cli` command or a preview 1 module, with the one node type `main`.
    pub command: bool,
    /// Set by the host: the interfaces that the plugin imports.
    pub imports: Vec<String>,
    /// Set by the host: what the manifest of its pack says of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pack: Option<crate::pack::Terms>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct NodeType {
    pub name: String,
    pub description: Option<String>,
    /// A JSON Schema. Without one, any JSON is accepted.
    pub input: Option<Value>,
    pub output: Option<Value>,
    /// The messages that it receives.
    pub commands: Vec<CommandType>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct CommandType {
    pub name: String,
    pub description: Option<String>,
    pub input: Option<Value>,
}

impl Description {
    pub const COMMAND_NODE: &str = "main";

    pub fn node(&self, name: &str) -> Option<&NodeType> {
        self.nodes.iter().find(|node| node.name == name)
    }
}
