//! What the host does about a node without running it: waking, timing out, cancelling and ending.
//!
//! Invariant: [`Guard::advance`] goes by the fold and the time alone, so it does the same for a
//! node whose sandbox is warm, evicted or lost in a crash.

use std::time::Duration;

use plane_graph::{
    Failure, FailureKind, Json, NodeId, Time,
    call::{Sources, Wait},
    effect::Class,
    event::{Actor, CancelReason, Decision, Ending, Kind, Payload, PendingKind},
    fold::{Block, Cancel, NodeStatus, RunState},
};

use super::{Guard, Letter, RetryPlan};

/// Which of the sources that the fold knows of are ready.
pub(crate) fn ready_sources(state: &RunState, node: NodeId) -> Sources {
    Sources {
        child: state.unreported_child(node).is_some() || state.open_children(node) == 0,
        message: state.next_message(node).is_some(),
        effect: false,
    }
}

impl Guard<'_> {
    pub(super) fn settle(&mut self) {
        if self.changed.is_empty() {
            return;
        }
        while let Some(node) = self.changed.pop() {
            if !self.closed && self.state.node(node).ended.is_none() {
                self.advance(node);
            }
        }
        if self.schedule.is_quiet() {
            self.run.keeper.notify_one();
        }
    }

    fn advance(&mut self, id: NodeId) {
        let now = self.now();
        if let Some((_, reason)) = self.timeout(id).filter(|&(time, _)| time <= now) {
            self.cancel(id, reason, now, Actor::Host);
        }
        if let Some(&Block::Person(call)) = self.state.node(id).block()
            && self.block_deadline(id).is_some_and(|deadline| deadline <= now)
        {
            self.note(id, Kind::Decided { call, decision: Decision::Expired });
        }

        let node = self.state.node(id);
        let (cancel, has_task) = (node.cancel(), self.schedule.has_task(id));
        let mut timer = self.block_deadline(id);
        match (node.block(), cancel) {
            (Some(&Block::Children { ok }), _) if !has_task && self.state.open_children(id) == 0 => {
                if ok && cancel.is_none() && self.unreceived_failure(id).is_some() {
                    self.rouse(id);
                } else {
                    return self.close(id, ok, Actor::Host, Payload::None);
                }
            }
            (Some(Block::Children { .. }), _) => {}
            // The child run has had the cancellation passed on, and keeps its own grace period.
            (Some(Block::Run(_)), _) if node.is_own_run() => {}
            (_, Some(cancel)) if cancel.kill_at <= now && has_task => self.schedule.kill(id),
            (_, Some(cancel)) if !has_task && (cancel.kill_at <= now || node.began_at.is_none()) => {
                return self.finish(id, Err(Failure::cancelled()), Actor::Host);
            }
            (_, Some(cancel)) => {
                timer = timer.into_iter().chain([cancel.kill_at]).min();
                if !cancel.landed || self.can_go_on(id, now) {
                    self.rouse(id);
                }
            }
            (_, None) if self.can_go_on(id, now) => self.rouse(id),
            (_, None) => {}
        }
        let timeout = self.timeout(id).map(|(time, _)| time);
        self.set_timer(id, timer.into_iter().chain(timeout).filter(|&time| time > now).min());
    }

    /// Whether nothing blocks the node, or what it waits for has come.
    pub fn can_go_on(&self, id: NodeId, now: Time) -> bool {
        let is_due = || self.block_deadline(id).is_some_and(|deadline| deadline <= now);
        match self.state.node(id).block() {
            None => true,
            Some(Block::Wait { wait: Wait::Join { nodes, need }, succeeded, failed, .. }) => {
                succeeded >= need || nodes.len() as u32 - failed < *need
            }
            Some(Block::Wait { wait: Wait::NextEnded, .. }) => ready_sources(&self.state, id).child,
            Some(Block::Wait { wait: Wait::Receive, .. }) => ready_sources(&self.state, id).message || is_due(),
            Some(Block::Wait { wait: Wait::Any(wanted), .. }) => {
                let ready = ready_sources(&self.state, id);
                // An effect is in flight only for as long as its node has a task.
                let lost_effect = wanted.effect && !self.schedule.has_task(id);
                (wanted.child && ready.child) || (wanted.message && ready.message) || lost_effect || is_due()
            }
            Some(Block::Wait { wait: Wait::Sleep, .. } | Block::Backoff(_) | Block::Postponed { .. }) => is_due(),
            Some(Block::Person(_) | Block::Run(_) | Block::Children { .. }) => false,
        }
    }

    pub fn block_deadline(&self, id: NodeId) -> Option<Time> {
        match self.state.node(id).block()? {
            Block::Wait { deadline, .. } => *deadline,
            Block::Person(call) => self.state.pending.get(call)?.deadline,
            Block::Backoff(time) | Block::Postponed { until: time, .. } => Some(*time),
            Block::Run(_) | Block::Children { .. } => None,
        }
    }

    /// The step's timeout or, if that is sooner, the run's.
    fn timeout(&self, id: NodeId) -> Option<(Time, CancelReason)> {
        let node = self.state.node(id);
        let span = node.options.as_ref().and_then(|options| options.timeout_ms).map(Duration::from_millis);
        let span = span.map(|span| span.saturating_add(self.state.gaps_since_start(id)));
        let own = span.zip(node.began_at).map(|(span, began)| (began.after(span), CancelReason::Timeout));
        let runs = self.state.deadline.filter(|_| node.parent.is_none()).map(|time| (time, CancelReason::RunTimeout));
        runs.into_iter().chain(own).min_by_key(|&(time, _)| time)
    }

    pub(super) fn set_timer(&mut self, node: NodeId, time: Option<Time>) {
        let before = match time {
            Some(time) => self.timer_of.insert(node, time),
            None => self.timer_of.remove(&node),
        };
        if before == time {
            return;
        }
        if let Some(before) = before {
            self.timers.remove(&(before, node));
            self.run.engine.reconsider_wake(before);
        }
        if let Some(time) = time {
            self.timers.insert((time, node));
            if self.timers.first() == Some(&(time, node)) {
                self.run.keeper.notify_one();
            }
        }
    }

    pub fn end_of_grace(&self) -> Time {
        self.now().after(self.run.engine.0.grace)
    }

    /// Cancels a node and its descendants, or brings their end forward.
    pub fn cancel(&mut self, id: NodeId, reason: CancelReason, kill_at: Time, by: Actor) {
        let mut line = vec![(id, reason, by)];
        while let Some((id, reason, by)) = line.pop() {
            let node = self.state.node(id);
            let (reason, kill_at) = match node.cancel() {
                _ if node.ended.is_some() => continue,
                None => (reason, kill_at),
                // A node that has only timed out would be retried by its policy.
                Some(earlier) if earlier.reason == CancelReason::Timeout && reason != earlier.reason => {
                    (reason, kill_at.min(earlier.kill_at))
                }
                Some(earlier) if kill_at < earlier.kill_at && earlier.kill_at > self.now() => (earlier.reason, kill_at),
                Some(_) => continue,
            };
            if let Some(&Block::Run(step)) = node.block().filter(|_| node.is_own_run()) {
                self.post(self.child_run(step), &Letter::Cancel { kill_at });
            }
            self.append(Some(id), by, Kind::Cancelling { reason, kill_at }, Payload::None);
            self.touch(id);
            if self.state.open_children(id) > 0 {
                line.extend(self.state.children(id).map(|child| (child, CancelReason::Parent, Actor::Host)));
            }
        }
    }

    /// The child that failed first among those whose failure the node never received.
    pub(super) fn unreceived_failure(&self, id: NodeId) -> Option<NodeId> {
        let state = &self.state;
        let failed = state.children(id).filter(|&child| state.node(child).status == NodeStatus::Failed);
        failed.filter(|&child| state.needs_retry(child)).min_by_key(|&child| state.node(child).ended)
    }

    /// Ends a node whose code has ended, once its children have.
    pub(super) fn finish(&mut self, id: NodeId, outcome: Result<Json, Failure>, by: Actor) {
        let (ok, value) = encode(&outcome);
        self.finish_encoded(id, ok, value, by);
    }

    pub(super) fn finish_encoded(&mut self, id: NodeId, ok: bool, value: Payload, by: Actor) {
        self.release(id);
        let cancel = self.state.node(id).cancel();
        let is_failed_by_child = ok && cancel.is_none() && self.unreceived_failure(id).is_some();
        if self.state.open_children(id) == 0 && !is_failed_by_child {
            return self.close(id, ok, by, value);
        }
        self.append(Some(id), by, Kind::Returned { ok }, value);
        let kill_at = self.end_of_grace().min(cancel.map_or(Time::MAX, |cancel| cancel.kill_at));
        let unwanted = |&child: &NodeId| !ok || cancel.is_some() || self.state.place_of(child).background;
        for child in self.state.children(id).filter(unwanted).collect::<Vec<_>>() {
            self.cancel(child, CancelReason::Parent, kill_at, Actor::Host);
        }
        if is_failed_by_child {
            self.rouse(id);
        }
        self.touch(id);
    }

    /// Lets go of a node whose code will not run again. Each write that it leaves without a result,
    /// and that may not be repeated, is in doubt.
    pub(super) fn release(&mut self, id: NodeId) {
        self.schedule.forget(id);
        self.held_open.remove(&id);
        let state = &self.state;
        let open =
            state.node(id).record.iter().filter(|entry| entry.class == Some(Class::Once) && entry.verdict.is_none());
        let is_in_doubt = |call: &u64| state.pending.get(call).is_some_and(|item| item.kind == PendingKind::InDoubt);
        let calls = open.map(|entry| entry.call).filter(|call| !is_in_doubt(call) && !state.decided.contains_key(call));
        for call in calls.collect::<Vec<_>>() {
            self.ask(id, call, PendingKind::InDoubt, None, Some("its node was stopped before a reply came"));
        }
    }

    pub fn ask(&mut self, id: NodeId, call: u64, kind: PendingKind, deadline: Option<Time>, why: Option<&str>) {
        let why = why.map_or(Payload::None, Payload::of);
        self.append(Some(id), Actor::Host, Kind::Asked { call, kind, deadline }, why);
        self.hurry();
    }

    fn close(&mut self, id: NodeId, ok: bool, by: Actor, value: Payload) {
        let cancel = self.state.node(id).cancel();
        let (ending, by, value) = match cancel {
            Some(cancel) => {
                let (ending, failure) = self.stopped(id, cancel);
                (ending, Actor::Host, Payload::of(&failure))
            }
            None => (if ok { Ending::Done } else { Ending::Failed }, by, value),
        };
        self.append(Some(id), by, Kind::Ended(ending), value);
        self.schedule.forget(id);
        self.set_timer(id, None);

        let node = self.state.node(id);
        let policy = node.options.as_ref().and_then(|options| options.retry);
        let may_retry = ending == Ending::Failed && cancel.is_none_or(|cancel| cancel.reason == CancelReason::Timeout);
        if let Some(pause) = policy.filter(|_| may_retry).and_then(|policy| policy.delay_after(node.attempt)) {
            let (not_before, attempt) = (Some(self.now().after(pause)), node.attempt + 1);
            return self.retry(&RetryPlan { not_before, attempt, ..RetryPlan::of(id) }, Actor::Host);
        }

        self.bounce_messages(id);
        let Some(supervisor) = self.state.supervisor(id) else {
            self.report_to_parent_run();
            return self.hurry();
        };
        self.touch(supervisor);
        let supervisor_has_returned = self.state.node(supervisor).block() == Some(&Block::Children { ok: true });
        if supervisor_has_returned && ending == Ending::Failed && self.state.needs_retry(id) {
            self.rouse(supervisor);
        }
    }

    fn stopped(&self, id: NodeId, cancel: Cancel) -> (Ending, Failure) {
        let node = self.state.node(id);
        match cancel.reason {
            CancelReason::Operator | CancelReason::Parent => (Ending::Cancelled, Failure::cancelled()),
            CancelReason::Timeout => {
                let limit = Duration::from_millis(node.options.as_ref().and_then(|it| it.timeout_ms).unwrap_or(0));
                let message = format!("`{}` timed out after {}", node.name, humantime::format_duration(limit));
                (Ending::Failed, Failure::new(FailureKind::Timeout, message))
            }
            CancelReason::RunTimeout => {
                let failure = Failure::new(FailureKind::Timeout, "the run timed out");
                (Ending::Failed, failure.hint("give it longer with `--timeout`; `plane retry` carries on from here"))
            }
        }
    }
}

pub(super) fn encode(outcome: &Result<Json, Failure>) -> (bool, Payload) {
    match outcome {
        Ok(result) => (true, Payload::of(result)),
        Err(failure) => (false, Payload::of(failure)),
    }
}
