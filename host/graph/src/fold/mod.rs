//! A run's graph, statuses, timers and pending questions, as a pure fold of its events.
//!
//! Invariant: running, resuming and inspecting all use [`RunState::apply`], which reads no value
//! and refuses an event that does not fit, so that a damaged log gives an error and not a panic.
//! Checked by `every_prefix_folds` and `no_event_makes_the_fold_panic`.

mod apply;
mod fork;
mod node;
mod spending;
mod summary;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use apply::Misfit;
pub use fork::Cut;
pub use node::{Block, Cancel, Entry, EntryKind, Family, Live, Node, NodeStatus, Place, PlaceId};
pub use spending::{Outlay, Spending};
pub use summary::{RunStatus, Summary};

use crate::{
    NodeId, Seq, Time,
    event::{Decision, Launch, PendingKind, Pin},
    limits::Limits,
    usage::Charge,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunState {
    /// How many events have been applied.
    pub len: Seq,
    pub started_at: Time,
    pub last_event_at: Time,
    pub launch: Launch,
    /// The latest `Configured` event.
    pub settings: Seq,
    pub deadline: Option<Time>,
    pub plugins: Vec<Pin>,
    pub nodes: Vec<Node>,
    pub places: Vec<Place>,
    /// What waits for a person, by the call that waits.
    pub pending: BTreeMap<Seq, Pending>,
    /// Decisions that no attempt has used up yet, by call, each with its `Decided` event.
    pub decided: HashMap<Seq, (Decision, Seq)>,
    /// What other runs have answered, by call: the `Heard` event, and whether it is a success.
    pub heard: HashMap<Seq, (Seq, bool)>,
    /// The first is the run's. Each step that lowers a limit opens another.
    pub accounts: Vec<Account>,
    /// The `Answered` events that are refusals.
    pub refusals: Vec<Seq>,
    /// Every `Configured` event.
    pub configurations: Vec<Seq>,
    /// Every call that has been decided, with its `Decided` event.
    pub decisions: Vec<(Seq, Seq)>,
    pub cleared: bool,
    /// How many values have been erased.
    pub erased: u64,
    /// It comes from a backup, and nobody has released it.
    pub restored: bool,
    /// Where its log stops being a copy of another's. A fork of a fork may have several.
    pub cuts: Vec<Cut>,
    /// The original's answers that a fork has been given.
    pub recalled: HashSet<Seq>,
    pub spending: Spending,
    /// Nodes that have not ended, and those of them that wait.
    live_nodes: u32,
    blocked_nodes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Pending {
    /// The `Asked` event. It names this item, so that no answer can reach a later question.
    pub asked: Seq,
    pub asked_at: Time,
    pub node: NodeId,
    pub kind: PendingKind,
    pub deadline: Option<Time>,
}

/// What a node and its descendants have used, and may.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub parent: Option<u32>,
    /// The limits that steps have set down to here. The operator's apply as well.
    pub limits: Limits,
    pub nodes: u64,
    pub disk_bytes: u64,
    pub record_bytes: u64,
    /// It includes what attempts under way have reserved.
    pub models: Charge,
}

impl RunState {
    /// Ids that come from outside the fold go through [`Self::get`] first.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id.0 as usize)
    }

    pub fn place(&self, id: PlaceId) -> &Place {
        &self.places[id.0 as usize]
    }

    pub fn place_of(&self, node: NodeId) -> &Place {
        self.place(self.node(node).place)
    }

    /// The node that now holds the place of `node`, after any retries and `next`s.
    pub fn holder(&self, node: NodeId) -> NodeId {
        self.place_of(node).holder
    }

    /// The node that holds the place of the parent of `node`.
    pub fn supervisor(&self, node: NodeId) -> Option<NodeId> {
        self.node(node).parent.map(|parent| self.holder(parent))
    }

    /// The node whose outcome is the run's.
    pub fn root(&self) -> Option<NodeId> {
        self.places.first().map(|place| place.holder)
    }

    /// The present holders of the places of the children of `node`, oldest first.
    pub fn children(&self, node: NodeId) -> impl DoubleEndedIterator<Item = NodeId> + '_ {
        let children = self.place_of(node).family.iter().flat_map(|family| &family.children);
        children.map(|&child| self.place(child).holder)
    }

    pub fn open_children(&self, node: NodeId) -> u32 {
        self.place_of(node).family.as_ref().map_or(0, |family| family.open)
    }

    /// The child that `next-ended` would give.
    pub fn unreported_child(&self, node: NodeId) -> Option<NodeId> {
        let family = self.place_of(node).family.as_ref()?;
        family.unreported.front().map(|&child| self.place(child).first)
    }

    /// The `Delivered` event of the message that `receive` would give.
    pub fn next_message(&self, node: NodeId) -> Option<Seq> {
        self.place_of(node).family.as_ref()?.mailbox.front().map(|&(delivered, _)| delivered)
    }

    pub fn plugin(&self, node: NodeId) -> &Pin {
        &self.plugins[usize::from(self.node(node).plugin)]
    }

    /// The latest build pinned under `name`.
    pub fn plugin_named(&self, name: &str) -> Option<u16> {
        self.plugins.iter().rposition(|pin| pin.name == name).map(|index| index as u16)
    }

    /// The account of `node`, and each that it draws on, ending with the run's.
    pub fn accounts_of(&self, node: NodeId) -> impl Iterator<Item = &Account> {
        let own = self.accounts.get(self.node(node).account as usize);
        std::iter::successors(own, |account| self.accounts.get(account.parent? as usize))
    }
}
