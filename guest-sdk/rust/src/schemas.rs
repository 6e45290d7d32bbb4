//! The host's schemas and its checker, for a node that starts what a model or a person chooses.

use serde::Deserialize;
use serde_json::Value;

use crate::{Failure, NodeType, Result, bindings::schemas, service::read};

/// What its plugin says of a node type.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Described {
    pub name: String,
    pub description: Option<String>,
    /// A JSON Schema. Without one, any JSON fits.
    pub input: Option<Value>,
    pub output: Option<Value>,
}

/// Looks up a node of this plugin, or one that [`named`](crate::named) gives.
pub fn of_node(node: impl NodeType) -> Result<Described> {
    read(schemas::of_node(&node.node().name))
}

/// Fails with the kind `Invalid`, saying where, unless `value` fits the JSON Schema.
pub fn check(schema: &Value, value: &Value) -> Result {
    schemas::check(&schema.to_string(), &value.to_string()).map_err(Failure::lift)
}
