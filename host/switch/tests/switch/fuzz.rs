//! Every importer, the stages after it, and the redaction, on spoiled files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use plane_fuzz::{Shape, fuzz};
use plane_switch::{import::Format, profile::profile, redact::Redactor};
use serde_json::{Value, json};

use crate::{
    properties::sessions,
    redaction::planted,
    sources::{AIDER_HISTORY, cursor_store, langfuse_files, parquet_file, provider_shapes},
    support::{Rig, lines, totals},
};

fn example(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/switch").join(name)).unwrap()
}

fn import_and_go_on(format: Format, input: &[u8]) -> bool {
    let rig = Rig::new();
    let file = rig.write("records", input);
    let Ok(found) = rig.try_import(format, &file) else { return false };
    let again = rig.import(format, &file);
    assert_eq!((totals(&again), &again["new_records"]), (totals(&found), &json!(0)));
    let Some(calls) = found["model_calls"].as_u64().filter(|&calls| calls > 0) else { return true };
    assert_eq!(json!(profile(&rig.state).unwrap())["model_calls"], calls);
    assert!(rig.cases().len() as u64 <= calls);
    true
}

/// On one thread, so that all of its memory is counted.
fn fuzz_importer(name: &str, format: Format, shape: Shape, seeds: &[Vec<u8>]) {
    let thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    thread.install(|| fuzz(name, 12, shape, seeds, |input| import_and_go_on(format, input)));
}

fn fuzz_session(format: Format, more: &[Vec<u8>]) {
    let (_, records) = sessions().into_iter().find(|(own, _)| *own == format).unwrap();
    fuzz_importer(&format.to_string(), format, Shape::Json, &[&[lines(&records).into()], more].concat());
}

fn made_by(make: fn(&Rig) -> PathBuf) -> [Vec<u8>; 1] {
    [fs::read(make(&Rig::new())).unwrap()]
}

macro_rules! importers {
    ($($test:ident: $body:expr,)*) => {
        $(
            #[test]
            fn $test() {
                $body;
            }
        )*
    };
}

importers! {
    jsonl: fuzz_session(Format::Jsonl, &[
        lines(&provider_shapes()).into(),
        String::from_iter(example("traces.jsonl").split_inclusive('\n').take(3)).into(),
    ]),
    otlp: fuzz_session(Format::Otlp, &[]),
    langfuse: fuzz_session(Format::Langfuse, &langfuse_files()[..1]),
    claude_code: fuzz_session(Format::ClaudeCode, &[]),
    codex: fuzz_session(Format::Codex, &[]),
    gemini_cli: fuzz_session(Format::GeminiCli, &[]),
    copilot_cli: fuzz_session(Format::CopilotCli, &[]),
    cursor: fuzz_session(Format::Cursor, &[]),
    cline: fuzz_session(Format::Cline, &[]),
    opencode: fuzz_session(Format::Opencode, &[]),
    app_config: fuzz_importer("app-config", Format::AppConfig, Shape::Json, &[example("app.json").into()]),
    aider: fuzz_importer("aider", Format::Aider, Shape::Bytes, &[AIDER_HISTORY.into()]),
    langfuse_table: fuzz_importer("langfuse-table", Format::Langfuse, Shape::Bytes, &langfuse_files()[2..]),
    parquet: fuzz_importer("parquet", Format::Parquet, Shape::Bytes, &made_by(parquet_file)),
    cursor_database: fuzz_importer("cursor-database", Format::Cursor, Shape::Bytes, &made_by(cursor_store)),
}

#[test]
fn redacting_any_text_gives_json_without_the_key_that_follows_it() {
    let mut seeds = planted();
    let named = [
        "curl -u admin:someone@example.org; mysql -phunter22; CREATE USER a IDENTIFIED BY 'hunter22'",
        "http://localhost:8080?to=someone%40example.org",
        r#"{"password": "a\"hunter22", "card": 4111111111111111}"#,
        "curl -u admin:hunter22 https://app:s3cr3t@example.com/?to=a%40example.org&access_token=a1b2c3d4e5f6g7",
        "- name: API_TOKEN\n  value: 0f3a9c77e1b24d58\nCookie: a=1; session=0f3a9c77\n<password>sesame</password>",
    ];
    seeds.extend([named; 4].concat().into_iter().map(String::from));
    let redactor = Redactor::new("salt");
    for seed in &seeds {
        let once = redactor.json(&json!(seed).to_string()).into_owned();
        assert_eq!(redactor.json(&once), once, "a stand-in was taken for a secret");
    }
    let key = &seeds[0];
    fuzz("redaction", 1500, Shape::Bytes, &seeds, |input| {
        let text = String::from_utf8_lossy(input);
        let written = json!([text, serde_json::from_str::<Value>(&text).ok(), key]).to_string();
        let [text, _, last] = serde_json::from_str::<[Value; 3]>(&redactor.json(&written)).unwrap();
        assert!(text.is_string() && last.as_str().unwrap().starts_with("[secret-"), "{last}");
        true
    });
}
