//! Schemas and failures.

use serde_json::json;

use super::Subject;
use crate::support::repository;

pub fn schemas_come_from_types(it: &Subject) {
    assert_eq!(it.run(&[]), "Hello, World!");
    assert_eq!(it.run(&["--name", "Zoë 🙂", "--times", "2", "--tone", "loud"]), "HELLO, ZOË 🙂! HELLO, ZOË 🙂!");
    let help = it.attempt(&["greet", "--help"]).ok().stdout;
    for part in ["Greets someone.", "--name", "Who to greet.", "World", "--times", "loud"] {
        assert!(help.contains(part), "no `{part}` in: {help}");
    }
    for (input, culprit) in
        [(json!({ "times": 4 }), "times"), (json!({ "name": "" }), "name"), (json!({ "nmae": 1 }), "nmae")]
    {
        let failure = it.failure(&["relay", "--input", &json!({ "node": "greet", "input": input }).to_string()]);
        assert_eq!(failure["kind"], "invalid");
        assert!(failure["message"].as_str().unwrap().contains(culprit), "{failure}");
    }

    let items = json!([{ "name": "tea", "cents": 250 }, { "name": "refund", "cents": -1_099_511_627_776_i64 }]);
    let receipt = json!({ "names": ["tea", "refund"], "cents": -1_099_511_627_526_i64, "note": null });
    assert_eq!(it.run_on("total", json!({ "items": items })), receipt);
    assert_eq!(it.run_on("total", json!({ "items": [], "note": "none" }))["note"], "none");
    assert_eq!(it.run(&["nothing"]), json!(null));
}

pub fn failures_keep_their_parts(it: &Subject) {
    let parts =
        json!({ "kind": "error", "message": "the card was declined", "hint": "try another", "data": { "code": 51 } });
    let passed_on = it.failure(&["relay", "--input", r#"{"node": "decline", "input": {}}"#]);
    for (part, value) in parts.as_object().unwrap() {
        assert_eq!(passed_on[part], *value, "{passed_on}");
    }
    assert_eq!(it.run(&["repair"]), parts);
    assert_eq!(it.column("last", "status"), json!(["done", "failed", "done"]));
    assert_eq!(it.column("last", "causes")[2], json!([1]));
}

pub fn a_crash_names_the_authors_line(it: &Subject) {
    let file = repository().join("tests/conformance").join(it.crashing_file);
    let source = std::fs::read_to_string(&file).unwrap();
    let line = source.lines().position(|line| line.contains("The crash is on this line")).unwrap() + 1;
    let failure = it.failure(&["crash"]);
    assert_eq!(failure["kind"], "panic");
    assert!(failure["message"].as_str().unwrap().contains("out of cheese"), "{failure}");
    let name = file.file_name().unwrap().display();
    let places = [format!("{name}:{line}"), format!("{name}\", line {line}")];
    assert!(places.iter().any(|place| failure["trace"].as_str().unwrap().contains(place)), "{failure}");
}
