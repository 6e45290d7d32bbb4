//! Grants and limits that stand for every run, or for every run of one plugin.
//!
//! Invariant: they mean the same from any shell and directory, and a plugin gets none by the name
//! that it gives itself.

use std::path::{Path, PathBuf};

use plane_graph::{Digest, Failure, grants::Service, limits::Limit};

use super::document::Entry;
use crate::permissions::{Permission, Permissions};

#[derive(Clone, Debug)]
pub struct Rule {
    pub permission: Permission,
    /// As its flag would take it, with whole paths.
    pub text: String,
    pub place: String,
}

impl Rule {
    pub fn read_grants(table: &Entry) -> Result<Vec<Self>, Failure> {
        let kinds = Permission::all().filter(|permission| !matches!(permission, Permission::Max(_)));
        Self::read(table, kinds.map(|permission| (permission.name(), permission)).collect())
    }

    pub fn read_limits(table: &Entry) -> Result<Vec<Self>, Failure> {
        Self::read(table, Limit::ALL.map(|limit| (limit.name().into(), Permission::Max(limit))).into())
    }

    fn read(table: &Entry, keys: Vec<(String, Permission)>) -> Result<Vec<Self>, Failure> {
        let mut rules = Vec::new();
        for entry in table.table()? {
            let known = keys.iter().find(|(name, _)| name == entry.name);
            let &(_, permission) = known.ok_or_else(|| entry.unknown(keys.iter().map(|(name, _)| name.as_str())))?;
            let items = if matches!(permission, Permission::Max(_)) { vec![entry] } else { entry.items() };
            for item in items {
                rules.push(item.read(|text| Self::new(permission, text.trim(), item.place()))?);
            }
        }
        Ok(rules)
    }

    fn new(permission: Permission, text: &str, place: String) -> Result<Self, Failure> {
        let text = match (permission, text.split_once('=')) {
            (Permission::Files { .. } | Permission::ReadDigestsOnly, _) => whole_path(text)?,
            (Permission::Secret, Some((name, source))) if let Some(path) = source.trim().strip_prefix("file:") => {
                format!("{name}=file:{}", whole_path(path)?)
            }
            (Permission::Service { service: Service::Exec, .. }, _)
                if text.split(';').next().is_some_and(|program| program.contains('/')) =>
            {
                whole_path(text)?
            }
            (Permission::Env, None) => {
                let failure = Failure::invalid("the runtime does not have your shell's variables");
                return Err(failure.hint("write `NAME=VALUE`"));
            }
            _ => text.into(),
        };
        let rule = Self { permission, text, place };
        rule.permissions(Path::new("/"))?.refuse_variable_secrets()?;
        Ok(rule)
    }

    pub fn asks(&self) -> bool {
        self.permissions(Path::new("/")).is_ok_and(|Permissions { grants, .. }| {
            grants.files.iter().any(|it| it.ask)
                || grants.net.iter().any(|it| it.ask)
                || grants.services.iter().any(|it| it.ask)
        })
    }

    /// A guest's relative paths start at `directory`. A secret's command never runs there, since
    /// it may be a stranger's.
    pub fn permissions(&self, directory: &Path) -> Result<Permissions, Failure> {
        let directory = if self.permission == Permission::Secret { Path::new("/") } else { directory };
        let mut permissions = Permissions::default();
        permissions.add(self.permission, &self.text, directory, |_| None)?;
        Ok(permissions)
    }
}

/// `text` with the user's home directory in place of a leading `~/`.
pub(super) fn whole_path(text: &str) -> Result<String, Failure> {
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => Ok(home.join(rest).display().to_string()),
        _ if text.starts_with('/') => Ok(text.into()),
        _ => Err(Failure::invalid("a relative path would depend on where a run is started")
            .hint("start it with `/` or `~/`")),
    }
}

/// What tells a plugin from another that takes its name.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub path: Option<PathBuf>,
    digest: Option<Digest>,
}

impl Identity {
    pub const KEYS: [&str; 2] = ["path", "digest"];

    /// Takes in `entry`, or gives false if it is about something else.
    pub fn read(&mut self, entry: &Entry) -> Result<bool, Failure> {
        match entry.name {
            "path" => self.path = Some(entry.read(|text| whole_path(text.trim()))?.into()),
            "digest" => self.digest = Some(entry.read(|text| text.trim().parse())?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn is_given(&self) -> bool {
        self.path.is_some() || self.digest.is_some()
    }

    /// `source` is the real path of the file or directory that a person named.
    pub fn fits(&self, digest: Digest, source: Option<&Path>) -> bool {
        let is_source =
            |path: &PathBuf| Some(&**path) == source || path.canonicalize().is_ok_and(|path| Some(&*path) == source);
        self.digest.is_none_or(|own| own == digest) && self.path.as_ref().is_none_or(is_source)
    }
}
