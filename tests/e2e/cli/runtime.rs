//! The runtime's process: starting, stopping, dying and being replaced.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::PermissionsExt,
    process::Command,
    sync::{Mutex, mpsc},
    time::{Duration, SystemTime},
};

use plane_engine::Until;
use plane_graph::Json;
use plane_server::{
    Client, Home, Launch,
    api::{Start, StartAndAwait},
};
use rustix::process::Signal;
use serde_json::json;

use super::{home, plane, text};
use crate::support::{Response, Running, TestHome, TestServer, guest, wait_until};

/// A server whose reply to `path` waits for the sender.
fn holding(path: &'static str) -> (TestServer, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let server = TestServer::start(move |request| {
        if request.path == path {
            let _ = released.lock().unwrap().recv();
        }
        Response::ok("paid")
    });
    (server, release)
}

fn ticks(stderr: &str) -> Vec<u32> {
    stderr.lines().filter_map(|line| line.strip_prefix("#0 tick: tick ")?.parse().ok()).collect()
}

#[test]
fn it_starts_on_demand_and_stops_when_told() {
    let home = TestHome::named(&"a-home-with-a-very-long-name/".repeat(6));
    assert_eq!(plane(&home, "runtime status").exits(1).stdout, "not running\n");
    assert_eq!(home.json(&["runtime", "stop"])["stopped"], false);
    let pid = home.json(&["runtime", "start"])["pid"].clone();
    assert_eq!(home.json(&["runtime", "start"])["pid"], pid);
    assert_eq!(fs::metadata(&home.path).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(home.json(&["runtime", "stop"])["stopped"], true);
    assert_eq!(home.runtime_pid(), None);
}

#[test]
fn it_exits_when_idle_but_not_before_its_timers() {
    let home = TestHome::new();
    let detach = |linger: &str, node: &[&str]| {
        let mut command = home.command(&[&["run", "-d", guest("guests")], node].concat());
        Running::start(command.env("PLANE_LINGER", linger)).finish()
    };
    // Asking the runtime would give it something to do.
    let has_left = || fs::File::open(home.path.join("runtime.lock")).unwrap().try_lock().is_ok();
    detach("soon", &["interview"]).exits(1).says("PLANE_LINGER");
    detach("1s", &["interview"]).ok();
    wait_until("the runtime to leave a run that waits for a person", has_left);

    detach("1s", &["doze", "--seconds", "3"]).ok();
    wait_until("the runtime to leave", has_left);
    let left = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
    let ended = home.wait_for_status("last", "done")["ended"].take();
    assert!(ended.as_str().unwrap() <= plane_graph::Time::default().after(left).to_string().as_str(), "{ended}");
    home.wait_for_pending(1);
}

#[test]
#[cfg(target_os = "linux")]
fn it_raises_its_descriptor_limit_and_keeps_none_of_the_shells_variables() {
    let home = TestHome::new();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "ulimit -Sn 64 && exec \"$0\" runtime start"]).arg(&home.program);
    Running::start(shell.env("PLANE_HOME", &home.path).env("API_TOKEN", "open-sesame")).finish().ok();
    let read = |name| fs::read_to_string(format!("/proc/{}/{name}", home.runtime_pid().unwrap())).unwrap();
    let limits = read("limits");
    let files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let [soft, hard, _] = files.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{files}") };
    assert!(soft == hard && soft != "64", "{files}");
    assert!(!read("environ").contains("open-sesame"));
}

#[test]
fn twenty_commands_start_at_once_on_a_fresh_home_while_another_follows() {
    let (home, (server, release)) = (home(), holding("/25"));
    let (url, host, hello) = (server.url(""), server.host(), guest("hello"));
    let follower = home.spawn(&["run", "nodes.wasm", "tick", "--count", "50", "--url", &url, "--allow-net", &host]);
    let start = |number: usize| match number % 4 {
        0 => home.spawn(&["runtime", "start", "--json"]),
        _ => home.spawn(&["run", hello, "--name", &number.to_string()]),
    };
    let mut pids = HashSet::new();
    for (number, command) in (0..20).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        match command.finish().ok().json() {
            status if number % 4 == 0 => drop(pids.insert(status["pid"].as_i64())),
            greeting => assert_eq!(greeting, format!("Hello, {number}!")),
        }
    }
    drop(release);
    assert_eq!(ticks(&follower.finish().ok().stderr), Vec::from_iter(1..=50));
    assert_eq!(pids, HashSet::from([home.runtime_pid().map(i64::from)]));
    assert_eq!(home.json(&["ls"]).as_array().unwrap().len(), 16);
    assert_eq!(fs::read_to_string(home.path.join("runtime.log")).unwrap(), "");
}

