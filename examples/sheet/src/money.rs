//! Exact amounts. Invariant: none passes through a float, and none is rounded.

use plane::{Failure, Result};

const SYMBOLS: [char; 3] = ['$', '€', '£'];
const GROUP_MARKS: [char; 7] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’'];
/// Leaves room to add up a million amounts.
const MOST_WHOLE_DIGITS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    pub cents: i64,
    pub symbol: Option<char>,
}

impl Amount {
    /// Takes `1234.5`, `1,234.50`, `1.234,50`, `$12`, `-12` and `(12)`.
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = |why: &str| Failure::new(format!("the amount {text:?} {why}")).with_hint("write it like 1234.50");
        let symbol = text.chars().find(|it| SYMBOLS.contains(it));
        let bare = match symbol.and_then(|symbol| text.split_once(symbol)) {
            Some((before, after)) if !(has_digit(before) && has_digit(after)) => [before.trim(), after.trim()].concat(),
            _ => text.trim().into(),
        };
        let negated = bare.strip_prefix(['-', '−']).or_else(|| bare.strip_prefix('(')?.strip_suffix(')'));
        let number = negated.unwrap_or_else(|| bare.strip_prefix('+').unwrap_or(&bare));
        let (whole, fraction) = match number.rfind(['.', ',']).map(|mark| number.split_at(mark)) {
            Some((whole, rest)) if !whole.contains(&rest[..1]) => (whole, &rest[1..]),
            _ => (number, ""),
        };
        let groups = Vec::from_iter(whole.split(GROUP_MARKS));
        let digits = groups.concat();
        let is_grouped =
            groups.len() == 1 || (matches!(groups[0].len(), 1..=3) && groups[1..].iter().all(|it| it.len() == 3));
        if !is_grouped || !has_digit(number) || !digits.chars().chain(fraction.chars()).all(|it| it.is_ascii_digit()) {
            return Err(wrong("is not a number"));
        }
        if fraction.len() == 3 && matches!(whole.len(), 1..=3) && !whole.starts_with('0') {
            return Err(wrong("could have thousands or three decimals"));
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > 2 {
            return Err(wrong("has more than two decimals"));
        }
        if digits.len() > MOST_WHOLE_DIGITS {
            return Err(wrong("is too large"));
        }
        let cents: i64 = format!("{digits}{fraction:0<2}").parse()?;
        Ok(Self { cents: if negated.is_some() { -cents } else { cents }, symbol })
    }
}

fn has_digit(text: &str) -> bool {
    text.contains(|it: char| it.is_ascii_digit())
}

/// 1250 gives `12.50`.
pub fn decimal(cents: impl Into<i128>) -> String {
    let cents = cents.into();
    format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100)
}
