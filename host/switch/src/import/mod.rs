//! Reads traces and sessions into the state directory. Each source has a module.
//!
//! Invariant: every model call is counted once, a second import of the same files changes nothing,
//! and whatever is not imported is counted with its reason. Sources are only read.

mod aider;
pub mod app_config;
mod chat;
mod claude_code;
mod cline;
mod codex;
mod copilot_cli;
mod cursor;
mod devin;
mod doc;
mod find;
mod format;
mod gemini_cli;
mod input;
mod jsonl;
mod langfuse;
mod merge;
mod opencode;
mod otlp;
mod parquet;
mod shard;
mod sqlite;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use app_config::App;
use doc::Doc;
use find::Found;
pub use format::Format;
use input::{Chunk, Input, Layout, unreadable};
use merge::Sink;
use plane_graph::Failure;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use shard::Shard;

use crate::{
    State,
    record::Totals,
    state::{APP, IMPORT, cannot},
};

#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Files or directories.
    pub paths: Vec<(Format, PathBuf)>,
    /// Also this many of the newest sessions in the coding agents' usual places.
    pub agents: Option<usize>,
}

/// What comes from an interface and not from a file.
pub struct Given {
    pub format: Format,
    /// Stands for the file.
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub what: String,
    pub count: u64,
    pub file: String,
    /// Where in `file` the first one is.
    pub first: String,
}

/// `import.json`: all that has been imported so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Imported {
    #[serde(flatten)]
    pub totals: Totals,
    pub sources: BTreeMap<Format, Totals>,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// With what this import skipped.
    #[serde(flatten, serialize_with = "with_unknown_calls")]
    pub imported: Imported,
    pub files: u64,
    pub new_records: u64,
    /// Copies, wrappers and records that were there already.
    pub repeated_records: u64,
    /// Records of known types that hold no call and no message.
    pub bookkeeping_records: u64,
}

/// Tasks do not say how many calls they took, so with nothing else the number is unknown and not zero.
fn with_unknown_calls<S: serde::Serializer>(imported: &Imported, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serde_json::json!(imported);
    if imported.totals.model_calls == 0 && imported.totals.tasks > 0 {
        fields["model_calls"].take();
    }
    fields.serialize(serializer)
}

/// If it fails, the state is as it was.
pub fn import(
    state: &State,
    sources: &Sources,
    given: impl Iterator<Item = Result<Given, Failure>> + Send,
) -> Result<Outcome, Failure> {
    let _lock = state.lock()?;
    let (mut files, mut skipped) = (Vec::new(), Vec::new());
    for (format, path) in &sources.paths {
        files.extend(find::named(*format, path, state, &mut skipped)?);
    }
    files.extend(sources.agents.map(|limit| find::agents(limit, state, &mut skipped)).into_iter().flatten());
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert((file.path.clone(), file.format)));
    for file in files.iter().filter(|file| file.is_named) {
        check_kind(file, &Input::open(&file.path).map_err(cannot("read", &file.path))?)?;
    }
    let mut names: BTreeSet<_> = files.iter().map(|file| file.path.display().to_string()).collect();
    let file_count = names.len() as u64;

    let mut app: App = state.read(APP)?.unwrap_or_default();
    for file in files.extract_if(.., |file| file.format == Format::AppConfig) {
        app.add_file(&file.path, &mut skipped)?;
    }
    let unwritable = cannot("write to", state.directory());
    let sink = Sink::new(state).map_err(&unwritable)?;
    // The largest go first, so that no core is left alone with one at the end.
    files.sort_by_cached_key(|file| std::cmp::Reverse(file.path.metadata().map_or(0, |it| it.len())));
    files.iter().par_bridge().try_for_each(|file| read_file(file, &sink)).map_err(&unwritable)?;
    for given in given {
        let Given { format, name, text } = given?;
        match format {
            Format::AppConfig => app.add(&text, Path::new(&name), &mut skipped)?,
            _ => Input::new(io::Cursor::new(text))
                .and_then(|input| read(format, input, Path::new(&name), &sink))
                .map_err(&unwritable)?,
        }
        names.insert(name);
    }
    let merged = sink.merge()?;
    if app != App::default() {
        state.write(APP, &state.redacted(&app)?)?;
    }

    let skipped = state.redacted(&gather(skipped.into_iter().chain(merged.skipped)))?;
    names.extend(skipped.iter().map(|skipped| skipped.file.clone()));
    let earlier = state.read::<Imported>(IMPORT)?.unwrap_or_default().skipped;
    let all = gather(earlier.into_iter().filter(|earlier| !names.contains(&earlier.file)).chain(skipped.clone()));
    let imported = Imported { totals: merged.totals, sources: merged.sources, skipped: all };
    state.write(IMPORT, &imported)?;
    Ok(Outcome {
        imported: Imported { skipped, ..imported },
        files: file_count,
        new_records: merged.new_records,
        repeated_records: merged.copies,
        bookkeeping_records: merged.bookkeeping,
    })
}

