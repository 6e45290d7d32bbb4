//! Nodes that ask, wait, report and fail, for callers on every protocol.

mod fixtures;

use std::time::Duration;

use plane::{Failure, Result, Value, call, json, model, report, step, tools};

/// Greets someone.
#[plane::node(entry)]
fn greet(name: String) -> String {
    format!("Hello, {name}")
}

#[plane::data]
struct Sum {
    total: i64,
}

#[plane::node]
fn add(a: i64, b: i64) -> Sum {
    Sum { total: a + b }
}

#[plane::data]
struct Booking {
    nights: u32,
    note: Option<String>,
    guests: Vec<Guest>,
}

#[plane::data]
struct Guest {
    age: u32,
}

/// Asks for two texts, the second from a child run, and then for a form.
#[plane::node]
fn interview() -> Result<Value> {
    let name = call(inquire, "Your name?")?;
    let city = step(inquire, "Your city?").own_run().call()?;
    Ok(json!([name, city, plane::ask_form::<Booking>("Your booking?")?]))
}

#[plane::node]
fn inquire(prompt: String) -> Result<String> {
    plane::ask(prompt)
}

#[plane::node]
fn pay(amount: u32) -> Result<String> {
    plane::approve("pay", json!({ "amount": amount })).map(|by| format!("paid {amount}, approved by {by}"))
}

#[plane::node]
fn doze() -> Result {
    plane::sleep(Duration::from_secs(3600))
}

#[plane::node]
fn read(path: String) -> Result<String> {
    Ok(std::fs::read_to_string(path)?)
}

/// Puts `text` wherever a node can, and ends by asking it or failing with it.
#[plane::node]
fn recite(text: String, #[plane(default = false)] fails: bool) -> Result<String> {
    report::info(&text);
    report::progress(1, 2, &text);
    let components = json!([{ "id": "root", "component": "Text", "text": text }]);
    report::ui(json!({ "version": "1.0", "createSurface": { "surfaceId": "main", "components": components } }))?;
    report::ui(json!({ "version": "1.0", "updateDataModel": { "surfaceId": "main", "value": { "text": text } } }))?;
    if fails { Err(Failure::new(text)) } else { plane::ask(text) }
}

/// Has a tool add two numbers, and a model speak of the sum.
#[plane::node]
fn consult() -> Result<String> {
    let sum = tools::call("inner/add", json!({ "a": 2, "b": 3 }))?.text;
    let said = model::prompt(sum)?;
    plane::ask("Is that right?").map(|_| said)
}
