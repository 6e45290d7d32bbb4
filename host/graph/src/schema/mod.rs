//! Checks JSON against the schemas that plugins give.
//!
//! Invariant: a plugin chooses both schema and value, and neither can stop or exhaust the host.

mod guard;

use guard::{GuardedJson, GuardedNode, within_bounds};
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use crate::{Failure, FailureKind, Json, text::shorten};

/// It bounds the time to compile a schema, and how deep its references can lead on one value.
const MOST_OBJECTS: usize = 5_000;
const MOST_PROBLEMS_TOLD: usize = 5;

/// A compiled JSON Schema. The default accepts any JSON.
#[derive(Default)]
pub struct Schema(Option<Validator<GuardedJson>>);

fn objects_in(value: &Value) -> usize {
    match value {
        Value::Object(members) => 1 + members.values().map(objects_in).sum::<usize>(),
        Value::Array(items) => items.iter().map(objects_in).sum(),
        _ => 0,
    }
}

impl Schema {
    pub fn compile(schema: Option<&Value>) -> Result<Self, Failure> {
        let Some(schema) = schema else { return Ok(Self::default()) };
        if objects_in(schema) > MOST_OBJECTS {
            let message = format!("a schema has at most {MOST_OBJECTS} objects");
            return Err(Failure::new(FailureKind::Limit, message).hint("give what repeats once, under `$defs`"));
        }
        // A plugin chooses its patterns, so they get the engine that never backtracks.
        let options = jsonschema::options_for::<GuardedJson>().with_pattern_options(PatternOptions::regex());
        let built = within_bounds(|| options.build(schema)).ok_or_else(too_deep)?;
        built
            .map(|validator| Self(Some(validator)))
            .map_err(|error| Failure::invalid(format!("its schema is not valid: {}", shorten(&error.to_string(), 300))))
    }

    pub fn check(&self, json: &Json) -> Result<(), Failure> {
        let value = json.parse()?;
        let (Some(validator), root) = (&self.0, || GuardedNode(&value)) else { return Ok(()) };
        if within_bounds(|| validator.is_valid(root())).ok_or_else(too_deep)? {
            return Ok(());
        }
        let all = || validator.iter_errors(root()).take(MOST_PROBLEMS_TOLD).map(problem).collect::<Vec<_>>().join("; ");
        let first = || validator.validate(root()).err().map(problem);
        let told = within_bounds(all).or_else(|| within_bounds(first)?);
        Err(Failure::invalid(told.unwrap_or_else(|| "it departs from the schema in too many ways to tell".into())))
    }
}

fn too_deep() -> Failure {
    Failure::new(FailureKind::Limit, "checking it against its schema takes over 512 KiB of stack")
        .hint("nest the value less, or shorten the schema's chains of `$ref`")
}

fn problem(error: ValidationError) -> String {
    let shown = shorten(&error.instance().to_string(), 80);
    let problem = shorten(&error.masked_with(shown).to_string(), 300);
    match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => format!("`{}`: {problem}", shorten(&path.replace('/', "."), 100)),
        None => problem,
    }
}
