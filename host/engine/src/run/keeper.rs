//! The one task per run that commits its events, fires its timers and finally lets it go.
//!
//! Invariant: every commit says when the run next needs an owner, so the run can be dropped from
//! memory, or the process killed, after any of them.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use plane_graph::{
    Digest, Failure, RunId, Seq, Time,
    chain::{self, Head},
    event::Event,
    fold::Summary,
    outline,
};
use plane_store::{Claim, Commit, Fence, Placement, StoreError, Wake};

use super::{Guard, Inner, Run};
use crate::{
    clock::sleep_until,
    feed::Standing,
    frontier::{Busy, TRY_AGAIN_AFTER},
    outline::LARGE_LOG,
};

/// Events that nobody waits for are committed when there are this many, or after this long.
const BATCH_EVENTS: u64 = 2048;
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_DELAY: Duration = Duration::from_millis(10);
/// Nodes pause when this many batches' worth has piled up behind a commit.
const RUN_AHEAD_BATCHES: u64 = 8;
/// An unused run stays loaded this long for each of its events: about 100 times what it costs to
/// fold them again.
const LINGER_PER_EVENT: Duration = Duration::from_micros(30);

/// What has happened since the last commit was put together.
#[derive(Default)]
pub(super) struct Unsaved {
    pub from: Seq,
    bytes: u64,
    /// When it will be committed at the latest.
    due: Option<Time>,
    /// Someone is waiting for it to reach the disk.
    urgent: bool,
    pub pins: Vec<Digest>,
    pub consumed: Vec<u64>,
    pub outbox: Vec<(RunId, Bytes)>,
    /// Counts commits put together, as one may hold letters and no event.
    taken: u64,
}

pub(super) struct Durability {
    /// Commits made since the run was loaded.
    pub commits: u64,
    /// Why the last attempt at one failed.
    pub trouble: Option<Failure>,
    /// There will be no more.
    pub lost: bool,
}

struct Parcel {
    events: Vec<Arc<Event>>,
    unsaved: Unsaved,
    wake: Wake,
    summary: Summary,
    standing: Standing,
    placement: Placement,
}

enum Chore {
    Commit(Box<Parcel>),
    Sleep(Option<Time>),
    Leave,
}

impl Inner {
    fn has_unsaved(&self) -> bool {
        self.state.len > self.unsaved.from || !self.unsaved.consumed.is_empty()
    }

    fn batches_unsaved(&self) -> u64 {
        ((self.state.len - self.unsaved.from) / BATCH_EVENTS).max(self.unsaved.bytes / BATCH_BYTES)
    }

    /// Whether nodes must wait for the disk before they append more.
    pub fn is_too_far_ahead(&self) -> bool {
        self.batches_unsaved() >= RUN_AHEAD_BATCHES
    }

    /// When the run is let go, unless something happens first.
    fn leave_at(&self) -> Option<Time> {
        let events = if self.state.status().has_ended() || !self.is_active() { 0 } else { self.state.len };
        let linger = LINGER_PER_EVENT.saturating_mul(events.try_into().unwrap_or(u32::MAX));
        self.is_unused().then(|| self.state.last_event_at.after(linger))
    }

    fn wake(&self) -> Wake {
        match self.timers.first() {
            _ if !self.schedule.is_quiet() => Wake::Now,
            Some(&(time, _)) => Wake::At(time),
            None => Wake::Never,
        }
    }
}

impl Guard<'_> {
    pub(super) fn note_unsaved(&mut self, bytes: u64) {
        self.unsaved.bytes += bytes;
        if self.batches_unsaved() > 0 {
            self.hurry();
        } else if self.unsaved.due.is_none() {
            self.unsaved.due = Some(self.state.last_event_at.after(BATCH_DELAY));
            self.run.keeper.notify_one();
        }
    }

    /// Has what is unsaved committed without delay.
    pub fn hurry(&mut self) {
        if !std::mem::replace(&mut self.unsaved.urgent, true) {
            self.run.keeper.notify_one();
        }
    }

    fn next_chore(&mut self, saved_wake: Wake) -> Chore {
        if self.closed {
            return Chore::Leave;
        }
        let now = self.now();
        while let Some(&(_, node)) = self.timers.first().filter(|(time, _)| *time <= now) {
            self.set_timer(node, None);
            self.touch(node);
        }
        self.settle();

        let (wake, leave_at) = (self.wake(), self.leave_at());
        let is_leaving = leave_at.is_some_and(|time| time <= now);
        if is_leaving && self.is_berthed() {
            self.close_down();
            return Chore::Commit(Box::new(self.parcel(wake, true)));
        }
        self.note_work(wake == Wake::Now);
        let ripe = self.unsaved.urgent || wake != Wake::Now || self.unsaved.due.is_some_and(|due| due <= now);
        let wake_is_stale = wake != Wake::Now && wake != saved_wake && self.state.len > 0;
        if wake_is_stale || (ripe && self.has_unsaved()) {
            return Chore::Commit(Box::new(self.parcel(wake, false)));
        }
        if is_leaving {
            self.closed = true;
            return Chore::Leave;
        }
        let timer = self.timers.first().map(|&(time, _)| time);
        Chore::Sleep([timer, self.unsaved.due, leave_at].into_iter().flatten().min())
    }

    /// From here on, nothing that happens in the run is kept.
    fn close_down(&mut self) {
        self.closed = true;
        self.schedule.kill_all();
        self.note_work(false);
    }

    fn parcel(&mut self, wake: Wake, release: bool) -> Parcel {
        let standing = Standing::of(&self.state, wake != Wake::Now);
        let next = Unsaved { from: self.state.len, taken: self.unsaved.taken + 1, ..Unsaved::default() };
        let unsaved = std::mem::replace(&mut self.unsaved, next);
        Parcel {
            events: self.run.log.recent(unsaved.from, self.state.len).unwrap_or_default(),
            unsaved,
            wake,
            summary: self.state.summary(),
            standing,
            placement: self.placement(release, &standing),
        }
    }
}

