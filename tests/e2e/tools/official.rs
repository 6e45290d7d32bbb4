//! Against the Python SDK's server.

use serde_json::json;

use super::{call, pending, result};
use crate::support::{
    TestHome,
    tools::{python_script, python_server},
};

/// `address` is what `[tools.NAME]` needs to reach the server.
fn works_in_both_generations(address: &str) -> TestHome {
    let home = TestHome::new();
    home.configure(&format!("[tools.new]\n{address}\n[tools.old]\n{address}\nhandshake = true\n"));
    for (server, version) in [("new", "2026-07-28"), ("old", "2025-11-25")] {
        let call = |tool: &str, arguments, flags| call(&home, &format!("{server}/{tool}"), &arguments, flags);
        assert_eq!(call("version", json!({}), &[]).ok().json()["result"], version);
        assert_eq!(call("add", json!({ "a": 2, "b": 3 }), &[]).ok().json()["result"], 5);
        assert!(home.plane(&["events", "last"]).ok().stdout.contains("repeatable"));
        call("refund", json!({}), &[]).exits(1).says("the till is empty");
        call("ship", json!({ "item": "tea" }), &["--no-wait"]).exits(3);
        home.plane(&["answer", &pending(&home, "question", "Where shall the tea go?"), "--city", "Leeds"]).ok();
        assert_eq!(result(&home)["result"], "tea to Leeds, express: False");
    }
    home
}

#[test]
fn over_standard_streams() {
    let [python, script] = python_script("mcp_server.py");
    works_in_both_generations(&format!("command = {python:?}\nargs = [{script:?}]"));
}

#[test]
fn over_http_where_a_question_needs_nothing_held_open() {
    let (_server, url) = python_server("mcp_server.py", &["http"]);
    let home = works_in_both_generations(&format!("url = '{url}/mcp'"));
    call(&home, "new/ship", &json!({ "item": "jam" }), &["--no-wait"]).exits(3);
    home.kill_runtime();
    home.plane(&["answer", &pending(&home, "question", "jam"), "--city", "York"]).ok();
    assert_eq!(result(&home)["result"], "jam to York, express: False");
}
