//! The types, statuses, parents and causes of all of a run's nodes, as flat columns.
//!
//! Invariant: every index in a shape is in range, and each parent is an earlier node, even
//! if it was read from damaged bytes.

use std::collections::HashMap;

use bytes::Bytes;
use smol_str::SmolStr;

use crate::{
    NodeId,
    fold::{NodeStatus, RunState},
};

const STATUSES: [NodeStatus; 7] = {
    use NodeStatus::{Cancelled, Continued, Done, Failed, Queued, Running, Waiting};
    [Queued, Running, Waiting, Done, Continued, Failed, Cancelled]
};

#[derive(Debug, Default, PartialEq)]
pub struct Shape {
    /// Each pair of a node type and a status that occurs.
    sorts: Vec<(SmolStr, NodeStatus)>,
    sort: Vec<u32>,
    /// One more than the parent's id, or 0.
    parent: Vec<u32>,
    /// Positions in `lists`.
    causes: Vec<u32>,
    /// The first is that of [`Self::grounds`].
    lists: Lists,
    /// By `parent`.
    children: Lists,
}

#[derive(Debug, Default, PartialEq)]
struct Lists {
    ends: Vec<u32>,
    nodes: Vec<NodeId>,
}

impl Lists {
    fn get(&self, list: usize) -> &[NodeId] {
        let start = list.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.nodes[start as usize..self.ends[list] as usize]
    }

    fn push(&mut self, nodes: &[NodeId]) -> u32 {
        self.nodes.extend_from_slice(nodes);
        self.ends.push(self.nodes.len() as u32);
        self.ends.len() as u32 - 1
    }

    fn by_parent(parents: &[u32]) -> Self {
        let mut ends = vec![0; parents.len() + 1];
        parents.iter().for_each(|&parent| ends[parent as usize] += 1);
        let mut start = 0;
        ends.iter_mut().for_each(|count| start += std::mem::replace(count, start));
        let mut nodes = vec![NodeId::ROOT; parents.len()];
        for (id, &parent) in (0..).zip(parents) {
            nodes[ends[parent as usize] as usize] = NodeId(id);
            ends[parent as usize] += 1;
        }
        Self { ends, nodes }
    }
}

impl Shape {
    pub fn of(state: &RunState) -> Self {
        let mut shape = Self::default();
        shape.lists.push(state.root().and_then(|root| state.node(root).informed_by.as_deref()).unwrap_or_default());
        let (mut sorts, mut shared, mut previous) = (HashMap::new(), HashMap::new(), None);
        for node in &state.nodes {
            let sort = match previous {
                Some((name, status, sort)) if (name, status) == (&node.name, node.status) => sort,
                _ => *sorts.entry((&node.name, node.status as u8)).or_insert_with(|| {
                    shape.sorts.push((node.name.clone(), node.status));
                    shape.sorts.len() as u32 - 1
                }),
            };
            previous = Some((&node.name, node.status, sort));
            shape.sort.push(sort);
            shape.parent.push(node.parent.map_or(0, |parent| parent.0 + 1));
            shape.causes.push(match node.causes.len() {
                0 | 1 => shape.lists.push(&node.causes),
                _ => *shared.entry(node.causes.as_ptr()).or_insert_with(|| shape.lists.push(&node.causes)),
            });
        }
        shape.children = Lists::by_parent(&shape.parent);
        shape
    }

    pub fn count(&self) -> usize {
        self.sort.len()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.count() as u32).map(NodeId)
    }

    /// Each pair of a node type and a status that occurs.
    pub fn sorts(&self) -> &[(SmolStr, NodeStatus)] {
        &self.sorts
    }

    /// A position in [`Self::sorts`].
    pub fn sort(&self, node: NodeId) -> usize {
        self.sort[node.0 as usize] as usize
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.sorts[self.sort(node)].0
    }

    pub fn status(&self, node: NodeId) -> NodeStatus {
        self.sorts[self.sort(node)].1
    }

    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.parent[node.0 as usize].checked_sub(1).map(NodeId)
    }

    /// Oldest first. Retries and successors stand beside the nodes that they follow.
    pub fn children(&self, parent: Option<NodeId>) -> &[NodeId] {
        self.children.get(parent.map_or(0, |parent| parent.0 as usize + 1))
    }

    /// Nodes that share several causes get the very same slice.
    pub fn causes(&self, node: NodeId) -> &[NodeId] {
        self.lists.get(self.causes[node.0 as usize] as usize)
    }

    /// The nodes whose outcomes the run's own outcome rests on.
    pub fn grounds(&self) -> &[NodeId] {
        self.lists.get(0)
    }

    pub(super) fn encode(&self) -> Bytes {
        let mut bytes = Vec::new();
        put(&mut bytes, self.sorts.iter().map(|(_, status)| *status as u32));
        for (name, _) in &self.sorts {
            put(&mut bytes, name.bytes().map(u32::from));
        }
        for column in [&self.sort, &self.parent, &self.causes, &self.lists.ends] {
            put(&mut bytes, column.iter().copied());
        }
        put(&mut bytes, self.lists.nodes.iter().map(|node| node.0));
        bytes.into()
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut column = || take(&mut bytes);
        let sorts = column()?.into_iter().map(|status| {
            let name = String::from_utf8(column()?.into_iter().map(|byte| byte as u8).collect()).ok()?;
            Some((name.into(), *STATUSES.get(status as usize)?))
        });
        let sorts = sorts.collect::<Option<Vec<_>>>()?;
        let (sort, parent, causes, ends) = (column()?, column()?, column()?, column()?);
        let lists = Lists { ends, nodes: column()?.into_iter().map(NodeId).collect() };
        let count = sort.len();
        let is_sound = [parent.len(), causes.len()] == [count; 2]
            && sort.iter().all(|&sort| (sort as usize) < sorts.len())
            && (0..).zip(&parent).all(|(id, &parent)| parent <= id)
            && causes.iter().all(|&list| (list as usize) < lists.ends.len())
            && lists.ends.is_sorted()
            && lists.ends.last() == Some(&(lists.nodes.len() as u32))
            && lists.nodes.iter().all(|node| (node.0 as usize) < count);
        is_sound.then(|| Self { sorts, sort, children: Lists::by_parent(&parent), parent, causes, lists })
    }
}

/// Writes each number as its difference from the one before, which mostly takes one byte.
fn put(bytes: &mut Vec<u8>, column: impl ExactSizeIterator<Item = u32>) {
    bytes.extend((column.len() as u32).to_le_bytes());
    let mut before = 0;
    for number in column {
        match i8::try_from(number.wrapping_sub(before).cast_signed()) {
            Ok(step) if step != i8::MIN => bytes.push(step.cast_unsigned()),
            _ => bytes.extend([i8::MIN.cast_unsigned()].into_iter().chain(number.to_le_bytes())),
        }
        before = number;
    }
}

fn take(bytes: &mut &[u8]) -> Option<Vec<u32>> {
    let whole = |bytes: &mut &[u8]| Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
    let len = whole(bytes)? as usize;
    let (mut column, mut number) = (Vec::with_capacity(len.min(bytes.len())), 0u32);
    for _ in 0..len {
        number = match bytes.split_off_first()?.cast_signed() {
            i8::MIN => whole(bytes)?,
            step => number.wrapping_add_signed(step.into()),
        };
        column.push(number);
    }
    Some(column)
}
