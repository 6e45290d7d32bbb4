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
        assert_eq!(names[item["node"].as_u64().unwrap() as usize - 1], name);
        home.plane(&["answer", item["id"].as_str().unwrap(), "--name", name]).ok();
    }
    assert_eq!(result(&home), json!(names.map(accepted)));
}

#[test]
fn a_question_never_shows_in_another_run_than_its_own() {
    let home = asking();
    let start = |text: &str| {
        let arguments = json!({ "text": text, "after": home.work.join(text) });
        call(&home, "box/print", &arguments, &["-d"]).ok().stdout.trim().to_owned()
    };
    let runs = [start("first"), start("second")];
    wait_until("both calls", || home.tool_calls("box").len() == 2);
    for text in ["second", "first"] {
        home.write(text, "");
    }
    for run in runs {
        assert!(home.wait_for_status(&run, "done")["result"].to_string().contains("cannot tell which call asked"));
    }

    // From now on the tool's calls go one at a time, and none waits for a person.
    let texts = ["third", "fourth"];
    let runs = texts.map(start);
    for text in ["fourth", "third"] {
        home.write(text, "");
    }
    for item in home.wait_for_pending(2) {
        let own = texts[runs.iter().position(|run| item["run"] == *run).unwrap()];
        assert!(item["summary"].as_str().unwrap().ends_with(own), "{item}");
    }
}
