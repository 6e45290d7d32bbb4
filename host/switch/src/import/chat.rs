//! Reads requests, replies and usage in the shapes of the providers and frameworks that log them:
//! OpenAI's chat and responses, Anthropic, Gemini, Bedrock, LangChain, the AI SDK and OpenTelemetry.

use jiff::Timestamp;
use plane_graph::model::{Role, ToolOffer, ToolProposal};
use serde_json::{Map, json};

use super::{doc::Doc, shard::Shard};
use crate::record::{Key, Kind, Message, Record, Usage, sum};

/// Request parameters that bear on a move, each with its other names.
const SETTINGS: [&[&str]; 13] = [
    &["temperature"],
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens", "maxOutputTokens"],
    &["stop", "stop_sequences", "stopSequences"],
    &["tool_choice", "toolChoice"],
    &["response_format", "schema", "responseSchema"],
    &["reasoning_effort", "reasoning", "thinking", "thinkingConfig"],
    &["top_p", "topP"],
    &["top_k", "topK"],
    &["seed"],
    &["logprobs"],
    &["logit_bias"],
    &["previous_response_id"],
    &["n"],
];

/// One model call, as a trace has it.
#[derive(Default)]
pub struct Exchange {
    pub system: String,
    pub request: Vec<Message>,
    pub tools: Vec<ToolOffer>,
    pub settings: Map<String, serde_json::Value>,
    pub reply: Vec<Message>,
}

impl Exchange {
    /// A whole request, a list of messages, or a prompt.
    pub fn read_request(&mut self, doc: &Doc) {
        let doc = &*doc.opened();
        let inner = doc.any(&["messages", "contents", "input", "prompt"]);
        if !inner.exists() {
            return self.read_messages(doc);
        }
        self.read_parameters(doc);
        self.read_messages(&inner.opened());
    }

    /// All of a request but its messages. What has been read already stays.
    pub fn read_parameters(&mut self, doc: &Doc) {
        if self.system.is_empty() {
            self.read_system(doc.any(&[
                "system",
                "system_prompt",
                "instructions",
                "systemInstruction",
                "system_instruction",
            ]));
        }
        self.read_tools(doc.any(&["tools", "functions"]).or(&doc["toolConfig"]["tools"]));
        let sources = [doc, doc.any(&["generationConfig", "inferenceConfig", "parameters"])];
        for (names, source) in SETTINGS.iter().flat_map(|names| sources.map(|source| (names, source))) {
            let value = source.any(names).opened();
            let is_unset = matches!(&*value, Doc::Null | Doc::Bool(false))
                || *value == Doc::List(Vec::new())
                || value.str() == "auto"
                || value["type"].str() == "auto"
                || matches!(names[0], "top_p" | "n") && value.float() == Some(1.0);
            if !is_unset {
                self.settings.entry(names[0]).or_insert_with(|| value.value());
            }
        }
        if doc["text"]["format"]["schema"].exists() {
            self.settings.insert("response_format".into(), doc["text"]["format"].value());
        }
    }

    pub fn read_system(&mut self, doc: &Doc) {
        if doc.exists() {
            self.system = text_of(doc.any(&["parts", "content"]).or(doc));
        }
    }

    pub fn read_tools(&mut self, doc: &Doc) {
        if self.tools.is_empty() {
            self.tools = tools(doc);
        }
    }

    pub fn read_messages(&mut self, doc: &Doc) {
        let mut read = Vec::new();
        for item in if let Doc::List(items) = doc { &items[..] } else { std::slice::from_ref(doc) } {
            // LangChain's callback lists the offered tools as messages.
            if item["role"].str() == "tool" && item["content"]["function"].exists() {
                self.tools.extend(tool(&item["content"]));
            } else {
                messages(item, Role::User, &mut read);
            }
        }
        let leading = read.iter().take_while(|message| message.role == Role::System).count();
        read.drain(..leading).for_each(|message| append(&mut self.system, &message.text));
        self.request.append(&mut read);
    }

