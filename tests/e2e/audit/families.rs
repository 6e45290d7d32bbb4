//! What retention, erasing and releasing do where a run has child runs.

use super::{approve_next, child_of, list, text};
use crate::support::{Response, TestHome, TestServer, guest, wait_until};

/// A run that failed because the server refused its child run's POST.
fn failed_parent(home: &TestHome, server: &TestServer) -> String {
    let (url, host) = (server.url(""), server.host());
    let later = ["crash_later", "--server", &url, "--millis", "0", "--count", "1", "--allow-net", &host];
    let run = home.detach(&[&[guest("guests")], &later[..]].concat());
    approve_next(home);
    home.wait_for_status(&run, "failed");
    run
}

#[test]
fn a_retry_is_refused_if_a_child_run_that_it_needs_has_been_erased() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::new(400, "")));
    let run = failed_parent(&home, &server);
    home.plane(&["store", "erase", &child_of(&home, &run), "--all"]).ok();
    home.plane(&["retry", &run, "-d"]).exits(1).says("a child run").says("have been erased");
}

#[test]
fn retention_keeps_a_child_run_as_long_as_its_parent() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    // All three charges succeed, one in a child run, and then the run may not write its file.
    let run = home.detach(&[guest("shop"), "charge_all", "--url", &server.url("/"), "--allow-net", &server.host()]);
    approve_next(&home);
    home.wait_for_status(&run, "failed");
    let child = child_of(&home, &run);
    home.run(&[guest("hello")]);
    let lone = text(&home.json(&["show", "last"])["id"]);
    home.configure("[retention]\ndone = \"1ms\"\n");
    home.plane(&["runtime", "stop"]).ok();
    wait_until("the old run to go", || list(&home.json(&["ls"])).iter().all(|row| row["id"] != *lone));
    assert_eq!(home.json(&["show", &child])["status"], "done");

    home.plane(&["purge", &child, "--yes"]).exits(1).says(&format!("plane purge {run}"));
    home.plane(&["purge", &run, "--yes"]).ok();
}

#[test]
fn releasing_a_fork_does_not_release_the_child_runs_of_its_original() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::new(400, "")));
    let run = failed_parent(&home, &server);
    home.plane(&["retry", &run]).exits(1);
    // The retry is node 2, so the copy holds the first attempt with its child run.
    let fork = home.plane(&["fork", &run, "--at", "2", "-d"]).ok().stdout;
    home.plane(&["store", "backup", "backup"]).ok();

    let copy = TestHome::new();
    copy.plane(&["store", "restore", home.work.join("backup").to_str().unwrap()]).ok();
    let released = copy.json(&["store", "release", fork.trim()])["released"].take();
    assert!(list(&released).contains(&fork.trim().into()), "{released}");
    assert!(!list(&released).contains(&child_of(&home, &run).into()), "{released}");
}
