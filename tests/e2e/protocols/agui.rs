use serde_json::{Value, json};

use super::{counterpart, home, home_with_services, program};
use crate::support::{Reply, guest};

fn input(more: Value) -> Value {
    let mut input =
        json!({ "threadId": "t", "runId": "r", "messages": [{ "id": "m", "role": "user", "content": "?" }] });
    input.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    input
}

fn last(mut reply: Reply) -> Value {
    std::iter::from_fn(|| reply.event()).last().unwrap()["data"].clone()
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
