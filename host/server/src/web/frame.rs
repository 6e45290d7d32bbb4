//! What is around every view.

use axum::response::{Html, IntoResponse, Response};
use http::{StatusCode, header};
use maud::{DOCTYPE, Markup, html};
use plane_graph::{Failure, text::safe};

use super::{
    assets,
    parts::{self, Icon},
};
use crate::access::{Identity, Role};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    None,
    Runs,
    Inbox,
}

pub(super) struct Account<'a> {
    pub identity: &'a Identity,
    /// How many items wait for a person, or empty.
    pub waiting: String,
}

pub(super) struct Page {
    title: String,
    section: Section,
    /// Names its layout in the style sheet.
    kind: &'static str,
    /// Pages with one key are changed into each other, and keep what was typed or scrolled.
    key: String,
    is_live: bool,
    main: Markup,
}

impl Page {
    pub fn new(title: &str, section: Section, kind: &'static str, main: Markup) -> Self {
        let title = format!("{} · plane", safe(title));
        Self { key: title.clone(), title, section, kind, is_live: false, main }
    }

    pub fn of_failure(failure: &Failure) -> Self {
        let main = html! {
            .empty { h1 { "That cannot be shown" } (parts::failure(failure)) a.button href="/" { "See the runs" } }
        };
        Self::new("Error", Section::None, "narrow", main)
    }

    pub fn keyed(self, key: String) -> Self {
        Self { key, ..self }
    }

    pub fn live(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }

    /// All that changes from one view to the next.
    pub fn framed(&self, account: Option<&Account>) -> Markup {
        let current = |section| (self.section == section).then_some("page");
        html! {
            #page data-title=(self.title) data-live[self.is_live] {
                a.skip href="#main" { "Skip to the content" }
                header.bar {
                    @if let Some(account) = account {
                        a.brand href="/" { (parts::logo()) span { "plane" } }
                        nav aria-label="Main" {
                            a href="/" aria-current=[current(Section::Runs)] aria-keyshortcuts="r" { "Runs" }
                            a href="/inbox" aria-current=[current(Section::Inbox)] aria-keyshortcuts="i" {
                                "Inbox" span.badge #waiting { (account.waiting) }
                            }
                        }
                    } @else {
                        span.brand { (parts::logo()) span { "plane" } }
                    }
                    span.spacer { span.lost role="status" { "Reconnecting…" } }
                    @if account.is_some_and(|account| account.identity.has(Role::Run)) {
                        a.button.primary href="/new" aria-keyshortcuts="n" aria-label="New run" {
                            (Icon::Plus) span.wide { "New run" }
                        }
                    }
                    button.button.quiet.square #theme aria-label="Switch between light and dark" { (Icon::Theme) }
                    @if let Some(Account { identity, .. }) = account {
                        @let roles = Vec::from_iter(identity.roles.iter().map(|role| role.name())).join(", ");
                        form method="post" action="/sign-out" {
                            button.button.quiet aria-label="Sign out"
                                title={ "Signed in with: " (roles) ". Sign out" } {
                                span.wide { (parts::brief(&identity.name, 24)) } (Icon::Leave)
                            }
                        }
                    }
                }
                main #main class=(self.kind) data-key=(self.key) tabindex="-1" { (self.main) }
            }
        }
    }

    pub fn document(&self, head: &Markup, body: &Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    (head)
                }
                body { (body) #toasts role="status" {} }
            }
        }
    }

    pub fn respond(&self, status: StatusCode, account: Option<&Account>) -> Response {
        let head = html! {
            link rel="icon" href=(assets::address("plane.svg"));
            link rel="stylesheet" href=(assets::address("plane.css"));
            script type="module" src=(assets::address("plane.js")) {}
        };
        let document = self.document(&head, &self.framed(account)).into_string();
        (status, [(header::CONTENT_SECURITY_POLICY, POLICY)], Html(document)).into_response()
    }
}
