//! Waits: for children, messages and time, and on behalf of other calls for people and runs.

use plane_graph::{
    Failure, NodeId, Seq,
    call::{Deadline, Reply, Request, Sources, Wait},
    effect::Verdict,
    event::{Actor, Answer, CallKind, CancelReason, Kind, Payload},
    fold::RunState,
};

use super::{Answered, Caller, Stop, children::check_child, record::Made};
use crate::{
    pool::idle_patience,
    run::{Guard, ready_sources},
};

fn check_wait(state: &RunState, node: NodeId, wait: &Wait) -> Result<(), Failure> {
    let Wait::Join { nodes, need } = wait else { return Ok(()) };
    if *need as usize > nodes.len() {
        return Err(Failure::invalid(format!("a join of {} nodes cannot need {need}", nodes.len())));
    }
    nodes.iter().try_for_each(|&member| check_child(state, node, member))?;
    if !nodes.is_sorted_by(|a, b| a < b) && nodes.iter().collect::<rustc_hash::FxHashSet<_>>().len() < nodes.len() {
        return Err(Failure::invalid("a join names a node twice"));
    }
    Ok(())
}

impl Guard<'_> {
    /// Whether the node has been cancelled and no call has told it yet.
    pub fn must_land_cancel(&self, node: NodeId) -> bool {
        self.state.node(node).cancel().is_some_and(|cancel| !cancel.landed)
    }

    pub(super) fn answer(&mut self, node: NodeId, call: Seq, answer: Answer) -> Seq {
        self.note(node, Kind::Answered { call, answer })
    }

    pub(super) fn answer_with(&mut self, node: NodeId, call: Seq, verdict: Verdict, reply: &Reply) -> Seq {
        let answered = Kind::Answered { call, answer: Answer::Reply(verdict) };
        self.append(Some(node), Actor::Host, answered, Payload::of(reply))
    }

    /// Records a call that is invalid or, if there is no `failure`, on which a cancellation lands.
    pub(super) fn fail_unstarted(&mut self, node: NodeId, made: Made<'_>, failure: Option<Failure>) -> Seq {
        let request = match made {
            Made::Request(request) => Payload::of(request),
            _ => Payload::of(&Request::Unstarted { what: made.name() }),
        };
        let call = self.append(Some(node), Actor::Plugin, Kind::Called(CallKind::Failed), request);
        match failure {
            Some(failure) => self.answer_with(node, call, super::effect::verdict_of(&failure), &Reply::Failed(failure)),
            None => self.answer(node, call, Answer::Cancelled),
        }
    }

    /// Answers a wait if it is over. `effect_ended` tells of the effect that the node has begun.
    fn end_wait(&mut self, node: NodeId, call: Seq, wait: &Wait, effect_ended: bool) -> Answered<Option<Seq>> {
        let is_cancelled = self.must_land_cancel(node);
        let is_over = self.can_go_on(node, self.now());
        let answer = match wait {
            Wait::Any(wanted) if is_cancelled && *wanted != Sources::default() => Answer::Ready(*wanted),
            Wait::Any(wanted) if is_over || (wanted.effect && effect_ended) => {
                let ready = ready_sources(&self.state, node);
                Answer::Ready(Sources {
                    child: wanted.child && ready.child,
                    message: wanted.message && ready.message,
                    effect: wanted.effect && effect_ended,
                })
            }
            // A poll of timers has no way to fail, and must not seem to have run its course.
            Wait::Any(_) if is_cancelled => return Err(Stop::Fail(Failure::cancelled())),
            _ if is_cancelled => Answer::Cancelled,
            _ if !is_over => return Ok(None),
            Wait::Join { nodes, .. } => self.end_join(nodes),
            Wait::NextEnded => Answer::Ended(self.state.unreported_child(node)),
            Wait::Receive => {
                let next = self.state.place_of(node).family.as_ref().and_then(|family| family.mailbox.front().copied());
                self.send_receipt(next.and_then(|(_, sender)| sender), None);
                Answer::Received(next.map(|(message, _)| message))
            }
            Wait::Sleep | Wait::Any(_) => Answer::Ready(Sources::default()),
        };
        if self.block_deadline(node).is_some() {
            self.touch(node);
        }
        Ok(Some(self.answer(node, call, answer)))
    }

    fn end_join(&mut self, members: &[NodeId]) -> Answer {
        let holders = members.iter().map(|&member| self.state.holder(member));
        let (mut ended, rest): (Vec<_>, Vec<_>) = holders.partition(|&node| self.state.node(node).ended.is_some());
        ended.sort_unstable_by_key(|&node| self.state.node(node).ended);
        for node in rest {
            self.cancel(node, CancelReason::Parent, self.end_of_grace(), Actor::Host);
        }
        Answer::Joined(ended.into())
    }
}

