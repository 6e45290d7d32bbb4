//! The sources, and how their files are recognised.

use std::{fmt, path::Path};

use serde::{Deserialize, Serialize};

use super::input::{Input, first_keys};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Jsonl,
    Otlp,
    Langfuse,
    Parquet,
    AppConfig,
    Runs,
    Codex,
    ClaudeCode,
    Opencode,
    Cursor,
    Cline,
    GeminiCli,
    CopilotCli,
    Aider,
    Devin,
}

/// Its flag, without the dashes.
impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// The fields that a source's records have together. Those of the catch-all sources come last.
const MARKS: &[(Format, &[&str])] = &[
    (Format::Otlp, &["resourceSpans", "resource_spans", "batches", "spanId attributes", "span_id attributes"]),
    (
        Format::Langfuse,
        &["observations", "trace observations", "data meta", "parentObservationId", "parent_observation_id"],
    ),
    (Format::Langfuse, &["traceId type startTime", "trace_id type start_time"]),
    (Format::ClaudeCode, &["parentUuid", "leafUuid", "isSnapshotUpdate"]),
    (Format::Codex, &["timestamp type payload"]),
    (Format::GeminiCli, &["projectHash", "$set"]),
    (Format::CopilotCli, &["type data id timestamp"]),
    (Format::Opencode, &["_role", "info messages", "projectID"]),
    (Format::Cline, &["sessionId agent messages", "sessionId version messages", "ts say", "ts ask"]),
    (Format::Cursor, &["role message"]),
    (
        Format::Jsonl,
        &["messages", "request", "response", "prompt model", "input", "usage", "calls", "traces", "records"],
    ),
    (Format::AppConfig, &["workflows", "agents", "prompts", "tools", "system_prompt", "prices"]),
];

pub const SQLITE: &[u8] = b"SQLite format 3\0";

impl Format {
    /// Whether a file in a directory is worth a look.
    pub(super) fn may_be(self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = name.trim_end_matches(".zst").trim_end_matches(".gz");
        let endings: &[&str] = match self {
            Self::Jsonl | Self::Otlp | Self::GeminiCli | Self::Runs | Self::Devin => &[".jsonl", ".ndjson", ".json"],
            Self::Langfuse => &[".jsonl", ".ndjson", ".json", ".csv"],
            Self::Parquet => &[".parquet", ".zip"],
            Self::AppConfig => &[".json"],
            Self::Codex | Self::ClaudeCode | Self::CopilotCli => &[".jsonl"],
            Self::Opencode => &[".db", ".jsonl", ".json"],
            Self::Cursor => &[".db", ".jsonl"],
            Self::Cline => &["messages.json"],
            Self::Aider => &[".md"],
        };
        endings.iter().any(|ending| name.ends_with(ending))
    }

    pub(super) fn of_keys(keys: &[impl AsRef<str>]) -> Option<Self> {
        let has = |mark: &&str| mark.split(' ').all(|name| keys.iter().any(|key| key.as_ref() == name));
        MARKS.iter().find(|(_, marks)| marks.iter().any(has)).map(|(format, _)| *format)
    }

    /// What the file looks like. Of several that fit, `hoped` wins.
    pub(super) fn of(input: &Input, path: &Path, hoped: Self) -> Option<Self> {
        let head = input.head.trim_ascii_start();
        if head.starts_with(SQLITE) {
            return super::sqlite::owner(path)
                .unwrap_or(Some(hoped).filter(|it| matches!(it, Self::Opencode | Self::Cursor)));
        }
        if head.starts_with(b"PAR1") || head.starts_with(b"PK\x03\x04") {
            return Some(Self::Parquet);
        }
        if input.has_record_a_line() {
            let mut seen = Vec::new();
            for format in input.head_lines().take(50).filter_map(|line| Self::of_keys(&first_keys(line))) {
                if format == hoped {
                    return Some(format);
                }
                seen.push(format);
            }
            return seen.first().copied();
        }
        if !head.starts_with(b"{") && !head.starts_with(b"[") {
            let is_aider = input.head_lines().any(|line| line.starts_with(super::aider::RUN.as_bytes()));
            return if is_aider { Some(Self::Aider) } else { super::langfuse::delimiter(head).map(|_| Self::Langfuse) };
        }
        let keys = first_keys(head);
        // A download names its trace first, which may be larger than the head.
        Self::of_keys(&keys).or((keys == ["trace"]).then_some(Self::Langfuse))
    }
}
