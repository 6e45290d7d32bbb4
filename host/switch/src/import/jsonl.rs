//! Logs of one call, or one conversation, to a record. `docs/switch-sources.md` has the shape.

use plane_graph::model::Role;

use super::{
    Standalone,
    chat::{self, Exchange},
    doc::Doc,
    input::{Layout, WRAPS},
    shard::Shard,
};
use crate::record::{Key, Record};

#[derive(Default)]
pub struct Reader;

impl Standalone for Reader {
    const LAYOUT: Layout = Layout { containers: &["calls", "traces", "records"], unwanted: &[] };

    fn take(&mut self, doc: &Doc, shard: &mut Shard) {
        if doc[WRAPS].exists() {
            return;
        }
        let (request, answer) = (doc["request"].opened(), doc.any(&["response", "output", "completion"]));
        let (request, response) = (request.or(doc), answer.opened());
        let usage = doc["usage"].or(response.any(&["usage", "usageMetadata"])).opened();
        let (usage, error) = (chat::usage(usage.or(doc)), chat::error(&doc["error"]));
        let mut exchange = Exchange::default();
        if doc["request"].exists() || doc.any(&["messages", "contents", "input", "prompt"]).exists() {
            exchange.read_request(request);
        } else if usage.total().is_none() && !answer.exists() {
            return shard.skip("a record without a request, a response or usage");
        }
        if doc["request"].exists() {
            exchange.read_parameters(doc);
        }
        exchange.read_reply(answer);

        let session = doc.any(&["session", "session_id", "sessionId", "conversation_id", "trace_id"]).name();
        let time = doc.any(&["timestamp", "time", "created_at", "start_time"]).or(&response["created"]).time();
        let own_id = doc.any(&["id", "request_id"]).name().unwrap_or_default();
        // An application's own request may take several calls.
        let asked = || shard.key_of(&doc.any(&["request", "messages", "contents", "input", "prompt"]).text()).0;
        let logged = || chat::response_key(&own_id).map(|id| if doc["id"].exists() { id } else { id.and(asked()) });
        let id = chat::response_key(response.any(&["id", "responseId"]).str()).or_else(logged);
        // Without an id or a time, only its place tells a call from an equal one.
        let place = if own_id.is_empty() && time.is_none() { shard.position.1 } else { 0 };
        let record = Record {
            id: id.unwrap_or_else(|| shard.key_of(&doc.text()).and(place)),
            session: session.unwrap_or_default(),
            time,
            provider: doc["provider"].name(),
            model: doc["model"].or(response.any(&["model", "modelVersion"])).or(&request["model"]).name(),
            workflow: doc["workflow"].name(),
            label: doc.any(&["name", "agent"]).name(),
            cost: doc.any(&["cost", "cost_usd"]).float(),
            latency_ms: doc.any(&["latency_ms", "duration_ms"]).count(),
            usage,
            error,
            ..Record::default()
        };
        let ends_in_reply = exchange.request.last().is_some_and(|last| last.role == Role::Assistant);
        if answer.exists() || !ends_in_reply {
            exchange.store(record, shard);
        } else if usage.total().is_some() {
            exchange.reply.extend(exchange.request.pop());
            exchange.store(record, shard);
        } else {
            store_conversation(exchange, &record, shard);
        }
    }
}

/// Each of the assistant's messages is a call. A log may repeat a session as it grows.
fn store_conversation(exchange: Exchange, shared: &Record, shard: &mut Shard) {
    let mut shared = Record { settings: exchange.settings, cost: None, latency_ms: None, ..shared.clone() };
    (shared.content.prompt, shared.content.tools) = (shard.prompt(&exchange.system), shard.tools(&exchange.tools));
    let scope = if shared.session.is_empty() { shared.id } else { Key::of(&[&shared.session]) };
    let mut tip = None;
    for messages in exchange.request.chunk_by(|a, b| (a.role == Role::Assistant) == (b.role == Role::Assistant)) {
        if messages[0].role != Role::Assistant {
            tip = shard.messages(tip, messages);
            continue;
        }
        shared.content.request = tip;
        let index = shard.push(shared.clone());
        tip = shard.reply(index, tip, messages);
        shard.records[index].id = scope.and(tip.unwrap_or_default().key.0);
    }
}
