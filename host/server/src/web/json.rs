//! JSON, indented and coloured.
//!
//! Invariant: it is laid out token by token and never parsed, so every digit, escape and repeated key
//! that a person approves is one that they were shown. Checked by `only_spacing_changes`.

use maud::{Markup, html};
use plane_graph::text::safe;

use super::parts::number;

const USUAL_BYTES: usize = 32 << 10;
const DEEPEST_INDENT: usize = 16;

pub(super) fn view(text: &str) -> Markup {
    view_up_to(text, USUAL_BYTES)
}

/// It says so if it leaves any out.
pub(super) fn view_up_to(text: &str, most_bytes: usize) -> Markup {
    let (shown, rest) = text.split_at(text.floor_char_boundary(most_bytes));
    html! {
        pre.code tabindex="0" {
            @for (class, piece) in pieces(shown) {
                @if let Some(class) = class { span class=(class) { (safe(&piece)) } } @else { (piece) }
            }
        }
        @if !rest.is_empty() { p.cut { "This is only the start: " (number(rest.len() as u64)) " more bytes follow." } }
    }
}

/// Each with its class, or with none if it is punctuation or spacing.
fn pieces(text: &str) -> Vec<(Option<&'static str>, String)> {
    let (mut pieces, mut depth, mut last) = (Vec::new(), 0usize, "");
    let mut tokens = tokens(text).peekable();
    while let Some(token) = tokens.next() {
        let (closes, is_first) = (matches!(token, "}" | "]"), matches!(last, "{" | "["));
        depth = (depth + usize::from(is_first)).saturating_sub(closes.into());
        if closes != is_first || last == "," {
            pieces.push((None, format!("\n{}", "  ".repeat(depth.min(DEEPEST_INDENT)))));
        } else if last == ":" {
            pieces.push((None, " ".into()));
        }
        let class = match token {
            "{" | "}" | "[" | "]" | "," | ":" => None,
            _ if tokens.peek() == Some(&":") => Some("key"),
            _ if token.starts_with('"') => Some("string"),
            _ => Some("literal"),
        };
        pieces.push((class, token.into()));
        last = token;
    }
    pieces
}

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];
    const MARKS: [char; 6] = ['{', '}', '[', ']', ',', ':'];
    std::iter::from_fn(move || {
        text = text.trim_start_matches(SPACES);
        let mut is_escaped = false;
        let closes = |it: char| {
            let closes = it == '"' && !is_escaped;
            is_escaped = it == '\\' && !is_escaped;
            closes
        };
        let end = match text.chars().next()? {
            '"' => text[1..].find(closes).map(|at| at + 2),
            first if MARKS.contains(&first) => Some(1),
            _ => text.find(|it| MARKS.contains(&it) || SPACES.contains(&it)),
        };
        let token;
        (token, text) = text.split_at(end.unwrap_or(text.len()));
        Some(token)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    fn laid_out(text: &str) -> String {
        super::pieces(text).into_iter().map(|(_, piece)| piece).collect()
    }

    #[test]
    fn it_is_indented_as_usual_and_keeps_what_parsing_loses() {
        let text = r#"{"a":[1,{},[],"x\", y\\"],"b":{"c":null}}"#;
        assert_eq!(laid_out(text), format!("{:#}", text.parse::<serde_json::Value>().unwrap()));
        assert_eq!(laid_out(r#"{"n":1.10,"n":9e999}"#), "{\n  \"n\": 1.10,\n  \"n\": 9e999\n}");
    }

    proptest! {
        #[test]
        fn only_spacing_changes(text in r#"[\[\]{}:,"\\ \né1a]{0,40}"#) {
            prop_assert_eq!(laid_out(&text).replace([' ', '\n'], ""), text.replace([' ', '\n'], ""));
        }
    }
}
