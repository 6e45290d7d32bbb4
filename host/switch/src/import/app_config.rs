//! An application's own prompts and tool definitions, which fill in what its traces lack.

use std::{collections::BTreeMap, path::Path};

use plane_graph::{Failure, model::ToolOffer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Skipped,
    chat::{self, Exchange},
    doc::Doc,
};
use crate::{record::Usage, state::read_text};

/// `app.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct App {
    pub workflows: BTreeMap<String, Declared>,
    pub tools: BTreeMap<String, ToolOffer>,
    /// By model.
    pub prices: BTreeMap<String, Price>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declared {
    pub system_prompt: String,
    pub tools: Vec<String>,
    pub response_format: Option<Value>,
}

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub fn of(&self, usage: &Usage) -> Option<f64> {
        let [read, written] = [usage.cache_read_tokens, usage.cache_write_tokens].map(|it| it.unwrap_or(0) as f64);
        let fresh = (usage.input_tokens? as f64 - read - written).max(0.0);
        let cached = read * self.cache_read.unwrap_or(self.input) + written * self.cache_write.unwrap_or(self.input);
        Some((fresh * self.input + cached + usage.output_tokens? as f64 * self.output) / 1e6)
    }
}

/// The entries of a list whose items have names, or of an object.
fn named<'a>(doc: &'a Doc<'a>) -> impl Iterator<Item = (Option<String>, &'a Doc<'a>)> {
    let listed = doc.items().iter().map(|item| (item.any(&["name", "id"]).name(), item));
    listed.chain(doc.fields().iter().map(|(name, item)| (Some(name.to_string()), item)))
}

impl App {
    pub(super) fn add_file(&mut self, path: &Path, skipped: &mut Vec<Skipped>) -> Result<(), Failure> {
        self.add(&read_text(path)?.unwrap_or_default(), path, skipped)
    }

    /// What it names replaces what had that name before.
    pub(super) fn add(&mut self, text: &str, path: &Path, skipped: &mut Vec<Skipped>) -> Result<(), Failure> {
        const KNOWN: [&str; 8] =
            ["name", "workflows", "agents", "prompts", "tools", "prices", "system_prompt", "response_format"];
        let wrong = |what: String| {
            Failure::invalid(format!("`{}` has a mistake: {what}", path.display()))
                .hint("an application's configuration is a JSON object with `workflows`, `tools` and `prices`")
        };
        let doc = Doc::parse(text).map_err(|error| wrong(error.to_string()))?;
        if doc.fields().is_empty() {
            return Err(wrong("it is not an object with fields".into()));
        }
        let mut skip =
            |what| skipped.push(Skipped { what, count: 1, file: path.display().to_string(), first: String::new() });
        for (key, _) in doc.fields().iter().filter(|(key, _)| !KNOWN.contains(&&**key)) {
            skip(format!("the unknown field `{key}`"));
        }
        self.add_tools(&doc["tools"]);
        let single = doc["system_prompt"].exists().then(|| (doc["name"].name().or(Some("app".into())), &doc));
        for (name, item) in ["workflows", "agents", "prompts"].iter().flat_map(|key| named(&doc[key])).chain(single) {
            let name = name.ok_or_else(|| wrong("a workflow has no `name`".into()))?;
            let mut exchange = Exchange::default();
            exchange.read_system(if item.fields().is_empty() {
                item
            } else {
                item.any(&["prompt", "text", "content"])
            });
            exchange.read_parameters(item);
            let (tools, response_format) =
                (self.add_tools(&item["tools"]), exchange.settings.remove("response_format"));
            self.workflows.insert(name, Declared { system_prompt: exchange.system, tools, response_format });
        }
        for (model, price) in doc["prices"].fields() {
            let price =
                Price::deserialize(price.value()).map_err(|error| wrong(format!("the price of `{model}`: {error}")))?;
            self.prices.insert(model.to_string(), price);
        }
        Ok(())
    }

    /// Gives their names. An entry may be only the name of a tool that is defined elsewhere.
    fn add_tools(&mut self, doc: &Doc) -> Vec<String> {
        let mut names = Vec::new();
        for (name, item) in named(doc) {
            let mut fields = item.fields().to_vec();
            fields.extend(name.map(|name| ("name".into(), Doc::Text(name.into()))));
            let tool = chat::tool(&Doc::Map(fields));
            names.extend(tool.as_ref().map(|tool| tool.name.clone()).or(item.name()));
            self.tools.extend(tool.map(|tool| (tool.name.clone(), tool)));
        }
        names
    }

    /// A price for `gpt-4o` also serves `openai/gpt-4o-2024-08-06`, and not `gpt-4o-mini`.
    pub fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        let is_release = |rest: &str| rest.len() >= 5 && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        let bare = model.rsplit('/').next()?;
        let dated = || self.prices.iter().find(|(name, _)| bare.strip_prefix(*name).is_some_and(is_release));
        self.prices.get(model).or(self.prices.get(bare)).or_else(|| Some(dated()?.1))?.of(usage)
    }
}
