//! One session with a server, which any number of calls share.
//!
//! Invariant: all that the server says passes its veil before it leaves this module.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use plane_graph::tool::Tool;
use reqwest::{StatusCode, redirect::Policy};
use rmcp::{
    ErrorData, RoleClient, Service, ServiceError,
    model::{
        CallToolRequestParams, ClientConfig, ClientRequest, ClientResult, CustomResult, Implementation,
        PaginatedRequestParams, ProtocolVersion, Request, RequestOptionalParam, ServerNotification, ServerRequest,
        ServerResult,
    },
    service::{
        ClientLifecycleMode, ClientServiceExt, InboundStreamOrigin, NotificationContext, PeerRequestOptions,
        RequestContext, RequestHandle, RunningService,
    },
    transport::{
        StreamableHttpClientTransport, Transport, auth::AuthClient, common::client_side_sse::ExponentialBackoff,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedMutexGuard, oneshot},
    time::Instant,
};
use url::Url;

use super::{
    Address, ToolServer,
    desk::{Desk, Elicitation},
    fault::{Fault, Kind},
    health::{Health, LARGEST_MESSAGE, Sieve},
    stdio::Program,
    tokens::Login,
    veil::Veil,
};
use crate::SecretValue;

/// A server that holds no session has no way to say that its tools have changed.
const CATALOGUE_LASTS: Duration = Duration::from_secs(30);
/// Some services hand out a URL with a key in its query.
const SHORTEST_KEY: usize = 16;
/// A tool that works for this long without a question is taken to ask none.
const LONGEST_TRIAL: Duration = Duration::from_secs(5);
const MOST_PAGES: usize = 1000;
const MOST_REQUESTS_AT_ONCE: usize = 256;

/// A server's tools by their own names.
pub(super) type Catalogue = BTreeMap<String, Tool>;

pub(super) struct Connection {
    pub name: String,
    is_program: bool,
    service: RunningService<RoleClient, Handler>,
    health: Arc<Health>,
    veil: Arc<Veil>,
    catalogue: Mutex<Option<(Instant, Arc<Catalogue>)>>,
    turns: Arc<tokio::sync::Mutex<()>>,
}

impl Connection {
    /// `secrets` are the values of the server's own.
    pub async fn open(server: &ToolServer, secrets: &[SecretValue], login: Option<&Login>) -> Result<Self, Fault> {
        let veil = Arc::new(Veil::default());
        server.secrets().zip(secrets).for_each(|(secret, value)| veil.hide(value.text(), secret.placeholder()));
        if let Address::Url(url, _) = &server.address {
            let keys = url.query_pairs().filter(|(_, value)| value.len() >= SHORTEST_KEY);
            keys.for_each(|(_, key)| veil.hide(&key, "plane-secret-url-placeholder".into()));
        }
        let mut values = secrets.iter();
        let settings = Vec::from_iter(server.settings.iter().map(|(name, it)| (name.clone(), it.fill(&mut values))));
        let opening = Opening { server, settings, login, veil };
        if !server.needs_handshake {
            let preferred_versions = vec![ProtocolVersion::LATEST];
            match opening.try_with(ClientLifecycleMode::Auto { preferred_versions, legacy_version: None }).await {
                // An older server may die of being asked for its versions, or answer with nonsense.
                Err(Fault { kind: Kind::Lost | Kind::Unclear, .. }) => {}
                opened => return opened,
            }
        }
        opening.try_with(ClientLifecycleMode::Initialize).await
    }

    pub fn is_usable(&self) -> bool {
        self.health.ended().is_none() && !self.service.is_transport_closed()
    }

    /// The tools, if they were listed lately.
    pub fn known_tools(&self) -> Option<Arc<Catalogue>> {
        let is_fresh = |since: Instant| {
            // A program may serve one request at a time, and must not be taken for dead while it works.
            let is_busy = || self.is_program && self.desk().lock().has_calls();
            (since.elapsed() < CATALOGUE_LASTS || is_busy())
                && !self.health.is_outdated.load(Ordering::Relaxed)
                && self.is_usable()
        };
        self.catalogue.lock().clone().filter(|&(since, _)| is_fresh(since)).map(|(_, tools)| tools)
    }

    /// Has the next call list the tools first, which shows whether the server still works.
    pub fn doubt(&self) {
        self.health.is_outdated.store(true, Ordering::Relaxed);
    }

