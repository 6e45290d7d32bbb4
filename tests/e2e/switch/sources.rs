//! The sources that are not named files.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{stage, switch};
use crate::support::{Response, Running, TestHome, TestServer, chat::says, guest};

#[test]
fn agents_are_found_in_their_usual_places_newest_first() {
    let home = TestHome::new();
    let reply = |id, tokens| {
        let message = json!({ "id": id, "content": "Hi", "usage": { "input_tokens": tokens, "output_tokens": 1 } });
        json!({ "parentUuid": null, "type": "assistant", "message": message }).to_string()
    };
    let old = home.write(".claude/projects/a/old.jsonl", reply("old", 100));
    std::fs::File::open(old).unwrap().set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    home.write(".claude/projects/a/new.jsonl", reply("new", 20));
    let gemini = json!({ "sessionId": "s", "projectHash": "p", "messages": [{ "id": "1", "type": "gemini", "tokens": { "input": 3 } }] });
    home.write(".gemini/tmp/a/chats/session-1.json", gemini.to_string());
    home.write(
        ".aider.chat.history.md",
        "# aider chat started at 2026-01-01 10:00:00\n> Tokens: 1 sent, 1 received.\n",
    );
    let mut command = home.command(&["switch", "import", "--json", "--agents", "--agent-limit", "2"]);
    for name in ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
        command.env_remove(name);
    }
    let found = Running::start(command.env("HOME", &home.work)).finish().ok().json();
    assert_eq!([&found["model_calls"], &found["input_tokens"], &found["skipped"][0]["count"]], [2, 23, 1]);
}

#[test]
fn devins_sessions_are_tasks_and_their_acus_are_no_tokens() {
    let server = TestServer::start(|request| {
        let page =
            |item, more: bool| Response::json(&json!({ "items": [item], "end_cursor": "next", "has_next_page": more }));
        match request.path.strip_prefix("/v3/organizations/org/sessions") {
            _ if request.header("authorization") != Some("Bearer key") => Response::new(401, ""),
            Some("?first=200") => page(json!({ "session_id": "a", "acus_consumed": 1.5 }), true),
            Some("?first=200&after=next") => page(json!({ "session_id": "devin-b", "acus_consumed": 2 }), false),
            Some("/devin-a/messages?first=200" | "/devin-b/messages?first=200") => {
                page(json!({ "source": "user", "message": "Fix the build" }), false)
            }
            _ => Response::new(404, ""),
        }
    });
    let (home, url) = (TestHome::new(), server.url(""));
    let import = |key| {
        switch(
            &home,
            &["import", "--devin", "--json"],
            &[("DEVIN_API_URL", &url), ("DEVIN_ORG_ID", "org"), ("DEVIN_API_KEY", key)],
        )
    };
    import("").exits(1).says("DEVIN_API_KEY");
    import("wrong").exits(1).says("401");
    import("key").ok();
    let found = import("key").ok().json();
    assert_eq!(
        json!([found["tasks"], found["new_records"], found["model_calls"], found["input_tokens"]]),
        json!([2, 0, null, null])
    );
    assert_eq!(stage(&home, &["profile"])["acus"], 3.5);
    stage(&home, &["map"]);
    assert_eq!(stage(&home, &["cases"])["workflows"][0]["left_out"], "good for discovery, not replay");
}

#[test]
fn planes_own_runs_are_imported_without_its_replays() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| says("Hello")));
    home.configure(&format!(
        "[models.default]\nprovider = 'openai'\nmodel = 'stub'\nbase_url = '{}'",
        server.url("/v1")
    ));
    home.run(&[guest("guests"), "model_say", "--allow-model", "default", "--text", "Hi"]);
    let ran = stage(
        &home,
        &[
            "run",
            "--runs",
            "--target",
            "openai",
            "--target-model",
            "stub",
            "--base-url",
            &server.url("/v1"),
            "--remote",
        ],
    );
    let case = &ran["report"]["workflows"][0]["cases"][0];
    assert_eq!([&case["asked"], &case["baseline"][0], &case["target"][0]], ["Hi", "Hello", "Hello"]);
    let found = stage(&home, &["import", "--runs"]);
    assert_eq!([&found["model_calls"], &found["input_tokens"], &found["output_tokens"]], [1, 10, 5]);
}

#[test]
fn the_calls_that_a_fork_copied_count_once() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| says("Hello")));
    home.configure(&crate::support::chat::alias("default", &server));
    home.run(&[guest("guests"), "model_twice", "--allow-model", "default"]);
    home.plane(&["fork", "last", "--at", "model_say", "--text", "other"]).ok();
    assert_eq!(stage(&home, &["import", "--runs"])["model_calls"], 3);
}
