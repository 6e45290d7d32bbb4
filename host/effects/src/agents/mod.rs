//! Remote agents that speak A2A 1.0.
//!
//! Invariant: every request is one that the agent grants allow, and goes through the same checks of
//! addresses and secrets as a node's own. A message is sent once; only looking at its task repeats.

mod card;
mod link;
mod task;

use std::{collections::HashMap, sync::Arc, time::Duration};

use a2a::{SendMessageConfiguration, SendMessageRequest, SendMessageResponse};
use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{
    Failure, FailureKind,
    agent::{AgentCall, AgentMessage, AgentReply, AgentTask},
    effect::{Class, EffectReply, Verdict},
    grants::{Grants, Service, ServiceGrant, Target},
    limits::Limit,
    seam::{Acted, Attempt, Denial, Intent, Permit},
    text::shorten,
};
use tokio::time::Instant;

use self::{
    card::{Endpoint, Method},
    link::{Fault, Link},
};
use crate::{
    http::{Client, HttpSession},
    run::Run,
};

/// What a run remembers of its agents. Losing it costs only time.
#[derive(Default)]
pub(crate) struct Acquaintances {
    /// By the agent's URL.
    endpoints: Mutex<HashMap<String, Arc<Endpoint>>>,
    /// Since when looking at a task has failed, by its agent's URL and its id.
    silent: Mutex<HashMap<(String, String), Instant>>,
}

pub(crate) async fn check(
    client: Arc<Client>,
    run: Arc<Run>,
    call: &AgentCall,
    attempt: &Attempt<'_>,
) -> Result<Permit, Denial> {
    let target = Target::new("POST", call.url().trim()).map_err(Denial::Refused)?;
    let asks = attempt.grants.agent_access(&target).map_err(Denial::Refused)?.ask;
    let net = attempt.grants.of_service(Service::Agent).map(ServiceGrant::as_net).collect::<Result<_, _>>();
    let secrets = attempt.grants.secrets.iter().filter(|secret| secret.scope.reaches(&target.origin)).cloned();
    let grants = Grants { net: net.map_err(Denial::Refused)?, secrets: secrets.collect(), ..Grants::default() };
    for secret in &grants.secrets {
        run.keyring.value(secret).await?;
    }
    let (class, ask) = match call {
        AgentCall::Card { .. } => (Class::Repeatable, asks),
        AgentCall::Send(message) if message.text.is_empty() && message.data.is_none() => {
            return Err(Denial::Refused(Failure::invalid("a message to an agent needs `text` or `data`")));
        }
        AgentCall::Send(_) => (Class::Once, asks),
        AgentCall::Await(_) => (Class::Repeatable, false),
        AgentCall::Cancel(_) => (Class::Idempotent, false),
    };
    // A message that a person has sent again keeps its id, by which the agent can know it.
    let message_id = match (&attempt.earlier, class) {
        (Some(earlier), Class::Once) => earlier.prior.clone(),
        (None, Class::Once) => a2a::new_message_id().into(),
        _ => Bytes::new(),
    };
    let is_repeated_write = attempt.earlier.is_some() && class != Class::Repeatable;
    let intent = Intent { class, disk_bytes: 0, prior: message_id.clone() };
    let http = HttpSession::new(client, run.clone());
    let link = Link { http, grants, limits: *attempt.limits, now: attempt.now, agent: target, is_approved: asks };
    let (agent, call) = (Agent { link, run }, call.clone());
    let action = async move {
        let done = match &call {
            AgentCall::Card { .. } => card::fetch(&agent.link).await.map(AgentReply::Card).map(Some),
            AgentCall::Send(message) => agent.send(message, &String::from_utf8_lossy(&message_id)).await.map(Some),
            AgentCall::Await(task) => agent.look_at(task).await,
            AgentCall::Cancel(task) => agent.cancel(task).await.map(Some),
        };
        let Fault { failure, verdict, .. } = match done {
            Ok(Some(reply)) => return Acted::Replied(EffectReply::Agent(reply), Verdict::Applied),
            Ok(None) => return Acted::NotYet,
            Err(fault) => fault,
        };
        let failure = failure.context(format_args!("the agent {}", shorten(call.url(), 200)));
        match verdict {
            None => Acted::Lost { why: failure.message.clone(), error: EffectReply::Failed(failure) },
            Some(_) if is_repeated_write => Acted::Replied(EffectReply::Failed(failure), Verdict::Unclear),
            Some(_) if failure.kind == FailureKind::Refused => Acted::Failed(failure),
            Some(verdict) => Acted::Replied(EffectReply::Failed(failure), verdict),
        }
    };
    Ok(Permit { intent: Some(intent), ask, digest_only: false, action: Box::pin(action) })
}

