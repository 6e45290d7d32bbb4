//! Compares two runs.
//!
//! Invariant: nodes are paired by where they stand: the same type, as the nth such child of paired
//! parents. Retries and upgrades count as the step that they carry on, and times are never compared.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use plane_engine::History;
use plane_graph::{
    Digest, Failure, Json, NodeId, RunId, Seq,
    agent::{AgentCall, AgentReply},
    call::{self, Reply},
    effect::EffectReply,
    event::{CallKind, Origin},
    file::FileReply,
    fold::{Entry, EntryKind, NodeStatus, RunState, RunStatus},
    http::HttpReply,
    model::{ModelCall, ModelReply},
    step::StepBody,
    text::{shorten, where_they_part},
    tool::{ToolCall, ToolReply},
    usage::Spend,
    value::{encode, meaning},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    ERASED, Subject,
    bodies::Pieces,
    events::{describe_reply, describe_request},
};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

const LONGEST_SHOWN: usize = 200;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Diff {
    pub runs: [Subject; 2],
    /// How many nodes that differ to list.
    pub most: usize,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Comparison {
    pub same: bool,
    pub runs: [Totals; 2],
    /// How many steps are alike in both, and how many are not.
    pub alike: u64,
    pub differing: u64,
    /// The first difference in each step, earliest first.
    pub differences: Vec<Mismatch>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Totals {
    pub id: RunId,
    pub status: RunStatus,
    pub build: String,
    /// The start of the result or the failure.
    pub outcome: Option<String>,
    pub nodes: u64,
    pub failed_nodes: u64,
    pub effects: u64,
    /// Those that were in fact attempted, and may have changed something.
    pub writes: u64,
    /// Those of the original's answers that a fork was given.
    pub recalled: u64,
    pub took_micros: u64,
    pub record_bytes: u64,
    pub disk_bytes: u64,
    /// Of the model calls that it made itself, and did not recall.
    pub usage: Option<Spend>,
    /// Those that it called, each as `PROVIDER/MODEL`.
    pub models: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Mismatch {
    /// None in the run that lacks the step.
    pub nodes: [Option<NodeId>; 2],
    pub name: String,
    /// `node`, `input`, `call`, `reply`, `output` or `outcome`.
    pub what: String,
    /// The call whose replies differ.
    pub call: Option<String>,
    pub sides: [String; 2],
    /// Where it is in the first run or, if it is not there, in the second.
    pub seq: Seq,
}

/// The first and the last node to work on a step.
#[derive(Clone, Copy)]
struct Step {
    first: NodeId,
    last: NodeId,
}

/// Numbers positions alike for both runs: the nth step of a type under a parent's position or, with
/// no count, the successor of the step at a position.
type Positions<'a> = HashMap<(Option<usize>, &'a str, Option<u32>), usize>;

fn steps<'a>(state: &'a RunState, positions: &mut Positions<'a>) -> BTreeMap<usize, Step> {
    let (mut steps, mut of_node) = (BTreeMap::<usize, Step>::new(), Vec::<usize>::new());
    let mut counts = HashMap::new();
    for (id, node) in (0..).map(NodeId).zip(&state.nodes) {
        let parent = node.parent.map(|parent| of_node[parent.0 as usize]);
        let (position, is_new) = match node.origin {
            Origin::Retry { of, .. } | Origin::Upgrade(of) => (of_node[of.0 as usize], false),
            // A fork gave the step another input before it began.
            Origin::Next(of) if state.node(of).began_at.is_none() => (of_node[of.0 as usize], true),
            Origin::Next(of) => {
                let next = positions.len();
                (*positions.entry((Some(of_node[of.0 as usize]), node.name.as_str(), None)).or_insert(next), true)
            }
            Origin::Root | Origin::Child(_) => {
                let count = counts.entry((parent, node.name.as_str())).and_modify(|count| *count += 1).or_insert(0);
                let next = positions.len();
                (*positions.entry((parent, node.name.as_str(), Some(*count))).or_insert(next), true)
            }
        };
        let first = steps.get(&position).filter(|_| !is_new).map_or(id, |step| step.first);
        steps.insert(position, Step { first, last: id });
        of_node.push(position);
    }
    steps
}

/// The child runs that have been looked at, since an export can name one any number of times.
type Seen = BTreeSet<RunId>;

/// Something to compare, and how it is shown.
struct Told {
    gist: Vec<u8>,
    text: String,
}

impl Told {
    fn text(text: impl Into<String>) -> Self {
        let text: String = text.into();
        Self { gist: meaning(text.as_bytes()).0.into(), text }
    }

    fn request(request: Option<call::Request>) -> Self {
        use plane_graph::{effect::Effect, http::HttpCall};
        let Some(request) = request else { return Self::text(ERASED) };
        let text = describe_request(&request);
        match &request {
            call::Request::Effect(effect @ Effect::Http(HttpCall::Send(sent))) => {
                let headers =
                    sent.headers.iter().map(|(name, value)| format!(" {name}: {}", String::from_utf8_lossy(value)));
                let text = format!("{text} {}{}", String::from_utf8_lossy(&sent.body), String::from_iter(headers));
                Self { gist: effect.meaning().0.into(), text }
            }
            call::Request::Effect(effect @ Effect::Model(ModelCall::Chat(chat))) => {
                let said = Vec::from_iter(chat.messages.iter().map(|message| message.gist())).join(" | ");
                Self { gist: effect.meaning().0.into(), text: format!("{text}: {said}") }
            }
            // These name a call or a task by an id that no two runs share.
            call::Request::Effect(
                Effect::Tool(ToolCall::Answer(_)) | Effect::Agent(AgentCall::Await(_) | AgentCall::Cancel(_)),
            ) => Self::text(text),
            call::Request::Effect(Effect::Agent(AgentCall::Send(it))) => {
                let gist = json!([it.url, it.text, it.data, it.task.is_some(), it.context.is_some()]);
                Self { text, ..Self::text(gist.to_string()) }
            }
            call::Request::Effect(effect @ Effect::Mail(mail)) => {
                Self { gist: effect.meaning().0.into(), text: format!("{text} {}", mail.text) }
            }
            call::Request::Effect(effect) => Self { gist: effect.meaning().0.into(), text },
            // No two runs have the same child runs or parent.
            call::Request::Notify { message, .. } => {
                Self { gist: encode(&(&message.name, meaning(message.body.0.as_bytes()))).into(), text }
            }
            _ => Self::text(text),
        }
    }

    /// Leaves out times and who approved, which differ between any two runs.
    fn reply(reply: Option<Reply>) -> Self {
        let lossy = String::from_utf8_lossy;
        match &reply {
            None => Self::text(ERASED),
            Some(Reply::Approved(_)) => Self::text("approved"),
            Some(Reply::Effect(EffectReply::File(FileReply::Data(bytes)) | EffectReply::Stdin(bytes))) => {
                Self { gist: bytes.to_vec(), text: lossy(bytes).into() }
            }
            Some(Reply::Effect(EffectReply::File(FileReply::Entries(entries)))) => {
                Self::text(Vec::from_iter(entries.iter().map(|entry| entry.name.as_str())).join(" "))
            }
            Some(Reply::Effect(EffectReply::Program(ended))) => Self {
                gist: encode(ended).into(),
                text: format!("exit status {} {}{}", ended.status, lossy(&ended.stdout), lossy(&ended.stderr)),
            },
            Some(Reply::Effect(EffectReply::Config(pairs))) => {
                Self::text(Vec::from_iter(pairs.iter().map(|(key, value)| format!("{key}={value}"))).join(" "))
            }
            Some(Reply::Effect(EffectReply::Model(reply))) => match reply {
                ModelReply::Chat(_) => Self { text: reply.describe(), ..Self::text(reply.gist()) },
                ModelReply::Embed(it) => Self { text: reply.describe(), gist: encode(&it.vectors).into() },
            },
            Some(Reply::Effect(EffectReply::Tool(reply @ ToolReply::Used(used)))) => {
                let others = Vec::from_iter(used.content.iter().filter(|part| part["type"] != "text"));
                Self::text(reply.describe()).with(&json!([used.structured, others]))
            }
            Some(Reply::Effect(EffectReply::Agent(reply @ AgentReply::Answer(answer)))) => {
                Self::text(reply.describe()).with(&answer.artifacts.iter().map(|it| it["parts"].clone()).collect())
            }
            Some(reply) => Self::text(describe_reply(reply)),
        }
    }

    fn with(self, more: &Value) -> Self {
        let more = Self::text(more.to_string());
        Self { gist: [self.gist, more.gist].concat(), text: format!("{} {}", self.text, more.text) }
    }
}

struct Side<'a> {
    run: &'a History,
    step: Step,
}

