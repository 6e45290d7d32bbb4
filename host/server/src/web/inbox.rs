//! What waits for a person, and their decisions.
//!
//! Invariant: a guest's words stand inside the item's frame, apart from plane's own. A request that is
//! cut short says so, and can be approved only on its own page, which shows all of it.

use axum::{extract::Path, response::Response};
use maud::{Markup, html};
use plane_engine::{PendingId, Resolution};
use plane_graph::{Failure, call::Request, event::PendingKind};
use serde::Deserialize;

use super::{
    forms::Action,
    frame::{Page, Section},
    json,
    parts::{self, Icon, Rights, brief, prose},
    visitor::{Acted, View, Visitor},
};
use crate::{
    a2ui::Form,
    access::Access,
    api::Decide,
    http::{ApiError, Body, Params},
    views::{ListPending, PendingItem},
};

const MOST_LISTED: usize = 200;
/// Of a request in a list.
const MOST_BYTES: usize = 4 << 10;
/// A larger one is laid out by nobody, and is shown as it is.
const MOST_INDENTED: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Inbox {
    run: String,
}

pub(super) async fn list(visitor: Visitor, Params(inbox): Params<Inbox>) -> Response {
    visitor.show(inbox).await
}

impl View for Inbox {
    async fn page(&self, access: &Access) -> Result<Page, Failure> {
        let items = access.call(ListPending { run: Some(self.run.clone()).filter(|run| !run.is_empty()) }).await?;
        let (rights, listed) = (Rights::of(&access.identity), &items[..items.len().min(MOST_LISTED)]);
        let has_many = rights.approve && listed.iter().filter(|item| item.kind == PendingKind::Approval).count() > 1;
        let main = html! {
            h1 { "Inbox" @if !items.is_empty() { span.count { (parts::number(items.len() as u64)) } } }
            @if !self.run.is_empty() { p.lead { "Only those of one run. " a href="/inbox" { "Show all" } } }
            @if has_many {
                form.sheet #many method="post" action="/inbox" {
                    label.tick { input #choose-all type="checkbox"; "Select all" }
                    span.spacer {}
                    button.button name="decision" value="reject" data-verb="Reject" { "Reject" }
                    button.button.primary name="decision" value="approve" data-verb="Approve" { "Approve" }
                }
            }
            @for item in listed { (card(item, rights, if has_many { Place::AmongMany } else { Place::List })) }
            @if items.len() > listed.len() {
                p.hint { (parts::number((items.len() - listed.len()) as u64)) " more follow as these are decided." }
            }
            @if items.is_empty() {
                .empty {
                    span.relief { (Icon::Check) }
                    h2 { "Nothing waits for you" }
                    p { "Approvals, questions and effects in doubt appear here as they come up." }
                }
            }
        };
        Ok(Page::new("Inbox", Section::Inbox, "narrow", main).live(true))
    }
}

struct OneItem(String);

async fn find(access: &Access, id: PendingId) -> Result<Option<PendingItem>, Failure> {
    Ok(access.call(ListPending { run: Some(id.run.to_string()) }).await?.into_iter().find(|item| item.id == id))
}

pub(super) async fn show(visitor: Visitor, Path(id): Path<String>) -> Response {
    visitor.show(OneItem(id)).await
}

impl View for OneItem {
    async fn page(&self, access: &Access) -> Result<Page, Failure> {
        let id: PendingId = self.0.parse()?;
        let main = html! {
            a.back href="/inbox" { "Inbox" }
            @if let Some(item) = find(access, id).await? {
                (card(&item, Rights::of(&access.identity), Place::Alone))
            } @else {
                .empty {
                    span.relief { (Icon::Check) }
                    h2 { "This no longer waits" }
                    p { "It has been decided, has expired, or was cancelled." }
                    a.button href={ "/runs/" (id.run) } { "See the run" }
                }
            }
        };
        Ok(Page::new("Inbox", Section::Inbox, "narrow", main).keyed(id.to_string()).live(true))
    }

    fn run(&self) -> Option<&str> {
        self.0.split('.').next()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Alone,
    List,
    /// In a list, with a box to select it.
    AmongMany,
}

pub(super) fn card(item: &PendingItem, rights: Rights, place: Place) -> Markup {
    let (request, is_cut) = request(item, if place == Place::Alone { usize::MAX } else { MOST_BYTES });
    let (kind, address) = (kind_name(item.kind), format!("/inbox/{}", item.id));
    html! {
        article.sheet.item data-key=(item.id) data-stop[place != Place::Alone] tabindex="-1" {
            header {
                @if place == Place::AmongMany && item.kind == PendingKind::Approval && !is_cut {
                    input type="checkbox" name="item" value=(item.id) form="many" aria-label={ "Select " (item.id) };
                }
                a.pill.(if item.kind == PendingKind::InDoubt { "failed" } else { "person" }) href=(address) { (kind) }
                a.source href={ "/runs/" (item.run) "?node=" (item.node) } {
                    (parts::title(&item.plugin, &item.name))
                    @if let Some(label) = &item.label { span.tag { (brief(label, 40)) } }
                    span.id { (format!("{:.8}", item.run)) " #" (item.node) }
                }
                span.hint {
                    (parts::time(item.asked))
                    @if let Some(deadline) = item.deadline { ", expires " (parts::time(deadline)) }
                }
            }
            .request { (request) }
            @if let Some(why) = &item.why { (parts::callout("", why, None)) }
            @match item.kind {
                PendingKind::Secret => p.hint { "Supply it with " code { "plane resume " (item.run) } "." },
                _ if is_cut => footer { a.button.primary href=(address) { "See all of it to decide" } },
                PendingKind::Question => {
                    @if let Some(form) = form(item).filter(|_| rights.approve || rights.run) {
                        @let message = form.message(&item.id.to_string(), "Answer").to_string();
                        (parts::surfaces(&address, &message, Some(&address)))
                    }
                    @if rights.approve { footer { (rejection(item, "Decline")) } }
                }
                _ if !rights.approve => {}
                PendingKind::Approval => footer {
                    (rejection(item, "Reject")) (choice(item, "approve", "Approve", true))
                },
                PendingKind::InDoubt => footer {
                    (remarked(item, "happened", "Its result, if known", "It happened"))
                    (choice(item, "again", "Send it again", false))
                    (choice(item, "fail", "Fail it", false))
                },
                PendingKind::Proposal => footer {
                    (remarked(item, "happened", "A reply to stand in for it", "Stand in"))
                    (choice(item, "reject", "Reject", false))
                    (choice(item, "approve", "Really send it", false))
                },
            }
        }
    }
}

fn kind_name(kind: PendingKind) -> &'static str {
    match kind {
        PendingKind::Approval => "approval",
        PendingKind::Question => "question",
        PendingKind::InDoubt => "in doubt",
        PendingKind::Secret => "secret",
        PendingKind::Proposal => "proposal",
    }
}

