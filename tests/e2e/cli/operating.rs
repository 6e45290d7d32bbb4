//! `cancel`, `retry`, `resume`, `replay`, `clear` and `purge`.

use serde_json::json;

use super::{home, plane, text};
use crate::support::{Response, Running, TestHome, TestServer};

fn listed(home: &TestHome) -> Vec<String> {
    home.json(&["ls"]).as_array().unwrap().iter().map(|run| text(&run["id"]).to_owned()).collect()
}

#[test]
fn cancelling_tells_the_truth() {
    let home = home();
    let run = home.detach(&["nodes.wasm", "seek_approvals", "--action", "pay"]);
    let follower = home.spawn(&["follow", &run]);
    follower.wait_for("plane approve");
    assert_eq!(home.json(&["cancel", &run]), json!({ "id": run, "status": "cancelled" }));
    follower.finish().exits(1).says("cancelled");
    plane(&home, "cancel last").ok();

    assert_eq!(plane(&home, "retry last -d").ok().stdout.trim(), run);
    home.wait_for_pending(1);
    plane(&home, "approve --all").ok();
    plane(&home, "follow last").ok();
    plane(&home, "cancel last").exits(1).says("was not cancelled");
}

#[test]
fn a_doubt_that_a_cancel_leaves_is_printed_and_keeps_its_run() {
    let (home, server) = (home(), TestServer::start(|_| Response::Stall));
    let run = home.detach(&["nodes.wasm", "post_once", "--url", &server.url("/"), "--allow-net", &server.host()]);
    server.wait_for_requests(1);
    plane(&home, "cancel last --force").ok().says("in doubt");
    plane(&home, "purge last").exits(1).says("in doubt");
    assert_eq!(home.json(&["purge"]), json!({ "purged": [], "in_doubt": [run] }));
    plane(&home, "resolve --all --happened").ok();
    assert_eq!(home.json(&["purge", "--yes"])["purged"], json!([run]));
}

#[test]
fn resuming_supplies_a_secret_that_a_crash_lost() {
    let (home, server) = (home(), TestServer::start(|_| Response::ok("paid")));
    let with_token = |args: &[&str]| Running::start(home.command(args).env("TOKEN", "open-sesame")).finish();
    let (url, host, secret) = (server.url("/"), server.host(), format!("TOKEN@{}", server.host()));
    let line = ["run", "nodes.wasm", "post_once", "--wait", "--url", &url, "--allow-net", &host, "--secret", &secret];
    with_token(&[&line[..], &["--no-wait"]].concat()).exits(3);
    home.kill_runtime();
    plane(&home, "approve --all").ok();
    plane(&home, "follow last --no-wait").exits(3).says("plane resume");
    plane(&home, "resume last").exits(1).says("`TOKEN`");
    assert_eq!(with_token(&["resume", "last", "--json"]).ok().json()["woken"], 1);
    assert_eq!(plane(&home, "follow last").ok().json(), "paid");
    assert_eq!(server.requests()[0].header("authorization"), Some("Bearer open-sesame"));
}

#[test]
fn replaying_touches_nothing() {
    let (home, server) = (home(), TestServer::start(|_| Response::ok("paid")));
    home.run(&["nodes.wasm", "post_once", "--url", &server.url("/"), "--allow-net", &server.host()]);
    std::fs::remove_file(home.work.join("nodes.wasm")).unwrap();
    assert_eq!(plane(&home, "replay last").ok().says("the same").json(), "paid");
    let replayed = home.json(&["replay", "last"]);
    assert_eq!((&replayed["same"], &replayed["result"]), (&json!(true), &json!("paid")));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn clearing_hides_and_purging_deletes_only_what_has_ended() {
    let home = home();
    let live = home.detach(&["nodes.wasm", "keep_tally"]);
    plane(&home, "run nodes.wasm stumble").exits(1);
    let ended = listed(&home).remove(0);
    assert_eq!(home.json(&["clear", "--older-than", "1h"])["cleared"], json!([]));
    assert_eq!(home.json(&["clear"])["cleared"], json!([ended]));
    assert_eq!(listed(&home), [&*live]);
    assert_eq!(home.json(&["show", &ended])["status"], "failed");

    home.plane(&["purge", &ended, &live]).exits(1).says("has not ended");
    let mut asked = Running::on_terminal(home.command(&["purge"]));
    asked.wait_for("delete 1 run for good?");
    asked.type_in("\n");
    asked.finish().exits(1);
    home.plane(&["purge"]).exits(2).says("would delete 1 run for good");
    assert_eq!(home.json(&["purge", "--yes"])["purged"], json!([ended]));
    home.plane(&["show", &ended]).exits(1).says("there is no run");
    assert_eq!(listed(&home), [live]);
}

#[test]
fn pending_items_come_oldest_first() {
    let home = home();
    home.detach(&["nodes.wasm", "interview"]);
    let first = home.wait_for_pending(1)[0]["id"].as_str().unwrap().to_owned();
    home.detach(&["nodes.wasm", "seek_approval", "--action", "pay", "--item", "1"]);
    home.wait_for_pending(2);
    home.plane(&["answer", &first, "Ada"]).ok();
    assert_eq!(home.wait_for_pending(2)[0]["kind"], "approval");
}
