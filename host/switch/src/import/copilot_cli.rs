//! Copilot CLI's events. One call is one `apiCallId`, or a compaction.
//!
//! Messages carry only their output tokens. The input comes as totals, from a record for each call
//! or else from the last shutdown, less whatever has been counted already.

use std::collections::BTreeMap;

use jiff::Timestamp;
use plane_graph::model::Role;
use rustc_hash::FxHashMap;

use super::{
    chat,
    doc::Doc,
    input::{Input, Layout},
    shard::Shard,
};
use crate::record::{Content, Fidelity, Key, Kind, Link, Message, Record, Stored, Usage};

const FAMILIES: &str = "session assistant tool subagent system user hook skill permission abort";

/// The main agent's conversation, or a sub-agent's.
#[derive(Default)]
struct Thread {
    prompt: Option<Stored>,
    tip: Option<Link>,
    asked: Option<Timestamp>,
}

/// One model's usage since its counter started.
#[derive(Default)]
struct Meter {
    restarts: u64,
    counted: Usage,
    covered: u64,
    /// As they stood at the last shutdown: its total, and the two above.
    settled: (Option<u64>, Usage, u64),
}

#[derive(Default)]
struct Session {
    id: String,
    directory: String,
    threads: FxHashMap<String, Thread>,
    calls: FxHashMap<Key, usize>,
    meters: BTreeMap<String, Meter>,
    has_output_in_messages: bool,
    /// The index of each usage record and compaction, by its input and output.
    metered: FxHashMap<(Option<u64>, Option<u64>), usize>,
}

pub fn read(input: Input, shard: &mut Shard) {
    let mut session = Session::default();
    input.records(Layout::default(), shard, &mut |event, shard| session.take(event, shard));
}

impl Session {
    fn record(&self, event: &Doc, id: Key, model: &str) -> Record {
        Record {
            id,
            fidelity: Fidelity::Reconstructed,
            session: event["agentId"].name().unwrap_or_else(|| self.id.clone()),
            time: event["timestamp"].time(),
            provider: Some("github-copilot".into()),
            model: Some(model).filter(|model| !model.is_empty()).map(String::from),
            workflow: Some(chat::project("copilot-cli", &self.directory, event["agentId"].exists())),
            ..Record::default()
        }
    }

    fn take(&mut self, event: &Doc, shard: &mut Shard) {
        let (kind, data) = (event["type"].str(), &event["data"]);
        let thread = self.threads.entry(event["agentId"].str().into()).or_default();
        let mut hear = |message| {
            (thread.tip, thread.asked) = (Some(shard.message(thread.tip, &message)), event["timestamp"].time());
        };
        match kind {
            _ if event["checkpoint"].or(&data["checkpoint"]).is_true() => shard.bookkeeping += 1,
            "session.start" => {
                (self.id, self.directory) = (data["sessionId"].str().into(), data["context"]["cwd"].str().into());
            }
            "system.message" => thread.prompt = shard.prompt(data["content"].str()),
            "user.message" => hear(Message::new(Role::User, data["content"].text())),
            "tool.execution_complete" => {
                let text = data["result"]["content"].or(&data["error"]["message"]).text();
                hear(Message::result(data["toolCallId"].str(), text, data["success"] == Doc::Bool(false)));
            }
            "assistant.message" => self.reply(event, shard),
            "session.compaction_complete" => {
                if data["summaryContent"].exists() {
                    let summary = Message { injected: true, ..Message::new(Role::User, data["summaryContent"].text()) };
                    thread.tip = Some(shard.message(None, &summary));
                }
                self.compaction(event, shard);
            }
            "session.usage_record" => self.usage_record(event, shard),
            "session.shutdown" => data["modelMetrics"].fields().iter().for_each(|(model, metrics)| {
                self.shutdown(event, model, metrics, shard);
            }),
            _ if FAMILIES.split(' ').any(|family| kind.split('.').next() == Some(family)) => shard.bookkeeping += 1,
            _ => shard.skip_unknown(&event["type"]),
        }
    }

