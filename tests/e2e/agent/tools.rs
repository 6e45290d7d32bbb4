//! What can be an agent's tool.

use std::fs;

use serde_json::{Value, json};

use super::{attempt, proposals, proposing};
use crate::support::{Response, TestHome, TestServer, blocks, chat, guest, tools::python_server};

/// Has a model make `calls` in one turn. Gives the request that offered the tools, and what it was told of each call.
fn through(home: &TestHome, config: &str, calls: Vec<(&'static str, Value)>, flags: &[&str]) -> (Value, Vec<String>) {
    let model = chat::server(move |request| {
        // A provider knows a tool such as `kit/echo` by a plainer name.
        let offered =
            request["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap());
        let sent = |name: &str| offered.clone().find(|it| it.starts_with(&name.replace('/', "_"))).expect(name);
        let calls = Vec::from_iter(calls.iter().map(|(name, arguments)| (sent(name), arguments.clone())));
        if chat::last(request) == "Do it." { chat::calls(&calls) } else { chat::says("done") }
    });
    home.configure(&format!("{config}{}", chat::alias("default", &model)));
    attempt(home, flags).ok();
    home.plane(&["replay", "last"]).ok();
    let [first, second] = [0, 1].map(|index| model.requests()[index].json());
    // Ollama, for one, refuses a history with any other arguments.
    let proposed = second["messages"][2]["tool_calls"].as_array().unwrap();
    assert!(proposed.iter().all(|call| call["function"]["arguments"].as_str().unwrap().starts_with('{')));
    let results = second["messages"].as_array().unwrap()[3..].iter();
    (first, results.map(|message| message["content"].as_str().unwrap().into()).collect())
}

#[test]
fn built_in_tools_work_only_under_the_runs_grants() {
    let (home, server) = (TestHome::new(), TestServer::start(|request| Response::ok(format!("to {}", request.method))));
    home.write("notes/old/long.txt", format!("a{}", "é".repeat(10_000)));
    let calls = vec![
        ("read_file", json!({ "path": "notes/old/long.txt" })),
        ("read_file", json!({ "path": "notes/old/long.txt", "offset": 19_899 })),
        ("list_files", json!({ "path": "notes/old" })),
        ("write_file", json!({ "path": "notes/new.txt", "text": "new" })),
        ("fetch", json!({ "url": server.url("/") })),
        ("post", json!({ "url": server.url("/"), "body": "{}" })),
        ("run_program", json!({ "program": "printf", "args": ["%s", "$HOME; *"] })),
    ];
    through(&home, "", calls.clone(), &[]);
    assert!(proposals(&home).iter().all(|node| node.ends_with("failed")) && server.requests().is_empty());
    assert!(!home.work.join("notes/new.txt").exists());

    let granted = ["--allow-write", "notes", "--allow-net", &server.host(), "--allow-exec", "printf"];
    let (_, told) = through(&home, "", calls, &granted);
    assert_eq!(told[0], format!("a{}\n[more follows at offset 19899]", "é".repeat(9949)));
    let ran = r#"{"status":0,"stderr":"","stdout":"$HOME; *"}"#;
    assert_eq!(told[1..], [&"é".repeat(51), r#"["long.txt"]"#, "wrote 3 bytes", "to GET", "to POST", ran]);
    assert_eq!(fs::read_to_string(home.work.join("notes/new.txt")).unwrap(), "new");
}

#[test]
fn nodes_mcp_tools_and_remote_agents_are_tools() {
    let (home, (_agent, url)) = (TestHome::new(), python_server("a2a_agent.py", &[]));
    home.write("lib/greeter.wasm", fs::read(guest("hello")).unwrap());
    home.plane(&["install", guest("conformance"), "--yes"]).ok();
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let config =
        home.tool_server("kit", &json!({ "echo": { "does": "echo", "schema": schema }, "other": { "text": "" } }));
    let remote = format!("a2a:{url}");
    let tools = ["lib/greeter.wasm/hello", "conformance/greet", "mcp:kit/echo", &remote].map(|tool| ["--tool", tool]);
    let granted = ["--allow-read", "lib", "--allow-tool", "kit", "--allow-agent", &url];
    let calls = vec![
        ("greeter/hello", json!({ "name": "file" })),
        ("conformance/greet", json!({ "name": "pack" })),
        ("kit/echo", json!({ "n": 1 })),
        ("kit/echo", json!({ "n": "one" })),
        ("clerk", json!({ "text": "book a table" })),
    ];
    let (first, told) = through(&home, &config, calls, &[tools.as_flattened(), &granted].concat());
    assert_eq!(first["tools"].as_array().unwrap().len(), 4);
    assert!(first["tools"][0]["function"]["parameters"]["properties"]["name"].is_object(), "{first}");
    assert_eq!(told[..3], ["Hello, file!", "Hello, pack!", r#"{"n": 1}"#]);
    assert!(told[3].contains("its arguments are wrong") && told[4].contains("For how many?"), "{told:?}");
    assert_eq!(home.tool_calls("kit").len(), 1);
}

#[test]
fn what_servers_and_models_really_write_does_not_stop_it() {
    let home = TestHome::new();
    let to = json!({ "type": "string", "pattern": "^(?!\\.)[a-z.]+@[a-z.]+$" });
    let mail = json!({ "text": "sent", "schema": { "type": "object", "properties": { "to": to } } });
    let config =
        home.tool_server("kit", &json!({ "mail": mail, "ping": { "text": "", "schema": { "type": "object" } } }));
    let calls = [json!({ "to": "a@b.test" }), json!({ "to": 1 }), json!("no object")].map(|it| ("kit/mail", it));
    let (first, told) = through(&home, &config, calls.into(), &["--tool", "mcp", "--allow-tool", "kit"]);
    assert!(told[0] == "sent" && told[1].contains("`to`") && told[2].contains("not a JSON object"), "{told:?}");
    assert_eq!(first["tools"][1]["function"]["parameters"]["properties"], json!({}));
}

#[test]
fn a_script_that_the_model_wrote_runs_with_no_grants() {
    let home = crate::script::installed();
    home.write("notes/a.txt", "private");
    let python = |source: &str| proposing(&[("script/python", json!({ "source": source }))]);
    let script = json!([python("open('notes/a.txt').read()"), python("2 ** 10"), "{last}"]);
    home.configure(&home.scripted("default", &script));
    let result = attempt(&home, &["--tool", "script/python", "--allow-read", "notes"]).ok().json();
    assert_eq!(result["answer"], r#"{"result":1024,"output":""}"#);
    assert_eq!(proposals(&home), ["python failed", "interpret failed", "python done", "interpret done"]);

    home.plane(&["install", guest("agent"), "--yes"]).ok();
    let commands = blocks("agent.md", "sh")[..2].concat();
    let mut shell = std::process::Command::new("bash");
    let lines = String::from_iter(commands.split_inclusive('\n').filter(|line| !line.starts_with("plane install")));
    shell.args(["-ec", &lines]).current_dir(&home.work).env("PLANE_HOME", &home.path);
    let printed = crate::support::finish(crate::projects::with_tools(&mut shell, &home)).ok().stdout;
    assert!(printed.contains("\"result\":14") && printed.contains("1024"), "{printed}");
}

#[test]
fn an_answer_can_have_a_schema() {
    let home = TestHome::new();
    home.configure(&home.scripted("default", &json!([{ "value": [1, 2] }])));
    assert_eq!(attempt(&home, &["--schema", r#"{"type": "array"}"#]).ok().json()["answer"], json!([1, 2]));
    attempt(&home, &["--schema", r#"{"type": "string"}"#]).exits(1);
}
