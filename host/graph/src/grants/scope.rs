//! Sets of HTTP requests, as grants and secrets name them.
//!
//! Invariant: a request is matched by its parsed parts, never by its text, and the intersection of
//! two scopes holds exactly the requests that both hold.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use url::{Host, Url};

use super::address;
use crate::{Failure, text::suggest};

const METHODS: [&str; 17] = [
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
    "PURGE",
];
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');

type Segments = Vec<Vec<u8>>;

/// Where a request goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub tls: bool,
    pub host: Host,
    pub port: u16,
}

/// What grants look at in a request.
#[derive(Clone, Debug)]
pub struct Target {
    pub method: String,
    pub origin: Origin,
    pub url: Url,
}

impl Target {
    pub fn new(method: &str, url: &str) -> Result<Self, Failure> {
        let unusable = |why: &dyn fmt::Display| Failure::invalid(format!("the request's URL is not usable: {why}"));
        let mut url = Url::parse(url).map_err(|error| unusable(&error))?;
        url.set_fragment(None);
        let ("http" | "https", Some(host), Some(port)) = (url.scheme(), url.host(), url.port_or_known_default()) else {
            return Err(unusable(&"it must start with `https://` or `http://`"));
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(unusable(&"it has a user name or password").hint("send those in an `Authorization` header"));
        }
        let origin = Origin { tls: url.scheme() == "https", host: address::canonical(host.to_owned()), port };
        Ok(Self { method: method.into(), origin, url })
    }

    fn segments(&self) -> Segments {
        decoded_segments(self.url.path())
    }
}

impl Origin {
    /// The shortest grant that covers it.
    pub fn as_grant(&self) -> String {
        if self.port == usual_port(self.tls) { self.host.to_string() } else { format!("{}:{}", self.host, self.port) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.as_grant())
    }
}

fn usual_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

fn decoded_segments(path: &str) -> Segments {
    path.split('/').skip(1).map(|segment| percent_decode(segment.as_bytes()).collect()).collect()
}

/// The path as the most lenient server reads it: escapes undone however deep, either slash, any
/// letter case, no `;parameters`, no empty segments.
fn lenient(segments: &[Vec<u8>]) -> Segments {
    const DEEPEST_ESCAPE: usize = 4;
    let mut pieces = Vec::new();
    for segment in segments {
        let plain = (0..DEEPEST_ESCAPE).fold(segment.clone(), |text, _| percent_decode(&text).collect());
        let names = plain.split(|byte| b"/\\".contains(byte));
        let names = names.filter_map(|name| name.split(|byte| b";\0".contains(byte)).next());
        let names = names.map(|name| name.trim_ascii().to_ascii_lowercase());
        pieces.extend(names.filter(|name| !matches!(&name[..], b"" | b".")));
    }
    pieces
}

/// Whether some server would take part of this path for `..`.
fn climbs(segments: &[Vec<u8>]) -> bool {
    lenient(segments).iter().any(|name| name == b"..")
}

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    /// Every name and address that is not plainly local.
    Public,
    /// Every name that ends in a dot and this.
    Under(String),
    One(Host),
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, String> {
        // With two final dots, `127.0.0.1..` would pass for a name, and be stored as an address.
        let is_name = |name: &str| name.strip_suffix('.').unwrap_or(name).split('.').all(is_label);
        let one = |text: &str| match Host::parse(text) {
            Ok(Host::Domain(name)) if !is_name(&name) => Err(format!("`{text}` is not a host name")),
            parsed => parsed.map(address::canonical).map_err(|error| format!("`{text}` is not a host: {error}")),
        };
        match text.strip_prefix("*.") {
            None if text == "*" => Ok(Self::Public),
            None => one(text).map(Self::One),
            Some(parent) => match one(parent)? {
                Host::Domain(name) => Ok(Self::Under(name)),
                _ => Err("`*.` goes before a name, not an address".into()),
            },
        }
    }

    fn holds(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::One(one), _) => one == host,
            (Self::Public, Host::Domain(name)) => !address::is_localhost(name),
            (Self::Public, _) => address::literal(host).is_some_and(address::is_public),
            (Self::Under(parent), Host::Domain(name)) => name.strip_suffix(parent).is_some_and(|it| it.ends_with('.')),
            (Self::Under(_), _) => false,
        }
    }

    fn includes(&self, other: &Self) -> bool {
        match other {
            Self::One(host) => self.holds(host),
            Self::Under(parent) => {
                self == other || !matches!(self, Self::One(_)) && self.holds(&Host::Domain(parent.clone()))
            }
            Self::Public => self == other,
        }
    }
}