    fn reply(&mut self, event: &Doc, shard: &mut Shard) {
        let (data, model) = (&event["data"], event["data"]["model"].str());
        let own = data.any(&["apiCallId", "messageId"]).or(&event["id"]).str();
        let id = chat::response_key(own).unwrap_or_else(|| Key::of(&[&self.id, own]));
        let record = self.record(event, id, model);
        let (time, thread) = (record.time, self.threads.entry(event["agentId"].str().into()).or_default());
        let content = Content { prompt: thread.prompt, request: thread.tip, ..Content::default() };
        let index = *self.calls.entry(id).or_insert_with(|| shard.push(Record { content, ..record }));
        let calls = data["toolRequests"].items().iter();
        let tool_calls = calls.map(|call| chat::proposal(&call["toolCallId"], call["name"].str(), &call["arguments"]));
        let message =
            Message { tool_calls: tool_calls.collect(), ..Message::new(Role::Assistant, data["content"].text()) };
        thread.tip = shard.reply(index, thread.tip, &[message]);

        // Each chunk of a call may repeat its count.
        let record = &mut shard.records[index];
        let usage =
            Usage { output_tokens: data["outputTokens"].count().max(record.usage.output_tokens), ..Usage::default() };
        self.meters.entry(model.into()).or_default().counted += usage.less(record.usage);
        self.has_output_in_messages |= usage.output_tokens.is_some();
        (record.usage, record.latency_ms) = (usage, chat::milliseconds(thread.asked, time));
    }

    fn compaction(&mut self, event: &Doc, shard: &mut Shard) {
        let used = &event["data"]["compactionTokensUsed"];
        let (id, usage) = (Key::of(&[&self.id, event["id"].str()]), chat::usage(used));
        let record =
            Record { usage, latency_ms: used["duration"].count(), ..self.record(event, id, used["model"].str()) };
        match self.metered.insert((usage.input_tokens, usage.output_tokens), shard.records.len()) {
            Some(index) if shard.records.get(index).is_some_and(|twin| twin.kind == Kind::Totals) => {
                let (meter, twin) =
                    (self.meters.entry(used["model"].str().into()).or_default(), &mut shard.records[index]);
                (meter.counted, meter.covered) = (meter.counted.less(twin.usage), meter.covered.saturating_sub(1));
                (twin.usage, twin.covers) = (Usage::default(), 0);
            }
            _ => {}
        }
        shard.push(record);
    }

    fn usage_record(&mut self, event: &Doc, shard: &mut Shard) {
        let (data, used) = (&event["data"], &event["data"]["usage"]);
        let (mut usage, model) = (chat::usage(used), used["model"].or(&data["model"]).str());
        let known = *self.metered.entry((usage.input_tokens, usage.output_tokens)).or_insert(shard.records.len());
        if shard.records.get(known).is_some_and(|twin| twin.kind == Kind::Call) {
            return shard.bookkeeping += 1;
        }
        usage.output_tokens = usage.output_tokens.filter(|_| !self.has_output_in_messages);
        let own = used["accounting"].or(&data["accounting"])["usageId"].or(&event["id"]).str();
        let meter = self.meters.entry(model.into()).or_default();
        meter.counted += usage;
        meter.covered += 1;
        shard.push(Record {
            kind: Kind::Totals,
            usage,
            covers: 1,
            ..self.record(event, Key::of(&["copilot", own]), model)
        });
    }

    /// The totals grow across resumes. Each is stored under one id, so the largest alone counts.
    fn shutdown(&mut self, event: &Doc, model: &str, metrics: &Doc, shard: &mut Shard) {
        let (meter, total) = (self.meters.entry(model.into()).or_default(), chat::usage(&metrics["usage"]));
        let (before, counted, covered) = meter.settled;
        if total.total() < before {
            meter.restarts += 1;
            (meter.counted, meter.covered) = (meter.counted.less(counted), meter.covered.saturating_sub(covered));
        }
        meter.settled = (total.total(), meter.counted, meter.covered);
        let (usage, covers) = (total.less(meter.counted), metrics["requests"]["count"].count().unwrap_or(0));
        let (id, covers) = (Key::of(&[&self.id, model]).and(meter.restarts), covers.saturating_sub(meter.covered));
        shard.push(Record { kind: Kind::Totals, usage, covers, ..self.record(event, id, model) });
    }
}
