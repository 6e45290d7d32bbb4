//! The entries of a run's log.
//!
//! Invariant: a [`Kind`] holds only structure, which is all that the fold reads. Whatever may be
//! personal data is in the event's value, which can be erased without breaking the chain or graph.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{
    Digest, NodeId, RunId, Seq, Time,
    call::{Sources, Wait},
    chain::Tree,
    effect::{Class, Verdict},
    grants::Grants,
    limits::Limits,
    model::ModelCall,
    step::StepOptions,
    usage::{Charge, Reading, Reservation},
};

/// The version of the rules by which clocks, seeds and causes are derived from a record.
pub const RULES: u16 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub seq: Seq,
    /// None for an event about the whole run.
    pub node: Option<NodeId>,
    /// Never before the previous event's.
    pub time: Time,
    pub actor: Actor,
    pub kind: Kind,
    pub value: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Actor {
    Host,
    /// The plugin of the event's node or, for `Spawned`, of the node that started it.
    Plugin,
    Person(SmolStr),
}

/// An event's value, in the encoding of [`crate::value::encode`]. [`Kind`] names its type.
#[derive(Clone, Debug, PartialEq)]
pub enum Payload {
    None,
    Bytes(Bytes),
    /// A large value, as read from the store: `Store::value` puts it together.
    Chunked {
        len: u64,
        tree: Tree,
    },
    Erased {
        len: u64,
    },
}

impl Payload {
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::Bytes(crate::value::encode(value))
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::None => 0,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Chunked { len, .. } | Self::Erased { len } => *len,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The first event. Value: the run's seed, a [`Digest`].
    Started(Box<Launch>),
    /// The run's grants and limits from here on. Value: [`Settings`].
    Configured {
        deadline: Option<Time>,
    },
    /// Adds a plugin. From here on, its name means this build.
    Pinned(Box<Pin>),
    /// The event's node is new. Value: a `StepBody`, except for a retry or an upgrade, which shares one.
    Spawned(Box<Birth>),
    /// The node got its first sandbox.
    Began,
    /// Value: a `Request`, except for [`CallKind::Clock`] and [`CallKind::Link`].
    Called(CallKind),
    Waited {
        wait: Wait,
        deadline: Option<Time>,
    },
    /// An intent: the effect called at `call` may leave the host once this is on disk.
    /// Value, if any: the prior state that tells whether it happened, a `Blob`.
    Attempted {
        call: Seq,
        class: Class,
        disk_bytes: u64,
        /// In a fleet, the member that makes the attempt.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        worker: Option<Box<str>>,
    },
    /// The call waits for a person. Value, if any: why, a `String`.
    Asked {
        call: Seq,
        kind: PendingKind,
        deadline: Option<Time>,
    },
    /// Value, if any: the answer (`Json`), the result (`Blob`) or the reason (`String`).
    Decided {
        call: Seq,
        decision: Decision,
    },
    /// Another run answered the notification or the child run started at `call`.
    /// Value: a `Result<Json, Failure>`.
    Heard {
        call: Seq,
        ok: bool,
    },
    Answered {
        call: Seq,
        answer: Answer,
    },
    /// A message entered the node's mailbox. Value: a `Message`.
    Delivered {
        from: Option<Link>,
    },
    /// The message delivered at `message` was handed back unread, because its node ended.
    Bounced {
        message: Seq,
    },
    /// The node is told to stop, and is stopped at `kill_at` if it has not.
    Cancelling {
        reason: CancelReason,
        kill_at: Time,
    },
    /// The node's code has finished, but some children have not. Value: `Json` if `ok`, else a `Failure`.
    Returned {
        ok: bool,
    },
    /// Value: `Json` if done, a `Failure` if not. If it has none, it is that of `Returned`.
    Ended(Ending),
    /// The run is hidden from lists.
    Cleared,
    /// The values of these earlier events, which are in order, are removed. Value, if any: why, a `String`.
    Erased(Box<[Seq]>),
    /// The log so far comes from a backup, and the run may have done more. Each write waits for a person.
    Restored,
    /// A person says that the restored run has done nothing more that its log lacks.
    Released,
    /// The log so far is a copy of the start of this run's. Value: the seed from here on, a [`Digest`].
    Forked(RunId),
    /// In a fork: the effect called at `call` gets the reply at the event `from` of the original,
    /// where it had this class. Nothing leaves the host.
    Recalled {
        call: Seq,
        from: Seq,
        class: Option<Class>,
    },
    /// Sets aside, from the budgets, the most that the next attempt at a model call may use.
    Reserved(Box<Reservation>),
    /// What that attempt used. Value, if any: `Remarks`.
    Used(Box<Reading>),
    /// All that the child run started at `call` has taken from the budgets for models.
    Spent {
        call: Seq,
        charge: Charge,
    },
    /// What the effect called at `call` waits for has not come, and it is attempted again at `until`.
    Postponed {
        call: Seq,
        until: Time,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub rules: u16,
    pub key: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub parent: Option<Link>,
    /// For a child run: its furthest ancestor, and how many runs up that is.
    pub top: Option<(RunId, u32)>,
    /// It starts as if [`Kind::Restored`], since its parent was.
    pub restored: bool,
    #[serde(default)]
    pub fork: Option<Box<Fork>>,
    /// For a child run: its `cost` limit is what was left of the default, and not one that somebody set.
    #[serde(default)]
    pub cost_is_default: bool,
    /// Its starter had no way to give a plain command its standard input.
    #[serde(default)]
    pub empty_stdin: bool,
}

/// What makes a run a fork, which changes nothing unless a person lets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    /// The original. None for a child run that has no counterpart.
    pub of: Option<RunId>,
    /// The original is in an export.
    pub exported: bool,
    /// It does not have the original's grants.
    pub regranted: bool,
    /// Values that replace those of the configuration, by dotted key.
    pub config: BTreeMap<String, String>,
    /// The models that answer in place of those that nodes name. [`Fork::ANY_MODEL`] stands for every other.
    #[serde(default)]
    pub models: BTreeMap<String, String>,
}

