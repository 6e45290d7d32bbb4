//! Native programs that `--allow-exec` grants. No shell reads the arguments.

use std::{path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Failure, FailureKind, Result, bindings::exec, input::encode, service::read, wait::millis};

/// How much of the end of its standard error a program's failure shows.
const SHOWN_BYTES: usize = 2000;

/// A program, named as it was granted, to be given arguments and then run.
pub fn program(name: impl Into<String>) -> Program {
    Program { program: name.into(), ..Program::default() }
}

#[derive(Clone, Debug, Default, Serialize)]
#[must_use = "a program does nothing until `.run()`"]
pub struct Program {
    program: String,
    args: Vec<Argument>,
    cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdin: Option<Bytes>,
    timeout_ms: Option<u64>,
    #[serde(skip)]
    any_status: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Argument {
    Text(String),
    Read(String),
    Write(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Binary { base64: String },
}

impl Bytes {
    fn decode(self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Text(text) => text.into(),
            Self::Binary { base64 } => BASE64_STANDARD.decode(base64)?,
        })
    }
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into()
}

impl Program {
    pub fn arg(self, text: impl Into<String>) -> Self {
        self.args([text])
    }

    pub fn args(mut self, texts: impl IntoIterator<Item: Into<String>>) -> Self {
        self.args.extend(texts.into_iter().map(|text| Argument::Text(text.into())));
        self
    }

    /// An argument that is a path to read. It is checked against the file grants, and the program gets the real one.
    pub fn reads(mut self, path: impl AsRef<Path>) -> Self {
        self.args.push(Argument::Read(text(path)));
        self
    }

    /// As [`Self::reads`], for a path to write.
    pub fn writes(mut self, path: impl AsRef<Path>) -> Self {
        self.args.push(Argument::Write(text(path)));
        self
    }

    /// A granted directory to start in.
    pub fn cwd(self, directory: impl AsRef<Path>) -> Self {
        Self { cwd: Some(text(directory)), ..self }
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        let binary =
            |error: std::string::FromUtf8Error| Bytes::Binary { base64: BASE64_STANDARD.encode(error.as_bytes()) };
        Self { stdin: Some(String::from_utf8(bytes.into()).map_or_else(binary, Bytes::Text)), ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(millis(timeout)), ..self }
    }

    /// Makes a status other than 0 a result, and not a failure.
    pub fn any_status(self) -> Self {
        Self { any_status: true, ..self }
    }

    /// Waits for it to end. A status other than 0 is a failure, with `{"exit": N}` as its data.
    pub fn run(self) -> Result<Finished> {
        #[derive(Deserialize)]
        struct Reply {
            status: i32,
            stdout: Bytes,
            stderr: Bytes,
        }

        let Reply { status, stdout, stderr } = read(exec::run(&encode(&self)?))?;
        let (stdout, stderr) = (stdout.decode()?, stderr.decode()?);
        if status == 0 || self.any_status {
            return Ok(Finished { status, stdout, stderr });
        }
        let said = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(SHOWN_BYTES)..]);
        let message = format!("`{}` exited with {status}: {}", self.program, said.trim());
        Err(Failure::untraced(FailureKind::Error, message.trim_end_matches([':', ' ']))
            .with_data(json!({ "exit": status })))
    }
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finished {
    /// As a shell gives it.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Finished {
    /// The standard output, which must be UTF-8.
    pub fn text(self) -> Result<String> {
        String::from_utf8(self.stdout)
            .map_err(|_| Failure::invalid("the program's output is not UTF-8").with_hint("read its `stdout` as bytes"))
    }
}
