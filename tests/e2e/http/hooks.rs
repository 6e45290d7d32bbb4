//! Webhooks.

use std::process::Stdio;

use serde_json::{Value, json};

use super::counterpart;
use crate::support::{Reply, Running, Served, TestHome, guest, repository, wait_until};

/// Each delivery is its id, its age in seconds and its body.
fn sign<const N: usize>(hook: &Value, deliveries: [[&str; 3]; N]) -> [Value; N] {
    let mut signer = counterpart("python");
    signer.arg(repository().join("tests/counterparts/sign_webhooks.py")).arg(hook["secret"].as_str().unwrap());
    Running::start(signer.args(deliveries.concat()).stdin(Stdio::null())).finish().ok().json_lines().try_into().unwrap()
}

fn deliver(server: &Served, hook: &str, delivery: &Value) -> Reply {
    let headers = delivery["headers"].as_object().unwrap().iter().map(|(name, it)| (&**name, it.as_str().unwrap()));
    server.send(
        "POST",
        &format!("/hooks/{hook}"),
        &Vec::from_iter(headers),
        delivery["body"].as_str().unwrap().as_bytes(),
    )
}

/// Eight copies at once, of which exactly one must be taken.
fn deliver_many(server: &Served, hook: &str, delivery: &Value) -> Value {
    let mut receipts = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| deliver(server, hook, delivery).json(200))).map(|it| it.join().unwrap())
    });
    assert_eq!(receipts.iter().filter(|receipt| receipt["duplicate"] == false).count(), 1, "{receipts:?}");
    assert!(receipts.iter().all(|receipt| receipt["run"] == receipts[0]["run"]));
    receipts[0]["run"].take()
}

#[test]
fn a_webhook_that_is_delivered_twice_starts_one_run() {
    let home = TestHome::new();
    let add = ["hook", "start", "orders", guest("guests"), "take_order", "--cup", "small", "--window", "1h"];
    let (hook, server) = (home.json(&add), home.serve());
    let body = r#"{"cups": 2, "cup": "extra-large", "shop": "north"}"#;
    let [first, again, second, old, early, wrong] = sign(
        &hook,
        [
            ["a", "0", body],
            ["a", "9", body],
            ["b", "0", body],
            ["c", "3700", body],
            ["c", "-9000", body],
            ["d", "0", "{}"],
        ],
    );
    let run = deliver_many(&server, "orders", &first);
    drop(server);
    let server = home.serve();
    assert_eq!(deliver(&server, "orders", &again).json(200), json!({ "run": run, "duplicate": true }));
    let shown = home.wait_for_status(run.as_str().unwrap(), "done");
    assert_eq!(
        (&shown["input"], &shown["labels"]),
        (&json!({ "cups": 2, "cup": "small" }), &json!({ "hook": "orders" }))
    );

    let (mut altered, mut renamed, mut unsigned) = (second.clone(), first.clone(), first.clone());
    (altered["body"], renamed["headers"]["webhook-id"], unsigned["headers"]) =
        (json!("{\"cups\": 9}"), json!("z"), json!({}));
    for (delivery, field) in [
        (old, "timestamp"),
        (early, "timestamp"),
        (altered, "signature"),
        (renamed, "signature"),
        (unsigned, "signature"),
    ] {
        assert_eq!(deliver(&server, "orders", &delivery).json(401)["error"]["field"], format!("webhook-{field}"));
    }
    assert_eq!(deliver(&server, "orders", &wrong).json(400)["error"]["field"], "input.cups");
    assert_eq!(home.json(&["ls"]).as_array().unwrap().len(), 1);

    home.plane(&add).exits(1).says("--replace");
    assert_eq!(home.json(&[&add[..], &["--replace"]].concat())["secret"], Value::Null);
    assert_eq!(deliver(&server, "orders", &second).json(200)["duplicate"], false);
    let stored = ["plane.db", "plane.db-wal"].map(|file| std::fs::read(home.path.join(file)).unwrap()).concat();
    assert!(!String::from_utf8_lossy(&stored).contains("whsec_"));
    home.plane(&["hook", "rm", "orders"]).ok();
    deliver(&server, "orders", &second).json(404);
}

