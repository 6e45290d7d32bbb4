//! OpenCode's database, its older files and its exports. One call is one `step-finish` part, or an
//! assistant message that has none.
//!
//! A fork clones messages under new ids, so a call is known by its time, model, tokens and turn.

use std::{fs, path::Path};

use plane_graph::model::Role;
use rusqlite::{Connection, Result};

use super::{
    chat,
    doc::Doc,
    input::{Input, Layout, unreadable},
    shard::Shard,
    sqlite,
};
use crate::record::{Content, Fidelity, Link, Message, Record, Usage};

const BOOKKEEPING: &str = "step-start snapshot patch agent retry subtask compaction";

#[derive(Default)]
struct Session {
    id: String,
    workflow: String,
    tip: Option<Link>,
    /// What the model has said in the present step, and what its tools gave.
    reply: Message,
    results: Vec<Message>,
    steps: u64,
}

impl Session {
    fn new(id: &str, directory: &str, is_sub_agent: bool) -> Self {
        Self { id: id.into(), workflow: chat::project("opencode", directory, is_sub_agent), ..Self::default() }
    }

    fn of(info: &Doc) -> Self {
        Self::new(info["id"].str(), info["directory"].str(), info["parentID"].exists())
    }

    fn part(&mut self, info: &Doc, part: &Doc, shard: &mut Shard) {
        match part["type"].str() {
            "text" => chat::append(&mut self.reply.text, part["text"].str()),
            kind @ ("reasoning" | "file") => self.reply.omitted = vec![kind.into()],
            "tool" => {
                let state = &part["state"];
                self.reply.tool_calls.push(chat::proposal(&part["callID"], part["tool"].str(), &state["input"]));
                let result = Some(state.any(&["output", "error"])).filter(|result| result.exists());
                let is_error = state["status"].str() == "error";
                self.results
                    .extend(result.map(|result| Message::result(part["callID"].text(), result.text(), is_error)));
            }
            "step-finish" => self.call(info, part, shard),
            kind if BOOKKEEPING.split(' ').any(|known| known == kind) => shard.bookkeeping += 1,
            _ => shard.skip_unknown(&part["type"]),
        }
    }

    fn end_message(&mut self, info: &Doc, shard: &mut Shard) {
        if info["role"].str() != "assistant" {
            if !self.reply.text.is_empty() {
                self.tip = Some(shard.message(self.tip, &self.reply));
            }
        } else if self.steps == 0 && info["time"]["completed"].or(&info["error"]).exists() {
            self.call(info, info, shard);
        } else if self.steps == 0 {
            shard.skip("a reply that is not finished");
        }
        (self.reply, self.results, self.steps) = Default::default();
    }

    /// `step` holds the tokens and the cost.
    fn call(&mut self, info: &Doc, step: &Doc, shard: &mut Shard) {
        let (tokens, time) = (&step["tokens"], info["time"]["created"].or(&step["_ts"]).time());
        let usage = Usage {
            input_tokens: tokens["input"].count(),
            output_tokens: tokens["output"].count(),
            cache_read_tokens: tokens["cache"]["read"].count(),
            cache_write_tokens: tokens["cache"]["write"].count(),
            reasoning_tokens: tokens["reasoning"].count(),
        };
        let usage = match usage.with_cache_added() {
            usage if usage.total() == Some(0) => Usage::default(),
            // Older versions count reasoning in the output.
            usage if usage.total() == tokens["total"].count() => usage,
            usage => usage.with_reasoning_added(),
        };
        let turn = self.tip.and_then(|tip| tip.turn).unwrap_or_default();
        let moment = time.map_or(0, |time| time.as_millisecond().unsigned_abs());
        let index = shard.push(Record {
            id: turn.then(info["modelID"].str().as_bytes()).and(moment).and(self.steps).and(usage.total().unwrap_or(0)),
            fidelity: Fidelity::Reconstructed,
            session: self.id.clone(),
            time,
            provider: info["providerID"].name(),
            model: info["modelID"].name(),
            workflow: Some(self.workflow.clone()),
            usage,
            cost: step["cost"].float().filter(|cost| *cost > 0.0),
            latency_ms: chat::milliseconds(time, info["time"]["completed"].time()).filter(|_| self.results.is_empty()),
            error: chat::error(&info["error"]),
            content: Content { request: self.tip, ..Content::default() },
            ..Record::default()
        });
        let reply = [Message { role: Role::Assistant, ..std::mem::take(&mut self.reply) }];
        // The summary of a compaction is all that later calls see.
        let tip = shard.reply(index, self.tip.filter(|_| !info["summary"].is_true()), &reply);
        self.tip = shard.messages(tip, &std::mem::take(&mut self.results));
        self.steps += 1;
    }

