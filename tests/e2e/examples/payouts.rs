use std::{
    fmt::Write,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::support::{Response, TestHome, TestServer, guest, repository};

const HEADER: &str = "id,payee,amount,currency\n";

fn start(home: &TestHome, server: &TestServer, file: impl AsRef<[u8]>) -> String {
    let (file, url) = (home.write("payouts.csv", file), server.url("/pay"));
    home.detach(&[
        guest("payouts"),
        "--file",
        &file,
        "--url",
        &url,
        "--allow-read",
        &file,
        "--allow-net",
        &server.host(),
    ])
}

/// Gives the parameters of the one request.
fn approve(home: &TestHome) -> String {
    let [item] = &home.wait_for_pending(1)[..] else { panic!("it asks once") };
    home.plane(&["approve", item["id"].as_str().unwrap()]).ok();
    item["request"].to_string()
}

fn sent(server: &TestServer, field: &str) -> Vec<Value> {
    let mut payments = Vec::from_iter(server.requests().iter().map(|request| request.json()));
    payments.sort_by_key(|payment| payment["id"].to_string());
    payments.into_iter().map(|mut payment| payment[field].take()).collect()
}

#[test]
fn it_asks_once_and_each_payment_is_caused_by_its_check() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let run = start(&home, &server, std::fs::read(repository().join("examples/payouts/payouts.csv")).unwrap());
    home.wait_for_pending(1);
    assert!(server.requests().is_empty());
    assert!(approve(&home).contains("1340.20"));
    let shown = home.wait_for_status(&run, "done");
    assert_eq!(shown["result"], json!({ "paid": 5, "totals": { "EUR": "1340.20", "GBP": "430.10", "USD": "19.99" } }));
    assert_eq!(sent(&server, "amount"), ["1250.00", "89.90", "430.10", "0.30", "19.99"]);
    let nodes = shown["nodes"].as_array().unwrap();
    let named = |name: &'static str| nodes.iter().filter(move |node| node["name"] == name);
    assert_eq!(named("pay").count(), 5);
    for (payment, check) in named("pay").zip(named("check")) {
        assert_eq!((&payment["causes"], &payment["label"]), (&json!([check["id"]]), &check["label"]));
    }
}

#[test]
fn one_wrong_row_stops_every_payment() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let wrong = "b,x,-1,EUR\nc,,1,EUR\nd,x,1.005,EUR\ne,x,$5,EUR\nf,x,1e3,EUR\nTotal,,12,\n";
    for (rows, complaints) in [
        (wrong, &["6 of 7", "line 3", "no payee", "three decimals", "not in EUR", "not a number", "line 8"][..]),
        ("A,y,2,EUR\n", &["lines 2 and 3 have the same id"]),
        ("b,\"x,1,EUR\nc,x,1,EUR\n", &["line 3: a quote is never closed"]),
    ] {
        let run = start(&home, &server, format!("{HEADER}a,x,1,EUR\n{rows}"));
        let message = home.wait_for_status(&run, "failed")["error"]["message"].to_string();
        assert!(complaints.iter().all(|complaint| message.contains(complaint)), "{message}");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_doubt_and_a_retry_pay_nobody_twice() {
    let declined = AtomicBool::new(false);
    let server = TestServer::start(move |request| match request.json()["id"].as_str() {
        Some("b") => Response::HangUp,
        Some("c") if !declined.swap(true, Relaxed) => Response::new(402, "no funds"),
        _ => Response::ok(""),
    });
    let home = TestHome::new();
    let run = start(&home, &server, format!("{HEADER}a,x,1,EUR\nb,x,2,EUR\nc,x,3,EUR\n"));
    approve(&home);
    let doubt = home.wait_for_pending(1).remove(0);
    home.plane(&["resolve", doubt["id"].as_str().unwrap(), "--happened"]).ok();
    let message = home.wait_for_status(&run, "failed")["error"]["message"].to_string();
    assert!(message.contains("1 of 3 payments failed") && message.contains("no funds"), "{message}");
    assert_eq!(home.plane(&["retry", &run]).ok().json()["paid"], 3);
    assert_eq!(sent(&server, "id"), ["a", "b", "c", "c"]);
}

#[test]
fn every_spelling_of_an_amount_is_paid_to_the_cent() {
    let mut random = StdRng::seed_from_u64(1);
    let (mut file, mut amounts) = (HEADER.replace(',', ";"), Vec::new());
    for id in 100..300 {
        let digits = random.random_range(1..=12);
        let cents = random.random_range(1..10_u64.pow(digits));
        let (group, point) = [("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")][id % 6];
        let whole = (cents / 100).to_string();
        let groups = Vec::from_iter(whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy));
        let (before, after) = [("", ""), ("€", ""), ("", " €"), ("+", "")][random.random_range(0..4)];
        writeln!(file, "{id};x;{before}{}{point}{:02}{after};eur", groups.join(group), cents % 100).unwrap();
        amounts.push(format!("{whole}.{:02}", cents % 100));
    }
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let run = start(&home, &server, file);
    approve(&home);
    home.wait_for_status(&run, "done");
    assert_eq!(sent(&server, "amount"), amounts);
}
