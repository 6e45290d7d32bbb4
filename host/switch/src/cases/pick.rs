//! Joins a workflow's calls into turns, and chooses among those.
//!
//! Invariant: the same history gives the same choice.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Coverage;
use crate::{
    groups::Group,
    history::History,
    record::{Fidelity, Key, Kind, Link, Record},
};

/// Above any model's context.
const LARGEST: u64 = 2 << 20;

#[derive(Clone)]
pub struct Turn<'a> {
    pub group: &'a Group,
    pub calls: Vec<&'a Record>,
    /// Of the conversation up to the user's message.
    key: Key,
}

impl<'a> Turn<'a> {
    fn links(&self) -> impl Iterator<Item = Link> {
        self.calls.iter().filter_map(|call| call.content.request)
    }

    fn bytes(&self) -> u64 {
        self.links().map(|link| link.bytes).max().unwrap_or(0)
    }

    fn has_failed(&self) -> bool {
        self.calls.iter().any(|call| call.error.is_some()) || self.links().any(|link| link.troubled)
    }

    fn tools(&self) -> BTreeSet<&'a str> {
        self.calls.iter().flat_map(|call| &call.tool_calls).map(String::as_str).collect()
    }
}

fn turns<'a>(history: &'a History, group: &'a Group) -> Vec<Turn<'a>> {
    let (mut turns, mut open) = (Vec::<Turn>::new(), FxHashMap::<_, usize>::default());
    for call in group.records.iter().map(|&index| &history.records[index]) {
        let is_replayable = call.kind == Kind::Call && call.fidelity != Fidelity::DiscoveryOnly;
        let Some(link) = call.content.request.filter(|_| is_replayable) else { continue };
        // Where the provider keeps the conversation, a request is only a tool's result, and has no turn.
        match (open.get(&(&call.session, link.turn)).filter(|_| link.underway), link.turn) {
            (Some(&index), _) => turns[index].calls.push(call),
            (None, Some(key)) => {
                open.insert((&call.session, Some(key)), turns.len());
                open.extend((!call.session.is_empty()).then_some(((&call.session, None), turns.len())));
                turns.push(Turn { group, calls: vec![call], key });
            }
            (None, None) => {}
        }
    }
    turns
}

/// The first, the middle, the quarters and so on, so that any number of them spans the whole.
fn spread(items: &[usize]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..items.len());
    order.sort_unstable_by_key(|place| place.reverse_bits());
    order.into_iter().map(|place| items[place]).collect()
}

pub fn pick<'a>(history: &'a History, groups: &[&'a Group], most: usize) -> Vec<(Coverage, Turn<'a>)> {
    let turns =
        Vec::from_iter(groups.iter().flat_map(|group| turns(history, group)).filter(|it| it.bytes() <= LARGEST));
    let (failed, sound): (Vec<_>, Vec<_>) = (0..turns.len()).partition(|&index| turns[index].has_failed());
    let mut by_tools = BTreeMap::<_, Vec<_>>::new();
    sound.iter().for_each(|&index| by_tools.entry(turns[index].tools()).or_default().push(index));
    let mut kinds = Vec::from_iter(by_tools.into_values());
    kinds.sort_by_key(|kind| Reverse(kind.len()));
    let (common, rare) = kinds.split_at(
        kinds
            .iter()
            .skip(1)
            .take_while(|kind| kind.len() * 10 >= sound.len())
            .count()
            .saturating_add(1)
            .min(kinds.len()),
    );
    // Each kind gets one before any gets a second.
    let in_turn = |kinds: &mut dyn Iterator<Item = &Vec<usize>>| {
        let mut all = Vec::from_iter(kinds.flat_map(|kind| spread(kind).into_iter().enumerate()));
        all.sort_by_key(|(round, _)| *round);
        Vec::from_iter(all.into_iter().map(|(_, index)| index))
    };
    let mut long = sound.clone();
    long.sort_by_cached_key(|&index| Reverse(turns[index].bytes()));
    let (common, rare, failed) = (in_turn(&mut common.iter()), in_turn(&mut rare.iter().rev()), spread(&failed));
    let quotas = [
        (Coverage::Common, &common, 1),
        (Coverage::Failed, &failed, most.div_ceil(6)),
        (Coverage::Rare, &rare, most.div_ceil(4)),
        (Coverage::Long, &long, most.div_ceil(8)),
        (Coverage::Common, &common, most),
        (Coverage::Rare, &rare, most),
        (Coverage::Failed, &failed, most),
    ];
    let (mut picked, mut asked) = (Vec::new(), FxHashSet::default());
    for (coverage, candidates, quota) in quotas {
        let new = candidates.iter().map(|&index| &turns[index]).filter(|turn| asked.insert(turn.key));
        picked.extend(new.take(quota.min(most - picked.len())).map(|turn| (coverage, turn.clone())));
    }
    picked.sort_by_key(|(coverage, _)| *coverage);
    picked
}
