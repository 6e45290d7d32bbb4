//! Answers someone who is signed in: with a view once, or with each change of it.
//!
//! Invariant: a view is drawn at once after a change, and then not for a few times as long as that took.
//! So a busy run or a slow browser costs a bounded share of a core, and never holds up a run.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json,
    extract::FromRequestParts,
    response::{
        IntoResponse, Redirect, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::StreamExt;
use http::{HeaderMap, Method, StatusCode, header, request::Parts};
use plane_graph::{Failure, FailureKind};
use plane_store::RunQuery;
use serde::Serialize;
use tokio::sync::mpsc;

use super::{
    frame::{Account, Page},
    parts::address,
};
use crate::{
    Next, Runtime,
    access::Access,
    api::{Stir, Stirs},
    http::ApiError,
    views::List,
};

const LEAST_REST: Duration = Duration::from_millis(20);
/// The pause after drawing, as a multiple of the time that it took.
const REST: u32 = 3;
const BETWEEN_COUNTS: Duration = Duration::from_millis(250);
const MOST_COUNTED: u64 = 99;
const STIRS_AT_ONCE: usize = 256;

/// What an address shows.
pub(super) trait View: Send + Sync + 'static {
    fn page(&self, access: &Access) -> impl Future<Output = Result<Page, Failure>> + Send;

    /// The one run whose changes change it. Without one, every run's do.
    fn run(&self) -> Option<&str> {
        None
    }
}

/// What the script does after an action.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Acted {
    Go(String),
    Said(String),
}

impl IntoResponse for Acted {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

pub(super) struct Visitor {
    pub access: Access,
    /// Those of a request that a cookie let in.
    session: Option<HeaderMap>,
    wants_changes: bool,
}

/// Another site can have a browser post a form with its cookie, but not JSON.
pub(super) fn check_is_script(headers: &HeaderMap) -> Result<(), ApiError> {
    match headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json") {
        true => Ok(()),
        false => Err(ApiError::new(415, Failure::invalid("`Content-Type`: it must be `application/json`"))),
    }
}

impl FromRequestParts<Arc<Runtime>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, runtime: &Arc<Runtime>) -> Result<Self, Response> {
        let wants_changes = parts.headers.get(header::ACCEPT).is_some_and(|kind| kind == "text/event-stream");
        if let Some(access) = parts.extensions.get::<Access>() {
            return Ok(Self { access: access.clone(), session: None, wants_changes });
        }
        let Some(identity) = runtime.sessions.find(&parts.headers) else {
            if parts.method == Method::POST || wants_changes {
                let failure = Failure::new(FailureKind::Refused, "You are no longer signed in.");
                return Err(ApiError::new(401, failure.hint("Reload the page to sign in.")).into_response());
            }
            let next = parts.uri.path_and_query().map(|it| it.as_str()).filter(|&next| next != "/").unwrap_or("");
            return Err(Redirect::to(&address("/sign-in", [("next", next)])).into_response());
        };
        identity.allowance.spend(runtime.config.last_good().serving.rate).map_err(IntoResponse::into_response)?;
        if parts.method == Method::POST {
            check_is_script(&parts.headers).map_err(IntoResponse::into_response)?;
        }
        let access = Access { runtime: runtime.clone(), identity };
        Ok(Self { access, session: Some(parts.headers.clone()), wants_changes })
    }
}

impl Visitor {
    pub async fn show(self, view: impl View) -> Response {
        if !self.wants_changes {
            let (status, page) = self.page(&view).await;
            return page.respond(status, Some(&self.account().await));
        }
        let (sender, mut events) = mpsc::channel(1);
        tokio::spawn(async move {
            tokio::select! {
                () = sender.closed() => {}
                _ = self.access.runtime.leaving() => {}
                _ = self.send_changes(&view, &sender) => {}
                _ = self.send_counts(&sender), if view.run().is_some() => {}
            }
        });
        let events = futures::stream::poll_fn(move |context| events.poll_recv(context));
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
    }

    async fn page(&self, view: &impl View) -> (StatusCode, Page) {
        match view.page(&self.access).await.map_err(ApiError::from) {
            Ok(page) => (StatusCode::OK, page),
            Err(error) => (error.status, Page::of_failure(&error.failure)),
        }
    }

    async fn account(&self) -> Account<'_> {
        let query = RunQuery {
            only_pending: true,
            include_cleared: true,
            limit: Some(MOST_COUNTED + 1),
            ..RunQuery::default()
        };
        let runs = self.access.call(List(query, Vec::new())).await.unwrap_or_default();
        let waiting = match runs.iter().map(|run| run.pending).sum() {
            0 => String::new(),
            count @ ..=MOST_COUNTED => count.to_string(),
            _ => format!("{MOST_COUNTED}+"),
        };
        Account { identity: &self.access.identity, waiting }
    }

    /// None once it is no longer wanted, or allowed.
    async fn send(&self, sender: &mpsc::Sender<Event>, name: &str, data: impl Serialize) -> Option<()> {
        let sessions = &self.access.runtime.sessions;
        if self.session.as_ref().is_some_and(|headers| sessions.find(headers).is_none()) {
            return None;
        }
        sender.send(Event::default().event(name).json_data(data).ok()?).await.ok()
    }

    async fn send_changes(&self, view: &impl View, sender: &mpsc::Sender<Event>) -> Option<()> {
        let mut stirs = self.access.stream(Stirs { run: view.run().map(String::from) }).ready_chunks(STIRS_AT_ONCE);
        let mut sent = String::new();
        loop {
            let (news, mut has_changed, mut streamed) = (stirs.next().await?, false, Vec::new());
            let began = Instant::now();
            for stir in news {
                match stir {
                    Ok(Next::Item(Stir::Streamed(more))) => streamed.push(more),
                    _ => has_changed = true,
                }
            }
            if !streamed.is_empty() {
                self.send(sender, "stream", streamed).await?;
            }
            if has_changed {
                let page = self.page(view).await.1;
                let page = page.framed(Some(&self.account().await)).into_string();
                if page != sent {
                    self.send(sender, "page", &page).await?;
                    sent = page;
                }
            }
            tokio::time::sleep(LEAST_REST.max(began.elapsed() * REST)).await;
        }
    }

    /// Other runs change nothing on a run's page but the number beside the inbox.
    async fn send_counts(&self, sender: &mpsc::Sender<Event>) -> Option<()> {
        let (mut stirs, mut sent) = (self.access.stream(Stirs { run: None }).ready_chunks(STIRS_AT_ONCE), None);
        loop {
            stirs.next().await?;
            let waiting = self.account().await.waiting;
            if sent.replace(waiting.clone()).as_ref() != Some(&waiting) {
                self.send(sender, "waiting", waiting).await?;
            }
            tokio::time::sleep(BETWEEN_COUNTS).await;
        }
    }
}
