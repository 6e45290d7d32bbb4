//! The report as one page, which loads nothing and runs nothing.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use plane_graph::text;

use super::{CaseReport, Comparison, Finding, Outcome, Outcomes, Rate, Report, WorkflowReport};
use crate::record::Fidelity;

fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "passed",
        Outcome::Failed => "failed",
        Outcome::Unverified => "unverified",
        Outcome::Error => "unanswered",
    }
}

fn counts(outcomes: &Outcomes) -> [(&'static str, usize); 4] {
    let Outcomes { passed, failed, unverified, errors, .. } = *outcomes;
    [(Outcome::Passed, passed), (Outcome::Failed, failed), (Outcome::Unverified, unverified), (Outcome::Error, errors)]
        .map(|(outcome, count)| (word(outcome), count))
}

/// Sets what stands between backticks as code.
fn prose(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn render(report: &Report) -> Markup {
    let title = format!("Switching to {}", report.setup.target.title());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { main {
                h1 { (title) }
                p.quiet {
                    (text::count(report.outcomes.cases as u64, "case")) " from " (text::count(report.workflows.len() as u64, "workflow"))
                    ", " (text::count(report.rounds.into(), "round"))
                    @if report.setup.chain { ", to the final answer" } @else { ", first step only" }
                    @if report.spent.calls > 0 { " · " (text::count(report.spent.calls, "request")) ", " (report.spent) }
                    @for run in &report.runs { " · run " code { (run) } }
                }
                @if report.setup.target.is_mock() { p.notice { "The target is a mock, so this shows only what a report looks like." } }
                (overview(report))
                @for (index, workflow) in report.workflows.iter().enumerate() { (section(index, workflow)) }
                section {
                    h2 { "How to read this" }
                    ul {
                        li { "A case without a real check, or that needed a tool with no fixture, is unverified and never passed." }
                        li { "Similarity is a triage aid: it counts shared words, and does not say which answer is right." }
                        @for caveat in &report.caveats { li { (prose(caveat)) } }
                    }
                }
            } }
        }
    }
}

fn overview(report: &Report) -> Markup {
    html! {
        .tiles {
            @for (name, count) in counts(&report.outcomes) { .tile.(name) { strong { (count) } (name) } }
            .tile.wide {
                @match &report.outcomes.pass_rate {
                    Some(rate) => { strong { (rate) } "of " (text::count(rate.of as u64, "verified case")) " passed" }
                    None => { strong { "No rate" } "no case could be verified" }
                }
            }
        }
        section { .scroll { table {
            thead { tr { th { "Workflow" } th.number { "Recorded calls" } th { "Outcomes" } th colspan="2" { "Pass rate, with its 95% interval" } } }
            tbody { @for (index, workflow) in report.workflows.iter().enumerate() { tr {
                td { a href={ "#workflow-" (index) } { (workflow.name) } }
                td.number { (workflow.recorded_calls) }
                td.chart { .stack {
                    @for (name, count) in counts(&workflow.outcomes) {
                        @if count > 0 { span.(name) style={ "flex:" (count) } title={ (count) " " (name) } { (count) } }
                    }
                } }
                td.chart { @if let Some(rate) = &workflow.outcomes.pass_rate { (interval(rate)) } }
                td.figure { @match &workflow.outcomes.pass_rate { Some(rate) => (rate), None => span.quiet { "unverified" } } }
            } } }
        } }
        @if !report.not_covered.is_empty() { p.quiet { "Without cases, and so untested: " (listed(&report.not_covered)) "." } }
        }
    }
}

fn interval(rate: &Rate) -> Markup {
    let [low, width, at] = [rate.low, rate.high - rate.low, rate.rate].map(|share| format!("{:.1}%", share * 100.0));
    html! { .scale { span.range style={ "left:" (low) ";width:" (width) } {} span.point style={ "left:" (at) } {} } }
}

fn listed<N: std::fmt::Display>(counts: &BTreeMap<String, N>) -> String {
    Vec::from_iter(counts.iter().map(|(name, count)| format!("{name} ({count})"))).join(", ")
}

