//! Signing in, with a pasted token or the link that `plane ui` gives.

use std::sync::Arc;

use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderMap, StatusCode, header};
use maud::html;
use plane_graph::{Failure, FailureKind};
use serde::{Deserialize, Serialize};

use super::{
    frame::{Page, Section},
    parts::{self, address},
    visitor::{Acted, Visitor, check_is_script},
};
use crate::{
    Runtime,
    access::Identity,
    api::{Caller, Request, Role},
    http::{ApiError, Body, Listen, Params},
    views::find_run,
};

/// Has the runtime serve the page, and replies with a link that signs its owner in.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct OpenPage {
    /// The run to show first.
    pub run: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PageLink {
    /// Where the page is.
    pub url: String,
    /// It works once, for a few minutes.
    pub sign_in: String,
}

impl PageLink {
    /// A document that takes a browser to [`Self::sign_in`].
    pub fn forwarder(&self) -> String {
        let refresh = format!("0; url={}", self.sign_in);
        html! { (maud::DOCTYPE) meta http-equiv="refresh" content=(refresh); a href=(self.sign_in) { "Open plane" } }.0
    }
}

impl Request for OpenPage {
    const NAME: &str = "open-page";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = PageLink;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<PageLink, Failure> {
        if caller.identity.is_remote {
            return Err(Failure::new(FailureKind::Refused, "only the server's own machine signs in without a token")
                .hint("open the server's address in a browser, and paste your token there"));
        }
        let next = match &self.run {
            Some(run) => format!("/runs/{}", find_run(&runtime.engine, run).await?),
            None => String::new(),
        };
        let url = runtime.under_own_name(&Listen::default().serve(runtime, caller).await?.url);
        let ticket = runtime.sessions.issue_ticket(Identity::new(caller.user, vec![Role::Admin]));
        Ok(PageLink { sign_in: format!("{url}{}", address("/sign-in", [("ticket", &*ticket), ("next", &next)])), url })
    }
}

impl Runtime {
    /// Browsers send a host's cookies to all its ports, which on loopback may be other users' servers.
    /// So there the page goes by a name of `localhost` that only this home can work out.
    pub(crate) fn under_own_name(&self, url: &str) -> String {
        let Some(port) = ["http://127.0.0.1:", "http://[::1]:"].iter().find_map(|start| url.strip_prefix(start)) else {
            return url.into();
        };
        format!("http://plane-{:.16}.localhost:{port}", plane_graph::Digest::of(&self.key.sign("plane page", b"")))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Arrival {
    ticket: String,
    token: String,
    next: String,
}

impl Arrival {
    /// Never another site.
    fn destination(&self) -> &str {
        let is_own = self.next.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']));
        if is_own && self.next.bytes().all(|byte| byte.is_ascii_graphic()) { &self.next } else { "/" }
    }
}

pub(super) async fn show(
    State(runtime): State<Arc<Runtime>>,
    headers: HeaderMap,
    Params(arrival): Params<Arrival>,
) -> Response {
    if let Some(identity) = runtime.sessions.redeem(&arrival.ticket) {
        let cookie = runtime.sessions.begin(identity, &headers);
        return ([(header::SET_COOKIE, cookie)], Redirect::to(arrival.destination())).into_response();
    }
    if runtime.sessions.find(&headers).is_some() {
        return Redirect::to(arrival.destination()).into_response();
    }
    let main = html! {
        form.sheet method="post" action="/sign-in" {
            (parts::logo())
            h1 { "Sign in to plane" }
            @if !arrival.ticket.is_empty() {
                p.callout.person { "That link has been used, or has run out. " code { "plane ui" } " makes another." }
            }
            input type="hidden" name="next" value=(arrival.destination());
            label.field {
                span.caption { "Token" }
                input type="password" name="token" placeholder="plane_…" autocomplete="current-password"
                    required autofocus;
            }
            button.button.primary { "Sign in" }
            p.hint {
                "An admin makes one with " code { "plane token create" } ". On the server's own machine, "
                code { "plane ui" } " signs you in."
            }
        }
    };
    Page::new("Sign in", Section::None, "sign-in", main).respond(StatusCode::OK, None)
}

pub(super) async fn with_token(
    State(runtime): State<Arc<Runtime>>,
    headers: HeaderMap,
    Body(arrival): Body<Arrival>,
) -> Result<Response, ApiError> {
    check_is_script(&headers)?;
    let unknown = || {
        let failure = Failure::new(FailureKind::Refused, "That is no token of this server's.");
        ApiError::new(401, failure.hint("It may have been revoked, or have expired."))
    };
    let access = runtime.authenticate(&arrival.token).await?.ok_or_else(unknown)?;
    let cookie = runtime.sessions.begin(access.identity, &headers);
    Ok(([(header::SET_COOKIE, cookie)], Acted::Go(arrival.destination().into())).into_response())
}

pub(super) async fn sign_out(visitor: Visitor, headers: HeaderMap) -> impl IntoResponse {
    ([(header::SET_COOKIE, visitor.access.runtime.sessions.end(&headers))], Acted::Go("/sign-in".into()))
}
