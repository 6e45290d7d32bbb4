//! What a person has said to each of a pack's requests, and the grants that follow.
//!
//! Invariant: no grant goes past its request. One that is tied to a parameter is made only of the
//! input that the person typed, to which the host adds no defaults.

use std::{
    io,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use plane_graph::{
    Failure, Time,
    grants::{
        Access, EnvGrant, FileGrant, Grants, NetGrant, SecretGrant, SecretSource, ServiceGrant, Target, files::tidy,
    },
    text::shorten,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::request::{Kind, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Denied,
    /// A person approves each use.
    Ask,
    Allowed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Consent {
    pub request: Request,
    pub decision: Decision,
    /// The part of the request that the decision is for, if not all.
    pub narrowed: Option<String>,
    pub by: String,
    pub at: String,
}

pub fn now() -> String {
    Time::default().after(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()).to_string()
}

impl Consent {
    /// What accepting a pack as it is means for `request`.
    pub fn offered(request: &Request, by: &str) -> Self {
        let decision = if request.optional { Decision::Denied } else { Decision::Allowed };
        Self { request: request.clone(), decision, narrowed: None, by: by.into(), at: now() }
    }

    /// The earlier answer that holds for `request` in a new version, or none if it asks for more.
    pub fn carried_over(earlier: &[Self], request: &Request) -> Option<Self> {
        let is_same = |old: &&Self| old.request.written() == request.written();
        let includes = |old: &&Self| old.decision != Decision::Denied && old.granted().covers(request);
        let wider = || earlier.iter().filter(includes).min_by_key(|old| old.decision);
        match earlier.iter().find(is_same) {
            Some(same) => Some(Self { request: request.clone(), ..same.clone() }),
            None => wider().filter(|_| !request.optional).map(|old| {
                let narrowed = old.narrowed.clone().filter(|_| request.kind == Kind::Secret);
                let source = narrowed.and_then(|text| Some(text.rsplit_once('@')?.0.to_owned()));
                let narrowed = source.zip(request.what.rsplit_once('@')).map(|(own, (_, to))| format!("{own}@{to}"));
                Self { request: request.clone(), narrowed, ..old.clone() }
            }),
        }
    }

    /// The request, as far as it was narrowed.
    pub fn granted(&self) -> Request {
        Request { what: self.narrowed.clone().unwrap_or_else(|| self.request.what.clone()), ..self.request.clone() }
    }

    pub fn decide(&mut self, decision: Decision, by: &str) -> Result<(), Failure> {
        if decision == Decision::Ask && !self.request.kind.can_ask() {
            return Err(Failure::invalid(format!("plane cannot ask about each use of `{}`", self.request.written()))
                .hint("for a secret, have it ask about the secret's host"));
        }
        (self.decision, self.by, self.at) = (decision, by.into(), now());
        Ok(())
    }

    /// Allows only `text`, which is typed in `directory`. For a secret it may also say where the
    /// value comes from.
    pub fn narrow(&mut self, text: &str, directory: &Path, by: &str) -> Result<(), Failure> {
        let mut part = Request { what: text.trim().into(), ..self.request.clone() };
        if part.kind == Kind::Secret {
            part.what = SecretGrant::parse(text, directory)?.to_string();
        } else {
            part.check()?;
        }
        if !self.request.covers(&part) {
            return Err(Failure::invalid(format!("`{}` is not a part of `{}`", shorten(text, 200), self.request.what))
                .hint("name a path inside it, or fewer hosts, methods or paths"));
        }
        self.narrowed = Some(part.what);
        self.decide(if self.decision == Decision::Ask { Decision::Ask } else { Decision::Allowed }, by)
    }
}

/// If `consent` is a denial that another of `consents` makes void, the other's number.
pub fn defeated_by(consents: &[Consent], consent: &Consent) -> Option<usize> {
    let defeats = |other: &Consent| other.decision != Decision::Denied && other.granted().defeats(&consent.granted());
    consents.iter().position(defeats).filter(|_| consent.decision == Decision::Denied).map(|index| index + 1)
}

/// Refuses answers in which a denial or a narrowing would stop nothing. An optional request is off with no denial.
pub fn check_denials(consents: &[Consent]) -> Result<(), Failure> {
    for (number, consent) in (1..).zip(consents).filter(|(_, consent)| consent.decision != Decision::Denied) {
        let allows_all =
            |other: &Consent| other.decision != Decision::Denied && other.granted().covers(&consent.request);
        if let Some(other) =
            consents.iter().position(allows_all).filter(|_| consent.narrowed.is_some() && !allows_all(consent))
        {
            let (written, other) = (consent.request.written(), other + 1);
            let problem =
                format!("request {number}, `{written}`, cannot be narrowed while request {other} allows all of it");
            return Err(Failure::invalid(problem).hint(format!("deny or narrow {other} too")));
        }
    }
    for (number, consent) in (1..).zip(consents).filter(|(_, consent)| !consent.request.optional) {
        if let Some(other) = defeated_by(consents, consent) {
            let written = consent.request.written();
            let ask =
                if consent.request.kind.can_ask() { format!(", or ask about {number} instead") } else { String::new() };
            return Err(Failure::invalid(format!(
                "request {number}, `{written}`, cannot be denied while request {other} allows it"
            ))
            .hint(format!("deny or narrow {other} too{ask}")));
        }
    }
    Ok(())
}

/// Something that a person is asked about under `before`, and that `after` allows unasked.
pub fn lost_ask(before: &[Consent], after: &[Consent]) -> Option<Request> {
    let asks = before.iter().filter(|it| it.decision == Decision::Ask);
    let mut shared = asks.flat_map(|ask| on(after).filter_map(move |it| ask.granted().shared_with(&it.granted())));
    shared.find(|part| asks_about(before, part) && !asks_about(after, part))
}

fn on(consents: &[Consent]) -> impl Iterator<Item = &Consent> {
    consents.iter().filter(|consent| consent.decision != Decision::Denied)
}

/// As with grants: any ask holds for a host, and the innermost path decides for a file.
fn asks_about(consents: &[Consent], part: &Request) -> bool {
    let covering = on(consents).map(|it| (it.granted(), it.decision)).filter(|(granted, _)| granted.covers(part));
    let rank = |(granted, decision): (Request, Decision)| {
        let depth = if part.kind.is_files() { tidy(Path::new(&granted.what)).iter().count() } else { 0 };
        (depth, decision == Decision::Ask && granted.kind == part.kind)
    };
    covering.map(rank).max().is_some_and(|(_, asks)| asks)
}

/// Where and how a person starts a run.
pub struct Occasion<'a> {
    /// As they typed it.
    pub input: &'a Value,
    /// Real and absolute.
    pub directory: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

/// The grants of one run, and why some that were allowed are not among them.
pub fn grants(consents: &[Consent], occasion: &Occasion) -> Result<(Grants, Vec<String>), Failure> {
    let (mut grants, mut left_out) = (Grants::default(), Vec::new());
    for consent in on(consents) {
        let (request, ask) = (consent.granted(), consent.decision == Decision::Ask);
        if let Some(name) = request.parameter() {
            for argument in arguments(occasion.input, name) {
                let tied = tie(&mut grants, &request, argument, ask, occasion.directory);
                tied.map_err(|failure| failure.context(format_args!("`--{name}`")))?;
            }
        } else if let Err(why) = add(&mut grants, &request, ask, occasion) {
            left_out.push(format!("`{}` is not granted: {why}", request.written()));
        }
    }
    Ok((grants, left_out))
}

/// The texts at the dotted `name` in `input`.
fn arguments<'a>(input: &'a Value, name: &str) -> Vec<&'a str> {
    let field = |value: &'a Value, part: &str| value.get(part).or_else(|| value.get(part.replace('-', "_")));
    match name.split('.').try_fold(input, field) {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
        other => other.and_then(Value::as_str).into_iter().collect(),
    }
}

fn access(kind: Kind) -> Access {
    if kind == Kind::Write { Access::Write } else { Access::Read }
}

/// What is to be written need not exist yet, if its directory does.
fn real_host(grant: &FileGrant) -> io::Result<PathBuf> {
    match (grant.host.canonicalize(), grant.host.parent().zip(grant.host.file_name())) {
        (Err(error), Some((directory, name)))
            if error.kind() == io::ErrorKind::NotFound && grant.access == Access::Write =>
        {
            Ok(directory.canonicalize()?.join(name))
        }
        (real, _) => real,
    }
}

fn tie(grants: &mut Grants, request: &Request, argument: &str, ask: bool, directory: &Path) -> Result<(), Failure> {
    if request.kind == Kind::Net {
        let url = if argument.contains("://") { argument.into() } else { format!("https://{argument}") };
        let host = Target::new("GET", &url)?.origin.as_grant();
        if host.contains(['*', ';']) {
            return Err(Failure::invalid(format!("`{}` is not one site", shorten(argument, 100))));
        }
        grants.net.push(NetGrant::parse(&request.scope_at(&host)?.to_string(), ask)?);
        return Ok(());
    }
    if argument.contains("::") {
        return Err(Failure::invalid("a path with `::` cannot be granted").hint("rename it, or name its directory"));
    }
    let mut grant = FileGrant::parse(argument, access(request.kind), ask, directory)?;
    grant.host = real_host(&grant).map_err(|error| {
        Failure::invalid(format!("cannot grant `{argument}`: {error}"))
            .hint("name a path that exists or, to write, one in a directory that does")
    })?;
    grants.files.push(grant);
    Ok(())
}

fn add(grants: &mut Grants, request: &Request, ask: bool, occasion: &Occasion) -> Result<(), Failure> {
    let what = &request.what;
    match request.kind {
        Kind::Read | Kind::Write => grants.files.push(file_grant(request, ask, occasion)?),
        Kind::Net => grants.net.push(NetGrant::parse(what, ask)?),
        Kind::Env if (occasion.variable)(what).is_none() => {}
        Kind::Env => grants.env.push(EnvGrant::parse(what, occasion.variable)?),
        Kind::Secret => match request.secret()? {
            secret if secret.source == SecretSource::Variable && (occasion.variable)(&secret.name).is_none() => {
                return Err(Failure::invalid(format!("the variable `{}` is not set", secret.name)));
            }
            secret => grants.secrets.push(secret),
        },
        // It only keeps the programs that flags grant.
        Kind::Exec if what == "*" => {}
        Kind::Model | Kind::Tool | Kind::Agent | Kind::Exec | Kind::Mail => {
            if let Some(service) = request.kind.service() {
                let mut grant = ServiceGrant::parse(service, what, ask)?;
                plane_effects::locate_program(&mut grant, occasion.directory, (occasion.variable)("PATH"))?;
                grants.services.push(grant);
            }
        }
    }
    Ok(())
}

/// A pack that may write can leave a symbolic link where its next run is granted a path. So only
/// the start of a path, which no pack made, may be one.
fn file_grant(request: &Request, ask: bool, occasion: &Occasion) -> Result<FileGrant, Failure> {
    let path = tidy(Path::new(&request.what));
    let (start, rest, spec) = if let Ok(rest) = path.strip_prefix("~") {
        let home = PathBuf::from((occasion.variable)("HOME").ok_or_else(|| Failure::invalid("`HOME` is not set"))?);
        let spec = format!("{}::/{}", home.join(rest).display(), path.display());
        (home, rest.to_owned(), spec)
    } else if path.is_absolute() {
        (path.iter().take(2).collect(), path.iter().skip(2).collect(), request.what.clone())
    } else {
        (occasion.directory.into(), path, request.what.clone())
    };
    let mut grant = FileGrant::parse(&spec, access(request.kind), ask, occasion.directory)?;
    let unusable = |error: io::Error| Failure::invalid(error.to_string());
    grant.host = real_host(&grant).map_err(unusable)?;
    if grant.host != start.canonicalize().map_err(unusable)?.join(rest) {
        return Err(Failure::invalid(format!("it is a link to `{}`; grant that with a flag", grant.host.display())));
    }
    Ok(grant)
}
