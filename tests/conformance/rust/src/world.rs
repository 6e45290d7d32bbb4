//! Files, HTTP, configuration, the environment, time and chance.

use std::{
    collections::BTreeMap,
    fs,
    hash::{BuildHasher, RandomState},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use plane::{FailureKind, Result, Retry, Value, call, http, json, step};

use crate::children::kind_of;

#[plane::node]
fn read(path: String) -> Result<String> {
    Ok(fs::read_to_string(path)?)
}

/// Copies a text file in capitals.
#[plane::node]
fn shout(source: String, target: String) -> Result {
    Ok(fs::write(target, fs::read_to_string(source)?.to_uppercase())?)
}

/// Reads a file in a child with the caller's grants, and then in one with none.
#[plane::node]
fn read_twice(path: String) -> Result<(String, Option<FailureKind>)> {
    Ok((call(read, &path)?, kind_of(step(read, &path).no_grants().call())))
}

/// Gives the text of the response, and fails on a status of 400 or above.
#[plane::node]
fn get(url: String) -> Result<String> {
    http::get(url).send()?.text()
}

/// POSTs `body` as JSON, and gives the status, the header `x-reply` and the JSON of the response.
#[plane::node]
fn post(
    url: String,
    body: Value,
    #[plane(default)] headers: BTreeMap<String, String>,
    #[plane(default)] idempotent: bool,
) -> Result<Value> {
    let request = headers.iter().fold(http::post(url), |request, (name, value)| request.header(name, value));
    let request = if idempotent { request.effect(http::Effect::Idempotent) } else { request };
    let response = request.json(body).send()?;
    let (status, reply) = (response.status(), response.header("x-reply").map(String::from));
    Ok(json!({ "status": status, "reply": reply, "body": response.json::<Value>()? }))
}

/// Tries `get` three times.
#[plane::node]
fn persist(url: String) -> Result<String> {
    step(get, url).retry(Retry::attempts(3).delay(Duration::from_millis(1))).call()
}

#[plane::config]
struct Settings {
    #[plane(default = "EUR")]
    currency: String,
    #[plane(default = 3)]
    digits: u32,
}

#[plane::node]
fn settings() -> Result<Settings> {
    plane::config()
}

#[plane::node]
fn variable(name: String) -> Option<String> {
    std::env::var(name).ok()
}

/// Something random, the time in milliseconds, and how long a sleep of 20 ms took by that clock.
#[plane::node]
fn chance() -> Result<Value> {
    let before = SystemTime::now();
    plane::sleep(Duration::from_millis(20))?;
    let (now, slept) = (before.duration_since(UNIX_EPOCH)?.as_millis(), before.elapsed()?.as_millis());
    Ok(json!({ "random": RandomState::new().hash_one(0).to_string(), "now": now, "slept": slept }))
}
