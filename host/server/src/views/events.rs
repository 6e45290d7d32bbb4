//! A run's log, event by event.

use std::sync::Arc;

use bytesize::ByteSize;
use plane_engine::Log;
use plane_graph::{
    Blob, Digest, Failure, Json, NodeId, Seq, Time,
    call::{self, Message, Note, Reply},
    effect::EffectReply,
    event::{Actor, Answer, CallKind, Decision, Ending, Event, Kind, Origin, Payload, Settings},
    file::FileReply,
    fold::RunState,
    http::HttpReply,
    step::StepBody,
    usage::{Charge, Consumed, Remarks, Spend},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ERASED, Stamp, Subject,
    brief::{LARGEST_GLIMPSED, excerpt},
    show::flags,
    subject::find_node_in,
};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Events {
    pub run: Subject,
    pub node: Option<String>,
    pub from: Seq,
    /// Whether to give each event's `detail` and `value`.
    pub complete: bool,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct EventRow {
    pub seq: Seq,
    pub node: Option<NodeId>,
    pub kind: String,
    pub time: Stamp,
    /// `host`, `plugin:DIGEST` or `person:NAME`.
    pub actor: String,
    pub hash: Digest,
    /// The event in a line.
    pub summary: String,
    /// The fields of its kind.
    pub detail: Option<Json>,
    pub value: Option<Json>,
}

impl EventRow {
    /// `state` is the run's once `event` has been applied.
    pub(crate) async fn of(
        log: &Log,
        state: &RunState,
        event: &Event,
        hash: Digest,
        complete: bool,
    ) -> Result<Self, Failure> {
        let is_loaded = complete || event.value.size() <= LARGEST_GLIMPSED;
        let content = if is_loaded { Content::of(log, event).await? } else { None };
        let (kind, detail) = tagged(&event.kind);
        Ok(Self {
            seq: event.seq,
            node: event.node,
            kind,
            time: Stamp(event.time),
            actor: actor(state, event),
            hash,
            summary: summarize(event, content.as_ref()),
            detail: detail.filter(|_| complete).map(Json::from),
            value: content.filter(|_| complete).map(|content| content.to_json()),
        })
    }
}

impl Request for Events {
    const NAME: &str = "events";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = EventRow;
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, EventRow>) -> Result<(), Failure> {
        let (log, only) = open(runtime, &self.run, self.node.as_deref()).await?;
        let mut walk = log.walk();
        while let Some((event, hash)) = walk.next().await? {
            if event.seq < self.from || only.is_some_and(|only| event.node != Some(only)) {
                continue;
            }
            caller.push(EventRow::of(&log, &walk.state, &event, hash, self.complete).await?).await?;
        }
        Ok(())
    }
}

/// The event in a line, which gives only the size of its value unless that `is_loaded`.
pub(super) async fn summary(log: &Log, event: &Event, is_loaded: bool) -> Result<String, Failure> {
    let content = if is_loaded { Content::of(log, event).await? } else { None };
    Ok(summarize(event, content.as_ref()))
}

fn summarize(event: &Event, content: Option<&Content>) -> String {
    let glimpse = match content {
        None if matches!(event.value, Payload::Erased { .. }) => ERASED.into(),
        None if event.value != Payload::None => format!("({})", ByteSize(event.value.size())),
        content => content.map(Content::describe).unwrap_or_default(),
    };
    excerpt(describe(&event.kind, &glimpse).trim_end_matches([' ', ':']))
}

/// The log of the run that a person named, and the node if they named one.
pub(super) async fn open(
    runtime: &Runtime,
    run: &Subject,
    node: Option<&str>,
) -> Result<(Arc<Log>, Option<NodeId>), Failure> {
    let log = run.log(&runtime.engine).await?;
    let node = match node {
        Some(node) => Some(find_node_in(&runtime.engine, log.clone(), node).await?),
        None => None,
    };
    Ok((log, node))
}

/// The name under which a variant is stored, and its fields if it has any.
pub(crate) fn tagged(variant: &impl Serialize) -> (String, Option<Value>) {
    match serde_json::to_value(variant).unwrap_or_default() {
        Value::Object(tagged) => {
            tagged.into_iter().next().map(|(name, fields)| (name, Some(fields))).unwrap_or_default()
        }
        name => (name.as_str().unwrap_or_default().into(), None),
    }
}

