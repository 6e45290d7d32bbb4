//! Who is signed in to the page.
//!
//! Invariant: a cookie is a random name for a session, and is no token. The session ends with its
//! token, with the runtime, or when its holder signs out. A ticket begins one, once and soon.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use data_encoding::HEXLOWER;
use http::{HeaderMap, header};
use parking_lot::Mutex;
use plane_graph::Digest;

use crate::access::Identity;

const SESSION_LASTS: Duration = Duration::from_secs(7 * 24 * 3600);
const TICKET_LASTS: Duration = Duration::from_secs(300);
/// Of one identity. Another ends its oldest.
const MOST_SESSIONS: usize = 100;

/// By the hashes of their secrets.
#[derive(Default)]
struct Passes(Mutex<HashMap<Digest, (Arc<Identity>, SystemTime)>>);

impl Passes {
    fn issue(&self, identity: Arc<Identity>, lasts: Duration) -> String {
        let (secret, now) = (HEXLOWER.encode(&rand::random::<[u8; 32]>()), SystemTime::now());
        let mut passes = self.0.lock();
        passes.retain(|_, (holder, ends)| now < *ends && !holder.is_revoked());
        let own = Vec::from_iter(passes.iter().filter(|(_, (holder, _))| holder.name == identity.name));
        if let Some((&oldest, _)) =
            own.iter().copied().min_by_key(|(_, pass)| pass.1).filter(|_| own.len() >= MOST_SESSIONS)
        {
            passes.remove(&oldest);
        }
        passes.insert(Digest::of(secret.as_bytes()), (identity, now + lasts));
        secret
    }

    fn find(&self, secret: &str) -> Option<Arc<Identity>> {
        let (identity, ends) = self.0.lock().get(&Digest::of(secret.as_bytes())).cloned()?;
        (SystemTime::now() < ends && !identity.is_revoked()).then_some(identity)
    }

    /// Whether there was one.
    fn withdraw(&self, secret: &str) -> bool {
        self.0.lock().remove(&Digest::of(secret.as_bytes())).is_some()
    }
}

#[derive(Default)]
pub(crate) struct Sessions {
    sessions: Passes,
    tickets: Passes,
}

impl Sessions {
    pub(super) fn issue_ticket(&self, identity: Identity) -> String {
        self.tickets.issue(identity.into(), TICKET_LASTS)
    }

    pub(super) fn redeem(&self, ticket: &str) -> Option<Arc<Identity>> {
        self.tickets.find(ticket).filter(|_| self.tickets.withdraw(ticket))
    }

    /// Gives the `Set-Cookie` for the request with these headers, whose earlier session ends.
    pub(super) fn begin(&self, identity: Arc<Identity>, request: &HeaderMap) -> String {
        self.end(request);
        set_cookie(request, &self.sessions.issue(identity, SESSION_LASTS), SESSION_LASTS)
    }

    pub(super) fn find(&self, request: &HeaderMap) -> Option<Arc<Identity>> {
        self.sessions.find(cookie(request)?)
    }

    /// Gives the `Set-Cookie` that removes it.
    pub(super) fn end(&self, request: &HeaderMap) -> String {
        cookie(request).inspect(|secret| _ = self.sessions.withdraw(secret));
        set_cookie(request, "", Duration::ZERO)
    }
}

/// Browsers do not keep the cookies of one host's ports apart, and each home has a port of its own.
fn cookie_name(request: &HeaderMap) -> String {
    let port = request.get(header::HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or("plane".into(), |port| format!("plane-{port}"))
}

fn cookie(request: &HeaderMap) -> Option<&str> {
    let lists =
        request.get_all(header::COOKIE).into_iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b';'));
    let start = format!("{}=", cookie_name(request));
    lists.filter_map(|pair| str::from_utf8(pair).ok()).find_map(|pair| pair.trim().strip_prefix(&start))
}

/// `Lax`, so that a link in a notification arrives signed in. No GET changes a run.
fn set_cookie(request: &HeaderMap, value: &str, lasts: Duration) -> String {
    let is_secure = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
    let (name, secure) = (cookie_name(request), if is_secure { "; Secure" } else { "" });
    format!("{name}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lasts.as_secs())
}
