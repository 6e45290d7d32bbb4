//! What a reader writes to: the records and messages of one file, or of one chunk of it.
//!
//! Invariant: whatever leaves here for the disk has been redacted. A file of messages is named
//! after its contents and never changes, so an import cannot harm what an earlier one stored.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
    sync::Arc,
};

use plane_graph::model::{Role, ToolOffer};
use rustc_hash::FxHashMap;
use serde::Serialize;
use tempfile::NamedTempFile;

use super::{Format, Skipped, doc::Doc, merge::Sink};
use crate::{
    record::{Key, Line, Link, Message, Record, Stored},
    state::MESSAGES,
};

/// Past this many records, [`Shard::rest`] starts another file.
const ENOUGH_RECORDS: usize = 2000;

pub struct Shard<'a> {
    sink: &'a Sink,
    source: Format,
    file: Arc<str>,
    /// Such as line 7.
    pub position: (&'static str, u64),
    /// A reader may change them until the shard rests or is finished.
    pub records: Vec<Record>,
    /// Each span with its parent.
    pub spans: Vec<(Key, Key)>,
    /// Records that hold no call and no message.
    pub bookkeeping: u64,
    skipped: BTreeMap<String, (u64, String)>,
    messages: Messages,
    scratch: Vec<u8>,
    seed: Key,
    error: Option<io::Error>,
}

#[derive(Default)]
struct Messages {
    out: Option<BufWriter<NamedTempFile>>,
    length: u64,
    name: Key,
    /// Each request repeats the ones before it, and is stored as what it adds.
    offsets: FxHashMap<Key, u64>,
}

impl<'a> Shard<'a> {
    pub fn new(sink: &'a Sink, source: Format, file: &str) -> Self {
        Self {
            sink,
            source,
            file: file.into(),
            position: ("", 0),
            records: Vec::new(),
            spans: Vec::new(),
            bookkeeping: 0,
            skipped: BTreeMap::new(),
            messages: Messages::default(),
            scratch: Vec::new(),
            seed: sink.state.redactor.seed(),
            error: None,
        }
    }

    fn place(&self) -> String {
        match self.position {
            ("", _) => String::new(),
            (unit, number) => format!("{unit} {number}"),
        }
    }

    /// `what` completes the words "skipped …".
    pub fn skip(&mut self, what: impl Into<String>) {
        let place = self.place();
        self.skipped.entry(what.into()).or_insert((0, place)).0 += 1;
    }

    pub fn skip_unknown(&mut self, kind: &Doc) {
        // A longer one is no name, and a part of it might hold a secret that could not be recognised.
        match kind.name().filter(|kind| kind.len() <= 60) {
            Some(kind) => self.skip(format!("a record of the unknown type `{kind}`")),
            None => self.skip("a record of an unknown kind"),
        }
    }

    pub fn skip_compaction(&mut self) {
        self.skip("a compaction, whose usage the source leaves out");
    }

    /// Identifies content without telling anything of it.
    pub fn key_of(&self, content: &str) -> Key {
        self.seed.then(content.as_bytes())
    }

    /// Adds a record that lies at the present position, and gives its index.
    pub fn push(&mut self, record: Record) -> usize {
        self.records.push(Record { source: self.source, position: self.place(), ..record });
        self.records.len() - 1
    }

    pub fn message(&mut self, after: Option<Link>, message: &Message) -> Link {
        let before = after.unwrap_or(Link { key: self.seed, ..Link::default() });
        let mut key = before.key.and(message.role as u64).then(message.text.as_bytes());
        let mut bytes = message.text.len();
        if !message.tool_calls.is_empty() || message.tool_call_id.is_some() {
            self.serialise(&(&message.tool_calls, &message.tool_call_id));
            (key, bytes) = (key.then(&self.scratch), bytes + self.scratch.len());
        }
        let at = self.store(key, &Line { after: after.map(|link| link.at), value: message });
        let (turn, underway) = match message.opens_turn() {
            true => (Some(key), false),
            false => (before.turn, before.underway || matches!(message.role, Role::Assistant | Role::Tool)),
        };
        let troubled = underway && (before.troubled || message.is_error);
        Link { at, key, turn, underway, troubled, bytes: before.bytes + bytes as u64 }
    }

    pub fn messages(&mut self, after: Option<Link>, messages: &[Message]) -> Option<Link> {
        messages.iter().fold(after, |after, message| Some(self.message(after, message)))
    }

    /// Stores `messages` as a part of the reply to the record at `index`.
    pub fn reply(&mut self, index: usize, mut after: Option<Link>, messages: &[Message]) -> Option<Link> {
        for message in messages {
            let (at, record) = (after.insert(self.message(after, message)).at, &mut self.records[index]);
            record.content.reply.push(at);
            record.tool_calls.extend(message.tool_calls.iter().map(|call| call.name.clone()));
        }
        after
    }

    pub fn prompt(&mut self, text: &str) -> Option<Stored> {
        let key = (!text.trim().is_empty()).then(|| self.key_of(text))?;
        Some(Stored { key, at: self.store(key, &Line { after: None, value: text }) })
    }

    pub fn tools(&mut self, tools: &[ToolOffer]) -> Option<Stored> {
        tools.first()?;
        self.serialise(&tools);
        let key = self.seed.and(0).then(&self.scratch);
        Some(Stored { key, at: self.store(key, &Line { after: None, value: tools }) })
    }

    fn serialise(&mut self, value: &impl Serialize) {
        self.scratch.clear();
        if let Err(error) = serde_json::to_writer(&mut self.scratch, value) {
            self.error = Some(error.into());
        }
    }

    fn store(&mut self, key: Key, line: &impl Serialize) -> u64 {
        if let Some(at) = self.messages.offsets.get(&key) {
            return *at;
        }
        let at = self.messages.length;
        self.messages.offsets.insert(key, at);
        self.serialise(line);
        if let Err(error) = self.append() {
            self.error = Some(error);
        }
        at
    }

    fn append(&mut self) -> io::Result<()> {
        let (state, messages) = (&self.sink.state, &mut self.messages);
        self.scratch.push(b'\n');
        let line = state.redactor.json(str::from_utf8(&self.scratch).map_err(io::Error::other)?);
        let out = match &mut messages.out {
            Some(out) => out,
            none => none.insert(BufWriter::with_capacity(256 << 10, state.draft()?)),
        };
        messages.length += line.len() as u64;
        messages.name = messages.name.then(line.as_bytes());
        out.write_all(line.as_bytes())
    }

    /// Says that the reader holds no link and no index, so that memory can be given back.
    pub fn rest(&mut self) {
        if self.records.len() >= ENOUGH_RECORDS
            && let Err(error) = self.flush()
        {
            self.error = Some(error);
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let Messages { out, name, .. } = std::mem::take(&mut self.messages);
        if let Some(out) = out {
            let path = self.sink.state.path(MESSAGES).join(format!("{name}.jsonl"));
            let draft = out.into_inner()?;
            if path.metadata().map(|known| known.len()).ok() != Some(draft.as_file().metadata()?.len()) {
                draft.persist(path)?;
            }
        }
        for record in &mut self.records {
            record.content.file = name;
        }
        self.sink.add(&self.file, std::mem::take(&mut self.records), std::mem::take(&mut self.spans))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.error.take().map_or_else(|| self.flush(), Err)?;
        let file = &*self.file;
        let skipped =
            self.skipped.into_iter().map(|(what, (count, first))| Skipped { what, count, file: file.into(), first });
        self.sink.note(skipped, self.bookkeeping);
        Ok(())
    }
}