    /// A whole response, a message, or text.
    pub fn read_reply(&mut self, doc: &Doc) {
        let opened = &*doc.opened();
        let choice = opened.any(&["choices", "candidates"]).first();
        let inner = choice.any(&["message", "content", "text"]).or(&opened["output"]["message"]);
        if opened["object"].str() == "response" || opened["output"].first()["type"].exists() {
            self.read_parameters(opened);
            messages(&opened["output"], Role::Assistant, &mut self.reply);
        } else if inner.exists() {
            messages(inner, Role::Assistant, &mut self.reply);
        } else if is_message(&opened["message"]) {
            messages(&opened["message"], Role::Assistant, &mut self.reply);
        } else if is_message(opened) || is_message(opened.first()) {
            messages(opened, Role::Assistant, &mut self.reply);
        } else if doc.exists() {
            self.reply.push(Message::new(Role::Assistant, doc.text()));
        }
    }

    pub fn store(self, mut record: Record, shard: &mut Shard) {
        let request = shard.messages(None, &self.request);
        (record.content.prompt, record.content.tools) = (shard.prompt(&self.system), shard.tools(&self.tools));
        (record.content.request, record.settings) = (request, self.settings);
        let index = shard.push(record);
        shard.reply(index, request, &self.reply);
    }
}

/// Stores the running of a tool, whose result can serve as a fixture.
pub fn store_execution(record: Record, name: &str, arguments: &Doc, result: &Doc, shard: &mut Shard) {
    let call = proposal(&Doc::Null, name, arguments);
    let result = result.exists().then(|| Message::result("", result.text(), record.error.is_some()));
    let index = shard.push(Record { kind: Kind::Tool, span: None, usage: Usage::default(), ..record });
    shard.reply(index, None, &Vec::from_iter([calling(call)].into_iter().chain(result)));
}

/// A provider's id for a response is the same in every source that saw it. A short one is a counter.
pub fn response_key(id: &str) -> Option<Key> {
    (id.len() >= 20).then(|| Key::of(&[id]))
}

pub fn milliseconds(start: Option<Timestamp>, end: Option<Timestamp>) -> Option<u64> {
    (end?.as_millisecond() - start?.as_millisecond()).try_into().ok()
}

fn is_message(doc: &Doc) -> bool {
    doc.any(&["role", "tool_calls", "toolCalls", "kwargs"]).exists()
        || matches!(doc["type"].str(), "ai" | "message" | "function_call" | "tool_use" | "tool-call" | "reasoning")
        || doc["content"].first()["type"].exists()
        || doc["type"].str() == "text" && doc["text"].exists()
}

pub fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push('\n');
    }
    text.push_str(more);
}

fn omit(message: &mut Message, kind: &str) {
    if !message.omitted.iter().any(|known| known == kind) {
        message.omitted.push(kind.into());
    }
}

pub fn proposal(id: &Doc, name: &str, arguments: &Doc) -> ToolProposal {
    let is_empty = !arguments.exists() || *arguments == Doc::Text("".into());
    let arguments = if is_empty { json!({}) } else { arguments.opened().value() };
    ToolProposal { id: id.name().unwrap_or_default(), name: name.into(), arguments }
}

pub fn calling(call: ToolProposal) -> Message {
    Message { role: Role::Assistant, tool_calls: vec![call], ..Message::default() }
}

fn call(doc: &Doc) -> ToolProposal {
    let (doc, id) = (doc["tool_call"].or(doc), ["call_id", "toolCallId", "toolUseId", "id"]);
    let function = doc["function"].or(doc);
    let name = function.any(&["name", "toolName"]).or(&doc["type"]).str();
    proposal(doc.any(&id), name, function.any(&["arguments", "input", "args", "action"]))
}

fn result(doc: &Doc) -> Message {
    let id = doc.any(&["tool_use_id", "call_id", "toolCallId", "toolUseId", "id"]).name().unwrap_or_default();
    let is_error = doc.any(&["is_error", "isError"]).is_true() || doc["status"].str() == "error";
    let mut message = Message::result(id, "", is_error || doc["response"]["error"].exists());
    match doc.any(&["content", "output", "response", "result"]) {
        Doc::List(parts) => parts.iter().for_each(|part| block(part, &mut message, &mut Vec::new())),
        other => message.text = other.text().into(),
    }
    message
}

