//! Holds back the writes of runs that come from a backup, and lets them go again.
//!
//! Invariant: every run that could yet write is marked before any engine sees the store.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use plane_graph::{
    Failure, RunId, Time, chain,
    event::{Actor, Decision, Event, Kind, Payload, PendingKind},
    fold::RunStatus,
    value::{decode, encode},
};
use plane_store::{Commit, Placement, RunQuery, Store, StoreError, Wake};

use super::{RUNS_AT_ONCE, Walk, walk::Stop};
use crate::{Engine, feed::Standing, run::Letter};

/// Marks the runs of a store that no engine is using. Gives those that have not ended.
pub async fn hold_restored(store: Arc<dyn Store>, by: &str, now: Time) -> Result<Vec<RunId>, Failure> {
    let mut rows = store.runs(&RunQuery { include_cleared: true, ..RunQuery::default() }).await?;
    // One that failed may since have been retried.
    rows.retain(|row| row.summary.status != RunStatus::Done);
    let runs: Vec<RunId> = rows.iter().map(|row| row.id).chain(store.unindexed().await?).collect();
    futures::stream::iter(runs).map(Ok).try_for_each_concurrent(RUNS_AT_ONCE, |run| hold(&store, run, by, now)).await?;
    for run in store.frontier(Time::default()).await?.due {
        if store.batches(run, 0, 1).await?.is_empty() {
            hold_unstarted(&*store, run).await?;
        }
    }
    Ok(rows.iter().filter(|row| !row.summary.status.has_ended()).map(|row| row.id).collect())
}

async fn hold(store: &Arc<dyn Store>, run: RunId, by: &str, now: Time) -> Result<(), StoreError> {
    let mut walk = Walk::new(store.clone(), run);
    loop {
        match walk.step().await {
            Ok(Some(_)) => {}
            Ok(None) => break,
            // It cannot be resumed, and `verify` reports it.
            Err(Stop::Damage(_)) => return Ok(()),
            Err(Stop::Store(error)) => return Err(error),
        }
    }
    let (seq, time, actor) = (walk.head.len, now.max(walk.state.last_event_at), Actor::Person(by.into()));
    let event = Event { seq, node: None, time, actor, kind: Kind::Restored, value: Payload::None };
    let wake = store.indexed(run).await?.map_or(Wake::Now, |indexed| indexed.wake);
    let (fence, sealed) = (store.claim(run).await?.fence, Some(chain::seal(walk.head, [&event])));
    let standing = Some(encode(&Standing::of(&walk.state, wake != Wake::Now)));
    let (placement, summary) = (Placement { standing, ..Placement::default() }, walk.state.summary());
    store.commit(Commit { fence, sealed, wake, summary, placement, ..Commit::empty(run) }).await
}

/// A child run that the backup has only as the letter that starts it.
async fn hold_unstarted(store: &dyn Store, run: RunId) -> Result<(), StoreError> {
    let mut commit = Commit::empty(run);
    // A member of a fleet may have claimed it already.
    if store.fleet().is_some() {
        commit.fence = store.claim(run).await?.fence;
    }
    for letter in store.inbox(run).await? {
        commit.consumed.push(letter.id);
        commit.outbox.push(match decode(&letter.body) {
            Ok(Letter::Start(new, mut launch)) => {
                launch.restored = true;
                (run, encode(&Letter::Start(new, launch)))
            }
            _ => (run, letter.body),
        });
    }
    store.commit(commit).await
}

impl Engine {
    /// Lets a restored run and its child runs write again without asking, and sends the writes that
    /// were waiting only for that. Gives the runs that it released.
    pub async fn release(&self, top: RunId, by: &str) -> Result<Vec<RunId>, Failure> {
        let (mut released, mut stack) = (Vec::new(), vec![top]);
        while let Some(id) = stack.pop() {
            let open = self.open(id).await?;
            {
                let mut run = open.lock();
                stack.extend(run.state.child_runs().into_keys());
                if !run.state.restored {
                    continue;
                }
                let by = Actor::Person(by.into());
                run.append(None, by.clone(), Kind::Released, Payload::None);
                for (call, item) in run.state.pending.clone() {
                    let node = run.state.holder(item.node);
                    let is_unsent = run.state.node(item.node).entry(call).is_some_and(|it| it.attempted.is_none());
                    if item.kind == PendingKind::InDoubt && is_unsent {
                        run.append(
                            Some(node),
                            by.clone(),
                            Kind::Decided { call, decision: Decision::Again },
                            Payload::None,
                        );
                        run.touch(node);
                    }
                }
            }
            open.acknowledge().await?;
            released.push(id);
        }
        Ok(released)
    }
}
