//! What an operator allows a run, whether written as flags or in `config.toml`.
//!
//! Invariant: both spell a permission alike, and one parser reads it.

use std::{io, path::Path, sync::LazyLock};

use plane_graph::{
    Failure,
    grants::{Access, EnvGrant, FileGrant, Grants, NetGrant, SecretGrant, SecretSource, Service, ServiceGrant},
    limits::Limit,
};
use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permissions {
    pub grants: Grants,
    /// Each is `NAME=VALUE`. A later one replaces an earlier.
    pub limits: Vec<String>,
}

/// One way to permit something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permission {
    Files { access: Access, ask: bool },
    ReadDigestsOnly,
    Net { ask: bool },
    Env,
    Secret,
    Service { service: Service, ask: bool },
    Max(Limit),
}

impl Permission {
    pub fn all() -> impl Iterator<Item = Self> {
        let files = |access, ask| Self::Files { access, ask };
        let grants = [
            files(Access::Read, false),
            Self::ReadDigestsOnly,
            files(Access::Write, false),
            Self::Net { ask: false },
            Self::Env,
            Self::Secret,
            files(Access::Read, true),
            files(Access::Write, true),
            Self::Net { ask: true },
        ];
        let services = |ask| Service::ALL.map(|service| Self::Service { service, ask });
        grants.into_iter().chain(services(false)).chain(services(true)).chain(Limit::ALL.map(Self::Max))
    }

    /// For what is typed on another machine than the one whose files it names.
    pub fn check_whole(self, text: &str) -> Result<(), Failure> {
        if matches!(self, Self::Files { .. } | Self::ReadDigestsOnly) && !text.starts_with('/') {
            return Err(Failure::invalid("it names a path on the server, so it must start with `/`"));
        }
        Ok(())
    }

    /// The flag, without its dashes.
    pub fn name(self) -> String {
        let verb = |ask| if ask { "ask" } else { "allow" };
        match self {
            Self::Files { access: Access::Read, ask } => format!("{}-read", verb(ask)),
            Self::Files { access: Access::Write, ask } => format!("{}-write", verb(ask)),
            Self::ReadDigestsOnly => "allow-read-digests".into(),
            Self::Net { ask } => format!("{}-net", verb(ask)),
            Self::Env => "allow-env".into(),
            Self::Secret => "secret".into(),
            Self::Service { service, ask } => format!("{}-{}", verb(ask), service.key()),
            Self::Max(limit) => format!("max-{}", limit.name()),
        }
    }
}

impl Permissions {
    /// Adds `text` as typed in `directory`, where `variable` reads the environment. It looks at no file
    /// but a program's.
    pub fn add(
        &mut self,
        permission: Permission,
        text: &str,
        directory: &Path,
        variable: impl FnOnce(&str) -> Option<String>,
    ) -> Result<(), Failure> {
        let grants = &mut self.grants;
        match permission {
            Permission::Files { access, ask } => grants.files.push(FileGrant::parse(text, access, ask, directory)?),
            Permission::ReadDigestsOnly => {
                let mut grant = FileGrant::parse(text, Access::Read, false, directory)?;
                grant.digests_only = true;
                grants.files.push(grant);
            }
            Permission::Net { ask } => grants.net.push(NetGrant::parse(text, ask)?),
            Permission::Env => grants.env.push(EnvGrant::parse(text, variable)?),
            Permission::Secret => grants.secrets.push(SecretGrant::parse(text, directory)?),
            Permission::Service { service, ask } => {
                let mut grant = ServiceGrant::parse(service, text, ask)?;
                plane_effects::locate_program(&mut grant, directory, variable("PATH"))?;
                grants.services.push(grant);
            }
            Permission::Max(limit) => {
                limit.parse(text)?;
                self.limits.push(format!("{}={text}", limit.name()));
            }
        }
        Ok(())
    }

    /// Makes the granted paths canonical, as they must be before a run gets them.
    pub fn resolve_paths(&mut self) -> Result<(), Failure> {
        for grant in &mut self.grants.files {
            grant.host = grant.host.canonicalize().map_err(|error| {
                let hint = match error.kind() {
                    io::ErrorKind::NotFound if grant.access == Access::Write => {
                        "make it first, or grant the directory that is to hold it"
                    }
                    _ => "name a directory or a file that exists and that you can open",
                };
                Failure::invalid(format!("cannot grant `{}`: {error}", grant.host.display())).hint(hint)
            })?;
        }
        Ok(())
    }

    pub fn extend(&mut self, more: Self) {
        self.grants.extend(more.grants);
        self.limits.extend(more.limits);
    }

    /// For permissions that outlive the shell in which they were given.
    pub fn refuse_variable_secrets(&self) -> Result<(), Failure> {
        let Some(secret) = self.grants.secrets.iter().find(|it| it.source == SecretSource::Variable) else {
            return Ok(());
        };
        let (name, scope) = (&secret.name, &secret.scope);
        Err(Failure::invalid(format!("the secret `{name}` comes from a variable, which ends with its shell"))
            .hint(format!("write `{name}=file:PATH@{scope}` or `{name}=cmd:PROGRAM@{scope}`")))
    }
}

/// This process's umask.
pub fn umask() -> u32 {
    // It can be read only by setting it, so that is done once, and to a strict one.
    static UMASK: LazyLock<Mode> = LazyLock::new(|| {
        let own = rustix::process::umask(Mode::RWXG | Mode::RWXO);
        rustix::process::umask(own);
        own
    });
    UMASK.bits() as _
}
