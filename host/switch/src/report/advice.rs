//! Turns what went wrong into what to do about it.

use plane_graph::text::shorten;

use super::{Comparison, Finding, Judged, Outcome, WorkflowReport};
use crate::{
    cases::checks::{Check, Verdict},
    map::Workflow,
    record::Fidelity,
    replay::{Cause, Replay, Target},
};

/// Gives each text once, with the cases that it is about.
fn gather(cases: &[&Judged], find: impl Fn(&Judged) -> Vec<String>) -> Vec<Finding> {
    let mut findings = Vec::<Finding>::new();
    for (text, id) in cases.iter().flat_map(|case| find(case).into_iter().map(|text| (text, case.case.id.clone()))) {
        match findings.iter_mut().find(|finding| finding.text == text) {
            Some(finding) if finding.cases.contains(&id) => {}
            Some(finding) => finding.cases.push(id),
            None => findings.push(Finding { text, cases: vec![id] }),
        }
    }
    findings
}

pub(super) fn gaps(cases: &[&Judged], target: &Target) -> Vec<Finding> {
    let (provider, lacks) = (&target.provider, |feature: &str| target.lacks.iter().any(|lacked| lacked == feature));
    gather(cases, |Judged { case, baseline, attempt, .. }| {
        let unsent = case.unsent.iter().map(|feature| match &**feature {
            "image" if lacks("image") => format!("Images: {provider} takes none."),
            "image" | "audio" | "file" => {
                format!("Content of the kind `{feature}` is not imported, so it went untested.")
            }
            "response_format" => "JSON mode without a schema was not sent. Give the case a `schema`.".into(),
            "previous_response_id" => "The provider kept the conversation. Send the whole history instead.".into(),
            tool if let Some(name) = tool.strip_prefix("built-in tool ") => {
                format!("`{name}` is built into the present provider. It needs a tool of your own.")
            }
            setting => format!("The setting `{setting}` was not sent. Find the target's equivalent, if it has one."),
        });
        let mut gaps = Vec::from_iter(unsent);
        if case.request.schema.is_some() && lacks("schema") {
            gaps.push(format!("Schemas: {provider} is given them through a tool or the prompt. Validate its answers."));
        }
        let cached = |steps: &[crate::cases::Step]| steps.iter().any(|step| step.usage.cache_read_tokens > Some(0));
        if !target.is_mock() && cached(baseline) && attempt.is_some_and(|it| !it.steps.is_empty() && !cached(&it.steps))
        {
            gaps.push("Prompt caching: the baseline read from a cache, and the target reported none.".into());
        }
        gaps
    })
}

fn for_check(check: &Check, why: &str) -> String {
    match check {
        Check::Tool { name, .. } if why.contains("not called") => {
            format!(
                "Say in the system prompt, and in the description of `{name}`, when it must be called: the target skips it."
            )
        }
        Check::Tool { name, .. } => {
            format!("Describe each parameter of `{name}`, with an example: the target passes other arguments.")
        }
        Check::JsonSchema { .. } => {
            "Send the answer's schema with the request, and validate the answer: the target's is not the JSON expected."
                .into()
        }
        Check::Contains { .. } | Check::Pattern { .. } => {
            "State in the system prompt what the answer must hold and in what form, with an example.".into()
        }
        Check::Judge(_) => format!("Address what the judge found: {}", shorten(why, 200)),
    }
}

fn for_trouble(cause: Cause, message: &str) -> String {
    match cause {
        Cause::Schema => "Simplify the answer's schema, or retry on a misfit: the target does not keep to it.".into(),
        Cause::Length => "Raise `max_tokens`, or ask for shorter answers: the target's were cut off.".into(),
        Cause::Context => "Shorten the history or the tools' results: they exceed the target's context.".into(),
        Cause::Declined => "Reword the prompt, or keep this work where it is: the target declines it.".into(),
        Cause::Steps => {
            "Tell the model when to stop, and cap the tool loop: the target does not come to an answer.".into()
        }
        Cause::Request => format!("Mend the request, and replay again: {}", shorten(message, 300)),
    }
}

