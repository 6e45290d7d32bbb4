//! MCP's streamable HTTP: `/mcp` for all that is on offer, and `/mcp/NAME` for one pack or plugin.
//!
//! Invariant: a session holds no rights, and only the token that opened it can find it. Each request acts
//! as its own token, and its stream ends with that.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Extension,
    body::Body,
    extract::{Path, Request},
    response::Response,
    routing::any,
};
use futures::StreamExt;
use http_body_util::BodyExt;
use parking_lot::Mutex;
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
/// By the names of the tokens.
type Services = Arc<Mutex<HashMap<String, Service>>>;

pub(crate) fn routes() -> Routes {
    Routes::new().route("/mcp", any(serve)).route("/mcp/{name}", any(serve)).layer(Extension(Services::default()))
}

fn new_service() -> Service {
    // The server's guard checks `Host`, `Origin` and size, by the operator's settings.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX);
    Service::new(|| Ok(Mcp::default()), Arc::default(), config)
}

async fn serve(
    access: Access,
    name: Option<Path<String>>,
    Extension(services): Extension<Services>,
    request: Request,
) -> Result<Response, ApiError> {
    let identity = access.identity.clone();
    let desk = match name {
        Some(Path(name)) => Desk::for_one(access, name).await?.0,
        None => Desk::for_all(access).await?,
    };
    let service = services.lock().entry(identity.name.clone()).or_insert_with(new_service).clone();
    let (mut parts, body) = request.into_parts();
    parts.extensions.insert(desk);
    let response = service.handle(Request::from_parts(parts, Body::from(read_body(body).await?))).await;
    let revoked = async move { identity.revoked().await };
    Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked))))
}
