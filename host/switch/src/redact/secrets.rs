//! Finds keys by their makers' prefixes, and other secrets by the names that they are given.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};

use super::{Found, MAIL_DOMAIN, run, starts_word};

pub const KIND: &str = "secret";

#[derive(Clone, Copy)]
enum Rule {
    /// The key starts with the anchor, and has at least this many characters.
    Prefix(usize),
    /// The anchor is followed by the secret.
    Scheme,
    /// The anchor ends the name of a setting that may hold a secret.
    Name,
    Password,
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
    (Rule::Scheme, &["earer ", "Basic ", "n: Token ", "slack.com/services/"]),
    (Rule::Password, &["assword", "ASSWORD", "asswd", "ASSWD", "assphrase", "_PASS", "_pwd", "_PWD"]),
    (Rule::Name, &["ecret", "ECRET", "oken", "OKEN", "_key", "-key", " key", "ikey", "Key", "KEY"]),
    (Rule::Name, &["ookie", "uthorization", "redential", "ignature", "_auth"]),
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
            Rule::Name => named(text, end).and_then(|(start, _)| token(text, start, 12, true)),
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

/// Where the value starts that the name ending at `end` is given, and whether that is in quotes.
fn named(text: &str, end: usize) -> Option<(usize, bool)> {
    let past_quote = |at: usize| {
        let quote = run(text, at, |byte| byte == b'\\');
        if text[quote..].starts_with(['"', '\'', '`']) { quote + 1 } else { at }
    };
    let past_spaces = |at| run(text, at, |byte| byte == b' ');
    let sign = past_spaces(past_quote(end));
    let length = ["=>", ":=", ":", "=", "is "].iter().find(|it| text[sign..].starts_with(**it))?.len();
    let opening = past_spaces(sign + length);
    let start = past_quote(opening);
    // An unescaped quote opens the value only if it follows a key, and otherwise ends the whole text.
    let ends_text = text[opening..].starts_with('"') && !text[end..].starts_with("\":");
    (!ends_text).then_some((start, start > opening))
}

fn password(text: &str, name_end: usize) -> Option<Range<usize>> {
    const LONGEST: usize = 200;
    let (start, is_quoted) = named(text, name_end)?;
    let ends = |it: char| match is_quoted {
        true => matches!(it, '"' | '\\') || text[..start].ends_with(it),
        false => "\"\\'` ,;&<>(){}[]".contains(it),
    };
    let length = text[start..].char_indices().take(LONGEST).find(|(_, it)| ends(*it))?.0;
    let value =
        if is_quoted { &text[start..start + length] } else { text[start..start + length].trim_end_matches('.') };
    let is_assigned = text[name_end..start] == *"=";
    let is_code = !is_quoted && text[start + length..].starts_with(['(', '[', '<']);
    let is_literal =
        is_quoted || is_assigned || value.contains(|it: char| it.is_ascii_digit() || "!@#%^*".contains(it));
    let is_reference =
        value.starts_with(['{', '<']) || value.starts_with("${") || value.starts_with('[') && value.contains("-x");
    (value.len() >= 6 && is_literal && !is_code && !is_reference).then_some(start..start + value.len())
}

/// Without its last line, as when a tool's output was cut short, it runs to the end of the string.
fn private_key(text: &str, start: usize) -> Option<Range<usize>> {
    let kind = start + "-----BEGIN ".len();
    let body = run(text, kind, |byte| byte.is_ascii_uppercase() || byte == b' ');
    text[kind..body].contains("PRIVATE KEY").then_some(())?;
    let mut quotes = text[body..].match_indices('"').map(|(at, _)| body + at);
    let string =
        &text[..quotes.find(|&at| super::backslashes_before(text, at).is_multiple_of(2)).unwrap_or(text.len())];
    let end = string[body..].find("-----END ").map_or(string.len(), |last| {
        let kind = run(string, body + last + "-----END ".len(), |byte| byte.is_ascii_uppercase() || byte == b' ');
        run(string, kind, |byte| byte == b'-')
    });
    Some(start..end)
}

fn url_password(text: &str, start: usize) -> Option<Range<usize>> {
    let authority = &text[start..run(text, start, |byte| !b"/\"\\' <>[]".contains(&byte))];
    let (colon, at) = (authority.find(':')?, authority.rfind('@')?);
    (colon + 1 < at).then_some(start + colon + 1..start + at)
}
