//! Effects: check the grant, ask, append the intent, commit, act, append the reply.
//!
//! Invariant: an action is polled only after its intent is on disk, and an effect that may not be
//! repeated is attempted a second time only after a person has said so.

use std::{sync::Arc, time::Duration};

use plane_graph::{
    Blob, Digest, Failure, FailureKind, NodeId, Seq,
    call::{Reply, Request},
    effect::{Class, Effect, Verdict},
    event::{Actor, Answer, CallKind, Decision, Kind, Payload, PendingKind, Settings},
    fold::{Entry, EntryKind},
    grants::Grants,
    limits::Limit,
    seam::{Acted, Action, Attempt, Denial, EarlierAttempt, Effects, NodeContext, Permit},
    value::encode,
};
use tokio::task::JoinSet;

use super::{Answered, Caller, Mode, Stop, record::Made};
use crate::{TraceContext, log::lacking, run::Run};

/// The pauses before an effect that may be repeated is, when its reply has been lost.
const PAUSES_BEFORE_REPEATS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];

/// A node's grants, and the settings that they were worked out from.
pub(super) type CachedGrants = Option<(Arc<Settings>, Arc<Grants>)>;

/// An effect that the node has begun and not finished.
pub(super) struct Begun {
    call: Seq,
    request: Request,
    /// None if it has been answered, or was begun by an earlier sandbox.
    flight: Option<(Launched, Flight)>,
}

enum Flight {
    /// A set of one, which aborts its task when dropped.
    Running(JoinSet<Acted>),
    Landed(Acted),
}

/// An attempt whose intent, if it needs one, is on disk.
pub(super) struct Launched {
    class: Option<Class>,
    digest_only: bool,
    _writing: Option<crate::run::Writing>,
}

impl Launched {
    /// Cutting a write short would leave its result open, so it gets the grace period to end.
    pub(super) fn yields_to_cancel(&self) -> bool {
        self.class.is_none_or(|class| class == Class::Repeatable)
    }
}

/// Completes a change to a file that a crash left without an answer.
pub(crate) async fn finish_file_change(run: &Arc<Run>, node: NodeId) -> Result<(), Failure> {
    let last =
        Some(&run.lock().state).filter(|state| !state.restored).and_then(|it| it.node(node).record.last().copied());
    let Some(Entry { call, answered: None, class: Some(Class::Idempotent), .. }) = last else { return Ok(()) };
    let Request::Effect(effect @ Effect::File(_)) = run.log.value(call).await? else { return Ok(()) };
    let mut caller = Caller::new(run, node, Arc::default(), Mode::Live);
    match Box::pin(caller.settle(call, &effect, None)).await {
        Err(Stop::Trouble(trouble)) => Err(trouble),
        _ => Ok(()),
    }
}

fn effect_of(request: &Request) -> &Effect {
    match request {
        Request::Effect(effect) => effect,
        _ => unreachable!("only effects are begun"),
    }
}

impl Caller {
    pub(super) async fn effect(&mut self, effect: Effect) -> Answered {
        self.begun = Some(self.enter_in_record(effect).await?);
        self.finish().await
    }

    pub(super) async fn begin(&mut self, effect: Effect) -> Answered {
        let mut begun = self.enter_in_record(effect).await?;
        if self.mode == Mode::Live
            && self.cursor.is_at_end()
            && let Some((launched, action)) = self.launch(begun.call, effect_of(&begun.request)).await?
        {
            let mut task = JoinSet::new();
            task.spawn(action);
            begun.flight = Some((launched, Flight::Running(task)));
        }
        self.begun = Some(begun);
        Ok(Reply::Done)
    }

