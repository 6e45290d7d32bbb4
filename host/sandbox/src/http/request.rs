//! A request while the guest puts it together.
//!
//! Invariant: a body that the guest did not finish, or that is not as long as it announced, is never
//! sent, not even in part.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::uri::Authority;
use parking_lot::Mutex;
use plane_graph::{
    Failure,
    http::{HttpRequest, Timeouts},
    limits::Limit,
};
use wasmtime::{Result, component::Resource};
use wasmtime_wasi_http::p2::bindings::http::types::{ErrorCode, Method, Scheme};

use super::{error_code, fields::Fields, io_error, response::FutureResponse};
use crate::{
    io::{OutputStream, Sink, StreamError},
    link::Interface,
    memory::Charge,
    state::State,
};

const LONGEST_URL_PART: usize = 64 * 1024;

/// A request's body, shared by all that write to it or wait for it.
#[derive(Clone)]
pub struct Upload(Arc<Mutex<Written>>);

struct Written {
    bytes: Vec<u8>,
    /// The `Content-Length` header.
    announced: Option<usize>,
    end: Option<Result<Bytes, Failure>>,
    /// For all of the request.
    charge: Charge,
}

impl Written {
    fn finish(&mut self) -> Result<(), Failure> {
        let (bytes, announced) = (std::mem::take(&mut self.bytes), self.announced);
        let end = self.end.get_or_insert_with(|| match announced {
            Some(length) if length != bytes.len() => Err(wrong_length(length)),
            _ => Ok(bytes.into()),
        });
        end.clone().map(drop)
    }
}

fn wrong_length(announced: usize) -> Failure {
    Failure::invalid(format!("the request was not sent: its `Content-Length` says {announced}, but its body differs"))
}

impl Upload {
    /// A body that is finished, charged for together with its request's head.
    pub fn whole(state: &State, bytes: Vec<u8>, head_size: usize) -> Result<Self> {
        let mut charge = state.memory.charge();
        charge.grow((bytes.len() + head_size) as u64)?;
        let written = Written { bytes: Vec::new(), announced: None, end: Some(Ok(bytes.into())), charge };
        Ok(Self(Arc::new(Mutex::new(written))))
    }

    /// None while the guest may still write to it.
    pub fn outcome(&self) -> Option<Result<Bytes, Failure>> {
        self.0.lock().end.clone()
    }
}

#[async_trait]
impl Sink for Upload {
    async fn write(&mut self, state: &mut State, bytes: Bytes) -> Result<(), StreamError> {
        let written = &mut *self.0.lock();
        if written.end.is_some() {
            return Err(StreamError::Closed);
        }
        let length = written.bytes.len() + bytes.len();
        let overlong = written.announced.filter(|&announced| length > announced).map(wrong_length);
        if let Some(failure) = overlong.or(state.job.limits.check(Limit::Value, length as u64).err()) {
            let error = io_error(&failure);
            written.end = Some(Err(failure));
            return Err(StreamError::Failed(error));
        }
        written.charge.grow(bytes.len() as u64)?;
        written.bytes.extend(bytes);
        Ok(())
    }
}

struct OutgoingBody {
    upload: Upload,
    has_stream: bool,
}

impl Drop for OutgoingBody {
    fn drop(&mut self) {
        let unfinished = || Err(Failure::invalid("the request was not sent, because its body was dropped unfinished"));
        self.upload.0.lock().end.get_or_insert_with(unfinished);
    }
}

pub struct OutgoingRequest {
    method: Method,
    scheme: Option<Scheme>,
    authority: Option<String>,
    path: Option<String>,
    headers: Fields,
    upload: Upload,
    has_body: bool,
}

impl OutgoingRequest {
    fn new(state: &State, headers: Fields) -> Self {
        let announced = headers.values("content-length").find_map(|it| str::from_utf8(it).ok()?.trim().parse().ok());
        let written = Written { bytes: Vec::new(), announced, end: None, charge: state.memory.charge() };
        let upload = Upload(Arc::new(Mutex::new(written)));
        Self { method: Method::Get, scheme: None, authority: None, path: None, headers, upload, has_body: false }
    }

