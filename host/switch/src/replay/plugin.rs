//! The nodes of a replay. They are built into the host, and call it as a guest would.
//!
//! Invariant: their calls depend only on their input and on the replies, so the engine can resume
//! them from the record. They ask for no grant but the model's, and pass none to a judge.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use plane_graph::{
    Failure, FailureKind, Json, NodeId,
    call::{Call, Progress, Reply, Wait},
    description::{Description, NodeType},
    seam::{Exit, Halt, Host, Job, Plugin},
    step::Step,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Plan, Setup, play};
use crate::cases::Case;

/// What the store keeps in the place of a `.wasm` file. Its digest identifies the plugin.
pub const IDENTITY: &[u8] = b"plane's built-in replay of cases, version 1";
pub const ROOT: &str = "replay";
pub const CASE: &str = "case";

pub struct Replayer(Description);

impl Default for Replayer {
    fn default() -> Self {
        let node = |name: &str, about: &str| NodeType {
            name: name.into(),
            description: Some(about.into()),
            ..NodeType::default()
        };
        Self(Description {
            name: "switch".into(),
            nodes: vec![node(ROOT, "Plays each case on a target"), node(CASE, "Plays one case once")],
            entry: Some(ROOT.into()),
            grants: Some(vec!["model=*".into()]),
            ..Description::default()
        })
    }
}

/// The input of a case's node.
#[derive(Serialize, Deserialize)]
pub(super) struct Playing {
    pub setup: Setup,
    pub case: Case,
    pub round: u32,
    pub judges: BTreeMap<String, String>,
}

/// Calls the host. Whatever ends the node is an [`Exit`].
pub(super) struct Node(Arc<dyn Host>);

impl Node {
    pub async fn call(&self, call: impl Into<Call>) -> Result<Reply, Exit> {
        match self.0.call(call.into()).await {
            Err(Halt) => Err(Exit::Halted),
            Ok(Reply::Failed(failure)) if failure.kind == FailureKind::Cancelled => Err(Exit::Failed(failure)),
            Ok(reply) => Ok(reply),
        }
    }

    pub async fn spawn(&self, step: Step) -> Result<Result<NodeId, Failure>, Exit> {
        Ok(match self.call(Call::Spawn(step.into())).await? {
            Reply::Node(node) => Ok(node),
            other => Err(failure_of(other)),
        })
    }

    pub async fn join(&self, node: NodeId) -> Result<Result<Json, Failure>, Exit> {
        Ok(match self.call(Call::Wait(Wait::Join { nodes: [node].into(), need: 1 }, None)).await? {
            Reply::Joined(mut ended) if ended.len() == 1 => ended.swap_remove(0).1,
            other => Err(failure_of(other)),
        })
    }

    /// Has at most the plan's number of cases under way, and plays every case once before any twice.
    async fn replay(&self, Plan { setup, concurrency, cases, judges }: Plan) -> Result<Json, Exit> {
        let mut all =
            Vec::from_iter(cases.iter().flat_map(|(case, rounds)| rounds.iter().map(move |&round| (round, case))));
        all.sort_by_key(|(round, _)| *round);
        let (total, mut waiting, mut started) = (all.len() as u64, all.into_iter(), 0);
        for done in 0..total {
            while started - done < u64::from(concurrency.max(1))
                && let Some((round, case)) = waiting.next()
            {
                let playing = Playing { setup: setup.clone(), case: case.clone(), round, judges: judges.clone() };
                let mut step = Step::new(CASE, json!(playing).into());
                let label = plane_graph::text::shorten(&case.id, 200);
                step.body.label = Some(if round == 1 { label } else { format!("{label}, round {round}") });
                step.body.grants = Some(vec![format!("model={}", setup.target.title())]);
                self.spawn(step).await?.map_err(Exit::Failed)?;
                started += 1;
            }
            match self.call(Call::Wait(Wait::NextEnded, None)).await? {
                // A case that a person has cancelled is left for the next replay.
                Reply::Ended(Some(node)) => _ = self.join(node).await?,
                other => return Err(Exit::Failed(failure_of(other))),
            }
            self.call(Call::Progress(Progress { done: done + 1, total: Some(total), text: String::new() })).await?;
        }
        Ok(json!({ "played": total }).into())
    }

    async fn run(&self, job: &Job) -> Result<Json, Exit> {
        match &*job.node_type {
            ROOT => self.replay(input(job)?).await,
            _ => Ok(json!(play::play(self, &input(job)?).await?).into()),
        }
    }
}

pub(super) fn failure_of(reply: Reply) -> Failure {
    match reply {
        Reply::Failed(failure) | Reply::Effect(plane_graph::effect::EffectReply::Failed(failure)) => failure,
        _ => Failure::error("the host gave a reply of another kind"),
    }
}

fn input<T: DeserializeOwned>(job: &Job) -> Result<T, Exit> {
    serde_json::from_str(&job.input.0)
        .map_err(|error| Exit::Failed(Failure::invalid(format!("the input is wrong: {error}"))))
}

#[async_trait]
impl Plugin for Replayer {
    fn description(&self) -> &Description {
        &self.0
    }

    async fn run(&self, job: Job, host: Arc<dyn Host>) -> Exit {
        Node(host).run(&job).await.map_or_else(|exit| exit, Exit::Done)
    }
}
