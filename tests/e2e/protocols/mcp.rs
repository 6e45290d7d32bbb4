use std::process::Stdio;

use serde_json::{Value, json};

use super::{as_documented, counterpart, home, program};
use crate::{
    projects::building,
    support::{Output, Running, Served, TestHome, guest, wait_for},
};

/// A request of the version that has no handshake.
fn request(id: usize, method: &str, mut params: Value, capabilities: &Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientInfo"] = json!({ "name": "test", "version": "1" });
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

struct Session {
    process: Running,
    capabilities: Value,
    sent: usize,
}

impl Session {
    fn open(home: &TestHome, args: &[&str]) -> Self {
        let process = Running::start(home.command(&[&["mcp"], args].concat()).stdin(Stdio::piped()));
        Self { process, capabilities: json!({}), sent: 0 }
    }

    fn send(&mut self, method: &str, params: Value) {
        self.sent += 1;
        self.process.type_in(&format!("{}\n", request(self.sent, method, params, &self.capabilities)));
    }

    /// The result of the last request.
    fn result(&self) -> Value {
        let reply = wait_for("a reply", || {
            let printed = self.process.stdout();
            printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).find(|it| it["id"] == self.sent)
        });
        reply.get("result").unwrap_or_else(|| panic!("{reply}")).clone()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.result()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    fn tools(&mut self) -> Vec<String> {
        names(&self.ask("tools/list", json!({})))
    }
}

fn names(listed: &Value) -> Vec<String> {
    listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[track_caller]
fn refused(result: &Value, why: &str) {
    assert!(result["isError"] == true && text(result).contains(why), "{result}");
}

fn over_http(served: &Served, token: &str, method: &str, params: Value) -> Value {
    let (bearer, name) = (format!("Bearer {token}"), params["name"].as_str().map(String::from));
    let mut headers = vec![
        ("Authorization", &*bearer),
        ("Content-Type", "application/json"),
        ("Accept", "application/json, text/event-stream"),
        ("MCP-Protocol-Version", "2026-07-28"),
        ("Mcp-Method", method),
    ];
    headers.extend(name.as_deref().map(|name| ("Mcp-Name", name)));
    let mut reply =
        served.send("POST", "/mcp", &headers, request(1, method, params, &json!({})).to_string().as_bytes());
    assert!(reply.status == 200, "{}", reply.text());
    reply.event().unwrap()["data"]["result"].clone()
}

#[test]
fn the_conformance_suite_passes_but_for_sampling() {
    let home = home("");
    let (served, token) = (home.serve(), home.token("suite", "run"));
    let Output { stdout: printed, stderr, .. } =
        counterpart(&home, "conform_server.js", &[&served.url("/mcp/desk"), &token]);
    let with =
        |mark| Vec::from_iter(printed.lines().filter_map(|line| Some(line.strip_prefix(mark)?.split_once(':')?.0)));
    assert_eq!((with("✓ ").len(), with("✗ ")), (31, vec!["tools-call-sampling"]), "{printed}{stderr}");
}

#[test]
fn the_python_client_works_in_both_versions_on_both_transports() {
    let home = home("");
    let (served, token) = (home.serve(), home.token("agent", "admin"));
    counterpart(&home, "call_mcp.py", &[program(&home), guest("desk"), &served.url("/mcp/desk"), &token]).ok();
}

#[test]
fn a_session_has_a_thousand_subscriptions() {
    let home = home("");
    let mut process = Session::open(&home, &[]).process;
    let mut send = |id: usize, method: &str, params: Value| {
        process.type_in(&format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })));
    };
    let client = json!({ "name": "test", "version": "1" });
    send(0, "initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }));
    (1..=1001).for_each(|id| send(id, "resources/subscribe", json!({ "uri": format!("test://template/{id}/data") })));
    let printed = wait_for("the replies", || Some(process.stdout()).filter(|it| it.matches('\n').count() == 1002));
    let errors = Vec::from_iter(printed.lines().filter(|line| line.contains("\"error\"")));
    assert!(matches!(errors[..], [only] if only.contains("at most 1000 subscriptions")), "{errors:?}");
}

#[test]
fn only_the_entry_is_offered_unless_the_operator_says_more() {
    let (home, desk) = (TestHome::new(), guest("desk"));
    let own = ["list_runs", "follow_run", "explain_run", "start_run", "answer_question", "cancel_run"];
    assert_eq!(Session::open(&home, &[desk]).tools()[..7], [&["greet"], &own[..]].concat());
    let mut two = Session::open(&home, &[desk, guest("hello"), "--node", "add", "--node", "hello"]);
    assert_eq!(two.tools()[..3], ["desk_add", "hello", "list_runs"]);
    refused(&two.call("start_run", json!({ "tool": "desk_pay" })), "there is no tool");
    home.plane(&["mcp", desk, "--node", "greeet"]).exits(2).says("did you mean `greet`?");

    home.expose("desk", desk, "");
    assert_eq!(text(&Session::open(&home, &[]).call("desk_greet", json!({ "name": "Ada" }))), "Hello, Ada");
    assert_eq!(home.json(&["why", "last"])["started_by"], "tester via mcp");
}

