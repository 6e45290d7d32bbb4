//! Nodes that use tools and talk to agents.

use plane::{Result, Value, agents, json, spawn, step, tools};

#[plane::node]
fn tool_list(of: Option<String>) -> Result<Vec<String>> {
    let tools = of.map_or_else(tools::list, |server| tools::list_of(&server))?;
    Ok(tools.into_iter().map(|tool| format!("{}{}", tool.name, if tool.read_only { " reads" } else { "" })).collect())
}

/// Gives the result as JSON if it is that, and as text if not.
#[plane::node]
fn tool_call(tool: String, #[plane(default)] arguments: Value) -> Result<Value> {
    let output = tools::call(&tool, arguments)?;
    // Scrubbing what leaves a node would hide a value that the node had seen. Nothing undoes this.
    println!("{}", String::from_iter(output.text.chars().rev()));
    Ok(output.parse().unwrap_or_else(|_| output.text.into()))
}

/// Makes each call in a child of its own, all at once.
#[plane::node]
fn tool_fan_out(calls: Vec<(String, Value)>) -> Result<Vec<Value>> {
    let start = |(tool, arguments): (String, Value)| spawn(tool_call, (tool, arguments));
    plane::all(calls.into_iter().map(start).collect::<Result<Vec<_>>>()?)
}

/// Lists the tools in a child that keeps only `keep` of the grants.
#[plane::node]
fn tool_list_narrowed(keep: Vec<String>) -> Result<Vec<String>> {
    step(tool_list, None::<String>).grants(keep).call()
}

#[plane::node]
fn agent_card(url: String) -> Result<Value> {
    agents::card(&url)
}

/// Passes each of the agent's questions on to a person.
#[plane::node]
fn agent_send(url: String, text: String, data: Option<Value>) -> Result<Value> {
    let message = data.into_iter().fold(agents::message(&url, text), agents::Message::data);
    let mut answer = message.send()?;
    while answer.asks {
        answer = agents::message(&url, plane::ask(&answer.text)?).after(&answer).send()?;
    }
    Ok(json!({ "text": answer.text, "data": answer.data }))
}

/// Begins `n` tasks, answers none, and waits for a person.
#[plane::node]
fn agent_leave_waiting(url: String, n: usize) -> Result<String> {
    (0..n).try_for_each(|number| agents::send(&url, number.to_string()).map(drop))?;
    plane::ask("Go on?")
}
