//! The panel beside a run's stage: the run as a whole, one node, or one group.

use std::collections::BTreeMap;

use maud::{Markup, html};
use plane_graph::{
    Json, NodeId, RunId,
    call::Reply,
    effect::{EffectReply, Verdict},
    model::ModelReply,
    usage::Spend,
};
use serde::Serialize;

use super::{graph::node_link, story};
use crate::{
    views::{
        Card, Closeup, Exchange, Few, GroupCloseup, Loaded, MEMBERS_PER_PAGE, NodeCloseup, Notes, PendingItem, Shown,
        Surveyed, tagged,
    },
    web::{
        inbox::{self, Place},
        json,
        parts::{self, Icon, Rights, brief, number, prose},
    },
};

const LONGEST_LINE: usize = 2_000;
const LONGEST_CALL: usize = 8 << 10;

pub(super) fn of(surveyed: &Surveyed, rights: Rights) -> Markup {
    match &surveyed.closeup {
        Closeup::Run(notes) => run(surveyed, notes, rights),
        Closeup::Node(closeup) => node(&surveyed.shown, closeup, surveyed.root, rights),
        Closeup::Group(closeup) => group(closeup),
    }
}

/// The script marks the tile `chosen`, and lights up `lights` and all that led to them.
fn frame(chosen: &str, lights: Option<String>, heading: &Markup, body: &Markup) -> Markup {
    html! {
        aside.sheet #panel data-chosen=(chosen) data-lights=[&lights] aria-label="Details" {
            header {
                (heading)
                @if !chosen.is_empty() {
                    a.button.quiet.square href="?node=&group=&why=&skip=" aria-label="Back to the run" { (Icon::Close) }
                }
            }
            .scrolls data-key={ "of " (chosen) (lights.is_some()) } { (body) }
        }
    }
}

fn section(name: &str, body: &Markup) -> Markup {
    html! { @if !body.0.is_empty() { section data-key=(name) { h3 { (name) } (body) } } }
}

fn why_link(node: NodeId) -> Markup {
    html! { a.button href={ "?node=" (node) "&why=1&group=" } aria-keyshortcuts="w" { (Icon::Why) "Why" } }
}

fn run(Surveyed { shown, root, .. }: &Surveyed, notes: &Notes, rights: Rights) -> Markup {
    let heading = html! { h2 { "Overview" } @if let Some(root) = root { (why_link(*root)) } };
    let refusals = html! {
        @for refusal in &shown.refusals { (parts::callout("person", &refusal.message, refusal.hint.as_deref())) }
    };
    let body = html! {
        (waiting(&shown.pending, rights))
        @if shown.pending_count > shown.pending.len() as u64 {
            a.button.served href={ "/inbox?run=" (shown.id) } {
                "See all " (number(shown.pending_count)) " in the inbox"
            }
        }
        @if shown.restored {
            (parts::callout("person", "It comes from a backup, so each of its writes waits for a person.", None))
        }
        @if let Some(error) = &shown.error { (section("Failure", &parts::failure(error))) }
        .streams data-key="streams" data-keep {}
        (drawings(shown.id, notes, rights))
        @if let Some(result) = &shown.result { (section("Result", &json::view(&result.0))) }
        @if let Some(input) = &shown.input { (section("Input", &json::view(&input.0))) }
        (section("Refused", &refusals))
        (cost(shown.usage))
        (logs(notes, true))
        (section("Grants", &grants(&shown.grants)))
        (section("Labels", &html! { @if !shown.labels.is_empty() { p.tags { (parts::labels(&shown.labels, 50)) } } }))
        (section("Build", &html! { p.id { (brief(&shown.plugin, 60)) " " (format!("{:.12}", shown.digest)) } }))
    };
    frame("", None, &heading, &body)
}

