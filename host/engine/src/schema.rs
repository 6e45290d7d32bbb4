//! Checks JSON against the schemas that plugins give.

use jsonschema::{PatternOptions, Validator};
use plane_graph::{Failure, Json, text::shorten};
use serde_json::Value;

/// A compiled JSON Schema. The default accepts any JSON.
#[derive(Default)]
pub(crate) struct Schema(Option<Validator>);

impl Schema {
    pub fn compile(schema: Option<&Value>) -> Result<Self, Failure> {
        let Some(schema) = schema else { return Ok(Self::default()) };
        // A plugin chooses its patterns, so they get the engine that never backtracks.
        let validator = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(schema);
        validator
            .map(|validator| Self(Some(validator)))
            .map_err(|error| Failure::invalid(format!("its schema is not valid: {}", shorten(&error.to_string(), 300))))
    }

    pub fn check(&self, json: &Json) -> Result<(), Failure> {
        const MOST_PROBLEMS: usize = 5;
        let value = json.parse()?;
        let Some(validator) = self.0.as_ref().filter(|validator| !validator.is_valid(&value)) else { return Ok(()) };
        let problems = validator.iter_errors(&value).take(MOST_PROBLEMS).map(|error| {
            let shown = shorten(&error.instance().to_string(), 80);
            let problem = shorten(&error.masked_with(shown).to_string(), 300);
            match error.instance_path().as_str().strip_prefix('/') {
                Some(path) => format!("`{}`: {problem}", shorten(&path.replace('/', "."), 100)),
                None => problem,
            }
        });
        Err(Failure::invalid(problems.collect::<Vec<_>>().join("; ")))
    }
}
