//! Brings a run into memory.

use std::{
    ops::Deref,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use plane_graph::{Failure, NodeId, RunId, chain::Head, event::Settings, limits::Limits};
use plane_store::{Claim, Claimed, Fence, Holder, Sought};
use tokio::sync::{Notify, watch};

use super::{Inner, Run, berth::Berth, keeper::Durability};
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
    pub fn existing(self) -> Result<Self, Failure> {
        let exists = self.0.lock().state.len > 0;
        if exists { Ok(self) } else { Err(no_such_run(self.0.id)) }
    }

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

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn is_unused(&self) -> bool {
        self.users == 0 && (!self.is_active() || (self.schedule.is_empty() && self.held_open.is_empty()))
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
            under_way: Default::default(),
        })
    }

    /// A run that can only be read: it starts nothing and commits nothing.
    pub async fn frozen(engine: &Engine, history: History) -> Result<Arc<Self>, Failure> {
        let log = history.log.clone();
        let inner = Inner { closed: true, ..Inner::of(history).await? };
        Ok(Self::new(engine, engine.feed(log.run()), log, inner))
    }

    fn owned(engine: &Engine, feed: &Arc<Feed>, mut inner: Inner, claim: Claim, queue: Option<String>) -> Open {
        inner.berth = Berth::of(engine, feed.log.run(), queue);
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
        let is_active = self.lock().is_active();
        for &node in living.iter().filter(|_| is_active) {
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
            Run::owned(self, &feed, Inner::default(), UNCLAIMED, None)
        });
        *loaded = Arc::downgrade(&run);
        run
    }

    /// The run, which has no events if it does not exist, or else the member that owns it.
    pub(crate) async fn try_open(&self, id: RunId) -> Result<Result<Open, Holder>, Failure> {
        self.begin_loading(id).await.map_err(|error| Failure::error(error.to_string()))?
    }

    /// A caller that gives up half way must not leave the run claimed and never resumed.
    fn begin_loading(&self, id: RunId) -> tokio::task::JoinHandle<Result<Result<Open, Holder>, Failure>> {
        let engine = self.clone();
        tokio::spawn(async move { engine.load(id, None).await })
    }

    /// The same, but it waits a while for another owner to let go.
    pub(crate) async fn open(&self, id: RunId) -> Result<Open, Failure> {
        const TRY_EVERY: Duration = Duration::from_millis(50);
        let mut tries = 0..100;
        loop {
            match self.try_open(id).await? {
                Ok(open) => return Ok(open),
                Err(_) if tries.next().is_some() => tokio::time::sleep(TRY_EVERY).await,
                Err(Holder { name, .. }) => {
                    let failure = Failure::error(format!("run {id} is at work on {name}"));
                    return Err(failure.hint("try again when it waits or has ended"));
                }
            }
        }
    }

    pub(crate) async fn open_existing(&self, id: RunId) -> Result<Open, Failure> {
        self.open(id).await?.existing()
    }

    pub(crate) async fn load_claimed(&self, claimed: Claimed) -> Result<Open, Failure> {
        self.load(claimed.run, Some(claimed)).await?.map_err(|_| plane_store::StoreError::Fenced.into())
    }

    /// Reads a run that no other process can have, and then claims it.
    async fn read_own(&self, feed: &Arc<Feed>) -> Result<Open, Failure> {
        feed.log.reset();
        let history = History::read(feed.log.clone()).await?;
        if history.state.len == 0 {
            return Ok(Run::owned(self, feed, Inner::default(), UNCLAIMED, None));
        }
        let claim = self.0.store.claim(feed.log.run()).await?;
        Ok(Run::owned(self, feed, Inner::of(whole(history, claim)?).await?, claim, None))
    }

    /// Keeps what it reads at hand, since each read of a shared store is a round trip.
    async fn read_claimed(&self, feed: &Arc<Feed>, claimed: Claimed) -> Result<Open, Failure> {
        let (Claimed { claim, queue, batches, .. }, log) = (claimed, feed.log.clone());
        log.reset();
        let mut walk = log.walk().primed(batches);
        while walk.state.len < claim.head.len
            && let Some((event, _)) = walk.next().await?
        {
            log.push(Arc::new(event));
            log.trim(walk.state.len);
        }
        let inner = match claim.head.len {
            0 => Inner::default(),
            _ => Inner::of(whole(History { state: walk.state, log }, claim)?).await?,
        };
        Ok(Run::owned(self, feed, inner, claim, Some(queue)))
    }

    async fn load(&self, id: RunId, claimed: Option<Claimed>) -> Result<Result<Open, Holder>, Failure> {
        let feed = self.feed(id);
        let mut loaded = feed.run.lock().await;
        if let Some(run) = Open::of(&loaded) {
            return Ok(Ok(run));
        }
        let run = if let Some(fleet) = self.fleet() {
            // Its last commit may be under way.
            if let Some(leaving) = loaded.upgrade() {
                leaving.unloaded().await;
            }
            let sought = match claimed {
                Some(claimed) => Sought::Claimed(claimed),
                None => fleet.claim_named(id).await?,
            };
            match sought {
                Sought::Claimed(claimed) => self.read_claimed(&feed, claimed).await?,
                Sought::Held(holder) => return Ok(Err(holder)),
                Sought::Absent => {
                    feed.log.reset();
                    Run::owned(self, &feed, Inner::default(), UNCLAIMED, None)
                }
            }
        } else {
            self.read_own(&feed).await?
        };
        if let Err(failure) = run.resume().await {
            run.abandon(failure.clone());
            return Err(failure);
        }
        *loaded = Arc::downgrade(&run);
        Ok(Ok(run))
    }
}

fn whole(history: History, claim: Claim) -> Result<History, Failure> {
    if history.state.len == claim.head.len {
        return Ok(history);
    }
    Err(damaged(history.log.run(), format_args!("it has {} of its {} events", history.state.len, claim.head.len)))
}
