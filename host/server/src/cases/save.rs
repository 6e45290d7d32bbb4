//! Makes a case of a run that has ended.
//!
//! Invariant: it holds only what the run's nodes saw, so no secret.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use plane_engine::{Engine, History};
use plane_graph::{
    Failure, NodeId, RunId, Seq,
    call::{Message, Reply, Request as Call},
    effect::{Effect, EffectReply},
    event::{self, Actor, CallKind, Decision, Event, Kind, Origin},
    http::{BodyId, HttpCall, HttpReply, HttpRequest},
};
use serde::{Deserialize, Serialize};

use super::{Answer, Case, Command, Content, Exchange, models::Saying, saved_files::SavedFiles};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

/// Headers that say only how a response travelled.
const INCIDENTAL: [&str; 6] = ["connection", "content-length", "date", "keep-alive", "server", "transfer-encoding"];

/// Replies with the case's text. That of a run that failed expects no result, only a success.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SaveCase(pub RunId);

impl Request for SaveCase {
    const NAME: &str = "save-case";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = String;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<String, Failure> {
        let case = save(&runtime.engine, self.0).await?;
        serde_json::to_string_pretty(&case).map_err(|error| Failure::error(error.to_string()))
    }
}

async fn save(engine: &Engine, run: RunId) -> Result<Case, Failure> {
    let history = engine.history(run).await?;
    let state = &history.state;
    let outcome = history.outcome(state.root().unwrap_or(NodeId::ROOT)).await?.ok_or_else(|| {
        Failure::error(format!("run {run} has not ended")).hint(format!("wait for it, or `plane cancel {run}`"))
    })?;
    let case = Case {
        node: Some(state.node(NodeId::ROOT).name.to_string()),
        input: Some(history.step(NodeId::ROOT).await?.input.parse()?),
        now: jiff::Timestamp::from_microsecond(state.started_at.0.cast_signed()).ok(),
        result: outcome.ok().map(|result| result.parse()).transpose()?,
        ..Case::default()
    };
    let mut draft = Draft { case, ..Draft::default() };
    draft.read(&history).await?;
    while let Some(child) = draft.child_runs.pop_front() {
        draft.read(&engine.history(child).await?).await?;
    }
    let Draft { mut case, files, bodies, .. } = draft;
    for (exchange, body) in case.http.iter_mut().zip(bodies) {
        exchange.response = (!body.is_empty()).then(|| Content::of(&body));
    }
    Ok(Case { files: files.into_contents(), ..case })
}

/// The calls that a person's retry made anew. A case is played without that person, so it must start with the
/// replies that came after them. A retry policy's failures stay, since the policy is played too.
async fn replaced_calls(History { log, state }: &History) -> Result<HashSet<Seq>, Failure> {
    let retry_of = |node: NodeId| match state.node(node).origin {
        Origin::Retry { of, .. } => Some(of),
        _ => None,
    };
    let calls = |node: NodeId| state.node(node).record.iter().map(|entry| entry.call);
    let (mut replaced, mut walk) = (HashSet::new(), log.walk());
    while let Some((event, _)) = walk.next().await?.filter(|(event, _)| event.seq < state.len) {
        if let (Kind::Spawned(_), Actor::Person(_), Some(retry)) = (&event.kind, &event.actor, event.node) {
            let inherited = HashSet::<Seq>::from_iter(calls(retry));
            let earlier = std::iter::successors(retry_of(retry), |&node| retry_of(node));
            replaced.extend(earlier.flat_map(calls).filter(|call| !inherited.contains(call)));
        }
    }
    Ok(replaced)
}

#[derive(Default)]
struct Draft {
    case: Case,
    files: SavedFiles,
    /// One for each of the case's exchanges.
    bodies: Vec<Vec<u8>>,
    /// The body that each node is reading under each name.
    streams: HashMap<(RunId, Option<NodeId>, BodyId), usize>,
    child_runs: VecDeque<RunId>,
}

impl Draft {
    async fn read(&mut self, history: &History) -> Result<(), Failure> {
        let (log, mut next, replaced): (_, Seq, _) = (&history.log, 0, replaced_calls(history).await?);
        while next < history.state.len {
            for event in log.page(next).await? {
                next = event.seq + 1;
                if !matches!(event.kind, Kind::Answered { call, .. } if replaced.contains(&call)) {
                    self.note(history, &event).await?;
                }
            }
        }
        Ok(())
    }

