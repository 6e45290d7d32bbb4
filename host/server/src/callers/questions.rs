//! The one thing that a caller decides: the answer to a question.
//!
//! Invariant: nothing here approves, rejects or resolves any other kind of pending item.

use std::sync::Arc;

use plane_engine::{PendingId, Resolution};
use plane_graph::{
    Digest, Failure, FailureKind, Json, RunId,
    call::Request as Call,
    event::{Actor, CallKind, Kind, PendingKind},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Runtime,
    api::{Caller, Request, Role, Standing},
    views::{PendingItem, Stamp},
};

pub struct Question {
    pub id: PendingId,
    pub prompt: String,
    /// What the answer must fit.
    pub schema: Value,
    pub deadline: Option<Stamp>,
}

impl Question {
    pub fn of(item: &PendingItem) -> Option<Self> {
        let (prompt, form) = match &item.request {
            _ if item.kind != PendingKind::Question => return None,
            Some(Call::Ask { prompt, form, .. }) => (prompt, form.as_ref().and_then(|form| form.parse().ok())),
            _ => (&item.summary, None),
        };
        let schema = form.unwrap_or_else(|| json!({ "type": "string" }));
        Some(Self { id: item.id, prompt: prompt.clone(), schema, deadline: item.deadline })
    }
}

impl Standing {
    /// The oldest first.
    pub(crate) fn questions(&self) -> impl Iterator<Item = Question> {
        self.pending.iter().filter_map(Question::of)
    }

    /// What waits for a person, as callers are shown it.
    pub(crate) fn waits(&self) -> Vec<Value> {
        let shown = |item: &PendingItem| match Question::of(item) {
            Some(asked) => json!({ "id": item.id, "kind": item.kind, "prompt": asked.prompt, "schema": asked.schema }),
            None => json!({ "id": item.id, "kind": item.kind, "request": item.summary }),
        };
        self.pending.iter().map(shown).collect()
    }
}

/// Answers a question of the caller's own `run` or of its child runs. Replies with false if it is no longer open.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AnswerQuestion {
    pub run: RunId,
    pub question: PendingId,
    /// None declines it.
    pub answer: Option<Json>,
    /// The id of the message that bore the answer, for [`FindAnswer`].
    pub message: Option<String>,
}

/// A message is noted with its sender, and so in the very event that it causes.
fn sender(user: &str, message: &str) -> String {
    format!("{user} (message {:.12})", Digest::of(message.as_bytes()))
}

impl Request for AnswerQuestion {
    const NAME: &str = "answer-question";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = bool;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<bool, Failure> {
        let (id, engine) = (self.question, &runtime.engine);
        if !runtime.was_started_by(self.run, caller.identity).await? {
            return Err(super::not_own(self.run));
        }
        if id.run != self.run && !runtime.ancestry(id.run).await?.contains(&self.run) {
            return Err(Failure::invalid(format!("{id} is no question of run {}", self.run)));
        }
        let state = engine.history(id.run).await?.state;
        match state.pending.values().find(|item| item.asked == id.asked).map(|item| item.kind) {
            None => return Ok(false),
            Some(PendingKind::Question) => {}
            Some(_) => {
                let failure =
                    Failure::new(FailureKind::Refused, format!("{id} is no question, so a person decides it"));
                return Err(failure.hint("tell the person who operates plane; `plane pending` shows it to them"));
            }
        }
        let by = self.message.map_or_else(|| caller.user.into(), |message| sender(caller.user, &message));
        let resolution = self.answer.map_or(Resolution::Reject { reason: None }, Resolution::Answer);
        engine.decide(id, &resolution, &by).await.map(|()| true)
    }
}

/// Whether this message of the caller's has answered a question of `run` or of its child runs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FindAnswer {
    pub run: RunId,
    pub message: String,
}

impl Request for FindAnswer {
    const NAME: &str = "find-answer";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = bool;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<bool, Failure> {
        let (sender, mut runs) = (Actor::Person(sender(caller.user, &self.message).into()), vec![self.run]);
        while let Some(run) = runs.pop() {
            let mut walk = plane_engine::Log::new(runtime.engine.store().clone(), run).walk();
            while let Some((event, _)) = walk.next().await? {
                match event.kind {
                    Kind::Decided { .. } if event.actor == sender => return Ok(true),
                    Kind::Called(CallKind::Link(child)) => runs.push(child),
                    _ => {}
                }
            }
        }
        Ok(false)
    }
}
