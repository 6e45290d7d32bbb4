//! HTTP and HTTPS.
//!
//! Invariant: `check` touches no network, not even to resolve a name. The host follows no redirect,
//! so each request that leaves is one that a guest made and the grants allowed.

mod body;
mod connect;
mod deadline;
mod direct;
mod exchange;
mod gate;
pub mod own;
mod plain;
mod pool;
mod proxy;
mod request;
mod service;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use plane_graph::{
    Digest, Failure, FailureKind,
    effect::{Class, EffectReply, Verdict},
    http::{BodyId, Fingerprint, HttpCall, HttpReply, HttpRequest, HttpResponse},
    limits::Limit,
    seam::{Acted, Attempt, Denial, Intent, Permit},
};
use tokio::time::Instant;

use self::{
    body::Body,
    connect::{Connector, Route},
    exchange::{Exchange, Received},
    gate::Gates,
    pool::Pool,
};
pub use self::{
    connect::Resolver,
    direct::Direct,
    gate::{DEFAULT_CONCURRENCY, HostLimit, SharedGate},
    plain::{client_for, retry_after},
    proxy::Proxy,
};
pub(crate) use self::{
    connect::{SystemResolver, explain},
    deadline::Deadline,
    exchange::Fault,
    plain::choose_tls,
    service::Answer,
};
use crate::{Options, run::Run, secrets, traceless};

/// Past this, a node's oldest unread body is dropped, as if its sandbox had been evicted.
const MOST_OPEN_BODIES: usize = 64;

/// What all runs share.
pub(crate) struct Client {
    pub gates: Gates,
    connector: Connector,
    pool: Arc<Pool>,
    proxy: Arc<Proxy>,
}

impl Client {
    pub fn new(options: &Options) -> Self {
        Self {
            gates: Gates::new(options.host_limits.clone()),
            connector: Connector::new(options.resolver.clone(), options.extra_roots.clone()),
            pool: Arc::default(),
            proxy: Arc::new(options.proxy.clone()),
        }
    }
}

/// One sandbox's requests.
pub(crate) struct HttpSession {
    client: Arc<Client>,
    run: Arc<Run>,
    bodies: Mutex<Vec<(BodyId, Body)>>,
}

impl HttpSession {
    pub fn new(client: Arc<Client>, run: Arc<Run>) -> Arc<Self> {
        Arc::new(Self { client, run, bodies: Mutex::default() })
    }

    pub fn holds_open(&self) -> bool {
        !self.bodies.lock().is_empty()
    }

    pub async fn check(self: Arc<Self>, call: &HttpCall, attempt: &Attempt<'_>) -> Result<Permit, Denial> {
        let limit_ms = attempt.limits.get(Limit::EffectTime);
        match *call {
            HttpCall::Send(ref request) => self.check_request(request, None, attempt).await,
            HttpCall::Resume { ref request, read, fingerprint } => {
                self.check_request(request, Some((read, fingerprint)), attempt).await
            }
            HttpCall::Read(id) => Ok(traceless(async move {
                let reply = match self.take_body(id) {
                    Some(body) => self.read(body, Deadline::after(limit_ms)).await.unwrap_or_else(HttpReply::Error),
                    None => HttpReply::Gone,
                };
                replied(reply, Verdict::Applied)
            })),
            HttpCall::Close(id) => Ok(traceless(async move {
                self.take_body(id);
                replied(HttpReply::Gone, Verdict::Applied)
            })),
        }
    }

