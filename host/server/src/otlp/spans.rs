//! Turns a run's events into spans.

use std::collections::HashMap;

use plane_engine::{Log, SpanId, TraceContext, Walk};
use plane_graph::{
    Failure, NodeId, RunId, Seq, Time,
    call::{Reply, Request},
    effect::{Effect, EffectReply},
    event::{Actor, Answer, CallKind, Event, Kind, Origin},
    file::FileReply,
    fold::{EntryKind, NodeStatus},
    grants::Target,
    http::{HttpCall, HttpReply},
    step::StepBody,
    text::shorten,
};

use super::{
    genai::{self, Attempts, Tried},
    messages::{Attribute, CLIENT_KIND, INTERNAL_KIND, Link, Span, Status},
};
use crate::views::tagged;

/// OpenTelemetry's own default.
const MOST_LINKS: usize = 128;
const LONGEST_TEXT: usize = 500;

pub struct Tracer {
    log: Log,
    walk: Walk,
    /// Who last decided each call that has no answer yet.
    deciders: HashMap<Seq, String>,
    attempts: Attempts,
    /// How many of a fork's events are copies of its original's, once that has been looked up.
    copied: Option<Seq>,
    pub children: Vec<RunId>,
}

impl Tracer {
    pub fn new(log: Log) -> Self {
        Self {
            walk: log.walk(),
            log,
            deciders: HashMap::new(),
            attempts: Attempts::default(),
            copied: None,
            children: Vec::new(),
        }
    }

    /// How many events it has read.
    pub fn position(&self) -> Seq {
        self.walk.state.len
    }

    /// Reads the next event and, unless that comes before `from`, adds the span that it ends.
    /// False at the end of the log.
    pub async fn step(&mut self, from: Seq, spans: &mut Vec<Span>) -> Result<bool, Failure> {
        let Some((event, _)) = self.walk.next().await? else { return Ok(false) };
        let is_new = event.seq >= from;
        if event.seq >= self.copied().await? {
            self.attempts.note(&event);
        }
        match (&event.kind, &event.actor, event.node) {
            (Kind::Ended(_), _, Some(node)) if is_new => spans.push(self.node_span(node).await?),
            (Kind::Spawned(birth), ..) if is_new => {
                if let Origin::Next(before) | Origin::Upgrade(before) = birth.origin {
                    spans.push(self.node_span(before).await?);
                }
            }
            (Kind::Called(CallKind::Link(child)), ..) => self.children.push(*child),
            (Kind::Forked(_), ..) => self.children.clear(),
            (Kind::Decided { call, .. }, Actor::Person(name), _) => drop(self.deciders.insert(*call, name.to_string())),
            (Kind::Answered { call, .. }, _, Some(node)) => {
                let (decider, tried) = (self.deciders.remove(call), self.attempts.take(*call));
                let kind = self.walk.state.node(node).entry(*call).map(|entry| entry.kind);
                if is_new && matches!(kind, Some(EntryKind::Called(CallKind::Effect | CallKind::Question))) {
                    let mut span = self.effect_span(node, *call, &event, tried).await?;
                    span.attributes.extend(decider.map(|name| Attribute::text("plane.decided_by", name)));
                    spans.push(span);
                }
            }
            _ => {}
        }
        Ok(true)
    }

    async fn copied(&mut self) -> Result<Seq, Failure> {
        if self.copied.is_none() && self.walk.state.launch.fork.is_some() {
            let mut walk = self.log.walk();
            while walk.next().await?.is_some() {}
            self.copied = Some(walk.state.cuts.last().map_or(0, |cut| cut.at));
        }
        Ok(self.copied.unwrap_or_default())
    }

    pub fn has_ended(&self) -> bool {
        self.walk.state.status().has_ended()
    }

    pub fn unfinished(&self) -> Vec<NodeId> {
        (0..)
            .map(NodeId)
            .zip(&self.walk.state.nodes)
            .filter(|(_, node)| node.ended.is_none())
            .map(|(id, _)| id)
            .collect()
    }

    fn context(&self) -> TraceContext {
        TraceContext::of(self.log.run(), &self.walk.state.launch)
    }

    fn span_of(&self, node: NodeId) -> SpanId {
        TraceContext::node_span(self.log.run(), &self.walk.state, node)
    }

    fn blank(&self, id: SpanId, parent: Option<SpanId>, node: NodeId, [start, end]: [Time; 2]) -> Span {
        Span {
            trace_id: self.context().trace.into(),
            span_id: id.into(),
            parent_span_id: parent.map(Vec::from).unwrap_or_default(),
            kind: INTERNAL_KIND,
            start_time_unix_nano: start.0.saturating_mul(1000),
            end_time_unix_nano: end.0.saturating_mul(1000),
            attributes: vec![
                Attribute::text("plane.run.id", self.log.run()),
                Attribute::number("plane.node.id", node.0),
            ],
            ..Span::default()
        }
    }

