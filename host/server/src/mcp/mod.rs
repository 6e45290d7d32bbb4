//! The MCP server, for the versions with and without a handshake. `docs/mcp.md` is its manual.
//!
//! Invariant: it keeps nothing of a run, so any later connection can pick one up.

#![expect(deprecated, reason = "the newest version of MCP deprecates parts that its clients still use")]

mod attend;
mod call;
mod forms;
pub(crate) mod http;
mod library;
mod local;
mod runs;
mod tasks;
mod tools;

use std::{collections::BTreeMap, time::Duration};

use call::Call;
use library::Use;
pub use library::declared;
pub use local::LocalTool;
use parking_lot::Mutex;
use plane_graph::{Failure, FailureKind, text::shorten};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::*,
    service::{RequestContext, ServerInitializeError},
};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::callers::{Desk, Entry, explain};

/// Less than the minute after which many clients give up on a request.
pub const USUAL_PATIENCE: Duration = Duration::from_secs(50);
const MOST_SUBSCRIPTIONS: usize = 1000;

const INSTRUCTIONS: &str = "Each call of a workflow's tool is a recorded run, which goes on if the call ends first. \
    If a result says that its run has not ended, use follow_run, and do not call the tool again. \
    Approvals are a person's to give, outside this server.";

type Context = RequestContext<RoleServer>;
type Reply<T> = Result<T, ErrorData>;

/// One session, or one request in the version that has none.
struct Mcp {
    /// None over HTTP, where each request brings its own.
    desk: Option<Desk>,
    local: Vec<LocalTool>,
    patience: Duration,
    level: Mutex<LoggingLevel>,
    /// The URIs that the session has subscribed to, each with its plugin.
    subscribed: Mutex<BTreeMap<String, String>>,
}

/// Serves until standard input ends.
pub async fn serve_stdio(desk: Desk, local: Vec<LocalTool>, patience: Duration) -> Result<(), Failure> {
    let server = Mcp { desk: Some(desk), local, patience, ..Mcp::default() };
    match server.serve(rmcp::transport::stdio()).await {
        Ok(session) => session.waiting().await.map(drop).map_err(|error| Failure::error(error.to_string())),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Failure::error(format!("the client does not speak MCP: {error}"))),
    }
}

impl Default for Mcp {
    fn default() -> Self {
        let level = LoggingLevel::Info.into();
        Self { desk: None, local: Vec::new(), patience: USUAL_PATIENCE, level, subscribed: Mutex::default() }
    }
}

impl Mcp {
    fn desk<'a>(&'a self, context: &'a Context) -> Reply<&'a Desk> {
        let brought = || context.extensions.get::<::http::request::Parts>()?.extensions.get();
        self.desk.as_ref().or_else(brought).ok_or_else(|| ErrorData::invalid_request("the caller is unknown", None))
    }

    fn call<'a>(&'a self, context: &'a Context) -> Reply<Call<'a>> {
        let desk = self.desk(context)?;
        let taken = Vec::from_iter(runs::NAMES.into_iter().chain(self.local.iter().map(|it| &*it.tool.name)));
        let nodes = tools::named(&desk.entries, !desk.is_for_one, &taken);
        Ok(Call::new(desk, context, nodes, *self.level.lock(), self.patience))
    }

    /// What `pick` makes of the nodes that the caller may start.
    fn each<T>(
        &self,
        page: Option<PaginatedRequestParams>,
        context: &Context,
        pick: impl Fn(String, Use, &Entry) -> Option<T>,
    ) -> Reply<Vec<T>> {
        if page.and_then(|page| page.cursor).is_some_and(|cursor| !cursor.is_empty()) {
            return Err(ErrorData::invalid_params("`cursor`: a list has only one page, so leave it out", None));
        }
        let call = self.call(context)?;
        let startable = call.nodes.into_iter().filter(|_| call.desk.check_may_run().is_ok());
        Ok(startable.filter_map(|(name, entry)| pick(name, Use::of(entry), entry)).collect())
    }

