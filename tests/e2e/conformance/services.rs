//! Models, tools, agents, programs and mail.

use serde_json::{Value, json};

use super::Subject;
use crate::{
    deliveries::mail_server,
    support::{chat, tools::python_server},
};

pub fn a_model_answers_in_text_or_in_the_nodes_type(it: &Subject) {
    let model = chat::server(|request| match chat::last(request) {
        "hello" => chat::says("héllo to you"),
        "ramble" => chat::stream(&[chat::words("and so"), chat::ending("length")]),
        other => chat::says(other),
    });
    it.home.configure(&chat::alias("default", &model));
    let granted = |node, text| [node, "--text", text, "--allow-model", "default"];
    assert_eq!(it.failure(&["prompt", "--text", "hello"])["hint"], "allow it with `--allow-model default`");
    assert_eq!([it.run(&["has_model"]), it.run(&["has_model", "--allow-model", "default"])], [false, true]);
    assert_eq!(it.run(&granted("prompt", "hello")), "héllo to you");
    let cut_off = it.failure(&granted("brief", "ramble"));
    assert_eq!((&cut_off["kind"], &cut_off["data"]), (&json!("limit"), &json!({ "text": "and so" })));

    assert_eq!(it.run(&granted("classify", r#"{"mood": "sad", "stars": 2}"#)), json!({ "mood": "sad", "stars": 2 }));
    it.replays("last");
    let requests = model.requests();
    let schema = &requests[2].json()["response_format"]["json_schema"]["schema"];
    assert_eq!((requests.len(), &schema["properties"]["mood"]["enum"]), (3, &json!(["glad", "sad"])));
    it.attempt(&granted("classify", r#"{"mood": "sad", "stars": 6}"#)).exits(1).says("stars");
}

pub fn a_chat_has_history_tools_and_images(it: &Subject) {
    let model = chat::server(|request| match chat::last(request) {
        "sum" => chat::calls(&[("add", json!({ "a": 2, "b": 3 })), ("add", json!({ "a": "two" }))]),
        _ => chat::says("five"),
    });
    it.home.configure(&chat::alias("other", &model));
    let reply = it.run(&["converse", "--text", "sum", "--allow-model", "other"]);
    assert_eq!(reply, json!({ "text": "five", "stop": "end", "tokens": chat::OUTPUT_TOKENS }));

    let sent = model.requests()[1].json();
    let (messages, tool) = (sent["messages"].as_array().unwrap(), &sent["tools"][0]["function"]);
    let roles = Value::from_iter(messages.iter().map(|message| message["role"].clone()));
    assert_eq!(roles, json!(["system", "user", "assistant", "tool", "tool"]));
    assert!(messages[1].to_string().contains("data:image/png;base64,iVBORw=="), "{sent}");
    assert_eq!([&messages[0]["content"], &messages[3]["content"]], ["Be brief.", "5"]);
    assert_eq!(messages[4]["tool_call_id"], messages[2]["tool_calls"][1]["id"]);
    assert!(messages[4]["content"].as_str().unwrap().contains("not numbers"));
    assert_eq!(
        [&tool["description"], &tool["parameters"]["required"]],
        [&json!("Adds two numbers."), &json!(["a", "b"])]
    );
    assert_eq!((&sent["max_completion_tokens"], &sent["temperature"]), (&json!(50), &json!(0.5)));

    it.home.configure(&it.home.scripted("other", &json!([])));
    let vectors =
        it.run(&["embed", "--texts", "a cat", "--texts", "the sea", "--texts", "A cat", "--allow-model", "other"]);
    assert!(vectors[0] == vectors[2] && vectors[0] != vectors[1] && vectors[0][0].is_number(), "{vectors}");
}

pub fn tools_are_listed_and_called(it: &Subject) {
    let tools = json!({ "echo": { "does": "echo" }, "sulk": { "does": "fail" }, "hidden": { "text": "" } });
    it.home.configure(&it.home.tool_server("kit", &tools));
    let granted = ["--allow-tool", "kit/echo", "--allow-tool", "kit/sulk"];
    assert_eq!(it.run(&[&["list_tools"], &granted[..]].concat()), json!(["kit/echo", "kit/sulk"]));
    let using = |tool| [&["use_tool", "--tool", tool, "--arguments", r#"{"some_key": 1}"#], &granted[..]].concat();
    assert_eq!(it.run(&using("kit/echo")), json!({ "text": r#"{"some_key": 1}"#, "structured": null }));
    it.attempt(&using("kit/sulk")).exits(1).says("no such key");
    assert_eq!(it.failure(&using("kit/hidden"))["kind"], "refused");
}

pub fn an_agent_asks_and_is_answered(it: &Subject) {
    let (_agent, url) = python_server("a2a_agent.py", &[]);
    let said = it.run(&["consult", "--url", &url, "--text", "book a table", "--reply", "four", "--allow-agent", &url]);
    assert_eq!(said, json!(["clerk", "For how many?", "done: four"]));
}

pub fn programs_run_and_mail_is_sent(it: &Subject) {
    it.home.write("in/note.txt", "a");
    let reading = |path| ["concatenate", "--path", path, "--allow-exec", "cat", "--allow-read", "in"];
    assert_eq!(it.run(&reading("in/note.txt")), json!([b'a', 0xff, 0]));
    assert_eq!(it.failure(&reading("in"))["data"], json!({ "exit": 1 }));
    assert_eq!(it.failure(&reading("other.txt"))["kind"], "refused");

    let (port, heard) = mail_server(Some("250 queued"));
    it.home.configure(&format!("[mail]\nurl = \"smtp://127.0.0.1:{port}\"\nfrom = \"plane@example.com\"\n"));
    assert_eq!(it.run(&["send_mail", "--to", "ops@example.com", "--allow-mail", "@example.com"]), "queued");
    assert!(heard.recv().unwrap().contains("Subject: Hello"));
}
