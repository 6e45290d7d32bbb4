//! Lists runs, and reads one.

use axum::{Json, body::Body, response::IntoResponse};
use futures::{StreamExt, TryStreamExt};
use http::header;
use plane_engine::Touched;
use plane_graph::{FailureKind, RunId, Seq, Time, description::CommandType};
use plane_store::RunQuery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{Given, Raw};
use crate::{
    Next,
    access::Parts,
    api::{FindRun, ListCommands, Request},
    export::Download,
    http::ApiError,
    views::{EventRow, Events, List, Listed, LogLine, Logs, Show, Shown, Story, Why, status_named},
};

/// The most to give at once.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct PageSize(#[schemars(range(min = 1, max = 10_000))] usize);

impl Default for PageSize {
    fn default() -> Self {
        Self(100)
    }
}

impl PageSize {
    pub fn get(self) -> Result<usize, ApiError> {
        let fits = (1..=10_000).contains(&self.0);
        if fits { Ok(self.0) } else { Err(ApiError::invalid("limit", "it must be from 1 to 10000")) }
    }

    /// The items after the first `skipped`, and the one that follows them. The request goes no further.
    async fn of<R: Request>(
        self,
        parts: Parts<R>,
        skipped: usize,
    ) -> Result<(Vec<R::Item>, Option<R::Item>), ApiError> {
        let (most, mut parts, mut seen, mut page) = (self.get()?, parts, 0, Vec::new());
        while let Some(Next::Item(item)) = parts.try_next().await? {
            seen += 1;
            if page.len() == most {
                return Ok((page, Some(item)));
            }
            page.extend((seen > skipped).then_some(item));
        }
        Ok((page, None))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunFilter {
    /// Any of `running`, `waiting`, `done`, `failed` and `cancelled`, with commas between.
    status: Option<String>,
    plugin: Option<String>,
    /// Each is `NAME=VALUE`, with commas between.
    label: Option<String>,
    /// Bounds on the start, as in RFC 3339.
    since: Option<String>,
    until: Option<String>,
    /// Only runs that sent a request to this host, or tried to.
    host: Option<String>,
    /// Only runs that touched a file with this in its path, or tried to.
    file: Option<String>,
    /// Only runs in which this person approved something.
    approver: Option<String>,
    /// Only runs in which a node failed with this in its message.
    error: Option<String>,
    /// Also runs that have been cleared.
    all: bool,
    limit: PageSize,
    /// The `next` of the page before.
    after: Option<RunId>,
}

#[derive(Serialize, JsonSchema)]
pub struct RunPage {
    runs: Vec<Listed>,
    /// Null on the last page.
    next: Option<RunId>,
}

fn listed(text: &Option<String>) -> impl Iterator<Item = &str> {
    text.iter().flat_map(|text| text.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

fn instant(field: &str, text: &Option<String>) -> Result<Option<Time>, ApiError> {
    // The `+` of an offset arrives as a space unless it was escaped.
    let read = |text: &String| text.parse().or_else(|_| text.replace(' ', "+").parse::<jiff::Timestamp>());
    let read = text.as_ref().map(read).transpose();
    let read = read.map_err(|_| ApiError::invalid(field, "it is not a time like `2030-05-17T09:30:00Z`"))?;
    Ok(read.map(|instant| Time(instant.as_microsecond().max(0).cast_unsigned())))
}

pub async fn list_runs(Given { access, query: filter, .. }: Given<RunFilter>) -> Result<Json<RunPage>, ApiError> {
    let status = |name| status_named(name).map_err(|failure| failure.context("`status`"));
    let label = |text: &str| {
        let parts = text.split_once('=').map(|(name, value)| (name.into(), value.into()));
        parts.ok_or_else(|| ApiError::invalid("label", "write it like `team=ops`"))
    };
    let most = filter.limit.get()?;
    let query = RunQuery {
        statuses: listed(&filter.status).map(status).collect::<Result<_, _>>()?,
        labels: listed(&filter.label).map(label).collect::<Result<_, _>>()?,
        since: instant("since", &filter.since)?,
        until: instant("until", &filter.until)?,
        plugin: filter.plugin,
        include_cleared: filter.all,
        limit: Some(most as u64 + 1),
        after: filter.after,
        ..RunQuery::default()
    };
    let (host, file) = (filter.host.map(Touched::Host), filter.file.map(Touched::File));
    let touched = [host, file, filter.approver.map(Touched::Approver), filter.error.map(Touched::Error)];
    let mut runs = access.call(List(query, touched.into_iter().flatten().collect())).await?;
    // A run that has been purged marks no place, which must not pass for the end of the list.
    if let Some(after) = filter.after.filter(|_| runs.is_empty()) {
        access.call(FindRun(after.to_string())).await.map_err(|failure| match failure.kind {
            FailureKind::Missing => ApiError::new(400, failure.context("`after`")),
            _ => failure.into(),
        })?;
    }
    let next = (runs.len() > most).then(|| runs[most - 1].id);
    runs.truncate(most);
    Ok(Json(RunPage { runs, next }))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Extent {
    /// Every node, refusal and pending item, and values of any size, in place of the folded tree.
    complete: bool,
}

pub async fn show_run(given: Given<Extent>) -> Result<Json<Shown>, ApiError> {
    Ok(Json(given.access.call(Show { run: given.subject(), complete: given.query.complete }).await?))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EventFilter {
    /// The `seq` of the first event, or the `next` of the page before.
    from: Seq,
    limit: PageSize,
    /// Only those of one node: its number, label or type.
    node: Option<String>,
    /// Gives each event's `detail` and `value` too.
    complete: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct EventPage {
    events: Vec<EventRow>,
    /// Null on the last page.
    next: Option<Seq>,
}

pub async fn list_events(given: Given<EventFilter>) -> Result<Json<EventPage>, ApiError> {
    let (run, EventFilter { from, limit, node, complete }) = (given.subject(), given.query);
    let (events, next) = limit.of(given.access.stream(Events { run, node, from, complete }), 0).await?;
    Ok(Json(EventPage { events, next: next.map(|event| event.seq) }))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogFilter {
    /// How many lines to pass over: the `next` of the page before.
    from: usize,
    limit: PageSize,
    /// Only those of one node: its number, label or type.
    node: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct LogPage {
    lines: Vec<LogLine>,
    /// Null on the last page.
    next: Option<usize>,
}

pub async fn list_logs(given: Given<LogFilter>) -> Result<Json<LogPage>, ApiError> {
    let (run, LogFilter { from, limit, node }) = (given.subject(), given.query);
    let (lines, next) = limit.of(given.access.stream(Logs { run, node }), from).await?;
    Ok(Json(LogPage { next: next.map(|_| from + lines.len()), lines }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// A number, label or type. By default, the node whose outcome is the run's.
    node: Option<String>,
    /// In place of a node: an effect or a question, by any of its events.
    event: Option<Seq>,
}

/// What `plane why --json` prints.
#[derive(Serialize, JsonSchema)]
pub struct Explanation(#[schemars(with = "serde_json::Map<String, serde_json::Value>")] Story);

pub async fn explain_run(given: Given<Question>) -> Result<Json<Explanation>, ApiError> {
    let (run, Question { node, event }) = (given.subject(), given.query);
    Ok(Json(Explanation(given.access.call(Why { run, node, event }).await?)))
}

pub async fn list_commands(given: Given) -> Result<Json<Vec<CommandType>>, ApiError> {
    Ok(Json(given.access.call(ListCommands { run: given.run().await?, node: None }).await?))
}

pub async fn export_run(given: Given) -> Result<Raw<false>, ApiError> {
    let run = given.run().await?;
    let mut parts = given.access.stream(Download { run: run.to_string(), force: false });
    let first = parts.try_next().await?;
    let blocks = futures::stream::iter(first.map(Ok)).chain(parts).map_ok(|part| match part {
        Next::Item(block) => block.0,
        Next::Reply(_) => Default::default(),
    });
    let name = format!("attachment; filename=\"{run}.plane\"");
    let headers = [(header::CONTENT_TYPE, Raw::<false>::KIND), (header::CONTENT_DISPOSITION, &name)];
    Ok(Raw((headers, Body::from_stream(blocks)).into_response()))
}
