//! Codex's rollouts. One call is one change of the cumulative usage.
//!
//! A fork copies its parent's turns with new times, so a call is known by its turn and its number there.

use jiff::Timestamp;
use plane_graph::model::Role;

use super::{
    chat,
    doc::Doc,
    input::{Input, Layout},
    shard::Shard,
};
use crate::record::{Content, Fidelity, Key, Link, Record, Usage};

const INJECTED: [&str; 6] =
    ["# AGENTS.md", "<environment_context", "<user_instructions", "<turn_aborted", "<skill", "<subagent_notification"];

#[derive(Default)]
struct Session {
    /// What the session's calls have in common.
    shared: Option<Record>,
    /// The session or the turn, and how many calls it has had.
    scope: (Key, u64),
    is_in_named_turn: bool,
    tip: Option<Link>,
    asked: Option<Timestamp>,
    /// The latest call, while more of its reply or its usage may come.
    open: Option<usize>,
    /// Some versions write a call's usage before its reply.
    usage_came_first: bool,
    /// The latest item was a tool's result, so the model's next one belongs to another call.
    has_results: bool,
    cumulative: Option<Usage>,
    has_usage_records: bool,
    /// The conversation before each turn.
    turns: Vec<Option<Link>>,
    /// The lines before this ordinal are the parent's.
    inherited: u64,
}

pub fn read(input: Input, shard: &mut Shard) {
    let mut session = Session::default();
    input.records(Layout::default(), shard, &mut |line, shard| session.take(line, shard));
}

