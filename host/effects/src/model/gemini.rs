//! Google's Gemini API.

use std::collections::HashMap;

use plane_graph::model::{Image, Message, Role, ToolChoice, ToolOffer, Usage};
use serde_json::{Value, json};

use super::{
    catalog::Model,
    dialect::{Dialect, Embedder, Post, segment},
    draft::{Call, Draft, Ending, count, items, text},
    prompt::{Prompt, as_arguments, object, sendable},
    providers::Structured,
    setback::Setback,
};

const SIGNATURE: &str = "thoughtSignature";
/// Gemini wants a signature with each turn's first call, and takes this for one that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
const REFUSALS: [&str; 7] =
    ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION", "MODEL_ARMOR"];

pub(super) struct Gemini;

fn path(model: &Model, method: &str) -> String {
    let has_version = model.base_url.as_ref().is_some_and(|url| url.ends_with("/v1beta") || url.ends_with("/v1"));
    format!("{}/models/{}:{method}", if has_version { "" } else { "/v1beta" }, segment(own_name(model)))
}

fn own_name(model: &Model) -> &str {
    model.name.trim_start_matches("models/")
}

/// `tools` gathers the tool of each call so far, since a result must name it.
fn parts<'a>(prompt: &Prompt<'a>, message: &'a Message, tools: &mut HashMap<&'a str, &'a str>) -> Vec<Value> {
    let image =
        |Image { media_type, base64 }: &Image| json!({ "inlineData": { "mimeType": media_type, "data": base64 } });
    let mut parts = Vec::from_iter(message.images.iter().map(image));
    if let (Role::Tool, Some(id)) = (message.role, &message.tool_call_id) {
        let name = sendable(tools.get(id.as_str()).copied().unwrap_or(id));
        let response = json!({ if message.is_error { "error" } else { "output" }: message.text });
        parts.insert(0, json!({ "functionResponse": { "id": id, "name": name, "response": response } }));
        return parts;
    }
    let signature = |call: Option<usize>| {
        let signed = items(prompt.opaque(message)).iter().find(|part| part["call"] == json!(call));
        Value::from(signed.and_then(|part| part[SIGNATURE].as_str()).or((call == Some(0)).then_some(NO_SIGNATURE)))
    };
    if !message.text.is_empty() {
        parts.push(object([("text", message.text.as_str().into()), (SIGNATURE, signature(None))]));
    }
    for (position, call) in message.tool_calls.iter().enumerate() {
        tools.insert(&call.id, &call.name);
        let call = json!({ "id": call.id, "name": sendable(&call.name), "args": as_arguments(&call.arguments) });
        parts.push(object([("functionCall", call), (SIGNATURE, signature(Some(position)))]));
    }
    parts
}

fn usage(reported: &Value) -> Option<Usage> {
    let reasoning_tokens = count(&reported["thoughtsTokenCount"]);
    Some(Usage {
        input_tokens: reported["promptTokenCount"]
            .as_u64()?
            .saturating_add(count(&reported["toolUsePromptTokenCount"])),
        output_tokens: count(&reported["candidatesTokenCount"]).saturating_add(reasoning_tokens),
        cache_read_tokens: count(&reported["cachedContentTokenCount"]),
        cache_write_tokens: 0,
        reasoning_tokens,
    })
}