impl Fork {
    pub const ANY_MODEL: &str = "*";

    /// A model for embeddings is replaced only by name, since one that chats cannot stand in for it.
    pub fn model_for(&self, call: &ModelCall) -> Option<&String> {
        let any = || self.models.get(Self::ANY_MODEL).filter(|_| matches!(call, ModelCall::Chat(_)));
        self.models.get(call.model()).or_else(any)
    }
}

/// A call in another run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub run: RunId,
    pub call: Seq,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub grants: Grants,
    pub limits: Limits,
    /// For a pack's run, the consent that its grants were made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agreed: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Pin {
    pub name: SmolStr,
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Birth {
    pub origin: Origin,
    /// Counts the run's `Pinned` events, from 0.
    pub plugin: u16,
    pub name: SmolStr,
    /// If empty, the fold derives them.
    pub causes: Box<[NodeId]>,
    /// Whether the step narrows its grants.
    pub narrows: bool,
    /// None if all are the default, and for a retry, which shares the original's.
    pub options: Option<Arc<StepOptions>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Root,
    /// Also a call in the parent's record.
    Child(NodeId),
    /// Ends the node whose place it takes.
    Next(NodeId),
    Retry {
        of: NodeId,
        /// It inherits the calls of `of` that come before this.
        live_from: Seq,
        /// The end of a retry policy's pause.
        not_before: Option<Time>,
        /// Counts the attempts that the node's own policy has made. Any other retry starts at 1.
        attempt: u32,
    },
    /// Ends this node, and goes on from where it stood with another build.
    Upgrade(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallKind {
    /// The node's clock moved to the event's time, at this read since its last wait, start or effect.
    Clock(u64),
    Note,
    /// `Environment`, `Mounts`, `Describe`, `Check` or `Models`.
    Setting,
    Effect,
    /// An effect that takes more of an earlier one's reply.
    Continuation,
    /// Cancelling this child.
    Cancel(NodeId),
    /// `Ask` or `Approve`.
    Question,
    /// The reply to the message delivered at this event.
    Respond(Seq),
    Notify,
    /// Its `Pinned` events follow.
    Load,
    /// The node has started, or retried, the child run that it stands for.
    Link(RunId),
    /// A call that failed at once.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    /// Value: the `Reply`.
    Reply(Verdict),
    /// Value: the [`Digest`] of the reply.
    DigestOnly,
    /// The nodes whose outcomes the join received, in the order of their ending.
    Joined(Box<[NodeId]>),
    Ended(Option<NodeId>),
    /// The `Delivered` event of the message taken.
    Received(Option<Seq>),
    Ready(Sources),
    /// The node's cancellation landed on this call.
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PendingKind {
    Approval,
    Question,
    InDoubt,
    Secret,
    /// A fork's write that the original did not make.
    Proposal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Approved,
    Rejected,
    Answered,
    Expired,
    /// The effect in doubt took place, or the proposal is to be taken as done.
    Happened,
    /// Send the effect in doubt again.
    Again,
    /// Look for the secret again.
    Supplied,
    /// Give the node an error in place of the effect in doubt.
    Fail,
    /// Carry out the proposal.
    LetThrough,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CancelReason {
    /// A person, or the run that started this one.
    Operator,
    /// Its parent cancelled it, ended, or no longer needs it for a join.
    Parent,
    /// The step's own timeout. The node counts as failed.
    Timeout,
    /// The run's `--timeout`. The node counts as failed.
    RunTimeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Done,
    Failed,
    Cancelled,
}