pub(in crate::web) fn node(run: &Shown, node: &NodeCloseup, root: Option<NodeId>, rights: Rights) -> Markup {
    let (card, chosen) = (&node.card, format!("n{}", node.card.id));
    let title = html! { (card.look().mark()) h2 { (brief(&card.name, 60)) " " span.id { "#" (card.id) } } };
    if let Some(told) = &node.story {
        let lights = told.passages.iter().map(|passage| format!("n{}", passage.node.id)).chain([chosen.clone()]);
        let lights = Vec::from_iter(lights.chain((root == Some(card.id)).then(|| "end".into()))).join(" ");
        let heading = html! { (title) a.button href=(node_link(card.id)) aria-keyshortcuts="w" { "Details" } };
        return frame(&chosen, Some(lights), &heading, &section("Why", &story::tell(told)));
    }
    let narrowed =
        html! { @if let Some(kept) = &node.narrowed_to { p.hint { "Narrowed by its step to:" } (grants(kept)) } };
    let body = html! {
        p.facts {
            (card.look().pill())
            @if let Some(label) = &card.label { span.tag { (brief(label, 80)) } }
            @if let Some((began, ended)) = card.span.began.zip(card.span.ended) {
                span { "took " (parts::between(began, ended)) }
            }
            @if let Some(what) = &card.waits_for { span { "waits for " (brief(what, 120)) } }
            @if let Some(child) = card.run { span { "as run " (parts::run_link(child)) } }
        }
        (waiting(&node.pending, rights))
        @if let Some(failure) = &node.failure { (section("Failure", &parts::failure(failure))) }
        .streams data-key="streams" data-keep data-node=(card.id) {}
        (section("Reply", &reply_of_model(&node.calls.shown)))
        (drawings(run.id, &node.notes, rights))
        (section("Input", &value(&node.input)))
        @if let Some(result) = &node.result { (section("Result", &value(result))) }
        (cost(card.usage))
        (section("Calls", &html! {
            (earlier(&node.calls, "earlier call"))
            @for call in &node.calls.shown { (exchange(call)) }
        }))
        (logs(&node.notes, false))
        (section("Because of", &html! { (cards(&node.causes.shown)) (earlier(&node.causes, "more cause")) }))
        (section("Started by", &cards(node.parent.as_slice())))
        (section("Started", &html! { (cards(&node.children.shown)) (earlier(&node.children, "more node")) }))
        (section("Grants", &html! { (grants(&node.grants)) (narrowed) }))
        (section("Build", &html! { p.id { (brief(&node.plugin, 60)) " " (format!("{:.12}", node.digest)) } }))
        @if rights.run && run.parent.is_none() {
            a.button href={ "/runs/" (run.id) "/fork?node=" (card.id) } { (Icon::Fork) "Fork from here" }
        }
    };
    frame(&chosen, None, &html! { (title) (why_link(card.id)) }, &body)
}

pub(in crate::web) fn group(GroupCloseup { group, from, members }: &GroupCloseup) -> Markup {
    let heading = html! { (group.look().mark()) h2 { (group.title(60)) " " span.id { "× " (number(group.count)) } } };
    let next = from.saturating_add(MEMBERS_PER_PAGE);
    let body = html! {
        svg.shares viewBox="0 0 360 5" aria-hidden="true" { (group.bar(360.0)) }
        p.hint { (group.remark()) }
        (cards(members))
        nav.pager.served {
            @if *from > 0 { a.button href={ "?skip=" (from.saturating_sub(MEMBERS_PER_PAGE)) } { "Previous" } }
            @if (next as u64) < group.count { a.button href={ "?skip=" (next) } { "Next" } }
        }
    };
    frame(&format!("g{}", group.first), None, &heading, &body)
}

fn waiting(items: &[PendingItem], rights: Rights) -> Markup {
    html! { @for item in items { (inbox::card(item, rights, Place::List)) } }
}

fn cards(cards: &[Card]) -> Markup {
    html! {
        @for card in cards {
            a.what.relative href=(node_link(card.id)) {
                (card.look().mark()) strong { (brief(&card.name, 40)) }
                span.hint { @if let Some(label) = &card.label { (brief(label, 40)) " · " } (brief(&card.remark(), 80)) }
                span.id { "#" (card.id) }
            }
        }
    }
}

