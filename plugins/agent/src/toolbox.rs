//! Turns the values of `--tool` into what a model is offered, and what each offer stands for.
//!
//! Invariant: it is done once, before the model is asked anything, so no reply can add a tool.

use std::{collections::BTreeMap, fs};

use plane::{
    Context, Failure, FailureKind, Result, Value, agents, json, model, named,
    schemas::{self, Described},
    tools,
};

use crate::builtins::{self, Consultation};

const DELEGATE: &str = "delegate";
const MCP: &str = "mcp";

#[plane::data]
#[derive(Clone)]
pub struct Tool {
    pub offer: model::Tool,
    pub target: Target,
}

#[plane::data]
#[derive(Clone, PartialEq)]
pub enum Target {
    Node(String),
    Mcp(String),
    Agent(String),
    Delegate,
}

impl Tool {
    pub fn delegates(&self) -> bool {
        self.target == Target::Delegate
    }
}

/// Hands a part of the task to another agent with the same tools, which sees nothing but `task`.
#[plane::data]
struct Delegation {
    #[plane(min_len = 1)]
    task: String,
}

#[derive(Default)]
struct Toolbox {
    tools: Vec<Tool>,
    /// What steps call each pack or file that has been loaded.
    loaded: BTreeMap<String, String>,
}

pub fn gather(wanted: Option<Vec<String>>) -> Result<Vec<Tool>> {
    let usual = || builtins::NAMES.into_iter().chain([DELEGATE, MCP]).map(String::from).collect();
    let mut toolbox = Toolbox::default();
    for text in wanted.unwrap_or_else(usual) {
        toolbox.add(text.trim()).map_err(|failure| failure.context(format_args!("the tool `{text}`")))?;
    }
    Ok(toolbox.tools)
}

impl Toolbox {
    fn add(&mut self, text: &str) -> Result {
        match text.split_once(':') {
            None if text == DELEGATE => self.offer(model::Tool::of::<Delegation>(DELEGATE), Target::Delegate),
            None if text == MCP => self.add_mcp(tools::list()?),
            None if builtins::NAMES.contains(&text) => self.add_node(text, text.into(), schemas::of_node(node(text))?),
            Some((MCP, name)) => {
                let mut granted = tools::list_of(name.split('/').next().unwrap_or(name))?;
                granted.retain(|tool| tool.name == name || !name.contains('/'));
                if granted.is_empty() {
                    let failure = invalid("the server has no such tool, or it was not granted");
                    return Err(failure.with_hint(format!("check its name, and give `--allow-tool {name}`")));
                }
                self.add_mcp(granted);
            }
            Some(("a2a", url)) => {
                let card = agents::card(url)?;
                let said = |key| card[key].as_str().unwrap_or_default();
                let description = format!("Hands work to a remote agent. {}", said("description"));
                let offer = model::Tool { description, ..model::Tool::of::<Consultation>(said("name")) };
                self.offer(offer, Target::Agent(url.into()));
            }
            _ => {
                let forms =
                    format!("write one of {}, {DELEGATE}, {MCP}, a2a:URL or PACK/NODE", builtins::NAMES.join(", "));
                let (plugin, name) = text.rsplit_once('/').ok_or_else(|| invalid("there is none").with_hint(forms))?;
                let is_at_hand = !plugin.ends_with(".wasm") && schemas::of_node(node(text)).is_ok();
                let node_type = if is_at_hand { text.into() } else { format!("{}/{name}", self.load(plugin)?) };
                let stem = plugin.rsplit('/').next().unwrap_or(plugin).trim_end_matches(".wasm");
                let described = schemas::of_node(node(&node_type))?;
                self.add_node(&format!("{stem}/{name}"), node_type, described);
            }
        }
        Ok(())
    }

    /// Takes `FILE.wasm`, `PACK` or `PACK:PLUGIN`.
    fn load(&mut self, plugin: &str) -> Result<String> {
        let is_file = plugin.ends_with(".wasm");
        let (source, member) = plugin.split_at(plugin.find(':').filter(|_| !is_file).unwrap_or(plugin.len()));
        if !self.loaded.contains_key(source) {
            let name = if is_file { plane::load_bytes(fs::read(source).context(source)?) } else { plane::load(source) };
            self.loaded.insert(source.into(), name?);
        }
        Ok(format!("{}{member}", self.loaded[source]))
    }

    fn add_node(&mut self, name: &str, node_type: String, Described { description, input, .. }: Described) {
        let parameters = input.filter(|schema| schema["type"] == "object").unwrap_or(json!({ "type": "object" }));
        let offer = model::Tool { name: name.into(), description: description.unwrap_or_default(), parameters };
        self.offer(offer, Target::Node(node_type));
    }

    fn add_mcp(&mut self, granted: Vec<tools::Tool>) {
        for tools::Tool { name, description, input_schema: parameters, .. } in granted {
            self.offer(model::Tool { name: name.clone(), description, parameters }, Target::Mcp(name));
        }
    }

    /// Under a name that no other tool has.
    fn offer(&mut self, offer: model::Tool, target: Target) {
        if self.tools.iter().any(|tool| tool.target == target) {
            return;
        }
        let mut names = [offer.name.clone()].into_iter().chain((2..).map(|number| format!("{}_{number}", offer.name)));
        let name = names.find(|name| self.tools.iter().all(|tool| tool.offer.name != *name)).unwrap_or_default();
        self.tools.push(Tool { offer: model::Tool { name, ..offer }, target });
    }
}

fn node(name: &str) -> plane::Node<plane::AnyInput, Value> {
    named(name.to_owned())
}

fn invalid(message: &str) -> Failure {
    Failure::new(message).with_kind(FailureKind::Invalid)
}
