use std::{
    sync::{Arc, Condvar, Mutex, RwLock},
    time::{Duration, Instant},
};

use crate::support::{Response, TestHome, TestServer, full, guest, wait_until};

/// Runs a fan-out against a server that answers nothing until `expected` requests are open together,
/// and gives the most that ever were.
fn most_open(config: impl Fn(&str) -> String, expected: usize) -> usize {
    let counts = Arc::new((Mutex::new((0, 0)), Condvar::new()));
    let shared = counts.clone();
    let server = TestServer::start(move |_| {
        let (counts, changed) = &*shared;
        let mut locked = counts.lock().unwrap();
        *locked = (locked.0 + 1, locked.1.max(locked.0 + 1));
        changed.notify_all();
        drop(changed.wait_while(locked, |(_, most)| *most < expected));
        std::thread::sleep(Duration::from_millis(2));
        counts.lock().unwrap().0 -= 1;
        Response::ok("ok")
    });
    let (home, n) = (TestHome::new(), if full() { 10_000 } else { 300 });
    home.configure(&config(&server.host()));
    let flags = ["--url", &server.url("/"), "--n", &n.to_string(), "--allow-net", &server.host()];
    assert_eq!(home.run(&[&[guest("guests"), "net_fan_out"], &flags[..]].concat()), n);
    assert_eq!(server.requests().len(), n);
    counts.0.lock().unwrap().1
}

#[test]
fn a_fan_out_does_not_flood_a_server() {
    assert_eq!(most_open(|_| String::new(), 16), 16);
    assert_eq!(most_open(|host| format!("[hosts.\"{host}\"]\nconcurrency = 5"), 5), 5);
    assert_eq!(most_open(|_| "[plugins.guests.nodes.net_get]\nconcurrency = 3".into(), 3), 3);
}

#[test]
fn a_rate_holds_for_a_host_and_for_a_node_type() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("ok")));
    let (url, host) = (server.url("/"), server.host());
    let fan_out = [guest("guests"), "net_fan_out", "--url", &url, "--n", "11", "--allow-net", &host];
    home.run(&fan_out);
    for section in ["hosts.\"127.0.0.1\"", "plugins.guests.nodes.net_get"] {
        home.configure(&format!("[{section}]\nrate = \"10/s\""));
        let began = Instant::now();
        home.run(&fan_out);
        assert!(began.elapsed() >= Duration::from_secs(1), "{section}");
    }
}

#[test]
fn a_fan_out_that_waits_for_its_host_holds_up_no_other_run() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::Stall));
    let flags = ["--url", &server.url("/"), "--n", "1500", "--allow-net", &server.host()];
    let run = home.detach(&[&[guest("guests"), "net_fan_out"], &flags[..]].concat());
    wait_until("the fan-out", || home.json(&["ls"])[0]["nodes"] == 1501);
    assert_eq!(home.run(&[guest("bench"), "chain", "--n", "50"]), 50);
    assert_eq!(home.json(&["show", &run])["status"], "running");
}

#[test]
fn more_runs_than_sandboxes_wait_for_their_host_and_hold_up_no_other_run() {
    // These replies come in pieces, so each connection must outlast the sandbox that asked.
    const LONG: usize = 1_500_000;
    let (n, gate) = (1100, Arc::new(RwLock::new(())));
    let (closed, shared) = (gate.write().unwrap(), gate.clone());
    let server = TestServer::start(move |_| match shared.try_read().is_ok() {
        true => Response::ok("."),
        false => shared.read().map(|_| Response::ok(".".repeat(LONG))).unwrap(),
    });
    let home = TestHome::new();
    let flags = ["--url", &server.url("/"), "--n", &n.to_string(), "--allow-net", &server.host()];
    let run = home.detach(&[&[guest("guests"), "net_many_runs"], &flags[..]].concat());
    wait_until("the child runs", || {
        home.json(&["ls", "--all", "-n", "2000"]).as_array().unwrap().len() == n + 1 && server.requests().len() == 16
    });
    assert_eq!(home.run(&[guest("guests"), "grow_wide", "--n", "20"]), 20);
    drop(closed);
    assert_eq!(home.wait_for_status(&run, "done")["result"], 16 * LONG + n - 16);
    assert_eq!(server.requests().len(), n);
}
