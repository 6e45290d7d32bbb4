//! Plans a replay and keeps its results. The replay itself is a run of [`plugin::Replayer`].
//!
//! Invariant: an answer that has been paid for is never asked for again, unless its case or the
//! target has changed or a person says so, and it is never deleted.

mod mock;
mod play;
pub mod plugin;

use std::collections::{BTreeMap, BTreeSet};

use plane_graph::{Failure, RunId, usage::Spend};
use serde::{Deserialize, Serialize};

use crate::{
    State,
    cases::{Case, Cases, Step, checks::Verdict},
    record::{Key, is_default},
    state::{REPLAY, cannot},
};

pub const MOCK: &str = "mock";
pub use mock::MODELS as MOCK_MODELS;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub provider: String,
    pub model: String,
    pub base_url: Option<String>,
    /// Of `schema`, `image` and `embeddings`, those that its API lacks.
    pub lacks: Vec<String>,
}

impl Target {
    pub fn title(&self) -> String {
        format!("{}/{}", self.provider, self.model)
    }

    pub fn is_mock(&self) -> bool {
        self.provider == MOCK
    }
}

/// All but the cases that bears on an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub target: Target,
    pub chain: bool,
    pub max_steps: u32,
}

/// One playing of one case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub case: String,
    /// From 1.
    pub round: u32,
    /// The case's, when it was played.
    pub digest: String,
    pub steps: Vec<Step>,
    /// Tools that were called and have no fixture in the case.
    #[serde(skip_serializing_if = "is_default")]
    pub without_fixture: BTreeSet<String>,
    /// Tools that were given a result that was recorded for other arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub loose_fixtures: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub trouble: Option<Trouble>,
    /// Of its judges, in their order.
    #[serde(skip_serializing_if = "is_default")]
    pub verdicts: Vec<Verdict>,
    /// As the run's log counts it, with requests that failed. None for the mock.
    #[serde(skip_serializing_if = "is_default")]
    pub spend: Option<Spend>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Schema,
    Length,
    Context,
    Declined,
    /// The model went on calling tools.
    Steps,
    /// No answer came, which says nothing of the model. The next replay asks again.
    Request,
}

impl Attempt {
    pub fn is_answered(&self) -> bool {
        self.trouble.as_ref().is_none_or(|trouble| trouble.cause != Cause::Request)
    }
}

/// `replay.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Replay {
    pub setup: Setup,
    pub rounds: u32,
    /// Present from before its run starts until that has ended and been read.
    pub open: Option<Open>,
    pub runs: Vec<RunId>,
    pub spent: Spend,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Open {
    pub key: String,
    /// Of all the cases.
    cases: String,
    concurrency: u32,
}

impl Open {
    pub fn run(&self) -> RunId {
        RunId::for_key(&self.key)
    }
}

/// The input of the run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub setup: Setup,
    pub concurrency: u32,
    /// Each with the rounds that it lacks.
    pub cases: Vec<(Case, Vec<u32>)>,
    /// The node type of each judge, by [`Plan::judge_name`].
    pub judges: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Estimate {
    pub cases: usize,
    /// If the target takes as many steps as the baseline did.
    pub requests: u64,
    pub most_requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { cases, requests, most_requests, input_tokens, output_tokens } = self;
        write!(out, "{cases} cases in {requests} requests")?;
        if most_requests > requests {
            write!(out, " (at most {most_requests})")?;
        }
        write!(out, ", about {input_tokens} input and {output_tokens} output tokens")
    }
}

impl Plan {
    pub fn judge_name(judge: &crate::cases::checks::Judge) -> String {
        format!("{} {}", judge.plugin.display(), judge.node.as_deref().unwrap_or_default())
    }

    pub fn estimate(&self) -> Estimate {
        let tokens = |value: serde_json::Value| value.to_string().len().div_ceil(4) as u64;
        let most_steps = if self.setup.chain { self.setup.max_steps } else { 1 };
        let mut all = Estimate { cases: self.cases.len(), ..Estimate::default() };
        for (case, rounds) in &self.cases {
            let (rounds, mut context) = (rounds.len() as u64, tokens(serde_json::json!(case.request)));
            let (steps, mut fixtures) = (&case.baseline.steps, case.fixtures.iter());
            all.most_requests += rounds * u64::from(most_steps);
            for step in (0..steps.len().clamp(1, most_steps as usize))
                .map(|index| steps.get(index).cloned().unwrap_or_default())
            {
                let said = tokens(serde_json::json!([step.text, step.tool_calls]));
                all.requests += rounds;
                all.input_tokens += rounds * context;
                all.output_tokens += rounds * step.usage.output_tokens.unwrap_or(said);
                context += said
                    + fixtures.by_ref().take(step.tool_calls.len()).map(|it| tokens(it.result.clone())).sum::<u64>();
            }
        }
        all
    }
}

