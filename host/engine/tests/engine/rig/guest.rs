//! Closures in place of WebAssembly. A plugin's bytes are the name of its build.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use plane_graph::{
    Digest, Failure, NodeId, Time,
    call::{Call, Deadline, Level, Message, Note, Reply, Request, Wait},
    description::{CommandType, Description, NodeType},
    effect::{Effect, EffectReply},
    http::{HttpCall, HttpReply, HttpRequest},
    seam::{Exit, Host, Job, Plugin, Sandbox},
    step::Step,
};
use serde_json::{Value, json};

/// How a closure leaves other than with a result.
pub enum Ended {
    Failed(Failure),
    Next(Box<Step>),
    Halted,
}

impl From<Failure> for Ended {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

type Code = Arc<dyn Fn(Ctx, Value) -> BoxFuture<'static, Result<Value, Ended>> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Guests {
    nodes: HashMap<String, Code>,
    /// Every call that any sandbox has made, replayed ones included.
    calls: Arc<AtomicU64>,
}

impl Guests {
    /// Adds a node type. Each declares the command `tell`, which takes an integer.
    pub fn node<F>(mut self, name: &str, code: impl Fn(Ctx, Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Value, Ended>> + Send + 'static,
    {
        self.nodes.insert(name.into(), Arc::new(move |ctx, input| Box::pin(code(ctx, input))));
        self
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }
}

struct Build {
    name: String,
    guests: Guests,
    description: Description,
}

#[async_trait]
impl Sandbox for Guests {
    async fn cached(&self, _: Digest) -> Option<Arc<dyn Plugin>> {
        None
    }

    async fn compile(&self, _: Digest, wasm: Bytes) -> Result<Arc<dyn Plugin>, Failure> {
        let tell = CommandType { name: "tell".into(), description: None, input: Some(json!({ "type": "integer" })) };
        let node = |name: &String| NodeType { name: name.clone(), commands: vec![tell.clone()], ..NodeType::default() };
        let nodes = self.nodes.keys().map(node).collect();
        let description = Description { name: "test".into(), nodes, ..Description::default() };
        Ok(Arc::new(Build { name: String::from_utf8(wasm.into()).unwrap(), guests: self.clone(), description }))
    }
}

#[async_trait]
impl Plugin for Build {
    fn description(&self) -> &Description {
        &self.description
    }

    async fn run(&self, job: Job, host: Arc<dyn Host>) -> Exit {
        let ctx = Ctx { host, seed: job.seed, build: self.name.clone(), calls: self.guests.calls.clone() };
        match self.guests.nodes[job.node_type.as_str()](ctx, job.input.parse().unwrap()).await {
            Ok(result) => Exit::Done(result.into()),
            Err(Ended::Failed(failure)) => Exit::Failed(failure),
            Err(Ended::Next(step)) => Exit::Next(step),
            Err(Ended::Halted) => Exit::Halted,
        }
    }
}

pub fn step(node: &str, input: Value) -> Step {
    Step::new(node, input.into())
}

pub struct Ctx {
    host: Arc<dyn Host>,
    pub seed: Digest,
    pub build: String,
    calls: Arc<AtomicU64>,
}

pub type Joined = Vec<(NodeId, Result<Value, Failure>)>;

/// Gives the fields of the reply that a call must have.
macro_rules! expect {
    ($reply:expr, $pattern:pat => $fields:expr) => {
        match $reply {
            $pattern => Ok($fields),
            other => panic!("unexpected reply {other:?}"),
        }
    };
}

impl Ctx {
    pub async fn ask_host(&self, call: impl Into<Call>) -> Result<Reply, Ended> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        match self.host.call(call.into()).await {
            Ok(Reply::Failed(failure)) => Err(failure.into()),
            Ok(reply) => Ok(reply),
            Err(_) => Err(Ended::Halted),
        }
    }

    pub async fn request(&self, request: Request) -> Result<Reply, Ended> {
        self.ask_host(Call::Request(request)).await
    }

    pub async fn spawn(&self, step: Step) -> Result<NodeId, Ended> {
        expect!(self.ask_host(Call::Spawn(step.into())).await?, Reply::Node(node) => node)
    }

    pub async fn join(&self, nodes: &[NodeId], need: usize) -> Result<Joined, Ended> {
        let reply = self.ask_host(Call::Wait(Wait::Join { nodes: nodes.into(), need: need as u32 }, None)).await?;
        let parsed = |(node, outcome): (_, Result<plane_graph::Json, _>)| (node, outcome.map(|it| it.parse().unwrap()));
        expect!(reply, Reply::Joined(outcomes) => outcomes.into_iter().map(parsed).collect())
    }

    /// Starts a child and gives its outcome.
    pub async fn attempt(&self, step: Step) -> Result<Result<Value, Failure>, Ended> {
        let child = self.spawn(step).await?;
        Ok(self.join(&[child], 1).await?.remove(0).1)
    }

    pub async fn call(&self, step: Step) -> Result<Value, Ended> {
        Ok(self.attempt(step).await??)
    }

    pub async fn next_ended(&self) -> Result<Option<NodeId>, Ended> {
        expect!(self.ask_host(Call::Wait(Wait::NextEnded, None)).await?, Reply::Ended(node) => node)
    }

    pub async fn sleep(&self, span: Duration) -> Result<(), Ended> {
        self.ask_host(Call::Wait(Wait::Sleep, Some(Deadline::After(span)))).await.map(drop)
    }

    pub async fn receive(&self, timeout: Option<Duration>) -> Result<Option<(u64, Message)>, Ended> {
        expect!(self.ask_host(Call::Wait(Wait::Receive, timeout.map(Deadline::After))).await?, Reply::Message(it) => it)
    }

    pub async fn approve(&self, action: &str, params: Value) -> Result<String, Ended> {
        let request = Request::Approve { action: action.into(), params: params.into(), timeout_ms: None };
        expect!(self.request(request).await?, Reply::Approved(by) => by)
    }

    pub async fn now(&self) -> Result<Time, Ended> {
        expect!(self.ask_host(Call::Clock).await?, Reply::Time(time) => time)
    }

    pub async fn log(&self, text: &str) -> Result<(), Ended> {
        self.ask_host(Note::Log(Level::Info, text.into())).await.map(drop)
    }

    /// A request whose body differs from seed to seed and from instant to instant.
    pub async fn http(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Result<Effect, Ended> {
        let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string().into())).collect();
        let body = format!("{:.8} {}", self.seed, self.now().await?).into();
        Ok(Effect::Http(HttpCall::Send(HttpRequest {
            method: method.into(),
            url: path.into(),
            headers,
            body,
            timeouts: Default::default(),
        })))
    }

    /// The body of a successful response.
    pub fn body(reply: Reply) -> Result<Value, Ended> {
        match reply {
            Reply::Effect(EffectReply::Http(HttpReply::Response(response))) if response.status == 200 => {
                Ok(String::from_utf8_lossy(&response.body).into())
            }
            other => Err(Failure::error(format!("the request failed: {other:?}")).into()),
        }
    }

    pub async fn send(&self, method: &str, path: &str) -> Result<Value, Ended> {
        Self::body(self.ask_host(self.http(method, path, &[]).await?).await?)
    }
}
