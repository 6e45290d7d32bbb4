//! The point at which a fork stops being a copy.
//!
//! Invariant: past it, the fork holds none of the original's consent, doubts or ties to other runs.

use std::{collections::BTreeMap, time::Duration};

use super::{Block, EntryKind, RunState};
use crate::{
    NodeId, RunId, Seq,
    effect::Verdict,
    event::{CallKind, Decision, Event},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cut {
    /// The `Forked` event. Those before it are the same in both runs.
    pub at: Seq,
    pub of: RunId,
    /// The time from the last copied event to the fork, which counts against no timeout.
    pub gap: Duration,
}

impl RunState {
    pub(super) fn cut(&mut self, event: &Event, of: RunId) {
        let gap = event.time.since(self.last_event_at);
        self.cuts.push(Cut { at: event.seq, of, gap });
        (self.started_at, self.cleared, self.restored) = (event.time, false, false);
        self.recalled.clear();
        self.forget_spending();
        self.decided
            .retain(|_, (decision, _)| matches!(decision, Decision::Answered | Decision::Rejected | Decision::Expired));
        // An effect that was under way is the original's to finish. The fork starts it afresh.
        for entry in self.nodes.iter_mut().flat_map(|node| &mut node.record) {
            if entry.verdict.is_none_or(|verdict| verdict == Verdict::Unclear) {
                (entry.attempted, entry.class) = (None, None);
            }
        }
        let nodes = &self.nodes;
        self.pending.retain(|&call, item| {
            item.deadline = item.deadline.map(|deadline| deadline.after(gap));
            let kind = nodes[item.node.0 as usize].entry(call).map(|entry| entry.kind);
            matches!(kind, Some(EntryKind::Called(CallKind::Question | CallKind::Notify)))
        });
        for id in (0..self.nodes.len() as u32).map(NodeId) {
            let node = self.node(id);
            match node.block() {
                Some(Block::Person(call)) if !self.pending.contains_key(call) => self.set_block(id, None),
                // The fork starts a child run of its own.
                Some(Block::Run(_)) if node.is_own_run() => {
                    self.nodes[id.0 as usize].record.clear();
                    self.set_block(id, None);
                }
                _ => {}
            }
        }
        let families = self.places.iter_mut().filter_map(|place| place.family.as_mut());
        families.flat_map(|family| &mut family.mailbox).for_each(|(_, sender)| *sender = None);
    }

    /// Its child runs, each with the node that now stands for it. Those that a fork has copied are the original's.
    pub fn child_runs(&self) -> BTreeMap<RunId, NodeId> {
        let cut = self.cuts.last().map_or(0, |cut| cut.at);
        let own = self.nodes.iter().filter(|node| node.record.first().is_some_and(|first| first.call > cut));
        own.filter_map(|node| Some((node.linked_run()?, self.place(node.place).holder))).collect()
    }

    /// How long the run has lain in the original's log since `node` began.
    pub fn gaps_since_start(&self, node: NodeId) -> Duration {
        let cuts = self.cuts.iter().skip(self.node(node).cuts_before.into());
        cuts.fold(Duration::ZERO, |sum, cut| sum.saturating_add(cut.gap))
    }
}
