//! The task that takes a node as far as it can go.

use std::{sync::Arc, time::Duration};

use plane_graph::{
    Failure, FailureKind, Json, NodeId,
    call::Reply,
    event::{Actor, Birth, Kind, Origin, Payload},
    fold::Block,
    limits::Limit,
    seam::{Exit, Job},
    step::StepBody,
};

use super::{Run, advance::encode};
use crate::{
    LoadedPlugin,
    frontier::TRY_AGAIN_AFTER,
    history::Ending,
    pool::{Signal, Slot},
    session::{Mode, Session, Stop},
};

/// What a sandbox's life came to.
pub(crate) enum Conclusion {
    /// The node's own code ended so.
    Returned(Result<Json, Failure>),
    Continued(Birth, StepBody),
    /// The host ends the node so.
    Imposed(Result<Json, Failure>),
    /// The node needs another sandbox, now or when its wait is over.
    Unfinished,
    Crowded,
}

impl Run {
    pub(super) async fn drive(self: Arc<Self>, node: NodeId, mut slot: Slot, signal: Arc<Signal>) {
        let conclusion = tokio::select! {
            biased;
            () = signal.kill.notified() => Ok(Conclusion::Imposed(Err(Failure::cancelled()))),
            conclusion = self.work_on(node, &mut slot, &signal) => conclusion,
        };
        drop(slot);
        let pool = &self.engine.0.pool;
        match conclusion {
            Ok(Conclusion::Crowded) => {
                const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(250);
                pool.make_room();
                _ = tokio::time::timeout(LOOK_AGAIN_AFTER, pool.released.notified()).await;
                self.conclude(node, Conclusion::Unfinished);
            }
            Ok(conclusion) => {
                pool.released.notify_one();
                self.conclude(node, conclusion);
            }
            // The fault is the store's or the machine's, so the node must not fail for it.
            Err(trouble) => {
                self.feed.stall(trouble);
                _ = tokio::time::timeout(TRY_AGAIN_AFTER, signal.kill.notified()).await;
                self.conclude(node, Conclusion::Unfinished);
            }
        }
    }

    fn conclude(self: &Arc<Self>, node: NodeId, conclusion: Conclusion) {
        // Values are encoded before the lock is taken, as they may be large.
        let ((ok, value), by) = match conclusion {
            Conclusion::Returned(outcome) => (encode(&outcome), Actor::Plugin),
            Conclusion::Imposed(outcome) => (encode(&outcome), Actor::Host),
            Conclusion::Continued(birth, body) => {
                let step = Payload::of(&body);
                let mut run = self.lock();
                if run.state.node(node).cancel().is_some() {
                    return run.finish(node, Err(Failure::cancelled()), Actor::Host);
                }
                run.release(node);
                run.set_timer(node, None);
                run.spawn(birth, Actor::Plugin, step);
                return;
            }
            Conclusion::Unfinished | Conclusion::Crowded => {
                let mut run = self.lock();
                run.schedule.forget(node);
                return run.touch(node);
            }
        };
        self.lock().finish_encoded(node, ok, value, by);
    }

    async fn work_on(
        self: &Arc<Self>,
        id: NodeId,
        slot: &mut Slot,
        signal: &Arc<Signal>,
    ) -> Result<Conclusion, Failure> {
        let (is_sandboxed, is_too_far_ahead) = {
            let mut run = self.lock();
            let node = run.state.node(id);
            let is_sandboxed = !node.is_own_run() && !matches!(node.block(), Some(Block::Children { .. }));
            if is_sandboxed && node.began_at.is_none() {
                if node.cancel().is_some() {
                    return Ok(Conclusion::Imposed(Err(Failure::cancelled())));
                }
                let has_timeout = node.options.as_ref().is_some_and(|options| options.timeout_ms.is_some());
                run.note(id, Kind::Began);
                if has_timeout {
                    run.touch(id);
                }
            }
            (is_sandboxed, run.is_too_far_ahead())
        };
        if is_too_far_ahead {
            self.durable().await?;
        }
        if is_sandboxed {
            let session = Session::new(self, id, signal.clone(), Mode::Live);
            let conclusion = self.execute(id, session.clone()).await?;
            let leave = |makes_way| {
                slot.vacate(signal);
                self.engine.0.pool.released.notify_one();
                if makes_way {
                    self.lock().schedule.set_aside(id);
                }
            };
            match session.finish_aside(leave).await {
                Err(Stop::Trouble(trouble)) => Err(trouble),
                Err(Stop::Fail(failure)) => Ok(Conclusion::Imposed(Err(failure))),
                Ok(()) | Err(Stop::Evicted | Stop::EndOfRecord) => Ok(conclusion),
            }
        } else {
            Box::pin(self.stand_in(id)).await
        }
    }

