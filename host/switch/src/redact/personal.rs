//! Finds e-mail addresses, and the numbers of cards, accounts, telephones, people and hosts.

use std::{borrow::Cow, net::Ipv4Addr, ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::{Found, MAIL_DOMAIN, past_escape, run, starts_word};

pub const EMAIL: &str = "email";
/// As it is written plainly, in a URL, and in JSON.
const AT_SIGNS: [&str; 4] = ["@", "%40", r"\\u0040", r"\u0040"];

pub fn find(text: &str, found: &mut Vec<Found>) {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"@|%40|\\\\u0040").expect("the pattern is valid"));
    let addresses = SIGNS.find_iter(text.as_bytes()).filter_map(|sign| address(text, sign.range()));
    found.extend(addresses.map(|at| Found { at, kind: EMAIL }));

    let mut from = 0;
    while let Some(start) = next_digit(text.as_bytes(), from) {
        from = run(text, start, |byte| byte.is_ascii_digit() || b" .-()".contains(&byte));
        // The shortest of them all has nine characters. An IBAN may start with two digits and letters.
        if from - start >= 9 {
            numbers(text, start..from, found);
        }
        found.extend(iban(text, start).map(|at| Found { at, kind: "iban" }));
    }
}

/// One spelling for all the ways to write a value.
pub fn plain<'a>(kind: &str, value: &'a str) -> Cow<'a, str> {
    match kind {
        EMAIL => AT_SIGNS[1..].iter().fold(value.to_lowercase(), |value, sign| value.replace(sign, "@")).into(),
        "card" | "phone" | "iban" => value.chars().filter(char::is_ascii_alphanumeric).collect(),
        _ => value.replace('\\', "").into(),
    }
}

fn next_digit(bytes: &[u8], from: usize) -> Option<usize> {
    // Without a branch for each byte, the test of a block compiles to a few vector instructions.
    let has_none = |block: &&[u8; 16]| !block.iter().fold(false, |any, byte| any | byte.is_ascii_digit());
    let from = from + 16 * bytes[from..].as_chunks().0.iter().take_while(has_none).count();
    bytes[from..].iter().position(u8::is_ascii_digit).map(|offset| from + offset)
}

/// The end of the escape among whose digits `at` is, or `at` if there is none.
fn past_digits_of_escape(text: &str, at: usize) -> usize {
    let letter = (1..=4).filter_map(|back| at.checked_sub(back)).find(|&letter| text.as_bytes()[letter] == b'u');
    letter.map_or(at, |letter| past_escape(text, letter).max(at))
}

fn address(text: &str, sign: Range<usize>) -> Option<Range<usize>> {
    // Scripts past this one are written without spaces, so an address in them has no clear start.
    let is_letter = |it: char| it.is_alphanumeric() && it < '\u{600}';
    let in_name = |(_, it): &(usize, char)| is_letter(*it) || "._+-".contains(*it);
    let (mut start, _) = text[..sign.start].char_indices().rev().take(64).take_while(in_name).last()?;
    start = past_escape(text, start).max(past_digits_of_escape(text, start));
    if text[..start].ends_with('%') && text.as_bytes()[start..].iter().take(2).all(u8::is_ascii_hexdigit) {
        start += 2;
    }
    let name = text.get(start..sign.start)?.trim_start_matches(['.', '-', '+']);
    let rest = &text[sign.end..];
    let mut domain = &rest[..rest.find(|it| !is_letter(it) && it != '.' && it != '-').unwrap_or(rest.len())];
    let is_top_level = |label: &str| label.len() >= 2 && label.chars().all(char::is_alphabetic);
    while !is_top_level(domain.rsplit_once('.')?.1) {
        domain = domain.rsplit_once(['.', '-'])?.0;
    }
    let is_picture = [".png", ".jpg", ".svg", ".webp"].iter().any(|kind| domain.ends_with(kind));
    // What comes before the host of a URL is a user's name or password.
    let user = text[..start]
        .strip_suffix(':')
        .map(|user| user.trim_end_matches(|it: char| is_letter(it) || "_.-".contains(it)));
    let is_login = user.is_some_and(|before| before.ends_with("://"));
    let is_address = !name.is_empty() && name != "git" && !is_picture && !is_login && !domain.starts_with(MAIL_DOMAIN);
    is_address.then(|| sign.start - name.len()..sign.end + domain.len())
}

