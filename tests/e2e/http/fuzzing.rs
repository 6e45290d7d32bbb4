//! schemathesis, on the OpenAPI document.
//!
//! Invariant: no operation that it is given can name a file, a program or a host. Its token is no admin's,
//! but for the routes that take only names, and what is on offer has no grants.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{counterpart, id, start};
use crate::support::{Served, TestHome, finish, full, guest};

/// Lets it find what exists, as well as what does not.
fn add_examples(document: &mut Value, runs: &[Value], items: &[Value]) {
    let or_any = |known: Vec<&str>| json!({ "anyOf": [{ "enum": known }, { "type": "string" }] });
    let operations =
        document["paths"].as_object_mut().unwrap().values_mut().flat_map(|it| it.as_object_mut().unwrap().values_mut());
    for parameter in operations.filter_map(|it| it.get_mut("parameters")?.as_array_mut()).flatten() {
        match parameter["name"].as_str().unwrap() {
            "run" => parameter["schema"] = or_any(runs.iter().map(id).collect()),
            "id" => parameter["schema"] = or_any(items.iter().map(id).collect()),
            _ => {}
        }
    }
    let fields = &mut document["components"]["schemas"]["StartRun"]["properties"];
    (fields["plugin"], fields["node"]) = (or_any(vec!["guests"]), or_any(vec!["stumble", "interview"]));
}

fn fuzz(server: &Served, token: &str, filter: &[&str], examples: u32) {
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let mut command = counterpart("schemathesis");
    command.args([
        "run",
        "openapi.json",
        "--url",
        &server.url(""),
        "--header",
        &format!("Authorization: Bearer {token}"),
    ]);
    command.args([
        "--phases",
        if full() { "coverage,fuzzing" } else { "fuzzing" },
        "--checks",
        checks,
        "--mode",
        "all",
    ]);
    command.args([
        "--max-examples",
        &examples.to_string(),
        "--seed",
        "1",
        "--generation-database",
        "none",
        "--no-shrink",
    ]);
    command.args(["--suppress-health-check", "all", "--max-redirects", "0", "--request-timeout", "170", "--no-color"]);
    command.args(filter).current_dir(&server.home.work).env("HOME", &server.home.work).env("no_proxy", "*");
    let report = finish(command.stdin(Stdio::null())).ok().stdout;
    assert!(report.contains("generated"), "{report}");
}

#[test]
fn schemathesis_finds_no_fault_of_the_servers() {
    let home = TestHome::new();
    let nodes = ["stumble", "interview", "pass_on", "seek_approval"];
    home.configure(&format!("[plugins.guests]\npath = {:?}\nexpose = {nodes:?}", guest("guests")));
    let (server, token) = (home.serve(), home.token("fuzzer", "run,approve"));
    let inputs = [json!({}), json!({}), json!({ "item": 1 }), json!({ "action": "pay", "item": 1 })];
    let runs = Vec::from_iter(nodes.iter().zip(inputs).map(|(node, input)| start(&server, &token, node, input)));
    let mut document = server.get(&token, "/api/openapi.json").json(200);
    add_examples(&mut document, &runs, &home.wait_for_pending(2));
    // These last as long as a run that waits does.
    let endless = ["/stream", "/await", "follow", "/follow-list", "/stirs", "/relay"];
    let paths = document["paths"].as_object_mut().unwrap();
    paths.retain(|path, _| {
        !endless.iter().any(|end| path.ends_with(end)) && (full() || !path.starts_with("/api/requests/"))
    });
    home.write("openapi.json", document.to_string());

    fuzz(&server, &token, &[], if full() { 30 } else { 4 });
    if full() {
        fuzz(
            &server,
            &home.token("root", "admin"),
            &["--include-path-regex", r"^/api/(plugins|tokens|runs/\{run\}$)"],
            100,
        );
    }
    server.get(&token, "/healthz").json(200);
}
