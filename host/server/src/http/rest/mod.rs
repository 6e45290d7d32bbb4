//! The routes for common things, in the shape that people expect of HTTP.
//!
//! Invariant: a route only spells requests of the one API, and one table gives both the router and
//! the OpenAPI document.

mod manage;
mod openapi;
mod pending;
mod read;
mod route;
mod runs;

use http::Method;

use self::route::Route;
pub(super) use self::route::{Given, Raw};
use super::{Routes, follow};
use crate::api::Role::{Admin, Approve, Run, View};

#[rustfmt::skip]
fn table() -> Vec<Route> {
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    const DELETE: Method = Method::DELETE;
    vec![
        Route::new(GET, "/api/offers", &[View], "List what can be started", manage::list_offers),
        Route::new(GET, "/api/offers/{name}", &[View], "Show an offer's nodes and schemas", manage::show_offer),
        Route::new(POST, "/api/runs", &[Run], "Start a run", runs::start_run),
        Route::new(GET, "/api/runs", &[View], "List runs, newest first", read::list_runs),
        Route::new(GET, "/api/runs/{run}", &[View], "Show a run", read::show_run),
        Route::new(DELETE, "/api/runs/{run}", &[Admin], "Purge a run and its child runs", manage::purge_run),
        Route::new(GET, "/api/runs/{run}/outcome", &[View], "Give a run's result, or wait for it", runs::await_run),
        Route::new(GET, "/api/runs/{run}/events", &[View], "List a run's events", read::list_events),
        Route::new(GET, "/api/runs/{run}/stream", &[View], "Follow a run as server-sent events", follow::follow_run),
        Route::new(GET, "/api/runs/{run}/logs", &[View], "List what a run's nodes logged", read::list_logs),
        Route::new(GET, "/api/runs/{run}/why", &[View], "Explain an outcome, a node or an effect", read::explain_run),
        Route::new(GET, "/api/runs/{run}/export", &[View], "Download a run as a signed file", read::export_run),
        Route::new(GET, "/api/runs/{run}/commands", &[View], "List the commands that a run takes", read::list_commands),
        Route::new(POST, "/api/runs/{run}/send", &[Run], "Send a command to a run", runs::send_command),
        Route::new(POST, "/api/runs/{run}/cancel", &[Run], "Cancel a run", runs::cancel_run),
        Route::new(POST, "/api/runs/{run}/retry", &[Run], "Carry on with a run that failed", runs::retry_run),
        Route::new(POST, "/api/runs/{run}/resume", &[Run], "Give a live run what it lacks", runs::resume_run),
        Route::new(POST, "/api/runs/{run}/fork", &[Run], "Fork a run", runs::fork_run),
        Route::new(GET, "/api/pending", &[View], "List what waits for a person, oldest first", pending::list_pending),
        Route::new(POST, "/api/pending/{id}/approve", &[Approve], "Approve an item", pending::approve),
        Route::new(POST, "/api/pending/{id}/reject", &[Approve], "Reject an item", pending::reject),
        Route::new(POST, "/api/pending/{id}/answer", &[Approve, Run], "Answer a question", pending::answer),
        Route::new(POST, "/api/pending/{id}/resolve", &[Approve], "Settle an effect in doubt", pending::resolve),
        Route::new(POST, "/api/plugins", &[Admin], "Upload a plugin", manage::upload_plugin),
        Route::new(GET, "/api/tokens", &[Admin], "List the tokens", manage::list_tokens),
        Route::new(POST, "/api/tokens", &[Admin], "Make a token", manage::create_token),
        Route::new(DELETE, "/api/tokens/{name}", &[Admin], "Revoke a token", manage::revoke_token),
        Route::new(GET, "/api/me", &[View], "Show the caller's name and roles", manage::show_caller),
        Route::new(GET, "/api/openapi.json", &[View], "Give this document", openapi::describe_api),
    ]
}

pub(super) fn routes() -> Routes {
    table().into_iter().fold(Routes::new(), |routes, route| routes.route(route.path, route.handler))
}
