//! An agent's record: resuming, replaying and forking it, and how it grows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;

use super::{attempt, nodes, proposing, words};
use crate::support::{Response, TestHome, TestServer, chat};

#[test]
fn a_killed_agent_pays_for_no_finished_call_again_replays_and_forks_onto_another_model() {
    let has_stalled = AtomicBool::new(false);
    let model = TestServer::start(move |request| match chat::last(&request.json()) {
        "Copy the note." => chat::calls(&[("read_file", json!({ "path": "notes/a.txt" }))]),
        "alpha" => chat::calls(&[("write_file", json!({ "path": "notes/b.txt", "text": "alpha" }))]),
        _ if !has_stalled.swap(true, Relaxed) => Response::Stall,
        _ => chat::says("Copied."),
    });
    let home = TestHome::new();
    home.configure(&chat::alias("default", &model));
    home.write("notes/a.txt", "alpha");
    let run = home.detach(&words("Copy the note.", &["--allow-write", "notes"]));
    model.wait_for_requests(3);
    assert!(home.kill_runtime());
    let result = home.wait_for_status(&run, "done")["result"].take();
    assert_eq!(result, json!({ "answer": "Copied.", "used": { "turns": 3, "calls": 2 } }));
    let asked = Vec::from_iter(model.requests().iter().map(|request| chat::last(&request.json()).to_owned()));
    assert_eq!(asked, ["Copy the note.", "alpha", "wrote 5 bytes", "wrote 5 bytes"]);

    drop(model);
    home.configure("");
    assert_eq!(home.plane(&["replay", &run]).ok().json(), result);

    let reading = proposing(&[("read_file", json!({ "path": "notes/a.txt" }))]);
    let shouting = proposing(&[("write_file", json!({ "path": "notes/b.txt", "text": "ALPHA!" }))]);
    home.configure(&home.scripted("other", &json!([reading, shouting, "Shouted."])));
    assert_eq!(home.plane(&["fork", &run, "--model", "other"]).ok().json()["answer"], "Shouted.");
    let diff = home.plane(&["diff", &run, "last"]).ok().stdout;
    let first = diff.split("\n\n").next().unwrap();
    assert!(first.contains("#3 turn") && first.contains("ALPHA!") && !first.contains("read_file("), "{diff}");
    assert_eq!(std::fs::read_to_string(home.work.join("notes/b.txt")).unwrap(), "alpha");
}

#[test]
fn a_late_turn_costs_no_more_than_an_early_one() {
    let model = chat::server(|request| match request["tool_choice"] == "none" {
        true => chat::says("enough"),
        false => chat::calls(&[("read_file", json!({ "path": "notes/long.txt" }))]),
    });
    let home = TestHome::new();
    home.configure(&chat::alias("default", &model));
    home.write("notes/long.txt", "é".repeat(1000));
    attempt(&home, &["--tool", "read_file", "--turns", "80", "--context", "20000", "--allow-read", "notes"]).ok();
    let requests = model.requests();
    assert_eq!((requests.len(), nodes(&home, "last").len()), (80, 160));
    assert!(requests.iter().all(|request| request.body.len() < 24_000));
    let last = requests[79].json();
    assert!(last["messages"][1]["content"].as_str().unwrap().starts_with("Do it.\n\n(Your first 7"), "{last}");
    assert_eq!(last["messages"][2]["role"], "assistant");
    let turn = &home.json(&["why", "last"])["subject"];
    assert!(turn["input"]["bytes"].as_u64().unwrap() < 24_000, "{turn}");
}
