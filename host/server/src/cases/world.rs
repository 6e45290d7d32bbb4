//! The world of a case: its HTTP stand-ins, and real files in a directory of its own.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    path::{Component, Path, PathBuf},
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use plane_effects::Outside;
use plane_graph::{
    Failure, RunId,
    effect::{Effect, EffectReply, Verdict},
    grants::{Access, EnvGrant, FileGrant, Grants, NetGrant, Service, ServiceGrant, Target},
    http::{HttpCall, HttpReply, HttpRequest, HttpResponse},
    model::ModelCall,
    seam::{Acted, Attempt, Denial, Effects, NodeContext, Permit, World},
    text::shorten,
};
use serde_json::Value;

use super::{Case, Content, Exchange, models::Saying};
use crate::config::Values;

pub(super) struct StandIns {
    /// The guest's root.
    root: PathBuf,
    files: Outside,
    /// The unused ones, by method and URL.
    http: Mutex<HashMap<String, VecDeque<Exchange>>>,
    /// The unused ones, in order.
    models: Mutex<Vec<Saying>>,
    remote: Mutex<(super::remote::Tools, super::remote::Agents)>,
    pub grants: Grants,
    /// The first request that the case did not foresee.
    pub surprise: OnceLock<Failure>,
}

impl StandIns {
    pub fn new(case: &Case, directory: &Path) -> Result<Self, Failure> {
        let config = Value::from_iter(case.config.clone());
        let mut options = plane_effects::Options::new(directory.join("home"));
        options.configure = Arc::new(move |node| {
            let mut values = Values::bundled(node.config_defaults.as_ref());
            values.merge(&Values::bundled(Some(&config)));
            Ok(values.into_pairs())
        });
        let env = case.env.iter().map(|(name, value)| EnvGrant { name: name.clone(), value: value.clone() }).collect();
        let (grants, files) = (Grants { env, ..Grants::default() }, Outside::new(options));
        let models = Mutex::new(case.models.clone());
        let remote = Mutex::new((case.tools.clone(), case.agents.clone()));
        let mut world = Self {
            root: directory.join("root"),
            files,
            http: Mutex::default(),
            models,
            remote,
            grants,
            surprise: OnceLock::new(),
        };
        world.add_file("/", &Content(Value::Null))?;
        case.files.iter().try_for_each(|(path, content)| world.add_file(path, content))?;
        case.http.iter().try_for_each(|exchange| world.add_exchange(exchange))?;
        let named = case.models.iter().map(|saying| ServiceGrant::parse(Service::Model, saying.model(), false));
        world.grants.extend(Grants { services: named.collect::<Result<_, _>>()?, ..Grants::default() });
        world
            .grants
            .extend(Grants { services: [case.tools.grants()?, case.agents.grants()?].concat(), ..Grants::default() });
        Ok(world)
    }

    pub fn place(&self, path: &str) -> Result<PathBuf, Failure> {
        match Path::new(path).components().any(|part| part == Component::ParentDir) {
            true => Err(Failure::invalid(format!("the path `{path}` holds `..`")).hint("write it from the root")),
            false => Ok(self.root.join(path.trim_start_matches('/'))),
        }
    }

    fn add_file(&mut self, path: &str, content: &Content) -> Result<(), Failure> {
        let place = self.place(path)?;
        let made = match place.parent().filter(|_| !path.ends_with('/')) {
            Some(parent) => fs::create_dir_all(parent).and_then(|()| fs::write(&place, content.bytes())),
            None => fs::create_dir_all(&place),
        };
        made.map_err(|error| Failure::invalid(format!("cannot make the file `{path}`: {error}")))?;
        // A node's own `/tmp` hides all but what is granted in it by name.
        let in_tmp = path.trim_start_matches('/').strip_prefix("tmp/").and_then(|rest| rest.split('/').next());
        let mount = in_tmp.filter(|name| !name.is_empty()).map_or("/".into(), |name| format!("/tmp/{name}"));
        let spec = format!("{}::{mount}", self.place(&mount)?.display());
        let grant = FileGrant::parse(&spec, Access::Write, false, &self.root)?;
        if !self.grants.files.contains(&grant) {
            self.grants.files.push(grant);
        }
        Ok(())
    }

    /// Its host is granted, so that a step that narrows its grants is refused as it really would be.
    fn add_exchange(&mut self, exchange: &Exchange) -> Result<(), Failure> {
        let parts = exchange.request.trim().split_once(' ');
        let (method, url) =
            parts.and_then(|(method, url)| Some((method, url.trim().parse::<url::Url>().ok()?))).ok_or_else(|| {
                Failure::invalid(format!("`{}` is not a request", exchange.request))
                    .hint("write it like `GET https://example.com/`")
            })?;
        let grant = NetGrant::parse(&url.origin().ascii_serialization(), false)?;
        if !self.grants.net.contains(&grant) {
            self.grants.net.push(grant);
        }
        self.http.get_mut().entry(key(method, url.as_str())).or_default().push_back(exchange.clone());
        Ok(())
    }

