//! Retries: new nodes that inherit a failed node's record and run live from there.
//!
//! Invariant: the inherited part reaches through the last thing that cannot be done twice, so no
//! retry repeats a write that succeeded or asks a question again, unless a person says so.

use plane_graph::{
    NodeId, Seq, Time,
    effect::Verdict,
    event::{Actor, Birth, CallKind, Decision, Origin, Payload},
    fold::{Entry, EntryKind, NodeStatus, RunState},
};

use super::Guard;

pub(crate) struct RetryPlan {
    pub of: NodeId,
    pub not_before: Option<Time>,
    pub attempt: u32,
    /// A call at which its node goes live, in place of the usual point.
    pub from: Option<Seq>,
}

impl RetryPlan {
    pub fn of(node: NodeId) -> Self {
        Self { of: node, not_before: None, attempt: 1, from: None }
    }

    /// The nodes that would be retried, parents first, each with the call at which it goes live.
    pub fn nodes(&self, state: &RunState) -> Vec<(NodeId, Seq)> {
        let mut nodes = Vec::new();
        let mut line = vec![self.of];
        while let Some(node) = line.pop() {
            let chosen = self.from.filter(|&from| state.node(node).entry(from).is_some());
            // What came before the node's own step belongs to a predecessor in its place, and stands.
            let live_from = chosen.unwrap_or_else(|| live_from(state, node)).max(state.node(node).step + 1);
            nodes.push((node, live_from));
            line.extend(state.children(node).rev().filter(|&child| {
                let place = state.place_of(child);
                state.node(place.first).step < live_from
                    && place.handled_at.is_none_or(|call| call >= live_from)
                    && matches!(state.node(child).status, NodeStatus::Failed | NodeStatus::Cancelled)
            }));
        }
        nodes
    }
}

/// The point in a failed node's record from which its retry runs live.
fn live_from(state: &RunState, node: NodeId) -> Seq {
    let record = &state.node(node).record;
    let cannot_be_redone = |entry: &Entry| {
        entry.is_write()
            || entry.irrevocable
            || (entry.answered.is_none() && state.decided.contains_key(&entry.call))
            || matches!(entry.kind, EntryKind::Spawn(_) | EntryKind::Called(CallKind::Respond(_) | CallKind::Notify))
    };
    let Some(index) = record.iter().rposition(cannot_be_redone) else { return 0 };
    let last = &record[index];
    let was_refused = |call| state.heard.get(&call).is_some_and(|&(_, received)| !received);
    match last.verdict {
        // A person has said that it was not applied, after its node had ended.
        None if matches!(state.decided.get(&last.call), Some((Decision::Fail, _))) => last.call,
        Some(Verdict::NotApplied) => last.call,
        // A notification that was handed back after its sender had been cancelled.
        None if last.kind == EntryKind::Called(CallKind::Notify) && was_refused(last.call) => last.call,
        // The rest of a response cannot be fetched again without its request.
        Some(Verdict::Applied) if last.is_write() => {
            let following = record[index + 1..].iter().take_while(|it| it.kind != EntryKind::Called(CallKind::Effect));
            let is_more = |entry: &&Entry| {
                entry.kind == EntryKind::Called(CallKind::Continuation) && entry.verdict == Some(Verdict::Applied)
            };
            following.filter(is_more).last().unwrap_or(last).call + 1
        }
        _ => last.call + 1,
    }
}

impl Guard<'_> {
    /// Retries a node, and with it the descendants whose failure it does not inherit. Each takes
    /// the latest build of its plugin, unless a policy retries it: an upgrade may have passed it by.
    pub fn retry(&mut self, plan: &RetryPlan, by: Actor) {
        let first_touched = self.changed.len();
        for (of, live_from) in plan.nodes(&self.state) {
            let attempt = if of == plan.of { plan.attempt } else { 1 };
            let failed = self.state.node(of);
            let latest = self.state.plugin_named(&self.state.plugin(of).name).filter(|_| plan.attempt == 1);
            let birth = Birth {
                origin: Origin::Retry { of, live_from, not_before: plan.not_before, attempt },
                plugin: latest.unwrap_or(failed.plugin),
                name: failed.name.clone(),
                causes: Box::default(),
                narrows: false,
                options: None,
            };
            self.spawn(birth, by.clone(), Payload::None);
        }
        // They are taken from the end, and should run in their first order.
        self.changed[first_touched..].reverse();
    }
}
