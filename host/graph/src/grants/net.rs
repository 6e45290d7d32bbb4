//! Network grants: which requests a node may send, and what the operator says about them.
//!
//! Invariant: where grants overlap, the most careful one counts. A request that any `ask` grant may
//! hold is asked about, before and after narrowing.

use std::{fmt, net::IpAddr};

use ipnet::IpNet;
use url::Host;

use super::{Origin, Scope, Target, address, options, unknown_option};
use crate::{
    Failure,
    http::Declaration,
    text::{shell_word, shorten},
};

/// `SCOPE[; OPTION]…`, as `docs/grants.md` sets out.
#[derive(Clone, Debug, PartialEq)]
pub struct NetGrant {
    pub scope: Scope,
    /// A person approves each request first.
    pub ask: bool,
    pub declared: Option<Declaration>,
    /// Addresses that are not public, and that the scope's names may still lead to.
    pub at: Vec<IpNet>,
    /// Hosts whose cookies and OAuth tokens may be sent here.
    pub tokens_from: Vec<Scope>,
    /// Requests carry the run's trace context.
    pub trace: bool,
}

impl NetGrant {
    /// Reads the value of `--allow-net` or, with `ask`, of `--ask-net`.
    pub fn parse(text: &str, ask: bool) -> Result<Self, Failure> {
        let (scope, options) = options(text);
        let mut grant =
            Self { scope: Scope::parse(scope)?, ask, declared: None, at: vec![], tokens_from: vec![], trace: false };
        for (name, value) in options {
            match (name.as_str(), value) {
                ("ask", None) => grant.ask = true,
                ("trace", None) => grant.trace = true,
                ("at", Some(addresses)) => grant.at.push(parse_addresses(addresses)?),
                ("tokens-from", Some(host)) => grant.tokens_from.push(Scope::parse(host)?),
                _ if Declaration::add(&mut grant.declared, &name, value)? => {}
                _ => {
                    let known =
                        Declaration::WORDS.into_iter().chain(["ask", "trace", "at=ADDRESS", "tokens-from=HOST"]);
                    return Err(unknown_option(&name, known));
                }
            }
        }
        Ok(grant)
    }

    fn with_scope(&self, scope: Scope) -> Self {
        Self { scope, ..self.clone() }
    }
}

fn parse_addresses(text: &str) -> Result<IpNet, Failure> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
        Failure::invalid(format!("`{text}` is not an address or a range"))
            .hint("write `at=10.1.2.3` or `at=10.0.0.0/8`")
    })
}

impl fmt::Display for NetGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.scope, if self.ask { "; ask" } else { "" })?;
        f.write_str(if self.trace { "; trace" } else { "" })?;
        self.declared.iter().try_for_each(|declared| write!(f, "; {declared}"))?;
        self.at.iter().try_for_each(|addresses| write!(f, "; at={addresses}"))?;
        self.tokens_from.iter().try_for_each(|host| write!(f, "; tokens-from={host}"))
    }
}

pub(super) fn narrow(grants: &[NetGrant], keep: &[Scope]) -> Vec<NetGrant> {
    let mut kept = Vec::new();
    for grant in grants {
        let parts = keep.iter().filter_map(|scope| grant.scope.intersect(scope));
        super::add_new(&mut kept, parts.map(|scope| grant.with_scope(scope)));
    }
    // A step that keeps `/PAY` shares no path with an ask for `/pay`, yet the server may not care.
    for ask in grants.iter().filter(|grant| grant.ask) {
        let near = kept.iter().filter(|grant| !grant.ask).filter_map(|grant| {
            let scope = grant.scope.intersect_leniently(&ask.scope)?;
            Some(NetGrant { ask: true, ..grant.with_scope(scope) })
        });
        let near: Vec<_> = near.collect();
        super::add_new(&mut kept, near);
    }
    kept
}

/// What the grants allow one request.
#[derive(Clone, Debug, PartialEq)]
pub struct NetAccess {
    pub ask: bool,
    /// What the operator says in the grants that hold the request.
    pub declared: Vec<Declaration>,
    origin: Origin,
    at: Vec<IpNet>,
    /// The grants that say whether the request could go straight to an address, and if they ask.
    others: Vec<(Scope, bool)>,
    tokens_from: Vec<Scope>,
}

pub(super) fn access(grants: &[NetGrant], target: &Target) -> Result<NetAccess, Failure> {
    let holding: Vec<_> = grants.iter().filter(|grant| grant.scope.holds(target)).collect();
    if holding.is_empty() {
        return Err(refusal(grants, target));
    }
    Ok(NetAccess {
        ask: grants.iter().any(|grant| grant.ask && grant.scope.may_hold(target)),
        declared: holding.iter().filter_map(|grant| grant.declared).collect(),
        origin: target.origin.clone(),
        at: holding.iter().flat_map(|grant| grant.at.iter().copied()).collect(),
        others: grants
            .iter()
            .filter(|grant| grant.ask || grant.scope.is_whole_hosts())
            .map(|grant| (grant.scope.clone(), grant.ask))
            .collect(),
        tokens_from: holding.iter().flat_map(|grant| grant.tokens_from.iter().cloned()).collect(),
    })
}

fn refusal(grants: &[NetGrant], target: &Target) -> Failure {
    let Target { method, origin, url } = target;
    if !grants.iter().any(|grant| grant.scope.reaches(origin)) {
        return Failure::refused(
            format!("may not connect to {origin}"),
            format!("--allow-net {}", shell_word(&origin.as_grant())),
        );
    }
    let message = format!("may not send {method} {origin}{}", shorten(url.path(), 200));
    match Scope::parse(&format!("{method} {origin}{}", url.path())) {
        Ok(scope) if scope.holds(target) => Failure::refused(message, format!("--allow-net '{scope}'")),
        _ => Failure::refused(message, format!("--allow-net {}", shell_word(&origin.as_grant()))),
    }
}

impl NetAccess {
    /// Whether the request's host may be reached at `address`.
    pub fn check_address(&self, address: IpAddr) -> Result<(), Failure> {
        let address = address.to_canonical();
        let direct = Origin { host: address::host_of(address), ..self.origin.clone() };
        let usual = match &self.origin.host {
            Host::Domain(name) if address::is_localhost(name) => address.is_loopback(),
            host => address::is_public(address) || *host == direct.host,
        };
        // A second name for an address must not be a way round an ask on the address itself.
        let asks = self.others.iter().filter(|(scope, _)| scope.reaches(&direct)).map(|&(_, ask)| ask).max();
        if usual || asks == Some(false) || self.at.iter().any(|range| range.contains(&address)) {
            return Ok(());
        }
        let flag = format!("--allow-net {}", shell_word(&format!("{}; at={address}", self.origin.as_grant())));
        Err(Failure::refused(format!("{} leads to {address}, which is not a public address", self.origin.host), flag))
    }

    /// Whether a cookie or token that came from `issuer` may go with the request.
    pub fn check_token(&self, issuer: &Origin) -> Result<(), Failure> {
        if *issuer == self.origin || self.tokens_from.iter().any(|scope| scope.reaches(issuer)) {
            return Ok(());
        }
        let grant = shell_word(&format!("{}; tokens-from={issuer}", self.origin));
        let message = format!("may not send a cookie or token from {issuer} to {}", self.origin);
        Err(Failure::refused(message, format!("--allow-net {grant}")))
    }
}