    pub(super) async fn finish(&mut self) -> Answered {
        let Some(Begun { call, request, flight }) = self.begun.take() else {
            return Err(Stop::Fail(Failure::error("the sandbox finished an effect that it had not begun")));
        };
        let under_way = flight.map(|(launched, flight)| (launched, Box::pin(flight.land()) as Action));
        let fresh = self.settle(call, effect_of(&request), under_way).await?;
        // Reading it back would cost a copy of a large reply, or a second read of a file.
        if let (Some(reply), Some(answer)) = (fresh, self.entry(call)?.answered) {
            self.clock.move_to(self.run.log.event(answer).await?.time);
            return Ok(reply);
        }
        self.recorded_reply(call, Made::Request(&request)).await
    }

    pub(super) async fn abandon(&mut self) -> Answered {
        let Some(Begun { call, request, flight }) = self.begun.take() else { return Ok(Reply::Done) };
        let entry = self.entry(call)?;
        if entry.is_write() {
            let under_way = flight.map(|(launched, flight)| (launched, Box::pin(flight.land()) as Action));
            self.settle(call, effect_of(&request), under_way).await?;
        } else if entry.answered.is_none() {
            self.require_live()?;
            let given_up = Reply::Failed(Failure::new(FailureKind::Cancelled, "the node gave up on it"));
            self.run.lock().answer_with(self.node, call, Verdict::Unclear, &given_up);
        }
        Ok(Reply::Done)
    }

    pub(super) fn effect_is_in_flight(&self) -> bool {
        matches!(self.begun, Some(Begun { flight: Some((_, Flight::Running(_))), .. }))
    }

    /// Returns when the effect in flight has ended. Safe to cancel.
    pub(super) async fn await_flight(&mut self) {
        if let Some(Begun { flight: Some((_, flight)), .. }) = &mut self.begun
            && let Flight::Running(task) = flight
        {
            *flight = Flight::Landed(join(task).await);
        }
    }

    async fn enter_in_record(&mut self, effect: Effect) -> Answered<Begun> {
        if self.begun.is_some() {
            return Err(Stop::Fail(Failure::error("the sandbox began an effect while another was unfinished")));
        }
        let kind = if effect.continues() { CallKind::Continuation } else { CallKind::Effect };
        let mut request = Request::Effect(effect);
        let call = match self.recall(Made::Request(&request)).await? {
            // What an earlier build left open is done again with its bytes, not with like ones.
            Some(Entry { call, answered: None, kind: EntryKind::Called(_), .. }) => {
                request = self.run.log.value(call).await?;
                call
            }
            Some(entry) => entry.call,
            None => {
                let value = Payload::of(&request);
                self.go_live(value.size()).await?;
                self.run.lock().append(Some(self.node), Actor::Plugin, Kind::Called(kind), value)
            }
        };
        Ok(Begun { call, request, flight: None })
    }

    /// Sees to it that the call has an answer. Gives the reply if it has only now come.
    pub(super) async fn settle(
        &mut self,
        call: Seq,
        effect: &Effect,
        mut under_way: Option<(Launched, Action)>,
    ) -> Answered<Option<Reply>> {
        let mut pauses = PAUSES_BEFORE_REPEATS.into_iter();
        loop {
            if under_way.is_none() {
                under_way = self.launch(call, effect).await?;
            }
            let Some((launched, action)) = under_way.take() else { return Ok(None) };
            let (launched, acted) = self.await_action(call, effect, launched, action).await?;
            if let Some(pause) = self.pause_of(call) {
                self.unless_cancelled(tokio::time::sleep(pause)).await;
                continue;
            }
            let (verdict, reply) = match acted {
                None | Some(Acted::CutOff) => continue,
                Some(Acted::NotYet) => {
                    Box::pin(self.postpone(call)).await?;
                    continue;
                }
                Some(Acted::Replied(reply, verdict)) => (verdict, Reply::Effect(self.with_fork_config(reply))),
                Some(Acted::Failed(failure)) => (verdict_of(&failure), Reply::Failed(failure)),
                Some(Acted::Lost { why, .. }) if launched.class == Some(Class::Once) => {
                    self.run.lock().ask(self.node, call, PendingKind::InDoubt, None, Some(&why));
                    continue;
                }
                Some(Acted::Lost { error, .. }) => match pauses.next().filter(|_| !effect.continues()) {
                    Some(pause) => {
                        drop(launched);
                        self.unless_cancelled(tokio::time::sleep(pause)).await;
                        continue;
                    }
                    None => (Verdict::Unclear, Reply::Effect(error)),
                },
            };
            let (answer, value) = match encode(&reply) {
                bytes if launched.digest_only => (Answer::DigestOnly, Payload::of(&Digest::of(&bytes))),
                bytes => (Answer::Reply(verdict), Payload::Bytes(bytes)),
            };
            self.run.lock().append(Some(self.node), Actor::Host, Kind::Answered { call, answer }, value);
            return Ok(Some(reply));
        }
    }

