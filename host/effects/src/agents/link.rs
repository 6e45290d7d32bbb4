//! Sends JSON to an agent, with the secrets that are bound to it, by the path that a node's requests take.

use std::sync::Arc;

use plane_graph::{
    Failure, FailureKind, Time,
    effect::{Effect, EffectReply, Verdict},
    grants::{Grants, Slot, Target},
    http::{EFFECT_HEADER, HttpCall, HttpReply, HttpRequest, Timeouts},
    limits::{Limit, Limits},
    seam::{Acted, Attempt, Denial},
    text::{shell_word, shorten},
};
use serde_json::Value;
use url::Url;

use crate::http::HttpSession;

pub(super) struct Fault {
    pub failure: Failure,
    /// None if something was sent and no reply came.
    pub verdict: Option<Verdict>,
    /// The agent is out of reach or busy, and may not be for long.
    pub may_pass: bool,
}

impl Fault {
    pub fn new(failure: Failure, verdict: Verdict) -> Self {
        Self { failure, verdict: Some(verdict), may_pass: false }
    }

    /// For a request that only prepares the one that counts.
    pub fn before_sending(self) -> Self {
        Self { verdict: Some(Verdict::NotApplied), ..self }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::new(failure, Verdict::NotApplied)
    }
}

pub(super) struct Link {
    pub http: Arc<HttpSession>,
    /// The node's agents as network grants, and the secrets for this one.
    pub grants: Grants,
    pub limits: Limits,
    pub now: Time,
    /// The URL that the node named.
    pub agent: Target,
    /// A person is asked about what is sent to that URL.
    pub is_approved: bool,
}

pub(super) struct Received {
    pub status: u16,
    pub body: Vec<u8>,
    verdict: Verdict,
}

impl Link {
    /// `key_header` is where the card wants a key, if not in `Authorization`.
    pub async fn request(
        &self,
        method: &str,
        mut url: Url,
        body: Option<&Value>,
        key_header: Option<&str>,
    ) -> Result<Received, Fault> {
        let target = Target::new(method, url.as_str())?;
        let mut headers = vec![
            (a2a::SVC_PARAM_VERSION.to_ascii_lowercase(), a2a::VERSION.to_owned()),
            ("accept".into(), "application/json".into()),
        ];
        headers.extend(body.map(|_| ("content-type".into(), "application/json".into())));
        // Whatever the class of the call, no request here is sent again behind its back.
        headers.push((EFFECT_HEADER.into(), "once".into()));
        for secret in self.grants.secrets.iter().filter(|secret| secret.scope.holds(&target)) {
            let name = match &secret.slot {
                Slot::Query(name) => {
                    url.query_pairs_mut().append_pair(name, &secret.placeholder());
                    continue;
                }
                Slot::Path => continue,
                Slot::Header(name) => name,
                Slot::CredentialHeaders => key_header.unwrap_or("authorization"),
            };
            let scheme = if name == "authorization" { "Bearer " } else { "" };
            headers.retain(|(known, _)| known != name);
            headers.push((name.into(), format!("{scheme}{}", secret.placeholder())));
        }
        let request = HttpRequest {
            method: method.into(),
            url: url.into(),
            headers: headers.into_iter().map(|(name, value)| (name, value.into())).collect(),
            body: body.map(Value::to_string).unwrap_or_default().into(),
            timeouts: Timeouts::default(),
        };
        let limit_ms = self.limits.get(Limit::EffectTime);
        let received = tokio::time::timeout(std::time::Duration::from_millis(limit_ms), self.receive(request)).await;
        received.unwrap_or_else(|_| {
            Err(lost(Failure { kind: FailureKind::Timeout, ..Limit::EffectTime.exceeded(limit_ms) }))
        })
    }

    async fn receive(&self, request: HttpRequest) -> Result<Received, Fault> {
        let cut_off = || lost(Failure::error("its reply was cut off"));
        let (HttpReply::Response(response), verdict) = self.perform(HttpCall::Send(request)).await? else {
            return Err(cut_off());
        };
        let (mut body, mut rest) = (response.body.to_vec(), response.rest);
        while let Some(id) = rest {
            self.limits.check(Limit::Value, body.len() as u64).map_err(|it| Fault::new(it, Verdict::Unclear))?;
            let read = self.perform(HttpCall::Read(id)).await.map_err(|fault| lost(fault.failure))?;
            let (HttpReply::Chunk(chunk, more), _) = read else { return Err(cut_off()) };
            body.extend_from_slice(&chunk);
            rest = more;
        }
        Ok(Received { status: response.status, body, verdict })
    }

    async fn perform(&self, call: HttpCall) -> Result<(HttpReply, Verdict), Fault> {
        let effect = Effect::Http(call.clone());
        let attempt =
            Attempt { effect: &effect, grants: &self.grants, limits: &self.limits, now: self.now, earlier: None };
        let permit = self.http.clone().check(&call, &attempt).await.map_err(|denial| match denial {
            Denial::Refused(failure) => as_agent_refusal(failure),
            Denial::NeedsSecret { name, why } => Failure::error(format!("{name}: {why}")),
        })?;
        match permit.action.await {
            // The head of the reply had come, so the agent has the message.
            Acted::Replied(EffectReply::Http(HttpReply::Error(failure)), Verdict::Applied) => Err(lost(failure)),
            Acted::Replied(EffectReply::Http(HttpReply::Error(failure)), verdict) => {
                Err(Fault { may_pass: true, ..Fault::new(failure, verdict) })
            }
            Acted::Replied(EffectReply::Http(reply), verdict) => Ok((reply, verdict)),
            Acted::Failed(failure) => Err(as_agent_refusal(failure).into()),
            Acted::Lost { why, .. } => Err(lost(Failure::error(why))),
            _ => Err(lost(Failure::error("its reply is not HTTP"))),
        }
    }
}

fn lost(failure: Failure) -> Fault {
    Fault { failure, verdict: None, may_pass: true }
}

fn as_agent_refusal(failure: Failure) -> Failure {
    Failure { hint: failure.hint.map(|hint| hint.replace("--allow-net", "--allow-agent")), ..failure }
}

impl Received {
    /// The body of a success.
    pub fn json(&self, agent: &Target) -> Result<Value, Fault> {
        if (200..300).contains(&self.status) {
            return serde_json::from_slice(&self.body).map_err(malformed);
        }
        let said = shorten(String::from_utf8_lossy(&self.body).trim(), 500);
        let mut failure = Failure::new(FailureKind::Error, format!("it answered with HTTP {} {said}", self.status));
        if matches!(self.status, 401 | 403) {
            let binding = shell_word(&format!("NAME@{}", agent.origin));
            failure = failure.hint(format!("give it a credential with `--secret {binding}`"));
        }
        Err(Fault { may_pass: matches!(self.status, 408 | 429 | 500..), ..Fault::new(failure, self.verdict) })
    }
}

pub(super) fn malformed(error: serde_json::Error) -> Fault {
    let failure = Failure::error(format!("its reply is not A2A 1.0: {}", shorten(&error.to_string(), 300)));
    Fault::new(failure, Verdict::Unclear)
}
