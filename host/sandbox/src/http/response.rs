//! A response, and its body as it arrives in recorded chunks.
//!
//! Invariant: the next chunk is asked for only when the last has been read, and an open stream
//! ends as whole only where a reply says so.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{
    Blob, Failure,
    call::Reply,
    effect::{Effect, EffectReply},
    http::{BodyId, Fingerprint, HttpCall, HttpReply, HttpRequest, HttpResponse},
};
use wasmtime::{Result, component::Resource, format_err};
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;

use super::{error_code, fields::Fields, io_error, request::Upload};
use crate::{
    io::{Awaited, InputStream, Pollable, Source, StreamError},
    link::Interface,
    memory::Charge,
    state::{State, unexpected},
};

/// One request, from the time that the guest hands it over until its reply has been read.
pub struct Exchange {
    /// All but the body.
    head: HttpRequest,
    upload: Upload,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The status and the headers.
    response: Option<(u16, Vec<(String, Blob)>)>,
    unread: Bytes,
    next: Next,
    /// The length and fingerprint of what has arrived, for a body that comes in parts.
    arrived: Option<(u64, Fingerprint)>,
    /// For the headers, and for `unread`.
    charges: [Option<Charge>; 2],
}

/// What follows the unread bytes.
#[derive(Clone, Default)]
enum Next {
    #[default]
    Send,
    Read(BodyId),
    Resume,
    End,
    Failed(Failure),
}

impl Progress {
    fn accept(&mut self, state: &State, chunk: Blob, rest: Option<BodyId>) -> Result<()> {
        self.charges[1].insert(state.memory.charge()).grow(chunk.len() as u64)?;
        if let Some((length, fingerprint)) = &mut self.arrived {
            *length += chunk.len() as u64;
            fingerprint.add(&chunk);
        }
        (self.unread, self.next) = (chunk.0, rest.map_or(Next::End, Next::Read));
        Ok(())
    }
}

impl Exchange {
    pub fn new(head: HttpRequest, upload: Upload) -> Self {
        Self { head, upload, progress: Mutex::default() }
    }

    /// The status and the headers, once they have come.
    pub fn response(&self) -> Option<(u16, Vec<(String, Blob)>)> {
        self.progress.lock().response.clone()
    }

    fn request(&self) -> Result<HttpRequest> {
        let body = self.upload.outcome().ok_or_else(|| format_err!("the request's body is unfinished"))??;
        Ok(HttpRequest { body: body.into(), ..self.head.clone() })
    }

    pub fn failure(&self) -> Option<Failure> {
        match &self.progress.lock().next {
            Next::Failed(failure) => Some(failure.clone()),
            _ => self.upload.outcome()?.err(),
        }
    }

    fn has_head(&self) -> bool {
        let is_unsent = matches!(self.progress.lock().next, Next::Send);
        !is_unsent || self.failure().is_some()
    }

    /// The guest wants no more, so the server should stop sending.
    async fn close(&self, state: &mut State) -> Result<()> {
        state.abandon(self).await?;
        let next = {
            let progress = &mut *self.progress.lock();
            (progress.unread, progress.charges[1]) = (Bytes::new(), None);
            if matches!(progress.next, Next::Failed(_)) {
                return Ok(());
            }
            std::mem::replace(&mut progress.next, Next::End)
        };
        match next {
            // Closing would have to wait for the effect that was begun. The node's end closes it too.
            Next::Read(id) if !state.has_begun() => match state.call(Effect::Http(HttpCall::Close(id))).await? {
                Reply::Effect(_) => Ok(()),
                other => Err(unexpected(other)),
            },
            _ => Ok(()),
        }
    }
}

/// Ready when there is something to read.
impl Awaited for Exchange {
    fn is_ready(&self, _: &State) -> bool {
        let progress = self.progress.lock();
        !progress.unread.is_empty() || matches!(progress.next, Next::End | Next::Failed(_))
    }

