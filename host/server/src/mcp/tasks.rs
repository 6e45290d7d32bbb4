//! Runs as the tasks of MCP's extension, for the clients that have it.
//!
//! Invariant: a task is only its run, so it outlives the connection and the process that made it.

use plane_graph::{Failure, fold::RunStatus};
use rmcp::model::{DetailedTask, Task, TaskPayload, TaskStatus};

use super::{attend, to_json, tools};
use crate::{api::Standing, callers::Desk};

const POLL_MILLISECONDS: u64 = 1000;

pub(super) fn task(standing: &Standing) -> Task {
    let [started, changed] = [standing.started, standing.changed].map(|stamp| stamp.0.to_string());
    let mut task = Task::new(standing.run.to_string(), TaskStatus::Working, started, changed);
    task.status_message =
        standing.pending.first().map(|item| format!("{} waits for a person: {}", item.id, item.summary));
    task.with_poll_interval_ms(POLL_MILLISECONDS)
}

pub(super) async fn detailed(desk: &Desk, id: &str) -> Result<DetailedTask, Failure> {
    let listed = desk.find(id).await?;
    let entry = desk.entries.iter().find(|entry| entry.node.name == listed.node && entry.has_plugin_of(&listed));
    let entry = entry.ok_or_else(|| Failure::invalid(format!("run {} is not that of a tool", listed.id)))?;
    let standing = desk.standing(listed.id).await?;
    let payload = match &standing.result {
        Some(_) if standing.status == RunStatus::Cancelled => TaskPayload::Cancelled,
        Some(outcome) => {
            let result = outcome.clone().and_then(|result| tools::result(entry, &result));
            let result = to_json(result.unwrap_or_else(|failure| tools::failed(&failure)))?;
            TaskPayload::Completed { result: tools::object(result) }
        }
        None => match attend::requests(&standing)? {
            input_requests if input_requests.is_empty() => TaskPayload::Working,
            input_requests => TaskPayload::InputRequired { input_requests },
        },
    };
    Ok(DetailedTask::new(task(&standing), payload))
}
