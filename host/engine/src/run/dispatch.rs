//! Gives nodes that can run a task, as slots and throttles allow.
//!
//! Invariant: a queued node is only an id in a line. It holds no task, sandbox or value. A run
//! leaves as many slots free as it has nodes at work, and takes only a few from the last quarter of
//! the pool, so that fan-outs which wait on a slow host hold up no other run.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use plane_graph::NodeId;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Notify;

use super::{Guard, Run, relay};
use crate::pool::{Needs, Pool, Signal, Slot};

/// So many of a run's nodes may be at work however few slots are free.
const LEAST_SHARE: usize = 2;
/// Other runs free slots without saying so.
const SHARE_MAY_GROW_AFTER: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(super) struct Schedule {
    tasks: FxHashMap<NodeId, Task>,
    /// The tasks that are parked in a wait that is not over.
    parked: usize,
    /// The tasks that wait for a model without a sandbox, and so do not count against the run's share.
    aside: FxHashSet<NodeId>,
    /// A line may still hold nodes that are no longer in here.
    queued: FxHashSet<NodeId>,
    /// A line for each kind of need. Each has a task that serves it until it is empty.
    lines: Vec<Line>,
    task_ended: Arc<Notify>,
    /// A node could go on, and is left to another member of the fleet.
    deferred: bool,
}

struct Task {
    signal: Arc<Signal>,
    parked: bool,
}

struct Line {
    needs: Needs,
    nodes: VecDeque<NodeId>,
}

impl Schedule {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.queued.is_empty()
    }

    /// Whether nothing will happen until a timer fires or something comes from outside.
    pub fn is_quiet(&self) -> bool {
        self.tasks.len() == self.parked && self.queued.is_empty() && !self.deferred
    }

    pub fn has_task(&self, node: NodeId) -> bool {
        self.tasks.contains_key(&node)
    }

    /// Whether the node has a task that is not parked in a wait.
    pub fn is_at_work(&self, node: NodeId) -> bool {
        self.tasks.get(&node).is_some_and(|task| !task.parked)
    }

    pub fn set_parked(&mut self, node: NodeId, parked: bool) -> Option<&Signal> {
        let task = self.tasks.get_mut(&node)?;
        self.parked = self.parked + usize::from(parked) - usize::from(std::mem::replace(&mut task.parked, parked));
        Some(&task.signal)
    }

    pub fn kill(&mut self, node: NodeId) {
        if let Some(signal) = self.set_parked(node, false) {
            signal.kill.notify_one();
        }
    }

    pub fn kill_all(&mut self) {
        self.queued.clear();
        self.tasks.values().for_each(|task| task.signal.kill.notify_one());
    }

    pub fn forget(&mut self, node: NodeId) {
        self.set_parked(node, false);
        self.tasks.remove(&node);
        self.aside.remove(&node);
        self.queued.remove(&node);
        self.task_ended.notify_waiters();
    }

    pub fn set_aside(&mut self, node: NodeId) {
        self.aside.insert(node);
        self.task_ended.notify_waiters();
    }

    /// A node that has begun is never held back, since it may be the one to cancel the rest.
    fn is_within_share(&self, needs: &Needs, pool: &Pool) -> bool {
        needs.seat || self.tasks.len() < self.parked + self.aside.len() + pool.share().max(LEAST_SHARE)
    }

    fn line(&self, needs: &Needs) -> Option<usize> {
        self.lines.iter().position(|line| line.needs == *needs)
    }
}

impl Guard<'_> {
    pub fn park(&mut self, node: NodeId) {
        self.schedule.set_parked(node, true);
        self.touch(node);
    }

    pub fn unpark(&mut self, node: NodeId) {
        self.schedule.set_parked(node, false);
    }

    /// Has the node's task look at its situation, giving it a task first if it has none.
    pub(super) fn rouse(&mut self, id: NodeId) {
        if let Some(signal) = self.schedule.set_parked(id, false) {
            return signal.changed.notify_one();
        }
        if self.schedule.queued.contains(&id) {
            return;
        }
        if !self.is_active() {
            self.schedule.deferred = true;
            return;
        }
        let (pool, node) = (&self.run.engine.0.pool, self.state.node(id));
        let needs = Needs { gate: pool.gate(&self.state.plugin(id).name, &node.name), seat: !node.record.is_empty() };
        let line = self.schedule.line(&needs);
        let is_next = line.is_none() && self.schedule.is_within_share(&needs, pool);
        if let Some(slot) = is_next.then(|| pool.try_slot(&needs)).flatten() {
            return self.start_task(id, slot);
        }
        let line = line.unwrap_or_else(|| {
            tokio::spawn(self.run.clone().serve_line(needs.clone()));
            self.schedule.lines.push(Line { needs, nodes: VecDeque::new() });
            self.schedule.lines.len() - 1
        });
        self.schedule.queued.insert(id);
        self.schedule.lines[line].nodes.push_back(id);
    }

    fn start_task(&mut self, node: NodeId, mut slot: Slot) {
        let signal = Arc::new(Signal::for_slot(&mut slot));
        self.schedule.tasks.insert(node, Task { signal: signal.clone(), parked: false });
        relay::start(Box::pin(self.run.clone().drive(node, slot, signal)));
    }
}

impl Run {
    async fn serve_line(self: Arc<Self>, needs: Needs) {
        let (pool, task_ended) = (&self.engine.0.pool, self.inner.lock().schedule.task_ended.clone());
        loop {
            let ended = task_ended.notified();
            if !self.inner.lock().schedule.is_within_share(&needs, pool) {
                _ = tokio::time::timeout(SHARE_MAY_GROW_AFTER, ended).await;
                continue;
            }
            let slot = pool.slot(&needs).await;
            let mut run = self.lock();
            let schedule = &mut run.schedule;
            let Some(line) = schedule.line(&needs) else { return };
            let nodes = &mut schedule.lines[line].nodes;
            let next = std::iter::from_fn(|| nodes.pop_front()).find(|node| schedule.queued.remove(node));
            let is_last = nodes.is_empty();
            if let Some(node) = next {
                run.start_task(node, slot);
            }
            if is_last {
                run.schedule.lines.swap_remove(line);
                return;
            }
        }
    }
}