    /// A message and its parts, as stored text.
    fn stored(&mut self, info: &str, parts: impl IntoIterator<Item = String>, shard: &mut Shard) {
        let Ok(info) = Doc::parse(info) else { return shard.skip("a message that is not JSON") };
        for part in parts {
            match Doc::parse(&part) {
                Ok(part) => self.part(&info, &part, shard),
                Err(_) => shard.skip("a part that is not JSON"),
            }
        }
        self.end_message(&info, shard);
    }
}

pub fn read_database(database: &Connection, shard: &mut Shard) -> Result<()> {
    let mut messages = database.prepare(
        "SELECT m.rowid, m.id, m.data, m.session_id, coalesce(s.directory, ''), s.parent_id IS NOT NULL
         FROM message m LEFT JOIN session s ON s.id = m.session_id ORDER BY m.session_id, m.time_created, m.id",
    )?;
    let mut parts = database.prepare("SELECT data FROM part WHERE message_id = ? ORDER BY id")?;
    let (mut rows, mut session) = (messages.query([])?, Session::default());
    while let Some(row) = rows.next()? {
        let text = |column| row.get::<_, String>(column);
        if text(3)? != session.id {
            shard.rest();
            session = Session::new(&text(3)?, &text(4)?, row.get(5)?);
        }
        shard.position = ("message row", row.get::<_, i64>(0)?.unsigned_abs());
        let parts: Vec<String> = parts.query_map([text(1)?], |part| part.get(0))?.collect::<Result<_>>()?;
        session.stored(&text(2)?, parts, shard);
    }
    shard.position = ("", 0);
    if sqlite::has_table(database, "session_message")?
        && database.prepare("SELECT 1 FROM session_message")?.exists([])?
    {
        shard.skip("the table `session_message`, whose rows may repeat those of `message`");
    }
    Ok(())
}

/// An export, a session's file of the older storage, or parts with one a line.
pub fn read(input: Input, path: &Path, shard: &mut Shard) {
    let mut loose = Session::default();
    input.records(Layout::default(), shard, &mut |doc, shard| {
        if doc["_role"].exists() {
            if loose.id.is_empty() {
                loose = Session::new(&path.to_string_lossy(), doc["_cwd"].str(), false);
            }
            let info = Doc::Map(vec![("role".into(), doc["_role"].clone()), ("modelID".into(), doc["_model"].clone())]);
            loose.part(&info, doc, shard);
            if doc["_role"].str() == "user" {
                loose.end_message(&info, shard);
            }
        } else if doc["info"].exists() {
            let mut session = Session::of(&doc["info"]);
            for (message, number) in doc["messages"].items().iter().zip(1..) {
                shard.position = ("message", number);
                message["parts"].items().iter().for_each(|part| session.part(&message["info"], part, shard));
                session.end_message(&message["info"], shard);
            }
        } else if doc["projectID"].exists() {
            read_storage(Session::of(doc), path.ancestors().nth(3).unwrap_or(path), shard);
        } else {
            shard.skip_unknown(&doc["type"]);
        }
    });
}

fn read_storage(mut session: Session, storage: &Path, shard: &mut Shard) {
    // Ids sort by time. One that is a path would lead out of the storage.
    let files = |kind: &str, id: &str, shard: &mut Shard| {
        let directory = storage.join(kind).join(Path::new(id).file_name().unwrap_or_default());
        let mut paths = Vec::from_iter(fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path()));
        paths.sort();
        let read = |path: std::path::PathBuf| {
            let text = fs::read_to_string(&path).map_err(|error| shard.skip(unreadable(error))).ok()?;
            Some((path.file_stem()?.to_string_lossy().into_owned(), text))
        };
        Vec::from_iter(paths.into_iter().filter_map(read))
    };
    for ((id, info), number) in files("message", &session.id, shard).into_iter().zip(1..) {
        shard.position = ("message", number);
        let parts = files("part", &id, shard);
        session.stored(&info, parts.into_iter().map(|(_, text)| text), shard);
    }
}
