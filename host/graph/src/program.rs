//! Runs of native programs. Guests send and get these as JSON.

use serde::{Deserialize, Serialize};

use crate::{
    Blob,
    grants::Access,
    text::{shell_word, shorten},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Invocation {
    /// As it was granted.
    pub program: String,
    pub args: Vec<Argument>,
    /// A granted directory. Without one, the program starts in an empty directory of its own.
    pub cwd: Option<String>,
    pub stdin: Blob,
    pub timeout_ms: Option<u64>,
}

/// A path is the guest's. It is checked against the file grants, and the program gets the real one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Argument {
    Text(String),
    Read(String),
    Write(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    /// As a shell gives it: 128 more than the signal's number, if one ended the program.
    pub status: i32,
    pub stdout: Blob,
    pub stderr: Blob,
}

impl Argument {
    pub fn text(&self) -> &str {
        let (Self::Text(text) | Self::Read(text) | Self::Write(text)) = self;
        text
    }

    /// What a path is needed for.
    pub fn access(&self) -> Option<Access> {
        match self {
            Self::Text(_) => None,
            Self::Read(_) => Some(Access::Read),
            Self::Write(_) => Some(Access::Write),
        }
    }
}

impl Invocation {
    /// The words as a shell would need them, though none is used.
    pub fn command_line(&self) -> String {
        let words = [self.program.as_str()].into_iter().chain(self.args.iter().map(Argument::text));
        Vec::from_iter(words.map(shell_word)).join(" ")
    }

    pub fn describe(&self) -> String {
        format!("run {}", shorten(&self.command_line(), 300))
    }
}
