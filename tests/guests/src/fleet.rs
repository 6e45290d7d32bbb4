//! Nodes for tests of workers. `server` is the start of a URL.

use std::time::Duration;

use plane::{Result, http, step};

/// POSTs to `/0`, `/1` and so on, each from a run of its own, and gives how many of those succeeded.
#[plane::node]
fn fleet_spread(server: String, count: u32) -> Result<usize> {
    let outcomes = plane::map(0..count, |number| step(fleet_post, (&server, number))).own_runs().all_settled()?;
    Ok(outcomes.iter().flatten().count())
}

/// Sends the secret `TOKEN` along, if it has been granted.
#[plane::node]
fn fleet_post(server: String, number: u32) -> Result<String> {
    let token = std::env::var("TOKEN").unwrap_or_default();
    http::post(format!("{server}/{number}")).header("authorization", token).send()?.text()
}

/// Sleeps, waits for an approval of `text`, and gives its length.
#[plane::node]
fn fleet_patient(millis: u64, #[plane(default)] kilobytes: usize) -> Result<usize> {
    let text = String::from_iter((0..kilobytes * 128).map(|number| format!("{number:8}")));
    plane::sleep(Duration::from_millis(millis))?;
    plane::approve("go on", plane::json!({ "text": text }))?;
    Ok(text.len())
}

/// Waits for an approval beside a POST.
#[plane::node]
fn fleet_busy(server: String) -> Result<(usize, String)> {
    let post = plane::spawn(fleet_post, (&server, 0_u32))?;
    Ok((plane::call(fleet_patient, (0_u64, 0_usize))?, post.wait()?))
}

#[plane::node]
fn fleet_read(path: String) -> Result<String> {
    plane::approve("read", plane::json!({}))?;
    Ok(std::fs::read_to_string(path)?)
}
