//! Puts values in place of the placeholders in a request.
//!
//! Invariant: a secret goes only into the header, parameter or path, and to the hosts, that its grant
//! names. A token goes only to its issuer and the hosts that the operator adds. Only a refresh
//! token ever enters a body, in its own field and on the way back to the URL that issued it.

use data_encoding::BASE64;
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use plane_graph::{
    Failure,
    grants::{CREDENTIAL_HEADERS, Grants, NetAccess, SecretGrant, Slot, Target},
    http::HttpRequest,
    seam::Denial,
    text::shell_word,
};

use super::{
    SecretValue,
    capture::{Format, TokenFields},
    vault::{Kind, PLACEHOLDER_LENGTH, PLACEHOLDER_PREFIX, Token},
};
use crate::run::Run;

const BASIC: &[u8] = b"basic ";

/// What a header's value says, if it is of the Basic scheme.
pub fn basic_credentials(value: &[u8]) -> Option<Vec<u8>> {
    let (_, text) = value.split_at_checked(BASIC.len()).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(BASIC))?;
    BASE64.decode(text.trim_ascii()).ok()
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The parts of a request that may hold credentials, as they are sent.
#[derive(Default)]
pub(crate) struct Swapped {
    /// Names are in lower case.
    pub headers: Vec<(String, Vec<u8>)>,
    /// None if it is sent as it was written.
    pub path: Option<String>,
    pub query: Option<String>,
    pub body: bytes::Bytes,
    /// The secrets that went in.
    pub secrets: Vec<SecretGrant>,
    /// What else went in, each with what the guest had written.
    pub(super) values: Vec<(Vec<u8>, Vec<u8>)>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Header(&'a str),
    Parameter(&'a str),
    Path,
}

struct Swapper<'a> {
    run: &'a Run,
    target: &'a Target,
    access: &'a NetAccess,
    /// The secrets that are bound to this request's destination.
    bound: Vec<(&'a SecretGrant, SecretValue)>,
    used: Vec<SecretGrant>,
    /// For each secret whose placeholder stayed, the refusal that applies if it went in nowhere.
    misplaced: Vec<(&'a str, Failure)>,
    values: Vec<(Vec<u8>, Vec<u8>)>,
}

pub(crate) async fn swap(
    request: &HttpRequest,
    target: &Target,
    access: &NetAccess,
    grants: &Grants,
    run: &Run,
) -> Result<Swapped, Denial> {
    run.vault.load().map_err(Denial::Refused)?;
    let mut bound = Vec::new();
    // Even a request that uses none needs its host's values, or an echo could not be scrubbed.
    for grant in grants.secrets.iter().filter(|grant| grant.scope.reaches(&target.origin)) {
        bound.push((grant, run.keyring.value(grant).await?));
    }
    let swapper = Swapper { run, target, access, bound, used: Vec::new(), misplaced: Vec::new(), values: Vec::new() };
    swapper.request(request).map_err(Denial::Refused)
}

impl Swapper<'_> {
    fn request(mut self, request: &HttpRequest) -> Result<Swapped, Failure> {
        let headers = request.headers.iter().map(|(name, value)| {
            let name = name.to_ascii_lowercase();
            self.header(&name, value).map(|value| (name, value))
        });
        let headers = headers.collect::<Result<_, _>>()?;
        let path = self.path()?;
        let query = self.target.url.query().map(|query| self.query(query)).transpose()?;
        let body = self.refresh_token(&request.body).map_or_else(|| request.body.0.clone(), Into::into);
        match self.misplaced.into_iter().find(|(name, _)| self.used.iter().all(|grant| grant.name != *name)) {
            Some((_, refusal)) => Err(refusal),
            None => Ok(Swapped { headers, path, query, body, secrets: self.used, values: self.values }),
        }
    }

    fn header(&mut self, name: &str, value: &[u8]) -> Result<Vec<u8>, Failure> {
        let Some(credentials) = basic_credentials(value) else { return self.text(Place::Header(name), value) };
        let (scheme, written) = value.split_at(BASIC.len());
        let swapped = self.text(Place::Header(name), &credentials)?;
        let encoded = BASE64.encode(&swapped).into_bytes();
        if swapped != credentials {
            self.values.push((encoded.clone(), written.into()));
        }
        Ok([scheme, &encoded].concat())
    }

    /// The placeholder must be the last segment, so that the guest cannot steer what follows the value.
    fn path(&mut self) -> Result<Option<String>, Failure> {
        let url = &self.target.url;
        let (start, last) = url.path().rsplit_once('/').unwrap_or_default();
        let is_placeholder = self.bound.iter().any(|(grant, _)| grant.placeholder() == last);
        let Some((_, value)) = is_placeholder.then(|| self.secret(Place::Path, last.as_bytes())).flatten() else {
            return Ok(None);
        };
        // People are given a webhook's whole URL, and keep that.
        let whole = url.join(&String::from_utf8_lossy(&value)).ok().filter(|whole| {
            whole.origin() == url.origin() && whole.query().is_none() && whole.path().starts_with(&format!("{start}/"))
        });
        let whole = whole.ok_or_else(|| {
            Failure::invalid(format!("the secret in the path is not an address under {}{start}/", self.target.origin))
        })?;
        self.values.push((whole.path()[start.len() + 1..].into(), last.into()));
        Ok(Some(whole.path().into()))
    }

    fn query(&mut self, query: &str) -> Result<String, Failure> {
        let pairs = query.split('&').map(|pair| {
            let Some((name, value)) = pair.split_once('=') else { return Ok(pair.into()) };
            let value = self.text(Place::Parameter(&percent_decode_str(name).decode_utf8_lossy()), value.as_bytes())?;
            Ok(format!("{name}={}", String::from_utf8_lossy(&value)))
        });
        Ok(pairs.collect::<Result<Vec<String>, Failure>>()?.join("&"))
    }

    /// One pass, so that a value which looks like a placeholder is never swapped in its turn.
    fn text(&mut self, place: Place, text: &[u8]) -> Result<Vec<u8>, Failure> {
        let (mut output, mut done) = (Vec::with_capacity(text.len()), 0);
        for start in memmem::find_iter(text, b"plane-") {
            let rest = &text[start..];
            let found = if start < done { None } else { self.secret(place, rest).or(self.token(place, rest)?) };
            let Some((length, value)) = found else { continue };
            output.extend(&text[done..start]);
            match place {
                Place::Header(_) => output.extend(value),
                Place::Parameter(_) | Place::Path => {
                    output.extend(percent_encode(&value, RESERVED).flat_map(str::bytes))
                }
            }
            done = start + length;
        }
        output.extend(&text[done..]);
        Ok(output)
    }

    /// The length of the placeholder that `text` starts with, and its value, if it may go here.
    fn secret(&mut self, place: Place, text: &[u8]) -> Option<(usize, Vec<u8>)> {
        let Target { origin, method, .. } = self.target;
        let mut named = self.bound.iter().filter(|(grant, _)| text.starts_with(grant.placeholder().as_bytes()));
        let (first, _) = named.clone().next()?;
        let fits = |grant: &SecretGrant| match place {
            Place::Header(name) => grant.slot.is_header(name),
            Place::Parameter(name) => grant.slot.is_parameter(name),
            Place::Path => grant.slot == Slot::Path,
        };
        let allowed = |grant: &SecretGrant| grant.scope.holds(self.target) && grant.is_safe_towards(origin);
        if let Some((grant, value)) = named.rfind(|(grant, _)| fits(grant) && allowed(grant)) {
            self.used.push((*grant).clone());
            return Some((grant.placeholder().len(), value.0.clone().into()));
        }
        let (spot, option) = match place {
            Place::Header(name) => (format!("the header `{name}`"), format!("header={name}")),
            Place::Parameter(name) => (format!("the parameter `{name}`"), format!("query={name}")),
            Place::Path => ("the path".into(), "path".into()),
        };
        let message = format!("the secret `{}` is not bound to {spot} of this {method} to {origin}", first.name);
        let grant = shell_word(&format!("{}@{origin}; {option}", first.reference()));
        self.misplaced.push((&first.name, Failure::refused(message, format!("--secret {grant}"))));
        None
    }

    fn token(&mut self, place: Place, text: &[u8]) -> Result<Option<(usize, Vec<u8>)>, Failure> {
        let carries_tokens = match place {
            Place::Header(name) => name == "cookie" || CREDENTIAL_HEADERS.contains(&name),
            Place::Parameter(name) => name == "access_token",
            Place::Path => false,
        };
        let placeholder = text.get(..PLACEHOLDER_LENGTH).filter(|it| it.starts_with(PLACEHOLDER_PREFIX.as_bytes()));
        let Some(placeholder) = placeholder.filter(|_| carries_tokens) else { return Ok(None) };
        let token = self.run.vault.find(&String::from_utf8_lossy(placeholder)).ok_or_else(|| {
            Failure::invalid("the request holds a cookie or token that this run did not receive")
                .hint("log in again: a token's placeholder works only in the run and the home that it arrived in")
        })?;
        self.access.check_token(&token.issuer)?;
        Ok(Some((PLACEHOLDER_LENGTH, self.spend(&token))))
    }

    fn spend(&mut self, token: &Token) -> Vec<u8> {
        if token.is_scrubbed() {
            self.values.push((token.value.clone(), token.placeholder.clone().into()));
        }
        token.value.clone()
    }

    /// The body with the value in its `refresh_token` field, if it has such a field.
    fn refresh_token(&mut self, body: &[u8]) -> Option<Vec<u8>> {
        const LONGEST_TOKEN_REQUEST: usize = 16 * 1024;
        if body.len() > LONGEST_TOKEN_REQUEST || memmem::find(body, PLACEHOLDER_PREFIX.as_bytes()).is_none() {
            return None;
        }
        let format = if body.trim_ascii_start().starts_with(b"{") { Format::Json } else { Format::Form };
        let issued_here = Kind::Refresh { path: self.target.url.path().into() };
        Some(TokenFields::new(format).push(body, true, |written, refreshes| {
            let token = self.run.vault.find(str::from_utf8(&written).ok()?)?;
            (refreshes && token.issuer == self.target.origin && token.kind == issued_here).then(|| {
                let value = self.spend(&token);
                match format {
                    Format::Form => percent_encode(&value, RESERVED).to_string(),
                    Format::Json => {
                        let quoted = serde_json::Value::from(String::from_utf8_lossy(&value)).to_string();
                        quoted[1..quoted.len() - 1].into()
                    }
                }
            })
        }))
    }
}
