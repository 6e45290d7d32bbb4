//! One run as a whole.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use plane_engine::Outline;
use plane_graph::{
    Digest, Failure, Json, NodeId, RunId, Seq,
    call::Reply,
    event::{Kind, Settings},
    fold::{NodeStatus, RunStatus},
    grants::Grants,
    step::StepBody,
    text::shell_word,
    usage::Spend,
};
use serde::{Deserialize, Serialize};

use super::{
    Branch, ERASED, PendingItem, Stamp, Subject,
    brief::{LARGEST_GLIMPSED, label},
    pending,
    subject::outline,
    tree,
};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

/// A longer list of causes is given whole only once, however many nodes share it.
const MOST_REPEATED_CAUSES: usize = 16;
/// Of refusals and of pending items, unless all are asked for.
const MOST_LISTED: usize = 5;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Show {
    pub run: Subject,
    /// Every node, refusal and pending item and whole values, in place of the folded tree.
    pub complete: bool,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Shown {
    pub id: RunId,
    pub status: RunStatus,
    pub plugin: String,
    /// The build that the run's latest first node runs.
    pub digest: Digest,
    pub key: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub parent: Option<RunId>,
    pub started: Stamp,
    pub ended: Option<Stamp>,
    /// Each as its flag, without the values of variables.
    pub grants: Vec<String>,
    /// This and `result` are left out if they are very large, unless all is asked for.
    pub input: Option<Json>,
    pub result: Option<Json>,
    pub error: Option<Failure>,
    /// How many values have been erased.
    pub erased: u64,
    /// It comes from a backup, so each of its writes waits for a person.
    pub restored: bool,
    /// For a fork: the original, and where the files that it changed are.
    pub fork_of: Option<RunId>,
    pub fork_files: Option<std::path::PathBuf>,
    /// Of its own model calls, without those of its child runs.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub usage: Option<Spend>,
    pub event_count: u64,
    pub node_count: u64,
    pub nodes: Vec<NodeRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<serde_json::Value>")]
    pub tree: Vec<Branch>,
    pub refusal_count: u64,
    pub refusals: Vec<Refusal>,
    pub pending_count: u64,
    pub pending: Vec<PendingItem>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NodeRow {
    pub id: NodeId,
    pub name: String,
    pub label: Option<String>,
    pub status: NodeStatus,
    pub parent: Option<NodeId>,
    pub causes: Vec<NodeId>,
    /// If present, `causes` is only the start of this node's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_causes_as: Option<NodeId>,
    /// The child run that it stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    pub began: Option<Stamp>,
    pub ended: Option<Stamp>,
    /// Of its own model calls.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub usage: Option<Spend>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Refusal {
    pub node: Option<NodeId>,
    pub message: String,
    pub hint: Option<String>,
}

impl Request for Show {
    const NAME: &str = "show";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Shown;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Shown, Failure> {
        let outline = outline(&runtime.engine, self.run.log(&runtime.engine).await?, !self.complete).await?;
        let shown = Shown::of(runtime, &outline, self.complete).await?;
        Ok(match self.complete {
            true => Shown { nodes: nodes(&outline).await?, ..shown },
            false => Shown { tree: tree::of(&outline).await?, ..shown },
        })
    }
}

impl Shown {
    /// All but its nodes.
    pub(super) async fn of(runtime: &Runtime, outline: &Outline, complete: bool) -> Result<Self, Failure> {
        let Outline { facts, log, .. } = outline;
        let root = facts.root.ok_or_else(|| Failure::error(format!("run {} has no nodes", log.run())))?;
        let (first, root, summary) =
            (outline.detail(NodeId::ROOT).await?, outline.detail(root).await?, facts.summary.clone());
        let most = if complete { usize::MAX } else { MOST_LISTED };
        let largest = if complete { u64::MAX } else { LARGEST_GLIMPSED };

        let step = log.event(first.step).await?;
        let input = if step.value.size() <= largest { log.kept_of::<StepBody>(&step).await? } else { None };
        let (result, error) = match root.outcome {
            Some(seq) if root.status != NodeStatus::Done => (None, log.kept(seq).await?),
            Some(seq) if log.event(seq).await?.value.size() <= largest => (log.kept(seq).await?, None),
            _ => (None, None),
        };
        let (fork_of, top) = match &log.event(0).await?.kind {
            Kind::Started(launch) => {
                let top = launch.top.map_or(log.run(), |(top, _)| top);
                launch.fork.as_ref().map_or((None, None), |fork| (fork.of, Some(top)))
            }
            _ => (None, None),
        };
        Ok(Self {
            id: log.run(),
            status: summary.status,
            plugin: summary.plugin.into(),
            digest: outline.plugin(&root)?.digest,
            key: summary.key,
            labels: summary.labels,
            parent: summary.parent,
            started: Stamp(summary.started),
            ended: summary.ended.map(Stamp),
            grants: flags_at(outline, facts.len).await?,
            input: input.map(|step| step.input),
            result,
            error,
            erased: facts.erased,
            restored: facts.restored,
            fork_of,
            fork_files: top.and_then(|top| runtime.outside.overlay(top).files()),
            usage: summary.usage,
            event_count: facts.len,
            node_count: summary.nodes,
            nodes: Vec::new(),
            tree: Vec::new(),
            refusal_count: facts.refusals.len() as u64,
            refusals: refusals(outline, most).await?,
            pending_count: summary.pending,
            pending: pending::of(outline, most).await?,
        })
    }
}

/// The run's grants as they stood at an event.
pub(super) async fn flags_at(outline: &Outline, seq: Seq) -> Result<Vec<String>, Failure> {
    let Some(configured) = outline.facts.settings_at(seq) else { return Ok(Vec::new()) };
    let settings: Option<Settings> = outline.log.kept(configured).await?;
    Ok(settings.map_or_else(|| vec![ERASED.into()], |settings| flags(&settings.grants)))
}

pub(super) fn flags(grants: &Grants) -> Vec<String> {
    let files = grants.files.iter().map(ToString::to_string);
    let net = grants.net.iter().map(|grant| format!("--allow-net {}", shell_word(&grant.to_string())));
    let env = grants.env.iter().map(|grant| format!("--allow-env {}", grant.name));
    let secrets = grants.secrets.iter().map(|grant| format!("--secret {grant}"));
    files.chain(net).chain(env).chain(secrets).chain(grants.services.iter().map(ToString::to_string)).collect()
}

async fn nodes(outline: &Outline) -> Result<Vec<NodeRow>, Failure> {
    let Outline { shape, log, .. } = outline;
    let (mut first_with, mut rows) = (HashMap::new(), Vec::with_capacity(shape.count()));
    for id in shape.ids() {
        let (causes, detail) = (shape.causes(id), outline.detail(id).await?);
        let is_long = causes.len() > MOST_REPEATED_CAUSES;
        let first = is_long.then(|| *first_with.entry(causes.as_ptr().addr()).or_insert(id));
        let same_causes_as = first.filter(|&first| first != id);
        rows.push(NodeRow {
            id,
            name: shape.name(id).into(),
            label: label(log, &detail).await?,
            status: detail.status,
            parent: shape.parent(id),
            causes: causes[..same_causes_as.map_or(causes.len(), |_| MOST_REPEATED_CAUSES)].to_vec(),
            same_causes_as,
            run: detail.run,
            began: detail.began_at.map(Stamp),
            ended: detail.ended.map(|(_, time)| Stamp(time)),
            usage: detail.usage,
        });
    }
    Ok(rows)
}

async fn refusals(outline: &Outline, most: usize) -> Result<Vec<Refusal>, Failure> {
    let mut refusals = Vec::new();
    for &seq in outline.facts.refusals.iter().take(most) {
        let event = outline.log.event(seq).await?;
        if let Some(Reply::Failed(Failure { message, hint, .. })) = outline.log.kept_of(&event).await? {
            refusals.push(Refusal { node: event.node, message, hint });
        }
    }
    Ok(refusals)
}
