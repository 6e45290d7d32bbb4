//! A client of the API, which starts the runtime when there is none.
//!
//! Invariant: a request is sent again only if it is repeatable, or was certainly not served.

mod launch;
mod plugins;
mod remote;

use std::{marker::PhantomData, path::PathBuf, sync::Arc};

pub use launch::Launch;
use parking_lot::Mutex;
use plane_graph::Failure;
use remote::Frames;
pub use remote::Remote;
pub(crate) use remote::causes;

use crate::{
    Home, Server,
    api::Request,
    wire::{Build, Greeting, Hello, Meeting, Part, Wire},
};

/// How many runtimes in a row may die over one request before the client gives up.
const MOST_DEATHS: usize = 20;

/// Clones share their connections. Each request in flight has one of its own.
#[derive(Clone)]
pub struct Client(Arc<Shared>, Option<Arc<Remote>>);

struct Shared {
    home: Home,
    program: PathBuf,
    build: Build,
    launch: Launch,
    user: String,
    idle: Mutex<Vec<Wire>>,
    hosted: Mutex<Option<Server>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("the runtime stopped before it had answered")]
    Lost,
    /// Only with [`Launch::Never`].
    #[error("the runtime is not running")]
    Absent,
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let failure = Self::error(error.to_string());
        match error {
            ClientError::Failed(failure) => failure,
            ClientError::Lost => failure.hint(
                "the request may have taken effect, so look before you repeat it; see runtime.log in plane's home",
            ),
            ClientError::Absent => failure.hint("start it with `plane runtime start`"),
        }
    }
}

impl Client {
    /// `program` is the `plane` binary. Nothing connects until the first request.
    pub fn new(home: Home, program: PathBuf, launch: Launch) -> Self {
        let named = ["PLANE_USER", "USER", "LOGNAME"].iter().filter_map(|name| std::env::var(name).ok());
        let user = named.into_iter().find(|name| !name.is_empty());
        let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        Self::of(home, program, launch, user)
    }

    /// A client with connections of its own, whose doings are recorded under another name.
    pub fn acting_as(&self, user: String) -> Self {
        Self::of(self.0.home.clone(), self.0.program.clone(), self.0.launch, user).through(self.1.clone())
    }

    /// With a server, requests go there under the token's name, and the home is only a cache.
    pub fn through(self, server: Option<Arc<Remote>>) -> Self {
        Self(self.0, server)
    }

    fn of(home: Home, program: PathBuf, launch: Launch, user: String) -> Self {
        let build = Build::of(&program);
        Self(
            Arc::new(Shared { home, program, build, launch, user, idle: Mutex::default(), hosted: Mutex::default() }),
            None,
        )
    }

    pub fn home(&self) -> &Home {
        &self.0.home
    }

    pub fn launches(&self) -> Launch {
        self.0.launch
    }

    /// Whether the runtime is in this process.
    pub fn is_hosting(&self) -> bool {
        self.0.hosted.lock().is_some()
    }

    /// The person whom decisions are recorded as made by.
    pub fn user(&self) -> &str {
        &self.0.user
    }

    /// Gives the reply, and drops any items.
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Reply, ClientError> {
        let mut answer = self.send(request).await?;
        loop {
            if let Next::Reply(reply) = answer.next().await? {
                return Ok(reply);
            }
        }
    }

    /// Returns when the first part of the answer has come.
    pub async fn send<R: Request>(&self, request: &R) -> Result<Answer<R>, ClientError> {
        if let Some(server) = &self.1 {
            let source = Some(Source::Server(server.send(request).await?.into()));
            return Ok(Answer { client: self.clone(), source, first: None, request: PhantomData });
        }
        for _ in 0..MOST_DEATHS {
            let Some(mut wire) = self.deliver(request).await? else { continue };
            match wire.receive().await {
                Ok(frame) => {
                    let first = Some(frame.decode()?);
                    return Ok(Answer {
                        client: self.clone(),
                        source: Some(Source::Socket(wire)),
                        first,
                        request: PhantomData,
                    });
                }
                Err(_) if R::REPEATABLE => self.0.idle.lock().clear(),
                Err(_) => break,
            }
        }
        Err(ClientError::Lost)
    }

    /// The connection on which `request` is being served, or none if no runtime took it.
    async fn deliver<R: Request>(&self, request: &R) -> Result<Option<Wire>, ClientError> {
        let queue = |wire: &mut Wire| wire.queue(R::NAME).and_then(|()| wire.queue(request));
        let idle = self.0.idle.lock().pop();
        if let Some(mut wire) = idle {
            queue(&mut wire)?;
            if wire.flush().await.is_ok() {
                return Ok(Some(wire));
            }
            self.0.idle.lock().clear();
        }
        let starts = self.0.launch != Launch::Never;
        if let Some(mut wire) = self.greet(if starts { Meeting::DeclineIfOlder } else { Meeting::Serve }).await? {
            queue(&mut wire)?;
            if welcomed(&mut wire).await {
                return Ok(Some(wire));
            }
        }
        if !starts {
            return Err(ClientError::Absent);
        }
        self.launch().await?;
        Ok(None)
    }

    /// A connection with a `Hello` queued, or none if nobody listens.
    async fn greet(&self, meeting: Meeting) -> Result<Option<Wire>, Failure> {
        let Some(mut wire) = self.0.home.connect().await?.map(Wire::new) else { return Ok(None) };
        wire.queue(&Hello { build: self.0.build.clone(), user: self.0.user.clone(), meeting })?;
        Ok(Some(wire))
    }
}

async fn welcomed(wire: &mut Wire) -> bool {
    wire.flush().await.is_ok() && wire.receive().await.is_ok_and(|frame| frame.decode() == Ok(Greeting::Welcome))
}

/// The parts of the answer to one request. Dropping it tells the runtime that nobody waits.
pub struct Answer<R: Request> {
    client: Client,
    source: Option<Source>,
    first: Option<Part<R::Item, R::Reply>>,
    request: PhantomData<R>,
}

enum Source {
    Socket(Wire),
    Server(Box<Frames>),
}

pub enum Next<R: Request> {
    Item(R::Item),
    Reply(R::Reply),
}

impl<R: Request> Answer<R> {
    /// Waits until [`Self::next`] has something. Unlike that, it may be dropped at any point.
    pub async fn ready(&mut self) {
        match (&self.first, &mut self.source) {
            (None, Some(Source::Socket(wire))) => wire.stirred().await,
            (None, Some(Source::Server(frames))) => _ = frames.ready().await,
            _ => {}
        }
    }

    pub async fn next(&mut self) -> Result<Next<R>, ClientError> {
        let part = match (self.first.take(), &mut self.source) {
            (Some(first), _) => first,
            (None, Some(Source::Socket(wire))) => wire.receive().await.map_err(|_| ClientError::Lost)?.decode()?,
            (None, Some(Source::Server(frames))) => frames.receive().await.ok_or(ClientError::Lost)?.decode()?,
            (None, None) => return Err(ClientError::Lost),
        };
        let last = match part {
            Part::Item(item) => return Ok(Next::Item(item)),
            Part::Reply(reply) => Ok(Next::Reply(reply)),
            Part::Failed(failure) => Err(failure.into()),
        };
        if let Some(Source::Socket(wire)) = self.source.take() {
            self.client.0.idle.lock().push(wire);
        }
        last
    }
}
