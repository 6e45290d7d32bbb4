//! Replays on a live target.

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{example, stage, switch};
use crate::{
    models::real::llama,
    support::{
        Response, TestHome, TestServer,
        chat::{ending, event, last_message, says, stream, used},
        full, guest, wait_until,
    },
};

/// Has a case for each question, to which the answer is `yes`.
fn home_with(questions: &[String]) -> TestHome {
    let home = TestHome::new();
    let call = |asked| json!({ "model": "old", "system": "Say yes or no.", "prompt": asked, "response": "yes" });
    let traces =
        home.write("traces.jsonl", String::from_iter(questions.iter().map(|asked| format!("{}\n", call(asked)))));
    for args in [&["import", "--jsonl", &traces][..], &["profile"], &["map"], &["cases"]] {
        stage(&home, args);
    }
    home
}

fn questions(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("Is {number} a number?")).collect()
}

fn on<'a>(url: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&["replay", "--target", "openai", "--target-model", "new", "--base-url", url], more].concat()
}

fn edit_cases(home: &TestHome, change: impl FnOnce(&mut Value)) {
    let path = home.work.join(".plane-switch/cases.json");
    let mut file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    change(&mut file["cases"]);
    fs::write(path, file.to_string()).unwrap();
}

/// The nodes of the latest run's cases that are done.
fn finished(home: &TestHome) -> BTreeSet<u64> {
    let shown: Value = serde_json::from_str(&home.plane(&["show", "last", "--json"]).stdout).unwrap_or_default();
    let nodes = shown["nodes"].as_array().into_iter().flatten();
    nodes
        .filter(|node| node["name"] == "case" && node["status"] == "done")
        .map(|node| node["id"].as_u64().unwrap())
        .collect()
}

/// Kills the command and the runtime once `count` cases are done, and gives those.
fn kill_after(home: &TestHome, args: &[&str], count: usize) -> BTreeSet<u64> {
    let replay = home.spawn(&[&["switch"], args].concat());
    wait_until("half of the cases", || finished(home).len() >= count);
    let done = finished(home);
    replay.signal(Signal::KILL);
    replay.finish();
    assert!(home.kill_runtime());
    done
}

#[test]
fn a_replay_that_is_killed_half_way_repeats_no_finished_case() {
    let (is_open, seen) = (Arc::new(AtomicBool::new(false)), AtomicUsize::new(0));
    let gate = is_open.clone();
    let server = TestServer::start(move |_| {
        if seen.fetch_add(1, Ordering::SeqCst) >= 4 {
            wait_until("the replay to be resumed", || gate.load(Ordering::SeqCst));
        }
        says("yes")
    });
    let (home, url) = (home_with(&questions(8)), server.url("/v1"));
    let args = on(&url, &["--remote", "--concurrency", "1"]);
    kill_after(&home, &args, 4);

    switch(&home, &on("http://127.0.0.1:1/v1", &["--remote"]), &[]).exits(1).says("the target has changed");
    edit_cases(&home, |cases| cases[0]["notes"] = json!("changed"));
    switch(&home, &args, &[]).exits(1).says("the cases have changed");
    edit_cases(&home, |cases| cases[0]["notes"] = json!(""));
    assert_eq!(stage(&home, &["status"])["next"], "replay");

    is_open.store(true, Ordering::SeqCst);
    assert_eq!(stage(&home, &args)["answered"], 8);
    let asked = Vec::from_iter(server.requests().iter().map(last_message));
    assert!(asked.len() <= 9 && asked[..4].iter().all(|done| !asked[4..].contains(done)), "{asked:?}");
    switch(&home, &["replay"], &[]).exits(1).says("the last replay was on openai/new");
    assert_eq!(stage(&home, &["report"])["outcomes"]["passed"], 8);

    edit_cases(&home, |cases| cases[0]["request"]["system"] = json!("Say yes."));
    assert_eq!(stage(&home, &args)["estimate"]["requests"], 1);
    assert_eq!(server.requests().len(), asked.len() + 1);
}

#[test]
fn a_second_replay_leaves_the_first_alone() {
    let is_open = Arc::new(AtomicBool::new(false));
    let gate = is_open.clone();
    let server = TestServer::start(move |_| {
        wait_until("the second replay to be refused", || gate.load(Ordering::SeqCst));
        says("yes")
    });
    let (home, url) = (home_with(&questions(2)), server.url("/v1"));
    let first = home.spawn(&[&["switch"], &on(&url, &["--remote"])[..]].concat());
    wait_until("a request", || !server.requests().is_empty());
    switch(&home, &on(&url, &["--remote", "--fresh"]), &[]).exits(1).says("another replay is under way");
    is_open.store(true, Ordering::SeqCst);
    first.finish().ok();
    assert_eq!((server.requests().len(), &stage(&home, &["report"])["outcomes"]["passed"]), (2, &json!(2)));
}