#[test]
fn through_a_server_the_caller_is_the_token() {
    let (home, client) = (home(""), TestHome::new());
    let (served, token) = (home.serve(), home.token("agent", "run"));
    let mut command = client.command(&["--server", &served.address, "mcp"]);
    let process = Running::start(command.env("PLANE_TOKEN", token).stdin(Stdio::piped()));
    let mut session = Session { process, capabilities: json!({}), sent: 0 };
    assert_eq!(text(&session.call("desk_greet", json!({ "name": "Ada" }))), "Hello, Ada");
    assert_eq!(home.json(&["show", "last"])["labels"], json!({ "caller": "agent" }));
}

#[test]
fn a_caller_has_the_operators_grants_and_no_others() {
    let home = TestHome::new();
    let (open, closed) = (home.write("open/a", "open"), home.write("closed/a", "closed"));
    let mut session = Session::open(&home, &[guest("desk"), "--node", "read", "--allow-read", "open"]);
    assert_eq!(text(&session.call("read", json!({ "path": open }))), "open");
    assert_eq!(session.call("read", json!({ "path": closed }))["isError"], true);
    let grabbing = json!({ "tool": "read", "arguments": { "path": closed }, "permissions": { "allow-read": "/" } });
    refused(&session.call("start_run", grabbing), "unknown field `permissions`");
}

#[test]
fn a_parameter_that_a_pack_ties_a_grant_to_grants_a_caller_nothing() {
    let home = TestHome::new();
    building(&home, &["install", "tables", "--yes"]).ok();
    let source = home.write("private.csv", "salary\n100\n");
    let summarise = |args: &[&str], tool| Session::open(&home, args).call(tool, json!({ "source": source }));
    assert_eq!(summarise(&["tables"], "summarise")["isError"], true);
    assert_eq!(summarise(&[], "tables_summarise")["isError"], true);
    assert!(text(&summarise(&["tables", "--allow-read", &source], "summarise")).contains("salary"));
}

#[test]
fn a_caller_sees_only_its_plugins_runs_and_changes_only_its_own() {
    let (home, desk) = (TestHome::new(), guest("desk"));
    let (operators, foreign) =
        (home.detach(&[desk, "inquire", "--prompt", "Delete all?"]), home.detach(&[guest("hello")]));
    let question = home.wait_for_pending(1)[0]["id"].clone();
    let mut session = Session::open(&home, &[desk, "--all-nodes"]);
    assert_eq!(session.call("list_runs", json!({ "limit": 1 }))["structuredContent"]["runs"][0]["id"], *operators);
    for run in [&*foreign, "last"] {
        refused(&session.call("explain_run", json!({ "run": run })), "there is no run");
    }
    let answer = |run: &Value| json!({ "run": run, "question": question, "answer": "yes" });
    refused(&session.call("answer_question", answer(&json!(operators))), "someone else started");
    refused(&session.call("cancel_run", json!({ "run": operators })), "someone else started");
    let own = session.call("pay", json!({ "amount": 1 }))["_meta"]["plane/run"].clone();
    refused(&session.call("answer_question", answer(&own)), "is no question of run");

    // Declining a question rejects it, which must not reach an approval.
    let (approval, state) =
        (home.json(&["show", own.as_str().unwrap()])["pending"][0]["id"].clone(), own.as_str().unwrap());
    for action in ["accept", "decline"] {
        let responses = json!({ approval.as_str().unwrap(): { "action": action } });
        let params = json!({ "name": "pay", "requestState": format!("{state}@0"), "inputResponses": responses });
        refused(&session.ask("tools/call", params), "waits for a person");
    }
    assert_eq!(home.wait_for_pending(2).len(), 2);
}

#[test]
fn a_call_outlives_the_runtime() {
    let home = TestHome::new();
    let mut session = Session::open(&home, &[guest("desk"), "--all-nodes", "--wait", "1h"]);
    let run = session.call("pay", json!({ "amount": 1 }))["_meta"]["plane/run"].clone();
    session.send("tools/call", json!({ "name": "follow_run", "arguments": { "run": run } }));
    home.kill_runtime();
    home.plane(&["approve", home.wait_for_pending(1)[0]["id"].as_str().unwrap()]).ok();
    assert_eq!(session.result()["structuredContent"]["result"], "paid 1, approved by tester");
}