fn earlier<T>(few: &Few<T>, noun: &str) -> Markup {
    let left_out = few.count - few.shown.len() as u64;
    html! { @if left_out > 0 { p.hint { (parts::counted(left_out, noun)) } } }
}

fn loaded<T>(value: &Loaded<T>, view: impl Fn(&T) -> Markup) -> Markup {
    match value {
        Loaded::Whole(value) => view(value),
        Loaded::TooLarge(bytes) => html! {
            p.hint {
                "It has " (bytesize::ByteSize(*bytes)) ", too much to show here. " code { "plane events --json" }
                " prints it."
            }
        },
        Loaded::Erased => html! { p.hint { "It has been erased." } },
    }
}

fn value(value: &Loaded<Json>) -> Markup {
    loaded(value, |value| json::view(&value.0))
}

fn as_json(value: &impl Serialize) -> Markup {
    json::view_up_to(&serde_json::to_string(value).unwrap_or_default(), LONGEST_CALL)
}

fn exchange(call: &Exchange) -> Markup {
    let is_wrong = call.verdict.is_some_and(|verdict| verdict != Verdict::Applied);
    html! {
        details.call data-key=(call.call) {
            summary {
                span.said { (brief(&call.asked, 200)) }
                span.hint.problem[is_wrong] { (brief(call.answered.as_deref().unwrap_or("no reply yet"), 120)) }
            }
            @for decision in &call.decisions { p.hint { (brief(decision, 200)) } }
            (loaded(&call.request, as_json))
            @if let Some(reply) = &call.reply { (loaded(reply, as_json)) }
        }
    }
}

/// What was streamed, once it is whole.
fn reply_of_model(calls: &[Exchange]) -> Markup {
    let said = calls.iter().rev().find_map(|call| match &call.reply {
        Some(Loaded::Whole(Reply::Effect(EffectReply::Model(ModelReply::Chat(said))))) => Some(&said.message.text),
        _ => None,
    });
    html! { @if let Some(text) = said.filter(|text| !text.is_empty()) { p.tokens { (prose(text)) } } }
}

fn cost(usage: Option<Spend>) -> Markup {
    let body = html! {
        @if let Some(usage) = usage {
            dl.figures {
                div { dt { "Calls" } dd { (number(usage.calls)) } }
                div { dt { "Tokens" } dd { (usage.tokens_text()) } }
                div { dt { "Cost" } dd { (usage.cost_text()) } }
            }
        }
    };
    section("Models", &body)
}

fn grants(flags: &[String]) -> Markup {
    html! {
        @if flags.is_empty() { p.hint { "None: it can reach nothing outside." } } @else {
            p.tags { @for flag in flags { code { (brief(flag, 300)) } } }
        }
    }
}

fn logs(notes: &Notes, with_nodes: bool) -> Markup {
    let body = html! {
        @if !notes.lines.is_empty() {
            @if notes.is_partial { p.hint { "These are the latest. " code { "plane logs" } " prints all." } }
            .code.lines tabindex="0" {
                @for line in &notes.lines {
                    p.(tagged(&line.source).0) {
                        @if with_nodes { a.id href=(node_link(line.node)) { "#" (line.node) } }
                        span { (prose(&plane_graph::text::shorten(&line.text, LONGEST_LINE))) }
                    }
                }
            }
        }
    };
    section("Logs", &body)
}

/// Each node's surfaces stand in a frame that says whose they are.
fn drawings(run: RunId, notes: &Notes, rights: Rights) -> Markup {
    let mut by_node = BTreeMap::<_, Vec<&str>>::new();
    notes.messages.iter().for_each(|line| by_node.entry((line.node, &line.name)).or_default().push(&line.text));
    html! {
        @for ((node, name), messages) in by_node {
            @let post = format!("/runs/{run}/send?node={node}");
            section.drawing data-key=(post) {
                h3 { "Drawn by " span.id { (brief(name, 40)) " #" (node) } }
                (parts::surfaces(&post, &messages.join(","), rights.change.then_some(&post)))
            }
        }
    }
}