    fn take(&self, request: &HttpRequest) -> Result<Exchange, Failure> {
        let (key, mut unused) = (key(&request.method, &request.url), self.http.lock());
        let alike = unused.entry(key.clone()).or_default();
        let fits = |exchange: &Exchange| exchange.body.as_ref().is_none_or(|body| body.means(&request.body));
        let taken = match alike.iter().position(fits) {
            Some(index) if alike[index].repeat => alike.get(index).cloned(),
            index => index.and_then(|index| alike.remove(index)),
        };
        taken.ok_or_else(|| {
            let body = shorten(&String::from_utf8_lossy(&request.body), 300);
            let with_body = if body.is_empty() { body } else { format!(" with the body {body}") };
            Failure::error(format!("no stand-in is left for {key}{with_body}"))
                .hint(format!(r#"if it is right, add {{"request": {}, "response": …}} to "http""#, Value::from(key)))
        })
    }

    /// A request that would have changed something, and was never sent.
    pub fn unsent(&self) -> Option<String> {
        let is_write = |key: &str| !["GET ", "HEAD ", "OPTIONS "].iter().any(|method| key.starts_with(method));
        let unused = self.http.lock();
        let unsent = unused.iter().filter(|(key, left)| is_write(key) && left.iter().any(|exchange| !exchange.repeat));
        unsent.map(|(key, _)| key.clone()).min().or_else(|| {
            let (tools, agents) = &*self.remote.lock();
            tools.unsent().or_else(|| agents.unsent())
        })
    }

    fn unless_unforeseen<T>(&self, answer: Result<T, Failure>) -> Result<T, Failure> {
        answer.inspect_err(|failure| _ = self.surprise.set(failure.clone()))
    }

    fn say(&self, call: &ModelCall, grants: &Grants) -> Result<Acted, Failure> {
        if self.grants.service_access(Service::Model, call.model()).is_ok() {
            grants.service_access(Service::Model, call.model())?;
        }
        let reply = Saying::answer(&mut self.models.lock(), call);
        Ok(Acted::Replied(self.unless_unforeseen(reply)?, Verdict::Applied))
    }

    fn answer(&self, request: &HttpRequest, grants: &Grants) -> Result<Acted, Failure> {
        let target = Target::new(&request.method, &request.url)?;
        if self.grants.net_access(&target).is_ok() {
            grants.net_access(&target)?;
        }
        let exchange = self.unless_unforeseen(self.take(request))?;
        if let Some(message) = exchange.error {
            return Ok(Acted::Replied(
                EffectReply::Http(HttpReply::Error(Failure::error(message))),
                Verdict::NotApplied,
            ));
        }
        let status = exchange.status.unwrap_or(200);
        let headers = exchange.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let body = exchange.response.map(|content| content.bytes()).unwrap_or_default().into();
        let response = HttpReply::Response(HttpResponse { status, headers, body, rest: None });
        Ok(Acted::Replied(
            EffectReply::Http(response),
            if status < 400 { Verdict::Applied } else { Verdict::NotApplied },
        ))
    }
}

fn key(method: &str, url: &str) -> String {
    format!("{} {}", method.to_uppercase(), url.parse::<url::Url>().as_ref().map_or(url, url::Url::as_str))
}

/// Every case's engine has one of these.
pub(super) struct Scenery(pub Arc<StandIns>);

#[async_trait]
impl World for Scenery {
    fn enter(&self, node: NodeContext) -> Arc<dyn Effects> {
        Arc::new(Session { files: self.0.files.enter(node), world: self.0.clone() })
    }

    async fn purge(&self, run: RunId) {
        self.0.files.purge(run).await;
    }
}

struct Session {
    world: Arc<StandIns>,
    files: Arc<dyn Effects>,
}

#[async_trait]
impl Effects for Session {
    async fn check(&self, attempt: Attempt<'_>) -> Result<Permit, Denial> {
        let (world, grants) = (&self.world, attempt.grants);
        let acted = match attempt.effect {
            Effect::File(_) | Effect::Config | Effect::Stdin => return self.files.check(attempt).await,
            Effect::Http(HttpCall::Send(request)) => world.answer(request, grants),
            Effect::Model(call) => world.say(call, grants),
            Effect::Tool(call) => world.unless_unforeseen(world.remote.lock().0.answer(call, grants, &world.grants)),
            Effect::Agent(call) => world.unless_unforeseen(world.remote.lock().1.answer(call, grants, &world.grants)),
            // Whatever else reaches outside is refused, so that a new capability is never let through.
            other => Ok(Acted::Failed(Failure::error(format!("a case has no stand-in for: {}", other.describe())))),
        };
        let acted = acted.map_err(Denial::Refused)?;
        Ok(Permit { intent: None, ask: false, digest_only: false, action: Box::pin(std::future::ready(acted)) })
    }

    fn holds_open(&self) -> bool {
        self.files.holds_open()
    }
}