fn is_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ports {
    None,
    One(u16),
    Any,
}

impl Ports {
    fn intersect(self, other: Self) -> Self {
        match (self, other) {
            (Self::Any, ports) | (ports, Self::Any) => ports,
            _ if self == other => self,
            _ => Self::None,
        }
    }
}

/// `[METHOD,… ][SCHEME://]HOST[:PORT][/PATH]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    /// All, if empty.
    methods: Vec<&'static str>,
    hosts: Hosts,
    /// For plain HTTP, then for HTTPS.
    ports: [Ports; 2],
    path: Segments,
}

impl Scope {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let (methods, place) = text.trim().rsplit_once(char::is_whitespace).unwrap_or(("", text.trim()));
        let mut scope = Self::parse_place(place).map_err(|why| {
            Failure::invalid(why).hint("write `HOST`, `HOST:PORT`, `*.HOST` or a URL such as `https://HOST/v1/`")
        })?;
        for typed in methods.split(|c: char| c == ',' || c.is_whitespace()).filter(|typed| !typed.is_empty()) {
            let method = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(typed)).ok_or_else(|| {
                let hint = if typed.contains('.') {
                    "give each host a flag of its own".into()
                } else {
                    suggest(typed, METHODS)
                };
                Failure::invalid(format!("`{typed}` is not an HTTP method")).hint(hint)
            })?;
            scope.methods.push(method);
        }
        scope.methods.sort_unstable();
        scope.methods.dedup();
        Ok(scope)
    }

    fn parse_place(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("a host cannot have a user name or password".into());
        }
        if rest.contains(['?', '#']) {
            return Err("a grant cannot match a query or a fragment, so leave that part out".into());
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, _)) if host.contains(':') && !host.starts_with('[') => {
                return Err("an IPv6 address goes in brackets, as in `[::1]:8080`".into());
            }
            Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
            _ => (authority, None),
        };
        let ports = |tls| match port {
            None => Ok(Ports::One(usual_port(tls))),
            Some("*") => Ok(Ports::Any),
            Some(port) => port.parse().map(Ports::One).map_err(|_| format!("`{port}` is not a port")),
        };
        let ports = match scheme.map(str::to_ascii_lowercase).as_deref() {
            None => [ports(false)?, ports(true)?],
            Some("http") => [ports(false)?, Ports::None],
            Some("https") => [Ports::None, ports(true)?],
            Some(other) => return Err(format!("nodes speak `http` and `https`, not `{other}`")),
        };
        let path = path.strip_suffix("/*").unwrap_or(path).trim_end_matches('/');
        if path.contains('*') {
            return Err("a path is a prefix of whole segments, and has no `*` inside".into());
        }
        let path = decoded_segments(path);
        if climbs(&path) || path.iter().any(|segment| segment == b".") {
            return Err("a granted path cannot hold `.` or `..`".into());
        }
        Ok(Self { methods: Vec::new(), hosts: Hosts::parse(host)?, ports, path })
    }

    pub fn reaches(&self, origin: &Origin) -> bool {
        let port = Ports::One(origin.port);
        self.ports[usize::from(origin.tls)].intersect(port) == port && self.hosts.holds(&origin.host)
    }

    /// Whether it names `host`, on whatever port.
    pub fn names(&self, host: &Host) -> bool {
        self.hosts.holds(host)
    }

    /// Whether it names this machine.
    pub fn is_this_machine(&self) -> bool {
        match &self.hosts {
            Hosts::Public => false,
            Hosts::Under(parent) => address::is_localhost(parent),
            Hosts::One(host) => {
                address::is_loopback(host) || address::literal(host).is_some_and(|it| it.is_unspecified())
            }
        }
    }

    /// Whether it spells out an address that is neither public nor this machine's.
    pub fn is_private_address(&self) -> bool {
        let is_private = |host| address::literal(host).is_some_and(|it| !address::is_public(it));
        matches!(&self.hosts, Hosts::One(host) if is_private(host)) && !self.is_this_machine()
    }

    /// Whether it takes in all the hosts and paths of `other`, for at least one of its methods.
    pub fn spans(&self, other: &Self) -> bool {
        self.intersect(other).is_some_and(|both| both.hosts == other.hosts && both.path == other.path)
    }

    /// Whether it was written with `http://`.
    pub fn is_plain_only(&self) -> bool {
        self.ports[1] == Ports::None
    }

    /// Whether it takes in every method and path of its hosts.
    pub fn is_whole_hosts(&self) -> bool {
        self.methods.is_empty() && self.path.is_empty()
    }

    /// Whether the request is inside, however the server reads its path.
    pub fn holds(&self, target: &Target) -> bool {
        let inside = |path: Segments| path.starts_with(&self.path) && !climbs(&path);
        self.reaches(&target.origin)
            && (self.methods.is_empty() || self.methods.contains(&target.method.as_str()))
            && (self.path.is_empty() || inside(target.segments()))
    }

    /// Whether some server might take the request to be inside.
    pub fn may_hold(&self, target: &Target) -> bool {
        let near = |path: Segments| climbs(&path) || lenient(&path).starts_with(&lenient(&self.path));
        self.reaches(&target.origin)
            && (self.methods.is_empty() || self.methods.iter().any(|it| it.eq_ignore_ascii_case(&target.method)))
            && near(target.segments())
    }

    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let path = [(self, other), (other, self)].into_iter().find(|(a, b)| a.path.starts_with(&b.path))?.0;
        self.intersect_at(other, path.path.clone())
    }

    /// A part of this scope that [may hold](Self::may_hold) whatever it holds and `other` may.
    pub(super) fn intersect_leniently(&self, other: &Self) -> Option<Self> {
        let (own, theirs) = (lenient(&self.path), lenient(&other.path));
        let further = if own.starts_with(&theirs) { &[] } else { theirs.strip_prefix(&own[..])? };
        self.intersect_at(other, [&self.path[..], further].concat())
    }

    fn intersect_at(&self, other: &Self, path: Segments) -> Option<Self> {
        let hosts = [(self, other), (other, self)].into_iter().find(|(a, b)| b.hosts.includes(&a.hosts))?.0;
        let ports = [0, 1].map(|tls| self.ports[tls].intersect(other.ports[tls]));
        let methods = match (&self.methods[..], &other.methods[..]) {
            ([], methods) | (methods, []) => methods.to_vec(),
            (own, theirs) => {
                let shared: Vec<_> = own.iter().copied().filter(|method| theirs.contains(method)).collect();
                (!shared.is_empty()).then_some(shared)?
            }
        };
        (ports != [Ports::None; 2]).then(|| Self { methods, hosts: hosts.hosts.clone(), ports, path })
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.methods.is_empty() {
            write!(f, "{} ", self.methods.join(","))?;
        }
        let (scheme, tls) = match self.ports {
            [_, Ports::None] => ("http://", false),
            [Ports::None, _] => ("https://", true),
            _ => ("", true),
        };
        match &self.hosts {
            Hosts::Public => write!(f, "{scheme}*")?,
            Hosts::Under(parent) => write!(f, "{scheme}*.{parent}")?,
            Hosts::One(host) => write!(f, "{scheme}{host}")?,
        }
        match self.ports[usize::from(tls)] {
            Ports::One(port) if port == usual_port(tls) && self.ports[0] != self.ports[1] => {}
            Ports::One(port) => write!(f, ":{port}")?,
            Ports::Any | Ports::None => f.write_str(":*")?,
        }
        self.path.iter().try_for_each(|segment| write!(f, "/{}", percent_encode(segment, ESCAPED_IN_PATHS)))
    }
}
