//! Calls that look alike, or hardly look like calls, each count once.

use plane_switch::import::Format;
use serde_json::json;

use crate::{
    sources::codex_session,
    support::{Rig, lines, skipped},
};

#[test]
fn calls_that_serve_one_request_of_the_application_all_count() {
    let call =
        |asked| json!({ "request_id": "3f2b8c1e-aaaa-4bbb-8ccc-1234567890ab", "prompt": asked, "response": "ok" });
    assert_eq!(Rig::new().import_lines(Format::Jsonl, &["Plan", "Act", "Act"].map(call))["model_calls"], 2);
}

#[test]
fn a_span_with_only_a_model_is_a_call_of_unknown_usage() {
    let model = json!([{ "key": "gen_ai.request.model", "value": { "stringValue": "m" } }]);
    let spans = json!([{ "traceId": "a1", "spanId": "b2", "attributes": model }]);
    let found =
        Rig::new().import_lines(Format::Otlp, &[json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans }] }] })]);
    assert_eq!([&found["model_calls"], &found["unknown_usage_calls"]], [1, 1]);
}

#[test]
fn codex_counts_a_session_that_repeats_its_header() {
    let mut session = codex_session("s", 2);
    for at in [14, 6] {
        session.insert(at, session[0].clone());
    }
    assert_eq!(Rig::new().import_lines(Format::Codex, &session)["model_calls"], 4);
}

#[test]
fn codex_counts_both_sides_of_a_fork_without_ids_of_turns() {
    let mut parent = codex_session("parent", 2);
    parent.retain(|line| line["type"] != "turn_context");
    let mut fork = [codex_session("fork", 0)[..1].to_vec(), parent.clone()].concat();
    fork[10]["payload"]["content"][0]["text"] = json!("Count the files");
    let rig = Rig::new();
    rig.import_lines(Format::Codex, &parent);
    assert_eq!(rig.import(Format::Codex, &rig.write("fork.jsonl", lines(&fork)))["model_calls"], 6);
}

#[test]
fn nothing_is_left_beside_a_closed_database() {
    let rig = Rig::new();
    let path = rig.write("50% #1?/store.db", "");
    let tables = "PRAGMA journal_mode = WAL; CREATE TABLE meta (key, value); CREATE TABLE blobs (id, data)";
    rusqlite::Connection::open(&path).unwrap().execute_batch(tables).unwrap();
    assert_eq!(skipped(&rig.import(Format::Cursor, &path)), ["1 × a store whose list of messages is missing"]);
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
}
