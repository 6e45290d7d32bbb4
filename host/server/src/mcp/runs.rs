//! The tools that start, list, follow, explain, answer and cancel runs.
//!
//! Invariant: none of them approves or resolves anything, or takes a grant.

use std::time::Duration;

use plane_graph::{Failure, fold::RunStatus};
use plane_store::RunQuery;
use rmcp::model::{CallToolResponse, CallToolResult, JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, arguments, attend::Attended, to_json, tools, typed_tool};
use crate::{
    api::{Halt, Standing},
    callers::Bookmark,
    views::{Subject, Why},
};

pub(super) const NAMES: [&str; 6] = [START, LIST, FOLLOW, EXPLAIN, ANSWER, CANCEL];
const START: &str = "start_run";
const LIST: &str = "list_runs";
const FOLLOW: &str = "follow_run";
const EXPLAIN: &str = "explain_run";
const ANSWER: &str = "answer_question";
const CANCEL: &str = "cancel_run";

const USUALLY_LISTED: u64 = 20;
const MOST_LISTED: u64 = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StartRun {
    /// The name of one of the other tools.
    tool: String,
    /// Its arguments.
    arguments: Option<JsonObject>,
    /// The same key gives the same run, so that a call can safely be repeated.
    key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListRuns {
    status: Option<RunStatus>,
    /// 20 unless given.
    limit: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FollowRun {
    /// The run's id.
    run: String,
    /// The longest time to wait. With 0, it only looks.
    wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExplainRun {
    /// The run's id.
    run: String,
    /// A node's number, type or label. By default, the node whose outcome is the run's.
    node: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnswerQuestion {
    /// The run's id.
    run: String,
    /// The question's id, from `waits_for`.
    question: String,
    /// A value that fits the question's `schema`.
    answer: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CancelRun {
    /// The run's id.
    run: String,
}

pub(super) fn list(may_run: bool) -> Vec<Tool> {
    let reading = [
        typed_tool::<ListRuns>(LIST, "Lists the runs of these tools, newest first."),
        typed_tool::<FollowRun>(FOLLOW, "Waits until a run ends or asks a question, and tells how it stands."),
        typed_tool::<ExplainRun>(EXPLAIN, "Tells how a run's result or failure came about, step by step."),
    ];
    let changing = [
        typed_tool::<StartRun>(START, "Starts one of the other tools in the background, and gives its run's id."),
        typed_tool::<AnswerQuestion>(ANSWER, "Answers a run's question and follows the run. It cannot approve."),
        typed_tool::<CancelRun>(CANCEL, "Cancels a run that you started. What it has done is not undone."),
    ];
    let reading = reading.into_iter().map(|tool| tool.annotate(ToolAnnotations::new().read_only(true)));
    reading.chain(changing.into_iter().filter(|_| may_run)).collect()
}

/// `name` is one of [`NAMES`].
pub(super) async fn call(call: &Call<'_>, name: &str, given: Value) -> Result<CallToolResponse, Failure> {
    let desk = call.desk;
    let follow = async |run, patience| {
        Ok(match call.attend(desk.follow(Bookmark::present(run), Halt::AtQuestion, Some(patience))).await? {
            Attended::Halted(standing) => CallToolResult::structured(report(&standing)?).into(),
            Attended::Asks(asking) => asking.into(),
        })
    };
    let told = match name {
        START => {
            let StartRun { tool, arguments, key } = arguments(given)?;
            let entry = call.entry(&tool)?;
            let start = desk.prepare(entry, tools::input(entry, arguments)?, key.as_deref())?;
            to_json(desk.call(start).await?)?
        }
        LIST => {
            let ListRuns { status, limit } = arguments(given)?;
            let limit = Some(limit.unwrap_or(USUALLY_LISTED).min(MOST_LISTED));
            json!({ "runs": desk.list(RunQuery { statuses: Vec::from_iter(status), limit, ..RunQuery::default() }).await? })
        }
        FOLLOW => {
            let FollowRun { run, wait_seconds } = arguments(given)?;
            return follow(desk.find(&run).await?.id, wait_seconds.map_or(call.patience, Duration::from_secs)).await;
        }
        EXPLAIN => {
            let ExplainRun { run, node } = arguments(given)?;
            let run = Subject::Stored(desk.find(&run).await?.id.to_string());
            to_json(desk.call(Why { run, node, event: None }).await?)?
        }
        ANSWER => {
            let AnswerQuestion { run, question, answer } = arguments(given)?;
            let run = desk.find(&run).await?.id;
            if !desk.answer(run, question.trim().parse()?, Some(answer), None).await? && !call.is_resumed {
                let failure = Failure::invalid(format!("{question} is not an open question"));
                return Err(failure.hint("`follow_run` tells what the run waits for"));
            }
            return follow(run, call.patience).await;
        }
        _ => {
            let run = desk.find(&arguments::<CancelRun>(given)?.run).await?;
            report(&desk.cancel(&run).await?)?
        }
    };
    Ok(CallToolResult::structured(told).into())
}

pub(super) fn report(standing: &Standing) -> Result<Value, Failure> {
    let mut report = json!({ "run": standing.run, "status": standing.status });
    match &standing.result {
        Some(Ok(result)) => report["result"] = result.parse()?,
        Some(Err(failure)) => report["error"] = to_json(failure)?,
        None => {
            report["waits_for"] = standing.waits().into();
            report["advice"] = advice(standing).into();
        }
    }
    Ok(report)
}

fn advice(standing: &Standing) -> String {
    let what = match (standing.questions().next(), standing.pending.first()) {
        (Some(_), _) => "It asks a question: call `answer_question`.".into(),
        (None, Some(item)) => format!(
            "It waits for a person, who sees {} in `plane pending`. Tell them, then call `follow_run`.",
            item.id
        ),
        (None, None) => "Call `follow_run` for its result.".into(),
    };
    format!("The run has not ended, and has not failed. Do not start it again. {what}")
}