fn bars(title: &str, comparison: &Comparison, show: fn(f64) -> String) -> Markup {
    let sides = [("baseline", comparison.baseline), ("target", comparison.target)];
    let most = sides.iter().filter_map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
    html! { figure {
        figcaption { (title) }
        @for (side, value) in sides { .bar {
            span.quiet { (side) }
            .track { @if let Some(value) = value { span.(side) style=(format!("width:{:.1}%", value / most * 100.0)) {} } }
            span.figure { @match value { Some(value) => (show(value)), None => span.quiet { "unknown" } } }
        } }
    } }
}

fn findings(title: &str, findings: &[Finding]) -> Markup {
    html! { @if !findings.is_empty() {
        h3 { (title) }
        ul { @for finding in findings { li {
            (prose(&finding.text))
            @if !finding.cases.is_empty() { " " span.tag title=(finding.cases.join(", ")) { (text::count(finding.cases.len() as u64, "case")) } }
        } } }
    } }
}

fn section(index: usize, workflow: &WorkflowReport) -> Markup {
    let (tools, outcomes) = (&workflow.tools, &workflow.outcomes);
    let tool_lists = [
        ("Not called", &tools.missed),
        ("Newly called", &tools.added),
        ("Without a fixture", &tools.without_fixture),
        ("Invalid arguments", &tools.invalid_arguments),
    ];
    let whole = |value| format!("{value:.0}");
    html! { section id={ "workflow-" (index) } {
        h2 { (workflow.name) @if !workflow.confirmed { " " span.tag { "provisional" } } }
        .figures {
            (bars("Median latency", &workflow.latency_ms, |value| format!("{:.2} s", value / 1000.0)))
            (bars("Median input tokens", &workflow.input_tokens, whole))
            (bars("Median output tokens", &workflow.output_tokens, whole))
            (bars("Median cost of 1,000 cases", &workflow.cost, |value| format!("${:.2}", value * 1000.0)))
        }
        dl {
            @if let Some(rate) = &tools.same_tools { dt { "Same tools" } dd { (rate) " of " (text::count(rate.of as u64, "case")) } }
            @for (title, counts) in tool_lists { @if !counts.is_empty() { dt { (title) } dd { (listed(counts)) } } }
            @if let Some(noise) = &outcomes.noise {
                dt { "Noise" } dd { (noise) " of " (text::count(noise.of as u64, "case")) " changed their outcome between rounds" }
                dt { "Pass rate by round" }
                dd { (Vec::from_iter(outcomes.pass_rate_by_round.iter().map(|rate| rate.map_or("none".into(), |rate| rate.to_string()))).join(" · ")) }
            }
        }
        (findings("Changes needed", &workflow.changes))
        (findings("What the target lacks or was not sent", &workflow.gaps))
        h3 { "Cases" }
        @for (index, report) in workflow.cases.iter().enumerate() { (case(report, index < 3)) }
    } }
}

fn case(case: &CaseReport, is_early: bool) -> Markup {
    html! { details open[is_early && case.outcome == Outcome::Failed] {
        summary {
            span.outcome.(word(case.outcome)) { (word(case.outcome)) }
            span.asked { (case.asked.lines().next().unwrap_or_default()) }
            span.tag { (format!("{:?}", case.coverage).to_lowercase()) " work" }
        }
        @if !case.reasons.is_empty() { ul.reasons { @for reason in &case.reasons { li { (prose(reason)) } } } }
        @if case.asked.len() > 90 || case.asked.contains('\n') { h4 { "Asked" } pre { (case.asked) } }
        .sides { @for (title, lines) in [("Baseline", &case.baseline), ("Target", &case.target)] { div {
            h4 { (title) }
            pre { @if lines.is_empty() { span.quiet { "no answer" } } (lines.join("\n")) }
        } } }
        p.quiet.small {
            code { (case.id) } " from " (case.origin)
            @if case.fidelity == Fidelity::Reconstructed { ", reconstructed" }
            @if let Some(similarity) = case.similarity_for_triage { " · similarity " (format!("{similarity:.2}")) ", a triage aid only" }
            @if case.rounds.len() > 1 { " · rounds: " (Vec::from_iter(case.rounds.iter().map(|round| word(*round))).join(", ")) }
        }
    } }
}
