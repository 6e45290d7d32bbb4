//! Tells how a node came to be, and to its outcome or to one of its effects.

use std::sync::Arc;

use plane_engine::{Log, Outline};
use plane_graph::{
    Digest, Failure, NodeId, RunId, Seq, call,
    effect::{Effect, Verdict},
    event::{Answer, Kind},
    file::FileCall,
    fold::NodeStatus,
    outline::{Deed, Detail},
    step::StepBody,
};
use serde::{Deserialize, Serialize};

use super::{
    Brief, ERASED, Glimpse, Mention, Stamp, Subject, TurningPoint,
    brief::{excerpt, find_node},
    events::{describe_reply, describe_request, person, tagged},
    mentions,
    plot::{MOST_OF_A_LIST, Plot, notable},
    show::flags_at,
    subject::outline,
};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

const MOST_ACTS: usize = 4;
/// How many of a node's reads are looked through for ones worth telling.
const MOST_READS: usize = 50;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Why {
    pub run: Subject,
    /// By default, the node whose outcome is the run's.
    pub node: Option<String>,
    /// In place of a node: an effect or a question, by any of its events.
    pub event: Option<Seq>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Story {
    pub run: RunId,
    pub subject: Passage,
    /// The call of the subject that was asked about.
    pub call: Option<Seq>,
    /// What lies behind it, oldest first.
    pub passages: Vec<Passage>,
    /// How many more nodes do.
    pub untold: u64,
    pub turning_points: Vec<TurningPoint>,
    /// Where names came from that its failures were given, or its subject if that wrote or asked.
    pub mentions: Vec<Mention>,
    /// A person, or another run.
    pub started_by: String,
    pub started: Stamp,
    /// The run's, as they stood when the subject ended or had its answer.
    pub grants: Vec<String>,
    /// What the nearest step that narrows the subject's grants kept of them.
    pub narrowed_to: Option<Vec<String>>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Passage {
    pub node: Brief,
    pub plugin: String,
    pub digest: Digest,
    pub input: Glimpse,
    pub parent: Option<NodeId>,
    /// A few of its causes.
    pub causes: Vec<NodeId>,
    pub cause_count: u64,
    /// A few of its effects and questions.
    pub acts: Vec<Act>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Act {
    pub call: Seq,
    pub request: String,
    pub reply: Option<String>,
    /// Such as `approved by ada`.
    pub decisions: Vec<String>,
}

impl Request for Why {
    const NAME: &str = "why";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Story;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Story, Failure> {
        let outline = outline(&runtime.engine, self.run.log(&runtime.engine).await?, true).await?;
        let (subject, deed) = match (self.event, &self.node, outline.facts.root) {
            (Some(event), ..) => find_deed(&outline, event).await?,
            (None, None, Some(root)) => (root, None),
            (None, node, _) => (find_node(&outline, node.as_deref().unwrap_or("0")).await?, None),
        };
        Story::of(&outline, subject, deed).await
    }
}

impl Story {
    pub(crate) async fn of(outline: &Outline, subject: NodeId, deed: Option<Deed>) -> Result<Self, Failure> {
        let Outline { facts, log, .. } = outline;
        let Plot { told, untold, turning_points } = Plot::of(&outline.shape, subject);
        let mut passages = Vec::new();
        for id in told.into_iter().filter(|&id| id != subject) {
            passages.push(passage(outline, id, &outline.detail(id).await?, None).await?);
        }
        let detail = outline.detail(subject).await?;
        let narrowed_to = narrowed_to(outline, &detail).await?;
        let until = deed.map_or(detail.ended.map(|(seq, _)| seq), |deed| deed.answered).unwrap_or(facts.len);
        let acted = detail.status == NodeStatus::Failed || detail.deeds.iter().any(|deed| deed.weighty);
        let mut mentions = Vec::new();
        for node in turning_points.iter().map(|point| point.failed).chain(acted.then_some(subject)) {
            mentions.extend(mentions::behind(outline, node).await?);
        }
        let starter = person(&log.event(0).await?.actor);
        Ok(Self {
            run: log.run(),
            subject: passage(outline, subject, &detail, deed).await?,
            call: deed.map(|deed| deed.call),
            passages,
            untold,
            turning_points,
            mentions,
            started_by: facts.summary.parent.map_or(starter, |run| format!("run {run}")),
            started: Stamp(facts.summary.started),
            grants: flags_at(outline, until).await?,
            narrowed_to,
        })
    }
}

/// What the nearest step that narrows a node's grants kept of them.
pub(super) async fn narrowed_to(outline: &Outline, node: &Detail) -> Result<Option<Vec<String>>, Failure> {
    let Some(narrower) = node.narrowed_by else { return Ok(None) };
    Ok(outline.log.kept::<StepBody>(outline.detail(narrower).await?.step).await?.and_then(|step| step.grants))
}

/// The node of an event, and the effect or question that the event is a part of, if any.
async fn find_deed(outline: &Outline, seq: Seq) -> Result<(NodeId, Option<Deed>), Failure> {
    let run = outline.log.run();
    let unknown = || {
        Failure::invalid(format!("run {run} has no event {seq} that belongs to a node"))
            .hint(format!("`plane events {run}` lists the events"))
    };
    if seq >= outline.facts.len {
        return Err(unknown());
    }
    let event = outline.log.event(seq).await?;
    let node = event.node.filter(|node| (node.0 as usize) < outline.shape.count()).ok_or_else(unknown)?;
    let call = match event.kind {
        Kind::Attempted { call, .. }
        | Kind::Asked { call, .. }
        | Kind::Decided { call, .. }
        | Kind::Answered { call, .. } => call,
        _ => seq,
    };
    Ok((node, outline.detail(node).await?.deeds.into_iter().find(|deed| deed.call == call)))
}

/// With `focus`, it tells that and nothing that the node did later.
async fn passage(outline: &Outline, id: NodeId, node: &Detail, focus: Option<Deed>) -> Result<Passage, Failure> {
    let (shape, pin) = (&outline.shape, outline.plugin(node)?);
    let mut causes = notable(shape, shape.causes(id), MOST_OF_A_LIST);
    causes.sort();
    Ok(Passage {
        plugin: pin.name.to_string(),
        digest: pin.digest,
        input: Glimpse::of(&outline.log, node.step, |step: StepBody| step.input).await?,
        parent: shape.parent(id),
        causes,
        cause_count: shape.causes(id).len() as u64,
        acts: acts(outline, &node.deeds, focus).await?,
        node: Brief::of(outline, id, node).await?,
    })
}

/// The latest writes, refusals and questions, and then the first reads as far as there is room.
async fn acts(outline: &Outline, deeds: &[Deed], focus: Option<Deed>) -> Result<Vec<Act>, Failure> {
    let log = &outline.log;
    let earlier = || deeds.iter().copied().filter(|deed| focus.is_none_or(|focus| deed.call < focus.call));
    let weighty = earlier().rev().filter(|deed| deed.weighty).take(MOST_ACTS);
    let reads = earlier().filter(|deed| !deed.weighty).take(MOST_READS);
    let chosen: Vec<Deed> =
        focus.map(|deed| Deed { weighty: true, ..deed }).into_iter().chain(weighty).chain(reads).collect();
    let mut acts: Vec<Act> = Vec::new();
    for Deed { call, answered, verdict, weighty } in chosen {
        let request: Option<call::Request> = log.kept(call).await?;
        if request.as_ref().is_some_and(is_routine) && !weighty && verdict == Some(Verdict::Applied) {
            continue;
        }
        let decisions = decisions(outline, call).await?;
        let request = request.map_or_else(|| ERASED.into(), |request| excerpt(&describe_request(&request)));
        let reply = match answered {
            Some(seq) => reply(log, seq).await?,
            None => None,
        };
        acts.push(Act { call, request, reply, decisions });
        if acts.len() == MOST_ACTS {
            break;
        }
    }
    acts.sort_by_key(|act| act.call);
    Ok(acts)
}

pub(super) async fn decisions(Outline { facts, log, .. }: &Outline, call: Seq) -> Result<Vec<String>, Failure> {
    let mut decisions = Vec::new();
    for &(_, decided) in facts.decisions.iter().filter(|decision| decision.0 == call) {
        let event = log.event(decided).await?;
        if let Kind::Decided { decision, .. } = event.kind {
            decisions.push(format!("{} by {} at {}", tagged(&decision).0, person(&event.actor), event.time));
        }
    }
    Ok(decisions)
}

fn is_routine(request: &call::Request) -> bool {
    use FileCall::{Open, Read, Stat};
    matches!(request, call::Request::Effect(Effect::File(Open { .. } | Stat(_) | Read { offset: 1.., .. })))
}

async fn reply(log: &Log, answered: Seq) -> Result<Option<String>, Failure> {
    let event = log.event(answered).await?;
    Ok(match event.kind {
        Kind::Answered { answer: Answer::Reply(_), .. } => {
            Some(log.kept_of(&event).await?.map_or_else(|| ERASED.into(), |reply| excerpt(&describe_reply(&reply))))
        }
        _ => None,
    })
}
