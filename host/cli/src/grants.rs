//! The flags that allow a run something.

use clap::{Arg, ArgAction, ArgMatches, Command};
use plane_graph::{
    grants::{Access, Service},
    limits::Limits,
};
use plane_server::permissions::{Permission, Permissions, umask};

use crate::context::{Error, Result, directory};

/// `--allow-*`, `--ask-*`, `--secret` and `--max-*`, as typed.
#[derive(Debug, Default)]
pub struct GrantFlags(Vec<(Permission, String)>);

impl GrantFlags {
    /// Reads them in this process's directory and environment. Through a server, paths are the server's.
    pub fn resolve(&self) -> Result<Permissions> {
        let (mut permissions, is_remote) = (Permissions::default(), crate::remote::is_chosen());
        for (permission, text) in &self.0 {
            let (here, whole) = (directory()?, if is_remote { permission.check_whole(text) } else { Ok(()) });
            let added = whole.and_then(|()| permissions.add(*permission, text, &here, |name| std::env::var(name).ok()));
            added.map_err(|failure| Error::Usage(failure.context(format_args!("`--{}`", permission.name()))))?;
        }
        if !is_remote {
            permissions.resolve_paths().map_err(Error::Usage)?;
        }
        permissions.grants.set_umask(Some(umask()));
        Ok(permissions)
    }
}

fn flag(permission: Permission) -> Arg {
    const PATH: &str = "DIR[::GUEST]";
    const HOST: &str = "HOST[:PORT]|URL";
    let grant = |value, help: &str| ("Grants", value, help.to_owned());
    let (heading, value, help) = match permission {
        Permission::Files { access: Access::Read, ask: false } => grant(PATH, "Let it read a directory or a file"),
        Permission::Files { access: Access::Write, ask: false } => grant(PATH, "Let it read and change one"),
        Permission::Files { access: Access::Read, ask: true } => grant(PATH, "Have a person approve each read"),
        Permission::Files { access: Access::Write, ask: true } => grant(PATH, "Have a person approve each change"),
        Permission::ReadDigestsOnly => grant(PATH, "Let it read, and record only the digests of what it reads"),
        Permission::Net { ask: false } => grant(HOST, "Let it send HTTP requests there"),
        Permission::Net { ask: true } => grant(HOST, "Have a person approve each request"),
        Permission::Env => grant("NAME[=VALUE]", "Let it see a variable, which is recorded"),
        Permission::Secret => {
            grant("NAME[=file:PATH|=cmd:PROGRAM]@HOST", "Let it send a secret to a host, without seeing it")
        }
        Permission::Service { service, ask } => {
            let (value, help) = match service {
                Service::Model => ("MODEL", "Let it use a model, by its alias or its name"),
                Service::Tool => ("SERVER[/TOOL]", "Let it use the tools of an MCP server, or one of them"),
                Service::Agent => ("URL", "Let it hand work to an A2A agent"),
                Service::Exec => ("PROGRAM", "Let it run a program, confined to its file grants"),
                Service::Mail => ("ADDRESS|@DOMAIN", "Let it send e-mail there"),
            };
            grant(value, if ask { "Have a person approve each use" } else { help })
        }
        Permission::Max(limit) => {
            let default = limit.show(Limits::default().get(limit));
            ("Limits", "AMOUNT", format!("Limit the {} [default: {default}]", limit.meaning()))
        }
    };
    let name = permission.name();
    Arg::new(&name).long(name).value_name(value).help(help).help_heading(heading).action(ArgAction::Append)
}

impl clap::Args for GrantFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Permission::all().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for GrantFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |permission: Permission| {
            let texts = matches.get_many::<String>(&permission.name()).into_iter().flatten();
            texts.map(move |text| (permission, text.clone()))
        };
        Ok(Self(Permission::all().flat_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
