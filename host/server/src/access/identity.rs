//! A caller's name and roles.

use std::{fmt, str::FromStr};

use plane_graph::{Failure, FailureKind, text::suggest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::http::Allowance;

/// Each includes `view`, and `admin` includes all. `run` and `approve` are apart, so that whoever
/// starts a payment need not be able to approve it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    View,
    Run,
    Approve,
    Admin,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::View, Self::Run, Self::Approve, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Run => "run",
            Self::Approve => "approve",
            Self::Admin => "admin",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|role| role.name().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| suggest(text, Self::ALL.map(Self::name)))
    }
}

#[derive(Debug)]
pub struct Identity {
    /// The actor of the events that it causes.
    pub name: String,
    pub roles: Vec<Role>,
    /// False for the home's owner on its socket, whose paths and proxy are this machine's.
    pub is_remote: bool,
    pub(crate) allowance: Allowance,
    revoked: watch::Sender<bool>,
}

impl Identity {
    /// Someone who comes through a face other than the socket.
    pub fn new(name: impl Into<String>, roles: Vec<Role>) -> Self {
        let (allowance, revoked) = Default::default();
        Self { name: name.into(), roles, is_remote: true, allowance, revoked }
    }

    /// Whoever can open the socket owns the home.
    pub(crate) fn owner(name: String) -> Self {
        Self { is_remote: false, ..Self::new(name, vec![Role::Admin]) }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.iter().any(|&own| own == role || own == Role::Admin || role == Role::View)
    }

    pub fn is_admin(&self) -> bool {
        self.has(Role::Admin)
    }

    pub fn require(&self, role: Role) -> Result<(), Failure> {
        self.require_any(&[role])
    }

    /// A refusal names the first.
    pub(crate) fn require_any(&self, roles: &[Role]) -> Result<(), Failure> {
        if self.is_revoked() {
            return Err(self.lapsed());
        }
        if roles.iter().any(|&role| self.has(role)) {
            return Ok(());
        }
        let role = roles.first().unwrap_or(&Role::Admin);
        Err(Failure::new(FailureKind::Refused, format!("this takes the role `{role}`, which `{}` lacks", self.name))
            .hint(format!("an admin can make a token with it: `plane token create NAME --role {role}`")))
    }

    /// Ends its requests that wait or stream, and refuses any more.
    pub fn revoke(&self) {
        self.revoked.send_replace(true);
    }

    pub fn is_revoked(&self) -> bool {
        *self.revoked.borrow()
    }

    /// Waits until it has been revoked.
    pub async fn revoked(&self) -> Failure {
        let _ = self.revoked.subscribe().wait_for(|revoked| *revoked).await;
        self.lapsed()
    }

    fn lapsed(&self) -> Failure {
        Failure::new(FailureKind::Refused, format!("the token `{}` has been revoked or has expired", self.name))
    }
}
