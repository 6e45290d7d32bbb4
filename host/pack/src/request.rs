//! What a pack asks for.
//!
//! Invariant: a request is a stranger's text. It can name a thing to reach, but never an operator's
//! options, a guest's path or where a secret comes from, and its words say all that it allows.

use std::path::{Component, Path};

use plane_graph::{
    Failure,
    grants::{EnvGrant, Scope, SecretGrant, SecretSource, Service, Slot, Target, files::tidy},
    text::shorten,
};
use serde::{Deserialize, Serialize};

const LONGEST_TEXT: usize = 500;
/// Stands for the host that a parameter will name. No such host can exist.
const SOME_HOST: &str = "some-host.invalid";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Read,
    Write,
    Net,
    Env,
    Secret,
    Model,
    Tool,
    Agent,
    Exec,
    Mail,
}

impl Kind {
    pub const ALL: [Self; 10] = {
        use Kind::*;
        [Read, Write, Net, Env, Secret, Model, Tool, Agent, Exec, Mail]
    };

    /// Its key in `[[grants]]`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Net => "net",
            Self::Env => "env",
            Self::Secret => "secret",
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Agent => "agent",
            Self::Exec => "exec",
            Self::Mail => "mail",
        }
    }

    pub fn service(self) -> Option<Service> {
        Service::named(self.key())
    }

    pub fn is_files(self) -> bool {
        matches!(self, Self::Read | Self::Write)
    }

    /// Whether a person can be asked about each use.
    pub fn can_ask(self) -> bool {
        !matches!(self, Self::Env | Self::Secret)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub kind: Kind,
    /// As the kind's flag takes it. For a path or a host, `--NAME` stands for the user's argument.
    pub what: String,
    pub reason: String,
    /// The pack works without it, so it is off until the user turns it on.
    #[serde(default)]
    pub optional: bool,
}

impl Request {
    pub fn check(&self) -> Result<(), Failure> {
        let problem = |why: &str| Err(Failure::invalid(why));
        let what = self.what.as_str();
        let checked = match self.kind {
            _ if what.is_empty() || what != what.trim() => problem("it is empty, or has a space at an end"),
            _ if what.len().max(self.reason.len()) > LONGEST_TEXT => problem("it or its reason is over 500 bytes"),
            _ if what.contains(char::is_control) => problem("it holds a control character"),
            _ if self.reason.trim().is_empty() => Err(Failure::invalid("it gives no reason")
                .hint("add `reason = \"…\"`, which is shown to whoever installs it")),
            Kind::Read | Kind::Write if what.contains("::") => problem("only the user can choose a guest's path"),
            Kind::Read | Kind::Write if Path::new(what).components().any(|part| part == Component::ParentDir) => {
                problem("a requested path cannot hold `..`")
            }
            kind if kind != Kind::Secret && !kind.is_files() && what.contains(';') => {
                problem("only the user can give a grant options")
            }
            Kind::Net => self.scope().map(drop),
            Kind::Env if what.contains('=') => problem("it names a variable, without a value"),
            Kind::Env => EnvGrant::parse(what, |_| Some(String::new())).map(drop),
            Kind::Secret if self.secret()?.source != SecretSource::Variable => {
                Err(Failure::invalid("only the user says where a secret comes from").hint("write `NAME@HOST`"))
            }
            kind if let Some(service) = kind.service() => service.parse_name(what).map(drop),
            _ => Ok(()),
        };
        checked.map_err(|failure| failure.context(format_args!("the request for `{}`", shorten(&self.written(), 100))))
    }

    /// As in `read=data`.
    pub fn written(&self) -> String {
        format!("{}={}", self.kind.key(), self.what)
    }

    /// The parameter that it is tied to, without its dashes.
    pub fn parameter(&self) -> Option<&str> {
        let place = if self.kind == Kind::Net { self.what.rsplit(' ').next()? } else { &self.what };
        place.strip_prefix("--").filter(|_| self.kind.is_files() || self.kind == Kind::Net)
    }

    /// Of a request for the network, with `host` in place of its parameter.
    pub fn scope_at(&self, host: &str) -> Result<Scope, Failure> {
        match self.parameter() {
            Some(name) => Scope::parse(&format!("{}{host}", &self.what[..self.what.len() - name.len() - 2])),
            None => Scope::parse(&self.what),
        }
    }

    fn scope(&self) -> Result<Scope, Failure> {
        match self.kind {
            Kind::Secret => Ok(self.secret()?.scope),
            _ => self.scope_at(SOME_HOST),
        }
    }

