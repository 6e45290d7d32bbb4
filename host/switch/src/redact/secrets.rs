//! Finds keys by their makers' prefixes, and other secrets by the names that they are given.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};

use super::{Found, MAIL_DOMAIN, backslashes_before, run, starts_word};

pub const KIND: &str = "secret";
/// Of a password, or of a value in quotes.
const LONGEST: usize = 200;

#[derive(Clone, Copy)]
enum Rule {
    /// The key starts with the anchor, and has at least this many characters.
    Prefix(usize),
    /// The anchor is followed by the secret.
    Scheme,
    /// The anchor ends the name of a setting that may hold a secret.
    Name,
    Password,
    /// As `Name`, or it is followed by a list of cookies.
    Cookie,
    /// A command's flag for `user:password`.
    Login,
    PrivateKey,
    /// `://`, which a password may follow.
    Address,
}

/// One search finds them all, with vector instructions as long as there are at most 64.
const ANCHORS: &[(Rule, &[&str])] = &[
    (Rule::Prefix(20), &["sk-", "sk_live_", "sk_test_", "rk_live_", "whsec_", "xai-", "gsk_", "pplx-", "cog_"]),
    (Rule::Prefix(20), &["ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-", "xox", "xapp-"]),
    (Rule::Prefix(20), &["AKIA", "ASIA", "AIza", "ya29.", "GOCSPX-"]),
    (Rule::Prefix(32), &["eyJ", "hf_", "npm_", "pypi-", "SG.", "lsv2_", "shpat_", "dop_v1_", "r8_", "fw_"]),
    (Rule::Scheme, &["earer ", "EARER ", "Basic ", "n: Token ", "slack.com/services/", "key="]),
    (Rule::Password, &["assw", "ASSW", "assphrase", "_PASS", "pwd", "Pwd", "_PWD"]),
    (Rule::Name, &["ecret", "ECRET", "oken", "OKEN", "_key", "-key", " key", "ikey", "Key", "KEY"]),
    (Rule::Name, &["uthorization", "redential", "ignature", "_auth"]),
    (Rule::Cookie, &["ookie"]),
    (Rule::Login, &[" -u "]),
    (Rule::PrivateKey, &["-----BEGIN "]),
    (Rule::Address, &["://"]),
];

static SEARCH: LazyLock<(AhoCorasick, Vec<Rule>)> = LazyLock::new(|| {
    let each = ANCHORS.iter().flat_map(|(rule, anchors)| anchors.iter().map(|anchor| (*anchor, *rule)));
    let (anchors, rules): (Vec<_>, _) = each.unzip();
    (AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(anchors).expect("the anchors are few"), rules)
});

pub fn find(text: &str, found: &mut Vec<Found>) {
    let (search, rules) = &*SEARCH;
    let mut from = 0;
    while let Some(anchor) = search.find(aho_corasick::Input::new(text).range(from..)) {
        let (start, end) = (anchor.start(), anchor.end());
        let secret = match rules[anchor.pattern()] {
            Rule::Prefix(least) => starts_word(text, start).then(|| token(text, start, least, false)).flatten(),
            Rule::Scheme => token(text, end, 12, true),
            Rule::Name => setting(text, end),
            Rule::Cookie => cookies(text, end).or_else(|| setting(text, end)),
            Rule::Login => login(text, end),
            Rule::Password => password(text, end),
            Rule::PrivateKey => private_key(text, start),
            Rule::Address => url_password(text, end),
        };
        // A stand-in for an address looks like a token up to its `@`.
        let is_stand_in = |at: &Range<usize>| {
            text[at.start..].starts_with("user-x") && {
                text.get(at.start + 17..).is_some_and(|rest| rest.starts_with(MAIL_DOMAIN))
            }
        };
        let secret = secret.filter(|at| !is_stand_in(at));
        from = secret.as_ref().map_or(start + 1, |at| at.end);
        found.extend(secret.map(|at| Found { at, kind: KIND }));
    }
}

