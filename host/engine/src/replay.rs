//! Runs a run's code, or another build of it, again from its record alone, and compares.
//!
//! Invariant: nothing is appended and no effect is performed. Each node's children answer from the
//! record too, so all nodes replay side by side.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, TryStreamExt};
use plane_graph::{
    Failure, FailureKind, Json, NodeId, RunId, Seq,
    call::{Note, Request},
    event::{CallKind, Ending, Kind, Pin},
    fold::EntryKind,
    step::StepBody,
    text::where_they_part,
};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, History, LoadedPlugin, Log, Outcome,
    log::is_lacking,
    operate::named_builds,
    run::{Conclusion, Run},
    session::{Mode, Session},
};

/// Nodes are replayed in groups of this many, several groups at once.
const NODES_PER_TASK: usize = 256;
const TASKS_AT_ONCE: usize = 8;
const MOST_DIFFERENCES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Replayed {
    /// How many nodes ran again, and how many calls their records hold.
    pub nodes: u64,
    pub calls: u64,
    /// Empty if every call and result was the same. At most the first few are listed.
    pub differences: Vec<Difference>,
    /// As recorded.
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Difference {
    /// The child run that the node is in, if it is not in the run itself.
    pub child_run: Option<RunId>,
    pub node: NodeId,
    pub name: String,
    pub what: String,
    /// Nothing was found to differ, but the record lacks what the node needs, as `what` says.
    pub lacking: bool,
}

impl Engine {
    pub async fn replay(&self, id: RunId) -> Result<Replayed, Failure> {
        self.replay_history(self.history(id).await?).await
    }

    pub async fn replay_history(&self, history: History) -> Result<Replayed, Failure> {
        self.replay_with(history, &[]).await
    }

    /// Takes in its child runs. Given builds, which have been added, it replays only their plugins' nodes, on them.
    pub async fn replay_with(&self, history: History, with: &[Pin]) -> Result<Replayed, Failure> {
        let (builds, records) = (named_builds(&history.state, with)?, history.log.records().clone());
        let mut children = Vec::from_iter(history.state.child_runs().into_keys());
        // An export's runs can name one another in a circle.
        let mut seen = HashSet::from([history.log.run()]);
        let mut all = self.replay_alone(history, &builds).await?;
        while let Some(run) = children.pop() {
            if !seen.insert(run) {
                continue;
            }
            let child = History::read(Arc::new(Log::new(records.clone(), run))).await?;
            // It has not begun, or has been purged.
            if child.state.len == 0 {
                continue;
            }
            children.extend(child.state.child_runs().into_keys());
            let Replayed { nodes, calls, differences, .. } = self.replay_alone(child, &builds).await?;
            (all.nodes, all.calls) = (all.nodes + nodes, all.calls + calls);
            all.differences.extend(differences.into_iter().map(|found| Difference { child_run: Some(run), ..found }));
        }
        all.differences.sort_by_key(|difference| difference.lacking);
        all.differences.truncate(MOST_DIFFERENCES);
        Ok(all)
    }

    async fn replay_alone(&self, history: History, builds: &[Pin]) -> Result<Replayed, Failure> {
        let state = &history.state;
        let has_run = |&id: &NodeId| {
            let node = state.node(id);
            !node.is_own_run()
                && node.began_at.is_some()
                && (node.exit.is_some() || !node.record.is_empty())
                && (builds.is_empty() || builds.iter().any(|build| build.name == state.plugin(id).name))
        };
        let nodes: Vec<NodeId> = (0..state.nodes.len() as u32).map(NodeId).filter(has_run).collect();
        let calls = nodes.iter().map(|&node| state.node(node).record.len() as u64).sum();
        let result = match state.root() {
            Some(root) => {
                history.outcome(root).await.or_else(|why| if is_lacking(&why) { Ok(None) } else { Err(why) })?
            }
            None => None,
        };
        let outcome = Outcome { status: state.status(), result };

        let rerun = match builds.is_empty() {
            true => Rerun::exact(self, history).await?,
            false => Rerun::trial(self, history, builds).await?,
        };
        let differences = rerun.compare(&nodes).await?;
        Ok(Replayed { nodes: nodes.len() as u64, calls, differences, outcome })
    }
}

/// A run that can only be read, and how its nodes are to run again.
pub(crate) struct Rerun {
    run: Arc<Run>,
    mode: Mode,
    /// For a trial: what the first node printed and logged, since a plain command has no other result.
    notes: Vec<Seq>,
    /// An export does not hold them, so they must stay loaded.
    _builds: Vec<Arc<LoadedPlugin>>,
}

/// How a node's code ended: in which way, and with what.
type End = (String, Json);

impl Rerun {
    async fn exact(engine: &Engine, history: History) -> Result<Self, Failure> {
        let run = Run::frozen(engine, history).await?;
        Ok(Self { run, mode: Mode::Replay, notes: Vec::new(), _builds: Vec::new() })
    }

    /// Sets each node of these plugins up as an upgrade would.
    pub async fn trial(engine: &Engine, mut history: History, builds: &[Pin]) -> Result<Self, Failure> {
        let state = &mut history.state;
        let first = state.get(NodeId::ROOT).into_iter().flat_map(|node| &node.record);
        let notes = first.filter(|entry| entry.kind == EntryKind::Called(CallKind::Note)).map(|it| it.call).collect();
        let mut loaded = Vec::new();
        for build in builds {
            loaded.push(engine.plugin(build.digest).await?);
            let (plugins, index) = (&state.plugins, state.plugins.len() as u16);
            for node in state.nodes.iter_mut().filter(|node| plugins[usize::from(node.plugin)].name == build.name) {
                node.record.retain(|entry| entry.is_heritable());
                (node.plugin, node.inherited) = (index, node.record.len() as u32);
            }
            state.plugins.push(build.clone());
        }
        Ok(Self { run: Run::frozen(engine, history).await?, mode: Mode::Trial, notes, _builds: loaded })
    }

    pub async fn compare(self, nodes: &[NodeId]) -> Result<Vec<Difference>, Failure> {
        let rerun = Arc::new(self);
        let groups: Vec<Vec<NodeId>> = nodes.chunks(NODES_PER_TASK).map(Vec::from).collect();
        let tasks = futures::stream::iter(groups).map(move |group| tokio::spawn(rerun.clone().group(group)));
        let groups =
            tasks.buffered(TASKS_AT_ONCE).map(|task| task.map_err(|error| Failure::error(error.to_string()))?);
        groups.try_concat().await
    }

    async fn group(self: Arc<Self>, nodes: Vec<NodeId>) -> Result<Vec<Difference>, Failure> {
        let _slot = self.run.engine.0.pool.slot(&Default::default()).await;
        let mut differences = Vec::new();
        for node in nodes {
            let (what, lacking) = match self.node(node).await {
                Err(why) if is_lacking(&why) => (Some(why.message), true),
                replayed => (replayed?, false),
            };
            if let Some(what) = what {
                let name = self.run.lock().state.node(node).name.to_string();
                differences.push(Difference { child_run: None, node, name, what, lacking });
            }
        }
        Ok(differences)
    }

    async fn node(&self, node: NodeId) -> Result<Option<String>, Failure> {
        let (run, is_trial) = (&self.run, self.mode == Mode::Trial);
        let (exit, outcome, plugin, name, step, has_calls) = {
            let state = &run.lock().state;
            let it = state.node(node);
            let has_calls = !it.is_own_run() && !it.record.is_empty();
            (it.exit, crate::history::Ending::of(state, node), it.plugin, it.name.clone(), it.step, has_calls)
        };
        if is_trial {
            let input = run.log.value::<StepBody>(step).await?.input;
            let misfit = run.plugin(plugin).await?.check_input(&name, &input).err();
            if misfit.is_some() || !(has_calls || exit.is_some()) {
                return Ok(misfit.map(|failure| failure.message));
            }
        }
        let session = Session::new(run, node, Arc::default(), self.mode);
        let conclusion = tokio::select! {
            conclusion = run.execute(node, session.clone()) => conclusion?,
            // Where and why the host stopped a node is recorded, not worked out again.
            () = session.caught_up.notified(), if exit.is_none() => return Ok(None),
        };
        let now = match conclusion {
            Conclusion::Imposed(Err(failure)) if failure.kind == FailureKind::Diverged => {
                let recorded = match outcome {
                    Some(ending) => ending.read(&run.log).await?.err(),
                    None => None,
                };
                return Ok((recorded.as_ref() != Some(&failure)).then_some(failure.message));
            }
            Conclusion::Crowded => {
                return Err(Failure::error("the machine has too little free memory to replay the run"));
            }
            Conclusion::Returned(outcome) | Conclusion::Imposed(outcome) => end_with(outcome),
            Conclusion::Continued(birth, body) => end_in_next(&birth.name, body),
            Conclusion::Unfinished => ("a call past the end of its record".into(), Json(String::new())),
        };
        let (printed, stopped_short) = if is_trial { session.remains().await } else { Default::default() };
        let recorded = match exit {
            Some(exit) => recorded_exit(run, exit).await?,
            None if stopped_short => ("more calls".into(), Json(String::new())),
            None => return Ok(None),
        };
        if recorded.0 != now.0 || !(recorded.1 == now.1 || (is_trial && recorded.1.same_meaning(&now.1))) {
            let [recorded, now] = [recorded, now].map(|(how, with)| format!("{how} {with}"));
            return Ok(Some(contrast("the node ends differently", &recorded, &now)));
        }
        let is_command = is_trial && node == NodeId::ROOT && run.plugin(plugin).await?.description().command;
        if is_command { self.compare_output(&printed).await } else { Ok(None) }
    }

    async fn compare_output(&self, printed: &[u8]) -> Result<Option<String>, Failure> {
        let mut recorded = Vec::new();
        for &note in &self.notes {
            if let Request::Note(Note::Stdout(bytes)) = self.run.log.value(note).await? {
                recorded.extend_from_slice(&bytes);
            }
        }
        let show = |bytes| format!("{:?}", String::from_utf8_lossy(bytes));
        Ok((recorded != printed).then(|| contrast("the command's output differs", &show(&recorded), &show(printed))))
    }
}

fn contrast(what: &str, recorded: &str, now: &str) -> String {
    let [recorded, now] = where_they_part([recorded.trim_end(), now.trim_end()], 300);
    format!("{what}\n  recorded: {recorded}\n  now:      {now}")
}

async fn recorded_exit(run: &Run, exit: Seq) -> Result<End, Failure> {
    let (log, event) = (&run.log, run.log.event(exit).await?);
    Ok(match &event.kind {
        Kind::Spawned(birth) => end_in_next(&birth.name, log.value_of(&event).await?),
        Kind::Returned { ok: true } | Kind::Ended(Ending::Done) => end_with(Ok(log.value_of(&event).await?)),
        _ => end_with(Err(log.value_of(&event).await?)),
    })
}

/// Leaves out a failure's hint and trace, which the host may have had a hand in.
fn end_with(outcome: Result<Json, Failure>) -> End {
    match outcome {
        Ok(result) => ("result".into(), result),
        Err(failure) => (format!("failure: {}", failure.message), failure.data.unwrap_or(Json(String::new()))),
    }
}

fn end_in_next(node: &str, body: StepBody) -> End {
    (format!("next `{node}` with"), body.input)
}