/// `digits` starts with a digit, and holds only digits and what may separate them.
fn numbers(text: &str, digits: Range<usize>, found: &mut Vec<Found>) {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let shapes = [
            r"[2-6]\d{14,15}|[2-6]\d{3}(?:[ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{5}",
            r"\d{3}-\d\d-\d{4}",
            r"\d{1,3}(?:\.\d{1,3}){3}",
            r"\+[1-9](?:[ .()-]{0,2}\d){8,13}|(?:1[ -])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}-\d{3}-|\d{3}\.\d{3}\.)\d{4}",
        ];
        Regex::new(&format!("(?-u){}", shapes.join("|"))).expect("the pattern is valid")
    });
    let bytes = text.as_bytes();
    let start = past_digits_of_escape(text, digits.start).min(digits.end);
    let start = start - usize::from(text[..start].ends_with(['+', '(']));
    for number in NUMBER.find_iter(&bytes[start..digits.end]) {
        let at = start + number.start()..start + number.end();
        let goes_on = match bytes[at.end..] {
            [b'.' | b'-', next, ..] => next.is_ascii_digit(),
            [next, ..] => next.is_ascii_alphanumeric(),
            [] => false,
        };
        let is_part = matches!(bytes[..at.start], [.., b'-'] | [.., b'0'..=b'9', b'.']);
        if !goes_on && !is_part && starts_word(text, at.start) {
            found.extend(kind_of(&text[at.clone()]).map(|kind| Found { at, kind }));
        }
    }
}

fn kind_of(number: &str) -> Option<&'static str> {
    let digits = || number.bytes().filter(u8::is_ascii_digit).map(|digit| u32::from(digit - b'0'));
    if number.starts_with('+') {
        return Some("phone");
    }
    if number.matches('.').count() == 3 {
        let address: Ipv4Addr = number.parse().ok()?;
        let is_nobodys = address.is_private() || address.is_loopback() || address.is_link_local();
        return (!is_nobodys && (1..224).contains(&address.octets()[0]) && digits().count() > 5).then_some("ip");
    }
    let luhn = |(index, digit): (usize, u32)| if index % 2 == 1 { digit * 2 % 10 + digit / 5 } else { digit };
    match digits().count() {
        9 => Some("ssn"),
        10 | 11 => Some("phone"),
        _ => (digits().rev().enumerate().map(luhn).sum::<u32>() % 10 == 0).then_some("card"),
    }
}

/// `check` is where its two check digits would be.
fn iban(text: &str, check: usize) -> Option<Range<usize>> {
    let (start, bytes) = (check.checked_sub(2)?, text.as_bytes());
    let [b'A'..=b'Z', b'A'..=b'Z', _, b'0'..=b'9', ..] = bytes[start..] else { return None };
    let fold = |rest: u32, byte: &u8| match char::from(*byte).to_digit(36) {
        Some(value) => (rest * if value < 10 { 10 } else { 100 } + value) % 97,
        None => rest,
    };
    let longest = bytes[start..].iter().take(42).take_while(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b' '));
    let end = (start + 15..=start + longest.count()).find(|&end| {
        let ends_word = bytes[end - 1] != b' ' && !bytes.get(end).is_some_and(u8::is_ascii_alphanumeric);
        ends_word && bytes[start + 4..end].iter().chain(&bytes[start..start + 4]).fold(0, fold) == 1
    })?;
    (starts_word(text, start)
        && !matches!(bytes[..start], [.., b'\\', b'u'] | [.., b'\\', b'u', _] | [.., b'\\', b'u', _, _]))
    .then_some(start..end)
}