impl Run {
    /// The commit barrier: returns once everything appended so far is on disk, however long the
    /// store takes to recover. Fails only if the run has been lost to this process.
    pub async fn durable(self: &Arc<Self>) -> Result<(), Failure> {
        self.await_commit(false).await
    }

    /// The barrier for a person's request, which also fails while the store does.
    pub async fn acknowledge(self: &Arc<Self>) -> Result<(), Failure> {
        self.await_commit(true).await
    }

    async fn await_commit(self: &Arc<Self>, impatient: bool) -> Result<(), Failure> {
        let wanted = {
            let mut run = self.lock();
            let has_unsaved = run.has_unsaved();
            if has_unsaved {
                run.hurry();
            }
            run.unsaved.taken + u64::from(has_unsaved)
        };
        let mut changes = self.durability.subscribe();
        loop {
            match &*changes.borrow_and_update() {
                Durability { commits, .. } if *commits >= wanted => return Ok(()),
                Durability { trouble: Some(trouble), lost: true, .. } => return Err(trouble.clone()),
                Durability { lost: true, .. } => return Err(StoreError::Fenced.into()),
                Durability { trouble: Some(trouble), .. } if impatient => {
                    return Err(trouble.clone().context("this takes effect only once it can be saved"));
                }
                _ => {}
            }
            _ = changes.changed().await;
        }
    }

    /// Returns once the run has been let go.
    pub async fn unloaded(&self) {
        _ = self.durability.subscribe().wait_for(|durability| durability.lost).await;
    }

    pub(super) async fn keep(self: Arc<Self>, claim: Claim, _busy: Busy) {
        let Claim { fence, mut head } = claim;
        let mut saved_wake = Wake::Now;
        loop {
            let chore = self.lock().next_chore(saved_wake);
            match chore {
                Chore::Commit(parcel) => {
                    saved_wake = parcel.wake;
                    match self.commit(*parcel, fence, head).await {
                        Ok(new_head) => head = new_head,
                        Err(failure) => return self.abandon(failure),
                    }
                }
                Chore::Sleep(until) => tokio::select! {
                    biased;
                    () = self.keeper.notified() => {}
                    () = sleep_until(&*self.engine.0.clock, until) => {}
                },
                Chore::Leave => break,
            }
        }
        if let Wake::At(time) = saved_wake {
            self.engine.wake_by(time);
        }
        if head.len >= LARGE_LOG && self.lock().state.len == head.len {
            self.engine.save_outline(self.id, head.len, |part| outline::part(&self.lock().state, part)).await;
        }
        self.durability.send_modify(|durability| durability.lost = true);
    }

    async fn commit(self: &Arc<Self>, parcel: Parcel, fence: Fence, head: Head) -> Result<Head, Failure> {
        let Parcel { events, unsaved, wake, summary, standing, placement } = parcel;
        let sealed = (!events.is_empty()).then(|| chain::seal(head, events.iter().map(Arc::as_ref)));
        let new_head = sealed.as_ref().map_or(head, |sealed| sealed.batch.head);
        let Unsaved { pins, consumed, outbox, .. } = unsaved;
        let commit = Commit { run: self.id, fence, sealed, pins, consumed, outbox, wake, summary, placement };
        // Trying again keeps the answers to effects, which would otherwise be in doubt.
        while let Err(error) = self.engine.0.store.commit(commit.clone()).await {
            if head.len == 0 || matches!(error, StoreError::Fenced) {
                return Err(error.into());
            }
            let trouble = Failure::from(error);
            self.feed.stall(trouble.clone());
            self.durability.send_modify(|durability| durability.trouble = Some(trouble));
            tokio::time::sleep(TRY_AGAIN_AFTER).await;
        }
        if let Some(observer) = self.engine.0.observer.get().filter(|_| commit.sealed.is_some()) {
            observer(self.id, Ok(&commit.summary));
        }
        self.log.trim(new_head.len);
        self.feed.announce((new_head.len > 0).then_some(standing));
        self.durability.send_modify(|durability| {
            durability.commits += 1;
            durability.trouble = None;
        });
        // A shared store tells whichever member must know.
        if self.engine.fleet().is_none() {
            commit.outbox.into_iter().for_each(|(run, _)| self.engine.knock(run));
        }
        Ok(new_head)
    }

    /// Gives the run up as a crash would, and has it loaded afresh if the store says it has work.
    pub fn abandon(self: &Arc<Self>, why: Failure) {
        self.lock().close_down();
        self.keeper.notify_one();
        self.engine.stall(self.id, why.clone());
        self.durability.send_modify(|durability| (durability.trouble, durability.lost) = (Some(why), true));
    }
}
