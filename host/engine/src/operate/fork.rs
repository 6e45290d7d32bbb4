//! Starts forks.
//!
//! Invariant: the original is only read. All of a fork's start is one commit, so no crash leaves a
//! copy that would go on with the original's seed or consent.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use plane_graph::{
    Failure, FailureKind, Json, NodeId, RunId, Seq,
    description::NodeType,
    effect::Class,
    event::{Birth, Event, Fork, Kind, Launch, Origin, Payload, Pin, Settings},
    fold::RunState,
    grants::Grants,
    limits::{Limit, Limits},
    step::StepBody,
};
use serde::{Deserialize, Serialize};

use super::{Upgraded, named_builds, person};
use crate::{Engine, History, LoadedPlugin, Log, NewRun, TraceContext, log::damaged};

/// The label by which `plane ls` finds the forks of a run.
const LABEL: &str = "fork-of";

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NewFork {
    /// It must name no run yet.
    pub id: RunId,
    /// It inherits all that happened before this node started. By default that is nothing.
    pub at: Option<NodeId>,
    /// For that node.
    pub input: Option<Json>,
    /// Other builds of the run's plugins, which have been added.
    pub with: Vec<Pin>,
    pub config: BTreeMap<String, String>,
    /// In place of the original's.
    pub grants: Option<Grants>,
    /// Each is `NAME=VALUE`, and replaces the original's.
    pub limits: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    /// As [`Fork::models`].
    #[serde(default)]
    pub models: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Forked {
    /// The first event that is not a copy.
    pub from: Seq,
    /// What other builds did to the nodes that were live at that point.
    pub upgraded: Vec<Upgraded>,
}

/// The node at which a fork would start.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ForkPoint {
    pub node: NodeId,
    /// As the fork's build has it.
    pub node_type: NodeType,
    pub is_command: bool,
    /// None if it has been erased.
    pub input: Option<Json>,
}

impl Engine {
    pub async fn fork_point(&self, original: &History, at: Option<NodeId>, with: &[Pin]) -> Result<ForkPoint, Failure> {
        let (state, node) = (&original.state, at.unwrap_or(NodeId::ROOT));
        let plugin = self.plugin_at_fork(original, node, with).await?;
        Ok(ForkPoint {
            node,
            node_type: plugin.node(&state.node(node).name)?.clone(),
            is_command: plugin.description().command && node == NodeId::ROOT,
            input: original.log.kept::<StepBody>(state.node(node).step).await?.map(|step| step.input),
        })
    }

    async fn plugin_at_fork(
        &self,
        original: &History,
        node: NodeId,
        with: &[Pin],
    ) -> Result<Arc<LoadedPlugin>, Failure> {
        let (state, run) = (&original.state, original.log.run());
        if let Some((top, _)) = state.launch.top {
            let failure = Failure::invalid(format!("run {run} is a child run"));
            return Err(failure.hint(format!("fork {top}, and choose the node that started it with `--at`")));
        }
        state.get(node).ok_or_else(|| Failure::invalid(format!("run {run} has no node {node}")))?;
        let own = state.plugin(node);
        match named_builds(state, with)?.iter().find(|build| build.name == own.name) {
            Some(build) => self.plugin(build.digest).await,
            None if node == NodeId::ROOT => self.plugin_in(&**original.log.records(), latest(state, own).digest).await,
            None => self.plugin_in(&**original.log.records(), own.digest).await,
        }
    }

    /// Returns once the fork's start is on disk. For an export, [`crate::KeptExports`] must have it.
    pub async fn fork(&self, original: History, new: NewFork, by: &str) -> Result<Forked, Failure> {
        let point = self.fork_point(&original, new.at, &new.with).await?;
        let (state, log, of) = (&original.state, &original.log, original.log.run());
        let (builds, exported) = (named_builds(state, &new.with)?, log.records().are_foreign());
        let erased = |what| Failure::error(format!("{what} of run {of} has been erased")).hint("give the fork its own");
        let input = new.input.clone().or(point.input.clone()).ok_or_else(|| erased("the input"))?;
        self.plugin_at_fork(&original, point.node, &new.with).await?.check_input(&point.node_type.name, &input)?;

        let mut settings: Settings = log.kept(state.settings).await?.unwrap_or_default();
        if exported {
            settings = Settings { limits: settings.limits.min(&Limits::default()), ..Settings::default() };
            for pin in &state.plugins {
                let wasm = log.records().plugin(pin.digest).await?;
                self.add_plugin(wasm.ok_or_else(|| damaged(of, format_args!("its plugin `{}` is missing", pin.name)))?)
                    .await?;
            }
        }
        settings.limits = settings.limits.with(&new.limits)?;
        settings.limits.check(Limit::Value, input.0.len() as u64)?;
        let was_regranted = state.launch.fork.as_ref().is_some_and(|fork| fork.regranted);
        let regranted = exported || was_regranted || new.grants.is_some();
        if let Some(grants) = &new.grants {
            (settings.grants, settings.agreed) = (grants.clone(), None);
        }
        settings.grants.check_exposure()?;
        self.0.world.check_exposure(&settings.grants)?;

        let mut config = state.launch.fork.as_ref().map(|fork| fork.config.clone()).unwrap_or_default();
        config.extend(new.config.clone());
        let mut labels = state.launch.labels.clone();
        labels.remove(TraceContext::LABEL);
        labels.extend([(LABEL.into(), of.to_string())].into_iter().chain(new.labels.clone()));
        let inherited = state.launch.fork.as_ref().filter(|_| !exported && !new.models.contains_key(Fork::ANY_MODEL));
        let mut models = inherited.map(|fork| fork.models.clone()).unwrap_or_default();
        models.extend(new.models.clone());
        let fork = Some(Box::new(Fork { of: Some(of), exported, regranted, config, models }));
        let Launch { rules, empty_stdin, .. } = state.launch;
        let launch = Launch { rules, labels, fork, empty_stdin, ..Launch::default() };
        if point.node != NodeId::ROOT {
            return self.fork_midway(&original, launch, settings, new, by).await;
        }

        let mut plugins: Vec<Pin> = Vec::new();
        for pin in &state.plugins {
            if plugins.iter().all(|known| known.name != pin.name) {
                plugins.push(builds.iter().find(|build| build.name == pin.name).unwrap_or(latest(state, pin)).clone());
            }
        }
        let (node, timeout, labels) = (point.node_type.name, new.timeout, BTreeMap::new());
        let start =
            NewRun { plugins, node, input, settings, timeout, key: None, id: None, labels, empty_stdin, by: by.into() };
        let open = self.create(new.id).await;
        open.lock().begin(&start, launch, person(by));
        open.acknowledge().await?;
        Ok(Forked { from: 0, upgraded: Vec::new() })
    }

