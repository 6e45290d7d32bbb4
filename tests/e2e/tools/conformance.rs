//! The client scenarios of MCP's own conformance suite, played through the real binary.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use serde_json::Value;

use crate::support::{TestHome, finish, full, guest, repository, tools::python_script};

/// Extensions for machines, which log in without a person.
const UNSUPPORTED: [&str; 3] = ["client-credentials-basic", "client-credentials-jwt", "cross-app-access-complete-flow"];
/// It allows 200 ms, which a loaded machine cannot promise.
const TIMED_CHECK: &str = "client-sse-retry-timing";

/// Each `checks.json` under `directory`, by its scenario's name and time.
fn results(directory: PathBuf) -> BTreeMap<String, Vec<Value>> {
    match fs::read(directory.join("checks.json")) {
        Ok(checks) => {
            [(directory.file_name().unwrap().display().to_string(), serde_json::from_slice(&checks).unwrap())].into()
        }
        Err(_) => fs::read_dir(directory).unwrap().flat_map(|entry| results(entry.unwrap().path())).collect(),
    }
}

#[test]
fn the_suites_client_scenarios_pass() {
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
    suite.args(["client", "--suite", "all", "--timeout", "600000", "--command", &client, "--output-dir"]);
    let output = finish(suite.arg(&home.work).env("NO_PROXY", "localhost,127.0.0.1"));

    let mut results = results(home.work.clone());
    results.retain(|name, _| !UNSUPPORTED.iter().any(|unsupported| name.starts_with(unsupported)));
    assert_eq!(results.len(), 23, "{output:?}");
    let mut failed = Vec::new();
    for (scenario, checks) in &results {
        assert!(checks.iter().any(|check| check["status"] == "SUCCESS"), "{scenario}: {checks:#?}");
        let bad = checks.iter().filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING");
        let bad = bad.filter(|check| full() || check["id"] != TIMED_CHECK);
        failed.extend(bad.map(|check| format!("{scenario}: {} {}", check["id"], check["description"])));
    }
    assert_eq!(failed, [] as [String; 0]);
}
