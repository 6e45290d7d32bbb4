//! Forks, comparisons, trials of a build and upgrades. The engine's own tests simulate more cases.

mod builds;
mod comparing;
mod files;

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::{Response, Running, TestHome, TestServer, blocks, guest, repository};

const DATA: &str = "examples/revenue/data";

fn with_revenue_data() -> TestHome {
    let home = TestHome::new();
    for file in ["orders.csv", "customers.csv"] {
        home.write(&format!("{DATA}/{file}"), fs::read(repository().join(DATA).join(file)).unwrap());
    }
    home
}

fn last(home: &TestHome) -> String {
    home.json(&["show", "last"])["id"].as_str().unwrap().into()
}

/// The id of the one pending item, which is of this kind.
fn pending(home: &TestHome, kind: &str) -> String {
    let items = home.wait_for_pending(1);
    assert_eq!((items.len(), &items[0]["kind"]), (1, &json!(kind)), "{items:?}");
    items[0]["id"].as_str().unwrap().into()
}

fn events(home: &TestHome, run: &str) -> String {
    home.plane(&["events", run, "--json"]).ok().stdout
}

#[test]
fn the_revenue_run_is_exported_replayed_elsewhere_forked_and_compared() {
    let (home, elsewhere) = (with_revenue_data(), TestHome::new());
    let by_customer = home.run(&[guest("revenue"), "--by", "customer_id", "--allow-read", DATA]);
    let by_region = home.run(&[guest("revenue"), "--allow-read", DATA]);
    let export = elsewhere.work.join("run.plane");
    home.plane(&["export", "last", "-o", export.to_str().unwrap()]).ok();
    drop(home);

    assert_eq!(elsewhere.plane(&["replay", "run.plane"]).ok().json(), by_region);
    assert_eq!(elsewhere.plane(&["fork", "run.plane", "--by", "customer_id"]).ok().json(), by_customer);
    assert_eq!(elsewhere.json(&["show", "last"])["grants"], json!([]));
    let compared = elsewhere.json(&["diff", "run.plane", "last"]);
    assert_eq!((&compared["same"], &compared["alike"]), (&json!(false), &json!(1)));
    assert_eq!(
        (&compared["differences"][0]["what"], &compared["differences"][0]["name"]),
        (&json!("input"), &json!("revenue"))
    );
    assert_eq!([0, 1].map(|side| compared["runs"][side]["failed_nodes"].clone()), [1, 0]);
    let text = elsewhere.plane(&["diff", "run.plane", "last", "--exit-code"]).exits(1).stdout;
    assert!(text.contains("customer_id") && text.contains("repair_sql: only in A"), "{text}");

    let midway = ["fork", "run.plane", "--at", "draft_sql", "--by", "customer_id"];
    assert_eq!(elsewhere.plane(&midway).ok().json(), by_customer);
    assert_eq!(elsewhere.json(&["diff", "run.plane", "last"])["differences"][0]["name"], "draft_sql");
    assert_eq!(elsewhere.plane(&["fork", "run.plane"]).ok().json(), by_region);
    elsewhere.plane(&["diff", "run.plane", "last", "--exit-code"]).ok();
    elsewhere.plane(&["replay", "last"]).ok();
    elsewhere.plane(&["verify"]).ok();
}

#[test]
fn a_fork_asks_again_and_leaves_the_original_untouched() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let (url, host) = (server.url(""), server.host());
    let payment = ["crash_payments", "--server", &url, "--count", "1", "--bug", "0", "--ask-net", &host];
    for (node, result) in
        [(&["crash_approved", "--name", "a"][..], json!("a by tester on first")), (&payment, json!(1))]
    {
        let run = home.detach(&[&[guest("guests")], node].concat());
        let first = pending(&home, "approval");
        home.plane(&["approve", &first]).ok();
        home.wait_for_status(&run, "done");
        let before = events(&home, &run);

        home.plane(&["fork", &run, "--no-wait"]).exits(3);
        assert!(home.kill_runtime());
        let (again, fork) = (pending(&home, "approval"), last(&home));
        assert!(again.starts_with(&fork) && again != first);
        home.plane(&["approve", &again]).ok();
        let shown = home.wait_for_status(&fork, "done");
        assert_eq!((&shown["result"], &shown["fork_of"]), (&result, &json!(run)));
        assert_eq!(events(&home, &run), before);
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_new_write_waits_for_a_stand_in_or_to_be_let_through() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let (url, host) = (server.url(""), server.host());
    home.run(&[guest("guests"), "crash_post", "--server", &url, "--path", "a", "--allow-net", &host]);
    let run = last(&home);
    for (decision, result, sent) in [(&["answer", "pretend"][..], "pretend", 1), (&["approve"], "paid", 2)] {
        let fork = home.plane(&["fork", &run, "--path", "b", "-d"]).ok().stdout;
        let proposal = pending(&home, "proposal");
        home.plane(&["approve", "--all"]).ok().says("nothing of that kind");
        home.plane(&[&decision[..1], &[&*proposal], &decision[1..]].concat()).ok();
        assert_eq!(home.wait_for_status(fork.trim(), "done")["result"], result);
        assert_eq!(server.requests().len(), sent);
    }
    home.plane(&["fork", &run, "--path", "b", "--allow-read", "."]).exits(1).says("--allow-net");
    assert_eq!(home.json(&["ls", "--label", &format!("fork-of={run}")]).as_array().unwrap().len(), 3);
}

#[test]
fn a_fork_takes_another_configuration_and_refuses_bad_input() {
    let home = TestHome::new();
    let original: Value = home.run(&[guest("guests"), "settings"]);
    let run = last(&home);
    let forked = home.plane(&["fork", &run, "--config", "mail.port=2525"]).ok().json();
    assert_eq!((&forked["mail"]["port"], &forked["greeting"]), (&json!(2525), &original["greeting"]));
    assert_eq!(home.json(&["diff", &run, "last"])["differences"][0]["what"], "reply");

    home.plane(&["fork", &run, "--config", "mail.port"]).exits(2).says("is not a setting");
    home.plane(&["fork", &run, "--at", "9"]).exits(1).says("has no node `9`");
    home.plane(&["fork", &run, "--colour", "red"]).exits(2).says("no flag `--colour`");
    home.plane(&["fork", &run, "--with", guest("hello")]).exits(1).says("no node `settings`");
    assert_eq!(home.json(&["ls"]).as_array().unwrap().len(), 2);
}

#[test]
fn the_manuals_commands_work() {
    let home = with_revenue_data();
    home.write("revenue.wasm", fs::read(guest("revenue")).unwrap());
    let script = &blocks("forks.md", "sh")[0];
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", script]).current_dir(&home.work).env("PLANE_HOME", &home.path);
    let output = Running::start(shell.env("PATH", home.program.parent().unwrap())).finish().ok();
    assert!(output.stdout.contains("first difference") && output.stdout.contains("0 would behave"), "{output:?}");
}