impl Side<'_> {
    async fn input(&self) -> Result<(Seq, Told), Failure> {
        let seq = self.run.state.node(self.step.first).step;
        Ok((seq, Told::text(self.run.log.kept::<StepBody>(seq).await?.map_or(ERASED.into(), |step| step.input.0))))
    }

    fn entries(&self, kinds: &[CallKind]) -> Vec<Entry> {
        let record = self.run.state.node(self.step.last).record.iter().copied();
        record.filter(|entry| matches!(entry.kind, EntryKind::Called(kind) if kinds.contains(&kind))).collect()
    }

    async fn request(&self, entry: Option<&Entry>) -> Result<Told, Failure> {
        Ok(match entry {
            Some(entry) => Told::request(self.run.log.kept(entry.call).await?),
            None => Told::text("(no further call)"),
        })
    }

    async fn pieces(&self) -> Result<Pieces, Failure> {
        Pieces::of(&self.run.log, &self.run.state.node(self.step.last).record).await
    }

    /// Of a response, the gist is its status alone. That of its body comes beside it, if it was read whole.
    async fn reply(&self, entry: &Entry, pieces: &mut Pieces) -> Result<(Told, Option<Digest>), Failure> {
        use plane_graph::event::{Answer, Kind};
        let Some(answered) = entry.answered else { return Ok((Told::text("(no reply yet)"), None)) };
        let event = self.run.log.event(answered).await?;
        let told = match event.kind {
            Kind::Answered { answer: Answer::Reply(_), .. } => match self.run.log.kept_of(&event).await? {
                Some(Reply::Effect(EffectReply::Http(HttpReply::Response(response)))) => {
                    let body = pieces.join(&self.run.log, &response).await?;
                    let text = format!("status {} {}", response.status, String::from_utf8_lossy(&body.start));
                    return Ok((Told { gist: encode(&response.status).into(), text }, body.gist));
                }
                reply => Told::reply(reply),
            },
            Kind::Answered { answer: Answer::DigestOnly, .. } => {
                Told::text(self.run.log.kept_of(&event).await?.map_or(ERASED.into(), |it: Digest| it.to_string()))
            }
            _ => Told::text("(cancelled)"),
        };
        Ok((told, None))
    }

    async fn output(&self) -> Result<Told, Failure> {
        let bytes = super::printed(&self.run.state, &self.run.log, self.step.last).await?;
        Ok(Told { text: String::from_utf8_lossy(&bytes).into(), gist: bytes })
    }

    async fn outcome(&self) -> Result<Told, Failure> {
        let node = self.run.state.node(self.step.last);
        Ok(Told::text(match node.ended.and(node.outcome) {
            Some(seq) if node.status == NodeStatus::Done => {
                self.run.log.kept(seq).await?.map_or(ERASED.into(), |it: Json| it.0)
            }
            Some(seq) => {
                let message = self.run.log.kept(seq).await?.map_or(ERASED.into(), |it: Failure| it.message);
                format!("{}: {message}", node.status.name())
            }
            None => format!("({})", node.status.name()),
        }))
    }
}

