//! The one error type that nodes, the host and people exchange.

use serde::{Deserialize, Serialize};

use crate::{
    Json,
    text::{shorten, suggest},
};

/// `message` says what happened and `hint` what to do. Both may hold a guest's text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, schemars::JsonSchema)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub hint: Option<String>,
    /// A file and line, or a stack trace.
    pub trace: Option<Box<str>>,
    pub data: Option<Json>,
}

/// `wit/node.wit` explains each kind that a node can meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Error,
    Panic,
    Invalid,
    Refused,
    Limit,
    Timeout,
    Cancelled,
    Rejected,
    Diverged,
    /// A request names something that does not exist. To a node it is `invalid`.
    Missing,
    /// The store has failed, or is away. To a node it is an `error`.
    Unavailable,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, trace: None, data: None }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Error, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    /// For a `name` that is none of the `known` ones of `what`, with the nearest as its hint.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::invalid(format!("there is no {what} `{}`", shorten(name, 80))).hint(suggest(name, known))
    }

    pub fn missing(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Missing, message)
    }

    /// `flag` is the command-line flag, with its value, that would have allowed it.
    pub fn refused(message: impl Into<String>, flag: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Refused, message).hint(format!("allow it with `{}`", flag.as_ref()))
    }

    pub fn cancelled() -> Self {
        Self::new(FailureKind::Cancelled, "cancelled")
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Puts `place` before the message.
    #[must_use]
    pub fn context(mut self, place: impl std::fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}
