//! Sends one request, and says truthfully what became of it.
//!
//! Invariant: the request is written to at most one connection. It counts as lost from the moment
//! that a connection takes it until the head of the reply has come, and at no other time.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use plane_graph::{
    Blob, Failure,
    effect::{Class, Verdict},
    grants::{NetAccess, Target},
    http::Timeouts,
};
use tokio::time::Instant;

use super::{
    Client,
    body::Body,
    connect::{Connection, MOST_RESPONSE_HEADERS, Route, explain},
    deadline::Deadline,
    request::HOP_HEADERS,
};
use crate::{
    run::Run,
    secrets::{Filter, Swapped},
};

/// How long a reply waits for its body, so that both are recorded as one. The shorter time is for
/// a body of unknown length, which may be a stream.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_WITHOUT_LENGTH: Duration = Duration::from_millis(250);

pub(crate) enum Fault {
    Unsent(Failure),
    Lost(Failure),
}

/// A request that has passed every check.
pub(super) struct Exchange {
    pub client: Arc<Client>,
    pub run: Arc<Run>,
    pub target: Target,
    pub access: NetAccess,
    pub route: Route,
    pub class: Class,
    pub swapped: Swapped,
    pub timeouts: Timeouts,
}

pub(super) struct Received {
    pub status: StatusCode,
    /// With cookies taken out, but not yet scrubbed: the body may show more to look for.
    headers: Vec<(String, Vec<u8>)>,
    pub body: Body,
    is_stream: bool,
    is_bodiless: bool,
}

impl Exchange {
    pub async fn send(self, request: Request<Full<Bytes>>, deadline: Deadline) -> Result<Received, Fault> {
        let (connection, response) =
            self.client.deliver(request, &self.route, &self.access, self.class, self.timeouts, deadline).await?;
        let Self { client, run, target, route, swapped, timeouts, .. } = self;
        let (head, incoming) = response.into_parts();
        if head.status == StatusCode::UNAUTHORIZED {
            swapped.secrets.iter().for_each(|grant| run.keyring.distrust(grant));
        }
        let is_bodiless = target.method == "HEAD" || matches!(head.status.as_u16(), 204 | 304);
        let origin = target.origin.clone();
        let mut filter = Filter::new(run, target, &swapped, &head.headers);
        let headers = filter.take_cookies(&head.headers);
        let release = Box::new(move || client.pool.put(route, connection));
        let content_type = head.headers.get(header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let is_stream = content_type.to_ascii_lowercase().starts_with(b"text/event-stream");
        let body = Body::new(origin, &head.headers, incoming, filter, timeouts.between_bytes_ms, release);
        Ok(Received { status: head.status, headers, body, is_stream, is_bodiless })
    }
}

impl Client {
    pub(super) async fn deliver(
        &self,
        mut request: Request<Full<Bytes>>,
        route: &Route,
        access: &NetAccess,
        class: Class,
        timeouts: Timeouts,
        deadline: Deadline,
    ) -> Result<(Connection, Response<Incoming>), Fault> {
        let no_reply = |failure: Failure| failure.context(format!("no reply from {}", route.origin));
        loop {
            let pooled = self.pool.take(route, access, class).await;
            let is_fresh = pooled.is_none();
            let mut connection = match pooled {
                Some(connection) => connection,
                None => {
                    let opened = deadline.or_after(timeouts.connect_ms).bound(self.connector.open(route, access)).await;
                    opened.map_err(no_reply).flatten().map_err(Fault::Unsent)?
                }
            };
            let sent =
                deadline.or_after(timeouts.first_byte_ms).bound(connection.sender.try_send_request(request)).await;
            let mut error = match sent.map_err(|failure| Fault::Lost(no_reply(failure)))? {
                Ok(response) => return Ok((connection, response)),
                Err(error) => error,
            };
            let failure = match error.error().is_parse_too_large() {
                true => Failure::error(format!(
                    "the reply from {} has more than {MOST_RESPONSE_HEADERS} headers, or over 408 KiB of them",
                    route.origin
                )),
                false => no_reply(Failure::error(explain(error.error()))),
            };
            // hyper hands a request back only if it has written none of it.
            request = match error.take_message() {
                None => return Err(Fault::Lost(failure)),
                Some(_) if is_fresh => return Err(Fault::Unsent(failure)),
                Some(unsent) => unsent,
            };
        }
    }
}

impl Received {
    pub fn verdict(&self) -> Verdict {
        match self.status.as_u16() {
            408 => Verdict::Unclear,
            // 307 and 308 ask for the same request elsewhere. The other redirects may follow a change.
            307 | 308 | 400..500 | 503 => Verdict::NotApplied,
            200..400 => Verdict::Applied,
            _ => Verdict::Unclear,
        }
    }

    /// Reads as much of the body as comes promptly.
    pub async fn gather(&mut self, deadline: Deadline) {
        let patience = match self.body.has_length() {
            true => PATIENCE,
            false if self.is_stream => Duration::ZERO,
            false => PATIENCE_WITHOUT_LENGTH,
        };
        self.body.gather(Instant::now() + patience, deadline).await;
    }

    /// The headers that describe the body as the guest gets it. `whole` is its length, if known.
    pub fn headers(&mut self, whole: Option<usize>) -> Vec<(String, Blob)> {
        let mut headers = std::mem::take(&mut self.headers);
        let may_differ = !self.is_bodiless && (self.body.is_decoded || self.body.filter.is_needed());
        headers.retain_mut(|(name, value)| match name.as_str() {
            "content-encoding" => !self.body.is_decoded,
            "content-length" if may_differ => whole.map(|length| *value = length.to_string().into()).is_some(),
            name => !HOP_HEADERS.contains(&name),
        });
        self.body.filter.headers(headers)
    }
}
