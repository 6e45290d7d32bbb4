use std::sync::{Mutex, mpsc};

use serde_json::json;

use super::Idioms;
use crate::support::{Response, TestServer};

#[test]
fn a_redirect_to_another_origin_carries_no_credential_or_body() {
    let other = TestServer::start(|_| Response::ok("arrived"));
    let target = other.url("/there");
    let first = TestServer::start(move |request| {
        Response::new(request.path[1..].parse().unwrap(), "moved").header("location", &target)
    });
    let (it, flags) = (Idioms::new(), ["--allow-net", &first.host(), "--allow-net", &other.host()]);
    let post = |path| json!({ "url": first.url(path), "method": "POST", "body": "pay", "headers": { "x-key": "k" } });
    it.fails(&it.start("request", post("/307"), &flags), "error", "where it was not sent again");
    let reply = it.run("request", post("/303"), &flags);
    assert_eq!(reply, json!({ "status": 200, "url": other.url("/there"), "text": "arrived", "size": 7 }));
    let [sent] = &other.requests()[..] else { panic!("{:?}", other.requests()) };
    assert_eq!((&*sent.method, sent.header("x-key"), sent.body.len()), ("GET", None, 0));
}

#[test]
fn forms_are_sent_and_so_is_a_request_that_nobody_awaits() {
    let (it, server) = (Idioms::new(), TestServer::start(|_| Response::new(204, "")));
    let (input, flags) = (json!({ "url": server.url("/") }), ["--allow-net", &server.host()]);
    assert_eq!(it.run("upload", input.clone(), &flags), 204);
    it.run("send_and_forget", input, &flags);
    let [form, note] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert!(form.header("content-type").unwrap().starts_with("multipart/form-data; boundary="));
    assert!(form.text().contains(&"x".repeat(100_000)));
    assert_eq!(note.text(), "noted");
}

#[test]
fn a_signal_ends_a_request_that_gets_no_reply() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let server = TestServer::start(move |_| {
        released.lock().unwrap().recv().unwrap_err();
        Response::ok("late")
    });
    let it = Idioms::new();
    let run = it.start("request", json!({ "url": server.url("/"), "timeout": 50 }), &["--allow-net", &server.host()]);
    it.fails(&run, "timeout", "timed out after 50 ms");
    drop(release);
}

#[test]
fn a_body_can_be_left_half_read() {
    let (it, server) = (Idioms::new(), TestServer::start(|_| Response::ok("a".repeat(4 << 20))));
    let first = it.run("first_chunk", json!({ "url": server.url("/") }), &["--allow-net", &server.host()]);
    assert!((1..4 << 20).contains(&first.as_str().unwrap().len()));
}