#[test]
fn a_follower_outlives_a_crash_and_misses_nothing() {
    let (home, (server, release)) = (home(), holding("/3"));
    let (url, host) = (server.url(""), server.host());
    let follower = home.spawn(&["run", "nodes.wasm", "tick", "--count", "6", "--url", &url, "--allow-net", &host]);
    server.wait_for_requests(3);
    assert!(home.kill_runtime());
    drop(release);
    assert_eq!(ticks(&follower.finish().ok().stderr), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn any_command_after_a_crash_resumes_every_run() {
    let (home, (server, release)) = (home(), holding("/1"));
    for _ in 0..3 {
        home.detach(&["nodes.wasm", "tick", "--count", "2", "--url", &server.url(""), "--allow-net", &server.host()]);
    }
    server.wait_for_requests(3);
    assert!(home.kill_runtime());
    drop(release);
    plane(&home, "pending").ok();
    wait_until("all to go on", || server.requests().iter().filter(|request| request.path == "/2").count() == 3);
}

#[test]
fn a_newer_command_replaces_the_runtime_without_leaving_a_doubt() {
    let (home, (server, release)) = (home(), holding("/"));
    let newer = home.program.with_file_name("newer");
    // Another process copies it: a descriptor open for writing here could leak into a test's child, and bar running it.
    assert!(Command::new("cp").args([&home.program, &newer]).status().unwrap().success());
    fs::File::open(&newer).unwrap().set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    let follower =
        home.spawn(&["run", "nodes.wasm", "post_once", "--url", &server.url("/"), "--allow-net", &server.host()]);
    server.wait_for_requests(1);
    let old = home.runtime_pid();
    let replacing =
        Running::start(Command::new(&newer).args(["runtime", "start", "--json"]).env("PLANE_HOME", &home.path));
    wait_until("the old runtime to stop listening", || home.runtime_pid() != old);
    drop(release);
    let new = replacing.finish().ok().json()["pid"].clone();
    assert_eq!(follower.finish().ok().json(), "paid");
    assert_eq!(server.requests().len(), 1);
    assert_eq!(home.json(&["runtime", "start"])["pid"], new);
    assert_ne!(json!(old), new);
}

#[test]
fn stopping_lets_followers_go_and_loses_no_run() {
    let home = home();
    let follower = home.spawn(&["run", "nodes.wasm", "seek_approvals", "--action", "pay"]);
    follower.wait_for("plane approve");
    plane(&home, "runtime stop").ok();
    follower.finish().exits(1).says("plane follow");
    assert_eq!(home.runtime_pid(), None);
    plane(&home, "approve --all").ok();
    assert_eq!(plane(&home, "follow last").ok().json(), json!(["tester"]));
}

#[test]
fn a_foreground_run_serves_others_and_leaves_no_process() {
    let home = home();
    let run = || home.spawn(&["run", "--foreground", "nodes.wasm", "seek_approvals", "--action", "pay", "--key", "k"]);
    let first = run();
    first.wait_for("plane approve");
    first.signal(Signal::TERM);
    first.finish().exits(143).says("when a runtime next starts");
    let second = run();
    second.wait_for("plane approve");
    assert_eq!(home.runtime_pid(), Some(second.pid()));
    plane(&home, "approve --all").ok();
    assert_eq!(second.finish().ok().json(), json!(["tester"]));
    assert_eq!(home.runtime_pid(), None);
}

#[test]
fn a_service_takes_over_and_stops_on_a_signal() {
    let home = TestHome::new();
    plane(&home, "runtime start").ok();
    let service = home.spawn(&["runtime", "start", "--foreground"]);
    service.wait_for("as a service");
    assert_eq!(home.runtime_pid(), Some(service.pid()));
    plane(&home, "runtime start --foreground").exits(1).says("another runtime");
    service.signal(Signal::TERM);
    service.finish().ok();
}

#[tokio::test]
async fn a_program_starts_and_awaits_many_runs_at_once() {
    let home = TestHome::new();
    let client = Client::new(Home::open(&home.path).unwrap(), home.program.clone(), Launch::Background);
    let pin = client.add_plugin(guest("hello").as_ref()).await.unwrap().pin;
    let mut runs = tokio::task::JoinSet::new();
    for number in 0..64 {
        let (client, start) =
            (client.clone(), Start::new(vec![pin.clone()], "hello", json!({ "name": format!("{number}") }).into()));
        runs.spawn(async move {
            let (started, outcome) = client.call(&StartAndAwait { start, until: Until::Ended }).await.unwrap();
            assert_eq!(outcome.result, Some(Ok(Json(format!("\"Hello, {number}!\"")))));
            started.run
        });
    }
    let first = runs.join_all().await[0];
    assert_eq!(text(&home.json(&["show", &first.to_string()])["status"]), "done");
}

#[test]
#[cfg(target_os = "linux")]
fn it_compiles_after_its_binary_has_been_removed() {
    let mut home = TestHome::new();
    fs::remove_file(home.path.join("cache")).unwrap();
    home.plane(&["runtime", "start"]).ok();
    let (pid, other) = (home.runtime_pid(), home.program.with_extension("other"));
    fs::hard_link(&home.program, &other).unwrap();
    fs::remove_file(std::mem::replace(&mut home.program, other)).unwrap();
    home.plane(&["run", &crate::sandbox::command("echo")]).ok();
    assert_eq!(home.runtime_pid(), pid);
}
