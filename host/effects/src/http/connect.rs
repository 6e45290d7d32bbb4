//! Opens connections.
//!
//! Invariant: a name is resolved once for each connection, and the socket goes to an address from
//! that answer which the grants allow. Through a proxy, every address in the answer must be allowed.

use std::{
    error::Error,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    os::fd::AsFd,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, header};
use http_body_util::Full;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use plane_graph::{
    Failure, FailureKind,
    grants::{NetAccess, Origin, address},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::OnceCell,
    task::JoinSet,
};
use tokio_rustls::TlsConnector;
use url::Host;

use super::proxy::Via;

/// How long one address may take before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// A model may think for minutes, and a NAT forgets a connection that is silent for as long.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
pub(super) const MOST_RESPONSE_HEADERS: usize = 256;

#[async_trait]
pub trait Resolver: Send + Sync {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

pub(crate) struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok(tokio::net::lookup_host((name, 0)).await?.map(|socket| socket.ip()).collect())
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub origin: Origin,
    pub via: Option<Via>,
}

pub(super) struct Connection {
    pub sender: SendRequest<Full<Bytes>>,
    /// What the origin's name led to, for checking against another request's grants.
    pub addresses: Vec<IpAddr>,
    /// A second handle on the socket.
    probe: std::net::TcpStream,
}

impl Connection {
    /// Asks the kernel, which knows of a close before the task that drives the connection does.
    pub fn is_quiet(&self) -> bool {
        self.probe.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Cause = Box<dyn Error + Send + Sync>;

pub(super) struct Connector {
    resolver: Arc<dyn Resolver>,
    extra_roots: Vec<Vec<u8>>,
    tls: OnceCell<TlsConnector>,
}

impl Connector {
    pub fn new(resolver: Arc<dyn Resolver>, extra_roots: Vec<Vec<u8>>) -> Self {
        Self { resolver, extra_roots, tls: OnceCell::new() }
    }

    /// Sends nothing of the request. A failure is of the kind `Refused` if the grants are the cause.
    pub async fn open(&self, route: &Route, access: &NetAccess) -> Result<Connection, Failure> {
        let Route { origin, via } = route;
        let unreachable = |cause: Cause| {
            let through = via.as_ref().map(|via| format!(" through the proxy {}", via.origin)).unwrap_or_default();
            let failure =
                Failure::new(FailureKind::Error, format!("cannot connect to {origin}{through}: {}", explain(&*cause)));
            let tls = cause.downcast_ref::<io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
            match tls {
                Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => failure.hint(
                    "add the issuer to the system's certificates, or to `SSL_CERT_FILE` where the runtime starts",
                ),
                _ => failure,
            }
        };
        let resolved = self.resolve(&origin.host).await;
        super::own::check(origin, resolved.as_deref().unwrap_or_default())?;
        let (addresses, first_hop) = match via {
            // Where only the proxy can resolve names, it alone can judge them.
            Some(via) => {
                let addresses = resolved.unwrap_or_default();
                addresses.iter().try_for_each(|&address| access.check_address(address))?;
                (Some(addresses), self.resolve(&via.origin.host).await.map_err(unreachable)?)
            }
            None => {
                let mut addresses = resolved.map_err(unreachable)?;
                let first = addresses[0];
                addresses.retain(|&address| access.check_address(address).is_ok());
                if addresses.is_empty() {
                    access.check_address(first)?;
                }
                (None, addresses)
            }
        };
        self.establish(route, first_hop, addresses).await.map_err(unreachable)
    }

    /// At least one address.
    async fn resolve(&self, host: &Host) -> Result<Vec<IpAddr>, Cause> {
        let addresses = match host {
            Host::Domain(name) if address::is_localhost(name) => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            Host::Domain(name) => self.resolver.resolve(name).await?,
            literal => Vec::from_iter(address::literal(literal)),
        };
        if addresses.is_empty() { Err("the name has no address".into()) } else { Ok(addresses) }
    }

    async fn establish(
        &self,
        route: &Route,
        first_hop: Vec<IpAddr>,
        beyond: Option<Vec<IpAddr>>,
    ) -> Result<Connection, Cause> {
        let peer = route.via.as_ref().map_or(&route.origin, |via| &via.origin);
        let socket = dial(first_hop, peer.port).await?;
        socket.set_nodelay(true)?;
        rustix::net::sockopt::set_socket_keepalive(&socket, true).map_err(io::Error::from)?;
        rustix::net::sockopt::set_tcp_keepidle(&socket, LONGEST_SILENCE).map_err(io::Error::from)?;
        let addresses = beyond.unwrap_or(vec![socket.peer_addr()?.ip()]);
        let probe = socket.as_fd().try_clone_to_owned()?.into();
        let mut stream = self.secure(Box::new(socket), peer).await?;
        if let Some(via) = route.via.as_ref().filter(|_| route.origin.tls) {
            stream = self.secure(tunnel(stream, via, &route.origin).await?, &route.origin).await?;
        }
        Ok(Connection { sender: speak_http(stream).await?, addresses, probe })
    }

    async fn secure(&self, stream: Box<dyn Stream>, peer: &Origin) -> Result<Box<dyn Stream>, Cause> {
        if !peer.tls {
            return Ok(stream);
        }
        let name = match address::literal(&peer.host) {
            Some(address) => ServerName::from(address),
            None => ServerName::try_from(peer.host.to_string())?,
        };
        let tls = self.tls.get_or_try_init(|| load_tls(&self.extra_roots)).await?;
        Ok(Box::new(tls.connect(name, stream).await?))
    }
}

async fn load_tls(extra_roots: &[Vec<u8>]) -> Result<TlsConnector, Cause> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?.certs);
    roots.add_parsable_certificates(extra_roots.iter().map(|der| CertificateDer::from(&der[..])));
    if roots.is_empty() {
        return Err("this machine trusts no certificates, so install its `ca-certificates` package".into());
    }
    #[allow(deprecated, reason = "the post-quantum provider is a large C build, and plane builds with cargo alone")]
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    Ok(Arc::new(config).into())
}