    pub fn secret(&self) -> Result<SecretGrant, Failure> {
        SecretGrant::parse(&self.what, Path::new("/"))
    }

    /// Whether whoever agreed to this has agreed to `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let holds_scope = || match (self.scope(), other.scope()) {
            (Ok(own), Ok(theirs)) => own.intersect(&theirs) == Some(theirs),
            _ => false,
        };
        match (self.kind, other.kind) {
            _ if self.parameter() != other.parameter() => false,
            (Kind::Read, Kind::Read) | (Kind::Write, Kind::Read | Kind::Write) => {
                let [own, theirs] = [self, other].map(|request| tidy(Path::new(&request.what)));
                let start = |path: &Path| (path.is_absolute(), path.starts_with("~"));
                start(&own) == start(&theirs) && theirs.starts_with(own)
            }
            (Kind::Net, Kind::Net) => holds_scope(),
            (Kind::Secret, Kind::Secret) => {
                let [own, theirs] = [self, other].map(|request| request.secret().map(|it| (it.name, it.slot)).ok());
                let is_plain = |request: &Self| request.scope().is_ok_and(|scope| scope.is_plain_only());
                own == theirs && holds_scope() && is_plain(self) >= is_plain(other)
            }
            (own, theirs)
                if own == theirs
                    && let Some(service) = own.service() =>
            {
                self.shared_name(other).is_some_and(|shared| service.parse_name(&other.what) == Ok(shared))
            }
            (own, theirs) => own == theirs && self.what == other.what,
        }
    }

    /// What two requests for the same kind of service both name.
    fn shared_name(&self, other: &Self) -> Option<String> {
        let service = self.kind.service().filter(|_| self.kind == other.kind)?;
        let [own, theirs] = [self, other].map(|request| service.parse_name(&request.what).ok());
        service.intersect(&own?, &theirs?)
    }

    /// Whether agreeing to this lets through what denying `other` is meant to stop.
    pub fn defeats(&self, other: &Self) -> bool {
        let spans = || matches!((self.scope(), other.scope()), (Ok(own), Ok(theirs)) if own.spans(&theirs));
        let are_alike = [self.kind, other.kind] == [Kind::Net; 2] && self.parameter() == other.parameter();
        self.covers(other) || (are_alike && spans() && !other.covers(self))
    }

    /// The part of this request that `other` may allow too. That is all of it
    /// where only a run can tell, as with a parameter.
    pub fn shared_with(&self, other: &Self) -> Option<Self> {
        let start = |request: &Self| {
            let path = tidy(Path::new(&request.what));
            (path.is_absolute(), path.starts_with("~"))
        };
        let what = match (self.kind, other.kind) {
            (Kind::Net, Kind::Net) if self.parameter().or(other.parameter()).is_none() => {
                self.scope().ok()?.intersect(&other.scope().ok()?)?.to_string()
            }
            (Kind::Net, Kind::Net) | (Kind::Read, Kind::Read) | (Kind::Read | Kind::Write, Kind::Write) => {
                let is_unknown =
                    self.parameter() != other.parameter() || self.kind == Kind::Net || start(self) != start(other);
                match self.covers(&Self { kind: self.kind, ..other.clone() }) {
                    true => other.what.clone(),
                    false if is_unknown || other.covers(self) => self.what.clone(),
                    false => return None,
                }
            }
            _ => self.shared_name(other)?,
        };
        Some(Self { what, ..self.clone() })
    }

    /// What it allows, in plain words. Hosts are shown as they are matched, so no look-alike hides.
    pub fn words(&self) -> String {
        let what = &self.what;
        let place = || match (self.parameter(), tidy(Path::new(what))) {
            (Some(_), _) => format!("the file or directory that you give as `{what}`"),
            (_, path) if path == Path::new("/") => "every file on this machine".into(),
            (_, path) if path == Path::new("~") => "everything in your home directory".into(),
            (_, path) if path == Path::new("") => "everything in the directory that you run it from".into(),
            (_, path) if path.is_absolute() || path.starts_with("~") => format!("`{}`", path.display()),
            (_, path) => format!("`{}` in the directory that you run it from", path.display()),
        };
        let scope = self.scope().map(|scope| scope.to_string()).unwrap_or_default();
        let (methods, host) =
            scope.split_once(' ').map_or((String::new(), &*scope), |(it, host)| (format!("{it} "), host));
        let host = match self.parameter() {
            Some(name) => format!("the site that you give as `--{name}`"),
            None if self.is_any_host() => format!("any host (`{host}`)"),
            None => format!("`{host}`"),
        };
        match self.kind {
            Kind::Read => format!("Read {}", place()),
            Kind::Write => format!("Read, change and delete {}", place()),
            Kind::Net => format!("Send {methods}requests to {host}"),
            Kind::Env => format!("See your variable `{what}`"),
            Kind::Secret => {
                let (name, slot) = self.secret().map_or((what.clone(), None), |it| (it.reference(), Some(it.slot)));
                let slot = match slot {
                    Some(Slot::Header(name)) => format!(" in the header `{name}`"),
                    Some(Slot::Query(name)) => format!(" in the parameter `{name}`"),
                    Some(Slot::Path) => " in the path".into(),
                    _ => String::new(),
                };
                format!("Send your secret `{name}`{slot} with {methods}requests to {host}, without seeing it")
            }
            Kind::Model | Kind::Tool | Kind::Agent if what == "*" => format!("Use any {}", self.kind.key()),
            Kind::Exec if what == "*" => "Run any program that you grant with `--allow-exec`".into(),
            Kind::Mail if what == "*" => "Send e-mail to anyone".into(),
            Kind::Mail => format!("Send e-mail to `{what}`"),
            Kind::Model => format!("Use the model `{what}`"),
            Kind::Tool => format!("Use the tool `{what}`"),
            Kind::Agent => format!("Talk to the agent {host}"),
            Kind::Exec => format!("Run the program `{what}`"),
        }
    }

    fn names_host(&self, host: &str) -> bool {
        let target = Target::new("GET", &format!("https://{host}"));
        matches!(self.kind, Kind::Net | Kind::Secret)
            && self.parameter().is_none()
            && self.scope().is_ok_and(|scope| target.is_ok_and(|target| scope.names(&target.origin.host)))
    }

    /// `*`, or all of a top-level domain, in which anybody can register a name.
    fn is_any_host(&self) -> bool {
        let scope = self.scope().map(|scope| scope.to_string()).unwrap_or_default();
        let under = scope.split_once("*.").and_then(|(_, rest)| rest.split([':', '/']).next());
        self.names_host(SOME_HOST) || under.is_some_and(|parent| !parent.contains('.'))
    }
}

