//! A run as a task, and what it does as the events of a stream.
//!
//! Invariant: only a question is "input required", so only a question is answered by a message.

use a2a::{
    Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use plane_graph::{Failure, Json, fold::RunStatus};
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
        Task { artifacts: artifact(standing).map(|artifact| vec![artifact]), ..self.bare_task(self.status(standing)) }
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

    /// The task as it stands, if that is known, and then its updates until `trail` halts.
    pub fn stream(self, now: Option<&Standing>, trail: Trail) -> Events {
        let working = TaskStatus { state: TaskState::Working, message: None, timestamp: None };
        let status = now.map_or(working, |now| self.status(now));
        let (told, first) = (status.state.clone(), Ok(StreamResponse::Task(self.bare_task(status))));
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

    /// `told` is the state that the client last heard of.
    fn news(&self, happening: Happening, told: &mut TaskState) -> Option<StreamResponse> {
        let part = match happening {
            Happening::Stands(now) if now.status.has_ended() => return None,
            Happening::Stands(now) => {
                let is_news = std::mem::replace(told, state(&now)) != *told || !now.pending.is_empty();
                return is_news.then(|| self.update(self.status(&now)));
            }
            _ if *told != TaskState::Working => return None,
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
        let result = artifact(standing).map(|artifact| {
            StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id: self.task.clone(),
                context_id: self.context.clone(),
                artifact,
                append: None,
                last_chunk: Some(true),
                metadata: None,
            })
        });
        result.into_iter().chain([self.update(self.status(standing))])
    }
}

fn artifact(standing: &Standing) -> Option<Artifact> {
    let part = match standing.result.as_ref()?.as_ref().ok()?.parse().ok()? {
        Value::Null => return None,
        Value::String(text) => Part::text(text),
        data => Part::data(data).with_media_type("application/json"),
    };
    let (artifact_id, name) = ("result".into(), Some("result".into()));
    Some(Artifact { artifact_id, name, description: None, parts: vec![part], metadata: None, extensions: None })
}
