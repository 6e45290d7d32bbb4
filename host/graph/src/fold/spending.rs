//! What a run's model calls have used, and what they hold of its budgets.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::RunState;
use crate::{
    NodeId, Seq,
    usage::{Charge, Reading, Reservation, Spend},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spending {
    /// Without its child runs.
    pub total: Spend,
    by_node: BTreeMap<(NodeId, SmolStr), Spend>,
    /// The reservations that have no reading, by their event.
    unread: HashMap<Seq, (NodeId, SmolStr, Charge)>,
    /// What each child run has been charged, by the step that it stands for.
    child_runs: HashMap<Seq, Charge>,
}

/// What the nodes of one type have used of one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlay {
    pub plugin: SmolStr,
    pub node: SmolStr,
    pub model: SmolStr,
    pub spend: Spend,
}

impl Spending {
    /// Its own calls, by model, without those of its children or those that it inherited.
    pub fn of_node(&self, node: NodeId) -> impl Iterator<Item = (&str, Spend)> {
        let own = self.by_node.range((node, SmolStr::default())..).take_while(move |((of, _), _)| *of == node);
        own.map(|((_, model), spend)| (model.as_str(), *spend))
    }

    pub fn of_child_run(&self, step: Seq) -> Charge {
        self.child_runs.get(&step).copied().unwrap_or_default()
    }
}

impl RunState {
    pub fn outlays(&self) -> Vec<Outlay> {
        let mut totals = BTreeMap::<_, Spend>::new();
        for ((node, model), spend) in self.spending.by_node.iter().filter(|(_, spend)| spend.calls > 0) {
            *totals.entry((&self.plugin(*node).name, &self.node(*node).name, model)).or_default() += *spend;
        }
        let outlay = |((plugin, node, model), spend): ((&SmolStr, &SmolStr, &SmolStr), _)| Outlay {
            plugin: plugin.clone(),
            node: node.clone(),
            model: model.clone(),
            spend,
        };
        totals.into_iter().map(outlay).collect()
    }

    pub(super) fn reserved(&mut self, node: NodeId, seq: Seq, Reservation { model, charge, .. }: &Reservation) {
        *self.spending.by_node.entry((node, model.clone())).or_default() += Spend::unknown();
        self.spending.total += Spend::unknown();
        self.spending.unread.insert(seq, (node, model.clone(), *charge));
        self.recharge(node, Charge::default(), *charge);
    }

    pub(super) fn used(&mut self, reading: &Reading) -> Result<(), &'static str> {
        let (node, model, held) = self.spending.unread.remove(&reading.reserved).ok_or("nothing was reserved")?;
        self.spending.by_node.entry((node, model)).or_default().settle(reading);
        self.spending.total.settle(reading);
        self.recharge(node, held, reading.charge);
        Ok(())
    }

    pub(super) fn child_run_spent(&mut self, node: NodeId, step: Seq, charge: Charge) {
        let before = self.spending.child_runs.insert(step, charge);
        self.recharge(node, before.unwrap_or_default(), charge);
    }

    /// The calls that a fork's log copies were the original's to pay for.
    pub(super) fn forget_spending(&mut self) {
        self.spending = Spending::default();
        self.accounts.iter_mut().for_each(|account| account.models = Charge::default());
    }

    fn recharge(&mut self, node: NodeId, old: Charge, new: Charge) {
        self.charge(self.node(node).account, |account| account.models.replace(old, new));
    }
}
