//! `plane store move`, and restoring a dump.

use std::time::Duration;

use serde_json::{Value, json};

use super::{id, machine, wasm, worker};
use crate::support::{
    Response, TestHome, TestServer, guest,
    postgres::{Database, dump_and_restore, sql},
    wait_for,
};

fn ids(home: &TestHome) -> Vec<Value> {
    home.json(&["ls"]).as_array().unwrap().iter().map(|run| run["id"].clone()).collect()
}

#[test]
fn moved_runs_verify_and_carry_on() {
    let (mut home, store) = (TestHome::new(), Database::shared().create());
    home.write("data/note", "mine");
    home.run(&[wasm(), "crash_collect", "--count", "0"]);
    let large = home.detach(&[wasm(), "fleet_patient", "--millis", "1", "--kilobytes", "100"]);
    let local = home.detach(&[wasm(), "fleet_read", "--path", "data/note", "--allow-read", "data"]);
    let asleep = home.detach(&[wasm(), "crash_sleeper"]);
    home.wait_for_status(&asleep, "waiting");
    let items = home.wait_for_pending(2);
    home.plane(&["schedule", "add", "yearly", "0 0 1 1 *", wasm(), "crash_sleeper"]).ok();
    let (listed, events) = (ids(&home), home.plane(&["events", &large, "--json"]).ok().stdout);

    // The first try fails part of the way, and must have started nothing.
    let other = machine(&store);
    other.plane(&["ls"]).ok();
    sql(&store, "ALTER TABLE plane.chunks ADD CONSTRAINT full_disk CHECK (false)");
    home.plane(&["store", "move", &store]).exits(1).says("carries on");
    assert_eq!(sql(&store, "SELECT count(*) FROM plane.runs WHERE queue NOT LIKE 'moving %'"), "0");
    sql(&store, "ALTER TABLE plane.chunks DROP CONSTRAINT full_disk");
    assert_eq!(home.json(&["store", "move", &store])["runs"], 4);
    assert_eq!(ids(&home), [(); 0].map(|()| Value::Null));
    home.kill_runtime();

    assert_eq!(ids(&other), listed);
    assert_eq!(other.plane(&["events", &large, "--json"]).ok().stdout, events);
    assert_eq!(other.json(&["verify"])["runs"], 4);
    assert_eq!(other.json(&["schedule", "ls"])[0]["name"], "yearly");
    assert_eq!(
        other.json(&["workers"])["queues"],
        json!([{ "name": "default", "ready": 0, "sleeping": 1, "workers": 0 }])
    );
    let _worker = worker(&store, "w", "");
    other.plane(&["approve", id(&items[0]), id(&items[1])]).ok();
    assert_eq!(other.wait_for_status(&large, "done")["result"], 102_400);
    home.store = store;
    assert_eq!(home.wait_for_status(&local, "done")["result"], "mine");
    other.plane(&["verify"]).ok();
}

#[test]
fn nothing_moves_if_a_key_is_taken_or_a_log_was_changed() {
    let (home, other) = (TestHome::new(), super::laptop());
    for machine in [&home, &other] {
        machine.run(&[wasm(), "crash_collect", "--count", "0", "--key", "same"]);
    }
    home.plane(&["store", "move", &other.store]).exits(1).says("the same key");
    let store = rusqlite::Connection::open(home.path.join("plane.db")).unwrap();
    store.execute("UPDATE batches SET hash = zeroblob(32)", []).unwrap();
    drop(store);
    home.plane(&["store", "move", &other.store]).exits(1).says("only what verifies");
    assert_eq!(ids(&home).len(), 1);
}

#[test]
fn a_move_waits_a_little_for_the_file_to_be_closed() {
    let (home, store) = (TestHome::new(), Database::shared().create());
    home.run(&[wasm(), "crash_collect", "--count", "0"]);
    let reader = rusqlite::Connection::open(home.path.join("plane.db")).unwrap();
    reader.query_one("SELECT count(*) FROM logs", [], |_| Ok(())).unwrap();
    home.plane(&["store", "move", &store]).exits(1).says("the home's store is in use");
    assert_eq!(ids(&home).len(), 1);

    let runtime = home.runtime_pid();
    let moving = home.spawn(&["store", "move", &store, "--json"]);
    wait_for("the runtime to stop", || (home.runtime_pid() != runtime).then_some(()));
    std::thread::sleep(Duration::from_millis(500));
    drop(reader);
    assert_eq!(moving.finish().ok().json()["runs"], 1);
}

#[test]
fn a_run_that_is_restored_from_a_dump_repeats_no_write_unasked() {
    let (home, server) = (super::laptop(), TestServer::start(|_| Response::ok("paid")));
    let (url, host) = (server.url("/pay"), server.host());
    let _worker = worker(&home.store, "before", "");
    let run = home.detach(&[guest("shop"), "charge", "--url", &url, "--customer", "Ann", "--ask-net", &host]);
    let approval = home.wait_for_pending(1).remove(0);
    let copy = machine(&Database::shared().create());
    dump_and_restore(&home.store, &copy.store);
    home.plane(&["approve", id(&approval)]).ok();
    home.wait_for_status(&run, "done");

    let _worker = worker(&copy.store, "after", "");
    copy.plane(&["approve", id(&approval)]).ok();
    let doubt = copy.wait_for_pending(1).remove(0);
    assert_eq!((&doubt["kind"], server.requests().len()), (&json!("in-doubt"), 1));
    copy.plane(&["resolve", id(&doubt), "--happened"]).ok();
    copy.wait_for_status(&run, "done");
    copy.plane(&["verify"]).ok();
    assert_eq!(server.requests().len(), 1);
}
