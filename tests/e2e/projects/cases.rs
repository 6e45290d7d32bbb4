//! `plane test`.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::{Value, json};

use super::blocks;
use crate::support::{Output, Response, Running, TestHome, TestServer, guest};

/// `plane test` of a built guest, on these cases alone.
fn test(home: &TestHome, package: &str, cases: &[(&str, Value)]) -> Output {
    let _ = fs::remove_dir_all(home.work.join("cases"));
    for (name, case) in cases {
        home.write(&format!("cases/{name}.json"), format!("\u{feff}{case:#}\r\n"));
    }
    home.plane(&["test", "--plugin", guest(package)])
}

#[test]
fn a_case_passes_or_says_what_went_otherwise() {
    let home = TestHome::new();
    let manual: Value = serde_json::from_str(&blocks("testing.md", "json")[0]).unwrap();
    let with = |pointer: &str, value: Value| {
        let mut case = manual.clone();
        *case.pointer_mut(pointer).unwrap() = value;
        case
    };
    let twice = json!([manual["http"][0], manual["http"][0]]);
    let cases = [
        ("manual", manual.clone(), "ok: manual"),
        ("result", with("/result/totals/EUR", "12.51".into()), r#"result.totals.EUR is "12.50", not "12.51""#),
        (
            "body",
            with("/http/0/body/amount", "1".into()),
            "body: no stand-in is left for POST https://bank.example.com/pay",
        ),
        (
            "host",
            with("/input/url", "https://other.example.com/".into()),
            "host: no stand-in is left for POST https://other",
        ),
        ("unsent", with("/http", twice), "unsent: POST https://bank.example.com/pay was never sent"),
        ("status", with("/http/0/status", 402.into()), "answered 402"),
        ("silent", with("/answers", json!([])), "silent: nothing answers \"pay\""),
        ("typo", json!({ "reslut": 1 }), "did you mean `result`?"),
        ("escape", json!({ "input": manual["input"], "files": { "../x": "" } }), "holds `..`"),
    ];
    let output = test(&home, "payouts", &cases.clone().map(|(name, case, _)| (name, case))).exits(1);
    assert_eq!(output.stdout, "1 passed, 8 failed\n");
    cases.iter().fold(output, |output, (.., said)| output.says(said));
    assert_eq!(home.json(&["ls"]), json!([]));
    test(&home, "payouts", &[]).exits(1).says("holds no case");
}

#[test]
fn time_is_skipped_and_the_world_stood_in_for() {
    let home = TestHome::new();
    let page = |status: u16| json!({ "request": "GET https://example.com", "status": status, "response": "page" });
    let counting = json!([{ "name": "add-up", "body": { "amount": 2 }, "after": "240h" }, { "name": "stop" }]);
    let files = json!({ "in.txt": "é", "out/": "" });
    let shout = json!({ "source": "in.txt", "target": "out/loud.txt" });
    let cases = [
        ("commands", json!({ "node": "counter", "commands": counting, "result": 2 })),
        (
            "config",
            json!({ "node": "settings", "config": { "digits": 5 }, "result": { "currency": "EUR", "digits": 5.0 } }),
        ),
        ("deadlines", json!({ "node": "impatient", "result": ["timeout", "timeout", false] })),
        ("env", json!({ "node": "variable", "input": { "name": "A" }, "env": { "A": "b" }, "result": "b" })),
        ("error", json!({ "node": "decline", "error": "declined" })),
        ("files", json!({ "node": "shout", "input": shout, "files": files, "written": { "out/loud.txt": "É" } })),
        (
            "narrowed",
            json!({ "node": "read_twice", "input": { "path": "in.txt" }, "files": files, "result": ["é", "refused"] }),
        ),
        (
            "retries",
            json!({ "node": "persist", "input": { "url": "https://example.com/" }, "http": [page(500), page(200)], "result": "page" }),
        ),
        ("runs", json!({ "node": "count_elsewhere", "result": 15 })),
    ];
    test(&home, "conformance", &cases).ok();

    let real = home.write("real.txt", "the user's");
    let cases = [
        ("null", json!({ "node": "greet", "result": null })),
        ("real", json!({ "node": "read", "input": { "path": real } })),
        ("stuck", json!({ "node": "counter" })),
    ];
    let output = test(&home, "conformance", &cases).exits(1).says("not null").says("it waits for a command");
    assert_eq!(output.stdout, "0 passed, 3 failed\n");
    test(&home, "bench", &[("week", json!({ "node": "wait", "input": { "seconds": 604_800 }, "result": false }))]).ok();
}

#[test]
fn a_saved_run_needs_no_network_files_or_secret() {
    let home = TestHome::new();
    let server =
        TestServer::start(|request| Response::new(if request.json()["id"] == "bad" { 400 } else { 200 }, [0xff, 0]));
    let save = |id: &str, ending: &str| {
        let file = home.write("rows.csv", format!("id,payee,amount,currency\n{id},x,1,EUR\nb,y,2,EUR\n"));
        let secret = format!("PAYMENTS_TOKEN@{}", server.host());
        let mut run = home.command(&["run", "-d", guest("payouts"), "--file", &file, "--url", &server.url("/")]);
        run.args(["--allow-read", &file, "--allow-net", &server.host(), "--secret", &secret]);
        Running::start(run.env("PAYMENTS_TOKEN", "hunter2-hunter2")).finish().ok();
        home.wait_for_pending(1);
        home.plane(&["test", "--plugin", guest("payouts"), "--save", "last"]).exits(1).says("has not ended");
        home.plane(&["approve", "--all"]).ok();
        home.wait_for_status("last", ending);
        fs::remove_file(file).unwrap();
        home.plane(&["test", "--plugin", guest("payouts"), "--save", "last", "--case", id])
    };
    assert!(!save("good", "done").ok().stderr.contains("fails"));
    save("bad", "failed").ok().says("it fails for now").says("1 of 2 payments failed");
    save("bad", "failed").exits(1).says("another name");
    assert!(!fs::read_to_string(home.work.join("cases/good.json")).unwrap().contains("hunter2"));

    let sent = server.requests().len();
    let verdicts = home.plane(&["test", "--plugin", guest("payouts"), "--json"]).exits(1).json();
    assert_eq!((&verdicts[0]["passed"], &verdicts[1]["passed"]), (&json!(false), &json!(true)));
    assert_eq!(server.requests().len(), sent);
}

#[test]
fn the_case_of_a_run_that_took_a_retry_passes() {
    let (home, is_up) = (TestHome::new(), AtomicBool::new(false));
    let server = TestServer::start(move |_| Response::new(if is_up.swap(true, Relaxed) { 200 } else { 404 }, "ok"));
    home.write("Cargo.toml", "[package]\nname = \"cases\"\n");
    home.plane(&["run", guest("guests"), "net_get", "--url", &server.url("/"), "--allow-net", &server.host()]).exits(1);
    home.plane(&["retry", "last"]).ok();
    home.plane(&["test", "--plugin", guest("guests"), "--save", "last"]).ok();
    home.plane(&["test", "--plugin", guest("guests")]).ok();
}
