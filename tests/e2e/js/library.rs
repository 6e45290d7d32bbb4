use serde_json::json;

use super::Idioms;
use crate::support::guest;

#[test]
fn nodes_own_modules_work() {
    let it = Idioms::new();
    it.home.write("data/other", "");
    let seen = json!([["a", "a/b", "a/b/note", "other"], 3_000_001, "é!", "ENOENT", false]);
    assert_eq!(it.run("files", json!({ "root": "data" }), &["--allow-write", "data"]), seen);
    // The digests begin as those of FIPS 180's "abc" and of RFC 4231's second case.
    let results = json!(["ba7816bf8f01cfea", "5bdcc146bf60754e", "heard", "streamed", "Zoë"]);
    assert_eq!(it.run("modules", json!({}), &[]), results);
}

#[test]
fn what_a_json_schema_cannot_say_is_checked_in_the_node() {
    let it = Idioms::new();
    it.fails(&it.start("refined", json!({ "to": "nobody", "code": "a" }), &[]), "invalid", "`to`");
    let run = it.start("refined", json!({ "to": "a@example.com", "code": "ABC" }), &[]);
    it.answer("Even?", r#"{"n": 1}"#);
    it.answer("must be even", r#"{"n": 2}"#);
    let refusal = it.home.plane(&["send", &run, "set", "--n", "3"]).json();
    assert!(refusal["error"].as_str().unwrap().contains("must be even"), "{refusal}");
    it.home.plane(&["send", &run, "set", "--n", "4"]).ok();
    assert_eq!(it.result(&run), json!([2, 4]));
}

#[test]
fn a_plugin_is_loaded_from_its_bytes() {
    let (it, file) = (Idioms::new(), guest("hello"));
    assert_eq!(it.run("load_and_call", json!({ "file": file }), &["--allow-read", file]), "Hello, plugin!");
}

#[test]
fn only_the_nodes_own_limit_bounds_its_heap() {
    let (it, input) = (Idioms::new(), json!({ "count": 600_000 }));
    assert_eq!(it.run("many_objects", input.clone(), &[]), 600_000);
    it.fails(&it.start("many_objects", input, &["--max-memory", "40MiB"]), "limit", "memory");
}
