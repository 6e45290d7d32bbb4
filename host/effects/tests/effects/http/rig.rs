//! A world with a stub resolver, and loopback servers that write whatever bytes a test says.

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use plane_effects::{Options, Outside, Proxy, Resolver};
use plane_graph::{
    Failure, NodeId, RunId, Time,
    effect::{Effect, EffectReply, Verdict},
    grants::{Grants, NetGrant, SecretGrant},
    http::{HttpCall, HttpReply, HttpRequest, HttpResponse},
    limits::Limits,
    seam::{Acted, Attempt, Denial, Effects, NodeContext, Permit, World},
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpListener,
    sync::mpsc,
};
use tokio_rustls::TlsAcceptor;

pub const RUN: RunId = RunId([7; 10]);

/// Gives every name the one address that it holds, or none.
pub struct Names(pub Mutex<Option<Ipv4Addr>>);

#[async_trait]
impl Resolver for Names {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(Vec::from_iter(self.0.lock().map(IpAddr::from)))
    }
}

pub struct Rig {
    pub home: TempDir,
    pub world: Outside,
    pub session: Arc<dyn Effects>,
    pub grants: Grants,
    pub limits: Limits,
    pub names: Arc<Names>,
}

impl Rig {
    pub fn new(net: &[&str]) -> Self {
        Self::with(net, |_| {})
    }

    pub fn with(net: &[&str], adjust: impl FnOnce(&mut Options)) -> Self {
        let (home, names) = (TempDir::new().unwrap(), Arc::new(Names(Some(Ipv4Addr::LOCALHOST).into())));
        let mut options = Options { proxy: Proxy::default(), resolver: names.clone(), ..Options::new(home.path()) };
        adjust(&mut options);
        let world = Outside::new(options);
        let net = net.iter().map(|spec| NetGrant::parse(spec, false).unwrap()).collect();
        let grants = Grants { net, ..Grants::default() };
        Self { session: enter(&world), home, world, grants, limits: Limits::default(), names }
    }

    /// Loses all that was held in memory.
    pub fn restart(&mut self) {
        let resolver = self.names.clone();
        self.world = Outside::new(Options { proxy: Proxy::default(), resolver, ..Options::new(self.home.path()) });
        self.session = enter(&self.world);
    }

    /// Grants `KEY` from a file that holds `value`, and gives its placeholder.
    pub fn secret(&mut self, value: &str, binding: &str) -> String {
        std::fs::write(self.home.path().join("key.txt"), value).unwrap();
        let grant = SecretGrant::parse(&format!("KEY=file:key.txt@{binding}"), self.home.path()).unwrap();
        self.grants.secrets = vec![grant.clone()];
        grant.placeholder()
    }

    pub async fn check(&self, call: HttpCall) -> Result<Permit, Denial> {
        let effect = &Effect::Http(call);
        let attempt = Attempt { effect, grants: &self.grants, limits: &self.limits, now: Time(1), earlier: None };
        self.session.check(attempt).await
    }

    pub async fn act(&self, call: HttpCall) -> Acted {
        match self.check(call).await {
            Ok(permit) => permit.action.await,
            Err(Denial::Refused(failure)) => Acted::Failed(failure),
            Err(Denial::NeedsSecret { why, .. }) => panic!("{why}"),
        }
    }

    pub async fn call(&self, call: HttpCall) -> Result<(HttpReply, Verdict), Failure> {
        match self.act(call).await {
            Acted::Replied(EffectReply::Http(HttpReply::Error(failure)), _) | Acted::Failed(failure) => Err(failure),
            Acted::Replied(EffectReply::Http(reply), verdict) => Ok((reply, verdict)),
            Acted::Replied(other, _) => panic!("{other:?}"),
            Acted::Lost { why, .. } => panic!("lost: {why}"),
            Acted::NotYet | Acted::CutOff => panic!("a request is never put off or cut off"),
        }
    }

    /// The response as far as its first part.
    pub async fn begin(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        match self.call(HttpCall::Send(request)).await?.0 {
            HttpReply::Response(response) => Ok(response),
            other => panic!("{other:?}"),
        }
    }

