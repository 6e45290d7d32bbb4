//! What a node may touch.
//!
//! Invariant: narrowing never allows anything that was not allowed before, and never drops an ask.
//! Checked by `narrowing_is_an_intersection`.

pub mod address;
mod env;
pub mod files;
mod net;
mod scope;
mod secrets;
mod services;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

pub use self::{
    env::EnvGrant,
    files::{Access, FileGrant},
    net::{NetAccess, NetGrant},
    scope::{Origin, Scope, Target},
    secrets::{CREDENTIAL_HEADERS, SecretGrant, SecretSource, Slot},
    services::{ProgramTerms, Service, ServiceGrant},
};
use crate::{
    Failure,
    file::Mount,
    text::{shell_word, shorten, suggest},
};

/// The most entries in a step's list of grants, and the longest.
const MOST_KEPT: usize = 1000;
const LONGEST_KEPT: usize = 8192;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    pub files: Vec<FileGrant>,
    pub net: Vec<NetGrant>,
    pub env: Vec<EnvGrant>,
    pub secrets: Vec<SecretGrant>,
    pub services: Vec<ServiceGrant>,
}

impl Grants {
    /// What remains of these grants for a step or a plugin that lists `keep`.
    pub fn narrow(&self, keep: &[String]) -> Result<Self, Failure> {
        if keep.len() > MOST_KEPT || keep.iter().any(|entry| entry.len() > LONGEST_KEPT) {
            let message = format!("a step lists at most {MOST_KEPT} grants, of at most {LONGEST_KEPT} bytes each");
            return Err(Failure::invalid(message));
        }
        let (mut paths, mut scopes, mut variables, mut secrets) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut services = Vec::new();
        for entry in keep {
            let unreadable = |failure: Failure| failure.context(format!("the grant `{}`", shorten(entry, 200)));
            let (kind, what) = setting(entry);
            match (kind.as_str(), what.filter(|what| !what.is_empty())) {
                ("read", Some(path)) => paths.push((Access::Read, path)),
                ("write", Some(path)) => paths.push((Access::Write, path)),
                ("net", Some(scope)) if scope.contains(';') => {
                    return Err(unreadable(Failure::invalid("only an operator can give a grant options")));
                }
                ("net", Some(scope)) => scopes.push(Scope::parse(scope).map_err(unreadable)?),
                ("env", Some(name)) => variables.push(env::variable_name(name).map_err(unreadable)?),
                ("secret", Some(name)) => secrets.push(env::variable_name(name).map_err(unreadable)?),
                (kind, Some(name)) if let Some(service) = Service::named(kind) => {
                    services.push((service, service.parse_name(name).map_err(unreadable)?));
                }
                _ => {
                    let forms = "write `KIND=WHAT`, where KIND is read, write, net, env, secret, model, tool, agent, \
                                 exec or mail";
                    return Err(unreadable(Failure::invalid("it is of no known form").hint(forms)));
                }
            }
        }
        Ok(Self {
            files: files::narrow(&self.files, &paths),
            net: net::narrow(&self.net, &scopes),
            env: self.env.iter().filter(|grant| variables.contains(&grant.name.as_str())).cloned().collect(),
            secrets: self.secrets.iter().filter(|grant| secrets.contains(&grant.name.as_str())).cloned().collect(),
            services: services::narrow(&self.services, &services),
        })
    }

    /// Adds what an operator grants to a run that has already started. A variable takes its new
    /// value, and a secret that is bound as before takes its new source.
    pub fn extend(&mut self, more: Self) {
        let rebinds = |old: &SecretGrant, new: &SecretGrant| {
            (&old.name, &old.scope, &old.slot) == (&new.name, &new.scope, &new.slot)
        };
        self.env.retain(|old| more.env.iter().all(|new| new.name != old.name));
        self.secrets.retain(|old| !more.secrets.iter().any(|new| rebinds(old, new)));
        add_new(&mut self.files, more.files);
        add_new(&mut self.net, more.net);
        add_new(&mut self.env, more.env);
        add_new(&mut self.secrets, more.secrets);
        add_new(&mut self.services, more.services);
    }

