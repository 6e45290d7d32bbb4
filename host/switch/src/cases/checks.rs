//! What counts as success in a case.

use std::path::PathBuf;

use plane_graph::text::shorten;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Case, Step, answer, build::shape, tool_calls};
use crate::record::{Fidelity, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Check {
    /// The final answer holds this, in any case of letters.
    Contains {
        text: String,
    },
    Pattern {
        pattern: String,
    },
    JsonSchema {
        schema: Value,
    },
    /// The tool is called, with at least these arguments.
    Tool {
        name: String,
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        arguments: Map<String, Value>,
    },
    Judge(Judge),
}

/// A node that is given the case and the target's steps, and says whether they pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judge {
    /// A `.wasm` file.
    pub plugin: PathBuf,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// Passed on to it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub criteria: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", content = "why", rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed(String),
    Undecided(String),
}

impl Check {
    pub fn judge(&self) -> Option<&Judge> {
        if let Self::Judge(judge) = self { Some(judge) } else { None }
    }

    pub fn validate(&self) -> Result<(), String> {
        match self {
            Self::Pattern { pattern } => Regex::new(pattern).map(drop).map_err(|error| error.to_string()),
            Self::JsonSchema { schema } => {
                jsonschema::validator_for(schema).map(drop).map_err(|error| format!("its schema: {error}"))
            }
            _ => Ok(()),
        }
    }

    /// Whether it tells a right answer from just any.
    pub fn is_real(&self) -> bool {
        match self {
            Self::Contains { text } => !text.trim().is_empty(),
            Self::Pattern { pattern } => {
                Regex::new(pattern).is_ok_and(|pattern| !["qzx jvk", "7"].iter().all(|any| pattern.is_match(any)))
            }
            Self::JsonSchema { schema } => {
                [json!("qzx"), json!({}), json!(7)].iter().any(|any| misfit(schema, any).is_some())
            }
            Self::Tool { .. } | Self::Judge(_) => true,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Contains { text } => format!("contains “{}”", shorten(text, 100)),
            Self::Pattern { pattern } => format!("matches {}", shorten(pattern, 100)),
            Self::JsonSchema { .. } => "is JSON that fits the schema".into(),
            Self::Tool { name, arguments } if arguments.is_empty() => format!("calls {name}"),
            Self::Tool { name, arguments } => {
                format!("calls {name} with {}", shorten(&json!(arguments).to_string(), 200))
            }
            Self::Judge(judge) => format!("satisfies {}", judge.plugin.file_name().unwrap_or_default().display()),
        }
    }

    /// For all but a judge. `is_chained` says that the model had the chance to go on after calling tools.
    pub fn apply(&self, case: &Case, steps: &[Step], is_chained: bool) -> Verdict {
        let unreached = || {
            Verdict::Undecided(
                "it was not reached, since the replay stopped at the first tool call; use `--chain`".into(),
            )
        };
        let failure = match (self, answer(steps)) {
            (Self::Tool { name, arguments }, said) => {
                let mut calls = tool_calls(steps).filter(|call| call.name == *name).peekable();
                let first = calls.peek().map(|call| shorten(&call.arguments.to_string(), 200));
                let holds = |given: &Value| arguments.iter().all(|(name, wanted)| covers(&given[name], wanted));
                let was_first = || {
                    tool_calls(case.baseline.steps.get(..1).unwrap_or(&[]))
                        .any(|call| call.name == *name && holds(&call.arguments))
                };
                match first {
                    _ if calls.any(|call| holds(&call.arguments)) => None,
                    _ if !is_chained
                        && said.is_none()
                        && case.baseline.steps.len() > 1
                        && !was_first()
                        && first.is_none() =>
                    {
                        return unreached();
                    }
                    Some(given) => Some(format!("it was called with {given}")),
                    None => Some("it was not called".into()),
                }
            }
            (_, None) if !is_chained => return unreached(),
            (_, None) => Some("no final answer came".into()),
            (Self::Contains { text }, Some(said)) => {
                (!said.to_lowercase().contains(&text.to_lowercase())).then(|| "the answer lacks it".into())
            }
            (Self::Pattern { pattern }, Some(said)) => (!Regex::new(pattern)
                .is_ok_and(|pattern| pattern.is_match(said)))
            .then(|| "the answer does not match".into()),
            (Self::JsonSchema { schema }, Some(said)) => match serde_json::from_str(said) {
                Ok(value) => misfit(schema, &value),
                Err(_) => Some("the answer is not JSON".into()),
            },
            (Self::Judge(_), _) => return Verdict::Undecided("the judge has not seen this answer".into()),
        };
        failure.map_or(Verdict::Passed, Verdict::Failed)
    }
}

/// Why `value` does not fit. A schema that is itself wrong finds no fault.
pub fn misfit(schema: &Value, value: &Value) -> Option<String> {
    let validator = jsonschema::validator_for(schema).ok()?;
    validator.validate(value).err().map(|error| shorten(&error.to_string(), 200))
}

fn covers(given: &Value, wanted: &Value) -> bool {
    match (given, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, wanted)| covers(&given[name], wanted)),
        (Value::Number(given), Value::Number(wanted)) => given.as_f64() == wanted.as_f64(),
        _ => given == wanted,
    }
}

/// Only what the history leaves little doubt about. Free text, failed work and a coding agent's
/// choice of its next step have many right answers, and get no check.
pub fn propose(case: &Case) -> Vec<Check> {
    let (steps, request) = (&case.baseline.steps, &case.request);
    if case.baseline.error.is_some() || case.fidelity != Fidelity::Recorded {
        return Vec::new();
    }
    let is_given = |value: &Value| {
        let word = value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_word = !word.is_empty() && word.len() <= 80 && !word.contains(char::is_whitespace);
        is_word && request.messages.iter().any(|message| message.text.contains(&word))
    };
    let mut checks = Vec::new();
    for call in tool_calls(steps.get(..1).unwrap_or(&[])) {
        let given = call.arguments.as_object().into_iter().flatten().filter(|(_, value)| is_given(value));
        let arguments = given.map(|(name, value)| (name.clone(), value.clone())).collect();
        checks.push(Check::Tool { name: call.name.clone(), arguments });
    }
    checks.dedup();
    let Some(said) = answer(steps).map(str::trim) else { return checks };
    let is_label = (2..=30).contains(&said.len()) && !said.contains(char::is_whitespace);
    let was_offered =
        || request.system.contains(said) || request.messages.iter().any(|message| message.text.contains(said));
    checks.extend(match (&request.schema, serde_json::from_str(said)) {
        (Some(schema), _) => {
            Some(Check::JsonSchema { schema: schema.clone() }).filter(|check| check.validate().is_ok())
        }
        (None, Ok(Value::Object(fields))) => {
            let properties = Map::from_iter(fields.iter().map(|(name, value)| (name.clone(), shape(value))));
            let required = Vec::from_iter(fields.keys());
            Some(Check::JsonSchema {
                schema: json!({ "type": "object", "required": required, "properties": properties }),
            })
        }
        _ if is_label && was_offered() => {
            Some(Check::Pattern { pattern: format!(r"(?i)^\W*{}\W*$", regex::escape(said)) })
        }
        _ => None,
    });
    checks
}
