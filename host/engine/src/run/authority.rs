//! Works out a node's grants and checks its budgets.
//!
//! Invariant: a node has the intersection of what the operator gave, what each ancestor passed on,
//! and what its own and its ancestors' plugins and packs ask for. A secret goes to another pack only
//! in a step that names it.

use std::sync::Arc;

use plane_graph::{
    Failure, FailureKind, NodeId, event::Origin, fold::Account, grants::Grants, limits::Limit, pack, step::StepBody,
};

use super::{Inner, Run};

impl Run {
    pub async fn grants(self: &Arc<Self>, node: NodeId) -> Result<Arc<Grants>, Failure> {
        // The steps that narrow, nearest first, each with the node that started it.
        let mut steps = Vec::new();
        let (settings, mut grants) = {
            let inner = self.inner.lock();
            let mut next = inner.state.node(node).narrowed_by;
            let known = loop {
                let Some(id) = next else { break Arc::new(inner.settings.grants.clone()) };
                if let Some(grants) = inner.narrowed.get(&id) {
                    break grants.clone();
                }
                let narrowing = inner.state.node(id);
                let starter = match narrowing.origin {
                    Origin::Child(starter) | Origin::Next(starter) => Some(starter),
                    Origin::Root | Origin::Retry { .. } | Origin::Upgrade(_) => None,
                };
                let name = |node| &inner.state.plugin(node).name;
                let leaves_pack = starter.is_some_and(|starter| !pack::same_pack(name(starter), name(id)));
                steps.push((id, narrowing.step, starter, leaves_pack));
                next = starter.and_then(|starter| inner.state.node(starter).narrowed_by);
            };
            (inner.settings.clone(), known)
        };
        for (id, step, starter, leaves_pack) in steps.into_iter().rev() {
            if let Some(starter) = starter {
                grants = self.asked_by_plugin(starter, grants).await?;
            }
            if let Some(keep) = self.log.value::<StepBody>(step).await?.grants {
                grants = Arc::new(grants.narrow(&keep)?);
            } else if leaves_pack {
                Arc::make_mut(&mut grants).secrets.clear();
            }
            let mut inner = self.inner.lock();
            // Only ancestors are kept, or a fan-out would keep a copy for each of its members.
            if id != node && Arc::ptr_eq(&inner.settings, &settings) {
                inner.narrowed.insert(id, grants.clone());
            }
        }
        self.asked_by_plugin(node, grants).await
    }

    /// What the latest build of the node's plugin keeps of `grants`.
    async fn asked_by_plugin(self: &Arc<Self>, node: NodeId, grants: Arc<Grants>) -> Result<Arc<Grants>, Failure> {
        let index = {
            let state = &self.inner.lock().state;
            state.plugin_named(&state.plugin(node).name).unwrap_or(state.node(node).plugin)
        };
        let plugin = self.plugin(index).await?;
        let grants = match &plugin.description().pack {
            Some(terms) => Arc::new(terms.limit(&grants)?),
            None => grants,
        };
        match &plugin.description().grants {
            Some(asked) => Ok(Arc::new(grants.narrow(asked)?)),
            None => Ok(grants),
        }
    }

    /// The flag that a refusal names is not enough for a pack that does not ask for as much.
    pub async fn with_pack_hint(self: &Arc<Self>, node: NodeId, mut refusal: Failure) -> Result<Failure, Failure> {
        let (index, name) = {
            let state = &self.inner.lock().state;
            (state.node(node).plugin, state.plugin(node).name.clone())
        };
        let is_limited = self.plugin(index).await?.description().pack.as_ref().is_some_and(|it| it.grants.is_some());
        if let Some(hint) = refusal.hint.as_mut().filter(|_| is_limited && refusal.kind == FailureKind::Refused) {
            *hint += &format!(", if the pack `{}` asks for it: it gets nothing else", pack::pack_of(&name));
        }
        Ok(refusal)
    }
}

impl Inner {
    /// Fails if `more` would take the node, or any ancestor that set a budget, past `limit`.
    pub fn check_budget(&self, node: NodeId, limit: Limit, more: u64) -> Result<(), Failure> {
        let used = |account: &Account| match limit {
            Limit::Nodes => account.nodes,
            Limit::Disk => account.disk_bytes,
            _ => account.record_bytes,
        };
        self.state.accounts_of(node).try_for_each(|account| {
            let limits = if account.parent.is_some() { &account.limits } else { &self.settings.limits };
            limits.check(limit, used(account).saturating_add(more))
        })
    }
}
