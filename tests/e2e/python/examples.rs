//! The examples and the benchmark's guest.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Response, TestHome, TestServer, blocks, chat, python, repository, wait_for};

fn start_payouts(home: &TestHome, server: &TestServer, file: &str) -> String {
    let (file, url) = (home.write("payouts.csv", file), server.url("/pay"));
    let grants = ["--allow-read", &file, "--allow-net", &server.host()];
    home.detach(&[&[python::source("examples/payouts-py"), "--file", &file, "--url", &url], &grants[..]].concat())
}

fn decide(home: &TestHome, verb: &str, item: &Value, more: &[&str]) {
    home.plane(&[&[verb, item["id"].as_str().unwrap()], more].concat()).ok();
}

#[test]
fn payouts_pays_each_row_once_through_crashes() {
    let (home, server) = (
        TestHome::new(),
        TestServer::start(|request| match request.json()["id"].as_str() {
            Some("p7") => Response::Stall,
            _ => Response::ok(""),
        }),
    );
    let rows: String = (0..30).map(|id| format!("p{id};x;\"1.000,{id:02} €\";eur\r\n\r\n")).collect();
    let run = start_payouts(&home, &server, &format!("\u{feff}ID;Payee;Amount;Currency\r\n{rows}"));
    let approval = home.wait_for_pending(1).remove(0);
    home.kill_runtime();
    assert!(server.requests().is_empty());
    decide(&home, "approve", &approval, &[]);
    for requests in [5, 15] {
        server.wait_for_requests(requests);
        home.kill_runtime();
        home.json(&["show", &run]);
    }
    let paid = || Vec::from_iter(server.requests().iter().map(|request| request.json()["id"].to_string()));
    wait_for("the stalled payment to be sent or in doubt", || {
        (paid().contains(&"\"p7\"".into()) || home.json(&["pending"]).to_string().contains("p7")).then_some(())
    });
    home.kill_runtime();
    let shown = wait_for("the run to end", || {
        let shown = home.json(&["show", &run]);
        for doubt in home.json(&["pending"]).as_array().unwrap() {
            decide(&home, "resolve", doubt, &["--happened"]);
        }
        shown["result"].is_object().then_some(shown)
    });
    assert_eq!(shown["result"], json!({ "paid": 30, "totals": { "EUR": "30004.35" } }));
    assert_eq!(BTreeSet::from_iter(paid()).len(), paid().len());
    home.plane(&["replay", &run]).ok();
}

#[test]
fn payouts_pays_nothing_if_a_row_is_wrong() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let wrong = "b,x,-1,EUR\nc,,1,EUR\nd,x,1.005,EUR\ne,x,$5,EUR\nf,x,1e3,EUR\ng,x,0,EUR\nTotal,,12,\n";
    for (rows, complaints) in [
        (wrong, &["7 of 8", "line 3", "no payee", "three decimals", "line 9"][..]),
        ("A,y,2,EUR\n", &["lines 2 and 3 have the same id"]),
        ("b,\"x,1,EUR\nc,x,1,EUR\n", &["line 3: a quote is never closed"]),
        ("b,x,1,250.00,EUR\n", &["line 3: there are more cells"]),
    ] {
        let run = start_payouts(&home, &server, &format!("id,payee,amount,currency\na,x,1,EUR\n{rows}"));
        let message = home.wait_for_status(&run, "failed")["error"]["message"].to_string();
        assert!(complaints.iter().all(|complaint| message.contains(complaint)), "{message}");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn the_agent_fans_out_is_interrupted_and_revises() {
    let model = chat::server(|request| {
        let prompt = chat::last(request);
        chat::says(&match prompt.strip_prefix("Answer briefly: ") {
            Some(question) => format!("because {question}"),
            None if prompt.starts_with("List") => json!({ "value": ["why", "how", "when"] }).to_string(),
            None => format!("{} notes, {}", prompt.matches("because").count(), prompt.lines().last().unwrap()),
        })
    });
    let home = TestHome::new();
    home.configure(&chat::alias("default", &model));
    let run = home.detach(&[python::source("examples/agent-py"), "--topic", "tides", "--allow-model", "default"]);

    let question = home.wait_for_pending(1).remove(0);
    home.kill_runtime();
    decide(&home, "answer", &question, &[r#"{"accept": false, "feedback": "shorter"}"#]);
    decide(&home, "answer", &home.wait_for_pending(1)[0], &[r#"{"accept": true}"#]);
    let shown = home.wait_for_status(&run, "done");
    assert_eq!(shown["result"], "4 notes, Feedback: shorter");
    let names = Vec::from_iter(shown["nodes"].as_array().unwrap().iter().map(|node| &node["name"]));
    assert_eq!(names, ["agent", "plan", "research", "research", "research", "write", "write"]);
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn each_step_of_a_benchmark_is_a_node() {
    let home = TestHome::new();
    for (workload, result) in [("chain", 20), ("fanout", 210)] {
        assert_eq!(home.run(&[python::source("plugins/bench/python"), workload, "--n", "20"]), result);
        assert_eq!(home.json(&["show", "last"])["nodes"].as_array().unwrap().len(), 21);
    }
}

#[test]
fn the_manuals_code_runs() {
    let (home, project) =
        (TestHome::new(), python::project("manual", &[("main.py", &blocks("python-sdk.md", "python").concat())]));
    assert_eq!(home.run(&[project]), "Hello, World!");
    let counter = home.detach(&[project, "counter"]);
    assert_eq!(home.plane(&["send", &counter, "add-up", "--amount", "2"]).ok().json(), 2);

    let agent = std::fs::read_to_string(repository().join("examples/agent-py/main.py")).unwrap();
    assert!(agent.contains(&blocks("migrating.md", "python")[1]));
}
