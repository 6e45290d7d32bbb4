//! Describes a schema's parameters to people. The text is the plugin's, so it is not yet safe to print.

use serde_json::Value;

use super::{Field, Schema, Shape};

/// A value as it would be typed.
pub fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// A line for each parameter: how it is written, and what it means.
pub fn table(schema: Schema) -> Vec<String> {
    const WIDEST: usize = 32;
    let rows = rows(schema);
    let width = rows.iter().map(|(usage, _)| usage.chars().count()).max().unwrap_or_default().min(WIDEST);
    rows.iter().map(|(usage, meaning)| format!("{usage:width$}  {meaning}")).collect()
}

fn rows(schema: Schema) -> Vec<(String, String)> {
    let fields = schema.fields();
    if fields.is_empty() && schema.type_name().is_some_and(|name| !matches!(name, "object" | "null")) {
        return vec![("--input <JSON>".into(), meaning(&Field { name: "", required: true, schema }))];
    }
    let usage = |field: &Field| match field.schema.shape() {
        Shape::Switch => field.flag(),
        Shape::List(item) => format!("{} <{}>...", field.flag(), placeholder(item)),
        _ => format!("{} <{}>", field.flag(), placeholder(field.schema)),
    };
    fields.iter().map(|field| (usage(field), meaning(field))).collect()
}

pub fn placeholder(schema: Schema) -> String {
    match schema.shape() {
        Shape::Text => "TEXT".into(),
        Shape::Integer => "INTEGER".into(),
        Shape::Number => "NUMBER".into(),
        Shape::Switch => "yes|no".into(),
        Shape::Choice(choices) => choices.into_iter().map(bare).collect::<Vec<_>>().join("|"),
        Shape::List(_) | Shape::Json => "JSON".into(),
    }
}

/// The description, then the bounds and the default.
pub fn meaning(field: &Field) -> String {
    const NOTES: [(&str, &str); 10] = [
        ("minimum", "at least"),
        ("exclusiveMinimum", "above"),
        ("maximum", "at most"),
        ("exclusiveMaximum", "below"),
        ("minLength", "shortest:"),
        ("maxLength", "longest:"),
        ("minItems", "fewest:"),
        ("maxItems", "most:"),
        ("pattern", "pattern:"),
        ("default", "default:"),
    ];
    let note = |(keyword, label): &(&str, &str)| {
        field.schema.keyword(keyword).filter(|value| !value.is_null()).map(|value| format!("{label} {}", bare(value)))
    };
    let mut notes: Vec<String> = NOTES.iter().filter_map(note).collect();
    let inner: Vec<&str> = field.schema.fields().iter().map(|inner| inner.name).collect();
    notes.extend((!inner.is_empty()).then(|| format!("fields: {}", inner.join(", "))));
    notes.extend(field.required.then(|| "required".into()));
    let description = field.schema.keyword("description").and_then(Value::as_str).unwrap_or_default();
    let notes = (!notes.is_empty()).then(|| format!("[{}]", notes.join("; ")));
    description.split_whitespace().chain(notes.as_deref()).collect::<Vec<_>>().join(" ")
}
