//! Each API, against a stub that its official client has accepted.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{home_with, run, run_with, says};
use crate::support::{TestHome, TestServer, tools::python_script};

const KEY: &str = "stub-key-0123456789";
const VARIABLES: [(&str, &str); 7] = [
    ("OPENAI_API_KEY", KEY),
    ("ANTHROPIC_API_KEY", KEY),
    ("GEMINI_API_KEY", KEY),
    ("AWS_ACCESS_KEY_ID", "AKIDSTUB"),
    ("AWS_SECRET_ACCESS_KEY", "stub-secret-0123456789"),
    ("AWS_SESSION_TOKEN", "stub-token-0123456789"),
    ("AWS_REGION", "eu-west-1"),
];

#[test]
fn requests_are_those_of_the_official_clients_and_replies_mean_the_same() {
    let (home, [python, script]) = (TestHome::new(), python_script("provider_stub.py"));
    let mut command = Command::new(python);
    command.arg(script).env_clear().env("HOME", &home.work).env("AWS_EC2_METADATA_DISABLED", "true");
    let mut stub = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) = (stub.stdin.take().unwrap(), BufReader::new(stub.stdout.take().unwrap()).lines());
    // Google's API takes a field's name in either style, and its client mixes them.
    let mut next = || -> Value {
        let line = lines.next().expect("an official client did not accept the stub").unwrap();
        let line = line.replace("mime_type", "mimeType").replace("parameters_json_schema", "parametersJsonSchema");
        serde_json::from_str(&line).unwrap()
    };
    let started = next();
    let thought = json!({ "type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk" });
    let cases = [
        ("openai", "stub", "/v1", Value::Null, [0, 5]),
        ("anthropic", "stub", "", json!({ "anthropic": [thought] }), [3, 5]),
        ("gemini", "stub", "", json!({ "gemini": [{ "call": 0, "thoughtSignature": "c2lnbmVk" }] }), [0, 5]),
        (
            "bedrock",
            "us.vendor.stub-v1:0",
            "",
            json!({ "bedrock": [{ "text": "Hm.", "signature": "c2lnbmVk" }] }),
            [3, 0],
        ),
    ];
    for (provider, model, path, opaque, [written, reasoning]) in cases {
        let url = format!("{}{path}", started["url"].as_str().unwrap());
        home.configure(&format!("[models.default]\nprovider = '{provider}'\nmodel = '{model}'\nbase_url = '{url}'"));
        let call = |id, city| json!([{ "id": id, "name": "weather", "arguments": { "city": city } }]);
        let messages = json!([
            { "role": "system", "text": "Be brief." },
            { "role": "user", "text": "Weather here?", "images": [{ "media_type": "image/png", "base64": "iVBORw==" }] },
            { "role": "assistant", "tool_calls": call("call_1", "Oslo"), "opaque": opaque },
            { "role": "tool", "tool_call_id": "call_1", "text": "21 degrees" },
        ]);
        let request = json!({ "messages": messages, "tools": ["weather"], "most": 99 }).to_string();
        let reply = run_with(&home, "model_chat", &["--input", &request], &VARIABLES).ok().says("Now Bérn.").json();
        let usage = json!({
            "input_tokens": 30, "output_tokens": 12, "cache_read_tokens": 10,
            "cache_write_tokens": written, "reasoning_tokens": reasoning,
        });
        assert_eq!((&reply["usage"], &reply["stop"]), (&usage, &json!("tool-calls")), "{provider}");
        assert_eq!((&reply["message"]["tool_calls"], &reply["message"]["opaque"]), (&call("call_2", "Bern"), &opaque));
        assert_eq!(reply["provider"], provider);
        assert_eq!(reply["model"], if provider == "bedrock" { model } else { "stub-1" });

        let embedded = run_with(&home, "model_embed", &["--input", r#"{"texts": ["a", "b"]}"#], &VARIABLES);
        match provider {
            "anthropic" => drop(embedded.exits(1).says("makes no embeddings")),
            _ => assert_eq!(embedded.ok().json()["vectors"], json!([[0.5, -1.0], [0.25, 2.0]])),
        }
        writeln!(input).unwrap();
        assert_eq!(next(), started["official"][provider], "{provider}");
    }

    // The stub does tell a wrong signature, and a profile serves as well as variables.
    let profile = |secret| {
        let text = format!("[work]\naws_access_key_id = AKIDSTUB\naws_secret_access_key = {secret}\n");
        let file = home.write("credentials", text + "aws_session_token = stub-token-0123456789\n");
        let variables = [("AWS_PROFILE", "work"), ("AWS_SHARED_CREDENTIALS_FILE", &file), VARIABLES[6]];
        run_with(&home, "model_embed", &["--texts", "a"], &variables)
    };
    profile("stub-secret-0123456789").ok();
    profile("another-secret").exits(1).says("it answered 403");
    drop(input);
    assert!(stub.wait().unwrap().success());
}

#[test]
fn an_answer_is_checked_against_its_schema_whichever_way_the_provider_is_told_of_it() {
    let server = TestServer::start(|request| match &*super::last_message(request) {
        "list" => says("```json\n{\"value\": [1, 2]}\n```"),
        "wrong" => says(r#"{"value": [1, "two"]}"#),
        _ => says("I would rather chat."),
    });
    let home = home_with(&server, "");
    let schema = json!({ "type": "array", "items": { "type": "integer" } });
    let ask = |text: &str| {
        run(&home, "model_chat", &["--input", &json!({ "messages": [{ "text": text }], "schema": schema }).to_string()])
    };
    assert_eq!(ask("list").ok().json()["value"], json!([1, 2]));
    assert_eq!(server.requests()[0].json()["response_format"]["json_schema"]["schema"]["properties"]["value"], schema);
    ask("wrong").exits(1).says("does not fit the schema: `1`");
    ask("other").exits(1).says("its answer is not JSON");

    let url = server.url("/v1");
    home.configure(&format!("[models.default]\nprovider = 'deepseek'\nmodel = 'x'\nbase_url = '{url}'"));
    ask("list").ok();
    let sent = server.requests().pop().unwrap().json();
    assert_eq!(sent["response_format"], json!({ "type": "json_object" }));
    assert!(sent["messages"][0]["content"].as_str().unwrap().contains(&schema.to_string()), "{sent}");

    let server = TestServer::start(|request| {
        let tool = &request.json()["tools"][0];
        let call = json!({ "type": "tool_use", "id": "a", "name": tool["name"], "input": { "value": [3] } });
        crate::support::Response::json(&json!({ "type": "message", "content": [call], "stop_reason": "tool_use" }))
    });
    home.configure(&format!("[models.default]\nmodel = 'claude-x'\nbase_url = '{}'", server.url("")));
    let reply = ask("list").ok().json();
    assert_eq!((&reply["value"], &reply["stop"], &reply["usage"]), (&json!([3]), &json!("end"), &Value::Null));
}

#[test]
fn a_tool_keeps_a_name_that_no_provider_takes() {
    let server = TestServer::start(|request| {
        let name = request.json()["tools"][0]["function"]["name"].clone();
        assert!(name.as_str().unwrap().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'), "{name}");
        let call = json!({ "id": "a", "function": { "name": name, "arguments": "{oops" } });
        let choice = json!({ "message": { "tool_calls": [call] }, "finish_reason": "tool_calls" });
        crate::support::Response::json(&json!({ "choices": [choice] }))
    });
    let request = json!({ "messages": [{ "text": "go" }], "tools": ["files/read.all"] }).to_string();
    let reply = run(&home_with(&server, ""), "model_chat", &["--input", &request]).ok().json();
    assert_eq!(reply["message"]["tool_calls"], json!([{ "id": "a", "name": "files/read.all", "arguments": "{oops" }]));
}

/// The messages that `provider` is sent for a call, with what was kept of its reasoning, and its failed result.
fn sent_after_a_call(provider: &str, model: &str, opaque: &Value) -> Value {
    let (home, server) = (TestHome::new(), TestServer::start(|_| crate::support::Response::new(400, "")));
    let section =
        format!("[models.default]\nprovider = '{provider}'\nmodel = '{model}'\nbase_url = '{}'", server.url(""));
    home.configure(&section);
    let call = json!({ "id": "toolu_01", "name": "weather", "arguments": {} });
    let messages = json!([
        { "text": "Weather?" },
        { "role": "assistant", "tool_calls": [call], "opaque": opaque },
        { "role": "tool", "tool_call_id": "toolu_01", "text": "no city", "is_error": true },
    ]);
    let request = json!({ "messages": messages, "tools": ["weather"] }).to_string();
    run_with(&home, "model_chat", &["--input", &request], &VARIABLES).exits(1).says("400");
    server.requests()[0].json()["messages"].take()
}

#[test]
fn a_dialogue_that_another_model_began_is_put_as_each_provider_takes_it() {
    let sent = sent_after_a_call("mistral", "any", &Value::Null);
    let id = sent[1]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(id.len() == 9 && id.chars().all(char::is_alphanumeric) && sent[2]["tool_call_id"] == id, "{sent}");

    let result = |model| sent_after_a_call("bedrock", model, &Value::Null)[2]["content"][0]["toolResult"].take();
    assert_eq!(result("us.anthropic.claude")["status"], "error");
    assert_eq!(result("meta.llama"), json!({ "toolUseId": "toolu_01", "content": [{ "text": "Error: no city" }] }));
}

#[test]
fn openrouter_gets_its_signed_reasoning_back() {
    let thought = |text, signature| json!({ "type": "reasoning.text", "format": "google-gemini-v1", "text": text, "signature": signature });
    let sealed = json!({ "type": "reasoning.encrypted", "data": "c2lnbmVk" });
    let details = [thought("H", ""), thought("m.", "s"), sealed.clone(), thought("unsigned", "")];
    let server = TestServer::start(move |_| {
        let pieces = details.iter().map(|it| json!({ "choices": [{ "delta": { "reasoning_details": [it] } }] }));
        super::stream(&Vec::from_iter(pieces.map(|it| super::event(&it)).chain([super::ending("stop")])))
    });
    let home = TestHome::new();
    home.configure(&super::section("default", &server.url(""), "").replace("openai", "openrouter"));
    let reply = run(&home, "model_chat", &["--input", r#"{"messages": [{"text": "hi"}]}"#]).ok().json();
    let sent = sent_after_a_call("openrouter", "any", &reply["message"]["opaque"]);
    assert_eq!(sent[1]["reasoning_details"], json!([thought("Hm.", "s"), sealed]));
}
