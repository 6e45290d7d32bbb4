//! What the routes do, as a `curl` user meets them.

use serde_json::{Value, json};

use super::{id, offering, start};
use crate::support::{Response, TestHome, TestServer, guest};

#[test]
fn a_run_is_started_approved_and_recorded_under_the_tokens_names() {
    let home = offering("");
    let (server, ci, ada) = (home.serve(), home.token("ci", "run"), home.token("ada", "approve"));
    let offer = server.get(&ci, "/api/offers").json(200)[0].take();
    assert!(offer["nodes"].as_array().unwrap().iter().any(|node| node["input"]["properties"]["cups"].is_object()));

    let run = start(&server, &ci, "seek_approvals", json!({ "action": "pay", "count": 2 }));
    assert_eq!(run["status"], "waiting");
    let page = server.get(&ada, "/api/pending?limit=1").json(200);
    let first = format!("/api/pending/{}", id(&page["items"][0]));
    server.post(&ada, &format!("{first}/approve"), &json!({ "params": { "item": 9 } })).json(400);
    server.post(&ada, &format!("{first}/approve"), &json!({})).json(200);
    server.post(&ada, &format!("{first}/approve"), &json!({})).json(409);
    // The next page misses nothing, though the first has been decided.
    let rest = server.get(&ada, &format!("/api/pending?from={}", page["next"].as_str().unwrap())).json(200);
    let second = format!("/api/pending/{}", id(&rest["items"][0]));
    server.post(&ada, &format!("{second}/reject"), &json!({ "reason": "too much" })).json(200);
    home.wait_for_status(id(&run), "done");
    let result = server.get(&ci, &format!("/api/runs/{}/outcome", &id(&run)[..6])).json(200)["result"].to_string();
    assert!(result.contains("\"ada\"") && result.contains("too much"), "{result}");

    let (mut events, mut from) = (Vec::new(), json!(0));
    while !from.is_null() {
        let mut page = server.get(&ci, &format!("/api/runs/last/events?complete=true&limit=7&from={from}")).json(200);
        events.append(page["events"].as_array_mut().unwrap());
        from = page["next"].take();
    }
    assert_eq!(events, home.plane(&["events", "last", "--json"]).ok().json_lines());
    assert_eq!(events[0]["actor"], "person:ci");
    assert!(events.iter().filter(|event| event["kind"] == "decided").all(|event| event["actor"] == "person:ada"));
    assert_eq!(server.get(&ci, "/api/runs/last?complete=true").json(200), home.json(&["show", "last"]));
    let logs = server.get(&ci, "/api/runs/last/logs?limit=1").json(200);
    assert_eq!((&logs["lines"][0]["text"], &logs["next"]), (&json!("pay"), &json!(1)));

    let metrics = server.get(&ci, "/metrics").text();
    for line in ["plane_runs_ended_total{status=\"done\"} 1\n", "plane_pending_items 0\n", "{status=\"409\"} 1\n"] {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[test]
fn pages_of_runs_miss_none_while_more_are_started() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("root", "admin"));
    let one = || start(&server, &token, "pass_on", json!({ "item": 1 }))["id"].take();
    let (mut started, mut listed, mut after) = (Vec::from_iter((0..7).map(|_| one())), Vec::new(), String::new());
    loop {
        let page = server.get(&token, &format!("/api/runs?limit=3&status=done,failed{after}")).json(200);
        listed.extend(page["runs"].as_array().unwrap().iter().map(|run| run["id"].clone()));
        let Some(next) = page["next"].as_str() else { break };
        after = format!("&after={next}");
        one();
    }
    started.reverse();
    assert_eq!(listed, started);

    let (path, authorization) = (format!("/api/runs/{}", &after[7..]), format!("Bearer {token}"));
    server.send("DELETE", &path, &[("Authorization", &authorization)], b"").json(200);
    assert_eq!(server.get(&token, &format!("/api/runs?limit=3{after}")).json(400)["error"]["field"], "after");
}

#[test]
fn a_run_is_sent_to_cancelled_retried_and_forked() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("ci", "run"));
    let post = |path: &str, body: Value, status| server.post(&token, &format!("/api/runs{path}"), &body).json(status);
    let tally = json!({ "plugin": "guests", "node": "keep-tally", "key": "tally" });
    let run = post("", tally.clone(), 201);
    assert_eq!(post("", tally, 200)["id"], run["id"]);
    assert_eq!(post("/last/send", json!({ "command": "add", "input": { "amount": 4 }, "wait": 170 }), 200)["reply"], 4);
    assert_eq!(post("/last/cancel", json!({ "force": true, "wait": 170 }), 200)["status"], "cancelled");
    post("/last/retry", json!({}), 200);
    post("/last/send", json!({ "command": "finish" }), 200);
    assert_eq!(server.get(&token, "/api/runs/last/outcome?wait=170").json(200)["result"], 4);

    let original = start(&server, &token, "pass_on", json!({ "item": 1 }));
    let fork = post("/last/fork", json!({ "input": { "item": 2 }, "wait": 170 }), 201);
    assert_eq!((&fork["result"], &home.json(&["show", id(&fork)])["fork_of"]), (&json!(2), &original["id"]));
    let slow = post("", json!({ "plugin": "guests", "node": "doze", "input": { "seconds": 9000 }, "wait": 1 }), 201);
    assert_eq!((&slow["result"], &home.json(&["show", "last"])["id"]), (&Value::Null, &slow["id"]));
}

