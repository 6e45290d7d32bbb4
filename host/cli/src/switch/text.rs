//! What the stages print for people.

use std::{collections::BTreeMap, path::Path};

use plane_graph::text::shorten;
use plane_server::switch::{Ran, Replayed, Target};
use plane_switch::{
    cases::Picked,
    import::Outcome,
    map::Workflows,
    profile::Profile,
    record::{Fidelity, Totals},
    report::{Outcomes, Report},
    state::{CASES, PAGE, PROFILE, WORKFLOWS},
    status::Status,
};

use crate::views::phrases;

const MOST_ROWS: usize = 20;

/// Nothing if there are no rows.
fn table<const N: usize>(titles: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let lines = phrases::table([titles.map(String::from)].into_iter().chain(rows));
    if lines.len() > 1 { lines } else { Vec::new() }
}

fn known(count: Option<u64>) -> String {
    count.map_or("unknown".into(), |count| count.to_string())
}

fn usage_row(name: String, totals: &Totals) -> [String; 6] {
    let [calls, tools, unknown] =
        [totals.model_calls, totals.tool_calls, totals.unknown_usage_calls].map(|it| it.to_string());
    [name, calls, tools, known(totals.usage.input_tokens), known(totals.usage.output_tokens), unknown]
}

fn usage_table(title: &str, rows: impl Iterator<Item = (String, Totals)>, all: Totals) -> Vec<String> {
    let mut rows = Vec::from_iter(rows.map(|(name, totals)| usage_row(name, &totals)));
    rows.extend((rows.len() != 1).then(|| usage_row("all".into(), &all)));
    let mut lines = table([title, "MODEL CALLS", "TOOL CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "UNKNOWN USAGE"], rows);
    lines.extend(
        (all.tasks > 0).then(|| format!("{} tasks, which are good for discovery and not for replay", all.tasks)),
    );
    lines
}

pub fn import(outcome: &Outcome) -> Vec<String> {
    let imported = &outcome.imported;
    let mut lines = usage_table(
        "SOURCE",
        imported.sources.iter().map(|(source, totals)| (source.to_string(), *totals)),
        imported.totals,
    );
    lines.push(format!(
        "{} new records; {} repeated or known already; {} of bookkeeping",
        outcome.new_records, outcome.repeated_records, outcome.bookkeeping_records
    ));
    let mut reasons = BTreeMap::new();
    for skipped in &imported.skipped {
        reasons.entry(&skipped.what).or_insert((0, skipped)).0 += skipped.count;
    }
    lines.extend(reasons.iter().map(|(what, (count, first))| {
        format!(
            "skipped {count} × {what} (first in {})",
            format!("{}, {}", first.file, first.first).trim_end_matches(", ")
        )
    }));
    lines
}

pub fn profile(profile: &Profile, directory: &Path) -> Vec<String> {
    let models = profile.models.iter().map(|used| (format!("{}/{}", used.provider, used.model), used.totals));
    let mut tools = Vec::from_iter(&profile.tools);
    tools.sort_by_key(|(_, tool)| std::cmp::Reverse(tool.calls));
    let tools = tools.iter().take(MOST_ROWS).map(|(name, tool)| {
        [name.to_string(), tool.calls.to_string(), if tool.parameters.is_some() { "known" } else { "unknown" }.into()]
    });
    let prompts = profile.prompts.iter().take(MOST_ROWS);
    let prompts =
        prompts.map(|prompt| [prompt.calls.to_string(), shorten(prompt.text.trim().lines().next().unwrap_or(""), 90)]);
    paragraphs([
        usage_table("MODEL", models, profile.totals),
        table(["TOOL", "CALLS", "SCHEMA"], tools),
        table(["CALLS", "SYSTEM PROMPT"], prompts),
        vec![format!("{} has the rest", directory.join(PROFILE).display())],
    ])
}

fn paragraphs(parts: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(&String::new())
}

pub fn map(map: &Workflows, directory: &Path) -> Vec<String> {
    let rows = map.workflows.iter().map(|workflow| {
        let evidence = match workflow.observed.fidelity {
            Fidelity::Recorded => "recorded",
            Fidelity::Reconstructed => "reconstructed",
            Fidelity::DiscoveryOnly => "discovery only",
        };
        let calls = workflow.observed.totals.model_calls.to_string();
        [workflow.id.clone(), calls, evidence.into(), shorten(&workflow.tools.join(", "), 70)]
    });
    let mut lines = table(["WORKFLOW", "MODEL CALLS", "REQUESTS", "TOOLS"], rows);
    lines.push(format!("these are provisional: correct them in {}", directory.join(WORKFLOWS).display()));
    lines
}

pub fn cases(picked: &Picked, directory: &Path) -> Vec<String> {
    let rows = picked.workflows.iter().map(|share| {
        let kinds = share.coverage.iter().map(|(kind, count)| format!("{count} {kind:?}").to_lowercase());
        [
            share.id.clone(),
            share.left_out.map_or_else(|| Vec::from_iter(kinds).join(", "), |why| format!("none: {why}")),
        ]
    });
    let (mut lines, path) = (table(["WORKFLOW", "CASES"], rows), directory.join(CASES));
    lines.push(format!(
        "{} cases, {} of them without a check: review them in {}",
        picked.cases,
        picked.without_checks,
        path.display()
    ));
    lines
}

pub fn replay(replayed: &Replayed) -> Vec<String> {
    let spent = if replayed.spent.calls > 0 { format!(", for {}", replayed.spent) } else { String::new() };
    let ending =
        if replayed.run.is_none() { "; there was nothing new to play, and `--fresh` plays all again" } else { "" };
    let mut lines = vec![format!("{} answers from {}{spent}{ending}", replayed.answered, replayed.target)];
    lines.extend(
        replayed.unanswered.iter().take(MOST_ROWS).map(|(why, count)| format!("{count} without an answer: {why}")),
    );
    lines.extend((!replayed.unanswered.is_empty()).then(|| "the same command asks for those again".into()));
    lines
}

pub fn report(report: &Report, directory: &Path) -> Vec<String> {
    let row = |name: &str, outcomes: &Outcomes| {
        let [passed, failed, unverified, errors] =
            [outcomes.passed, outcomes.failed, outcomes.unverified, outcomes.errors].map(|count| count.to_string());
        [
            name.into(),
            passed,
            failed,
            unverified,
            errors,
            outcomes.pass_rate.map_or("none".into(), |rate| rate.to_string()),
        ]
    };
    let rows = report.workflows.iter().map(|workflow| row(&workflow.id, &workflow.outcomes));
    let titles = ["WORKFLOW", "PASSED", "FAILED", "UNVERIFIED", "UNANSWERED", "PASS RATE (95% INTERVAL)"];
    let changes =
        report.workflows.iter().flat_map(|it| it.changes.iter().map(|change| format!("{}: {}", it.id, change.text)));
    let mock =
        report.setup.target.is_mock().then(|| "the target is a mock, which says nothing about a real model".into());
    paragraphs([
        table(titles, rows.chain([row("all", &report.outcomes)])),
        changes.take(MOST_ROWS).collect(),
        mock.into_iter().chain([format!("open {} for the whole report", directory.join(PAGE).display())]).collect(),
    ])
}

pub fn ran(ran: &Ran, directory: &Path) -> Vec<String> {
    paragraphs([
        ran.import.as_ref().map(import).unwrap_or_default(),
        map(&ran.map, directory),
        cases(&ran.cases, directory),
        replay(&ran.replay),
        ran.report.as_ref().map(|whole| report(whole, directory)).unwrap_or_default(),
    ])
}

pub fn status(status: &Status) -> Vec<String> {
    let rows =
        status.stages.iter().map(|stage| [stage.name, stage.status, stage.file, &stage.summary].map(String::from));
    let mut lines = table(["STAGE", "STATUS", "FILE", ""], rows);
    lines.extend(status.run.map(|run| format!("the replay is run {run}")));
    lines.extend(status.next.map(|next| format!("next: plane switch {next}")));
    lines
}

pub fn targets(targets: &[Target]) -> Vec<String> {
    let rows = targets.iter().map(|target| {
        let ready = if target.is_ready { "yes" } else { "no key" };
        [target.name, target.key_variable.unwrap_or_default(), ready].map(String::from)
    });
    table(["TARGET", "KEY", "READY"], rows)
}