async fn compare(a: &Side<'_>, b: &Side<'_>, seen: &mut Seen) -> Result<Option<Mismatch>, Failure> {
    let node = a.run.state.node(a.step.last);
    let differ = |seq, what: &str, call: Option<&Told>, [x, y]: [&Told; 2]| {
        (x.gist != y.gist || x.text.ends_with(ERASED)).then(|| Mismatch {
            nodes: [Some(a.step.last), Some(b.step.last)],
            name: node.name.to_string(),
            what: what.into(),
            call: call.map(|call| shorten(call.text.trim_end(), LONGEST_SHOWN)),
            sides: where_they_part([x.text.trim_end(), y.text.trim_end()], LONGEST_SHOWN),
            seq,
        })
    };
    let ((seq, input), (_, other)) = (a.input().await?, b.input().await?);
    if let found @ Some(_) = differ(seq, "input", None, [&input, &other]) {
        return Ok(found);
    }
    let end = node.ended.map_or(a.run.state.len, |(seq, _)| seq);
    let [ours, theirs] = [a, b].map(|side| side.entries(&[CallKind::Effect, CallKind::Question, CallKind::Notify]));
    let (mut our_pieces, mut their_pieces) = (a.pieces().await?, b.pieces().await?);
    for index in 0..ours.len().max(theirs.len()) {
        let (x, y) = (ours.get(index), theirs.get(index));
        let (seq, call) = (x.map_or(end, |entry| entry.call), a.request(x).await?);
        let mut found = differ(seq, "call", None, [&call, &b.request(y).await?]);
        if let (None, Some(x), Some(y)) = (&found, x, y) {
            let (mut x, mut y) = (a.reply(x, &mut our_pieces).await?, b.reply(y, &mut their_pieces).await?);
            if let (Some(ours), Some(theirs)) = (x.1, y.1) {
                x.0.gist.extend(ours.0);
                y.0.gist.extend(theirs.0);
            }
            found = differ(seq, "reply", Some(&call), [&x.0, &y.0]);
        }
        if found.is_some() {
            return Ok(found);
        }
    }
    if let Some(inner) = compare_child_runs(a, b, seen).await? {
        let name = if inner.name == node.name { inner.name } else { format!("{}/{}", node.name, inner.name) };
        return Ok(Some(Mismatch { nodes: [Some(a.step.last), Some(b.step.last)], name, seq: end, ..inner }));
    }
    let (outcome, other) = (a.outcome().await?, b.outcome().await?);
    // A plain command has no result but what it prints.
    if node.parent.is_none() && outcome.text == "null" && other.text == "null" {
        return Ok(differ(end, "output", None, [&a.output().await?, &b.output().await?]));
    }
    Ok(differ(end, "outcome", None, [&outcome, &other]))
}

