//! Joins the records of an import with those of earlier ones, so that each call counts once.
//!
//! Invariant: the result depends on which records were seen, and not on their order or on how
//! often. Only a small entry for each record is held in memory.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use plane_graph::Failure;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Format, Skipped};
use crate::{
    State,
    record::{Key, Kind, Record, Tally, Totals},
    state::{CALLS, MESSAGES, cannot},
};

const SPANS: &str = "internal/spans";

pub struct Sink {
    pub state: State,
    gathered: Mutex<Gathered>,
}

struct Gathered {
    /// The new records' lines.
    spill: File,
    length: u64,
    entries: Vec<Entry>,
    /// A wrapper and the call inside it may come in different files, or in different imports.
    parents: FxHashMap<Key, Key>,
    skipped: Vec<Skipped>,
    bookkeeping: u64,
}

struct Entry {
    id: Key,
    span: Option<Key>,
    messages: Key,
    tally: Tally,
    source: Format,
    /// How much of the conversation it has.
    parts: u8,
    is_new: bool,
    file: Arc<str>,
    number: u32,
    at: u64,
    length: u32,
}

impl Entry {
    fn new(record: &Record, file: &Arc<str>, is_new: bool, at: u64, length: usize) -> Self {
        let content = &record.content;
        let parts = [content.request.is_some(), content.prompt.is_some(), content.tools.is_some()];
        Self {
            id: record.id,
            span: record.span,
            messages: content.file,
            tally: record.into(),
            source: record.source,
            parts: content.reply.len().min(200) as u8 + parts.map(u8::from).iter().sum::<u8>(),
            is_new,
            file: file.clone(),
            number: record.position.rsplit(' ').next().and_then(|number| number.parse().ok()).unwrap_or(0),
            at,
            length: length as u32,
        }
    }

    /// The fullest copy is kept. Of a file that is read again, that is the new one.
    fn merit(&self) -> impl Ord + '_ {
        let fullness = (self.tally.usage.total(), self.tally.tool_calls, self.parts);
        (fullness, Reverse(&self.file), self.is_new, Reverse(self.number), self.id)
    }
}

pub struct Merged {
    pub totals: Totals,
    pub sources: BTreeMap<Format, Totals>,
    pub new_records: u64,
    pub copies: u64,
    pub bookkeeping: u64,
    pub skipped: Vec<Skipped>,
}

impl Sink {
    pub fn new(state: &State) -> io::Result<Self> {
        let (spill, parents) = (state.draft()?.into_file(), FxHashMap::default());
        let gathered = Gathered { spill, length: 0, entries: Vec::new(), parents, skipped: Vec::new(), bookkeeping: 0 };
        Ok(Self { state: state.clone(), gathered: Mutex::new(gathered) })
    }

    pub fn add(&self, file: &str, records: Vec<Record>, spans: Vec<(Key, Key)>) -> io::Result<()> {
        let file: String = self.state.redacted(&file.to_owned()).map_err(io::Error::other)?;
        let (shared, mut lines, mut entries) = (file.as_str().into(), String::new(), Vec::with_capacity(records.len()));
        for mut record in records {
            record.file.clone_from(&file);
            let start = lines.len();
            lines.extend([&self.state.redactor.json(&serde_json::to_string(&record)?), "\n"]);
            entries.push(Entry::new(&record, &shared, true, start as u64, lines.len() - start));
        }
        let gathered = &mut *self.gathered.lock();
        gathered.spill.write_all(lines.as_bytes())?;
        gathered.entries.extend(entries.into_iter().map(|entry| Entry { at: entry.at + gathered.length, ..entry }));
        gathered.length += lines.len() as u64;
        gathered.parents.extend(spans);
        Ok(())
    }

    pub fn note(&self, skipped: impl Iterator<Item = Skipped>, bookkeeping: u64) {
        let mut gathered = self.gathered.lock();
        gathered.skipped.extend(skipped);
        gathered.bookkeeping += bookkeeping;
    }

    pub fn merge(self) -> Result<Merged, Failure> {
        let (state, gathered) = (self.state, self.gathered.into_inner());
        let Gathered { spill, mut entries, mut parents, skipped, bookkeeping, .. } = gathered;
        let read = entries.len();
        let earlier = read_earlier(&state, &mut entries)?;
        let before = entries.len() - read;
        keep_spans(&state, &mut parents)?;
        drop_wrappers(&mut entries, &parents);
        // Of two copies of a span, one may lack the provider's id for the response.
        let identities: [fn(&Entry) -> Key; 2] = [|entry| entry.span.unwrap_or(entry.id), |entry| entry.id];
        for identity in identities {
            entries.sort_unstable_by(|a, b| identity(a).cmp(&identity(b)).then_with(|| b.merit().cmp(&a.merit())));
            entries.dedup_by_key(|entry| identity(entry));
        }
        entries.sort_unstable_by(|a, b| (&a.file, a.number, a.id).cmp(&(&b.file, b.number, b.id)));

        state.replace(CALLS, |out| {
            for run in entries.chunk_by(|a, b| a.is_new == b.is_new && a.at + u64::from(a.length) == b.at) {
                let mut from = earlier.as_ref().filter(|_| !run[0].is_new).unwrap_or(&spill);
                from.seek(SeekFrom::Start(run[0].at))?;
                io::copy(&mut from.take(run.iter().map(|entry| u64::from(entry.length)).sum()), out)?;
            }
            Ok(())
        })?;
        sweep(&state, &entries).map_err(cannot("tidy", &state.path(MESSAGES)))?;

        let (mut totals, mut sources) = (Totals::default(), BTreeMap::<_, Totals>::new());
        for entry in &entries {
            totals.add(entry.tally);
            sources.entry(entry.source).or_default().add(entry.tally);
        }
        let new_records = entries.len().saturating_sub(before) as u64;
        Ok(Merged { totals, sources, new_records, copies: read as u64 - new_records, bookkeeping, skipped })
    }
}