pub(super) fn changes(cases: &[&Judged], workflow: &Workflow, latency: &Comparison, is_chained: bool) -> Vec<Finding> {
    let mut changes = gather(cases, |judged| {
        let (case, mut texts) = (judged.case, Vec::new());
        let Some(attempt) = judged.attempt else {
            return vec!["Replay the cases that are new or have changed.".into()];
        };
        texts.extend(attempt.trouble.iter().map(|trouble| for_trouble(trouble.cause, &trouble.message)));
        for (check, why) in judged.failed_checks.iter().filter(|_| judged.outcome == Outcome::Failed) {
            let steps = &case.baseline.steps;
            let baseline_fails = !steps.is_empty() && matches!(check.apply(case, steps, true), Verdict::Failed(_));
            texts.push(match baseline_fails {
                true => format!("Review the check that it {}: the baseline fails it too.", check.describe()),
                false => for_check(check, why),
            });
        }
        let invalid = judged.invalid_arguments.iter();
        texts.extend(invalid.map(|(name, _)| {
            format!("Validate the arguments of `{name}` before running it: the target breaks its schema.")
        }));
        texts.extend(attempt.without_fixture.iter().map(|name| match name {
            _ if case.request.tools.iter().all(|tool| tool.name != *name) => {
                format!("Reject calls of tools that were not offered: the target made up `{name}`.")
            }
            _ if !workflow.tools.contains(name) => {
                format!("Decide whether the target may call `{name}`, which history never used. If so, add a fixture.")
            }
            _ => format!("Add a fixture for `{name}`, which the target calls where no result was recorded."),
        }));
        texts.extend(judged.unchecked_fixtures(is_chained).map(|name| {
            format!(
                "Check the arguments of `{name}`, or remove them from its fixture if any will do: the target's differ."
            )
        }));
        texts.extend(
            judged
                .is_mute()
                .then(|| "Ask for a final answer, and retry on an empty one: the target gives none.".into()),
        );
        if judged.outcome == Outcome::Unverified && !case.checks.iter().any(Check::is_real) {
            texts.push("Add a check to each case that has none, or read its answers side by side.".into());
        }
        texts
    });
    if let (Some(before), Some(now)) = (latency.baseline, latency.target)
        && before > 0.0
        && now > 2.0 * before
    {
        let text = format!("Review timeouts: the target takes {:.1} times as long.", now / before);
        changes.push(Finding { text, cases: Vec::new() });
    }
    changes
}

pub(super) fn caveats(cases: &[&Judged], replay: &Replay, workflows: &[WorkflowReport]) -> Vec<String> {
    let any = |holds: fn(&Judged) -> bool| cases.iter().any(|case| holds(case));
    let caveats = [
        (replay.setup.target.is_mock(), "The target is a mock. Nothing here says anything about a real model."),
        (
            true,
            "Cases are chosen to cover rare, long and failed work too, so rates are not weighted by traffic. Intervals are 95% Wilson intervals over cases.",
        ),
        (
            true,
            "Proposed checks ask for what the baseline did, which need not be the only right answer. A schema checks an answer's form, and not its values.",
        ),
        (replay.rounds < 2, "Each case was played once, so a difference may be noise. `--repeat` measures that."),
        (
            !replay.setup.chain && any(|it| it.case.baseline.steps.len() > 1),
            "Only each case's first step was played. `--chain` goes on to the final answer.",
        ),
        (
            any(|it| it.case.fidelity == Fidelity::Reconstructed),
            "Some cases are reconstructed from sessions, which lack the exact request.",
        ),
        (
            any(|it| !it.case.guessed_tools.is_empty()),
            "Some tools' schemas are guessed from their calls. `--app-config` supplies the real ones.",
        ),
        (
            workflows.iter().any(|workflow| !workflow.confirmed),
            "Some workflows are provisional: nobody has confirmed them in workflows.json.",
        ),
        (
            replay.spent.unknown_calls > 0,
            "Some requests have unknown usage, so what the replay spent is a lower bound.",
        ),
    ];
    caveats.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.into()).collect()
}
