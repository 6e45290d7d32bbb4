//! Turns a guest's request into the one that is sent.
//!
//! Invariant: the server is told the very method, host and path that the grants were checked
//! against. Headers that say how a request travels are the host's alone.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Request, header};
use http_body_util::Full;
use plane_graph::{
    Failure, FailureKind,
    grants::{Grants, NetAccess, Target},
    http::{EFFECT_HEADER, HttpRequest},
};
use url::Position;

use super::proxy::Via;
use crate::secrets::Swapped;

/// They concern one connection, in either direction.
pub(super) const HOP_HEADERS: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const OWN_HEADERS: [&str; 5] = ["host", "content-length", "accept-encoding", "expect", EFFECT_HEADER];
/// Some frameworks obey these in place of the request line.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
const PATH_OVERRIDES: [&str; 2] = ["x-original-url", "x-rewrite-url"];
const USER_AGENT: &str = concat!("plane/", env!("CARGO_PKG_VERSION"));

pub(super) fn malformed(error: impl std::fmt::Display) -> Failure {
    Failure::invalid(format!("the request cannot be sent: {error}"))
}

/// Checks the request, in every way that a server might read it.
pub(super) fn authorize(request: &HttpRequest, grants: &Grants) -> Result<(Target, NetAccess), Failure> {
    let target = Target::new(&request.method, &request.url)?;
    let mut access = grants.net_access(&target)?;
    if request.method.eq_ignore_ascii_case("CONNECT") {
        return Err(Failure::new(FailureKind::Refused, "a node may not open a tunnel with CONNECT"));
    }
    let values =
        |names: &'static [&str]| names.iter().flat_map(|name| request.header(name)).map(String::from_utf8_lossy);
    let scheme = target.url.scheme();
    let names_target =
        |host: &str| Target::new("GET", &format!("{scheme}://{host}")).is_ok_and(|it| it.origin == target.origin);
    if !values(&["host"]).all(|host| names_target(&host)) {
        let message = format!("the `Host` header names another host than {}", target.origin);
        return Err(Failure::new(FailureKind::Refused, message).hint("leave it out: plane sets it from the URL"));
    }
    let mut methods = Vec::from_iter(values(&METHOD_OVERRIDES).map(|method| method.to_ascii_uppercase()));
    let mut urls = Vec::from_iter(values(&PATH_OVERRIDES).map(|path| target.url.join(&path).map(String::from)));
    if methods.len() > 1 || urls.len() > 1 {
        return Err(malformed("it overrides its method or its path more than once"));
    }
    if !(methods.is_empty() && urls.is_empty()) {
        methods.push(request.method.clone());
        urls.push(Ok(request.url.clone()));
        for (method, url) in methods.iter().flat_map(|method| urls.iter().map(move |url| (method, url))) {
            access.ask |= grants.net_access(&Target::new(method, url.as_ref().map_err(malformed)?)?)?.ask;
        }
    }
    Ok((target, access))
}

pub(super) fn build(target: &Target, swapped: &Swapped, via: Option<&Via>) -> Result<Request<Full<Bytes>>, Failure> {
    // A proxy is given the whole URL of a plain request, and only the host of a secure one.
    let forwarder = via.filter(|_| !target.origin.tls);
    let start = if forwarder.is_some() { Position::BeforeScheme } else { Position::BeforePath };
    let mut uri = target.url[start..Position::BeforePath].to_owned();
    uri += swapped.path.as_deref().unwrap_or(target.url.path());
    uri.extend(swapped.query.iter().flat_map(|query| ["?", query]));

    let mut request = Request::new(Full::new(swapped.body.clone()));
    *request.method_mut() = target.method.parse().map_err(malformed)?;
    *request.uri_mut() = uri.parse().map_err(malformed)?;
    let needs_length =
        !swapped.body.is_empty() || matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
    let headers = request.headers_mut();
    headers.insert(header::HOST, target.url[Position::BeforeHost..Position::AfterPort].parse().map_err(malformed)?);
    // Compression would hide credentials from the filter.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.extend(needs_length.then(|| (header::CONTENT_LENGTH, swapped.body.len().into())));
    headers.extend(forwarder.and_then(|via| Some((header::PROXY_AUTHORIZATION, via.authorization.clone()?))));
    for (name, value) in &swapped.headers {
        if !HOP_HEADERS.contains(&name.as_str()) && !OWN_HEADERS.contains(&name.as_str()) {
            let name: HeaderName = name.parse().map_err(malformed)?;
            let value =
                HeaderValue::from_bytes(value).map_err(|_| malformed(format!("`{name}` holds a control character")))?;
            headers.try_append(name, value).map_err(malformed)?;
        }
    }
    if !headers.contains_key(header::USER_AGENT) {
        headers.try_insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT)).map_err(malformed)?;
    }
    Ok(request)
}