/// The text of a string or of a list of blocks.
pub fn text_of(content: &Doc) -> String {
    let mut message = Message::default();
    blocks(content, &mut message, &mut Vec::new());
    message.text
}

fn blocks(content: &Doc, message: &mut Message, results: &mut Vec<Message>) {
    match content {
        Doc::List(parts) => parts.iter().for_each(|part| block(part, message, results)),
        part => block(part, message, results),
    }
}

fn block(part: &Doc, message: &mut Message, results: &mut Vec<Message>) {
    let part = part["message_content"].or(part);
    let (called, answered) = (part.any(&["functionCall", "toolUse"]), part.any(&["functionResponse", "toolResult"]));
    match part["type"].str() {
        "text" | "input_text" | "output_text" | "refusal" => {
            append(&mut message.text, &part.any(&["text", "content", "refusal"]).text());
        }
        "tool_use" | "tool_call" | "tool-call" | "server_tool_use" => message.tool_calls.push(call(part)),
        "tool_result" | "tool_call_response" | "tool-result" => results.push(result(part)),
        "thinking" | "redacted_thinking" | "reasoning" | "redacted-reasoning" => omit(message, "reasoning"),
        "file" if part["path"].exists() => {
            append(&mut message.text, &format!("{}:\n{}", part["path"].text(), part["content"].text()));
        }
        "image" | "image_url" | "input_image" => omit(message, "image"),
        "audio" | "input_audio" => omit(message, "audio"),
        "file" | "input_file" | "document" | "blob" | "uri" => omit(message, "file"),
        _ if called.exists() => message.tool_calls.push(call(called)),
        _ if answered.exists() => results.push(result(answered)),
        _ if part["thought"].is_true() || part["reasoningContent"].exists() => omit(message, "reasoning"),
        _ if part.any(&["inlineData", "inline_data", "fileData"]).or(&part["image"]["source"]).exists() => {
            omit(message, "file");
        }
        "" if part["text"].exists() && part.fields().len() <= 2 => append(&mut message.text, &part["text"].text()),
        _ => append(&mut message.text, &part.text()),
    }
}

/// Adds the messages that `doc` is. Those that name no role have `role`.
pub fn messages(doc: &Doc, role: Role, out: &mut Vec<Message>) {
    if let Doc::List(items) = doc {
        return items.iter().for_each(|item| messages(item, role, out));
    }
    let doc = doc["kwargs"].or(doc);
    let kind = doc["type"].str();
    if kind.ends_with("_call_output") {
        return out.push(result(doc));
    }
    if kind.ends_with("_call") {
        return out.push(calling(call(doc)));
    }
    let role = match &*doc.any(&["role", "type"]).str().trim().to_ascii_lowercase() {
        "system" | "developer" => Role::System,
        "user" | "human" => Role::User,
        "assistant" | "model" | "ai" | "gemini" | "reasoning" => Role::Assistant,
        "tool" | "function" => Role::Tool,
        _ => role,
    };
    let (mut message, results_before) = (Message::new(role, ""), out.len());
    let content = doc.any(&["content", "parts", "contents", "text"]);
    if doc["images"].first().exists() {
        omit(&mut message, "image");
    }
    let calls = doc.any(&["tool_calls", "toolCalls"]);
    let calls = if calls.first().exists() { calls } else { &doc["additional_kwargs"]["tool_calls"] };
    match content {
        _ if kind == "reasoning" => omit(&mut message, "reasoning"),
        Doc::Null if !doc["role"].exists() && !calls.exists() => block(doc, &mut message, out),
        content => blocks(content, &mut message, out),
    }
    append(&mut message.text, doc["refusal"].str());
    if message.tool_calls.is_empty() {
        let older = Some(&doc["function_call"]).filter(|call| call.exists());
        message.tool_calls.extend(calls.items().iter().chain(older).map(call));
    }
    // Text that comes with tools' results is the application's own.
    message.injected = role == Role::User && out.len() > results_before;
    if role == Role::Tool && out.len() == results_before {
        message.tool_call_id = Some(doc["tool_call_id"].name().unwrap_or_default());
        message.is_error = doc["is_error"].is_true() || doc["status"].str() == "error";
    }
    let is_empty = message.text.is_empty() && message.tool_calls.is_empty() && message.omitted.is_empty();
    if !is_empty || message.tool_call_id.is_some() {
        out.push(message);
    }
}

