//! The commands that start runs and act on them, and the runtime behind them.

mod bad_input;
mod deciding;
mod operating;
mod running;
mod runtime;
mod terminal;
mod tui;

use crate::support::{Output, TestHome, guest};

/// A home whose working directory has the test nodes as `nodes.wasm`.
fn home() -> TestHome {
    let home = TestHome::new();
    std::fs::copy(guest("guests"), home.work.join("nodes.wasm")).unwrap();
    home
}

/// One of the plain commands.
fn command(name: &str) -> String {
    std::path::Path::new(guest("commands")).with_file_name(format!("{name}.wasm")).to_str().unwrap().into()
}

/// Runs `plane` with the words of `line`, as a shell would split them.
#[track_caller]
fn plane(home: &TestHome, line: &str) -> Output {
    home.plane(&shlex::split(line).unwrap().iter().map(String::as_str).collect::<Vec<_>>())
}

fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap()
}
