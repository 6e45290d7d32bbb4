//! Sends a message to people. Each send is one recorded effect, so a crash never sends it twice.

use plane::{Failure, Result, http, json, mail};

const WEBHOOK: &str = "CHAT_WEBHOOK";

/// Posts to the incoming webhook of Slack, or of a service like it, that the secret CHAT_WEBHOOK holds.
#[plane::node]
fn chat(
    /// It is shown as it is written, and mentions nobody.
    text: String,
    /// What the service's webhook URLs start with.
    #[plane(default = "https://hooks.slack.com/services")]
    hooks: String,
) -> Result {
    let hooks = hooks.trim_end_matches('/');
    let placeholder = std::env::var(WEBHOOK).map_err(|_| {
        Failure::new("there is no webhook to post to")
            .with_hint(format!("put its URL in the variable {WEBHOOK}, and give `--secret '{WEBHOOK}@{hooks}; path'`"))
    })?;
    // Slack makes links and mentions of what is in angle brackets, and others of what follows an `@`.
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}");
    let message = json!({ "text": text, "mrkdwn": false, "unfurl_links": false });
    http::post(format!("{hooks}/{placeholder}")).json(message).no_redirects().send().map(drop)
}

/// Sends e-mail through the configured server, and gives its receipt.
#[plane::node]
fn email(to: Vec<String>, #[plane(default = "A message from plane")] subject: String, text: String) -> Result<String> {
    mail::send(to, &subject, &text)
}