fn read_earlier(state: &State, entries: &mut Vec<Entry>) -> Result<Option<File>, Failure> {
    let path = state.path(CALLS);
    if !path.exists() {
        return Ok(None);
    }
    let calls = File::open(&path).map_err(cannot("read", &path))?;
    let (mut lines, mut line, mut at, mut file) = (BufReader::new(&calls), String::new(), 0, Arc::<str>::from(""));
    for number in 1.. {
        line.clear();
        if lines.read_line(&mut line).map_err(cannot("read", &path))? == 0 {
            break;
        }
        if let Some(record) = crate::history::parse_record(&line, number, &path)? {
            if *file != record.file {
                file = record.file.as_str().into();
            }
            if !line.ends_with('\n') {
                // An editor has dropped the last line's end, which the line needs when it is copied.
                let mended = File::options().append(true).open(&path).and_then(|mut calls| writeln!(calls));
                mended.map_err(cannot("write", &path))?;
                lines.read_line(&mut line).map_err(cannot("read", &path))?;
            }
            entries.push(Entry::new(&record, &file, false, at, line.len()));
        }
        at += line.len() as u64;
    }
    Ok(Some(calls))
}

/// Adds the spans of earlier imports to `parents`, and stores them all.
fn keep_spans(state: &State, parents: &mut FxHashMap<Key, Key>) -> Result<(), Failure> {
    if parents.is_empty() {
        return Ok(());
    }
    let path = state.path(SPANS);
    let stored = if path.exists() { fs::read(&path).map_err(cannot("read", &path))? } else { Vec::new() };
    let numbers = stored.as_chunks::<8>().0.as_chunks::<2>().0.iter();
    parents.extend(numbers.map(|pair| <(_, _)>::from(pair.map(|bytes| Key(u64::from_le_bytes(bytes))))));
    let mut pairs: Vec<_> = parents.iter().map(|(span, parent)| [span.0, parent.0].map(u64::to_le_bytes)).collect();
    pairs.sort_unstable();
    state.replace(SPANS, |out| out.write_all(pairs.as_flattened().as_flattened()))
}

/// Stacked instrumentation reports one call on several nested spans. The innermost with usage is
/// the call or, where none has usage, the innermost.
fn drop_wrappers(entries: &mut Vec<Entry>, parents: &FxHashMap<Key, Key>) {
    /// Far above any real nesting. It ends a cycle.
    const DEEPEST: usize = 256;
    let ancestors = |span: Key| {
        let all = std::iter::successors(parents.get(&span).copied(), |span| parents.get(span).copied());
        all.take(DEEPEST).take_while(move |ancestor| *ancestor != span)
    };
    let is_metered = |entry: &Entry| entry.tally.usage.total().is_some();
    let (mut metered_calls, mut above_usage, mut above_calls) = <(FxHashSet<_>, FxHashSet<_>, FxHashSet<_>)>::default();
    for (entry, span) in entries.iter().filter_map(|entry| Some((entry, entry.span?))) {
        if is_metered(entry) {
            above_usage.extend(ancestors(span));
        }
        if entry.tally.kind == Kind::Call {
            above_calls.extend(ancestors(span));
            metered_calls.extend(is_metered(entry).then_some(span));
        }
    }
    let is_counted = |span: Key| metered_calls.contains(&span) && !above_usage.contains(&span);
    entries.retain(|entry| match entry.span {
        None => true,
        Some(span) if is_metered(entry) => !above_usage.contains(&span),
        Some(span) => !above_calls.contains(&span) && !ancestors(span).any(is_counted),
    });
}

/// Removes the files of messages to which no record points, and drafts that a crash has left.
fn sweep(state: &State, entries: &[Entry]) -> io::Result<()> {
    let used: FxHashSet<_> = entries.iter().map(|entry| entry.messages).collect();
    let used: FxHashSet<_> = used.iter().map(|key| format!("{key}.jsonl")).collect();
    for file in fs::read_dir(state.path(MESSAGES))? {
        let file = file?;
        if !used.contains(&*file.file_name().to_string_lossy()) && file.file_type()?.is_file() {
            fs::remove_file(file.path())?;
        }
    }
    Ok(())
}
