//! A node's question as an elicitation, whose form may only have flat fields.
//!
//! Invariant: a field that does not fit such a form is asked for as JSON text, never left out.

use plane_graph::Failure;
use rmcp::model::{ElicitRequestParams, ElicitationSchema, PrimitiveSchemaDefinition};
use serde_json::{Map, Value, json};

use crate::callers::{Question, words::is_of_type};

/// The field of a form that stands for an answer that is no record.
const WHOLE: &str = "answer";

pub(super) struct Form<'a> {
    question: &'a Question,
    /// None if the answer is the one field [`WHOLE`].
    record: Option<&'a Map<String, Value>>,
}

impl<'a> Form<'a> {
    pub fn of(question: &'a Question) -> Self {
        Self { question, record: question.schema["properties"].as_object() }
    }

    fn fields(&self) -> Vec<(&str, &Value)> {
        match self.record {
            Some(fields) => fields.iter().map(|(name, field)| (name.as_str(), field)).collect(),
            None => vec![(WHOLE, &self.question.schema)],
        }
    }

    pub fn request(&self) -> Result<ElicitRequestParams, Failure> {
        let as_json = |field: &Value| json!({ "type": "string", "description": format!("JSON that fits {field}") });
        let shown = |(name, field): (&str, &Value)| (name.to_owned(), flat(field).unwrap_or_else(|| as_json(field)));
        let required = if self.record.is_some() { self.question.schema["required"].clone() } else { json!([WHOLE]) };
        let properties = Map::from_iter(self.fields().into_iter().map(shown));
        let schema = json!({ "type": "object", "properties": properties, "required": required });
        let requested_schema = serde_json::from_value::<ElicitationSchema>(schema)
            .map_err(|error| Failure::invalid(format!("the form cannot be shown: {error}")))?;
        Ok(ElicitRequestParams::FormElicitationParams {
            meta: None,
            message: self.question.prompt.clone(),
            requested_schema,
        })
    }

    /// The answer that a filled-in form stands for.
    pub fn answer(&self, filled: Option<Value>) -> Value {
        let mut filled = filled.unwrap_or_else(|| json!({}));
        for (name, _) in self.fields().into_iter().filter(|(_, field)| flat(field).is_none()) {
            if let Some(given) = filled.get_mut(name)
                && let Some(parsed) = given.as_str().and_then(|text| serde_json::from_str(text).ok())
            {
                *given = parsed;
            }
        }
        if self.record.is_some() { filled } else { filled[WHOLE].clone() }
    }
}

/// `field` with only what a form may say of it, if it can be one of a form's.
fn flat(field: &Value) -> Option<Value> {
    const KEPT: [&str; 13] = [
        "title",
        "description",
        "default",
        "enum",
        "enumNames",
        "oneOf",
        "items",
        "minItems",
        "maxItems",
        "minimum",
        "maximum",
        "minLength",
        "maxLength",
    ];
    let choices = field["oneOf"].as_array().filter(|all| all.iter().all(|it| it["const"].is_string()));
    let types = ["string", "integer", "number", "boolean", "array"];
    let kind = types.into_iter().find(|name| is_of_type(field, name)).or(choices.map(|_| "string"))?;
    let mut flat =
        Value::from_iter(KEPT.iter().filter(|key| !field[key].is_null()).map(|&key| (key, field[key].clone())));
    flat["type"] = kind.into();
    if let Some(Value::Array(options)) = flat.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    if let Some(choices) = choices {
        let titled = |it: &Value| json!({ "const": it["const"], "title": it.get("title").unwrap_or(&it["const"]) });
        flat["oneOf"] = choices.iter().map(titled).collect();
    }
    if ["email", "uri", "date", "date-time"].iter().any(|format| field["format"] == *format) {
        flat["format"] = field["format"].clone();
    }
    serde_json::from_value::<PrimitiveSchemaDefinition>(flat.clone()).ok().map(|_| flat)
}
