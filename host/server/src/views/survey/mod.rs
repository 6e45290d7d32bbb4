//! A run as a page shows it: how it stands, its graph or its log, and one part of it close up.
//!
//! Invariant: a survey is of one moment of the log, and its size is bounded however large the run.

mod closeup;
mod folding;
mod notes;
mod sketch;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

pub use closeup::{Exchange, Few, GroupCloseup, Loaded, MEMBERS_PER_PAGE, NodeCloseup};
pub use notes::Notes;
use plane_engine::{History, Outline, Walk};
use plane_graph::{Failure, NodeId, Seq, event::Actor};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use sketch::{Card, Group, Sketch, Span, Tile};

use super::{Shown, Stamp, Story, Subject, brief::LARGEST_GLIMPSED, events, subject::outline};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

pub const EVENTS_PER_PAGE: Seq = 200;
/// Of values, for one part of a survey.
const MOST_LOADED: u64 = 4 << 20;
/// A value of this size is loaded whatever else has been.
const ALWAYS_LOADED: u64 = 4 << 10;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Survey {
    pub run: Subject,
    /// The run as it stood after this event, and not as it stands.
    pub at: Option<Seq>,
    pub stage: Stage,
    pub focus: Focus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Graph,
    Timeline,
    /// A page of events, by default the last.
    Log {
        from: Option<Seq>,
    },
}

