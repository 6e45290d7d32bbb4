//! `plugins/agent`.

mod fence;
mod record;
mod tools;

use serde_json::{Value, json};

use crate::support::{Output, TestHome, guest};

/// `plane run` of the agent with the model `default`, before any flags.
fn words<'a>(task: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&[guest("agent"), "--task", task, "--allow-model", "default"], flags].concat()
}

fn attempt(home: &TestHome, flags: &[&str]) -> Output {
    home.plane(&[&["run"], &words("Do it.", flags)[..]].concat())
}

/// A scripted model's reply that proposes these calls.
fn proposing(calls: &[(&str, Value)]) -> Value {
    let calls = calls.iter().map(|(name, arguments)| json!({ "name": name, "arguments": arguments }));
    json!({ "tool_calls": Value::from_iter(calls) })
}

fn nodes(home: &TestHome, run: &str) -> Vec<Value> {
    home.json(&["show", run])["nodes"].as_array().unwrap().clone()
}

/// The type and the status of each node that stands for a proposal.
fn proposals(home: &TestHome) -> Vec<String> {
    let nodes = nodes(home, "last").into_iter().filter(|node| node["name"] != "turn").skip(1);
    nodes.map(|node| format!("{} {}", node["name"].as_str().unwrap(), node["status"].as_str().unwrap())).collect()
}