/// A replay that is ready to start, or to go on. Nothing has been written yet.
pub struct Prepared {
    pub replay: Replay,
    pub plan: Plan,
    pub resumes: bool,
    /// The unfinished run of the replay that this one replaces.
    pub abandoned: Option<RunId>,
    /// `replay.json` holds answers that this one will not keep.
    sets_aside: bool,
}

impl Replay {
    pub fn answered(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.is_answered()).count()
    }

    /// The attempts that still hold for `case`, by round.
    pub fn attempts_at<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = &'a Attempt> {
        let digest = case.digest();
        self.attempts.iter().filter(move |it| it.case == case.id && it.digest == digest && it.round <= self.rounds)
    }

    pub(crate) fn missing(&self, cases: &Cases) -> Vec<(Case, Vec<u32>)> {
        let lacks = |case: &Case| {
            let answered = BTreeSet::from_iter(self.attempts_at(case).filter(|it| it.is_answered()).map(|it| it.round));
            let rounds = Vec::from_iter((1..=self.rounds).filter(|round| !answered.contains(round)));
            (!rounds.is_empty()).then(|| (case.clone(), rounds))
        };
        cases.cases.iter().filter_map(lacks).collect()
    }

    /// With `afresh`, no earlier answer is kept.
    pub fn prepare(
        state: &State,
        setup: Setup,
        rounds: u32,
        concurrency: u32,
        afresh: bool,
    ) -> Result<Prepared, Failure> {
        let (cases, earlier) = (Cases::read(state)?, state.read::<Self>(REPLAY)?.unwrap_or_default());
        if cases.cases.is_empty() {
            return Err(Failure::invalid("there are no cases to replay")
                .hint("`plane switch cases` says why each workflow has none"));
        }
        let digest = crate::cases::digest(serde_json::json!(cases));
        let (abandoned, resumes) =
            (earlier.open.as_ref().filter(|_| afresh).map(Open::run), earlier.open.is_some() && !afresh);
        if let Some(open) = earlier.open.as_ref().filter(|_| resumes) {
            let changes = [
                (earlier.setup.target != setup.target, "the target has"),
                (open.cases != digest, "the cases have"),
                (earlier.setup != setup || earlier.rounds != rounds, "`--chain`, `--max-steps` or `--repeat` has"),
            ];
            if let Some((_, what)) = changes.iter().find(|(has_changed, _)| *has_changed) {
                return Err(Failure::invalid(format!(
                    "cannot resume the replay on {}: {what} changed",
                    earlier.setup.target.title()
                ))
                .hint("put that back as it was, or start anew with `--fresh`"));
            }
        }
        let (had, mut replay) = (earlier.answered(), earlier);
        if afresh || replay.setup != setup {
            replay = Self { setup: setup.clone(), ..Self::default() };
        }
        replay.rounds = rounds;
        let digests = BTreeMap::from_iter(cases.cases.iter().map(|case| (&case.id, case.digest())));
        replay.attempts.retain(|attempt| digests.get(&attempt.case).is_none_or(|digest| *digest == attempt.digest));
        let key = format!("switch-{}", Key(rand::random()));
        let concurrency = replay.open.get_or_insert(Open { key, cases: digest, concurrency }).concurrency;
        let plan = Plan { setup, concurrency, cases: replay.missing(&cases), judges: BTreeMap::new() };
        Ok(Prepared { sets_aside: replay.answered() < had, replay, plan, resumes, abandoned })
    }

    /// Takes in what the open run has got. That run must have ended.
    pub fn close(&mut self, state: &State, attempts: Vec<Attempt>) -> Result<(), Failure> {
        self.runs.extend(self.open.take().map(|open| open.run()));
        attempts.iter().filter_map(|attempt| attempt.spend).for_each(|spend| self.spent += spend);
        let all = std::mem::take(&mut self.attempts).into_iter().chain(state.redacted(&attempts)?);
        self.attempts = BTreeMap::from_iter(all.map(|it| ((it.case.clone(), it.round), it))).into_values().collect();
        state.write(REPLAY, self)
    }
}

impl Prepared {
    /// Comes before the run starts, so that a crash at any moment leads back to that run.
    pub fn commit(&mut self, state: &State) -> Result<(), Failure> {
        let path = state.path(REPLAY);
        if self.sets_aside {
            std::fs::copy(&path, state.path(&state.unused_name(REPLAY, "earlier"))).map_err(cannot("copy", &path))?;
        }
        self.replay.open.take_if(|_| self.plan.cases.is_empty());
        state.write(REPLAY, &self.replay)
    }
}
