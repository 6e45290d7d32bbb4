//! Sorts records into groups, of which workflows are made.
//!
//! Records with a workflow's name form a group. Others do if their system prompts share most of
//! their words, and they offer much the same tools.
//!
//! Invariant: a group is named after its earliest record, so importing later traces keeps its id.

use std::collections::{BTreeSet, hash_map::Entry};

use plane_graph::{Failure, text::shorten};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    State,
    history::{History, Messages},
    record::{Key, Kind, Record},
};

/// Past this many, unnamed records that resemble none go into one last group.
const MOST_GROUPS: usize = 200;
const ALIKE: f64 = 0.6;

pub struct Group {
    pub id: String,
    pub name: String,
    /// Why its records belong together.
    pub basis: &'static str,
    pub prompt: String,
    /// The workflow of the application's configuration that it matches.
    pub declared: Option<String>,
    pub offered: BTreeSet<String>,
    /// Indices into the history, in its order.
    pub records: Vec<usize>,
}

/// A set of words, as bits. Comparing two takes a few instructions.
#[derive(Clone, Copy, Default)]
struct Sketch([u64; 32]);

impl Sketch {
    /// What varies from call to call mostly has digits, and comes late.
    fn of_prompt(text: &str) -> Self {
        let words = text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
        Self::of(words.filter(|word| !word.contains(char::is_numeric)).take(120))
    }

    fn of<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let mut bits = [0; 32];
        for Key(hash) in words.map(|word| Key::of(&[word])) {
            bits[hash as usize % 32] |= 1 << (hash >> 58);
        }
        Self(bits)
    }

    fn likeness(&self, other: &Self) -> f64 {
        let count =
            |with: fn(u64, u64) -> u64| (0..32).map(|at| with(self.0[at], other.0[at]).count_ones()).sum::<u32>();
        match count(|a, b| a | b) {
            0 => 1.0,
            all => f64::from(count(|a, b| a & b)) / f64::from(all),
        }
    }
}

/// Records that are the same in all that groups go by.
#[derive(PartialEq, Eq, Hash)]
struct Variant<'a> {
    workflow: Option<&'a str>,
    label: Option<&'a str>,
    prompt: Option<Key>,
    tools: Option<Key>,
}

pub fn groups(state: &State, history: &History) -> Result<Vec<Group>, Failure> {
    let records = &history.records;
    let with_calls: FxHashSet<_> = records.iter().filter(|it| it.kind == Kind::Call).map(|it| &it.session).collect();
    let (mut known, mut variants) = (FxHashMap::default(), Vec::<Vec<usize>>::new());
    for (index, record) in records.iter().enumerate() {
        if record.kind == Kind::Tool && with_calls.contains(&record.session) {
            continue;
        }
        let (workflow, content) = (name_of(record), &record.content);
        let prompt = content.prompt.filter(|_| workflow.is_none()).map(|prompt| prompt.key);
        let label = record.label.as_deref().filter(|_| content.prompt.is_none());
        let variant = Variant { workflow, label, prompt, tools: content.tools.map(|tools| tools.key) };
        let at = *known.entry(variant).or_insert(variants.len());
        variants.resize_with(variants.len().max(at + 1), Vec::new);
        variants[at].push(index);
    }
    let sketch =
        |messages: &mut Messages, variant: &Vec<usize>| Ok(Sketch::of_prompt(&messages.prompt(&records[variant[0]])?));
    let sketches: Vec<_> =
        variants.par_iter().map_init(|| Messages::new(state), sketch).collect::<Result<_, Failure>>()?;

    let (mut groups, mut messages) = (Vec::<Group>::new(), Messages::new(state));
    let (mut leaders, mut by_id, mut offers) =
        (Vec::<(Sketch, Sketch, usize)>::new(), FxHashMap::default(), FxHashMap::default());
    for (members, words) in variants.into_iter().zip(sketches) {
        let first = &records[members[0]];
        let key = first.content.tools.map(|tools| tools.key);
        if let Entry::Vacant(unread) = offers.entry(key) {
            unread.insert(BTreeSet::from_iter(messages.tools(first)?.into_iter().map(|tool| tool.name)));
        }
        let (offered, by_prompt) = (&offers[&key], name_of(first).is_none() && first.content.prompt.is_some());
        let tools = Sketch::of(offered.iter().map(String::as_str));
        let is_alike =
            |leader: &&(Sketch, Sketch, _)| leader.0.likeness(&words) >= ALIKE && leader.1.likeness(&tools) >= 0.5;
        let index = match leaders.iter().filter(|_| by_prompt).find(is_alike) {
            Some(leader) => leader.2,
            None => {
                let (id, basis) = identify(first, offered, leaders.len() >= MOST_GROUPS);
                let index = *by_id.entry(id.clone()).or_insert(groups.len());
                if index == groups.len() {
                    leaders.extend((by_prompt && leaders.len() < MOST_GROUPS).then_some((words, tools, index)));
                    groups.push(Group::new(id, basis, first, &messages.prompt(first)?, history));
                }
                index
            }
        };
        if !offered.is_subset(&groups[index].offered) {
            groups[index].offered.extend(offered.iter().cloned());
        }
        groups[index].records.extend(members);
    }
    groups.iter_mut().for_each(|group| group.records.sort_unstable());
    Ok(groups)
}

fn name_of(record: &Record) -> Option<&str> {
    record.workflow.as_deref().or((record.kind == Kind::Tool).then_some("tools without calls"))
}

const OTHERS: &str = "others";

fn identify(record: &Record, offered: &BTreeSet<String>, is_full: bool) -> (String, &'static str) {
    let start = record.content.prompt.map_or(Key::of(&[record.label.as_deref().unwrap_or("")]), |prompt| prompt.key);
    let key = offered.iter().fold(start, |key, name| key.then(name.as_bytes()));
    match (name_of(record), record.content.prompt) {
        (Some(name), _) => (name.into(), "named in the traces"),
        (None, Some(_)) if is_full => (OTHERS.into(), "prompts that resemble no other group's"),
        (None, Some(_)) => (key.to_string(), "similar system prompts and tools"),
        (None, None) => (key.to_string(), "no system prompt, so perhaps several workflows"),
    }
}

impl Group {
    fn new(id: String, basis: &'static str, first: &Record, prompt: &str, history: &History) -> Self {
        let (named, words) = (name_of(first).or((id == OTHERS).then_some(OTHERS)), Sketch::of_prompt(prompt));
        let hint = named.or(first.label.as_deref().filter(|_| prompt.is_empty()));
        let declared = history.app.workflows.iter().find(|(name, declared)| match hint {
            Some(hint) => hint.eq_ignore_ascii_case(name),
            None => !prompt.is_empty() && Sketch::of_prompt(&declared.system_prompt).likeness(&words) >= ALIKE,
        });
        let declared = declared.map(|(name, _)| name.clone());
        let is_filler = |word: &&str| ["you", "are", "a", "an", "the"].contains(&&*word.to_lowercase());
        let opening = prompt.split(['.', '\n', ':']).find(|part| !part.trim().is_empty()).unwrap_or("unnamed");
        let opening = Vec::from_iter(opening.split_whitespace().skip_while(is_filler).take(5)).join(" ");
        let name = named.or(declared.as_deref()).or(hint).map_or(opening, String::from);
        Self { id, name, basis, prompt: shorten(prompt, 300), declared, offered: BTreeSet::new(), records: Vec::new() }
    }
}