    /// Whether `text` may be a part of this request's first line. If so, it is charged for.
    fn admits(&self, text: Option<&String>, is_valid: fn(&str) -> bool) -> Result<bool> {
        let Some(text) = text else { return Ok(true) };
        let fits = text.len() <= LONGEST_URL_PART && is_valid(text);
        self.upload.0.lock().charge.grow(if fits { text.len() as u64 } else { 0 })?;
        Ok(fits)
    }

    fn url(&self) -> Option<String> {
        let scheme = match &self.scheme {
            Some(Scheme::Http) => "http",
            Some(Scheme::Https) | None => "https",
            Some(Scheme::Other(scheme)) => scheme,
        };
        // Without the slash, the path's first letters would lengthen the host's name.
        let path = self.path.as_deref().unwrap_or_default();
        Some(format!("{scheme}://{}/{}", self.authority.as_ref()?, path.strip_prefix('/').unwrap_or(path)))
    }

    fn method_name(&self) -> &str {
        match &self.method {
            Method::Get => "GET",
            Method::Head => "HEAD",
            Method::Post => "POST",
            Method::Put => "PUT",
            Method::Delete => "DELETE",
            Method::Connect => "CONNECT",
            Method::Options => "OPTIONS",
            Method::Trace => "TRACE",
            Method::Patch => "PATCH",
            Method::Other(name) => name,
        }
    }
}

/// In nanoseconds: to connect, for the first byte, and between bytes.
#[derive(Default)]
pub struct RequestOptions([Option<u64>; 3]);

type This = Resource<OutgoingRequest>;
type Options = Resource<RequestOptions>;
type Done = Result<(Result<(), ()>,)>;

pub fn handle(
    state: &mut State,
    (request, options): (This, Option<Options>),
) -> Result<(Result<Resource<FutureResponse>, ErrorCode>,)> {
    let request = state.table.delete(request)?;
    let options = options.map(|options| state.table.delete(options)).transpose()?.unwrap_or_default();
    let Some(url) = request.url() else { return Ok((Err(ErrorCode::HttpRequestUriInvalid),)) };
    if !request.has_body
        && let Err(failure) = request.upload.0.lock().finish()
    {
        return Ok((Err(error_code(&failure)),));
    }
    let [connect_ms, first_byte_ms, between_bytes_ms] = options.0.map(|nanos| Some(nanos?.div_ceil(1_000_000)));
    let head = HttpRequest {
        method: request.method_name().into(),
        url,
        headers: request.headers.entries.clone(),
        body: Default::default(),
        timeouts: Timeouts { connect_ms, first_byte_ms, between_bytes_ms },
    };
    request.upload.0.lock().charge.grow(request.headers.size)?;
    Ok((Ok(state.table.push(FutureResponse::new(head, request.upload))?),))
}

/// Runs `set` if the new value was admitted.
fn set_if(admitted: bool, set: impl FnOnce()) -> Done {
    Ok((admitted.then(set).ok_or(()),))
}

fn timeout<const WHICH: usize>(state: &mut State, (this,): (Options,)) -> Result<(Option<u64>,)> {
    Ok((state.table.get(&this)?.0[WHICH],))
}

fn set_timeout<const WHICH: usize>(state: &mut State, (this, nanos): (Options, Option<u64>)) -> Done {
    state.table.get_mut(&this)?.0[WHICH] = nanos;
    Ok((Ok(()),))
}

