//! Calls, joins and the options of a step.

use serde_json::json;

use super::Subject;
use crate::support::wait_until;

pub fn causes_follow_the_code(it: &Subject) {
    assert_eq!(it.run(&["chain", "--n", "3"]), 6);
    assert_eq!(it.column("last", "causes"), json!([[], [0], [1], [2]]));
    it.replays("last");
    assert_eq!(it.run(&["name_a_cause"]), 6);
    assert_eq!(it.column("last", "causes")[3], json!([1]));

    // The second item passes both stages while the first is still in its first.
    let run = it.start("pipeline", json!({ "jobs": [{ "value": 1, "waits": true }, { "value": 2 }] }));
    wait_until("the second item to end", || it.column(&run, "status")[3] == "done");
    it.answer("job 1?", "go");
    assert_eq!(it.result(&run), json!([2, 4]));
    assert_eq!(it.column(&run, "label"), json!([null, "1", "2", "2", "1"]));
    let causes = it.column(&run, "causes");
    assert_eq!((&causes[3], &causes[4]), (&json!([2]), &json!([1])));
    it.replays(&run);
}

pub fn joins_give_every_outcome(it: &Subject) {
    let jobs = json!({ "jobs": [{ "value": 1, "waits": true }, { "value": 2 }] });
    let run = it.start("join_all", jobs);
    wait_until("the second job to end", || it.column(&run, "status")[2] == "done");
    it.answer("job 1?", "go");
    assert_eq!(it.result(&run), json!([1, 2]));
    assert_eq!(it.run_on("join_all", json!({ "jobs": [] })), json!([]));

    let jobs = json!({ "jobs": [{ "value": 3, "waits": true }, { "value": 4, "fails": true }] });
    assert_eq!(it.failure(&["join_all", "--input", &jobs.to_string()])["message"], "job 4 failed");
    assert_eq!(it.column("last", "status"), json!(["failed", "cancelled", "failed"]));

    for (node, outcomes) in
        [("join_settled", json!([3, "job 4 failed"])), ("join_as_finished", json!(["job 4 failed", 3]))]
    {
        let run = it.start(node, jobs.clone());
        wait_until("the second job to fail", || it.column(&run, "status")[2] == "failed");
        it.answer("job 3?", "go");
        assert_eq!(it.result(&run), outcomes);
        it.replays(&run);
    }
}

pub fn a_race_outlives_a_loser_and_a_lost_quorum_fails_at_once(it: &Subject) {
    let jobs = json!([{ "value": 1, "fails": true }, { "value": 2, "waits": true }, { "value": 3, "waits": true }]);
    let run = it.start("join_race", json!({ "jobs": jobs }));
    wait_until("the loser to fail", || it.column(&run, "status")[1] == "failed");
    it.answer("job 3?", "go");
    assert_eq!(it.result(&run), 3);
    assert_eq!(it.column(&run, "status"), json!(["done", "failed", "cancelled", "done"]));

    // Nobody ever answers these jobs.
    let unreachable = json!({ "need": 3, "jobs": jobs }).to_string();
    assert_eq!(it.failure(&["join_quorum", "--input", &unreachable])["message"], "job 1 failed");
    let jobs = json!([{ "value": 1, "fails": true }, { "value": 2, "waits": true }, { "value": 5 }, { "value": 5 }]);
    assert_eq!(it.run_on("join_quorum", json!({ "need": 2, "jobs": jobs })), json!([5, 5]));
    assert_eq!(it.home.json(&["pending"]), json!([]));
}

pub fn steps_take_options(it: &Subject) {
    assert_eq!(it.run(&["countdown", "--n", "2"]), "lift-off");
    assert_eq!(it.column("last", "name"), json!(["countdown", "countdown", "countdown"]));
    assert_eq!(it.run(&["leave_in_background"]), "left");
    assert_eq!(it.column("last", "status"), json!(["done", "cancelled"]));
    assert_eq!(it.run(&["time_out"]), "timeout");
    assert_eq!(it.run(&["cancel_child"]), "cancelled");
    assert_eq!(it.run(&["over_limit"]), "limit");
}
