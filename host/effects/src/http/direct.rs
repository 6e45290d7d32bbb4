//! Requests that a person makes through plane, such as for a pack. No guest can make one.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use hyper::body::Incoming;
use plane_graph::{Failure, grants::Target};

use super::{
    Proxy, SystemResolver,
    connect::{Connector, Route, explain},
    request,
};
use crate::secrets::Swapped;

/// Goes through this process's proxy, trusts the system's certificates, and follows no redirect.
pub struct Direct {
    connector: Connector,
    proxy: Proxy,
}

impl Default for Direct {
    fn default() -> Self {
        Self { connector: Connector::new(Arc::new(SystemResolver), Vec::new()), proxy: Proxy::from_env() }
    }
}

impl Direct {
    /// Header names are in lower case.
    pub async fn send(
        &self,
        target: &Target,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Response<Incoming>, Failure> {
        let origin = &target.origin;
        let access = super::service::anywhere(target)?;
        let route = Route { origin: origin.clone(), via: self.proxy.towards(origin)? };
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.as_bytes().to_vec())).collect();
        let mut parts = Swapped::default();
        (parts.headers, parts.query, parts.body) = (headers, target.url.query().map(String::from), body);
        let outgoing = request::build(target, &parts, route.via.as_ref())?;
        let sent = self.connector.open(&route, &access).await?.sender.send_request(outgoing).await;
        sent.map_err(|error| Failure::error(format!("the request to {origin} failed: {}", explain(&error))))
    }
}