    async fn fork_midway(
        &self,
        original: &History,
        launch: Launch,
        settings: Settings,
        new: NewFork,
        by: &str,
    ) -> Result<Forked, Failure> {
        let (log, at) = (&original.log, new.at.unwrap_or(NodeId::ROOT));
        let (mut events, state) = events_through(log, at, original.state.cuts.len()).await?;
        if state.cuts.len() >= u16::MAX.into() {
            let problem = format!("run {} is the last of {} forks of forks", log.run(), u16::MAX);
            return Err(Failure::new(FailureKind::Limit, problem).hint("fork it without `--at`"));
        }
        let builds = named_builds(&state, &new.with)?;
        let mut seeds = vec![log.value(0).await?];
        for cut in &state.cuts {
            seeds.push(log.value(cut.at).await?);
        }
        let step: StepBody = log.value(state.node(at).step).await?;
        let mut verdicts = self.try_live_nodes(History { state, log: log.clone() }, &builds).await?;
        verdicts.retain(|&(node, _)| node != at || new.input.is_none());
        let (from, by) = (events.len() as Seq, person(by));
        (events[0].kind, events[0].actor) = (Kind::Started(Box::new(launch)), by.clone());

        let open = self.create(new.id).await;
        let upgraded = {
            let mut run = open.lock();
            run.begin_as_copy(events, seeds, log.run(), by.clone());
            let deadline = new.timeout.map(|span| run.now().after(span));
            run.configure(settings, deadline, by.clone());
            let upgraded = run.upgrade(verdicts, &builds, Some(&by));
            if let Some(input) = new.input {
                let (node, name) = (run.state.node(at), &run.state.plugin(at).name);
                let is_rebuilt = builds.iter().any(|build| build.name == *name);
                let birth = Birth {
                    origin: Origin::Next(at),
                    plugin: run.state.plugin_named(name).filter(|_| is_rebuilt).unwrap_or(node.plugin),
                    name: node.name.clone(),
                    causes: Box::default(),
                    narrows: false,
                    options: node.options.clone(),
                };
                run.spawn(birth, by, Payload::of(&StepBody { input, ..step }));
            }
            upgraded
        };
        open.acknowledge().await?;
        Ok(Forked { from, upgraded })
    }
}

fn latest<'a>(state: &'a RunState, pin: &'a Pin) -> &'a Pin {
    state.plugin_named(&pin.name).map_or(pin, |index| &state.plugins[usize::from(index)])
}

/// The events up to the start of `node`, with their values, and their fold.
async fn events_through(log: &Log, node: NodeId, cuts: usize) -> Result<(Vec<Event>, RunState), Failure> {
    let (mut walk, mut events, mut state) = (log.walk(), Vec::new(), RunState::default());
    let mut has_private_changes = false;
    while let Some((mut event, _)) = walk.next().await? {
        // A retry starts a node and its failed descendants in one go.
        let goes_with_it = match &event.kind {
            Kind::Spawned(birth) => matches!(birth.origin, Origin::Retry { of, .. } if of != node),
            _ => false,
        };
        if state.get(node).is_some() && !goes_with_it {
            break;
        }
        if !matches!(event.value, Payload::None) {
            let hint = "fork it without `--at`";
            event.value = Payload::Bytes(log.bytes_of(&event).await.map_err(|failure| failure.hint(hint))?);
        }
        match event.kind {
            Kind::Attempted { class: Class::Idempotent, .. } => has_private_changes = state.launch.fork.is_some(),
            Kind::Forked(_) => has_private_changes = false,
            _ => {}
        }
        state.apply(&event).map_err(|misfit| damaged(log.run(), misfit))?;
        events.push(event);
    }
    // Until a fork's last cut, its changes are the original's, and were made for real.
    if has_private_changes && state.cuts.len() == cuts {
        let failure =
            Failure::error(format!("run {} is a fork that made changes of its own before that node", log.run()));
        return Err(failure.hint("fork it at an earlier node, or without `--at`"));
    }
    Ok((events, state))
}
