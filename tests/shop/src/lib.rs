//! A small plugin whose runs hold a little of everything.

use std::{
    hash::{BuildHasher, RandomState},
    time::{SystemTime, UNIX_EPOCH},
};

use plane::{Failure, Outcome, Result, Value, call, http, json, next, report, spawn, step};

/// Reads a file, gets over a failure, POSTs if there is a `url`, and has a child run write a receipt.
#[plane::node]
fn order(customer: String, url: Option<String>, #[plane(default)] confirm: bool) -> Result<Value> {
    let notes = step(read_notes, ()).label("notes").call()?;
    call(find_discount, &customer).ok();
    let approver = confirm.then(|| plane::approve("charge", json!({ "customer": customer }))).transpose()?;
    let reply = url.map(|url| call(charge, (url, &customer))).transpose()?;
    let receipt = step(receipt, &customer).own_run().call()?;
    let (luck, now) = (RandomState::new().hash_one(0) >> 12, SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());
    Ok(json!({ "notes": notes, "approver": approver, "reply": reply, "receipt": receipt, "luck": luck, "at": now }))
}

#[plane::node]
fn read_notes() -> usize {
    std::fs::read("data/notes.txt").map_or(0, |notes| notes.len())
}

#[plane::node]
fn find_discount(customer: String) -> Result {
    Err(Failure::new(format!("no discount for {customer}")))
}

/// The variable `TOKEN` is its credential.
#[plane::node]
fn charge(url: String, customer: String) -> Result<String> {
    let token = std::env::var("TOKEN").unwrap_or_default();
    report::info(format_args!("charging {customer}"));
    let request = http::post(format!("{url}?for={}", customer.replace('@', "%40")));
    request.header("authorization", format!("Bearer {token}")).json(&customer).send()?.text()
}

#[plane::node]
fn receipt(customer: String) -> String {
    format!("thank you, {customer}")
}

/// After an approval, charges two customers at once and a third in a child run, and writes a file.
#[plane::node]
fn charge_all(url: String) -> Result {
    plane::approve("begin", ())?;
    let third = step(charge, (&url, "c")).own_run().spawn()?;
    plane::all([spawn(charge, (&url, "a"))?, spawn(charge, (&url, "b"))?, third])?;
    Ok(std::fs::write("data/paid.txt", "all")?)
}

/// Joins `n` nodes, and then starts `n` more.
#[plane::node]
fn two_waves(n: u32) -> Result<usize> {
    let wave = || plane::all((0..n).map(|item| spawn(pass, item)).collect::<Result<Vec<_>>>()?);
    Ok(wave()?.len() + wave()?.len())
}

#[plane::node]
fn pass(item: u32) -> u32 {
    item
}

/// Puts `text` wherever a guest can, and then waits for a person.
#[plane::node]
fn shout(text: String) -> Result<String> {
    report::warn(&text);
    println!("{text}");
    step(find_discount, &text).label(&text).call().ok();
    step(receipt, &text).label(&text).call()?;
    std::fs::read(format!("/{text}")).ok();
    plane::approve(&text, &text)?;
    Err(Failure::new(&text).with_hint(&text))
}

/// Two loops side by side, each of which goes on when a person lets it.
#[plane::node]
fn two_tills() -> Result<Vec<String>> {
    plane::all([spawn(till, "Ann")?, spawn(till, "Bo")?])
}

#[plane::node]
fn till(customer: String) -> Result<Outcome<String>> {
    plane::approve(&customer, ())?;
    next(receipt, customer)
}
