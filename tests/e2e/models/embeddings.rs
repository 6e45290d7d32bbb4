//! Embeddings of more texts than one request takes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{home_with, run, total};
use crate::support::{Response, chat};

#[test]
fn a_busy_provider_is_paid_for_each_text_once() {
    const TEXTS: usize = 1500;
    let count = AtomicUsize::new(0);
    let server = chat::server(move |request| {
        if count.fetch_add(1, Relaxed) % 2 == 1 {
            return Response::new(429, "").header("retry-after", "0");
        }
        let texts = request["input"].as_array().unwrap();
        let vector = |text: &Value| json!({ "embedding": [text.as_str().unwrap().parse::<u32>().unwrap()] });
        let data = Value::from_iter(texts.iter().map(vector));
        Response::ok(json!({ "data": data, "usage": { "prompt_tokens": texts.len() } }).to_string())
    });
    let (home, texts) = (home_with(&server, ""), Vec::from_iter((0..TEXTS).map(|number| number.to_string())));
    let reply = run(&home, "model_embed", &["--input", &json!({ "texts": texts }).to_string()]).ok().json();
    assert_eq!(reply["vectors"], Value::from_iter((0..TEXTS).map(|number| json!([number as f64]))));
    assert_eq!([&reply["usage"]["input_tokens"], &total(&home, "last")["input_tokens"]], [TEXTS; 2]);
}

#[test]
fn no_batch_has_more_tokens_than_its_provider_takes() {
    let server = chat::server(|request| {
        let vectors = request["input"].as_array().unwrap().iter().map(|_| json!({ "embedding": [1] }));
        Response::json(&json!({ "data": Value::from_iter(vectors) }))
    });
    let home = crate::support::TestHome::new();
    home.configure(&chat::alias("default", &server).replace("openai", "mistral"));
    let texts = [7000, 7000, 7000, 20_000, 1].map(|length| "x".repeat(length));
    run(&home, "model_embed", &["--input", &json!({ "texts": texts }).to_string()]).ok();
    let sizes = server.requests().into_iter().map(|request| request.json()["input"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(sizes), [2, 1, 1, 1]);
}