    /// Takes the call to the point where it may act. Gives none if it has been answered instead.
    async fn launch(&mut self, call: Seq, effect: &Effect) -> Answered<Option<(Launched, Action)>> {
        let node = self.node;
        loop {
            let entry = self.entry(call)?;
            if entry.answered.is_some() {
                return Ok(None);
            }
            self.require_live()?;
            let (is_pending, decided, is_fork) = {
                let state = &self.run.lock().state;
                (state.pending.contains_key(&call), state.decided.get(&call).copied(), state.launch.fork.is_some())
            };
            if is_pending {
                self.await_event(call, |run| (!run.state.pending.contains_key(&call)).then_some(())).await?;
                continue;
            }
            if self.run.lock().is_postponed(node) {
                self.await_event(call, |run| (!run.is_postponed(node)).then_some(())).await?;
                continue;
            }
            let decision = decided.map(|(decision, _)| decision);
            if let Some((verdict, reply)) = self.decided_reply(effect, decided).await? {
                self.run.lock().answer_with(node, call, verdict, &reply);
                continue;
            }
            let is_let_through = matches!(decision, Some(Decision::LetThrough | Decision::Again));
            let is_held_back = is_fork && entry.attempted.is_none() && !is_let_through;
            if is_held_back && Box::pin(self.follow_original(call, effect, decision)).await? {
                continue;
            }
            let may_not_repeat =
                |class| entry.attempted.is_some() && class == Some(Class::Once) && decision != Some(Decision::Again);
            if may_not_repeat(entry.class) {
                let why = Box::pin(self.why_unanswered(entry)).await?;
                self.run.lock().ask(node, call, PendingKind::InDoubt, None, Some(&why));
                continue;
            }

            let Some(checked) = self.check(effect, entry).await? else {
                self.run.lock().answer(node, call, Answer::Cancelled);
                continue;
            };
            let Permit { intent, ask, digest_only, action } = match checked {
                Ok(permit) => permit,
                Err(Denial::Refused(failure)) => {
                    let failure = Box::pin(self.run.with_pack_hint(node, failure)).await?;
                    // An earlier attempt may have happened, whatever stands in the way now.
                    let verdict = if entry.attempted.is_some() { Verdict::Unclear } else { verdict_of(&failure) };
                    self.run.lock().answer_with(node, call, verdict, &Reply::Failed(failure));
                    continue;
                }
                Err(Denial::NeedsSecret { name, why }) => {
                    self.run.lock().ask(node, call, PendingKind::Secret, None, Some(&format!("{name}: {why}")));
                    continue;
                }
            };
            let class = intent.as_ref().map(|intent| intent.class);
            if may_not_repeat(class) {
                let why = "it was sent so long ago that its host may have forgotten its idempotency key";
                self.run.lock().ask(node, call, PendingKind::InDoubt, None, Some(why));
                continue;
            }
            // A fork's changes to files go to its overlay.
            if is_held_back && class.is_some_and(|it| it != Class::Repeatable) && !matches!(effect, Effect::File(_)) {
                self.run.lock().ask(node, call, PendingKind::Proposal, None, None);
                continue;
            }
            if ask && entry.attempted.is_none() && !is_let_through && decision != Some(Decision::Approved) {
                self.run.lock().ask(node, call, PendingKind::Approval, None, None);
                continue;
            }
            if class.is_some_and(|class| class != Class::Repeatable) && decision != Some(Decision::Again) {
                let mut run = self.run.lock();
                if run.state.restored && entry.attempted.is_none() && run.must_land_cancel(node) {
                    run.answer(node, call, Answer::Cancelled);
                    continue;
                } else if run.state.restored {
                    let why = "the run comes from a backup, and may have done this after the backup was made";
                    run.ask(node, call, PendingKind::InDoubt, None, Some(why));
                    continue;
                }
            }

            let mut launched = Launched { class, digest_only, _writing: None };
            let Some(intent) = intent else { return Ok(Some((launched, action))) };
            let Some(action) = self.within_budgets(call, action).await else { continue };
            if !launched.yields_to_cancel() {
                launched._writing = Some(self.run.begin_write().await);
            }
            let (action, worker) = (self.run.engine.within_lease(action), self.run.engine.worker_name());
            {
                let mut run = self.run.lock();
                if entry.attempted.is_none() && run.must_land_cancel(node) {
                    run.answer(node, call, Answer::Cancelled);
                    continue;
                }
                let disk_bytes = if entry.attempted.is_none() { intent.disk_bytes } else { 0 };
                run.check_budget(node, Limit::Disk, disk_bytes).map_err(Stop::Fail)?;
                let prior = if intent.prior.is_empty() { Payload::None } else { Payload::of(&Blob(intent.prior)) };
                run.append(
                    Some(node),
                    Actor::Host,
                    Kind::Attempted { call, class: intent.class, disk_bytes, worker },
                    prior,
                );
            }
            self.run.durable().await?;
            return Ok(Some((launched, action)));
        }
    }

