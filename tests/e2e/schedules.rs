//! `plane schedule`, on cron lines that are due every second.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Output, Response, Running, TestHome, TestServer, blocks, guest, wait_for, wait_until};

const EVERY_SECOND: &str = "* * * * * *";

fn add(home: &TestHome, cron: &str, rest: &[&str]) -> Output {
    home.plane(&[&["schedule", "add", "job", cron, "--tz", "Europe/Berlin", guest("guests")], rest].concat())
}

fn job(home: &TestHome) -> Value {
    home.json(&["schedule", "ls"])[0].take()
}

fn runs(home: &TestHome) -> Vec<Value> {
    home.json(&["ls", "--label", "schedule=job"]).as_array().unwrap().clone()
}

#[test]
fn a_plain_command_reads_an_empty_input() {
    let (home, echo) = (TestHome::new(), std::path::Path::new(guest("commands")).with_file_name("echo.wasm"));
    home.plane(&["schedule", "add", "job", EVERY_SECOND, "--tz", "UTC", echo.to_str().unwrap()]).ok();
    let ended = wait_for("a run to end", || runs(&home).into_iter().find(|run| !run["ended"].is_null()));
    assert_eq!(ended["status"], "done");
}

#[test]
fn a_schedule_survives_crashes_without_a_double_start() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("ok")));
    home.write("key", "first-key");
    let (url, secret) = (server.url("/"), format!("KEY=file:key@{}", server.host()));
    let flags = ["--method", "POST", "--url", &url, "--header", "x-api-key: $KEY", "--allow-net", &url];
    add(&home, EVERY_SECOND, &[&["net_send", "--secret", &secret, "--overlap", "allow"], &flags[..]].concat()).ok();
    for count in 1..=3 {
        server.wait_for_requests(count);
        home.kill_runtime();
        home.plane(&["runtime", "start"]).ok();
    }
    home.write("key", "second-key");
    wait_until("the new key", || server.requests().iter().any(|it| it.header("x-api-key") == Some("second-key")));
    home.plane(&["schedule", "rm", "job"]).ok();
    home.kill_runtime();
    assert_eq!(home.json(&["schedule", "ls"]), json!([]));

    let runs = runs(&home);
    assert_eq!(BTreeSet::from_iter(runs.iter().map(|run| run["key"].as_str().unwrap())).len(), runs.len());
    assert!((4..=runs.len()).contains(&server.requests().len()));
}

#[test]
fn a_time_is_skipped_while_an_earlier_run_waits() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("ok")));
    add(&home, EVERY_SECOND, &["net_get", "--url", &server.url("/"), "--ask-net", &server.host()]).ok();
    let approval = home.wait_for_pending(1).remove(0);
    wait_until("a skip", || job(&home)["last"] == json!({ "outcome": "overlapped", "run": approval["run"] }));
    assert_eq!(runs(&home).len(), 1);
    home.plane(&["approve", approval["id"].as_str().unwrap()]).ok();
    wait_until("the next run", || runs(&home).len() == 2);

    home.plane(&["schedule", "pause", "job"]).ok();
    home.kill_runtime();
    assert_eq!((&job(&home)["paused"], &job(&home)["next"]), (&json!(true), &Value::Null));
    assert!(home.json(&["schedule", "resume", "job"])["next"].is_string());
}

#[test]
fn a_fork_that_waits_holds_up_no_schedule() {
    let home = TestHome::new();
    add(&home, EVERY_SECOND, &["interview"]).ok();
    let first = home.wait_for_pending(1).remove(0)["run"].take();
    home.plane(&["fork", first.as_str().unwrap(), "--no-wait"]).exits(3);
    home.plane(&["cancel", first.as_str().unwrap()]).ok();
    wait_until("the next run", || runs(&home).len() == 3);
}

