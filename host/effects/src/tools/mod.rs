//! The tools of MCP servers.
//!
//! Invariant: nothing that a node wrote reaches a server before the permit's action is polled. To
//! learn a tool's class, `check` does start its server and list its tools.

mod connection;
mod desk;
mod exchange;
mod fault;
mod health;
mod login;
mod pool;
mod questions;
mod server;
mod stdio;
mod tokens;
mod veil;

use std::{path::Path, sync::Arc, time::Duration};

use plane_graph::{
    Failure, FailureKind,
    effect::{Class, EffectReply, Verdict},
    grants::{Grants, SecretSource, Service},
    limits::Limit,
    seam::{Acted, Attempt, Denial, Intent, Permit},
    text::{shell_word, shorten, suggest},
    tool::{Tool, ToolAnswers, ToolCall, ToolReply},
};
use rmcp::transport::auth::WWWAuthenticateParams;
use serde_json::Value;

use self::{
    connection::{Catalogue, Connection},
    exchange::Exchange,
    fault::{Fault, Kind},
    pool::{START_TIME, Served},
    tokens::Login,
};
pub(crate) use self::{exchange::Interrupted, pool::Pool};
pub use self::{
    login::PendingLogin,
    server::{Address, OAuth, Template, ToolServer},
    tokens::LoginStatus,
};
use crate::{SecretValue, run::Run, secrets::source, traceless};

/// Why a call has no permit.
enum Unmet {
    Denied(Denial),
    /// The server's doing, which a fork gets again.
    Failed(Failure),
}

impl From<Failure> for Unmet {
    fn from(failure: Failure) -> Self {
        Self::Denied(Denial::Refused(failure))
    }
}

pub(crate) async fn check(pool: &Pool, run: &Run, call: &ToolCall, attempt: &Attempt<'_>) -> Result<Permit, Denial> {
    let checker = Checker { pool, run, attempt };
    let checked = match call {
        ToolCall::List { server } => checker.list(server.as_deref()).await,
        ToolCall::Use { tool, arguments } => checker.permit(tool, arguments, None).await,
        ToolCall::Answer(answers) => checker.permit(&answers.tool, &answers.arguments, Some(answers.clone())).await,
        &ToolCall::Withdraw(id) => {
            let interrupted = run.interrupted.clone();
            Ok(traceless(async move {
                interrupted.withdraw(id);
                Acted::Replied(EffectReply::Tool(ToolReply::Withdrawn), Verdict::Applied)
            }))
        }
    };
    checked.or_else(|unmet| match unmet {
        Unmet::Denied(denial) => Err(denial),
        Unmet::Failed(failure) => {
            let verdict = checker.unapplied();
            Ok(traceless(async move { Acted::Replied(EffectReply::Failed(failure), verdict) }))
        }
    })
}

struct Checker<'a> {
    pool: &'a Pool,
    run: &'a Run,
    attempt: &'a Attempt<'a>,
}

