#![cfg(target_os = "linux")]

use std::{collections::HashSet, process::Command};

use crate::support::{Response, Running, TestHome, TestServer, guest};

#[test]
fn the_log_is_synced_before_each_post() {
    const STEPS: usize = 40;
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let (url, steps, trace) = (server.url("/"), STEPS.to_string(), home.work.join("trace"));
    // Compiling under a tracer is slow.
    home.plane(&["inspect", guest("bench")]).ok();
    home.plane(&["runtime", "stop"]).ok();
    let mut command = Command::new("strace");
    command.args(["-f", "-y", "-e", "trace=fsync,fdatasync,write,writev,sendto,sendmsg,pwrite64,openat", "-o"]);
    command.args([&trace, &home.program]).env("PLANE_HOME", &home.path);
    command.args(["run", "--foreground", guest("bench"), "effects", "--n", &steps, "--url", &url, "--allow-net", &url]);
    assert_eq!(Running::start(&mut command).finish().ok().json(), STEPS);

    let trace = std::fs::read_to_string(trace).unwrap();
    // A call that another thread interrupts takes two lines, and only the first names its file.
    let mut syncing = HashSet::new();
    // For each request, the syncs that ended after the last request and after a write to the log.
    let (mut syncs, mut has_written) = (vec![0], false);
    for line in trace.lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        let is_of_log = call.contains("plane.db-wal>");
        has_written |= is_of_log && call.contains("pwrite64(");
        if is_of_log && call.contains("sync(") {
            syncing.insert(thread);
        }
        if call.ends_with("= 0") && syncing.remove(thread) && std::mem::take(&mut has_written) {
            *syncs.last_mut().unwrap() += 1;
        }
        if call.contains("\"POST / HTTP/1.1") {
            syncs.push(0);
            has_written = false;
        }
    }
    assert_eq!(syncs.len(), STEPS + 1);
    assert!(syncs.iter().all(|&count| count > 0), "{syncs:?}");
    assert!(!trace.contains("/ssl/"), "plain HTTP loaded certificates");
}
