//! MCP's streamable HTTP: `/mcp` for all that is on offer, and `/mcp/NAME` for one pack or plugin.
//!
//! Invariant: a session holds no rights. Each request acts as its own token.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::{Path, Request},
    response::Response,
    routing::any,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};

use super::Mcp;
use crate::{
    access::Access,
    callers::Desk,
    http::{ApiError, Routes, read_body},
};

type Service = StreamableHttpService<Mcp, LocalSessionManager>;

pub(crate) fn routes() -> Routes {
    // The server's guard checks `Host`, `Origin` and size, by the operator's settings.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX);
    let service = Service::new(|| Ok(Mcp::default()), Arc::default(), config);
    Routes::new().route("/mcp", any(serve)).route("/mcp/{name}", any(serve)).layer(Extension(service))
}

async fn serve(
    access: Access,
    name: Option<Path<String>>,
    Extension(service): Extension<Service>,
    request: Request,
) -> Result<Response, ApiError> {
    let desk = match name {
        Some(Path(name)) => Desk::for_one(access, name).await?.0,
        None => Desk::for_all(access).await?,
    };
    let (mut parts, body) = request.into_parts();
    parts.extensions.insert(desk);
    Ok(service.handle(Request::from_parts(parts, Body::from(read_body(body).await?))).await.map(Body::new))
}
