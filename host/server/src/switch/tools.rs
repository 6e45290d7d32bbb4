//! The `switch_*` tools of `plane mcp`.
//!
//! Invariant: none takes a key or an address, and none reaches a network unless `remote` is given.

use std::{path::PathBuf, time::Duration};

use plane_graph::{Failure, text::suggest};
use plane_switch::{
    State, map, profile,
    report::{self, Outcome, Report},
    state::REPORT,
    status,
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error},
};
use serde_json::{Map, Value, json};

use super::{CaseOptions, EditOptions, ImportOptions, ReplayOptions, RunOptions, with_state};
use crate::{Client, mcp::LocalTool};

#[derive(JsonSchema)]
struct Input<T> {
    /// Where the stages keep their files. By default, `.plane-switch`.
    state_dir: Option<PathBuf>,
    #[serde(flatten)]
    options: T,
}

/// A parameter such as `base_url` must not pass unnoticed, and serde cannot refuse it through flattened structs.
impl<'de, T: JsonSchema + DeserializeOwned> Deserialize<'de> for Input<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut given, schema) = (Map::deserialize(deserializer)?, schemars::schema_for!(Self).to_value());
        if let Some(name) = given.keys().find(|name| schema["properties"].get(name).is_none()) {
            return Err(D::Error::custom(format!("there is no parameter `{name}`")));
        }
        let state_dir = Option::deserialize(given.remove("state_dir").unwrap_or_default()).map_err(D::Error::custom)?;
        Ok(Self { state_dir, options: T::deserialize(Value::from(given)).map_err(D::Error::custom)? })
    }
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Part {
    /// The id of a workflow, to get its cases that did not pass side by side. Without it, only the summary.
    workflow: Option<String>,
}

/// Keeps a result small enough for a model to read.
fn excerpt(mut report: Report, workflow: Option<&str>) -> Result<Report, Failure> {
    if let Some(id) = workflow {
        let hint = suggest(id, report.workflows.iter().map(|workflow| &*workflow.id));
        report.workflows.retain(|workflow| workflow.id == id);
        report
            .workflows
            .first()
            .ok_or_else(|| Failure::invalid(format!("the report has no workflow `{id}`")).hint(hint))?;
    }
    for part in &mut report.workflows {
        part.cases.retain(|case| workflow.is_some() && case.outcome != Outcome::Passed);
    }
    Ok(report)
}

fn tool<T, Output, Work>(
    client: &Client,
    name: &'static str,
    description: &'static str,
    work: impl Fn(Client, PathBuf, T) -> Work + Send + Sync + 'static,
) -> LocalTool
where
    T: JsonSchema + DeserializeOwned + 'static,
    Output: Serialize,
    Work: Future<Output = Result<Output, Failure>> + Send + 'static,
{
    let client = client.clone();
    LocalTool::new(name, description, move |Input { state_dir, options }| {
        work(client.clone(), state_dir.unwrap_or(State::DEFAULT_DIRECTORY.into()), options)
    })
}

/// A replay that takes longer than `patience` goes on alone.
pub fn tools(client: &Client, patience: Duration) -> Vec<LocalTool> {
    let patience = Some(patience);
    vec![
        tool(
            client,
            "switch_import",
            "Imports and redacts traces, for a move to another model provider. Each source is a list of files or directories.",
            |client, directory, options: ImportOptions| async move { super::import(&client, &directory, &options).await },
        ),
        tool(
            client,
            "switch_profile",
            "Lists the imported prompts, tools, models and usage.",
            |_, directory, Nothing {}| async move { with_state(&directory, profile::profile).await },
        ),
        tool(
            client,
            "switch_map",
            "Proposes the workflows in use, in workflows.json, which can be edited.",
            |_, directory, edits: EditOptions| async move {
                with_state(&directory, move |state| map::map(state, edits.into())).await
            },
        ),
        tool(
            client,
            "switch_cases",
            "Picks cases with fixtures and checks, in cases.json, which can be edited.",
            |_, directory, options: CaseOptions| async move {
                with_state(&directory, move |state| options.pick(state)).await
            },
        ),
        tool(
            client,
            "switch_replay",
            "Replays the cases on a target, and runs no real tool. A live target costs money: call without `remote` for \
             the estimate, and ask the person first. If `finished` is false, call again with the same arguments, less `fresh`.",
            move |client, directory, mut options: ReplayOptions| async move {
                options.patience = patience;
                super::replay(&client, &directory, &options, &|_| {}).await
            },
        ),
        tool(
            client,
            "switch_report",
            "Writes report.json and report.html, and gives the summary.",
            |_, directory, Nothing {}| async move { excerpt(with_state(&directory, report::report).await?, None) },
        ),
        tool(
            client,
            "switch_run",
            "Does every stage, from import to report, and keeps edits. `remote` and `finished` are as in switch_replay.",
            move |client, directory, mut options: RunOptions| async move {
                options.replay.patience = patience;
                let mut ran = super::run(&client, &directory, options, &|_| {}).await?;
                ran.report = ran.report.map(|report| excerpt(report, None)).transpose()?;
                Ok(ran)
            },
        ),
        tool(
            client,
            "switch_status",
            "Says which stages are done, and which is next.",
            |_, directory, Nothing {}| async move { status::status(&directory) },
        ),
        tool(
            client,
            "switch_read_report",
            "Reads the latest report. An unverified case has not passed.",
            |_, directory, Part { workflow }| async move {
                excerpt(State::open(&directory)?.need(REPORT, "report")?, workflow.as_deref())
            },
        ),
        LocalTool::new(
            "switch_list_providers",
            "Lists the targets, and whether each has its key.",
            |Nothing {}| async { Ok(json!({ "providers": super::targets() })) },
        ),
    ]
}
