//! The one error type of nodes.
//!
//! Invariant: a failure from the host or a child keeps its kind, hint and trace through `?`.

use std::{
    error::Error,
    fmt::{self, Display, Write},
    io,
    ops::{Deref, DerefMut},
    panic::Location,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bindings::types;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// Why a node or a call failed. `?` makes one from any error, and it can be a node's input.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Failure(Box<Details>);

/// The fields of a [`Failure`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Details {
    pub kind: FailureKind,
    /// What happened.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// Where it happened.
    pub trace: Option<String>,
    /// Anything that the receiver needs in order to handle it.
    pub data: Option<Value>,
}

macro_rules! failure_kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum FailureKind { $($(#[$doc])* $kind,)* }

        impl FailureKind {
            fn lift(kind: types::FailureKind) -> Self {
                match kind { $(types::FailureKind::$kind => Self::$kind,)* }
            }

            fn lower(self) -> types::FailureKind {
                match self { $(Self::$kind => types::FailureKind::$kind,)* }
            }
        }
    };
}

failure_kinds! {
    /// The node's own error.
    Error,
    /// A panic or a trap.
    Panic,
    /// A value that does not fit its schema or the call.
    Invalid,
    /// Something that was not granted.
    Refused,
    /// A limit on memory, computing, output, disk or nodes.
    Limit,
    Timeout,
    Cancelled,
    /// A person said no.
    Rejected,
    /// The node did something other than its record holds.
    Diverged,
}

impl Failure {
    /// A node's own error, traced to the line that makes it.
    #[track_caller]
    pub fn new(message: impl Display) -> Self {
        let mut failure = Self::untraced(FailureKind::Error, message);
        failure.trace = Some(Location::caller().to_string());
        failure
    }

    pub(crate) fn untraced(kind: FailureKind, message: impl Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), hint: None, trace: None, data: None }))
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::untraced(FailureKind::Invalid, message)
    }

    #[must_use]
    pub fn with_kind(mut self, kind: FailureKind) -> Self {
        self.kind = kind;
        self
    }

    #[must_use]
    pub fn with_hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    #[must_use]
    pub fn with_data(mut self, data: impl Into<Value>) -> Self {
        self.data = Some(data.into());
        self
    }

    /// Puts `place` before the message.
    #[must_use]
    pub fn context(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    pub(crate) fn lift(failure: types::Failure) -> Self {
        let types::Failure { kind, message, hint, trace, data } = failure;
        let data = data.and_then(|json| serde_json::from_str(&json).ok());
        Self(Box::new(Details { kind: FailureKind::lift(kind), message, hint, trace, data }))
    }

    pub(crate) fn lower(self) -> types::Failure {
        let Details { kind, message, hint, trace, data } = *self.0;
        types::Failure { kind: kind.lower(), message, hint, trace, data: data.map(|data| data.to_string()) }
    }

    /// For `Read`, whose errors `?` turns back into the same failure.
    pub(crate) fn into_io(self) -> io::Error {
        io::Error::other(Carried(self))
    }
}

/// `Failure` cannot be an `Error` itself, or `?` could not convert every other error into it.
#[derive(Debug)]
struct Carried(Failure);

impl Error for Carried {}

impl Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<E: Into<Box<dyn Error>>> From<E> for Failure {
    #[track_caller]
    fn from(error: E) -> Self {
        let error: Box<dyn Error> = error.into();
        let mut failure = Self::new(&error);
        for cause in std::iter::successors(Some(&*error), |&error| error.source()) {
            if let Some(error) = cause.downcast_ref::<io::Error>() {
                if let Some(Carried(carried)) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
                    return carried.clone();
                }
                if error.kind() == io::ErrorKind::PermissionDenied {
                    failure.kind = FailureKind::Refused;
                }
            }
            // Many errors repeat their source in their own message.
            if !failure.message.contains(&cause.to_string()) {
                let _ = write!(failure.message, ": {cause}");
            }
        }
        failure
    }
}

impl Deref for Failure {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Failure {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// Says what was going on when an error happened, or what a `None` means.
pub trait Context<T> {
    #[track_caller]
    fn context(self, text: impl Display) -> Result<T>;
}

impl<T, E: Into<Failure>> Context<T> for Result<T, E> {
    fn context(self, text: impl Display) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(error.into().context(text)),
        }
    }
}

impl<T> Context<T> for Option<T> {
    fn context(self, text: impl Display) -> Result<T> {
        match self {
            Some(value) => Ok(value),
            None => Err(Failure::new(text)),
        }
    }
}

/// Returns a failure with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => {
        return ::core::result::Result::Err($crate::Failure::new(::core::format_args!($($message)+)))
    };
}

/// Returns a failure with a formatted message unless a condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($message)+),
        }
    };
}
