//! Brings a run into memory.

use std::{
    ops::Deref,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use plane_graph::{Failure, NodeId, RunId, chain::Head, event::Settings, limits::Limits};
use plane_store::{Claim, Fence};
use tokio::sync::{Notify, watch};

use super::{Inner, Run, keeper::Durability};
use crate::{
    Engine, History,
    feed::{Feed, Pulse, Standing},
    history::no_such_run,
    log::damaged,
    session,
};

/// Keeps a run loaded.
pub(crate) struct Open(Arc<Run>);

impl Open {
    /// None if the run has been let go.
    fn of(loaded: &Weak<Run>) -> Option<Self> {
        let run = loaded.upgrade()?;
        let mut inner = run.inner.lock();
        (!inner.closed).then(|| {
            inner.users += 1;
            Self(run.clone())
        })
    }
}

impl Deref for Open {
    type Target = Arc<Run>;

    fn deref(&self) -> &Arc<Run> {
        &self.0
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let mut inner = self.0.inner.lock();
        inner.users -= 1;
        if inner.is_unused() {
            self.0.keeper.notify_one();
        }
    }
}

impl Inner {
    async fn of(history: History) -> Result<Self, Failure> {
        let History { state, log } = history;
        let (mut seed, mut settings): (_, Settings) =
            (log.value(0).await?, log.kept(state.settings).await?.unwrap_or_default());
        if log.records().are_foreign() {
            settings.limits = settings.limits.min(&Limits::default());
        }
        let mut earlier_seeds = Vec::new();
        for cut in &state.cuts {
            earlier_seeds.push(std::mem::replace(&mut seed, log.value(cut.at).await?));
        }
        Ok(Self { state, seed, earlier_seeds, settings: Arc::new(settings), ..Self::default() })
    }

    pub(super) fn is_unused(&self) -> bool {
        self.users == 0 && self.schedule.is_empty() && self.held_open.is_empty()
    }
}

impl Run {
    fn new(engine: &Engine, feed: Arc<Feed>, log: Arc<crate::Log>, inner: Inner) -> Arc<Self> {
        Arc::new(Self {
            id: log.run(),
            engine: engine.clone(),
            feed,
            log,
            durability: watch::Sender::new(Durability { commits: 0, trouble: None, lost: false }),
            inner: Mutex::new(inner),
            keeper: Notify::new(),
            inbox: tokio::sync::Mutex::default(),
            original: Default::default(),
        })
    }

    /// A run that can only be read: it starts nothing and commits nothing.
    pub async fn frozen(engine: &Engine, history: History) -> Result<Arc<Self>, Failure> {
        let log = history.log.clone();
        let inner = Inner { closed: true, ..Inner::of(history).await? };
        Ok(Self::new(engine, engine.feed(log.run()), log, inner))
    }

    fn owned(engine: &Engine, feed: &Arc<Feed>, mut inner: Inner, claim: Claim) -> Open {
        let standing = (inner.state.len > 0).then(|| Standing::of(&inner.state, false));
        feed.pulse.send_replace(Pulse { standing, stalled: None });
        inner.users = 1;
        inner.unsaved.from = inner.state.len;
        let run = Self::new(engine, feed.clone(), feed.log.clone(), inner);
        tokio::spawn(run.clone().keep(claim, engine.busy()));
        Open(run)
    }

    /// Takes up every node that has not ended.
    async fn resume(self: &Arc<Self>) -> Result<(), Failure> {
        let living: Vec<NodeId> = {
            let state = &self.lock().state;
            state.places.iter().map(|place| place.holder).filter(|&node| state.node(node).ended.is_none()).collect()
        };
        // Whether an append happened shows only while no sibling has appended since.
        for &node in &living {
            session::finish_file_change(self, node).await?;
        }
        self.lock().changed.extend(living.iter().rev());
        Ok(())
    }
}

const UNCLAIMED: Claim = Claim { fence: Fence::NEW, head: Head { len: 0, hash: plane_graph::Digest([0; 32]) } };

impl Engine {
    /// A run that the store is taken not to have.
    pub(crate) async fn create(&self, id: RunId) -> Open {
        let feed = self.feed(id);
        let mut loaded = feed.run.lock().await;
        let run = Open::of(&loaded).unwrap_or_else(|| {
            feed.log.reset();
            Run::owned(self, &feed, Inner::default(), UNCLAIMED)
        });
        *loaded = Arc::downgrade(&run);
        run
    }

    /// The run, which has no events if it does not exist.
    pub(crate) async fn open(&self, id: RunId) -> Result<Open, Failure> {
        // A caller that gives up half way must not leave the run claimed and never resumed.
        let engine = self.clone();
        tokio::spawn(async move { engine.load(id).await }).await.map_err(|error| Failure::error(error.to_string()))?
    }

    pub(crate) async fn open_existing(&self, id: RunId) -> Result<Open, Failure> {
        let run = self.open(id).await?;
        let exists = run.lock().state.len > 0;
        if exists { Ok(run) } else { Err(no_such_run(id)) }
    }

    async fn load(&self, id: RunId) -> Result<Open, Failure> {
        let feed = self.feed(id);
        let mut loaded = feed.run.lock().await;
        if let Some(run) = Open::of(&loaded) {
            return Ok(run);
        }
        feed.log.reset();
        let history = History::read(feed.log.clone()).await?;
        let run = if history.state.len == 0 {
            Run::owned(self, &feed, Inner::default(), UNCLAIMED)
        } else {
            let claim = self.0.store.claim(id).await?;
            if claim.head.len != history.state.len {
                return Err(damaged(id, format_args!("it has {} of its {} events", history.state.len, claim.head.len)));
            }
            Run::owned(self, &feed, Inner::of(history).await?, claim)
        };
        if let Err(failure) = run.resume().await {
            run.abandon(failure.clone());
            return Err(failure);
        }
        *loaded = Arc::downgrade(&run);
        Ok(run)
    }
}