/// Words and identifiers are told from keys by their lack of digits, or of both cases, or of length.
fn token(text: &str, start: usize, least: usize, may_be_base64: bool) -> Option<Range<usize>> {
    const SAMPLED: usize = 256;
    let fits =
        |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte) || may_be_base64 && b"+/=~".contains(&byte);
    // Judging by its start keeps the time linear where anchors crowd.
    let sample = &text.as_bytes()[start..];
    let sample = &sample[..sample.iter().take(SAMPLED).take_while(|&&byte| fits(byte)).count()];
    let count = |class: fn(&u8) -> bool| sample.iter().filter(|byte| class(byte)).count();
    let (digits, upper, lower) =
        (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    let is_unbroken = sample.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| word.len() >= 20);
    let looks_random =
        digits > 0 && upper + lower > 1 || upper.min(lower) * 4 > sample.len() || !may_be_base64 && is_unbroken;
    if sample.len() < least || !looks_random {
        return None;
    }
    let end = start + text[start..run(text, start, fits)].trim_end_matches('.').len();
    let is_call = may_be_base64 && sample.len() < SAMPLED && text[end..].starts_with('(');
    (!is_call).then_some(start..end)
}

/// What a name is given.
struct Given {
    start: usize,
    /// Known if the value is in quotes or between tags.
    end: Option<usize>,
    /// As in a shell, where even a plain word is a value.
    is_assigned: bool,
}

/// The value of the name that ends at `end`.
fn named(text: &str, end: usize) -> Option<Given> {
    const LONGEST_NAME: usize = 32;
    let bytes = text.as_bytes();
    let past_quote = |at: usize| {
        let quote = run(text, at, |byte| byte == b'\\');
        if text[quote..].starts_with(['"', '\'', '`']) { quote + 1 } else { at }
    };
    // With a tab, and the stars of bold type.
    let past_spaces = |at: usize| {
        let at = run(text, if text[at..].starts_with("**") { at + 2 } else { at }, |byte| byte == b' ');
        let tab = run(text, at, |byte| byte == b'\\');
        if tab > at && text[tab..].starts_with('t') { tab + 1 } else { at }
    };
    // As in `API_KEY_2`.
    let in_suffix = |byte: &&u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    let has_suffix = text[end..].starts_with('_');
    let end = end + if has_suffix { bytes[end..].iter().take(LONGEST_NAME).take_while(in_suffix).count() } else { 0 };
    // As in a list of variables, each with a `name` and a `value`.
    let field = run(text, end, |byte| b"\\\"', nrt".contains(&byte));
    let end = if text[field..].starts_with("value") { field + "value".len() } else { end };

    if text[end..].starts_with('>') {
        let length = bytes[end + 1..].iter().take(LONGEST).position(|byte| b"<\"\\".contains(byte))?;
        let (start, end) = (end + 1, end + 1 + length);
        return text[end..].starts_with("</").then_some(Given { start, end: Some(end), is_assigned: false });
    }
    let is_flag = || {
        let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'-';
        let length = bytes[..end].iter().rev().take(LONGEST_NAME).take_while(in_name).count();
        text[end..].starts_with(' ') && text[end - length..].starts_with("--")
    };
    let sign = past_spaces(past_quote(end));
    let length = ["=>", ":=", ":", "=", "is "].iter().find(|it| text[sign..].starts_with(**it)).map(|it| it.len());
    let opening = past_spaces(sign + length.or_else(|| is_flag().then_some(0))?);
    let start = past_quote(opening);
    // An unescaped quote opens the value only if it follows a key, and otherwise ends the whole text.
    let ends_text = |at: usize| {
        bytes[at] == b'"' && backslashes_before(text, at).is_multiple_of(2) && !text[end..].starts_with("\":")
    };
    let is_other = has_suffix && text[start..].starts_with(['/', '.', '~']) || text[start..].starts_with("--");
    if (end..start).any(ends_text) || is_other {
        return None;
    }
    let closing = (start > opening).then(|| closing_quote(text, start)).flatten();
    Some(Given { start, end: closing, is_assigned: text[end..start] == *"=" })
}

/// Where the value ends whose opening quote is just before `start`. The end of a line ends it too.
pub(super) fn closing_quote(text: &str, start: usize) -> Option<usize> {
    let (bytes, depth) = (text.as_bytes(), backslashes_before(text, start - 1));
    let opening = bytes[start - 1];
    let closes = |&at: &usize| match bytes[at] {
        b'"' => opening != b'"' || backslashes_before(text, at) != 2 * depth + 1,
        b'n' | b'r' => bytes[at - 1] == b'\\',
        byte => byte == opening,
    };
    (start..text.len()).take(LONGEST).find(closes).map(|at| at - backslashes_before(text, at))
}

