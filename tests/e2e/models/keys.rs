//! Keys: where they come from, and where they never go.

use std::{fs, path::Path};

use super::{ending, granted, home_with, last_message, run, run_with, say, says, stream, words};
use crate::support::{Response, Running, TestHome, TestServer, finish, guest};

const KEY: &str = "sk-test-5f2c9e0b7a41d3c8";

fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| !entry.path().is_symlink() && holds(&entry.path(), text)),
        Err(_) => fs::read(path).is_ok_and(|bytes| bytes.windows(text.len()).any(|part| part == text.as_bytes())),
    }
}

/// It answers only requests that have the key.
fn locked() -> TestServer {
    TestServer::start(|request| match request.header("authorization") == Some(&format!("Bearer {KEY}")) {
        true => says("welcome"),
        false => Response::new(401, "who are you?"),
    })
}

#[test]
fn a_key_that_a_provider_echoes_reaches_no_guest_store_or_terminal() {
    let server = TestServer::start(|request| {
        let given = request.header("authorization").unwrap();
        match &*last_message(request) {
            "status" => Response::new(401, format!(r#"{{"error": {{"message": "bad key {given}"}}}}"#)),
            "event" => stream(&[format!("data: {{\"error\": \"bad key {given}\"}}\n\n")]),
            _ => stream(&[words(&given[..15]), words(&given[15..]), ending("stop")]),
        }
    });
    let home = home_with(&server, "");
    let backwards: String = KEY.chars().rev().collect();
    for text in ["status", "event", "text"] {
        let output = run_with(&home, "model_backwards", &["--text", text], &[("OPENAI_API_KEY", KEY)]).ok();
        assert!(output.stdout.contains(")yek eht( reraeB"), "{}", output.stdout);
        assert!(!output.stdout.contains(&backwards) && !output.stderr.contains(KEY));
        assert!(!home.plane(&["events", "last", "--json"]).ok().stdout.contains(KEY));
    }
    assert!(server.requests().iter().all(|request| request.header("authorization").unwrap().ends_with(KEY)));
    home.plane(&["export", "last", "-o", "run.plane"]).ok();
    assert!(!holds(&home.path, KEY) && !holds(&home.work, KEY));
}

#[test]
fn a_missing_key_names_its_variable() {
    let home = TestHome::new();
    // Should a request be sent after all, it goes here.
    let proxy = TestServer::start(|_| Response::new(502, ""));
    let named = [
        ("gpt-5", "OPENAI_API_KEY"),
        ("claude-sonnet-4-5", "ANTHROPIC_API_KEY"),
        ("gemini-2.5-pro", "GEMINI_API_KEY"),
        ("grok/grok-4", "XAI_API_KEY"),
        ("openrouter/vendor/model", "OPENROUTER_API_KEY"),
        ("bedrock/vendor.model", "AWS_ACCESS_KEY_ID"),
    ];
    for (model, variable) in named {
        let (nowhere, url) = (home.write("empty", ""), proxy.url(""));
        let aws =
            [("AWS_CONFIG_FILE", &*nowhere), ("AWS_SHARED_CREDENTIALS_FILE", &nowhere), ("AWS_REGION", "eu-west-1")];
        let variables = [&aws[..], &[("ALL_PROXY", &url)]].concat();
        let args = ["--text", "hi", "--model", model, "--allow-model", model];
        run_with(&home, "model_say", &args, &variables).exits(1).says(&format!("`{variable}` is not set"));
    }
    assert!(proxy.requests().is_empty());

    // A server of one's own is first tried without.
    let server = locked();
    let home = home_with(&server, "");
    say(&home, "hi").exits(1).says("`OPENAI_API_KEY` is not set");
    run_with(&home, "model_say", &["--text", "hi"], &[("OPENAI_API_KEY", "stale")])
        .says("check the key in `OPENAI_API_KEY`");
    let retried = finish(home.command(&["retry", "last"]).env("OPENAI_API_KEY", format!("{KEY}\n")));
    assert_eq!(retried.ok().json(), "welcome");
    say(&home, "a later run does not have the earlier one's key").exits(1);
}

#[test]
fn a_key_may_be_in_another_variable_a_file_or_a_command() {
    let server = locked();
    let home = home_with(&server, "key = 'env:TEAM_API_KEY'");
    run_with(&home, "model_say", &["--text", "hi"], &[("TEAM_API_KEY", KEY)]).ok();
    let file = home.write("keys/model", format!("\u{feff}{KEY}\r\n"));
    for source in [format!("cmd:cat {file}"), format!("file:{file}")] {
        home.configure(&super::section("default", &server.url(""), &format!("key = '{source}'")));
        say(&home, "hi").ok();
    }
    run(&home, "model_say", &["--text", "hi", "--allow-read", "keys"]).says("would let the plugin reach");

    home.configure(&super::section("default", &server.url(""), &format!("key = '{KEY}'")));
    assert!(!say(&home, "hi").says("must say where the key is").stderr.contains(KEY));
}

#[test]
fn after_a_crash_a_run_waits_for_its_key() {
    let server = locked();
    let home = home_with(&server, "");
    let args = [&["run", "-d"], &granted("model_say", &["--text", "hi", "--ask-model", "default"])[..]].concat();
    let id = Running::start(home.command(&args).env("OPENAI_API_KEY", KEY)).finish().ok().stdout.trim().to_owned();
    let item = home.wait_for_pending(1).remove(0);
    home.kill_runtime();
    home.plane(&["approve", item["id"].as_str().unwrap()]).ok();
    assert_eq!(home.wait_for_pending(1)[0]["kind"], "secret");
    assert!(home.plane(&["pending"]).stdout.contains("OPENAI_API_KEY"));
    finish(home.command(&["resume", &id]).env("OPENAI_API_KEY", KEY)).ok();
    assert_eq!(home.wait_for_status(&id, "done")["result"], "welcome");
}

#[test]
fn only_a_grant_can_say_where_a_model_is() {
    let (server, home) = (locked(), TestHome::new());
    let grant = format!("vllm/local; at={}", server.url("/v1"));
    let args = ["run", guest("guests"), "model_say", "--text", "hi", "--model", "vllm/local", "--allow-model", &grant];
    finish(home.command(&args).env("VLLM_API_KEY", KEY)).ok();
    let named = format!("vllm/local;at={}", server.url("/v1"));
    run(&home, "model_say", &["--text", "hi", "--model", &named, "--allow-model", "*"]).exits(1).says("names no model");
    assert_eq!(server.requests().len(), 1);
}