pub fn link(api: &mut Interface) -> Result<()> {
    link_request(api)?;

    api.resource::<RequestOptions>("request-options")?;
    api.derived("[constructor]request-options", |state, ()| Ok((state.table.push(RequestOptions::default())?,)))?;
    api.derived("[method]request-options.connect-timeout", timeout::<0>)?;
    api.derived("[method]request-options.set-connect-timeout", set_timeout::<0>)?;
    api.derived("[method]request-options.first-byte-timeout", timeout::<1>)?;
    api.derived("[method]request-options.set-first-byte-timeout", set_timeout::<1>)?;
    api.derived("[method]request-options.between-bytes-timeout", timeout::<2>)?;
    api.derived("[method]request-options.set-between-bytes-timeout", set_timeout::<2>)?;

    type Body = Resource<OutgoingBody>;
    api.resource::<OutgoingBody>("outgoing-body")?;
    api.derived("[method]outgoing-body.write", |state, (this,): (Body,)| {
        let body = state.table.get_mut(&this)?;
        let upload = (!std::mem::replace(&mut body.has_stream, true)).then(|| body.upload.clone());
        Ok((upload.map(|upload| state.table.push(OutputStream::new(upload))).transpose()?.ok_or(()),))
    })?;
    api.derived("[static]outgoing-body.finish", |state, (this, trailers): (Body, Option<Resource<Fields>>)| {
        let body = state.table.delete(this)?;
        let trailers = trailers.map(|trailers| state.table.delete(trailers)).transpose()?;
        let mut written = body.upload.0.lock();
        if trailers.is_some_and(|trailers| !trailers.entries.is_empty()) {
            written.end = Some(Err(Failure::invalid("a request cannot have trailers").hint("send them as headers")));
        }
        Ok((written.finish().map_err(|failure| error_code(&failure)),))
    })
}

fn link_request(api: &mut Interface) -> Result<()> {
    api.resource::<OutgoingRequest>("outgoing-request")?;
    api.derived("[constructor]outgoing-request", |state, (headers,): (Resource<Fields>,)| {
        let headers = state.table.delete(headers)?;
        Ok((state.table.push(OutgoingRequest::new(state, headers))?,))
    })?;
    api.derived("[method]outgoing-request.body", |state, (this,): (This,)| {
        let request = state.table.get_mut(&this)?;
        let upload = (!std::mem::replace(&mut request.has_body, true)).then(|| request.upload.clone());
        Ok((upload.map(|upload| state.table.push(OutgoingBody { upload, has_stream: false })).transpose()?.ok_or(()),))
    })?;
    api.derived("[method]outgoing-request.headers", |state, (this,): (This,)| {
        let entries = state.table.get(&this)?.headers.entries.clone();
        Ok((Fields::push(state, entries, false)?,))
    })?;
    api.derived("[method]outgoing-request.method", |state, (this,): (This,)| {
        Ok((state.table.get(&this)?.method.clone(),))
    })?;
    api.derived("[method]outgoing-request.set-method", |state, (this, method): (This, Method)| {
        let request = state.table.get_mut(&this)?;
        let name = if let Method::Other(name) = &method { Some(name) } else { None };
        set_if(request.admits(name, |name| name.parse::<http::Method>().is_ok())?, || request.method = method)
    })?;
    api.derived("[method]outgoing-request.scheme", |state, (this,): (This,)| {
        Ok((state.table.get(&this)?.scheme.clone(),))
    })?;
    api.derived("[method]outgoing-request.set-scheme", |state, (this, scheme): (This, Option<Scheme>)| {
        let request = state.table.get_mut(&this)?;
        let name = if let Some(Scheme::Other(name)) = &scheme { Some(name) } else { None };
        set_if(request.admits(name, |name| name.parse::<http::uri::Scheme>().is_ok())?, || request.scheme = scheme)
    })?;
    api.derived("[method]outgoing-request.authority", |state, (this,): (This,)| {
        Ok((state.table.get(&this)?.authority.clone(),))
    })?;
    api.derived("[method]outgoing-request.set-authority", |state, (this, authority): (This, Option<String>)| {
        let request = state.table.get_mut(&this)?;
        set_if(request.admits(authority.as_ref(), |it| it.parse::<Authority>().is_ok())?, || {
            request.authority = authority
        })
    })?;
    api.derived("[method]outgoing-request.path-with-query", |state, (this,): (This,)| {
        Ok((state.table.get(&this)?.path.clone(),))
    })?;
    api.derived("[method]outgoing-request.set-path-with-query", |state, (this, path): (This, Option<String>)| {
        let request = state.table.get_mut(&this)?;
        set_if(request.admits(path.as_ref(), |path| !path.contains(char::is_control))?, || request.path = path)
    })
}