fn form(item: &PendingItem) -> Option<Form> {
    Some(Form::of_question(item.request.as_ref()?)?.without_prompt())
}

/// With whether it is cut short.
fn request(item: &PendingItem, most_bytes: usize) -> (Markup, bool) {
    let start = |text: &str| prose(&text[..text.floor_char_boundary(most_bytes)]);
    match &item.request {
        Some(Request::Ask { prompt, .. }) => (html! { p.prompt { (start(prompt)) } }, prompt.len() > most_bytes),
        Some(Request::Approve { action, params, .. }) if params.0.len() <= MOST_INDENTED => {
            let shown = html! {
                p.prompt { (start(action)) } @if params.0 != "null" { (json::view_up_to(&params.0, most_bytes)) }
            };
            (shown, action.len().max(params.0.len()) > most_bytes)
        }
        _ => {
            let text = item.request_lines().join("\n");
            (html! { pre.code tabindex="0" { (start(&text)) } }, text.len() > most_bytes)
        }
    }
}

/// Each decision has a form of its own, so that Enter in a box can make no other.
fn decision(item: &PendingItem, decision: &str, controls: &Markup) -> Markup {
    html! {
        form.(decision) method="post" action="/inbox" {
            input type="hidden" name="item" value=(item.id);
            input type="hidden" name="decision" value=(decision);
            (controls)
        }
    }
}

fn choice(item: &PendingItem, name: &str, words: &str, is_usual: bool) -> Markup {
    decision(item, name, &html! { button.button.primary[is_usual] { (words) } })
}

fn remarked(item: &PendingItem, name: &str, remark: &str, words: &str) -> Markup {
    let controls = html! {
        input name="remark" placeholder=(remark) aria-label=(remark) autocomplete="off"; button.button { (words) }
    };
    decision(item, name, &controls)
}

fn rejection(item: &PendingItem, words: &str) -> Markup {
    remarked(item, "reject", "Reason (optional)", words)
}

#[derive(Deserialize)]
pub(super) struct Decided {
    items: Vec<PendingId>,
    decision: Verb,
    #[serde(default)]
    remark: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Verb {
    Approve,
    Reject,
    Happened,
    Again,
    Fail,
}

pub(super) async fn decide(Visitor { access, .. }: Visitor, Body(decided): Body<Decided>) -> Result<Acted, ApiError> {
    let remark = Some(decided.remark).filter(|remark| !remark.trim().is_empty());
    let (resolution, done) = match decided.decision {
        Verb::Approve => (Resolution::Approve { params: None }, "approved"),
        Verb::Reject => (Resolution::Reject { reason: remark }, "rejected"),
        Verb::Happened => (Resolution::Happened(remark.map(Into::into)), "taken as done"),
        Verb::Again => (Resolution::Again, "sent again"),
        Verb::Fail => (Resolution::Fail, "failed"),
    };
    let outcomes = access.call(Decide { items: decided.items, resolution }).await?;
    let count = outcomes.iter().filter(|outcome| outcome.is_ok()).count() as u64;
    let said = format!("{} {done}", parts::counted(count, "item"));
    match outcomes.into_iter().find_map(Result::err) {
        None => Ok(Acted::Said(format!("{said}."))),
        Some(failure) if count == 0 => Err(failure.into()),
        Some(failure) => Err(failure.context(format_args!("{said}, but not all")).into()),
    }
}

pub(super) async fn answer(
    Visitor { access, .. }: Visitor,
    Path(id): Path<String>,
    Body(action): Body<Action>,
) -> Result<Acted, ApiError> {
    let id: PendingId = id.parse()?;
    let form = find(&access, id).await?.as_ref().and_then(form);
    let form = form.ok_or_else(|| Failure::error("This is no question that waits for an answer."))?;
    let resolution = Resolution::Answer(form.read(&action.context)?);
    access.call(Decide { items: vec![id], resolution }).await?.into_iter().collect::<Result<(), _>>()?;
    Ok(Acted::Said("Answered.".into()))
}