/// The first of `addresses` to answer, so that a dead one costs only its head start.
async fn dial(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut first_error = None;
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect((address, port)));
        }
        tokio::select! {
            attempt = attempts.join_next() => match attempt.transpose()? {
                Some(Ok(socket)) => return Ok(socket),
                Some(Err(error)) => _ = first_error.get_or_insert(error),
                None => return Err(first_error.unwrap_or(io::ErrorKind::AddrNotAvailable.into())),
            },
            () = tokio::time::sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}

async fn speak_http(stream: Box<dyn Stream>) -> hyper::Result<SendRequest<Full<Bytes>>> {
    let handshake = http1::Builder::new().max_headers(MOST_RESPONSE_HEADERS).handshake(TokioIo::new(stream));
    let (sender, driver) = handshake.await?;
    tokio::spawn(driver.with_upgrades());
    Ok(sender)
}

async fn tunnel(stream: Box<dyn Stream>, via: &Via, origin: &Origin) -> Result<Box<dyn Stream>, Cause> {
    let authority = format!("{}:{}", origin.host, origin.port);
    let mut request = Request::connect(&authority).header(header::HOST, &authority).body(Full::default())?;
    request.headers_mut().extend(via.authorization.clone().map(|value| (header::PROXY_AUTHORIZATION, value)));
    let response = speak_http(stream).await?.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("the proxy answered {}", response.status()).into());
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
}

/// An error with its causes, on one line.
pub(crate) fn explain(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use plane_graph::grants::Target;

    use super::*;

    #[tokio::test]
    async fn a_silent_connection_is_kept_alive() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = Target::new("GET", &format!("http://{}", listener.local_addr().unwrap())).unwrap().origin;
        let (connector, route) = (Connector::new(Arc::new(SystemResolver), Vec::new()), Route { origin, via: None });
        let socket = connector.establish(&route, vec![Ipv4Addr::LOCALHOST.into()], None).await.unwrap().probe;
        assert!(rustix::net::sockopt::socket_keepalive(&socket).unwrap());
    }
}