impl Caller {
    pub(super) async fn wait(&mut self, wait: Wait, deadline: Option<Deadline>) -> Answered {
        let (node, made) = (self.node, Made::Wait(&wait));
        let call = match self.recall(made).await? {
            Some(entry) => match entry.answered {
                Some(answer) => return self.reply(answer, made).await,
                None => entry.call,
            },
            None => {
                self.go_live(0).await?;
                let recorded = {
                    let mut run = self.run.lock();
                    let deadline = deadline.map(|deadline| match deadline {
                        Deadline::At(time) => time,
                        Deadline::After(span) => run.now().after(span),
                    });
                    match check_wait(&run.state, node, &wait) {
                        Ok(()) => {
                            let waited = Kind::Waited { wait: wait.clone(), deadline };
                            Ok(run.append(Some(node), Actor::Plugin, waited, Payload::None))
                        }
                        Err(failure) => Err(run.fail_unstarted(node, made, Some(failure))),
                    }
                };
                match recorded {
                    Ok(call) => call,
                    Err(answer) => return self.reply(answer, made).await,
                }
            }
        };
        self.require_live()?;
        let answer = self.park_until(|run, effect_ended| run.end_wait(node, call, &wait, effect_ended)).await?;
        self.reply(answer, made).await
    }

    /// The reply to a call that was answered as it was recorded.
    pub(super) async fn recorded_reply(&mut self, call: Seq, made: Made<'_>) -> Answered {
        match self.entry(call)?.answered {
            Some(answer) => self.reply(answer, made).await,
            None => Ok(Reply::Done),
        }
    }

    /// Calls `look` whenever the node's situation changes, until it gives something. The fold must
    /// say what the node waits for, since the sandbox may be evicted in the meantime.
    pub(super) async fn park_until<T>(
        &mut self,
        mut look: impl FnMut(&mut Guard<'_>, bool) -> Answered<Option<T>>,
    ) -> Answered<T> {
        let (run, signal) = (self.run.clone(), self.signal.clone());
        let mut warm = None;
        loop {
            let is_in_flight = self.effect_is_in_flight();
            {
                let mut run = run.lock();
                // An upgrade has given its place to another node.
                if run.state.node(self.node).ended.is_some() {
                    return Err(Stop::Evicted);
                }
                if let Some(found) = look(&mut run, !is_in_flight)? {
                    signal.take_eviction();
                    run.unpark(self.node);
                    return Ok(found);
                }
                if is_in_flight {
                    run.touch(self.node);
                } else if signal.take_eviction() || self.waits_long(&run) || !run.run.engine.0.pool.try_seat(&signal) {
                    return Err(Stop::Evicted);
                } else {
                    run.park(self.node);
                }
            }
            if is_in_flight {
                tokio::select! {
                    () = signal.changed.notified() => {}
                    () = self.await_flight() => {}
                }
            } else {
                warm.get_or_insert_with(|| run.engine.0.pool.keep_warm(&signal, self.cost));
                signal.changed.notified().await;
            }
        }
    }

    /// Whether a sandbox is not worth keeping: the node is certain to be evicted before it wakes, or it
    /// waits for someone outside and is about as quick to replay as their answer is to commit.
    fn waits_long(&self, run: &Guard<'_>) -> bool {
        use plane_graph::fold::Block;
        const QUICK: std::time::Duration = std::time::Duration::from_millis(1);
        let only_sleeps = match run.state.node(self.node).block() {
            Some(Block::Person(_) | Block::Wait { wait: Wait::Receive, .. }) => return self.cost < QUICK,
            Some(Block::Wait { wait: Wait::Any(sources), .. }) => *sources == Sources::default(),
            block => matches!(block, Some(Block::Wait { wait: Wait::Sleep, .. } | Block::Postponed { .. })),
        };
        only_sleeps && run.block_deadline(self.node).is_none_or(|time| time.since(run.now()) > idle_patience(self.cost))
    }
}
