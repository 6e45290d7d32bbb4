//! `plane:node/http`: the same exchange as `wasi:http`, in two functions.

use std::sync::Arc;

use plane_graph::{
    Blob, Failure,
    http::{HttpRequest, Timeouts},
    limits::Limit,
    text::shorten,
};
use wasmtime::{
    Result,
    component::{ComponentType, Lift, Lower, Resource},
};

use super::{
    fields::{is_name, is_value},
    request::Upload,
    response::{Download, Exchange},
};
use crate::{
    io::Source,
    link::Interface,
    node::{Answer, wit},
    state::State,
};

#[derive(ComponentType, Lift)]
#[component(record)]
struct Request {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    #[component(name = "timeout-ms")]
    timeout_ms: Option<u64>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    body: Resource<Download>,
}

fn check(request: &Request, state: &State) -> Result<(), Failure> {
    state.job.limits.check(Limit::Value, request.body.len() as u64)?;
    match request.headers.iter().find(|(name, value)| !is_name(name) || !is_value(value.as_bytes())) {
        Some((name, _)) => Err(Failure::invalid(format!("the header {:?} is malformed", shorten(name, 100)))
            .hint("a name has no spaces or colons, and a value no line ends")),
        None => Ok(()),
    }
}

fn refuse<T>(failure: Failure) -> Answer<T> {
    Ok((Err(wit::Failure::from(failure)),))
}

async fn send(state: &mut State, (request,): (Request,)) -> Answer<Response> {
    if let Err(failure) = check(&request, state) {
        return refuse(failure);
    }
    let Request { method, url, headers, body, timeout_ms } = request;
    let head_size = method.len() + url.len() + headers.iter().map(|it| it.0.len() + it.1.len()).sum::<usize>();
    let head = HttpRequest {
        method,
        url,
        headers: headers.into_iter().map(|(name, value)| (name, value.into_bytes().into())).collect(),
        body: Blob::default(),
        timeouts: Timeouts { connect_ms: timeout_ms, first_byte_ms: timeout_ms, between_bytes_ms: timeout_ms },
    };
    let exchange = Arc::new(Exchange::new(head, Upload::whole(state, body, head_size)?));
    state.perform(&*exchange).await?;
    let Some((status, headers)) = exchange.response() else {
        return refuse(exchange.failure().unwrap_or_else(|| Failure::error("the request got no response")));
    };
    let headers = headers.into_iter().map(|(name, value)| (name, String::from_utf8_lossy(&value).into())).collect();
    Ok((Ok(Response { status, headers, body: state.table.push(Download(exchange))? }),))
}

async fn read(state: &mut State, (this,): (Resource<Download>,)) -> Answer<Vec<u8>> {
    let mut download = Download(state.table.get(&this)?.0.clone());
    download.pollable().block(state).await?;
    match download.read(state, usize::MAX).await {
        Ok(bytes) => Ok((Ok(bytes.into()),)),
        Err(_) => download.0.failure().map_or(Ok((Ok(Vec::new()),)), refuse),
    }
}

pub fn link(mut api: Interface) -> Result<()> {
    api.closing_resource("body", async |state: &mut State, mut download: Download| download.close(state).await)?;
    api.recorded("[method]body.read", read)?;
    api.recorded("send", send)
}
