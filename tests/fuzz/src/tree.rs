//! Edits to the values of a document, which leave it well formed.

use rmpv::Value;

use crate::{Edit, Shape, bytes};

/// None if there is nothing to do, or the format cannot hold the result.
pub fn edit(document: &[u8], shape: Shape, edits: &[Edit]) -> Option<Vec<u8>> {
    let edited = |mut tree| {
        edits.iter().for_each(|&edit| change(&mut tree, edit));
        tree
    };
    match shape {
        _ if edits.is_empty() => None,
        Shape::Bytes => None,
        Shape::Json => {
            let documents = serde_json::Deserializer::from_slice(document).into_iter().collect::<Result<_, _>>();
            let tree = edited(Value::Array(documents.ok()?));
            let lines = tree.as_array()?.iter().map(|it| Some(serde_json::to_string(it).ok()? + "\n"));
            lines.collect::<Option<String>>().map(Vec::from)
        }
        Shape::Toml => {
            let tree = serde_json::to_value(edited(toml::from_slice(document).ok()?)).ok()?;
            toml::to_string(&tree).ok().map(Vec::from)
        }
        Shape::MessagePack => {
            let mut bytes = Vec::new();
            rmpv::encode::write_value(&mut bytes, &edited(rmpv::decode::read_value(&mut &*document).ok()?)).ok()?;
            Some(bytes)
        }
    }
}

/// The value and all within it, keys too, each before its parts.
fn list<'a>(value: &'a Value, all: &mut Vec<&'a Value>) {
    all.push(value);
    match value {
        Value::Array(items) => items.iter().for_each(|item| list(item, all)),
        Value::Map(fields) => fields.iter().flat_map(|(key, value)| [key, value]).for_each(|part| list(part, all)),
        _ => {}
    }
}

/// Counts `ahead` down in the order of [`list`].
fn find<'a>(value: &'a mut Value, ahead: &mut usize) -> Option<&'a mut Value> {
    if *ahead == 0 {
        return Some(value);
    }
    *ahead -= 1;
    match value {
        Value::Array(items) => items.iter_mut().find_map(|item| find(item, ahead)),
        Value::Map(fields) => fields.iter_mut().flat_map(|(key, value)| [key, value]).find_map(|it| find(it, ahead)),
        _ => None,
    }
}

fn change(tree: &mut Value, edit: Edit) {
    let mut all = Vec::new();
    list(tree, &mut all);
    let mut position = edit.at.index(all.len());
    // A value of the same type is far more likely to get past the first checks.
    let sort = std::mem::discriminant(all[position]);
    all.retain(|other| edit.kind.is_multiple_of(16) || std::mem::discriminant(*other) == sort);
    let other = Value::clone(edit.other.get::<&Value>(&all));
    let value = find(tree, &mut position).expect("it was listed");
    let deeper = Edit { kind: edit.kind / 8, at: edit.choice, other: edit.at, choice: edit.other };
    match (edit.kind % 8, &mut *value) {
        (0 | 1, _) => *value = other,
        (2, _) | (_, Value::Nil) => *value = odd_value(edit),
        (_, Value::Boolean(is)) => *is = !*is,
        (3 | 4, Value::Integer(_)) => *value = edit.choice.index(40).into(),
        (5, Value::Integer(number)) => {
            *value = number.as_u64().unwrap_or(0).wrapping_add_signed(*edit.choice.get(&[-2, -1, 1, 2])).into();
        }
        (_, Value::Integer(_)) => *value = (u64::MAX >> *edit.choice.get(&[0, 0, 1, 2, 10, 32, 32, 33, 48, 63])).into(),
        (_, Value::String(text)) => {
            let mut text = text.as_bytes().to_vec();
            bytes::edit(&mut text, deeper, other.as_slice().unwrap_or_default());
            *value = String::from_utf8_lossy(&text).into_owned().into();
        }
        (_, Value::Binary(content)) => bytes::edit(content, deeper, other.as_slice().unwrap_or_default()),
        (_, Value::Array(items)) => reorder(items, deeper),
        (_, Value::Map(fields)) => reorder(fields, deeper),
        _ => *value = odd_value(edit),
    }
}

fn odd_value(edit: Edit) -> Value {
    let scalars = [Value::Nil, true.into(), 0.into(), 1.into(), (-1).into(), u64::MAX.into(), 1e300.into(), "".into()];
    let lists = [Value::Array(Vec::new()), Value::Map(Vec::new()), Value::Array(vec![Value::Array(Vec::new())])];
    edit.choice.get::<Value>(&[&scalars[..], &lists].concat()).clone()
}

fn reorder<T: Clone>(items: &mut Vec<T>, edit: Edit) {
    if items.is_empty() {
        return;
    }
    let (at, other) = (edit.at.index(items.len()), edit.choice.index(items.len()));
    match edit.kind % 4 {
        0 => drop(items.remove(at)),
        1 => items.insert(other, items[at].clone()),
        2 => items.swap(at, other),
        _ => items.truncate(at),
    }
}