    pub async fn list_tools(&self) -> Result<Arc<Catalogue>, Fault> {
        *self.catalogue.lock() = None;
        self.health.is_outdated.store(false, Ordering::Relaxed);
        let (mut tools, mut params, mut bytes) = (Catalogue::new(), PaginatedRequestParams::default(), 0);
        // Older servers end a list with an empty cursor, which is now a cursor like any other.
        let is_current = self.is_current();
        for _ in 0..MOST_PAGES {
            let request = ClientRequest::ListToolsRequest(RequestOptionalParam::with_param(params.clone()));
            let page = self.read(self.service.send_request(request).await)?;
            let listed = page["tools"].as_array().ok_or_else(|| Fault::new(Kind::Unclear, "it lists no tools"))?;
            tools.extend(listed.iter().filter_map(|tool| self.tool(tool)));
            bytes += page.to_string().len();
            params.cursor =
                page["nextCursor"].as_str().filter(|cursor| is_current || !cursor.is_empty()).map(String::from);
            if bytes > LARGEST_MESSAGE {
                break;
            } else if params.cursor.is_none() {
                return Ok(self.catalogue.lock().insert((Instant::now(), tools.into())).1.clone());
            }
        }
        let most = format!("{MOST_PAGES} pages and {} MiB", LARGEST_MESSAGE >> 20);
        Err(Fault::new(Kind::Unclear, format!("its list of tools does not end within {most}")))
    }

    fn tool(&self, listed: &Value) -> Option<(String, Tool)> {
        let name = listed["name"].as_str()?;
        let tool = Tool {
            name: format!("{}/{name}", self.name),
            description: listed["description"].as_str().unwrap_or_default().into(),
            input_schema: listed.get("inputSchema").cloned().unwrap_or_else(|| json!({ "type": "object" })),
            output_schema: listed.get("outputSchema").filter(|schema| !schema.is_null()).cloned(),
            read_only: listed["annotations"]["readOnlyHint"] == true,
        };
        Some((name.into(), tool))
    }

    /// Calls of the tools that ask without saying for which call go one at a time, up to their questions.
    /// So does the first call of an older program's tool, which shows whether it is one of them.
    pub async fn turn(&self, tool: &str) -> Option<OwnedMutexGuard<()>> {
        let (asks, take) = (|| self.desk().lock().asks_namelessly(tool), || self.turns.clone().lock_owned());
        if asks().is_none() && self.is_program && !self.is_current() {
            if let Ok(turn) = tokio::time::timeout(LONGEST_TRIAL, take()).await {
                return (asks() != Some(false)).then_some(turn);
            }
            self.desk().lock().note_tried(tool.into());
        }
        if asks() == Some(true) { Some(take().await) } else { None }
    }

    fn is_current(&self) -> bool {
        self.service.peer_info().is_some_and(|it| it.protocol_version == ProtocolVersion::LATEST)
    }

    pub async fn call(self: &Arc<Self>, params: CallToolRequestParams) -> Result<Call, Fault> {
        let unsent = || Fault::new(Kind::NotApplied, self.health.ended().unwrap_or("the connection has ended"));
        if !self.is_usable() {
            return Err(unsent());
        }
        let (seat, question) = self.desk().lock().enter(&params.name);
        let mut call = Call { connection: self.clone(), seat, question, handle: None };
        let request = ClientRequest::CallToolRequest(Request::new(params));
        let sent = self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let id = call.handle.insert(sent.map_err(|_| unsent())?).id.clone();
        self.desk().lock().name(seat, id);
        Ok(call)
    }

    fn desk(&self) -> &Mutex<Desk> {
        &self.service.service().0
    }

    fn read(&self, reply: Result<ServerResult, ServiceError>) -> Result<Value, Fault> {
        let result = reply.map_err(|error| explained(error.into(), &self.health, &self.veil))?;
        self.health.make_progress();
        Ok(self.veil.json(json!(result)))
    }
}

fn explained(fault: Fault, health: &Health, veil: &Veil) -> Fault {
    match health.ended() {
        Some(why) if fault.kind == Kind::Lost => Fault::new(Kind::Lost, why),
        _ => fault.veiled(veil),
    }
}

struct Opening<'a> {
    server: &'a ToolServer,
    settings: Vec<(String, String)>,
    login: Option<&'a Login>,
    veil: Arc<Veil>,
}

impl Opening<'_> {
    async fn try_with(&self, mode: ClientLifecycleMode) -> Result<Connection, Fault> {
        let (health, veil) = (Arc::<Health>::default(), self.veil.clone());
        let service = self.connect(mode, &health).await.map_err(|fault| explained(fault, &health, &veil))?;
        let is_program = matches!(self.server.address, Address::Program { .. });
        Ok(Connection {
            name: self.server.name.clone(),
            is_program,
            service,
            health,
            veil,
            catalogue: Mutex::default(),
            turns: Arc::default(),
        })
    }

    async fn connect(
        &self,
        mode: ClientLifecycleMode,
        health: &Arc<Health>,
    ) -> Result<RunningService<RoleClient, Handler>, Fault> {
        let url = match &self.server.address {
            Address::Url(url, _) => url,
            Address::Program { command, args, directory } => {
                let started =
                    Program::start((command, args, directory), &self.settings, health.clone(), self.veil.clone());
                let program = started.map_err(|error| {
                    let why = format!("cannot start {} in {}: {error}", command.display(), directory.display());
                    Fault::new(Kind::NotApplied, why)
                })?;
                return greet(program, mode, health).await;
            }
        };
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        for (name, value) in &self.settings {
            let unusable = || Fault::new(Kind::NotApplied, format!("`{name}` cannot be sent as a header"));
            config.custom_headers.insert(name.parse().map_err(|_| unusable())?, value.parse().map_err(|_| unusable())?);
        }
        let mut reconnecting = ExponentialBackoff::default();
        reconnecting.max_times = Some(3);
        config.retry_config = Arc::new(reconnecting);
        config.max_concurrent_requests = MOST_REQUESTS_AT_ONCE;
        (config.max_sse_event_size, config.max_json_response_size) = (LARGEST_MESSAGE, LARGEST_MESSAGE);
        let client = http_client(url)?;
        match self.login {
            Some(login) => {
                let client = AuthClient::new(client, login.manager(self.veil.clone()).await?);
                greet(StreamableHttpClientTransport::with_client(client, config), mode, health).await
            }
            None => greet(StreamableHttpClientTransport::with_client(client, config), mode, health).await,
        }
    }
}

