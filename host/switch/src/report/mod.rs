//! Sets a replay's answers against the checks and the baseline.
//!
//! Invariant: a case passes only if it has a real check, every check held in every round, and
//! every tool that the target called had a fixture.

mod advice;
mod page;
mod stats;

use std::{collections::BTreeMap, io::Write};

use plane_graph::{Failure, RunId, text::shorten, usage::Spend};
use serde::{Deserialize, Serialize};
pub use stats::{Comparison, Rate};

use crate::{
    State,
    cases::{
        Case, Cases, Coverage, Step, answer,
        checks::{Check, Verdict, misfit},
        tool_calls,
    },
    import::app_config::App,
    map::Workflows,
    record::Fidelity,
    replay::{Attempt, Cause, Replay, Setup},
    state::{APP, PAGE, REPLAY, REPORT},
};

/// `report.json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub setup: Setup,
    pub rounds: u32,
    pub runs: Vec<RunId>,
    pub spent: Spend,
    pub outcomes: Outcomes,
    /// What the figures do not show.
    pub caveats: Vec<String>,
    pub workflows: Vec<WorkflowReport>,
    /// The workflows without cases, each with its number of calls and tasks.
    pub not_covered: BTreeMap<String, u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcomes {
    pub cases: usize,
    pub passed: usize,
    pub failed: usize,
    pub unverified: usize,
    /// No answer came.
    pub errors: usize,
    /// Of the cases that passed or failed.
    pub pass_rate: Option<Rate>,
    /// Of the cases with several answers, those whose outcome varied.
    pub noise: Option<Rate>,
    pub pass_rate_by_round: Vec<Option<Rate>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkflowReport {
    pub id: String,
    pub name: String,
    pub confirmed: bool,
    pub recorded_calls: u64,
    pub outcomes: Outcomes,
    pub tools: ToolBehaviour,
    /// Medians for a case, over those that both sides have the figure for.
    pub latency_ms: Comparison,
    pub input_tokens: Comparison,
    pub output_tokens: Comparison,
    pub cost: Comparison,
    /// What the recorded requests use that the target lacks, or that was not sent to it.
    pub gaps: Vec<Finding>,
    pub changes: Vec<Finding>,
    pub cases: Vec<CaseReport>,
}

/// Each map counts cases.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ToolBehaviour {
    /// Of the cases in which either side called a tool.
    pub same_tools: Option<Rate>,
    pub missed: BTreeMap<String, usize>,
    pub added: BTreeMap<String, usize>,
    pub without_fixture: BTreeMap<String, usize>,
    pub invalid_arguments: BTreeMap<String, usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub text: String,
    pub cases: Vec<String>,
}

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Failed,
    Error,
    Unverified,
    Passed,
}

/// All but `rounds` is of its worst round.
#[derive(Debug, Serialize, Deserialize)]
pub struct CaseReport {
    pub id: String,
    pub outcome: Outcome,
    pub reasons: Vec<String>,
    pub rounds: Vec<Outcome>,
    pub coverage: Coverage,
    pub fidelity: Fidelity,
    pub origin: String,
    /// The share of words that the two sides have in common. It helps to sort cases for reading,
    /// and says nothing about which is right.
    pub similarity_for_triage: Option<f64>,
    pub asked: String,
    pub baseline: Vec<String>,
    pub target: Vec<String>,
}

