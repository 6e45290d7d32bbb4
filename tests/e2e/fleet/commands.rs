//! Commands on one machine, for runs that another has.

use std::net::TcpListener;

use serde_json::json;

use super::{Turnstile, id, laptop, machine, wasm, worker};
use crate::support::{
    TestHome, blocks, finish, guest,
    postgres::{Database, PASSWORD, sql},
    stored_under, wait_for, wait_until,
};

#[test]
fn a_wrong_url_or_password_is_named_and_never_printed() {
    let url = Database::shared().create();
    let unused = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (store, cause) in [
        (url.replace(PASSWORD, "SECRET"), "password authentication failed"),
        (format!("{url}-missing"), "does not exist"),
        (format!("postgres://plane:SECRET@{unused}/plane"), "refused"),
        (url.replace(PASSWORD, "SECRET@SECRET"), "`%40`"),
        (url.replace("postgres:", "mysql:"), "does not start with `postgres://`"),
        (format!("{url}?sslmode=require"), "sslmode=disable"),
    ] {
        let home = machine(&store);
        for command in ["worker", "ls"] {
            let output = home.plane(&[command]).exits(1).says(cause);
            let told =
                [output.stderr, output.stdout, String::from_utf8_lossy(&stored_under(&home.path)).into()].concat();
            assert!(!told.contains("SECRET") && !told.contains(PASSWORD), "{told}");
        }
    }
    TestHome::new().plane(&["worker"]).exits(1).says("PLANE_STORE");
    machine(&url).plane(&["worker", "--queue", "a b"]).exits(2).says("cannot name a queue");
    finish(
        machine(&url.replace(&format!(":{PASSWORD}"), ""))
            .command(&["run", wasm(), "crash_collect", "--count", "0", "--foreground"])
            .env("PGPASSWORD", PASSWORD),
    )
    .ok();
}

