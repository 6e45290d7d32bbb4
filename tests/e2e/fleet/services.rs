//! Models, tools and hooks, when the machine that is asked is not the one that does the work.

use std::{thread::sleep, time::Duration};

use ring::hmac;
use serde_json::{Value, json};

use super::{Worker, id, laptop, machine, wasm, worker, worker_on};
use crate::support::{
    Served, TestHome, TestServer,
    chat::{ending, section, stream, used, words},
    finish, guest,
    postgres::sql,
    wait_for,
};

fn worker_with(home: &TestHome, name: &str, config: &str) -> Worker {
    let own = machine(&home.store);
    own.configure(config);
    worker_on(own, name, "--concurrency 3")
}

#[test]
fn child_runs_on_other_workers_share_their_parents_budgets() {
    // It reads 20 tokens and writes 100, or as many as it is allowed.
    let server = TestServer::start(|request| {
        sleep(Duration::from_millis(20));
        let most = request.json()["max_completion_tokens"].as_u64().unwrap();
        stream(&[words("text"), ending(if most < 100 { "length" } else { "stop" }), used(20, most.min(100))])
    });
    let (home, config) = (laptop(), section("default", &server.url("/v1"), "price = { input = 1000, output = 2000 }"));
    home.configure(&config);
    let _workers = ["a", "b"].map(|name| worker_with(&home, name, &config));
    let run = |limit: [&str; 2]| {
        home.run(&[&[wasm(), "model_child_runs", "--n", "8", "--allow-model", "default"], &limit[..]].concat())
    };
    assert_eq!(run(["--max-tokens", "440"]), 3);
    // Each call costs 0.22.
    assert_eq!(run(["--max-cost", "0.52"]), 2);
    assert_eq!(run(["--max-cost", "50"]), 8);
    assert_eq!(server.requests().len(), 13);
    for run in home.json(&["ls"]).as_array().unwrap() {
        home.plane(&["purge", id(run), "--yes"]).ok();
    }
    assert_eq!(sql(&home.store, "SELECT count(*) FROM plane.budgets"), "0");
}

#[test]
fn a_key_that_a_worker_lacks_is_said_to_be_missing_there() {
    let (home, server) = (laptop(), TestServer::start(|_| stream(&[])));
    let config = section("default", &server.url("/v1"), "key = 'env:OUR_API_KEY'");
    home.configure(&config);
    let _worker = worker_with(&home, "w", &config);
    let mut command = home.command(&["run", wasm(), "model_say", "--text", "hi", "--allow-model", "default"]);
    finish(command.env("OUR_API_KEY", "key-of-the-laptop")).exits(1).says("set it for each worker");
}

#[test]
fn a_tool_call_that_waits_for_a_person_stays_with_its_worker() {
    let home = laptop();
    let config = home.tool_server("box", &json!({ "print": { "does": "ask" } }));
    home.configure(&config);
    let _workers = ["a", "b"].map(|name| worker_with(&home, name, &config));
    let input = json!({ "tool": "box/print", "arguments": { "text": "Whose is it?" } }).to_string();
    let run = home.detach(&[wasm(), "tool_call", "--input", &input, "--allow-tool", "box"]);
    let question = home.wait_for_pending(1).remove(0);
    // Long enough for a run that waits to be let go.
    sleep(Duration::from_secs(2));
    assert_eq!(sql(&home.store, "SELECT count(owner) FROM plane.runs"), "1");
    home.plane(&["answer", id(&question), "--name", "mine"]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"]["action"], "accept");
    assert_eq!(home.tool_calls("box").len(), 1);
}

const HOOK_KEY: &str = "the key of the hook";

fn add_hook(home: &TestHome, arguments: &[&str]) {
    let key = home.write("key", HOOK_KEY);
    home.plane(&[&["hook"], arguments, &["--signature", "github", "--signature-key", &key]].concat()).ok();
}

fn deliver(server: &Served, hook: &str, body: &Value) -> Value {
    let body = body.to_string();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, HOOK_KEY.as_bytes()), body.as_bytes());
    let signature = format!("sha256={}", data_encoding::HEXLOWER.encode(tag.as_ref()));
    server.send("POST", &format!("/hooks/{hook}"), &[("X-Hub-Signature-256", &signature)], body.as_bytes()).json(200)
}

#[test]
fn a_delivery_that_reaches_two_servers_at_once_is_sent_once() {
    let home = laptop();
    let (_worker, other) = (worker(&home.store, "w", ""), machine(&home.store));
    let (servers, run) = ([home.serve(), other.serve()], home.detach(&[wasm(), "keep_tally"]));
    home.wait_for_status(&run, "waiting");
    add_hook(&home, &["send", "add", "add", "--to", &run]);
    for amount in 1..=10 {
        let body = &json!({ "amount": amount });
        let receipts = std::thread::scope(|scope| {
            servers.each_ref().map(|it| scope.spawn(move || deliver(it, "add", body))).map(|it| it.join().unwrap())
        });
        assert_ne!(receipts[0]["duplicate"], receipts[1]["duplicate"]);
    }
    home.plane(&["send", &run, "finish"]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], 55);
}

#[test]
fn a_hook_with_files_has_its_runs_on_the_machine_that_added_it() {
    let home = laptop();
    let other = machine(&home.store);
    home.write("data/note", "mine");
    add_hook(&home, &["start", "read", wasm(), "fleet_read", "--allow-read", "data"]);
    home.plane(&["runtime", "stop"]).ok();
    let server = other.serve();
    let run = deliver(&server, "read", &json!({ "path": "data/note" }))["run"].take();
    let is_waiting = |queue: &&Value| queue["ready"] == 1 && queue["workers"] == 0;
    let queue = wait_for("the run to wait for its machine", || {
        other.json(&["workers"])["queues"].as_array()?.iter().find(is_waiting).cloned()
    });
    home.plane(&["approve", id(&home.wait_for_pending(1)[0])]).ok();
    assert_eq!(home.wait_for_status(run.as_str().unwrap(), "done")["result"], "mine");

    let flags = ["--path", "x", "--allow-read", ".", "--queue", queue["name"].as_str().unwrap()];
    other.plane(&[&["run", wasm(), "fleet_read"], &flags[..]].concat()).exits(1).says("another machine");
}

#[test]
fn a_command_that_a_hook_starts_has_an_empty_input_on_a_worker() {
    let home = laptop();
    let (_worker, server) = (worker(&home.store, "w", ""), home.serve());
    let echo = std::path::Path::new(guest("commands")).with_file_name("echo.wasm");
    add_hook(&home, &["start", "echo", echo.to_str().unwrap()]);
    home.wait_for_status(deliver(&server, "echo", &json!({}))["run"].as_str().unwrap(), "done");
}
