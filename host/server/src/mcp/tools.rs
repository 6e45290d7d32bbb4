//! Nodes as tools: their names, their schemas, and their results as content.
//!
//! Invariant: a result is taken for content only if its node's schema says so, never by how it looks.

use std::{collections::HashSet, sync::Arc};

use plane_graph::{Failure, Json};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
use serde_json::{Value, json};

use crate::callers::Entry;

/// What clients and model providers take.
const LONGEST_NAME: usize = 60;

/// Gives each node a name that no other has, and that none of `taken` is.
pub(super) fn named<'a>(entries: &'a [Entry], qualified: bool, taken: &[&str]) -> Vec<(String, &'a Entry)> {
    let mut taken: HashSet<String> = taken.iter().map(|&name| name.into()).collect();
    let name = |entry: &'a Entry| {
        let wanted = match entry.node.name.as_str() {
            _ if entry.is_command => entry.offer.clone(),
            node if qualified && node != entry.offer.replace('-', "_") => format!("{}_{node}", entry.offer),
            node => node.into(),
        };
        let allowed = |it: char| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' };
        let stem: String = wanted.chars().map(allowed).take(LONGEST_NAME).collect();
        let mut name = stem.clone();
        for number in 2.. {
            if taken.insert(name.clone()) {
                break;
            }
            name = format!("{stem}_{number}");
        }
        (name, entry)
    };
    entries.iter().map(name).collect()
}

pub(super) fn tool(name: String, entry: &Entry) -> Tool {
    let input = match entry.input_schema() {
        input if is_object(&input) => input,
        input => inside(input_key(entry), &input),
    };
    let output = match Shape::of(entry) {
        Shape::Content | Shape::Unknown => None,
        Shape::Object(schema) => Some(schema.clone()),
        Shape::Other(schema) => Some(inside("result", schema)),
    };
    let mut tool = Tool::new(name, entry.describe(), object(input));
    tool.output_schema = output.map(|schema| Arc::new(object(schema)));
    tool
}

pub(super) fn input(entry: &Entry, arguments: Option<JsonObject>) -> Result<Value, Failure> {
    let (mut arguments, key) = (arguments.unwrap_or_default(), input_key(entry));
    match is_object(&entry.input_schema()) {
        true => Ok(arguments.into()),
        false => arguments.remove(key).ok_or_else(|| Failure::invalid(format!("`{key}` is missing"))),
    }
}

pub(super) fn result(entry: &Entry, result: &Json) -> Result<CallToolResult, Failure> {
    let mut value = result.parse()?;
    let text = value.as_str().map_or_else(|| result.0.clone(), String::from);
    let structured = match Shape::of(entry) {
        Shape::Content => {
            let content = serde_json::from_value(value["content"].take())
                .map_err(|error| Failure::invalid(format!("the node's `content` is not MCP content: {error}")))?;
            return Ok(CallToolResult::success(content));
        }
        Shape::Other(_) => Some(json!({ "result": value })),
        Shape::Object(_) | Shape::Unknown => Some(value).filter(Value::is_object),
    };
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = structured;
    Ok(result)
}

pub(super) fn failed(failure: &Failure) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(crate::callers::explain(failure))])
}

pub(super) fn object(value: Value) -> JsonObject {
    if let Value::Object(object) = value { object } else { JsonObject::new() }
}

/// What a node's schema says of its result.
enum Shape<'a> {
    /// A record whose one field, `content`, is a list of records or of anything.
    Content,
    Object(&'a Value),
    Other(&'a Value),
    Unknown,
}

impl<'a> Shape<'a> {
    fn of(entry: &'a Entry) -> Self {
        let Some(schema) = entry.node.output.as_ref().filter(|it| it.as_object().is_some_and(|it| !it.is_empty()))
        else {
            return Self::Unknown;
        };
        let (fields, content) = (schema["properties"].as_object(), &schema["properties"]["content"]);
        let items = &content["items"];
        let are_blocks = items["type"].is_null()
            || is_object(items) && items.get("properties").is_none_or(|known| known.get("type").is_some());
        match is_object(schema) {
            true if fields.is_some_and(|it| it.len() == 1) && content["type"] == "array" && are_blocks => Self::Content,
            true => Self::Object(schema),
            false => Self::Other(schema),
        }
    }
}

fn is_object(schema: &Value) -> bool {
    schema["type"] == "object"
}

fn input_key(entry: &Entry) -> &'static str {
    if entry.is_command { "args" } else { "input" }
}

/// The schema of an object whose one field, `key`, fits `schema`. MCP's earlier versions take only objects.
fn inside(key: &str, schema: &Value) -> Value {
    let mut moved = schema.clone();
    let mut parts = vec![&mut moved];
    while let Some(part) = parts.pop() {
        match part {
            Value::Array(items) => parts.extend(items),
            Value::Object(fields) => {
                if let Some(Value::String(target)) = fields.get_mut("$ref")
                    && (target == "#" || target.starts_with("#/"))
                {
                    target.insert_str(1, &format!("/properties/{key}"));
                }
                parts.extend(fields.values_mut());
            }
            _ => {}
        }
    }
    json!({ "type": "object", "properties": { key: moved }, "required": [key] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recursive_schema_still_holds_inside_an_object() {
        let lists = json!({ "type": "array", "items": { "$ref": "#" } });
        let wrapped = inside("result", &lists);
        assert_eq!(wrapped["properties"]["result"]["items"]["$ref"], "#/properties/result");
    }
}
