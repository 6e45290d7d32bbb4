//! What a loaded run does differently as a fork.
//!
//! Invariant: the ids of the child runs that it starts or writes to follow from its latest seed, so
//! none is the original's.

use std::sync::Arc;

use plane_graph::{
    Digest, Failure, Json, NodeId, RunId, Seq,
    event::{Actor, CallKind, Decision, Event, Fork, Kind, Payload, PendingKind},
    fold::{Block, EntryKind},
};

use super::{Guard, Inner, Run};
use crate::{Log, original::Original};

impl Inner {
    pub fn seed_after(&self, cuts: usize) -> &Digest {
        self.earlier_seeds.get(cuts).unwrap_or(&self.seed)
    }
}

impl Guard<'_> {
    /// Starts an empty run with `events`, which are the first of the run `of`, and takes its nodes up.
    pub fn begin_as_copy(&mut self, events: Vec<Event>, seeds: Vec<Digest>, of: RunId, by: Actor) {
        for event in events {
            self.state.apply(&event).expect("the events have been folded once");
            if let Kind::Pinned(pin) = &event.kind {
                self.unsaved.pins.push(pin.digest);
            }
            let bytes = event.value.size();
            self.run.log.push(Arc::new(event));
            self.note_unsaved(bytes);
        }
        let (decided, seed) = (self.state.decided.clone(), Digest(rand::random()));
        self.append(None, by, Kind::Forked(of), Payload::of(&seed));
        (self.seed, self.earlier_seeds) = (seed, seeds);

        let holders = self.state.places.iter().rev().map(|place| place.holder);
        for id in holders.filter(|&id| self.state.node(id).ended.is_none()).collect::<Vec<_>>() {
            let node = self.state.node(id);
            let is_approved = |call| matches!(decided.get(call), Some((Decision::Approved, _)));
            let question = node.record.iter().rfind(|entry| entry.kind == EntryKind::Called(CallKind::Question));
            if let Some(&Block::Run(call)) = node.block() {
                // The original sent this notification, and gets its receipt.
                self.hear(id, call, &Ok(Json::null()));
            } else if let Some(&entry) = question.filter(|entry| is_approved(&entry.call)) {
                self.ask(id, entry.call, PendingKind::Approval, None, None);
            }
            self.touch(id);
        }
    }
}

impl Run {
    /// None unless this is a fork whose original can still be read.
    pub async fn original(self: &Arc<Self>) -> Result<Option<&Original>, Failure> {
        let (fork, top, cut) = {
            let run = self.lock();
            let Some(fork) = &run.state.launch.fork else { return Ok(None) };
            (fork.of.map(|of| (of, fork.exported)), run.top_run(), run.state.cuts.last().map_or(0, |cut| cut.at))
        };
        let Some((of, exported)) = fork else { return Ok(None) };
        let read = || Box::pin(Original::read(&self.engine, of, exported.then_some(top), cut));
        Ok(self.original.get_or_try_init(read).await?.as_deref())
    }

    /// The child run of a fork is a fork of the original's.
    pub(super) async fn fork_for_child(
        self: &Arc<Self>,
        id: NodeId,
        input: &Json,
    ) -> Result<Option<Box<Fork>>, Failure> {
        let original = self.original().await?;
        let state = &self.lock().state;
        let node = state.node(id);
        let ordinal = || {
            let earlier = state.places[..node.place.0 as usize].iter().map(|place| state.node(place.holder));
            earlier.filter(|other| other.is_own_run() && other.name == node.name).count()
        };
        let of = original.and_then(|original| original.child(&node.name, input, ordinal));
        Ok(state.launch.fork.as_ref().map(|fork| Box::new(Fork { of, ..Fork::clone(fork) })))
    }

    /// Whether this is a fork, and `other` is not the same fork or one of its child runs.
    pub async fn is_fork_without(self: &Arc<Self>, other: RunId) -> Result<bool, Failure> {
        let Some(top) = Some(self.lock()).filter(|run| run.state.launch.fork.is_some()).map(|run| run.top_run()) else {
            return Ok(false);
        };
        let start = Log::new(self.engine.0.store.clone(), other).page(0).await?;
        Ok(match start.first().map(|event| &event.kind) {
            _ if other == top || other == self.id => false,
            Some(Kind::Started(launch)) => launch.top.is_none_or(|(its_top, _)| its_top != top),
            // The letter that starts it may still be on its way.
            _ => {
                let run = self.lock();
                !run.state.nodes.iter().any(|node| node.is_own_run() && run.child_run(node.step) == other)
            }
        })
    }
}

impl Guard<'_> {
    /// The id that the run had, and its seed, when the event at `seq` was recorded.
    pub fn identity_at(&self, seq: Seq) -> (RunId, &Digest) {
        let cuts = self.state.cuts.partition_point(|cut| cut.at < seq);
        (self.state.cuts.get(cuts).map_or(self.run.id, |cut| cut.of), self.seed_after(cuts))
    }
}
