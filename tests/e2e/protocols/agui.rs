use serde_json::{Value, json};

use super::{counterpart, home, home_with_services, program};
use crate::support::{Reply, TestHome, guest};

fn input(more: Value) -> Value {
    let mut input =
        json!({ "threadId": "t", "runId": "r", "messages": [{ "id": "m", "role": "user", "content": "?" }] });
    input.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    input
}

fn last(mut reply: Reply) -> Value {
    std::iter::from_fn(|| reply.event()).last().unwrap()["data"].clone()
}

fn of_type(mut reply: Reply, kind: &str) -> Vec<Value> {
    std::iter::from_fn(|| Some(reply.event()?["data"].take())).filter(|event| event["type"] == kind).collect()
}

#[test]
fn the_official_client_works() {
    let (home, _model) = home_with_services();
    let (served, token) = (home.serve(), home.token("front", "admin"));
    counterpart(&home, "call_agui.js", &[program(&home), &served.url("/agui/desk"), &token]).ok();
}

#[test]
fn the_chatbot_answers_the_first_message_and_asks_for_the_next() {
    let (home, model) = home_with_services();
    let config = std::fs::read_to_string(home.path.join("config.toml")).unwrap();
    home.configure(&config.replacen(guest("desk"), guest("chatbot"), 1));
    let (served, token) = (home.serve(), home.token("front", "run"));
    let mut reply = served.post(&token, "/agui/desk", &input(json!({})));
    let events = Vec::from_iter(std::iter::from_fn(|| Some(reply.event()?["data"].take())));
    assert_eq!(String::from_iter(events.iter().filter_map(|event| event["delta"].as_str())), "It is five.");
    assert_eq!(events.last().unwrap()["outcome"]["type"], "interrupt");
    assert_eq!(model.requests()[0].json()["messages"][1]["content"], "?");
}

#[test]
fn each_request_has_its_tokens_roles_and_none_approves() {
    let home = home("");
    let served = home.serve();
    let [viewer, approver, runner, admin] =
        [("v", "view"), ("a", "approve"), ("r", "run"), ("o", "admin")].map(|(name, role)| home.token(name, role));
    let post = |token, node: &str, more| served.post(token, &format!("/agui/desk/{node}"), &input(more));
    let resume =
        |id: &str, status: &str| json!({ "resume": [{ "interruptId": id, "status": status, "payload": "yes" }] });
    assert_eq!(["", &viewer, &approver].map(|token| post(token, "inquire", json!({})).status), [401, 403, 403]);

    let asked =
        last(post(&runner, "inquire", json!({})))["outcome"]["interrupts"][0]["id"].as_str().unwrap().to_owned();
    for token in [&viewer, &approver, &admin] {
        assert_eq!(post(token, "inquire", resume(&asked, "resolved")).status, 403);
    }
    let watching = post(&viewer, "inquire", json!({ "forwardedProps": { "run": asked.split_once('@').unwrap().0 } }));
    assert_eq!(last(post(&runner, "inquire", resume(&asked, "resolved")))["result"], "yes");
    assert_eq!(last(watching)["result"], "yes");

    let paying = post(&admin, "pay", json!({ "messages": [], "forwardedProps": { "input": { "amount": 1 } } }));
    let [run, approval] = ["run", "id"].map(|key| home.wait_for_pending(1)[0][key].as_str().unwrap().to_owned());
    for status in ["resolved", "cancelled"] {
        assert_eq!(post(&admin, "pay", resume(&format!("{run}@0/{approval}"), status)).status, 403);
    }
    home.plane(&["cancel", &run]).ok();
    assert_eq!(last(paying)["outcome"]["type"], "cancelled");
}

#[test]
fn a_bad_request_is_refused_before_any_event() {
    let home = home("");
    let (served, token) = (home.serve(), home.token("front", "run"));
    let error = |path, body: Value, status| served.post(&token, path, &body).json(status)["error"].clone();
    assert_eq!(error("/agui/desk", json!({ "threadId": "t", "messages": [] }), 400)["field"], "runId");
    assert_eq!(
        error("/agui/desk/add", input(json!({ "forwardedProps": { "input": { "a": 1 } } })), 400)["field"],
        "input.b"
    );
    let forged = input(json!({ "resume": [{ "interruptId": "x", "status": "resolved" }] }));
    assert_eq!(error("/agui/desk", forged, 400)["field"], "resume.interruptId");
    assert_eq!(error("/agui/desk/greeet", input(json!({})), 404)["hint"], "did you mean `greet`?");
    assert_eq!(home.json(&["ls"]), json!([]));
}

#[test]
fn a_tool_that_asks_still_gives_its_result() {
    let home = TestHome::new();
    let (server, path) = (home.tool_server("box", &json!({ "print": { "does": "ask" } })), guest("guests"));
    home.configure(&format!("{server}[plugins.guests]\npath = {path:?}\nexpose = '*'\ngrants.allow-tool = 'box'\n"));
    let (served, token) = (home.serve(), home.token("front", "run"));
    let post = |more| served.post(&token, "/agui/guests/tool_call", &input(more));
    let data = json!({ "tool": "box/print", "arguments": { "text": "Whose?" } });
    let id = last(post(json!({ "forwardedProps": { "input": data } })))["outcome"]["interrupts"][0]["id"].take();
    let resume = json!({ "resume": [{ "interruptId": id, "status": "resolved", "payload": { "name": "mine" } }] });
    let results = of_type(post(resume), "TOOL_CALL_RESULT");
    assert!(results[0]["content"].as_str().unwrap().contains("mine"), "{results:?}");
}

#[test]
fn each_node_has_its_own_surfaces() {
    let home = TestHome::new();
    home.configure(&format!("[plugins.guests]\npath = {:?}\nexpose = '*'\n", guest("guests")));
    let (served, token) = (home.serve(), home.token("front", "run"));
    let draw = json!({ "version": "1.0", "createSurface": { "surfaceId": "main", "dataModel": {} } });
    let body = input(json!({ "forwardedProps": { "input": { "messages": [draw, draw] } } }));
    let drawn = of_type(served.post(&token, "/agui/guests/web_try", &body), "ACTIVITY_SNAPSHOT");
    assert_ne!(drawn[0]["messageId"], drawn[1]["messageId"]);
}
