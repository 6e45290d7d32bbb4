//! Finds the links in a page, as a browser reads them.

use std::collections::BTreeSet;

use html5gum::{DefaultEmitter, Token, Tokenizer};
use url::Url;

/// Whole HTTP URLs, without their fragments.
pub fn in_page(html: &[u8], page: Url) -> BTreeSet<String> {
    let mut emitter = DefaultEmitter::default();
    // Or else the text of a script would be taken for tags.
    emitter.naively_switch_states(true);
    let (mut base, mut written) = (None, Vec::new());
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        let Token::StartTag(tag) = token else { continue };
        let get =
            |name: &str| tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).into_owned());
        // These name a host to warm up, and no resource on it.
        let is_hint = || get("rel").is_some_and(|rel| ["preconnect", "dns-prefetch"].iter().any(|it| rel.contains(it)));
        match &tag.name[..] {
            b"base" => base = base.or_else(|| page.join(&get("href")?).ok()),
            b"a" | b"area" | b"link" if !is_hint() => written.extend(get("href")),
            b"img" | b"script" | b"iframe" | b"source" | b"video" | b"audio" | b"track" | b"embed" => {
                written.extend(get("src"))
            }
            _ => {}
        }
    }
    let base = base.unwrap_or(page);
    let urls =
        written.iter().filter_map(|link| base.join(link).ok()).filter(|url| matches!(url.scheme(), "http" | "https"));
    urls.map(|mut url| {
        url.set_fragment(None);
        url.into()
    })
    .collect()
}
