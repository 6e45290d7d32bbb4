//! Fits what a caller says in a chat to the schema of a node's input or of a form.

use plane_graph::Failure;
use serde_json::{Map, Value};

/// Of several optional parameters, this one takes the text.
const MESSAGE: &str = "message";

/// Whether `schema` takes values of the JSON type `name`.
pub fn is_of_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || schema["type"].as_array().is_some_and(|types| types.iter().any(|it| it == name))
}

/// The value that `text` and `data` stand for together. The runtime still checks it.
pub fn fit(schema: &Value, text: &str, data: Option<Value>) -> Result<Value, Failure> {
    let (is_silent, parsed) = (text.trim().is_empty(), serde_json::from_str::<Value>(text).ok());
    if !is_of_type(schema, "object") {
        let takes_text = is_of_type(schema, "string");
        return Ok(data.or(parsed.filter(|_| !takes_text)).unwrap_or_else(|| text.into()));
    }
    let no_fields = Map::new();
    let fields = schema["properties"].as_object().unwrap_or(&no_fields);
    let is_input = |object: &Map<_, _>| object.keys().all(|key| fields.contains_key(key));
    let (mut input, has_data) = match (data, parsed) {
        (Some(Value::Object(data)), _) => (data, true),
        (Some(other), _) => return Ok(other),
        (None, Some(Value::Object(typed))) if is_input(&typed) => return Ok(typed.into()),
        (None, _) => (Map::new(), false),
    };
    if is_silent || fields.is_empty() {
        return Ok(input.into());
    }
    let is_required =
        |name: &&String| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == *name));
    let is_open = |name: &&String| {
        let field = &fields[*name];
        is_of_type(field, "string") && field.get("enum").is_none() && !input.contains_key(*name)
    };
    let open = Vec::from_iter(fields.keys().filter(is_open));
    let required = Vec::from_iter(open.iter().copied().filter(is_required));
    match (&required[..], &open[..]) {
        ([only], _) | ([], [only]) => drop(input.insert(String::clone(only), text.into())),
        ([], _) if open.iter().any(|name| *name == MESSAGE) => drop(input.insert(MESSAGE.into(), text.into())),
        _ if has_data => {}
        _ => {
            let names = Vec::from_iter(fields.keys().map(|name| format!("`{name}`"))).join(", ");
            let failure = Failure::invalid("no single parameter takes the message's text");
            return Err(failure.hint(format!("send a JSON object with {names}")));
        }
    }
    Ok(input.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn form(fields: Value, required: &[&str]) -> Value {
        json!({ "type": "object", "properties": fields, "required": required })
    }

    #[test]
    fn text_goes_to_the_one_parameter_that_can_take_it() {
        let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
        let two = form(json!({ "task": text, "tone": text, "turns": number }), &["task"]);
        assert_eq!(fit(&two, "hi", None), Ok(json!({ "task": "hi" })));
        assert_eq!(fit(&two, "hi", Some(json!({ "turns": 2 }))), Ok(json!({ "turns": 2, "task": "hi" })));
        assert_eq!(fit(&two, r#"{"task":"a","turns":1}"#, None), Ok(json!({ "task": "a", "turns": 1 })));
        assert_eq!(fit(&two, r#"{"other":1}"#, None), Ok(json!({ "task": r#"{"other":1}"# })));
        assert!(fit(&form(json!({ "a": text, "b": text }), &["a", "b"]), "hi", None).is_err());
        assert!(fit(&form(json!({ "n": number }), &[]), "five", None).is_err());
        assert_eq!(fit(&form(json!({}), &[]), "go", None), Ok(json!({})));
        assert_eq!(
            fit(&form(json!({ "tone": text, "message": text }), &[]), "hi", None),
            Ok(json!({ "message": "hi" }))
        );
        assert_eq!(fit(&number, "5", None), Ok(json!(5)));
    }

    proptest! {
        #[test]
        fn an_answer_in_words_is_never_parsed(text in r#"[0-9a-z{}":\[\] ]{0,12}"#) {
            prop_assert_eq!(fit(&json!({ "type": "string" }), &text, None), Ok(json!(text)));
        }
    }
}