    async fn note(&mut self, History { log, state }: &History, event: &Event) -> Result<(), Failure> {
        match event.kind {
            Kind::Called(CallKind::Link(child)) if !self.child_runs.contains(&child) => {
                self.child_runs.push_back(child)
            }
            Kind::Delivered { from: None } => {
                let Message { name, body } = log.value_of(event).await?;
                let after = jiff::SignedDuration::from_millis(event.time.since(state.started_at).as_millis() as i64);
                self.case.commands.push(Command { name, body: Some(body.parse()?), after: Some(after) });
            }
            Kind::Decided { call, decision } => {
                let mut answer = match log.value(call).await? {
                    Call::Ask { prompt, .. } if self.case.tools.asked.contains(&prompt) => return Ok(()),
                    Call::Ask { prompt, .. } => Answer { to: prompt, ..Answer::default() },
                    Call::Approve { action, params, .. } => {
                        Answer { to: action, params: Some(params.parse()?), ..Answer::default() }
                    }
                    _ => return Ok(()),
                };
                match (decision, &event.actor) {
                    (Decision::Answered, _) => {
                        answer.answer = Some(log.value_of::<plane_graph::Json>(event).await?.parse()?)
                    }
                    (Decision::Approved, Actor::Person(name)) => {
                        (answer.approve, answer.by) = (Some(true), Some(name.to_string()))
                    }
                    (Decision::Rejected, _) => answer.approve = Some(false),
                    _ => return Ok(()),
                }
                self.case.answers.push(answer);
            }
            Kind::Answered { answer: event::Answer::DigestOnly, .. } => {
                return Err(Failure::error("the run kept only the digests of some files, so a case cannot hold them")
                    .hint("run it with `--allow-read` in place of `--allow-read-digests`"));
            }
            Kind::Answered { call, answer: event::Answer::Reply(_) } => match log.value_of(event).await? {
                Reply::Environment(variables) => self.case.env.extend(variables),
                Reply::Effect(EffectReply::Config(pairs)) => {
                    self.case.config.extend(pairs.into_iter().map(|(key, text)| (key, text.into())));
                }
                Reply::Effect(reply) => match (log.value(call).await?, reply) {
                    (Call::Effect(Effect::File(call)), EffectReply::File(reply)) => self.files.note(call, reply),
                    (Call::Effect(Effect::Tool(call)), reply) => self.case.tools.note(call, reply),
                    (Call::Effect(Effect::Agent(call)), reply) => self.case.agents.note(call, reply),
                    (Call::Effect(Effect::Model(call)), reply) => self.case.models.extend(Saying::of(&call, reply)),
                    (Call::Effect(Effect::Http(call)), EffectReply::Http(reply)) => {
                        self.note_http((log.run(), event.node), call, reply);
                    }
                    _ => {}
                },
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn note_http(&mut self, (run, node): (RunId, Option<NodeId>), call: HttpCall, reply: HttpReply) {
        let line = |request: &HttpRequest| format!("{} {}", request.method, request.url);
        let body = match call {
            HttpCall::Send(request) => {
                let body = (!request.body.is_empty()).then(|| Content::of(&request.body));
                self.case.http.push(Exchange { request: line(&request), body, ..Exchange::default() });
                self.bodies.push(Vec::new());
                Some(self.bodies.len() - 1)
            }
            HttpCall::Read(id) => self.streams.get(&(run, node, id)).copied(),
            HttpCall::Resume { request, .. } => self.case.http.iter().rposition(|it| it.request == line(&request)),
            HttpCall::Close(_) => None,
        };
        let Some(index) = body else { return };
        let exchange = &mut self.case.http[index];
        let (part, rest) = match reply {
            HttpReply::Response(response) => {
                let kept = response.headers.iter().filter(|(name, _)| !INCIDENTAL.contains(&name.as_str()));
                exchange.headers =
                    kept.map(|(name, value)| (name.clone(), String::from_utf8_lossy(value).into())).collect();
                exchange.status = Some(response.status);
                (response.body, response.rest)
            }
            HttpReply::Chunk(part, rest) => (part, rest),
            HttpReply::Error(failure) => return exchange.error = Some(failure.message),
            HttpReply::Gone => return,
        };
        self.bodies[index].extend_from_slice(&part);
        self.streams.extend(rest.map(|id| ((run, node, id), index)));
    }
}
