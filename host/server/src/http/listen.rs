//! Listens for HTTP.
//!
//! Invariant: the port is closed to guests before it takes its first connection, and a client that sends
//! nothing holds a connection only briefly.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use plane_graph::{Failure, FailureKind, text::shorten};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{Mutex, Semaphore},
    time::Instant,
};

use super::metrics::Metrics;
use crate::{
    Runtime, Tenure,
    api::{Caller, Request},
    runtime::complain,
};

const DEFAULT_PORT: u16 = 7526;
/// More wait in the kernel's queue.
const MOST_CONNECTIONS: u32 = 16_384;
/// For the head of a request, and so also between two requests. It outlasts the usual proxies' own.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
const LARGEST_HEAD: usize = 64 << 10;
/// How soon `[server]` takes effect, and a stream ends whose token has expired or was revoked elsewhere.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(crate) struct Listener {
    address: OnceLock<SocketAddr>,
    binding: Mutex<()>,
    connections: Arc<Semaphore>,
    pub metrics: Metrics,
    /// For the requests that are turned away without a token, all together.
    pub(super) strangers: super::Allowance,
    pub(super) broadcasts: super::follow::Broadcasts,
    pub(super) intake: super::body::Intake,
}

impl Default for Listener {
    fn default() -> Self {
        let (address, binding, metrics, strangers, broadcasts, intake) = Default::default();
        let connections = Semaphore::new(MOST_CONNECTIONS as usize).into();
        Self { address, binding, metrics, strangers, broadcasts, intake, connections }
    }
}

impl Listener {
    pub fn is_listening(&self) -> bool {
        self.address.get().is_some()
    }

    /// Waits until the last connection has closed.
    pub async fn drained(&self) {
        let _ = self.connections.acquire_many(MOST_CONNECTIONS).await;
    }
}

/// Has the runtime serve HTTP until it stops. It then no longer exits when idle.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Listen {
    /// `HOST:PORT`, or a port on loopback. By default, where it listens already, or else `server.listen`.
    pub address: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listening {
    pub address: String,
    /// Where a browser on this machine finds it, with no final slash.
    pub url: String,
}

impl Request for Listen {
    const NAME: &str = "listen";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Listening;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Listening, Failure> {
        if caller.identity.is_remote {
            return Err(Failure::new(FailureKind::Refused, "only the server's own machine chooses where it listens"));
        }
        let _alone = runtime.listener.binding.lock().await;
        let address = match (runtime.listener.address.get(), self.address) {
            (Some(&address), None) => address,
            (Some(&address), Some(asked)) if resolve(&asked).await? == address => address,
            (Some(address), Some(_)) => {
                return Err(Failure::error(format!("the runtime listens on {address} already"))
                    .hint("stop it first, with `plane runtime stop`"));
            }
            (None, asked) => runtime.listen(asked.or(runtime.config()?.serving.listen.clone()), |api| api).await?,
        };
        Ok(address.into())
    }
}

impl From<SocketAddr> for Listening {
    fn from(address: SocketAddr) -> Self {
        Self { address: address.to_string(), url: local_url(address) }
    }
}

async fn resolve(text: &str) -> Result<SocketAddr, Failure> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found =
        tokio::net::lookup_host(text).await.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        Failure::invalid(format!("`{}` is not an address to listen on", shorten(text, 100)))
            .hint(format!("write a port, `127.0.0.1:{DEFAULT_PORT}`, or `0.0.0.0:{DEFAULT_PORT}` for every interface"))
    })
}

fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit it, and so the kernel finds the clients that have vanished.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    plane_effects::own::close_port(address.port());
    Ok((socket.listen(4096)?, address))
}

impl Runtime {
    /// Whether requests with no valid token or signature are over their rate. If so, they must cost no read of the store.
    pub(crate) fn is_besieged(&self) -> bool {
        self.listener.strangers.is_spent(self.config.last_good().serving.rate)
    }

    /// Where people reach the server, for links. It has no final slash.
    pub fn public_url(&self) -> String {
        let listening = self.listener.address.get().copied().unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
        let configured = self.config.last_good().serving.site();
        configured.unwrap_or_else(|| local_url(listening))
    }

    /// `around` adds to the routes, outside their guard.
    pub(crate) async fn listen(
        self: &Arc<Self>,
        asked: Option<String>,
        around: impl FnOnce(Router) -> Router,
    ) -> Result<SocketAddr, Failure> {
        let address = resolve(&asked.clone().unwrap_or(DEFAULT_PORT.to_string())).await?;
        // A runtime that only shows its page to its owner can do so on any port.
        let may_move = asked.is_none() && self.tenure != Tenure::Service;
        let bound = bind(address).or_else(|error| if may_move { bind((address.ip(), 0).into()) } else { Err(error) });
        let (listener, address) = bound.map_err(|error| {
            Failure::error(format!("cannot listen on {address}: {error}"))
                .hint("choose another address with `--listen`")
        })?;
        let _ = self.listener.address.set(address);
        tokio::spawn(self.clone().accept(listener, around(super::router(self))));
        Ok(address)
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, router: Router) {
        let accepting = async {
            while let Ok(place) = self.listener.connections.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        let conversation = self.clone().converse(stream, router.clone());
                        tokio::spawn(async move { (conversation.await, drop(place)) });
                    }
                    Err(error) => {
                        complain(format_args!("cannot accept an HTTP client: {error}"));
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        let keeping_up = async {
            loop {
                let since = Instant::now();
                tokio::time::sleep(BETWEEN_LOOKS).await;
                // If the file has a mistake or the store fails, requests say so.
                let _ = self.config();
                let _ = self.tokens.refresh(&**self.engine.store(), since).await;
            }
        };
        tokio::select! {
            _ = self.leaving() => {}
            () = accepting => {}
            () = keeping_up => {}
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, router: Router) {
        let _ = stream.set_nodelay(true);
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(LONGEST_SILENCE).max_buf_size(LARGEST_HEAD);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            _ = self.leaving() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }
}
