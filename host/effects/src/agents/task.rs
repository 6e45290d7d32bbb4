//! Turns a node's message into A2A's, and a task into an answer.

use a2a::{Message, Part, PartContent, Role, Task, TaskState};
use plane_graph::{
    Digest, Failure,
    agent::{AgentAnswer, AgentMessage, AgentReply},
    effect::Verdict,
    text::shorten,
    value::meaning,
};
use serde_json::json;

use super::link::Fault;

pub(super) fn message(message: &AgentMessage, id: &str) -> Message {
    let text = (!message.text.is_empty()).then(|| Part::text(&message.text));
    Message {
        message_id: id.into(),
        task_id: message.task.clone(),
        context_id: message.context.clone(),
        ..Message::new(Role::User, text.into_iter().chain(message.data.clone().map(Part::data)).collect())
    }
}

/// Tells a task's question from any later one. None if it asks nothing, or nothing would tell.
pub(super) fn mark(task: &Task) -> Option<Digest> {
    let status = &task.status;
    let is_distinct = status.message.is_some() || status.timestamp.is_some();
    (asks(&status.state) && is_distinct).then(|| meaning(json!(status).to_string().as_bytes()))
}

fn asks(state: &TaskState) -> bool {
    matches!(state, TaskState::InputRequired | TaskState::AuthRequired)
}

pub(super) fn direct_answer(message: &Message) -> AgentReply {
    let (task, context) = (message.task_id.clone(), message.context_id.clone());
    AgentReply::Answer(Box::new(AgentAnswer { task, context, ..read(&message.parts) }))
}

/// None while the task goes on, or still shows the question that is `outdated`.
pub(super) fn outcome(task: &Task, outdated: Option<Digest>) -> Result<Option<AgentReply>, Fault> {
    let said = task.status.message.iter().flat_map(|message| &message.parts);
    let artifacts = task.artifacts.as_deref().unwrap_or_default();
    let ended = |how: &str| {
        let why = Some(read(said.clone()).text).filter(|why| !why.is_empty());
        let why = why.map(|why| format!(": {}", shorten(&why, 2000))).unwrap_or_default();
        let data = Some(json!({ "task": task.id, "context": task.context_id, "state": task.status.state }).into());
        Err(Fault::new(Failure { data, ..Failure::error(format!("its task {how}{why}")) }, Verdict::Applied))
    };
    let answer = match &task.status.state {
        TaskState::Unspecified | TaskState::Submitted | TaskState::Working => return Ok(None),
        TaskState::InputRequired | TaskState::AuthRequired if outdated.is_some() && mark(task) == outdated => {
            return Ok(None);
        }
        TaskState::InputRequired | TaskState::AuthRequired => AgentAnswer { asks: true, ..read(said) },
        TaskState::Completed if artifacts.is_empty() => read(said),
        TaskState::Completed => read(artifacts.iter().flat_map(|artifact| &artifact.parts)),
        TaskState::Failed => return ended("failed"),
        TaskState::Canceled => return ended("was cancelled"),
        TaskState::Rejected => return ended("was rejected"),
    };
    Ok(Some(AgentReply::Answer(Box::new(AgentAnswer {
        artifacts: artifacts.iter().map(|artifact| json!(artifact)).collect(),
        task: Some(task.id.clone()),
        context: Some(task.context_id.clone()),
        ..answer
    }))))
}

fn read<'a>(parts: impl IntoIterator<Item = &'a Part>) -> AgentAnswer {
    let (mut lines, mut data) = (Vec::new(), Vec::new());
    for part in parts {
        match &part.content {
            PartContent::Text(text) => lines.push(text.as_str()),
            PartContent::Data(value) => data.push(value.clone()),
            PartContent::Raw(_) | PartContent::Url(_) => {}
        }
    }
    AgentAnswer { text: lines.join("\n"), data, ..AgentAnswer::default() }
}
