//! `plane serve --serverless`, behind a stand-in for Cloud Tasks.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Turnstile, id, laptop, machine, wasm};
use crate::support::{Response, Running, Served, TestHome, TestServer, blocks, repository, wait_for, wait_until};

const QUEUE: &str = "projects/shop/locations/europe-west1/queues/plane";
const ACCOUNT: &str = "plane@shop.iam.gserviceaccount.com";

/// The stand-in, which is spoken to as plane's own server is.
struct Cloud<'a>(Served<'a>);

impl<'a> Cloud<'a> {
    fn start(home: &'a TestHome) -> Self {
        let mut python = Command::new(repository().join("target/tools/counterparts/bin/python"));
        let script = repository().join("tests/counterparts/cloud_tasks.py");
        let process = Running::start(python.arg(script).args([QUEUE, ACCOUNT]));
        process.wait_for("\n");
        Self(Served { home, address: process.stdout().trim().into(), process })
    }

    fn set(&self, state: Value) -> Value {
        self.0.post("", "/state", &state).json(200)
    }

    fn command(&self, home: &TestHome, queue: &str, options: &str) -> Command {
        home.configure(&blocks("serverless.md", "toml").remove(0));
        let own = format!("--tasks-api {} --tasks-keys {}", self.0.url(""), self.0.url("/certs"));
        let line = format!("serve --json --serverless --listen 0 --tasks {queue} --account {ACCOUNT} {own} {options}");
        let mut command = home.command(&Vec::from_iter(line.split_whitespace()));
        command.env("GCE_METADATA_HOST", &self.0.address).env("TOKEN", "token-of-service");
        command
    }

    /// Starts an instance on an empty disk, and sends it the tasks.
    fn instance<'h>(&self, home: &'h TestHome, options: &str) -> Served<'h> {
        let process = Running::start(&mut self.command(home, QUEUE, options));
        process.wait_for("\"url\"");
        let listening: Value = wait_for("the address", || serde_json::from_str(&process.stdout()).ok());
        self.set(json!({ "service": listening["url"] }));
        Served { home, address: listening["address"].as_str().unwrap().into(), process }
    }

    fn wait_for_lull(&self) {
        wait_until("no request to be open", || self.set(json!({}))["in_flight"] == 0);
    }
}

fn later(home: &TestHome, server: &TestServer, millis: u64, count: u32) -> String {
    let input = json!({ "server": server.url(""), "millis": millis, "count": count }).to_string();
    home.detach(&[wasm(), "crash_later", "--input", &input, "--allow-net", &server.host()])
}

#[test]
fn a_run_sleeps_is_approved_and_ends_though_no_process_lasts() {
    let (laptop, server) = (laptop(), TestServer::start(|_| Response::ok("paid")));
    let (cloud, token) = (Cloud::start(&laptop), laptop.token("ada", "view,approve"));
    let (run, disks) = (later(&laptop, &server, 3000, 12), [(); 4].map(|()| machine(&laptop.store)));
    // No sweep comes in time, so each step is the work of a task that the step before has queued.
    let options = "--sweep 24h --lease 5s";

    let first = cloud.instance(&disks[0], options);
    laptop.wait_for_status(&run, "waiting");
    cloud.wait_for_lull();
    drop(first);

    let second = cloud.instance(&disks[1], options);
    let item = laptop.wait_for_pending(1).remove(0);
    cloud.wait_for_lull();
    drop(second);

    let third = cloud.instance(&disks[2], options);
    cloud.set(json!({ "service": null }));
    cloud.wait_for_lull();
    third.post(&token, &format!("/api/pending/{}/approve", id(&item)), &json!({})).json(200);
    drop(third);
    assert!(server.requests().is_empty());

    let _fourth = cloud.instance(&disks[3], options);
    assert_eq!(laptop.wait_for_status(&run, "done")["result"], json!(vec!["paid"; 12]));
    let paths = std::collections::BTreeSet::from_iter(server.requests().into_iter().map(|it| it.path));
    assert_eq!((paths.len(), server.requests().len()), (12, 12));
    laptop.plane(&["verify", &run]).ok();
}

