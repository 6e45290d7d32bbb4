//! Makes text from guests and users safe to print.
//!
//! Invariant: what comes out of [`safe`] is one line that cannot move the cursor, change colours,
//! reorder what is around it or hide a part of itself.

use std::borrow::Cow;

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
