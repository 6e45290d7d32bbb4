//! Waits for several children.
//!
//! Invariant: the host reports each child's end once, to whoever asks first, so an end that one
//! [`Watch`] hears on behalf of another is kept for it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    marker::PhantomData,
};

use serde::de::DeserializeOwned;

use crate::{
    Child, Failure, NodeId, Result,
    bindings::graph,
    child::{outcome, parse},
};

/// Every result, in the order of `children`. The first failure cancels the rest and is returned.
pub fn all<T: DeserializeOwned>(children: impl IntoIterator<Item = Child<T>>) -> Result<Vec<T>> {
    let ids = ids(children);
    let results: BTreeMap<u32, String> = successes(&ids, ids.len())?.into_iter().collect();
    ids.iter().map(|id| parse(&results[id])).collect()
}

/// Lets every child finish, and gives each one's result or failure in the order of `children`.
pub fn all_settled<T: DeserializeOwned>(children: impl IntoIterator<Item = Child<T>>) -> Result<Vec<Result<T>>> {
    ids(children).into_iter().map(|id| Ok(outcome(NodeId(id))?.and_then(|json| parse(&json)))).collect()
}

/// The first result. It cancels the rest, and fails only if every child does.
pub fn race<T: DeserializeOwned>(children: impl IntoIterator<Item = Child<T>>) -> Result<T> {
    Ok(quorum(1, children)?.remove(0))
}

/// The first `need` results, in the order of their ending. It cancels the rest, and fails with the
/// first failure as soon as too few children are left.
pub fn quorum<T: DeserializeOwned>(need: usize, children: impl IntoIterator<Item = Child<T>>) -> Result<Vec<T>> {
    successes(&ids(children), need)?.iter().map(|(_, json)| parse(json)).collect()
}

fn ids<T>(children: impl IntoIterator<Item = Child<T>>) -> Vec<u32> {
    children.into_iter().map(|child| child.id().0).collect()
}

fn successes(ids: &[u32], need: usize) -> Result<Vec<(u32, String)>> {
    if need > ids.len() {
        return Err(Failure::invalid(format!("{need} of {} children cannot succeed", ids.len())));
    }
    let (mut results, mut first_failure) = (Vec::new(), None);
    for ended in graph::join(ids, need as u32).map_err(Failure::lift)? {
        match ended.outcome {
            Ok(json) => results.push((ended.node, json)),
            Err(failure) => first_failure = first_failure.or(Some(failure)),
        }
    }
    results.truncate(need);
    match first_failure {
        Some(failure) if results.len() < need => Err(Failure::lift(failure)),
        _ => Ok(results),
    }
}

/// Gives each child's position among `children` and its outcome, as soon as it ends.
pub fn as_finished<T>(children: impl IntoIterator<Item = Child<T>>) -> AsFinished<T> {
    let mut finishing = AsFinished { watch: Watch::new(), count: 0, output: PhantomData };
    children.into_iter().for_each(|child| finishing.push(child));
    finishing
}

/// See [`as_finished`]. If the caller is cancelled, the next item holds that failure and is the last.
pub struct AsFinished<T> {
    watch: Watch<usize>,
    count: usize,
    output: PhantomData<fn() -> T>,
}

impl<T> AsFinished<T> {
    /// Adds a child, at the next position.
    pub fn push(&mut self, child: Child<T>) {
        self.watch.add(child.id(), self.count);
        self.count += 1;
    }

    /// Cancels the children that have not been taken.
    pub fn cancel_rest(self) -> Result {
        self.watch.cancel_rest()
    }
}

impl<T: DeserializeOwned> Iterator for AsFinished<T> {
    type Item = (usize, Result<T>);

    fn next(&mut self) -> Option<Self::Item> {
        match self.watch.next() {
            Ok(ended) => ended.map(|(_, position, outcome)| (position, outcome.and_then(|json| parse(&json)))),
            Err(failure) => std::mem::take(&mut self.watch.members).pop_first().map(|(_, at)| (at, Err(failure))),
        }
    }
}

/// The ends that some watch heard and that were not its own, in order.
struct Overheard {
    order: Vec<NodeId>,
    turn: BTreeMap<NodeId, usize>,
}

thread_local! {
    static OVERHEARD: RefCell<Overheard> = const { RefCell::new(Overheard { order: Vec::new(), turn: BTreeMap::new() }) };
}

/// A set of children, each with a tag, that are taken as they end.
pub(crate) struct Watch<Tag> {
    members: BTreeMap<NodeId, Tag>,
    /// Members whose end was overheard, by turn.
    ended: BTreeSet<(usize, NodeId)>,
    /// How much of [`Overheard::order`] has been looked through.
    caught_up: usize,
}

impl<Tag> Watch<Tag> {
    pub fn new() -> Self {
        let caught_up = OVERHEARD.with_borrow(|overheard| overheard.order.len());
        Self { members: BTreeMap::new(), ended: BTreeSet::new(), caught_up }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn add(&mut self, child: NodeId, tag: Tag) {
        self.members.insert(child, tag);
        self.ended.extend(OVERHEARD.with_borrow(|overheard| overheard.turn.get(&child).map(|&turn| (turn, child))));
    }

    pub fn next(&mut self) -> Result<Option<(NodeId, Tag, Result<String>)>> {
        let Some(child) = self.next_ended()? else { return Ok(None) };
        let outcome = outcome(child)?;
        Ok(self.members.remove(&child).map(|tag| (child, tag, outcome)))
    }

    fn next_ended(&mut self) -> Result<Option<NodeId>> {
        let Some(&first) = self.members.keys().next() else { return Ok(None) };
        OVERHEARD.with_borrow_mut(|overheard| {
            let news = overheard.order.iter().copied().enumerate().skip(self.caught_up);
            self.ended.extend(news.filter(|(_, child)| self.members.contains_key(child)));
            self.caught_up = overheard.order.len();
            if let Some((_, child)) = self.ended.pop_first() {
                return Ok(Some(child));
            }
            while let Some(child) = graph::next_ended().map_err(Failure::lift)?.map(NodeId) {
                if self.members.contains_key(&child) {
                    return Ok(Some(child));
                }
                overheard.turn.insert(child, overheard.order.len());
                overheard.order.push(child);
            }
            // The rest were reported before a `next` brought them here.
            Ok(Some(first))
        })
    }

    /// A join, unlike a bare cancellation, also takes the failures of those that have ended.
    pub fn cancel_rest(self) -> Result {
        successes(&Vec::from_iter(self.members.keys().map(|child| child.0)), 0).map(drop)
    }
}
