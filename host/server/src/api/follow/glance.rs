//! Tells a watcher how the run stands, and what waits for a person.
//!
//! Invariant: looking takes a small share of the time however large the run, and none while nothing
//! happens.

use std::{collections::BTreeMap, time::Duration};

use plane_engine::{PendingId, Watched};
use plane_graph::{
    Failure, NodeId, RunId,
    call::Progress,
    event::{CallKind, Event, Kind},
    fold::{RunState, RunStatus},
};
use plane_store::RunQuery;
use tokio::{sync::watch, time::Instant};

use super::{Frame, Report};
use crate::{
    Runtime,
    views::{PendingItem, pending_of, tree_of},
};

const BETWEEN_TREES: Duration = Duration::from_millis(25);
const BETWEEN_TALLIES: Duration = Duration::from_secs(5);
/// The pause after a look, as a multiple of the time that it took.
const REST: u32 = 20;
const MOST_PENDING: usize = 8;
const MOST_PROGRESS: usize = 4;

pub(super) struct Glancer<'a> {
    runtime: &'a Runtime,
    tree: bool,
    progress: BTreeMap<NodeId, Progress>,
    /// Present once the run has a child run.
    child_commits: Option<watch::Receiver<()>>,
    /// Whether there is news for a frame, and for the list of pending items.
    moved: bool,
    asked: bool,
    next_frame: Instant,
    rested: Instant,
    /// None at first, as a client that comes back may hold items that are no longer pending.
    told: Option<(Vec<PendingId>, u64)>,
    /// Whether a child run waits, with an item for a person.
    pub child_needs_person: bool,
}

impl<'a> Glancer<'a> {
    pub fn new(runtime: &'a Runtime, watched: &Watched, tree: bool) -> Self {
        let has_child_runs = watched.read(|state| state.nodes.iter().any(|node| node.is_own_run()));
        Self {
            runtime,
            tree,
            progress: BTreeMap::new(),
            child_commits: has_child_runs.then(|| runtime.child_commits.subscribe()),
            moved: true,
            asked: watched.reached() > 0,
            next_frame: Instant::now() + if tree { BETWEEN_TREES } else { BETWEEN_TALLIES },
            rested: Instant::now(),
            told: None,
            child_needs_person: false,
        }
    }

    pub fn note(&mut self, event: &Event) {
        self.moved = true;
        let links = matches!(event.kind, Kind::Called(CallKind::Link(_)));
        if links {
            self.child_commits.get_or_insert_with(|| self.runtime.child_commits.subscribe());
        }
        let has_items = self.told.as_ref().is_some_and(|&(_, count)| count > 0);
        self.asked |= links || has_items || matches!(event.kind, Kind::Asked { .. });
    }

    pub fn note_progress(&mut self, node: NodeId, progress: Progress) {
        self.moved = true;
        if self.progress.len() < MOST_PROGRESS || self.progress.contains_key(&node) {
            self.progress.insert(node, progress);
        }
    }

    /// Waits until it is time to look. Safe to cancel.
    pub async fn due(&mut self) {
        loop {
            let (asked, moved) = (self.asked, self.moved);
            let time = if asked { self.rested } else { self.rested.max(self.next_frame) };
            if (asked || moved) && time <= Instant::now() {
                return;
            }
            tokio::select! {
                () = tokio::time::sleep_until(time), if asked || moved => return,
                Some(()) = async { self.child_commits.as_mut()?.changed().await.ok() }, if !asked => self.asked = true,
                else => std::future::pending().await,
            }
        }
    }

    pub async fn look_last(&mut self, watched: &Watched, reports: &mut Vec<Report>) -> Result<(), Failure> {
        (self.moved, self.next_frame) = (true, Instant::now());
        self.asked |= self.child_commits.is_some();
        self.look(watched, reports).await
    }

    pub async fn look(&mut self, watched: &Watched, reports: &mut Vec<Report>) -> Result<(), Failure> {
        let (began, status) = (Instant::now(), watched.status());
        let asked = std::mem::take(&mut self.asked);
        let mut frame =
            (self.moved && began >= self.next_frame).then(|| watched.read(|state| self.frame(state, status)));
        let (mut oldest, mut count) = (Vec::new(), watched.read(|state| state.pending.len() as u64));
        let draws = self.tree && frame.is_some();
        if draws || (asked && count > 0) {
            let outline = watched.outline().await?;
            count = outline.facts.summary.pending;
            if let Some(frame) = frame.as_mut().filter(|_| draws) {
                frame.tree = tree_of(&outline).await?;
            }
            if asked {
                oldest = pending_of(&outline, MOST_PENDING).await?;
            }
        }
        reports.extend(frame.map(Report::Frame));
        if asked {
            count += self.add_childrens(watched.log().run(), &mut oldest).await?;
            let now = Some((oldest.iter().map(|item| item.id).collect(), count));
            if self.told != now {
                self.told = now;
                reports.push(Report::Pending { oldest, count });
            }
        }
        self.rested = Instant::now() + began.elapsed() * REST;
        Ok(())
    }

    fn frame(&mut self, state: &RunState, status: RunStatus) -> Frame {
        self.moved = false;
        self.next_frame = Instant::now() + if self.tree { BETWEEN_TREES } else { BETWEEN_TALLIES };
        self.progress.retain(|&node, _| state.get(node).is_none_or(|node| node.ended.is_none()));
        Frame {
            status,
            nodes: state.nodes.len() as u64,
            ended: state.nodes.iter().filter(|node| node.ended.is_some()).count() as u64,
            took_micros: state.last_event_at.0.saturating_sub(state.started_at.0),
            tree: Vec::new(),
            progress: self.progress.clone().into_iter().collect(),
        }
    }

    /// Adds the items of child runs, as far as there is room, and gives how many they have.
    async fn add_childrens(&mut self, run: RunId, oldest: &mut Vec<PendingItem>) -> Result<u64, Failure> {
        let Some(commits) = &mut self.child_commits else { return Ok(0) };
        commits.mark_unchanged();
        let (engine, mut count) = (&self.runtime.engine, 0);
        let query = RunQuery { only_pending: true, include_cleared: true, ..RunQuery::default() };
        self.child_needs_person = false;
        for row in engine.store().runs(&query).await?.iter().rev() {
            let Some(parent) = row.summary.parent else { continue };
            if parent == run || self.runtime.ancestry(parent).await?.contains(&run) {
                count += row.summary.pending;
                self.child_needs_person |= row.summary.status == RunStatus::Waiting;
                if oldest.len() < MOST_PENDING {
                    oldest.extend(pending_of(&engine.outline(row.id, true).await?, MOST_PENDING - oldest.len()).await?);
                }
            }
        }
        Ok(count)
    }
}
