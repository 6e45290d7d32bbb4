//! OpenTelemetry spans, in the current and the older GenAI conventions and in OpenInference's.

use std::{borrow::Cow, collections::BTreeMap};

use data_encoding::{BASE64, HEXLOWER};
use plane_graph::model::Role;

use super::{
    Standalone,
    chat::{self, Exchange},
    doc::Doc,
    input::{Layout, WRAPS},
    shard::Shard,
};
use crate::record::{Key, Kind, Record, Usage};

#[derive(Default)]
pub struct Reader {
    service: Option<String>,
}

impl Standalone for Reader {
    const LAYOUT: Layout = Layout {
        containers: &[
            "resourceSpans",
            "resource_spans",
            "batches",
            "scopeSpans",
            "scope_spans",
            "instrumentationLibrarySpans",
            "spans",
        ],
        unwanted: &[],
    };

    fn take(&mut self, span: &Doc, shard: &mut Shard) {
        if span["resource"].exists() {
            let service = attributes(&span["resource"]["attributes"])["service.name"].name();
            self.service = service.filter(|name| !name.starts_with("unknown_service"));
        }
        let (trace, own) = (id(span.any(&["traceId", "trace_id"])), id(span.any(&["spanId", "span_id"])));
        if span[WRAPS].exists() || own.is_empty() && span.any(&["resource", "scope"]).exists() {
            return;
        }
        if own.is_empty() {
            return shard.skip("a record that is not a span");
        }
        let (key, parent) = (Key::of(&[&trace, &own]), id(span.any(&["parentSpanId", "parent_span_id"])));
        if !parent.is_empty() {
            shard.spans.push((key, Key::of(&[&trace, &parent])));
        }
        let all = span["attributes"].opened();
        let all = &attributes(&all);
        let usage = usage(all);
        let operation =
            all.any(&["gen_ai.operation.name", "openinference.span.kind", "llm.request.type", "traceloop.span.kind"]);
        let model = all.any(&["gen_ai.response.model", "gen_ai.request.model", "llm.model_name"]).name();
        let kind = match &*operation.str().to_ascii_lowercase() {
            "execute_tool" | "tool" => Kind::Tool,
            "chat" | "text_completion" | "completion" | "generate_content" | "llm" | "embeddings" | "embedding" => {
                Kind::Call
            }
            "invoke_agent" | "agent" | "chain" | "workflow" if usage.total().is_some() => Kind::Totals,
            _ if usage.total().is_some() => Kind::Call,
            // The older conventions name no operation, and a call that failed or streamed has no usage.
            "" if model.is_some() => Kind::Call,
            _ => return shard.bookkeeping += 1,
        };
        let (status, time) = (&span["status"], span.any(&["startTimeUnixNano", "start_time_unix_nano"]).time());
        let has_failed = status["code"].count() == Some(2) || status["code"].str().ends_with("ERROR");
        let response = chat::response_key(all["gen_ai.response.id"].str()).filter(|_| kind == Kind::Call);
        let record = Record {
            id: response.unwrap_or(key),
            kind,
            session: trace,
            time,
            latency_ms: chat::milliseconds(time, span.any(&["endTimeUnixNano", "end_time_unix_nano"]).time()),
            error: has_failed.then(|| status["message"].name().or(all["error.type"].name()).unwrap_or("failed".into())),
            ..Record::default()
        };
        if kind == Kind::Tool {
            let name = all.any(&["gen_ai.tool.name", "tool.name", "traceloop.entity.name"]).or(&span["name"]).str();
            let arguments = all.any(&["gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input"]);
            let result = all.any(&["gen_ai.tool.call.result", "output.value", "traceloop.entity.output"]);
            return chat::store_execution(record, name, arguments, result, shard);
        }
        let record = Record {
            provider: all.any(&["gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"]).name(),
            label: all.any(&["gen_ai.agent.name", "traceloop.workflow.name"]).name().or_else(|| self.service.clone()),
            span: Some(key),
            model,
            usage,
            ..record
        };
        let is_chat = kind == Kind::Call && !operation.str().to_ascii_lowercase().starts_with("embedding");
        if is_chat { exchange(all, &span["events"]) } else { Exchange::default() }.store(record, shard);
    }
}

/// In hexadecimal, which some exporters write in base64.
fn id(doc: &Doc) -> String {
    let text = doc.str();
    let decoded = matches!(text.len(), 12 | 24).then(|| BASE64.decode(text.as_bytes()).ok()).flatten();
    decoded.map_or_else(|| text.to_ascii_lowercase(), |bytes| HEXLOWER.encode(&bytes))
}

/// A list of keys and typed values as a plain object.
fn attributes<'a>(list: &'a Doc) -> Doc<'a> {
    match list {
        Doc::List(items) => {
            Doc::Map(items.iter().map(|item| (item["key"].str().into(), plain(&item["value"]))).collect())
        }
        other => Doc::Map(other.fields().iter().map(|(key, value)| (Cow::from(&**key), plain(value))).collect()),
    }
}

