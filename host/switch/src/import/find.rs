//! Lists the files of an import.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use plane_graph::Failure;
use walkdir::WalkDir;

use super::{Format, Skipped};
use crate::State;

pub struct Found {
    pub format: Format,
    pub path: PathBuf,
    /// A person named this very file, so it is a mistake if it is of another kind.
    pub is_named: bool,
}

pub fn named(format: Format, path: &Path, state: &State, skipped: &mut Vec<Skipped>) -> Result<Vec<Found>, Failure> {
    let real = path.canonicalize().map_err(|error| {
        Failure::invalid(format!("cannot read `{}`: {error}", path.display()))
            .hint(format!("give `--{format}` a file or a directory"))
    })?;
    if real.is_dir() {
        return Ok(walk(format, &real, state, skipped));
    }
    if !real.is_file() {
        return Err(Failure::invalid(format!("`{}` is not a file", path.display())).hint("save it to a file first"));
    }
    Ok(vec![Found { format, path: real, is_named: true }])
}

fn walk(format: Format, directory: &Path, state: &State, skipped: &mut Vec<Skipped>) -> Vec<Found> {
    let own = state.directory().canonicalize().unwrap_or_default();
    let entries = WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter();
    let (mut found, mut passed) = (Vec::new(), BTreeMap::new());
    let mut pass = |what: String, path: &Path| {
        let first = path.strip_prefix(directory).unwrap_or(path).display().to_string();
        passed.entry(what).or_insert((0, first)).0 += 1;
    };
    for entry in entries.filter_entry(|entry| entry.path() != own && entry.file_name() != ".git") {
        match entry {
            Ok(entry) if !entry.file_type().is_file() || is_companion(format, entry.path()) => {}
            Ok(entry) if format.may_be(entry.path()) => {
                found.push(Found { format, path: entry.into_path(), is_named: false })
            }
            Ok(entry) => pass(format!("a file that `--{format}` does not read"), entry.path()),
            Err(error) => {
                let why = error.io_error().map_or("a loop of links".into(), ToString::to_string);
                pass(super::input::unreadable(why), error.path().unwrap_or(directory));
            }
        }
    }
    let file = directory.display().to_string();
    skipped.extend(passed.into_iter().map(|(what, (count, first))| Skipped { what, count, file: file.clone(), first }));
    found
}

/// Whether it is read along with another file.
fn is_companion(format: Format, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let lies_in = |name| path.ancestors().nth(2).is_some_and(|directory| directory.ends_with(name));
    name.ends_with(".db-wal")
        || name.ends_with(".db-shm")
        || format == Format::Cline && name == super::cline::TASK_MESSAGES
        || format == Format::Opencode && name.ends_with(".json") && (lies_in("message") || lies_in("part"))
}

/// The newest `limit` session files in the places where the agents keep them.
pub fn agents(limit: usize, state: &State, skipped: &mut Vec<Skipped>) -> Vec<Found> {
    let home = env::home_dir().unwrap_or_default();
    let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let or_in_home = |name: &str, usual: &str| set(name).unwrap_or_else(|| home.join(usual));
    let (config, data) = (or_in_home("XDG_CONFIG_HOME", ".config"), or_in_home("XDG_DATA_HOME", ".local/share"));
    let (codex, extension) = (or_in_home("CODEX_HOME", ".codex"), "User/globalStorage/saoudrizwan.claude-dev/tasks");
    let places = [
        (Format::ClaudeCode, or_in_home("CLAUDE_CONFIG_DIR", ".claude").join("projects"), ""),
        (Format::ClaudeCode, config.join("claude/projects"), ""),
        (Format::Codex, codex.join("sessions"), ""),
        (Format::Codex, codex.join("archived_sessions"), ""),
        (Format::Opencode, data.join("opencode/opencode.db"), ""),
        (Format::Opencode, data.join("opencode/storage/session"), ""),
        (Format::Cursor, home.join(".cursor/chats"), ""),
        (Format::Cursor, home.join(".cursor/projects"), "agent-transcripts"),
        (Format::Cline, home.join(".cline/data/sessions"), ""),
        (Format::Cline, home.join(".cline/data/tasks"), ""),
        (Format::Cline, config.join("Code").join(extension), ""),
        (Format::Cline, home.join("Library/Application Support/Code").join(extension), ""),
        (Format::GeminiCli, home.join(".gemini/tmp"), "chats"),
        (Format::CopilotCli, home.join(".copilot/session-state"), "events.jsonl"),
    ];
    let mut found = Vec::new();
    for (format, place, part) in places {
        let Ok(place) = place.canonicalize() else { continue };
        let is_session = |file: &Found| part.is_empty() || file.path.iter().any(|name| name == part);
        found.extend(walk(format, &place, state, skipped).into_iter().filter(is_session));
    }
    found.sort_by_cached_key(|file| std::cmp::Reverse(file.path.metadata().and_then(|it| it.modified()).ok()));
    if let Some(first) = found.get(limit) {
        let (what, count) = ("an older session, past `--agent-limit`".into(), (found.len() - limit) as u64);
        skipped.push(Skipped { what, count, file: "--agents".into(), first: first.path.display().to_string() });
    }
    found.truncate(limit);
    found
}