impl Session {
    fn take(&mut self, line: &Doc, shard: &mut Shard) {
        let payload = &line["payload"];
        let is_inherited = line["ordinal"].count().is_some_and(|ordinal| ordinal < self.inherited);
        match (line["type"].str(), payload["type"].str()) {
            ("session_meta", _) => self.begin(payload, shard),
            ("turn_context", _) => {
                self.enter_turn(payload);
                self.shared.get_or_insert_default().model = payload["model"].name();
            }
            ("response_item", _) => self.item(payload, line["timestamp"].time(), is_inherited, shard),
            ("event_msg", "token_count") => self.count(line, is_inherited, shard),
            ("token_usage_record", _) if !is_inherited => {
                self.has_usage_records = true;
                let usage = chat::usage(&payload["usage"]);
                let is_counted = self.open.is_some_and(|open| shard.records[open].usage.total() == usage.total());
                if !is_counted {
                    self.meter(usage, line["timestamp"].time(), shard);
                }
            }
            ("event_msg", "task_started" | "turn_started") => {
                self.enter_turn(payload);
                self.turns.push(self.tip);
                self.open = None;
            }
            ("event_msg", "thread_rolled_back") => {
                let kept = self.turns.len().saturating_sub(payload["num_turns"].count().unwrap_or(0) as usize);
                self.tip = self.turns.drain(kept..).next().unwrap_or(self.tip);
            }
            ("event_msg", "turn_aborted" | "error") => {
                if let Some(open) = self.open {
                    shard.records[open].error = payload.any(&["message", "reason", "type"]).name();
                }
            }
            ("compacted", _) => {
                let mut messages = Vec::new();
                chat::messages(payload["replacement_history"].or(&payload["message"]), Role::User, &mut messages);
                messages.retain(|message| !message.text.starts_with(r#"{"type":"compaction""#));
                (self.tip, self.open) = (shard.messages(None, &messages), None);
                shard.skip_compaction();
            }
            ("event_msg" | "token_usage_record", _) => shard.bookkeeping += 1,
            _ => shard.skip_unknown(&line["type"]),
        }
    }

    /// The first of these is the file's own session, and any other repeats it or is its parent's.
    fn begin(&mut self, meta: &Doc, shard: &mut Shard) {
        if self.shared.as_ref().is_some_and(|shared| shared.session == meta["id"].str()) {
            return shard.bookkeeping += 1;
        }
        (self.scope, self.is_in_named_turn) = ((Key::of(&["codex", meta["id"].str()]), 0), false);
        if self.shared.is_some() {
            return;
        }
        self.inherited = meta["subagent_history_start_ordinal"].count().unwrap_or(0);
        let prompt = shard.prompt(meta["base_instructions"]["text"].or(&meta["instructions"]).str());
        self.shared = Some(Record {
            fidelity: Fidelity::Reconstructed,
            session: meta["id"].str().into(),
            provider: meta["model_provider"].name(),
            workflow: Some(chat::project("codex", meta["cwd"].str(), meta["source"]["subagent"].exists())),
            content: Content { prompt, ..Content::default() },
            ..Record::default()
        });
    }

    fn enter_turn(&mut self, payload: &Doc) {
        // Older versions only count their turns, which tells no session's from another's.
        if let Some(turn) = chat::response_key(payload["turn_id"].str()).filter(|turn| *turn != self.scope.0) {
            (self.scope, self.is_in_named_turn) = ((turn, 0), true);
        }
    }

    fn start_call(&mut self, time: Option<Timestamp>, shard: &mut Shard) -> usize {
        self.scope.1 += 1;
        // Without ids of turns, a fork goes on with the same numbers as its parent, and only what was asked differs.
        let asked = self.tip.and_then(|tip| tip.turn).filter(|_| !self.is_in_named_turn).unwrap_or_default();
        let mut record =
            Record { id: self.scope.0.and(self.scope.1).and(asked.0), time, ..self.shared.clone().unwrap_or_default() };
        record.content.request = self.tip;
        self.usage_came_first = false;
        *self.open.insert(shard.push(record))
    }

    fn item(&mut self, item: &Doc, time: Option<Timestamp>, is_inherited: bool, shard: &mut Shard) {
        let kind = item["type"].str();
        if !matches!(kind, "message" | "reasoning") && !kind.ends_with("_call") && !kind.ends_with("_call_output") {
            return shard.skip_unknown(&item["type"]);
        }
        let mut messages = Vec::new();
        chat::messages(item, Role::User, &mut messages);
        let Some(message) = messages.first_mut() else { return };
        if message.role != Role::Assistant || is_inherited {
            message.injected = message.role == Role::User && INJECTED.iter().any(|it| message.text.starts_with(it));
            self.has_results = message.role == Role::Tool;
            if message.opens_turn() {
                self.open = None;
            }
            (self.tip, self.asked) = (shard.messages(self.tip, &messages), time);
            return;
        }
        let is_answered = std::mem::take(&mut self.has_results);
        let goes_on = |open: &usize| self.usage_came_first || !is_answered && !shard.records[*open].usage.is_known();
        let index = self.open.filter(goes_on).unwrap_or_else(|| self.start_call(time, shard));
        self.tip = shard.reply(index, self.tip, &messages);
        shard.records[index].latency_ms = chat::milliseconds(self.asked, time);
    }

    fn count(&mut self, line: &Doc, is_inherited: bool, shard: &mut Shard) {
        let info = &line["payload"]["info"];
        let (total, last) = (chat::usage(&info["total_token_usage"]), chat::usage(&info["last_token_usage"]));
        if !total.is_known() || self.cumulative == Some(total) {
            return shard.bookkeeping += 1;
        }
        let before = self.cumulative.replace(total);
        let last = if last.is_known() { last } else { total.less(before.unwrap_or_default()) };
        // A child that only points at its parent's history starts by repeating the parent's last event.
        let is_parents = is_inherited || before.is_none() && total != last && self.open.is_none();
        if is_parents || self.has_usage_records || last.total() == Some(0) {
            return shard.bookkeeping += 1;
        }
        self.meter(last, line["timestamp"].time(), shard);
    }

    fn meter(&mut self, usage: Usage, time: Option<Timestamp>, shard: &mut Shard) {
        let unmetered = self.open.filter(|open| !shard.records[*open].usage.is_known());
        let index = unmetered.unwrap_or_else(|| self.start_call(time, shard));
        self.usage_came_first = unmetered.is_none();
        shard.records[index].usage = usage;
    }
}
