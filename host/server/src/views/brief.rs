//! What several views say of a node.

use std::collections::BTreeSet;

use plane_engine::{Log, Outline};
use plane_graph::{
    Failure, Json, NodeId, RunId, Seq,
    event::Origin,
    fold::NodeStatus,
    outline::Detail,
    step::StepBody,
    text::{shorten, suggest},
    usage::Spend,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::ERASED;

/// A larger value is not loaded for the sake of one line.
pub(super) const LARGEST_GLIMPSED: u64 = 256 << 10;
const GLIMPSED_CHARACTERS: usize = 400;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Brief {
    pub id: NodeId,
    pub name: String,
    pub label: Option<String>,
    pub status: NodeStatus,
    pub origin: Origin,
    /// From its first sandbox to its end.
    pub took_micros: Option<u64>,
    pub result: Option<Glimpse>,
    /// The start of its failure's message.
    pub failure: Option<String>,
    pub waits_for: Option<String>,
    /// The child run that it stands for.
    pub run: Option<RunId>,
    /// Of its own model calls.
    pub usage: Option<Spend>,
}

/// The start of a JSON value.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Glimpse {
    /// None if the value is very large.
    pub text: Option<String>,
    pub bytes: u64,
}

impl Glimpse {
    /// `json` finds the JSON in the value of the event at `seq`.
    pub(super) async fn of<T: DeserializeOwned>(log: &Log, seq: Seq, json: fn(T) -> Json) -> Result<Self, Failure> {
        let event = log.event(seq).await?;
        if event.value.size() > LARGEST_GLIMPSED {
            return Ok(Self { text: None, bytes: event.value.size() });
        }
        let text = log.kept_of(&event).await?.map_or_else(|| ERASED.into(), |value| json(value).0);
        Ok(Self { text: Some(excerpt(&text)), bytes: text.len() as u64 })
    }
}

pub(super) fn excerpt(text: &str) -> String {
    shorten(text, GLIMPSED_CHARACTERS)
}

impl Brief {
    pub(super) async fn of(outline: &Outline, id: NodeId, node: &Detail) -> Result<Self, Failure> {
        Self::named(&outline.log, id, outline.shape.name(id), node).await
    }

    pub(crate) async fn named(log: &Log, id: NodeId, name: &str, node: &Detail) -> Result<Self, Failure> {
        let label = label(log, node).await?;
        let result = match node.outcome.filter(|_| node.status == NodeStatus::Done) {
            Some(seq) => Some(Glimpse::of(log, seq, |result: Json| result).await?),
            None => None,
        };
        Ok(Self {
            id,
            name: name.into(),
            label,
            status: node.status,
            origin: node.origin,
            took_micros: node.began_at.zip(node.ended).map(|(began, (_, ended))| ended.0.saturating_sub(began.0)),
            result,
            failure: failure_message(log, node).await?,
            waits_for: node.waits_for.clone(),
            run: node.run,
            usage: node.usage,
        })
    }
}

pub(super) async fn label(log: &Log, node: &Detail) -> Result<Option<String>, Failure> {
    Ok(log.kept::<StepBody>(node.step).await?.and_then(|step| step.label))
}

pub(super) async fn failure_message(log: &Log, node: &Detail) -> Result<Option<String>, Failure> {
    let Some(seq) = node.outcome.filter(|_| node.status == NodeStatus::Failed) else { return Ok(None) };
    Ok(Some(log.kept::<Failure>(seq).await?.map_or_else(|| ERASED.into(), |failure| excerpt(&failure.message))))
}

/// How much a node with this status asks for a reader's attention.
pub(super) fn interest(status: NodeStatus) -> u8 {
    match status {
        NodeStatus::Failed => 4,
        NodeStatus::Waiting | NodeStatus::Running => 3,
        NodeStatus::Queued => 2,
        NodeStatus::Cancelled => 1,
        NodeStatus::Done | NodeStatus::Continued => 0,
    }
}

/// The node that `name` means: a number, or else the latest node with that type or label.
pub(super) async fn find_node(outline: &Outline, name: &str) -> Result<NodeId, Failure> {
    let (name, shape) = (name.trim(), &outline.shape);
    let numbered = name.trim_start_matches('#').parse().ok().filter(|&id| (id as usize) < shape.count()).map(NodeId);
    if let Some(id) = numbered.or_else(|| shape.ids().rfind(|&id| shape.name(id) == name)) {
        return Ok(id);
    }
    let mut labelled = None;
    // The log is read much more quickly forwards.
    for id in shape.ids() {
        if label(&outline.log, &outline.detail(id).await?).await?.is_some_and(|label| label == name) {
            labelled = Some(id);
        }
    }
    labelled.ok_or_else(|| {
        let types: BTreeSet<_> = shape.sorts().iter().map(|(name, _)| name.as_str()).collect();
        let (last, suggestion) = (shape.count().saturating_sub(1), suggest(name, types));
        Failure::invalid(format!("run {} has no node `{}`", outline.log.run(), shorten(name, 100)))
            .hint(format!("give a number from 0 to {last}, a label or a node type; {suggestion}"))
    })
}
