//! A synthetic file for each source, with the traps of its format.

use std::{fs::File, io::Write, path::PathBuf, sync::Arc};

use parquet::{
    data_type::{ByteArray, ByteArrayType},
    file::writer::SerializedFileWriter,
    schema::parser::parse_message_type,
};
use plane_switch::import::Format;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Rig, lines, skipped, totals};

pub fn provider_shapes() -> [Value; 5] {
    let user = json!([{ "role": "user", "content": "Weather in Oslo?" }]);
    let call = json!({ "id": "c", "function": { "name": "weather", "arguments": "{\"city\":\"Oslo\"}" } });
    let block = json!({ "type": "tool_use", "id": "c", "name": "weather", "input": { "city": "Oslo" } });
    let item =
        json!({ "type": "function_call", "call_id": "c", "name": "weather", "arguments": "{\"city\":\"Oslo\"}" });
    let part = json!({ "functionCall": { "name": "weather", "args": { "city": "Oslo" } } });
    let bedrock = json!({ "toolUse": { "toolUseId": "c", "name": "weather", "input": { "city": "Oslo" } } });
    [
        json!({ "request": { "messages": user }, "response": {
            "choices": [{ "message": { "role": "assistant", "tool_calls": [call] } }],
            "usage": { "prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": { "cached_tokens": 60 } } } }),
        json!({ "request": { "messages": user }, "response": { "role": "assistant", "content": [block],
            "usage": { "input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 9 } } }),
        json!({ "request": { "input": "Weather in Oslo?" }, "response": { "output": [item],
            "usage": { "input_tokens": 100, "output_tokens": 9, "input_tokens_details": { "cached_tokens": 60 } } } }),
        json!({ "request": { "contents": [{ "role": "user", "parts": [{ "text": "Weather in Oslo?" }] }] }, "response": {
            "candidates": [{ "content": { "role": "model", "parts": [part] } }],
            "usageMetadata": { "promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 5, "cachedContentTokenCount": 60 } } }),
        json!({ "request": { "messages": user }, "response": { "output": { "message": { "role": "assistant", "content": [bedrock] } },
            "usage": { "inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 9 } } }),
    ]
}

#[test]
fn jsonl_takes_each_providers_own_shapes() {
    for shape in provider_shapes() {
        let rig = Rig::new();
        let found = rig.import_lines(Format::Jsonl, std::slice::from_ref(&shape));
        assert_eq!((totals(&found), &found["cache_read_tokens"]), (json!([1, 1, 100, 9]), &json!(60)), "{shape}");
        assert_eq!(
            rig.cases()[0]["checks"],
            json!([{ "type": "tool", "name": "weather", "arguments": { "city": "Oslo" } }])
        );
    }
}

#[test]
fn a_conversation_that_is_logged_as_it_grows_counts_each_reply_once_with_unknown_usage() {
    let said = ["user", "assistant", "user", "assistant"].map(|role| json!({ "role": role, "content": "x" }));
    let records = [2, 4].map(|length| json!({ "session": "s", "messages": said[..length] }));
    let found = Rig::new().import_lines(Format::Jsonl, &records);
    assert_eq!((totals(&found), &found["unknown_usage_calls"]), (json!([2, 0, null, null]), &json!(2)));
}

pub fn span(id: &str, parent: &str, attributes: Value) -> Value {
    let typed = |value: &Value| {
        if value.is_string() { json!({ "stringValue": value }) } else { json!({ "intValue": value.to_string() }) }
    };
    let attributes = Vec::from_iter(
        attributes.as_object().unwrap().iter().map(|(key, value)| json!({ "key": key, "value": typed(value) })),
    );
    let span = json!({ "traceId": "t", "spanId": id, "parentSpanId": parent, "attributes": attributes });
    json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": [span] }] }] })
}

#[test]
fn otlp_counts_the_innermost_span_though_its_wrappers_come_in_another_import() {
    let usage = |operation| json!({ "gen_ai.operation.name": operation, "gen_ai.usage.input_tokens": 50, "gen_ai.usage.output_tokens": 5 });
    let mut inner = usage("chat");
    for number in 0..12 {
        inner[format!("gen_ai.prompt.{number}.role")] = json!(["assistant", "user"][number % 2]);
        inner[format!("gen_ai.prompt.{number}.content")] = json!(format!("message {number}"));
    }
    inner["gen_ai.completion.0.tool_calls.0.name"] = json!("find");
    let rig = Rig::new();
    let wrappers = [
        span("agent", "", usage("invoke_agent")),
        span("wrapper", "agent", usage("chat")),
        span("plain", "wrapper", json!({})),
    ];
    rig.import(Format::Otlp, &rig.write("first.jsonl", lines(&wrappers)));
    let unmetered = span("other", "agent", json!({ "openinference.span.kind": "LLM" }));
    let found = rig
        .import_lines(Format::Otlp, &[span("inner", "plain", inner.clone()), span("inner", "plain", inner), unmetered]);
    assert_eq!((totals(&found), &found["unknown_usage_calls"]), (json!([2, 1, 50, 5]), &json!(1)));
    assert_eq!(rig.cases()[0]["request"]["messages"][11]["text"], "message 11");
}

/// A download, the same on one line, and a table.
pub fn langfuse_files() -> [Vec<u8>; 3] {
    let usage =
        json!({ "input": 10, "input_cached_tokens": 30, "output": 2, "output_reasoning_tokens": 3, "total": 45 });
    let observation = |id, parent, kind| json!({ "id": id, "traceId": "t", "parentObservationId": parent, "type": kind, "input": "Hello", "usageDetails": usage });
    let all = [observation("c", "b", "GENERATION"), observation("b", "a", "GENERATION"), observation("a", "", "AGENT")];
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(all[0].as_object().unwrap().keys()).unwrap();
    for row in &all {
        table
            .write_record(row.as_object().unwrap().values().map(|it| it.as_str().map_or(it.to_string(), String::from)))
            .unwrap();
    }
    let download = json!({ "trace": { "id": "t", "observations": all }, "observations": all });
    [format!("{download:#}").into_bytes(), download.to_string().into_bytes(), table.into_inner().unwrap()]
}

#[test]
fn langfuse_gives_the_same_from_a_download_and_from_a_table() {
    for contents in langfuse_files() {
        let rig = Rig::new();
        let found = rig.import(Format::Langfuse, &rig.write("export", contents));
        assert_eq!((totals(&found), skipped(&found)), (json!([1, 0, 40, 5]), vec![]));
    }
}

pub fn parquet_file(rig: &Rig) -> PathBuf {
    let path = rig.write("traces.parquet", "");
    let columns =
        [("prompt", ["a", "b"]), ("response", ["c", "d"]), ("usage", [r#"{"input_tokens":7,"output_tokens":1}"#; 2])];
    let schema = String::from_iter(columns.map(|(name, _)| format!("required binary {name} (UTF8);")));
    let schema = Arc::new(parse_message_type(&format!("message traces {{ {schema} }}")).unwrap());
    let mut writer = SerializedFileWriter::new(File::create(&path).unwrap(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for (_, values) in columns {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&values.map(ByteArray::from), None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.close().unwrap();
    path
}

#[test]
fn parquet_is_read_alone_and_from_a_zip() {
    let rig = Rig::new();
    let path = parquet_file(&rig);
    let bytes = std::fs::read(&path).unwrap();
    let zipped = |member: &str| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        zip.start_file(member, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&bytes).unwrap();
        rig.write("export.zip", zip.finish().unwrap().into_inner())
    };
    assert_eq!(totals(&rig.import(Format::Parquet, &zipped("export/traces.parquet"))), json!([2, 0, 14, 2]));
    assert_eq!(rig.import(Format::Parquet, &path)["repeated_records"], 2);
    assert!(skipped(&rig.import(Format::Parquet, &zipped("other.parquet")))[0].contains("holds no `traces.parquet`"));
    assert!(
        skipped(&rig.import(Format::Parquet, &rig.write("cut.parquet", &bytes[..40])))[0].contains("cannot be read")
    );
}

pub fn claude_code_session() -> Vec<Value> {
    let user = |id, parent, content| json!({ "type": "user", "uuid": id, "parentUuid": parent, "message": { "role": "user", "content": content } });
    let reply = |id, parent, message, output, block| {
        let usage = json!({ "input_tokens": 1, "cache_read_input_tokens": 99, "output_tokens": output });
        let message = json!({ "id": message, "model": "m", "role": "assistant", "content": [block], "usage": usage });
        json!({ "type": "assistant", "uuid": id, "parentUuid": parent, "cwd": "/src/shop", "message": message })
    };
    let read = |id| json!({ "type": "tool_use", "id": id, "name": "Read", "input": { "path": id } });
    let result = |id| json!([{ "type": "tool_result", "tool_use_id": id, "content": format!("text of {id}") }]);
    vec![
        user("1", "", json!("Compare a and b")),
        reply("2", "1", "msg_1", 1, read("a")),
        reply("3", "2", "msg_1", 30, read("b")),
        user("4", "3", result("b")),
        user("5", "2", result("a")),
        reply("6", "5", "msg_2", 4, json!({ "type": "text", "text": "They differ." })),
    ]
}

#[test]
fn claude_code_joins_a_replys_lines_and_counts_a_fork_once() {
    let (rig, session) = (Rig::new(), claude_code_session());
    rig.write("fork.jsonl", lines(&session[..2]));
    let found = rig.import(Format::ClaudeCode, rig.write("main.jsonl", lines(&session)).parent().unwrap());
    assert_eq!(totals(&found), json!([2, 2, 200, 34]));
    let case = &rig.cases()[0];
    assert_eq!([&case["workflow"], &case["fidelity"]], ["claude-code-shop", "reconstructed"]);
    assert_eq!([&case["fixtures"][0]["result"], &case["fixtures"][1]["result"]], ["text of a", "text of b"]);
    assert_eq!((&case["guessed_tools"], &case["checks"]), (&json!(["Read"]), &json!([])));
}

pub fn codex_session(id: &str, turns: u64) -> Vec<Value> {
    let line = |kind, payload| json!({ "timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload });
    let count = |calls: u64| {
        let usage = |calls| json!({ "input_tokens": 100 * calls, "output_tokens": 10 * calls });
        line(
            "event_msg",
            json!({ "type": "token_count", "info": { "total_token_usage": usage(calls), "last_token_usage": usage(1) } }),
        )
    };
    let said = |role, text| {
        line(
            "response_item",
            json!({ "type": "message", "role": role, "content": [{ "type": "input_text", "text": text }] }),
        )
    };
    let mut all = vec![line("session_meta", json!({ "id": id })), said("user", "<environment_context>")];
    for turn in 0..turns {
        all.extend([
            line("turn_context", json!({ "turn_id": format!("{turn:030}"), "model": "m" })),
            said("user", "List the files"),
            line(
                "response_item",
                json!({ "type": "function_call", "name": "shell", "call_id": "c", "arguments": "{}" }),
            ),
            count(2 * turn + 1),
            line("response_item", json!({ "type": "function_call_output", "call_id": "c", "output": "a b" })),
            count(2 * turn + 1),
            said("assistant", "Two files."),
            count(2 * turn + 2),
        ]);
    }
    all
}

#[test]
fn codex_counts_changes_of_the_counter_and_a_forks_copies_once() {
    let rig = Rig::new();
    rig.write("parent.jsonl.zst", zstd::encode_all(lines(&codex_session("parent", 1)).as_bytes(), 1).unwrap());
    let found = rig.import(Format::Codex, rig.write("fork.jsonl", lines(&codex_session("fork", 2))).parent().unwrap());
    assert_eq!((totals(&found), &found["repeated_records"]), (json!([4, 2, 400, 40]), &json!(2)));
    assert_eq!(rig.cases()[0]["fixtures"][0]["result"], "a b");
}

#[test]
fn codex_adds_no_count_to_a_usage_record() {
    for offset in [0, 1] {
        let mut session = codex_session("s", 1);
        let payload = json!({ "response_id": "r", "usage": { "input_tokens": 100, "output_tokens": 10 } });
        for at in [9, 5] {
            session.insert(at + offset, json!({ "timestamp": "", "type": "token_usage_record", "payload": payload }));
        }
        assert_eq!(totals(&Rig::new().import_lines(Format::Codex, &session)), json!([2, 1, 200, 20]));
    }
}

fn opencode_messages() -> [(Value, Vec<Value>); 2] {
    let finish = |tokens| json!({ "type": "step-finish", "tokens": tokens });
    let current = json!({ "input": 5, "output": 2, "reasoning": 1, "cache": { "read": 10 }, "total": 18 });
    let older = json!({ "input": 20, "output": 4, "reasoning": 3, "total": 24 });
    let tool = json!({ "type": "tool", "tool": "bash", "callID": "c", "state": { "input": {}, "output": "ok" } });
    let parts = vec![tool, finish(current), json!({ "type": "text", "text": "Done" }), finish(older.clone())];
    let reply =
        json!({ "role": "assistant", "modelID": "m", "time": { "created": 1_770_000_000_000_u64 }, "tokens": older });
    [(json!({ "role": "user" }), vec![json!({ "type": "text", "text": "Test it" })]), (reply, parts)]
}

#[test]
fn opencode_is_read_live_and_a_fork_an_export_and_the_old_storage_add_nothing() {
    let rig = Rig::new();
    let path = rig.write("opencode.db", "");
    let database = Connection::open(&path).unwrap();
    let tables = "PRAGMA journal_mode = WAL; CREATE TABLE session(id, directory, parent_id);
        CREATE TABLE message(id, session_id, time_created, data); CREATE TABLE part(id, message_id, data);
        CREATE TABLE session_message(data); INSERT INTO session_message VALUES ('{}')";
    database.execute_batch(tables).unwrap();
    for session in ["one", "fork"] {
        rig.write(&format!("storage/session/p/{session}.json"), json!({ "id": session, "projectID": "p" }).to_string());
        for (number, (info, parts)) in opencode_messages().iter().enumerate() {
            let id = format!("{session}{number}");
            database.execute("INSERT INTO message VALUES (?, ?, 0, ?)", (&id, session, info.to_string())).unwrap();
            rig.write(&format!("storage/message/{session}/{id}.json"), info.to_string());
            for (number, part) in parts.iter().enumerate() {
                database.execute("INSERT INTO part VALUES (?, ?, ?)", (number as i64, &id, part.to_string())).unwrap();
                rig.write(&format!("storage/part/{id}/{number}.json"), part.to_string());
            }
        }
    }
    let found = rig.import(Format::Opencode, &path);
    assert_eq!(totals(&found), json!([2, 1, 35, 7]));
    assert!(skipped(&found)[0].contains("session_message"));
    let messages = opencode_messages().map(|(info, parts)| json!({ "info": info, "parts": parts }));
    rig.write("export.json", json!({ "info": { "id": "one" }, "messages": messages }).to_string());
    let found = rig.import(Format::Opencode, path.parent().unwrap());
    assert_eq!((totals(&found), &found["repeated_records"]), (json!([2, 1, 35, 7]), &json!(10)));
}

pub fn cursor_store(rig: &Rig) -> PathBuf {
    let path = rig.write("store.db", "");
    let store = Connection::open(&path).unwrap();
    store.execute_batch("CREATE TABLE meta(key, value); CREATE TABLE blobs(id, data)").unwrap();
    let messages = [
        json!({ "role": "assistant", "content": "abandoned" }),
        json!({ "role": "assistant", "content": "Done" }),
        json!({ "role": "tool", "content": [{ "type": "tool-result", "toolCallId": "c", "result": "ok" }] }),
        json!({ "role": "assistant", "content": [{ "type": "tool-call", "toolCallId": "c", "toolName": "edit", "args": {} }] }),
        json!({ "role": "user", "content": "<user_query>\nRename it\n</user_query>" }),
    ];
    let hex = |bytes: &[u8]| data_encoding::HEXLOWER.encode(bytes);
    let put = |id: String, data: &[u8]| store.execute("INSERT INTO blobs VALUES (?, ?)", (id, data)).unwrap();
    messages.iter().zip(0..).for_each(|(message, number)| _ = put(hex(&[number; 32]), message.to_string().as_bytes()));
    put("root".into(), &[4, 3, 2, 1].map(|number| [&[10, 32][..], &[number; 32]].concat()).concat());
    store.execute("INSERT INTO meta VALUES ('0', ?)", [hex(br#"{"agentId":"a","latestRootBlobId":"root"}"#)]).unwrap();
    path
}

#[test]
fn cursor_walks_a_store_from_its_root() {
    let rig = Rig::new();
    let path = cursor_store(&rig);
    assert_eq!(totals(&rig.import(Format::Cursor, &path)), json!([2, 1, null, null]));
    let case = &rig.cases()[0];
    assert_eq!([&case["request"]["messages"][0]["text"], &case["fixtures"][0]["result"]], ["Rename it", "ok"]);

    let store = Connection::open(&path).unwrap();
    store.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert!(skipped(&rig.import(Format::Cursor, &path))[0].contains("a database that is in use"));
}

#[test]
fn cline_reads_sessions_and_older_tasks() {
    let rig = Rig::new();
    let metrics = json!({ "inputTokens": 100, "cacheReadTokens": 90, "outputTokens": 5 });
    let said =
        json!([{ "role": "user", "content": "Hi" }, { "role": "assistant", "content": "Hello", "metrics": metrics }]);
    let session = rig.write("s.messages.json", json!({ "sessionId": "s", "version": 1, "messages": said }).to_string());
    let used = json!({ "tokensIn": 1, "cacheReads": 9, "tokensOut": 2 }).to_string();
    let entries = [("api_req_started", "{}"), ("api_req_finished", &used), ("deleted_api_reqs", &used)];
    rig.write(
        "tasks/1/ui_messages.json",
        json!(entries.map(|(say, text)| json!({ "ts": 1, "say": say, "text": text }))).to_string(),
    );
    rig.write("tasks/1/api_conversation_history.json", said.to_string());
    let found = rig.import(Format::Cline, session.parent().unwrap());
    assert_eq!((totals(&found), skipped(&found)), (json!([2, 0, 120, 9]), vec![]));
}

pub fn gemini_session() -> Vec<Value> {
    let tokens = json!({ "input": 10, "tool": 1, "output": 2, "thoughts": 3 });
    let reply = |id| json!({ "id": id, "type": "gemini", "content": "Yes", "tokens": tokens });
    let user = |id, text| json!({ "id": id, "type": "user", "content": text });
    let mut calling = reply("r1");
    calling["toolCalls"] = json!([{ "id": "c", "name": "ls", "args": {} }]);
    vec![
        json!({ "sessionId": "s", "projectHash": "p" }),
        user("u1", "First"),
        reply("r1"),
        calling,
        json!({ "$rewindTo": "u1" }),
        user("u2", "Draft"),
        json!({ "$patch": { "id": "u2", "content": "Second" } }),
        reply("r2"),
        json!({ "$set": { "messages": [user("u2", "Second"), reply("r2"), { "id": "r3", "type": "gemini", "content": "Summary" }] } }),
    ]
}

#[test]
fn gemini_cli_counts_rewound_calls_and_leaves_them_out_of_later_requests() {
    let rig = Rig::new();
    let found = rig.import_lines(Format::GeminiCli, &gemini_session());
    assert_eq!((totals(&found), skipped(&found).len()), (json!([2, 1, 22, 10]), 1));
    assert!(
        rig.cases().iter().any(|case| case["request"]["messages"] == json!([{ "role": "user", "text": "Second" }]))
    );
}

pub fn copilot_session() -> Vec<Value> {
    let reply =
        |id| ("assistant.message", json!({ "apiCallId": id, "model": "m", "content": "Yes", "outputTokens": 5 }));
    let shutdown = |calls: u64| {
        let usage = json!({ "inputTokens": 100 * calls, "outputTokens": 5 * calls });
        ("session.shutdown", json!({ "modelMetrics": { "m": { "requests": { "count": calls }, "usage": usage } } }))
    };
    let record =
        json!({ "usage": { "model": "m", "inputTokens": 100, "outputTokens": 5 }, "accounting": { "usageId": "u" } });
    let events = [
        ("session.start", json!({ "sessionId": "s" })),
        ("user.message", json!({ "content": "Go" })),
        reply("a"),
        reply("a"),
        shutdown(1),
        reply("b"),
        ("session.usage_record", record),
        shutdown(2),
        reply("c"),
        shutdown(1),
        reply("d"),
    ];
    events
        .iter()
        .zip(0..)
        .map(|((kind, data), id)| json!({ "type": kind, "data": data, "id": id, "timestamp": "" }))
        .collect()
}

#[test]
fn copilot_cli_adds_totals_once_through_a_resume_a_restart_and_a_crash() {
    let found = Rig::new().import_lines(Format::CopilotCli, &copilot_session());
    assert_eq!((totals(&found), &found["unknown_usage_calls"]), (json!([4, 0, 300, 20]), &json!(1)));
}

pub const AIDER_HISTORY: &str = "# aider chat started at 2026-01-01 10:00:00\n\n> Model: m with diff edit format  \n\n#### Fix it  \n\n\
        A plan:\n#### Step 1\n> quoted\n\n> Tokens: 2.5k sent, 7 received. Cost: $0.02 message, $0.05 session.  \n\n#### /exit  \n";

#[test]
fn aider_keeps_its_rounded_figures_out_of_the_totals_and_gives_no_cases() {
    let rig = Rig::new();
    let found = rig.import(Format::Aider, &rig.write(".aider.chat.history.md", AIDER_HISTORY));
    assert_eq!((totals(&found), &found["tasks"]), (json!([1, 0, null, null]), &json!(0)));
    let profile = plane_switch::profile::profile(&rig.state).unwrap();
    assert_eq!((profile.approximate.total(), profile.models[0].cost), (Some(2507), Some(0.02)));
    assert!(rig.cases().is_empty());
    assert_eq!(rig.read("workflows.json")["workflows"][0]["observed"]["fidelity"], "discovery-only");
}
