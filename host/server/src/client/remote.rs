//! Makes requests of a server over HTTP, with the frames that the socket carries.
//!
//! Invariant: the token goes only to the server that was named, since no redirect is followed.

use std::{
    error::Error,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bytes::{Buf, BytesMut};
use http::{HeaderValue, header};
use plane_graph::{Failure, grants::address::is_local};
use tokio::time::Instant;
use url::Url;

use super::ClientError;
use crate::{
    api::Request,
    http::{ErrorBody, requests::FRAMES},
    wire::Frame,
};

/// How long a server that has answered before may be away, as when it is restarted.
const LONGEST_ABSENCE: Duration = Duration::from_secs(60);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(200);

pub struct Remote {
    url: Url,
    authorization: HeaderValue,
    client: reqwest::Client,
    has_answered: AtomicBool,
}

impl Remote {
    /// Without a scheme, `server` is reached over HTTPS unless it is this machine.
    pub fn new(server: &str, token: &str) -> Result<Self, Failure> {
        let server = server.trim().trim_end_matches('/');
        let url = match server.contains("://") {
            true => Url::parse(server).ok(),
            false => Url::parse(&format!("http://{server}"))
                .ok()
                .filter(is_local)
                .or(format!("https://{server}").parse().ok()),
        };
        let url = url.filter(|url| {
            ["http", "https"].contains(&url.scheme()) && url.query().is_none() && url.username().is_empty()
        });
        let url = url.ok_or_else(|| {
            Failure::invalid("the server's address is not a URL").hint("write it like `https://plane.example.com`")
        })?;
        let token = token.trim_start_matches('\u{feff}').trim();
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Failure::invalid("`PLANE_TOKEN` holds more than a token"))?;
        authorization.set_sensitive(true);

        let mut builder = plane_effects::client_for(&url);
        if url.scheme() == "http" {
            // Reading the system's certificates would be most of a short command's time.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.connect_timeout(Duration::from_secs(30)).build();
        let client =
            client.map_err(|error| Failure::error(format!("cannot make an HTTP client: {}", causes(&error))))?;
        Ok(Self { url, authorization, client, has_answered: AtomicBool::new(false) })
    }

    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub(super) async fn send<R: Request>(&self, request: &R) -> Result<Frames, ClientError> {
        let body = rmp_serde::to_vec_named(request).map_err(|error| Failure::invalid(error.to_string()))?;
        let (body, give_up) = (bytes::Bytes::from(body), Instant::now() + LONGEST_ABSENCE);
        loop {
            let post = self.client.post(format!("{}/api/requests/{}", self.url(), R::NAME)).body(body.clone());
            let post = post.header(header::AUTHORIZATION, &self.authorization).header(header::CONTENT_TYPE, FRAMES);
            let (failure, was_not_served) = match post.send().await {
                Ok(response) if response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == FRAMES) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(Frames { response, unread: BytesMut::new() });
                }
                Ok(response) => match (response.status(), response.json::<ErrorBody>().await) {
                    (http::StatusCode::TOO_MANY_REQUESTS, Ok(body)) => (body.into(), true),
                    (http::StatusCode::UNAUTHORIZED, Ok(_)) => {
                        let failure =
                            Failure::error(format!("{} does not take the token in `PLANE_TOKEN`", self.url()));
                        return Err(failure.hint("it may have been revoked; `plane token create` makes one").into());
                    }
                    (_, Ok(body)) => return Err(Failure::from(body).into()),
                    (status, Err(_)) => {
                        let failure =
                            Failure::error(format!("{} answered {status}, and not as plane does", self.url()));
                        (failure.hint("check the address, and any proxy in front of the server"), false)
                    }
                },
                Err(error) => {
                    let failure = Failure::error(format!("cannot reach {}: {}", self.url(), causes(&error)));
                    match error.is_connect() {
                        true => (failure.hint("check that `plane serve` runs there"), true),
                        false => {
                            (failure.hint("the request may have taken effect, so look before you repeat it"), false)
                        }
                    }
                }
            };
            let may_repeat = (was_not_served || R::REPEATABLE) && self.has_answered.load(Ordering::Relaxed);
            if !may_repeat || Instant::now() > give_up {
                return Err(failure.into());
            }
            tokio::time::sleep(BETWEEN_ATTEMPTS).await;
        }
    }
}

pub(crate) fn causes(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
    innermost.map(ToString::to_string).unwrap_or_default()
}

/// The body of an answer.
pub(super) struct Frames {
    response: reqwest::Response,
    unread: BytesMut,
}

impl Frames {
    /// Waits for a whole frame, and gives its length. None if the answer broke off. It may be dropped at any point.
    pub async fn ready(&mut self) -> Option<usize> {
        loop {
            let length = self.unread.first_chunk().map(|&length| u32::from_le_bytes(length) as usize);
            if length.is_some_and(|length| self.unread.len() >= 4 + length) {
                return length;
            }
            self.unread.extend_from_slice(&self.response.chunk().await.ok()??);
        }
    }

    pub async fn receive(&mut self) -> Option<Frame> {
        let length = self.ready().await?;
        self.unread.advance(4);
        Some(Frame(self.unread.split_to(length).into()))
    }
}
