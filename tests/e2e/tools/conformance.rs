//! The client scenarios of MCP's own conformance suite, played through the real binary.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use serde_json::Value;

use crate::support::{TestHome, finish, full, guest, repository, tools::python_script};

/// Extensions for machines, which log in without a person.
const UNSUPPORTED: [&str; 3] = ["client-credentials-basic", "client-credentials-jwt", "cross-app-access-complete-flow"];
/// They race the server's timers, so they hold only for a scenario that has the machine to itself.
const TIMED: [&str; 2] = ["client-sse-retry-timing", "client-sse-last-event-id"];

/// Each `checks.json` under `directory`, by its scenario's name and time.
fn results(directory: PathBuf) -> BTreeMap<String, Vec<Value>> {
    match fs::read(directory.join("checks.json")) {
        Ok(checks) => {
            [(directory.file_name().unwrap().display().to_string(), serde_json::from_slice(&checks).unwrap())].into()
        }
        Err(_) => fs::read_dir(directory).unwrap().flat_map(|entry| results(entry.unwrap().path())).collect(),
    }
}

/// Plays the scenarios that `choice` selects, and fails for any failure or warning but those `excused`.
fn passes(choice: [&str; 2], count: usize, excused: &[&str]) {
    let home = TestHome::new();
    home.plane(&["inspect", guest("guests")]).ok();
    let (cache, [python, script]) = (home.path.join("cache"), python_script("conformance_client.py"));
    let client = format!("{python} -S {script} {} {} {}", home.program.display(), guest("guests"), cache.display());
    let mut suite = Command::new("node");
    suite.env(
        "PATH",
        format!("{}:{}", repository().join("target/tools/node/bin").display(), std::env::var("PATH").unwrap()),
    );
    suite.arg(repository().join("tests/counterparts/node_modules/.bin/conformance"));
    suite.args(["client", choice[0], choice[1], "--timeout", "600000", "--command", &client, "--output-dir"]);
    let output = finish(suite.arg(&home.work).env("NO_PROXY", "localhost,127.0.0.1"));

    let mut results = results(home.work.clone());
    results.retain(|name, _| !UNSUPPORTED.iter().any(|unsupported| name.starts_with(unsupported)));
    assert_eq!(results.len(), count, "{output:?}");
    let mut failed = Vec::new();
    for (scenario, checks) in &results {
        assert!(checks.iter().any(|check| check["status"] == "SUCCESS"), "{scenario}: {checks:#?}");
        let bad = checks.iter().filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING");
        let bad = bad.filter(|check| !excused.iter().any(|id| check["id"] == *id));
        failed.extend(bad.map(|check| format!("{scenario}: {} {}", check["id"], check["description"])));
    }
    assert_eq!(failed, [] as [String; 0]);
}

#[test]
fn the_suites_client_scenarios_pass() {
    passes(["--suite", "all"], 23, &TIMED);
    if full() {
        passes(["--scenario", "sse-retry"], 1, &[]);
    }
}
