//! The API over HTTP, and the place where every other face on the same port is mounted.
//!
//! Invariant: every request passes [`guard::guard`] first, and nothing under `/api/` answers without a
//! token. Checked by `every_route_holds_each_caller_to_its_role`.
//!
//! A face's handlers take an [`Access`](crate::access::Access), which is the API as the caller may use
//! it, and fail with an [`ApiError`].

mod allowance;
mod body;
mod error;
mod follow;
mod guard;
mod listen;
mod metrics;
pub(crate) mod requests;
mod rest;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{get, post},
};

pub(crate) use self::{allowance::Allowance, error::ErrorBody, listen::Listener};
pub use self::{
    body::{Body, Params, read_body},
    error::ApiError,
    listen::{Listen, Listening},
};
use crate::Runtime;

/// What a face gives to be mounted.
pub type Routes = Router<Arc<Runtime>>;

/// Each face merges its routes here. One outside `/api/` is open to all unless it takes an `Access`.
fn faces() -> Routes {
    Routes::new()
        .route("/healthz", get(metrics::health))
        .route("/metrics", get(metrics::scrape))
        .merge(crate::mcp::http::routes())
        .merge(crate::a2a::routes())
        .merge(crate::agui::routes())
        .merge(crate::web::routes())
        .route("/hooks/{name}", post(crate::hooks::deliver))
        .merge(rest::routes())
        .route("/api/requests/{name}", post(requests::serve))
}

pub fn router(runtime: &Arc<Runtime>) -> Router {
    faces()
        // The guard has a limit of its own, which the operator can set.
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(runtime.clone(), guard::guard))
        .with_state(runtime.clone())
}