    /// Runs a node's code from its start, in a fresh sandbox.
    pub async fn execute(self: &Arc<Self>, id: NodeId, session: Arc<Session>) -> Result<Conclusion, Failure> {
        let (plugin, step, mut job) = {
            let run = self.lock();
            let node = run.state.node(id);
            let job = Job {
                plugin_name: run.state.plugin(id).name.clone(),
                node_type: node.name.clone(),
                input: Json(String::new()),
                attached: node.step == run.state.node(NodeId::ROOT).step && run.state.launch.parent.is_none(),
                seed: run.seed_after(run.state.node(node.seeded_by).cuts_before.into()).derive(node.seeded_by.0.into()),
                limits: run.limits(id),
            };
            (node.plugin, node.step, job)
        };
        let plugin = self.plugin(plugin).await?;
        job.input = self.log.value::<StepBody>(step).await?.input;
        job.attached &= plugin.description().command;
        let (node_type, limits) = (job.node_type.clone(), job.limits);
        if let Err(missing) = plugin.node(&node_type) {
            return Ok(Conclusion::Imposed(Err(missing)));
        }

        let exit = plugin.code.run(job, session.clone()).await;
        let stop = session.close(&exit).await;
        Ok(match (stop, exit) {
            (Some(Stop::Trouble(trouble)), _) => return Err(trouble),
            (Some(Stop::Fail(failure)), _) => Conclusion::Imposed(Err(failure)),
            (Some(Stop::Evicted | Stop::EndOfRecord), _) | (None, Exit::Halted) => Conclusion::Unfinished,
            (None, Exit::Crowded) => Conclusion::Crowded,
            (None, Exit::Failed(failure)) if failure.kind == FailureKind::Limit => Conclusion::Imposed(Err(failure)),
            (None, Exit::Failed(failure)) => Conclusion::Returned(Err(self.explain(id, failure).await?)),
            (None, Exit::Done(result)) => match limits.check(Limit::Value, result.0.len() as u64) {
                Ok(()) => Conclusion::Returned(checked(&plugin, &node_type, result)),
                Err(limit) => Conclusion::Imposed(Err(limit)),
            },
            (None, Exit::Next(step)) => match Box::pin(self.check_step(id, &step, Origin::Next(id))).await? {
                Ok(birth) => Conclusion::Continued(self.on_latest_build(birth, &step.body.input).await?, step.body),
                Err(failure) => Conclusion::Returned(Err(failure)),
            },
        })
    }

    /// A refusal reaches a guest as an ordinary error, which may lose the hint on its way back.
    async fn explain(self: &Arc<Self>, id: NodeId, mut failure: Failure) -> Result<Failure, Failure> {
        use plane_graph::effect::Verdict;
        if failure.data.as_ref().is_some_and(|data| data.parse().is_err()) {
            failure.data = None;
        }
        let last_answer = {
            let run = self.lock();
            let mut effects = run.state.node(id).record.iter().rev().filter(|entry| entry.is_heritable());
            effects.find(|entry| entry.answered.is_some()).filter(|it| it.verdict == Some(Verdict::Refused)).copied()
        };
        if let (None, Some(answer)) = (&failure.hint, last_answer.and_then(|entry| entry.answered))
            && let Reply::Failed(refusal) = self.log.value(answer).await?
        {
            failure.hint = refusal.hint;
        }
        Ok(failure)
    }

    /// Does the work of a node that has no code to run: it stands for a child run, or it has
    /// returned and a child's failure is now its own.
    async fn stand_in(self: &Arc<Self>, id: NodeId) -> Result<Conclusion, Failure> {
        let (is_own_run, failed_child) = {
            let run = self.lock();
            let has_returned_well = run.state.node(id).block() == Some(&Block::Children { ok: true });
            let child = run.unreceived_failure(id).filter(|_| has_returned_well);
            let child =
                child.and_then(|child| Some((run.state.node(child).name.clone(), Ending::of(&run.state, child)?)));
            (run.state.node(id).is_own_run(), child)
        };
        if let Some((name, ending)) = failed_child {
            let failure = self.log.value::<Failure>(ending.seq).await?;
            return Ok(Conclusion::Imposed(Err(
                failure.context(format_args!("`{name}` failed and nothing received it"))
            )));
        }
        if !is_own_run {
            return Ok(Conclusion::Unfinished);
        }
        self.link(id).await?;
        let (heard, is_cancelled) = {
            let run = self.lock();
            let node = run.state.node(id);
            (run.state.heard.get(&node.step).copied(), node.cancel().is_some() && node.block().is_none())
        };
        Ok(match heard {
            _ if is_cancelled => Conclusion::Imposed(Err(Failure::cancelled())),
            Some((heard, _)) => Conclusion::Imposed(self.log.value(heard).await?),
            None => Conclusion::Unfinished,
        })
    }
}

fn checked(plugin: &LoadedPlugin, node_type: &str, result: Json) -> Result<Json, Failure> {
    plugin.check_output(node_type, &result).map(|()| result)
}
