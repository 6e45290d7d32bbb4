//! One request that makes a run: the call of a tool, or the getting of a prompt or a resource.

#![expect(deprecated, reason = "the newest version of MCP deprecates logging, which its clients still use")]

use std::time::Duration;

use plane_graph::{
    Failure, Json,
    text::{shorten, suggest},
};
use rmcp::{
    RoleServer,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CreateTaskResult, InputRequiredResult,
        InputResponses, LoggingLevel, MetaObject,
    },
    service::RequestContext,
};
use serde_json::{Value, json};

use super::{
    attend::{self, Attendant, Attended},
    library::Use,
    runs, tasks, tools,
};
use crate::{
    api::Halt,
    callers::{Bookmark, Desk, Entry, Trail},
};

/// In the `_meta` of a request: the same key gives the same run.
const KEY: &str = "plane/key";
/// In the `_meta` of a request: how many seconds to wait for the run.
const WAIT: &str = "plane/wait";
/// In the `_meta` of a result.
const RUN: &str = "plane/run";
/// A client that has tasks is given one after this long.
const BEFORE_TASK: Duration = Duration::from_secs(2);

pub(super) struct Call<'a> {
    pub desk: &'a Desk,
    context: &'a RequestContext<RoleServer>,
    pub nodes: Vec<(String, &'a Entry)>,
    level: LoggingLevel,
    pub patience: Duration,
    /// Whether this is the repetition of a request that asked for input.
    pub is_resumed: bool,
    resumes: Option<Bookmark>,
    /// The person has put off a question, which is therefore not asked again.
    is_put_off: bool,
}

impl<'a> Call<'a> {
    pub fn new(
        desk: &'a Desk,
        context: &'a RequestContext<RoleServer>,
        nodes: Vec<(String, &'a Entry)>,
        level: LoggingLevel,
        usual_patience: Duration,
    ) -> Self {
        let asked = context.meta.get(WAIT).and_then(Value::as_f64).and_then(|it| Duration::try_from_secs_f64(it).ok());
        let patience = asked.unwrap_or(usual_patience);
        Self { desk, context, nodes, level, patience, is_resumed: false, resumes: None, is_put_off: false }
    }

    /// Takes in what a repeated request brings.
    pub async fn resume(&mut self, state: Option<String>, responses: Option<InputResponses>) -> Result<(), Failure> {
        let Some(state) = state else { return Ok(()) };
        let at: Bookmark = state.parse().map_err(|failure: Failure| failure.context("`requestState`"))?;
        self.desk.find_own(&at.run.to_string()).await?;
        let standing = self.desk.standing(at.run).await?;
        self.is_put_off = !attend::take_all(self.desk, &standing, responses.unwrap_or_default()).await?;
        (self.is_resumed, self.resumes) = (true, Some(at));
        Ok(())
    }

    /// The node that is the tool `name`.
    pub fn entry(&self, name: &str) -> Result<&'a Entry, Failure> {
        let tools = || self.nodes.iter().filter(|(_, entry)| Use::of(entry) == Use::Tool);
        tools().find(|(known, _)| known == name).map(|&(_, entry)| entry).ok_or_else(|| {
            let hint = suggest(name, tools().map(|(known, _)| known.as_str()));
            Failure::invalid(format!("there is no tool `{}`", shorten(name, 100))).hint(hint)
        })
    }

    pub async fn attend(&self, mut trail: Trail) -> Result<Attended, Failure> {
        match self.is_put_off {
            true => trail.halted().await.map(Attended::Halted),
            false => Attendant { desk: self.desk, context: self.context, level: self.level }.attend(trail).await,
        }
    }

    async fn run(&self, entry: &Entry, input: Value, patience: Duration) -> Result<Attended, Failure> {
        let trail = match self.resumes {
            Some(at) => self.desk.follow(at, Halt::AtPerson, Some(patience)),
            None => {
                let key =
                    self.context.meta.get(KEY).map(|key| key.as_str().map_or_else(|| key.to_string(), String::from));
                self.desk.begin(self.desk.prepare(entry, input, key.as_deref())?, Halt::AtPerson, Some(patience))
            }
        };
        self.attend(trail).await
    }

    pub async fn tool(&self, entry: &Entry, request: CallToolRequestParams) -> Result<CallToolResponse, Failure> {
        let has_tasks = self.context.client_capabilities().is_some_and(|it| it.supports_tasks());
        let patience = if has_tasks { self.patience.min(BEFORE_TASK) } else { self.patience };
        let standing = match self.run(entry, tools::input(entry, request.arguments)?, patience).await? {
            Attended::Halted(standing) => standing,
            Attended::Asks(asking) => return Ok(asking.into()),
        };
        let result = match &standing.result {
            Some(Ok(result)) => tools::result(entry, result)?,
            Some(Err(failure)) => tools::failed(&failure.clone().context(format_args!("run {}", standing.run))),
            None if has_tasks => return Ok(CreateTaskResult::new(tasks::task(&standing)).into()),
            // Anything but an error would have to fit the tool's output schema, and pass for its result.
            None => CallToolResult::error(vec![ContentBlock::text(runs::report(&standing)?.to_string())]),
        };
        Ok(result.with_meta(Some(MetaObject(tools::object(json!({ RUN: standing.run }))))).into())
    }

    /// The result of a prompt's or a resource's node, or else what the client is to be asked.
    pub async fn value(&self, entry: &Entry, input: Value) -> Result<Result<Json, InputRequiredResult>, Failure> {
        match self.run(entry, input, self.patience).await? {
            Attended::Asks(asking) => Ok(Err(asking)),
            Attended::Halted(standing) => {
                let unfinished = || Failure::error(format!("run {} has not ended", standing.run));
                standing.result.clone().ok_or_else(unfinished)?.map(Ok)
            }
        }
    }
}