/// What a person should know before granting all of `requests`.
pub fn dangers(requests: &[&Request]) -> Vec<&'static str> {
    let any = |test: &dyn Fn(&Request) -> bool| requests.iter().any(|request| test(request));
    let home = std::env::home_dir();
    let real_home = home.as_ref().and_then(|home| home.canonicalize().ok());
    let homes = Vec::from_iter([Some("~".into()), home, real_home].into_iter().flatten());
    let is_vast = |it: &Request| {
        let path = tidy(Path::new(&it.what));
        path == Path::new("/") || (path != Path::new("") && homes.iter().any(|home| home.starts_with(&path)))
    };
    let is_hidden = |it: &Request| {
        let path = tidy(Path::new(&it.what));
        homes.iter().any(|home| path.strip_prefix(home).is_ok_and(|rest| rest.to_string_lossy().starts_with('.')))
    };
    let reaches = |test: fn(&Scope) -> bool| {
        any(&|it| {
            matches!(it.kind, Kind::Net | Kind::Secret | Kind::Agent) && it.scope().is_ok_and(|scope| test(&scope))
        })
    };
    let is_way_out = |it: &Request| matches!(it.kind, Kind::Net | Kind::Model | Kind::Tool | Kind::Agent | Kind::Mail);
    let found = [
        (any(&|it| it.kind == Kind::Net && it.is_any_host()), "It can reach any host on the internet."),
        (any(&|it| it.kind == Kind::Secret && it.is_any_host()), "It can send your secret to any host."),
        (reaches(Scope::is_this_machine), "It can reach services on this machine."),
        (reaches(Scope::is_private_address), "It can reach services on your private network."),
        (
            any(&|it| it.kind.is_files()) && any(&is_way_out),
            "It can both read files and use the network, so it could send your files away.",
        ),
        (any(&|it| it.kind.is_files() && is_vast(it)), "It can reach all your files, keys and passwords included."),
        (
            any(&|it| it.kind.is_files() && is_hidden(it)),
            "It can reach hidden files in your home directory, where keys and start-up scripts are kept.",
        ),
        (any(&|it| it.kind == Kind::Exec), "It can run programs, whose use of its files is not recorded."),
    ];
    found.into_iter().filter_map(|(holds, danger)| holds.then_some(danger)).collect()
}
