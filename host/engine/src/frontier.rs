//! Loads stored runs when they have work: after a restart, at their timers, and for their letters.
//!
//! Starting up is reading the frontier, so recovery has no code path of its own.

use std::time::Duration;

use futures::StreamExt;
use plane_graph::{Failure, RunId, Time};
use plane_store::StoreError;

use crate::{Engine, clock::sleep_until};

const LOADS_AT_ONCE: usize = 64;
/// How soon the store is tried again after it has failed.
pub(crate) const TRY_AGAIN_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    /// Loaded runs, and loads under way.
    pub busy: usize,
    /// When an unloaded run next needs attention.
    pub next_wake: Option<Time>,
}

/// Keeps the engine from counting as idle.
pub(crate) struct Busy(Engine);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.0.activity.send_if_modified(|activity| {
            activity.busy -= 1;
            activity.busy == 0
        });
    }
}

impl Engine {
    /// Resumes every stored run that has work, now and whenever one comes due. Call it once.
    pub fn recover(&self) {
        self.wake_by(Time::default());
        match self.fleet() {
            Some(_) => tokio::spawn(self.clone().take_part()),
            None => tokio::spawn(self.clone().watch_frontier()),
        };
    }

    /// Whether no run is at work or has a timer. Runs that wait for people do not count.
    pub fn is_idle(&self) -> bool {
        let activity = *self.0.activity.borrow();
        activity.busy == 0 && activity.next_wake.is_none()
    }

    pub async fn idle(&self) {
        let mut changes = self.0.activity.subscribe();
        while !self.is_idle() {
            _ = changes.changed().await;
        }
    }

    /// Starts no more writes, gives those under way up to `patience` to end, and commits everything,
    /// so that a planned stop leaves no effect in doubt. The process should exit afterwards.
    pub async fn shut_down(&self, patience: Duration) {
        self.stop_claiming();
        let mut barred = Box::pin(self.0.writing.clone().write_owned());
        let held = tokio::time::timeout(patience, &mut barred).await;
        // The lock is fair, so a writer that waits bars new writes just as one that holds it.
        std::mem::forget((held, barred));
        let feeds = self.live_feeds();
        let commits = feeds.iter().map(|feed| async {
            let run = feed.run.lock().await.upgrade();
            if let Some(run) = run {
                _ = run.acknowledge().await;
            }
        });
        _ = tokio::time::timeout(patience.max(TRY_AGAIN_AFTER), futures::future::join_all(commits)).await;
        if let Some(fleet) = self.fleet() {
            fleet.leave().await;
        }
    }

    pub(crate) fn busy(&self) -> Busy {
        self.0.activity.send_if_modified(|activity| {
            activity.busy += 1;
            false
        });
        Busy(self.clone())
    }

    pub(crate) fn wake_by(&self, time: Time) {
        self.0.activity.send_if_modified(|activity| {
            let sooner = activity.next_wake.is_none_or(|next| time < next);
            if sooner {
                activity.next_wake = Some(time);
            }
            sooner
        });
    }

    /// Has the frontier read again, as a wake-up that it is waiting for may no longer be needed.
    pub(crate) fn reconsider_wake(&self, cancelled: Time) {
        if self.0.activity.borrow().next_wake == Some(cancelled) {
            self.wake_by(self.0.clock.now());
        }
    }

    /// Has a run read its letters, in the background.
    pub(crate) fn knock(&self, run: RunId) {
        let (engine, busy) = (self.clone(), self.busy());
        tokio::spawn(async move {
            engine.attend(run).await;
            drop(busy);
        });
    }

    async fn attend(&self, run: RunId) {
        let attended = async {
            match self.try_open(run).await? {
                Ok(open) => open.read_inbox().await,
                // Its owner sees to it.
                Err(_) => Ok(()),
            }
        };
        if let Err(failure) = attended.await {
            self.stall(run, failure);
        }
    }

    /// For a run that could not be taken up, and will be tried again.
    pub(crate) fn stall(&self, run: RunId, why: Failure) {
        // A run that another member has taken over goes on.
        if self.fleet().is_none() || why != StoreError::Fenced.into() {
            self.feed(run).stall(why);
        }
        self.wake_by(self.0.clock.now().after(TRY_AGAIN_AFTER));
    }

    async fn watch_frontier(self) {
        let mut changes = self.0.activity.subscribe();
        loop {
            let next_wake = changes.borrow_and_update().next_wake;
            tokio::select! {
                biased;
                () = sleep_until(&*self.0.clock, next_wake) => self.read_frontier().await,
                _ = changes.changed() => {}
            }
        }
    }

    async fn read_frontier(&self) {
        let _busy = self.busy();
        self.0.activity.send_modify(|activity| activity.next_wake = None);
        let now = self.0.clock.now();
        let Ok(frontier) = self.0.store.frontier(now).await else { return self.wake_by(now.after(TRY_AGAIN_AFTER)) };
        if let Some(time) = frontier.next_wake {
            self.wake_by(time);
        }
        let attend = |run| async move {
            // Runs that could only queue for a sandbox stay on disk until there is room.
            drop(self.0.pool.slot(&Default::default()).await);
            self.attend(run).await;
        };
        futures::stream::iter(frontier.due).for_each_concurrent(LOADS_AT_ONCE, attend).await;
    }
}
