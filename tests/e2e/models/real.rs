//! A real small model under llama.cpp, which `tests/run --full` installs.

use std::process::Command;

use serde_json::json;

use super::{run, total};
use crate::{
    examples::models::say,
    support::{Running, TestHome, full, guest, repository, wait_for},
};

/// Starts the server, and gives its base URL.
pub fn llama() -> (Running, String) {
    let tools = repository().join("target/tools/llama");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut command = Command::new(tools.join("bin/llama-server"));
    command.arg("--model").arg(tools.join("model.gguf")).args(["--host", "127.0.0.1", "--port", &port]);
    let server = Running::start(command.args(["--temp", "0", "--threads", "1", "--ctx-size", "2048", "--offline"]));
    wait_for("the model to load", || (server.stderr() + &server.stdout()).contains("model loaded").then_some(()));
    (server, format!("http://127.0.0.1:{port}/v1"))
}

#[test]
fn a_real_model_answers_through_openais_api_and_anthropics() {
    if !full() {
        return eprintln!("skipped: `tests/run --full` runs a real model");
    }
    let (_server, url) = llama();

    let home = TestHome::new();
    for provider in ["anthropic", "openai"] {
        home.configure(&format!("[models.default]\nprovider = '{provider}'\nmodel = 'smol'\nbase_url = '{url}'"));
        let request = json!({ "messages": [{ "text": "What is the capital of France?" }], "most": 16 });
        let reply = run(&home, "model_chat", &["--input", &request.to_string()]).ok().says("Paris").json();
        assert!(reply["message"]["text"].as_str().unwrap().contains("Paris"), "{reply}");
        let total = total(&home, "last");
        assert!(total["input_tokens"].as_u64() > Some(10) && total["output_tokens"].as_u64() > Some(2), "{total}");

        let talk = home.detach(&[guest("chatbot"), "--allow-model", "default"]);
        for text in ["What is the capital of France?", "And what is the capital of Italy?", "/bye"] {
            say(&home, text);
        }
        let talk = home.wait_for_status(&talk, "done")["result"].take();
        let has = |index: usize, city| talk["history"][index]["text"].as_str().unwrap().contains(city);
        assert!(has(1, "Paris") && has(3, "Rome"), "{talk}");
        assert!(talk["answered_by"].as_str().unwrap().starts_with(provider), "{talk}");
    }
    let schema =
        json!({ "type": "object", "properties": { "city": { "enum": ["Paris", "Rome"] } }, "required": ["city"] });
    let request = json!({ "messages": [{ "text": "Name the capital of France." }], "schema": schema, "most": 64 });
    assert!(run(&home, "model_chat", &["--input", &request.to_string()]).ok().json()["value"]["city"].is_string());
}
