//! What is closed to all but admins, whatever their other roles.
//!
//! Invariant: nobody else chooses a grant, raises a limit, names a file on the server or brings a
//! plugin, be it in a start or by steering a run that an admin gave more.

use std::{collections::BTreeMap, sync::Arc};

use plane_effects::{Proxy, Supplies};
use plane_engine::QUEUE_LABEL;
use plane_graph::{
    Failure, FailureKind, RunId,
    event::{Actor, Pin},
    grants::Grants,
    limits::Limits,
};
use serde::Serialize;
use serde_json::Value;

use super::{Identity, Role};
use crate::{
    Runtime,
    api::{Caller, Request},
    callers::CALLER,
    permissions::Permissions,
};

tokio::task_local! {
    /// So that every request that takes a run or a file is covered, and none has to remember.
    static IS_ADMIN: bool;
}

pub(crate) async fn serve_as<R: Request>(
    mut request: R,
    runtime: &Arc<Runtime>,
    caller: &mut Caller<'_, R::Item>,
) -> Result<R::Reply, Failure> {
    let identity = caller.identity;
    identity.require_any(&[R::ROLE, R::OR_ROLE.unwrap_or(R::ROLE)])?;
    let served = async move {
        request.admit(runtime, identity).await?;
        request.serve(runtime, caller).await
    };
    IS_ADMIN.scope(identity.is_admin(), served).await
}

/// `field` is the part of the request that asks for `what`.
pub(crate) fn admins_only(field: &str, what: &str) -> Failure {
    let failure = Failure::new(FailureKind::Refused, format!("`{field}`: only an admin may {what}"));
    failure.hint("others start what the server offers, under the grants and limits that its operator gave")
}

/// Refuses a path in the request being served, unless that is an admin's.
pub(crate) fn check_server_path() -> Result<(), Failure> {
    match IS_ADMIN.try_get() {
        Ok(false) => Err(admins_only("run", "name a file on the server")),
        Ok(true) | Err(_) => Ok(()),
    }
}

/// Refuses the keys and labels by which schedules, hooks, packs and callers other than `by` know their
/// runs, and the label that chooses a machine.
pub(crate) fn check_marks(
    key: Option<&str>,
    labels: &BTreeMap<String, String>,
    by: Option<&str>,
) -> Result<(), Failure> {
    const OWN: [&str; 6] = ["schedule", "hook", "notice", "pack", "fork-of", CALLER];
    let is_closed = |mark: &str, holder: Option<&str>| OWN.contains(&mark) && (mark != CALLER || holder != by);
    let parts = key.and_then(|key| key.split_once('/'));
    if let Some((start, _)) = parts.filter(|(start, rest)| is_closed(start, rest.split('/').next())) {
        return Err(admins_only("key", &format!("use a key that starts with `{start}/`")));
    }
    let taken = labels.iter().find(|&(name, value)| name == QUEUE_LABEL || is_closed(name, Some(value)));
    taken.map_or(Ok(()), |(name, _)| Err(admins_only("labels", &format!("set the label `{name}`"))))
}

/// Refuses the first field in which `given` goes beyond `allowed`, so a field added later starts out closed.
pub(crate) fn check_no_more<T: Serialize>(given: &T, allowed: &T) -> Result<(), Failure> {
    let json = |it: &T| serde_json::to_value(it).map_err(|error| Failure::invalid(error.to_string()));
    let (given, allowed) = (json(given)?, json(allowed)?);
    let differs = |(name, value): &(&String, &Value)| allowed.get(name) != Some(value);
    match given.as_object().into_iter().flatten().find(differs) {
        Some((name, _)) => Err(admins_only(name, "set this")),
        None => Ok(()),
    }
}

impl Identity {
    pub(crate) fn check_builds(&self, with: &[Pin]) -> Result<(), Failure> {
        if self.is_admin() || with.is_empty() { Ok(()) } else { Err(admins_only("with", "choose a build")) }
    }

    /// A remote admin's paths are the server's, and a remote client's proxy is not.
    pub(crate) fn localise(&self, grants: &mut Grants, supplies: &mut Supplies) -> Result<(), Failure> {
        if !self.is_admin() && *grants != Grants::default() {
            return Err(admins_only("grants", "choose grants"));
        }
        if !self.is_admin() && !supplies.secrets.is_empty() {
            return Err(admins_only("supplies", "supply secrets"));
        }
        if self.is_remote {
            (supplies.proxy, supplies.keys) = (Proxy::default(), None);
            let mut permissions = Permissions { grants: std::mem::take(grants), limits: Vec::new() };
            permissions.resolve_paths().map_err(|failure| failure.context("`grants`"))?;
            *grants = permissions.grants;
        }
        Ok(())
    }

    /// Anyone may lower a limit.
    pub(crate) fn check_limits(&self, present: &Limits, asked: &[String]) -> Result<(), Failure> {
        let asked = present.with(asked).map_err(|failure| failure.context("`limits`"))?;
        if self.is_admin() || asked.min(present) == asked {
            Ok(())
        } else {
            Err(admins_only("limits", "raise a limit"))
        }
    }
}

impl Runtime {
    /// Only whoever decides for every run may also stop, revive or command one that someone else started.
    pub(crate) async fn check_own(&self, run: RunId, by: &Identity) -> Result<(), Failure> {
        if by.has(Role::Approve) || self.was_started_by(run, by).await? {
            return Ok(());
        }
        Err(Failure::new(FailureKind::Refused, format!("`run`: someone else started run {run}"))
            .hint("changing another's run takes a token with both the roles `run` and `approve`"))
    }

    /// Whether `identity` started `run`, or the run of which it is a child.
    pub(crate) async fn was_started_by(&self, run: RunId, identity: &Identity) -> Result<bool, Failure> {
        let top = self.top_of(run).await?;
        let first = self.engine.outline(top, true).await?.log.event(0).await?;
        Ok(matches!(&first.actor, Actor::Person(name) if **name == *identity.name))
    }
}
