//! Puts stand-ins in the place of secrets and personal details.
//!
//! It works on serialised JSON, just before that is written, so no field can be forgotten. Strings
//! often hold JSON in turn, so every rule expects escapes of any depth around its value.
//!
//! Invariant: the result is JSON of the same shape, and a value always gets the same stand-in.
//! Checked by the property tests in `tests/switch/redaction.rs`.

mod commands;
mod personal;
mod secrets;

use std::{borrow::Cow, fmt::Write, ops::Range};

use crate::record::Key;

/// No mail can reach it, and a tool's schema still takes the stand-in for an address.
const MAIL_DOMAIN: &str = "redacted.invalid";

struct Found {
    at: Range<usize>,
    kind: &'static str,
}

pub struct Redactor {
    /// Without it, nobody can test a guess against a stand-in.
    key: [u8; 32],
}

impl Redactor {
    pub fn new(salt: &str) -> Self {
        Self { key: blake3::derive_key("plane switch stand-ins", salt.as_bytes()) }
    }

    /// Starts the hashes of text that has not been redacted yet.
    pub(crate) fn seed(&self) -> Key {
        Key(0).then(blake3::keyed_hash(&self.key, b"seed").as_bytes())
    }

    pub fn json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        let mut found = Vec::new();
        secrets::find(json, &mut found);
        commands::find(json, &mut found);
        personal::find(json, &mut found);
        if found.is_empty() {
            return json.into();
        }
        found.sort_by_key(|found| (found.at.start, usize::MAX - found.at.end, found.kind == secrets::KIND));
        let (mut out, mut done, mut in_string) = (String::with_capacity(json.len() + 64), 0, false);
        let mut found = found.into_iter().peekable();
        while let Some(Found { mut at, kind }) = found.next() {
            while let Some(overlapping) = found.next_if(|next| next.at.start < at.end) {
                at.end = at.end.max(overlapping.at.end);
            }
            let kept = &json[done..at.start];
            in_string ^= delimiters(kept) % 2 == 1;
            let quote = if in_string { "" } else { "\"" };
            out.extend([kept, quote]);
            self.write_stand_in(kind, &json[at.clone()], &mut out);
            out.push_str(quote);
            done = at.end;
        }
        (out + &json[done..]).into()
    }

    fn write_stand_in(&self, kind: &str, value: &str, out: &mut String) {
        let hash = blake3::keyed_hash(&self.key, personal::plain(kind, value).as_bytes()).to_hex();
        let _ = match kind {
            personal::EMAIL => write!(out, "user-x{}@{MAIL_DOMAIN}", &hash[..10]),
            _ => write!(out, "[{kind}-x{}]", &hash[..10]),
        };
    }
}

fn backslashes_before(text: &str, at: usize) -> usize {
    text.as_bytes()[..at].iter().rev().take_while(|&&byte| byte == b'\\').count()
}

/// How many quotes open or close a string.
fn delimiters(json: &str) -> usize {
    memchr::memchr_iter(b'"', json.as_bytes()).filter(|&at| backslashes_before(json, at).is_multiple_of(2)).count()
}

/// The end of the escape whose letter is at `at`, or `at` if there is none.
fn past_escape(text: &str, at: usize) -> usize {
    match text.as_bytes()[at..] {
        _ if !text[..at].ends_with('\\') => at,
        [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => at + 5,
        [b'n' | b'r' | b't', ..] => at + 1,
        [b'b' | b'f', ..] if backslashes_before(text, at) % 2 == 1 => at + 1,
        _ => at,
    }
}

fn starts_word(text: &str, at: usize) -> bool {
    match &text.as_bytes()[..at] {
        [.., b'\\', b'n' | b'r' | b't' | b'b' | b'f'] | [.., b'\\', b'u', _, _, _, _] | [] => true,
        [.., b'%', b'2' | b'3', last] if last.is_ascii_hexdigit() => true,
        // A terminal's colour ends so.
        [.., b'[' | b';', b'0'..=b'9', b'm'] | [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

/// The end of the run of bytes from `start` that `fits`.
fn run(text: &str, start: usize, fits: impl Fn(u8) -> bool) -> usize {
    start + text.as_bytes()[start..].iter().take_while(|&&byte| fits(byte)).count()
}
