//! Reading records, and trusting them: views, seals, exports, erasing, spans and backups.

mod backups;
mod erasing;
mod exports;
mod families;
mod fuzz;
mod outputs;
mod releases;
mod seals;
mod spans;
mod views;

use std::path::Path;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rusqlite::Connection;
use serde_json::Value;

use crate::support::{Running, TestHome, TestServer, guest};

const CUSTOMER: &str = "zoe@customer.example";

/// Text that is stored in several chunks, and holds `CUSTOMER` in one of them.
fn notes() -> String {
    let mut random = StdRng::seed_from_u64(1);
    let mut part = || String::from_iter((0..20_000).map(|_| random.random_range('a'..='z')));
    format!("{} {CUSTOMER} {}", part(), part())
}

/// The arguments of `plane run` for an order.
fn order_args(home: &TestHome, customer: &str, server: Option<&TestServer>) -> Vec<String> {
    home.write("data/notes.txt", notes());
    let mut args = [guest("shop"), "order", "--customer", customer, "--allow-read", "data"].map(String::from).to_vec();
    args.extend(server.into_iter().flat_map(|it| ["--url".into(), it.url("/pay"), "--allow-net".into(), it.host()]));
    args
}

fn words<'a>(args: &'a [String], more: &[&'a str]) -> Vec<&'a str> {
    args.iter().map(String::as_str).chain(more.iter().copied()).collect()
}

/// The id of an order that is done.
fn order(home: &TestHome, customer: &str, server: Option<&TestServer>) -> String {
    home.run(&words(&order_args(home, customer, server), &[]));
    text(&home.json(&["show", "last"])["id"])
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

fn approve_next(home: &TestHome) {
    home.plane(&["approve", &text(&home.wait_for_pending(1)[0]["id"])]).ok();
}

fn with_variables(home: &TestHome, variables: &[(&str, &str)], args: &[&str]) -> crate::support::Output {
    Running::start(home.command(args).envs(variables.iter().copied())).finish()
}

fn store(home: &TestHome) -> Connection {
    Connection::open(home.path.join("plane.db")).unwrap()
}

fn holds(bytes: &[u8], needle: &str) -> bool {
    bytes.windows(needle.len()).any(|window| window == needle.as_bytes())
}

/// Whether any file of the store has `needle` in it, as it is stored.
fn store_holds(home: &TestHome, needle: &str) -> bool {
    ["plane.db", "plane.db-wal"].iter().any(|name| file_holds(&home.path.join(name), needle))
}

fn file_holds(path: &Path, needle: &str) -> bool {
    std::fs::read(path).is_ok_and(|bytes| holds(&bytes, needle))
}

/// Every event of a run or an export, with its value.
fn all_events(home: &TestHome, run: &[&str]) -> String {
    home.plane(&[&["events", "--json"], run].concat()).ok().stdout
}

/// The id of a run's first child run.
fn child_of(home: &TestHome, run: &str) -> String {
    text(&list(&home.json(&["show", run])["nodes"]).iter().find(|node| node["run"].is_string()).unwrap()["run"])
}
