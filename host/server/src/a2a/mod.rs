//! The A2A server: an agent for each pack or plugin on offer, over JSON-RPC. `docs/a2a.md` is its manual.
//!
//! Invariant: a task is a run, and nothing of it is kept but the run's log.

mod card;
mod methods;
mod task;

use a2a::{A2AError, AgentCard, JsonRpcId, JsonRpcRequest, JsonRpcResponse, error_code, methods as names};
use axum::{
    Json,
    body::Body,
    extract::Path,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::StreamExt;
use http::{HeaderMap, Uri, header};
use plane_graph::text::shorten;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use self::{
    methods::{Agent, Reply, error},
    task::Events,
};
use crate::{
    access::Access,
    callers::{Desk, http::event_stream},
    http::{ApiError, Routes, read_body},
};

pub(crate) fn routes() -> Routes {
    Routes::new().route("/a2a/{name}", post(serve)).route("/a2a/{name}/.well-known/agent-card.json", get(card))
}

async fn card(access: Access, Path(name): Path<String>, headers: HeaderMap) -> Result<Json<AgentCard>, ApiError> {
    // The guard has checked the host.
    let asked = || Some(format!("http://{}", headers.get(header::HOST)?.to_str().ok()?));
    let site = access.runtime.config.last_good().serving.site();
    let site = site.or_else(asked).unwrap_or_else(|| access.runtime.public_url());
    let (desk, offer) = Desk::for_one(access, name).await?;
    Ok(Json(card::card(&offer, &desk.entries, format!("{site}/a2a/{}", offer.name))))
}

enum Answer {
    Whole(Value),
    Stream(Events),
}

async fn serve(
    access: Access,
    Path(name): Path<String>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let (agent, body) = (Agent(Desk::for_one(access, name).await?.0), read_body(body).await?);
    let request = match serde_json::from_slice::<JsonRpcRequest>(&body) {
        Ok(request) => request,
        Err(why) => {
            let code = if why.is_data() { error_code::INVALID_REQUEST } else { error_code::PARSE_ERROR };
            return Ok(Json(respond(&JsonRpcId::Null, Err(A2AError::new(code, why.to_string())))).into_response());
        }
    };
    if [names::SEND_MESSAGE, names::SEND_STREAMING_MESSAGE, names::CANCEL_TASK].contains(&&*request.method) {
        agent.0.check_may_run()?;
    }
    let id = request.id.clone();
    Ok(match dispatch(&agent, &version(&uri, &headers), request).await {
        Ok(Answer::Stream(events)) => {
            event_stream(events.map(move |event| respond(&id, event.map(|event| json!(event)).map_err(error))))
        }
        Ok(Answer::Whole(result)) => Json(respond(&id, Ok(result))).into_response(),
        Err(error) => Json(respond(&id, Err(error))).into_response(),
    })
}

/// A client names it in a header, or else in the query.
fn version(uri: &Uri, headers: &HeaderMap) -> String {
    let in_header = headers.get(a2a::SVC_PARAM_VERSION).and_then(|it| it.to_str().ok()).map(String::from);
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let in_query = query.find(|(name, _)| name.eq_ignore_ascii_case(a2a::SVC_PARAM_VERSION));
    in_header.or(in_query.map(|(_, value)| value.into_owned())).unwrap_or_default()
}

async fn dispatch(agent: &Agent, version: &str, request: JsonRpcRequest) -> Reply<Answer> {
    fn read<T: DeserializeOwned>(params: Option<Value>) -> Reply<T> {
        let read = serde_path_to_error::deserialize(params.unwrap_or_else(|| json!({})));
        read.map_err(|why| A2AError::invalid_params(shorten(&why.to_string(), 400)))
    }
    fn whole(result: impl Serialize) -> Answer {
        Answer::Whole(json!(result))
    }
    let JsonRpcRequest { jsonrpc, method, params, .. } = request;
    if jsonrpc != "2.0" {
        return Err(A2AError::invalid_request("`jsonrpc` must be \"2.0\""));
    }
    if !version.trim().split('.').take(2).eq(a2a::VERSION.split('.')) {
        let message = format!("plane speaks A2A {0}; send the header `A2A-Version: {0}`", a2a::VERSION);
        return Err(A2AError::new(error_code::VERSION_NOT_SUPPORTED, message));
    }
    match method.as_str() {
        names::SEND_MESSAGE => agent.send(read(params)?).await.map(whole),
        names::SEND_STREAMING_MESSAGE => agent.send_streaming(read(params)?).await.map(Answer::Stream),
        names::GET_TASK => agent.get(read(params)?).await.map(whole),
        names::LIST_TASKS => agent.list(read(params)?).await.map(whole),
        names::CANCEL_TASK => agent.cancel(read(params)?).await.map(whole),
        names::SUBSCRIBE_TO_TASK => agent.subscribe(read(params)?).await.map(Answer::Stream),
        names::GET_EXTENDED_AGENT_CARD => Err(A2AError::unsupported_operation("the agent has only its one card")),
        push if names::is_valid(push) => Err(A2AError::push_notification_not_supported()),
        other => Err(A2AError::method_not_found(&shorten(other, 100))),
    }
}

fn respond(id: &JsonRpcId, answer: Reply<Value>) -> Value {
    json!(match answer {
        Ok(result) => JsonRpcResponse::success(id.clone(), result),
        Err(error) => JsonRpcResponse::error(id.clone(), error.into()),
    })
}
