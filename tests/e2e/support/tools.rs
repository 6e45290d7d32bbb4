//! MCP servers for tests: one that does as it is told, and those on the official SDKs.

use std::{fs, process::Command};

use serde_json::Value;

use super::{Running, TestHome, repository};

/// The interpreter that has the official SDKs, and a script in `tests/counterparts`.
pub fn python_script(name: &str) -> [String; 2] {
    let whole = |path: &str| repository().join(path).to_str().unwrap().to_owned();
    [whole("target/tools/counterparts/bin/python"), whole(&format!("tests/counterparts/{name}"))]
}

/// Starts a script that first prints `URL listening`, and gives it with that URL.
pub fn python_server(name: &str, args: &[&str]) -> (Running, String) {
    let [python, script] = python_script(name);
    let server = Running::start(Command::new(python).arg(script).args(args));
    server.wait_for("listening\n");
    let url = server.stdout().split_once(' ').unwrap().0.to_owned();
    (server, url)
}

impl TestHome {
    /// The section of `config.toml` for a server with these tools, such as
    /// `{"read": {"text": "hello", "read_only": true}}`. `tests/counterparts/tool_server.py` has the keys.
    pub fn tool_server(&self, name: &str, tools: &Value) -> String {
        let ([python, script], log) =
            (python_script("tool_server.py"), self.work.with_file_name(format!("{name}.log")));
        let args = Value::from(["-S", &script, log.to_str().unwrap(), &tools.to_string()].to_vec());
        format!("[tools.{name}]\ncommand = {python:?}\nargs = {args}\n")
    }

    /// What that server has been sent: `{tool, arguments}` or `{cancelled}`.
    pub fn tool_calls(&self, name: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.work.with_file_name(format!("{name}.log"))).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}