#[test]
fn a_client_with_tasks_gets_one_that_outlives_its_connection() {
    let home = TestHome::new();
    let open = || Session {
        capabilities: json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } }),
        ..Session::open(&home, &[guest("desk"), "--all-nodes", "--wait", "1ms"])
    };
    let created = open().call("inquire", json!({ "prompt": "Colour?" }));
    assert_eq!(created["resultType"], "task");
    let (mut session, id) = (open(), json!({ "taskId": created["taskId"] }));
    let once = |session: &mut Session, id: &Value, status: &str| {
        wait_for(status, || Some(session.ask("tasks/get", id.clone())).filter(|task| task["status"] == status))
    };
    let asking = once(&mut session, &id, "input_required");
    let (question, asked) = asking["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(asked["params"]["message"], "Colour?");
    let responses = json!({ question: { "action": "accept", "content": { "answer": "red" } } });
    session.ask("tasks/update", json!({ "taskId": id["taskId"], "inputResponses": responses }));
    assert_eq!(text(&once(&mut session, &id, "completed")["result"]), "red");

    let dozing = json!({ "taskId": session.call("doze", json!({}))["taskId"] });
    session.ask("tasks/cancel", dozing.clone());
    once(&mut session, &dozing, "cancelled");
}

#[test]
fn a_plain_command_is_a_tool_that_gives_what_it_prints() {
    let home = TestHome::new();
    let echo = std::path::Path::new(guest("commands")).with_file_name("echo.wasm");
    let result = Session::open(&home, &[echo.to_str().unwrap()]).call("echo", json!({ "args": ["a", "b"] }));
    assert_eq!(text(&result), "a b\n");
}

#[test]
fn each_request_over_http_has_its_tokens_roles() {
    let home = home("");
    let served = home.serve();
    let [viewer, approver, runner, other] =
        [("v", "view"), ("a", "approve"), ("r", "run"), ("o", "admin")].map(|(name, role)| home.token(name, role));
    let call = |token, name, arguments| {
        over_http(&served, token, "tools/call", json!({ "name": name, "arguments": arguments }))
    };
    assert_eq!([served.post("", "/mcp", &json!({})).status, served.get("wrong", "/mcp/desk").status], [401, 401]);
    assert_eq!(served.post(&runner, "/mcp/other", &json!({})).status, 404);

    let asking: Value = serde_json::from_str(text(&call(&runner, "desk_inquire", json!({ "prompt": "?" })))).unwrap();
    let (run, question) = (&asking["run"], &asking["waits_for"][0]["id"]);
    let answer = json!({ "run": run, "question": question, "answer": "yes" });
    for token in [&viewer, &approver] {
        assert_eq!(
            names(&over_http(&served, token, "tools/list", json!({}))),
            ["list_runs", "follow_run", "explain_run"]
        );
        assert_eq!(call(token, "follow_run", json!({ "run": run }))["structuredContent"]["status"], "waiting");
        refused(&call(token, "desk_greet", json!({ "name": "x" })), "the role `run`");
        refused(&call(token, "answer_question", answer.clone()), "the role `run`");
        refused(&call(token, "cancel_run", json!({ "run": run })), "the role `run`");
    }
    refused(&call(&other, "answer_question", answer.clone()), "someone else started");
    assert_eq!(call(&runner, "answer_question", answer)["structuredContent"]["result"], "yes");
    assert_eq!(home.json(&["ls"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_session_is_its_tokens_alone_and_ends_with_it() {
    let home = home("");
    let (served, own, other) = (home.serve(), home.token("own", "run"), home.token("other", "view"));
    let send = |method: &str, token: &str, session: Option<&str>, body: Value| {
        let bearer = format!("Bearer {token}");
        let accepted = ("Accept", "application/json, text/event-stream");
        let mut headers = vec![("Authorization", &*bearer), ("Content-Type", "application/json"), accepted];
        headers.extend(session.map(|id| ("Mcp-Session-Id", id)));
        served.send(
            method,
            "/mcp",
            &headers,
            if method == "POST" { body.to_string() } else { String::new() }.as_bytes(),
        )
    };
    let client = json!({ "name": "test", "version": "1" });
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let opened =
        send("POST", &own, None, json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }));
    let session = opened.header("mcp-session-id");
    assert_eq!(
        send("POST", &own, session, json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).status,
        202
    );
    let list = json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list", "params": { "cursor": "stale" } });
    assert_eq!(send("POST", &other, session, list.clone()).status, 404);
    assert!(send("POST", &own, session, list).text().contains("-32602"));

    let mut stream = send("GET", &own, session, Value::Null);
    assert_eq!(stream.status, 200);
    let reader = std::thread::spawn(move || stream.text());
    home.plane(&["token", "revoke", "own"]).ok();
    crate::support::wait_until("the stream to end", || reader.is_finished());
}

#[test]
fn the_manuals_commands_work() {
    let home = TestHome::new();
    std::fs::copy(guest("hello"), home.work.join("hello.wasm")).unwrap();
    assert!(as_documented(&home, "mcp.md", &[]).contains("Who to greet."));
}
