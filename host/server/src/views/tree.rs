//! Folds a run's tree of nodes into a screenful or two.
//!
//! Invariant: every node is shown or counted, once. The lines are bounded however wide or deep the
//! run is, and go first to what has failed or is under way.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use plane_engine::Outline;
use plane_graph::{Failure, NodeId, fold::NodeStatus, outline::Shape};
use serde::{Deserialize, Serialize};

use super::brief::{Brief, interest};

/// No more nodes are opened once there are this many lines.
const ENOUGH_LINES: usize = 60;
/// More siblings than this are grouped by type and status.
const MOST_SIBLINGS: usize = 16;
const SHOWN_OF_A_GROUP: usize = 3;
const DEEPEST: usize = 8;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Branch {
    pub depth: usize,
    pub twig: Twig,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Twig {
    /// `beneath` counts its descendants, if they are not shown.
    Node { node: Box<Brief>, beneath: u64 },
    /// Siblings that are not shown. They have the same type and status, if one is given.
    More { count: u64, like: Option<(String, NodeStatus)>, beneath: u64 },
    /// Descendants that are left out on the way down to the next line.
    Skipped { count: u64, levels: u64 },
}

enum Item {
    Node(NodeId),
    Other(Twig),
}

/// Siblings of one type and status.
#[derive(Clone, Default)]
struct Group {
    shown: Vec<NodeId>,
    count: u64,
    beneath: u64,
}

struct Planner<'a> {
    shape: &'a Shape,
    beneath: Vec<u32>,
    /// The greatest interest of each node and its descendants.
    interest: Vec<u8>,
}

pub(crate) async fn of(outline: &Outline) -> Result<Vec<Branch>, Failure> {
    let planner = Planner::new(&outline.shape);
    let mut opened = planner.open();
    let mut lines = Vec::new();
    let mut stack: Vec<_> = opened.remove(&None).into_iter().flatten().rev().map(|item| (0, item)).collect();
    while let Some((depth, item)) = stack.pop() {
        let twig = match item {
            Item::Other(twig) => twig,
            Item::Node(id) => {
                let items = opened.remove(&Some(id));
                let beneath = if items.is_some() { 0 } else { planner.beneath[id.0 as usize].into() };
                stack.extend(items.into_iter().flatten().rev().map(|item| (depth + 1, item)));
                Twig::Node { node: Brief::of(outline, id, &outline.detail(id).await?).await?.into(), beneath }
            }
        };
        lines.push(Branch { depth, twig });
    }
    Ok(lines)
}

impl<'a> Planner<'a> {
    fn new(shape: &'a Shape) -> Self {
        let mut beneath = vec![0; shape.count()];
        let mut interest: Vec<u8> = shape.ids().map(|id| interest(shape.status(id))).collect();
        for id in shape.ids().rev() {
            if let Some(NodeId(parent)) = shape.parent(id) {
                let (id, parent) = (id.0 as usize, parent as usize);
                beneath[parent] += beneath[id] + 1;
                interest[parent] = interest[parent].max(interest[id]);
            }
        }
        Self { shape, beneath, interest }
    }

    /// The lines under each node that is opened.
    fn open(&self) -> HashMap<Option<NodeId>, Vec<Item>> {
        let (mut opened, mut lines) = (HashMap::new(), 0);
        let mut wanted = BinaryHeap::from([(u8::MAX, Reverse((0, None)))]);
        while let Some((_, Reverse((depth, parent)))) = wanted.pop().filter(|_| lines < ENOUGH_LINES) {
            let items = match parent {
                Some(parent) if depth >= DEEPEST => self.skip_down(parent),
                _ => self.fold(self.shape.children(parent)),
            };
            lines += items.len();
            wanted.extend(items.iter().filter_map(|item| match *item {
                Item::Node(id) if self.beneath[id.0 as usize] > 0 => {
                    Some((self.interest[id.0 as usize], Reverse((depth + 1, Some(id)))))
                }
                _ => None,
            }));
            opened.insert(parent, items);
        }
        opened
    }

    fn fold(&self, siblings: &[NodeId]) -> Vec<Item> {
        if siblings.len() <= MOST_SIBLINGS {
            return siblings.iter().copied().map(Item::Node).collect();
        }
        let rank = |id: &NodeId| (Reverse(self.interest[id.0 as usize]), *id);
        let mut groups = vec![Group::default(); self.shape.sorts().len()];
        for &id in siblings {
            let group = &mut groups[self.shape.sort(id)];
            group.count += 1;
            group.beneath += u64::from(self.beneath[id.0 as usize]);
            if group.shown.get(SHOWN_OF_A_GROUP - 1).is_none_or(|last| rank(&id) < rank(last)) {
                group.shown.push(id);
                group.shown.sort_by_key(rank);
                group.shown.truncate(SHOWN_OF_A_GROUP);
            }
        }
        groups.retain(|group| group.count > 0);
        groups.sort_by_key(|group| rank(&group.shown[0]));
        let others = groups.split_off(groups.len().min(MOST_SIBLINGS));
        groups.sort_by_key(|group| group.shown[0]);

        let more = |count, like, beneath| (count > 0).then_some(Item::Other(Twig::More { count, like, beneath }));
        let mut items = Vec::new();
        for Group { shown, count, beneath } in groups {
            let beneath = beneath - shown.iter().map(|id| u64::from(self.beneath[id.0 as usize])).sum::<u64>();
            let like = (self.shape.name(shown[0]).into(), self.shape.status(shown[0]));
            items.extend(shown.iter().copied().map(Item::Node));
            items.extend(more(count - shown.len() as u64, Some(like), beneath));
        }
        items.extend(more(others.iter().map(|it| it.count).sum(), None, others.iter().map(|it| it.beneath).sum()));
        items
    }

    /// Goes straight to the end of the most interesting line of descent.
    fn skip_down(&self, top: NodeId) -> Vec<Item> {
        let weight = |id: &&NodeId| (self.interest[id.0 as usize], self.beneath[id.0 as usize]);
        let descent =
            std::iter::successors(Some(top), |&id| self.shape.children(Some(id)).iter().max_by_key(weight).copied());
        let (steps, last) = (0..).zip(descent).last().unwrap_or((1, top));
        let count = u64::from(self.beneath[top.0 as usize]) - 1;
        let skipped = (count > 0).then_some(Item::Other(Twig::Skipped { count, levels: steps - 1 }));
        skipped.into_iter().chain([Item::Node(last)]).collect()
    }
}
