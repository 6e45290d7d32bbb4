//! Which worker gets which run, and the limits that hold for all of them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{Turnstile, id, laptop, machine, senders, wasm, worker, worker_on};
use crate::support::{Response, TestServer, finish, postgres::sql};

#[test]
fn child_runs_spread_and_do_not_starve_other_runs() {
    let (home, bank) = (laptop(), Turnstile::new());
    let _workers = ["a", "b", "c"].map(|name| worker(&home.store, name, "--concurrency 2"));
    let family = bank.detach(&home, "fleet_spread", "--count 60");
    assert_eq!(senders(&bank.server.wait_for_requests(6)).len(), 3);

    bank.detach(&home, "fleet_post", "--number 1000");
    bank.admit(10);
    assert!(bank.server.wait_for_requests(16).iter().any(|request| request.path == "/1000"));
    bank.admit(100);
    assert_eq!(home.wait_for_status(&family, "done")["result"], 60);
    assert_eq!(sql(&home.store, "SELECT count(*) FROM plane.batches WHERE position('token-of' IN bytes) > 0"), "0");
}

#[test]
fn a_queue_waits_for_its_own_workers() {
    let (home, bank) = (laptop(), Turnstile::new());
    bank.admit(10);
    let _usual = worker(&home.store, "usual", "");
    let run = bank.detach(&home, "fleet_spread", "--count 2 --queue GPU");
    home.wait_for_status(&home.detach(&[wasm(), "crash_sleeper"]), "waiting");
    let roster = home.json(&["workers"]);
    assert_eq!(roster["workers"][0]["name"], "usual");
    assert_eq!(roster["queues"][1], json!({ "name": "gpu", "ready": 1, "sleeping": 0, "workers": 0 }));

    let _special = worker(&home.store, "special", "--queue gpu");
    home.wait_for_status(&run, "done");
    assert_eq!(Vec::from_iter(senders(&bank.server.requests())), ["special"]);
}

#[test]
fn a_run_with_files_stays_on_its_machine() {
    let home = laptop();
    let (_worker, other) = (worker(&home.store, "w", ""), machine(&home.store));
    home.write("data/note", "mine");
    other.write("data/note", "another's");
    let run = home.detach(&[wasm(), "fleet_read", "--path", "data/note", "--allow-read", "data"]);
    let item = other.wait_for_pending(1).remove(0);
    home.plane(&["runtime", "stop"]).ok();
    other.plane(&["resume", &run, "--allow-read", "data::more"]).exits(1).says("stays on another machine");
    other.plane(&["approve", id(&item)]).ok();
    // Long enough for a worker's poll.
    sleep(Duration::from_millis(1500));
    let queue = other.json(&["workers"])["queues"][0].clone();
    assert_eq!((&queue["ready"], &queue["workers"]), (&json!(1), &json!(0)), "{queue}");
    assert_eq!(home.wait_for_status(&run, "done")["result"], "mine");
}

#[test]
fn without_workers_a_command_that_waits_does_the_work() {
    let (home, bank) = (laptop(), Turnstile::new());
    bank.admit(2);
    let (input, host) = (json!({ "server": bank.server.url(""), "count": 2 }).to_string(), bank.server.host());
    let secret = format!("TOKEN@{host}");
    let args = ["run", wasm(), "fleet_spread", "--input", &input, "--allow-net", &host, "--secret", &secret];
    assert_eq!(finish(home.command(&args).env("TOKEN", "token-of-laptop")).ok().json(), 2);
    assert_eq!(Vec::from_iter(senders(&bank.server.requests())), ["laptop"]);
    home.plane(&["run", "-d", wasm(), "crash_sleeper"]).ok().says("plane worker");
}

#[test]
fn limits_hold_for_all_workers_together() {
    const RUNS: u32 = 9;
    let sections = ["plugins.guests.nodes.fleet_post", "hosts.\"127.0.0.1\""];
    for (section, limit) in
        sections.iter().flat_map(|it| ["concurrency = 2", "rate = \"5/s\""].map(|limit| (it, limit)))
    {
        let (home, [now, most]) = (laptop(), [0; 2].map(|_| Arc::new(AtomicUsize::new(0))));
        let peak = most.clone();
        let server = TestServer::start(move |_| {
            peak.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(Duration::from_millis(100));
            now.fetch_sub(1, SeqCst);
            Response::ok("")
        });
        let _workers = ["a", "b", "c"].map(|name| {
            let own = machine(&home.store);
            own.configure(&format!("[{section}]\n{limit}\n"));
            worker_on(own, name, "--concurrency 3")
        });
        let (input, began) = (json!({ "server": server.url(""), "count": RUNS }).to_string(), Instant::now());
        assert_eq!(home.run(&[wasm(), "fleet_spread", "--input", &input, "--allow-net", &server.host()]), RUNS);
        if limit.starts_with("rate") {
            assert!(began.elapsed() >= Duration::from_millis(200) * (RUNS - 1), "{section}");
        } else {
            assert!(most.load(SeqCst) <= 2, "{section}");
        }
    }
}
