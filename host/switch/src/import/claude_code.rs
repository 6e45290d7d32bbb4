//! Claude Code's sessions. One call is one `message.id`, however many lines it is written on.

use jiff::Timestamp;
use plane_graph::model::Role;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    chat,
    doc::Doc,
    input::{Input, Layout},
    shard::Shard,
};
use crate::record::{Content, Fidelity, Key, Link, Message, Record};

const BOOKKEEPING: &str = "attachment system progress summary file-history-snapshot ai-title custom-title last-prompt \
    queue-operation permission-mode agent-name agent-color agent-setting pr-link tag mode worktree-state";

/// Where a line leaves the conversation.
#[derive(Clone, Copy, Default)]
struct Node {
    link: Option<Link>,
    /// The reply whose blocks or results the line belongs to.
    reply: Option<usize>,
    time: Option<Timestamp>,
}

/// The lines of parallel tool calls branch, and the model saw them all. So they are put in a row.
struct Reply {
    record: usize,
    tip: Option<Link>,
    asked: Option<Timestamp>,
}

#[derive(Default)]
struct Session {
    nodes: FxHashMap<Key, Node>,
    replies: Vec<Reply>,
    /// By the id of the message, and of each tool call.
    by_id: FxHashMap<Key, usize>,
    blocks: FxHashSet<Key>,
}

pub fn read(input: Input, shard: &mut Shard) {
    let mut session = Session::default();
    let unwanted =
        &["toolUseResult", "snapshot", "attachment", "data", "userType", "entrypoint", "version", "gitBranch"];
    input.records(Layout { containers: &[], unwanted }, shard, &mut |line, shard| session.take(line, shard));
}

impl Session {
    fn take(&mut self, line: &Doc, shard: &mut Shard) {
        let parent = self.nodes.get(&Key::of(&[line["parentUuid"].str()])).copied().unwrap_or_default();
        let parent = Node { link: parent.reply.map_or(parent.link, |reply| self.replies[reply].tip), ..parent };
        let node = match line["type"].str() {
            "assistant" if line["message"]["model"].str() != "<synthetic>" => self.assistant(line, parent, shard),
            "user" => self.user(line, parent, shard),
            kind => {
                match line["subtype"].str() {
                    "compact_boundary" => shard.skip_compaction(),
                    _ if kind == "assistant" || BOOKKEEPING.split(' ').any(|known| known == kind) => {
                        shard.bookkeeping += 1
                    }
                    _ => shard.skip_unknown(&line["type"]),
                }
                parent
            }
        };
        if line["uuid"].exists() {
            self.nodes.insert(Key::of(&[line["uuid"].str()]), node);
        }
    }

    fn user(&mut self, line: &Doc, parent: Node, shard: &mut Shard) -> Node {
        let mut messages = Vec::new();
        chat::messages(&line["message"], Role::User, &mut messages);
        let is_injected = line["isMeta"].is_true() || line["isCompactSummary"].is_true() && parent.link.is_some();
        messages.iter_mut().for_each(|message| message.injected |= is_injected);
        let answers = messages.first().and_then(|first| self.by_id.get(&Key::of(&[first.tool_call_id.as_ref()?])));
        let (reply, time) = (answers.copied(), line["timestamp"].time());
        let link = shard.messages(reply.map_or(parent.link, |reply| self.replies[reply].tip), &messages);
        if let Some(reply) = reply {
            self.replies[reply].tip = link;
        }
        Node { link, reply, time }
    }

    fn assistant(&mut self, line: &Doc, parent: Node, shard: &mut Shard) -> Node {
        let (message, time) = (&line["message"], line["timestamp"].time());
        let id =
            message["id"].or(&line["uuid"]).name().map_or_else(|| shard.key_of(&line.text()), |id| Key::of(&[&id]));
        let index = *self.by_id.entry(id).or_insert_with(|| {
            let record = shard.push(Record {
                id,
                fidelity: Fidelity::Reconstructed,
                session: line["agentId"].or(&line["sessionId"]).str().into(),
                time,
                provider: Some("anthropic".into()),
                model: message["model"].name(),
                workflow: Some(chat::project("claude-code", line["cwd"].str(), line["isSidechain"].is_true())),
                content: Content { request: parent.link, ..Content::default() },
                ..Record::default()
            });
            self.replies.push(Reply { record, tip: parent.link, asked: parent.time });
            self.replies.len() - 1
        });
        let (reply, mut messages) = (&mut self.replies[index], Vec::new());
        chat::messages(message, Role::Assistant, &mut messages);
        // A line may be written again, or repeat the blocks before it.
        messages.retain_mut(|Message { tool_calls, text, .. }| {
            tool_calls.retain(|call| call.id.is_empty() || self.by_id.insert(Key::of(&[&call.id]), index).is_none());
            if !self.blocks.insert(id.then(text.as_bytes())) {
                text.clear();
            }
            !text.is_empty() || !tool_calls.is_empty()
        });
        reply.tip = shard.reply(reply.record, reply.tip, &messages);
        let (record, usage) = (&mut shard.records[reply.record], chat::usage(&message["usage"]));
        if usage.output_tokens >= record.usage.output_tokens {
            record.usage = usage;
        }
        record.latency_ms = chat::milliseconds(reply.asked, time);
        Node { link: reply.tip, reply: Some(index), time }
    }
}
