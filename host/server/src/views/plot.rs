//! Chooses the nodes that a story tells of.
//!
//! Invariant: they are a screenful however large the run: the nodes nearest to the subject, and the
//! nearest failures behind it, however far back those are. The rest are counted.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
};

use plane_graph::{NodeId, fold::NodeStatus, outline::Shape};
use serde::{Deserialize, Serialize};

use super::brief::interest;

const MOST_NEAR: usize = 8;
const MOST_FAILURES: usize = 2;
/// Of one node's causes or children, unless there are few enough to tell them all.
pub(super) const MOST_OF_A_LIST: usize = 3;

/// A failure, and the nodes in the story that follow from it.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TurningPoint {
    pub failed: NodeId,
    pub consequences: Vec<NodeId>,
}

pub(super) struct Plot {
    /// The subject among them.
    pub told: BTreeSet<NodeId>,
    pub untold: u64,
    pub turning_points: Vec<TurningPoint>,
}

impl Plot {
    pub fn of(shape: &Shape, subject: NodeId) -> Self {
        let past = Past(shape);
        let (mut told, count) = past.failures_behind((subject, true));
        told.extend(past.nearest((subject, true), MOST_NEAR));
        Self { untold: count - told.len() as u64, turning_points: past.turning_points(&told), told }
    }
}

/// The `most` nearest nodes that led to the start of `node`, oldest first.
pub(super) fn before(shape: &Shape, node: NodeId, most: usize) -> impl Iterator<Item = NodeId> + use<> {
    Past(shape).nearest((node, false), most).into_iter().filter(move |&id| id != node)
}

struct Past<'a>(&'a Shape);

/// A node, and whether its outcome matters, or only that it was started. A parent that is a cause
/// had no outcome yet, so its other children explain nothing.
type Thread = (NodeId, bool);

impl Past<'_> {
    /// The lists of nodes that lie directly behind one.
    fn behind(&self, (id, with_outcome): Thread) -> [&[NodeId]; 2] {
        [self.0.causes(id), if with_outcome { self.0.children(Some(id)) } else { &[] }]
    }

    fn thread(&self, from: NodeId, to: NodeId) -> Thread {
        (to, self.0.parent(from) != Some(to))
    }

    fn nearest(&self, subject: Thread, most: usize) -> BTreeSet<NodeId> {
        let (mut found, mut queue) = (BTreeSet::from([subject.0]), VecDeque::from([subject]));
        while let Some(thread) = queue.pop_front().filter(|_| found.len() <= most) {
            for list in self.behind(thread) {
                for id in notable(self.0, list, if list.len() <= MOST_NEAR { MOST_NEAR } else { MOST_OF_A_LIST }) {
                    if found.len() <= most && found.insert(id) {
                        queue.push_back(self.thread(thread.0, id));
                    }
                }
            }
        }
        found
    }

    /// The failures worth telling, each with the first node that it led to, and the count of
    /// the subject and all nodes behind it.
    fn failures_behind(&self, subject: Thread) -> (BTreeSet<NodeId>, u64) {
        let mut reached = vec![None; self.0.count()];
        reached[subject.0.0 as usize] = Some(subject.1);
        let (mut queue, mut lists, mut failures) = (VecDeque::from([subject]), HashSet::new(), Vec::new());
        while let Some(thread) = queue.pop_front() {
            for list in self.behind(thread) {
                if list.len() > 1 && !lists.insert(list.as_ptr()) {
                    continue;
                }
                for (id, with_outcome) in list.iter().map(|&id| self.thread(thread.0, id)) {
                    if reached[id.0 as usize] < Some(with_outcome) {
                        reached[id.0 as usize] = Some(with_outcome);
                        queue.push_back((id, with_outcome));
                        if with_outcome && failures.len() < MOST_FAILURES && self.is_source_of_failure(id) {
                            failures.push(id);
                        }
                    }
                }
            }
        }
        let all_reached = || (0..).map(NodeId).zip(&reached).filter_map(|(id, reached)| reached.map(|_| id));
        let consequences = failures.iter().filter_map(|&failed| self.first_consequence(failed, all_reached()));
        (consequences.chain(failures.iter().copied()).collect(), all_reached().count() as u64)
    }

    fn has_failed(&self, id: NodeId) -> bool {
        self.0.status(id) == NodeStatus::Failed
    }

    /// Whether it failed, and not merely in passing on the failure of its last child.
    fn is_source_of_failure(&self, id: NodeId) -> bool {
        self.has_failed(id) && !self.0.children(Some(id)).last().is_some_and(|&child| self.has_failed(child))
    }

    /// The first of `nodes` that the outcome of `cause` led to.
    fn first_consequence(&self, cause: NodeId, mut nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
        let mut searched = HashSet::new();
        nodes.find(|&id| {
            let causes = self.0.causes(id);
            self.0.parent(id) != Some(cause)
                && (causes.len() < 2 || searched.insert(causes.as_ptr()))
                && causes.contains(&cause)
        })
    }

    fn turning_points(&self, told: &BTreeSet<NodeId>) -> Vec<TurningPoint> {
        let mut follows_from = BTreeMap::new();
        let mut points = BTreeMap::<_, Vec<_>>::new();
        for &id in told {
            let causes = || self.0.causes(id).iter().copied().filter(|&cause| Some(cause) != self.0.parent(id));
            let failed = causes().rfind(|&cause| self.has_failed(cause) && told.contains(&cause));
            let inherited = || follows_from.iter().find(|(node, _)| causes().any(|it| it == **node)).map(|(_, &it)| it);
            if let Some(failed) = failed.or_else(inherited) {
                follows_from.insert(id, failed);
                points.entry(failed).or_default().push(id);
            }
        }
        points.into_iter().map(|(failed, consequences)| TurningPoint { failed, consequences }).collect()
    }
}

/// The most interesting of `nodes` and, among equals, the latest.
pub(super) fn notable(shape: &Shape, nodes: &[NodeId], most: usize) -> Vec<NodeId> {
    let rank = |&id: &NodeId| Reverse((interest(shape.status(id)), id));
    let mut best = Vec::with_capacity(most + 1);
    for id in nodes.iter().rev() {
        if best.get(most - 1).is_none_or(|last| rank(id) < rank(last)) {
            best.push(*id);
            best.sort_by_key(rank);
            best.truncate(most);
        }
    }
    best
}
