//! `/healthz` and `/metrics`.

use std::{sync::Arc, time::Duration};

use axum::{Json, extract::State, response::IntoResponse};
use http::{StatusCode, header};
use plane_graph::{Failure, fold::RunStatus};
use plane_store::RunQuery;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use serde_json::{Value, json};

use super::ApiError;
use crate::{Runtime, access::Access};

pub(super) const EXPOSITION: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type By<Label, Metric> = Family<[(&'static str, Label); 1], Metric>;

pub(crate) struct Metrics {
    requests: By<u16, Counter>,
    seconds: Histogram,
    ended: By<&'static str, Counter>,
    commits: Counter,
    pub followers: Gauge,
    pub deliveries: By<&'static str, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let (requests, ended, commits, followers, deliveries) = Default::default();
        Self {
            requests,
            seconds: Histogram::new(exponential_buckets(0.000_25, 4.0, 9)),
            ended,
            commits,
            followers,
            deliveries,
        }
    }
}

impl Metrics {
    pub fn note_request(&self, status: StatusCode, took: Duration) {
        self.requests.get_or_create(&[("status", status.as_u16())]).inc();
        self.seconds.observe(took.as_secs_f64());
    }

    pub fn note_commit(&self, summary: &plane_graph::fold::Summary) {
        self.commits.inc();
        if summary.status.has_ended() && !summary.cleared {
            self.ended.get_or_create(&[("status", summary.status.name())]).inc();
        }
    }
}

/// Healthy means that the store answers.
pub(super) async fn health(State(runtime): State<Arc<Runtime>>) -> Result<Json<Value>, ApiError> {
    let answers = runtime.engine.store().indexed(Default::default()).await.is_ok();
    if answers {
        Ok(Json(json!({ "status": "ok" })))
    } else {
        Err(Failure::new(plane_graph::FailureKind::Unavailable, "the store does not answer").into())
    }
}

pub(super) async fn scrape(Access { runtime, .. }: Access) -> Result<impl IntoResponse, ApiError> {
    let (store, own) = (runtime.engine.store(), &runtime.listener.metrics);
    let (live, pending) = (By::<&str, Gauge>::default(), Gauge::<i64>::default());
    for status in [RunStatus::Running, RunStatus::Waiting] {
        let runs = store.runs(&RunQuery { statuses: vec![status], ..RunQuery::default() }).await;
        live.get_or_create(&[("status", status.name())]).set(runs.map_err(Failure::from)?.len() as i64);
    }
    let asking = store.runs(&RunQuery { only_pending: true, include_cleared: true, ..RunQuery::default() }).await;
    pending.set(asking.map_err(Failure::from)?.iter().map(|row| row.summary.pending as i64).sum());

    let mut registry = Registry::with_prefix("plane");
    registry.register("runs", "Runs that have not ended", live);
    registry.register("pending_items", "Items that wait for a person", pending);
    registry.register("runs_ended", "Runs that this process has seen end", own.ended.clone());
    registry.register("commits", "Commits that added events to a run", own.commits.clone());
    registry.register("http_requests", "Requests answered", own.requests.clone());
    registry.register("http_request_seconds", "Time until a response began", own.seconds.clone());
    registry.register("http_followers", "Open streams of events", own.followers.clone());
    registry.register("hook_deliveries", "Webhook deliveries", own.deliveries.clone());
    let mut text = String::new();
    let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
    encoded.map_err(|error| ApiError::new(500, Failure::error(error.to_string())))?;
    Ok(([(header::CONTENT_TYPE, EXPOSITION)], text))
}
