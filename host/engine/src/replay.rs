//! Runs a run's code again from its record alone, and compares.
//!
//! Invariant: nothing is appended and no effect is performed. Each node's children answer from the
//! record too, so all nodes replay side by side.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use plane_graph::{
    Failure, FailureKind, Json, NodeId, RunId, Seq,
    event::{Ending, Kind},
    step::StepBody,
    text::shorten,
};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, History, Outcome,
    log::is_lacking,
    run::{Conclusion, Run},
    session::{Mode, Session},
};

/// Nodes are replayed in groups of this many, several groups at once.
const NODES_PER_TASK: usize = 256;
const TASKS_AT_ONCE: usize = 8;
const MOST_DIFFERENCES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replayed {
    /// How many nodes ran again, and how many calls their records hold.
    pub nodes: u64,
    pub calls: u64,
    /// Empty if every call and result was the same. At most the first few are listed.
    pub differences: Vec<Difference>,
    /// As recorded.
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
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
        let state = &history.state;
        let has_run = |&node: &NodeId| {
            let node = state.node(node);
            !node.is_own_run() && node.began_at.is_some() && (node.exit.is_some() || !node.record.is_empty())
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

        let run = Run::frozen(self, history).await?;
        let groups: Vec<Vec<NodeId>> = nodes.chunks(NODES_PER_TASK).map(Vec::from).collect();
        let tasks = futures::stream::iter(groups).map(move |group| tokio::spawn(replay_group(run.clone(), group)));
        let groups =
            tasks.buffered(TASKS_AT_ONCE).map(|task| task.map_err(|error| Failure::error(error.to_string()))?);
        let mut differences: Vec<Difference> = groups.try_concat().await?;
        differences.sort_by_key(|difference| difference.lacking);
        differences.truncate(MOST_DIFFERENCES);
        Ok(Replayed { nodes: nodes.len() as u64, calls, differences, outcome })
    }
}

async fn replay_group(run: Arc<Run>, nodes: Vec<NodeId>) -> Result<Vec<Difference>, Failure> {
    let _slot = run.engine.0.pool.slot(&Default::default()).await;
    let mut differences = Vec::new();
    for node in nodes {
        let (what, lacking) = match replay_node(&run, node).await {
            Err(why) if is_lacking(&why) => (Some(why.message), true),
            replayed => (replayed?, false),
        };
        if let Some(what) = what {
            differences.push(Difference { node, name: run.lock().state.node(node).name.to_string(), what, lacking });
        }
    }
    Ok(differences)
}

async fn replay_node(run: &Arc<Run>, node: NodeId) -> Result<Option<String>, Failure> {
    let (exit, outcome) = {
        let state = &run.lock().state;
        (state.node(node).exit, crate::history::Ending::of(state, node))
    };
    let session = Session::new(run, node, Arc::default(), Mode::Replay);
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
        Conclusion::Crowded => return Err(Failure::error("the machine has too little free memory to replay the run")),
        Conclusion::Returned(outcome) | Conclusion::Imposed(outcome) => describe_outcome(&outcome),
        Conclusion::Continued(birth, body) => describe_next(&birth.name, &body),
        Conclusion::Unfinished => "a call past the end of its record".into(),
    };
    let Some(exit) = exit else { return Ok(None) };
    let recorded = recorded_exit(run, exit).await?;
    let [recorded_part, part] = [&recorded, &now].map(|text| shorten(text, 300));
    Ok((recorded != now).then(|| format!("the node ends differently\n  recorded: {recorded_part}\n  now:      {part}")))
}

async fn recorded_exit(run: &Run, exit: Seq) -> Result<String, Failure> {
    let (log, event) = (&run.log, run.log.event(exit).await?);
    Ok(match &event.kind {
        Kind::Spawned(birth) => describe_next(&birth.name, &log.value_of(&event).await?),
        Kind::Returned { ok: true } | Kind::Ended(Ending::Done) => describe_outcome(&Ok(log.value_of(&event).await?)),
        _ => describe_outcome(&Err(log.value_of(&event).await?)),
    })
}

/// Leaves out a failure's hint and trace, which the host may have had a hand in.
fn describe_outcome(outcome: &Result<Json, Failure>) -> String {
    match outcome {
        Ok(result) => format!("result {result}"),
        Err(failure) => format!("failure: {} {}", failure.message, failure.data.as_ref().map_or("", |data| &data.0)),
    }
}

fn describe_next(node: &str, body: &StepBody) -> String {
    format!("next `{node}` with {}", body.input)
}