    /// That of an unfinished node ends at the log's last event.
    pub async fn node_span(&self, id: NodeId) -> Result<Span, Failure> {
        let (state, context) = (&self.walk.state, self.context());
        let (node, pin) = (state.node(id), state.plugin(id));
        let parent = node.parent.map(|parent| self.span_of(parent)).or(context.parent);
        let times =
            [node.began_at.unwrap_or(node.spawned_at), node.ended.map_or(state.last_event_at, |(_, time)| time)];
        let mut span = self.blank(self.span_of(id), parent, id, times);
        span.name = node.name.to_string();
        span.attributes.extend([
            Attribute::text("plane.node.status", node.status.name()),
            Attribute::number("plane.node.attempt", node.attempt),
            Attribute::text("plane.plugin.name", &pin.name),
            Attribute::text("plane.plugin.digest", pin.digest),
        ]);
        let label = self.log.kept::<StepBody>(node.step).await?.and_then(|step| step.label);
        span.attributes.extend(label.map(|label| Attribute::text("plane.node.label", shorten(&label, LONGEST_TEXT))));
        if node.parent.is_none() {
            let labels = state.launch.labels.iter().filter(|(name, _)| *name != TraceContext::LABEL);
            span.attributes.extend(labels.map(|(name, value)| Attribute::text(format!("plane.label.{name}"), value)));
        }
        let link = |&cause| Link { trace_id: context.trace.into(), span_id: self.span_of(cause).into() };
        span.links = node.causes.iter().take(MOST_LINKS).map(link).collect();
        span.dropped_links_count = (node.causes.len() - span.links.len()) as u64;
        if let Some(seq) = node.outcome.filter(|_| node.status == NodeStatus::Failed) {
            let failure = self.log.kept(seq).await?.unwrap_or_else(|| Failure::error(""));
            span.fail(tagged(&failure.kind).0, &failure.message);
        }
        Ok(span)
    }

    async fn effect_span(
        &self,
        node: NodeId,
        call: Seq,
        answered: &Event,
        tried: Option<Tried>,
    ) -> Result<Span, Failure> {
        let called = self.log.event(call).await?;
        // A retry may answer anew a call that it inherited.
        let id = TraceContext::event_span(self.log.run(), if called.node == Some(node) { call } else { answered.seq });
        let start = called.time.max(self.walk.state.node(node).spawned_at);
        let mut span = self.blank(id, Some(self.span_of(node)), node, [start, answered.time]);
        span.attributes.push(Attribute::number("plane.event.seq", call));
        span.name = match self.log.kept_of(&called).await? {
            Some(Request::Effect(Effect::Http(HttpCall::Send(request)))) => {
                span.kind = CLIENT_KIND;
                if let Ok(Target { origin, url, .. }) = Target::new("GET", &request.url) {
                    span.attributes.extend([
                        Attribute::text("url.full", shorten(&format!("{origin}{}", url.path()), LONGEST_TEXT)),
                        Attribute::text("server.address", origin.host),
                        Attribute::number("server.port", origin.port),
                    ]);
                }
                let method = shorten(&request.method, 20);
                span.attributes.push(Attribute::text("http.request.method", &method));
                method
            }
            Some(Request::Effect(Effect::File(call))) => {
                span.attributes.push(Attribute::text("file.path", shorten(call.paths()[0], LONGEST_TEXT)));
                format!("file {}", tagged(&call).0)
            }
            Some(Request::Effect(Effect::Model(call))) => genai::describe_call(&mut span, &call, tried),
            Some(Request::Effect(Effect::Tool(plane_graph::tool::ToolCall::Use { tool, .. }))) => {
                let name = shorten(&tool, LONGEST_TEXT);
                span.attributes.push(Attribute::text("gen_ai.operation.name", "execute_tool"));
                span.attributes.push(Attribute::text("gen_ai.tool.name", &name));
                format!("execute_tool {name}")
            }
            Some(Request::Effect(effect)) => tagged(&effect).0,
            Some(request) => tagged(&request).0,
            None => "effect".into(),
        };
        let has_reply = matches!(answered.kind, Kind::Answered { answer: Answer::Reply(_), .. });
        match if has_reply { self.log.kept_of(answered).await? } else { None } {
            Some(
                Reply::Failed(failure)
                | Reply::Effect(EffectReply::Http(HttpReply::Error(failure)) | EffectReply::Failed(failure)),
            ) => {
                span.fail(tagged(&failure.kind).0, &failure.message);
            }
            Some(Reply::Effect(EffectReply::Model(reply))) => genai::describe_reply(&mut span, &reply),
            Some(Reply::Effect(EffectReply::File(FileReply::Error(error)))) => span.fail(tagged(&error).0, ""),
            Some(Reply::Effect(EffectReply::Http(HttpReply::Response(response)))) => {
                span.attributes.push(Attribute::number("http.response.status_code", response.status));
                if response.status >= 400 {
                    span.fail(response.status.to_string(), "");
                }
            }
            _ => {}
        }
        Ok(span)
    }
}

impl Span {
    fn fail(&mut self, kind: String, message: &str) {
        self.attributes.push(Attribute::text("error.type", kind));
        self.status = Status::error(shorten(message, LONGEST_TEXT));
    }
}
