//! A run's events as server-sent events.
//!
//! Invariant: a client gets each event once and in order, from any `Last-Event-ID`. The newest are read
//! and written out once for all of a run's followers. One that falls behind reads the log by itself, so
//! it holds up neither the run nor the others, and takes no more memory for it.

use std::{collections::HashMap, convert::Infallible, io::Write, sync::Arc, time::Duration};

use axum::{body::Body, response::IntoResponse};
use bytes::Bytes;
use futures::StreamExt;
use http::{StatusCode, header};
use parking_lot::Mutex;
use plane_engine::{Log, Update, Walk};
use plane_graph::{Failure, RunId, Seq, fold::RunStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::{Instant, timeout_at},
};

use super::{
    ApiError,
    error::ErrorBody,
    rest::{Given, Raw},
};
use crate::{Runtime, views::EventRow};

/// Each batch costs a write for each follower, so the pause between two grows with their number.
const PAUSE_PER_FOLLOWER: Duration = Duration::from_micros(125);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const FULL_BATCH: usize = 256 << 10;
const BATCHES_KEPT: usize = 32;
/// Keeps proxies from closing a quiet stream.
const HEARTBEAT: Duration = Duration::from_secs(15);
const COMMENT: &[u8] = b":\n\n";

/// A run, and whether its events are wanted whole.
type Topic = (RunId, bool);

#[derive(Default)]
pub(crate) struct Broadcasts(Mutex<HashMap<Topic, broadcast::Sender<Arc<Batch>>>>);

#[derive(Default)]
struct Batch {
    first: Seq,
    /// Where each event of the log starts in the text. Progress and tokens lie between them.
    starts: Vec<usize>,
    text: Bytes,
    /// The run's status after these events, if it has ended. Heartbeats repeat it, for a client that missed it.
    ended: Option<RunStatus>,
}

/// JSON has no line end, so no guest's text can start a field of its own.
fn write_event(text: &mut Vec<u8>, head: std::fmt::Arguments, data: &impl Serialize) -> Result<(), Failure> {
    let written = write!(text, "{head}\ndata: ").and_then(|()| Ok(serde_json::to_writer(&mut *text, data)?));
    text.extend(b"\n\n");
    written.map_err(|error| Failure::error(format!("an event cannot be written as JSON: {error}")))
}

fn last_words(name: &str, data: &impl Serialize) -> Bytes {
    let mut text = Vec::new();
    write_event(&mut text, format_args!("event: {name}"), data).map(|()| text.into()).unwrap_or_default()
}

/// Turns the log into text, from `next` on.
struct Reader {
    log: Log,
    walk: Walk,
    complete: bool,
    next: Seq,
    text: Vec<u8>,
    starts: Vec<usize>,
}

impl Reader {
    fn new(runtime: &Runtime, (run, complete): Topic, next: Seq) -> Self {
        let log = Log::new(runtime.engine.store().clone(), run);
        Self { walk: log.walk(), log, complete, next, text: Vec::new(), starts: Vec::new() }
    }

    /// Stops early if the batch is full.
    async fn read_until(&mut self, end: Seq) -> Result<(), Failure> {
        while self.next < end && self.text.len() < FULL_BATCH {
            let gone = || Failure::error(format!("run {} has been purged", self.log.run()));
            let (event, hash) = self.walk.next().await?.ok_or_else(gone)?;
            if event.seq == self.next {
                let row = EventRow::of(&self.log, &self.walk.state, &event, hash, self.complete).await?;
                self.starts.push(self.text.len());
                write_event(&mut self.text, format_args!("id: {}", row.seq), &row)?;
                self.next += 1;
            }
        }
        Ok(())
    }

    fn take(&mut self) -> Batch {
        let (text, starts) = (std::mem::take(&mut self.text).into(), std::mem::take(&mut self.starts));
        let ended = Some(self.walk.state.status()).filter(|status| status.has_ended());
        Batch { first: self.next - starts.len() as u64, starts, text, ended }
    }
}

impl Runtime {
    /// The log has at least `len` events.
    fn subscribe(self: &Arc<Self>, topic: Topic, len: Seq) -> broadcast::Receiver<Arc<Batch>> {
        let mut open = self.listener.broadcasts.0.lock();
        if let Some(sender) = open.get(&topic) {
            return sender.subscribe();
        }
        let ((sender, receiver), runtime) = (broadcast::channel(BATCHES_KEPT), self.clone());
        open.insert(topic, sender.clone());
        tokio::spawn(async move {
            let deserted = async {
                loop {
                    sender.closed().await;
                    let mut open = runtime.listener.broadcasts.0.lock();
                    if sender.receiver_count() == 0 {
                        break open.remove(&topic);
                    }
                }
            };
            tokio::select! {
                _ = deserted => return,
                _ = runtime.leaving() => {}
                Err(failure) = runtime.broadcast(topic, len, &sender) => {
                    let text = last_words("failure", &ErrorBody::from(failure));
                    let _ = sender.send(Batch { text, ..Batch::default() }.into());
                }
            }
            runtime.listener.broadcasts.0.lock().remove(&topic);
        });
        receiver
    }