#[test]
fn a_sweep_finds_what_was_committed_and_never_queued() {
    let (laptop, server) = (laptop(), TestServer::start(|_| Response::ok("paid")));
    let (cloud, disk) = (Cloud::start(&laptop), machine(&laptop.store));
    // A passing error does not keep an instance from starting.
    cloud.set(json!({ "hiccups": 2 }));
    let service = cloud.instance(&disk, "--sweep 1s");
    // Like an instance that is given no time, it hears of nothing meanwhile.
    service.process.signal(Signal::STOP);
    let (distant, run) = (later(&laptop, &server, 90 * 86_400_000, 1), later(&laptop, &server, 0, 1));
    service.process.signal(Signal::CONT);
    let item = laptop.wait_for_pending(1).remove(0);
    laptop.wait_for_status(&distant, "waiting");
    assert!(!service.process.stderr().contains("INVALID_ARGUMENT"), "a task was past the horizon");

    cloud.set(json!({ "refusing": true }));
    laptop.plane(&["approve", id(&item)]).ok();
    service.process.wait_for("a task failed, and will come again");
    cloud.set(json!({ "refusing": false }));
    laptop.wait_for_status(&run, "done");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn the_run_of_a_process_that_dies_in_a_request_is_taken_over() {
    let (laptop, turnstile) = (laptop(), Turnstile::new());
    let (cloud, disks) = (Cloud::start(&laptop), [(); 2].map(|()| machine(&laptop.store)));
    let run = turnstile.detach(&laptop, "crash_post", "--path /pay");
    let first = cloud.instance(&disks[0], "--sweep 24h --lease 5s");
    turnstile.server.wait_for_requests(1);
    drop(first);
    let _second = cloud.instance(&disks[1], "--sweep 24h --lease 5s");
    let item = laptop.wait_for_pending(1).remove(0);
    assert_eq!((&item["kind"], &item["run"], turnstile.server.requests().len()), (&json!("in-doubt"), &json!(run), 1));
    turnstile.admit(1);
}

#[test]
fn a_long_run_is_spread_over_requests_that_end_before_their_deadline() {
    let laptop = laptop();
    let server = TestServer::start(|_| {
        std::thread::sleep(std::time::Duration::from_millis(250));
        Response::ok("paid")
    });
    let (cloud, disk) = (Cloud::start(&laptop), machine(&laptop.store));
    let input = json!({ "server": server.url(""), "count": 64 }).to_string();
    let run = laptop.detach(&[wasm(), "crash_in_turn", "--input", &input, "--allow-net", &server.host()]);
    let service = cloud.instance(&disk, "--sweep 24h --deadline 15s");
    laptop.wait_for_status(&run, "done");
    assert_eq!(server.requests().len(), 64);
    assert!(!service.process.stderr().contains("did not answer in time"), "{}", service.process.stderr());
}

#[test]
fn only_a_token_that_google_signed_for_this_service_and_account_is_taken() {
    let laptop = laptop();
    let (cloud, disk) = (Cloud::start(&laptop), machine(&laptop.store));
    let missing = "projects/shop/locations/europe-west1/queues/other";
    Running::start(&mut cloud.command(&disk, missing, "")).finish().exits(1).says("the queue must exist");
    Running::start(&mut cloud.command(&disk, "plane", "")).finish().exits(1).says("projects/PROJECT");

    let service = cloud.instance(&disk, "");
    let status = |changes: Value| {
        let mut claims = json!({ "audience": "https://plane-123456789.europe-west1.run.app/tasks" });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let token = cloud.0.post("", "/token", &claims).json(200);
        service.post(token.as_str().unwrap(), "/tasks", &json!({ "at": 0 })).status
    };
    assert_eq!(status(json!({})), 204);
    let wrong = json!({
        "forged": true, "audience": "https://example.com/tasks", "email": "other@shop.iam.gserviceaccount.com",
        "email_verified": false, "iss": "https://example.com", "exp": 1_000_000,
    });
    for (claim, value) in wrong.as_object().unwrap() {
        assert_eq!(status(json!({ claim: value })), 401, "{claim}");
    }
    let admin = laptop.token("root", "admin");
    for token in ["", &admin] {
        assert_eq!(service.post(token, "/tasks", &json!({ "at": 0 })).status, 401);
    }
}