/// One entry for each file and reason.
fn gather(skipped: impl Iterator<Item = Skipped>) -> Vec<Skipped> {
    let mut all: Vec<_> = skipped.collect();
    all.sort_by_cached_key(|it| (it.file.clone(), it.what.clone(), it.first.len(), it.first.clone()));
    all.dedup_by(|later, first| {
        let is_same = (&later.file, &later.what) == (&first.file, &first.what);
        first.count += if is_same { later.count } else { 0 };
        is_same
    });
    all
}

fn check_kind(Found { format, path, .. }: &Found, input: &Input) -> Result<(), Failure> {
    let is_json = || matches!(input.head.trim_ascii_start(), [b'{' | b'[', ..]) || input.has_record_a_line();
    let hint = match Format::of(input, path, *format) {
        Some(found) if found == *format => return Ok(()),
        Some(found) => format!("it needs `--{found}`"),
        None if input.head.trim_ascii().is_empty() => return Ok(()),
        // Its records will be reported one by one. A new store of Cursor's has no tables yet.
        None if is_json() && !matches!(format, Format::Aider | Format::Parquet) => return Ok(()),
        None if *format == Format::Cursor && input.head.starts_with(format::SQLITE) => return Ok(()),
        None => "it is of no kind that plane knows; `plane switch import --help` lists them".into(),
    };
    Err(Failure::invalid(format!("`{}` is not a file for `--{format}`", path.display())).hint(hint))
}

fn read_file(Found { format, path, is_named }: &Found, sink: &Sink) -> io::Result<()> {
    let what = match Input::open(path) {
        Ok(input) if input.head.trim_ascii().is_empty() => "an empty file".into(),
        Ok(input) => match if *is_named { Some(*format) } else { Format::of(&input, path, *format) } {
            Some(found) if found == *format => return read(*format, input, path, sink),
            Some(found) => format!("a file that needs `--{found}`"),
            None => format!("a file that `--{format}` does not read"),
        },
        Err(error) => unreadable(error),
    };
    let mut shard = Shard::new(sink, *format, &path.display().to_string());
    shard.skip(what);
    shard.finish()
}

/// A reader of records that stand alone, so that any core can take any part of a file.
trait Standalone: Default {
    const LAYOUT: Layout;

    fn take(&mut self, record: &Doc, shard: &mut Shard);

    fn feed(&mut self, record: &Doc, shard: &mut Shard) {
        self.take(record, shard);
        shard.rest();
    }
}

fn read(format: Format, input: Input, path: &Path, sink: &Sink) -> io::Result<()> {
    let name = path.display().to_string();
    let new_shard = || Shard::new(sink, format, &name);
    let (mut whole, is_database) = (new_shard(), input.head.starts_with(format::SQLITE));
    let shard = &mut whole;
    match format {
        Format::Jsonl | Format::Runs | Format::AppConfig => return read_standalone::<jsonl::Reader>(input, new_shard),
        Format::Otlp => return read_standalone::<otlp::Reader>(input, new_shard),
        Format::Langfuse => match langfuse::delimiter(&input.head) {
            Some(delimiter) => langfuse::read_table(input, delimiter, shard),
            None => return read_standalone::<langfuse::Reader>(input, new_shard),
        },
        Format::Parquet => parquet::read(path, shard),
        Format::Codex => codex::read(input, shard),
        Format::ClaudeCode => claude_code::read(input, shard),
        Format::Opencode if is_database => sqlite::read(path, shard, opencode::read_database),
        Format::Opencode => opencode::read(input, path, shard),
        Format::Cursor if is_database => sqlite::read(path, shard, cursor::read_store),
        Format::Cursor => cursor::read_transcript(input, path, shard),
        Format::Cline => cline::read(input, path, shard),
        Format::GeminiCli => gemini_cli::read(input, path, shard),
        Format::CopilotCli => copilot_cli::read(input, shard),
        Format::Aider => aider::read(input, path, shard),
        Format::Devin => devin::read(input, shard),
    }
    whole.finish()
}

fn read_standalone<'a, R: Standalone>(input: Input, new_shard: impl Fn() -> Shard<'a> + Sync) -> io::Result<()> {
    if !input.has_record_a_line() {
        let (mut shard, mut reader) = (new_shard(), R::default());
        input.records(R::LAYOUT, &mut shard, &mut |record, shard| reader.feed(record, shard));
        return shard.finish();
    }
    input.chunks().par_bridge().try_for_each(|chunk| {
        let (mut shard, mut reader) = (new_shard(), R::default());
        Chunk::records(chunk, R::LAYOUT, &mut shard, &mut |record, shard| reader.feed(record, shard));
        shard.finish()
    })
}
