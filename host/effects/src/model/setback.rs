//! Why an attempt gave no reply, and what may help.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use plane_graph::{Failure, text::shorten};
use serde_json::Value;

const LONGEST_QUOTED: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Remedy {
    /// Asking again, after as long as the provider says if it does.
    Patience(Option<Duration>),
    Key,
    Fallback,
    /// The model did answer, or the request is at fault.
    None,
}

#[derive(Debug)]
pub(super) struct Setback {
    pub failure: Box<Failure>,
    pub remedy: Remedy,
}

impl Remedy {
    pub fn of(self, failure: Failure) -> Setback {
        Setback { failure: failure.into(), remedy: self }
    }
}

impl Setback {
    pub fn malformed(why: impl std::fmt::Display) -> Self {
        Remedy::Fallback.of(Failure::error(format!("its reply is malformed: {why}")))
    }

    pub fn cut_off(why: impl std::fmt::Display) -> Self {
        Remedy::Patience(None).of(Failure::error(format!("its reply was cut off: {why}")))
    }

    /// An error that came in place of the rest of a reply.
    pub fn reported(error: &Value) -> Self {
        const PASSING: [&str; 9] = [
            "overload",
            "rate_limit",
            "throttl",
            "unavailable",
            "server",
            "api_error",
            "exhausted",
            "timeout",
            "streamerror",
        ];
        let labels = ["type", "code", "status"].map(|key| error[key].to_string().to_lowercase());
        let is_passing = labels.iter().any(|label| PASSING.iter().any(|word| label.contains(word)))
            || error["code"].as_u64().is_some_and(|code| code == 429 || (500..600).contains(&code));
        let remedy = if is_passing { Remedy::Patience(None) } else { Remedy::Fallback };
        let said = shorten(message_in(error).unwrap_or(&error.to_string()), LONGEST_QUOTED);
        remedy.of(Failure::error(format!("it reported an error: {said}")))
    }

    /// `body` has been scrubbed.
    pub fn of_status(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let (text, error) = (String::from_utf8_lossy(body), &json["error"]);
        let said = shorten(message_in(error).or(message_in(json)).unwrap_or(text.trim()), LONGEST_QUOTED);
        let advice = headers.get("x-should-retry").and_then(|advice| advice.to_str().ok());
        let remedy = match (status.as_u16(), advice) {
            (401 | 403, _) => Remedy::Key,
            (429, _) if error["code"] == "insufficient_quota" => Remedy::Fallback,
            (_, Some("false")) => Remedy::Fallback,
            (_, Some("true")) | (408 | 409 | 429 | 500 | 502.., _) => Remedy::Patience(pause_in(headers, error)),
            _ => Remedy::Fallback,
        };
        let colon = if said.is_empty() { "" } else { ": " };
        remedy.of(Failure::error(format!("it answered {}{colon}{said}", status.as_u16())))
    }
}

fn message_in(error: &Value) -> Option<&str> {
    [error, &error["message"], &error["Message"], &error["detail"]].into_iter().find_map(Value::as_str)
}

fn pause_in(headers: &HeaderMap, error: &Value) -> Option<Duration> {
    let span = |text: &str, unit: f64| Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? * unit).ok();
    let in_details = || {
        let delay = error["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
        span(delay.strip_suffix('s')?, 1.0)
    };
    let in_millis = headers.get("retry-after-ms").and_then(|text| span(text.to_str().ok()?, 0.001));
    in_millis.or_else(|| crate::retry_after(headers)).or_else(in_details)
}
