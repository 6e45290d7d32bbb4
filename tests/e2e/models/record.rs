//! Recovery, replay, retries, forks, totals, spans and cases.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{granted, home_with, last_message, run, says, section, total};
use crate::support::{Request, Response, TestHome, TestServer, full, guest};

const PRICE: &str = "price = { input = 100, output = 200 }";

/// It echoes, except that the first request for `second` gets `trouble`.
fn troubled(trouble: fn() -> Response) -> TestServer {
    let has_troubled = AtomicBool::new(false);
    TestServer::start(move |request| match last_message(request) {
        said if said == "second" && !has_troubled.swap(true, Relaxed) => trouble(),
        said => echo(request, &said),
    })
}

fn echo(request: &Request, said: &str) -> Response {
    says(&format!("{} {said}", request.path.split('/').nth(1).unwrap()))
}

fn asked(server: &TestServer) -> Vec<String> {
    server.requests().iter().map(last_message).collect()
}

#[test]
fn a_killed_run_resumes_without_paying_again_and_replays_with_no_model() {
    let server = troubled(|| Response::Stall);
    let home = home_with(&server, PRICE);
    let id = home.detach(&granted("model_twice", &[]));
    server.wait_for_requests(2);
    home.kill_runtime();
    assert_eq!(home.wait_for_status(&id, "done")["result"], json!(["v1 first", "v1 second"]));
    home.configure("");
    home.plane(&["replay", &id]).ok();
    home.plane(&["verify", &id]).ok();
    assert_eq!(asked(&server), ["first", "second", "second"]);
    let total = total(&home, &id);
    assert_eq!([&total["calls"], &total["unknown_calls"], &total["input_tokens"]], [3, 1, 20]);
    assert!(home.plane(&["usage", &id]).stdout.contains("at least $0.004"));
}

#[test]
fn retries_and_forks_count_only_their_own_calls() {
    let server = troubled(|| Response::new(400, "no"));
    let home = home_with(&server, PRICE);
    run(&home, "model_twice", &[]).exits(1);
    home.plane(&["retry", "last"]).ok();
    let original = home.json(&["show", "last"]);
    let id = original["id"].as_str().unwrap();
    let costs = Vec::from_iter(original["nodes"].as_array().unwrap().iter().map(|node| node["usage"]["cost"].clone()));
    assert_eq!(costs, [json!(0.002), Value::Null, Value::Null, json!(0.002)]);
    assert_eq!(original["usage"]["cost"], 0.004);

    home.plane(&["fork", id, "--at", "3"]).ok();
    assert_eq!((&total(&home, "last")["calls"], asked(&server).len()), (&json!(0), 3));
    let usage = home.json(&["usage"]);
    let rows = |table: &str| {
        Value::from_iter(usage[table].as_array().unwrap().iter().map(|it| json!([it["name"], it["usage"]["calls"]])))
    };
    assert_eq!(rows("runs"), json!([[id, 2]]));
    assert_eq!(rows("nodes"), json!([["guests/model_say", 1], ["guests/model_twice", 1]]));
    assert_eq!(rows("models"), json!([["openai/stub", 2]]));
    assert!(home.plane(&["usage", "--plugin", "another"]).ok().stdout.contains("no model calls"));
}

#[test]
fn a_fork_tries_another_model_and_diff_shows_where_they_part() {
    let (server, home) = (TestServer::start(|request| echo(request, &last_message(request))), TestHome::new());
    let other =
        section("other", &server.url("/other"), "price = { input = 1, output = 2 }").replace("'stub'", "'small'");
    home.configure(&(section("default", &server.url("/v1"), PRICE) + &other));
    run(&home, "model_twice", &[]).ok();
    let id = home.json(&["show", "last"])["id"].as_str().unwrap().to_owned();
    let forked = home.plane(&["fork", &id, "--at", "model_say", "--model", "other"]).ok();
    assert_eq!(forked.json(), json!(["v1 first", "other second"]));
    let compared = home.json(&["diff", &id, "last"]);
    assert_eq!([&compared["runs"][0]["usage"]["cost"], &compared["runs"][1]["usage"]["cost"]], [0.004, 0.00002]);
    let printed = home.plane(&["diff", &id, "last"]).ok().stdout;
    for part in ["#1 model_say: the reply to ask the model default: second", "other second", "openai/small", "$0.00002"]
    {
        assert!(printed.contains(part), "{part} in {printed}");
    }

    // A fork of that keeps its model, and has no need to ask it again.
    home.plane(&["fork", "last", "--at", "model_say"]).ok();
    assert_eq!(server.requests().len(), 3);
    assert_eq!(home.plane(&["fork", &id, "--model", "default=other"]).ok().json()[0], "other first");
    home.plane(&["fork", &id, "--model", "othr"]).exits(1).says("did you mean `other`?");
}

