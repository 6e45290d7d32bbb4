//! OpenAI's Chat Completions, which most providers and local servers speak too.

use plane_graph::{
    Digest,
    model::{Image, Message, Role, ToolChoice, ToolOffer, ToolProposal, Usage},
};
use serde_json::{Value, json};

use super::{
    catalog::Model,
    dialect::{Dialect, Embedder, Post},
    draft::{Call, Draft, Ending, append, count, items, text},
    prompt::{Prompt, as_arguments, object, sendable, with_verdict},
    providers::Structured,
    setback::Setback,
};

const REASONING: &str = "reasoning_content";
/// OpenRouter's, which hold the signatures that the models behind it want back.
const DETAILS: &str = "reasoning_details";

pub(super) struct OpenAi;

fn image(Image { media_type, base64 }: &Image) -> Value {
    json!({ "type": "image_url", "image_url": { "url": format!("data:{media_type};base64,{base64}") } })
}

/// Mistral takes only nine letters or digits, so it would refuse a dialogue that another model began.
fn call_id(model: &Model, id: &str) -> String {
    let is_taken =
        model.provider.name != "mistral" || (id.len() == 9 && id.bytes().all(|it| it.is_ascii_alphanumeric()));
    if is_taken { id.into() } else { format!("{:.9}", Digest::of(id.as_bytes())) }
}

/// Claude and Gemini refuse their own reasoning unless it is signed.
fn is_wanted_back(detail: &Value) -> bool {
    let must_be_signed = ["anthropic", "google"].iter().any(|maker| text(&detail["format"]).starts_with(maker));
    match text(&detail["type"]) {
        "reasoning.text" => !must_be_signed || !text(&detail["signature"]).is_empty(),
        kind => kind.starts_with("reasoning."),
    }
}

fn message(prompt: &Prompt, message: &Message) -> Value {
    let kept = items(prompt.opaque(message));
    let call = |ToolProposal { id, name, arguments }: &ToolProposal| {
        let function = json!({ "name": sendable(name), "arguments": as_arguments(arguments).to_string() });
        json!({ "id": call_id(prompt.model, id), "type": "function", "function": function })
    };
    match message.role {
        Role::Tool => {
            let id = message.tool_call_id.as_deref().map(|id| call_id(prompt.model, id));
            json!({ "role": "tool", "tool_call_id": id, "content": with_verdict(message) })
        }
        Role::Assistant if message.tool_calls.is_empty() => json!({ "role": "assistant", "content": message.text }),
        Role::Assistant => object([
            ("role", "assistant".into()),
            ("content", message.text.as_str().into()),
            ("tool_calls", message.tool_calls.iter().map(call).collect()),
            (REASONING, kept.iter().find_map(|part| part[REASONING].as_str()).into()),
            (DETAILS, kept.iter().filter(|part| is_wanted_back(part)).cloned().collect()),
        ]),
        _ if message.images.is_empty() => json!({ "role": "user", "content": message.text }),
        _ => {
            let words = (!message.text.is_empty()).then(|| json!({ "type": "text", "text": message.text }));
            json!({ "role": "user", "content": Value::from_iter(message.images.iter().map(image).chain(words)) })
        }
    }
}

fn messages(prompt: &Prompt) -> Vec<Value> {
    let system = (!prompt.system.is_empty()).then(|| json!({ "role": "system", "content": prompt.system }));
    let (mut all, mut images, mut dialogue) = (Vec::from_iter(system), Vec::new(), prompt.dialogue().peekable());
    while let Some(next) = dialogue.next() {
        all.push(message(prompt, next));
        // A tool's result holds only text, and nothing may come between results.
        images.extend(next.images.iter().filter(|_| next.role == Role::Tool).map(image));
        if !images.is_empty() && dialogue.peek().is_none_or(|after| after.role != Role::Tool) {
            all.push(json!({ "role": "user", "content": std::mem::take(&mut images) }));
        }
    }
    all
}

fn usage(reported: &Value) -> Option<Usage> {
    let (input_tokens, output) = (reported["prompt_tokens"].as_u64()?, reported["completion_tokens"].as_u64()?);
    let details = &reported["prompt_tokens_details"];
    Some(Usage {
        input_tokens,
        // Some leave reasoning out of the completion, and bill it all the same.
        output_tokens: output.max(count(&reported["total_tokens"]).saturating_sub(input_tokens)),
        cache_read_tokens: count(&details["cached_tokens"]).max(count(&reported["prompt_cache_hit_tokens"])),
        cache_write_tokens: count(&details["cache_write_tokens"]),
        reasoning_tokens: count(&reported["completion_tokens_details"]["reasoning_tokens"]),
    })
}

fn read_call(position: usize, part: &Value, draft: &mut Draft) {
    let (index, id) = (part["index"].as_u64().unwrap_or(position as u64), text(&part["id"]));
    // Some give every call the index 0.
    if draft.call_at(index).is_none_or(|call| !id.is_empty() && call.id != id && !call.id.is_empty()) {
        draft.calls.push(Call { index, ..Call::default() });
    }
    let Some(call) = draft.call_at(index) else { return };
    for (known, given) in [(&mut call.id, id), (&mut call.name, text(&part["function"]["name"]))] {
        if known.is_empty() {
            *known = given.into();
        }
    }
    match &part["function"]["arguments"] {
        whole @ Value::Object(_) => call.arguments = whole.to_string(),
        more => call.arguments += text(more),
    }
}