/// A node that the run does not have, or did not have yet, counts as the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Focus {
    Run,
    Node { id: NodeId, why: bool },
    Group { member: NodeId, from: usize },
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Surveyed {
    pub shown: Shown,
    /// The type of its first node.
    pub first: String,
    /// The node whose outcome is the run's.
    pub root: Option<NodeId>,
    /// The last event that the survey knows of.
    pub moment: EventLine,
    /// How many events the whole log has.
    pub len: Seq,
    /// Empty for a log, as `events` are for the others.
    pub sketch: Sketch,
    pub events: Vec<EventLine>,
    pub closeup: Closeup,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Closeup {
    Run(Notes),
    Node(Box<NodeCloseup>),
    Group(GroupCloseup),
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct EventLine {
    pub seq: Seq,
    pub time: Stamp,
    /// With its type.
    pub node: Option<(NodeId, String)>,
    pub kind: String,
    /// If a person made it.
    pub by: Option<String>,
    pub summary: String,
}

impl Request for Survey {
    const NAME: &str = "survey";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Surveyed;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Surveyed, Failure> {
        let now = Surveyor::open(runtime, &self.run, true).await?;
        let (len, log) = (now.outline.facts.len, now.outline.log.clone());
        let surveyor = match self.at.filter(|at| at.saturating_add(1) < len) {
            Some(at) => Surveyor::advance(&mut log.walk(), log, at).await?,
            None => now,
        };
        surveyor.survey(runtime, len, self.stage, self.focus).await
    }
}

pub(crate) struct Surveyor {
    pub outline: Outline,
    loaded: AtomicU64,
}

impl Surveyor {
    /// `few_details` is as for [`plane_engine::Engine::outline`].
    pub async fn open(runtime: &Runtime, run: &Subject, few_details: bool) -> Result<Self, Failure> {
        Ok(Self::new(outline(&runtime.engine, run.log(&runtime.engine).await?, few_details).await?))
    }

    fn new(outline: Outline) -> Self {
        Self { outline, loaded: AtomicU64::new(0) }
    }

    /// Folds up to the event `at`, or to the first node if that is later. It takes the walk's state.
    pub async fn advance(walk: &mut Walk, log: Arc<plane_engine::Log>, at: Seq) -> Result<Self, Failure> {
        while (walk.state.len <= at || walk.state.nodes.is_empty()) && walk.next().await?.is_some() {}
        Ok(Self::new(History { state: std::mem::take(&mut walk.state), log }.into()))
    }

    /// `len` is that of the whole log.
    pub async fn survey(&self, runtime: &Runtime, len: Seq, stage: Stage, focus: Focus) -> Result<Surveyed, Failure> {
        let facts = &self.outline.facts;
        let shown = Shown::of(runtime, &self.outline, false).await?;
        let exists = |node| self.has(node);
        let (node, story) = match focus {
            Focus::Node { id, why: true } if exists(id) => (Some(id), Some(Story::of(&self.outline, id, None).await?)),
            Focus::Node { id, .. } => (Some(id).filter(|&id| exists(id)), None),
            Focus::Run | Focus::Group { .. } => (None, None),
        };
        let told = story.iter().flat_map(|story| &story.passages).map(|passage| passage.node.id);
        let folding = self.fold(told.chain(node));
        let (members, from) = match focus {
            Focus::Group { member, from } if exists(member) => (&folding.sets[folding.set_of(member)][..], from),
            _ => (node.as_slice(), 0),
        };
        let closeup = match *members {
            [] => Closeup::Run(self.notes(None).await?.only(None)),
            [id] => Closeup::Node(self.node(id, self.notes(Some(id)).await?.only(None), story).await?.into()),
            _ => Closeup::Group(self.group(members, from).await?),
        };
        self.begin_part();
        let (sketch, events) = match stage {
            Stage::Log { from } => {
                let from = from.filter(|&from| from < facts.len).unwrap_or(facts.len.saturating_sub(EVENTS_PER_PAGE));
                (Sketch::default(), self.events(from, EVENTS_PER_PAGE).await?)
            }
            stage => (self.sketch(&folding, stage == Stage::Timeline).await?, Vec::new()),
        };
        let moment = self.moment().await?;
        Ok(Surveyed {
            shown,
            first: facts.summary.node.to_string(),
            root: facts.root,
            moment,
            len,
            sketch,
            events,
            closeup,
        })
    }

    pub async fn events(&self, from: Seq, most: Seq) -> Result<Vec<EventLine>, Failure> {
        let mut lines = Vec::new();
        for seq in from..from.saturating_add(most).min(self.outline.facts.len) {
            lines.push(self.event(seq).await?);
        }
        Ok(lines)
    }

    pub async fn moment(&self) -> Result<EventLine, Failure> {
        self.event(self.outline.facts.len.saturating_sub(1)).await
    }

    async fn event(&self, seq: Seq) -> Result<EventLine, Failure> {
        let (log, event) = (&self.outline.log, self.outline.log.event(seq).await?);
        Ok(EventLine {
            seq,
            time: Stamp(event.time),
            node: event.node.filter(|&node| self.has(node)).map(|node| (node, self.outline.shape.name(node).into())),
            kind: events::tagged(&event.kind).0,
            by: matches!(event.actor, Actor::Person(_)).then(|| events::person(&event.actor)),
            summary: events::summary(log, &event, self.affords(seq).await?).await?,
        })
    }

    fn has(&self, node: NodeId) -> bool {
        (node.0 as usize) < self.outline.shape.count()
    }

    /// Gives the next part of a survey its own share of values.
    pub fn begin_part(&self) {
        self.loaded.store(0, Relaxed);
    }

    /// Whether the value of this event is to be loaded. If so, it is counted.
    async fn affords(&self, seq: Seq) -> Result<bool, Failure> {
        let size = self.outline.log.event(seq).await?.value.size();
        Ok(size <= ALWAYS_LOADED || (size <= LARGEST_GLIMPSED && self.loaded.fetch_add(size, Relaxed) < MOST_LOADED))
    }

    async fn load<T: DeserializeOwned>(&self, seq: Seq) -> Result<Loaded<T>, Failure> {
        let (log, event) = (&self.outline.log, self.outline.log.event(seq).await?);
        if !self.affords(seq).await? {
            return Ok(Loaded::TooLarge(event.value.size()));
        }
        Ok(log.kept_of(&event).await?.map_or(Loaded::Erased, Loaded::Whole))
    }
}
