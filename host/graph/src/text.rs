//! Pieces of messages that several layers need.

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
