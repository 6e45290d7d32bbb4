//! The world outside plane: one module for each capability, which checks the grant and acts.
//!
//! Invariant: nothing here records or replays, and nothing leaves the host before the engine polls
//! a permit's action.

mod agents;
pub mod files;
mod http;
mod mail;
pub mod model;
mod programs;
mod run;
mod secrets;
pub mod tools;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use plane_graph::{
    Failure, RunId,
    effect::{Effect, EffectReply, Verdict},
    file::FileCall,
    grants::Grants,
    seam::{Acted, Attempt, Denial, Effects, NodeContext, Permit, World},
    usage::Meter,
};

use self::{
    files::{FileSession, Files, Overlay},
    http::{Client, HttpSession, SystemResolver},
    run::Runs,
};
pub use self::{
    http::{DEFAULT_CONCURRENCY, Direct, HostLimit, Proxy, Resolver, SharedGate, client_for, own, retry_after},
    mail::MailServer,
    programs::locate_program,
    run::{Stdin, Supplies},
    secrets::{SecretValue, basic_credentials},
};

/// Gives a node's configuration, as dotted keys with their values.
pub type Configure = Arc<dyn Fn(&NodeContext) -> Result<Vec<(String, String)>, Failure> + Send + Sync>;

pub struct Options {
    /// No guest can reach it. Cookies and tokens are kept in its `vault/`.
    pub home: PathBuf,
    /// More directories that no guest can reach.
    pub protected: Vec<PathBuf>,
    pub configure: Configure,
    pub host_limits: Vec<HostLimit>,
    /// For a run whose client supplied none.
    pub proxy: Proxy,
    /// For a run whose client supplied none.
    pub keys: Option<model::KeyVariables>,
    /// For a worker: a secret that comes from a variable is read from this process's own.
    pub reads_variables: bool,
    pub resolver: Arc<dyn Resolver>,
    /// DER certificates to trust beside the system's.
    pub extra_roots: Vec<Vec<u8>>,
}

impl Options {
    /// No configuration, the default limits, this process's proxy and the system's resolver.
    pub fn new(home: impl Into<PathBuf>) -> Self {
        Self {
            home: home.into(),
            protected: Vec::new(),
            configure: Arc::new(|_| Ok(Vec::new())),
            host_limits: Vec::new(),
            proxy: Proxy::from_env(),
            keys: None,
            reads_variables: false,
            resolver: Arc::new(SystemResolver),
            extra_roots: Vec::new(),
        }
    }
}

/// The real [`World`]. Each `run` below is one that a person started; its child runs go with it.
#[derive(Clone)]
pub struct Outside(Arc<Shared>);

struct Shared {
    home: PathBuf,
    files: Files,
    http: Arc<Client>,
    runs: Runs,
    models: model::Models,
    tools: tools::Pool,
    mail: parking_lot::Mutex<Option<Arc<MailServer>>>,
    configure: Configure,
}

impl Outside {
    pub fn new(options: Options) -> Self {
        let (http, runs) = (Arc::new(Client::new(&options)), Runs::new(&options.home, options.reads_variables));
        let Options { home, mut protected, configure, keys, .. } = options;
        let models = model::Models { catalog: Default::default(), variables: keys.map(Arc::new), client: http.clone() };
        protected.push(home.clone());
        let tools = tools::Pool::new(home.clone());
        Self(Arc::new(Shared {
            home,
            files: Files::new(protected),
            http,
            runs,
            models,
            tools,
            mail: Default::default(),
            configure,
        }))
    }

    /// Takes effect at once, for waiting requests too.
    pub fn set_host_limits(&self, limits: Vec<HostLimit>) {
        self.0.http.gates.set_limits(limits);
    }

    pub fn set_models(&self, catalog: model::Catalog) {
        *self.0.models.catalog.lock() = Arc::new(catalog);
    }

    pub fn set_mail_server(&self, server: Option<MailServer>) {
        *self.0.mail.lock() = server.map(Arc::new);
    }

    pub fn set_tool_servers(&self, servers: Vec<tools::ToolServer>) {
        self.0.tools.set_servers(servers);
    }

    /// Whether a server holds a call open while a person has its question. The call would end with this process.
    pub fn holds_calls(&self) -> bool {
        self.0.runs.any(|run| !run.interrupted.is_empty())
    }

    /// Has the limits that name a host hold for other processes' requests too. Only the first call counts.
    pub fn share_host_limits(&self, gate: SharedGate) {
        _ = self.0.http.gates.shared.set(gate);
    }

    /// Adds to what is held in memory for `run`. It comes before the run starts, resumes or retries.
    pub fn supply(&self, run: RunId, supplies: Supplies) {
        self.0.runs.supply(run, supplies);
    }

    pub fn attach_stdin(&self, run: RunId, stdin: Arc<dyn Stdin>) {
        *self.0.runs.get(run).stdin.lock() = Some(stdin);
    }

