//! What people do to runs.
//!
//! Invariant: each request is checked and appended under the run's lock, so it meets exactly one
//! state of the run, and it is acknowledged only once it is on disk. `by` names who asks.

mod decide;
mod fork;
mod retry;
mod send;
mod upgrade;

pub use decide::{PendingId, Resolution};
pub use fork::{ForkPoint, Forked, NewFork};
use plane_graph::{
    Failure, RunId,
    event::{Actor, CancelReason, Decision, Kind, Payload, PendingKind, Settings},
    fold::RunStatus,
    grants::Grants,
};
use plane_store::RunQuery;
pub use retry::Retry;
pub use send::Delivery;
use serde::{Deserialize, Serialize};
pub use upgrade::{Moved, Upgraded};
pub(crate) use upgrade::{named_builds, new_builds};

use crate::{
    Engine,
    fleet::{Errand, Reached},
    run::Guard,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Cancelled {
    /// The run is certain to end without a result. [`Engine::outcome`] tells when it has.
    Stopping,
    AlreadyEnded(RunStatus),
}

/// What an operator adds to a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Resume {
    pub grants: Grants,
    /// Each is `NAME=VALUE`, and replaces the run's.
    pub limits: Vec<String>,
}

fn person(name: &str) -> Actor {
    Actor::Person(name.into())
}

impl Resume {
    /// The run's settings with these added, if that changes them.
    fn applied_to(&self, run: &Guard<'_>) -> Result<Option<Settings>, Failure> {
        run.check_machine(&self.grants)?;
        let mut settings = Settings::clone(&run.settings);
        settings.grants.extend(self.grants.clone());
        settings.grants.check_exposure()?;
        run.run.engine.0.world.check_exposure(&settings.grants)?;
        settings.limits = settings.limits.with(&self.limits)?;
        Ok(Some(settings).filter(|settings| *settings != *run.settings))
    }
}

impl Engine {
    /// Cancels a run with all its nodes and child runs. `force` leaves them no grace period.
    pub async fn cancel(&self, id: RunId, force: bool, by: &str) -> Result<Cancelled, Failure> {
        let open = match self.reach(id, by, || Errand::Cancel { force }).await? {
            Reached::Here(open) => open,
            Reached::There(reply) => return Ok(reply),
        };
        let reply = {
            let mut run = open.lock();
            match (run.state.root(), run.state.status()) {
                (Some(root), status) if !status.has_ended() => {
                    let kill_at = if force { run.now() } else { run.end_of_grace() };
                    run.cancel(root, CancelReason::Operator, kill_at, person(by));
                    Cancelled::Stopping
                }
                (_, status) => Cancelled::AlreadyEnded(status),
            }
        };
        open.acknowledge().await?;
        Ok(reply)
    }

    /// Adds grants and limits, and has the nodes that wait for a secret look for it again.
    /// Gives how many do.
    pub async fn resume(&self, id: RunId, more: Resume, by: &str) -> Result<usize, Failure> {
        let open = match self.reach(id, by, || Errand::Resume(more.clone())).await? {
            Reached::Here(open) => open,
            Reached::There(reply) => return Ok(reply),
        };
        let woken = {
            let mut run = open.lock();
            if run.state.status().has_ended() {
                let failure = Failure::error(format!("run {id} has ended"));
                return Err(failure.hint(format!("if it did not succeed, `plane retry {id}` carries on with it")));
            }
            if let Some(settings) = more.applied_to(&run)? {
                run.configure(settings, run.state.deadline, person(by));
            }
            let secrets = run.state.pending.iter().filter(|(_, item)| item.kind == PendingKind::Secret);
            let waiting: Vec<_> = secrets.map(|(&call, item)| (call, item.node)).collect();
            for &(call, node) in &waiting {
                run.append(Some(node), person(by), Kind::Decided { call, decision: Decision::Supplied }, Payload::None);
                run.touch(node);
            }
            waiting.len()
        };
        open.acknowledge().await?;
        Ok(woken)
    }

    /// Hides a run that has ended from lists.
    pub async fn clear(&self, id: RunId, by: &str) -> Result<(), Failure> {
        let open = match self.reach(id, by, || Errand::Clear).await? {
            Reached::Here(open) => open,
            Reached::There(reply) => return Ok(reply),
        };
        {
            let mut run = open.lock();
            if !run.state.status().has_ended() {
                return Err(still_live(id));
            }
            if !run.state.cleared {
                run.append(None, person(by), Kind::Cleared, Payload::None);
            }
        }
        open.acknowledge().await
    }

    /// Deletes runs for good, and leaves their tombstones. If any is live, has an effect in doubt, or
    /// is the child of a run that stays and has not succeeded, none is deleted.
    pub async fn purge(&self, ids: &[RunId], by: &str) -> Result<(), Failure> {
        let _alone = self.0.audit.removing.write().await;
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        ids.dedup();
        let feeds: Vec<_> = ids.iter().map(|&id| self.feed(id)).collect();
        // While these are held, no retry can bring one of the runs back to life.
        let mut unloaded = Vec::new();
        for feed in &feeds {
            let id = feed.log.run();
            let loaded = feed.run.lock().await;
            if let Some(run) = loaded.upgrade() {
                if !run.lock().state.status().has_ended() {
                    return Err(still_live(id));
                }
                run.unloaded().await;
            }
            unloaded.push(loaded);
            // A retry of the parent would start the child afresh, and repeat its writes.
            if let Some(parent) = self.check_at_rest(id).await?.filter(|parent| ids.binary_search(parent).is_err()) {
                let failure =
                    Failure::error(format!("run {id} is a child of run {parent}, which can still be retried"));
                return Err(failure.hint(format!("`plane purge {parent}` removes both")));
            }
        }
        self.bury(&ids, by).await?;
        self.0.store.purge(&ids).await?;
        for feed in &feeds {
            feed.log.reset();
            feed.pulse.send_replace(Default::default());
            self.0.world.purge(feed.log.run()).await;
        }
        Ok(())
    }

    /// Refuses a run that is live, has an effect in doubt or has a live parent. Gives its parent if that did not succeed.
    pub(crate) async fn check_at_rest(&self, id: RunId) -> Result<Option<RunId>, Failure> {
        let summary = async |id: RunId| {
            let query = RunQuery { prefix: Some(id.to_string()), include_cleared: true, ..RunQuery::default() };
            Ok::<_, Failure>(self.0.store.runs(&query).await?.pop().map(|row| row.summary))
        };
        let run = summary(id).await?.ok_or_else(|| crate::history::no_such_run(id))?;
        if !run.status.has_ended() {
            return Err(still_live(id));
        }
        if run.pending > 0 {
            let failure = Failure::error(format!("run {id} has an effect in doubt"));
            return Err(failure.hint("see `plane pending`, and settle it with `plane resolve`"));
        }
        let Some(parent) = run.parent else { return Ok(None) };
        match summary(parent).await?.map(|parent| parent.status) {
            None | Some(RunStatus::Done) => Ok(None),
            Some(RunStatus::Failed | RunStatus::Cancelled) => Ok(Some(parent)),
            Some(RunStatus::Running | RunStatus::Waiting) => {
                Err(still_live(parent).context(format_args!("run {id} is a child run")))
            }
        }
    }
}

fn still_live(id: RunId) -> Failure {
    Failure::error(format!("run {id} has not ended")).hint(format!("wait for it, or stop it with `plane cancel {id}`"))
}
