//! `approve`, `reject`, `answer`, `resolve` and `send`.

use serde_json::json;

use super::{home, plane, text};
use crate::support::{Response, TestServer};

#[test]
fn items_are_decided_one_by_one_or_all_at_once() {
    let home = home();
    let other = home.detach(&["nodes.wasm", "seek_approvals", "--action", "other"]);
    let left = plane(&home, "run nodes.wasm seek_approvals --action pay --count 30 --no-wait --json").exits(3);
    let run = text(&left.json()["id"]).to_owned();
    let items = home.json(&["pending", &run]);
    let id = |item: u32| {
        let asks = |it: &&serde_json::Value| text(&it["summary"]).contains(&format!("\"item\":{item},"));
        text(&items.as_array().unwrap().iter().find(asks).unwrap()["id"]).to_owned()
    };
    home.plane(&["reject", &id(0), "--reason", "too dear"]).ok();
    home.plane(&["approve", &id(1), "--params", "{}"]).exits(1).says("not the parameters");
    let partly = home.plane(&["--json", "approve", &id(0), &id(1).replacen(&run, &run[..8], 1)]).exits(1).json();
    assert_eq!((&partly["decided"], &partly["failed"][0]["id"]), (&json!([id(1)]), &json!(id(0))));
    assert_eq!(home.json(&["approve", "--all", "--run", &run])["decided"].as_array().unwrap().len(), 28);

    let result = home.plane(&["follow", &run]).ok().json();
    assert!(text(&result[0]).contains("too dear") && result[1] == "tester" && result[29] == "tester", "{result}");
    assert_eq!(home.wait_for_pending(1)[0]["run"], other);
}

#[test]
fn a_question_takes_text_and_a_form_takes_flags() {
    let home = home();
    let next = || text(&plane(&home, "follow last --no-wait --json").exits(3).json()["pending"][0]["id"]).to_owned();
    home.detach(&["nodes.wasm", "interview"]);
    home.plane(&["approve", &next()]).exits(1).says("plane answer");
    home.plane(&["answer", &next(), "007"]).ok();
    let form = next();
    assert!(home.plane(&["answer", &form, "--help"]).ok().stdout.contains("--city <TEXT>"));
    home.plane(&["answer", &form, "--floor", "2"]).exits(2).says("missing `--city`");
    home.plane(&["answer", &form, r#"{"city":3}"#]).exits(1).says("does not fit");
    home.plane(&["answer", &form, "--city", "Oslo", "--floor", "2"]).ok();
    assert_eq!(plane(&home, "follow last").ok().json(), json!(["007", { "city": "Oslo", "floor": 2 }]));
}

#[test]
fn an_item_of_a_child_run_reaches_whoever_follows_the_parent() {
    let home = home();
    let left = plane(&home, "run nodes.wasm seek_approval_in_child_run --no-wait --json").exits(3).json();
    assert_ne!(left["pending"][0]["run"], left["id"]);
    home.plane(&["approve", text(&left["pending"][0]["id"])]).ok();
    assert_eq!(plane(&home, "follow last --no-wait").ok().json(), "tester");
    assert_eq!(home.json(&["purge", "last"])["purged"].as_array().unwrap().len(), 2);
}

#[test]
fn a_doubt_is_resolved_with_its_result() {
    let (home, server) = (home(), TestServer::start(|_| Response::HangUp));
    let line = format!("run nodes.wasm post_once --url {} --allow-net {} --no-wait", server.url("/"), server.host());
    plane(&home, &line).exits(3).says("plane resolve");
    plane(&home, "resolve --all").exits(2);
    plane(&home, "resolve --all --again").ok();
    plane(&home, "follow last --no-wait").exits(3);
    home.write("receipt", "receipt 7");
    plane(&home, "resolve --all --happened --result @receipt").ok();
    assert_eq!(plane(&home, "follow last").ok().json(), "receipt 7");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_command_gets_its_reply() {
    let home = home();
    home.detach(&["nodes.wasm", "keep_tally"]);
    assert!(plane(&home, "send last").ok().stdout.contains("--amount <INTEGER>"));
    assert_eq!(plane(&home, "send last add --amount -4").ok().json(), -4);
    plane(&home, r#"send last add -d --input '{"amount":10}'"#).ok();
    assert_eq!(plane(&home, "send last finish").ok().stdout, "");
    assert_eq!(plane(&home, "follow last").ok().json(), 6);
    plane(&home, "send last finish").exits(1).says("has ended");
}

#[test]
fn no_word_of_a_command_or_a_reply_is_dropped() {
    let (home, server) = (home(), TestServer::start(|_| Response::ok("real")));
    home.detach(&["nodes.wasm", "keep_tally"]);
    plane(&home, "send last --amount 3 add").exits(2).says("no command is named");
    let url = server.url("/x");
    home.plane(&["run", "nodes.wasm", "post_once", "--url", &url, "--allow-net", &url, "--wait", "--no-wait"]).exits(3);
    plane(&home, "fork last --wait=false --no-wait").exits(3);
    let id = text(&home.json(&["pending", "last"])[0]["id"]).to_owned();
    plane(&home, &format!("answer {id} ok --status 500")).exits(2);
    plane(&home, &format!("answer {id} -- -ERR")).ok();
    assert_eq!(plane(&home, "follow last").ok().json(), "-ERR");
}
