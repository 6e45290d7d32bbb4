use serde_json::{Value, json};

use super::{as_documented, counterpart, home, home_with_services, program};
use crate::support::{Reply, Served, TestHome, blocks, guest};

fn rpc(served: &Served, token: &str, method: &str, params: Value) -> Reply {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
    served.send(
        "POST",
        "/a2a/desk",
        &[("Authorization", &format!("Bearer {token}")), ("A2A-Version", "1.0")],
        body.as_bytes(),
    )
}

fn message(id: &str, text: &str, task: &Value) -> Value {
    let message = json!({ "messageId": id, "taskId": task, "role": "ROLE_USER", "parts": [{ "text": text }] });
    json!({ "message": message, "metadata": { "skill": "interview" } })
}

#[test]
fn the_python_client_works() {
    let (home, _model) = home_with_services();
    let (served, token) = (home.serve(), home.token("agent", "admin"));
    counterpart(&home, "call_a2a.py", &[program(&home), &served.url("/a2a/desk"), &token]).ok();
}

#[test]
fn a_message_counts_once_across_a_restart() {
    let home = home("");
    let token = home.token("agent", "run");
    let deliver_both = || {
        let served = home.serve();
        let send = |message| rpc(&served, &token, "SendMessage", message).json(200)["result"]["task"].clone();
        send(message("two", "Ada", &send(message("one", "go", &Value::Null))["id"]))
    };
    let (first, second) = (deliver_both(), deliver_both());
    assert_eq!(second["status"]["message"]["parts"][0]["text"], "Your city?");
    assert_eq!(first["id"], second["id"]);
}

#[test]
fn each_request_has_its_tokens_roles() {
    let home = home("");
    let served = home.serve();
    let [viewer, approver, runner, other] =
        [("v", "view"), ("a", "approve"), ("r", "run"), ("o", "admin")].map(|(name, role)| home.token(name, role));
    let card = "/a2a/desk/.well-known/agent-card.json";
    assert_eq!([served.get("", card).status, rpc(&served, "", "ListTasks", json!({})).status], [401, 401]);
    assert_eq!(served.get(&viewer, card).json(200)["supportedInterfaces"][0]["url"], served.url("/a2a/desk"));

    let start = |token| rpc(&served, token, "SendMessage", message("m", "go", &Value::Null));
    let task = start(&runner).json(200)["result"]["task"]["id"].clone();
    let changes = [
        ("SendMessage", message("n", "Ada", &task)),
        ("SendStreamingMessage", message("n", "Ada", &task)),
        ("CancelTask", json!({ "id": task })),
    ];
    for token in [&viewer, &approver] {
        assert_eq!(start(token).status, 403);
        assert_eq!(rpc(&served, token, "GetTask", json!({ "id": task })).json(200)["result"]["id"], task);
        assert_eq!(rpc(&served, token, "ListTasks", json!({})).json(200)["result"]["totalSize"], 0);
        changes.iter().for_each(|(method, params)| assert_eq!(rpc(&served, token, method, params.clone()).status, 403));
    }
    for (method, params) in changes {
        let error = rpc(&served, &other, method, params).json(200)["error"].to_string();
        assert!(error.contains("someone else started"), "{error}");
    }
    assert_ne!(start(&other).json(200)["result"]["task"]["id"], task, "each caller has ids of its own");
}

#[test]
fn tasks_are_listed_by_their_last_change_and_a_page_outlasts_its_tasks() {
    let home = home("");
    let (served, token) = (home.serve(), home.token("agent", "run"));
    let call = |method, params| rpc(&served, &token, method, params).json(200)["result"].take();
    let [a, b, c] = ["a", "b", "c"].map(|id| call("SendMessage", message(id, "go", &Value::Null))["task"]["id"].take());
    call("SendMessage", message("d", "Ada", &a));
    let list = |page: &Value| {
        call("ListTasks", json!({ "status": "TASK_STATE_INPUT_REQUIRED", "pageSize": 1, "pageToken": page }))
    };
    let first = list(&json!(""));
    assert_eq!(first["tasks"][0]["id"], a);
    call("CancelTask", json!({ "id": a }));
    call("CancelTask", json!({ "id": c }));
    let second = list(&first["nextPageToken"]);
    assert_eq!([&second["tasks"][0]["id"], &second["nextPageToken"]], [&b, &json!("")]);

    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "ListTasks" });
    assert_eq!(served.post(&token, "/a2a/desk?A2A-Version=1.0", &request).json(200)["result"]["totalSize"], 3);
}

#[test]
fn a_bad_request_gets_the_protocols_error() {
    let home = home("");
    let (served, token) = (home.serve(), home.token("agent", "run"));
    let code = |method, params| rpc(&served, &token, method, params).json(200)["error"]["code"].clone();
    let file = json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": [{ "url": "file:///a" }] } });
    assert_eq!(code("SendMessage", file), -32005);
    assert_eq!(code("SendMessage", json!({ "message": {} })), -32602);
    assert_eq!(code("SendMessage", message(&"m".repeat(257), "go", &Value::Null)), -32602);
    assert_eq!(code("ListTasks", json!({ "pageSize": -1 })), -32602);
    assert_eq!(code("message/send", json!({})), -32601);
    assert_eq!(code("CreateTaskPushNotificationConfig", json!({})), -32003);
    let unversioned = served.post(&token, "/a2a/desk", &json!({ "jsonrpc": "2.0", "id": 1, "method": "ListTasks" }));
    assert_eq!(unversioned.json(200)["error"]["code"], -32009);
    let cut = served.send("POST", "/a2a/desk", &[("Authorization", &format!("Bearer {token}"))], b"{");
    assert_eq!(cut.json(200)["error"]["code"], -32700);
    assert_eq!(home.json(&["ls"]), json!([]));
}

#[test]
fn the_manuals_commands_work() {
    let home = TestHome::new();
    home.configure(&blocks("a2a.md", "toml")[0].replace("/srv/hello.wasm", guest("hello")));
    let served = home.serve();
    let printed = as_documented(&home, "a2a.md", &[("SERVER", &served.url(""))]);
    for expected in ["\"skills\"", "TASK_STATE_COMPLETED", "Hello, Ada", "RUN_FINISHED", "Hello, Grace"] {
        assert!(printed.contains(expected), "no {expected} in {printed}");
    }
}
