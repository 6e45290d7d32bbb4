//! The web page: HTML made here, and a little script that keeps it fresh.
//!
//! Invariant: a view gets its data, and acts, only through requests served as whoever is signed in. What
//! a guest wrote reaches the page only through maud's escaping and [`plane_graph::text::safe`], and
//! the page can load and run nothing but its own two assets. Checked by `hostile_text_stays_text`.

mod assets;
mod compare;
mod export;
mod forms;
mod frame;
mod inbox;
mod json;
mod parts;
mod run;
mod runs;
mod sessions;
mod sign_in;
mod visitor;

use axum::routing::{get, post};

pub(crate) use self::sessions::Sessions;
pub use self::{
    export::ExportPage,
    sign_in::{OpenPage, PageLink},
};
use crate::http::Routes;

pub(crate) fn routes() -> Routes {
    Routes::new()
        .route("/", get(runs::list))
        .route("/new", get(forms::new_run).post(forms::start))
        .route("/runs/{run}", get(run::show))
        .route("/runs/{run}/fork", get(forms::new_fork).post(forms::fork))
        .route("/runs/{run}/retry", post(run::retry))
        .route("/runs/{run}/cancel", post(run::cancel))
        .route("/runs/{run}/send", post(run::send))
        .route("/compare", get(compare::show))
        .route("/inbox", get(inbox::list).post(inbox::decide))
        .route("/inbox/{item}", get(inbox::show).post(inbox::answer))
        .route("/sign-in", get(sign_in::show).post(sign_in::with_token))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/assets/{name}", get(assets::serve))
}
