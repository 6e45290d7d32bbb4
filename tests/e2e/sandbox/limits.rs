//! Guests that never stop by themselves.

use std::{fs, io::Write, net::TcpListener};

use super::{assert_replays, command};
use crate::support::{TestHome, guest, wait_until};

#[test]
fn a_timeout_stops_a_guest_that_spins_sleeps_or_waits_for_a_body() {
    let (home, probe) = (TestHome::new(), command("probe"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let stalling = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.peek(&mut [0]).unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\nthe start").unwrap();
        stream
    });
    let url = format!("http://{host}/");
    let guests: [&[&str]; 3] = [
        &[&probe, "--", "spin"],
        &[&probe, "--", "sleep"],
        &[guest("guests"), "read_whole_body", "--url", &url, "--allow-net", &host],
    ];
    for running in guests.map(|guest| home.spawn(&[&["run", "--timeout", "1s"], guest].concat())) {
        running.finish().exits(1).says("--timeout");
    }
    assert_eq!(home.json(&["ls"]).as_array().unwrap().len(), guests.len());
    drop(stalling);
}

#[test]
fn other_runs_go_on_beside_guests_that_spin() {
    let (home, probe) = (TestHome::new(), command("probe"));
    let more_than_threads = std::thread::available_parallelism().unwrap().get() + 1;
    let spinning: Vec<_> = (0..more_than_threads).map(|_| home.detach(&[&probe, "--", "spin"])).collect();
    for run in &spinning {
        wait_until("it to spin", || home.plane(&["logs", run]).stdout.contains("spinning"));
    }
    assert_eq!(home.plane(&["run", &command("echo"), "--", "alive"]).ok().stdout, "alive\n");
    for run in &spinning {
        home.plane(&["cancel", "--force", run]).ok();
        home.wait_for_status(run, "cancelled");
    }
}

#[test]
fn each_excess_ends_in_a_named_limit() {
    let (home, probe) = (TestHome::new(), command("probe"));
    let cases: [(&[&str], &str); 9] = [
        (&["--max-compute", "100ms", "--", "spin"], "compute"),
        (&["--max-memory", "32MiB", "--", "allocate"], "memory"),
        (&["--", "recurse"], "stack"),
        (&["--", "open"], "handles"),
        (&["--max-output", "1MiB", "--", "print"], "output"),
        (&["--max-tmp", "2MiB", "--", "write", "/tmp/file"], "tmp"),
        (&["--max-record", "2MiB", "--allow-write", ".", "--", "write", "file"], "record"),
        (&["--max-disk", "2MiB", "--allow-write", ".", "--", "write", "file"], "disk"),
        (&["--max-memory", "1", "--", "spin"], "memory"),
    ];
    for (args, limit) in cases {
        home.plane(&[&["run", &probe], args].concat()).exits(1).says(&format!("over the `{limit}` limit"));
        assert_eq!(home.json(&["replay", "last"])["differences"], serde_json::json!([]), "{limit}");
    }
    assert!(fs::metadata(home.work.join("file")).unwrap().len() <= 2 << 20);

    let spawning = home.plane(&["run", guest("guests"), "spawn_without_end", "--max-nodes", "500"]);
    spawning.exits(1).says("over the `nodes` limit").says("--max-nodes");
    assert!(home.json(&["show", "last"])["node_count"].as_u64().unwrap() <= 500);
}

#[test]
fn catching_up_with_the_record_is_not_charged_as_computing() {
    let home = TestHome::new();
    let run = home.detach(&[guest("guests"), "compute_and_ask", "--millis", "1500"]);
    let question = home.wait_for_pending(1).remove(0);
    home.kill_runtime();
    home.plane(&["resume", &run, "--max-compute", "300ms"]).ok();
    home.plane(&["answer", question["id"].as_str().unwrap(), "yes"]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], "yes");
    assert_replays(&home, &run);
}
