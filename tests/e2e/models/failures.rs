//! Providers that are busy, broken or unwilling.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{ending, event, events, home_with, last_message, run, say, says, section, stream, total, used, words};
use crate::support::{Response, TestHome, TestServer};

#[test]
fn each_attempt_is_an_event_and_waits_as_long_as_the_provider_asks() {
    let count = AtomicUsize::new(0);
    let server = TestServer::start(move |_| match count.fetch_add(1, Relaxed) {
        0 => Response::new(429, r#"{"error": {"message": "slow down"}}"#).header("retry-after", "0.3"),
        1 => Response::new(503, "").header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"),
        2 => Response::new(429, r#"[{"error": {"details": [{"retryDelay": "0.02s"}]}}]"#),
        _ => says("at last"),
    });
    let home = home_with(&server, "");
    assert_eq!(say(&home, "hi").ok().json(), "at last");
    let readings = events(&home, "last", "used");
    let pauses = Vec::from_iter(readings.iter().map(|event| event["value"]["pause_ms"].clone()));
    assert_eq!(pauses, [json!(300), json!(0), json!(20), Value::Null]);
    assert_eq!(readings[0]["value"]["failure"], "openai/stub: it answered 429: slow down");
    let time = |event: &Value| event["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time(&events(&home, "last", "attempted")[1]).duration_since(time(&readings[0])).as_millis() >= 300);
    let total = total(&home, "last");
    assert_eq!([&total["calls"], &total["unknown_calls"], &total["input_tokens"]], [1, 0, 10]);
    assert_eq!(total["cost"], Value::Null);
}

#[test]
fn a_provider_says_whether_to_ask_again() {
    let count = AtomicUsize::new(0);
    let server = TestServer::start(move |_| match count.fetch_add(1, Relaxed) {
        0 => Response::new(409, "").header("retry-after", "0"),
        1 => Response::new(400, "").header("retry-after", "0").header("x-should-retry", "true"),
        2 => Response::new(500, "for good").header("x-should-retry", "false"),
        _ => says("once too often"),
    });
    say(&home_with(&server, ""), "hi").exits(1).says("for good");
}

#[test]
fn fallbacks_answer_in_order_once_a_model_has_had_its_attempts() {
    let server = TestServer::start(|request| match &*request.path {
        "/busy/chat/completions" => Response::new(500, "down").header("retry-after-ms", "1"),
        "/later/chat/completions" => Response::new(429, "tomorrow").header("retry-after", "86400"),
        _ => says("the spare"),
    });
    let (home, at) = (TestHome::new(), |name, path, more| section(name, &server.url(path), more));
    let first = at("default", "/busy", "attempts = 2\nfallbacks = ['keyless', 'later', 'spare']");
    let keyless = at("keyless", "/keyless", "key = 'env:ABSENT_API_KEY'");
    home.configure(&[first, keyless, at("later", "/later", ""), at("spare", "/spare", "")].concat());
    assert_eq!(say(&home, "hi").ok().json(), "the spare");
    let paths = Vec::from_iter(server.requests().into_iter().map(|it| it.path.replace("/chat/completions", "")));
    assert_eq!(paths, ["/busy", "/busy", "/later", "/spare"]);
}

#[test]
fn a_bad_reply_is_a_failure_that_the_node_can_handle() {
    let refusal = event(&json!({ "choices": [{ "delta": { "refusal": "not that" }, "finish_reason": "stop" }] }));
    let server = TestServer::start(move |request| match &*last_message(request) {
        "garbage" => stream(&["data: {not json\n\n".into()]),
        "page" => Response::ok("<html>\nSign in\n</html>\n").header("content-type", "text/html"),
        "empty" => stream(&[]),
        "cut" => stream(&[words("Half a sen")]),
        "error" => stream(&[words("So"), event(&json!({ "error": { "message": "it broke" } }))]),
        "refusal" => stream(std::slice::from_ref(&refusal)),
        "filter" => stream(&[ending("content_filter")]),
        "long" => stream(&[words("On and on"), ending("length"), used(1, 2)]),
        "redirect" => Response::new(307, "").header("location", "/elsewhere"),
        "stall" => Response::Stall,
        _ => Response::HangUp,
    });
    let home = home_with(&server, "attempts = 1");
    let cases = [
        ("garbage", "its reply is malformed: it is not JSON"),
        ("page", "its reply is malformed"),
        ("empty", "its reply was cut off"),
        ("cut", "Half a sen"),
        ("error", "it reported an error: it broke"),
        ("refusal", "it refused to answer: not that"),
        ("filter", "it refused to answer: content_filter"),
        ("long", "cut off at 16384 tokens"),
        ("redirect", "it answered 307"),
        ("hang up", "no reply from"),
        ("stall", "effect-time"),
    ];
    for (text, expected) in cases {
        let time = if text == "stall" { "200ms" } else { "5m" };
        let handled = run(&home, "model_backwards", &["--text", text, "--max-effect-time", time]).ok().json();
        let failure: String = handled.as_str().unwrap().chars().rev().collect();
        assert!(failure.contains(expected), "{text}: {failure}");
    }
    let total = home.json(&["usage"])["total"].clone();
    assert_eq!([&total["calls"], &total["unknown_calls"], &total["output_tokens"]], [10, 9, 2]);

    let request = json!({ "messages": [{ "text": "long" }], "most": 2 }).to_string();
    assert_eq!(run(&home, "model_chat", &["--input", &request]).ok().json()["stop"], "length");
}

#[test]
fn a_request_that_is_wrong_or_not_allowed_is_never_sent() {
    let server = TestServer::start(|_| says("sent"));
    let home = home_with(&server, "");
    let chat = |request: Value| run(&home, "model_chat", &["--input", &request.to_string()]).exits(1);
    chat(json!({ "messages": [] })).says("needs a message");
    chat(json!({ "messages": [{ "role": "tool", "text": "x" }] })).says("tool_call_id");
    chat(json!({ "messages": [{ "text": "x" }], "schema": { "type": 3 } })).says("schema is wrong");
    chat(json!({ "messages": [{ "text": "x" }], "model": "gpt-5" })).says("--allow-model gpt-5");

    let id = home.detach(&super::granted("model_say", &["--text", "x", "--ask-model", "default"]));
    let item = home.wait_for_pending(1).remove(0);
    assert!(server.requests().is_empty());
    home.plane(&["approve", item["id"].as_str().unwrap()]).ok();
    assert_eq!(home.wait_for_status(&id, "done")["result"], "sent");
}