impl Dialect for Gemini {
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("x-goog-api-key", key.into())))
    }

    fn chat(&self, prompt: &Prompt) -> Post {
        let tool = |it: &ToolOffer| json!({ "name": it.name, "description": it.description, "parametersJsonSchema": it.parameters });
        let declared = Vec::from_iter(prompt.tools.iter().map(tool));
        let calling = match &prompt.tool_choice {
            ToolChoice::None if !declared.is_empty() => Some(json!({ "mode": "NONE" })),
            ToolChoice::Auto | ToolChoice::None => None,
            ToolChoice::Required => Some(json!({ "mode": "ANY" })),
            ToolChoice::Named(name) => Some(json!({ "mode": "ANY", "allowedFunctionNames": [name] })),
        };
        let schema = prompt.schema.as_ref().filter(|(way, _)| *way == Structured::Native);
        let generation = object([
            ("maxOutputTokens", prompt.max_tokens.into()),
            ("temperature", prompt.chat.temperature.into()),
            ("stopSequences", prompt.chat.stop.clone().into()),
            ("responseMimeType", schema.map(|_| "application/json").into()),
            ("responseJsonSchema", schema.map(|(_, schema)| schema.clone()).into()),
        ]);
        let system =
            (!prompt.system.is_empty()).then(|| json!({ "role": "user", "parts": [{ "text": prompt.system }] }));
        let mut tools = HashMap::new();
        let body = object([
            ("systemInstruction", system.into()),
            ("contents", prompt.turns("model", "parts", |message| parts(prompt, message, &mut tools)).into()),
            ("tools", (!declared.is_empty()).then(|| json!([{ "functionDeclarations": declared }])).into()),
            ("toolConfig", calling.map(|calling| json!({ "functionCallingConfig": calling })).into()),
            ("generationConfig", generation),
        ]);
        (path(prompt.model, "streamGenerateContent?alt=sse"), body)
    }

    fn read(&self, event: &Value, draft: &mut Draft) -> Result<(), Setback> {
        let candidate = &event["candidates"][0];
        draft.model = event["modelVersion"].as_str().map(String::from).or(draft.model.take());
        for part in items(&candidate["content"]["parts"]) {
            let call = part.get("functionCall").map(|call| {
                let (id, name) = (text(&call["id"]).into(), text(&call["name"]).into());
                draft.calls.push(Call { index: 0, id, name, arguments: as_arguments(&call["args"]).to_string() });
                draft.calls.len() - 1
            });
            if part["thought"] != true {
                draft.text += text(&part["text"]);
            }
            if let Some(signature) = part[SIGNATURE].as_str() {
                *draft.opaque_at(call.map_or(u64::MAX, |it| it as u64)) = json!({ "call": call, SIGNATURE: signature });
            }
            draft.check_size()?;
        }
        let ending = match (text(&candidate["finishReason"]), text(&event["promptFeedback"]["blockReason"])) {
            ("" | "FINISH_REASON_UNSPECIFIED", "") => None,
            ("STOP", _) => Some(Ending::Whole),
            ("MAX_TOKENS" | "CONTINUATION", _) => Some(Ending::Length),
            ("", why) => Some(Ending::Refused(why.into())),
            (why, _) if REFUSALS.contains(&why.trim_start_matches("IMAGE_")) => Some(Ending::Refused(why.into())),
            (why, _) => Some(Ending::Broken(why.into())),
        };
        draft.ending = ending.or(draft.ending.take());
        if let Some(reported) = event.get("usageMetadata") {
            draft.early_usage = reported.clone();
        }
        // Every event has a count, and only the last is whole.
        if draft.ending.is_some() {
            draft.usage = usage(&draft.early_usage).map(|usage| (usage, draft.early_usage.clone()));
        }
        Ok(())
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        Some(self)
    }
}

impl Embedder for Gemini {
    fn batch(&self, _: &Model) -> usize {
        100
    }

    fn embed(&self, model: &Model, texts: &[String]) -> Post {
        let name = format!("models/{}", own_name(model));
        let one = |text: &String| json!({ "model": name, "content": { "role": "user", "parts": [{ "text": text }] } });
        (path(model, "batchEmbedContents"), json!({ "requests": Vec::from_iter(texts.iter().map(one)) }))
    }

    fn vectors<'a>(&self, reply: &'a Value) -> (Vec<&'a Value>, Option<u64>) {
        let vectors = items(&reply["embeddings"]).iter().map(|item| &item["values"]);
        (vectors.collect(), reply["usageMetadata"]["promptTokenCount"].as_u64())
    }
}
