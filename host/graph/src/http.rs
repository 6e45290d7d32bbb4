//! HTTP calls and their replies.
//!
//! Invariant: these are what the guest sends and sees. They hold placeholders, never a secret.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Blob, Digest, Failure, effect::Class, limits::parse_duration, text::suggest};

/// The request header in which an author declares an effect's class. It is never sent.
pub const EFFECT_HEADER: &str = "plane-effect";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HttpCall {
    /// [`HttpReply::Response`].
    Send(HttpRequest),
    /// [`HttpReply::Chunk`] or [`HttpReply::Gone`].
    Read(BodyId),
    /// Asks again for a body that is gone, and goes on after the part that was read.
    /// [`HttpReply::Chunk`].
    Resume { request: HttpRequest, read: u64, fingerprint: Digest },
    /// The guest wants no more of this body. [`HttpReply::Gone`].
    Close(BodyId),
}

/// Names the unread part of a response for as long as its connection lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BodyId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, Blob)>,
    pub body: Blob,
    #[serde(default)]
    pub timeouts: Timeouts,
}

/// The guest's own, which count where they are shorter than `effect-time`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeouts {
    pub connect_ms: Option<u64>,
    pub first_byte_ms: Option<u64>,
    pub between_bytes_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HttpReply {
    Response(HttpResponse),
    /// More of a body, and the name of what follows, if anything does.
    Chunk(Blob, Option<BodyId>),
    /// The connection went with an earlier sandbox.
    Gone,
    /// Any call may get this.
    Error(Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpResponse {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, Blob)>,
    /// The whole body, unless there is a `rest`.
    pub body: Blob,
    pub rest: Option<BodyId>,
}

impl HttpCall {
    pub fn describe(&self) -> String {
        match self {
            Self::Send(request) => format!("{} {}", request.method, request.url),
            Self::Read(_) => "read more of a response".into(),
            Self::Resume { request, read, .. } => format!("{} {} again, from byte {read}", request.method, request.url),
            Self::Close(_) => "close a response".into(),
        }
    }

    pub fn same_meaning(&self, recorded: &Self) -> bool {
        match (self, recorded) {
            (Self::Send(this), Self::Send(that)) => this.same_meaning(that),
            (
                Self::Resume { request: this, fingerprint: a, .. },
                Self::Resume { request: that, fingerprint: b, .. },
            ) => a == b && this.same_meaning(that),
            _ => self == recorded,
        }
    }

    pub fn continues(&self) -> bool {
        !matches!(self, Self::Send(_))
    }
}

impl HttpRequest {
    /// The values of the header `name`, in any letter case.
    pub fn header<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.headers.iter().filter(move |(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim_ascii())
    }

    fn same_meaning(&self, other: &Self) -> bool {
        let same_url = || matches!((url::Url::parse(&self.url), url::Url::parse(&other.url)), (Ok(a), Ok(b)) if a == b);
        self.method == other.method
            && (self.url == other.url || same_url())
            && self.meaningful_headers() == other.meaningful_headers()
            && (self.body == other.body || same_json(&self.body, &other.body))
    }

    pub(crate) fn meaning(&self) -> Digest {
        let url = url::Url::parse(&self.url).map_or_else(|_| self.url.clone(), String::from);
        let body = crate::value::meaning(&self.body);
        Digest::of(&crate::value::encode(&(&self.method, url, self.meaningful_headers(), body)))
    }

    /// Sorted by name, and without those that only say how the request travels or what built it.
    fn meaningful_headers(&self) -> Vec<(String, &[u8])> {
        const INCIDENTAL: [&str; 4] = ["content-length", "accept-encoding", "user-agent", EFFECT_HEADER];
        let headers = self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.trim_ascii()));
        let mut headers: Vec<_> = headers.filter(|(name, _)| !INCIDENTAL.contains(&name.as_str())).collect();
        headers.sort_by(|a, b| a.0.cmp(&b.0));
        headers
    }

    /// What follows if this request is left without a reply. `declared` is what the operator says,
    /// and `age` is the time since its first attempt.
    pub fn class(&self, declared: &[Declaration], age: Duration) -> Result<Class, Failure> {
        let by_method = match self.method.as_str() {
            "GET" | "HEAD" | "OPTIONS" => Class::Repeatable,
            "PUT" | "DELETE" => Class::Idempotent,
            _ => Class::Once,
        };
        let has_key = self.header("idempotency-key").any(|key| !key.is_empty());
        let most_careful = |declared: &[Declaration]| {
            let classes = declared.iter().filter_map(|declaration| match *declaration {
                Declaration::Class(class) => Some(class),
                Declaration::KeysLast(_) if !has_key || by_method == Class::Repeatable => None,
                Declaration::KeysLast(window) => Some(if age < window { Class::Idempotent } else { Class::Once }),
            });
            classes.max()
        };
        let by_author = self.header(EFFECT_HEADER).map(|value| Declaration::parse(&String::from_utf8_lossy(value)));
        let by_author = by_author.collect::<Result<Vec<_>, _>>()?;
        Ok(most_careful(declared).or_else(|| most_careful(&by_author)).unwrap_or(by_method))
    }
}