    async fn check_request(
        self: Arc<Self>,
        request: &HttpRequest,
        resume: Option<(u64, Digest)>,
        attempt: &Attempt<'_>,
    ) -> Result<Permit, Denial> {
        let arrived = Instant::now();
        attempt.limits.check(Limit::Value, request.body.len() as u64).map_err(Denial::Refused)?;
        let (target, access) = request::authorize(request, attempt.grants).map_err(Denial::Refused)?;
        let class_at = |age| request.class(&access.declared, age).map_err(Denial::Refused);
        if class_at(Duration::ZERO)? != Class::Repeatable && resume.is_some() {
            let message = format!("the rest of the reply from {} was lost with its connection", target.origin);
            let hint = "if the request is safe to send twice, declare it `repeatable`, and plane will carry on";
            return Ok(traceless(async move { failed(Failure::error(message).hint(hint), Verdict::Applied) }));
        }
        let swapped = secrets::swap(request, &target, &access, attempt.grants, &self.run).await?;
        let proxy = self.run.proxy.lock().clone().unwrap_or_else(|| self.client.proxy.clone());
        let route =
            Route { origin: target.origin.clone(), via: proxy.towards(&target.origin).map_err(Denial::Refused)? };
        let outgoing = request::build(&target, &swapped, route.via.as_ref()).map_err(Denial::Refused)?;

        let pass = self.client.gates.enter(&target.origin).await;
        let age = attempt.earlier.as_ref().map(|earlier| attempt.now.since(earlier.time) + arrived.elapsed());
        let class = class_at(age.unwrap_or_default())?;
        // Whatever becomes of this attempt, an earlier one may have been applied.
        let unapplied =
            if age.is_some() && class != Class::Repeatable { Verdict::Unclear } else { Verdict::NotApplied };
        let (ask, limit_ms) = (access.ask, attempt.limits.get(Limit::EffectTime));
        let exchange = Exchange {
            client: self.client.clone(),
            run: self.run.clone(),
            target,
            access,
            route,
            class,
            swapped,
            timeouts: request.timeouts,
        };
        let action = async move {
            let (_pass, deadline) = (pass, Deadline::after(limit_ms));
            match exchange.send(outgoing, deadline).await {
                Ok(received) => {
                    let verdict = Some(received.verdict()).filter(|&it| it != Verdict::NotApplied).unwrap_or(unapplied);
                    let reply = match resume {
                        None => self.respond(received, deadline).await,
                        Some((read, fingerprint)) => self.resume(received, read, fingerprint, deadline).await,
                    };
                    replied(reply.unwrap_or_else(HttpReply::Error), verdict)
                }
                Err(Fault::Unsent(failure)) if failure.kind == FailureKind::Refused => Acted::Failed(failure),
                Err(Fault::Unsent(failure)) => failed(failure, unapplied),
                // Asking again would multiply the time that the limit allows.
                Err(Fault::Lost(failure)) if failure.kind == FailureKind::Timeout && class == Class::Repeatable => {
                    failed(failure, Verdict::Unclear)
                }
                Err(Fault::Lost(failure)) => {
                    Acted::Lost { why: failure.message.clone(), error: EffectReply::Http(HttpReply::Error(failure)) }
                }
            }
        };
        let intent = Intent { class, disk_bytes: 0, prior: bytes::Bytes::new() };
        Ok(Permit { intent: Some(intent), ask, digest_only: false, action: Box::pin(action) })
    }

    async fn respond(&self, mut received: Received, deadline: Deadline) -> Result<HttpReply, Failure> {
        received.gather(deadline).await;
        let (body, is_whole) = received.body.take().await?;
        let headers = received.headers(is_whole.then_some(body.len()));
        let rest = (!is_whole).then(|| self.keep_body(received.body));
        Ok(HttpReply::Response(HttpResponse { status: received.status.as_u16(), headers, body: body.into(), rest }))
    }

    async fn read(&self, mut body: Body, deadline: Deadline) -> Result<HttpReply, Failure> {
        let (chunk, is_last) = body.next_chunk(deadline).await?;
        Ok(HttpReply::Chunk(chunk.into(), (!is_last).then(|| self.keep_body(body))))
    }

    /// Skips the bytes that the guest has, if the new response begins with the same ones.
    async fn resume(
        &self,
        mut received: Received,
        mut skip: u64,
        expected: Digest,
        deadline: Deadline,
    ) -> Result<HttpReply, Failure> {
        let mut fingerprint = Fingerprint::of_head(received.status.as_u16(), &received.headers(None));
        let (mut chunk, mut is_last) = (bytes::Bytes::new(), false);
        while skip > 0 && !is_last {
            (chunk, is_last) = received.body.next_chunk(deadline).await?;
            let known = chunk.split_to(skip.min(chunk.len() as u64) as usize);
            fingerprint.add(&known);
            skip -= known.len() as u64;
        }
        if fingerprint.digest() != expected {
            return Err(Failure::error("the connection was lost half way, and the server now gives another reply")
                .hint("send the request again, and read its reply from the start"));
        }
        Ok(HttpReply::Chunk(chunk.into(), (!is_last).then(|| self.keep_body(received.body))))
    }

    fn keep_body(&self, body: Body) -> BodyId {
        // A counter would start again with the next sandbox, and give an old name to a new body.
        let id = BodyId(rand::random::<u64>() >> 11);
        let mut bodies = self.bodies.lock();
        if bodies.len() == MOST_OPEN_BODIES {
            bodies.remove(0);
        }
        bodies.push((id, body));
        id
    }

    fn take_body(&self, id: BodyId) -> Option<Body> {
        let mut bodies = self.bodies.lock();
        let index = bodies.iter().position(|(known, _)| *known == id)?;
        Some(bodies.remove(index).1)
    }
}

fn replied(reply: HttpReply, verdict: Verdict) -> Acted {
    Acted::Replied(EffectReply::Http(reply), verdict)
}

fn failed(failure: Failure, verdict: Verdict) -> Acted {
    replied(HttpReply::Error(failure), verdict)
}
