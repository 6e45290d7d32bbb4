//! Nodes that talk to the person who runs them.

use std::time::Duration;

use plane::{Failure, Result, Value, call, http, json, report, spawn, step};

#[plane::data]
#[serde(rename_all = "kebab-case")]
enum Cup {
    Small,
    ExtraLarge,
}

#[plane::data]
struct Address {
    city: String,
    #[plane(default = 0)]
    floor: i32,
}

/// Gives back its parameters.
#[plane::node]
fn take_order(
    /// How many cups.
    #[plane(min = 1, max = 9)]
    cups: u32,
    #[plane(default = Cup::Small)] cup: Cup,
    #[plane(default = false)] to_go: bool,
    extras: Option<Vec<String>>,
    address: Option<Address>,
    key: Option<String>,
) -> Value {
    json!({ "cups": cups, "cup": cup, "to_go": to_go, "extras": extras, "address": address, "key": key })
}

/// Asks `count` approvals at once, and gives who gave each, or why not.
#[plane::node]
fn seek_approvals(action: String, #[plane(default = 1)] count: u32) -> Result<Vec<String>> {
    let children = (0..count).map(|item| spawn(seek_approval, (&action, item)));
    plane::all(children.collect::<Result<Vec<_>>>()?)
}

#[plane::node]
fn seek_approval(action: String, item: u32) -> String {
    report::info(&action);
    plane::approve(&action, json!({ "item": item, "note": action })).unwrap_or_else(|failure| failure.to_string())
}

#[plane::node]
fn seek_approval_in_child_run() -> Result<String> {
    step(seek_approval, ("pay", 0)).own_run().call()
}

#[plane::node]
fn interview() -> Result<Value> {
    let name = plane::ask("What is your name?")?;
    Ok(json!([name, plane::ask_form::<Address>("Where do you live?")?]))
}

#[plane::commands]
enum Tally {
    /// Adds to the sum, and replies with it.
    Add {
        amount: i64,
    },
    Finish,
}

#[plane::node(commands = Tally)]
fn keep_tally() -> Result<i64> {
    let mut sum = 0;
    loop {
        let message = plane::receive::<Tally>()?;
        let Tally::Add { amount } = message.command else { return Ok(sum) };
        sum += amount;
        message.reply(sum)?;
    }
}

/// Logs `tick N` up to `count`, and gets `url` after each.
#[plane::node]
fn tick(count: u32, url: String) -> Result<u32> {
    for number in 1..=count {
        report::info(format_args!("tick {number}"));
        http::get(format!("{url}/{number}")).send()?;
    }
    Ok(count)
}

/// Posts, with the variable `TOKEN` as its credential, once `wait` has been approved.
#[plane::node]
fn post_once(url: String, #[plane(default = false)] wait: bool) -> Result<String> {
    if wait {
        plane::approve("post", &url)?;
    }
    let token = std::env::var("TOKEN").unwrap_or_default();
    http::post(url).header("authorization", format!("Bearer {token}")).body("pay 5").send()?.text()
}

#[plane::node]
fn doze(seconds: u64) -> Result {
    report::progress(1, 2, "dozing");
    plane::sleep(Duration::from_secs(seconds))
}

/// Starts `width` children, of which the last dozes, and gets over a failure first.
#[plane::node]
fn doze_in_crowd(width: u32, seconds: u64) -> Result<u32> {
    call(stumble, ()).ok();
    let crowd = (1..width).map(|item| spawn(pass_on, item)).collect::<Result<Vec<_>>>()?;
    plane::all(crowd)?;
    call(doze, seconds).map(|()| width)
}

#[plane::node]
fn pass_on(item: u32) -> u32 {
    item
}

#[plane::node]
fn stumble() -> Result {
    Err(Failure::new("it stumbled"))
}
