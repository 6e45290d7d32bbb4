use serde_json::{Value, json};

use super::{call, home_with, passes_as_a_case, pending, result};
use crate::support::{TestHome, guest, wait_until};

fn asking() -> TestHome {
    home_with(&json!({ "print": { "does": "ask" }, "preview": { "does": "ask", "read_only": true } }))
}

fn ask(home: &TestHome, tool: &str) -> String {
    call(home, tool, &json!({ "text": "Whose is it?" }), &["--no-wait"]).exits(3);
    pending(home, "question", &format!("the tool {tool} asks: Whose is it?"))
}

fn accepted(name: &str) -> Value {
    json!({ "action": "accept", "content": { "name": name, "copies": 2 } })
}

#[test]
fn a_servers_question_is_answered_rejected_or_given_up() {
    let home = asking();
    let question = ask(&home, "box/print");
    assert_ne!(home.plane(&["answer", &question, "--copies", "1"]).code, Some(0));
    home.plane(&["answer", &question, "--name", "mine"]).ok();
    assert_eq!(result(&home), accepted("mine"));
    home.plane(&["replay", "last"]).ok();
    passes_as_a_case(&home, "last");

    home.plane(&["reject", &ask(&home, "box/print")]).ok();
    assert_eq!(result(&home), json!({ "action": "decline" }));

    ask(&home, "box/print");
    home.plane(&["cancel", "last"]).ok();
    wait_until("the server to be told", || home.tool_calls("box").last().unwrap()["cancelled"] == true);
    assert_eq!((home.tool_calls("box").len(), home.json(&["pending"])), (4, json!([])));
}

#[test]
fn a_question_outlives_its_server_and_is_asked_only_once() {
    let home = asking();
    let question = ask(&home, "box/preview");
    home.kill_runtime();
    home.plane(&["answer", &question, "--name", "read"]).ok();
    assert_eq!(result(&home), accepted("read"));

    let question = ask(&home, "box/print");
    home.kill_runtime();
    home.plane(&["answer", &question, "--name", "write"]).ok();
    let doubt = pending(&home, "in-doubt", "no longer knows the call");
    assert_eq!(home.tool_calls("box").len(), 3);
    home.plane(&["resolve", &doubt, "--again"]).ok();
    assert_eq!((result(&home), home.tool_calls("box").len()), (accepted("write"), 4));
}

#[test]
fn calls_side_by_side_each_get_the_answer_to_their_own_question() {
    let (home, names) = (asking(), ["a", "b", "c", "d"]);
    let calls = json!({ "calls": names.map(|name| ("box/print", json!({ "text": name }))) }).to_string();
    home.detach(&[guest("guests"), "tool_fan_out", "--input", &calls, "--allow-tool", "box"]);
    for item in home.wait_for_pending(names.len()) {
        let name = item["summary"].as_str().unwrap().rsplit(' ').next().unwrap();
        home.plane(&["answer", item["id"].as_str().unwrap(), "--name", name]).ok();
    }
    assert_eq!(result(&home), json!(names.map(accepted)));
}