    async fn why_unanswered(&self, entry: Entry) -> Answered<String> {
        let unanswered = "and no reply that says whether it happened was recorded";
        Ok(match &self.run.log.event(entry.attempted.unwrap_or(entry.call)).await?.kind {
            Kind::Attempted { worker: Some(worker), .. } => {
                format!(
                    "the worker {worker} was to send it, {unanswered}; if that worker is frozen, it may yet send it"
                )
            }
            _ => format!("it was sent, {unanswered}"),
        })
    }

    /// The reply that a person's decision gives in place of the world's.
    async fn decided_reply(
        &self,
        effect: &Effect,
        decided: Option<(Decision, Seq)>,
    ) -> Answered<Option<(Verdict, Reply)>> {
        Ok(match decided {
            Some((Decision::Rejected, event)) => Some((Verdict::Refused, Reply::Failed(self.rejection(event).await?))),
            Some((Decision::Fail, event)) => {
                let message =
                    format!("{}: {} says that it did not happen", effect.describe(), self.decider(event).await?);
                Some((Verdict::NotApplied, Reply::Failed(Failure::error(message))))
            }
            Some((Decision::Happened, event)) => {
                let event = self.run.log.event(event).await?;
                let result =
                    if event.value == Payload::None { None } else { Some(self.run.log.value_of(&event).await?) };
                Some((Verdict::Applied, effect.assumed_reply(result).map_or(Reply::Done, Reply::Effect)))
            }
            _ => None,
        })
    }

