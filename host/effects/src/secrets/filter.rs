//! Takes every credential out of one response.

use std::sync::Arc;

use http::{HeaderMap, header};
use plane_graph::{Blob, Failure, grants::Target};

use super::{
    Swapped,
    capture::{Format, TokenFields, cookie_value},
    scrub::Scrubber,
    vault::{Kind, Token},
};
use crate::run::Run;

/// A reply may list thousands of tokens. Each is replaced, but only these are sought in the rest.
const MOST_FOUND_WATCHED: usize = 32;

pub(crate) struct Filter {
    run: Arc<Run>,
    target: Target,
    fields: Option<TokenFields>,
    scrubber: Scrubber,
    found: usize,
    has_unsaved: bool,
}

impl Filter {
    pub fn new(run: Arc<Run>, target: Target, swapped: &Swapped, headers: &HeaderMap) -> Self {
        let mut scrubber = Scrubber::default();
        for (value, placeholder) in &swapped.values {
            scrubber.watch(value, placeholder);
        }
        // A server may show now what an earlier request, or another node, sent it.
        for (value, placeholder) in run.keyring.watched(&target.origin) {
            scrubber.watch(value.as_bytes(), placeholder.as_bytes());
        }
        for token in run.vault.watched(&target.origin) {
            scrubber.watch(&token.value, token.placeholder.as_bytes());
        }
        let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
        // Token endpoints are sent a POST, and some are careless about the type of their reply.
        let is_vague = content_type.is_empty() || content_type.starts_with("text/plain");
        let format = if content_type.contains("json") || is_vague && target.method == "POST" {
            Some(Format::Json)
        } else {
            content_type.starts_with("application/x-www-form-urlencoded").then_some(Format::Form)
        };
        Self { run, target, fields: format.map(TokenFields::new), scrubber, found: 0, has_unsaved: false }
    }

    /// Whether the body could hold something that must not get through.
    pub fn is_needed(&self) -> bool {
        self.fields.is_some() || !self.scrubber.is_idle()
    }

    /// Takes the values out of `Set-Cookie`. It comes before the body, which may repeat them.
    pub fn take_cookies(&mut self, headers: &HeaderMap) -> Vec<(String, Vec<u8>)> {
        let without_value = |(name, value): (&header::HeaderName, &header::HeaderValue)| {
            let mut value = value.as_bytes().to_vec();
            if name == header::SET_COOKIE
                && let Some((place, sensitive)) = cookie_value(&value)
            {
                let token = self.keep(Kind::Cookie { sensitive }, value[place.clone()].into());
                value.splice(place, token.placeholder.bytes());
            }
            (name.to_string(), value)
        };
        headers.iter().map(without_value).collect()
    }

    pub fn headers(&self, headers: Vec<(String, Vec<u8>)>) -> Vec<(String, Blob)> {
        let scrub = |(name, value): (String, Vec<u8>)| {
            let name = String::from_utf8_lossy(&self.scrubber.whole(name.as_bytes())).to_ascii_lowercase();
            (name, self.scrubber.whole(&value).into())
        };
        headers.into_iter().map(scrub).collect()
    }

    pub fn body(&mut self, input: &[u8], is_last: bool, output: &mut Vec<u8>) {
        let Some(mut fields) = self.fields.take() else { return self.scrubber.push(input, is_last, output) };
        let input = fields.push(input, is_last, |value, refreshes| {
            let kind = if refreshes { Kind::Refresh { path: self.target.url.path().into() } } else { Kind::Bearer };
            Some(self.keep(kind, value).placeholder.clone())
        });
        self.fields = Some(fields);
        self.scrubber.push(&input, is_last, output);
    }

    fn keep(&mut self, kind: Kind, value: Vec<u8>) -> Arc<Token> {
        let token = self.run.vault.keep(&self.target.origin, kind, value);
        if token.is_scrubbed() && self.found < MOST_FOUND_WATCHED {
            self.scrubber.watch(&token.value, token.placeholder.as_bytes());
            self.found += 1;
        }
        self.has_unsaved = true;
        token
    }

    /// Must succeed before any output is recorded.
    pub async fn save(&mut self) -> Result<(), Failure> {
        if self.has_unsaved {
            self.run.vault.save().await?;
            self.has_unsaved = false;
        }
        Ok(())
    }
}
