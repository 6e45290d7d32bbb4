//! What views tell of one node.

use serde::{Deserialize, Serialize};

use crate::{
    NodeId, RunId, Seq, Time,
    call::Wait,
    effect::Verdict,
    event::{CallKind, Origin, PendingKind},
    fold::{Block, EntryKind, NodeStatus, RunState},
    usage::Spend,
};

/// Fields with a namesake in [`crate::fold::Node`] mean the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub status: NodeStatus,
    pub plugin: u16,
    pub origin: Origin,
    pub narrowed_by: Option<NodeId>,
    pub step: Seq,
    /// None until it has ended.
    pub outcome: Option<Seq>,
    pub began_at: Option<Time>,
    pub ended: Option<(Seq, Time)>,
    /// What completes "waits for".
    pub waits_for: Option<String>,
    /// The child run that it stands for.
    pub run: Option<RunId>,
    /// Its effects and questions, but for those that it inherited with their answers.
    pub deeds: Vec<Deed>,
    /// Of its own model calls.
    #[serde(default)]
    pub usage: Option<Spend>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deed {
    pub call: Seq,
    pub answered: Option<Seq>,
    pub verdict: Option<Verdict>,
    /// It is a write or a question, was refused, or has no answer.
    pub weighty: bool,
}

impl Detail {
    pub fn of(state: &RunState, id: NodeId) -> Self {
        let node = state.node(id);
        let run = node.linked_run();
        // Only the last inherited call can have been left open.
        let deeds = node.record.iter().skip((node.inherited as usize).saturating_sub(1)).filter_map(|entry| {
            let is_question = entry.kind == EntryKind::Called(CallKind::Question);
            let (answered, verdict) = (entry.answered, entry.verdict);
            let weighty = is_question || entry.is_write() || answered.is_none() || verdict == Some(Verdict::Refused);
            let is_deed = is_question || entry.kind == EntryKind::Called(CallKind::Effect);
            let is_inherited = match node.origin {
                Origin::Retry { of, .. } | Origin::Upgrade(of) if is_deed => {
                    answered.is_some() && state.node(of).entry(entry.call) == Some(entry)
                }
                _ => false,
            };
            (is_deed && !is_inherited).then_some(Deed { call: entry.call, answered, verdict, weighty })
        });
        Self {
            status: node.status,
            plugin: node.plugin,
            origin: node.origin,
            narrowed_by: node.narrowed_by,
            step: node.step,
            outcome: node.ended.and(node.outcome),
            began_at: node.began_at,
            ended: node.ended,
            waits_for: node.block().map(|block| waits_for(state, block)),
            run,
            deeds: deeds.collect(),
            usage: Spend::total(state.spending.of_node(id).map(|(_, spend)| spend)),
        }
    }
}

fn waits_for(state: &RunState, block: &Block) -> String {
    match block {
        Block::Wait { wait, deadline: None, .. } => wait.describe(),
        Block::Wait { wait, deadline: Some(deadline), .. } => format!("{} until {deadline}", wait.describe()),
        Block::Person(call) => match state.pending.get(call).map(|pending| pending.kind) {
            Some(PendingKind::Approval) => "an approval",
            Some(PendingKind::Question) => "an answer",
            Some(PendingKind::Secret) => "a secret",
            Some(PendingKind::Proposal) => "a person to answer its proposal",
            _ => "a person to decide",
        }
        .into(),
        Block::Run(_) => "another run".into(),
        Block::Postponed { until, .. } => format!("an agent, which it asks again at {until}"),
        Block::Backoff(until) => format!("its next attempt, at {until}"),
        Block::Children { .. } => "its remaining children".into(),
    }
}

impl Wait {
    /// What completes "waits for".
    pub fn describe(&self) -> String {
        match self {
            Self::Join { nodes, need } if *need as usize >= nodes.len() => NodeId::list(nodes),
            Self::Join { nodes, need } => format!("{need} of {}", NodeId::list(nodes)),
            Self::NextEnded => "the next child to end".into(),
            Self::Receive => "a message".into(),
            Self::Any(sources) if sources.child || sources.message || sources.effect => {
                let named = [(sources.child, "a child"), (sources.message, "a message"), (sources.effect, "a reply")];
                named.iter().filter(|(awaited, _)| *awaited).map(|(_, name)| *name).collect::<Vec<_>>().join(" or ")
            }
            Self::Sleep | Self::Any(_) => "a timer".into(),
        }
    }
}

impl NodeId {
    /// A few nodes by their numbers, or else how many there are.
    pub fn list(nodes: &[Self]) -> String {
        match nodes.len() {
            1..=4 => nodes.iter().map(|node| format!("#{node}")).collect::<Vec<_>>().join(", "),
            count => format!("{count} nodes"),
        }
    }
}
