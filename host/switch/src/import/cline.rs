//! Cline's sessions, and the tasks of its older versions.

use std::path::Path;

use plane_graph::model::Role;

use super::{
    chat,
    doc::Doc,
    input::{Input, Layout},
    shard::Shard,
};
use crate::record::{Content, Fidelity, Key, Kind, Record, Usage};

/// Lies beside a task's `ui_messages.json`.
pub const TASK_MESSAGES: &str = "api_conversation_history.json";

pub fn read(input: Input, path: &Path, shard: &mut Shard) {
    let task = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let mut requests = Vec::new();
    input.records(Layout::default(), shard, &mut |doc, shard| match doc["messages"].exists() {
        true => read_session(doc, shard),
        false => read_task_entry(doc, &task, &mut requests, shard),
    });
    if !requests.is_empty() {
        add_task_messages(&path.with_file_name(TASK_MESSAGES), &requests, shard);
    }
}

fn read_session(session: &Doc, shard: &mut Shard) {
    let (prompt, mut tip, mut asked) = (shard.prompt(session["system_prompt"].str()), None, None);
    for (doc, number) in session["messages"].items().iter().zip(1..) {
        shard.position = ("message", number);
        let (time, mut messages) = (doc["ts"].time(), Vec::new());
        chat::messages(doc, Role::User, &mut messages);
        if doc["role"].str() != "assistant" {
            (tip, asked) = (shard.messages(tip, &messages), time);
            continue;
        }
        let index = shard.push(Record {
            id: match doc["id"].name() {
                Some(id) => Key::of(&["cline", &id, &doc["ts"].text()]),
                None => Key::of(&[session["sessionId"].str()]).and(number),
            },
            fidelity: Fidelity::Reconstructed,
            session: session["sessionId"].str().into(),
            time,
            provider: doc["modelInfo"]["provider"].name(),
            model: doc["modelInfo"]["id"].name(),
            workflow: Some(chat::project("cline", "", !matches!(session["agent"].str(), "" | "lead"))),
            usage: chat::usage(&doc["metrics"]),
            cost: doc["metrics"]["cost"].float(),
            latency_ms: chat::milliseconds(asked, time),
            content: Content { prompt, request: tip, ..Content::default() },
            ..Record::default()
        });
        tip = shard.reply(index, tip, &messages);
    }
}

fn read_task_entry(entry: &Doc, task: &str, requests: &mut Vec<usize>, shard: &mut Shard) {
    let kind = match entry["say"].str() {
        "api_req_started" | "api_req_finished" => Kind::Call,
        "deleted_api_reqs" | "subagent_usage" => Kind::Totals,
        _ if entry["ts"].exists() => return shard.bookkeeping += 1,
        _ => return shard.skip_unknown(&entry["type"]),
    };
    let details = entry["text"].opened();
    let usage = Usage {
        input_tokens: details["tokensIn"].count(),
        output_tokens: details["tokensOut"].count(),
        cache_read_tokens: details["cacheReads"].count(),
        cache_write_tokens: details["cacheWrites"].count(),
        reasoning_tokens: None,
    };
    let (usage, cost) = (usage.with_cache_added(), details["cost"].float());
    if let ("api_req_finished", Some(&started)) = (entry["say"].str(), requests.last()) {
        let record = &mut shard.records[started];
        (record.usage, record.cost) = (if usage.is_known() { usage } else { record.usage }, cost.or(record.cost));
        return;
    }
    let index = shard.push(Record {
        id: Key::of(&["cline", task, entry["say"].str(), &entry["ts"].text()]),
        kind,
        fidelity: Fidelity::Reconstructed,
        session: task.into(),
        time: entry["ts"].time(),
        provider: entry["modelInfo"]["providerId"].name(),
        model: entry["modelInfo"]["modelId"].name(),
        workflow: Some("cline".into()),
        usage,
        cost,
        error: details.any(&["streamingFailedMessage", "cancelReason"]).name(),
        ..Record::default()
    });
    requests.extend((kind == Kind::Call).then_some(index));
}

/// No id ties a request to its reply, so they are paired only if their numbers agree.
fn add_task_messages(path: &Path, requests: &[usize], shard: &mut Shard) {
    let mut messages = Vec::new();
    if let Ok(input) = Input::open(path) {
        input.records(Layout::default(), shard, &mut |doc, _| chat::messages(doc, Role::User, &mut messages));
    }
    shard.position = ("", 0);
    if messages.iter().filter(|message| message.role == Role::Assistant).count() != requests.len() {
        return shard.skip("the messages of a task, which are missing or do not match its requests");
    }
    let (mut tip, mut requests) = (None, requests.iter());
    for message in messages.chunks(1) {
        tip = match (message[0].role == Role::Assistant).then(|| requests.next()).flatten() {
            Some(&index) => {
                shard.records[index].content.request = tip;
                shard.reply(index, tip, message)
            }
            None => shard.messages(tip, message),
        };
    }
}
