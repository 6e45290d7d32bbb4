//! Which shared store a command means.
//!
//! Invariant: a home has a runtime of its own for each store, so a command never reaches another
//! store than the one that its environment names.

use plane_graph::{Digest, Failure, value::encode};
use plane_store::Address;

const URL: &str = "PLANE_STORE";
const PASSWORD: &str = "PGPASSWORD";

#[derive(Clone)]
pub struct SharedStore {
    pub(super) address: Address,
    url: String,
    password: Option<String>,
}

impl SharedStore {
    /// For something that cannot be done without one.
    pub(crate) fn lacking(problem: &str) -> Failure {
        Failure::invalid(problem).hint(format!("set {URL} to `postgres://USER:PASSWORD@HOST:PORT/DATABASE`"))
    }

    /// The password may also come from `PGPASSWORD`.
    pub fn at(url: &str) -> Result<Self, Failure> {
        let password = std::env::var(PASSWORD).ok();
        Ok(Self { address: Address::parse(url, password.as_deref())?, url: url.trim().into(), password })
    }

    /// None unless `PLANE_STORE` is set.
    pub fn from_environment() -> Result<Option<Self>, Failure> {
        let url = std::env::var_os(URL).unwrap_or_default();
        Some(url.to_string_lossy()).filter(|url| !url.trim().is_empty()).map(|url| Self::at(&url)).transpose()
    }

    /// The variables that name it to a runtime in the background.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        [(URL, &*self.url)].into_iter().chain(self.password.as_deref().map(|password| (PASSWORD, password)))
    }

    /// Sets the files of its runtime apart. A command with the wrong password does not get to use one
    /// that has the right one.
    pub(crate) fn tag(&self) -> String {
        format!("{:.12}", Digest::of(&encode(&(&self.url, &self.password))))
    }
}

/// Never with the password.
impl std::fmt::Display for SharedStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.address.fmt(f)
    }
}

impl std::fmt::Debug for SharedStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
