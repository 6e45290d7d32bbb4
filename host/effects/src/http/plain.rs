//! For clients of the operator's own services, whose requests no grant governs.

use std::time::Duration;

use http::{HeaderMap, header};
use plane_graph::grants::address::is_local;
use reqwest::{ClientBuilder, redirect::Policy};
use url::Url;

/// Starts a client that follows no redirect, so that its credentials stay where they are sent. It
/// uses no proxy for this machine, which there would be another.
pub fn client_for(url: &Url) -> ClientBuilder {
    choose_tls();
    let builder = reqwest::Client::builder().redirect(Policy::none());
    if is_local(url) { builder.no_proxy() } else { builder }
}

/// Comes before a `reqwest` client is built.
pub(crate) fn choose_tls() {
    // It fails only if the process has one already.
    #[allow(deprecated, reason = "the post-quantum provider is a large C build, and plane builds with cargo alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// How long a busy server asks to be left alone.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}
