//! What every request and every response passes through.
//!
//! Invariant: a page on another site can neither call the server nor, by pointing a name of its own at
//! it, pass for the server's own page.

use std::{sync::Arc, time::Instant};

use axum::{
    body::Body,
    extract::{FromRequestParts, Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, request::Parts, uri::Authority};
use http_body_util::Limited;
use plane_graph::{Failure, FailureKind, grants::address, text::shorten};

use super::{ApiError, body::too_large, requests::upload_limit};
use crate::{Runtime, access::Access, config::Serving};

/// For a response that sets none of its own. Nothing in it can run, load or be framed.
const DEFAULT_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Without a token, all clients together get memory for this many of the largest bodies.
const BODIES_AT_ONCE: u64 = 8;

pub(super) async fn guard(State(runtime): State<Arc<Runtime>>, request: Request, next: Next) -> Response {
    let (began, config) = (Instant::now(), runtime.config.last_good());
    let origin = request.headers().get(header::ORIGIN);
    let invited = origin.filter(|&origin| config.serving.origins.iter().any(|listed| origin == listed)).cloned();
    let mut is_stranger = true;
    let mut response = match admit(&runtime, &config.serving, request, invited.is_some()).await {
        Ok(request) if invited.is_some() && request.method() == Method::OPTIONS => preflight(request.headers()),
        Ok(request) => {
            is_stranger = request.extensions().get::<Access>().is_none();
            as_json(next.run(request).await).await
        }
        Err(error) => error.into_response(),
    };
    // Only refusals count, so a flood of them locks out nobody who has a token, a session or a signature.
    if is_stranger
        && [StatusCode::UNAUTHORIZED, StatusCode::NOT_FOUND].contains(&response.status())
        && let Err(error) = runtime.listener.strangers.spend(config.serving.rate)
    {
        response = error.into_response();
    }
    let headers = response.headers_mut();
    for (name, value) in DEFAULT_HEADERS {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    if let Some(origin) = invited {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
    runtime.listener.metrics.note_request(response.status(), began.elapsed());
    response
}

async fn admit(
    runtime: &Arc<Runtime>,
    serving: &Serving,
    request: Request,
    is_invited: bool,
) -> Result<Request, ApiError> {
    let (mut parts, body) = request.into_parts();
    // A load balancer knows the server by any name, and the answer tells nothing.
    if parts.uri.path() != "/healthz" {
        check_site(serving, &parts.headers, is_invited)?;
    }
    let (access, mut limit) = (identify(runtime, &parts).await?, serving.max_body);
    match access {
        Some(access) => {
            access.identity.allowance.spend(serving.rate)?;
            limit = limit.max(upload_limit(parts.uri.path(), &access));
            parts.extensions.insert(access);
        }
        None if is_invited && parts.method == Method::OPTIONS => {}
        None if parts.uri.path().starts_with("/api/") => return Err(unknown_caller(&parts.headers)),
        None => {}
    }
    if axum::body::HttpBody::size_hint(&body).lower() > limit {
        return Err(if limit == serving.max_body { too_large() } else { upload_too_large() });
    }
    let mut body = Body::new(Limited::new(body, limit as usize));
    if parts.extensions.get::<Access>().is_none() {
        body = runtime.listener.intake.bound(body, limit.saturating_mul(BODIES_AT_ONCE));
    }
    Ok(Request::from_parts(parts, body))
}

/// Raising `max-body` would not help.
fn upload_too_large() -> ApiError {
    let failure = Failure::new(FailureKind::Limit, "`body`: a plugin or a pack has at most 256 MiB");
    ApiError::new(413, failure.hint("build it with optimisation and without debug information, or split it"))
}

/// Who the request is from, if it shows that.
async fn identify(runtime: &Arc<Runtime>, request: &Parts) -> Result<Option<Access>, Failure> {
    let credentials = request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match credentials {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => runtime.authenticate(secret).await,
        _ => Ok(None),
    }
}

fn unknown_caller(headers: &HeaderMap) -> ApiError {
    let problem = match headers.contains_key(header::AUTHORIZATION) {
        true => "`Authorization`: this is no token of this server's, or it has been revoked or has expired",
        false => "`Authorization`: this needs a token",
    };
    let hint = "make one with `plane token create NAME --role ROLE`, and send `Authorization: Bearer TOKEN`";
    ApiError::new(401, Failure::new(FailureKind::Refused, problem).hint(hint))
}

fn check_site(serving: &Serving, headers: &HeaderMap, is_invited: bool) -> Result<(), ApiError> {
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
    let refused = |problem: String, hint| ApiError::from(Failure::new(FailureKind::Refused, problem).hint(hint));
    let host = text(header::HOST).unwrap_or_default();
    if !is_own_host(serving, &host) {
        let problem = format!("`Host`: this server does not go by the name `{}`", shorten(&host, 100));
        return Err(refused(problem, "its operator can set `server.url`, or add to `server.hosts`, in config.toml"));
    }
    let is_own = |origin: &String| {
        ["http://", "https://"].iter().any(|scheme| origin.strip_prefix(scheme) == Some(&host))
            || serving.site().as_ref() == Some(origin)
    };
    match text(header::ORIGIN).filter(|origin| !is_invited && !is_own(origin)) {
        Some(origin) => {
            let problem = format!("`Origin`: pages at `{}` may not call this server", shorten(&origin, 100));
            Err(refused(problem, "its operator can add to `server.origins` in config.toml"))
        }
        None => Ok(()),
    }
}

/// An address is, since only a name can be pointed here by a stranger.
fn is_own_host(serving: &Serving, host: &str) -> bool {
    let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else { return false };
    let name = authority.host().trim_end_matches('.');
    name.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok()
        || address::is_localhost(name)
        || serving.hosts.iter().any(|known| known == name)
        || serving.url.as_ref().is_some_and(|url| url.host_str() == Some(name))
}

/// An invited page sends a token of its own, and never a cookie.
fn preflight(asked: &HeaderMap) -> Response {
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    let wanted = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    headers.extend(wanted.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
    (StatusCode::NO_CONTENT, headers).into_response()
}

/// Gives the router's and the extractors' own refusals, which are bare or plain text, the shape of the others.
async fn as_json(response: Response) -> Response {
    const LONGEST: usize = 4096;
    let kind = response.headers().get(header::CONTENT_TYPE);
    if !response.status().is_client_error() || kind.is_some_and(|kind| !kind.as_bytes().starts_with(b"text/plain")) {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, LONGEST).await.unwrap_or_default();
    let failure = match parts.status {
        _ if !text.is_empty() => Failure::invalid(String::from_utf8_lossy(&text)),
        StatusCode::NOT_FOUND => Failure::missing("there is no such route").hint("/api/openapi.json lists the routes"),
        status => Failure::invalid(status.canonical_reason().unwrap_or_default().to_lowercase()),
    };
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    (parts.headers, ApiError { status: parts.status, failure }).into_response()
}

impl<S: Sync> FromRequestParts<S> for Access {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        parts.extensions.get().cloned().ok_or_else(|| unknown_caller(&parts.headers))
    }
}
