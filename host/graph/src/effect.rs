//! Calls that touch the world. A new capability is a variant here and a module in `plane-effects`.

use serde::{Deserialize, Serialize};

use crate::{
    Blob, Digest, Failure,
    agent::{AgentCall, AgentReply},
    file::{FileCall, FileKind, FileReply, Opened, Stat},
    http::{HttpCall, HttpReply},
    mail::Mail,
    model::{ModelCall, ModelReply},
    program::{Finished, Invocation},
    tool::{ToolCall, ToolReply},
    value::{encode, meaning},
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
    Model(ModelCall),
    Tool(ToolCall),
    Agent(AgentCall),
    Program(Box<Invocation>),
    Mail(Box<Mail>),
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
    Model(ModelReply),
    Tool(ToolReply),
    Agent(AgentReply),
    Program(Finished),
    /// What the server said when it took the mail.
    Mailed(String),
    /// A model, tool, agent, program or mail server failed. The verdict tells how far it got.
    Failed(Failure),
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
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
            Self::Model(call) => call.describe(),
            Self::Tool(call) => call.describe(),
            Self::Agent(call) => call.describe(),
            Self::Program(invocation) => invocation.describe(),
            Self::Mail(mail) => mail.describe(),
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
            Self::Model(_) | Self::Tool(_) | Self::Agent(_) => {
                meaning(&serde_json::to_vec(self).expect("plain data encodes"))
            }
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
                let opened = Opened::from(Stat::blank(FileKind::File, 0));
                Some(EffectReply::File(FileReply::Opened(opened)))
            }
            Self::File(_) => Some(EffectReply::File(FileReply::Done)),
            Self::Tool(_) => Some(EffectReply::Tool(ToolReply::assumed(&result.unwrap_or_default()))),
            Self::Agent(_) => Some(EffectReply::Agent(AgentReply::assumed(&result.unwrap_or_default()))),
            Self::Program(_) => {
                Some(EffectReply::Program(Finished { stdout: result.unwrap_or_default(), ..Finished::default() }))
            }
            Self::Mail(_) => Some(EffectReply::Mailed(String::from_utf8_lossy(&result.unwrap_or_default()).into())),
            Self::Stdin | Self::Config | Self::Model(_) => None,
        }
    }
}
