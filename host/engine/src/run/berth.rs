//! What a loaded run has in a fleet: its queue, and whether it gets sandboxes here.
//!
//! Invariant: a run is let go in its last commit, which also says when it next needs an owner.

use std::{sync::Arc, time::Duration};

use plane_graph::{Failure, RunId, grants::Grants, value::encode};
use plane_store::{Birth, Placement};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::{Guard, Inner, Open, Run};
use crate::{
    Engine,
    feed::Standing,
    fleet::{AtWork, MACHINE_MARK, QUEUE_LABEL, are_local, queue_for},
};

/// Not every change from work to rest makes a commit.
const LOOK_FOR_QUIET_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Berth {
    /// None until a new run has its settings.
    queue: Option<String>,
    /// Whether its nodes get sandboxes. If not, it is let go as soon as no request needs it.
    is_active: bool,
    at_work: Option<AtWork>,
    /// The child runs that have been started since it was loaded, less the answers that have come.
    open_links: u64,
    births: Vec<Birth>,
    /// As the engine's, for this run alone.
    writing: Arc<RwLock<()>>,
}

impl Berth {
    /// None outside a fleet. `queue` is that of a run which has been claimed.
    pub fn of(engine: &Engine, run: RunId, queue: Option<String>) -> Option<Box<Self>> {
        engine.fleet()?;
        let is_active = engine.is_expanding(run) || queue.as_deref().is_some_and(|queue| engine.serves(queue));
        Some(Box::new(Self { queue, is_active, ..Self::default() }))
    }
}

/// Held from a write's intent to its answer, so that no planned stop comes between them.
pub(crate) struct Writing {
    _engine: OwnedRwLockReadGuard<()>,
    _run: Option<OwnedRwLockReadGuard<()>>,
}

impl Inner {
    pub fn is_active(&self) -> bool {
        self.berth.as_ref().is_none_or(|berth| berth.is_active)
    }

    /// Whether letting go of the run takes a commit.
    pub(super) fn is_berthed(&self) -> bool {
        self.berth.as_ref().is_some_and(|berth| berth.queue.is_some() || !self.unsaved.consumed.is_empty())
    }

    pub fn count_as(&mut self, at_work: AtWork) {
        let is_at_work = !self.closed && (self.state.len == 0 || !self.schedule.is_quiet());
        if let Some(berth) = self.berth.as_mut().filter(|_| is_at_work) {
            berth.at_work = Some(at_work);
        }
    }

    pub(super) fn note_answer_from_run(&mut self) {
        if let Some(berth) = &mut self.berth {
            berth.open_links = berth.open_links.saturating_sub(1);
        }
    }

    pub(super) fn placement(&mut self, release: bool, standing: &Standing) -> Placement {
        let Some(berth) = &mut self.berth else { return Placement::default() };
        let (queue, births) = (berth.queue.clone(), std::mem::take(&mut berth.births));
        Placement { release, queue, births, standing: Some(encode(standing)) }
    }
}

impl Guard<'_> {
    /// Keeps the count of the runs at work, which those that wait are no part of.
    pub(super) fn note_work(&mut self, has_work: bool) {
        let (engine, is_unborn) = (&self.run.engine, self.state.len == 0 && !self.closed);
        match &mut self.berth {
            Some(berth) if has_work && berth.is_active => _ = berth.at_work.get_or_insert_with(|| engine.at_work()),
            Some(berth) if !is_unborn => berth.at_work = None,
            _ => {}
        }
    }

    /// Gives a new run its queue, and ties a run that gets its first local grants to this machine.
    pub(super) fn route(&mut self) {
        let (engine, inner) = (&self.run.engine, &mut **self);
        let (Some(berth), Some(fleet)) = (&mut inner.berth, engine.fleet()) else { return };
        let (machine, launch) = (&fleet.member().machine, &inner.state.launch);
        match &mut berth.queue {
            Some(queue) if queue.starts_with(MACHINE_MARK) || !are_local(&inner.settings.grants) => {}
            Some(queue) => queue.clone_from(machine),
            None => {
                let reads_export = launch.fork.as_ref().is_some_and(|fork| fork.exported);
                // A hook's run has the files of the machine that added the hook. A fork only inherits the label.
                let named = launch.labels.get(QUEUE_LABEL).filter(|it| it.starts_with(MACHINE_MARK));
                let with_files = named.filter(|_| launch.fork.is_none()).unwrap_or(machine);
                let queue =
                    if reads_export { machine } else { queue_for(&inner.settings.grants, &launch.labels, with_files) };
                berth.is_active = engine.serves(queue) && (queue == machine || engine.room() > 0);
                berth.queue = Some(queue.into());
            }
        }
    }

    /// Refuses grants of this machine's files to a run that is tied to another.
    pub fn check_machine(&self, more: &Grants) -> Result<(), Failure> {
        let tied_to =
            self.berth.as_ref().and_then(|berth| berth.queue.as_ref()).filter(|it| it.starts_with(MACHINE_MARK));
        match (tied_to, self.run.engine.fleet()) {
            (Some(queue), Some(fleet)) if *queue != fleet.member().machine && are_local(more) => {
                let failure = Failure::invalid(format!("run {} stays on another machine, {queue}", self.run.id));
                Err(failure.hint("grant it files and programs from that machine"))
            }
            _ => Ok(()),
        }
    }

    /// Chooses the queue of a child run, which stays with its parent only if it has local grants.
    pub(super) fn route_child(&mut self, run: RunId, grants: &Grants) {
        let inner = &mut **self;
        let Some(berth) = &mut inner.berth else { return };
        let (own, launch) = (berth.queue.as_deref().unwrap_or_default(), &inner.state.launch);
        let reads_export = launch.fork.as_ref().is_some_and(|fork| fork.exported);
        let queue = if reads_export { own } else { queue_for(grants, &launch.labels, own) };
        berth.births.push(Birth { run, queue: queue.into(), rounds: berth.open_links });
        berth.open_links += 1;
    }
}

impl Run {
    pub fn is_closed(&self) -> bool {
        self.inner.lock().closed
    }

    pub async fn begin_write(&self) -> Writing {
        let own = self.inner.lock().berth.as_ref().map(|berth| berth.writing.clone());
        let _run = match own {
            Some(own) => Some(own.read_owned().await),
            None => None,
        };
        Writing { _engine: self.engine.0.writing.clone().read_owned().await, _run }
    }

    /// Returns once nothing will happen until a timer fires or something comes from outside.
    pub async fn quiet(self: &Arc<Self>) {
        let mut commits = self.durability.subscribe();
        while !self.is_closed() && !self.lock().schedule.is_quiet() {
            _ = tokio::time::timeout(LOOK_FOR_QUIET_EVERY, commits.changed()).await;
        }
    }
}

impl Open {
    /// Starts no more writes, gives those under way up to `patience` to end, and lets go of the run.
    pub async fn hand_over(self, patience: Duration) -> Result<(), Failure> {
        let run = Arc::clone(&self);
        let writing = run.inner.lock().berth.as_ref().map(|berth| berth.writing.clone()).unwrap_or_default();
        // The lock is fair, so a writer that waits bars new writes just as one that holds it.
        let mut barred = Box::pin(writing.write_owned());
        let _held = tokio::time::timeout(patience, &mut barred).await;
        run.inner.lock().berth.iter_mut().for_each(|berth| berth.is_active = false);
        drop(self);
        let mut changes = run.durability.subscribe();
        let ended = changes.wait_for(|durability| durability.lost || durability.trouble.is_some()).await;
        ended.ok().and_then(|durability| durability.trouble.clone()).map_or(Ok(()), Err)
    }
}