    fn effect(&self, _: &mut State) -> Result<Effect> {
        let progress = self.progress.lock();
        Ok(Effect::Http(match (&progress.next, &progress.arrived) {
            (&Next::Read(id), _) => HttpCall::Read(id),
            (Next::Resume, Some((read, fingerprint))) => {
                HttpCall::Resume { request: self.request()?, read: *read, fingerprint: fingerprint.digest() }
            }
            _ => HttpCall::Send(self.request()?),
        }))
    }

    fn receive(&self, state: &mut State, reply: Reply) -> Result<()> {
        let progress = &mut *self.progress.lock();
        match (reply, &progress.next) {
            (Reply::Failed(failure) | Reply::Effect(EffectReply::Http(HttpReply::Error(failure))), _) => {
                progress.next = Next::Failed(failure);
            }
            (Reply::Effect(EffectReply::Http(HttpReply::Response(response))), Next::Send) => {
                let HttpResponse { status, headers, body, rest } = response;
                let size: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
                progress.charges[0].insert(state.memory.charge()).grow(size as u64)?;
                progress.arrived = rest.map(|_| (0, Fingerprint::of_head(status, &headers)));
                progress.response = Some((status, headers));
                progress.accept(state, body, rest)?;
            }
            (Reply::Effect(EffectReply::Http(HttpReply::Chunk(chunk, rest))), Next::Read(_) | Next::Resume) => {
                progress.accept(state, chunk, rest)?;
            }
            (Reply::Effect(EffectReply::Http(HttpReply::Gone)), Next::Read(_)) => progress.next = Next::Resume,
            (other, _) => return Err(unexpected(other)),
        }
        Ok(())
    }
}

/// Ready when the head of the response, or a failure, has come.
struct Head(Arc<Exchange>);

impl Awaited for Head {
    fn is_ready(&self, _: &State) -> bool {
        self.0.has_head()
    }

    fn waits_for_guest(&self) -> bool {
        self.0.upload.outcome().is_none()
    }

    fn effect(&self, state: &mut State) -> Result<Effect> {
        self.0.effect(state)
    }

    fn receive(&self, state: &mut State, reply: Reply) -> Result<()> {
        self.0.receive(state, reply)
    }
}

pub struct FutureResponse {
    head: Arc<Head>,
    /// The last `get` found nothing.
    starved: bool,
    is_taken: bool,
}

impl FutureResponse {
    pub fn new(head: HttpRequest, upload: Upload) -> Self {
        let exchange = Exchange::new(head, upload);
        Self { head: Arc::new(Head(Arc::new(exchange))), starved: false, is_taken: false }
    }
}

/// A resource that hands its exchange on once: a response to its body, and that to its stream.
struct Holder<const KIND: u8> {
    exchange: Arc<Exchange>,
    is_handed_on: bool,
}

type IncomingResponse = Holder<0>;
type IncomingBody = Holder<1>;
type FutureTrailers = Holder<2>;

impl<const KIND: u8> Holder<KIND> {
    fn new(exchange: Arc<Exchange>) -> Self {
        Self { exchange, is_handed_on: false }
    }

    fn hand_on(&mut self) -> Option<Arc<Exchange>> {
        (!std::mem::replace(&mut self.is_handed_on, true)).then(|| self.exchange.clone())
    }
}

async fn close_holder<const KIND: u8>(state: &mut State, holder: Holder<KIND>) -> Result<()> {
    if holder.is_handed_on { Ok(()) } else { holder.exchange.close(state).await }
}

pub struct Download(pub Arc<Exchange>);

#[async_trait]
impl Source for Download {
    fn pollable(&self) -> Pollable {
        Pollable::Effect(self.0.clone())
    }

    async fn read(&mut self, _: &mut State, most: usize) -> Result<Bytes, StreamError> {
        let progress = &mut *self.0.progress.lock();
        match &progress.next {
            _ if !progress.unread.is_empty() => Ok(progress.unread.split_to(most.min(progress.unread.len()))),
            Next::Failed(failure) => Err(StreamError::Failed(io_error(failure))),
            _ => Err(StreamError::Closed),
        }
    }

