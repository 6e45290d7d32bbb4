//! Schemas and failures.

use plane::{Failure, Result, Value, call, json, named};

#[plane::data]
enum Tone {
    Plain,
    Loud,
}

/// Greets someone.
#[plane::node(entry)]
fn greet(
    /// Who to greet.
    #[plane(default = "World", min_len = 1)]
    name: String,
    #[plane(default = 1, min = 1, max = 3)] times: usize,
    #[plane(default = Tone::Plain)] tone: Tone,
) -> String {
    let greeting = vec![format!("Hello, {name}!"); times].join(" ");
    match tone {
        Tone::Plain => greeting,
        Tone::Loud => greeting.to_uppercase(),
    }
}

#[plane::data]
struct Order {
    items: Vec<Item>,
    note: Option<String>,
}

#[plane::data]
struct Item {
    name: String,
    cents: i64,
}

#[plane::data]
struct Receipt {
    names: Vec<String>,
    cents: i64,
    note: Option<String>,
}

/// Its only parameter is a record, which is thus its whole input.
#[plane::node]
fn total(order: Order) -> Receipt {
    let cents = order.items.iter().map(|item| item.cents).sum();
    Receipt { names: order.items.into_iter().map(|item| item.name).collect(), cents, note: order.note }
}

#[plane::node]
fn nothing() {}

/// Calls any node of any plugin.
#[plane::node]
fn relay(node: String, input: Value) -> Result<Value> {
    call(named(node), input)
}

#[plane::node]
fn decline() -> Result<i64> {
    Err(Failure::new("the card was declined").with_hint("try another").with_data(json!({ "code": 51 })))
}

#[plane::node]
fn crash() -> i64 {
    panic!("out of cheese") // The crash is on this line.
}

/// Hands a child's failure to a second child.
#[plane::node]
fn repair() -> Result<Value> {
    match call(decline, ()) {
        Ok(value) => Ok(value.into()),
        Err(failure) => call(explain, failure),
    }
}

/// Its input is `{"failure": …}`.
#[plane::node]
fn explain(failure: Failure) -> Value {
    json!({ "kind": failure.kind, "message": failure.message, "hint": failure.hint, "data": failure.data })
}