#[test]
fn a_home_never_mixes_up_its_stores() {
    let mut home = TestHome::new();
    home.run(&[wasm(), "crash_collect", "--count", "0"]);
    home.store = Database::shared().create();
    assert_eq!(home.json(&["ls"]), json!([]));
    home.kill_runtime();
    home.store.clear();
    assert_eq!(home.json(&["ls"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_run_at_work_elsewhere_is_followed_decided_and_cancelled() {
    let (home, bank) = (laptop(), Turnstile::new());
    let (_worker, other) = (worker(&home.store, "w", ""), machine(&home.store));
    let run = bank.detach(&home, "fleet_busy", "");
    let follower = other.spawn(&["follow", &run]);
    bank.server.wait_for_requests(1);
    let item = other.wait_for_pending(1).remove(0);
    other.plane(&["retry", &run]).exits(1).says("has not ended");
    other.plane(&["upgrade", &run, "--with", wasm()]).ok();
    other.plane(&["approve", id(&item)]).ok();
    home.plane(&["approve", id(&item)]).exits(1).says("no longer pending");
    bank.admit(1);
    assert_eq!(follower.finish().ok().json(), json!([0, "paid"]));

    let run = bank.detach(&home, "fleet_post", "--number 1");
    bank.server.wait_for_requests(2);
    other.plane(&["cancel", &run, "--force"]).ok();
    home.wait_for_status(&run, "cancelled");
    other.plane(&["resolve", id(&other.wait_for_pending(1)[0]), "--again"]).ok();
    bank.admit(2);
    assert_eq!(other.plane(&["retry", &run]).ok().json(), "paid");
    assert_eq!(bank.server.requests().len(), 3);
}

#[test]
fn the_record_is_one_from_every_machine() {
    let home = laptop();
    let (_worker, other) = (worker(&home.store, "w", ""), machine(&home.store));
    let start = [wasm(), "crash_collect", "--count", "2", "--key", "once"];
    let run = home.detach(&start);
    assert_eq!(other.detach(&start), run);
    home.wait_for_status(&run, "waiting");
    for (sender, number) in [(&home, "7"), (&other, "8")] {
        sender.plane(&["send", &run, "add", "--number", number]).ok();
    }
    assert_eq!(other.run(&start), json!([7, 8]));
    other.plane(&["replay", &run]).ok();
    assert_eq!(other.plane(&["fork", &run, "--input", r#"{"count": 0}"#]).ok().json(), json!([]));

    // An export adds a seal by the machine that makes it.
    for machine in [&home, &other] {
        machine.plane(&["export", &run, "-o", "run.plane"]).ok();
        machine.plane(&["verify", "run.plane"]).ok();
    }
    assert!(home.json(&["verify", "--reindex"])["signers"].as_array().unwrap().len() >= 2);
    let key = home.json(&["store", "head"])["key"].as_str().unwrap().to_owned();
    assert!(home.plane(&["verify", "--key", &key]).exits(1).stdout.contains("signed by another key"));
    other.plane(&["store", "erase", &run, "--all"]).ok();
    other.plane(&["store", "backup", "copy"]).exits(1).says("pg_dump");
    other.plane(&["purge", &run, "--yes"]).ok();
    assert_eq!(home.json(&["verify"])["purged"], 1);
    sql(&home.store, "UPDATE plane.batches SET bytes = overlay(bytes PLACING 'x' FROM 20)");
    home.plane(&["verify"]).exits(1);
}

#[test]
fn a_schedule_fires_once_across_the_fleet() {
    let home = laptop();
    let _workers = ["a", "b", "c"].map(|name| worker(&home.store, name, ""));
    home.plane(&["schedule", "add", "tick", "* * * * *", wasm(), "crash_collect", "--count", "0"]).ok();
    // As if it had been added two minutes ago.
    let earlier = "UPDATE plane.documents SET body = convert_to(jsonb_set(convert_from(body, 'UTF8')::jsonb, '{handled}',
        to_jsonb(plane.micros() - 120000000))::text, 'UTF8') WHERE kind = 'schedule'; NOTIFY plane, 'document schedule'";
    sql(&home.store, earlier);
    let other = machine(&home.store);
    wait_until("the schedule to move on", || !other.json(&["schedule", "ls"])[0]["last"].is_null());
    other.plane(&["schedule", "rm", "tick"]).ok();
    assert_eq!(home.json(&["schedule", "ls"]), json!([]));
    let runs = wait_for("its run to end", || {
        home.json(&["ls"]).as_array().filter(|runs| runs.iter().all(|run| run["status"] == "done")).cloned()
    });
    // A minute may have ended meanwhile.
    let keys = std::collections::HashSet::<_>::from_iter(runs.iter().map(|run| run["key"].as_str().unwrap()));
    assert!((1..=2).contains(&runs.len()) && keys.len() == runs.len(), "{runs:?}");
}

#[test]
fn packs_and_consent_are_shared() {
    let home = laptop();
    let (_worker, other) = (worker(&home.store, "w", ""), machine(&home.store));
    let asks = "[[grants]]\nnet = \"example.com\"\nreason = \"For the test\"";
    home.write("kit/plane.toml", format!("[plugins]\nkit = {:?}\n{asks}\n", wasm()));
    home.plane(&["pack", "kit", "-o", "kit.plane"]).ok();
    home.plane(&["install", "kit.plane", "--yes"]).ok();
    assert_eq!(other.json(&["grants", "kit"]), home.json(&["grants", "kit"]));
    assert_eq!(other.run(&["kit", "crash_collect", "--count", "0"]), json!([]));
    other.plane(&["uninstall", "kit"]).ok();
    assert_eq!(home.json(&["packs"]), json!([]));
}

#[test]
fn the_manuals_commands_work() {
    let home = laptop();
    let _worker = worker(&home.store, "w", "");
    std::fs::copy(guest("hello"), home.work.join("hello.wasm")).unwrap();
    let lines = blocks("fleet.md", "sh").concat();
    let commands = lines.lines().filter_map(|line| line.split(" #").next()?.trim().strip_prefix("plane "));
    let commands = Vec::from_iter(commands.filter(|line| line.starts_with("run") || *line == "workers"));
    assert!(commands.len() >= 3);
    for line in commands {
        home.plane(&Vec::from_iter(line.split_whitespace())).ok();
    }
}
