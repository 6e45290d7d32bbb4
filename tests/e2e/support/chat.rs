//! Models for the tests of guests: a loopback server that speaks as OpenAI's does, and a scripted one.

use serde_json::{Value, json};

use super::{Response, TestHome, TestServer};

/// What each reply is said to have used.
pub const OUTPUT_TOKENS: u64 = 7;

/// Answers each request with the choice that `reply` gives: [`says`] or [`calls`].
pub fn server(reply: impl Fn(&Value) -> Value + Send + Sync + 'static) -> TestServer {
    TestServer::start(move |request| stream(reply(&request.json())))
}

pub fn stream(choice: Value) -> Response {
    let chunk = json!({ "choices": [choice], "usage": { "prompt_tokens": 20, "completion_tokens": OUTPUT_TOKENS } });
    Response::ok(format!("data: {chunk}\n\ndata: [DONE]\n\n")).header("content-type", "text/event-stream")
}

pub fn says(text: &str) -> Value {
    json!({ "delta": { "content": text }, "finish_reason": "stop" })
}

pub fn calls(calls: &[(&str, Value)]) -> Value {
    let call = |(index, (name, arguments)): (usize, &(&str, Value))| {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        json!({ "index": index, "id": format!("call_{index}"), "type": "function", "function": function })
    };
    json!({ "delta": { "tool_calls": Value::from_iter(calls.iter().enumerate().map(call)) }, "finish_reason": "tool_calls" })
}

/// The text of a request's last message.
pub fn last(request: &Value) -> &str {
    let content = &request["messages"].as_array().unwrap().last().unwrap()["content"];
    content.as_str().or_else(|| content.as_array()?.iter().find_map(|part| part["text"].as_str())).unwrap()
}

/// The section of `config.toml` that gives `server` a name.
pub fn alias(name: &str, server: &TestServer) -> String {
    let url = server.url("/v1");
    format!("[models.{name}]\nprovider = \"openai\"\nmodel = \"stub\"\nkey = \"none\"\nbase_url = \"{url}\"\n")
}

impl TestHome {
    /// The section of `config.toml` for a scripted model with these replies.
    pub fn scripted(&self, name: &str, replies: &Value) -> String {
        let file = self.write(&format!("{name}.json"), replies.to_string());
        format!("[models.{name}]\nprovider = \"scripted\"\nfile = {file:?}\n")
    }
}
