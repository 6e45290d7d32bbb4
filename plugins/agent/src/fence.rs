//! Checks what a model proposes, and starts a node for each proposal: its tool, or one that fails.
//!
//! Invariant: an agent and all its delegates together use no more than its budget. A delegate's share
//! counts as used from its start, and only what it reports as unused comes back.

use plane::{Child, Failure, FailureKind, Result, Value, json, model::ToolCall, named, schemas, step};

use crate::{State, Terms, toolbox::Target};

const LONGEST_LABEL: usize = 100;

/// Calls of the model, and of tools.
#[plane::data]
#[derive(Clone, Copy, Default)]
pub struct Budget {
    pub turns: u32,
    pub calls: u32,
}

/// A proposal's node and, for a delegate, its share of the budget.
pub type Started = (Child<Value>, Option<Budget>);

#[plane::data]
struct Rejection {
    tool: String,
    arguments: Value,
    kind: FailureKind,
    reason: String,
}

/// Stands in the graph for a proposal that was not run.
#[plane::node]
fn rejected(rejection: Rejection) -> Result<Value> {
    Err(because(rejection.kind, &rejection.reason).context(format_args!("`{}` was not called", rejection.tool)))
}

fn because(kind: FailureKind, reason: &str) -> Failure {
    Failure::new(reason).with_kind(kind)
}

pub fn start_all(state: &mut State, proposals: &[ToolCall]) -> Result<Vec<Started>> {
    let delegates = |call: &&ToolCall| state.terms.tools.iter().any(|it| it.delegates() && it.offer.name == call.name);
    let mut sharers = proposals.iter().filter(delegates).count() as u32 + 1;
    let start_one = |proposal: &ToolCall| match start(state, proposal, &mut sharers) {
        Err(failure) if failure.kind != FailureKind::Cancelled => {
            let (tool, arguments) = (label(&proposal.name), proposal.arguments.clone());
            let rejection = Rejection { tool, arguments, kind: failure.kind, reason: failure.message.clone() };
            Ok((step(rejected, &rejection).label(rejection.tool).spawn()?, None))
        }
        other => other,
    };
    proposals.iter().map(start_one).collect()
}

/// `sharers` counts this turn's delegates that have not started, and the agent itself.
fn start(state: &mut State, proposal: &ToolCall, sharers: &mut u32) -> Result<Started> {
    let (State { used, most, history, terms }, arguments) = (state, &proposal.arguments);
    let Some(tool) = terms.tools.iter().find(|tool| tool.offer.name == proposal.name) else {
        return Err(because(FailureKind::Refused, "it is not among the allowed tools"));
    };
    if !arguments.is_object() {
        return Err(because(FailureKind::Invalid, "its arguments are not a JSON object"));
    }
    let mut schema = tool.offer.parameters.clone();
    if matches!(tool.target, Target::Mcp(_)) {
        drop_lookarounds(&mut schema);
    }
    schemas::check(&schema, arguments).map_err(|failure| failure.context("its arguments are wrong"))?;
    if used.calls >= most.calls || used.turns >= most.turns {
        return Err(because(FailureKind::Limit, "the budget is used up; answer with what you have"));
    }
    let (call, share) = match &tool.target {
        Target::Node(name) => (step(named(name.clone()), arguments), None),
        Target::Mcp(name) => {
            (step(named("use_tool"), json!({ "tool": name, "arguments": arguments })).label(label(name)), None)
        }
        Target::Agent(url) => {
            (step(named("consult"), json!({ "url": url, "message": arguments })).label(label(url)), None)
        }
        Target::Delegate => {
            let depth = terms.depth.checked_sub(1);
            let depth = depth.ok_or_else(|| because(FailureKind::Limit, "tasks may be handed down no deeper"))?;
            let (turns, calls) = (most.turns - used.turns, most.calls - used.calls - 1);
            let share = Budget { turns: turns / *sharers, calls: calls / *sharers };
            if share.turns == 0 {
                return Err(because(FailureKind::Limit, "too few turns are left to share"));
            }
            *sharers -= 1;
            let history = history.for_task(arguments["task"].as_str().unwrap_or_default());
            let terms = Terms { depth, schema: None, ..terms.clone() };
            let delegate = State { used: Budget::default(), most: share, history, terms };
            (step(named("turn"), delegate).label("delegate"), Some(share))
        }
    };
    let (child, given) = (call.spawn()?, share.unwrap_or_default());
    *used = Budget { turns: used.turns + given.turns, calls: used.calls + given.calls + 1 };
    Ok((child, share))
}

/// The host checks no pattern that needs backtracking, as Zod's for an e-mail address does. The server still will.
fn drop_lookarounds(schema: &mut Value) {
    let looks_around = |pattern: &str| ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| pattern.contains(start));
    match schema {
        Value::Object(keywords) => {
            keywords.retain(|key, value| key != "pattern" || !value.as_str().is_some_and(looks_around));
            keywords.values_mut().for_each(drop_lookarounds);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_lookarounds),
        _ => {}
    }
}

/// What the model is to hear of an outcome. A delegate that succeeded gives back what it did not use.
pub fn settle(used: &mut Budget, share: Option<Budget>, outcome: Result<Value>) -> Result<Value> {
    let Some(share) = share else { return outcome };
    let mut result = outcome?;
    let unused = |given: u32, key: &str| given - result["used"][key].as_u64().map_or(given, |spent| spent as u32);
    used.turns -= unused(share.turns, "turns");
    used.calls -= unused(share.calls, "calls");
    Ok(result["answer"].take())
}

fn label(text: &str) -> String {
    text.chars().take(LONGEST_LABEL).collect()
}
