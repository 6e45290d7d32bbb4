//! Takes a server's credentials out of whatever it says.

use std::collections::VecDeque;

use parking_lot::RwLock;
use serde_json::Value;

use crate::secrets::Scrubber;

/// Tokens are renewed for as long as a connection lasts.
const MOST_TOKENS: usize = 8;
const TOKEN_PLACEHOLDER: &str = "plane-secret-login-placeholder";

#[derive(Default)]
pub(super) struct Veil(RwLock<Hidden>);

#[derive(Default)]
struct Hidden {
    /// Each with its placeholder.
    secrets: Vec<(String, String)>,
    tokens: VecDeque<String>,
    scrubber: Scrubber,
}

impl Veil {
    pub fn hide(&self, value: &str, placeholder: String) {
        let mut hidden = self.0.write();
        hidden.scrubber.watch(value.as_bytes(), placeholder.as_bytes());
        hidden.secrets.push((value.into(), placeholder));
    }

    pub fn hide_token(&self, token: &str) {
        let Hidden { secrets, tokens, scrubber } = &mut *self.0.write();
        if token.is_empty() || tokens.iter().any(|known| known == token) {
            return;
        }
        tokens.push_front(token.into());
        tokens.truncate(MOST_TOKENS);
        *scrubber = Scrubber::default();
        secrets.iter().for_each(|(value, placeholder)| scrubber.watch(value.as_bytes(), placeholder.as_bytes()));
        tokens.iter().for_each(|token| scrubber.watch(token.as_bytes(), TOKEN_PLACEHOLDER.as_bytes()));
    }

    pub fn text(&self, text: impl AsRef<[u8]>) -> String {
        String::from_utf8_lossy(&self.0.read().scrubber.whole(text.as_ref())).into()
    }

    pub fn json(&self, value: Value) -> Value {
        if self.0.read().scrubber.is_idle() {
            return value;
        }
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.json(item)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(key, it)| (self.text(key), self.json(it))).collect(),
            Value::Number(number) => match (number.to_string(), self.text(number.to_string())) {
                (digits, veiled) if digits == veiled => number.into(),
                (_, veiled) => veiled.into(),
            },
            plain => plain,
        }
    }
}
