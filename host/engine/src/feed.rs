//! Pushes a run's progress to whoever follows it.
//!
//! Invariant: followers learn only of what is on disk, progress and tokens aside, and a slow follower
//! never holds up the run: it reads from the log at its own pace.

use std::sync::{Arc, OnceLock, Weak};

use plane_graph::{
    Failure, Json, NodeId, RunId, Seq,
    call::Progress,
    event::Event,
    fold::{RunState, RunStatus},
    text::shorten,
};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, broadcast, watch};

use crate::{
    Engine, Log, Shared,
    history::Ending,
    run::Run,
    streams::{Streams, Tokens, Tray},
};

/// What outlives the loading and unloading of a run, for as long as anyone has an interest in it.
pub(crate) struct Feed {
    engine: Weak<Shared>,
    pub log: Arc<Log>,
    /// Held while the run is being loaded, so that it is loaded once.
    pub run: Mutex<Weak<Run>>,
    pub pulse: watch::Sender<Pulse>,
    progress: OnceLock<broadcast::Sender<(NodeId, Progress)>>,
    pub streams: Streams,
}

#[derive(Clone, Default)]
pub(crate) struct Pulse {
    /// None until the run has been loaded.
    pub standing: Option<Standing>,
    /// Why the run cannot go on for now.
    pub stalled: Option<Failure>,
}

/// A run as of its last commit.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub len: Seq,
    pub status: RunStatus,
    pub needs_person: bool,
    pub ending: Option<Ending>,
}

impl Standing {
    /// `quiet` says that no node has work in hand.
    pub fn of(state: &RunState, quiet: bool) -> Self {
        Self {
            len: state.len,
            status: state.status(),
            needs_person: quiet
                && state.pending.values().any(|item| !state.node(state.holder(item.node)).status.has_ended()),
            ending: state.root().and_then(|root| Ending::of(state, root)),
        }
    }
}

impl Feed {
    pub fn report_progress(&self, node: NodeId, progress: Progress) {
        /// No budget counts these reports, and they pile up for a slow follower.
        const LONGEST_TEXT: usize = 1000;
        if let Some(followers) = self.progress.get() {
            let _ = followers.send((node, Progress { text: shorten(&progress.text, LONGEST_TEXT), ..progress }));
        }
    }

    /// Tells followers of a commit, unless they have heard of a later one from another member.
    pub fn announce(&self, standing: Option<Standing>) {
        let len = |standing: Option<Standing>| standing.map(|standing| standing.len);
        self.pulse.send_modify(|pulse| {
            pulse.stalled = None;
            if len(standing) >= len(pulse.standing) {
                pulse.standing = standing;
            }
        });
    }

