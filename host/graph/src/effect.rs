//! Calls that touch the world. A new capability is a variant here and a module in `plane-effects`.

use serde::{Deserialize, Serialize};

use crate::{
    Blob, Digest,
    file::{FileCall, FileKind, FileReply, Opened, Stat},
    http::{HttpCall, HttpReply},
    value::encode,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    File(FileCall),
    Http(HttpCall),
    /// The next bytes of an attached command's standard input.
    Stdin,
    /// The node's configuration.
    Config,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EffectReply {
    File(FileReply),
    Http(HttpReply),
    /// Empty at the end of the input.
    Stdin(Blob),
    /// Dotted keys with their values.
    Config(Vec<(String, String)>),
}

/// What follows when an intent is left without a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    /// It changes nothing, so it is done again.
    Repeatable,
    /// It is done again, identically.
    Idempotent,
    /// It is in doubt until a person decides.
    Once,
}

/// What a reply says about whether its effect took place. Retries go by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Applied,
    /// It plainly did not: no connection, a 503, a 4xx other than 408, a file error.
    NotApplied,
    /// It may have: a 408, another 5xx, a connection that broke.
    Unclear,
    /// The host did not try, for want of a grant or an approval.
    Refused,
}

impl Effect {
    /// One line for people, such as `POST https://api.example.com/pay`. It holds a guest's text.
    pub fn describe(&self) -> String {
        match self {
            Self::File(call) => call.describe(),
            Self::Http(call) => call.describe(),
            Self::Stdin => "read standard input".into(),
            Self::Config => "read configuration".into(),
        }
    }

    /// Whether another build that makes this call means the same as `recorded`.
    pub fn same_meaning(&self, recorded: &Self) -> bool {
        match (self, recorded) {
            (Self::File(this), Self::File(that)) => this.same_meaning(that),
            (Self::Http(this), Self::Http(that)) => this.same_meaning(that),
            _ => self == recorded,
        }
    }

    /// Equal for effects that have the [same meaning](Self::same_meaning).
    pub fn meaning(&self) -> Digest {
        match self {
            Self::File(call) => Digest::of(&encode(&call.unnumbered())),
            Self::Http(HttpCall::Send(request)) => request.meaning(),
            _ => Digest::of(&encode(self)),
        }
    }

    /// Whether this only takes more of an earlier effect's reply, which a retry inherits with it.
    pub fn continues(&self) -> bool {
        matches!(self, Self::Http(call) if call.continues())
    }

    /// The reply to an effect in doubt that a person says has happened: `result`, or else an empty
    /// success.
    pub fn assumed_reply(&self, result: Option<Blob>) -> Option<EffectReply> {
        match self {
            Self::Http(_) => Some(EffectReply::Http(HttpReply::assumed(result))),
            Self::File(FileCall::Open { .. }) => {
                let opened = Opened { stat: Stat::blank(FileKind::File, 0), asks: false, postponed: None };
                Some(EffectReply::File(FileReply::Opened(opened)))
            }
            Self::File(_) => Some(EffectReply::File(FileReply::Done)),
            Self::Stdin | Self::Config => None,
        }
    }
}
