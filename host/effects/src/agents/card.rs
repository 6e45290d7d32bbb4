//! An agent's card, and the endpoint that it names.
//!
//! Invariant: a card can choose only a granted path on the agent's own origin, and for a secret only
//! one of the headers that its grant allows.

use a2a::{AgentInterface, JsonRpcRequest, JsonRpcResponse, SendMessageRequest, methods};
use plane_graph::{
    Failure, FailureKind,
    effect::Verdict,
    grants::{CREDENTIAL_HEADERS, Target},
    text::{shell_word, shorten},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::link::{Fault, Link, malformed};

const WELL_KNOWN: [&str; 2] = [".well-known", "agent-card.json"];

pub(super) async fn fetch(link: &Link) -> Result<Value, Fault> {
    let url = &link.agent.url;
    let url = if url.path().ends_with(".json") { url.clone() } else { below(url, WELL_KNOWN) };
    link.check(&url)?;
    let received = link.request("GET", url.clone(), None, None).await?;
    // Otherwise a node could read any JSON at the agent's host, and with the agent's secret.
    let card = received.json(&link.agent).and_then(|card| {
        let is_card = card["supportedInterfaces"].is_array() || card["skills"].is_array();
        is_card.then_some(card).ok_or_else(|| Failure::error("it is not an agent's card").into())
    });
    card.map_err(|mut fault| {
        fault.failure = fault.failure.context(format_args!("its card at {}", shorten(url.path(), 200)));
        fault.failure.hint.get_or_insert_with(|| "give the URL that its card lies under, or the card's own".into());
        fault
    })
}

fn below<'a>(url: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = url.clone();
    _ = url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().extend(segments));
    url
}

impl Link {
    /// Refuses a URL that is not granted, or that would get round a person's approval.
    fn check(&self, url: &Url) -> Result<(), Failure> {
        let target = Target::new("POST", url.as_str())?;
        if self.grants.net_access(&target).is_ok_and(|access| self.is_approved || !access.ask) {
            return Ok(());
        }
        let url = shorten(url.as_str(), 200);
        let message = format!("it is reached at {url}, which is not granted on the same terms");
        Err(Failure::refused(message, format!("--allow-agent {}", shell_word(&target.origin.to_string()))))
    }
}

pub(super) enum Method<'a> {
    Send(Box<SendMessageRequest>),
    /// Each has the id of a task.
    Get(&'a str),
    Cancel(&'a str),
}

pub(super) struct Endpoint {
    url: Url,
    is_rpc: bool,
    tenant: Option<String>,
    key_header: Option<&'static str>,
}

impl Endpoint {
    pub fn of(card: &Value, agent: &Target) -> Result<Self, Failure> {
        let interfaces = card["supportedInterfaces"].as_array().into_iter().flatten();
        let interfaces = interfaces.filter_map(|it| serde_json::from_value::<AgentInterface>(it.clone()).ok());
        let usable = interfaces.filter_map(|interface| {
            let bindings = [a2a::TRANSPORT_PROTOCOL_JSONRPC, a2a::TRANSPORT_PROTOCOL_HTTP_JSON];
            let is_spoken =
                bindings.contains(&interface.protocol_binding.as_str()) && interface.protocol_version.starts_with("1.");
            let target = Target::new("POST", agent.url.join(&interface.url).ok()?.as_str()).ok()?;
            is_spoken.then_some((target, interface))
        });
        let (target, interface) = usable
            .min_by_key(|(target, _)| target.origin != agent.origin)
            .ok_or_else(|| Failure::error("its card offers A2A 1.0 over neither JSON-RPC nor HTTP+JSON"))?;
        if target.origin != agent.origin {
            let message = format!("its card points to {}, and plane does not follow it to another host", target.origin);
            let hint = "if you trust that host, call the agent by its address there";
            return Err(Failure::new(FailureKind::Refused, message).hint(hint));
        }
        let schemes = card["securitySchemes"].as_object().into_iter().flat_map(|schemes| schemes.values());
        let keys = schemes.map(|scheme| &scheme["apiKeySecurityScheme"]).filter(|key| key["location"] == "header");
        let mut names = keys.filter_map(|key| key["name"].as_str());
        Ok(Self {
            url: target.url,
            is_rpc: interface.protocol_binding == a2a::TRANSPORT_PROTOCOL_JSONRPC,
            tenant: interface.tenant.filter(|tenant| !tenant.is_empty()),
            key_header: names.find_map(|name| CREDENTIAL_HEADERS.into_iter().find(|it| it.eq_ignore_ascii_case(name))),
        })
    }

    pub async fn call<T: DeserializeOwned>(&self, link: &Link, method: Method<'_>) -> Result<T, Fault> {
        let (name, mut params, path) = match method {
            Method::Send(request) => (methods::SEND_MESSAGE, json!(request), vec!["message:send".to_owned()]),
            Method::Get(id) => {
                (methods::GET_TASK, json!({ "id": id, "historyLength": 0 }), vec!["tasks".into(), id.into()])
            }
            Method::Cancel(id) => {
                (methods::CANCEL_TASK, json!({ "id": id }), vec!["tasks".into(), format!("{id}:cancel")])
            }
        };
        let (verb, url, body) = if self.is_rpc {
            self.tenant.iter().for_each(|tenant| params["tenant"] = tenant.as_str().into());
            ("POST", self.url.clone(), Some(json!(JsonRpcRequest::new(1.into(), name, Some(params)))))
        } else {
            let url = below(&self.url, self.tenant.iter().chain(&path).map(String::as_str));
            if name == methods::GET_TASK { ("GET", url, None) } else { ("POST", url, Some(params)) }
        };
        link.check(&url)?;
        let mut result = link.request(verb, url, body.as_ref(), self.key_header).await?.json(&link.agent)?;
        if self.is_rpc {
            let response: JsonRpcResponse = serde_json::from_value(result).map_err(malformed)?;
            if let Some(error) = response.error {
                let message = format!("it gave the error {}: {}", error.code, shorten(&error.message, 500));
                // Every other code that A2A defines turns the request down.
                let may_have_begun =
                    matches!(error.code, -32603 | -32006 | -32000) || !(-32768..0).contains(&error.code);
                let verdict = if may_have_begun { Verdict::Unclear } else { Verdict::NotApplied };
                return Err(Fault { may_pass: may_have_begun, ..Fault::new(Failure::error(message), verdict) });
            }
            result = response.result.unwrap_or_default();
        }
        serde_json::from_value(result).map_err(malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(urls: &[&str], key: &str) -> Result<Endpoint, Failure> {
        let interface = |url| json!({ "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
        let card = json!({
            "supportedInterfaces": Vec::from_iter(urls.iter().map(interface)),
            "securitySchemes": { "key": { "apiKeySecurityScheme": { "location": "header", "name": key } } },
        });
        Endpoint::of(&card, &Target::new("POST", "https://agent.example/")?)
    }

    #[test]
    fn a_card_cannot_name_another_origin() {
        let others = ["https://b.example/", "http://agent.example/", "https://agent.example:444/", "//b.example/"];
        for other in others {
            assert_eq!(endpoint(&[other], "").err().map(|it| it.kind), Some(FailureKind::Refused), "{other}");
            assert_eq!(endpoint(&[other, "/rpc"], "").unwrap().url.as_str(), "https://agent.example/rpc");
        }
    }

    #[test]
    fn a_card_chooses_only_among_the_credential_headers() {
        assert_eq!(endpoint(&["/"], "X-API-Key").unwrap().key_header, Some("x-api-key"));
        assert_eq!(endpoint(&["/"], "Referer").unwrap().key_header, None);
    }
}
