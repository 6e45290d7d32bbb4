//! What a guest can and cannot do: plain commands, files and limits.

mod commands;
pub mod files;
mod limits;
mod testsuite;
mod wandering;

use std::path::Path;

use serde_json::json;

use crate::support::{TestHome, guest_for};

const TARGETS: [&str; 2] = ["wasm32-wasip2", "wasm32-wasip1"];

/// A program of `tests/commands`.
pub fn command_for(name: &str, target: &str) -> String {
    Path::new(guest_for("commands", target)).with_file_name(format!("{name}.wasm")).to_str().unwrap().into()
}

pub fn command(name: &str) -> String {
    command_for(name, TARGETS[0])
}

#[track_caller]
fn assert_replays(home: &TestHome, run: &str) {
    let replayed = home.json(&["replay", run]);
    assert_eq!(replayed["differences"], json!([]));
    assert_ne!(replayed["nodes"], 0);
}
