//! Runs that meet SIGKILL and a full disk. The engine's own tests simulate many more cases.

mod disk;
mod doubts;
mod payouts;
mod retries;
mod waiting;

use serde_json::Value;

use crate::support::{TestHome, TestServer, guest};

/// Starts a node of the test guest that may reach `server`.
fn start(home: &TestHome, server: &TestServer, node_and_flags: &[&str]) -> String {
    let (url, host) = (server.url(""), server.host());
    home.detach(&[&[guest("guests")], node_and_flags, &["--server", &url, "--allow-net", &host]].concat())
}

fn paths(server: &TestServer) -> Vec<String> {
    server.requests().into_iter().map(|request| request.path).collect()
}

fn id(item: &Value) -> &str {
    item["id"].as_str().unwrap()
}

fn nodes_named<'a>(shown: &'a Value, name: &str) -> Vec<&'a Value> {
    shown["nodes"].as_array().unwrap().iter().filter(|node| node["name"] == name).collect()
}

/// The test guest, as if its author had changed it and built it again.
pub fn other_build() -> Vec<u8> {
    const FIRST: &[u8] = b"this build: first";
    let mut wasm = std::fs::read(guest("guests")).unwrap();
    let at = wasm.windows(FIRST.len()).position(|bytes| bytes == FIRST).unwrap();
    wasm[at..][..FIRST.len()].copy_from_slice(b"this build: other");
    wasm
}
