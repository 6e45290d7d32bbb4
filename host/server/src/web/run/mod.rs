//! One run: its heading, a stage with its graph, timeline or log, a slider, and a panel.
//!
//! Invariant: a link within the page changes only the parameters that it names, and no part depends on
//! another's. So an exported file can hold each part once, and put them together in any way.

pub(super) mod graph;
pub(super) mod panel;
mod story;
mod tables;

use std::collections::BTreeSet;

use axum::{extract::Path, response::Response};
use maud::{Markup, html};
use plane_engine::Cancelled;
use plane_graph::{Failure, NodeId, Seq, call::Message, fold::RunStatus};
use serde::Deserialize;
use serde_json::Value;

use super::{
    forms::{Action, Choice},
    frame::{Page, Section},
    parts::{self, Icon, Look, Rights, brief, parameter},
    visitor::{Acted, View, Visitor},
};
use crate::{
    access::Access,
    api::{Cancel, FindRun, Retry, SendCommand},
    http::{ApiError, Body, Params},
    views::{EventLine, Focus, Shown, Stage, Subject, Survey, Surveyed},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Sight {
    #[serde(skip)]
    run: String,
    view: String,
    at: String,
    /// The log's first event.
    from: String,
    node: String,
    why: String,
    group: String,
    /// How many of the group's members to pass over.
    skip: String,
}

pub(super) async fn show(visitor: Visitor, Path(run): Path<String>, Params(sight): Params<Sight>) -> Response {
    visitor.show(Sight { run, ..sight }).await
}

impl View for Sight {
    async fn page(&self, access: &Access) -> Result<Page, Failure> {
        let stage = match &*self.view {
            "" | "graph" => Stage::Graph,
            "timeline" => Stage::Timeline,
            "log" => Stage::Log { from: parameter("from", &self.from)? },
            _ => return Err(Failure::invalid("`view`: it must be `graph`, `timeline` or `log`")),
        };
        let focus = match (parameter("node", &self.node)?, parameter("group", &self.group)?) {
            (Some(id), _) => Focus::Node { id: NodeId(id), why: !self.why.is_empty() },
            (_, Some(id)) => Focus::Group { member: NodeId(id), from: parameter("skip", &self.skip)?.unwrap_or(0) },
            (None, None) => Focus::Run,
        };
        let (run, at) = (Subject::Stored(self.run.clone()), parameter("at", &self.at)?);
        let surveyed = access.call(Survey { run, at, stage, focus }).await?;
        // The past cannot be acted on.
        let is_present = surveyed.moment.seq + 1 == surveyed.len;
        let mut rights = if is_present { Rights::of(&access.identity) } else { Rights::default() };
        rights.change = rights.run && access.runtime.check_own(surveyed.shown.id, &access.identity).await.is_ok();
        Ok(page(&surveyed, stage, rights).live(at.is_none()))
    }

    fn run(&self) -> Option<&str> {
        Some(&self.run)
    }
}

pub(super) fn page(surveyed: &Surveyed, shows: Stage, rights: Rights) -> Page {
    let main = html! {
        (heading(surveyed, rights))
        .workspace {
            section.sheet.theatre { (stage(surveyed, shows)) (slider(&surveyed.moment, surveyed.len, &surveyed.shown)) }
            (panel::of(surveyed, rights))
        }
    };
    Page::new(&brief(&surveyed.first, 60), Section::Runs, "run", main).keyed(surveyed.shown.id.to_string())
}

pub(super) fn heading(Surveyed { shown, first, .. }: &Surveyed, rights: Rights) -> Markup {
    let address = format!("/runs/{}", shown.id);
    html! {
        header #heading {
            .about {
                h1 {
                    span { (parts::title(&shown.plugin, first)) }
                    (Look::of_run(shown.status, shown.pending_count).pill())
                }
                p.facts {
                    span.id { (shown.id) }
                    span { "started " (parts::time(shown.started)) }
                    @if let Some(ended) = shown.ended { span { "took " (parts::between(shown.started, ended)) } }
                    span { (parts::counted(shown.node_count, "node")) }
                    @if let Some(usage)
                    = shown.usage.filter(|it| shown.ended.is_some() || it.calls > it.unknown_calls) {
                        span { (usage) }
                    }
                    @if let Some(parent) = shown.parent { span { "child of " (parts::run_link(parent)) } }
                    @if let Some(original) = shown.fork_of { span { "fork of " (parts::run_link(original)) } }
                }
            }
            .actions {
                @if rights.change && matches!(shown.status, RunStatus::Failed | RunStatus::Cancelled) {
                    form method="post" action={ (address) "/retry" } { button.button.primary { (Icon::Retry) "Retry" } }
                }
                @if rights.change && !shown.status.has_ended() {
                    form method="post" action={ (address) "/cancel" } {
                        button.button data-confirm="Cancel this run?" { (Icon::Close) "Cancel" }
                    }
                }
                @if rights.run && shown.parent.is_none() { a.button href={ (address) "/fork" } { (Icon::Fork) "Fork" } }
                @match shown.fork_of {
                    Some(original) => a.button.served href={ "/compare?a=" (original) "&b=" (shown.id) } {
                        (Icon::Compare) "Compare"
                    },
                    None => a.button.served href={ "/compare?a=" (shown.id) } { (Icon::Compare) "Compare" },
                }
            }
        }
    }
}

