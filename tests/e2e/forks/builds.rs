use super::pending;
use crate::{
    recovery::other_build,
    support::{Response, TestHome, TestServer, guest},
};

#[test]
fn a_build_is_tried_on_past_runs_without_the_network() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let (url, host, build) = (server.url(""), server.host(), home.write("new.wasm", other_build()));
    home.plane(&["replay", "--with", &build]).exits(1).says("no run of");
    let pay = |bug| {
        home.detach(&[
            guest("guests"),
            "crash_payments",
            "--server",
            &url,
            "--count",
            "3",
            "--bug",
            bug,
            "--allow-net",
            &host,
        ])
    };
    let (sound, buggy) = (pay("0"), pay("2"));
    home.wait_for_status(&sound, "done");
    home.wait_for_status(&buggy, "failed");
    let sent = server.requests().len();

    home.plane(&["replay", &sound, "--with", &build]).ok();
    let all =
        home.plane(&["replay", "--with", &build]).exits(1).says(&format!("{buggy}, #2 crash_payment")).says("a bug");
    assert_eq!(all.stdout.trim(), "replayed 2 runs: 1 would behave differently");
    assert_eq!(server.requests().len(), sent);
}

#[test]
fn a_waiting_run_is_upgraded_and_keeps_its_approval() {
    let home = TestHome::new();
    let build = home.write("new.wasm", other_build());
    let run = home.detach(&[guest("guests"), "crash_approved", "--name", "a"]);
    let asked = pending(&home, "approval");
    assert!(home.plane(&["upgrade", &run, "--with", &build, "--dry-run"]).ok().stdout.contains("would go on"));
    home.plane(&["upgrade", &run, "--with", guest("hello")]).exits(1).says("is not a build of");
    assert_eq!(home.json(&["upgrade", "--all", "--with", &build])["nodes"][0]["moved"]["now"], 1);
    assert!(home.kill_runtime());
    assert_eq!(pending(&home, "approval"), asked);
    home.plane(&["approve", &asked]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], "a by tester on other");
    home.plane(&["replay", &run]).ok();
    home.plane(&["why", &run]).ok();
    home.plane(&["upgrade", &run, "--with", &build]).exits(1).says("has ended");
}
