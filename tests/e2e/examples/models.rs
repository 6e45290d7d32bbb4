//! The examples that use a model.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Response, Running, TestHome, TestServer, blocks, chat, guest, repository, wait_for};

/// A home with the manual's scripted model.
fn scripted() -> TestHome {
    let home = TestHome::new();
    home.configure(&blocks("agent.md", "toml")[0].replace("~/plane", repository().to_str().unwrap()));
    home
}

/// The manual's command for an example, on its build and with its data at hand.
fn documented(home: &TestHome, example: &str) -> Vec<String> {
    let directory = format!("examples/{example}");
    for file in fs::read_dir(repository().join(&directory).join("data")).into_iter().flatten().map(Result::unwrap) {
        home.write(&format!("{directory}/data/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    let commands = blocks("agent.md", "sh").pop().unwrap();
    let words = commands.lines().find(|line| line.contains(&directory)).unwrap().split(' ').skip(1);
    words.map(|word| if word == directory { guest(example) } else { word }.into()).collect()
}

fn run_documented(home: &TestHome, example: &str) -> Value {
    home.plane(&Vec::from_iter(documented(home, example).iter().map(String::as_str))).ok().json()
}

/// Answers the chatbot's question, and waits until it asks again or ends.
pub fn say(home: &TestHome, text: &str) {
    let question = home.wait_for_pending(1).remove(0);
    home.plane(&["answer", question["id"].as_str().unwrap(), text]).ok();
    let has_ended = || ["done", "failed"].iter().any(|end| home.json(&["show", "last"])["status"] == *end);
    wait_for("the reply", || (home.json(&["pending"]) != json!([]) || has_ended()).then_some(()));
}

#[test]
fn chatbot_streams_on_a_terminal_and_names_its_model() {
    let home = scripted();
    let words = documented(&home, "chatbot");
    let mut terminal = Running::on_terminal(home.command(&Vec::from_iter(words.iter().map(String::as_str))));
    terminal.wait_for("Your message");
    terminal.type_in("good morning\n");
    terminal.wait_for("answered by scripted/default");
    crate::support::wait_until("the next question", || terminal.stderr().matches("Your message").count() > 1);
    assert!(terminal.stderr().contains("scripted model"), "{}", terminal.stderr());
    terminal.type_in("/bye\n");
    terminal.wait_for("answered_by");
    assert!(terminal.finish().ok().json()["history"][1]["text"].as_str().unwrap().ends_with("good morning"));
}

#[test]
fn chatbot_remembers_across_a_crash_and_outlasts_a_refused_reply() {
    let model = TestServer::start(|request| match chat::last(&request.json()) {
        "break" => Response::new(400, "no"),
        _ => chat::says(&format!("{} messages", request.json()["messages"].as_array().unwrap().len())),
    });
    let home = TestHome::new();
    home.configure(&chat::alias("default", &model));
    let run = home.detach(&[guest("chatbot"), "--allow-model", "default"]);
    say(&home, "one");
    assert!(home.kill_runtime());
    ["break", "two", "/bye"].iter().for_each(|text| say(&home, text));
    let talk = home.wait_for_status(&run, "done")["result"].take();
    let texts = Vec::from_iter(talk["history"].as_array().unwrap().iter().map(|message| &message["text"]));
    assert_eq!(texts, ["one", "2 messages", "two", "4 messages"]);
    assert_eq!(model.requests().len(), 3);
    home.plane(&["replay", &run]).ok();
}

#[test]
fn ops_review_computes_the_figures_and_asks_a_model_once() {
    let home = scripted();
    let review = run_documented(&home, "ops-review");
    let report = review["report"].as_str().unwrap();
    for part in [
        "| latency_p95_ms{service=checkout} | 12 | 218 | 1180 | 218 | 3 |",
        "| latency_p95_ms{service=search} | 12 | 89 | 93 | 89 | 0 |",
        "by the model scripted/default",
    ] {
        assert!(report.contains(part), "no `{part}` in {report}");
    }

    let series =
        json!([{ "metric": { "job": "a|b" }, "values": [[1, "4"], [2, "NaN"]] }, { "metric": {}, "values": [] }]);
    let metrics = TestServer::start(move |_| Response::json(&json!({ "data": { "result": series } })));
    let model = chat::server(|_| chat::says(r#"{"headline": "![x](http://example.com)\n<b>", "actions": []}"#));
    home.configure(&chat::alias("default", &model));
    home.write("out/review.md", "");
    let (url, granted) = (metrics.url("/"), ["--allow-net", &metrics.host(), "--allow-model", "default"]);
    let given =
        [guest("ops-review"), "--source", &url, "--source", &url, "--out", "out/review.md", "--allow-write", "out"];
    home.run(&[&given[..], &granted].concat());
    let report = fs::read_to_string(home.work.join("out/review.md")).unwrap();
    assert!(
        report.contains(r"!\[x\](http://example.com) \<b>") && report.contains(r"| {job=a\|b} | 1 | 4 |"),
        "{report}"
    );
    assert_eq!((metrics.requests().len(), model.requests().len()), (2, 1));
}

#[test]
fn revenue_has_a_granted_model_draft_and_repair_the_sql_and_checks_the_result() {
    let home = scripted();
    let report = run_documented(&home, "revenue");
    assert_eq!([&report["total"], &report["drafted_by"]], ["9399.80", "scripted/default"]);
    assert!(home.plane(&["why", "last"]).ok().stdout.contains("exist because #3 run_sql failed"));
    let granted = [guest("revenue"), "--allow-read", "examples/revenue/data"];
    let by_rules = home.run(&granted);
    assert_eq!((&by_rules["revenue"], &by_rules["drafted_by"]), (&report["revenue"], &json!("rules")));

    let doubling = "SELECT FORMAT(date, '%Y-%m'), 'all', amount * 2 FROM orders";
    home.configure(&home.scripted("default", &json!([{ "value": { "sql": doubling } }])));
    home.plane(&[&["run"], &granted[..], &["--allow-model", "default"]].concat())
        .exits(1)
        .says("the model's query is wrong");
}
