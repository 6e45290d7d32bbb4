//! Everything that a node can ask of the host, and what it gets back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Blob, Digest, Failure, Json, NodeId, RunId, Seq, Time,
    effect::{Effect, EffectReply},
    file::Mount,
    step::Step,
};

/// Each variant names its reply. Any call that can fail may get [`Reply::Failed`] instead.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// [`Reply::Node`].
    Spawn(Box<Step>),
    /// [`Reply::Loaded`].
    Load(Load),
    /// [`Wait`] names the replies.
    Wait(Wait, Option<Deadline>),
    /// [`Reply::Time`]: never before the last read. It serves the wall and the monotonic clock.
    Clock,
    /// [`Reply::Run`].
    RunId(WhichRun),
    /// [`Reply::Done`]. It is not recorded.
    Progress(Progress),
    /// [`Request`] names the replies.
    Request(Request),
    /// Starts an effect without awaiting its reply, so that [`Wait::Any`] can race it. Gives
    /// [`Reply::Done`]. `Finish` or `Abandon` must come before the node's next effect.
    Begin(Effect),
    /// The reply to the effect that was begun.
    Finish,
    /// Gives up on the effect that was begun. [`Reply::Done`].
    Abandon,
}

/// A plugin to add to the run.
#[derive(Clone, Debug, PartialEq)]
pub enum Load {
    /// The name of a pack.
    Installed(String),
    Bytes(Blob),
}

/// A [`Load`] as it is recorded. The store keeps the bytes, as it does every plugin's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loadable {
    Installed(String),
    Digest(Digest),
}

impl From<Effect> for Call {
    fn from(effect: Effect) -> Self {
        Self::Request(Request::Effect(effect))
    }
}

impl From<Note> for Call {
    fn from(note: Note) -> Self {
        Self::Request(Request::Note(note))
    }
}

/// A call that is recorded as the value of a `Called` event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// [`Reply::Effect`].
    Effect(Effect),
    /// [`Reply::Done`], and never a failure.
    Note(Note),
    /// [`Reply::Environment`], and never a failure.
    Environment,
    /// [`Reply::Mounts`], and never a failure.
    Mounts,
    /// [`Reply::Done`].
    Cancel(NodeId),
    /// [`Reply::Json`].
    Ask { prompt: String, form: Option<Json>, timeout_ms: Option<u64> },
    /// [`Reply::Approved`].
    Approve { action: String, params: Json, timeout_ms: Option<u64> },
    /// [`Reply::Done`].
    Respond { message: Seq, body: Json },
    /// [`Reply::Done`].
    Notify { run: String, message: Message },
    /// Stands in the record for [`Call::Load`].
    Load(Loadable),
    /// Stands in the record for a `spawn` or a wait that failed at once.
    Unstarted { what: String },
    /// [`Reply::Json`]: the description of this node type.
    Describe(String),
    /// [`Reply::Done`] if the value fits the schema.
    Check { schema: Json, value: Json },
    /// [`Reply::Json`]: the names of the models that the node has been granted.
    Models,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Note {
    Log(Level, String),
    Stdout(Blob),
    Stderr(Blob),
    Ui(Json),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Progress {
    pub done: u64,
    pub total: Option<u64>,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhichRun {
    Current,
    Parent,
    OfChild(NodeId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// [`Reply::Joined`].
    Join { nodes: Box<[NodeId]>, need: u32 },
    /// [`Reply::Ended`].
    NextEnded,
    /// [`Reply::Message`].
    Receive,
    /// [`Reply::Done`] at the deadline.
    Sleep,
    /// [`Reply::Ready`], and never a failure: a cancellation makes the sources ready, so that the
    /// call that follows gets it, or else stops the node. A past deadline makes this a check.
    Any(Sources),
}

/// What one `wasi:io/poll` waits for, or what it found ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    /// [`Wait::NextEnded`] would not wait.
    pub child: bool,
    /// [`Wait::Receive`] would not wait.
    pub message: bool,
    /// The effect that was begun has ended.
    pub effect: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deadline {
    /// On the node's clock.
    At(Time),
    After(Duration),
}

/// A command from a person, or a notification from another run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Message {
    pub name: String,
    pub body: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Done,
    /// Includes refusals and cancellation.
    Failed(Failure),
    Node(NodeId),
    Joined(Vec<(NodeId, Result<Json, Failure>)>),
    Ended(Option<NodeId>),
    Message(Option<(Seq, Message)>),
    /// What is ready, and the node's clock, which tells which timers are due.
    Ready(Sources, Time),
    Time(Time),
    Run(Option<RunId>),
    Json(Json),
    /// Who approved.
    Approved(String),
    /// What steps call the plugin.
    Loaded(String),
    Environment(Vec<(String, String)>),
    Mounts(Vec<Mount>),
    Effect(EffectReply),
}