struct Agent {
    link: Link,
    run: Arc<Run>,
}

impl Agent {
    async fn endpoint(&self) -> Result<Arc<Endpoint>, Fault> {
        let (known, url) = (&self.run.agents.endpoints, self.link.agent.url.as_str());
        if let Some(endpoint) = known.lock().get(url) {
            return Ok(endpoint.clone());
        }
        let endpoint = Arc::new(Endpoint::of(&card::fetch(&self.link).await?, &self.link.agent)?);
        known.lock().insert(url.into(), endpoint.clone());
        Ok(endpoint)
    }

    async fn send(&self, message: &AgentMessage, id: &str) -> Result<AgentReply, Fault> {
        let endpoint = self.endpoint().await.map_err(Fault::before_sending)?;
        // Until the agent takes up an answer, its task goes on showing the question.
        let outdated = match &message.task {
            Some(task) => {
                let before = endpoint.call(&self.link, Method::Get(task)).await.map_err(Fault::before_sending)?;
                task::mark(&before)
            }
            None => None,
        };
        let configuration = SendMessageConfiguration {
            accepted_output_modes: None,
            task_push_notification_config: None,
            history_length: Some(0),
            return_immediately: Some(true),
        };
        let request = SendMessageRequest {
            message: task::message(message, id),
            configuration: Some(configuration),
            metadata: None,
            tenant: None,
        };
        match endpoint.call(&self.link, Method::Send(Box::new(request))).await? {
            SendMessageResponse::Message(reply) => Ok(task::direct_answer(&reply)),
            SendMessageResponse::Task(task) => Ok(task::outcome(&task, outdated)?.unwrap_or_else(|| {
                AgentReply::Working(Box::new(AgentTask { url: message.url.clone(), id: task.id, outdated }))
            })),
        }
    }

    /// None while the agent is at work, or has been out of reach for less than `effect-time`.
    async fn look_at(&self, task: &AgentTask) -> Result<Option<AgentReply>, Fault> {
        let seen = async { self.endpoint().await?.call(&self.link, Method::Get(&task.id)).await }.await;
        let (key, mut silent) = ((task.url.clone(), task.id.clone()), self.run.agents.silent.lock());
        let since = silent.remove(&key).unwrap_or_else(Instant::now);
        match seen {
            Ok(seen) => task::outcome(&seen, task.outdated),
            Err(fault) if !fault.may_pass => Err(fault),
            Err(_) if since.elapsed() < Duration::from_millis(self.link.limits.get(Limit::EffectTime)) => {
                silent.insert(key, since);
                Ok(None)
            }
            Err(fault) => {
                let hint = "`plane retry` waits for the same task again, and `--max-effect-time` waits longer";
                Err(Fault::new(fault.failure.hint(hint), Verdict::Unclear))
            }
        }
    }

    async fn cancel(&self, task: &AgentTask) -> Result<AgentReply, Fault> {
        let endpoint = self.endpoint().await.map_err(Fault::before_sending)?;
        endpoint.call(&self.link, Method::Cancel(&task.id)).await.map(|_: a2a::Task| AgentReply::Cancelled)
    }
}
