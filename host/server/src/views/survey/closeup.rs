//! All that a page tells of one node, or of one group.

use plane_graph::{
    Digest, Failure, Json, NodeId, Seq,
    call::{self, Reply},
    effect::Verdict,
    event::{Answer, Kind},
    fold::NodeStatus,
    outline::Deed,
    step::StepBody,
};
use serde::{Deserialize, Serialize};

use super::{Card, Group, Notes, Surveyor};
use crate::views::{
    ERASED, PendingItem, Story,
    brief::excerpt,
    events::{describe_reply, describe_request},
    pending,
    show::flags_at,
    why::{decisions, narrowed_to},
};

const MOST_RELATIVES: usize = 8;
const MOST_CALLS: usize = 60;
const MOST_PENDING: usize = 5;
pub const MEMBERS_PER_PAGE: usize = 50;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NodeCloseup {
    pub card: Card,
    pub plugin: String,
    pub digest: Digest,
    pub input: Loaded<Json>,
    /// None unless it is done.
    pub result: Option<Loaded<Json>>,
    pub failure: Option<Failure>,
    pub parent: Option<Card>,
    pub causes: Few<Card>,
    pub children: Few<Card>,
    /// The latest of its effects and questions.
    pub calls: Few<Exchange>,
    /// The run's, as they stood when it ended.
    pub grants: Vec<String>,
    /// What the nearest step that narrows its grants kept of them.
    pub narrowed_to: Option<Vec<String>>,
    pub notes: Notes,
    pub pending: Vec<PendingItem>,
    pub story: Option<Story>,
}

/// Some of `count`.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Few<T> {
    pub shown: Vec<T>,
    pub count: u64,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Loaded<T> {
    Whole(T),
    /// With its size in bytes.
    TooLarge(u64),
    Erased,
}

/// A call and its reply.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Exchange {
    pub call: Seq,
    /// These two are a line each.
    pub asked: String,
    pub answered: Option<String>,
    pub verdict: Option<Verdict>,
    /// Such as `approved by ada`.
    pub decisions: Vec<String>,
    #[schemars(with = "Loaded<Json>")]
    pub request: Loaded<call::Request>,
    #[schemars(with = "Option<Loaded<Json>>")]
    pub reply: Option<Loaded<Reply>>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct GroupCloseup {
    pub group: Group,
    /// How many members come before these.
    pub from: usize,
    pub members: Vec<Card>,
}

impl<T> Loaded<T> {
    fn map<U>(self, change: impl FnOnce(T) -> U) -> Loaded<U> {
        match self {
            Self::Whole(value) => Loaded::Whole(change(value)),
            Self::TooLarge(bytes) => Loaded::TooLarge(bytes),
            Self::Erased => Loaded::Erased,
        }
    }

    fn line(&self, describe: fn(&T) -> String) -> String {
        match self {
            Self::Whole(value) => excerpt(&describe(value)),
            Self::TooLarge(bytes) => format!("({})", bytesize::ByteSize(*bytes)),
            Self::Erased => ERASED.into(),
        }
    }
}

impl Surveyor {
    pub(crate) async fn node(&self, id: NodeId, notes: Notes, story: Option<Story>) -> Result<NodeCloseup, Failure> {
        let (outline, shape, node) = (&self.outline, &self.outline.shape, self.outline.detail(id).await?);
        let (pin, input) = (outline.plugin(&node)?, self.load::<StepBody>(node.step).await?.map(|step| step.input));
        let (result, failure) = match node.outcome {
            Some(seq) if node.status == NodeStatus::Done => (Some(self.load(seq).await?), None),
            Some(seq) if node.status != NodeStatus::Continued => (None, outline.log.kept(seq).await?),
            _ => (None, None),
        };
        let mut calls = Vec::new();
        for &deed in node.deeds.iter().rev().take(MOST_CALLS) {
            calls.push(self.exchange(deed).await?);
        }
        calls.reverse();
        let mut pending = Vec::new();
        for item in outline.facts.pending.iter().filter(|(_, item)| item.node == id).take(MOST_PENDING) {
            pending.push(pending::item(outline, item).await?);
        }
        Ok(NodeCloseup {
            card: self.card(id).await?,
            plugin: pin.name.to_string(),
            digest: pin.digest,
            input,
            result,
            failure,
            parent: self.cards(Vec::from_iter(shape.parent(id))).await?.pop(),
            causes: self.few(shape.causes(id)).await?,
            children: self.few(shape.children(Some(id))).await?,
            calls: Few { shown: calls, count: node.deeds.len() as u64 },
            grants: flags_at(outline, node.ended.map_or(outline.facts.len, |(seq, _)| seq)).await?,
            narrowed_to: narrowed_to(outline, &node).await?,
            notes,
            pending,
            story,
        })
    }

    pub(crate) async fn group(&self, members: &[NodeId], from: usize) -> Result<GroupCloseup, Failure> {
        let group = Group::of(&self.outline.shape, members);
        Ok(GroupCloseup { group, from, members: self.cards(self.ranked(members, from, MEMBERS_PER_PAGE)).await? })
    }

    async fn few(&self, nodes: &[NodeId]) -> Result<Few<Card>, Failure> {
        let mut shown = self.ranked(nodes, 0, MOST_RELATIVES);
        shown.sort();
        Ok(Few { shown: self.cards(shown).await?, count: nodes.len() as u64 })
    }

    async fn exchange(&self, Deed { call, answered, verdict, .. }: Deed) -> Result<Exchange, Failure> {
        let request = self.load(call).await?;
        let (reply, answered) = match answered {
            None => (None, None),
            Some(seq) => match self.outline.log.event(seq).await?.kind {
                Kind::Answered { answer: Answer::Reply(_), .. } => {
                    let reply = self.load(seq).await?;
                    let line = reply.line(describe_reply);
                    (Some(reply), Some(line))
                }
                Kind::Answered { answer: Answer::Cancelled, .. } => (None, Some("cancelled".into())),
                _ => (None, Some("ok".into())),
            },
        };
        let decisions = decisions(&self.outline, call).await?;
        Ok(Exchange { call, asked: request.line(describe_request), answered, verdict, decisions, request, reply })
    }
}
