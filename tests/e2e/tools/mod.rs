//! MCP servers and A2A agents.

mod agents;
mod conformance;
mod credentials;
mod faults;
mod official;
mod questions;
mod using;

use serde_json::{Value, json};

use crate::support::{Output, Running, TestHome, guest};

/// A home whose server `box` has these tools.
fn home_with(tools: &Value) -> TestHome {
    let home = TestHome::new();
    home.configure(&home.tool_server("box", tools));
    home
}

/// Starts a run of one call, with all of the tool's server granted unless `flags` grant a tool.
fn start(home: &TestHome, tool: &str, arguments: &Value, flags: &[&str]) -> Running {
    Running::start(&mut command(home, tool, arguments, flags))
}

fn command(home: &TestHome, tool: &str, arguments: &Value, flags: &[&str]) -> std::process::Command {
    let input = json!({ "tool": tool, "arguments": arguments }).to_string();
    let mut command = home.command(&[&["run", guest("guests"), "tool_call", "--input", &input], flags].concat());
    if !flags.iter().any(|flag| flag.ends_with("-tool")) {
        command.args(["--allow-tool", tool.split('/').next().unwrap()]);
    }
    command
}

fn call(home: &TestHome, tool: &str, arguments: &Value, flags: &[&str]) -> Output {
    start(home, tool, arguments, flags).finish()
}

/// The id of the one pending item, once it is of this kind and its summary holds `text`.
#[track_caller]
fn pending(home: &TestHome, kind: &str, text: &str) -> String {
    let items = home.wait_for_pending(1);
    assert!(items.len() == 1 && items[0]["kind"] == kind && items[0].to_string().contains(text), "{items:#?}");
    items[0]["id"].as_str().unwrap().into()
}

#[track_caller]
fn result(home: &TestHome) -> Value {
    home.wait_for_status("last", "done")["result"].take()
}

#[track_caller]
fn passes_as_a_case(home: &TestHome, run: &str) {
    home.write("Cargo.toml", "[package]\nname = \"cases\"\n");
    home.plane(&["test", "--plugin", guest("guests"), "--save", run]).ok();
    home.plane(&["test", "--plugin", guest("guests")]).ok();
}
