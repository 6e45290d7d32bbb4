//! `plane serve`: its routes, guards and streams, the command line through it, and hooks.

mod fuzzing;
mod guards;
mod hooks;
mod notices;
mod remote;
mod roles;
mod routes;
mod streams;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Output, Running, Served, TestHome, blocks, guest};

/// Text that would do harm in a terminal, a page or a stream of events.
const HOSTILE: &str = "\u{1b}[2J<script>alert(1)</script>\r\n\nid: 999\nevent: end\ndata: {}\n\n{link}\u{202e}";

/// A home that offers the tests' nodes as `guests`. `more` goes on in that plugin's section.
fn offering(more: &str) -> TestHome {
    let home = TestHome::new();
    home.expose("guests", guest("guests"), more);
    home
}

/// How a new run stands once it has ended or needs a person.
#[track_caller]
fn start(server: &Served, token: &str, node: &str, input: Value) -> Value {
    server.post(token, "/api/runs", &json!({ "plugin": "guests", "node": node, "input": input, "wait": 170 })).json(201)
}

fn id(of: &Value) -> &str {
    of["id"].as_str().unwrap()
}

fn counterpart(program: &str) -> Command {
    Command::new(crate::support::repository().join("target/tools/counterparts/bin").join(program))
}

/// Runs the first shell block of a page, beside `hello.wasm`.
fn follow_the_manual(server: &Served, page: &str) -> Output {
    let (home, mut shell) = (server.home, Command::new("bash"));
    let path = format!("{}:{}", home.program.parent().unwrap().display(), std::env::var("PATH").unwrap());
    shell.args(["-euc", &blocks(page, "sh")[0].replace("localhost:7526", &server.address)]).current_dir(&home.work);
    shell.env("PATH", path).env("PLANE_HOME", &home.path).env("no_proxy", "*").env_remove("PLANE_SERVER");
    Running::start(shell.stdin(std::process::Stdio::null())).finish().ok()
}

#[test]
fn the_manuals_commands_work() {
    let home = TestHome::new();
    let wasm = home.write("hello.wasm", std::fs::read(guest("hello")).unwrap());
    home.configure(&blocks("http.md", "toml").concat().replace("~/hello.wasm", &wasm));
    let server = home.serve();
    let printed = follow_the_manual(&server, "http.md").stdout;
    for part in ["Ada", "\"next\":null", "event: end", "Bo"] {
        assert!(printed.contains(part), "{printed}");
    }
    let printed = follow_the_manual(&server, "webhooks.md").stdout;
    assert!(printed.contains("\"duplicate\":false") && printed.contains("Ada"), "{printed}");
}
