//! Workers that die, freeze and lose their database.

use std::{collections::HashSet, thread::sleep, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use rustix::process::Signal;
use serde_json::Value;

use super::{Turnstile, Worker, id, laptop, machine, senders, wasm, worker};
use crate::support::{
    TestHome, full,
    postgres::{Database, PASSWORD, sql},
    wait_for, wait_until,
};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    DropConnections,
    RestartDatabase,
}

fn is_member(store: &str, name: &str) -> bool {
    sql(store, &format!("SELECT count(*) FROM plane.members WHERE name = '{name}'")) != "0"
}

fn pending(home: &TestHome) -> Vec<Value> {
    home.json(&["pending"]).as_array().unwrap().clone()
}

#[test]
fn no_post_arrives_twice_whatever_befalls_three_workers() {
    const OPTIONS: &str = "--lease 2s --concurrency 4";
    let (runs, rounds) = if full() { (2000, 6) } else { (120, 1) };
    let (database, bank, mut random) = (Database::start(""), Turnstile::new(), StdRng::seed_from_u64(10));
    let store = database.create();
    let (home, mut names) = (machine(&store), (0..).map(|number| format!("w{number}")));
    let mut hire = || names.next().map(|name| (worker(&store, &name, OPTIONS), name)).unwrap();
    let mut workers: [(Worker, String); 3] = [hire(), hire(), hire()];
    let parent = bank.detach(&home, "fleet_spread", &format!("--count {runs}"));

    let mut faults = [Fault::Kill, Fault::Freeze, Fault::DropConnections, Fault::RestartDatabase].repeat(rounds);
    faults.shuffle(&mut random);
    let step = runs / 2 / faults.len();
    for (round, fault) in (1..).zip(faults) {
        // Some requests are under way, and more runs are being claimed and committed.
        bank.admit(step);
        bank.server.wait_for_requests(round * step - random.random_range(0..step / 2));
        let (victim, name) = &mut workers[random.random_range(0..3)];
        match fault {
            Fault::Kill => {
                // More are held than two workers can have sent, so that some run is sure to end in doubt.
                bank.server.wait_for_requests(round * step + 9);
                victim.process.signal(Signal::KILL);
                (*victim, *name) = hire();
            }
            Fault::Freeze => {
                victim.process.signal(Signal::STOP);
                wait_until("the frozen worker to be dismissed", || !is_member(&store, name));
                victim.process.signal(Signal::CONT);
            }
            Fault::DropConnections => {
                sql(&store, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'plane'");
            }
            Fault::RestartDatabase => {
                database.crash();
                database.resume();
            }
        }
    }
    bank.admit(runs);

    let children = "SELECT count(*) FROM plane.runs WHERE child AND (status = 'done' OR pending)";
    wait_until("every run to end or be in doubt", || sql(&store, children) == runs.to_string());
    let doubts = pending(&home);
    assert!(!doubts.is_empty() && doubts.len() < runs / 2, "{} doubts", doubts.len());
    assert!(doubts.iter().all(|item| item["kind"] == "in-doubt" && item.to_string().contains("the worker w")));
    let requests = bank.server.requests();
    assert_eq!(HashSet::<_>::from_iter(requests.iter().map(|it| &it.path)).len(), requests.len());
    assert!(requests.len() >= runs - doubts.len() && senders(&requests).len() >= 3);

    home.plane(&[&["resolve", "--fail"], &Vec::from_iter(doubts.iter().map(id))[..]].concat()).ok();
    assert_eq!(home.wait_for_status(&parent, "done")["result"], runs - doubts.len());
    assert_eq!(bank.server.requests().len(), requests.len());
    assert_eq!(home.json(&["verify"])["runs"], runs + 1);
    assert!(workers.iter().all(|(worker, _)| !worker.process.stderr().contains(PASSWORD)));
}

#[test]
fn a_call_that_outlasts_the_lease_has_one_owner_and_one_request() {
    let (home, bank) = (laptop(), Turnstile::new());
    let workers = ["first", "second"].map(|name| (worker(&home.store, name, "--lease 5s"), name));
    let slow = bank.detach(&home, "fleet_post", "--number 1");
    bank.server.wait_for_requests(1);
    sleep(Duration::from_secs(8));
    bank.admit(1);
    assert_eq!(home.wait_for_status(&slow, "done")["result"], "paid");
    assert_eq!(bank.server.requests().len(), 1);

    // This time the owner cannot renew its lease, and gets its reply only when it has lost the run.
    let run = bank.detach(&home, "fleet_post", "--number 2");
    let sender = senders(&bank.server.wait_for_requests(2)[1..]);
    let (owner, name) = workers.iter().find(|(_, name)| sender.contains(*name)).unwrap();
    owner.process.signal(Signal::STOP);
    let doubt = home.wait_for_pending(1).remove(0);
    assert!(home.plane(&["pending"]).ok().stdout.contains(&format!("the worker {name}")));
    let events = home.plane(&["events", &run, "--json"]).ok().stdout;
    bank.admit(1);
    owner.process.signal(Signal::CONT);
    owner.process.wait_for("the lease was lost");
    assert_eq!(home.plane(&["events", &run, "--json"]).ok().stdout, events);

    home.plane(&["resolve", id(&doubt), "--happened"]).ok();
    home.wait_for_status(&run, "done");
    assert_eq!(bank.server.requests().len(), 2);
}

#[test]
fn no_effect_starts_while_the_database_is_away() {
    let (database, bank) = (Database::start(""), Turnstile::new());
    let home = machine(&database.create());
    let only = worker(&home.store, "only", "--lease 10m");
    let (url, host) = (bank.server.url(""), bank.server.host());
    let input = format!(r#"{{"server": "{url}", "count": 3, "bug": 0}}"#);
    let attached = home.spawn(&["run", wasm(), "crash_payments", "--input", &input, "--allow-net", &host]);
    bank.server.wait_for_requests(1);
    database.crash();
    bank.admit(3);
    only.process.wait_for("the database is away");
    assert_eq!(bank.server.requests().len(), 1);

    database.resume();
    assert_eq!(attached.finish().ok().json(), 3);
    assert_eq!(Vec::from_iter(bank.server.requests().into_iter().map(|it| it.path)), ["/1", "/2", "/3"]);
}

#[test]
fn a_worker_that_is_told_to_stop_leaves_nothing_in_doubt() {
    let (home, bank) = (laptop(), Turnstile::new());
    let leaving = worker(&home.store, "leaving", "--lease 10m --concurrency 2");
    let run = bank.detach(&home, "fleet_spread", "--count 6");
    bank.server.wait_for_requests(2);
    leaving.process.signal(Signal::TERM);
    leaving.process.wait_for("draining");
    bank.admit(6);
    leaving.process.finish().ok();
    assert_eq!(home.json(&["workers"])["workers"], Value::Array(Vec::new()));

    let _next = worker(&home.store, "next", "");
    assert_eq!(wait_for("the run to end", || home.json(&["show", &run])["result"].as_u64()), 6);
    assert_eq!(bank.server.requests().len(), 6);
}