pub(super) fn stage(surveyed: &Surveyed, shows: Stage) -> Markup {
    let tab = |view: &str, words: &str, key: &str, is_shown: bool| {
        html! {
            a href={ "?view=" (view) "&from=" } aria-current=[is_shown.then_some("true")] aria-keyshortcuts=(key) {
                (words)
            }
        }
    };
    html! {
        #stage {
            nav.tabs aria-label="Views" {
                (tab("", "Graph", "g", shows == Stage::Graph))
                (tab("timeline", "Timeline", "t", shows == Stage::Timeline))
                (tab("log", "Log", "l", matches!(shows, Stage::Log { .. })))
            }
            @match shows {
                Stage::Graph => (graph::canvas(&surveyed.sketch, "", &BTreeSet::new())),
                Stage::Timeline => (tables::timeline(surveyed)),
                Stage::Log { .. } => (tables::log(surveyed)),
            }
        }
    }
}

fn slider(moment: &EventLine, len: Seq, shown: &Shown) -> Markup {
    html! {
        .scrubber {
            input #slider type="range" min="0" max=(len - 1) value=(moment.seq) aria-label="Position in the log";
            (self::moment(moment, len, shown))
        }
    }
}

/// Says where the slider stands.
pub(super) fn moment(event: &EventLine, len: Seq, shown: &Shown) -> Markup {
    html! {
        p #moment data-at=(event.seq) {
            span.id { "event " (parts::number(event.seq)) " of " (parts::number(len - 1)) }
            span.figure { "+" (parts::between(shown.started, event.time)) }
            span.said {
                @if let Some((node, name)) = &event.node { strong { (brief(name, 40)) } " #" (node) " " }
                (event.kind) " " (brief(&event.summary, 160))
            }
            @if event.seq + 1 < len { a href="?at=&from=" { "Back to the present" } }
        }
    }
}

pub(super) async fn retry(Visitor { access, .. }: Visitor, Path(run): Path<String>) -> Result<Acted, ApiError> {
    let run = access.call(FindRun(run)).await?;
    access.call(Retry { run, retry: Default::default(), supplies: Default::default() }).await?;
    Ok(Acted::Said("Retrying. No write that succeeded is repeated.".into()))
}

pub(super) async fn cancel(Visitor { access, .. }: Visitor, Path(run): Path<String>) -> Result<Acted, ApiError> {
    let run = access.call(FindRun(run)).await?;
    Ok(Acted::Said(match access.call(Cancel { run, force: false }).await? {
        Cancelled::AlreadyEnded(status) => format!("It had ended already: {}.", status.name()),
        _ => "Cancelling.".into(),
    }))
}

/// The action of a node's own surface reaches it as a command.
pub(super) async fn send(
    Visitor { access, .. }: Visitor,
    Path(run): Path<String>,
    Params(choice): Params<Choice>,
    Body(Action { name, context }): Body<Action>,
) -> Result<Acted, ApiError> {
    let (run, node) = (access.call(FindRun(run)).await?, parameter("node", &choice.node)?.map(NodeId));
    access.call(SendCommand { run, node, message: Message { name, body: Value::from(context).into() } }).await?;
    Ok(Acted::Said("Sent.".into()))
}