impl Checker<'_> {
    async fn list(&self, server: Option<&str>) -> Result<Permit, Unmet> {
        let grants = self.attempt.grants;
        let names = match server {
            Some(name) if reaches(grants, name) => vec![name.into()],
            Some(name) => {
                let name = shorten(name, 200);
                let flag = format!("--allow-tool {}", shell_word(&name));
                return Err(Failure::refused(format!("may not use the tools of `{name}`"), flag).into());
            }
            None => {
                let named = grants.of_service(Service::Tool).map(|grant| server_of(&grant.name).to_owned());
                // A grant that names no server is a mistake, which an empty list would hide.
                let all = named.filter(|name| name != "*").chain(self.pool.names());
                Vec::from_iter(std::collections::BTreeSet::from_iter(all.filter(|name| reaches(grants, name))))
            }
        };
        let connected = futures::future::try_join_all(names.iter().map(|name| self.connect(name, None))).await?;
        let tools = connected.iter().flat_map(|(_, _, tools)| granted(tools, grants)).cloned().collect();
        Ok(traceless(async move { Acted::Replied(EffectReply::Tool(ToolReply::Listed(tools)), Verdict::Applied) }))
    }

    async fn permit(&self, name: &str, arguments: &Value, answers: Option<Box<ToolAnswers>>) -> Result<Permit, Unmet> {
        let grants = self.attempt.grants;
        let (server, tool) = name.split_once('/').ok_or_else(|| {
            Failure::invalid(format!("`{}` names no tool", shorten(name, 200))).hint("write `SERVER/TOOL`")
        })?;
        let grant = grants.service_access(Service::Tool, name)?;
        let arguments = match arguments {
            Value::Object(fields) => fields.clone(),
            Value::Null => serde_json::Map::new(),
            _ => return Err(Failure::invalid("a tool's arguments are a JSON object").into()),
        };
        let (served, connection, tools) = self.connect(server, Some(tool)).await?;
        let listed = tools.get(tool).ok_or_else(|| {
            let hint = suggest(name, granted(&tools, grants).map(|tool| tool.name.as_str()));
            Unmet::Failed(Failure::invalid(format!("there is no tool `{}`", shorten(name, 200))).hint(hint))
        })?;
        let class = grant.class.unwrap_or(if listed.read_only { Class::Repeatable } else { Class::Once });
        // A second attempt of any other class is made only when a person has said so.
        let may_start_again = class != Class::Once || self.attempt.earlier.is_some();
        // The approval of a call covers the answers to its questions, which are a person's own.
        let ask = grant.ask && answers.is_none();
        let unapplied = if class == Class::Repeatable { Verdict::NotApplied } else { self.unapplied() };
        let turn = connection.turn(tool).await;
        let (exchange, limit_ms) = (
            Exchange { connection, interrupted: self.run.interrupted.clone(), tool: tool.into(), arguments },
            self.attempt.limits.get(Limit::EffectTime),
        );
        let action = async move {
            let _turn = turn;
            let talk = async {
                match &answers {
                    None => exchange.start().await,
                    Some(answers) => Box::pin(exchange.resume(answers, may_start_again)).await,
                }
            };
            let late = || Fault::new(Kind::TimedOut, format!("no reply within {}", Limit::EffectTime.show(limit_ms)));
            let fault = match tokio::time::timeout(Duration::from_millis(limit_ms), talk).await {
                Ok(Ok(reply)) => return Acted::Replied(EffectReply::Tool(reply), Verdict::Applied),
                Ok(Err(fault)) => fault,
                Err(_) => late(),
            };
            exchange.connection.doubt();
            let failure = served.server.explain(&fault);
            let verdict = match fault.kind {
                Kind::NotApplied | Kind::Invalid | Kind::Unauthorized(_) => unapplied,
                Kind::Unclear => Verdict::Unclear,
                // Asking again would multiply the time that the limit allows.
                Kind::TimedOut if class == Class::Repeatable => Verdict::Unclear,
                Kind::TimedOut | Kind::Lost => {
                    return Acted::Lost { why: failure.message.clone(), error: EffectReply::Failed(failure) };
                }
            };
            Acted::Replied(EffectReply::Failed(failure), verdict)
        };
        let intent = Intent { class, disk_bytes: 0, prior: bytes::Bytes::new() };
        Ok(Permit { intent: Some(intent), ask, digest_only: false, action: Box::pin(action) })
    }

    /// Whatever becomes of this attempt, an earlier one may have been applied.
    fn unapplied(&self) -> Verdict {
        if self.attempt.earlier.is_some() { Verdict::Unclear } else { Verdict::NotApplied }
    }

    async fn connect(
        &self,
        name: &str,
        tool: Option<&str>,
    ) -> Result<(Arc<Served>, Arc<Connection>, Arc<Catalogue>), Unmet> {
        let served = self.pool.server(name).ok_or_else(|| {
            let name = shorten(name, 200);
            Failure::new(FailureKind::Invalid, format!("there is no MCP server `{name}`"))
                .hint(format!("add `[tools.{name}]` to config.toml; `plane tools` lists the servers"))
        })?;
        let (server, mut secrets) = (&served.server, Vec::new());
        for secret in server.secrets() {
            let value = self.run.keyring.value(secret).await.or_else(|missing| match secret.source {
                // A runtime in the foreground has the operator's variables.
                SecretSource::Variable => source::resolve_for_user(secret).map_err(|_| missing),
                _ => Err(missing),
            });
            secrets.push(value.map_err(Unmet::Denied)?);
        }
        let login = Login::of(&self.pool.home, server).map_err(Unmet::Failed)?;
        let patience = Duration::from_millis(self.attempt.limits.get(Limit::EffectTime));
        let fault = match served.connect(secrets, login, tool, patience).await {
            Ok((connection, tools)) => return Ok((served, connection, tools)),
            Err(fault) => fault,
        };
        let failure = server.explain(&fault);
        if matches!(fault.kind, Kind::Unauthorized(_)) {
            server.secrets().for_each(|secret| self.run.keyring.distrust(secret));
            if server.login_address().is_some() && server.secrets().next().is_none() {
                let why = format!("{}; {}", fault.why, failure.hint.unwrap_or_default());
                return Err(Unmet::Denied(Denial::NeedsSecret { name: format!("a login to `{name}`"), why }));
            }
        }
        Err(Unmet::Failed(failure))
    }
}

fn server_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(server, _)| server)
}

/// Whether any of the server's tools is granted.
fn reaches(grants: &Grants, server: &str) -> bool {
    grants.of_service(Service::Tool).any(|grant| grant.name == "*" || server_of(&grant.name) == server)
}

fn granted<'a>(tools: &'a Catalogue, grants: &'a Grants) -> impl Iterator<Item = &'a Tool> {
    tools.values().filter(|tool| grants.service_access(Service::Tool, &tool.name).is_ok())
}

impl ToolServer {
    pub fn is_granted(&self, grants: &Grants) -> bool {
        reaches(grants, &self.name)
    }

    /// All its tools, for the operator, whose variables and terminal this process has.
    pub async fn list(&self, home: &Path) -> Result<Vec<Tool>, Failure> {
        let (served, login) = (Served::new(self.clone()), Login::of(home, self)?);
        let connected = served.connect(self.secrets_for_user()?, login, None, START_TIME).await;
        let (_, tools) = connected.map_err(|fault| match self.explain(&fault) {
            failure if matches!(fault.kind, Kind::Unauthorized(_)) => failure,
            failure => failure.hint(format!("check `[tools.{}]` in config.toml", self.name)),
        })?;
        Ok(tools.values().cloned().collect())
    }

    fn secrets_for_user(&self) -> Result<Vec<SecretValue>, Failure> {
        self.secrets().map(source::resolve_for_user).collect()
    }

    fn explain(&self, fault: &Fault) -> Failure {
        let (failure, name) = (fault.failure(&self.name), &self.name);
        match (&fault.kind, self.login_address()) {
            (Kind::Unauthorized(challenge), Some((url, _))) => {
                let params = WWWAuthenticateParams::parse(challenge, url);
                let scope = params.scope.as_ref().map(|scope| format!(" --scope {}", shell_word(&shorten(scope, 200))));
                failure.hint(format!("log in with `plane auth login {name}{}`", scope.unwrap_or_default()))
            }
            (Kind::Unauthorized(_), None) => failure.hint(format!("check the `headers` of `[tools.{name}]`")),
            _ => failure,
        }
    }
}
