use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{id, nodes_named, other_build, paths, start};
use crate::support::{Response, TestHome, TestServer, full, guest, wait_for};

/// Answers the first request so, and all others with a 200.
fn once(first: fn() -> Response) -> TestServer {
    let answered = AtomicBool::new(false);
    TestServer::start(move |_| if answered.swap(true, Relaxed) { Response::ok("paid") } else { first() })
}

#[test]
fn attempts_are_counted_across_crashes() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::new(503, "busy")));
    let run = start(&home, &server, &["crash_retried", "--delay-ms", "300"]);
    let shown = wait_for("the last attempt", || {
        home.kill_runtime();
        std::thread::sleep(std::time::Duration::from_millis(20));
        home.plane(&["runtime", "start"]).ok();
        for doubt in home.json(&["pending"]).as_array().unwrap() {
            home.plane(&["resolve", id(doubt), "--fail"]).ok();
        }
        Some(home.json(&["show", &run])).filter(|shown| shown["status"] == "failed")
    });
    let attempts = nodes_named(&shown, "crash_post");
    assert_eq!(attempts.len(), 3);
    assert_eq!(attempts[2]["causes"][0], attempts[1]["id"]);
    assert!(server.requests().len() <= 3);
}

#[test]
fn after_a_504_a_post_is_sent_again_only_to_a_host_that_honours_keys() {
    let (home, server) = (TestHome::new(), once(|| Response::new(504, "")));
    let (url, grant) = (server.url(""), format!("{};keys-last=24h", server.host()));
    assert_eq!(home.run(&[guest("guests"), "crash_retried", "--server", &url, "--allow-net", &grant]), "paid");
    let [first, second] = &server.requests()[..] else { panic!("{:?}", paths(&server)) };
    assert_eq!(
        (first.header("idempotency-key").unwrap(), &first.body),
        (second.header("idempotency-key").unwrap(), &second.body)
    );

    let server = once(|| Response::new(504, ""));
    start(&home, &server, &["crash_retried"]);
    assert_eq!(home.wait_for_pending(1)[0]["kind"], "in-doubt");
    assert_eq!(paths(&server), ["/pay"]);
}

#[test]
fn a_post_that_a_timeout_cuts_short_is_not_sent_again_unasked() {
    let (home, server) = (TestHome::new(), once(|| Response::Stall));
    let run = start(&home, &server, &["crash_retried", "--timeout-ms", "3000"]);
    home.wait_for_pending(1);
    assert!(home.kill_runtime());
    let doubt = home.wait_for_pending(1).remove(0);
    assert_eq!((doubt["kind"].as_str(), paths(&server).len()), (Some("in-doubt"), 1));
    home.plane(&["resolve", id(&doubt), "--again"]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], "paid");
    assert_eq!(paths(&server).len(), 2);
}

#[test]
fn a_fixed_build_carries_on_and_pays_nobody_twice() {
    let (count, bug) = if full() { (5000, 3001) } else { (500, 301) };
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let run = start(&home, &server, &["crash_payments", "--count", &count.to_string(), "--bug", &bug.to_string()]);
    assert_eq!(home.wait_for_status(&run, "failed")["error"]["message"], "a bug");
    assert_eq!(paths(&server).len(), bug - 1);
    assert!(home.kill_runtime());
    assert_eq!(home.plane(&["retry", &run, "--with", &home.write("fixed.wasm", other_build())]).ok().json(), count);
    assert_eq!(paths(&server), Vec::from_iter((1..=count).map(|number| format!("/{number}"))));
    home.plane(&["replay", &run]).ok();
}

#[test]
fn a_retry_sends_a_post_that_was_said_to_have_failed_after_its_run_was_cancelled() {
    let (home, server) = (TestHome::new(), once(|| Response::Stall));
    let run = start(&home, &server, &["crash_post", "--path", "pay"]);
    server.wait_for_requests(1);
    home.plane(&["cancel", &run, "--force"]).ok();
    home.wait_for_status(&run, "cancelled");
    home.plane(&["resolve", id(&home.wait_for_pending(1)[0]), "--fail"]).ok();
    assert_eq!(home.plane(&["retry", &run]).ok().json(), "paid");
    assert_eq!(paths(&server), ["/pay", "/pay"]);
    home.plane(&["replay", &run]).ok();
}
