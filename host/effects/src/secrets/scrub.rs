//! Replaces the echoes of known values in a stream of bytes.
//!
//! Invariant: the output is the same however the input is cut into pieces, and bytes are held back
//! only while they could be the start of an echo.

use std::{cmp::Reverse, collections::BinaryHeap, fmt::Write};

use data_encoding::{BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER, HEXUPPER};
use memchr::{memchr_iter, memmem};

/// An encoded form that is shorter than this would also turn up by chance.
const SHORTEST_ENCODED: usize = 6;

#[derive(Default)]
pub(crate) struct Scrubber {
    /// What to look for, and what to put in its place.
    echoes: Vec<(Vec<u8>, Vec<u8>)>,
    held: Vec<u8>,
}

impl Scrubber {
    pub fn is_idle(&self) -> bool {
        self.echoes.is_empty()
    }

    /// Looks for `value`, as it is and in the usual encodings.
    pub fn watch(&mut self, value: &[u8], placeholder: &[u8]) {
        if value.is_empty() || self.echoes.iter().any(|(echo, _)| echo == value) {
            return;
        }
        let mut forms: Vec<Vec<u8>> = encodings(value).filter(|form| form.len() >= SHORTEST_ENCODED).collect();
        forms.push(value.into());
        forms.sort_unstable();
        forms.dedup();
        self.echoes.extend(forms.into_iter().map(|form| (form, placeholder.into())));
    }

    /// Scrubs something that is not part of the stream.
    pub fn whole(&self, data: &[u8]) -> Vec<u8> {
        let mut output = Vec::new();
        self.scrub(data, true, &mut output);
        output
    }

    pub fn push(&mut self, input: &[u8], is_last: bool, output: &mut Vec<u8>) {
        if self.is_idle() {
            return output.extend(input);
        }
        self.held.extend(input);
        let done = self.scrub(&self.held, is_last, output);
        self.held.drain(..done);
    }

    /// Gives how much of `data` has been dealt with.
    fn scrub(&self, data: &[u8], is_last: bool, output: &mut Vec<u8>) -> usize {
        let patterns = || self.echoes.iter().map(|(echo, _)| &echo[..]);
        let undecided_from = |from| if is_last { data.len() } else { unfinished_match(data, from, patterns()) };
        // The earliest comes first, and of those the longest.
        let next = |index: usize, from: usize| {
            let echo = &self.echoes[index].0;
            memmem::find(&data[from..], echo).map(|offset| (Reverse(from + offset), echo.len(), index))
        };
        let mut found: BinaryHeap<_> = (0..self.echoes.len()).filter_map(|index| next(index, 0)).collect();
        let (mut done, mut undecided) = (0, undecided_from(0));
        while let Some((Reverse(start), length, index)) = found.pop().filter(|(start, ..)| start.0 < undecided) {
            if start >= done {
                output.extend(&data[done..start]);
                output.extend(&self.echoes[index].1);
                done = start + length;
                if done > undecided {
                    undecided = undecided_from(done);
                }
            }
            // One that another has overlapped may begin again inside itself.
            found.extend(next(index, done));
        }
        output.extend(&data[done..undecided]);
        undecided
    }
}

/// The first place, at or after `from`, at which the rest of `data` is the start of a longer
/// pattern, or else the end.
pub(super) fn unfinished_match<'a>(data: &[u8], from: usize, patterns: impl Iterator<Item = &'a [u8]>) -> usize {
    let start_of = |pattern: &[u8]| {
        let earliest = (data.len() + 1).saturating_sub(pattern.len()).max(from);
        let mut starts = memchr_iter(*pattern.first()?, data.get(earliest..)?).map(|offset| earliest + offset);
        starts.find(|&start| pattern.starts_with(&data[start..]))
    };
    patterns.filter_map(start_of).min().unwrap_or(data.len())
}

fn encodings(value: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let hex = [HEXLOWER.encode(value), HEXUPPER.encode(value)];
    let text = String::from_utf8_lossy(value);
    let escaped = percent_forms(value).chain(json_forms(&text)).chain(html_forms(&text));
    Vec::from_iter(escaped.chain(base64_cores(value)).chain(hex).map(String::into_bytes)).into_iter()
}

/// Libraries differ in the marks that they leave alone, in how they write a space, and in case.
fn percent_forms(value: &[u8]) -> impl Iterator<Item = String> {
    const LEFT_ALONE: [&[u8]; 6] = [b"", b"-._~", b"-._~/", b"-._*", b"-._~!*'()", b"-._~!*'();/?:@&=+$,#"];
    let styles = LEFT_ALONE.into_iter().flat_map(|marks| [(marks, true), (marks, false)]);
    let forms = styles.map(move |(marks, upper)| {
        let mut form = String::new();
        for &byte in value {
            _ = match byte {
                _ if byte.is_ascii_alphanumeric() || marks.contains(&byte) => form.write_char(byte.into()),
                _ if upper => write!(form, "%{byte:02X}"),
                _ => write!(form, "%{byte:02x}"),
            };
        }
        form
    });
    forms.flat_map(|form| [form.replace("%20", "+"), form.replace('%', "%25"), form])
}

/// As JavaScript, Python, PHP, Go, Gson and .NET write a string.
fn json_forms(text: &str) -> impl Iterator<Item = String> {
    const STYLES: [(&str, bool, bool); 5] = [
        ("", false, false),
        ("", true, false),
        ("<>&", false, false),
        ("<>&='", false, false),
        ("<>&+'`\"", true, true),
    ];
    let forms = STYLES.into_iter().map(move |(numbered, only_ascii, upper)| {
        let mut form = String::new();
        for c in text.chars() {
            if numbered.contains(c) || only_ascii && !c.is_ascii() {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    _ = if upper { write!(form, "\\u{unit:04X}") } else { write!(form, "\\u{unit:04x}") };
                }
            } else {
                form.extend(matches!(c, '"' | '\\').then_some('\\').into_iter().chain([c]));
            }
        }
        form
    });
    forms.flat_map(|form| [form.replace('/', "\\/"), form])
}

fn html_forms(text: &str) -> impl Iterator<Item = String> {
    let tags = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let quotes = [("\"", "'"), ("&quot;", "&#39;"), ("&quot;", "&#x27;"), ("&quot;", "&apos;"), ("&#34;", "&#39;")];
    let forms = quotes.map(|(double, single)| tags.replace('"', double).replace('\'', single));
    forms.into_iter().flat_map(|form| [form.replace('+', "&#43;"), form])
}

/// The base64 characters that `value` alone decides, at each of its three possible offsets.
fn base64_cores(value: &[u8]) -> impl Iterator<Item = String> {
    [BASE64_NOPAD, BASE64URL_NOPAD].into_iter().flat_map(move |alphabet| {
        (0..3_usize).map(move |offset| {
            let text = alphabet.encode(&[&[0; 2][..offset], value].concat());
            text.get((offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6).unwrap_or_default().into()
        })
    })
}
