//! What controls hold, from values and back.

use plane_graph::{Failure, text::shorten};
use serde_json::{Map, Number, Value, json};

use super::controls::{Control, Part, choice_names, plain};

/// What a control holds before anyone touches it.
pub(super) fn shown(part: &Part) -> Value {
    let value = part.first_value();
    let items = || value.and_then(Value::as_array).into_iter().flatten();
    let chosen = |choices: &[&Value], is_chosen: &dyn Fn(&Value) -> bool| -> Value {
        choice_names(choices).zip(choices).filter(|(_, choice)| is_chosen(choice)).map(|(name, _)| name).collect()
    };
    match &part.control {
        Control::Text | Control::Number => value.map(plain).unwrap_or_default().into(),
        Control::Switch => (value == Some(&Value::Bool(true))).into(),
        Control::One(choices) => chosen(choices, &|choice| Some(choice) == value),
        Control::Several(choices) => chosen(choices, &|choice| items().any(|item| item == choice)),
        Control::Lines { .. } => Vec::from_iter(items().map(plain)).join("\n").into(),
        Control::Json => value.map(|value| format!("{value:#}")).unwrap_or_default().into(),
        Control::Fields(_) | Control::Nothing => Value::Null,
    }
}

fn is_touched(part: &Part, context: &Map<String, Value>) -> bool {
    match &part.control {
        Control::Fields(fields) => fields.iter().any(|field| is_touched(field, context)),
        _ => context.get(&part.key).is_some_and(|entry| *entry != shown(part)),
    }
}

/// None if it is to be left out.
pub(super) fn read(part: &Part, context: &Map<String, Value>) -> Result<Option<Value>, Failure> {
    if !is_touched(part, context) {
        match part.initial {
            Some(initial) => return Ok(Some(initial.clone())),
            None if !part.is_required => return Ok(None),
            None if part.first_value().is_some() => return Ok(part.first_value().cloned()),
            None if part.schema.is_nullable() => return Ok(Some(Value::Null)),
            None => {}
        }
    }
    if let Control::Fields(fields) = &part.control {
        let mut object = part.first_value().and_then(Value::as_object).cloned().unwrap_or_default();
        for (name, field) in fields.iter().filter_map(|field| Some((field.name?, field))) {
            match read(field, context)? {
                Some(value) => object.insert(name.into(), value),
                None => object.shift_remove(name),
            };
        }
        return Ok(Some(object.into()));
    }
    let entry = context.get(&part.key).cloned().unwrap_or_else(|| shown(part));
    let value = parse(&part.control, &entry).map_err(|why| Failure::invalid(format!("`{}`: {why}", part.key)))?;
    Ok(value.or_else(|| blank(part)))
}

/// What a control that was left empty stands for.
fn blank(part: &Part) -> Option<Value> {
    // To leave it out would bring the default back, which the person has just removed.
    let is_needed = part.is_required || part.schema.keyword("default").is_some_and(|default| !default.is_null());
    match &part.control {
        _ if !is_needed => None,
        _ if part.schema.is_nullable() => Some(Value::Null),
        Control::Nothing => Some(Value::Null),
        Control::Text => Some("".into()),
        Control::Several(_) | Control::Lines { .. } => Some(json!([])),
        _ => None,
    }
}

/// None if it is empty.
fn parse(control: &Control, entry: &Value) -> Result<Option<Value>, String> {
    let text = if entry.is_null() { String::new() } else { plain(entry) };
    let number = |text: &str| {
        let parsed = text.trim().parse::<Number>().ok().or_else(|| match text.trim().parse::<i64>() {
            Ok(whole) => Some(whole.into()),
            Err(_) => Number::from_f64(text.trim().parse().ok()?),
        });
        parsed.map(Value::from).ok_or_else(|| format!("`{}` is not a number", shorten(text, 40)))
    };
    let picked = |choices: &[&Value]| {
        let names = Vec::from_iter(choice_names(choices));
        let find = |name: &Value| match names.iter().position(|known| name == known) {
            Some(index) => Ok(choices[index].clone()),
            None => Err(format!("{} is not one of the choices", shorten(&name.to_string(), 40))),
        };
        let given = entry.as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
        given.iter().map(find).collect::<Result<Vec<_>, _>>()
    };
    let list = |items: Vec<Value>| (!items.is_empty()).then(|| items.into());
    Ok(match control {
        _ if text.is_empty() => None,
        Control::Text => Some(text.into()),
        _ if text.trim().is_empty() => None,
        Control::Number => Some(number(&text)?),
        Control::Switch => Some(entry.as_bool().ok_or("it must be true or false")?.into()),
        Control::One(choices) => match &picked(choices)?[..] {
            [] => None,
            [only] => Some(only.clone()),
            _ => return Err("choose only one".into()),
        },
        Control::Several(choices) => list(picked(choices)?),
        Control::Lines { of_numbers } => {
            let item = |line: &str| if *of_numbers { number(line) } else { Ok(line.into()) };
            list(text.lines().filter(|line| !line.trim().is_empty()).map(item).collect::<Result<_, _>>()?)
        }
        Control::Json => {
            let text = text.trim_start_matches('\u{feff}');
            Some(serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?)
        }
        Control::Fields(_) | Control::Nothing => None,
    })
}
