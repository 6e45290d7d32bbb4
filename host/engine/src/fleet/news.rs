//! Keeps followers up to date with runs that other members own.
//!
//! Invariant: news never takes a feed backwards, and never touches that of a run which is owned here.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use plane_graph::{RunId, fold::RunStatus, value::decode};

use crate::{
    Engine,
    feed::{Feed, Standing},
};

/// No notice tells of the commits of a run that stays at work.
const WHILE_AT_WORK: Duration = Duration::from_millis(100);
const WHILE_AT_REST: Duration = Duration::from_secs(1);

impl Engine {
    pub(crate) fn live_feeds(&self) -> Vec<Arc<Feed>> {
        self.0.feeds.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn note_follower(&self) {
        self.0.crew.followed.notify_one();
    }

    pub(super) fn hear_of(&self, run: RunId, standing: &[u8]) {
        let feed = self.0.feeds.lock().get(&run).and_then(Weak::upgrade);
        let (Some(feed), Ok(standing)) = (feed, decode::<Standing>(standing)) else { return };
        if feed.pulse.borrow().standing.is_some_and(|known| known == standing || known.len > standing.len) {
            return;
        }
        self.note_follower();
        tokio::spawn(async move {
            let loaded = feed.run.lock().await;
            if loaded.upgrade().is_none_or(|run| run.is_closed()) {
                // It may hold events that an earlier owner here never got to commit.
                feed.log.reset();
                feed.announce(Some(standing));
            }
        });
    }

    pub(super) async fn track_followed(&self) {
        loop {
            let (mut runs, mut is_any_at_work) = (Vec::new(), false);
            for feed in self.live_feeds().iter().filter(|feed| feed.pulse.receiver_count() > 0) {
                runs.push(feed.log.run());
                is_any_at_work |= feed.pulse.borrow().standing.is_none_or(|it| it.status == RunStatus::Running);
            }
            if let Some(fleet) = self.fleet().filter(|_| !runs.is_empty()) {
                for (run, standing) in fleet.standings(&runs).await.unwrap_or_default() {
                    self.hear_of(run, &standing);
                }
            }
            if !is_any_at_work {
                _ = tokio::time::timeout(WHILE_AT_REST, self.0.crew.followed.notified()).await;
            }
            tokio::time::sleep(WHILE_AT_WORK).await;
        }
    }
}
