//! A run as a task, and what it does as the events of a stream.
//!
//! Invariant: only a question is "input required", so only a question is answered by a message.

use std::collections::{BTreeMap, BTreeSet};

use a2a::{
    Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use plane_engine::PendingId;
use plane_graph::{Failure, Json, Seq, fold::RunStatus};
use serde_json::{Value, json};

use crate::{
    api::{Happening, Standing},
    callers::{Heard, Trail, explain},
    views::Source,
};

const A2UI: &str = "application/a2ui+json";

pub(super) type Events = BoxStream<'static, Result<StreamResponse, Failure>>;

pub(super) struct Names {
    pub task: String,
    pub context: String,
}

pub(super) fn ending(status: RunStatus) -> Option<TaskState> {
    match status {
        RunStatus::Done => Some(TaskState::Completed),
        RunStatus::Failed => Some(TaskState::Failed),
        RunStatus::Cancelled => Some(TaskState::Canceled),
        RunStatus::Running | RunStatus::Waiting => None,
    }
}

pub(super) fn state(standing: &Standing) -> TaskState {
    ending(standing.status).unwrap_or_else(|| match standing.questions().next() {
        Some(_) => TaskState::InputRequired,
        None if standing.pending.is_empty() => TaskState::Working,
        None => TaskState::AuthRequired,
    })
}

impl Names {
    pub fn task(&self, standing: &Standing) -> Task {
        Task { artifacts: result(standing).map(|artifact| vec![artifact]), ..self.bare_task(self.status(standing)) }
    }

    fn bare_task(&self, status: TaskStatus) -> Task {
        let (id, context_id) = (self.task.clone(), self.context.clone());
        Task { id, context_id, status, artifacts: None, history: None, metadata: None }
    }

    fn status(&self, standing: &Standing) -> TaskStatus {
        let said = match (&standing.result, standing.questions().next(), standing.pending.first()) {
            (Some(Err(failure)), ..) => Some((format!("{}-end", self.task), vec![Part::text(explain(failure))])),
            (_, Some(question), _) => {
                let form = Some(question.schema).filter(|schema| *schema != json!({ "type": "string" }));
                let form = form.map(|schema| Part::data(schema).with_media_type("application/schema+json"));
                Some((question.id.to_string(), [Part::text(question.prompt)].into_iter().chain(form).collect()))
            }
            (_, None, Some(item)) => {
                let text = format!("A person decides this in plane, as {}: {}", item.id, item.summary);
                Some((item.id.to_string(), vec![Part::text(text)]))
            }
            _ => None,
        };
        let message = said.map(|(message_id, parts)| Message { message_id, ..self.message(parts) });
        TaskStatus { state: state(standing), message, timestamp: standing.changed.0.to_string().parse().ok() }
    }

    fn message(&self, parts: Vec<Part>) -> Message {
        let (task_id, context_id) = (Some(self.task.clone()), Some(self.context.clone()));
        Message { task_id, context_id, ..Message::new(Role::Agent, parts) }
    }

    fn update(&self, status: TaskStatus) -> StreamResponse {
        let (task_id, context_id) = (self.task.clone(), self.context.clone());
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent { task_id, context_id, status, metadata: None })
    }

    fn working(&self, part: Part) -> StreamResponse {
        self.update(TaskStatus { state: TaskState::Working, message: Some(self.message(vec![part])), timestamp: None })
    }

    /// The task once `trail` halts, with what its models wrote meanwhile.
    pub async fn gather(self, mut trail: Trail) -> Result<Task, Failure> {
        let mut replies = BTreeMap::<Seq, (String, bool)>::new();
        loop {
            match trail.next().await? {
                Heard::News(Happening::Text { call, text, last }) => {
                    let (so_far, has_ended) = replies.entry(call).or_default();
                    if std::mem::replace(has_ended, last) {
                        so_far.clear();
                    }
                    so_far.push_str(&text);
                }
                Heard::News(_) => {}
                // The result of a task that has ended speaks for it.
                Heard::Halted(standing) if standing.result.is_some() => return Ok(self.task(&standing)),
                Heard::Halted(standing) => {
                    let said = replies.into_iter().filter(|(_, (text, _))| !text.is_empty());
                    let artifacts = Some(said.map(|(call, (text, _))| reply(call, text)).collect());
                    return Ok(Task { artifacts, ..self.task(&standing) });
                }
            }
        }
    }

    /// The task as it stands, if that is known, and then its updates until `trail` halts.
    pub fn stream(self, now: Option<&Standing>, trail: Trail) -> Events {
        let working = TaskStatus { state: TaskState::Working, message: None, timestamp: None };
        let status = now.map_or(working, |now| self.status(now));
        let (state, first) = (status.state.clone(), Ok(StreamResponse::Task(self.bare_task(status))));
        let told = Told { state, item: now.and_then(shown_item), replies: BTreeSet::new() };
        let updates = stream::unfold((self, Some(trail), told), async |(names, trail, mut told)| {
            let mut trail = trail?;
            let (events, trail) = match trail.next().await {
                Ok(Heard::News(happening)) => (Vec::from_iter(names.news(happening, &mut told).map(Ok)), Some(trail)),
                Ok(Heard::Halted(standing)) => (names.last(&standing).map(Ok).collect(), None),
                Err(failure) => (vec![Err(failure)], None),
            };
            Some((stream::iter(events), (names, trail, told)))
        });
        stream::iter([first]).chain(updates.flatten()).boxed()
    }

    fn news(&self, happening: Happening, told: &mut Told) -> Option<StreamResponse> {
        let part = match happening {
            Happening::Stands(now) if now.status.has_ended() || shown_item(&now) == told.item => return None,
            Happening::Stands(now) => {
                (told.state, told.item) = (state(&now), shown_item(&now));
                return Some(self.update(self.status(&now)));
            }
            Happening::Text { call, text, last } => {
                let append = if last { told.replies.remove(&call) } else { !told.replies.insert(call) };
                return (append || !last || !text.is_empty()).then(|| self.chunk(reply(call, text), append, last));
            }
            _ if told.state != TaskState::Working => return None,
            Happening::Progress(progress) => {
                let total = progress.total.map_or_else(String::new, |total| format!(" of {total}"));
                Part::text(format!("{}{total} {}", progress.done, progress.text).trim_end())
            }
            Happening::Line(line) if line.source == Source::Ui => {
                Part::data(Json(line.text).parse().ok()?).with_media_type(A2UI)
            }
            _ => return None,
        };
        Some(self.working(part))
    }

    fn last(&self, standing: &Standing) -> impl Iterator<Item = StreamResponse> + use<> {
        let result = result(standing).map(|artifact| self.chunk(artifact, false, true));
        result.into_iter().chain([self.update(self.status(standing))])
    }

    fn chunk(&self, artifact: Artifact, append: bool, last: bool) -> StreamResponse {
        let (task_id, context_id, append, last_chunk) =
            (self.task.clone(), self.context.clone(), Some(append), Some(last));
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id,
            context_id,
            artifact,
            append,
            last_chunk,
            metadata: None,
        })
    }
}

/// What the client of a stream has heard.
struct Told {
    state: TaskState,
    item: Option<PendingId>,
    /// The calls whose replies have begun and not ended.
    replies: BTreeSet<Seq>,
}

/// The pending item that a task's status tells of.
fn shown_item(standing: &Standing) -> Option<PendingId> {
    standing.questions().next().map(|question| question.id).or(standing.pending.first().map(|item| item.id))
}

fn artifact(artifact_id: String, name: &str, part: Part) -> Artifact {
    Artifact {
        artifact_id,
        name: Some(name.into()),
        description: None,
        parts: vec![part],
        metadata: None,
        extensions: None,
    }
}

fn reply(call: Seq, text: String) -> Artifact {
    artifact(format!("reply-{call}"), "reply", Part::text(text))
}

fn result(standing: &Standing) -> Option<Artifact> {
    let part = match standing.result.as_ref()?.as_ref().ok()?.parse().ok()? {
        Value::Null => return None,
        Value::String(text) => Part::text(text),
        data => Part::data(data).with_media_type("application/json"),
    };
    Some(artifact("result".into(), "result", part))
}