    async fn broadcast(&self, topic: Topic, from: Seq, to: &broadcast::Sender<Arc<Batch>>) -> Result<(), Failure> {
        let (mut follower, mut reader) = (self.engine.follow(topic.0, from), Reader::new(self, topic, from));
        let (mut durable, mut sent) = (from, Instant::now() - SHORTEST_PAUSE);
        loop {
            let due = sent + SHORTEST_PAUSE.max(PAUSE_PER_FOLLOWER * to.receiver_count() as u32);
            let mut progress = std::collections::BTreeMap::new();
            while reader.text.len() < FULL_BATCH {
                let has_news = durable > reader.next || !reader.text.is_empty() || !progress.is_empty();
                let until = if has_news { due } else { sent + HEARTBEAT };
                let Ok(update) = timeout_at(until, follower.next()).await else { break };
                match update? {
                    Update::Events(events) => durable = events.last().map_or(durable, |last| last.seq + 1),
                    Update::Progress(node, latest) => _ = progress.insert(node, latest),
                    Update::Tokens(more) => {
                        reader.read_until(durable).await?;
                        let data =
                            json!({ "node": more.node, "call": more.call, "text": more.text, "last": more.last });
                        write_event(&mut reader.text, format_args!("event: tokens"), &data)?;
                    }
                    Update::Stalled(why) => {
                        write_event(&mut reader.text, format_args!("event: stalled"), &ErrorBody::from(why))?;
                    }
                }
                if Instant::now() >= due {
                    break;
                }
            }
            reader.read_until(durable).await?;
            for (node, it) in progress {
                let data = json!({ "node": node, "done": it.done, "total": it.total, "text": it.text });
                write_event(&mut reader.text, format_args!("event: progress"), &data)?;
            }
            if reader.text.is_empty() {
                reader.text.extend(COMMENT);
            }
            let _ = to.send(reader.take().into());
            sent = Instant::now();
        }
    }
}

/// One client's place in the stream.
struct Follower {
    runtime: Arc<Runtime>,
    topic: Topic,
    batches: broadcast::Receiver<Arc<Batch>>,
    next: Seq,
    /// The events before this one are past being broadcast.
    missed: Seq,
    /// Present while it reads those.
    reader: Option<Box<Reader>>,
    /// What follows them.
    held: Option<Arc<Batch>>,
    ended: Option<RunStatus>,
    is_over: bool,
}

impl Follower {
    async fn more(&mut self) -> Result<Option<Bytes>, Failure> {
        while !self.is_over {
            if self.next < self.missed {
                let reader = self.reader.get_or_insert_with(|| Reader::new(&self.runtime, self.topic, 0).into());
                reader.next = self.next;
                Box::pin(reader.read_until(self.missed)).await?;
                self.next = reader.next;
                return Ok(Some(reader.take().text));
            }
            if let Some(batch) = self.held.take() {
                let (seen, end) = ((self.next - batch.first) as usize, batch.first + batch.starts.len() as u64);
                let start = if seen == 0 || batch.starts.is_empty() { Some(&0) } else { batch.starts.get(seen) };
                let Some(&start) = start else { continue };
                (self.next, self.ended) = (self.next.max(end), batch.ended.filter(|_| end >= self.next));
                return Ok(Some(batch.text.slice(start..)));
            }
            if let Some(status) = self.ended {
                self.is_over = true;
                return Ok(Some(last_words("end", &json!({ "id": self.topic.0, "status": status }))));
            }
            self.reader.take_if(|_| self.batches.is_empty());
            match self.batches.recv().await {
                Ok(batch) => (self.missed, self.held) = (batch.first, Some(batch)),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => break,
            }
        }
        Ok(None)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.runtime.listener.metrics.followers.dec();
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Place {
    /// The `seq` of the first event. The header `Last-Event-ID` overrides it.
    from: Seq,
    /// Gives each event's `detail` and `value` too.
    complete: bool,
}

pub async fn follow_run(given: Given<Place>) -> Result<Raw<true>, ApiError> {
    let (field, next) = match given.headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => ("Last-Event-ID", id.to_str().ok().and_then(|id| id.trim().parse::<Seq>().ok()?.checked_add(1))),
        None => ("from", Some(given.query.from)),
    };
    let (topic, runtime) = ((given.run().await?, given.query.complete), given.access.runtime.clone());
    let stored = async || {
        let indexed = runtime.engine.store().indexed(topic.0).await?;
        indexed.ok_or_else(|| Failure::missing(format!("there is no run `{}`", topic.0)))
    };
    let batches = runtime.subscribe(topic, stored().await?.head.len);
    // Read again, as it may have moved on or ended before this client was listening.
    let stored = stored().await?;
    let (missed, ended) = (stored.head.len, Some(stored.summary.status).filter(|status| status.has_ended()));
    let next = next.filter(|&next| next <= missed);
    let next =
        next.ok_or_else(|| ApiError::invalid(field, format_args!("the run's events are 0 to {}", missed - 1)))?;
    if next == missed && ended.is_some() {
        // This is what stops a browser from connecting again.
        return Ok(Raw(StatusCode::NO_CONTENT.into_response()));
    }
    runtime.listener.metrics.followers.inc();
    let follower = Follower { runtime, topic, batches, next, missed, reader: None, held: None, ended, is_over: false };
    let texts = futures::stream::unfold(follower, async |mut follower| {
        let text = follower.more().await.unwrap_or_else(|failure| {
            follower.is_over = true;
            Some(last_words("failure", &ErrorBody::from(failure)))
        });
        Some((text?, follower))
    });
    let identity = given.access.identity;
    let texts =
        futures::stream::iter([Bytes::from(COMMENT)]).chain(texts.take_until(async move { identity.revoked().await }));
    let headers = [(header::CONTENT_TYPE.as_str(), Raw::<true>::KIND), ("x-accel-buffering", "no")];
    Ok(Raw((headers, Body::from_stream(texts.map(Ok::<_, Infallible>))).into_response()))
}
