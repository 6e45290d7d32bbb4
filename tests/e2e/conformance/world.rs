//! Files, HTTP, configuration, the environment, time and chance.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{SystemTime, UNIX_EPOCH},
};

use serde_json::json;

use super::Subject;
use crate::support::{Response, Running, TestServer};

pub fn files_need_grants(it: &Subject) {
    let source = it.home.write("in/note.txt", "héllo\n");
    let target = it.home.write("out/loud.txt", "a longer text that is replaced");
    let shout = ["shout", "--source", &source, "--target", &target, "--allow-read", "in"];
    it.attempt(&shout).exits(1).says("--allow-write");
    assert_eq!(it.home.json(&["show", "last"])["error"]["kind"], "refused");
    it.run(&[&shout[..], &["--allow-write", "out"]].concat());
    assert_eq!(std::fs::read_to_string(&target).unwrap(), "HÉLLO\n");

    assert_eq!(it.run(&["read_twice", "--path", "in/note.txt", "--allow-read", "in"]), json!(["héllo\n", "refused"]));
    std::fs::remove_file(&source).unwrap();
    it.replays("last");
}

pub fn requests_are_checked_and_recorded(it: &Subject) {
    let tries = AtomicUsize::new(0);
    let server = TestServer::start(move |request| match &*request.path {
        "/echo" => Response::new(201, request.body.clone()).header("x-reply", "yes"),
        "/moved" => Response::new(302, "").header("location", "/long?from=moved"),
        "/long?from=moved" => Response::ok("é".repeat(300_000)),
        "/flaky" if tries.fetch_add(1, Relaxed) == 2 => Response::ok("at last"),
        _ => Response::new(404, "no such thing"),
    });
    let host = server.host();
    let refusal = it.failure(&["get", "--url", &server.url("/moved")]);
    assert_eq!(refusal["kind"], "refused");
    assert!(refusal["hint"].as_str().unwrap().contains("--allow-net"), "{refusal}");
    assert!(server.requests().is_empty());

    let input = json!({ "url": server.url("/echo"), "body": { "pay": "€5" }, "headers": { "X-Tag": "one" } });
    let reply = it.run(&["post", "--input", &input.to_string(), "--allow-net", &host]);
    assert_eq!(reply, json!({ "status": 201, "reply": "yes", "body": { "pay": "€5" } }));
    it.replays("last");
    let [sent] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert_eq!((&*sent.method, sent.header("x-tag")), ("POST", Some("one")));
    assert_eq!(sent.header("content-type"), Some("application/json"));

    assert_eq!(it.run(&["get", "--url", &server.url("/moved"), "--allow-net", &host]), "é".repeat(300_000));
    let missing = it.failure(&["get", "--url", &server.url("/missing"), "--allow-net", &host]);
    assert_eq!(missing["data"], json!({ "status": 404, "body": "no such thing" }));
    assert_eq!(it.run(&["persist", "--url", &server.url("/flaky"), "--allow-net", &host]), "at last");
    assert_eq!(it.column("last", "status"), json!(["done", "failed", "failed", "done"]));
}

pub fn a_declared_class_decides_what_follows_a_lost_reply(it: &Subject) {
    let tries = AtomicUsize::new(0);
    let server = TestServer::start(move |_| match tries.fetch_add(1, Relaxed) {
        0 | 1 => Response::HangUp,
        _ => Response::json(&json!("paid")),
    });
    let post = |idempotent: bool| {
        let input = json!({ "url": server.url("/pay"), "body": 1, "idempotent": idempotent }).to_string();
        it.home.detach(&[it.plugin, "post", "--input", &input, "--allow-net", &server.host()])
    };
    post(false);
    assert_eq!(it.home.wait_for_pending(1)[0]["kind"], "in-doubt");
    assert_eq!(it.result(&post(true))["body"], "paid");
    assert_eq!(Vec::from_iter(server.requests().iter().map(|sent| sent.header("plane-effect"))), [None; 3]);
}

pub fn settings_and_variables_arrive(it: &Subject) {
    assert_eq!(it.run(&["settings"]), json!({ "currency": "EUR", "digits": 3 }));
    it.home.configure("[plugins.conformance.config]\ncurrency = \"978\"\n");
    assert_eq!(it.run(&["settings"]), json!({ "currency": "978", "digits": 3 }));

    for (grant, seen) in [(&[][..], json!(null)), (&["--allow-env", "REGION"], json!("north"))] {
        let mut command = it.home.command(&[&["run", it.plugin, "variable", "--name", "REGION"], grant].concat());
        assert_eq!(Running::start(command.env("REGION", "north")).finish().ok().json(), seen);
    }
}

pub fn chance_and_time_are_live_and_replay(it: &Subject) {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as f64;
    let (began, first, second, ended) = (now(), it.run(&["chance"]), it.run(&["chance"]), now());
    assert_ne!(first["random"], second["random"]);
    let times = [began, first["now"].as_f64().unwrap(), second["now"].as_f64().unwrap(), ended];
    assert!(times.is_sorted() && times[1] < times[2], "{times:?}");
    assert!(first["slept"].as_f64().unwrap() >= 19.0, "{first}");
    it.replays("last");
}
