//! Models for the tests of guests: a loopback server that speaks as OpenAI's does, and a scripted one.

use serde_json::{Value, json};

use super::{Request, Response, TestHome, TestServer};

/// What each whole reply is said to have written, after reading 10.
pub const OUTPUT_TOKENS: u64 = 5;

/// `reply` gets the body of each request.
pub fn server(reply: impl Fn(&Value) -> Response + Send + Sync + 'static) -> TestServer {
    TestServer::start(move |request| reply(&request.json()))
}

/// One event of the stream.
pub fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

pub fn words(text: &str) -> String {
    event(&json!({ "model": "stub-1", "choices": [{ "delta": { "content": text } }] }))
}

pub fn ending(reason: &str) -> String {
    event(&json!({ "choices": [{ "delta": {}, "finish_reason": reason }] }))
}

pub fn used(input: u64, output: u64) -> String {
    event(&json!({ "choices": [], "usage": { "prompt_tokens": input, "completion_tokens": output } }))
}

pub fn stream(events: &[String]) -> Response {
    Response::ok(events.concat()).header("content-type", "text/event-stream")
}

fn whole(content: String, reason: &str) -> Response {
    stream(&[content, ending(reason), used(10, OUTPUT_TOKENS), "data: [DONE]\n\n".into()])
}

pub fn says(text: &str) -> Response {
    whole(words(text), "stop")
}

/// The event that proposes these calls.
pub fn proposals(calls: &[(&str, Value)]) -> String {
    let call = |(index, (name, arguments)): (usize, &(&str, Value))| {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        json!({ "index": index, "id": format!("call_{index}"), "type": "function", "function": function })
    };
    event(&json!({ "choices": [{ "delta": { "tool_calls": Value::from_iter(calls.iter().enumerate().map(call)) } }] }))
}

pub fn calls(calls: &[(&str, Value)]) -> Response {
    whole(proposals(calls), "tool_calls")
}

/// The text of a request's last message.
pub fn last(request: &Value) -> &str {
    let content = &request["messages"].as_array().unwrap().last().unwrap()["content"];
    content.as_str().or_else(|| content.as_array()?.iter().find_map(|part| part["text"].as_str())).unwrap()
}

pub fn last_message(request: &Request) -> String {
    last(&request.json()).into()
}

/// The section of `config.toml` for a model that is served at `url`.
pub fn section(name: &str, url: &str, more: &str) -> String {
    format!("[models.{name}]\nprovider = 'openai'\nmodel = 'stub'\nbase_url = '{url}'\n{more}\n")
}

/// The same for `server`, with no key.
pub fn alias(name: &str, server: &TestServer) -> String {
    section(name, &server.url("/v1"), "key = 'none'")
}

impl TestHome {
    /// The section of `config.toml` for a scripted model with these replies.
    pub fn scripted(&self, name: &str, replies: &Value) -> String {
        let file = self.write(&format!("{name}.json"), replies.to_string());
        format!("[models.{name}]\nprovider = \"scripted\"\nfile = {file:?}\n")
    }
}