fn same_json(this: &[u8], that: &[u8]) -> bool {
    matches!((serde_json::from_slice::<Value>(this), serde_json::from_slice::<Value>(that)), (Ok(a), Ok(b)) if a == b)
}

impl HttpReply {
    pub fn assumed(body: Option<Blob>) -> Self {
        let body = body.unwrap_or_default();
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&body).is_ok();
        let headers = Vec::from_iter(is_json.then(|| ("content-type".into(), "application/json".into())));
        Self::Response(HttpResponse { status: 200, headers, body, rest: None })
    }
}

/// Sums up a response as far as it has been read, to tell whether a second one is the same.
#[derive(Clone, Debug)]
pub struct Fingerprint(blake3::Hasher);

impl Fingerprint {
    pub fn of_head(status: u16, headers: &[(String, Blob)]) -> Self {
        let identifying = headers.iter().filter(|(name, _)| ["etag", "content-length"].contains(&name.as_str()));
        let mut hasher = blake3::Hasher::new();
        hasher.update(&crate::value::encode(&(status, Vec::from_iter(identifying))));
        Self(hasher)
    }

    pub fn add(&mut self, body: &[u8]) {
        self.0.update(body);
    }

    pub fn digest(&self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

/// What an author or an operator says about a request's class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Declaration {
    Class(Class),
    /// The server applies requests with one `Idempotency-Key` once, if they come within this span.
    KeysLast(Duration),
}

impl Declaration {
    pub(crate) const WORDS: [&str; 4] = ["repeatable", "idempotent", "once", "keys-last=DURATION"];

    /// Reads the value of a `Plane-Effect` header.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let mut declared = None;
        let unknown = |word: &str| {
            Failure::invalid(format!("`{word}` in `Plane-Effect` is not a class")).hint(suggest(word, Self::WORDS))
        };
        for (word, value) in crate::grants::settings(text) {
            if !Self::add(&mut declared, &word, value)? {
                return Err(unknown(&word));
            }
        }
        declared.ok_or_else(|| unknown(""))
    }

    /// Takes one more word into `declared`, or gives false if the word is not about classes.
    pub(crate) fn add(declared: &mut Option<Self>, word: &str, value: Option<&str>) -> Result<bool, Failure> {
        const IDEMPOTENT: Declaration = Declaration::Class(Class::Idempotent);
        let new = match (word, value) {
            ("repeatable", None) => Self::Class(Class::Repeatable),
            ("idempotent", None) => IDEMPOTENT,
            ("once", None) => Self::Class(Class::Once),
            ("keys-last", Some(span)) => Self::KeysLast(parse_duration(span)?),
            _ => return Ok(false),
        };
        *declared = Some(match (*declared, new) {
            (None, _) => new,
            (Some(IDEMPOTENT), keys @ Self::KeysLast(_)) | (Some(keys @ Self::KeysLast(_)), IDEMPOTENT) => keys,
            (Some(old), _) => {
                return Err(Failure::invalid(format!("both `{old}` and `{new}` are declared")).hint("keep one of them"));
            }
        });
        Ok(true)
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Class(Class::Repeatable) => f.write_str("repeatable"),
            Self::Class(Class::Idempotent) => f.write_str("idempotent"),
            Self::Class(Class::Once) => f.write_str("once"),
            Self::KeysLast(window) => write!(f, "idempotent; keys-last={}", humantime::format_duration(window)),
        }
    }
}
