//! Nodes for tests that kill the runtime under them. `server` is the start of a URL.

use std::{
    hash::{BuildHasher, RandomState},
    io::Write,
    time::Duration,
};

use plane::{Outcome, Result, Retry, Value, call, done, ensure, http, json, next, spawn, step};

/// Tests make another build by changing these bytes in the `.wasm`.
static BUILD: &str = "this build: first";

fn build() -> &'static str {
    &std::hint::black_box(BUILD)[12..]
}

#[plane::node]
fn crash_post(server: String, path: String, #[plane(default)] kilobytes: usize) -> Result<String> {
    let key = RandomState::new().hash_one(0);
    let request = http::post(format!("{server}/{path}")).header("idempotency-key", key);
    request.body(format!("{key}{}", " ".repeat(kilobytes << 10))).send()?.text()
}

#[plane::node]
fn crash_get(server: String, path: String) -> Result<String> {
    http::get(format!("{server}/{path}")).send()?.text()
}

/// Reads a file, fans out over its lines, each of which is sent and appended to a file, and sums up.
#[plane::node]
fn crash_mixed(server: String) -> Result<Value> {
    let rate = call(crash_get, (&server, "rate"))?;
    let items = std::fs::read_to_string("data/items")?;
    let children = items.lines().map(|item| spawn(crash_item, (&server, item))).collect::<Result<Vec<_>>>()?;
    let count = plane::all(children)?.len();
    let mut journal = Vec::from_iter(std::fs::read_to_string("data/journal")?.lines().map(String::from));
    journal.sort();
    std::fs::write("data/items", format!("{count} done"))?;
    Ok(json!([rate, journal]))
}

#[plane::node]
fn crash_item(server: String, item: String) -> Result {
    http::post(format!("{server}/{item}")).send()?;
    let mut journal = std::fs::File::options().append(true).create(true).open("data/journal")?;
    Ok(journal.write_all(format!("{item}\n").as_bytes())?)
}

/// Gives each branch's path with its result, in the order of their ending. It reports each to the server.
#[plane::node]
fn crash_branches(server: String) -> Result<Vec<(String, String)>> {
    let paths = ["first", "second"];
    let children = paths.iter().map(|path| spawn(crash_get, (&server, *path))).collect::<Result<Vec<_>>>()?;
    let mut ended = Vec::new();
    for (index, result) in plane::as_finished(children) {
        http::get(format!("{server}/ended/{index}")).send()?;
        ended.push((paths[index].into(), result?));
    }
    Ok(ended)
}

/// POSTs in a child that has three attempts.
#[plane::node]
fn crash_retried(server: String, timeout_ms: Option<u64>, #[plane(default = 1)] delay_ms: u64) -> Result<String> {
    let policy = Retry::attempts(3).delay(Duration::from_millis(delay_ms)).factor(1);
    let child = step(crash_post, (&server, "pay", 0_usize)).retry(policy);
    timeout_ms.map(Duration::from_millis).into_iter().fold(child, |child, span| child.timeout(span)).call()
}

/// Pays `1..=count` in turn. The first build fails at `bug`.
#[plane::node]
fn crash_payments(server: String, count: u32, bug: u32) -> Result<u32> {
    (1..=count).try_for_each(|number| call(crash_payment, (&server, number, bug)))?;
    Ok(count)
}

#[plane::node]
fn crash_payment(server: String, number: u32, bug: u32) -> Result {
    match build() {
        "first" => ensure!(number != bug, "a bug"),
        _ => println!("a line that the first build lacks"),
    }
    http::post(format!("{server}/{number}")).send().map(drop)
}

/// Says which build goes on after an approval.
#[plane::node]
fn crash_approved(name: String) -> Result<String> {
    let by = plane::approve(&name, json!({ "for": name }))?;
    Ok(format!("{name} by {by} on {}", build()))
}

#[plane::node]
fn crash_approvals() -> Result<Vec<String>> {
    plane::all(["a", "b", "c"].map(|name| spawn(crash_approved, name)).into_iter().collect::<Result<Vec<_>>>()?)
}

/// Waits for the server, and then POSTs more than a full disk has room to record.
#[plane::node]
fn crash_gated(server: String) -> Result<String> {
    call(crash_get, (&server, "gate"))?;
    call(crash_post, (&server, "pay", 64_usize))
}

#[plane::commands]
enum Tally {
    Add { number: u32 },
}

/// Collects `count` numbers, with a `next` after each.
#[plane::node(commands = Tally)]
fn crash_collect(count: usize, #[plane(default)] numbers: Vec<u32>) -> Result<Outcome<Vec<u32>>> {
    if numbers.len() == count {
        return done(numbers);
    }
    let Tally::Add { number } = plane::receive::<Tally>()?.command;
    next(crash_collect, (count, [numbers, vec![number]].concat()))
}

/// Starts sleepers and child runs that sleep, until it is stopped.
#[plane::node]
fn crash_spawner() -> Result {
    for index in 0_u32.. {
        let sleeper = step(crash_sleeper, ());
        if index % 4 == 0 { sleeper.own_run() } else { sleeper }.spawn()?;
        plane::sleep(Duration::from_millis(2))?;
    }
    Ok(())
}

#[plane::node]
fn crash_sleeper() -> Result {
    plane::sleep(Duration::from_secs(3600))
}

/// Sleeps, has a person approve, and then posts from each of `count` child runs.
#[plane::node]
fn crash_later(server: String, millis: u64, count: u32) -> Result<Vec<String>> {
    plane::sleep(Duration::from_millis(millis))?;
    plane::approve("pay", count)?;
    let post = |number| step(crash_post, (&server, format!("{number}"), 0)).own_run().spawn();
    plane::all((0..count).map(post).collect::<Result<Vec<_>>>()?)
}

#[plane::node]
fn crash_in_turn(server: String, count: u32) -> Result {
    (0..count).try_for_each(|number| call(crash_post, (&server, format!("{number}"), 0)).map(drop))
}
