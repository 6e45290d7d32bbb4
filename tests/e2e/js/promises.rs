use serde_json::json;

use super::Idioms;
use crate::support::wait_until;

#[test]
fn promise_all_runs_children_in_parallel_across_a_crash() {
    let it = Idioms::new();
    let jobs = json!([{ "value": 1, "waits": true }, { "value": 2, "waits": true }, { "value": 3 }]);
    let run = it.start("promise_all", json!({ "jobs": jobs }), &[]);
    it.home.wait_for_pending(2);
    it.answer("job 2?", "go");
    it.home.kill_runtime();
    it.answer("job 1?", "go");
    assert_eq!(it.result(&run), json!([1, 2, 3]));
    assert_eq!(it.node_count(&run), 4);
}

#[test]
fn timers_joins_and_messages_share_one_loop() {
    let it = Idioms::new();
    assert_eq!(it.run("timer_order", json!({}), &[]), json!(["job", "first", "second"]));
    assert_eq!(it.run("timer_beside_child", json!({}), &[]), json!(["timer", true]));
    assert_eq!(it.run("two_races", json!({}), &[]), json!([1, 2]));
    assert_eq!(it.run("two_at_a_time", json!({}), &[]), json!([[1, 2, 3, 4, 5], 2]));
    assert_eq!(it.run("hand_over", json!({}), &[]), 9);
    assert_eq!(it.run("pass_raw", json!({}), &[]), 4);

    let run = it.start("message_beside_child", json!({}), &[]);
    assert_eq!(it.home.plane(&["send", &run, "ping"]).ok().json(), "pong");
    it.answer("job 7?", "go");
    assert_eq!(it.result(&run), 7);
}

#[test]
fn a_forgotten_await_loses_neither_work_nor_a_failure() {
    let it = Idioms::new();
    let run = it.start("forget_to_await", json!({ "jobs": [{ "value": 1 }, { "value": 2 }] }), &[]);
    it.result(&run);
    assert_eq!(it.node_count(&run), 5);
    let run = it.start("forget_to_await", json!({ "jobs": [{ "value": 1, "fails": true }] }), &[]);
    it.fails(&run, "error", "job 1 failed");
    it.fails(&it.start("never_await", json!({}), &[]), "error", "job 1 failed");
}

#[test]
fn only_a_rejection_that_nothing_handles_fails_the_node() {
    let it = Idioms::new();
    for lingers in [true, false] {
        let start = |name| it.start("loose_end", json!({ "name": name, "lingers": lingers }), &[]);
        it.fails(&start("bug"), "panic", "nothing awaited it: TypeError");
        it.fails(&start("child"), "error", "job 1 failed");
        for name in ["caught", "raced"] {
            assert_eq!(it.result(&start(name)), "fine");
        }
    }
}

#[test]
fn a_receive_that_lost_a_race_takes_no_message() {
    let it = Idioms::new();
    let ping_while_held = |run: &str| {
        it.home.wait_for_pending(1);
        let sender = it.home.spawn(&["send", run, "ping"]);
        wait_until("the message to come", || it.home.plane(&["events", run]).ok().stdout.contains("delivered"));
        it.answer("job 0?", "go");
        sender.finish().ok().stdout.trim().to_owned()
    };
    for how in ["plain", "tagged"] {
        let run = it.start("lose_races", json!({ "how": how }), &[]);
        assert_eq!(ping_while_held(&run), r#""fresh""#);
        assert_eq!(it.home.plane(&["send", &run, "ping"]).ok().json(), "kept");
        it.result(&run);
    }
    assert_eq!(ping_while_held(&it.start("tie", json!({}), &[])), r#""once""#);
}

#[test]
fn a_cancellation_can_be_caught() {
    let it = Idioms::new();
    let run = it.start("clean_up", json!({}), &[]);
    it.home.wait_for_pending(1);
    it.home.plane(&["cancel", &run]).ok();
    it.home.wait_for_status(&run, "cancelled");
    assert!(it.home.plane(&["logs", &run]).ok().stdout.contains("cleaning up after cancelled"));
}

#[test]
fn mistakes_are_named() {
    let it = Idioms::new();
    it.fails(&it.start("stuck", json!({}), &[]), "panic", "nothing can settle");
    let failure = it.fails(&it.start("throw_in_timer", json!({}), &[]), "panic", "SyntaxError");
    assert!(failure["trace"].as_str().unwrap().contains("src/promises.js:"), "{failure}");
    for (name, message) in [
        ("map", "`totals` is a Map"),
        ("nan", "`cents` is NaN"),
        ("child", "it holds a child"),
        ("option", "no option `grant`"),
        ("timeout", "in milliseconds"),
    ] {
        it.fails(&it.start("mistake", json!({ "name": name }), &[]), "invalid", message);
    }
}
