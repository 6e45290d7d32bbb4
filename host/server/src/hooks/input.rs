//! Makes a node's input of what a hook was given and what it is told.
//!
//! Invariant: what the operator fixed is never replaced, and text that is put into a template is not
//! read as one.

use plane_graph::{Failure, Json, text::shorten};
use serde_json::{Map, Value};

use crate::schema::Schema;

/// `template` with each `{a.b}` replaced by that field of `values`, and the first that it lacks.
pub(super) fn render(template: &str, values: &Value) -> (String, Option<String>) {
    let (mut text, mut missing, mut pieces) = (String::new(), None, template.split('{'));
    text.extend(pieces.next());
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or_default();
        match values.pointer(&format!("/{}", name.replace('.', "/"))).filter(|_| !name.is_empty()) {
            Some(Value::String(value)) => text.extend([value, rest]),
            // Any other number may have been rounded, and so pass for another.
            Some(Value::Number(value)) if !value.is_f64() => text.extend([&value.to_string(), rest]),
            _ => {
                missing.get_or_insert_with(|| name.to_owned());
                text.extend(["{", piece]);
            }
        }
    }
    (text, missing)
}

/// Renders every string in `value`. What names no field stays as it is.
pub(super) fn render_all(value: &mut Value, values: &Value) {
    match value {
        Value::String(text) => *text = render(text, values).0,
        Value::Array(items) => items.iter_mut().for_each(|item| render_all(item, values)),
        Value::Object(fields) => fields.values_mut().for_each(|field| render_all(field, values)),
        _ => {}
    }
}

pub(super) fn check_template(key: &str) -> Result<(), Failure> {
    if key.split('{').skip(1).any(|piece| piece.find('}').is_none_or(|end| end == 0)) {
        return Err(Failure::invalid("a `{` in the key names no field").hint("write it like `order-{order.id}`"));
    }
    Ok(())
}

/// A run's key, from the body of a delivery.
pub(super) fn key(template: &str, body: &Value) -> Result<String, Failure> {
    let key = match render(template, body) {
        (key, None) => key,
        (_, Some(name)) => {
            let problem = format!(
                "`body.{}`: the hook needs text there, or a whole number of up to 64 bits",
                shorten(&name, 100)
            );
            return Err(Failure::invalid(problem));
        }
    };
    let may_use = crate::access::check_marks(Some(&key), &Default::default(), None);
    may_use.map(|()| key).map_err(|_| Failure::invalid("`body`: it names a key that plane keeps for itself"))
}

/// Adds to `fixed` the fields of `told` that it lacks and `schema` takes. A command's arguments stay as they are.
pub(super) fn merge(fixed: Value, told: Value, schema: Option<&Value>) -> Result<Json, Failure> {
    let schema = Schema::new(schema);
    let (mut input, told) = match (fixed, told) {
        (Value::Object(fixed), Value::Object(told)) => (fixed, told),
        (Value::Object(fixed), told) if fixed.is_empty() => return Ok(told.into()),
        (Value::Object(_), _) => {
            let failure = Failure::invalid("`body`: it is not a JSON object");
            return Err(failure.hint("a hook with `--body-as FIELD` takes any body"));
        }
        (fixed, _) => return Ok(fixed.into()),
    };
    let (fields, is_open) = (schema.fields(), schema.other_fields().is_some());
    for (name, value) in told.into_iter().filter(|(name, _)| is_open || fields.iter().any(|field| field.name == name)) {
        input.entry(name).or_insert(value);
    }
    Ok(Value::Object(input).into())
}

/// JSON, also inside GitHub's form, or else text.
pub(super) fn read_body(bytes: &[u8]) -> Result<Value, Failure> {
    let text = str::from_utf8(bytes).map_err(|_| Failure::invalid("`body`: it is not UTF-8 text"))?;
    let text = text.trim_start_matches('\u{feff}');
    let in_form = || {
        let (_, payload) = url::form_urlencoded::parse(text.as_bytes()).next().filter(|(name, _)| name == "payload")?;
        serde_json::from_str(&payload).ok()
    };
    let blank = || text.trim().is_empty().then(|| Map::new().into());
    Ok(serde_json::from_str(text).ok().or_else(in_form).or_else(blank).unwrap_or_else(|| text.into()))
}

#[test]
fn a_template_is_read_once() {
    let values = serde_json::json!({ "a": "{b.0}", "b": [7], "c": null });
    assert_eq!(render("x{a}-{b.0}}", &values), ("x{b.0}-7}".into(), None));
    assert_eq!(render("{{a}} {c} {", &values), ("{{b.0}} {c} {".into(), Some(String::new())));
    assert_eq!(render("{c}", &values).1.as_deref(), Some("c"));
}
