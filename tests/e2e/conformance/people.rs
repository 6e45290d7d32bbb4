//! Questions, approvals, commands, reports and other runs.

use serde_json::json;

use super::Subject;

pub fn people_answer_across_a_crash(it: &Subject) {
    let run = it.start("interview", json!({}));
    it.answer("Your name?", "Ada");
    let form = it.pending("How many?");
    it.home.kill_runtime();
    assert_ne!(it.home.plane(&["answer", &form, r#"{"seats": 0}"#]).says("seats").code, Some(0));
    // It fits the schema, and not the node's own type.
    it.answer("How many?", r#"{"seats": 5000000000}"#);
    it.answer("The last answer", r#"{"seats": 2}"#);
    it.home.plane(&["approve", &it.pending("book")]).ok();
    assert_eq!(it.result(&run), json!({ "name": "Ada", "seats": 2, "approver": "tester" }));
    it.replays(&run);

    let run = it.start("interview", json!({}));
    it.home.plane(&["reject", &it.pending("Your name?")]).ok();
    assert_eq!(it.home.wait_for_status(&run, "failed")["error"]["kind"], "rejected");
    assert_eq!(it.run(&["impatient"]), json!(["timeout", "timeout", false]));
}

pub fn commands_and_other_runs(it: &Subject) {
    let run = it.start("counter", json!({}));
    assert_eq!(it.home.plane(&["send", &run, "add-up", "--amount", "2"]).ok().json(), 2);
    assert_ne!(it.home.plane(&["send", &run, "add-up", "--amount", "two"]).says("amount").code, Some(0));
    let too_much = it.home.plane(&["send", &run, "add-up", "--amount", "10000000000000000000"]).ok().json();
    assert!(too_much["error"].as_str().unwrap().contains("does not fit"), "{too_much}");
    assert_eq!(it.home.plane(&["send", &run, "add-up", "--amount", "40"]).ok().json(), 42);
    it.home.plane(&["send", &run, "stop"]).ok();
    assert_eq!(it.result(&run), 42);

    assert_eq!(it.run(&["count_elsewhere"]), 15);
    let run = it.start("family", json!({}));
    let ids = it.result(&run);
    assert_eq!(ids, json!([run, null, ids[2], run]));
    assert_eq!(it.home.json(&["show", ids[2].as_str().unwrap()])["parent"], run);
}

pub fn reports_reach_the_log(it: &Subject) {
    it.run(&["speak"]);
    let lines = it.home.plane(&["logs", "last", "--json"]).ok().json_lines();
    let said = Vec::from_iter(lines.iter().map(|line| json!([line["source"], line["text"]])));
    let texts = json!([["stdout", "to stdout ✓"], ["stderr", "to stderr"], ["info", "a note"], ["warn", "a warning"]]);
    assert_eq!(json!(said[..4]), texts);
    assert_eq!(said[4][0], "ui");
    assert!(said[4][1].as_str().unwrap().contains("card"), "{said:?}");
}
