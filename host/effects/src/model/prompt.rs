//! A request to chat, made ready for any provider's API.

use std::borrow::Cow;

use plane_graph::{
    Digest, Failure,
    model::{Chat, Message, Role, ToolChoice, ToolOffer},
};
use serde_json::{Value, json};

use super::{
    catalog::Model,
    providers::{Api, Structured},
};

/// Through this tool a model gives an answer that has a schema.
pub(super) const ANSWER_TOOL: &str = "plane_final_answer";
/// Providers want an object, so an answer of another type is asked for under this key.
pub(super) const WRAPPER_KEY: &str = "value";

pub(super) struct Prompt<'a> {
    pub chat: &'a Chat,
    pub model: &'a Model,
    pub max_tokens: u64,
    /// The system messages, and what plane adds to them.
    pub system: String,
    /// With the names that are sent.
    pub tools: Vec<ToolOffer>,
    pub tool_choice: ToolChoice,
    /// How the answer's schema is sent, and as what.
    pub schema: Option<(Structured, Value)>,
    pub is_wrapped: bool,
}

/// Finds what no provider would take, before any is paid.
pub(super) fn check(chat: &Chat) -> Result<(), Failure> {
    let invalid = |message: &str| Err(Failure::invalid(message));
    if chat.messages.iter().all(|message| message.role == Role::System) {
        return invalid("a request needs a message besides the system's");
    }
    if chat.max_tokens == Some(0) {
        return invalid("`max_tokens` must be at least 1");
    }
    for message in &chat.messages {
        if (message.role == Role::Tool) != message.tool_call_id.is_some() {
            return invalid("a tool's result, and no other message, has a `tool_call_id`");
        } else if !message.tool_calls.is_empty() && message.role != Role::Assistant {
            return invalid("only the assistant's messages have `tool_calls`");
        } else if !message.images.is_empty() && matches!(message.role, Role::System | Role::Assistant) {
            return invalid("only the user's messages and tools' results have images");
        } else if !message.images.iter().all(|image| image.media_type.starts_with("image/")) {
            return invalid("an image's `media_type` is like `image/png`");
        }
    }
    match &chat.tool_choice {
        ToolChoice::Named(name) if chat.tools.iter().all(|tool| tool.name != *name) => {
            invalid("`tool_choice` names a tool that is not offered")
        }
        ToolChoice::Required if chat.tools.is_empty() => invalid("`tool_choice` requires a tool, and none is offered"),
        _ => Ok(()),
    }
}

/// A name or an id as every provider takes it. Tools have names such as `SERVER/TOOL`, which none does.
pub(super) fn sendable(name: &str) -> Cow<'_, str> {
    const LONGEST: usize = 64;
    const DIGITS: usize = 6;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    if (1..=LONGEST).contains(&name.len()) && name.chars().all(is_plain) {
        return name.into();
    }
    let plain: String = name.chars().take(LONGEST - DIGITS - 1).map(|c| if is_plain(c) { c } else { '_' }).collect();
    format!("{plain}_{:.DIGITS$}", Digest::of(name.as_bytes())).into()
}

/// `schema` as that of an object, and whether it had to be wrapped in one.
fn as_object(schema: &Value) -> (Value, bool) {
    let mut schema = schema.clone();
    let Some(keywords) = schema.as_object_mut() else { return (wrap(schema), true) };
    keywords.shift_remove("$schema");
    if keywords.get("type").is_some_and(|kind| kind == "object") {
        return (schema, false);
    }
    let definitions = ["$defs", "definitions"].map(|key| keywords.shift_remove(key).map(|all| (key, all)));
    let mut wrapped = wrap(schema);
    definitions.into_iter().flatten().for_each(|(key, all)| wrapped[key] = all);
    (wrapped, true)
}

fn wrap(schema: Value) -> Value {
    json!({ "type": "object", "properties": { WRAPPER_KEY: schema }, "required": [WRAPPER_KEY] })
}

/// A tool's arguments are an object, whatever its schema leaves unsaid.
fn parameters(schema: &Value) -> Value {
    let mut keywords = schema.as_object().cloned().unwrap_or_default();
    keywords.shift_remove("$schema");
    keywords.entry("type").or_insert("object".into());
    // MCP lets a tool without parameters leave it out, and OpenAI then refuses the whole request.
    keywords.entry("properties").or_insert_with(|| json!({}));
    keywords.into()
}

