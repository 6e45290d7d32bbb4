use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use super::{passes_as_a_case, pending, result};
use crate::support::{
    Output, Request, Response, Running, TestHome, TestServer, guest, stored_under, tools::python_server, wait_until,
};

fn send(home: &TestHome, url: &str, text: &str, flags: &[&str]) -> Output {
    let mut command =
        home.command(&[&["run", guest("guests"), "agent_send", "--url", url, "--text", text], flags].concat());
    if !flags.iter().any(|flag| flag.ends_with("-agent")) {
        command.args(["--allow-agent", url]);
    }
    Running::start(command.env("KEY", "correct-horse")).finish()
}

#[test]
fn the_official_agent_answers_asks_fails_is_awaited_across_a_crash_and_is_cancelled() {
    let (agent, root) = python_server("a2a_agent.py", &[]);
    let heard = |line: &str| agent.stdout().lines().filter(|it| *it == line).count();
    for (round, url) in [(1, root.clone()), (2, format!("{root}/rest"))] {
        let home = TestHome::new();
        assert_eq!(home.run(&[guest("guests"), "agent_card", "--url", &url, "--allow-agent", &url])["name"], "clerk");
        assert_eq!(send(&home, &url, "hello", &[]).ok().json()["text"], "hello to you");
        let summed = send(&home, &url, "sum", &["--data", r#"{"a": "b"}"#]).ok().json();
        assert_eq!(summed, json!({ "text": "done: sum", "data": [{ "a": "b" }] }));
        send(&home, &url, "divide by zero", &[]).exits(1).says("its task failed: it cannot be done");

        send(&home, &url, "book a table", &["-d"]).ok();
        home.plane(&["answer", &pending(&home, "question", "For how many?"), "four"]).ok();
        assert_eq!(result(&home)["text"], "done: four");
        passes_as_a_case(&home, "last");

        let wait = format!("wait {}", home.work.join("go").display());
        let run = send(&home, &url, &wait, &["-d"]).ok().stdout.trim().to_owned();
        home.wait_for_status(&run, "waiting");
        home.kill_runtime();
        home.wait_for_status(&run, "waiting");
        home.write("go", "");
        assert_eq!(result(&home)["text"], format!("done: {wait}"));
        home.plane(&["replay", &run]).ok();
        home.plane(&["fork", &run]).ok();
        assert_eq!(heard(&format!("message {wait}")), 1);

        send(&home, &url, "wait /never", &["-d"]).ok();
        home.wait_for_status("last", "waiting");
        home.kill_runtime();
        home.plane(&["cancel", "last"]).ok();
        wait_until("the agent to be cancelled", || heard("cancelled") == round);
        home.wait_for_status("last", "cancelled");
    }
}

/// An agent whose card names `endpoint`, and that answers each method as `reply` says.
fn agent(endpoint: &str, reply: impl Fn(&str, &Request) -> Response + Send + Sync + 'static) -> TestServer {
    let interface = json!({ "url": endpoint, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
    TestServer::start(move |request| match request.method.as_str() {
        "GET" => Response::json(&json!({ "supportedInterfaces": [interface] })),
        _ => reply(request.json()["method"].as_str().unwrap(), request),
    })
}

fn task(method: &str, state: &str, text: &str) -> Response {
    let message = json!({ "messageId": "m", "role": "ROLE_AGENT", "parts": [{ "text": text }] });
    let status = json!({ "state": format!("TASK_STATE_{state}"), "message": message });
    let task = json!({ "id": "t", "contextId": "c", "status": status });
    let result = if method == "SendMessage" { json!({ "task": task }) } else { task };
    Response::json(&json!({ "jsonrpc": "2.0", "id": 1, "result": result }))
}

fn sent(agent: &TestServer, method: &str) -> Vec<Value> {
    let posted = agent.requests().into_iter().filter(|request| request.method == "POST").map(|request| request.json());
    posted.filter(|call| call["method"] == method).collect()
}

#[test]
fn a_secret_goes_to_its_agent_and_a_card_leads_nowhere_else() {
    let home = TestHome::new();
    let echo = agent("/rpc", |method, request| task(method, "COMPLETED", request.header("authorization").unwrap()));
    let (url, secret) = (echo.url(""), format!("KEY@{}", echo.host()));
    send(&home, &url, "hi", &["--allow-net", &echo.host(), "--allow-agent", "example.com"])
        .exits(1)
        .says("--allow-agent");
    send(&home, &echo.url("/mine"), "hi", &[]).exits(1).says("/rpc, which is not granted");
    let detour = agent(&echo.url("/rpc"), |_, _| Response::HangUp);
    let flags = ["--allow-agent", &detour.host(), "--allow-agent", &url, "--secret", &secret];
    send(&home, &detour.url(""), "hi", &flags).exits(1).says("does not follow it to another host");
    send(&home, &url, "hi", &["--ask-agent", &url, "--no-wait"]).exits(3);
    assert_eq!(echo.requests().len(), 1);

    assert_eq!(
        send(&home, &url, "hi", &["--secret", &secret]).ok().json()["text"],
        "Bearer plane-secret-KEY-placeholder"
    );
    let last = echo.requests().pop().unwrap();
    assert_eq!([last.header("authorization"), last.header("a2a-version")], [Some("Bearer correct-horse"), Some("1.0")]);
    assert_eq!(detour.requests()[0].header("authorization"), None);
    home.kill_runtime();
    assert!(!String::from_utf8_lossy(&stored_under(&home.path)).contains("correct-horse"));
}

#[test]
fn a_lost_message_is_in_doubt_and_keeps_its_id() {
    let (home, has_failed) = (TestHome::new(), AtomicBool::new(false));
    let flaky = agent("/", move |method, _| match has_failed.swap(true, Ordering::SeqCst) {
        false => Response::HangUp,
        true => task(method, "COMPLETED", "done"),
    });
    send(&home, &flaky.url(""), "pay", &["--no-wait"]).exits(3);
    home.plane(&["resolve", &pending(&home, "in-doubt", "send a message"), "--again"]).ok();
    assert_eq!(result(&home)["text"], "done");
    let messages = sent(&flaky, "SendMessage");
    assert!(messages.len() == 2 && messages[0] == messages[1], "{messages:?}");
}

#[test]
fn an_agent_that_stays_away_is_a_failure_and_a_retry_waits_for_the_same_task() {
    let (home, is_back) = (TestHome::new(), Arc::new(AtomicBool::new(false)));
    let seen = is_back.clone();
    let away = agent("/", move |method, _| match method {
        "SendMessage" => task(method, "WORKING", ""),
        _ if seen.load(Ordering::SeqCst) => task(method, "COMPLETED", "done"),
        _ => Response::new(503, "busy"),
    });
    send(&home, &away.url(""), "work", &["--max-effect-time", "3s"]).exits(1).says("HTTP 503 busy");
    assert!(sent(&away, "GetTask").len() > 1);
    is_back.store(true, Ordering::SeqCst);
    assert_eq!(home.plane(&["retry", "last"]).ok().json()["text"], "done");
    assert_eq!(sent(&away, "SendMessage").len(), 1);
}

#[test]
fn cancelling_reaches_a_task_that_waits_for_its_answer() {
    let home = TestHome::new();
    let asking = agent("/", |method, _| task(method, "INPUT_REQUIRED", "Which?"));
    send(&home, &asking.url(""), "choose", &["--no-wait"]).exits(3);
    home.plane(&["cancel", "last"]).ok();
    home.wait_for_status("last", "cancelled");
    assert_eq!(sent(&asking, "CancelTask")[0]["params"]["id"], "t");
}

#[test]
fn cancelling_reaches_the_newest_thousand_tasks() {
    let (home, n) = (TestHome::new(), if crate::support::full() { 1001 } else { 3 });
    let asking = agent("/", |method, _| task(method, "INPUT_REQUIRED", "Which?"));
    let flags = ["--url", &asking.url(""), "--n", &n.to_string(), "--allow-agent", &asking.url(""), "--no-wait"];
    home.plane(&[&["run", guest("guests"), "agent_leave_waiting"], &flags[..]].concat()).exits(3);
    home.plane(&["cancel", "last"]).ok();
    home.wait_for_status("last", "cancelled");
    assert_eq!(sent(&asking, "CancelTask").len(), n.min(1000));
}

#[test]
fn a_file_that_is_no_card_is_not_passed_on() {
    let (home, host) = (TestHome::new(), TestServer::start(|_| Response::ok(r#"{"name": "payroll"}"#)));
    let url = host.url("/private/staff.json");
    let output = home.plane(&["run", guest("guests"), "agent_card", "--url", &url, "--allow-agent", &host.host()]);
    assert!(!output.exits(1).says("not an agent's card").stderr.contains("payroll"));
}

#[test]
fn the_ids_of_an_agents_tasks_are_not_compared() {
    let (home, (_agent, url)) = (TestHome::new(), python_server("a2a_agent.py", &[]));
    let [a, b] = [(); 2].map(|()| {
        let run = send(&home, &url, "book a table", &["-d"]).ok().stdout.trim().to_owned();
        home.plane(&["answer", &pending(&home, "question", "For how many?"), "four"]).ok();
        result(&home);
        run
    });
    home.plane(&["diff", &a, &b, "--exit-code"]).ok();
}