    /// A tool that has run may have changed what its plugin's resources hold.
    async fn tell_subscribers(&self, plugin: &str, context: &Context) {
        let subscribed = self.subscribed.lock().clone();
        for (uri, _) in subscribed.into_iter().filter(|(_, of)| of == plugin) {
            // The result follows on the same connection, and meets any fault of it.
            let _ = context.peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await;
        }
    }
}

impl ServerHandler for Mcp {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_logging().enable_tasks();
        let capabilities = capabilities.enable_prompts().enable_completions().enable_resources();
        ServerConfig::new(capabilities.enable_resources_subscribe().build())
            .with_server_info(Implementation::new("plane", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    /// Only a session can subscribe.
    async fn discover(&self, _: Context) -> Reply<DiscoverResult> {
        let mut info = self.get_info();
        info.capabilities.resources = Some(ResourcesCapability::default());
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Reply<()> {
        *self.level.lock() = request.level;
        Ok(())
    }

    async fn list_tools(&self, page: Option<PaginatedRequestParams>, context: Context) -> Reply<ListToolsResult> {
        let mut all =
            self.each(page, &context, |name, used, entry| (used == Use::Tool).then(|| tools::tool(name, entry)))?;
        all.extend(runs::list(self.desk(&context)?.check_may_run().is_ok()));
        all.extend(self.local.iter().map(|local| local.tool.clone()));
        Ok(ListToolsResult::with_all_items(all))
    }

    async fn call_tool(&self, mut request: CallToolRequestParams, context: Context) -> Reply<CallToolResponse> {
        let (mut call, name) = (self.call(&context)?, request.name.clone());
        if let Err(failure) = call.resume(request.request_state.take(), request.input_responses.take()).await {
            return Ok(tools::failed(&failure).into());
        }
        let response = if runs::NAMES.contains(&&*name) {
            runs::call(&call, &name, request.arguments.unwrap_or_default().into()).await
        } else if let Some(local) = self.local.iter().find(|local| local.tool.name == name) {
            let told = (local.call)(request.arguments.unwrap_or_default().into()).await;
            told.map(|told| CallToolResult::structured(told).into())
        } else {
            let entry = call.entry(&name).map_err(refuse)?;
            let response = call.tool(entry, request).await;
            self.tell_subscribers(&entry.offer, &context).await;
            response
        };
        Ok(response.unwrap_or_else(|failure| tools::failed(&failure).into()))
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Reply<GetTaskResult> {
        tasks::detailed(self.desk(&context)?, &request.task_id).await.map(GetTaskResult::new).map_err(refuse)
    }

    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Reply<()> {
        let desk = self.desk(&context)?;
        let run = desk.find_own(&request.task_id).await.map_err(refuse)?.id;
        let standing = desk.standing(run).await.map_err(refuse)?;
        attend::take_all(desk, &standing, request.input_responses).await.map(drop).map_err(refuse)
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Reply<()> {
        let desk = self.desk(&context)?;
        desk.cancel(&desk.find(&request.task_id).await.map_err(refuse)?).await.map(drop).map_err(refuse)
    }

    async fn list_prompts(&self, page: Option<PaginatedRequestParams>, context: Context) -> Reply<ListPromptsResult> {
        let prompts =
            self.each(page, &context, |name, used, entry| (used == Use::Prompt).then(|| library::prompt(name, entry)));
        prompts.map(ListPromptsResult::with_all_items)
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, context: Context) -> Reply<GetPromptResponse> {
        let mut call = self.call(&context)?;
        let entry = find_prompt(&call, &request.name)?;
        call.resume(request.request_state, request.input_responses).await.map_err(refuse)?;
        let input = library::input(entry, request.arguments.unwrap_or_default());
        Ok(match call.value(entry, input).await.map_err(refuse)? {
            Ok(result) => library::messages(&result).map_err(refuse)?.into(),
            Err(asking) => asking.into(),
        })
    }

    async fn complete(&self, request: CompleteRequestParams, context: Context) -> Reply<CompleteResult> {
        let call = self.call(&context)?;
        let entry = match &request.r#ref {
            Reference::Prompt(prompt) => Some(find_prompt(&call, &prompt.name)?),
            Reference::Resource(it) => call.desk.entries.iter().find(|entry| Use::of(entry) == Use::Resource(&it.uri)),
            _ => None,
        };
        let choices = entry.map(|entry| library::choices(entry, &request.argument.name, &request.argument.value));
        let info = CompletionInfo::new(choices.unwrap_or_default());
        info.map(CompleteResult::new).map_err(|why| ErrorData::internal_error(why, None))
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Reply<ListResourcesResult> {
        let resources = self.each(page, &context, |name, used, entry| match used {
            Use::Resource(uri) => library::resource(name, uri, entry),
            _ => None,
        });
        resources.map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Reply<ListResourceTemplatesResult> {
        let templates = self.each(page, &context, |name, used, entry| match used {
            Use::Resource(uri) => library::template(name, uri, entry),
            _ => None,
        });
        templates.map(ListResourceTemplatesResult::with_all_items)
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, context: Context) -> Reply<ReadResourceResponse> {
        let mut call = self.call(&context)?;
        let (entry, parameters) = find_resource(call.desk, &request.uri)?;
        call.resume(request.request_state, request.input_responses).await.map_err(refuse)?;
        Ok(match call.value(entry, library::input(entry, parameters)).await.map_err(refuse)? {
            Ok(result) => library::contents(&request.uri, &result).map_err(refuse)?.into(),
            Err(asking) => asking.into(),
        })
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Reply<()> {
        let (entry, _) = find_resource(self.desk(&context)?, &request.uri)?;
        let mut subscribed = self.subscribed.lock();
        if subscribed.len() >= MOST_SUBSCRIPTIONS {
            return Err(ErrorData::invalid_request(
                format!("a session has at most {MOST_SUBSCRIPTIONS} subscriptions"),
                None,
            ));
        }
        subscribed.insert(request.uri, entry.offer.clone());
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Reply<()> {
        self.subscribed.lock().remove(&request.uri);
        Ok(())
    }
}

fn find_prompt<'a>(call: &Call<'a>, name: &str) -> Reply<&'a Entry> {
    let found = call.nodes.iter().find(|(known, entry)| known == name && Use::of(entry) == Use::Prompt);
    let missing = || ErrorData::invalid_params(format!("there is no prompt `{}`", shorten(name, 100)), None);
    found.map(|&(_, entry)| entry).ok_or_else(missing)
}

fn find_resource<'a>(desk: &'a Desk, uri: &str) -> Reply<(&'a Entry, JsonObject)> {
    let found = desk.entries.iter().find_map(|entry| match Use::of(entry) {
        Use::Resource(template) => Some((entry, library::parameters(template, uri)?)),
        _ => None,
    });
    found.ok_or_else(|| ErrorData::resource_not_found(format!("there is no resource `{}`", shorten(uri, 200)), None))
}

fn refuse(failure: Failure) -> ErrorData {
    match failure.kind {
        FailureKind::Invalid | FailureKind::Missing => ErrorData::invalid_params(explain(&failure), None),
        FailureKind::Refused => ErrorData::invalid_request(explain(&failure), None),
        _ => ErrorData::internal_error(explain(&failure), None),
    }
}

fn typed_tool<Input: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
    let settings = SchemaSettings::draft2020_12().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<Input>();
    schema.remove("title");
    Tool::new(name, description, tools::object(schema.into()))
}

fn arguments<T: DeserializeOwned>(given: Value) -> Result<T, Failure> {
    serde_path_to_error::deserialize(given).map_err(|error| Failure::invalid(error.to_string()))
}

fn to_json(value: impl Serialize) -> Result<Value, Failure> {
    serde_json::to_value(value).map_err(|error| Failure::error(error.to_string()))
}
