//! The MCP, A2A and AG-UI servers, as their official clients and plain HTTP see them.

mod a2a;
mod agui;
mod mcp;

use std::{path::Path, process::Command};

use serde_json::json;

use crate::support::{Output, Response, Running, TestHome, TestServer, guest, repository};

/// Offers the guest `desk`. `more` goes on in its section.
fn home(more: &str) -> TestHome {
    let home = TestHome::new();
    home.expose("desk", guest("desk"), more);
    home
}

/// Gives the guest a model that streams `It is five.`, and another `plane mcp` as its tools.
fn home_with_services() -> (TestHome, TestServer) {
    let model = TestServer::start(|_| {
        let chunk = |text, stop: Option<&str>| json!({ "choices": [{ "index": 0, "delta": { "content": text }, "finish_reason": stop }] });
        let [first, second] = [chunk("It is ", None), chunk("five.", Some("stop"))];
        Response::ok(format!("data: {first}\n\ndata: {second}\n\ndata: [DONE]\n\n"))
            .header("content-type", "text/event-stream")
    });
    let home = TestHome::new();
    let (program, path, wasm, host) = (&home.program, &home.path, guest("desk"), model.host());
    let services = format!(
        "[plugins.desk.grants]\nallow-model = 'default'\nallow-tool = 'inner'\n\
         [models.default]\nprovider = 'openai'\nmodel = 'scripted'\nbase_url = 'http://{host}/v1'\n\
         [tools.inner]\ncommand = {program:?}\nargs = ['mcp', {wasm:?}, '--node', 'add']\nenv = {{ PLANE_HOME = {path:?} }}"
    );
    home.expose("desk", wasm, &services);
    (home, model)
}

/// Runs a script of `tests/counterparts` in the surroundings of `home`'s own commands.
pub fn counterpart(home: &TestHome, script: &str, args: &[&str]) -> Output {
    let (python, node) =
        (repository().join("target/tools/counterparts/bin/python"), repository().join("target/tools/node/bin"));
    let mut command = Command::new(if script.ends_with(".py") { python } else { "node".into() });
    command.env("PATH", path_with(&node));
    command.arg(repository().join("tests/counterparts").join(script)).args(args);
    Running::start(like(home, &mut command)).finish()
}

fn path_with(first: &Path) -> String {
    format!("{}:{}", first.display(), std::env::var("PATH").unwrap())
}

fn like<'a>(home: &TestHome, command: &'a mut Command) -> &'a mut Command {
    for (name, value) in home.command(&[]).get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.current_dir(&home.work)
}

pub fn program(home: &TestHome) -> &str {
    home.program.to_str().unwrap()
}

/// What the shell commands of a page print, with `plane` on the path and these variables set.
pub fn as_documented(home: &TestHome, page: &str, variables: &[(&str, &str)]) -> String {
    let path = path_with(home.program.parent().unwrap());
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &crate::support::blocks(page, "sh").concat()]);
    like(home, &mut shell).env("PATH", path).envs(variables.iter().copied());
    Running::start(&mut shell).finish().ok().stdout
}
