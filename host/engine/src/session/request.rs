//! Calls that the engine answers itself: notes, settings, cancelling, people and other runs.

use std::time::Duration;

use plane_graph::{
    Failure, FailureKind, Json, NodeId, RunId, Seq,
    call::{Note, Reply, Request},
    effect::Verdict,
    event::{Actor, Answer, CallKind, CancelReason, Decision, Kind, Payload, PendingKind},
    grants::Service,
    limits::Limit,
    schema::Schema,
};
use serde_json::Value;

use super::{Answered, Caller, Mode, Stop, children::check_child, record::Made};
use crate::run::Guard;

/// What can be told of a request without the run's state.
fn check_values(request: &Request) -> Result<(), Failure> {
    match request {
        Request::Ask { form: Some(form), .. } => {
            Schema::compile(Some(&form.parse()?)).map(drop).map_err(|failure| failure.context("the form is wrong"))
        }
        Request::Approve { params: json, .. } | Request::Respond { body: json, .. } => json.parse().map(drop),
        Request::Note(Note::Ui(message)) => crate::a2ui::check(&message.parse()?),
        Request::Notify { run, message } => run.parse::<RunId>().and(message.body.parse()).map(drop),
        _ => Ok(()),
    }
}

impl Guard<'_> {
    /// Records a request and does what it asks, apart from waiting.
    fn make(&mut self, node: NodeId, request: &Request, value: Payload, leaves_fork: bool) -> Result<Seq, Failure> {
        let kind = match request {
            Request::Note(_) => CallKind::Note,
            Request::Environment | Request::Mounts | Request::Models => CallKind::Setting,
            Request::Describe(_) | Request::Check { .. } => CallKind::Setting,
            Request::Cancel(child) => check_child(&self.state, node, *child).map(|()| CallKind::Cancel(*child))?,
            Request::Ask { .. } | Request::Approve { .. } => CallKind::Question,
            Request::Respond { message, .. } => CallKind::Respond(*message),
            Request::Notify { .. } => CallKind::Notify,
            Request::Effect(_) | Request::Load(_) | Request::Unstarted { .. } => {
                return Err(Failure::invalid("no such request"));
            }
        };
        let call = self.append(Some(node), Actor::Plugin, Kind::Called(kind), value);
        match request {
            Request::Cancel(child) => {
                self.cancel(self.state.holder(*child), CancelReason::Parent, self.end_of_grace(), Actor::Plugin);
            }
            Request::Ask { timeout_ms, .. } | Request::Approve { timeout_ms, .. } => {
                let is_question = matches!(request, Request::Ask { .. });
                let kind = if is_question { PendingKind::Question } else { PendingKind::Approval };
                let deadline = timeout_ms.map(|ms| self.now().after(Duration::from_millis(ms)));
                self.ask(node, call, kind, deadline, None);
            }
            Request::Respond { .. } => self.hurry(),
            Request::Notify { .. } if leaves_fork => self.ask(node, call, PendingKind::Proposal, None, None),
            Request::Notify { run, message } => self.notify(node, call, run.parse()?, message),
            _ => {}
        }
        Ok(call)
    }
}

impl Caller {
    pub(super) async fn request(&mut self, request: Request) -> Answered {
        let made = Made::Request(&request);
        if self.mode == Mode::Trial && !made.is_heritable() {
            if let Request::Note(Note::Stdout(bytes)) = &request {
                let printed = (self.printed.len() + bytes.len()) as u64;
                self.run.lock().limits(self.node).check(Limit::Output, printed).map_err(Stop::Fail)?;
                self.printed.extend_from_slice(bytes);
            }
            return Ok(self.setting(&request).await?.unwrap_or(Reply::Done));
        }
        // The node that this one retries has said it already.
        if matches!(request, Request::Note(_)) && self.cursor.has_inherited_left() {
            return Ok(Reply::Done);
        }
        let call = match self.recall(made).await? {
            Some(entry) => entry.call,
            None => self.record_request(&request).await?,
        };
        if self.entry(call)?.answered.is_none() {
            match request {
                Request::Ask { .. } | Request::Approve { .. } => self.await_person(call).await?,
                Request::Notify { .. } => self.await_receipt(call).await?,
                _ => {}
            }
        }
        let reply = self.recorded_reply(call, made).await?;
        Ok(if matches!(request, Request::Note(_)) { Reply::Done } else { reply })
    }

