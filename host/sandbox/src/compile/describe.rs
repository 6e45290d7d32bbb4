//! Asks a plugin what it offers.
//!
//! Invariant: `describe` learns nothing of the world, so its answer can be cached with the code.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use plane_graph::{
    Failure, FailureKind, Time,
    call::{Call, Reply, Request, Wait},
    description::{Description, NodeType},
    limits::{Limit, Limits},
    seam::{Exit, Halt, Host},
    text::{shorten, suggest},
};
use serde_json::Value;

use crate::{plugin::Program, state::blank_job};

const LIMITS: [(Limit, u64); 4] =
    [(Limit::Memory, 512 << 20), (Limit::Compute, 10_000), (Limit::Value, 8 << 20), (Limit::Tmp, 8 << 20)];
const MOST_CALLS: u64 = 1_000_000;
const LONGEST_NAME: usize = 100;

/// A host with no grants, whose clock counts calls.
#[derive(Default)]
struct Nowhere {
    calls: AtomicU64,
}

#[async_trait]
impl Host for Nowhere {
    async fn call(&self, call: Call) -> Result<Reply, Halt> {
        let calls = self.calls.fetch_add(1, Relaxed) + 1;
        Ok(match call {
            _ if calls > MOST_CALLS => return Err(Halt),
            Call::Wait(Wait::Any(_), _) => return Err(Halt),
            Call::Clock => Reply::Time(Time(calls)),
            Call::Progress(_) | Call::Request(Request::Note(_)) => Reply::Done,
            Call::Request(Request::Environment) => Reply::Environment(Vec::new()),
            Call::Request(Request::Mounts) => Reply::Mounts(Vec::new()),
            _ => Reply::Failed(Failure::new(FailureKind::Refused, "`describe` runs with no grants")),
        })
    }
}

pub async fn describe(program: &Program) -> Result<Description, Failure> {
    let mut limits = Limits::default();
    LIMITS.into_iter().for_each(|(limit, amount)| limits.set(limit, amount));
    let only_describe = "`describe` should only return the plugin's description; do the work in a node";
    let host = Arc::new(Nowhere::default());
    let failure = match program.describe(blank_job(limits), host.clone()).await {
        None => return Ok(command()),
        Some(Exit::Done(text)) => match limits.check(Limit::Value, text.0.len() as u64) {
            Ok(()) => return read(&text.0).map_err(|failure| failure.context("the plugin's description")),
            Err(failure) => failure,
        },
        // An SDK found a fault in the author's source, and has said what to do.
        Some(Exit::Failed(failure)) if failure.kind == FailureKind::Invalid && failure.hint.is_some() => {
            return Err(failure);
        }
        Some(Exit::Failed(failure)) => failure,
        Some(_) if host.calls.load(Relaxed) > MOST_CALLS => {
            Failure::new(FailureKind::Limit, format!("it makes more than {MOST_CALLS} calls"))
        }
        Some(Exit::Halted | Exit::Crowded | Exit::Next(_)) => Failure::invalid("it waits"),
    };
    Err(failure.context("the plugin's `describe` failed").hint(only_describe))
}

fn command() -> Description {
    let name = String::from(Description::COMMAND_NODE);
    let nodes = vec![NodeType { name: name.clone(), ..NodeType::default() }];
    Description { nodes, entry: Some(name), command: true, ..Description::default() }
}

fn read(text: &str) -> Result<Description, Failure> {
    let shape = r#"`describe` must return JSON like {"name": "greeter", "nodes": [{"name": "greet"}]}"#;
    let unreadable = |error: serde_json::Error| Failure::invalid(shorten(&error.to_string(), 300)).hint(shape);
    let value: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(unreadable)?;
    if !value.is_object() {
        return Err(Failure::invalid("it is not a JSON object").hint(shape));
    }
    let description = Description { command: false, ..serde_json::from_value(value).map_err(unreadable)? };
    if description.nodes.is_empty() {
        return Err(Failure::invalid("it lists no node types").hint(shape));
    }
    check_names("plugin", [description.name.as_str()])?;
    let names = description.nodes.iter().map(|node| node.name.as_str());
    check_names("node type", names.clone())?;
    for node in &description.nodes {
        check_names("command", node.commands.iter().map(|command| command.name.as_str()))?;
    }
    if let Some(entry) = description.entry.as_ref().filter(|entry| description.node(entry).is_none()) {
        let message = format!("the entry {:?} is not one of its node types", shorten(entry, LONGEST_NAME));
        return Err(Failure::invalid(message).hint(suggest(entry, names)));
    }
    Ok(description)
}

/// Names are typed on command lines, joined with `/` and shown in terminals.
fn check_names<'a>(what: &str, names: impl IntoIterator<Item = &'a str>) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    for name in names {
        let sane = name.chars().count() <= LONGEST_NAME
            && name.starts_with(|first: char| first.is_alphanumeric() || first == '_')
            && name.chars().all(|each| each.is_alphanumeric() || "_-.".contains(each));
        if !sane {
            return Err(Failure::invalid(format!("{:?} cannot name a {what}", shorten(name, LONGEST_NAME))).hint(
                format!("use 1 to {LONGEST_NAME} letters, digits and `_`, and after the first also `-` and `.`"),
            ));
        }
        if !seen.insert(name) {
            return Err(Failure::invalid(format!("it lists the {what} `{name}` twice")).hint("rename one of them"));
        }
    }
    Ok(())
}
