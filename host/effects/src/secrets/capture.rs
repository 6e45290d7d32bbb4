//! Finds credentials that a server hands out: cookies, and the token fields of OAuth.
//!
//! Invariant: a field is found however the body is cut into pieces, and no other byte changes.

use std::ops::Range;

use memchr::memmem;
use percent_encoding::percent_decode;

use super::scrub::unfinished_match;

/// A longer field is data, since no server would take it back in a header.
const LONGEST_TOKEN: usize = 64 * 1024;
/// A shorter cookie may well be an account's number or a name, even if scripts may not read it.
const SHORTEST_UNNAMED_CREDENTIAL: usize = 32;

/// The value in a `Set-Cookie` header, and whether it is plainly a credential.
pub(super) fn cookie_value(header: &[u8]) -> Option<(Range<usize>, bool)> {
    let pair = header.split(|&byte| byte == b';').next()?;
    let start = pair.iter().position(|&byte| byte == b'=').map_or(0, |equals| equals + 1);
    let value = pair[start..].trim_ascii();
    let value = value.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(value);
    let (name, attributes) = (pair[..start].to_ascii_lowercase(), header[pair.len()..].to_ascii_lowercase());
    let has = |text: &[u8], word: &str| memmem::find(text, word.as_bytes()).is_some();
    // A CSRF token is worthless without the session, and clients must copy it into forms.
    if value.is_empty() || has(&name, "csrf") || has(&name, "xsrf") {
        return None;
    }
    let is_named = name.split(|byte| !byte.is_ascii_alphabetic()).any(|word| {
        ["sess", "token", "jwt", "secret", "login"].iter().any(|part| has(word, part))
            || has(word, "auth") && (!has(word, "author") || has(word, "authoriz"))
            || word.ends_with(b"sid")
            || word.ends_with(b"key")
    });
    let is_hidden = has(&attributes, "httponly") && value.len() >= SHORTEST_UNNAMED_CREDENTIAL;
    let is_number = value.iter().all(|byte| byte.is_ascii_digit() || b"+-.".contains(byte));
    let sensitive = !is_number && (is_hidden || is_named && !value.contains(&b'@'));
    let start = start + memmem::find(&pair[start..], value)?;
    Some((start..start + value.len(), sensitive))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    Form,
}

enum Scan {
    /// The value's place in the input, and what it stands for.
    Value(Range<usize>, Vec<u8>),
    Unfinished,
    Other,
}

impl Format {
    /// How each token field starts. The first is the refresh token's.
    fn keys(self) -> [&'static [u8]; 3] {
        match self {
            Self::Json => [b"\"refresh_token\"", b"\"access_token\"", b"\"id_token\""],
            Self::Form => [b"&refresh_token=", b"&access_token=", b"&id_token="],
        }
    }

    /// Reads the value in `rest`, which follows a key.
    fn scan(self, rest: &[u8], is_last: bool) -> Scan {
        let scan = match self {
            Self::Json => scan_json(rest).unwrap_or(Scan::Unfinished),
            Self::Form => {
                match rest.iter().position(|byte| b"&\r\n".contains(byte)).or(is_last.then_some(rest.len())) {
                    Some(end) => Scan::Value(0..end, percent_decode(&rest[..end]).collect()),
                    None => Scan::Unfinished,
                }
            }
        };
        match scan {
            Scan::Value(place, _) if place.is_empty() || place.end > LONGEST_TOKEN => Scan::Other,
            Scan::Unfinished if is_last || rest.len() > LONGEST_TOKEN => Scan::Other,
            scan => scan,
        }
    }
}

/// None if the input ends too soon.
fn scan_json(rest: &[u8]) -> Option<Scan> {
    let mut bytes = rest.iter().enumerate();
    let mut mark = || bytes.find(|(_, byte)| !byte.is_ascii_whitespace());
    if *mark()?.1 != b':' {
        return Some(Scan::Other);
    }
    let (open, b'"') = mark()? else { return Some(Scan::Other) };
    let close = loop {
        match bytes.next()? {
            (close, b'"') => break close,
            (_, b'\\') => _ = bytes.next()?,
            _ => {}
        }
    };
    let value = serde_json::from_slice::<String>(&rest[open..=close]);
    Some(value.map_or(Scan::Other, |value| Scan::Value(open + 1..close, value.into())))
}

pub(super) struct TokenFields {
    format: Format,
    held: Vec<u8>,
    /// A form's first key has no `&`, so one is put before it, and left out of the output.
    lent: usize,
}

impl TokenFields {
    pub fn new(format: Format) -> Self {
        let held = if format == Format::Form { b"&".to_vec() } else { Vec::new() };
        Self { format, lent: held.len(), held }
    }

    /// `replace` gets each value, and whether it is a refresh token, and gives any text to put in its place.
    pub fn push(
        &mut self,
        input: &[u8],
        is_last: bool,
        mut replace: impl FnMut(Vec<u8>, bool) -> Option<String>,
    ) -> Vec<u8> {
        self.held.extend(input);
        let (data, keys) = (&self.held[..], self.format.keys());
        let mut output = Vec::with_capacity(data.len());
        let (mut done, mut undecided) = (0, None);
        for mark in memmem::find_iter(data, b"_token") {
            let key_end = mark + b"_token".len() + 1;
            let Some(before) = data.get(done..key_end) else { continue };
            let Some(key) = keys.into_iter().find(|key| before.ends_with(key)) else { continue };
            match self.format.scan(&data[key_end..], is_last) {
                Scan::Value(place, value) => {
                    output.extend(&data[done..key_end + place.start]);
                    let written = &data[key_end..][place.clone()];
                    output.extend(replace(value, key == keys[0]).as_ref().map_or(written, String::as_bytes));
                    done = key_end + place.end;
                }
                Scan::Unfinished => {
                    undecided = Some(key_end - key.len());
                    break;
                }
                Scan::Other => {}
            }
        }
        let unfinished_key = || if is_last { data.len() } else { unfinished_match(data, done, keys.into_iter()) };
        let undecided = undecided.unwrap_or_else(unfinished_key);
        output.extend(&data[done..undecided]);
        self.held.drain(..undecided);
        if !output.is_empty() {
            output.drain(..std::mem::take(&mut self.lent));
        }
        output
    }
}