impl<'a> Prompt<'a> {
    pub fn new(chat: &'a Chat, model: &'a Model, max_tokens: u64) -> Self {
        let offer = |tool: &ToolOffer| ToolOffer {
            name: sendable(&tool.name).into(),
            description: tool.description.clone(),
            parameters: parameters(&tool.parameters),
        };
        let mut tools: Vec<_> = chat.tools.iter().map(offer).collect();
        let mut tool_choice = match &chat.tool_choice {
            ToolChoice::Named(name) => ToolChoice::Named(sendable(name).into()),
            other => other.clone(),
        };
        let system = chat.messages.iter().filter(|message| message.role == Role::System && !message.text.is_empty());
        let mut system: Vec<String> = system.map(|message| message.text.clone()).collect();

        let may_answer = matches!(tool_choice, ToolChoice::Auto | ToolChoice::None);
        let wanted = chat.schema.as_ref().filter(|_| may_answer && model.provider.api != Api::Scripted).map(as_object);
        let is_wrapped = wanted.as_ref().is_some_and(|(_, is_wrapped)| *is_wrapped);
        // Few models can be held to a schema and still call tools.
        let calls_tools = !tools.is_empty() && tool_choice == ToolChoice::Auto && model.provider.name != "openai";
        let way = if calls_tools { Structured::Tool } else { model.provider.structured };
        match (way, &wanted) {
            (Structured::Tool, Some((schema, _))) => {
                if tool_choice == ToolChoice::None {
                    tools.clear();
                }
                // It is not forced, since a model that reasons cannot be.
                tool_choice = ToolChoice::Auto;
                let description = "Gives the final answer.".into();
                tools.push(ToolOffer { name: ANSWER_TOOL.into(), description, parameters: schema.clone() });
                system.push(format!("Give your final answer only by calling the tool {ANSWER_TOOL}."));
            }
            (Structured::JsonMode, Some((schema, _))) => {
                system.push(format!("Answer only with JSON that fits this schema: {schema}"));
            }
            _ => {}
        }
        let (system, schema) = (system.join("\n\n"), wanted.map(|(schema, _)| (way, schema)));
        Self { chat, model, max_tokens, system, tools, tool_choice, schema, is_wrapped }
    }

    pub fn dialogue(&self) -> impl Iterator<Item = &'a Message> + use<'a> {
        self.chat.messages.iter().filter(|message| message.role != Role::System)
    }

    /// The dialogue as turns that alternate between the assistant and the other side, for the APIs that
    /// have a list of parts under `key` in each. `assistant` is their name for that role.
    pub fn turns(&self, assistant: &str, key: &str, mut parts_of: impl FnMut(&'a Message) -> Vec<Value>) -> Vec<Value> {
        let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
        for message in self.dialogue() {
            let (role, parts) = (if message.role == Role::Assistant { assistant } else { "user" }, parts_of(message));
            match turns.last_mut() {
                _ if parts.is_empty() => {}
                Some((last, earlier)) if *last == role => earlier.extend(parts),
                _ => turns.push((role, parts)),
            }
        }
        let turn =
            |(role, parts): (&str, Vec<Value>)| Value::from_iter([("role", Value::from(role)), (key, parts.into())]);
        turns.into_iter().map(turn).collect()
    }

    /// What this provider gave with its own message. Another's is of no use to it.
    pub fn opaque(&self, message: &'a Message) -> &'a Value {
        message.opaque.as_ref().map_or(&Value::Null, |opaque| &opaque[self.model.provider.name])
    }
}

/// A message's text, for an API that has no other way to say that a tool failed.
pub(super) fn with_verdict(message: &Message) -> String {
    format!("{}{}", if message.is_error { "Error: " } else { "" }, message.text)
}

/// Providers take nothing else as arguments, even where their own model wrote it.
pub(super) fn as_arguments(arguments: &Value) -> Value {
    if arguments.is_object() { arguments.clone() } else { json!({}) }
}

/// An object of the fields that are not null or empty.
pub(super) fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let is_blank = |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    fields.into_iter().filter(|(_, value)| !is_blank(value)).collect()
}