    /// Gives none if a cancellation comes first.
    async fn check(&mut self, effect: &Effect, entry: Entry) -> Answered<Option<Result<Permit, Denial>>> {
        let earlier = match entry.attempted {
            Some(attempted) => {
                let (log, event) = (&self.run.log, self.run.log.event(attempted).await?);
                let prior = if event.value == Payload::None { Blob::default() } else { log.value_of(&event).await? };
                Some(EarlierAttempt { time: log.event(entry.call).await?.time, prior: prior.0 })
            }
            None => None,
        };
        let (effects, grants) = (self.effects().await?, self.grants().await?);
        let (limits, now) = {
            let run = self.run.lock();
            (run.limits(self.node), run.now())
        };
        let traced = TraceContext::carried_by(effect, &grants, || {
            (
                TraceContext::of(self.run.id, &self.run.lock().state.launch),
                TraceContext::event_span(self.run.id, entry.call),
            )
        });
        let attempt =
            Attempt { effect: traced.as_ref().unwrap_or(effect), grants: &grants, limits: &limits, now, earlier };
        let checking = match self.meter(entry.call, effect) {
            Some(meter) => effects.check_metered(attempt, meter),
            None => effects.check(attempt),
        };
        // A write that may be half done is completed even for a node that has been cancelled.
        let checking =
            async { if entry.is_write() { Some(checking.await) } else { self.unless_cancelled(checking).await } };
        let checked = self.unless_crowded(effect, checking).await;
        checked.ok_or_else(|| self.step_aside(entry.call, effect, None))
    }

    /// Replays a read of which the record keeps only the digest.
    pub(super) async fn read_again(&mut self, effect: &Effect, digest: Digest) -> Answered {
        if self.run.log.records().are_foreign() {
            return Err(Stop::Trouble(lacking(format!(
                "{}: the export has only the data's digest",
                effect.describe()
            ))));
        }
        let (effects, grants) = (self.effects().await?, self.grants().await?);
        let (limits, now) = (self.run.lock().limits(self.node), self.clock.now());
        let attempt = Attempt { effect, grants: &grants, limits: &limits, now, earlier: None };
        if let Ok(Permit { intent: None, action, .. }) = effects.check(attempt).await
            && let Acted::Replied(reply, _) = action.await
            && let reply = Reply::Effect(reply)
            && Digest::of(&encode(&reply)) == digest
        {
            return Ok(reply);
        }
        let message = format!("{}: the data has changed, and the record keeps only its digest", effect.describe());
        Err(Stop::Fail(Failure::new(FailureKind::Diverged, message).hint("put the data back as it was")))
    }

    pub(super) async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let cancelled = async {
            while self.mode != Mode::Live || !self.run.lock().must_land_cancel(self.node) {
                self.signal.changed.notified().await;
            }
        };
        tokio::select! {
            biased;
            () = cancelled => None,
            done = work => Some(done),
        }
    }

    pub(super) async fn grants(&mut self) -> Answered<Arc<Grants>> {
        let settings = self.run.lock().settings.clone();
        match &self.grants {
            Some((source, grants)) if Arc::ptr_eq(source, &settings) => Ok(grants.clone()),
            _ => Ok(self.grants.insert((settings, self.run.grants(self.node).await?)).1.clone()),
        }
    }

    pub(super) async fn effects(&mut self) -> Answered<Arc<dyn Effects>> {
        if let Some(effects) = &self.effects {
            return Ok(effects.clone());
        }
        let (plugin, mut context) = {
            let run = self.run.lock();
            let node = run.state.node(self.node);
            let context = NodeContext {
                run: run.top_run(),
                node: self.node,
                plugin_name: run.state.plugin(self.node).name.clone(),
                node_type: node.name.clone(),
                config_defaults: None,
                in_fork: run.state.launch.fork.is_some(),
                empty_stdin: run.state.launch.empty_stdin,
            };
            (node.plugin, context)
        };
        context.config_defaults.clone_from(&self.run.plugin(plugin).await?.description().config);
        Ok(self.effects.insert(self.run.engine.0.world.enter(context)).clone())
    }
}

pub(super) fn verdict_of(failure: &Failure) -> Verdict {
    if failure.kind == FailureKind::Refused { Verdict::Refused } else { Verdict::NotApplied }
}

async fn join(task: &mut JoinSet<Acted>) -> Acted {
    match task.join_next().await {
        Some(Ok(acted)) => acted,
        Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and nothing may be recorded of an effect that it cut short.
        _ => std::future::pending().await,
    }
}

impl Flight {
    async fn land(self) -> Acted {
        match self {
            Self::Running(mut task) => join(&mut task).await,
            Self::Landed(acted) => acted,
        }
    }
}