/// The first difference between the child runs that two steps stand for.
async fn compare_child_runs(a: &Side<'_>, b: &Side<'_>, seen: &mut Seen) -> Result<Option<Mismatch>, Failure> {
    let [Some(x), Some(y)] = [a, b].map(|side| side.run.state.node(side.step.last).linked_run()) else {
        return Ok(None);
    };
    if x == y || !seen.insert(x) {
        return Ok(None);
    }
    let (Some(ours), Some(theirs)) = (a.run.child(x).await?, b.run.child(y).await?) else { return Ok(None) };
    Ok(Box::pin(compare_runs(&ours, &theirs, seen)).await?.1.into_iter().next())
}

/// How many steps are alike, and the first difference in each of the others, earliest first.
async fn compare_runs(a: &History, b: &History, seen: &mut Seen) -> Result<(u64, Vec<Mismatch>), Failure> {
    let mut positions = Positions::new();
    let (ours, mut theirs) = (steps(&a.state, &mut positions), steps(&b.state, &mut positions));
    let (mut alike, mut differences) = (0, Vec::new());
    for (position, step) in ours {
        let side = Side { run: a, step };
        let found = match theirs.remove(&position) {
            Some(step) => compare(&side, &Side { run: b, step }, seen).await?,
            None => Some(lone(&side, 0).await?),
        };
        alike += u64::from(found.is_none());
        differences.extend(found);
    }
    for step in theirs.into_values() {
        differences.push(lone(&Side { run: b, step }, 1).await?);
    }
    differences.sort_by_key(|found| found.seq);
    Ok((alike, differences))
}