    async fn close(&mut self, state: &mut State) -> Result<()> {
        self.0.close(state).await
    }
}

/// None while it is pending, and an error if it has been taken already.
type Polled<T> = Result<(Option<Result<Result<T, ErrorCode>, ()>>,)>;

async fn get_response(state: &mut State, (this,): (Resource<FutureResponse>,)) -> Polled<Resource<IncomingResponse>> {
    let future = state.table.get_mut(&this)?;
    let head = future.head.clone();
    // Most guests wait after an empty `get`. One that only asks again must still get its reply.
    if std::mem::replace(&mut future.starved, true) {
        Pollable::Effect(head.clone()).check(state).await?;
    }
    let exchange = &head.0;
    if !exchange.has_head() {
        return Ok((None,));
    }
    if std::mem::replace(&mut state.table.get_mut(&this)?.is_taken, true) {
        return Ok((Some(Err(())),));
    }
    Ok((Some(Ok(match exchange.failure() {
        Some(failure) => Err(error_code(&failure)),
        None => Ok(state.table.push(IncomingResponse::new(exchange.clone()))?),
    })),))
}

fn head_of(state: &State, this: &Resource<IncomingResponse>) -> Result<(u16, Vec<(String, Blob)>)> {
    Ok(state.table.get(this)?.exchange.response().unwrap_or_default())
}

pub fn link(api: &mut Interface) -> Result<()> {
    api.closing_resource("future-incoming-response", async |state: &mut State, future: FutureResponse| {
        state.abandon(&*future.head).await?;
        if future.is_taken { Ok(()) } else { future.head.0.close(state).await }
    })?;
    api.derived("[method]future-incoming-response.subscribe", |state, (this,): (Resource<FutureResponse>,)| {
        let head = state.table.get(&this)?.head.clone();
        Ok((state.table.push(Pollable::Effect(head))?,))
    })?;
    api.recorded("[method]future-incoming-response.get", get_response)?;

    type Response = Resource<IncomingResponse>;
    api.closing_resource("incoming-response", close_holder::<0>)?;
    api.derived("[method]incoming-response.status", |state, (this,): (Response,)| Ok((head_of(state, &this)?.0,)))?;
    api.derived("[method]incoming-response.headers", |state, (this,): (Response,)| {
        let (_, headers) = head_of(state, &this)?;
        Ok((Fields::push(state, headers, false)?,))
    })?;
    api.derived("[method]incoming-response.consume", |state, (this,): (Response,)| {
        let body = state.table.get_mut(&this)?.hand_on().map(IncomingBody::new);
        Ok((body.map(|body| state.table.push(body)).transpose()?.ok_or(()),))
    })?;

    api.closing_resource("incoming-body", close_holder::<1>)?;
    api.derived("[method]incoming-body.stream", |state, (this,): (Resource<IncomingBody>,)| {
        let stream = state.table.get_mut(&this)?.hand_on().map(|exchange| InputStream::new(Download(exchange)));
        Ok((stream.map(|stream| state.table.push(stream)).transpose()?.ok_or(()),))
    })?;
    api.derived("[static]incoming-body.finish", |state, (this,): (Resource<IncomingBody>,)| {
        let body = state.table.delete(this)?;
        Ok((state.table.push(FutureTrailers::new(body.exchange))?,))
    })?;

    type Trailers = Resource<FutureTrailers>;
    api.closing_resource("future-trailers", async |state: &mut State, trailers: FutureTrailers| {
        trailers.exchange.close(state).await
    })?;
    api.derived("[method]future-trailers.subscribe", |state, (_,): (Trailers,)| {
        Ok((state.table.push(Pollable::Ready)?,))
    })?;
    api.derived("[method]future-trailers.get", |state, (this,): (Trailers,)| -> Polled<Option<Resource<Fields>>> {
        let exchange = state.table.get_mut(&this)?.hand_on().ok_or(());
        Ok((Some(exchange.map(|it| it.failure().map_or(Ok(None), |failure| Err(error_code(&failure))))),))
    })
}
