//! Keeps guests away from plane's own API.
//!
//! Invariant: once this process serves the API on a port, no connection that it makes for a guest goes to
//! that port on any address of this machine, whatever the grants say and whichever name led there.

use std::net::{IpAddr, UdpSocket};

use parking_lot::RwLock;
use plane_graph::{
    Failure, FailureKind,
    grants::{Origin, Target, address},
};
use reqwest::{
    ClientBuilder,
    dns::{Addrs, Name, Resolve, Resolving},
};
use url::Url;

/// Sockets belong to the process, so this does too.
static OWN: RwLock<Own> = RwLock::new(Own { ports: Vec::new(), public: None });

struct Own {
    ports: Vec<u16>,
    public: Option<Origin>,
}

/// Comes before the port takes its first connection.
pub fn close_port(port: u16) {
    OWN.write().ports.push(port);
}

/// Names the proxy, if there is one, behind which others reach the API.
pub fn close_origin(public: Option<Origin>) {
    OWN.write().public = public;
}

/// `addresses` are all that the host of `origin` leads to.
pub fn check(origin: &Origin, addresses: &[IpAddr]) -> Result<(), Failure> {
    if !OWN.read().is_at(origin, addresses, is_of_this_machine) {
        return Ok(());
    }
    let failure = Failure::new(FailureKind::Refused, format!("{origin} is plane's own API, which no guest may reach"));
    Err(failure.hint("no grant allows it; a node reaches other runs through the `runs` interface"))
}

/// The same for a client of `url` that makes its own connections.
pub(crate) fn keep_away(client: ClientBuilder, url: &Url) -> Result<ClientBuilder, Failure> {
    let origin = Target::new("GET", url.as_str())?.origin;
    check(&origin, address::literal(&origin.host).as_slice())?;
    Ok(client.dns_resolver(CheckedNames(origin)))
}

struct CheckedNames(Origin);

impl Resolve for CheckedNames {
    fn resolve(&self, name: Name) -> Resolving {
        let origin = self.0.clone();
        Box::pin(async move {
            let found = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            // Any other name is a proxy's.
            if origin.host.to_string() == name.as_str().trim_end_matches('.') {
                check(&origin, &Vec::from_iter(found.iter().map(|socket| socket.ip())))?;
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

impl Own {
    fn is_at(&self, origin: &Origin, addresses: &[IpAddr], is_local: fn(IpAddr) -> bool) -> bool {
        let is_here = |address: IpAddr| address.is_loopback() || address.is_unspecified() || is_local(address);
        self.public.as_ref().is_some_and(|public| (&public.host, public.port) == (&origin.host, origin.port))
            || self.ports.contains(&origin.port) && addresses.iter().any(|address| is_here(address.to_canonical()))
    }
}

/// Only a machine's own address can be bound. Any other error leaves it open, so it counts as own.
fn is_of_this_machine(address: IpAddr) -> bool {
    !UdpSocket::bind((address, 0)).is_err_and(|error| error.kind() == std::io::ErrorKind::AddrNotAvailable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_is_known_by_its_port_on_any_local_address_and_by_its_public_name() {
        let origin = |url: &str| Target::new("GET", url).unwrap().origin;
        let own = Own { ports: vec![7526], public: Some(origin("https://plane.example")) };
        let is_at = |url: &str, addresses: &[&str]| {
            let addresses = Vec::from_iter(addresses.iter().map(|address| address.parse().unwrap()));
            own.is_at(&origin(url), &addresses, |address| address.to_string() == "192.0.2.7")
        };
        for local in ["127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "::ffff:127.0.0.1", "::ffff:192.0.2.7"] {
            assert!(is_at("http://alias.example:7526", &["192.0.2.8", local]), "{local}");
            assert!(!is_at("http://alias.example:7527", &[local]), "{local}");
        }
        assert!(!is_at("http://other.example:7526", &["192.0.2.8"]));
        assert!(is_at("https://PLANE.example./api", &[]));
        assert!(!is_at("https://plane.example:8443", &["192.0.2.8"]));
    }
}