#[test]
fn an_admin_uploads_a_plugin_and_chooses_its_grants() {
    let (home, site) = (TestHome::new(), TestServer::start(|_| Response::ok("fine")));
    let (server, token) = (home.serve(), home.token("root", "admin"));
    let upload =
        |wasm: &[u8]| server.send("POST", "/api/plugins", &[("Authorization", &format!("Bearer {token}"))], wasm);
    assert_eq!(upload(b"no wasm").json(400)["error"]["field"], "body");
    let digest = upload(&std::fs::read(guest("guests")).unwrap()).json(200)["digest"].take();
    let get = json!({ "plugin": digest, "node": "net_get", "input": { "url": site.url("/") }, "wait": 170 });
    assert_eq!(server.post(&token, "/api/runs", &get).json(201)["error"]["kind"], "refused");
    let more = json!({ "grants": { "allow-net": [site.host()] }, "wait": 170 });
    assert_eq!(server.post(&token, "/api/runs/last/retry", &more).json(200)["result"], "fine");

    // Any request can be made by its name.
    assert_eq!(server.post(&token, "/api/requests/status", &json!({})).json(200)["tenure"], "service");
    let never_sent = json!({ "run": home.json(&["show", "last"])["id"], "message": 0 });
    server.post(&token, "/api/requests/await-delivery", &never_sent).json(404);
    home.expose("guests", guest("guests"), "");
    let timetable = json!({ "cron": "0 3 1 1 *", "zone": "UTC", "missed": "skip", "overlap": "skip" });
    let start = json!({ "offer": "guests", "node": "stumble", "input": {} });
    let schedule = json!({ "name": "yearly", "timetable": timetable, "start": start, "replace": false });
    assert_eq!(server.post(&token, "/api/requests/add-schedule", &schedule).json(200)["plugin"], "guests");
    let events = json!({ "run": { "stored": "last" }, "from": 1, "complete": false });
    let lines = server.post(&token, "/api/requests/events", &events).text();
    assert!(lines.starts_with("{\"item\":{\"seq\":1,") && lines.ends_with("\n{\"reply\":null}\n"), "{lines}");
}

#[test]
fn a_bad_request_gets_an_error_that_names_the_field() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("root", "admin"));
    let send = |method, path: &str, body: &str| {
        server.send(method, path, &[("Authorization", &format!("bearer  {token} "))], body.as_bytes())
    };
    let order = |rest: &str| format!(r#"{{"plugin": "guests", "node": "take_order", {rest}}}"#);
    send("POST", "/api/runs", &format!("\u{feff}{}\r\n", order(r#""input": {"cups": 1}"#))).json(201);
    let deep = format!(r#""input": {}{}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (body, field) in [
        ("{".into(), json!("body")),
        ("[]".into(), json!("body")),
        ("{}".into(), json!("plugin")),
        (r#"{"plugin": "guests"}"#.into(), json!("node")),
        (order(r#""imput": 1"#), json!("imput")),
        (order(r#""labels": {"a": 1}"#), json!("labels.a")),
        (order(r#""timeout": "soon""#), json!("timeout")),
        (order(r#""wait": -1"#), json!("wait")),
        (order(r#""key": " ""#), json!("key")),
        (order(r#""input": {"cups": 10}"#), json!("input.cups")),
        (order(r#""input": {}"#), json!("input.cups")),
        (order(&deep), json!("input")),
        (order(r#""limits": {"memory": "lots"}"#), json!("limits.memory")),
        (order(r#""grants": {"allow-reed": ["/"]}"#), json!("grants.allow-reed")),
        (order(r#""grants": {"allow-read": ["."]}"#), json!("grants.allow-read")),
    ] {
        assert_eq!(send("POST", "/api/runs", &body).json(400)["error"]["field"], field, "{body:.200}");
    }
    for (query, field) in
        [("limit=0", "limit"), ("all=7", "all"), ("status=x", "status"), ("since=x", "since"), ("x=1", "x")]
    {
        assert_eq!(send("GET", &format!("/api/runs?{query}"), "").json(400)["error"]["field"], field);
    }
    for (method, path, status) in [("GET", "/api/runs/zzz", 404), ("GET", "/api/x", 404), ("PUT", "/api/runs", 405)] {
        assert!(send(method, path, "").json(status)["error"]["message"].is_string());
    }
    assert_eq!(
        send("POST", "/api/runs", r#"{"plugin": "guest"}"#).json(404)["error"]["hint"],
        "did you mean `guests`?"
    );
    assert_eq!(home.json(&["ls"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_plain_command_reads_an_empty_input() {
    let (home, echo) = (TestHome::new(), std::path::Path::new(guest("commands")).with_file_name("echo.wasm"));
    home.expose("echo", echo.to_str().unwrap(), "");
    let (server, token) = (home.serve(), home.token("ci", "run"));
    let run = server.post(&token, "/api/runs", &json!({ "plugin": "echo", "input": ["hi"], "wait": 170 })).json(201);
    assert_eq!(run["status"], "done", "{run}");
}

#[test]
fn a_plain_commands_input_is_still_empty_after_a_restart() {
    let (home, echo) = (TestHome::new(), std::path::Path::new(guest("commands")).with_file_name("echo.wasm"));
    home.expose("echo", echo.to_str().unwrap(), "");
    let (server, token) = (home.serve(), home.token("ops", "admin"));
    let starved = json!({ "plugin": "echo", "input": ["hi"], "limits": { "memory": "64KiB" }, "wait": 170 });
    assert_eq!(server.post(&token, "/api/runs", &starved).json(201)["status"], "failed");
    drop(server);
    let retry = json!({ "limits": { "memory": "64MiB" }, "wait": 170 });
    let run = home.serve().post(&token, "/api/runs/last/retry", &retry).json(200);
    assert_eq!(run["status"], "done", "{run}");
}
