//! The operator's proxy.

use std::fmt;

use http::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use plane_graph::{
    Failure,
    grants::{Origin, Target, address},
};
use serde::{Deserialize, Serialize};

/// The values of the usual variables. An empty one is not set.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Proxy {
    pub http: String,
    pub https: String,
    pub no_proxy: String,
}

/// A proxy's URL may hold a password.
impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").finish_non_exhaustive()
    }
}

/// The proxy that a request goes through.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Via {
    pub origin: Origin,
    pub authorization: Option<HeaderValue>,
}

impl Proxy {
    pub fn from_env() -> Self {
        let first = |names: &[&str]| {
            let spellings = names.iter().flat_map(|name| [name.to_ascii_lowercase(), (*name).into()]);
            spellings.filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty()).unwrap_or_default()
        };
        Self {
            http: first(&["HTTP_PROXY", "ALL_PROXY"]),
            https: first(&["HTTPS_PROXY", "ALL_PROXY"]),
            no_proxy: first(&["NO_PROXY"]),
        }
    }

    pub(crate) fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// Loopback is never proxied, since there it would mean another machine.
    pub(super) fn towards(&self, origin: &Origin) -> Result<Option<Via>, Failure> {
        let (variable, setting) = if origin.tls { ("HTTPS_PROXY", &self.https) } else { ("HTTP_PROXY", &self.http) };
        if setting.is_empty() || address::is_loopback(&origin.host) {
            return Ok(None);
        }
        let unusable = || {
            Failure::invalid(format!("`{variable}` does not name an HTTP proxy"))
                .hint("write it like `http://HOST:PORT`")
        };
        let matcher =
            Matcher::builder().all(setting.trim()).no(&self.no_proxy).build_strict().map_err(|_| unusable())?;
        let destination = origin.to_string().parse().map_err(super::request::malformed)?;
        let Some(proxy) = matcher.intercept(&destination) else { return Ok(None) };
        let origin = Target::new("CONNECT", &proxy.uri().to_string()).map_err(|_| unusable())?.origin;
        Ok(Some(Via { origin, authorization: proxy.basic_auth().cloned() }))
    }
}
