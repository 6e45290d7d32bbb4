//! Picks turns of the history as cases: what was asked, what the tools gave, and what counts as success.

mod build;
pub mod checks;
mod conversation;
mod pick;

use checks::Check;
use plane_graph::{
    Failure,
    model::{ToolChoice, ToolOffer, ToolProposal},
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Edits, State,
    edits::{self, Edited},
    groups::groups,
    history::History,
    map::Workflows,
    record::{Fidelity, Key, Message, Usage, is_default},
    state::CASES,
};

pub const USUAL_PER_WORKFLOW: usize = 12;

/// `cases.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    pub cases: Vec<Case>,
}

impl Edited for Cases {
    const FILE: &str = CASES;
    const LIST: &str = "cases";
}

/// One turn: from a user's message to the final answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub id: String,
    pub workflow: String,
    pub coverage: Coverage,
    pub skip: bool,
    pub notes: String,
    pub checks: Vec<Check>,
    /// The file and the position of its first call.
    pub origin: String,
    pub fidelity: Fidelity,
    /// What the original request had that `request` cannot carry.
    #[serde(skip_serializing_if = "is_default")]
    pub unsent: Vec<String>,
    /// Tools whose schemas are guessed from their calls.
    #[serde(skip_serializing_if = "is_default")]
    pub guessed_tools: Vec<String>,
    pub request: Request,
    pub fixtures: Vec<Fixture>,
    pub baseline: Baseline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    #[default]
    Common,
    Rare,
    Long,
    Failed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    pub system: String,
    pub messages: Vec<Message>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<ToolOffer>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_choice: ToolChoice,
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Vec<String>,
}

/// What a tool once gave.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fixture {
    pub tool: String,
    pub arguments: Value,
    /// Text, or JSON that is sent as text.
    pub result: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub is_error: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Baseline {
    pub model: Option<String>,
    pub error: Option<String>,
    pub steps: Vec<Step>,
}

/// One reply of a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: Vec<ToolProposal>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    #[serde(skip_serializing_if = "is_default")]
    pub latency_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
}

/// The text of the last step, unless that calls tools.
pub fn answer(steps: &[Step]) -> Option<&str> {
    steps.last().filter(|last| last.tool_calls.is_empty()).map(|last| &*last.text)
}

pub fn tool_calls(steps: &[Step]) -> impl Iterator<Item = &ToolProposal> {
    steps.iter().flat_map(|step| &step.tool_calls)
}

/// An editor that sorts the keys does not change it.
pub(crate) fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    Key::of(&[&value.to_string()]).to_string()
}

impl Case {
    /// Changes with whatever bears on a replay's result. Other checks are applied afterwards.
    pub fn digest(&self) -> String {
        let judges = Vec::from_iter(self.checks.iter().filter_map(Check::judge));
        digest(serde_json::json!([self.request, self.fixtures, judges]))
    }
}

impl Cases {
    /// Those that are not skipped, checked, and redacted once more since people edit them.
    pub fn read(state: &State) -> Result<Self, Failure> {
        let mut file: Self = state.need(CASES, "cases")?;
        edits::check_ids(state, CASES, file.cases.iter().map(|case| &*case.id))?;
        file.cases.retain(|case| !case.skip);
        let file = state.redacted(&file)?;
        for case in &file.cases {
            let mistake = match case.checks.iter().find_map(|check| check.validate().err()) {
                _ if case.id.trim().is_empty() => "it has no `id`".into(),
                _ if case.request.messages.is_empty() => "its request has no `messages`".into(),
                Some(mistake) => mistake,
                None => continue,
            };
            return Err(Failure::invalid(format!("the case `{}` has a mistake: {mistake}", case.id))
                .hint(format!("correct it in `{}`", state.path(CASES).display())));
        }
        Ok(file)
    }
}

#[derive(Debug, Serialize)]
pub struct Picked {
    pub cases: usize,
    /// Those that can only come out as unverified.
    pub without_checks: usize,
    pub workflows: Vec<Share>,
}

#[derive(Debug, Serialize)]
pub struct Share {
    pub id: String,
    pub coverage: std::collections::BTreeMap<Coverage, usize>,
    /// Why it has no cases, if it has none.
    pub left_out: Option<&'static str>,
}

pub fn cases(state: &State, per_workflow: usize, edits: Edits) -> Result<Picked, Failure> {
    let history = History::read(state)?;
    let (map, groups) = (Workflows::read(state)?, groups(state, &history)?);
    let (assigned, executions) = (map.assign(&groups)?, build::executions(&history));
    let wanted = map.workflows.par_iter().zip(&assigned).filter(|(workflow, _)| !workflow.ignore);
    let built = wanted.map(|(workflow, groups)| {
        let turns = pick::pick(&history, groups, per_workflow);
        build::Builder::new(state, &history, &executions, workflow).cases(&turns)
    });
    let cases = built.collect::<Result<Vec<_>, Failure>>()?.concat();
    let Cases { cases } = edits::merge(state, Cases { cases }, edits, |_| Ok(()))?;

    let share = |workflow: &crate::map::Workflow| {
        let mut coverage = std::collections::BTreeMap::new();
        cases
            .iter()
            .filter(|case| case.workflow == workflow.id)
            .for_each(|case| *coverage.entry(case.coverage).or_default() += 1);
        let left_out = coverage.is_empty().then_some(match workflow.observed.fidelity {
            _ if workflow.ignore => "ignored",
            Fidelity::DiscoveryOnly => "good for discovery, not replay",
            _ => "no turn has a user's message and is under 2 MiB",
        });
        Share { id: workflow.id.clone(), coverage, left_out }
    };
    let without_checks = cases.iter().filter(|case| !case.checks.iter().any(Check::is_real)).count();
    Ok(Picked { cases: cases.len(), without_checks, workflows: map.workflows.iter().map(share).collect() })
}
