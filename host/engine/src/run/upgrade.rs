//! Moves nodes to the latest build of their plugin.
//!
//! Invariant: a node is replaced only while it does nothing, so its successor inherits every call
//! that it will ever make.

use std::sync::Arc;

use plane_graph::{
    Failure, Json, NodeId,
    event::{Actor, Birth, Origin, Payload},
};

use super::{Guard, Run};

impl Guard<'_> {
    /// Whether the node's code is not running, here or as a child run.
    pub fn can_be_replaced(&self, id: NodeId) -> bool {
        let node = self.state.node(id);
        node.has_code_to_run() && !self.schedule.is_at_work(id) && (!node.is_own_run() || node.record.is_empty())
    }

    pub fn replace(&mut self, id: NodeId, by: Actor) -> NodeId {
        let node = self.state.node(id);
        let birth = Birth {
            origin: Origin::Upgrade(id),
            plugin: self.state.plugin_named(&self.state.plugin(id).name).unwrap_or(node.plugin),
            name: node.name.clone(),
            causes: Box::default(),
            narrows: false,
            options: None,
        };
        let successor = self.spawn(birth, by, Payload::None);
        self.set_timer(id, None);
        if let Some(effects) = self.held_open.remove(&id) {
            self.held_open.insert(successor, effects);
        }
        // A warm sandbox wakes to find that its node has ended.
        if self.schedule.has_task(id) {
            self.rouse(id)
        } else {
            self.schedule.forget(id)
        }
        successor
    }
}

impl Run {
    /// Has the successor of a `next` run on the latest build, if that takes its input.
    pub(super) async fn on_latest_build(self: &Arc<Self>, birth: Birth, input: &Json) -> Result<Birth, Failure> {
        let latest = {
            let state = &self.lock().state;
            state.plugin_named(&state.plugins[usize::from(birth.plugin)].name).filter(|&it| it != birth.plugin)
        };
        Ok(match latest {
            Some(plugin) if Box::pin(self.plugin(plugin)).await?.check_input(&birth.name, input).is_ok() => {
                Birth { plugin, ..birth }
            }
            _ => birth,
        })
    }
}
