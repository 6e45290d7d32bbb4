//! HTTP for downloads and registries.
//!
//! Invariant: nothing crosses a network in the clear, no credential follows a redirect to another
//! origin, and no reply is read past its limit.

use std::{
    io::{IsTerminal, stderr},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use plane_effects::{Direct, retry_after};
use plane_graph::{
    Failure, FailureKind,
    grants::{Target, address::is_local},
    text::shorten,
};
use tokio::time::timeout;
use url::Url;

use crate::tool;

const MOST_REDIRECTS: usize = 10;
/// The longest silence. A request has a second more for each 16 KiB that it sends.
const PATIENCE: Duration = Duration::from_secs(60);
/// Unless the server says how long to wait.
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];
/// The most bytes of a reply that is not a pack.
pub const SMALL: u64 = 4 << 20;

#[derive(Default)]
pub struct Web(Direct);

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Where it came from, after any redirects.
    pub url: Url,
}

/// Refuses plain HTTP, and a stranger's pointer to this machine.
pub fn check_hop(from: &Url, to: &Url) -> Result<(), Failure> {
    match (is_local(from), is_local(to), to.scheme()) {
        (true, true, _) | (_, false, "https") => Ok(()),
        (false, true, _) => Err(Failure::invalid("a server elsewhere pointed plane at this machine")),
        _ => Err(Failure::invalid(format!("`{}://{}` is not secure", to.scheme(), to.host_str().unwrap_or_default()))
            .hint("use HTTPS; plain HTTP is only for this machine")),
    }
}

impl Web {
    pub async fn get(&self, url: Url, headers: &[(&str, &str)], most: u64) -> Result<Reply, Failure> {
        self.follow("GET", url, headers, Bytes::new(), most).await
    }

    /// Follows the redirects that ask for the same request elsewhere.
    pub async fn follow(
        &self,
        method: &str,
        url: Url,
        headers: &[(&str, &str)],
        body: Bytes,
        most: u64,
    ) -> Result<Reply, Failure> {
        let (mut next, mut headers) = (url, headers.to_vec());
        for _ in 0..=MOST_REDIRECTS {
            let reply = self.send(method, next, &headers, body.clone(), most).await?;
            if !matches!((reply.status.as_u16(), method), (301 | 302 | 307 | 308, _) | (303, "GET" | "HEAD")) {
                return Ok(reply);
            }
            next = reply.location()?;
            headers.retain(|(name, _)| *name != "authorization" || next.origin() == reply.url.origin());
        }
        Err(Failure::error(format!("there were more than {MOST_REDIRECTS} redirects")))
    }

    /// Asks a busy server again.
    pub async fn send(
        &self,
        method: &str,
        url: Url,
        headers: &[(&str, &str)],
        body: Bytes,
        most: u64,
    ) -> Result<Reply, Failure> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let reply = self.attempt(method, url.clone(), headers, body.clone(), most).await?;
            let pause = pauses.next().filter(|_| matches!(reply.status.as_u16(), 429 | 502..=504));
            match pause.map(|own| retry_after(&reply.headers).unwrap_or(own)).filter(|&pause| pause <= PATIENCE) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Ok(reply),
            }
        }
    }

    async fn attempt(
        &self,
        method: &str,
        url: Url,
        headers: &[(&str, &str)],
        body: Bytes,
        most: u64,
    ) -> Result<Reply, Failure> {
        check_hop(&url, &url)?;
        let target = Target::new(method, url.as_str())?;
        let silent = |_| Failure::new(FailureKind::Timeout, format!("{} stopped answering", target.origin));
        let patience = PATIENCE + Duration::from_secs(body.len() as u64 >> 14);
        let (head, mut rest) =
            timeout(patience, self.0.send(&target, headers, body)).await.map_err(silent)??.into_parts();
        let (mut body, mut shown) = (Vec::new(), Instant::now());
        while let Some(frame) = timeout(PATIENCE, rest.frame()).await.map_err(silent)? {
            let broken = |error| Failure::error(format!("the reply from {} broke off: {error}", target.origin));
            body.extend_from_slice(&frame.map_err(broken)?.into_data().unwrap_or_default());
            if body.len() as u64 > most {
                let message = format!("the reply from {} is larger than {} MiB", target.origin, most >> 20);
                return Err(Failure::new(FailureKind::Limit, message));
            }
            if shown.elapsed() > Duration::from_secs(2) && stderr().is_terminal() {
                tool::say(&format!("  {} KiB so far", body.len() >> 10));
                shown = Instant::now();
            }
        }
        Ok(Reply { status: head.status, headers: head.headers, body: body.into(), url })
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn location(&self) -> Result<Url, Failure> {
        let url = self.header("location").and_then(|location| self.url.join(location).ok());
        let url = url.ok_or_else(|| Failure::error(format!("the reply {} names no location", self.status)))?;
        check_hop(&self.url, &url).map(|()| url)
    }

    /// A failure reads "cannot `doing`".
    pub fn expect_success(self, doing: &str) -> Result<Self, Failure> {
        if self.status.is_success() {
            return Ok(self);
        }
        let errors = serde_json::from_slice::<serde_json::Value>(&self.body).unwrap_or_default();
        let why = errors["errors"][0]["message"].as_str().map(|why| format!(" ({})", shorten(why, 200)));
        Err(Failure::error(format!("cannot {doing}: the server answered {}{}", self.status, why.unwrap_or_default())))
    }
}
