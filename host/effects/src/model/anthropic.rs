//! Anthropic's Messages API.

use plane_graph::model::{Image, Message, Role, ToolChoice, ToolOffer, ToolProposal, Usage};
use serde_json::{Value, json};

use super::{
    dialect::{Dialect, Post, bearer, with_cache},
    draft::{Call, Draft, Ending, append, count, items, text},
    prompt::{Prompt, as_arguments, object, sendable},
    setback::Setback,
};

/// This version has no temperature.
const VERSION: &str = "2026-10-21";

pub(super) struct Anthropic;

/// No other block is taken from a node, since one could have the provider fetch a URL.
fn is_reasoning(block: &Value) -> bool {
    matches!(text(&block["type"]), "thinking" | "redacted_thinking")
}

fn blocks(prompt: &Prompt, message: &Message) -> Vec<Value> {
    let image = |Image { media_type, base64 }: &Image| {
        let source = json!({ "type": "base64", "media_type": media_type, "data": base64 });
        json!({ "type": "image", "source": source })
    };
    let call = |ToolProposal { id, name, arguments }: &ToolProposal| {
        let input = as_arguments(arguments);
        json!({ "type": "tool_use", "id": sendable(id), "name": sendable(name), "input": input })
    };
    let words = (!message.text.trim().is_empty()).then(|| json!({ "type": "text", "text": message.text }));
    let content = message.images.iter().map(image).chain(words);
    if message.role == Role::Tool {
        return vec![object([
            ("type", "tool_result".into()),
            ("tool_use_id", message.tool_call_id.as_deref().map(sendable).into()),
            ("content", content.collect()),
            ("is_error", message.is_error.then_some(true).into()),
        ])];
    }
    let reasoning = items(prompt.opaque(message)).iter().filter(|block| is_reasoning(block)).cloned();
    reasoning.chain(content).chain(message.tool_calls.iter().map(call)).collect()
}

fn begin_block(index: u64, block: &Value, draft: &mut Draft) {
    match text(&block["type"]) {
        "text" => draft.text += text(&block["text"]),
        "tool_use" => {
            let given = block["input"].as_object().is_some_and(|input| !input.is_empty());
            let arguments = if given { block["input"].to_string() } else { String::new() };
            draft.calls.push(Call {
                index,
                id: text(&block["id"]).into(),
                name: text(&block["name"]).into(),
                arguments,
            });
        }
        _ if is_reasoning(block) => *draft.opaque_at(index) = block.clone(),
        _ => {}
    }
}

/// Each count is a total so far, and takes the place of the last.
fn add_usage(reported: &Value, draft: &mut Draft) {
    let given = reported.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    given.for_each(|(key, value)| draft.early_usage[key] = value.clone());
}

fn end(reason: &Value, reported: &Value, draft: &mut Draft) {
    add_usage(reported, draft);
    let all = &draft.early_usage;
    draft.usage = all["input_tokens"].as_u64().zip(reported["output_tokens"].as_u64()).map(|(input, output)| {
        let cached = ["cache_read_input_tokens", "cache_creation_input_tokens"].map(|key| count(&all[key]));
        let reasoning_tokens = count(&all["output_tokens_details"]["thinking_tokens"]);
        (Usage { reasoning_tokens, ..with_cache(input, output, cached[0], cached[1]) }, all.clone())
    });
    match text(reason) {
        "" => {}
        "max_tokens" | "model_context_window_exceeded" => draft.ending = Some(Ending::Length),
        "refusal" => draft.ending = Some(Ending::Refused("refusal".into())),
        why @ ("schema_enforcement_failed" | "pause_turn") => draft.ending = Some(Ending::Broken(why.into())),
        _ => draft.ending = Some(Ending::Whole),
    }
}

impl Dialect for Anthropic {
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        bearer(key).chain([("anthropic-version", VERSION.into())]).collect()
    }

    fn chat(&self, prompt: &Prompt) -> Post {
        let tool =
            |it: &ToolOffer| json!({ "name": it.name, "description": it.description, "input_schema": it.parameters });
        let tool_choice = match &prompt.tool_choice {
            ToolChoice::None if !prompt.tools.is_empty() => json!({ "type": "none" }),
            ToolChoice::Auto | ToolChoice::None => Value::Null,
            ToolChoice::Required => json!({ "type": "any" }),
            ToolChoice::Named(name) => json!({ "type": "tool", "name": name }),
        };
        let body = object([
            ("model", prompt.model.name.as_str().into()),
            ("system", prompt.system.as_str().into()),
            ("messages", prompt.turns("assistant", "content", |message| blocks(prompt, message)).into()),
            ("tools", prompt.tools.iter().map(tool).collect()),
            ("tool_choice", tool_choice),
            ("max_tokens", prompt.max_tokens.into()),
            ("stop_sequences", prompt.chat.stop.clone().into()),
            ("stream", true.into()),
        ]);
        // People give the base URL both with and without the version.
        let has_version = prompt.model.base_url.as_ref().is_some_and(|url| url.ends_with("/v1"));
        (if has_version { "/messages" } else { "/v1/messages" }.into(), body)
    }

    fn read(&self, event: &Value, draft: &mut Draft) -> Result<(), Setback> {
        let (index, delta) = (count(&event["index"]), &event["delta"]);
        match (text(&event["type"]), text(&delta["type"])) {
            ("message", _) => {
                draft.model = event["model"].as_str().map(String::from);
                for (index, block) in (0..).zip(items(&event["content"])) {
                    begin_block(index, block, draft);
                    draft.check_size()?;
                }
                end(&event["stop_reason"], &event["usage"], draft);
            }
            ("message_start", _) => {
                draft.model = event["message"]["model"].as_str().map(String::from);
                add_usage(&event["message"]["usage"], draft);
            }
            ("content_block_start", _) => begin_block(index, &event["content_block"], draft),
            ("content_block_delta", "text_delta") => draft.text += text(&delta["text"]),
            ("content_block_delta", "input_json_delta") => {
                let call = draft.call_at(index).ok_or_else(|| Setback::malformed("it has arguments for no tool"))?;
                call.arguments += text(&delta["partial_json"]);
            }
            ("content_block_delta", kind @ ("thinking_delta" | "signature_delta")) => {
                let key = kind.trim_end_matches("_delta");
                append(&mut draft.opaque_at(index)[key], &delta[key]);
            }
            ("message_delta", _) => end(&delta["stop_reason"], &event["usage"], draft),
            ("message_stop", _) => draft.is_closed = true,
            _ => {}
        }
        Ok(())
    }
}