    pub fn stall(&self, why: Failure) {
        if let Some(observer) = self.engine.upgrade().as_ref().and_then(|engine| engine.observer.get()) {
            observer(self.log.run(), Err(&why));
        }
        self.pulse.send_modify(|pulse| pulse.stalled = Some(why));
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let Some(engine) = self.engine.upgrade() else { return };
        let mut feeds = engine.feeds.lock();
        if feeds.get(&self.log.run()).is_some_and(|feed| feed.strong_count() == 0) {
            feeds.remove(&self.log.run());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Until {
    Ended,
    /// Or until every node waits, and at least one for a person.
    NeedsPerson,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Outcome {
    pub status: RunStatus,
    /// None if the run has not ended.
    pub result: Option<Result<Json, Failure>>,
}

pub enum Update {
    /// The next events, all on disk. [`Follower::log`] reads their values.
    Events(Vec<Arc<Event>>),
    /// Provisional. A follower that lags misses some.
    Progress(NodeId, Progress),
    /// Provisional. It comes after the event of its call, and before that of the answer.
    Tokens(Tokens),
    /// The run cannot go on, as when the disk is full. It carries on by itself once it can.
    Stalled(Failure),
}

pub struct Follower {
    feed: Arc<Feed>,
    next: Seq,
    pulse: watch::Receiver<Pulse>,
    progress: broadcast::Receiver<(NodeId, Progress)>,
    tray: Arc<Tray>,
    /// Whether the store may hold events that no pulse will announce.
    behind: bool,
    stalled: Option<Failure>,
}

impl Follower {
    pub fn log(&self) -> &Arc<Log> {
        &self.feed.log
    }

    /// The reports of progress that events have overtaken, for a follower that is about to leave.
    pub fn last_progress(&mut self) -> impl Iterator<Item = Update> {
        let reports = (0..=self.progress.len()).filter_map(|_| self.progress.try_recv().ok());
        reports.map(|(node, progress)| Update::Progress(node, progress))
    }

    /// Waits for news, also after the run has ended, since a retry may follow. Safe to cancel.
    pub async fn next(&mut self) -> Result<Update, Failure> {
        loop {
            if let Some(tokens) = self.tray.take_before(self.next) {
                return Ok(Update::Tokens(tokens));
            }
            let pulse = self.pulse.borrow_and_update().clone();
            let durable = pulse.standing.map_or(0, |standing| standing.len);
            if self.behind || durable > self.next {
                let mut events = match self.feed.log.recent(self.next, durable) {
                    Some(events) => events,
                    None => self.feed.log.page(self.next).await?,
                };
                match self.tray.first_call() {
                    Some(call) if call < self.next => continue,
                    Some(call) => events.retain(|event| event.seq <= call),
                    None => {}
                }
                if let Some(last) = events.last() {
                    self.next = last.seq + 1;
                    return Ok(Update::Events(events));
                }
                self.behind = false;
            }
            if self.stalled != pulse.stalled {
                self.stalled.clone_from(&pulse.stalled);
                if let Some(why) = pulse.stalled {
                    return Ok(Update::Stalled(why));
                }
            }
            tokio::select! {
                _ = self.pulse.changed() => self.behind &= self.pulse.borrow().standing.is_none(),
                () = self.tray.filled.notified() => {}
                Ok((node, progress)) = self.progress.recv() => return Ok(Update::Progress(node, progress)),
            }
        }
    }
}

impl Engine {
    pub(crate) fn feed(&self, run: RunId) -> Arc<Feed> {
        let mut feeds = self.0.feeds.lock();
        if let Some(feed) = feeds.get(&run).and_then(Weak::upgrade) {
            return feed;
        }
        let feed = Arc::new(Feed {
            engine: Arc::downgrade(&self.0),
            log: Arc::new(Log::new(self.0.store.clone(), run)),
            run: Mutex::default(),
            pulse: watch::Sender::default(),
            progress: OnceLock::new(),
            streams: Streams::default(),
        });
        feeds.insert(run, Arc::downgrade(&feed));
        feed
    }

    /// Follows a run from the event `from`. Folding the events tells when it has ended.
    pub fn follow(&self, run: RunId, from: Seq) -> Follower {
        const PROGRESS_BACKLOG: usize = 64;
        self.note_follower();
        let feed = self.feed(run);
        let progress = feed.progress.get_or_init(|| broadcast::Sender::new(PROGRESS_BACKLOG)).subscribe();
        let tray = feed.streams.subscribe();
        Follower { pulse: feed.pulse.subscribe(), feed, next: from, progress, tray, behind: true, stalled: None }
    }

    /// Waits for a run's durable outcome. Fails if the run stalls.
    pub async fn outcome(&self, run: RunId, until: Until) -> Result<Outcome, Failure> {
        let feed = self.feed(run);
        if feed.pulse.borrow().standing.is_none() {
            let state = self.history(run).await?.state;
            let stored = Standing::of(&state, state.status() != RunStatus::Running);
            feed.pulse.send_modify(|pulse| _ = pulse.standing.get_or_insert(stored));
        }
        feed.outcome(until).await
    }
}

impl Feed {
    pub async fn outcome(&self, until: Until) -> Result<Outcome, Failure> {
        let mut pulses = self.pulse.subscribe();
        loop {
            let Pulse { standing, stalled } = pulses.borrow_and_update().clone();
            match (standing, stalled) {
                (Some(Standing { status, ending: Some(ending), .. }), _) => {
                    return Ok(Outcome { status, result: Some(ending.read(&self.log).await?) });
                }
                (Some(Standing { status, needs_person: true, .. }), _) if until == Until::NeedsPerson => {
                    return Ok(Outcome { status, result: None });
                }
                (_, Some(why)) => return Err(why),
                _ => _ = pulses.changed().await,
            }
        }
    }
}