async fn lone(side: &Side<'_>, index: usize) -> Result<Mismatch, Failure> {
    let (seq, input) = side.input().await?;
    let (mut nodes, mut sides) = ([None; 2], ["(none)"; 2].map(String::from));
    (nodes[index], sides[index]) = (Some(side.step.last), shorten(&input.text, LONGEST_SHOWN));
    let name = side.run.state.node(side.step.last).name.to_string();
    Ok(Mismatch { nodes, name, what: "node".into(), call: None, sides, seq })
}

/// The effects, writes and recalled replies of a run and its child runs.
async fn count_effects(run: &History, seen: &mut Seen) -> Result<[u64; 3], Failure> {
    let (state, mut effects) = (&run.state, BTreeMap::new());
    for entry in state.nodes.iter().flat_map(|node| &node.record) {
        if entry.kind == EntryKind::Called(CallKind::Effect) {
            let is_own = |attempted| state.cuts.last().is_none_or(|cut| cut.at < attempted);
            *effects.entry(entry.call).or_insert(false) |= entry.is_write() && entry.attempted.is_some_and(is_own);
        }
    }
    let writes = effects.values().filter(|&&is_write| is_write).count();
    let mut counts = [effects.len(), writes, state.recalled.len()].map(|count| count as u64);
    for child in state.child_runs().into_keys() {
        if seen.insert(child)
            && let Some(child) = run.child(child).await?
        {
            let more = Box::pin(count_effects(&child, seen)).await?;
            counts = std::array::from_fn(|index| counts[index] + more[index]);
        }
    }
    Ok(counts)
}

async fn totals(run: &History) -> Result<(Totals, String), Failure> {
    let History { state, log } = run;
    let root = state.root().ok_or_else(|| Failure::error(format!("run {} has no nodes", log.run())))?;
    let [effects, writes, recalled] = count_effects(run, &mut Seen::new()).await?;
    let (summary, pin, account) = (state.summary(), state.plugin(root), &state.accounts[0]);
    let totals = Totals {
        id: log.run(),
        status: summary.status,
        build: format!("{} {:.12}", pin.name, pin.digest),
        outcome: None,
        nodes: summary.nodes,
        failed_nodes: state.nodes.iter().filter(|node| node.status == NodeStatus::Failed).count() as u64,
        effects,
        writes,
        recalled,
        took_micros: summary.ended.unwrap_or(state.last_event_at).0.saturating_sub(summary.started.0),
        record_bytes: account.record_bytes,
        disk_bytes: account.disk_bytes,
        usage: summary.usage,
        models: state.outlays().into_iter().map(|outlay| outlay.model.into()).collect(),
    };
    Ok((totals, Side { run, step: Step { first: root, last: root } }.outcome().await?.text))
}

impl Request for Diff {
    const NAME: &str = "diff";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Comparison;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Comparison, Failure> {
        let a = History::read(self.runs[0].log(&runtime.engine).await?).await?;
        let b = History::read(self.runs[1].log(&runtime.engine).await?).await?;
        let (alike, mut differences) = compare_runs(&a, &b, &mut Seen::new()).await?;
        let differing = differences.len() as u64;
        differences.truncate(self.most);

        let ((mut first, x), (mut second, y)) = (totals(&a).await?, totals(&b).await?);
        let [x, y] = if x == y {
            [x, y].map(|text| shorten(&text, LONGEST_SHOWN))
        } else {
            where_they_part([&x, &y], LONGEST_SHOWN)
        };
        (first.outcome, second.outcome) =
            (first.status.has_ended().then_some(x), second.status.has_ended().then_some(y));
        Ok(Comparison { same: differing == 0, runs: [first, second], alike, differing, differences })
    }
}