#[test]
fn a_real_model_is_killed_half_way_and_repeats_no_finished_case() {
    if !full() {
        return eprintln!("skipped: `tests/run --full` runs a real model");
    }
    let ((_server, url), home) = (llama(), home_with(&questions(12)));
    let args = on(&url, &["--remote", "--concurrency", "1"]);
    edit_cases(&home, |cases| {
        cases.as_array_mut().unwrap().iter_mut().for_each(|case| case["request"]["max_tokens"] = json!(40))
    });
    let done = kill_after(&home, &args, 6);
    assert!(done.len() < 12);
    assert_eq!(stage(&home, &args)["answered"], 12);
    let events = home.plane(&["events", "last", "--json"]).ok().json_lines();
    for node in done {
        assert_eq!(events.iter().filter(|event| event["node"] == node && event["kind"] == "reserved").count(), 1);
    }
    assert_eq!(stage(&home, &["report"])["outcomes"]["errors"], 0);
}

fn assert_absent(directory: &Path, planted: &[&str]) {
    let stored = crate::support::stored_under(directory);
    assert_eq!(planted.iter().find(|secret| String::from_utf8_lossy(&stored).contains(**secret)), None);
}

#[test]
fn nothing_is_sent_without_remote_and_planted_values_appear_nowhere() {
    let planted = ["planted@example.org", concat!("sk-", "planted0123456789abcdefgh"), "typed@example.org"];
    let (server, key) = (TestServer::start(|_| says("yes")), concat!("sk-", "target0123456789abcdefgh"));
    let (home, url) = (home_with(&[format!("Is {} the key of {}?", planted[1], planted[0])]), server.url("/v1"));
    assert_absent(&home.work.join(".plane-switch"), &planted);
    edit_cases(&home, |cases| cases[0]["request"]["system"] = json!(format!("Copy {}.", planted[2])));
    switch(&home, &on(&url, &[]), &[]).exits(1).says("1 requests").says("--remote");
    assert!(server.requests().is_empty());

    switch(&home, &on(&url, &["--remote"]), &[("OPENAI_API_KEY", key)]).ok().says("input and");
    stage(&home, &["report"]);
    let request = server.requests().remove(0);
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {key}")));
    // The store is compressed, so it is also read through plane.
    home.write(".plane-switch/seen", request.text() + &home.plane(&["events", "last", "--json"]).ok().stdout);
    edit_cases(&home, |cases| cases[0]["request"]["system"] = json!(""));
    for directory in [&home.work.join(".plane-switch"), &home.path] {
        assert_absent(directory, &[&planted[..], &[key]].concat());
    }
}

#[test]
fn a_chain_gets_fixtures_and_placeholders_and_a_lost_request_is_asked_again() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let server = TestServer::start(move |request| {
        let call = |name, arguments: Value| {
            let call =
                json!({ "index": 0, "id": "c", "function": { "name": name, "arguments": arguments.to_string() } });
            stream(&[
                event(&json!({ "choices": [{ "delta": { "tool_calls": [call] } }] })),
                ending("tool_calls"),
                used(10, 5),
            ])
        };
        match last_message(request) {
            said if said.contains("Where is order") => call("lookup_order", json!({ "order": "A-1040" })),
            said if said.contains("A-9999") => call("escalate", json!({ "reason": "lost" })),
            said if said.contains("charged twice") && down.load(Ordering::SeqCst) => Response::new(400, "no"),
            said => says(&said),
        }
    });
    let (home, url) = (TestHome::new(), server.url("/v1"));
    stage(
        &home,
        &["run", "--per-workflow", "2", "--jsonl", &example("traces.jsonl"), "--app-config", &example("app.json")],
    );
    let args = on(&url, &["--remote", "--chain", "--repeat", "2"]);
    assert!(switch(&home, &args, &[]).exits(1).stdout.contains("2 without an answer"));
    is_down.store(false, Ordering::SeqCst);
    assert_eq!(stage(&home, &args)["estimate"]["requests"], 2);

    let report = stage(&home, &["report"]);
    let support = &report["workflows"][0];
    assert_eq!(support["tools"]["without_fixture"], json!({ "escalate": 1 }));
    let [misled, fed] = [0, 1].map(|index| &support["cases"][index]);
    assert!(misled["outcome"] == "unverified" && misled["target"][1].to_string().contains("[placeholder]"), "{misled}");
    assert!(fed["rounds"] == json!(["passed", "passed"]) && fed["target"][1].to_string().contains("shipped"), "{fed}");
    let invoices = report["workflows"][2]["changes"].to_string();
    assert!(invoices.contains("the answer's schema") && report["outcomes"]["errors"] == 0, "{report}");
}

#[test]
fn a_judge_decides_and_holds_no_grant() {
    let home = home_with(&questions(3));
    home.write("secret/file", "text");
    home.configure(&format!("[grants]\nallow-read = [{:?}]", home.work.join("secret")));
    let judge =
        |criteria| json!([{ "type": "judge", "plugin": guest("guests"), "node": "judge", "criteria": criteria }]);
    edit_cases(&home, |cases| {
        cases[0]["checks"] = judge(json!({ "answer": "yes" }));
        cases[1]["checks"] = judge(json!({ "answer": "no" }));
        cases[2]["checks"] = judge(json!({ "answer": "yes", "read": home.work.join("secret/file") }));
    });
    stage(&home, &["replay"]);
    let outcomes = stage(&home, &["report"])["outcomes"].take();
    assert_eq!([&outcomes["passed"], &outcomes["failed"], &outcomes["unverified"]], [1, 1, 1]);
}
