//! Nodes whose size in one direction is `n`, and which give `n`.

use std::{fs, time::Duration};

use plane::{Raw, Result, Retry, Value, call, ensure, http, report, schemas, spawn, step};
use wasip2::http::types::{Fields, OutgoingRequest};

#[plane::node]
fn count_one(value: u64) -> u64 {
    value + 1
}

#[plane::node]
fn grow_long(n: u64) -> Result<u64> {
    (0..n).try_fold(0, |value, _| call(count_one, value))
}

#[plane::node]
fn grow_wide(n: u64) -> Result<u64> {
    let children = (0..n).map(|_| spawn(count_one, 0_u64)).collect::<Result<Vec<_>>>()?;
    Ok(plane::all(children)?.iter().sum())
}

#[plane::node]
fn grow_deep(n: u64) -> Result<u64> {
    n.checked_sub(1).map_or(Ok(0), |rest| Ok(call(grow_deep, rest)? + 1))
}

/// Gives `n` bytes of text that hardly compresses.
#[plane::node]
fn make_text(n: usize) -> String {
    let states = std::iter::successors(Some(1_u64), |state| Some(state.wrapping_mul(6_364_136_223_846_793_005) + 1));
    states.take(n).map(|state| char::from(b'a' + (state >> 60) as u8)).collect()
}

#[plane::node]
fn count_items(items: Vec<u8>) -> usize {
    items.len()
}

/// Gives `n` zeros.
#[plane::node]
fn make_items(n: usize) -> Vec<u8> {
    vec![0; n]
}

/// Passes a list of `n` numbers from one child to another.
#[plane::node]
fn grow_list(n: usize) -> Result<usize> {
    let items: Raw<Vec<u8>> = spawn(make_items, n)?.wait_raw()?;
    call(count_items, items)
}

#[plane::node]
fn measure_text(text: String) -> usize {
    text.len()
}

/// Passes `n` bytes from one child to another.
#[plane::node]
fn grow_value(n: usize) -> Result<usize> {
    call(measure_text, spawn(make_text, n)?.wait_raw()?)
}

/// Logs `n` lines of `width` bytes.
#[plane::node]
fn grow_calls(n: u64, #[plane(default = 10)] width: usize) -> u64 {
    (0..n).for_each(|line| report::info(format!("{line}{}", "-".repeat(width))));
    n
}

/// Lists `directory`, and reads each file in it.
#[plane::node]
fn grow_files(directory: String) -> Result<usize> {
    fs::read_dir(directory)?.try_fold(0, |count, entry| Ok(count + fs::read(entry?.path()).map(|_| 1)?))
}

/// Gives `n` once a person has approved.
#[plane::node]
fn await_approval(n: u64) -> Result<u64> {
    plane::approve("go on", n).map(|_| n)
}

#[plane::node]
fn grow_approvals(n: u64) -> Result<usize> {
    Ok(plane::all((0..n).map(|item| spawn(await_approval, item)).collect::<Result<Vec<_>>>()?)?.len())
}

/// Runs a chain of `n` once a person has approved.
#[plane::node]
fn grow_after_approval(n: u64) -> Result<u64> {
    call(grow_wide, call(await_approval, n)?)
}

#[plane::node]
fn send_one(method: String, url: String) -> Result<u64> {
    http::request(&method, url).send().map(|_| 1)
}

/// Sends `n` requests at once.
#[plane::node]
fn grow_requests(n: u64, method: String, url: String) -> Result<u64> {
    Ok(plane::all((0..n).map(|_| spawn(send_one, (&method, &url))).collect::<Result<Vec<_>>>()?)?.iter().sum())
}

/// Writes `n` bytes to `path`, reads them back and removes the file.
#[plane::node]
fn pass_through_file(n: usize, path: String) -> Result<usize> {
    fs::write(&path, vec![b'x'; n])?;
    let read = fs::read(&path)?.len();
    fs::remove_file(path)?;
    Ok(read)
}

/// Gives `n` after a child has failed that many times.
#[plane::node]
fn outlast_failures(n: u32) -> Result<u32> {
    let retry = Retry::attempts(n).delay(Duration::from_millis(5));
    ensure!(step(refuse_to_work, ()).retry(retry).call().is_err(), "it worked");
    Ok(n)
}

#[plane::node]
fn refuse_to_work() -> Result {
    let now = std::time::Instant::now();
    plane::bail!("not at {now:?}")
}

#[plane::node]
fn check_against(schema: Value, value: Value) -> Result {
    schemas::check(&schema, &value)
}

/// Goes past the limit on `what`, by making it `n` large.
#[plane::node]
fn overdo(what: String, n: usize) -> Result<Value> {
    let text = || "x".repeat(n);
    match what.as_str() {
        "label" => step(count_one, 0_u64).label(text()).call().map(Value::from),
        "grants" => step(count_one, 0_u64).grants(vec!["env=A"; n]).call().map(Value::from),
        "grant" => step(count_one, 0_u64).grants([format!("env={}", text())]).call().map(Value::from),
        "nesting" => Ok((0..n).fold(Value::Null, |inner, _| vec![inner].into())),
        "failure" => plane::bail!("{}", text()),
        "question" => plane::ask(text()).map(Value::from),
        "child-runs" if n > 0 => step(overdo, (what, n - 1)).own_run().call(),
        "path" => Ok(fs::write(format!("/tmp/{}", text()), "").map(|()| Value::Null)?),
        "headers" => Ok(Fields::from_list(&[("a".into(), text().into())]).is_ok().into()),
        "url" => Ok(OutgoingRequest::new(Fields::new()).set_path_with_query(Some(&text())).is_ok().into()),
        "waits" => (0..n).try_for_each(|_| plane::sleep(Duration::from_secs(3600))).map(|()| Value::Null),
        _ => Ok(Value::Null),
    }
}
