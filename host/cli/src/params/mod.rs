//! Turns flags into the JSON that a schema asks for: a node's input, a command's, or a form's.
//!
//! Invariant: no word is dropped or guessed at. One that fits no parameter is an error that names it.

pub mod help;
#[cfg(test)]
mod tests;
pub mod words;

use plane_graph::{
    Failure, Json,
    text::{shorten, suggest},
};
pub use plane_server::schema::{Field, Schema, Shape};
use serde_json::{Map, Number, Value};

/// The most parts that a dotted flag may have.
const DEEPEST_FLAG: usize = 32;

pub type Parser = fn(Schema, &[String], Option<Json>, &[String]) -> Result<Json, Failure>;

/// Reads `words` over `base`. `other_flags` are those that the user may have meant instead.
pub fn parse(schema: Schema, words: &[String], base: Option<Json>, other_flags: &[String]) -> Result<Json, Failure> {
    let is_given_whole = base.is_some() && words.is_empty();
    let text = parse_part(schema, words, base, other_flags)?;
    if is_given_whole {
        return Ok(text);
    }
    let input = text.parse()?;
    let is_missing = |field: &&Field| field.required && input.get(field.name).is_none();
    match &schema.fields().iter().filter(is_missing).map(|field| format!("`{}`", field.flag())).collect::<Vec<_>>()[..]
    {
        [] => Ok(text),
        missing => Err(Failure::invalid(format!("missing {}", missing.join(", "))).hint("see `--help`")),
    }
}

/// The same, but required parameters may be missing.
pub fn parse_part(
    schema: Schema,
    words: &[String],
    base: Option<Json>,
    other_flags: &[String],
) -> Result<Json, Failure> {
    let mut input = match base {
        Some(whole) if words.is_empty() => return Ok(whole),
        Some(base) => base.parse()?,
        None if words.is_empty() && schema.type_name() == Some("null") => Value::Null,
        None => Value::Object(Map::new()),
    };
    for Given { flag, path, schema, values } in group(schema, words, other_flags)? {
        let value = match (schema.shape(), &values[..]) {
            (Shape::List(item), _) => list(item, &values),
            (Shape::Switch, []) => Ok(true.into()),
            // The line is split before the schema is known, so a short flag of plane's lands here.
            (Shape::Switch, [short, ..]) if short.starts_with('-') => {
                Err(Failure::invalid(format!("`{}` was taken for its value", shorten(short, 60)))
                    .hint(format!("put that before `{flag}`, or write `{flag}=true`")))
            }
            (_, []) => Err(Failure::invalid("it needs a value").hint(format!("write `{flag}=VALUE`"))),
            (_, [text]) => value(schema, text),
            (_, many) => Err(Failure::invalid(format!("it takes one value, and got {}", many.len()))
                .hint("give it once, and put quotes around a value that has spaces")),
        };
        let mut slot = &mut input;
        for name in path {
            let fields =
                slot.as_object_mut().ok_or_else(|| Failure::invalid(format!("`{flag}` is not in an object")))?;
            slot = fields.entry(name).or_insert_with(|| Map::new().into());
        }
        *slot = value.map_err(|failure| failure.context(format_args!("`{flag}`")))?;
    }
    Ok(input.into())
}

/// A parameter with all the values given for it.
struct Given<'a> {
    flag: &'a str,
    path: Vec<String>,
    schema: Schema<'a>,
    values: Vec<&'a str>,
}

fn group<'a>(schema: Schema<'a>, words: &'a [String], other_flags: &[String]) -> Result<Vec<Given<'a>>, Failure> {
    let mut given: Vec<Given> = Vec::new();
    let mut current: Option<usize> = None;
    for word in words {
        if !word.starts_with("--") {
            let stray = || {
                Failure::invalid(format!("`{}` belongs to no parameter", shorten(word, 60)))
                    .hint("write each parameter as `--name value`")
            };
            given[current.ok_or_else(stray)?].values.push(word);
            continue;
        }
        let (flag, attached) = word.split_once('=').map_or((&**word, None), |(flag, value)| (flag, Some(value)));
        let negated = || {
            let found = find(schema, flag.strip_prefix("--no-")?, other_flags).ok()?;
            (attached.is_none() && matches!(found.1.shape(), Shape::Switch)).then_some(found)
        };
        let ((path, schema), attached) = match find(schema, &flag[2..], other_flags) {
            Ok(found) => (found, attached),
            Err(unknown) => (negated().ok_or(unknown)?, Some("false")),
        };
        let index = given.iter().position(|earlier| earlier.path == path).unwrap_or(given.len());
        if index == given.len() {
            given.push(Given { flag, path, schema, values: Vec::new() });
        }
        if matches!(schema.shape(), Shape::Switch) {
            given[index].values.clear();
        }
        given[index].values.extend(attached);
        current = attached.is_none().then_some(index);
    }
    // So that `--place.city` is set inside `--place`, whichever came first.
    given.sort_by_key(|given| given.path.len());
    Ok(given)
}