/// The name of a person, or else `the host`.
pub(super) fn person(actor: &Actor) -> String {
    match actor {
        Actor::Person(name) => name.to_string(),
        Actor::Host | Actor::Plugin => "the host".into(),
    }
}

fn actor(state: &RunState, event: &Event) -> String {
    let node = match &event.kind {
        Kind::Spawned(birth) => match birth.origin {
            Origin::Child(starter) | Origin::Next(starter) => Some(starter),
            Origin::Root | Origin::Retry { .. } | Origin::Upgrade(_) => event.node,
        },
        Kind::Cancelling { .. } => event.node.and_then(|node| state.supervisor(node)),
        _ => event.node,
    };
    match (&event.actor, node.filter(|&node| state.get(node).is_some())) {
        (Actor::Host, _) => "host".into(),
        (Actor::Person(name), _) => format!("person:{name}"),
        (Actor::Plugin, Some(node)) if !matches!(event.kind, Kind::Delivered { .. }) => {
            format!("plugin:{}", state.plugin(node).digest)
        }
        // It acted from another run.
        (Actor::Plugin, _) => "plugin".into(),
    }
}

fn describe(kind: &Kind, value: &str) -> String {
    let until = |deadline: &Option<Time>| deadline.map(|it| format!(" until {it}")).unwrap_or_default();
    match kind {
        Kind::Started(launch) => {
            let fork = launch.fork.as_ref().and_then(|fork| fork.of).map(|of| format!("as a fork of run {of}"));
            Vec::from_iter(launch.parent.map(|link| format!("by run {}", link.run)).into_iter().chain(fork)).join(", ")
        }
        Kind::Forked(of) => format!("the events above are a copy of those of run {of}"),
        Kind::Recalled { call, from, .. } => format!("call {call}: answered from event {from} of the original"),
        Kind::Configured { deadline } => format!("{value}{}", until(deadline)),
        Kind::Pinned(pin) => format!("{} {:.12}", pin.name, pin.digest),
        Kind::Spawned(birth) => match birth.origin {
            Origin::Root => format!("{} {value}", birth.name),
            Origin::Child(parent) => format!("{} by #{parent}: {value}", birth.name),
            Origin::Next(before) => format!("{} in place of #{before}: {value}", birth.name),
            Origin::Retry { of, .. } => format!("{} to retry #{of}", birth.name),
            Origin::Upgrade(before) => format!("{} to upgrade #{before}", birth.name),
        },
        Kind::Called(CallKind::Clock(_)) => "read the clock".into(),
        Kind::Called(CallKind::Link(run)) => format!("start run {run}"),
        Kind::Waited { wait, deadline } => format!("for {}{}", wait.describe(), until(deadline)),
        Kind::Attempted { call, class, .. } => format!("call {call}, {}", tagged(class).0),
        Kind::Asked { call, kind, deadline } => {
            format!("call {call}, {}{}: {value}", tagged(kind).0, until(deadline))
        }
        Kind::Decided { call, decision } => format!("call {call}, {}: {value}", tagged(decision).0),
        Kind::Heard { call, .. } => format!("call {call}: {value}"),
        Kind::Answered { call, answer } => match answer {
            Answer::Reply(_) => format!("call {call}: {value}"),
            Answer::DigestOnly => format!("call {call}: a reply with the digest {value}"),
            Answer::Joined(nodes) => format!("call {call}: the outcome of {}", NodeId::list(nodes)),
            Answer::Ended(Some(node)) => format!("call {call}: #{node} has ended"),
            Answer::Received(Some(message)) => format!("call {call}: the message of event {message}"),
            Answer::Ended(None) | Answer::Received(None) => format!("call {call}: nothing came"),
            Answer::Ready(_) => format!("call {call}: ready"),
            Answer::Cancelled => format!("call {call}: cancelled"),
        },
        Kind::Bounced { message } => format!("the message of event {message}"),
        Kind::Cancelling { reason, .. } => tagged(reason).0,
        Kind::Ended(ending) => format!("{}: {value}", tagged(ending).0),
        Kind::Erased(events) => format!("the values of {} events: {value}", events.len()),
        Kind::Postponed { call, until } => format!("call {call}: nothing yet, until {until}"),
        Kind::Reserved(it) => format!("call {}: at most {} of {}", it.call, charge(it.charge), it.model),
        Kind::Used(it) => match it.usage {
            Consumed::Nothing => format!("nothing: {value}"),
            Consumed::Unknown => format!("an unknown amount: {value}"),
            Consumed::Known(usage) => format!("{}: {value}", Spend::of(usage, it.cost)),
        },
        Kind::Spent { call, charge: spent } => format!("call {call}: {} in its child run", charge(*spent)),
        Kind::Began | Kind::Called(_) | Kind::Delivered { .. } | Kind::Returned { .. } => value.into(),
        Kind::Cleared | Kind::Restored | Kind::Released => String::new(),
    }
}

