//! The text of a file, and pieces of messages, as several layers need them.
//!
//! Invariant: what comes out of [`safe`] is one line that cannot move the cursor, change colours,
//! reorder what is around it or hide a part of itself.

use std::{borrow::Cow, time::Duration};

use crate::Failure;

/// What a person saved as UTF-8 or, with a byte-order mark, as UTF-16. The failure repeats none of it.
pub fn decode(file: &[u8]) -> Result<Cow<'_, str>, Failure> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(file);
    // UTF-16 without its mark passes for UTF-8 that is full of NULs.
    let Some(at) = text.find(if is_malformed { char::REPLACEMENT_CHARACTER } else { '\0' }) else { return Ok(text) };
    let line = text[..at].matches('\n').count() + 1;
    Err(Failure::invalid(format!("line {line} is not UTF-8 text")).hint("save it as UTF-8"))
}

/// A hint for a name that is not among `known`: the nearest spelling, or else the choices.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 20;
    let known: Vec<&str> = known.into_iter().collect();
    let typed = shorten(unknown, 100).to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there are none to choose from".into(),
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => {
            let listed: Vec<_> = known.iter().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
            let rest = if known.len() > MOST_LISTED { ", …" } else { "" };
            format!("choose from {}{rest}", listed.join(", "))
        }
    }
}

/// At most `most` characters of `text`, and an ellipsis if there were more.
pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// `text` as one word of a command that a person may paste into a shell.
pub fn shell_word(text: &str) -> String {
    let plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:/".contains(&byte));
    if plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// At most `most` characters of each text, from a little before where they first differ.
pub fn where_they_part(texts: [&str; 2], most: usize) -> [String; 2] {
    let shared = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
    let skipped = if shared > most / 2 { shared - most / 4 } else { 0 };
    texts.map(|text| {
        let rest = text.char_indices().nth(skipped).map_or("", |(start, _)| &text[start..]);
        format!("{}{}", if skipped > 0 { "…" } else { "" }, shorten(rest, most))
    })
}

pub fn span(span: Duration) -> String {
    let seconds = span.as_secs();
    match span.as_micros() {
        micros @ ..1_000 => format!("{micros}µs"),
        1_000..1_000_000 => format!("{}ms", span.as_millis()),
        1_000_000..60_000_000 => format!("{:.1}s", span.as_secs_f64()),
        _ if seconds < 3_600 => format!("{}m {}s", seconds / 60, seconds % 60),
        _ if seconds < 86_400 => format!("{}h {}m", seconds / 3_600, seconds / 60 % 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds / 3_600 % 24),
    }
}

/// Such as `1 node` and `2 nodes`.
pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `text` with each control, direction or invisible character written as an escape. Line ends
/// become `\n`, so text that may span lines is split first and each line printed behind a margin.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        if is_unsafe(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character,
            // Marks, embeddings, overrides and isolates of direction, and separators of lines.
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{206f}'
            // Characters that take no room. Joiners and variation selectors stay: scripts and emoji need them.
            | '\u{ad}' | '\u{180e}' | '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e007f}'
            // No XML document may hold these.
            | '\u{fffe}' | '\u{ffff}')
}
