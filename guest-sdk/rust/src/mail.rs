//! E-mail to those whom `--allow-mail` grants, through the operator's server.

use serde_json::json;

use crate::{Result, bindings::mail, service::read};

/// Sends plain text, and gives the server's receipt.
pub fn send(to: impl IntoIterator<Item: Into<String>>, subject: &str, text: &str) -> Result<String> {
    let to: Vec<String> = to.into_iter().map(Into::into).collect();
    read(mail::send(&json!({ "to": to, "subject": subject, "text": text }).to_string()))
}
