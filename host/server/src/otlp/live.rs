//! Sends spans to a collector as runs go on.
//!
//! Invariant: the saved position moves only past spans that the collector has taken or has refused
//! for good. So none is lost to downtime on either side, and after a crash a few may come twice.

use std::{collections::HashMap, sync::Arc, time::Duration};

use plane_engine::{Clock, Log, SystemClock};
use plane_graph::{
    Failure, NodeId, RunId,
    effect::{Effect, EffectReply},
    grants::{Grants, NetGrant},
    http::{HttpCall, HttpReply, HttpRequest},
    limits::{Limit, Limits},
    seam::{Acted, Attempt, Denial, NodeContext, World},
    value::{decode, encode},
};
use plane_store::{Backend, Document};
use tokio::sync::Mutex;

use super::{
    SPANS_PER_REQUEST,
    messages::{Span, Traces},
    settings::{Settings, resource},
    spans::Tracer,
};
use crate::{Runtime, runtime::complain};

pub(crate) const POSITION: &str = "otlp-position";
const BATCHES_AT_ONCE: u32 = 256;
/// How long spans gather before they are sent.
const DELAY: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long a runtime that is stopping keeps trying. The next one sends the rest.
const LAST_CALL: Duration = Duration::from_secs(3);
/// Runs with long logs keep their place in them, so that they are not read again for each change.
const LONG_LOG: u64 = 1_000;
const MOST_KEPT: usize = 64;

pub struct Exporter {
    settings: Settings,
    progress: Mutex<Progress>,
}

struct Progress {
    position: u64,
    tracers: HashMap<RunId, Tracer>,
}

impl Exporter {
    /// None if the environment names no collector. The first exporter of a home starts from the present.
    pub async fn open(store: &dyn Backend) -> Result<Option<Self>, Failure> {
        let Some(settings) = Settings::from_environment()? else { return Ok(None) };
        let position = match saved(store).await? {
            Some(position) => position,
            None => save(store, store.changes(0, u32::MAX).await?.position).await?,
        };
        Ok(Some(Self { settings, progress: Mutex::new(Progress { position, tracers: HashMap::new() }) }))
    }

    async fn catch_up(&self, runtime: &Runtime) -> Result<(), Failure> {
        let Progress { position, tracers } = &mut *self.progress.lock().await;
        // The members of a fleet take turns, and each goes on from where the last stopped.
        let mut _turn = None;
        if let Some(fleet) = runtime.engine.fleet() {
            _turn = Some(fleet.enter("spans", Some(1), Duration::ZERO).await);
            *position = saved(&*runtime.store).await?.unwrap_or(*position);
        }
        loop {
            let (changes, mut spans) = (runtime.store.changes(*position, BATCHES_AT_ONCE).await?, Vec::new());
            for change in changes.runs {
                let kept = tracers.remove(&change.run).filter(|tracer| tracer.position() <= change.from);
                let mut tracer = kept.unwrap_or_else(|| Tracer::new(Log::new(runtime.store.clone(), change.run)));
                while tracer.position() < change.head.len {
                    let stepped = tracer.step(change.from, &mut spans).await;
                    if !stepped
                        .inspect_err(|failure| complain(format_args!("spans are left out: {failure}")))
                        .unwrap_or(false)
                    {
                        break;
                    }
                    if spans.len() >= SPANS_PER_REQUEST {
                        self.send(runtime, std::mem::take(&mut spans)).await?;
                    }
                }
                if tracer.position() >= LONG_LOG && tracers.len() < MOST_KEPT && !tracer.has_ended() {
                    tracers.insert(change.run, tracer);
                }
            }
            self.send(runtime, spans).await?;
            if changes.position != *position {
                *position = save(&*runtime.store, changes.position).await?;
            }
            if !changes.has_more {
                return Ok(());
            }
        }
    }

    /// Goes through the client that nodes use, for its certificates and its proxy.
    async fn send(&self, runtime: &Runtime, spans: Vec<Span>) -> Result<(), Failure> {
        let (Settings { target, encoding, headers, timeout }, count) = (&self.settings, spans.len());
        if count == 0 {
            return Ok(());
        }
        let effect = Effect::Http(HttpCall::Send(HttpRequest {
            method: target.method.clone(),
            url: target.url.to_string(),
            headers: headers.clone(),
            body: Traces::new(resource(), spans).encoded(*encoding).into(),
            timeouts: Default::default(),
        }));
        // The operator named the collector, and it is usually at a private address.
        let grant = NetGrant::parse(&format!("{}; at=0.0.0.0/0; at=::/0", target.origin), false)?;
        let (grants, mut limits) = (Grants { net: vec![grant], ..Grants::default() }, Limits::default());
        limits.set(Limit::EffectTime, timeout.as_millis() as u64);
        let (run, node, plugin_name, node_type) = (RunId::default(), NodeId::ROOT, "plane".into(), "otlp".into());
        let effects = runtime.outside.enter(NodeContext {
            run,
            node,
            plugin_name,
            node_type,
            config_defaults: None,
            in_fork: false,
            empty_stdin: false,
        });
        let attempt =
            Attempt { effect: &effect, grants: &grants, limits: &limits, now: SystemClock.now(), earlier: None };
        let acted = match effects.check(attempt).await {
            Ok(permit) => permit.action.await,
            Err(Denial::Refused(failure)) => Acted::Failed(failure),
            Err(Denial::NeedsSecret { why, .. }) => Acted::Failed(Failure::error(why)),
        };
        match acted {
            Acted::Replied(EffectReply::Http(HttpReply::Response(response)), _) => match response.status {
                200..300 => Ok(()),
                // The same bytes would be refused again, and hold up all that follow.
                status @ (400 | 413) => {
                    complain(format_args!("the collector refused {count} spans with status {status}"));
                    Ok(())
                }
                status => Err(Failure::error(format!("the collector answers with status {status}"))),
            },
            Acted::Replied(EffectReply::Http(HttpReply::Error(failure)), _) | Acted::Failed(failure) => Err(failure),
            _ => Err(Failure::error("the collector gave no answer")),
        }
    }
}

async fn saved(store: &dyn Backend) -> Result<Option<u64>, Failure> {
    Ok(store.documents(POSITION).await?.first().and_then(|saved| decode(&saved.body).ok()))
}

async fn save(store: &dyn Backend, position: u64) -> Result<u64, Failure> {
    let document =
        Document { kind: POSITION.into(), name: String::new(), body: encode(&position), plugins: Vec::new() };
    Ok(store.put_document(document).await.map(|()| position)?)
}

impl Runtime {
    pub(crate) async fn keep_exporting(self: Arc<Self>) -> Option<()> {
        let (exporter, mut news, mut pause) = (self.exporter.as_ref()?, self.store.news(), DELAY);
        loop {
            tokio::time::sleep(pause).await;
            news.mark_unchanged();
            match exporter.catch_up(&self).await {
                Ok(()) => pause = news.changed().await.ok().map(|()| DELAY)?,
                Err(failure) => {
                    if pause == DELAY {
                        complain(failure.context("spans wait in the store until they can be sent"));
                    }
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    /// For a runtime that is stopping, once [`Self::keep_exporting`] has been ended.
    pub(crate) async fn finish_exporting(&self) {
        if let Some(exporter) = self.exporter.as_ref().filter(|_| self.engine.fleet().is_none()) {
            _ = tokio::time::timeout(LAST_CALL, exporter.catch_up(self)).await;
        }
    }
}
