//! Nodes as prompts and as resources, which a plugin declares in its default configuration.
//!
//! Invariant: getting a prompt or reading a resource is a run like any other, recorded and sandboxed.

use percent_encoding::percent_decode_str;
use plane_graph::{Failure, Json, description::Description};
use rmcp::model::{
    GetPromptResult, JsonObject, Prompt, PromptArgument, PromptMessage, ReadResourceResult, Resource, ResourceContents,
    ResourceTemplate, Role,
};
use serde_json::{Value, json};

use crate::callers::{Entry, words::is_of_type};

/// As many as a completion may have.
const MOST_CHOICES: usize = 100;

/// What a plugin's default configuration says of its prompts and resources.
pub fn declared(plugin: &Description) -> Value {
    plugin.config.as_ref().map(|config| config["mcp"].clone()).unwrap_or_default()
}

/// What a node is to an MCP client.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use<'a> {
    Tool,
    Prompt,
    /// With its URI, in which `{NAME}` stands for a parameter.
    Resource(&'a str),
}

impl<'a> Use<'a> {
    pub fn of(entry: &'a Entry) -> Self {
        let (declared, name) = (&entry.mcp, &entry.node.name);
        match declared["resources"][name].as_str() {
            Some(uri) => Self::Resource(uri),
            None if declared["prompts"].as_array().is_some_and(|all| all.iter().any(|it| it == name)) => Self::Prompt,
            None => Self::Tool,
        }
    }
}

pub(super) fn prompt(name: String, entry: &Entry) -> Prompt {
    let schema = entry.input_schema();
    let argument = |(name, field): (&String, &Value)| {
        let is_required = schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        let mut argument = PromptArgument::new(name).with_required(is_required);
        argument.description = field["description"].as_str().map(String::from);
        argument
    };
    let arguments = schema["properties"].as_object().map(|fields| fields.iter().map(argument).collect());
    Prompt::new(name, Some(entry.describe()), arguments)
}

pub(super) fn resource(name: String, uri: &str, entry: &Entry) -> Option<Resource> {
    (!uri.contains('{')).then(|| Resource::new(uri, name).with_description(entry.describe()))
}

pub(super) fn template(name: String, uri: &str, entry: &Entry) -> Option<ResourceTemplate> {
    uri.contains('{').then(|| ResourceTemplate::new(uri, name).with_description(entry.describe()))
}

/// The parameters that make `uri` of `template`. Each is within one segment of the path.
pub(super) fn parameters(mut template: &str, mut uri: &str) -> Option<JsonObject> {
    let mut found = JsonObject::new();
    while let Some((before, rest)) = template.split_once('{') {
        let (name, after) = rest.split_once('}')?;
        uri = uri.strip_prefix(before)?;
        let (value, rest) = match after.split_once('{') {
            Some((between, _)) => uri.split_at(uri.find(between)?),
            None => uri.split_at(uri.strip_suffix(after)?.len()),
        };
        if value.is_empty() || value.contains('/') {
            return None;
        }
        found.insert(name.into(), percent_decode_str(value).decode_utf8().ok()?.into());
        (template, uri) = (after, rest);
    }
    (template == uri).then_some(found)
}

/// The arguments of prompts and resources are all text, so those of other types are parsed.
pub(super) fn input(entry: &Entry, mut arguments: JsonObject) -> Value {
    let schema = entry.input_schema();
    for (_, given) in arguments.iter_mut().filter(|(name, _)| !is_of_type(&schema["properties"][name], "string")) {
        if let Some(parsed) = given.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *given = parsed;
        }
    }
    arguments.into()
}

/// The values that the schema allows for an argument, and that start as `typed` does.
pub(super) fn choices(entry: &Entry, argument: &str, typed: &str) -> Vec<String> {
    let (schema, typed) = (entry.input_schema(), typed.to_lowercase());
    let field = &schema["properties"][argument];
    let named = field["oneOf"].as_array().into_iter().flatten().map(|choice| &choice["const"]);
    let all = field["enum"].as_array().into_iter().flatten().chain(named).filter_map(Value::as_str);
    all.filter(|choice| choice.to_lowercase().starts_with(&typed)).take(MOST_CHOICES).map(String::from).collect()
}

pub(super) fn messages(result: &Json) -> Result<GetPromptResult, Failure> {
    Ok(GetPromptResult::new(match result.parse()? {
        Value::String(text) => vec![PromptMessage::new_text(Role::User, text)],
        messages => serde_json::from_value(messages)
            .map_err(|error| Failure::error(format!("the node gave neither text nor MCP messages: {error}")))?,
    }))
}

pub(super) fn contents(uri: &str, result: &Json) -> Result<ReadResourceResult, Failure> {
    let contents = match result.parse()? {
        Value::String(text) => ResourceContents::text(text, uri).with_mime_type("text/plain"),
        mut typed if typed["mimeType"].is_string() && (typed["text"].is_string() || typed["blob"].is_string()) => {
            typed["uri"] = json!(uri);
            super::arguments(typed)?
        }
        _ => ResourceContents::text(&result.0, uri).with_mime_type("application/json"),
    };
    Ok(ReadResourceResult::new(vec![contents]))
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_uri_gives_back_what_filled_its_template(shop in ".{1,8}", id in ".{1,8}") {
            let [a, b] = [&shop, &id].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
            let (template, uri) = ("orders://{shop}/by-id/{id}.json", format!("orders://{a}/by-id/{b}.json"));
            prop_assert_eq!(parameters(template, &uri).map(Value::from), Some(json!({ "shop": shop, "id": id })));
            prop_assert_eq!(parameters(template, &format!("orders://{a}/by-id/x/{b}.json")), None);
        }

        #[test]
        fn no_template_panics(template in "[a{}/é]{0,8}", uri in "[a{}/é%]{0,8}") {
            parameters(&template, &uri);
        }
    }
}
