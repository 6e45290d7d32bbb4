//! Packs: making, installing and moving them, and what they can and cannot do once installed.

mod application;
mod consent;
mod first_party;
mod installing;
mod isolation;
mod registry;

use serde_json::{Value, json};

use crate::support::{TestHome, guest};

/// Writes a project called `name` around the test plugin, and gives the path of its pack.
fn pack(home: &TestHome, name: &str, manifest: &str) -> String {
    project(home, name, manifest);
    let file = home.work.join(format!("{name}.pack")).display().to_string();
    home.plane(&["pack", &format!("src/{name}"), "-o", &file]).ok();
    file
}

fn project(home: &TestHome, name: &str, manifest: &str) {
    let plugins = format!("[plugins]\n{name} = {:?}\n", guest("pack-guest"));
    home.write(&format!("src/{name}/plane.toml"), format!("name = \"{name}\"\n{manifest}\n{plugins}"));
}

fn install(home: &TestHome, name: &str, manifest: &str, flags: &[&str]) {
    home.plane(&[&["install", &pack(home, name, manifest), "--yes"], flags].concat()).ok();
}

/// A `[[grants]]` for each `KIND=WHAT`.
fn asks(requests: &[&str]) -> String {
    let table = |request: &&str| {
        let (kind, what) = request.split_once('=').unwrap();
        format!("[[grants]]\n{kind} = {what:?}\nreason = \"For the test\"\n")
    };
    requests.iter().map(table).collect()
}

fn input(deeds: Value) -> String {
    json!({ "deeds": deeds }).to_string()
}

/// What came of each deed.
#[track_caller]
fn attempt(home: &TestHome, target: &str, deeds: Value, flags: &[&str]) -> Value {
    home.run(&[&[target, "attempt", "--input", &input(deeds)], flags].concat())
}

fn installed(home: &TestHome) -> Vec<Value> {
    home.json(&["packs"]).as_array().unwrap().clone()
}