pub fn tools(doc: &Doc) -> Vec<ToolOffer> {
    let mut found = Vec::new();
    for item in doc.opened().items() {
        let item = item["tool"]["json_schema"].or(item).opened();
        match item.any(&["functionDeclarations", "function_declarations"]) {
            Doc::List(declared) => found.extend(declared.iter().filter_map(tool)),
            _ => found.extend(tool(&item)),
        }
    }
    found
}

/// A provider's built-in tool has a type and no schema, which leaves `parameters` null.
pub fn tool(doc: &Doc) -> Option<ToolOffer> {
    let inner = doc.any(&["function", "toolSpec"]).or(doc);
    let schema = inner.any(&["parameters", "input_schema", "inputSchema"]).opened();
    let is_built_in = !matches!(doc["type"].str(), "" | "function" | "custom");
    let parameters = match schema["json"].or(&schema) {
        Doc::Null if !is_built_in => json!({ "type": "object", "properties": {} }),
        schema => schema.value(),
    };
    Some(ToolOffer {
        name: inner["name"].or(&doc["type"]).name()?,
        description: inner["description"].str().into(),
        parameters,
    })
}

pub fn usage(doc: &Doc) -> Usage {
    let count = |names: &[&str]| doc.any(names).count();
    if let Some(prompt) = count(&["promptTokenCount"]) {
        let usage = Usage {
            input_tokens: sum([Some(prompt), count(&["toolUsePromptTokenCount"])]),
            output_tokens: count(&["candidatesTokenCount"]),
            cache_read_tokens: count(&["cachedContentTokenCount"]),
            cache_write_tokens: None,
            reasoning_tokens: count(&["thoughtsTokenCount"]),
        };
        return usage.with_reasoning_added();
    }
    let input = doc.any(&["prompt_tokens_details", "input_tokens_details"]);
    let output = doc.any(&["completion_tokens_details", "output_tokens_details"]);
    // Anthropic and Bedrock count these beside the input. A gateway that says `prompt_tokens` has added them.
    let read = count(&["cache_read_input_tokens", "cacheReadInputTokens"]);
    let written = count(&["cache_creation_input_tokens", "cacheWriteInputTokens"]);
    Usage {
        input_tokens: count(&["prompt_tokens", "promptTokens"])
            .or_else(|| sum([count(&["input_tokens", "inputTokens"]), read, written])),
        output_tokens: count(&["completion_tokens", "completionTokens", "output_tokens", "outputTokens"]),
        cache_read_tokens: read
            .or_else(|| count(&["cache_read_tokens", "cached_input_tokens", "cacheReadTokens"]))
            .or_else(|| input["cached_tokens"].count()),
        cache_write_tokens: written
            .or_else(|| count(&["cache_write_tokens", "cache_write_input_tokens", "cacheWriteTokens"])),
        reasoning_tokens: count(&["reasoning_tokens", "reasoning_output_tokens", "reasoningTokens"])
            .or_else(|| output["reasoning_tokens"].count()),
    }
}

/// What went wrong, if `doc` says that something did.
pub fn error(doc: &Doc) -> Option<String> {
    let said = doc["message"].or(&doc["data"]["message"]).or(doc);
    (*said != Doc::Bool(false)).then(|| said.text().into_owned()).filter(|text| !text.is_empty())
}

/// The workflow of a coding agent's session: the agent, and the last part of its directory.
pub fn project(agent: &str, directory: &str, is_sub_agent: bool) -> String {
    let name = directory.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or_default();
    let parts = [agent, name, if is_sub_agent { "sub-agent" } else { "" }];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
}
