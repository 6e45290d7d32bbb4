//! Removes chosen values from a run's log.
//!
//! Invariant: the event that records an erasure is on disk before any value goes, and each erasure
//! completes any earlier one that a crash cut short. No hash changes.

use std::collections::BTreeSet;

use memchr::memmem;
use percent_encoding::percent_decode;
use plane_graph::{
    Digest, Failure, NodeId, RunId, Seq,
    chain::{self, Batch, Head},
    event::{Actor, CallKind, Event, Kind, Payload},
    value::encode,
};
use serde::{Deserialize, Serialize};

use super::walk::PAGE_BYTES;
use crate::{Engine, Log, log::damaged};

/// A value is chosen if any of these says so. A run's seed never is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Choice {
    pub events: Vec<Seq>,
    pub nodes: Vec<NodeId>,
    /// As written, or as JSON or a URL would have it, with ASCII letters in either case.
    pub containing: Vec<String>,
    pub all: bool,
}

impl Choice {
    /// Whether `bytes` hold any text of `containing`.
    pub fn finds_text_in(&self, bytes: &[u8]) -> bool {
        Needles::of(&self.containing).are_in(bytes)
    }
}

/// What erasing comes to in one run.
#[derive(Debug, Default)]
pub struct Erasure {
    /// The log that it was worked out for.
    pub head: Head,
    /// The events to name in a new [`Kind::Erased`], in order.
    pub events: Vec<Seq>,
    /// The batches that change, and the chunks that the run then no longer uses.
    pub batches: Vec<Batch>,
    pub unused: Vec<Digest>,
    pub children: Vec<RunId>,
    /// The text is also in a label, key or name, which cannot be erased.
    pub is_in_structure: bool,
}

struct Needles(Vec<memmem::Finder<'static>>);

impl Needles {
    fn of(texts: &[String]) -> Self {
        let in_json = |text: &str| {
            let quoted = serde_json::Value::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let in_ascii = |text: &str| {
            let unit = |unit: u16| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
            text.encode_utf16().map(unit).collect::<String>()
        };
        let spellings = texts.iter().filter(|text| !text.is_empty()).flat_map(|text| {
            let once = in_json(text);
            [in_json(&once), in_ascii(&once), once, text.replace(' ', "+"), text.clone()]
        });
        let spellings: BTreeSet<String> = spellings.map(|text| text.to_ascii_lowercase()).collect();
        Self(spellings.iter().map(|text| memmem::Finder::new(text).into_owned()).collect())
    }

    fn are_in(&self, bytes: &[u8]) -> bool {
        let has = |bytes: Vec<u8>| self.0.iter().any(|needle| needle.find(&bytes).is_some());
        has(bytes.to_ascii_lowercase())
            || (bytes.contains(&b'%') && has(percent_decode(bytes).map(|byte| byte.to_ascii_lowercase()).collect()))
    }
}

fn has_value(event: &Event) -> bool {
    matches!(event.value, Payload::Bytes(_) | Payload::Chunked { .. })
}

impl Erasure {
    pub async fn plan(log: &Log, choice: &Choice) -> Result<Self, Failure> {
        let (needles, mut plan, mut doomed) = (Needles::of(&choice.containing), Self::default(), BTreeSet::new());
        let searches = !choice.containing.is_empty();
        let mut walk = log.walk();
        while let Some((event, _)) = walk.next().await? {
            match &event.kind {
                Kind::Erased(events) => doomed.extend(events),
                Kind::Called(CallKind::Link(child)) => plan.children.push(*child),
                // Those so far are the original's.
                Kind::Forked(_) => plan.children.clear(),
                _ => {}
            }
            plan.is_in_structure |= searches && needles.are_in(&encode(&names(&event)));
            let is_named = choice.all
                || choice.events.contains(&event.seq)
                || event.node.is_some_and(|node| choice.nodes.contains(&node));
            if !matches!(event.kind, Kind::Started(_) | Kind::Forked(_))
                && has_value(&event)
                && (is_named || (searches && needles.are_in(&log.bytes_of(&event).await?)))
            {
                plan.events.push(event.seq);
            }
        }
        plan.head = walk.head;
        plan.events.retain(|&seq| doomed.insert(seq));
        if !doomed.is_empty() {
            plan.rewrite(log, &Vec::from_iter(doomed)).await?;
        }
        Ok(plan)
    }

    async fn rewrite(&mut self, log: &Log, doomed: &[Seq]) -> Result<(), Failure> {
        let (mut dropped, mut kept, mut from) = (BTreeSet::new(), BTreeSet::new(), 0);
        let broken = |damage| damaged(log.run(), damage);
        while from < self.head.len {
            let page = log.records().batches(log.run(), from, PAGE_BYTES).await?;
            from = page.last().map_or(Seq::MAX, |batch| batch.head.len);
            for batch in page {
                let mut changes = false;
                for event in chain::open(&batch).map_err(broken)?.iter().filter(|event| has_value(event)) {
                    let goes = doomed.binary_search(&event.seq).is_ok();
                    changes |= goes;
                    if let Payload::Chunked { len, tree } = event.value {
                        let (lists, leaves) = log.records().tree(len, tree).await?;
                        if goes { &mut dropped } else { &mut kept }.extend(lists.into_iter().chain(leaves));
                    }
                }
                if changes {
                    self.batches.push(chain::erase(&batch, doomed).map_err(broken)?);
                }
            }
        }
        self.unused = dropped.difference(&kept).copied().collect();
        Ok(())
    }

    /// The kind and value of the event that records it.
    pub fn record(&self, reason: Option<&str>) -> (Kind, Payload) {
        (Kind::Erased(self.events.clone().into()), reason.map_or(Payload::None, Payload::of))
    }
}

/// The text that people and guests have put in an event's structure.
fn names(event: &Event) -> Vec<&str> {
    let mut names = Vec::new();
    if let Actor::Person(name) = &event.actor {
        names.push(name.as_str());
    }
    if let Kind::Started(launch) = &event.kind {
        names.extend(launch.key.iter().chain(launch.labels.keys()).chain(launch.labels.values()).map(String::as_str));
    }
    names
}

impl Engine {
    /// Carries out a plan for a run that has ended. [`Self::scrub`] should follow the last.
    pub async fn erase(&self, id: RunId, plan: Erasure, reason: Option<&str>, by: &str) -> Result<(), Failure> {
        let _alone = self.0.audit.removing.write().await;
        self.check_at_rest(id).await?;
        let feed = self.feed(id);
        let open = self.open_existing(id).await?;
        {
            let mut run = open.lock();
            if run.state.len != plan.head.len {
                return Err(Failure::error(format!("run {id} changed while it was being searched")).hint("erase again"));
            }
            if !plan.events.is_empty() {
                let (kind, value) = plan.record(reason);
                run.append(None, Actor::Person(by.into()), kind, value);
            }
        }
        open.acknowledge().await?;
        drop(open);
        // While this is held, nothing reads the values back into the run's memory.
        let loaded = feed.run.lock().await;
        if let Some(run) = loaded.upgrade() {
            run.unloaded().await;
        }
        self.archive()?.erase(id, plan.batches, plan.unused).await?;
        feed.log.reset();
        let terms = self.terms(id, 0..Seq::MAX, Vec::new()).await;
        Ok(self.archive()?.add_terms(vec![(id, terms)], [0; 2]).await?)
    }

    /// Sees to it that erased values can be found in none of the store's files.
    pub async fn scrub(&self) -> Result<(), Failure> {
        Ok(self.archive()?.scrub().await?)
    }
}