#[test]
fn a_restored_schedule_does_not_repeat_a_time_that_came_after_the_backup() {
    let (home, restored) = (TestHome::new(), TestHome::new());
    home.plane(&["inspect", guest("guests")]).ok();
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let due = now() + 5;
    add(&home, &format!("{} {} * * * *", due % 60, due / 60 % 60), &["net_variables"]).ok();
    let backup = home.work.join("backup").display().to_string();
    home.plane(&["store", "backup", &backup]).ok();
    if now() >= due {
        return eprintln!("skipped, as the machine was too slow to make the backup in time");
    }
    wait_until("the run", || runs(&home).len() == 1);
    restored.plane(&["store", "restore", &backup]).ok();
    wait_until("the schedule to be looked at", || job(&restored)["next"] == job(&home)["next"]);
    assert_eq!(runs(&restored), Vec::<Value>::new());
}

#[test]
fn a_start_that_fails_is_shown_and_tried_again() {
    let home = TestHome::new();
    add(&home, EVERY_SECOND, &["net_variables"]).ok();
    home.configure("[limts]");
    let trouble = wait_for("trouble", || job(&home)["trouble"]["message"].as_str().map(String::from));
    assert!(trouble.contains("config.toml:1"), "{trouble}");
    let before = runs(&home).len();
    home.configure("");
    wait_until("a run", || runs(&home).len() > before && job(&home)["trouble"].is_null());
}

#[test]
fn a_schedule_keeps_the_runtime_from_going_idle() {
    let home = TestHome::new();
    let is_idle = || home.json(&["runtime", "status"])["idle"] == true;
    add(&home, "@yearly", &["net_variables"]).ok();
    assert!(!is_idle());
    home.plane(&["schedule", "pause", "job"]).ok();
    wait_until("an idle runtime", is_idle);
}

#[test]
fn a_mistake_is_refused_when_the_schedule_is_added() {
    let home = TestHome::new();
    add(&home, "30 2 * * mnday", &["net_variables"]).exits(2).says("day of the week").says("`mon`");
    add(&home, "0 0 30 2 *", &["net_variables"]).exits(2).says("never due");
    add(&home, "@daily", &["net_get"]).exits(2).says("--url");
    let mut command = home.command(&["schedule", "add", "job", "@daily", guest("guests"), "net_variables"]);
    command.args(["--tz", "UTC", "--secret", "KEY@api.test"]).env("KEY", "hunter2");
    Running::start(&mut command).finish().exits(2).says("KEY=file:PATH@api.test");
    add(&home, "@daily", &["net_variables", "--secret", "KEY=file:absent@api.test"]).exits(2).says("absent");
    assert_eq!(home.json(&["schedule", "ls"]), json!([]));

    add(&home, "@daily", &["net_variables"]).ok();
    add(&home, "@hourly", &["net_variables"]).exits(1).says("--replace");
    add(&home, "@hourly", &["net_variables", "--replace"]).ok();
    assert_eq!(job(&home)["timetable"]["cron"], "@hourly");
    home.plane(&["schedule", "rm", "jbo"]).exits(1).says("`job`");
}

#[test]
fn the_manuals_commands_work() {
    let home = TestHome::new();
    home.write("hello.wasm", std::fs::read(guest("hello")).unwrap());
    let script = &blocks("schedules.md", "sh")[0];
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-ec", script]).current_dir(&home.work).env("PLANE_HOME", &home.path);
    let output = Running::start(shell.env("PATH", home.program.parent().unwrap())).finish().ok();
    assert!(output.stdout.contains("removed nightly"), "{output:?}");
}

#[test]
fn a_label_that_no_run_may_have_is_refused_at_once() {
    let (home, label) = (TestHome::new(), format!("a={}", "x".repeat(1100)));
    let add = ["schedule", "add", "l", "@daily", "--tz", "UTC", guest("guests"), "pass_on", "--item", "1"];
    home.plane(&[&add[..], &["--label", &label]].concat()).says("1024 bytes");
    assert_eq!(home.json(&["schedule", "ls"]), json!([]));
}
