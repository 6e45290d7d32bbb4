//! Requests that the host makes to a service that the operator chose, on the connections of all others.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use plane_graph::{
    Failure,
    effect::Class,
    grants::{Grants, NetAccess, NetGrant, Origin, Target},
};

use super::{
    Client,
    connect::{Connection, Route, explain},
    deadline::Deadline,
    exchange::Fault,
    gate::Pass,
    pool::Pool,
    request,
};
use crate::{run::Run, secrets::Swapped};

/// A model takes seconds to answer, and is built for many callers.
const USUAL_CONCURRENCY: u32 = 1024;

/// Leave to reach the origin of `target`, wherever its name leads.
pub(super) fn anywhere(target: &Target) -> Result<NetAccess, Failure> {
    let grant = NetGrant::parse(&format!("{}; at=0.0.0.0/0; at=::/0", target.origin), false)?;
    Grants { net: vec![grant], ..Grants::default() }.net_access(target)
}

/// A response whose connection is used again once its body has been read to the end.
pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
    connection: Option<(Arc<Pool>, Route, Connection)>,
}

impl Answer {
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        while let Some(frame) = self.body.frame().await {
            if let Ok(data) = frame.map_err(|error| Failure::error(explain(&error)))?.into_data() {
                return Ok(Some(data));
            }
        }
        if let Some((pool, route, connection)) = self.connection.take() {
            pool.put(route, connection);
        }
        Ok(None)
    }

    /// The rest of the body, or just over `most` bytes of it.
    pub async fn rest(&mut self, most: u64) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while body.len() as u64 <= most
            && let Some(chunk) = self.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

impl Client {
    /// Waits for a turn under the limits that the operator has set for `origin`.
    pub async fn turn_at(&self, origin: &Origin) -> Pass {
        self.gates.enter_or(origin, USUAL_CONCURRENCY).await
    }

    /// It must be safe to send twice. No redirect is followed.
    pub async fn ask(&self, request: Request<Bytes>, run: &Run, deadline: Deadline) -> Result<Answer, Fault> {
        let (head, body) = request.into_parts();
        let prepare = || {
            let target = Target::new(head.method.as_str(), &head.uri.to_string())?;
            let proxy = run.proxy.lock().clone().unwrap_or_else(|| self.proxy.clone());
            let route = Route { origin: target.origin.clone(), via: proxy.towards(&target.origin)? };
            let headers = head.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().into()));
            let mut parts = Swapped::default();
            (parts.headers, parts.query, parts.body) = (headers.collect(), target.url.query().map(String::from), body);
            Ok((request::build(&target, &parts, route.via.as_ref())?, anywhere(&target)?, route))
        };
        let (request, access, route) = prepare().map_err(Fault::Unsent)?;
        let (connection, response) =
            self.deliver(request, &route, &access, Class::Repeatable, Default::default(), deadline).await?;
        let (head, body) = response.into_parts();
        let connection = Some((self.pool.clone(), route, connection));
        Ok(Answer { status: head.status, headers: head.headers, body, connection })
    }
}