    /// Refuses grants under which a guest could read a secret's file, or put another file in the place
    /// of that or of a program that has more rights than the guest. It looks at the disk, to follow links.
    pub fn check_exposure(&self) -> Result<(), Failure> {
        for program in self.services.iter().filter(|it| it.program.unconfined || it.program.network || it.program.modes)
        {
            let changes = |grant: &&FileGrant| grant.access == Access::Write && grant.exposes(&program.program.path);
            if let Some(grant) = self.files.iter().find(changes) {
                return Err(Failure::invalid(format!("`{grant}` would let the plugin rewrite what `{program}` runs"))
                    .hint("move the program out of what is granted"));
            }
        }
        for secret in &self.secrets {
            let SecretSource::File(path) = &secret.source else { continue };
            if let Some(grant) = self.files.iter().find(|grant| grant.exposes(path)) {
                let (name, path) = (&secret.name, path.display());
                let message = format!("`{grant}` would let the plugin reach {path}, which holds the secret `{name}`");
                return Err(Failure::invalid(message)
                    .hint("move the file out of what is granted, or grant only the paths that the plugin needs"));
            }
        }
        Ok(())
    }

    /// Has what is created under these grants follow `umask`.
    pub fn set_umask(&mut self, umask: Option<u32>) {
        self.files.iter_mut().filter(|grant| grant.access == Access::Write).for_each(|grant| grant.umask = umask);
    }

    /// The variables that a guest sees, with placeholders for secrets.
    pub fn environment(&self) -> Vec<(String, String)> {
        let plain = self.env.iter().map(|grant| (grant.name.clone(), grant.value.clone()));
        let secret = self.secrets.iter().map(|grant| (grant.name.clone(), grant.placeholder()));
        plain.chain(secret).collect::<std::collections::BTreeMap<_, _>>().into_iter().collect()
    }

    pub fn mounts(&self) -> Vec<Mount> {
        files::mounts(&self.files)
    }

    /// The terms on which a request may be sent, or the refusal.
    pub fn net_access(&self, target: &Target) -> Result<NetAccess, Failure> {
        net::access(&self.net, target)
    }

    /// The terms on which a model, a `SERVER/TOOL`, a program or an address may be used, or the refusal.
    pub fn service_access(&self, service: Service, name: &str) -> Result<ServiceGrant, Failure> {
        services::access(&self.services, service, name)
    }

    pub fn of_service(&self, service: Service) -> impl Iterator<Item = &ServiceGrant> {
        self.services.iter().filter(move |grant| grant.service == service)
    }

    /// The terms on which a request may be sent to an agent, or the refusal.
    pub fn agent_access(&self, target: &Target) -> Result<NetAccess, Failure> {
        let grants: Vec<_> = self.of_service(Service::Agent).map(ServiceGrant::as_net).collect::<Result<_, _>>()?;
        net::access(&grants, target).map_err(|_| {
            let url = shorten(target.url.as_str(), 200);
            let flag = format!("--allow-agent {}", shell_word(&target.origin.to_string()));
            Failure::refused(format!("may not {} {url}", Service::Agent.verb()), flag)
        })
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

type Setting<'a> = (String, Option<&'a str>);

/// Reads `name` or `name=value`. The name comes back in lower case.
fn setting(text: &str) -> Setting<'_> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.trim())));
    (name.trim().to_ascii_lowercase(), value)
}

/// Reads `name; name=value; …`.
pub(crate) fn settings(text: &str) -> impl Iterator<Item = Setting<'_>> {
    text.split(';').filter(|part| !part.trim().is_empty()).map(setting)
}

/// Splits `SUBJECT; OPTION; …`.
fn options(text: &str) -> (&str, impl Iterator<Item = Setting<'_>>) {
    let (subject, rest) = text.split_once(';').unwrap_or((text, ""));
    (subject, settings(rest))
}

fn unknown_option<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Failure {
    Failure::invalid(format!("`{name}` is not an option of this grant")).hint(suggest(name, known))
}

/// Stores a type as the text that people type for it, so its parser must go on reading old text.
macro_rules! stored_as_text {
    ($name:ty, $parse:expr) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
            }
        }
    };
}

stored_as_text!(Scope, Scope::parse);
stored_as_text!(NetGrant, |text| NetGrant::parse(text, false));
