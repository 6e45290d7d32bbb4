//! What the fold knows of each node, and of the places that nodes hold.

use std::{collections::VecDeque, sync::Arc};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{
    NodeId, RunId, Seq, Time,
    call::Wait,
    effect::{Class, Verdict},
    event::{CallKind, CancelReason, Link, Origin},
    step::StepOptions,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: SmolStr,
    pub plugin: u16,
    pub status: NodeStatus,
    pub origin: Origin,
    pub parent: Option<NodeId>,
    pub place: PlaceId,
    /// Nodes started one after another for the same reason share one list.
    pub causes: Arc<[NodeId]>,
    /// The children whose outcomes it received after it last started one: the causes of its own.
    pub informed_by: Option<Arc<[NodeId]>>,
    pub options: Option<Arc<StepOptions>>,
    /// The nearest node whose step narrows this one's grants, which may be itself.
    pub narrowed_by: Option<NodeId>,
    pub account: u32,
    /// The node from whose id its seed is derived: itself, or the one whose record it inherits.
    pub seeded_by: NodeId,
    /// How many of the run's cuts came before it began.
    pub cuts_before: u16,
    /// Counts the attempts that a retry policy has made, from 1.
    pub attempt: u32,
    /// The `Spawned` event whose value is its step.
    pub step: Seq,
    /// The event whose value is its result or failure.
    pub outcome: Option<Seq>,
    /// The event that holds what its own code returned, unless the host stopped it.
    pub exit: Option<Seq>,
    pub spawned_at: Time,
    pub began_at: Option<Time>,
    /// The event that ended it, and when.
    pub ended: Option<(Seq, Time)>,
    /// Its calls in order, the inherited ones first.
    pub record: Vec<Entry>,
    pub inherited: u32,
    /// None while it has nothing to hold, and once it has ended.
    pub live: Option<Box<Live>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NodeStatus {
    Queued,
    Running,
    Waiting,
    Done,
    /// It handed its place to a successor, with `next` or in an upgrade.
    Continued,
    Failed,
    Cancelled,
}

impl NodeStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Done => "done",
            Self::Continued => "continued",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub block: Option<Block>,
    pub cancel: Option<Cancel>,
    /// Bytes printed and logged.
    pub output_bytes: u64,
}

/// What a node waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    /// For a join, `succeeded` and `failed` count the members that have ended.
    Wait { call: Seq, wait: Wait, deadline: Option<Time>, succeeded: u32, failed: u32 },
    /// A person's decision on this call.
    Person(Seq),
    /// Another run's answer to this call.
    Run(Seq),
    /// A retry's pause.
    Backoff(Time),
    /// The time at which this call is attempted again.
    Postponed { call: Seq, until: Time },
    /// Its code has returned, with a result if `ok`.
    Children { ok: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cancel {
    pub reason: CancelReason,
    pub kill_at: Time,
    /// Whether a call has failed with it. Later calls work, so that the node can clean up.
    pub landed: bool,
}

/// One call in a node's record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// The `Called`, `Waited` or `Spawned` event.
    pub call: Seq,
    pub kind: EntryKind,
    pub answered: Option<Seq>,
    /// The latest `Attempted` event.
    pub attempted: Option<Seq>,
    /// The latest attempt's class.
    pub class: Option<Class>,
    /// None if the call has no answer, or was cancelled.
    pub verdict: Option<Verdict>,
    /// Its answer cannot be had again: it took a message, decided a race, or came from a person.
    pub irrevocable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryKind {
    Spawn(NodeId),
    Wait,
    Called(CallKind),
}

impl Entry {
    /// Whether it may have changed the world.
    pub fn is_write(&self) -> bool {
        self.class.is_some_and(|class| class != Class::Repeatable)
    }

    /// Whether a retry inherits such a call. It logs afresh, and sees its own grants.
    pub fn is_heritable(&self) -> bool {
        !matches!(self.kind, EntryKind::Called(CallKind::Note | CallKind::Setting))
    }
}

impl Node {
    pub fn block(&self) -> Option<&Block> {
        self.live.as_ref()?.block.as_ref()
    }

    pub fn cancel(&self) -> Option<Cancel> {
        self.live.as_ref()?.cancel
    }

    /// Whether it has not ended, returned or been told to stop.
    pub fn has_code_to_run(&self) -> bool {
        self.ended.is_none() && self.cancel().is_none() && !matches!(self.block(), Some(Block::Children { .. }))
    }

    pub fn is_own_run(&self) -> bool {
        self.options.as_ref().is_some_and(|options| options.own_run)
    }

    /// The child run that it stands for, once it has had that started.
    pub fn linked_run(&self) -> Option<RunId> {
        match self.record.first()?.kind {
            EntryKind::Called(CallKind::Link(run)) => Some(run),
            _ => None,
        }
    }

    pub fn entry(&self, call: Seq) -> Option<&Entry> {
        self.entry_index(call).map(|index| &self.record[index])
    }

    pub(super) fn entry_index(&self, call: Seq) -> Option<usize> {
        match self.record.last() {
            Some(last) if last.call == call => Some(self.record.len() - 1),
            _ => self.record.binary_search_by_key(&call, |entry| entry.call).ok(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlaceId(pub u32);

/// What a parent starts and waits for. Retries and `next` pass it from node to node.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// The id by which the parent knows it.
    pub first: NodeId,
    pub holder: NodeId,
    pub background: bool,
    /// Whether the parent is waiting for it in a join.
    pub joined: bool,
    /// The parent's first call that received its outcome or cancelled it.
    pub handled_at: Option<Seq>,
    /// The parent's first call that learnt of its end.
    pub reported_at: Option<Seq>,
    /// None while it has had no children or messages.
    pub family: Option<Box<Family>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Family {
    pub children: Vec<PlaceId>,
    /// Children that have not ended.
    pub open: u32,
    /// Ended children in order. The first is unreported; others may have been joined since.
    pub unreported: VecDeque<PlaceId>,
    /// `Delivered` events, with the sender if it is a run.
    pub mailbox: VecDeque<(Seq, Option<Link>)>,
    /// Nodes whose outcomes were received since the last start.
    pub(super) received: Vec<NodeId>,
    pub(super) last_causes: Option<Arc<[NodeId]>>,
}