#[test]
fn a_span_has_the_attributes_of_the_conventions_and_no_text() {
    let server = TestServer::start(|_| says("a private answer"));
    let home = home_with(&server, PRICE);
    run(&home, "model_say", &["--text", "a private question"]).ok();
    let exported = home.plane(&["export", "last", "--format", "otlp"]).ok();
    assert!(!exported.stdout.contains("private"));
    let span = exported.json()["resourceSpans"][0]["scopeSpans"][0]["spans"][0].clone();
    let attributes = span["attributes"].as_array().unwrap().iter();
    let attributes = Value::from_iter(attributes.map(|it| (it["key"].as_str().unwrap(), it["value"].clone())));
    assert_eq!(span["name"], "chat stub");
    for (key, value) in [
        ("gen_ai.operation.name", json!({ "stringValue": "chat" })),
        ("gen_ai.provider.name", json!({ "stringValue": "openai" })),
        ("gen_ai.response.model", json!({ "stringValue": "stub-1" })),
        ("gen_ai.response.finish_reasons", json!({ "arrayValue": { "values": [{ "stringValue": "stop" }] } })),
        ("gen_ai.usage.input_tokens", json!({ "intValue": "10" })),
        ("gen_ai.usage.output_tokens", json!({ "intValue": "5" })),
        ("plane.model.cost", json!({ "doubleValue": 0.002 })),
    ] {
        assert_eq!(attributes[key], value, "{key}");
    }
}

#[test]
fn a_saved_case_plays_with_no_model() {
    let server = TestServer::start(|request| echo(request, &last_message(request)));
    let home = home_with(&server, "");
    run(&home, "model_twice", &[]).ok();
    home.plane(&["test", "--plugin", guest("guests"), "--save", "last", "--case", "twice"]).ok();
    home.plane(&["test", "--plugin", guest("guests")]).ok();
    assert_eq!(server.requests().len(), 2);
    home.write("cases/twice.json", r#"{"node": "model_twice", "models": [{"to": "fir", "text": "one"}]}"#);
    let failed = home.plane(&["test", "--plugin", guest("guests")]).exits(1);
    assert!((failed.stdout + &failed.stderr).contains(r#"no stand-in is left to ask the model default: "second""#));
}

#[test]
fn a_chat_that_sends_its_whole_history_grows_the_store_linearly() {
    let home = TestHome::new();
    let text = |turn: u64| {
        String::from_iter((0..8).map(|part| format!("{} ", plane_graph::Digest::of(&(turn * 8 + part).to_le_bytes()))))
    };
    let turns = if full() { 1000 } else { 200 };
    let server = TestServer::start(move |request| {
        let body = request.text();
        says(&text(body.rsplit("question ").next().unwrap().split('"').next().unwrap().parse().unwrap()))
    });
    home.configure(&section("default", &server.url(""), ""));
    let stored = || {
        home.plane(&["runtime", "stop"]).ok();
        let store = rusqlite::Connection::open(home.path.join("plane.db")).unwrap();
        let used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        store.query_one(used, [], |row| row.get::<_, i64>(0)).unwrap()
    };
    run(&home, "model_say", &["--text", "question 5000"]).ok();
    let empty = stored();
    let growth = [turns / 2, turns].map(|turns| {
        run(&home, "model_converse", &["--turns", &turns.to_string()]).ok();
        let (id, grown) = (home.json(&["show", "last"])["id"].clone(), stored() - empty);
        home.plane(&["purge", id.as_str().unwrap(), "--yes"]).ok();
        assert!(stored() - empty < grown / 4, "purging gives the space back");
        grown
    });
    assert!(growth[1] < growth[0] * 5 / 2 && growth[1] < turns * 24_000, "{growth:?} bytes");
}
