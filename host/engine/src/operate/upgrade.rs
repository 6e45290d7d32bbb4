//! Moves a live run to a new build.
//!
//! Invariant: a node changes build only if the new one has made, in a trial, every call of the
//! record that the node has at the moment of the change.

use std::collections::HashMap;

use plane_graph::{
    Failure, NodeId, RunId,
    event::{Actor, Pin},
    fold::RunState,
    text::suggest,
};
use serde::{Deserialize, Serialize};

use super::person;
use crate::{
    Engine, History,
    fleet::{Errand, Reached},
    replay::Rerun,
    run::Guard,
};

/// What an upgrade did about one live node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Upgraded {
    pub run: RunId,
    pub node: NodeId,
    pub name: String,
    pub moved: Moved,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Moved {
    /// To this node. In a dry run, to none.
    Now(Option<NodeId>),
    /// It keeps its build until its next `next`, for this reason.
    AtNext(String),
}

/// The builds under the names that the run knows them by. A lone build stands for a lone plugin.
pub(crate) fn named_builds(state: &RunState, with: &[Pin]) -> Result<Vec<Pin>, Failure> {
    let is_only = |name: &_| with.len() == 1 && state.plugins.iter().all(|pin| pin.name == *name);
    let only_name = state.plugins.first().map(|pin| &pin.name).filter(|&name| is_only(name));
    let named = |pin: &Pin| match only_name.unwrap_or(&pin.name) {
        name if state.plugin_named(name).is_some() => Ok(Pin { name: name.clone(), digest: pin.digest }),
        name if state.plugin_named(&plane_graph::pack::local(name)).is_some() => {
            Ok(Pin { name: plane_graph::pack::local(name).into(), digest: pin.digest })
        }
        name => Err(Failure::invalid(format!("the run uses no plugin `{name}`"))
            .hint(suggest(name, state.plugins.iter().map(|pin| pin.name.as_str())))),
    };
    with.iter().map(named).collect()
}

/// Those of [`named_builds`] that differ from the run's.
pub(crate) fn new_builds(state: &RunState, with: &[Pin]) -> Result<Vec<Pin>, Failure> {
    let mut builds = named_builds(state, with)?;
    builds.retain(|pin| state.plugin_named(&pin.name).is_none_or(|index| state.plugins[usize::from(index)] != *pin));
    Ok(builds)
}

/// The live nodes that are on other builds, each with why it cannot change if it cannot.
pub(super) type Verdicts = Vec<(NodeId, Option<String>)>;

impl Guard<'_> {
    /// Acts on a trial, unless there is nobody to do it `by`.
    pub(super) fn upgrade(&mut self, verdicts: Verdicts, builds: &[Pin], by: Option<&Actor>) -> Vec<Upgraded> {
        if let Some(by) = by {
            builds.iter().for_each(|pin| self.pin(pin, by.clone()));
        }
        let mut report = Vec::new();
        for (node, obstacle) in verdicts {
            let found = self.state.node(node);
            let moved = match obstacle {
                _ if !found.has_code_to_run() || (found.is_own_run() && !found.record.is_empty()) => continue,
                Some(obstacle) => Moved::AtNext(obstacle),
                None if !self.can_be_replaced(node) => Moved::AtNext(AT_WORK.into()),
                None => Moved::Now(by.map(|by| self.replace(node, by.clone()))),
            };
            report.push(Upgraded { run: self.run.id, node, name: self.state.node(node).name.to_string(), moved });
        }
        report
    }
}

const AT_WORK: &str = "it is at work; upgrade again when it waits";

impl Engine {
    /// Upgrades a run and its live child runs. A `dry` one changes nothing.
    pub async fn upgrade(&self, id: RunId, with: &[Pin], dry: bool, by: &str) -> Result<Vec<Upgraded>, Failure> {
        self.upgrade_family(id, with, dry, true, by).await
    }

    /// Below the top, the builds have their names already, and a run may have ended or not yet begun.
    pub(crate) async fn upgrade_family(
        &self,
        id: RunId,
        with: &[Pin],
        dry: bool,
        is_top: bool,
        by: &str,
    ) -> Result<Vec<Upgraded>, Failure> {
        let open = match self.reach_any(id, by, || Errand::Upgrade { with: with.to_vec(), dry, is_top }).await? {
            Reached::Here(open) if is_top => open.existing()?,
            Reached::Here(open) => open,
            Reached::There(report) => return Ok(report),
        };
        let tried = open.lock().state.clone();
        let builds = match is_top {
            true if tried.status().has_ended() => {
                let hint =
                    format!("`plane retry {id} --with BUILD` carries on after a failure; `plane fork` tries again");
                return Err(Failure::error(format!("run {id} has ended")).hint(hint));
            }
            true => named_builds(&tried, with)?,
            false if tried.len == 0 => return Ok(Vec::new()),
            false => with.to_vec(),
        };
        let mut verdicts =
            self.try_live_nodes(History { state: tried.clone(), log: open.log.clone() }, &builds).await?;
        let mut report = Vec::new();
        {
            let mut run = open.lock();
            for (node, obstacle) in &mut verdicts {
                if run.state.node(*node).record != tried.node(*node).record {
                    obstacle.get_or_insert(AT_WORK.into());
                }
            }
            if !run.state.status().has_ended() {
                report = run.upgrade(verdicts, &builds, (!dry).then(|| person(by)).as_ref());
            }
        }
        open.acknowledge().await?;
        drop(open);
        let live = Vec::from_iter(tried.nodes.iter().filter_map(|it| it.linked_run().filter(|_| it.ended.is_none())));
        for child in live {
            report.extend(Box::pin(self.upgrade_family(child, &builds, dry, false, by)).await?);
        }
        Ok(report)
    }

    pub(super) async fn try_live_nodes(&self, history: History, builds: &[Pin]) -> Result<Verdicts, Failure> {
        let state = &history.state;
        let is_outdated = |&node: &NodeId| {
            let pin = state.plugin(node);
            state.node(node).has_code_to_run() && builds.iter().any(|new| new.name == pin.name && new != pin)
        };
        let nodes: Vec<NodeId> = state.places.iter().map(|place| place.holder).filter(is_outdated).collect();
        for build in builds {
            let plugin = self.plugin(build.digest).await?;
            let own = nodes.iter().filter(|&&node| state.plugin(node).name == build.name);
            let mut types = own.map(|&node| plugin.node(&state.node(node).name));
            if let Some(Err(missing)) = types.next().filter(|_| types.all(|found| found.is_err())) {
                return Err(missing.context(format_args!("this is not a build of `{}`", build.name)));
            }
        }
        let differences = Rerun::trial(self, history, builds).await?.compare(&nodes).await?;
        let mut obstacles: HashMap<_, _> = differences.into_iter().map(|found| (found.node, found.what)).collect();
        Ok(nodes.into_iter().map(|node| (node, obstacles.remove(&node))).collect())
    }
}
