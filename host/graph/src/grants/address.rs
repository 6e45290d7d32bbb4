//! Which addresses and names belong to the operator's own machine or network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// Whether `address` is an ordinary host on the internet. Loopback, private, link-local, shared,
/// multicast and reserved addresses are not, nor are IPv6 addresses that wrap one.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
        // Azure's hosts serve their virtual machines at this one, which looks public.
        | [168, 63, 129, 16]
    );
    !(special || address.is_loopback() || address.is_private() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let wrapped = |high: u16, low: u16| is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => wrapped(high, low),
        // Teredo does too, and hides which.
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// Whether `name` is `localhost` or under it.
pub fn is_localhost(name: &str) -> bool {
    name.rsplit('.').next() == Some("localhost")
}

/// The address that `host` spells out, if it is not a name.
pub fn literal(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

/// Whether `host` can only mean this machine.
pub fn is_loopback(host: &Host) -> bool {
    matches!(host, Host::Domain(name) if is_localhost(name)) || literal(host).is_some_and(|it| it.is_loopback())
}

/// Whether `url` can only lead to this machine.
pub fn is_local(url: &Url) -> bool {
    url.host().is_some_and(|host| is_loopback(&host.to_owned()))
}

pub fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

/// One spelling for each host: no final dot, and IPv4 as IPv4.
pub(super) fn canonical(host: Host) -> Host {
    match host {
        Host::Domain(name) => Host::Domain(name.trim_end_matches('.').into()),
        Host::Ipv6(address) => host_of(address.into()),
        Host::Ipv4(_) => host,
    }
}