#[test]
fn a_webhook_wakes_the_run_that_its_body_names_once() {
    let home = TestHome::new();
    let open =
        home.json(&["hook", "start", "open", guest("guests"), "keep_tally", "--key", "tab-{tab.id}", "--window", "1h"]);
    let key = home.write("key", format!("\u{feff}whsec_b2xk\r\n{}\r\n", open["secret"].as_str().unwrap()));
    home.json(&["hook", "send", "add", "add", "--to-key", "tab-{tab.id}", "--signature-key", &key, "--window", "1h"]);
    let (server, body) = (home.serve(), r#"{"tab": {"id": 7}, "amount": 5}"#);
    let [first, second, late, nameless] =
        sign(&open, [["a", "0", body], ["b", "0", body], ["c", "0", body], ["d", "0", "{}"]]);
    deliver(&server, "add", &first).json(404);
    let run = deliver(&server, "open", &first).json(200)["run"].take();
    assert_eq!(deliver_many(&server, "add", &first), run);
    drop(server);
    let server = home.serve();
    assert_eq!(deliver(&server, "add", &first).json(200)["duplicate"], true);
    deliver(&server, "add", &second).json(200);
    assert_eq!(deliver(&server, "add", &nameless).json(400)["error"]["field"], "body.tab.id");
    home.plane(&["send", "last", "finish"]).ok();
    assert_eq!(home.wait_for_status("last", "done")["result"], 10);
    assert_eq!(deliver(&server, "add", &second).json(200)["duplicate"], true);
    deliver(&server, "add", &late).json(409);
}

#[test]
fn requests_without_credentials_share_a_rate_and_lock_nobody_out() {
    let home = TestHome::new();
    home.configure("[server]\nrate = 1");
    let hook = home.json(&["hook", "start", "orders", guest("guests"), "pass_on", "--window", "1h"]);
    let (server, token, [signed]) =
        (home.serve(), home.token("ada", "view"), sign(&hook, [["a", "0", r#"{"item": 1}"#]]));
    let flood = || {
        wait_until("wrong tokens to be slowed", || (0..9).any(|_| server.get("plane_0", "/api/me").status == 429));
    };
    wait_until("unsigned deliveries to be slowed", || {
        (0..9).any(|_| server.send("POST", "/hooks/orders", &[], b"{}").status == 429)
    });
    flood();
    server.get(&token, "/api/me").json(200);
    flood();
    assert_eq!(deliver(&server, "orders", &signed).json(200)["duplicate"], false);
}

#[test]
fn a_secret_without_its_prefix_is_base64_as_in_the_senders_library() {
    let (home, secret) = (TestHome::new(), "YSBzZWNyZXQgb2YgdGhlIHNlbmRlcidzIG93bg==");
    home.write("key", secret.trim_end_matches('='));
    home.json(&["hook", "start", "orders", guest("guests"), "pass_on", "--signature-key", "key", "--window", "1h"]);
    let [signed] = sign(&json!({ "secret": secret }), [["a", "0", r#"{"item": 1}"#]]);
    deliver(&home.serve(), "orders", &signed).json(200);
}

#[test]
fn a_hook_is_refused_if_it_would_leak_its_secret_or_ignore_its_window() {
    let home = TestHome::new();
    home.write("data/key", "whsec_b2xk");
    let add = |flags: &[&str]| home.plane(&[&["hook", "start", "orders", guest("guests"), "pass_on"], flags].concat());
    add(&["--signature-key", "data/key", "--allow-read", "data"]).exits(1).says("holds the hook's secret");
    add(&["--signature", "github", "--window", "1m"]).exits(2).says("signs no time");
    assert_eq!(home.json(&["hook", "ls"]), json!([]));
}

#[test]
fn githubs_deliveries_are_known_by_what_is_signed() {
    let home = TestHome::new();
    let add = |field| {
        let flags = ["--signature", "github", "--signature-key", "key", "--body-as", field];
        home.plane(&[&["hook", "start", "push", guest("guests"), "seek_approvals"], &flags[..]].concat())
    };
    add("action").exits(1).says("no such file");
    // The example in GitHub's documentation.
    home.write("key", "It's a Secret to Everybody\n");
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    add("acton").exits(1).says("did you mean `action`");
    add("action").ok();
    let server = home.serve();
    let send = |event: &str, id: &str, body: &str| {
        let headers = json!({ "X-Hub-Signature-256": signature, "X-GitHub-Event": event, "X-GitHub-Delivery": id });
        deliver(&server, "push", &json!({ "headers": headers, "body": body }))
    };
    assert_eq!(send("ping", "0", "Hello, World!").json(200)["run"], Value::Null);
    send("push", "1", "Hello, World?").json(401);
    assert_eq!(send("push", "1", "Hello, World!").json(200)["duplicate"], false);
    assert_eq!(send("push", "2", "Hello, World!").json(200)["duplicate"], true);
    assert_eq!(home.wait_for_pending(1)[0]["request"]["approve"]["action"], "Hello, World!");
}

#[test]
fn a_delivery_is_no_duplicate_of_someone_elses_run() {
    let home = TestHome::new();
    let hook =
        home.json(&["hook", "start", "orders", guest("guests"), "pass_on", "--key", "order-{item}", "--window", "1h"]);
    home.run(&[guest("guests"), "pass_on", "--item", "9", "--key", "order-1"]);
    home.run(&[guest("guests"), "pass_on", "--item", "2", "--key", "order-2"]);
    let (server, [other, same]) =
        (home.serve(), sign(&hook, [["a", "0", r#"{"item": 1}"#], ["b", "0", r#"{"item": 2}"#]]));
    assert!(deliver(&server, "orders", &other).json(400)["error"].to_string().contains("already names run"));
    assert_eq!(deliver(&server, "orders", &same).json(200)["duplicate"], true);
}

#[test]
fn a_replaced_hook_does_not_go_back_to_an_earlier_secret() {
    let home = TestHome::new();
    let add = |flags: &[&str]| home.json(&[&["hook", "start", "r", guest("guests"), "take_order"], flags].concat());
    let first = add(&[]);
    home.write("key", "whsec_bmV3");
    add(&["--replace", "--signature-key", "key"]);
    add(&["--replace"]);
    let (server, delivery) = (home.serve(), [["a", "0", r#"{"cups": 1}"#]]);
    deliver(&server, "r", &sign(&first, delivery)[0]).json(401);
    deliver(&server, "r", &sign(&json!({ "secret": "whsec_bmV3" }), delivery)[0]).json(200);
}

#[test]
fn a_key_is_never_made_of_a_rounded_number_or_an_open_brace() {
    let home = TestHome::new();
    let add = ["hook", "start", "o", guest("guests"), "take_order", "--key"];
    home.plane(&[&add[..], &["order-{id"]].concat()).exits(1).says("names no field");
    let hook = home.json(&[&add[..], &["order-{id}"]].concat());
    let [large] = sign(&hook, [["a", "0", r#"{"id": 123456789012345678901, "cups": 1}"#]]);
    assert_eq!(deliver(&home.serve(), "o", &large).json(400)["error"]["field"], "body.id");
}