fn charge(Charge { tokens, cost }: Charge) -> String {
    if cost.0 == 0 { format!("{tokens} tokens") } else { format!("{tokens} tokens ({cost})") }
}

pub(super) fn describe_request(request: &call::Request) -> String {
    use call::Request as R;
    match request {
        R::Effect(plane_graph::effect::Effect::Tool(call)) if let Some(sent) = call.details() => {
            format!("{}: {sent}", call.describe())
        }
        R::Effect(plane_graph::effect::Effect::Agent(call)) if let Some(sent) = call.details() => {
            format!("{}: {sent}", call.describe())
        }
        R::Effect(effect) => effect.describe(),
        R::Note(Note::Log(level, text)) => format!("{}: {text}", tagged(level).0),
        R::Note(Note::Stdout(bytes)) => format!("stdout: {}", String::from_utf8_lossy(bytes)),
        R::Note(Note::Stderr(bytes)) => format!("stderr: {}", String::from_utf8_lossy(bytes)),
        R::Note(Note::Ui(message)) => format!("ui: {message}"),
        R::Environment => "read the environment".into(),
        R::Mounts => "list the granted directories".into(),
        R::Cancel(node) => format!("cancel #{node}"),
        R::Ask { prompt, .. } => format!("ask: {prompt}"),
        R::Approve { action, params, .. } => format!("{action} {params}"),
        R::Respond { body, .. } => format!("reply {body}"),
        R::Notify { run, message } => format!("notify run {run}: {} {}", message.name, message.body),
        R::Load(plane_graph::call::Loadable::Installed(name)) => format!("load the pack {name}"),
        R::Load(plane_graph::call::Loadable::Digest(digest)) => format!("load the plugin {digest}"),
        R::Unstarted { what } => what.clone(),
        R::Models => "list the granted models".into(),
        R::Describe(node_type) => format!("look up the node type {node_type}"),
        R::Check { value, .. } => format!("check against a schema: {value}"),
    }
}

pub(super) fn describe_reply(reply: &Reply) -> String {
    let size = |bytes: &Blob| ByteSize(bytes.len() as u64).to_string();
    match reply {
        Reply::Failed(failure)
        | Reply::Effect(EffectReply::Http(HttpReply::Error(failure)) | EffectReply::Failed(failure)) => {
            format!("{}: {failure}", tagged(&failure.kind).0)
        }
        Reply::Effect(EffectReply::Http(HttpReply::Response(response))) => format!("status {}", response.status),
        Reply::Effect(
            EffectReply::Http(HttpReply::Chunk(bytes, _))
            | EffectReply::File(FileReply::Data(bytes))
            | EffectReply::Stdin(bytes),
        ) => size(bytes),
        Reply::Effect(EffectReply::File(FileReply::Entries(entries))) => format!("{} entries", entries.len()),
        Reply::Effect(EffectReply::File(FileReply::Error(error))) => tagged(error).0,
        Reply::Effect(EffectReply::Program(finished)) => format!("exit status {}", finished.status),
        Reply::Effect(EffectReply::Model(reply)) => reply.describe(),
        Reply::Effect(EffectReply::Tool(reply)) => reply.describe(),
        Reply::Effect(EffectReply::Agent(reply)) => reply.describe(),
        Reply::Json(json) => json.0.clone(),
        Reply::Loaded(name) => format!("loaded as {name}"),
        Reply::Approved(person) => format!("approved by {person}"),
        _ => "ok".into(),
    }
}

