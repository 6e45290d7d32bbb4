//! A target that needs no network. It says nothing about any real model.

use plane_graph::model::{Chat, ToolProposal};

use crate::{
    cases::{Case, Step},
    record::{Key, Usage},
};

/// `echo` repeats the baseline, which tries the checks. `flawed` makes some usual mistakes as well.
pub const MODELS: [&str; 2] = ["echo", "flawed"];

pub fn step(model: &str, case: &Case, chat: &Chat, number: usize) -> Step {
    let Step { mut text, mut tool_calls, .. } = case.baseline.steps.get(number).cloned().unwrap_or_default();
    let asked = case.request.messages.last().map_or("", |message| &message.text);
    // Stand-ins differ from one state directory to the next, and their length does not.
    let flaw = Key(asked.len() as u64).and(number as u64).0 % 8;
    match (flaw, tool_calls.first_mut()) {
        _ if model != "flawed" => {}
        (0, Some(_)) => (text, tool_calls) = ("Could you tell me more about what you need?".into(), Vec::new()),
        (1, Some(call)) => call.arguments = serde_json::json!({ "query": asked }),
        (2, Some(call)) => *call = ToolProposal { name: "search_web".into(), ..call.clone() },
        (0 | 1, None) => text = format!("Sure! Here is my answer:\n\n{text}"),
        _ => {}
    }
    let tokens = |value: serde_json::Value| Some(value.to_string().len().div_ceil(4) as u64);
    let input = serde_json::json!([Vec::from_iter(chat.messages.iter().map(|message| &message.text)), chat.tools]);
    let usage = Usage {
        input_tokens: tokens(input),
        output_tokens: tokens(serde_json::json!([text, tool_calls])),
        ..Usage::default()
    };
    Step { text, tool_calls, usage, ..Step::default() }
}