    /// Where the fork `run` keeps its changes to files.
    pub fn overlay(&self, run: RunId) -> Overlay {
        Overlay::new(&self.0.home, run)
    }

    /// The runs for which anything is held in memory.
    pub fn remembered(&self) -> Vec<RunId> {
        self.0.runs.ids()
    }

    /// Drops what is held in memory for a run that has ended.
    pub fn forget(&self, run: RunId) {
        self.0.runs.forget(run);
    }
}

#[async_trait]
impl World for Outside {
    fn enter(&self, node: NodeContext) -> Arc<dyn Effects> {
        let files = self.0.files.session().behind(node.in_fork.then(|| self.overlay(node.run)));
        Arc::new(Session { files, http: OnceLock::new(), interrupted: OnceLock::new(), shared: self.0.clone(), node })
    }

    fn check_exposure(&self, grants: &Grants) -> Result<(), Failure> {
        let mut secrets = Vec::from_iter(self.0.models.catalog.lock().secrets().cloned());
        secrets.extend(self.0.mail.lock().as_ref().and_then(|server| server.password().cloned()));
        Grants { files: grants.files.clone(), secrets, ..Grants::default() }.check_exposure()?;
        self.0.tools.check_exposure(grants)
    }

    async fn purge(&self, run: RunId) {
        self.forget(run);
        self.0.runs.vaults.remove(run).await;
        self.overlay(run).remove().await;
    }
}

struct Session {
    shared: Arc<Shared>,
    node: NodeContext,
    files: FileSession,
    http: OnceLock<Arc<HttpSession>>,
    /// The tool calls that wait for a person, once the node has used a tool. No other worker could finish them.
    interrupted: OnceLock<Arc<tools::Interrupted>>,
}

#[async_trait]
impl Effects for Session {
    async fn check(&self, attempt: Attempt<'_>) -> Result<Permit, Denial> {
        let run = || self.shared.runs.get(self.node.run);
        match attempt.effect {
            Effect::File(call) => self.files.check(call, &attempt).await,
            Effect::Http(call) => {
                let http = self.http.get_or_init(|| HttpSession::new(self.shared.http.clone(), run()));
                http.clone().check(call, &attempt).await
            }
            Effect::Model(_) => self.check_metered(attempt, Arc::new(Meter::new(None, |_| ()))).await,
            Effect::Stdin => {
                let (stdin, is_empty) = (run().stdin.lock().clone(), self.node.empty_stdin);
                Ok(traceless(async move {
                    let lost = || {
                        Failure::error("standard input is no longer connected to this run")
                            .hint("run the command again and stay attached, or have it read a granted file")
                    };
                    let read = match stdin {
                        Some(stdin) => stdin.read().await,
                        None if is_empty => Ok(bytes::Bytes::new()),
                        None => Err(lost()),
                    };
                    applied(read.map(|bytes| EffectReply::Stdin(bytes.into())))
                }))
            }
            Effect::Config => {
                let config = (self.shared.configure)(&self.node);
                Ok(traceless(async move { applied(config.map(EffectReply::Config)) }))
            }
            Effect::Program(call) => programs::check(call, &attempt, &self.files).await.map_err(Denial::Refused),
            Effect::Tool(call) => {
                self.interrupted.get_or_init(|| run().interrupted.clone());
                Box::pin(tools::check(&self.shared.tools, &run(), call, &attempt)).await
            }
            Effect::Agent(call) => agents::check(self.shared.http.clone(), run(), call, &attempt).await,
            Effect::Mail(mail) => {
                let server = self.shared.mail.lock().clone();
                mail::check(mail, &attempt, server, run()).await
            }
        }
    }

    async fn check_metered(&self, attempt: Attempt<'_>, meter: Arc<Meter>) -> Result<Permit, Denial> {
        let Effect::Model(call) = attempt.effect else { return self.check(attempt).await };
        self.shared.models.check(call, &attempt, &self.node, self.shared.runs.get(self.node.run), meter).await
    }

    fn holds_open(&self) -> bool {
        self.files.holds_open()
            || self.http.get().is_some_and(|http| http.holds_open())
            || self.interrupted.get().is_some_and(|calls| !calls.is_empty())
    }

    async fn has_changed(&self, call: &FileCall, grants: &Grants) -> bool {
        self.files.has_changed(call, grants).await
    }
}

fn applied(reply: Result<EffectReply, Failure>) -> Acted {
    reply.map_or_else(Acted::Failed, |reply| Acted::Replied(reply, Verdict::Applied))
}

/// Leave for something that nobody outside the host can notice, and so needs no commit.
fn traceless(action: impl Future<Output = Acted> + Send + 'static) -> Permit {
    Permit { intent: None, ask: false, digest_only: false, action: Box::pin(action) }
}
