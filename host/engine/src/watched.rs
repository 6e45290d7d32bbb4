//! A run's fold, kept up to date for someone who follows it.
//!
//! Invariant: a large run that is at work here is in memory once, however many follow it. They look
//! at its own fold, which may be ahead of the disk, so whatever they are to pass on comes through
//! [`Watched::status`], [`Watched::outcome`] or [`Watched::outline`], which tell only what is durable.

use std::{collections::BTreeSet, sync::Arc};

use plane_graph::{
    Digest, Failure, NodeId, RunId, Seq,
    event::Event,
    fold::{RunState, RunStatus},
};
use smol_str::SmolStr;

use crate::{Engine, Log, Outcome, Outline, feed::Feed, history::Ending, log::damaged, run::Run};

/// A shorter log folds into a few hundred kilobytes.
const SHARED_FROM: Seq = 2_000;

pub struct Watched {
    engine: Engine,
    feed: Arc<Feed>,
    source: Source,
    reached: Seq,
}

enum Source {
    Own(Arc<RunState>),
    Shared(Arc<Run>),
}

impl Engine {
    /// For a run that is followed from its first event.
    pub fn watch_new(&self, run: RunId) -> Watched {
        Watched { engine: self.clone(), feed: self.feed(run), source: Source::Own(Arc::default()), reached: 0 }
    }

    /// The run as it stands.
    pub async fn watch(&self, run: RunId) -> Result<Watched, Failure> {
        let mut watched = self.watch_new(run);
        if let Some((run, len)) = watched.loaded().await
            && run.acknowledge().await.is_ok()
        {
            (watched.source, watched.reached) = (Source::Shared(run), len);
        } else {
            watched.read_afresh().await?;
        }
        Ok(watched)
    }
}

impl Watched {
    pub fn log(&self) -> &Arc<Log> {
        &self.feed.log
    }

    /// So many events are on disk and in the fold.
    pub fn reached(&self) -> Seq {
        self.reached
    }

    /// The fold may hold later events too. The run waits while `look` runs.
    pub fn read<T>(&self, look: impl FnOnce(&RunState) -> T) -> T {
        match &self.source {
            Source::Own(state) => look(state),
            Source::Shared(run) => look(&run.lock().state),
        }
    }

    /// A node's type. It is empty for a node that is yet to be reached.
    pub fn name(&self, node: NodeId) -> SmolStr {
        self.read(|state| state.get(node).map(|node| node.name.clone()).unwrap_or_default())
    }

    /// The builds and types of the nodes that have not ended, or of the one that holds the place of `only`.
    pub fn live_types(&self, only: Option<NodeId>) -> BTreeSet<(Digest, SmolStr)> {
        self.read(|state| {
            let holder = only.map(|node| state.get(node).map(|_| state.holder(node)));
            let is_wanted = |id| holder.is_none_or(|holder| holder == Some(id));
            let (mut types, mut last) = (BTreeSet::new(), None);
            for (id, node) in (0..).map(NodeId).zip(&state.nodes) {
                let sort = Some((node.plugin, &node.name));
                if node.ended.is_none() && !node.is_own_run() && is_wanted(id) && sort != last {
                    types.insert((state.plugin(id).digest, node.name.clone()));
                    last = sort;
                }
            }
            types
        })
    }

    pub fn status(&self) -> RunStatus {
        self.read(|state| if state.len == self.reached { state.status() } else { RunStatus::Running })
    }

    /// None unless the run had ended at the events reached.
    pub async fn outcome(&self) -> Result<Option<Outcome>, Failure> {
        let ended = self.read(|state| {
            let root = state.root().filter(|_| state.len == self.reached && state.status().has_ended())?;
            Some((state.status(), Ending::of(state, root)?))
        });
        let Some((status, ending)) = ended else { return Ok(None) };
        Ok(Some(Outcome { status, result: Some(ending.read(self.log()).await?) }))
    }

    /// For views of a screenful of nodes. Drop it before reaching further.
    pub async fn outline(&self) -> Result<Outline, Failure> {
        match &self.source {
            Source::Own(state) => Ok(Outline::of_fold(state.clone(), self.log().clone())),
            Source::Shared(run) => match Outline::of_loaded(run.clone()).await {
                Some(outline) => Ok(outline),
                None => self.engine.outline(run.id, true).await,
            },
        }
    }

    /// Takes in what a [`crate::Follower`] has given, and gives those of the events that are new to it.
    pub async fn reach<'a>(&mut self, events: &'a [Arc<Event>]) -> Result<&'a [Arc<Event>], Failure> {
        let new = &events[events.partition_point(|event| event.seq < self.reached)..];
        let Some(end) = new.last().map(|last| last.seq + 1) else { return Ok(new) };
        self.reached = end;
        if end >= SHARED_FROM
            && let Some((run, _)) = self.loaded().await.filter(|&(_, len)| len >= end)
        {
            self.source = Source::Shared(run);
            return Ok(new);
        }
        match &mut self.source {
            Source::Own(state) => {
                let state = Arc::make_mut(state);
                let applied = new.iter().try_for_each(|event| state.apply(event));
                applied.map_err(|misfit| damaged(self.feed.log.run(), misfit))?;
            }
            // It has been let go, and its fold stays true unless that was before all of it was saved.
            Source::Shared(run) => {
                let len = run.lock().state.len;
                if len < end || run.acknowledge().await.is_err() {
                    self.read_afresh().await?;
                }
            }
        }
        Ok(new)
    }

    /// The run and its length, if it is large and at work here. A member of a fleet may lose it at any time.
    async fn loaded(&self) -> Option<(Arc<Run>, Seq)> {
        let run = self.feed.run.lock().await.upgrade().filter(|_| self.engine.fleet().is_none())?;
        let len = Some(run.lock()).filter(|run| !run.is_closed())?.state.len;
        (len >= SHARED_FROM).then_some((run, len))
    }

    async fn read_afresh(&mut self) -> Result<(), Failure> {
        self.source = Source::Own(Arc::default());
        let state = self.engine.history(self.log().run()).await?.state;
        (self.reached, self.source) = (state.len, Source::Own(state.into()));
        Ok(())
    }
}
