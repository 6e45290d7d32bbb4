//! The world: one server that keeps a list of the requests that it applied.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{
    Failure, RunId,
    effect::{Effect, EffectReply, Verdict},
    http::{HttpCall, HttpReply, HttpRequest, HttpResponse},
    seam::{Acted, Attempt, Denial, Effects, Intent, NodeContext, Permit, World},
};

use super::pause;

/// What the server does with a request.
#[derive(Clone, Copy, Debug)]
pub enum Behaviour {
    /// Applies it, unless the status plainly refuses it.
    Status(u16),
    /// The connection breaks, before or after the request is applied.
    Break { applied: bool },
    /// Applies it and never replies.
    Hang,
}

/// A path that starts with `ask` needs approval, and one that starts with `guarded` needs any grant.
#[derive(Default)]
pub struct Server {
    /// It replies so late that a node in a crowded pool gives up its sandbox.
    pub is_slow: AtomicBool,
    applied: Mutex<Vec<HttpRequest>>,
    plans: Mutex<HashMap<String, VecDeque<Behaviour>>>,
}

impl Server {
    /// Says what happens to the next requests for a path. Later ones get a 200.
    pub fn plan(&self, path: &str, behaviours: impl IntoIterator<Item = Behaviour>) {
        self.plans.lock().insert(path.into(), behaviours.into_iter().collect());
    }

    pub fn applied(&self) -> Vec<HttpRequest> {
        self.applied.lock().clone()
    }

    pub fn paths(&self) -> Vec<String> {
        self.applied().into_iter().map(|request| request.url).collect()
    }

    /// The reply's body to the first request for this path that was applied.
    pub fn receipt(&self, path: &str) -> Option<String> {
        self.applied.lock().iter().position(|request| request.url == path).map(|index| format!("receipt {index}"))
    }

    async fn serve(self: Arc<Self>, request: HttpRequest) -> Acted {
        pause(1).await;
        let path = request.url.clone();
        let behaviour =
            self.plans.lock().get_mut(&path).and_then(VecDeque::pop_front).unwrap_or(Behaviour::Status(200));
        if !matches!(behaviour, Behaviour::Break { applied: false } | Behaviour::Status(400..408 | 503)) {
            self.applied.lock().push(request);
        }
        pause(if self.is_slow.load(Relaxed) { 7 } else { 2 }).await;
        let (status, verdict) = match behaviour {
            Behaviour::Status(status @ 200..400) => (status, Verdict::Applied),
            Behaviour::Status(status @ (400..408 | 503)) => (status, Verdict::NotApplied),
            Behaviour::Status(status) => (status, Verdict::Unclear),
            Behaviour::Hang => std::future::pending().await,
            Behaviour::Break { .. } => {
                let why = "the connection broke";
                return Acted::Lost {
                    error: EffectReply::Http(HttpReply::Error(Failure::error(why))),
                    why: why.into(),
                };
            }
        };
        let body = self.receipt(&path).unwrap_or_default().into();
        let response = HttpResponse { status, headers: Vec::new(), body, rest: None };
        Acted::Replied(EffectReply::Http(HttpReply::Response(response)), verdict)
    }
}

/// The engine holds the server through this, as each action needs a handle of its own.
pub struct Network(pub Arc<Server>);

#[async_trait]
impl World for Network {
    fn enter(&self, _: NodeContext) -> Arc<dyn Effects> {
        Arc::new(Self(self.0.clone()))
    }

    async fn purge(&self, _: RunId) {}
}

#[async_trait]
impl Effects for Network {
    async fn check(&self, attempt: Attempt<'_>) -> Result<Permit, Denial> {
        let Effect::Http(HttpCall::Send(request)) = attempt.effect else { panic!("only requests are simulated") };
        if request.url.starts_with("guarded") && attempt.grants.net.is_empty() {
            return Err(Denial::Refused(Failure::refused("not granted", "--allow-net guarded")));
        }
        let age = attempt.earlier.map(|earlier| attempt.now.since(earlier.time)).unwrap_or_default();
        let class = request.class(&[], age).map_err(Denial::Refused)?;
        Ok(Permit {
            intent: Some(Intent { class, disk_bytes: 0, prior: Bytes::new() }),
            ask: request.url.starts_with("ask"),
            digest_only: false,
            action: Box::pin(self.0.clone().serve(request.clone())),
        })
    }
}
