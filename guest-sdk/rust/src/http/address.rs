//! A URL, in the parts that queries and redirects need.

use std::fmt;

use iri_string::types::{UriAbsoluteStr, UriReferenceStr};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::{Failure, Result};

/// What people and servers write in URLs, although the standard wants it escaped.
const ESCAPED: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');
const ESCAPED_IN_QUERY: &AsciiSet = &ESCAPED.add(b'[').add(b']');

#[derive(Clone)]
pub struct Address {
    secure: bool,
    authority: String,
    path: String,
    query: Option<String>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let escaped = escape(url);
        let unusable = || {
            Failure::invalid(format!("`{}` is not an HTTP URL", url.split('?').next().unwrap_or_default()))
                .with_hint("write it like `https://example.com/path`")
        };
        let parts = UriAbsoluteStr::new(&escaped).map_err(|_| unusable())?;
        let secure = parts.scheme_str().eq_ignore_ascii_case("https");
        let is_http = secure || parts.scheme_str().eq_ignore_ascii_case("http");
        let authority = parts.authority_str().filter(|name| is_http && !name.is_empty()).ok_or_else(unusable)?;
        if authority.contains('@') {
            return Err(Failure::invalid("a URL may not hold a user name or password").with_hint("send it in a header"));
        }
        let path = Some(parts.path_str()).filter(|path| !path.is_empty()).unwrap_or("/");
        let query = parts.query_str().map(Into::into);
        Ok(Self { secure, authority: authority.to_ascii_lowercase(), path: path.into(), query })
    }

    /// Where a `Location` header points.
    pub fn follow(&self, location: &str) -> Result<Self> {
        let (base, location) = (self.url(), escape(location));
        Self::parse(&UriReferenceStr::new(&location)?.resolve_against(UriAbsoluteStr::new(&base)?).to_string())
    }

    pub fn add_query(&mut self, pairs: String) {
        match &mut self.query {
            _ if pairs.is_empty() => {}
            Some(query) if !query.is_empty() => query.extend(["&", &pairs]),
            query => *query = Some(pairs),
        }
    }

    pub fn same_origin(&self, other: &Self) -> bool {
        (self.secure, &self.authority) == (other.secure, &other.authority)
    }

    pub fn url(&self) -> String {
        self.query.as_ref().map_or_else(|| self.to_string(), |query| format!("{self}?{query}"))
    }
}

/// Leaves out the query, which may hold a key.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", if self.secure { "https" } else { "http" }, self.authority, self.path)
    }
}

/// Also drops the fragment, which is never sent.
fn escape(url: &str) -> String {
    let url = url.trim().split('#').next().unwrap_or_default();
    let (front, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    utf8_percent_encode(front, ESCAPED).chain(utf8_percent_encode(query, ESCAPED_IN_QUERY)).collect()
}