async fn greet(
    transport: impl Transport<RoleClient> + 'static,
    mode: ClientLifecycleMode,
    health: &Arc<Health>,
) -> Result<RunningService<RoleClient, Handler>, Fault> {
    Ok(Box::pin(Handler::default().serve_with_lifecycle(Sieve(transport, health.clone()), mode)).await?)
}

/// It follows a redirect only within the origin of `url`, so that credentials stay there.
pub(super) fn http_client(url: &Url) -> Result<reqwest::Client, Fault> {
    const MOST_REDIRECTS: usize = 3;
    let origin = url.origin();
    let builder = crate::client_for(url).redirect(Policy::custom(move |next| {
        let keeps_body = matches!(next.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let follows = keeps_body && next.url().origin() == origin && next.previous().len() <= MOST_REDIRECTS;
        if follows { next.follow() } else { next.stop() }
    }));
    let builder =
        crate::own::keep_away(builder, url).map_err(|refusal| Fault::new(Kind::NotApplied, refusal.message))?;
    builder.build().map_err(|error| Fault::new(Kind::NotApplied, crate::http::explain(&error)))
}

/// A call under way. Dropping it tells the server to stop.
pub(super) struct Call {
    pub connection: Arc<Connection>,
    seat: u64,
    question: oneshot::Receiver<Elicitation>,
    handle: Option<RequestHandle<RoleClient>>,
}

pub(super) enum Heard {
    Result(Value),
    Question(Elicitation),
}

impl Call {
    /// After a question, [`Self::answer`] must come first.
    pub async fn hear(&mut self) -> Result<Heard, Fault> {
        let handle = self.handle.as_mut().ok_or(ServiceError::TransportClosed)?;
        let reply = tokio::select! {
            biased;
            reply = &mut handle.rx => reply.unwrap_or(Err(ServiceError::TransportClosed)),
            Ok(Elicitation { params, answer }) = &mut self.question => {
                return Ok(Heard::Question(Elicitation { params: self.connection.veil.json(params), answer }));
            }
        };
        self.handle = None;
        self.connection.read(reply).map(Heard::Result)
    }

    pub fn answer(&mut self, question: Elicitation, response: Value) {
        self.question = self.connection.desk().lock().listen(self.seat);
        // A server that has stopped waiting says so in its result.
        _ = question.answer.send(Some(response));
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.connection.desk().lock().leave(self.seat, self.handle.is_some());
        if let Some((handle, tasks)) = self.handle.take().zip(tokio::runtime::Handle::try_current().ok()) {
            tasks.spawn(handle.cancel(None));
        }
    }
}

/// Answers what a server asks of plane.
#[derive(Default)]
struct Handler(Mutex<Desk>);

impl Service<RoleClient> for Handler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let mut request = json!(request);
        match request["method"].as_str() {
            Some("ping") => return Ok(ClientResult::empty(())),
            Some("elicitation/create") => {}
            _ => return Err(ErrorData::new(rmcp::model::ErrorCode::METHOD_NOT_FOUND, "plane does not offer it", None)),
        }
        let origin = match context.extensions.get::<InboundStreamOrigin>() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id.clone()),
            _ => None,
        };
        let (answer, answered) = oneshot::channel();
        self.0.lock().receive(Elicitation { params: request["params"].take(), answer }, origin);
        match context.ct.run_until_cancelled(answered).await {
            Some(Ok(Some(response))) => Ok(ClientResult::CustomResult(CustomResult(response))),
            Some(Ok(None)) => Err(ErrorData::internal_error("plane cannot tell which call asked; call again", None)),
            _ => Ok(ClientResult::CustomResult(CustomResult(json!({ "action": "cancel" })))),
        }
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let capabilities = serde_json::from_value(json!({ "elicitation": { "form": {}, "url": {} } }));
        let plane = Implementation::new("plane", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(capabilities.unwrap_or_default(), plane);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }
}
