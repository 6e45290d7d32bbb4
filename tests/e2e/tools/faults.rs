use serde_json::{Map, json};

use super::{call, home_with, pending, result, start};
use crate::support::{Response, TestHome, TestServer, wait_until};

#[test]
fn a_server_that_cannot_start_or_be_reached_is_a_failure() {
    let (home, web) =
        (TestHome::new(), TestServer::start(|_| Response::ok("<html>").header("content-type", "text/html")));
    let (hangs_up, stalls) = (TestServer::start(|_| Response::HangUp), TestServer::start(|_| Response::Stall));
    for (section, flags, problem) in [
        ("command = 'no-such-server'".into(), &[][..], "cannot start no-such-server"),
        (
            "command = 'sh'\nargs = ['-c', 'echo no licence >&2; exit 3']".into(),
            &[],
            "exit status: 3, saying: no licence",
        ),
        ("command = 'sleep'\nargs = ['600']".into(), &["--max-effect-time", "1s"], "did not list its tools within 1s"),
        (format!("url = '{}'", web.url("/")), &[], "text/html"),
        (format!("url = '{}'", hangs_up.url("/")), &[], "the MCP server `a`"),
        (format!("url = '{}'", stalls.url("/")), &["--max-effect-time", "1s"], "within 1s"),
    ] {
        home.configure(&format!("[tools.a]\n{section}\n"));
        call(&home, "a/b", &json!({}), flags).exits(1).says(problem);
    }
}

#[test]
fn a_lost_read_is_repeated_and_a_lost_write_is_in_doubt() {
    let home = home_with(&json!({ "read": { "does": "die", "read_only": true }, "write": { "does": "die" } }));
    call(&home, "box/read", &json!({}), &[]).exits(1).says("exit status: 7, saying: out of luck");
    assert_eq!(home.tool_calls("box").len(), 3);

    call(&home, "box/write", &json!({}), &["--no-wait"]).exits(3);
    home.plane(&["resolve", &pending(&home, "in-doubt", "out of luck"), "--happened", "--result", "written"]).ok();
    assert_eq!((result(&home), home.tool_calls("box").len()), (json!("written"), 4));

    call(&home, "box/read", &json!({}), &["--allow-tool", "box; once", "--no-wait"]).exits(3);
}

#[test]
fn a_write_that_a_crash_cuts_short_is_not_sent_again() {
    let home = home_with(&json!({ "write": { "does": "hang" } }));
    start(&home, "box/write", &json!({}), &["-d"]).finish().ok();
    wait_until("the call", || home.tool_calls("box").len() == 1);
    home.kill_runtime();
    pending(&home, "in-doubt", "box/write");
    assert_eq!(home.tool_calls("box").len(), 1);
}

#[test]
fn a_call_that_hangs_runs_out_of_time_or_is_cancelled_and_the_server_is_told() {
    let home = home_with(&json!({ "hang": { "does": "hang", "read_only": true }, "echo": { "does": "echo" } }));
    let told = || home.tool_calls("box").iter().filter(|it| it["cancelled"] == true).count();
    call(&home, "box/echo", &json!({}), &[]).ok();
    call(&home, "box/hang", &json!({}), &["--max-effect-time", "1s"]).exits(1).says("no reply within 1s");
    wait_until("the first cancellation", || told() == 1);
    start(&home, "box/hang", &json!({}), &["-d"]).finish().ok();
    wait_until("the second call", || home.tool_calls("box").len() == 4);
    home.plane(&["cancel", "last"]).ok();
    wait_until("the second cancellation", || told() == 2);
}

#[test]
fn chatter_is_passed_over_and_a_flood_is_cut_off() {
    let home =
        home_with(&json!({ "chatter": { "does": "chatter" }, "repeat": { "does": "repeat", "read_only": true } }));
    let ping = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n";
    let log = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\"}\n";
    for (text, problem) in [("noise\n", "floods"), (log, "floods"), (ping, "floods"), ("no line end", "16 MiB")] {
        call(&home, "box/repeat", &json!({ "text": text }), &[]).exits(1).says(problem);
    }
    assert_eq!(call(&home, "box/chatter", &json!({ "a": 1 }), &[]).ok().json(), json!({ "a": 1 }));
}

#[test]
fn a_list_of_tools_and_a_set_of_questions_must_end() {
    let server = TestServer::start(|request| {
        let (message, form) = (request.json(), json!({ "type": "object", "properties": {} }));
        let question = json!({ "method": "elicitation/create", "params": { "message": "?", "requestedSchema": form } });
        let questions = Map::from_iter((0..65).map(|key| (key.to_string(), question.clone())));
        let mut result = match message["method"].as_str().unwrap() {
            "server/discover" => json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } }),
            "tools/list" if request.path == "/endless" => json!({ "tools": [], "nextCursor": "more" }),
            "tools/list" => {
                json!({ "tools": [{ "name": "b", "inputSchema": form, "annotations": { "readOnlyHint": true } }] })
            }
            _ => json!({ "resultType": "input_required", "inputRequests": questions }),
        };
        (result["ttlMs"], result["cacheScope"]) = (0.into(), "private".into());
        result.as_object_mut().unwrap().entry("resultType").or_insert("complete".into());
        Response::json(&json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    });
    let home = TestHome::new();
    for (path, problem) in [("/endless", "within 1000 pages"), ("/curious", "65 questions at once, and may ask 64")] {
        home.configure(&format!("tools.a.url = '{}'", server.url(path)));
        call(&home, "a/b", &json!({}), &[]).exits(1).says(problem);
    }
}
