use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::{Value, json};

use super::{id, paths, start};
use crate::support::{Response, Running, TestHome, TestServer, guest, wait_until};

#[test]
fn a_post_that_was_applied_before_a_crash_waits_in_doubt() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::Stall));
    let run = start(&home, &server, &["crash_post", "--path", "pay"]);
    server.wait_for_requests(1);
    for _ in 0..2 {
        assert!(home.kill_runtime());
        assert_eq!(home.wait_for_pending(1)[0]["kind"], "in-doubt");
    }
    home.plane(&["resolve", id(&home.wait_for_pending(1)[0]), "--happened"]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], "");
    assert_eq!(paths(&server), ["/pay"]);
    home.plane(&["replay", &run]).ok();
}

#[test]
fn branches_keep_their_order_and_results() {
    let stalled = AtomicBool::new(false);
    let server = TestServer::start(move |request| match &*request.path {
        "/first" if !stalled.swap(true, Relaxed) => Response::Stall,
        path => Response::ok(path),
    });
    let home = TestHome::new();
    let run = start(&home, &server, &["crash_branches"]);
    wait_until("the second branch to end", || {
        ["/first", "/ended/1"].iter().all(|it| paths(&server).contains(&it.to_string()))
    });
    assert!(home.kill_runtime());
    assert_eq!(home.wait_for_status(&run, "done")["result"], json!([["second", "/second"], ["first", "/first"]]));
    assert_eq!(paths(&server).iter().filter(|path| *path == "/second").count(), 1);
}

/// Runs a workflow in a process that is killed as a thread of it enters its `nth` `call`, and then
/// to its end. Gives whether it was killed, and the graph.
fn killed_at(call: &str, nth: u32) -> (bool, Vec<Value>) {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("1.1")));
    home.write("data/items", "a\nb\nc\n");
    let (url, host) = (server.url(""), server.host());
    let grants = ["--allow-net", &host, "--allow-write", "data"];
    let run =
        [&["run", guest("guests"), "crash_mixed", "--server", &url, "--key", "k", "--no-wait"], &grants[..]].concat();
    // The store and the plugin are put in place first, so that the count is of the run's own calls.
    home.plane(&["inspect", guest("guests")]).ok();
    home.plane(&["runtime", "stop"]).ok();

    let mut traced = Command::new("strace");
    let (filter, kill) = (format!("--trace={call}"), format!("--inject={call}:signal=KILL:when={nth}"));
    traced.args(["-f", "-o", "/dev/null", &filter, &kill]).arg(&home.program).args(&run).arg("--foreground");
    traced.env_clear().env("PLANE_HOME", &home.path).current_dir(&home.work);
    let was_killed = Running::start(&mut traced).finish().code != Some(0);

    let result = loop {
        let output = home.plane(&run);
        if output.code != Some(3) {
            break output.ok().json();
        }
        for doubt in home.json(&["pending"]).as_array().unwrap() {
            let happened = paths(&server).iter().any(|path| doubt["summary"].as_str().unwrap().ends_with(path));
            home.plane(&["resolve", id(doubt), if happened { "--happened" } else { "--again" }]).ok();
        }
    };
    let mut posts = paths(&server);
    posts.retain(|path| path != "/rate");
    posts.sort();
    let items = std::fs::read_to_string(home.work.join("data/items")).unwrap();
    let expected = json!([["1.1", ["a", "b", "c"]], ["/a", "/b", "/c"], "3 done"]);
    assert_eq!(json!([result, posts, items]), expected, "killed at {call} {nth}");
    home.plane(&["replay", "last"]).ok();
    let shown = home.json(&["show", "last"]);
    let edges = |node: &Value| json!([node["id"], node["name"], node["status"], node["parent"], node["causes"]]);
    (was_killed, shown["nodes"].as_array().unwrap().iter().map(edges).collect())
}

/// At a sync the commit has been written and not acknowledged. At a write it is lost, or torn.
#[test]
fn a_crash_at_any_commit_gives_the_same_result_and_graph() {
    let (_, graph) = killed_at("fsync", u16::MAX.into());
    assert_eq!(graph.len(), 5);
    for (call, stride) in [("fsync", 1), ("pwrite64", if crate::support::full() { 1 } else { 11 })] {
        let plays = (1..).step_by(stride).map(|nth| killed_at(call, nth));
        let crashed = Vec::from_iter(plays.take_while(|(was_killed, _)| *was_killed));
        assert!(crashed.len() >= 5, "only {} crashes at {call}", crashed.len());
        crashed.iter().for_each(|(_, after)| assert_eq!(*after, graph));
    }
}
