//! Builds a request, sends it and follows its redirects.

use std::{
    fmt::{self, Display},
    time::Duration,
};

use serde::Serialize;

use super::{Response, address::Address};
use crate::{Failure, Result, bindings::http, input::encode, wait::millis};

const MAX_REDIRECTS: usize = 10;
/// Any other header may be a credential, whatever its name.
const SAFE_FOR_ANY_ORIGIN: [&str; 4] = ["accept", "accept-language", "range", "user-agent"];

/// What the host may do with a request whose result was lost, say in a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Send it again: it changes nothing. The default for GET and HEAD.
    Repeatable,
    /// Send the same bytes again. The default for PUT and DELETE.
    Idempotent,
    /// As `Idempotent`, for as long as the server remembers the request's `Idempotency-Key`.
    IdempotentFor(Duration),
    /// Wait until a person says whether it happened. The default for POST and PATCH.
    Once,
}

#[must_use = "a request does nothing until `.send()`"]
pub struct Request {
    /// A mistake in building it fails `send`, so that options chain without `?`.
    outgoing: Result<Outgoing>,
    any_status: bool,
    follow_redirects: bool,
}

struct Outgoing {
    address: Address,
    /// Its header names are in lower case.
    request: http::Request,
}

impl Display for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.request.method, self.address)
    }
}

impl Request {
    pub(super) fn new(method: &str, url: &str) -> Self {
        let request = http::Request {
            method: method.to_ascii_uppercase(),
            url: String::new(),
            headers: Vec::new(),
            body: Vec::new(),
            timeout_ms: None,
        };
        let outgoing = Address::parse(url).map(|address| Outgoing { address, request });
        Self { outgoing, any_status: false, follow_redirects: true }
    }

    fn with(mut self, change: impl FnOnce(&mut Outgoing) -> Result) -> Self {
        self.outgoing = self.outgoing.and_then(|mut outgoing| change(&mut outgoing).map(|()| outgoing));
        self
    }

    /// Sets a header, in place of any earlier one of that name.
    pub fn header(self, name: &str, value: impl Display) -> Self {
        self.with(|outgoing| {
            let name = name.to_ascii_lowercase();
            outgoing.request.headers.retain(|(earlier, _)| *earlier != name);
            outgoing.request.headers.push((name, value.to_string()));
            Ok(())
        })
    }

    pub fn bearer(self, token: impl Display) -> Self {
        self.header("authorization", format_args!("Bearer {token}"))
    }

    /// Adds to the query, from pairs, a map or a struct.
    pub fn query(self, pairs: impl Serialize) -> Self {
        self.with(|outgoing| {
            outgoing.address.add_query(url_encode(pairs)?);
            Ok(())
        })
    }

    pub fn json(self, value: impl Serialize) -> Self {
        self.typed_body("application/json", encode(&value))
    }

    /// Sends a URL-encoded form, from pairs, a map or a struct.
    pub fn form(self, pairs: impl Serialize) -> Self {
        self.typed_body("application/x-www-form-urlencoded", url_encode(pairs))
    }

    fn typed_body(self, content_type: &str, text: Result<String>) -> Self {
        self.with(|outgoing| {
            outgoing.request.body = text?.into();
            if !outgoing.request.headers.iter().any(|(name, _)| name == "content-type") {
                outgoing.request.headers.push(("content-type".into(), content_type.into()));
            }
            Ok(())
        })
    }

    pub fn body(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.with(|outgoing| {
            outgoing.request.body = bytes.into();
            Ok(())
        })
    }

    /// The longest wait for a connection, for the reply, and for each further part of its body.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|outgoing| {
            outgoing.request.timeout_ms = Some(millis(timeout));
            Ok(())
        })
    }

    /// Declares another class than the method's default.
    pub fn effect(self, class: Effect) -> Self {
        let class = match class {
            Effect::Repeatable => "repeatable".into(),
            Effect::Idempotent => "idempotent".into(),
            Effect::IdempotentFor(span) => format!("idempotent; keys-last={}s", span.as_secs()),
            Effect::Once => "once".into(),
        };
        self.header("plane-effect", class)
    }

    /// Gives the response even if its status is 400 or above.
    pub fn any_status(mut self) -> Self {
        self.any_status = true;
        self
    }

    /// Gives a redirect as the response.
    pub fn no_redirects(mut self) -> Self {
        self.follow_redirects = false;
        self
    }

    /// Sends the request and waits for the head of its response. A status of 400 or above is a
    /// failure, whose [`status`](Failure::status) gives it.
    pub fn send(self) -> Result<Response> {
        let mut outgoing = self.outgoing?;
        for _ in 0..=MAX_REDIRECTS {
            outgoing.request.url = outgoing.address.url();
            let response = http::send(&outgoing.request).map_err(Failure::lift)?;
            let response = Response::new(outgoing.address.clone(), response);
            match (response.status(), response.header("location")) {
                (status @ (301..=303 | 307 | 308), Some(location)) if self.follow_redirects => {
                    redirect(&mut outgoing, status, location)?;
                }
                (400.., _) if !self.any_status => return Err(response.into_failure(&outgoing.request.method)),
                _ => return Ok(response),
            }
        }
        Err(Failure::new(format!("{outgoing}: more than {MAX_REDIRECTS} redirects")))
    }
}

fn url_encode(pairs: impl Serialize) -> Result<String> {
    serde_urlencoded::to_string(pairs)
        .map_err(|error| Failure::invalid(format!("the value cannot be URL-encoded: {error}")))
}

fn redirect(outgoing: &mut Outgoing, status: u16, location: &str) -> Result {
    let target = outgoing
        .address
        .follow(location)
        .map_err(|failure| failure.context(format_args!("{outgoing} was redirected")))?;
    if matches!((status, &*outgoing.request.method), (301..=303, "POST"))
        || (status == 303 && outgoing.request.method != "HEAD")
    {
        (outgoing.request.method, outgoing.request.body) = ("GET".into(), Vec::new());
        let of_the_write =
            |name: &str| name.starts_with("content-") || matches!(name, "idempotency-key" | "plane-effect");
        outgoing.request.headers.retain(|(name, _)| !of_the_write(name));
    }
    let same_origin = outgoing.address.same_origin(&target);
    let only_reads = outgoing.request.body.is_empty() && matches!(&*outgoing.request.method, "GET" | "HEAD");
    if !same_origin && !only_reads {
        return Err(Failure::new(format!("{outgoing} was redirected to {target}, where it was not sent again"))
            .with_hint("if that address is right, send the request there"));
    }
    if !same_origin {
        outgoing.request.headers.retain(|(name, _)| SAFE_FOR_ANY_ORIGIN.contains(&name.as_str()));
    }
    outgoing.address = target;
    Ok(())
}
