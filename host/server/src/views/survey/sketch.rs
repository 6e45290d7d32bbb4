//! A run's graph at a size that a page can draw.

use std::collections::BTreeSet;

use plane_graph::{Failure, NodeId, RunId, event::Origin, fold::NodeStatus, outline::Shape, usage::Spend};
use serde::{Deserialize, Serialize};

use super::{Surveyor, folding::Folding};
use crate::views::{
    Stamp,
    brief::{failure_message, label},
};

/// Of failures, and of nodes that wait for a person: how many are drawn apart from their like.
const MOST_STANDING_OUT: usize = 3;
const MOST_SAMPLED: usize = 40;
/// The order in which a group counts and lists its members.
const BY_INTEREST: [NodeStatus; 7] = {
    use NodeStatus::{Cancelled, Continued, Done, Failed, Queued, Running, Waiting};
    [Failed, Waiting, Running, Queued, Cancelled, Continued, Done]
};

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Sketch {
    pub tiles: Vec<Tile>,
    /// From cause to consequence, as positions in `tiles`.
    pub edges: Vec<(usize, usize)>,
    pub edges_left_out: u64,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tile {
    Node(Box<Card>),
    Group(Group),
    /// Where many causes meet many consequences.
    Junction,
    /// How the run ended.
    Outcome(NodeStatus),
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Card {
    pub id: NodeId,
    pub name: String,
    pub label: Option<String>,
    pub parent: Option<NodeId>,
    pub origin: Origin,
    pub span: Span,
    /// The start of its failure's message.
    pub failure: Option<String>,
    pub waits_for: Option<String>,
    pub needs_person: bool,
    /// The child run that it stands for.
    pub run: Option<RunId>,
    /// Of its own model calls.
    pub usage: Option<Spend>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Span {
    pub status: NodeStatus,
    pub began: Option<Stamp>,
    pub ended: Option<Stamp>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Group {
    pub first: NodeId,
    /// Its first member's.
    pub parent: Option<NodeId>,
    /// None if its members are of several types.
    pub name: Option<String>,
    pub count: u64,
    /// How many have each status, the most interesting first.
    pub tally: Vec<(NodeStatus, u64)>,
    /// Of members evenly chosen from first to last. Only a timeline has them.
    pub spans: Vec<Span>,
}

impl Group {
    pub(super) fn of(shape: &Shape, members: &[NodeId]) -> Self {
        let mut counts = vec![0; shape.sorts().len()];
        members.iter().for_each(|&node| counts[shape.sort(node)] += 1);
        let present = || shape.sorts().iter().zip(&counts).filter(|(_, count)| **count > 0);
        let count_of = |status| present().filter(|((_, own), _)| *own == status).map(|(_, count)| count).sum::<u64>();
        let name = shape.name(members[0]);
        Self {
            first: members[0],
            parent: shape.parent(members[0]),
            name: present().all(|((own, _), _)| own == name).then(|| name.into()),
            count: members.len() as u64,
            tally: BY_INTEREST.into_iter().map(|status| (status, count_of(status))).filter(|it| it.1 > 0).collect(),
            spans: Vec::new(),
        }
    }
}

impl Surveyor {
    /// The first failures and waits stand out, as do `wanted`.
    pub(crate) fn fold(&self, wanted: impl IntoIterator<Item = NodeId>) -> Folding {
        let (shape, facts) = (&self.outline.shape, &self.outline.facts);
        let has_failed = |id: NodeId| shape.status(id) == NodeStatus::Failed;
        let is_source = |&id: &NodeId| has_failed(id) && !shape.children(Some(id)).iter().any(|&it| has_failed(it));
        let failed = shape.ids().filter(is_source).take(MOST_STANDING_OUT);
        let waiting = facts.pending.iter().map(|(_, item)| item.node).take(MOST_STANDING_OUT);
        Folding::of(shape, &BTreeSet::from_iter(failed.chain(waiting).chain(wanted)))
    }

    pub(crate) async fn sketch(&self, folding: &Folding, with_spans: bool) -> Result<Sketch, Failure> {
        let (shape, facts) = (&self.outline.shape, &self.outline.facts);
        let (mut tiles, mut edges) = (Vec::new(), folding.edges.clone());
        for set in &folding.sets {
            tiles.push(match set[..] {
                [] => Tile::Junction,
                [only] => Tile::Node(self.card(only).await?.into()),
                _ => {
                    let mut group = Group::of(shape, set);
                    let sampled = if with_spans { set.len().min(MOST_SAMPLED) } else { 0 };
                    for index in 0..sampled {
                        let member = set[index * (set.len() - 1) / (sampled - 1)];
                        group.spans.push(Span::of(&self.outline.detail(member).await?));
                    }
                    Tile::Group(group)
                }
            });
        }
        if let Some(root) = facts.root.filter(|_| facts.summary.status.has_ended()) {
            let grounds = if shape.grounds().is_empty() { &[root] } else { shape.grounds() };
            edges.extend(folding.sets_of(grounds).into_iter().map(|set| (set, tiles.len())));
            tiles.push(Tile::Outcome(shape.status(root)));
        }
        Ok(Sketch { tiles, edges, edges_left_out: folding.edges_left_out })
    }

    pub(super) async fn card(&self, id: NodeId) -> Result<Card, Failure> {
        let (log, detail) = (&self.outline.log, self.outline.detail(id).await?);
        // A label is kept with its node's input, which may be far too large to load for one word.
        let label = if self.affords(detail.step).await? { label(log, &detail).await? } else { None };
        Ok(Card {
            id,
            name: self.outline.shape.name(id).into(),
            label,
            parent: self.outline.shape.parent(id),
            origin: detail.origin,
            span: Span::of(&detail),
            failure: failure_message(log, &detail).await?,
            needs_person: self.outline.facts.pending.iter().any(|(_, item)| item.node == id),
            waits_for: detail.waits_for,
            run: detail.run,
            usage: detail.usage,
        })
    }

    pub(super) async fn cards(&self, nodes: Vec<NodeId>) -> Result<Vec<Card>, Failure> {
        let mut cards = Vec::new();
        for node in nodes {
            cards.push(self.card(node).await?);
        }
        Ok(cards)
    }

    /// The most interesting first.
    pub(super) fn ranked(&self, nodes: &[NodeId], from: usize, most: usize) -> Vec<NodeId> {
        let having = |status| nodes.iter().copied().filter(move |&node| self.outline.shape.status(node) == status);
        BY_INTEREST.into_iter().flat_map(having).skip(from).take(most).collect()
    }
}

impl Span {
    fn of(node: &plane_graph::outline::Detail) -> Self {
        Self { status: node.status, began: node.began_at.map(Stamp), ended: node.ended.map(|(_, time)| Stamp(time)) }
    }
}