    async fn setting(&mut self, request: &Request) -> Answered<Option<Reply>> {
        let mut setting = match request {
            Request::Environment => Reply::Environment(self.grants().await?.environment()),
            Request::Mounts => Reply::Mounts(self.grants().await?.mounts()),
            Request::Models => {
                let grants = self.grants().await?;
                Reply::Json(Value::from_iter(grants.of_service(Service::Model).map(|grant| &*grant.name)).into())
            }
            Request::Describe(node_type) => {
                let described = self.run.describe(self.node, node_type).await?;
                return Ok(Some(described.map_or_else(Reply::Failed, Reply::Json)));
            }
            Request::Check { schema, value } => {
                let checked = schema.parse().and_then(|schema| Schema::compile(Some(&schema))?.check(value));
                return Ok(Some(checked.map_or_else(Reply::Failed, |()| Reply::Done)));
            }
            _ => return Ok(None),
        };
        Box::pin(self.add_original_setting(&mut setting)).await?;
        Ok(Some(setting))
    }

    async fn record_request(&mut self, request: &Request) -> Answered<Seq> {
        let (node, made, value) = (self.node, Made::Request(request), Payload::of(request));
        self.go_live(value.size()).await?;
        let setting = self.setting(request).await?;
        let checked = check_values(request);
        let leaves_fork = match request {
            Request::Notify { run, .. } if checked.is_ok() => Box::pin(self.run.is_fork_without(run.parse()?)).await?,
            _ => false,
        };

        let mut run = self.run.lock();
        let limits = run.limits(node);
        limits.check(Limit::Value, value.size()).map_err(Stop::Fail)?;
        if let Request::Note(note) = request {
            let printed = run.state.node(node).live.as_ref().map_or(0, |live| live.output_bytes);
            limits.check(Limit::Output, printed + value.size()).map_err(Stop::Fail)?;
            if let (Note::Ui(_), Err(failure)) = (note, &checked) {
                return Err(Stop::Fail(failure.clone().context("a UI message is wrong")));
            }
        }
        let can_fail = setting.is_none() && !matches!(request, Request::Note(_));
        let call = run.state.len;
        if can_fail && run.must_land_cancel(node) {
            run.fail_unstarted(node, made, None);
        } else if let Err(failure) = checked.and_then(|()| run.make(node, request, value, leaves_fork)) {
            run.fail_unstarted(node, made, Some(failure));
        } else if let Some(reply) = setting {
            run.answer_with(node, call, Verdict::Applied, &reply);
        }
        Ok(call)
    }

    /// Waits for `found` to give an event. Gives none if a cancellation lands on the call first.
    pub(super) async fn await_event<T>(
        &mut self,
        call: Seq,
        found: impl Fn(&Guard<'_>) -> Option<T>,
    ) -> Answered<Option<T>> {
        self.require_live()?;
        let node = self.node;
        self.park_until(|run, _| {
            Ok(match found(run) {
                None if run.must_land_cancel(node) => {
                    run.answer(node, call, Answer::Cancelled);
                    Some(None)
                }
                found => found.map(Some),
            })
        })
        .await
    }

    async fn await_person(&mut self, call: Seq) -> Answered<()> {
        let decided = self.await_event(call, |run| run.state.decided.get(&call).copied()).await?;
        let Some((decision, event)) = decided else { return Ok(()) };
        let reply = match decision {
            Decision::Answered => Reply::Json(self.run.log.value::<Json>(event).await?),
            Decision::Approved => Reply::Approved(self.decider(event).await?),
            Decision::Expired => Reply::Failed(Failure::new(FailureKind::Timeout, "nobody answered in time")),
            _ => Reply::Failed(self.rejection(event).await?),
        };
        self.run.lock().answer_with(self.node, call, Verdict::Applied, &reply);
        Ok(())
    }

    async fn await_receipt(&mut self, call: Seq) -> Answered<()> {
        let heard = self.await_event(call, |run| run.state.heard.get(&call).copied()).await?;
        let Some((event, _)) = heard else { return Ok(()) };
        let (verdict, reply) = match self.run.log.value::<Result<Json, Failure>>(event).await? {
            Ok(_) => (Verdict::Applied, Reply::Done),
            Err(refusal) => (Verdict::NotApplied, Reply::Failed(refusal)),
        };
        self.run.lock().answer_with(self.node, call, verdict, &reply);
        Ok(())
    }

    pub(super) async fn decider(&self, decided: Seq) -> Answered<String> {
        Ok(match &self.run.log.event(decided).await?.actor {
            Actor::Person(name) => name.to_string(),
            Actor::Host | Actor::Plugin => "the host".into(),
        })
    }

    pub(super) async fn rejection(&self, decided: Seq) -> Answered<Failure> {
        let event = self.run.log.event(decided).await?;
        let mut message = format!("rejected by {}", self.decider(decided).await?);
        if event.value != Payload::None {
            message = format!("{message}: {}", self.run.log.value_of::<String>(&event).await?);
        }
        Ok(Failure::new(FailureKind::Rejected, message))
    }
}
