//! `wasi:http`, for outgoing requests.
//!
//! Invariant: a request is one effect, made when its body is whole and the guest waits for the
//! response. All that the guest then sees comes from replies, and all that is buffered on its behalf
//! counts against its memory.

mod fields;
mod request;
mod response;
mod simple;

use plane_graph::Failure;
use wasmtime::{Result, component::Resource};
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;

use crate::{io::IoError, link::Links};

/// No standard code has room for a message or a hint, so the failure travels as JSON.
fn error_code(failure: &Failure) -> ErrorCode {
    ErrorCode::InternalError(serde_json::to_string(failure).ok())
}

fn io_error(failure: &Failure) -> IoError {
    IoError::new(&failure.message, error_code(failure))
}

struct IncomingRequest;
struct OutgoingResponse;
struct ResponseOutparam;

pub fn link(links: &mut Links) -> Result<()> {
    let mut api = links.wasi("http/types")?;
    fields::link(&mut api)?;
    request::link(&mut api)?;
    response::link(&mut api)?;
    api.derived("http-error-code", |state, (error,): (Resource<IoError>,)| {
        Ok((state.table.get(&error)?.code::<ErrorCode>().cloned(),))
    })?;
    // Runtimes that can also serve HTTP import these, though a node is never sent a request.
    api.unobtainable::<IncomingRequest>(
        "incoming-request",
        &["method path-with-query scheme authority headers consume"],
    )?;
    api.unobtainable::<ResponseOutparam>("response-outparam", &["send-informational"])?;
    api.unreachable("[static]response-outparam.set")?;
    api.unobtainable::<OutgoingResponse>("outgoing-response", &["status-code set-status-code headers body"])?;
    api.derived(
        "[constructor]outgoing-response",
        |_, (_,): (Resource<fields::Fields>,)| -> Result<(Resource<OutgoingResponse>,)> {
            Err(Failure::invalid("a node cannot serve HTTP, so it has no use for an outgoing response").into())
        },
    )?;

    simple::link(links.interface(format!("plane:node/http@{}", crate::node::VERSION))?)?;
    links.wasi("http/outgoing-handler")?.derived("handle", request::handle)
}
