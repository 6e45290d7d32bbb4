use plane_switch::{State, import::Format};
use serde_json::{Value, json};

use crate::{
    sources::{claude_code_session, codex_session},
    support::{Rig, call, lines, skipped, totals},
};

fn calls(count: usize) -> Vec<Value> {
    (0..count).map(|number| call(number, "Be brief.", "Hi", json!("Hello"))).collect()
}

#[test]
fn what_cannot_be_read_is_counted_with_its_place_and_the_rest_is_imported() {
    let rig = Rig::new();
    let text = format!("ession\"}}\n{}{{\"type\":\"novel\"}}\n{{\"type\":\"assist", lines(&claude_code_session()));
    let found = rig.import(Format::ClaudeCode, &rig.write("live.jsonl", text));
    assert_eq!(found["model_calls"], 2);
    let reasons =
        ["1 × a half-written last line", "1 × a line that is not JSON", "1 × a record of the unknown type `novel`"];
    assert_eq!(skipped(&found), reasons);
    assert_eq!(found["skipped"][0]["first"], "line 9");
}

#[test]
fn a_document_that_is_cut_short_gives_its_whole_records() {
    let (rig, text) = (Rig::new(), format!("{:#}", json!(calls(3))));
    let found = rig.import(Format::Jsonl, &rig.write("cut.json", &text[..text.len() - 20]));
    assert_eq!(
        (&found["model_calls"], skipped(&found)),
        (&json!(2), vec!["1 × the end of a document that is cut short".into()])
    );
}

#[test]
fn a_file_of_the_wrong_kind_names_its_flag() {
    let rig = Rig::new();
    let codex = rig.write("codex.jsonl", lines(&codex_session("s", 1)));
    let plain = rig.write("plain.jsonl", lines(&calls(1)));
    let wrong = [
        (Format::Jsonl, &codex, "--codex"),
        (Format::Otlp, &plain, "--jsonl"),
        (Format::Jsonl, &rig.write("a.parquet", "PAR1"), "--parquet"),
        (Format::Jsonl, &rig.write("app.json", r#"{"tools":[]}"#), "--app-config"),
        (Format::Jsonl, &rig.write("notes.txt", "Dear all"), "--help"),
    ];
    for (format, path, flag) in wrong {
        assert!(rig.try_import(format, path).unwrap_err().hint.unwrap().contains(flag), "{flag}");
    }
    let found = rig.import(Format::Codex, codex.parent().unwrap());
    assert_eq!(found["model_calls"], 2);
    assert_eq!(skipped(&found), ["3 × a file that `--codex` does not read", "1 × a file that needs `--jsonl`"]);
}

#[test]
fn files_as_people_save_them_give_the_same() {
    let (clean, pretty) = (lines(&calls(3)), format!("{:#}", json!({ "calls": calls(3) })));
    let wide = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let forms = [
        format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n\r\n")).into_bytes(),
        clean.replace("Hello", r"Hello \ud83d").trim().into(),
        clean.replace("\"model\"", "\"cost\":NaN,\"model\"").into(),
        json!(calls(3)).to_string().into(),
        String::from_iter(calls(3).iter().map(|call| format!("{call:#}\n"))).into(),
        wide(&clean),
        wide(&pretty),
    ];
    for form in forms {
        let rig = Rig::new();
        let found = rig.import(Format::Jsonl, &rig.write("calls", form));
        assert_eq!((totals(&found), skipped(&found)), (json!([3, 0, 30, 6]), vec![]));
    }
}

#[test]
fn a_large_file_keeps_its_line_numbers_across_chunks() {
    let rig = Rig::new();
    let text = lines(&calls(5)).replace('\n', &format!("{}\n", " ".repeat(1 << 20)));
    assert_eq!(rig.import(Format::Jsonl, &rig.write("large.jsonl", text + "oops\n"))["skipped"][0]["first"], "line 6");
    let stored = std::fs::read_to_string(rig.state.path("calls.jsonl")).unwrap();
    let places =
        Vec::from_iter(stored.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["position"].take()));
    assert_eq!(places, ["line 1", "line 2", "line 3", "line 4", "line 5"]);
}

#[test]
fn a_log_that_was_rotated_keeps_its_earlier_calls() {
    let (rig, all) = (Rig::new(), [call(1, "S", "Monday", json!("a")), call(2, "S", "Tuesday", json!("b"))]);
    all.chunks(1).for_each(|day| drop(rig.import_lines(Format::Jsonl, day)));
    assert_eq!(rig.cases().len(), 2);
}

#[test]
fn a_directory_with_other_files_is_not_taken_over() {
    let rig = Rig::new();
    let failure = State::create(rig.write("messages/mine.txt", "").ancestors().nth(2).unwrap()).err().unwrap();
    assert!(failure.message.contains("holds other files"), "{failure}");
}

#[test]
fn a_call_with_a_field_that_is_named_like_a_list_of_calls_counts() {
    let mut all = calls(3);
    (all[0]["records"], all[1]["calls"]) = (json!([]), json!(3));
    all[2] = json!({ "traces": [], "messages": all[2]["messages"], "response": "Hello" });
    for text in [lines(&all), format!("{:#}", json!(all))] {
        let rig = Rig::new();
        let found = rig.import(Format::Jsonl, &rig.write("calls.json", text));
        assert_eq!((&found["model_calls"], skipped(&found)), (&json!(3), vec![]));
    }
}

#[test]
fn a_line_of_over_64_mib_is_skipped() {
    let (rig, all) = (Rig::new(), calls(2));
    let text = format!("{}\n{}\n{}\n", all[0], "x".repeat(67 << 20), all[1]);
    let found = rig.import(Format::Jsonl, &rig.write("long.jsonl", text));
    assert_eq!((&found["model_calls"], skipped(&found)), (&json!(2), vec!["1 × a line of more than 64 MiB".into()]));
}

#[test]
fn a_record_of_over_64_mib_ends_a_file_that_is_not_read_by_the_line() {
    let long = "x".repeat(65 << 20);
    for (format, start) in [
        (Format::Jsonl, format!("[{},\n\"", calls(1)[0])),
        (Format::Aider, "# aider chat started at 2026-01-01 00:00:00\n".into()),
        (Format::Langfuse, "id,traceId,type,startTime\n".into()),
    ] {
        let rig = Rig::new();
        let found = rig.import(format, &rig.write("long", start + &long));
        assert!(skipped(&found)[0].contains("a record of more than 64 MiB"), "{found}");
    }
}