/// It stands for a value that is kept elsewhere, or it has been redacted already.
pub(super) fn is_reference(value: &str) -> bool {
    let has_stand_in = value.contains("-x") && (value.contains('[') || value.contains(MAIL_DOMAIN));
    value.starts_with(['{', '<']) || value.starts_with("${") || has_stand_in
}

fn setting(text: &str, name_end: usize) -> Option<Range<usize>> {
    let Given { start, end, .. } = named(text, name_end)?;
    let plain = token(text, start, 12, true);
    let is_called_secret = || {
        let name = &text.as_bytes()[name_end.saturating_sub(10)..name_end];
        name.windows(6).any(|word| word.eq_ignore_ascii_case(b"secret"))
    };
    // In quotes, a secret may have any signs in it.
    let whole = end.map(|end| start..end).filter(|at| {
        let value = &text[at.clone()];
        let is_one_word = value.len() >= 12 && !value.contains(' ') && !is_reference(value);
        is_one_word && (plain.is_some() || is_called_secret() && value.contains(|it: char| it.is_ascii_digit()))
    });
    whole.or(plain)
}

fn cookies(text: &str, name_end: usize) -> Option<Range<usize>> {
    let start = named(text, name_end)?.start;
    let sign = run(text, start, |byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    (sign > start && text[sign..].starts_with('=')).then(|| start..run(text, sign, |byte| !b"\"\\'`".contains(&byte)))
}

fn login(text: &str, start: usize) -> Option<Range<usize>> {
    let user = run(text, start, |byte| byte == b'\'');
    let colon = run(text, user, |byte| byte.is_ascii_alphanumeric() || b"_-.@".contains(&byte));
    let start = text[colon..].starts_with(':').then_some(colon + 1)?;
    let value = &text[start..run(text, start, |byte| !b"\"\\'` ".contains(&byte))];
    (value.len() >= 6 && !value.starts_with(['$', '/', '~']) && !is_reference(value))
        .then_some(start..start + value.len())
}

fn password(text: &str, anchor_end: usize) -> Option<Range<usize>> {
    let rest = ["ord", "ORD", "d", "D"].iter().find(|rest| text[anchor_end..].starts_with(**rest));
    let Given { start, end, is_assigned } = named(text, anchor_end + rest.map_or(0, |rest| rest.len()))?;
    let value = match end {
        Some(end) => &text[start..end],
        None => {
            let length =
                text[start..].char_indices().take(LONGEST).find(|(_, it)| "\"\\'` ,;&<>(){}[]".contains(*it))?.0;
            let value = text[start..start + length].trim_end_matches('.');
            let is_code = text[start + length..].starts_with(['(', '[', '<']);
            let is_literal = is_assigned || value.contains(|it: char| it.is_ascii_digit() || "!@#%^*".contains(it));
            (is_literal && !is_code).then_some(value)?
        }
    };
    let is_directory = text[..anchor_end].ends_with("wd") && value.starts_with('/');
    (value.len() >= 6 && !is_directory && !is_reference(value)).then_some(start..start + value.len())
}

/// Without its last line, as when a tool's output was cut short, it runs to the end of the string.
fn private_key(text: &str, start: usize) -> Option<Range<usize>> {
    let kind = start + "-----BEGIN ".len();
    let body = run(text, kind, |byte| byte.is_ascii_uppercase() || byte == b' ');
    text[kind..body].contains("PRIVATE KEY").then_some(())?;
    let mut quotes = text[body..].match_indices('"').map(|(at, _)| body + at);
    let string = &text[..quotes.find(|&at| backslashes_before(text, at).is_multiple_of(2)).unwrap_or(text.len())];
    let end = string[body..].find("-----END ").map_or(string.len(), |last| {
        let kind = run(string, body + last + "-----END ".len(), |byte| byte.is_ascii_uppercase() || byte == b' ');
        run(string, kind, |byte| byte == b'-')
    });
    Some(start..end)
}

fn url_password(text: &str, start: usize) -> Option<Range<usize>> {
    let authority = &text[start..run(text, start, |byte| !b"/\"\\' <>[]".contains(&byte))];
    // The stand-in for an address in a query brings an `@` that was not there.
    let mut signs = authority.rmatch_indices('@').map(|(at, _)| at);
    let (colon, at) = (authority.find(':')?, signs.find(|&at| !authority[at + 1..].starts_with(MAIL_DOMAIN))?);
    (colon + 1 < at).then_some(start + colon + 1..start + at)
}
