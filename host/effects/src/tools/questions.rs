//! Turns a server's request for input into a question for a person, and the answer back.

use plane_graph::tool::Question;
use serde_json::{Value, json};

/// `params` are those of an `elicitation/create`.
pub(super) fn read(tool: &str, key: &str, params: &Value) -> Question {
    let mut prompt = format!("the tool {tool} asks: {}", params["message"].as_str().unwrap_or_default());
    let visit = params["url"].as_str().filter(|_| params["mode"] == "url");
    prompt.extend(visit.map(|url| format!("\nopen {url} and answer `true` when you are done")));
    let schema = &params["requestedSchema"];
    let has_fields = schema["properties"].as_object().is_some_and(|fields| !fields.is_empty());
    // With nothing to fill in, what the server wants is a yes or a no.
    let form = if has_fields { schema.clone() } else { json!({ "type": "boolean" }) };
    Question { key: key.into(), prompt, form, is_visit: visit.is_some() }
}

/// The `ElicitResult` for an answer, or for none if the person rejected the question.
pub(super) fn respond(question: &Question, answer: Option<&Value>) -> Value {
    let mut content = match answer {
        Some(Value::Bool(true)) if question.is_visit => return json!({ "action": "accept" }),
        Some(Value::Bool(true)) => serde_json::Map::new(),
        Some(Value::Object(fields)) => fields.clone(),
        _ => return json!({ "action": "decline" }),
    };
    for (name, field) in question.form["properties"].as_object().into_iter().flatten() {
        if let Some(default) = field.get("default").filter(|default| !default.is_null()) {
            content.entry(name).or_insert_with(|| default.clone());
        }
    }
    json!({ "action": "accept", "content": content })
}
