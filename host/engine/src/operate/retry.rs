//! Retries that a person asks for.

use std::{sync::Arc, time::Duration};

use plane_graph::{
    Failure, NodeId, RunId, Seq,
    call::Request,
    effect::Verdict,
    event::{CallKind, Pin},
    fold::{Entry, EntryKind, NodeStatus, RunState, RunStatus},
    text::shorten,
};
use serde::{Deserialize, Serialize};

use super::{Resume, new_builds, person};
use crate::{
    Engine, History, Log,
    fleet::{Errand, Reached},
    run::{RetryPlan, Run},
};

const MOST_WRITES_LISTED: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Retry {
    /// A call of a failed node from which it runs live, even if that repeats writes.
    pub from: Option<Seq>,
    /// New builds of the run's plugins, which have been added.
    pub with: Vec<Pin>,
    pub more: Resume,
    /// Wall-clock time from now. The first attempt's does not carry over.
    pub timeout: Option<Duration>,
}

/// Whether running the node again from `live_from` could end any other way.
fn has_prospects(state: &RunState, id: NodeId, live_from: Seq) -> bool {
    let node = state.node(id);
    let inherited = node.record.iter().take_while(|entry| entry.call < live_from).filter(|entry| entry.is_heritable());
    let meets_the_world = |entry: &Entry| {
        entry.call >= live_from && !matches!(entry.kind, EntryKind::Called(CallKind::Note | CallKind::Failed))
    };
    // Waiting again for children tells nothing new, unless one of them is retried to some purpose.
    let only_joins = |entry: &Entry| entry.kind == EntryKind::Wait && state.children(id).next().is_some();
    let is_stopped_by_host = node.exit.is_none();
    match inherited.last() {
        None => true,
        Some(last) if last.is_write() && last.verdict.is_none_or(|verdict| verdict == Verdict::Unclear) => true,
        Some(_) => is_stopped_by_host || node.record.iter().any(|entry| meets_the_world(entry) && !only_joins(entry)),
    }
}

impl Engine {
    /// Carries on with a run that failed or was cancelled. Gives the event from which to follow it.
    pub async fn retry(&self, id: RunId, retry: Retry, by: &str) -> Result<Seq, Failure> {
        let open = match self.reach(id, by, || Errand::Retry(retry.clone())).await? {
            Reached::Here(open) => open,
            Reached::There(reply) => return Ok(reply),
        };
        let mut children = unfinished_child_runs(&open.lock().state);
        while let Some(child) = children.pop() {
            let History { state, .. } = History::read(Arc::new(Log::new(self.0.store.clone(), child))).await?;
            check_not_erased(&state, child).map_err(|failure| failure.context("a child run"))?;
            children.extend(unfinished_child_runs(&state));
        }
        let started = {
            let mut run = open.lock();
            let root = retryable_root(&run.state, id)?;
            let plan = RetryPlan { from: retry.from, ..RetryPlan::of(root) };
            let nodes = plan.nodes(&run.state);
            let builds = new_builds(&run.state, &retry.with)?;
            let settings = retry.more.applied_to(&run)?;
            if let Some(from) = retry.from.filter(|&from| nodes.iter().all(|&(_, live_from)| live_from != from)) {
                let failure =
                    Failure::invalid(format!("event {from} is not a call of a node that this retry would run"));
                return Err(failure.hint(format!("`plane events {id}` lists the calls")));
            }
            let is_changed = retry.from.is_some() || settings.is_some() || !builds.is_empty();
            if is_changed || nodes.iter().any(|&(node, live_from)| has_prospects(&run.state, node, live_from)) {
                let first = run.state.len;
                let deadline = retry.timeout.map(|span| run.now().after(span));
                if settings.is_some() || deadline != run.state.deadline {
                    run.configure(settings.unwrap_or_else(|| (*run.settings).clone()), deadline, person(by));
                }
                builds.iter().for_each(|pin| run.pin(pin, person(by)));
                run.retry(&plan, person(by));
                Ok(first)
            } else {
                Err(nodes.last().map_or(root, |&(node, _)| node))
            }
        };
        match started {
            Ok(first) => open.acknowledge().await.map(|()| first),
            Err(node) => Err(futile(&open, node).await?),
        }
    }
}

fn unfinished_child_runs(state: &RunState) -> Vec<RunId> {
    let runs = state.child_runs().into_iter();
    runs.filter(|&(_, node)| state.node(node).status != NodeStatus::Done).map(|(run, _)| run).collect()
}

fn check_not_erased(state: &RunState, id: RunId) -> Result<(), Failure> {
    if state.erased == 0 {
        return Ok(());
    }
    Err(Failure::error(format!("values of run {id} have been erased, so it cannot go on")).hint("start a new run"))
}

fn retryable_root(state: &RunState, id: RunId) -> Result<NodeId, Failure> {
    check_not_erased(state, id)?;
    match (state.root(), state.status()) {
        (Some(root), RunStatus::Failed | RunStatus::Cancelled) => Ok(root),
        (_, RunStatus::Done) => Err(Failure::error(format!("run {id} succeeded, so there is nothing to retry"))),
        _ => Err(super::still_live(id)),
    }
}

/// Explains that a retry would only replay the failure of `node`, and what could be done instead.
async fn futile(run: &Arc<Run>, node: NodeId) -> Result<Failure, Failure> {
    let (name, mut calls) = {
        let state = &run.lock().state;
        let record = state.node(node).record.iter().rev();
        let calls =
            record.filter(|entry| entry.is_write() || entry.irrevocable || matches!(entry.kind, EntryKind::Spawn(_)));
        let child_name = |entry: &Entry| match entry.kind {
            EntryKind::Spawn(child) => Some(state.node(child).name.clone()),
            _ => None,
        };
        let calls: Vec<_> = calls.take(MOST_WRITES_LISTED).map(|entry| (*entry, child_name(entry))).collect();
        (state.node(node).name.clone(), calls)
    };
    calls.reverse();
    let mut hint = format!(
        "fix it and use `--with BUILD`, or run live from an earlier call with `plane retry {} --from SEQ`, \
         which does that call and all below it again:",
        run.id
    );
    for (entry, child) in calls {
        let what = match (entry.kind, child) {
            (_, Some(child)) => format!("start `{child}`, with all its writes"),
            (EntryKind::Wait, _) => "wait for a message or a race".into(),
            _ => match run.log.value(entry.call).await? {
                Request::Effect(effect) => shorten(&effect.describe(), 200),
                _ => "ask a person".into(),
            },
        };
        hint = format!("{hint}\n  {:>6}  {what}", entry.call);
    }
    Ok(Failure::error(format!("a retry would only replay the same failure of `{name}` (node {node})")).hint(hint))
}
