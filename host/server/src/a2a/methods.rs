//! The methods of one pack's agent, for one caller.
//!
//! Invariant: a message that comes twice starts one run, or answers one question.

use std::{cmp::Reverse, time::Duration};

use a2a::{
    A2AError, CancelTaskRequest, GetTaskRequest, ListTasksRequest, ListTasksResponse, Message, PartContent,
    SendMessageRequest, SendMessageResponse, SubscribeToTaskRequest, Task, TaskState, error_code,
};
use plane_graph::{Failure, FailureKind, RunId, fold::RunStatus, text::shorten};
use plane_store::RunQuery;
use serde_json::Value;

use super::task::{Events, Names, ending, state};
use crate::{
    api::{Halt, Standing},
    callers::{Bookmark, Desk, FindAnswer, Trail, explain, label, words},
    views::Listed,
};

/// The label of a run that holds its `contextId`.
const CONTEXT: &str = "context";
const USUAL_PAGE: i32 = 50;
const LARGEST_PAGE: i32 = 100;
/// Of a caller's tasks, this many of the newest are listed.
const MOST_LISTED: u64 = 10_000;

pub(super) type Reply<T> = Result<T, A2AError>;

pub(super) fn error(failure: Failure) -> A2AError {
    let code = match failure.kind {
        FailureKind::Invalid | FailureKind::Missing | FailureKind::Limit => error_code::INVALID_PARAMS,
        FailureKind::Refused => error_code::INVALID_REQUEST,
        _ => error_code::INTERNAL_ERROR,
    };
    A2AError::new(code, explain(&failure))
}

fn names(listed: &Listed) -> Names {
    let task = listed.id.to_string();
    Names { context: listed.labels.get(CONTEXT).unwrap_or(&task).clone(), task }
}

/// A desk with one offer.
pub(super) struct Agent(pub Desk);

impl Agent {
    async fn find(&self, id: &str) -> Reply<Listed> {
        let missing = || A2AError::task_not_found(&shorten(id, 40));
        self.0.find(id).await.map_err(|why| if why.kind == FailureKind::Missing { missing() } else { error(why) })
    }

    async fn standing(&self, run: RunId) -> Reply<Standing> {
        self.0.standing(run).await.map_err(error)
    }

    pub async fn send(&self, request: SendMessageRequest) -> Reply<SendMessageResponse> {
        let leaves = request.configuration.as_ref().and_then(|it| it.return_immediately) == Some(true);
        let (names, trail) = self.take(request, Halt::AtPerson, leaves.then_some(Duration::ZERO)).await?;
        names.gather(trail).await.map(SendMessageResponse::Task).map_err(error)
    }

    pub async fn send_streaming(&self, request: SendMessageRequest) -> Reply<Events> {
        let (names, mut trail) = self.take(request, Halt::AtQuestion, None).await?;
        trail.open().await.map_err(error)?;
        Ok(names.stream(None, trail))
    }

    /// Starts the task that a message asks for, or gives its task the answer.
    async fn take(&self, request: SendMessageRequest, halt: Halt, patience: Option<Duration>) -> Reply<(Names, Trail)> {
        let SendMessageRequest { message, metadata, configuration, .. } = request;
        if configuration.is_some_and(|it| it.task_push_notification_config.is_some()) {
            return Err(A2AError::push_notification_not_supported());
        }
        if message.message_id.trim().is_empty() || message.parts.is_empty() {
            return Err(A2AError::invalid_params("a message needs a `messageId` and at least one of `parts`"));
        }
        if let Some(task) = message.task_id.as_deref().filter(|id| !id.is_empty()) {
            let listed = self.find(task).await?;
            let at = self.answer(&listed, &message).await?;
            return Ok((names(&listed), self.0.follow(at, halt, patience)));
        }
        let skill = [&message.metadata, &metadata].into_iter().find_map(|it| it.as_ref()?.get("skill")?.as_str());
        let entry = self.0.entry(skill).map_err(|failure| error(failure.context("`metadata.skill`")))?;
        let input = meaning(&message, &entry.input_schema())?;
        let mut start = self.0.prepare(entry, input, Some(&message.message_id)).map_err(error)?;
        let context = message.context_id.filter(|id| !id.is_empty());
        context.iter().try_for_each(|id| label(&mut start, CONTEXT, id)).map_err(error)?;
        let task = start.run_id().to_string();
        Ok((Names { context: context.unwrap_or_else(|| task.clone()), task }, self.0.begin(start, halt, patience)))
    }

    async fn answer(&self, listed: &Listed, message: &Message) -> Reply<Bookmark> {
        let (run, id) = (listed.id, &message.message_id);
        self.0.check_own(listed).map_err(error)?;
        if message.context_id.as_ref().is_some_and(|given| !given.is_empty() && *given != names(listed).context) {
            return Err(A2AError::invalid_params(format!("`contextId` is not that of the task {run}")));
        }
        // The question is chosen first, so that a twin of this message is either found or meets the same one.
        let standing = self.standing(run).await?;
        if self.0.call(FindAnswer { run, message: id.clone() }).await.map_err(error)? {
            return Ok(standing.bookmark());
        }
        let Some(question) = standing.questions().next() else {
            return Err(A2AError::unsupported_operation(match state(&standing) {
                TaskState::AuthRequired => "the task waits for a person to decide in plane, which no message can do",
                TaskState::Working => "the task has asked no question",
                _ => "the task has ended; leave out `taskId` to start another",
            }));
        };
        let answer = meaning(message, &question.schema)?;
        self.0.answer(run, question.id, Some(answer), Some(id.clone())).await.map_err(error)?;
        Ok(standing.bookmark())
    }