/// A case with its worst attempt.
struct Judged<'a> {
    case: &'a Case,
    attempt: Option<&'a Attempt>,
    /// As far as the replay could have got.
    baseline: &'a [Step],
    failed_checks: Vec<(&'a Check, String)>,
    invalid_arguments: Vec<(&'a str, String)>,
    outcome: Outcome,
    reasons: Vec<String>,
    rounds: Vec<Outcome>,
}

impl<'a> Judged<'a> {
    fn new(case: &'a Case, replay: &'a Replay) -> Self {
        let attempts = BTreeMap::from_iter(replay.attempts_at(case).map(|attempt| (attempt.round, attempt)));
        let judged = |round| Self::round(case, attempts.get(&round).copied(), replay.setup.chain);
        let mut all = Vec::from_iter((1..=replay.rounds.max(1)).map(judged));
        let rounds = Vec::from_iter(all.iter().map(|round| round.outcome));
        all.sort_by_key(|round| round.outcome);
        Self { rounds, ..all.swap_remove(0) }
    }

    fn round(case: &'a Case, attempt: Option<&'a Attempt>, is_chained: bool) -> Self {
        let steps = &case.baseline.steps;
        let mut judged = Self {
            case,
            attempt,
            baseline: if is_chained { steps } else { &steps[..steps.len().min(1)] },
            failed_checks: Vec::new(),
            invalid_arguments: Vec::new(),
            outcome: Outcome::Error,
            reasons: vec!["it has not been replayed as it now stands".into()],
            rounds: Vec::new(),
        };
        if let Some(attempt) = attempt {
            (judged.outcome, judged.reasons) = judged.decide(attempt, is_chained);
        }
        judged
    }

    fn decide(&mut self, attempt: &'a Attempt, is_chained: bool) -> (Outcome, Vec<String>) {
        let (case, mut failures, mut doubts) = (self.case, Vec::new(), Vec::new());
        let mut verdicts = attempt.verdicts.iter();
        match &attempt.trouble {
            Some(trouble) if trouble.cause == Cause::Request => return (Outcome::Error, vec![trouble.message.clone()]),
            Some(trouble) if trouble.cause == Cause::Steps && self.baseline.len() > attempt.steps.len() => {
                doubts.push("it stopped at `--max-steps`, and the baseline took more".into());
            }
            Some(trouble) => failures.push(trouble.message.clone()),
            None => {
                for check in &case.checks {
                    let is_reached = is_chained || answer(&attempt.steps).is_some();
                    let judged = check.judge().and_then(|_| verdicts.next().cloned()).filter(|_| is_reached);
                    match judged.unwrap_or_else(|| check.apply(case, &attempt.steps, is_chained)) {
                        Verdict::Passed => {}
                        Verdict::Undecided(why) => doubts.push(format!("{}: {why}", check.describe())),
                        Verdict::Failed(why) => {
                            failures.push(format!("the check that it {} failed: {why}", check.describe()));
                            self.failed_checks.push((check, why));
                        }
                    }
                }
            }
        }
        for call in tool_calls(&attempt.steps).filter(|call| !case.guessed_tools.contains(&call.name)) {
            let tool = case.request.tools.iter().find(|tool| tool.name == call.name);
            if let Some(why) = tool.and_then(|tool| misfit(&tool.parameters, &call.arguments)) {
                failures.push(format!("the arguments of {} do not fit its schema: {why}", call.name));
                self.invalid_arguments.push((&call.name, why));
            }
        }
        if self.is_mute() {
            failures.push("its final answer is empty".into());
        }
        doubts.extend(
            self.unchecked_fixtures(is_chained)
                .map(|tool| format!("{tool} has no fixture for its arguments, and no check says which are right")),
        );
        doubts.extend(attempt.without_fixture.iter().map(|tool| format!("{tool} has no fixture")));
        if attempt.trouble.is_none() && !case.checks.iter().any(Check::is_real) {
            doubts.push("it has no check".into());
        }
        // What a model does after a placeholder says little about what it would do after the real result.
        let was_misled = is_chained && !attempt.without_fixture.is_empty();
        let outcome = match (failures.is_empty(), doubts.is_empty()) {
            (false, _) if !was_misled => Outcome::Failed,
            (true, true) => Outcome::Passed,
            _ => Outcome::Unverified,
        };
        let loose = attempt.loose_fixtures.iter().filter(|_| is_chained);
        let notes = loose.map(|tool| format!("{tool} was answered with a result recorded for other arguments"));
        (outcome, failures.into_iter().chain(doubts).chain(notes).collect())
    }

    /// The target ended without a word, where the baseline answered.
    fn is_mute(&self) -> bool {
        let is_blank = |steps| answer(steps).map(|text| text.trim().is_empty());
        let sound = self.attempt.filter(|attempt| attempt.trouble.is_none());
        sound.is_some_and(|attempt| is_blank(&attempt.steps) == Some(true)) && is_blank(self.baseline) == Some(false)
    }

    /// Tools whose result for other arguments was fed back. A right answer may then follow a wrong call.
    fn unchecked_fixtures(&self, is_chained: bool) -> impl Iterator<Item = &'a String> + use<'a> {
        let checks = &self.case.checks;
        let is_checked = move |tool: &String| {
            checks
                .iter()
                .any(|it| matches!(it, Check::Tool { name, arguments } if name == tool && !arguments.is_empty()))
        };
        let loose = self.attempt.filter(|_| is_chained).into_iter().flat_map(|attempt| &attempt.loose_fixtures);
        loose.filter(move |tool| !is_checked(tool))
    }

    /// The target's steps, if it answered.
    fn steps(&self) -> Option<&'a [Step]> {
        self.attempt.filter(|attempt| attempt.is_answered() && !attempt.steps.is_empty()).map(|attempt| &*attempt.steps)
    }

    fn report(&self) -> CaseReport {
        const SHOWN: usize = 2000;
        let lines = |steps: &[Step]| {
            let each = steps.iter().flat_map(|step| {
                let calls = step.tool_calls.iter().map(|call| format!("→ {}({})", call.name, call.arguments));
                Some(step.text.clone()).filter(|text| !text.is_empty()).into_iter().chain(calls)
            });
            Vec::from_iter(each.map(|line| shorten(&line, SHOWN)))
        };
        let (case, baseline, target) =
            (self.case, lines(self.baseline), lines(self.attempt.map_or(&[], |it| &it.steps)));
        let gist = |steps: &[Step], lines: &[String]| shorten(answer(steps).unwrap_or(&lines.join(" ")), SHOWN);
        let similarity =
            self.steps().map(|steps| stats::similarity(&gist(self.baseline, &baseline), &gist(steps, &target)));
        CaseReport {
            id: case.id.clone(),
            outcome: self.outcome,
            reasons: self.reasons.clone(),
            rounds: self.rounds.clone(),
            coverage: case.coverage,
            fidelity: case.fidelity,
            origin: case.origin.clone(),
            similarity_for_triage: similarity,
            asked: shorten(case.request.messages.last().map_or("", |message| &message.text), SHOWN),
            baseline: baseline
                .into_iter()
                .chain(case.baseline.error.iter().map(|error| format!("✗ {error}")))
                .collect(),
            target,
        }
    }
}