/// The place in the input that a flag such as `place.city` names.
fn find<'a>(root: Schema<'a>, name: &str, other_flags: &[String]) -> Result<(Vec<String>, Schema<'a>), Failure> {
    let plain = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    let whole = root.fields().iter().any(|field| field.name == name);
    let parts = if whole { vec![name] } else { name.split('.').collect() };
    if parts.len() > DEEPEST_FLAG {
        let problem = format!("`--{}`: a dotted flag has at most {DEEPEST_FLAG} parts", shorten(name, 60));
        return Err(Failure::invalid(problem).hint("give what lies deeper as JSON"));
    }
    let (mut path, mut schema) = (Vec::new(), root);
    for part in parts {
        let fields = schema.fields();
        let exact = fields.iter().find(|field| field.name == part);
        let (key, inner) = match exact.or_else(|| fields.iter().find(|field| plain(field.name) == plain(part))) {
            Some(field) => (field.name, field.schema),
            None => (part, schema.other_fields().ok_or_else(|| unknown(name, &path, &fields, other_flags))?),
        };
        path.push(key.to_owned());
        schema = inner;
    }
    Ok((path, schema))
}

fn unknown(name: &str, within: &[String], fields: &[Field], other_flags: &[String]) -> Failure {
    let prefix: String = within.iter().map(|name| format!("{name}.")).collect();
    let own: Vec<String> = fields.iter().map(|field| format!("{prefix}{}", &field.flag()[2..])).collect();
    let nearest = suggest(name, own.iter().chain(other_flags).map(String::as_str).filter(|flag| *flag != name));
    let hint = match nearest.strip_prefix("did you mean `") {
        Some(rest) => format!("did you mean `--{rest}"),
        None if own.is_empty() => "it takes no parameters; see `--help`".into(),
        None => format!("the parameters are `--{}`", own.join("`, `--")),
    };
    Failure::invalid(format!("there is no flag `--{}`", shorten(name, 60))).hint(hint)
}

fn list(item: Schema, texts: &[&str]) -> Result<Value, Failure> {
    if let [only] = texts
        && let Ok(Value::Array(whole)) = serde_json::from_str(only)
        && (!matches!(item.shape(), Shape::List(_)) || whole.iter().all(Value::is_array))
    {
        return Ok(whole.into());
    }
    texts.iter().map(|text| value(item, text)).collect()
}

/// Reads what a person typed for one value.
pub fn value(schema: Schema, text: &str) -> Result<Value, Failure> {
    let trimmed = text.trim();
    let not = |what: &str| Failure::invalid(format!("`{}` is not {what}", shorten(text, 60)));
    let integer = || Number::from_i128(trimmed.replace('_', "").parse().ok()?);
    match schema.shape() {
        Shape::Text => Ok(text.into()),
        Shape::Integer => integer().map(Value::from).ok_or_else(|| not("a whole number")),
        Shape::Number => {
            let number = integer().or_else(|| Number::from_f64(trimmed.parse().ok()?));
            number.map(Value::from).ok_or_else(|| not("a number").hint("write it like `1234.5`"))
        }
        Shape::Switch => match trimmed.to_lowercase().as_str() {
            "true" | "yes" | "y" | "on" | "1" => Ok(true.into()),
            "false" | "no" | "n" | "off" | "0" => Ok(false.into()),
            _ => Err(not("`true` or `false`")),
        },
        Shape::Choice(choices) => {
            let names: Vec<String> = choices.iter().map(|choice| help::bare(choice)).collect();
            let exact = names.iter().position(|name| name == text);
            let index = exact.or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(trimmed)));
            let unlisted = || not("one of its choices").hint(suggest(text, names.iter().map(String::as_str)));
            index.map(|index| choices[index].clone()).ok_or_else(unlisted)
        }
        Shape::List(_) | Shape::Json => serde_json::from_str(text).or_else(|error| {
            // Where anything goes, a bare word is a string.
            if schema.type_name().is_none() && !trimmed.starts_with(['{', '[']) {
                return Ok(text.into());
            }
            Err(not(&format!("valid JSON: {error}")).hint("put single quotes around it in a shell"))
        }),
    }
}