/// Text and summaries come in pieces, and anything else comes whole.
fn read_detail(detail: &Value, draft: &mut Draft) {
    let key = text(&detail["type"]).trim_start_matches("reasoning.");
    let is_begun = |last: &Value| last["type"] == detail["type"] && last["index"] == detail["index"];
    match draft.opaque.iter_mut().rfind(|(place, _)| *place == 1) {
        Some((_, last)) if matches!(key, "text" | "summary") && is_begun(last) => {
            append(&mut last[key], &detail[key]);
            if !text(&detail["signature"]).is_empty() {
                last["signature"] = detail["signature"].clone();
            }
        }
        _ => draft.opaque.push((1, detail.clone())),
    }
}

impl Dialect for OpenAi {
    fn chat(&self, prompt: &Prompt) -> Post {
        let Prompt { chat, model, .. } = prompt;
        let tool = |tool: &ToolOffer| json!({ "type": "function", "function": tool });
        let tool_choice = match &prompt.tool_choice {
            ToolChoice::None if !prompt.tools.is_empty() => "none".into(),
            ToolChoice::Auto | ToolChoice::None => Value::Null,
            ToolChoice::Required => "required".into(),
            ToolChoice::Named(name) => json!({ "type": "function", "function": { "name": name } }),
        };
        let format = match &prompt.schema {
            Some((Structured::Native, schema)) => {
                json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": schema } })
            }
            Some((Structured::JsonMode, _)) => json!({ "type": "json_object" }),
            _ => Value::Null,
        };
        // OpenAI's newer models refuse the older name, which is the only one that some others know.
        let limit = if model.provider.name == "openai" { "max_completion_tokens" } else { "max_tokens" };
        // Mistral tells the usage unasked, and refuses what it does not know.
        let options = if model.provider.name == "mistral" { Value::Null } else { json!({ "include_usage": true }) };
        let body = object([
            ("model", model.name.as_str().into()),
            ("messages", messages(prompt).into()),
            ("tools", prompt.tools.iter().map(tool).collect()),
            ("tool_choice", tool_choice),
            ("response_format", format),
            (limit, prompt.max_tokens.into()),
            ("temperature", chat.temperature.into()),
            ("stop", chat.stop.clone().into()),
            ("stream", true.into()),
            ("stream_options", options),
        ]);
        ("/chat/completions".into(), body)
    }

    fn read(&self, event: &Value, draft: &mut Draft) -> Result<(), Setback> {
        if draft.model.is_none() {
            draft.model = event["model"].as_str().filter(|name| !name.is_empty()).map(String::from);
        }
        for reported in [&event["usage"], &event["x_groq"]["usage"]] {
            draft.usage = usage(reported).map(|usage| (usage, reported.clone())).or(draft.usage.take());
        }
        let choice = &event["choices"][0];
        let more = choice.get("delta").filter(|delta| delta.is_object()).unwrap_or(&choice["message"]);
        draft.text += text(&more["content"]);
        draft.text.extend(items(&more["content"]).iter().map(|part| text(&part["text"])));
        draft.refusal += text(&more["refusal"]);
        if !text(&more[REASONING]).is_empty() {
            append(&mut draft.opaque_at(0)[REASONING], &more[REASONING]);
        }
        for detail in items(&more[DETAILS]) {
            read_detail(detail, draft);
            draft.check_size()?;
        }
        for (position, part) in items(&more["tool_calls"]).iter().enumerate() {
            read_call(position, part, draft);
            draft.check_size()?;
        }
        match text(&choice["finish_reason"]) {
            "" => {}
            "length" | "model_length" => draft.ending = Some(Ending::Length),
            reason @ "content_filter" => draft.ending = Some(Ending::Refused(reason.into())),
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                draft.ending = Some(Ending::Broken(reason.into()));
            }
            _ => draft.ending = Some(Ending::Whole),
        }
        // This is all that tells a stream that Groq stopped early from a whole one.
        if let Some(why) = event["x_groq"]["error"].as_str().filter(|why| !why.is_empty()) {
            draft.ending = Some(Ending::Broken(why.into()));
        }
        Ok(())
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        Some(self)
    }
}

impl Embedder for OpenAi {
    fn batch(&self, _: &Model) -> usize {
        256
    }

    fn batch_tokens(&self, model: &Model) -> usize {
        if model.provider.name == "mistral" { 16_384 } else { 300_000 }
    }

    fn embed(&self, model: &Model, texts: &[String]) -> Post {
        ("/embeddings".into(), json!({ "model": model.name, "input": texts, "encoding_format": "float" }))
    }

    fn vectors<'a>(&self, reply: &'a Value) -> (Vec<&'a Value>, Option<u64>) {
        let mut all = Vec::from_iter(items(&reply["data"]));
        all.sort_by_key(|item| count(&item["index"]));
        (all.into_iter().map(|item| &item["embedding"]).collect(), reply["usage"]["prompt_tokens"].as_u64())
    }
}