fn plain<'a>(value: &'a Doc) -> Doc<'a> {
    match value.fields() {
        [(kind, inner)] if kind.starts_with("array") => Doc::List(inner["values"].items().iter().map(plain).collect()),
        [(kind, inner)] if kind.starts_with("kvlist") => attributes(&inner["values"]),
        [(kind, inner)] if kind.starts_with("int") => inner.count().map_or(Doc::Null, |it| Doc::Number(it.into())),
        [(kind, inner)] if kind.ends_with("Value") || kind.ends_with("_value") => plain(inner),
        _ if matches!(value, Doc::Text(_)) => Doc::Text(value.str().into()),
        _ => value.clone(),
    }
}

fn usage(all: &Doc) -> Usage {
    let count = |names: &[&str]| all.any(names).count();
    let usage = Usage {
        input_tokens: count(&["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"]),
        output_tokens: count(&[
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
        ]),
        cache_read_tokens: count(&[
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "llm.token_count.prompt_details.cache_read",
        ]),
        cache_write_tokens: count(&[
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "llm.token_count.prompt_details.cache_write",
        ]),
        reasoning_tokens: count(&[
            "gen_ai.usage.reasoning.output_tokens",
            "gen_ai.usage.reasoning_tokens",
            "llm.usage.reasoning_tokens",
            "llm.token_count.completion_details.reasoning",
        ]),
    };
    // An input that is smaller than its cache cannot have included it.
    let cached = crate::record::sum([usage.cache_read_tokens, usage.cache_write_tokens]);
    if cached > usage.input_tokens { usage.with_cache_added() } else { usage }
}

/// What attributes such as `PREFIX0.role` spell out, with lists where their names have numbers.
fn nested<'a>(all: &'a Doc, prefix: &str) -> Doc<'a> {
    fn build<'a>(paths: Vec<(&'a str, &'a Doc)>, depth: u8) -> Doc<'a> {
        if let Some((_, value)) = paths.iter().find(|(path, _)| path.is_empty() || depth == 0) {
            return plain(value);
        }
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for (path, value) in paths {
            let (name, rest) = path.split_once('.').unwrap_or((path, ""));
            children.entry((name.parse::<u64>().ok(), name)).or_default().push((rest, value));
        }
        match children.keys().next() {
            None => Doc::Null,
            Some((Some(_), _)) => Doc::List(children.into_values().map(|paths| build(paths, depth - 1)).collect()),
            Some(_) => Doc::Map(
                children.into_iter().map(|((_, name), paths)| (name.into(), build(paths, depth - 1))).collect(),
            ),
        }
    }
    build(all.fields().iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value))).collect(), 12)
}

fn exchange(all: &Doc, events: &Doc) -> Exchange {
    let mut exchange = Exchange::default();
    exchange.read_system(&all["gen_ai.system_instructions"].opened());
    exchange.read_parameters(&nested(all, "gen_ai.request."));
    exchange.read_parameters(&all["llm.invocation_parameters"].opened());
    for tools in [&all["gen_ai.tool.definitions"], &nested(all, "llm.request.functions."), &nested(all, "llm.tools.")] {
        exchange.read_tools(tools);
    }
    let listed = |prefixes: [&str; 2]| {
        let lists = prefixes.map(|prefix| nested(all, prefix));
        let items = lists.iter().find(|list| list.exists()).map_or(&[][..], Doc::items);
        Some(Doc::List(items.iter().map(|item| item["message"].or(item).clone()).collect()))
            .filter(|_| !items.is_empty())
    };
    match (&all["gen_ai.input.messages"], listed(["gen_ai.prompt.", "llm.input_messages."])) {
        (Doc::Null, Some(messages)) => exchange.read_messages(&messages),
        (messages, _) => exchange.read_request(messages.or(all.any(&["gen_ai.prompt", "input.value"]))),
    }
    match (&all["gen_ai.output.messages"], listed(["gen_ai.completion.", "llm.output_messages."])) {
        (Doc::Null, Some(messages)) => chat::messages(&messages, Role::Assistant, &mut exchange.reply),
        (messages, _) => exchange.read_reply(messages.or(all.any(&["gen_ai.completion", "output.value"]))),
    }
    if exchange.request.is_empty() {
        events.items().iter().for_each(|event| read_event(event, &mut exchange));
    }
    exchange
}

/// The older conventions put each message in an event.
fn read_event(event: &Doc, exchange: &mut Exchange) {
    let (name, all) = (event["name"].str(), attributes(&event["attributes"]));
    if let Some(role) = name.strip_prefix("gen_ai.").and_then(|name| name.strip_suffix(".message")) {
        let (content, calls) = (all["content"].opened().into_owned(), all["tool_calls"].opened().into_owned());
        let fields = [
            ("role", Doc::Text(role.into())),
            ("content", content),
            ("tool_calls", calls),
            ("tool_call_id", all["id"].clone()),
        ];
        exchange.read_messages(&Doc::Map(fields.map(|(name, value)| (name.into(), value)).into()));
    } else if name == "gen_ai.choice" {
        exchange.read_reply(all.any(&["message", "content"]));
    } else {
        exchange.read_request(all.any(&["gen_ai.input.messages", "gen_ai.prompt"]));
        exchange.read_reply(all.any(&["gen_ai.output.messages", "gen_ai.completion"]));
    }
}
