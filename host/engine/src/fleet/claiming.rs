//! Takes up the runs that a shared store has for this member.
//!
//! Invariant: a notice only makes things quicker. Whatever it would have told is also found by a
//! slow poll, as is a run that this member owns and, after some failure, has not loaded.

use std::{sync::Weak, time::Duration};

use plane_graph::RunId;
use plane_store::{Claimed, Fleet, Notice, StoreError};
use tokio::time::timeout;

use super::AtWork;
use crate::{Engine, frontier::Busy};

const POLL: Duration = Duration::from_secs(1);
/// For when the runs that are ready are locked by others.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const CLAIMS_AT_ONCE: usize = 64;

impl Engine {
    /// A fleet's counterpart of watching the frontier.
    pub(crate) async fn take_part(self) {
        let Some(fleet) = self.fleet() else { return };
        tokio::join!(
            self.listen(fleet),
            self.claim(fleet),
            self.survey(fleet),
            self.track_followed(),
            self.mind_term(fleet)
        );
    }

    async fn listen(&self, fleet: &dyn Fleet) {
        let (mut notices, crew) = (fleet.notices(), &self.0.crew);
        loop {
            match notices.recv().await.unwrap_or(Notice::Missed) {
                Notice::Ready(queue) if self.serves(&queue) => crew.ready.notify_one(),
                Notice::Mail(run) => self.knock(run),
                Notice::News(run, standing) => self.hear_of(run, &standing),
                Notice::Errand => crew.doubted.notify_one(),
                Notice::Missed => [&crew.ready, &crew.doubted].into_iter().for_each(|it| it.notify_one()),
                Notice::Ready(_) | Notice::Document(_) => {}
            }
        }
    }

    async fn claim(&self, fleet: &dyn Fleet) {
        let (member, crew) = (fleet.member(), &self.0.crew);
        let mut queues = [&member.queues[..], std::slice::from_ref(&member.machine)].concat();
        loop {
            let room = self.room();
            if room == 0 {
                crew.room.notified().await;
                continue;
            }
            // So that no queue is always served last.
            queues.rotate_left(1);
            let Ok(haul) = fleet.claim_ready(&queues, room.min(CLAIMS_AT_ONCE)).await else {
                tokio::time::sleep(POLL).await;
                continue;
            };
            let least = if haul.runs.is_empty() { SHORTEST_PAUSE } else { Duration::ZERO };
            for claimed in haul.runs {
                tokio::spawn(self.clone().take_up(claimed, self.at_work(), self.busy()));
            }
            let next_wake = haul.pause.map(|pause| self.0.clock.now().after(pause));
            self.0.activity.send_modify(|activity| activity.next_wake = next_wake);
            let pause = haul.pause.unwrap_or(POLL).clamp(least, POLL);
            if !pause.is_zero() {
                _ = timeout(pause, crew.ready.notified()).await;
            }
        }
    }

    async fn take_up(self, claimed: Claimed, at_work: AtWork, _busy: Busy) {
        let (run, has_letters) = (claimed.run, claimed.has_letters);
        let taken = async {
            let open = self.load_claimed(claimed).await?;
            open.lock().count_as(at_work);
            if has_letters { open.read_inbox().await } else { Ok(()) }
        };
        if let Err(failure) = taken.await {
            self.stall(run, failure);
        }
    }

    async fn survey(&self, fleet: &dyn Fleet) {
        loop {
            // While the store is away, each look fails, and the next comes as usual.
            _ = self.look_around(fleet).await;
            _ = timeout(POLL.min(fleet.member().lease / 4), self.0.crew.doubted.notified()).await;
        }
    }

    async fn look_around(&self, fleet: &dyn Fleet) -> Result<(), StoreError> {
        for errand in fleet.errands().await? {
            tokio::spawn(self.clone().run_errand(errand));
        }
        for (run, has_letters) in fleet.survey().await? {
            if has_letters || !self.has_in_hand(run) {
                self.knock(run);
            }
        }
        Ok(())
    }

    /// Whether the run is loaded, or is being loaded.
    fn has_in_hand(&self, run: RunId) -> bool {
        let feed = self.0.feeds.lock().get(&run).and_then(Weak::upgrade);
        feed.is_some_and(|feed| feed.run.try_lock().map_or(true, |loaded| loaded.strong_count() > 0))
    }

    /// Drops every loaded run when this member has been dismissed, since others may have them by now.
    async fn mind_term(&self, fleet: &dyn Fleet) {
        let mut lease = fleet.lease();
        let mut term = lease.borrow().term;
        while let Ok(renewed) = lease.wait_for(|lease| lease.term != term).await.map(|lease| lease.term) {
            term = renewed;
            for feed in self.live_feeds() {
                let run = feed.run.lock().await.upgrade();
                run.inspect(|run| run.abandon(StoreError::Fenced.into()));
            }
        }
    }
}