    pub async fn get(&self, request: GetTaskRequest) -> Reply<Task> {
        let listed = self.find(&request.id).await?;
        Ok(names(&listed).task(&self.standing(listed.id).await?))
    }

    pub async fn cancel(&self, request: CancelTaskRequest) -> Reply<Task> {
        let listed = self.find(&request.id).await?;
        match self.0.cancel(&listed).await.map_err(error)? {
            ended if ended.status == RunStatus::Cancelled => Ok(names(&listed).task(&ended)),
            _ => Err(A2AError::task_not_cancelable(&request.id)),
        }
    }

    pub async fn subscribe(&self, request: SubscribeToTaskRequest) -> Reply<Events> {
        let listed = self.find(&request.id).await?;
        let now = self.standing(listed.id).await?;
        if now.status.has_ended() {
            return Err(A2AError::unsupported_operation("the task has ended; `GetTask` gives its result"));
        }
        Ok(names(&listed).stream(Some(&now), self.0.follow(now.bookmark(), Halt::Never, None)))
    }

    pub async fn list(&self, request: ListTasksRequest) -> Reply<ListTasksResponse> {
        let page_size = request.page_size.unwrap_or(USUAL_PAGE);
        if !(1..=LARGEST_PAGE).contains(&page_size) {
            return Err(A2AError::invalid_params(format!("`pageSize` is from 1 to {LARGEST_PAGE}")));
        }
        let wanted = request.status.filter(|state| *state != TaskState::Unspecified);
        let since = request.status_timestamp_after.map(|time| time.timestamp_micros().max(0).cast_unsigned());
        let context = request.context_id.filter(|id| !id.is_empty());
        let query = RunQuery { labels: self.0.labels(), limit: Some(MOST_LISTED), ..RunQuery::default() };
        let after = request.page_token.filter(|token| !token.is_empty()).map(|token| read_place(&token)).transpose()?;
        let mut found = Vec::new();
        for listed in self.0.list(query).await.map_err(error)? {
            if context.as_ref().is_some_and(|context| *context != names(&listed).context) {
                continue;
            }
            let (state, changed) = match listed.ended {
                Some(ended) => (ending(listed.status), ended),
                None => self.standing(listed.id).await.map(|now| (Some(state(&now)), now.changed))?,
            };
            if (wanted.is_none() || wanted == state) && since.is_none_or(|since| changed.0.0 >= since) {
                found.push(((changed.0.0, listed.id), listed));
            }
        }
        found.sort_unstable_by_key(|(place, _)| Reverse(*place));
        let rest = &found[found.partition_point(|(place, _)| after.is_some_and(|after| *place >= after))..];
        let (page, mut tasks) = (&rest[..rest.len().min(page_size as usize)], Vec::new());
        for (_, listed) in page {
            let task = names(listed).task(&self.standing(listed.id).await?);
            tasks.push(Task { artifacts: task.artifacts.filter(|_| request.include_artifacts == Some(true)), ..task });
        }
        let last = page.last().filter(|_| page.len() < rest.len());
        let next_page_token = last.map_or_else(String::new, |((changed, run), _)| format!("{changed}-{run}"));
        Ok(ListTasksResponse { tasks, next_page_token, page_size, total_size: found.len() as i32 })
    }
}

/// A page's token is a place in the order of last changes, so it holds whatever becomes of the task there.
fn read_place(token: &str) -> Reply<(u64, RunId)> {
    let place = token.split_once('-').and_then(|(changed, run)| Some((changed.parse().ok()?, run.parse().ok()?)));
    place.ok_or_else(|| A2AError::invalid_params("`pageToken` is not one that a list gave"))
}

/// Protobuf has only floats, so clients that are built on it send `2.0` for 2.
fn with_integers(value: Value) -> Value {
    const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Array(items) => items.into_iter().map(with_integers).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, with_integers(field))).collect(),
        other => match other.as_f64() {
            Some(number) if number.fract() == 0.0 && number.abs() < LARGEST_EXACT => (number as i64).into(),
            _ => other,
        },
    }
}

/// The value of `schema` that a message's parts stand for.
fn meaning(message: &Message, schema: &Value) -> Reply<Value> {
    let (mut texts, mut data) = (Vec::new(), None);
    for part in &message.parts {
        match &part.content {
            PartContent::Text(text) => texts.push(text.as_str()),
            PartContent::Data(value) if data.is_none() => data = Some(with_integers(value.clone())),
            _ => {
                let message = "a message may have text and one part of data, but no files";
                return Err(A2AError::new(error_code::CONTENT_TYPE_NOT_SUPPORTED, message));
            }
        }
    }
    words::fit(schema, &texts.join("\n"), data).map_err(error)
}