    /// The response with all of its body.
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let mut response = self.begin(request).await?;
        let mut body = response.body.to_vec();
        while let Some(rest) = response.rest {
            let (HttpReply::Chunk(chunk, rest), _) = self.call(HttpCall::Read(rest)).await? else { panic!("gone") };
            body.extend(&chunk[..]);
            response.rest = rest;
        }
        Ok(HttpResponse { body: body.into(), ..response })
    }

    pub async fn text(&self, request: HttpRequest) -> Result<String, Failure> {
        Ok(String::from_utf8(self.send(request).await?.body.to_vec()).unwrap())
    }
}

fn enter(world: &Outside) -> Arc<dyn Effects> {
    let (plugin_name, node_type) = ("plugin".into(), "node".into());
    world.enter(NodeContext {
        run: RUN,
        node: NodeId::ROOT,
        plugin_name,
        node_type,
        config_defaults: None,
        in_fork: false,
        empty_stdin: false,
    })
}

pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> HttpRequest {
    let headers = headers.iter().map(|&(name, value)| (name.into(), value.as_bytes().to_vec().into())).collect();
    let (method, url, body) = (method.into(), url.into(), body.as_bytes().to_vec().into());
    HttpRequest { method, url, headers, body, timeouts: Default::default() }
}

pub fn get(url: &str) -> HttpRequest {
    request("GET", url, &[], "")
}

/// A whole response. Each of `headers` ends in CRLF.
pub fn reply(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n{headers}\r\n", body.len()).as_bytes(), body].concat()
}

/// Writes to the client, now or later. An empty piece closes the connection.
pub type Pen = mpsc::UnboundedSender<Vec<u8>>;
type Handler = Arc<dyn Fn(&str, Pen) + Send + Sync>;

#[derive(Clone)]
pub struct Server {
    pub port: u16,
    /// Each request's text, with the number of its connection.
    seen: Arc<Mutex<Vec<(usize, String)>>>,
    handler: Handler,
}

impl Server {
    pub async fn answering(answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::start(None, move |request, pen| pen.send(answer(request)).unwrap()).await
    }

    /// Hands the test a pen for each request.
    pub async fn by_hand() -> (Self, mpsc::UnboundedReceiver<Pen>) {
        let (pens, received) = mpsc::unbounded_channel();
        (Self::start(None, move |_, pen| pens.send(pen).unwrap()).await, received)
    }

    pub async fn start(tls: Option<TlsAcceptor>, handler: impl Fn(&str, Pen) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Self { port, seen: Arc::default(), handler: Arc::new(handler) };
        let serving = server.clone();
        tokio::spawn(async move {
            for number in 0.. {
                let (socket, server, tls) = (listener.accept().await.unwrap().0, serving.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => server.converse(number, tls.accept(socket).await?).await,
                        None => server.converse(number, socket).await,
                    }
                });
            }
        });
        server
    }

    async fn converse(self, number: usize, stream: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        let (reader, mut writer) = tokio::io::split(stream);
        let (pen, mut pieces) = mpsc::unbounded_channel::<Vec<u8>>();
        let read = async {
            let mut reader = BufReader::new(reader);
            loop {
                let request = read_request(&mut reader).await?;
                self.seen.lock().push((number, request.clone()));
                (self.handler)(&request, pen.clone());
            }
        };
        let write = async {
            while let Some(piece) = pieces.recv().await.filter(|piece| !piece.is_empty()) {
                writer.write_all(&piece).await?;
            }
            writer.shutdown().await
        };
        tokio::select! { ended = read => ended, ended = write => ended }
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host())
    }

    pub fn requests(&self) -> Vec<String> {
        self.seen.lock().iter().map(|(_, request)| request.clone()).collect()
    }

    pub fn connections(&self) -> Vec<usize> {
        self.seen.lock().iter().map(|&(number, _)| number).collect()
    }
}

pub async fn read_request(reader: &mut BufReader<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") {
        if reader.read_line(&mut text).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut text).await?;
    Ok(text)
}
