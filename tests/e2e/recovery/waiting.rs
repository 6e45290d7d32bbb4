use serde_json::json;

use super::{id, other_build};
use crate::support::{TestHome, guest, wait_until};

#[test]
fn a_waiting_run_keeps_its_build_when_the_file_changes_or_goes() {
    let home = TestHome::new();
    let wasm = home.write("plugin.wasm", std::fs::read(guest("guests")).unwrap());
    let first = home.detach(&[&wasm, "crash_approved", "--name", "a"]);
    home.write("plugin.wasm", other_build());
    let second = home.detach(&[&wasm, "crash_approved", "--name", "b"]);
    home.wait_for_pending(2);
    assert!(home.kill_runtime());
    std::fs::remove_file(wasm).unwrap();
    for item in home.wait_for_pending(2) {
        home.plane(&["approve", id(&item)]).ok();
    }
    assert_eq!(home.wait_for_status(&first, "done")["result"], "a by tester on first");
    assert_eq!(home.wait_for_status(&second, "done")["result"], "b by tester on other");
}

#[test]
fn approvals_answered_in_reverse_across_crashes_reach_their_own_nodes() {
    let home = TestHome::new();
    let run = home.detach(&[guest("guests"), "crash_approvals"]);
    let mut asked = home.wait_for_pending(3);
    asked.sort_by_key(|item| item["node"].as_u64());
    for (item, person) in asked.iter().rev().zip(["z", "y", "x"]) {
        assert!(home.kill_runtime());
        assert!(home.command(&["approve", id(item)]).env("PLANE_USER", person).output().unwrap().status.success());
        home.plane(&["approve", id(item)]).exits(1).says("no longer pending");
    }
    let results = json!(["a by x on first", "b by y on first", "c by z on first"]);
    assert_eq!(home.wait_for_status(&run, "done")["result"], results);
    let events = home.plane(&["events", &run, "--json"]).ok().json_lines();
    assert_eq!(events.iter().filter(|event| event["kind"] == "asked").count(), 3);
}

#[test]
fn a_command_is_received_once_or_refused_to_its_sender() {
    const WANTED: usize = 12;
    let home = TestHome::new();
    let run = home.detach(&[guest("guests"), "crash_collect", "--count", &WANTED.to_string()]);
    let mut acknowledged = Vec::new();
    for wave in [0..5, 5..10, 10..20] {
        let senders = Vec::from_iter(wave.map(|n| (n, home.spawn(&["send", &run, "add", "--number", &n.to_string()]))));
        acknowledged
            .extend(senders.into_iter().filter_map(|(n, sender)| (sender.finish().code == Some(0)).then_some(n)));
        assert!(home.kill_runtime());
    }
    let mut received: Vec<u32> = serde_json::from_value(home.wait_for_status(&run, "done")["result"].take()).unwrap();
    received.sort_unstable();
    assert_eq!((acknowledged.len(), &acknowledged), (WANTED, &received));
}

#[test]
fn a_cancel_while_children_are_being_started_leaves_no_survivor_of_a_crash() {
    let home = TestHome::new();
    let run = home.detach(&[guest("guests"), "crash_spawner"]);
    wait_until("some children", || home.json(&["show", &run])["nodes"].as_array().unwrap().len() > 10);
    let cancel = home.spawn(&["cancel", &run]);
    wait_until("the cancel", || home.plane(&["events", &run, "--json"]).ok().stdout.contains("\"cancelling\""));
    assert!(home.kill_runtime());
    drop(cancel);
    let shown = home.wait_for_status(&run, "cancelled");
    assert!(shown["nodes"].as_array().unwrap().iter().all(|node| node["status"] == "cancelled"), "{shown:#}");
    let runs = home.json(&["ls", "--all"]);
    assert!(runs.as_array().unwrap().len() > 1);
    assert!(runs.as_array().unwrap().iter().all(|run| run["status"] == "cancelled"), "{runs:#}");
}
