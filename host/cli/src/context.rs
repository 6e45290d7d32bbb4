//! What every command gets: the client, and the way to print.
//!
//! Invariant: results go to stdout and all else to stderr, and a closed stream causes no panic.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use console::style;
use plane_graph::Failure;
use plane_server::{Client, ClientError, Launch, api::Request};
use serde::Serialize;

use crate::{
    packs::app,
    views::text::{is_unsafe, safe},
};

pub struct Context {
    /// `--json`.
    pub json: bool,
    pub client: Client,
}

/// Why a command did not end with status 0.
#[derive(Debug)]
pub enum Error {
    Failed(Failure),
    Usage(Failure),
    /// All has been said already.
    Exit(u8),
}

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

impl Error {
    pub const FAILED: u8 = 1;
    pub const USAGE: u8 = 2;
    pub const WAITING: u8 = 3;
    /// What a shell gives for SIGINT, SIGTERM and SIGPIPE.
    pub const INTERRUPTED: u8 = 130;
    pub const TERMINATED: u8 = 143;
    const CLOSED_PIPE: u8 = 141;

    pub fn report(self, json: bool) -> ExitCode {
        let (failure, code) = match self {
            Self::Failed(failure) => (failure, Self::FAILED),
            Self::Usage(failure) => (failure, Self::USAGE),
            Self::Exit(code) => return code.into(),
        };
        if json {
            print_error(&failure);
        }
        say(&explain("error", &failure));
        code.into()
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<ClientError> for Error {
    fn from(error: ClientError) -> Self {
        Self::Failed(error.into())
    }
}

/// For errors in writing to stdout.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Exit(Self::CLOSED_PIPE),
            _ => Self::Failed(Failure::error(format!("cannot write the output: {error}"))),
        }
    }
}

impl Context {
    pub fn new(json: bool, launch: Launch) -> Result<Self> {
        let server = crate::remote::connect()?.map(Into::into);
        Ok(Self { json, client: Client::new(app::home()?, program()?, launch).through(server) })
    }

    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Reply> {
        Ok(self.client.call(request).await?)
    }

    /// Prints `value` with `--json`, and otherwise the lines that `text` gives, made safe.
    pub fn print<L: IntoIterator<Item = String>>(&self, value: &impl Serialize, text: impl FnOnce() -> L) -> Result {
        if self.json {
            return print_json(value);
        }
        let mut out = io::BufWriter::new(io::stdout().lock());
        text().into_iter().try_for_each(|line| writeln!(out, "{}", app::reword(&safe(&line))))?;
        Ok(out.flush()?)
    }

    /// As [`Self::print`], for a list. If that is empty, a person is told `none`.
    pub fn list<'a, T: Serialize, L: IntoIterator<Item = String>>(
        &self,
        rows: &'a [T],
        none: &str,
        lines: impl FnMut(&'a T) -> L,
    ) -> Result {
        if rows.is_empty() && !self.json {
            say(none);
        }
        self.print(&rows, || rows.iter().flat_map(lines))
    }

    /// Prints what was `done` to `name`, as in `removed nightly`.
    pub fn confirm(&self, done: &str, name: &str) -> Result {
        self.print(&serde_json::json!({ done: name }), || [format!("{done} {name}")])
    }
}

pub fn program() -> Result<PathBuf, Failure> {
    std::env::current_exe().map_err(|error| Failure::error(format!("cannot find plane's own binary: {error}")))
}

pub fn directory() -> Result<PathBuf, Failure> {
    std::env::current_dir().map_err(|error| Failure::error(format!("cannot find the current directory: {error}")))
}

/// Prints one line of JSON, in which whatever could mislead a terminal is escaped.
pub fn print_json(value: &impl Serialize) -> Result {
    let mut out = io::BufWriter::new(io::stdout().lock());
    write_json(&mut out, value)?;
    Ok(out.flush()?)
}

/// Tells of an error on stdout, as `--json` promises.
pub fn print_error(failure: &Failure) {
    let _ = print_json(&serde_json::json!({ "error": failure }));
}

pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> Result {
    let text = serde_json::to_string(value).map_err(|error| Failure::error(format!("cannot print JSON: {error}")))?;
    let mut rest = text.as_str();
    // Outside its strings, JSON has no such character but the tab.
    while let Some((at, found)) = rest.char_indices().find(|&(_, it)| !matches!(it, ' '..='~' | '\t') && is_unsafe(it))
    {
        out.write_all(&rest.as_bytes()[..at])?;
        found.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        rest = &rest[at + found.len_utf8()..];
    }
    Ok(writeln!(out, "{rest}")?)
}

/// Writes a line, which is safe already, to stderr.
pub fn say(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", app::reword(text)).as_bytes());
}

/// `label: text`, made safe. Later lines stand behind a margin, so that none passes for plane's own.
pub fn labelled(label: impl std::fmt::Display, text: &str) -> String {
    format!("{label}: {}", text.lines().map(safe).collect::<Vec<_>>().join("\n  | "))
}

pub fn explain(label: &str, failure: &Failure) -> String {
    let message = labelled(style(label).red().bold().for_stderr(), &failure.message);
    let trace = failure.trace.as_ref().map(|trace| labelled("  at", trace));
    let hint = failure.hint.as_ref().map(|hint| labelled(style("hint").cyan().for_stderr(), hint));
    [message].into_iter().chain(trace).chain(hint).collect::<Vec<_>>().join("\n")
}
