//! A loopback HTTP server that answers as a test says, and keeps every request.

use std::{
    convert::Infallible,
    io,
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex},
};

use http_body_util::{BodyExt, Full};
use hyper::{
    HeaderMap,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::wait_for;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub enum Response {
    Reply(hyper::Response<Full<Bytes>>),
    /// Never answers, and keeps the connection open.
    Stall,
    /// Closes the connection without an answer.
    HangUp,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::Reply(hyper::Response::builder().status(status).body(body.into().into()).unwrap())
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, body)
    }

    pub fn json(body: &Value) -> Self {
        Self::ok(body.to_string()).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        if let Self::Reply(reply) = &mut self {
            reply.headers_mut().append(name, value.parse().unwrap());
        }
        self
    }
}

type Handler = dyn Fn(&Request) -> Response + Send + Sync;

pub struct TestServer {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    runtime: Option<Runtime>,
}

impl TestServer {
    /// A request is kept before `handler` sees it. Handlers run side by side, and may block.
    pub fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        runtime.spawn(accept(listener, requests.clone(), Arc::new(handler)));
        Self { address, requests, runtime: Some(runtime) }
    }

    /// `127.0.0.1:PORT`, as `--allow-net` takes it.
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) -> Vec<Request> {
        wait_for(&format!("{count} requests"), || Some(self.requests()).filter(|all| all.len() >= count))
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn accept(listener: TcpListener, requests: Arc<Mutex<Vec<Request>>>, handler: Arc<Handler>) -> Infallible {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let (requests, handler) = (requests.clone(), handler.clone());
        let service = service_fn(move |request| answer(request, requests.clone(), handler.clone()));
        // A request counts even if its sender is killed straight after sending it.
        tokio::spawn(http1::Builder::new().half_close(true).serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(
    request: hyper::Request<Incoming>,
    requests: Arc<Mutex<Vec<Request>>>,
    handler: Arc<Handler>,
) -> io::Result<hyper::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes().into();
    let request = Request { method: head.method.to_string(), path: head.uri.to_string(), headers: head.headers, body };
    requests.lock().unwrap().push(request.clone());
    match tokio::task::spawn_blocking(move || handler(&request)).await? {
        Response::Reply(reply) => Ok(reply),
        Response::Stall => std::future::pending().await,
        Response::HangUp => Err(io::ErrorKind::ConnectionAborted.into()),
    }
}
