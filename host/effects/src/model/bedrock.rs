//! Amazon Bedrock's Converse API, and the embeddings of its Titan and Cohere models.

use plane_graph::model::{Image, Message, Role, ToolChoice, ToolOffer, ToolProposal};
use serde_json::{Value, json};

use super::{
    catalog::Model,
    dialect::{Dialect, Embedder, Post, segment, with_cache},
    draft::{Call, Draft, Ending, append, count, items, text},
    prompt::{Prompt, as_arguments, object, sendable, with_verdict},
    setback::Setback,
};

pub(super) struct Bedrock;

/// Bedrock has no way to forbid tools, and refuses their blocks if none is offered. So they become text.
fn blocks(prompt: &Prompt, message: &Message, has_tools: bool) -> Vec<Value> {
    let image = |Image { media_type, base64 }: &Image| {
        let format = media_type.trim_start_matches("image/");
        json!({ "image": { "format": format, "source": { "bytes": base64 } } })
    };
    let call = |ToolProposal { id, name, arguments }: &ToolProposal| match has_tools {
        true => {
            let input = as_arguments(arguments);
            json!({ "toolUse": { "toolUseId": sendable(id), "name": sendable(name), "input": input } })
        }
        false => json!({ "text": format!("(called {name} with {arguments})") }),
    };
    // Other models refuse a request in which a result has a `status`.
    let has_status = has_tools && ["anthropic.", "amazon.nova"].iter().any(|maker| prompt.model.name.contains(maker));
    let words = if has_status { message.text.clone() } else { with_verdict(message) };
    let words = (!words.trim().is_empty()).then(|| json!({ "text": words }));
    let content = message.images.iter().map(image).chain(words);
    if message.role == Role::Tool && has_tools {
        let mut result =
            json!({ "toolUseId": message.tool_call_id.as_deref().map(sendable), "content": Value::from_iter(content) });
        if message.is_error && has_status {
            result["status"] = "error".into();
        }
        return vec![json!({ "toolResult": result })];
    }
    let reasoning = items(prompt.opaque(message)).iter().map(|part| match part.get("redactedContent") {
        Some(hidden) => json!({ "reasoningContent": { "redactedContent": hidden } }),
        None => json!({ "reasoningContent": { "reasoningText": part } }),
    });
    reasoning.chain(content).chain(message.tool_calls.iter().map(call)).collect()
}

impl Dialect for Bedrock {
    fn chat(&self, prompt: &Prompt) -> Post {
        let tool = |ToolOffer { name, description, parameters }: &ToolOffer| {
            let schema = json!({ "json": parameters });
            let spec =
                [("name", name.as_str().into()), ("description", description.as_str().into()), ("inputSchema", schema)];
            json!({ "toolSpec": object(spec) })
        };
        let has_tools = !prompt.tools.is_empty() && prompt.tool_choice != ToolChoice::None;
        let choice = match &prompt.tool_choice {
            ToolChoice::Auto | ToolChoice::None => Value::Null,
            ToolChoice::Required => json!({ "any": {} }),
            ToolChoice::Named(name) => json!({ "tool": { "name": name } }),
        };
        let tools =
            has_tools.then(|| object([("tools", prompt.tools.iter().map(tool).collect()), ("toolChoice", choice)]));
        let inference = object([
            ("maxTokens", prompt.max_tokens.into()),
            ("temperature", prompt.chat.temperature.into()),
            ("stopSequences", prompt.chat.stop.clone().into()),
        ]);
        let body = object([
            ("system", (!prompt.system.is_empty()).then(|| json!([{ "text": prompt.system }])).into()),
            ("messages", prompt.turns("assistant", "content", |message| blocks(prompt, message, has_tools)).into()),
            ("toolConfig", tools.into()),
            ("inferenceConfig", inference),
        ]);
        (format!("/model/{}/converse-stream", segment(&prompt.model.name)), body)
    }

    /// An event is its payload, under its type.
    fn read(&self, event: &Value, draft: &mut Draft) -> Result<(), Setback> {
        let Some((kind, event)) = event.as_object().and_then(|tagged| tagged.iter().next()) else { return Ok(()) };
        let (index, delta) = (count(&event["contentBlockIndex"]), &event["delta"]);
        match kind.as_str() {
            "contentBlockStart" if let Some(call) = event["start"].get("toolUse") => {
                let (id, name) = (text(&call["toolUseId"]).into(), text(&call["name"]).into());
                draft.calls.push(Call { index, id, name, arguments: String::new() });
            }
            "contentBlockDelta" if let Some(more) = delta.get("toolUse") => {
                let call = draft.call_at(index).ok_or_else(|| Setback::malformed("it has arguments for no tool"))?;
                call.arguments += text(&more["input"]);
            }
            "contentBlockDelta" if let Some(more) = delta.get("reasoningContent") => {
                // A model that keeps its reasoning to itself sends only a signature, and wants both back.
                let is_kept = |key: &&str| more[key].is_string() || (*key == "text" && more["signature"].is_string());
                for key in ["text", "signature", "redactedContent"].into_iter().filter(is_kept) {
                    append(&mut draft.opaque_at(index)[key], &more[key]);
                }
            }
            "contentBlockDelta" => draft.text += text(&delta["text"]),
            "messageStop" => {
                draft.ending = Some(match text(&event["stopReason"]) {
                    "max_tokens" | "model_context_window_exceeded" => Ending::Length,
                    why @ ("guardrail_intervened" | "content_filtered" | "refusal") => Ending::Refused(why.into()),
                    why if why.starts_with("malformed") => Ending::Broken(why.into()),
                    _ => Ending::Whole,
                });
            }
            "metadata" => {
                let reported = &event["usage"];
                let cached = ["cacheReadInputTokens", "cacheWriteInputTokens"].map(|key| count(&reported[key]));
                let counts = reported["inputTokens"].as_u64().zip(reported["outputTokens"].as_u64());
                draft.usage =
                    counts.map(|(input, output)| (with_cache(input, output, cached[0], cached[1]), reported.clone()));
                draft.is_closed = draft.ending.is_some();
            }
            _ => {}
        }
        Ok(())
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        Some(self)
    }
}

fn is_cohere(model: &Model) -> bool {
    model.name.contains("cohere.")
}

impl Embedder for Bedrock {
    fn batch(&self, model: &Model) -> usize {
        if is_cohere(model) { 96 } else { 1 }
    }

    fn embed(&self, model: &Model, texts: &[String]) -> Post {
        let body = match is_cohere(model) {
            true => json!({ "texts": texts, "input_type": "search_document" }),
            false => json!({ "inputText": texts.first() }),
        };
        (format!("/model/{}/invoke", segment(&model.name)), body)
    }

    fn vectors<'a>(&self, reply: &'a Value) -> (Vec<&'a Value>, Option<u64>) {
        let several = reply["embeddings"].get("float").unwrap_or(&reply["embeddings"]);
        (reply.get("embedding").into_iter().chain(items(several)).collect(), reply["inputTextTokenCount"].as_u64())
    }
}
