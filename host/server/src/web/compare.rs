//! Two runs side by side.

use std::collections::BTreeSet;

use axum::response::Response;
use maud::{Markup, html};
use plane_graph::{Failure, NodeId, text::span};
use plane_store::RunQuery;
use serde::Deserialize;

use super::{
    frame::{Page, Section},
    parts::{self, Look, brief, counted, number},
    run::graph,
    runs,
    visitor::{View, Visitor},
};
use crate::{
    access::Access,
    http::Params,
    views::{Comparison, Diff, Focus, List, Mismatch, Show, Stage, Subject, Survey, Totals},
};

const MOST_DIFFERENCES: usize = 50;
const MOST_CANDIDATES: u64 = 50;

#[derive(Deserialize)]
pub(super) struct Pair {
    a: String,
    #[serde(default)]
    b: String,
}

pub(super) async fn show(visitor: Visitor, Params(pair): Params<Pair>) -> Response {
    visitor.show(pair).await
}

impl Pair {
    /// Lists the runs of the first one's plugin.
    async fn choose_second(&self, access: &Access) -> Result<Page, Failure> {
        let first = access.call(Show { run: Subject::Stored(self.a.clone()), complete: false }).await?;
        let query = RunQuery { plugin: Some(first.plugin), limit: Some(MOST_CANDIDATES), ..RunQuery::default() };
        let mut others = access.call(List(query, Vec::new())).await?;
        others.retain(|run| run.id != first.id);
        let main = html! {
            h1 { "Compare " (parts::run_link(first.id)) " with…" }
            @if others.is_empty() {
                .empty { h2 { "Its plugin has no other run" } p { "Fork this one, and compare the two." } }
            } @else {
                (runs::table(&others, |run| format!("/compare?a={}&b={}", first.id, run.id)))
            }
        };
        Ok(Page::new("Choose a run", Section::Runs, "list", main))
    }
}

impl View for Pair {
    async fn page(&self, access: &Access) -> Result<Page, Failure> {
        if self.b.is_empty() {
            return self.choose_second(access).await;
        }
        let runs = [&self.a, &self.b].map(|run| Subject::Stored(run.clone()));
        let compared = access.call(Diff { runs, most: MOST_DIFFERENCES }).await?;
        let mut sides = Vec::new();
        for (index, totals) in compared.runs.iter().enumerate() {
            let run = Subject::Stored(totals.id.to_string());
            let surveyed = access.call(Survey { run, at: None, stage: Stage::Graph, focus: Focus::Run }).await?;
            let differing = BTreeSet::from_iter(compared.differences.iter().filter_map(|found| found.nodes[index]));
            sides.push(html! {
                section.sheet.side {
                    header {
                        span.letter { (["A", "B"][index]) }
                        strong { (parts::title(&surveyed.shown.plugin, &surveyed.first)) }
                        (parts::run_link(totals.id))
                        span.spacer {}
                        (Look::of_run(totals.status, surveyed.shown.pending_count).pill())
                    }
                    (graph::canvas(&surveyed.sketch, &format!("/runs/{}", totals.id), &differing))
                }
            });
        }
        let Comparison { runs, alike, differing, differences, .. } = &compared;
        let main = html! {
            h1 { "Compare" }
            p.lead {
                @if compared.same { "They do not differ in inputs, calls, replies or results." } @else {
                    (counted(*differing, "step")) " of " (number(alike + differing))
                    (if *differing == 1 { " differs." } else { " differ." }) " Their outlines are dashed."
                }
            }
            .sides { @for side in sides { (side) } }
            @for found in differences { (difference(found, runs)) }
            @if *differing > differences.len() as u64 { p.hint { code { "plane diff --all" } " lists the rest." } }
            (totals(runs))
        };
        let is_live = runs.iter().any(|run| !run.status.has_ended());
        Ok(Page::new("Compare", Section::Runs, "list", main)
            .keyed(format!("{} {}", runs[0].id, runs[1].id))
            .live(is_live))
    }
}

fn difference(found: &Mismatch, runs: &[Totals; 2]) -> Markup {
    let link =
        |index: usize, node: NodeId| html! { a.id href={ "/runs/" (runs[index].id) "?node=" (node) } { "#" (node) } };
    html! {
        article.sheet.difference {
            header {
                strong { (brief(&found.name, 60)) }
                span.hint {
                    @match (&found.call, found.nodes) {
                        (_, [_, None]) => "only in A",
                        (_, [None, _]) => "only in B",
                        (Some(call), _) => { "the reply to " (brief(call, 120)) }
                        (None, _) if found.what == "call" => "a call",
                        (None, _) => { "its " (found.what) }
                    }
                }
            }
            .sides {
                @for (index, side) in found.sides.iter().enumerate() {
                    .part {
                        span.letter { (["A", "B"][index]) }
                        pre.code { (parts::prose(side)) }
                        @if let Some(node) = found.nodes[index] { (link(index, node)) }
                    }
                }
            }
        }
    }
}

fn totals(runs: &[Totals; 2]) -> Markup {
    let row = |name: &str, cell: fn(&Totals) -> String| {
        let [a, b] = runs.each_ref().map(cell);
        html! {
            @if !(a.is_empty() && b.is_empty()) {
                tr.differs[a != b] { th scope="row" { (name) } td { (brief(&a, 400)) } td { (brief(&b, 400)) } }
            }
        }
    };
    html! {
        table.sheet.totals {
            thead { tr { td {} th { span.letter { "A" } } th { span.letter { "B" } } } }
            tbody {
                (row("Result", |run| run.outcome.clone().unwrap_or_default()))
                (row("Build", |run| run.build.clone()))
                (row("Nodes", |run| format!("{}, of which {} failed", number(run.nodes), number(run.failed_nodes))))
                (row("Effects", |run| number(run.effects)))
                (row("Writes", |run| number(run.writes)))
                (row("Recalled", |run| number(run.recalled)))
                (row("Took", |run| span(std::time::Duration::from_micros(run.took_micros))))
                (row("Models", |run| Vec::from_iter(run.models.iter().cloned()).join(", ")))
                (row("Tokens", |run| run.usage.map(|usage| usage.tokens_text()).unwrap_or_default()))
                (row("Cost", |run| run.usage.map(|usage| usage.cost_text()).unwrap_or_default()))
            }
        }
    }
}
