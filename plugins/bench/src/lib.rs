//! Workloads for measuring plane. Invariant: every step is a child node in its own fresh sandbox.

use std::time::Duration;

use plane::{Outcome, Raw, Result, call, done, ensure, http, next, spawn, step};

const ROWS: usize = 1010;
const ROW_CHARS: usize = 96;

/// Runs `n` steps one after another, and gives `start + n`.
#[plane::node]
fn chain(#[plane(default = 1000)] n: u64, #[plane(default)] start: u64) -> Result<u64> {
    (0..n).try_fold(start, |value, _| call(increment, value))
}

/// Runs `n` steps in parallel, and gives the sum of 1 to `n`.
#[plane::node]
fn fanout(#[plane(default = 1000)] n: u64) -> Result<u64> {
    let children = (0..n).map(|value| spawn(increment, value)).collect::<Result<Vec<_>>>()?;
    Ok(plane::all(children)?.iter().sum())
}

/// Passes 100 KB of random strings and a counter along `n` steps, and gives the counter.
#[plane::node]
fn payload(#[plane(default = 200)] n: u64) -> Result<u64> {
    let first = Payload { counter: 0, rows: random_rows() };
    let last = (0..n).try_fold(Raw::new(&first)?, |value, _| spawn(increment_payload, value)?.wait_raw())?.parse()?;
    ensure!(last.rows == first.rows, "the rows changed on the way");
    Ok(last.counter)
}

/// Runs `n` steps one after another, each of which POSTs to `url`, and gives `n`.
#[plane::node]
fn effects(#[plane(default = 1000)] n: u64, url: String) -> Result<u64> {
    (0..n).try_fold(0, |value, _| call(post, (value, &url)))
}

/// Runs `n` steps one after another, each as a run of its own, and gives `n`.
#[plane::node]
fn child_runs(#[plane(default = 200)] n: u64) -> Result<u64> {
    (0..n).try_fold(0, |value, _| step(increment, value).own_run().call())
}

/// Hands its place on `n` times, and gives `start + n`.
#[plane::node]
fn rounds(#[plane(default = 1000)] n: u64, #[plane(default)] start: u64) -> Result<Outcome<u64>> {
    if n == 0 { done(start) } else { next(rounds, (n - 1, start + 1)) }
}

/// Runs `n` steps, waits for an approval and then for the command `wake`, and gives `n`.
#[plane::node(commands = Command)]
fn operated(n: u64) -> Result<u64> {
    let value = call(chain, (n, 0_u64))?;
    plane::approve("go on", value)?;
    plane::receive::<Command>().map(|_| value)
}

/// Calls the tool `bench/increment` `n` times, and gives `n`.
#[plane::node]
fn tools(#[plane(default = 1000)] n: u64) -> Result<u64> {
    (0..n).try_fold(0, |value: u64, _| plane::tools::call("bench/increment", plane::json!({ "value": value }))?.parse())
}

/// Asks the model `vllm/bench` `n` times in turn, and gives how often it said `ok`.
#[plane::node]
fn model_calls(n: u64) -> Result<u64> {
    let ask = |_| plane::model::chat([plane::model::Message::user("Say ok.")]).model("vllm/bench").text();
    (0..n).map(ask).map(|said| Ok(u64::from(said? == "ok"))).sum()
}

/// Asks it once in each of `n` steps in parallel, and gives the same.
#[plane::node]
fn model_fanout(n: u64) -> Result<u64> {
    Ok(plane::all((0..n).map(|_| spawn(model_calls, 1_u64)).collect::<Result<Vec<_>>>()?)?.iter().sum())
}

#[plane::commands]
enum Command {
    /// Ends the wait.
    Wake,
}

/// Waits for the command `wake`, for at most `seconds` if given, and says whether it came.
#[plane::node(commands = Command)]
fn wait(seconds: Option<u64>) -> Result<bool> {
    match seconds {
        Some(seconds) => Ok(plane::receive_within::<Command>(Duration::from_secs(seconds))?.is_some()),
        None => plane::receive::<Command>().map(|_| true),
    }
}

/// Takes the command `wake` `n` times.
#[plane::node(commands = Command)]
fn listen(n: u64) -> Result {
    (0..n).try_for_each(|_| plane::receive::<Command>().map(drop))
}

/// A step of `chain` and `fanout`.
#[plane::node]
fn increment(value: u64) -> u64 {
    value + 1
}

#[plane::data]
struct Payload {
    counter: u64,
    rows: Vec<String>,
}

/// A step of `payload`.
#[plane::node]
fn increment_payload(mut value: Payload) -> Payload {
    value.counter += 1;
    value
}

/// A step of `effects`.
#[plane::node]
fn post(value: u64, url: String) -> Result<u64> {
    http::post(url).json(value).send()?;
    Ok(value + 1)
}

/// Six random bits a character, like the Base64 of random bytes.
fn random_rows() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(0);
    let alphabet = Vec::from_iter(('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['+', '/']));
    (0..ROWS).map(|_| (0..ROW_CHARS).map(|_| alphabet[random.usize(..alphabet.len())]).collect()).collect()
}