/// An event's value, as the type that its kind names.
#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Content {
    Digest(Digest),
    Settings(Box<Settings>),
    Step(StepBody),
    Request(call::Request),
    Reply(Reply),
    Message(Message),
    Json(Json),
    Failure(Failure),
    Text(String),
    Blob(Blob),
    Remarks(Remarks),
}

impl Content {
    async fn of(log: &Log, event: &Event) -> Result<Option<Self>, Failure> {
        if matches!(event.value, Payload::None | Payload::Erased { .. }) {
            return Ok(None);
        }
        Ok(Some(match event.kind {
            Kind::Started(_) | Kind::Forked(_) | Kind::Answered { answer: Answer::DigestOnly, .. } => {
                Self::Digest(log.value_of(event).await?)
            }
            Kind::Configured { .. } => Self::Settings(log.value_of(event).await?),
            Kind::Spawned(_) => Self::Step(log.value_of(event).await?),
            Kind::Called(_) => Self::Request(log.value_of(event).await?),
            Kind::Answered { .. } => Self::Reply(log.value_of(event).await?),
            Kind::Delivered { .. } => Self::Message(log.value_of(event).await?),
            Kind::Attempted { .. } | Kind::Decided { decision: Decision::Happened, .. } => {
                Self::Blob(log.value_of(event).await?)
            }
            Kind::Decided { decision: Decision::Answered, .. }
            | Kind::Returned { ok: true }
            | Kind::Ended(Ending::Done) => Self::Json(log.value_of(event).await?),
            Kind::Returned { .. } | Kind::Ended(_) => Self::Failure(log.value_of(event).await?),
            Kind::Asked { .. } | Kind::Decided { .. } | Kind::Erased(_) => Self::Text(log.value_of(event).await?),
            Kind::Heard { .. } => log.value_of::<Result<_, _>>(event).await?.map_or_else(Self::Failure, Self::Json),
            Kind::Used(_) => Self::Remarks(log.value_of(event).await?),
            Kind::Pinned(_)
            | Kind::Postponed { .. }
            | Kind::Reserved(_)
            | Kind::Spent { .. }
            | Kind::Began
            | Kind::Waited { .. }
            | Kind::Bounced { .. }
            | Kind::Cancelling { .. }
            | Kind::Recalled { .. }
            | Kind::Cleared
            | Kind::Restored
            | Kind::Released => {
                return Ok(None);
            }
        }))
    }

    fn describe(&self) -> String {
        match self {
            Self::Digest(digest) => format!("{digest:.12}"),
            Self::Settings(settings) if settings.grants == Default::default() => "no grants".into(),
            Self::Settings(settings) => flags(&settings.grants).join(" "),
            Self::Step(StepBody { input, label: Some(label), .. }) => format!("[{label}] {input}"),
            Self::Step(StepBody { input: Json(text), .. }) | Self::Json(Json(text)) | Self::Text(text) => excerpt(text),
            Self::Request(request) => describe_request(request),
            Self::Reply(reply) => describe_reply(reply),
            Self::Message(Message { name, body }) => format!("{name} {body}"),
            Self::Failure(failure) => failure.message.clone(),
            Self::Remarks(Remarks { failure, partial, pause_ms, .. }) => {
                let pause = pause_ms.map(|ms| format!("the next attempt is in {ms}ms"));
                let partial = partial.as_ref().map(|text| format!("partial text: {text}"));
                Vec::from_iter([failure.clone(), pause, partial].into_iter().flatten()).join("; ")
            }
            Self::Blob(bytes) => ByteSize(bytes.len() as u64).to_string(),
        }
    }

    /// A call that failed because its JSON was not valid is recorded with that JSON, so it is given as text.
    fn to_json(&self) -> Json {
        serde_json::to_string(self).map_or_else(|_| Value::from(self.describe()).into(), Json)
    }
}
