//! Gemini CLI's sessions: a log of changes to a history. One call is one message that ever had tokens.

use std::path::Path;

use jiff::Timestamp;
use plane_graph::model::Role;
use rustc_hash::FxHashSet;

use super::{
    chat,
    doc::Doc,
    input::{Input, Layout},
    shard::Shard,
};
use crate::record::{Content, Fidelity, Key, Link, Message, Record, Usage, sum};

struct Entry {
    id: String,
    time: Option<Timestamp>,
    messages: Vec<Message>,
}

#[derive(Default)]
struct Session {
    id: String,
    workflow: String,
    history: Vec<Entry>,
    /// The conversation after each of the history's first entries, as far as those are stored.
    links: Vec<Option<Link>>,
    known: FxHashSet<String>,
    metered: FxHashSet<String>,
    unmetered: FxHashSet<String>,
}

pub fn read(input: Input, path: &Path, shard: &mut Shard) {
    let project = path.ancestors().skip_while(|part| !part.ends_with("chats")).nth(1).unwrap_or(Path::new(""));
    let mut session = Session::default();
    input.records(Layout::default(), shard, &mut |line, shard| {
        if line["sessionId"].exists() {
            session.id = line["sessionId"].str().into();
            session.workflow =
                chat::project("gemini-cli", &project.to_string_lossy(), line["kind"].str() == "subagent");
        }
        session.take(line, shard);
    });
    session.unmetered.iter().for_each(|_| shard.skip("a reply without tokens, as a compaction leaves"));
}

impl Session {
    fn take(&mut self, line: &Doc, shard: &mut Shard) {
        if let Doc::List(messages) = line["$set"]["messages"].or(&line["messages"]) {
            self.cut(0);
            messages.iter().for_each(|message| self.message(message, shard));
        } else if line["$rewindTo"].exists() {
            self.cut(self.position(line["$rewindTo"].str()).unwrap_or(0));
        } else if line["$patch"].exists() {
            self.patch(&line["$patch"]);
        } else if line["id"].exists() {
            self.message(line, shard);
        } else if line.any(&["$set", "sessionId"]).exists() {
            shard.bookkeeping += 1;
        } else {
            shard.skip_unknown(&line["type"]);
        }
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.known.contains(id).then(|| self.history.iter().rposition(|entry| entry.id == id))?
    }

    fn cut(&mut self, length: usize) {
        self.history.drain(length..).for_each(|entry| _ = self.known.remove(&entry.id));
        self.links.truncate(length);
    }

    fn patch(&mut self, patch: &Doc) {
        for update in patch["updates"].items().iter().chain([patch]) {
            let Some(index) = self.position(update["id"].str()) else { continue };
            let messages = &mut self.history[index].messages;
            if let Some(first) = messages.first_mut().filter(|_| update["content"].exists()) {
                first.text = chat::text_of(&update["content"]);
            }
            for result in results(update) {
                messages.retain(|message| message.tool_call_id != result.tool_call_id);
                messages.push(result);
            }
            self.links.truncate(index);
        }
        for (list, is_moved) in [("removeIds", false), ("orderIds", true)] {
            for id in patch[list].items() {
                let Some(index) = self.position(id.str()) else { continue };
                let entry = self.history.remove(index);
                self.history.extend(is_moved.then_some(entry));
                self.links.truncate(index);
            }
        }
    }

    fn message(&mut self, doc: &Doc, shard: &mut Shard) {
        let (id, time, mut messages) = (doc["id"].str(), doc["timestamp"].time(), Vec::new());
        match doc["type"].str() {
            "user" | "gemini" if doc.any(&["content", "toolCalls"]).exists() => {
                chat::messages(doc, Role::User, &mut messages)
            }
            "user" | "gemini" | "info" | "warning" | "error" => shard.bookkeeping += 1,
            _ => shard.skip_unknown(&doc["type"]),
        }
        messages.iter_mut().for_each(|message| message.injected |= message.text.starts_with("<session_context>"));
        let spoken = messages.len();
        messages.extend(results(doc));
        let (index, entry) = (self.position(id).unwrap_or(self.history.len()), Entry { id: id.into(), time, messages });
        self.history.splice(index..self.history.len().min(index + 1), [entry]);
        self.links.truncate(index);
        self.known.insert(id.into());

        let tokens = &doc["tokens"];
        if doc["type"].str() != "gemini" {
            return;
        }
        if !tokens.exists() {
            return self.unmetered.extend((!self.metered.contains(id)).then(|| id.into()));
        }
        self.unmetered.remove(id);
        self.metered.insert(id.into());
        for entry in &self.history[self.links.len()..index] {
            self.links.push(shard.messages(self.links.last().copied().flatten(), &entry.messages));
        }
        let request = self.links.last().copied().flatten();
        let usage = Usage {
            input_tokens: sum([tokens["input"].count(), tokens["tool"].count()]),
            output_tokens: tokens["output"].count(),
            cache_read_tokens: tokens["cached"].count(),
            cache_write_tokens: None,
            reasoning_tokens: tokens["thoughts"].count(),
        };
        let record = shard.push(Record {
            id: chat::response_key(id).unwrap_or_else(|| Key::of(&[&self.id, id])),
            fidelity: Fidelity::Reconstructed,
            session: self.id.clone(),
            time,
            provider: Some("gemini".into()),
            model: doc["model"].name(),
            workflow: Some(self.workflow.clone()),
            usage: usage.with_reasoning_added(),
            latency_ms: chat::milliseconds(self.history[..index].last().and_then(|before| before.time), time),
            content: Content { request, ..Content::default() },
            ..Record::default()
        });
        shard.reply(record, request, &self.history[index].messages[..spoken]);
    }
}

fn results<'a>(message: &'a Doc) -> impl Iterator<Item = Message> + 'a {
    message["toolCalls"].items().iter().filter(|call| call["result"].exists()).map(|call| {
        let response = call["result"].first()["functionResponse"]["response"].or(&call["result"]);
        Message::result(call["id"].str(), response["output"].or(response).text(), call["status"].str() == "error")
    })
}
