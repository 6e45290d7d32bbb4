//! A run as views see it: all of its shape, and the detail of whichever nodes they ask about.
//!
//! Invariant: a large run's log is folded only if it is neither loaded nor has a saved outline. The
//! saved outline is a cache, and what a view says does not depend on where its outline came from.

use std::sync::Arc;

use parking_lot::Mutex;
use plane_graph::{
    Failure, NodeId, RunId, Seq,
    event::Pin,
    fold::{RunState, RunStatus},
    outline::{self, Detail, FACTS_PART, Facts, SHAPE_PART, Shape},
    value::decode,
};
use plane_store::{Archive, StoreError};

use crate::{Engine, History, Log, run::Run};

/// A log of fewer events is folded in a few milliseconds.
pub(crate) const LARGE_LOG: Seq = 20_000;

pub struct Outline {
    pub facts: Facts,
    pub shape: Shape,
    pub log: Arc<Log>,
    details: Details,
}

enum Details {
    Folded(Arc<RunState>),
    Loaded(Arc<Run>),
    /// With the page that was last read.
    Saved(Engine, Mutex<(u32, Vec<Detail>)>),
}

impl From<History> for Outline {
    fn from(History { state, log }: History) -> Self {
        Self::of_fold(state.into(), log)
    }
}

impl Outline {
    pub(crate) fn of_fold(state: Arc<RunState>, log: Arc<Log>) -> Self {
        Self { facts: Facts::of(&state), shape: Shape::of(&state), log, details: Details::Folded(state) }
    }

    /// None if the run cannot be saved.
    pub(crate) async fn of_loaded(run: Arc<Run>) -> Option<Self> {
        let (facts, shape) = {
            let state = &run.lock().state;
            (Facts::of(state), Shape::of(state))
        };
        run.acknowledge().await.ok()?;
        Some(Self { facts, shape, log: run.log.clone(), details: Details::Loaded(run) })
    }

    pub fn plugin(&self, node: &Detail) -> Result<&Pin, Failure> {
        self.facts.plugins.get(usize::from(node.plugin)).ok_or_else(|| self.unsound())
    }

    /// Gives back the fold that it was made from, if it was.
    pub fn into_fold(self) -> Option<RunState> {
        if let Details::Folded(state) = self.details { Arc::into_inner(state) } else { None }
    }

    fn unsound(&self) -> Failure {
        Failure::error(format!("the outline of run {} changed while it was being read", self.log.run()))
            .hint("try again; if this goes on, `plane verify --reindex` rebuilds it")
    }

    pub async fn detail(&self, node: NodeId) -> Result<Detail, Failure> {
        let (engine, last_read) = match &self.details {
            Details::Folded(state) => return Ok(Detail::of(state, node)),
            Details::Loaded(run) => {
                let detail = Detail::of(&run.lock().state, node);
                // In a busy run each commit takes a while.
                let is_saved = detail.ended.is_some_and(|(seq, _)| seq < self.facts.len);
                return if is_saved { Ok(detail) } else { run.acknowledge().await.map(|()| detail) };
            }
            Details::Saved(engine, last_read) => (engine, last_read),
        };
        let (part, index) = outline::page_of(node);
        if last_read.lock().0 != part {
            let bytes = engine.archive()?.outline_part(self.log.run(), self.facts.len, part).await?;
            *last_read.lock() = (part, bytes.and_then(|bytes| outline::read_page(&bytes)).unwrap_or_default());
        }
        last_read.lock().1.get(index).cloned().ok_or_else(|| self.unsound())
    }
}

impl Engine {
    pub(crate) fn archive(&self) -> Result<&dyn Archive, StoreError> {
        self.0.store.archive().ok_or_else(|| StoreError::Other("it keeps no archive".into()))
    }

    /// `few_details` promises that only a screenful of nodes will be asked about.
    pub async fn outline(&self, id: RunId, few_details: bool) -> Result<Outline, Failure> {
        let len = self.0.store.indexed(id).await?.map_or(0, |indexed| indexed.head.len);
        if len < LARGE_LOG {
            return Ok(self.history(id).await?.into());
        }
        if let Some((facts, shape)) = self.saved_outline(id, len).await? {
            let (log, details) = (Log::new(self.0.store.clone(), id), Details::Saved(self.clone(), Mutex::default()));
            return Ok(Outline { facts, shape, log: log.into(), details });
        }
        let loaded = self.feed(id).run.lock().await.upgrade();
        if let Some(run) = loaded.filter(|_| few_details)
            && let Some(outline) = Outline::of_loaded(run).await
        {
            return Ok(outline);
        }
        let history = self.history(id).await?;
        if history.state.status() != RunStatus::Running {
            self.save_outline(id, history.state.len, |part| outline::part(&history.state, part)).await;
        }
        Ok(history.into())
    }

    async fn saved_outline(&self, id: RunId, len: Seq) -> Result<Option<(Facts, Shape)>, StoreError> {
        let Some(facts) = self.archive()?.outline_part(id, len, FACTS_PART).await? else { return Ok(None) };
        let shape = self.archive()?.outline_part(id, len, SHAPE_PART).await?;
        let found = decode::<Facts>(&facts).ok().zip(shape.and_then(|shape| Shape::decode(&shape)));
        Ok(found.filter(|(facts, shape)| facts.summary.nodes == shape.count() as u64))
    }

    /// It is only a cache, so a failure costs nothing but time later.
    pub(crate) async fn save_outline(&self, id: RunId, len: Seq, part: impl Fn(u32) -> Option<bytes::Bytes>) {
        let Ok(archive) = self.archive() else { return };
        if !matches!(archive.outline_part(id, len, FACTS_PART).await, Ok(None)) {
            return;
        }
        let mut parts = Vec::new();
        while let Some(bytes) = part(parts.len() as u32) {
            parts.push(bytes);
            tokio::task::yield_now().await;
        }
        _ = archive.save_outline(id, len, parts).await;
    }

    /// Whether the saved outline of `state`, if there is one, is what it should be.
    pub(crate) async fn outline_agrees(&self, id: RunId, state: &RunState) -> Result<bool, StoreError> {
        for part in (0..).take_while(|_| state.len >= LARGE_LOG) {
            match self.archive()?.outline_part(id, state.len, part).await? {
                None if part == FACTS_PART => break,
                saved if saved != outline::part(state, part) => return Ok(false),
                None => break,
                Some(_) => {}
            }
        }
        Ok(true)
    }
}