pub fn report(state: &State) -> Result<Report, Failure> {
    let (replay, cases, map) = (state.need::<Replay>(REPLAY, "replay")?, Cases::read(state)?, Workflows::read(state)?);
    if let Some(open) = &replay.open {
        return Err(Failure::invalid(format!("the replay, run {}, has not been seen to its end", open.run()))
            .hint("give the same `plane switch replay` command again, which resumes it"));
    }
    let app: App = state.read(APP)?.unwrap_or_default();
    let all = Vec::from_iter(cases.cases.iter().map(|case| Judged::new(case, &replay)));
    let mut ids = Vec::from_iter(map.workflows.iter().map(|workflow| &workflow.id));
    for case in &cases.cases {
        ids.extend((!ids.contains(&&case.workflow)).then_some(&case.workflow));
    }
    let (mut workflows, mut not_covered) = (Vec::new(), BTreeMap::new());
    for id in ids {
        let workflow = map.workflows.iter().find(|workflow| workflow.id == *id).cloned().unwrap_or_default();
        let (mut own, totals) =
            (Vec::from_iter(all.iter().filter(|it| it.case.workflow == *id)), workflow.observed.totals);
        if own.is_empty() {
            not_covered.insert(id.clone(), totals.model_calls + totals.tasks);
            continue;
        }
        own.sort_by_key(|judged| judged.outcome);
        let compare =
            |figure: fn(&Step) -> Option<u64>| {
                let total = |steps: &[Step]| steps.iter().map(|step| Some(figure(step)? as f64)).sum::<Option<f64>>();
                Comparison::of(own.iter().filter_map(|it| {
                    Some((total(it.baseline).filter(|_| !it.baseline.is_empty()), total(it.steps()?)))
                }))
            };
        let cost = Comparison::of(own.iter().filter_map(|it| {
            let priced = it
                .attempt?
                .spend
                .filter(|spend| spend.unknown_calls + spend.unpriced_calls == 0)
                .and_then(|spend| spend.cost);
            let listed: Option<f64> =
                it.steps()?.iter().map(|step| app.cost(&replay.setup.target.title(), &step.usage)).sum();
            let baseline =
                it.baseline.iter().map(|step| step.cost).sum::<Option<f64>>().filter(|_| !it.baseline.is_empty());
            Some((baseline, priced.map(|cost| cost.units()).or(listed)))
        }));
        let latency_ms = compare(|step| step.latency_ms);
        workflows.push(WorkflowReport {
            id: id.clone(),
            name: if workflow.name.is_empty() { id.clone() } else { workflow.name.clone() },
            confirmed: workflow.confirmed,
            recorded_calls: totals.model_calls,
            outcomes: Outcomes::of(&own, replay.rounds),
            tools: ToolBehaviour::of(&own),
            gaps: advice::gaps(&own, &replay.setup.target),
            changes: advice::changes(&own, &workflow, &latency_ms, replay.setup.chain),
            latency_ms,
            input_tokens: compare(|step| step.usage.input_tokens),
            output_tokens: compare(|step| step.usage.output_tokens),
            cost,
            cases: own.iter().map(|judged| judged.report()).collect(),
        });
    }
    let all = Vec::from_iter(&all);
    let (outcomes, caveats) = (Outcomes::of(&all, replay.rounds), advice::caveats(&all, &replay, &workflows));
    let Replay { setup, rounds, runs, spent, .. } = &replay;
    let (setup, rounds, runs, spent) = (setup.clone(), *rounds, runs.clone(), *spent);
    let report = state.redacted(&Report { setup, rounds, runs, spent, outcomes, caveats, workflows, not_covered })?;
    state.replace(PAGE, |file| file.write_all(page::render(&report).0.as_bytes()))?;
    state.write(REPORT, &report)?;
    Ok(report)
}
