//! Finds the passwords that programs and SQL take with no name to tell them by.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};

use super::{
    Found, backslashes_before, run,
    secrets::{KIND, closing_quote, is_reference},
    starts_word,
};

/// How far after a program's name its flag is looked for.
const LONGEST_COMMAND: usize = 400;

/// What starts a command, and what then comes just before the password.
const COMMANDS: &[(&[&str], &[&str])] = &[
    (&["mysql", "mariadb", "7z ", "7za ", "rar ", "unrar "], &[" -p"]),
    (&["sshpass"], &[" -p ", " -p"]),
    (&["mongo", "docker login", "podman login", "registry login", "az login", "oc login", "cf login"], &[" -p "]),
    (&["redis-cli", "valkey-cli"], &[" -a ", " --pass "]),
    (&["sqlcmd", "bcp ", "zip ", "unzip ", "mosquitto_", "ipmitool"], &[" -P "]),
    (&["ldap"], &[" -w "]),
    (&["openssl", "keytool"], &[" pass:", " -k ", " -storepass ", " -keypass "]),
    (&["IDENTIFIED", "identified"], &[" BY ", " by "]),
    (
        &[" USER ", " ROLE ", "create user ", "alter user ", "create role ", "alter role "],
        &[" PASSWORD ", " password "],
    ),
    (&["machine "], &[" password "]),
];
/// After these the value is `user:password`.
const LOGINS: (&[&str], &[&str]) = (&["curl "], &[" --user ", " --proxy-user ", " -u ", " -u"]);

/// With the flags of each name, and whether they take a login.
type Search = (AhoCorasick, Vec<(&'static [&'static str], bool)>);

static SEARCH: LazyLock<Search> = LazyLock::new(|| {
    let all = COMMANDS.iter().map(|command| (command, false)).chain([(&LOGINS, true)]);
    let each = all.flat_map(|((names, flags), is_login)| names.iter().map(move |name| (*name, (*flags, is_login))));
    let (names, flags): (Vec<_>, _) = each.unzip();
    (AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(names).expect("the names are few"), flags)
});

pub fn find(text: &str, found: &mut Vec<Found>) {
    let (search, rules) = &*SEARCH;
    for name in search.find_iter(text) {
        let ((flags, is_login), start) = (rules[name.pattern()], name.start());
        if !text[start..].starts_with(' ') && !starts_word(text, start) {
            continue;
        }
        let is_sql = |at: usize| ["BY ", "by ", "PASSWORD ", "password "].iter().any(|it| text[..at].ends_with(it));
        for at in spaces(text, name.end() - 1) {
            let Some(flag) = flags.iter().find(|flag| text[at..].starts_with(**flag)) else { continue };
            let begins = at + flag.len();
            // These words are English too, so only a quoted value or a `.netrc` counts.
            let needs_quotes = is_sql(begins) && !is_netrc(text, start, at);
            let secret = value(text, begins, needs_quotes).and_then(|whole| match is_login {
                true => Some(whole.start + text[whole.clone()].find(':')? + 1..whole.end),
                false => Some(whole),
            });
            let secret = secret.filter(|at| {
                let value = &text[at.clone()];
                !value.is_empty() && !value.starts_with(['$', '-']) && !is_reference(value)
            });
            found.extend(secret.map(|at| Found { at, kind: KIND }));
        }
    }
}

fn is_netrc(text: &str, start: usize, flag: usize) -> bool {
    let words = Vec::from_iter(text[start..flag].split(' '));
    matches!(words[..], ["machine", _, "login", _])
}

/// The spaces from `start` to the end of its command, its line or its string.
fn spaces(text: &str, start: usize) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let goes_on = move |&at: &usize| match bytes[at] {
        b';' | b'|' | b'&' => false,
        b'"' => backslashes_before(text, at) % 2 == 1,
        // A backslash before the end of a line continues the command.
        b'n' => [0, 3, 6].contains(&backslashes_before(text, at)),
        _ => true,
    };
    (start..text.len()).take(LONGEST_COMMAND).take_while(goes_on).filter(move |&at| bytes[at] == b' ')
}

/// The word at `start`, or what is between its quotes.
fn value(text: &str, start: usize, needs_quotes: bool) -> Option<Range<usize>> {
    let quote = run(text, start, |byte| byte == b'\\');
    match text.as_bytes().get(quote)? {
        b'\'' if quote == start => Some(quote + 1..closing_quote(text, quote + 1)?),
        b'"' if (quote - start) % 2 == 1 => Some(quote + 1..closing_quote(text, quote + 1)?),
        _ => (!needs_quotes).then(|| start..run(text, start, |byte| !b"\"\\'` ;|".contains(&byte))),
    }
}
