use std::sync::{Mutex, mpsc};

use serde_json::json;

use super::{home, in_repository};
use crate::support::{Response, TestHome, TestServer};

fn start_payouts(home: &TestHome, server: &TestServer, file: impl AsRef<[u8]>) -> String {
    let (example, file) = (in_repository("examples/payouts-ts"), home.write("payouts.csv", file));
    let grants = ["--allow-read", &file, "--allow-net", &server.host()];
    home.detach(&[&[&example, "--file", &file, "--url", &server.url("/pay")], &grants[..]].concat())
}

#[test]
fn payouts_pays_nobody_twice_across_a_sigkill_and_replays() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let server = TestServer::start(move |request| {
        if request.json()["id"] == "inv-1003" {
            released.lock().unwrap().recv().unwrap_err();
        }
        Response::ok("")
    });
    let (home, clean) = (home(), std::fs::read_to_string(in_repository("examples/payouts-ts/payouts.csv")).unwrap());
    let as_saved = format!("\u{feff}{}\r\n", clean.replace("id,payee", "ID, Payee").replace('\n', "\r\n"));
    let run = start_payouts(&home, &server, as_saved);
    let approval = home.wait_for_pending(1).remove(0);
    assert!(server.requests().is_empty());
    home.plane(&["approve", approval["id"].as_str().unwrap()]).ok();
    server.wait_for_requests(5);
    home.kill_runtime();
    drop(release);

    let result = crate::support::wait_for("the run to end", || {
        for doubt in home.json(&["pending"]).as_array().unwrap() {
            assert_eq!(doubt["kind"], "in-doubt");
            home.plane(&["resolve", doubt["id"].as_str().unwrap(), "--happened"]).ok();
        }
        Some(home.json(&["show", &run])).filter(|shown| shown["status"] == "done" || shown["status"] == "failed")
    });
    assert_eq!(result["result"], json!({ "paid": 5, "totals": { "EUR": "1340.20", "GBP": "430.10", "USD": "19.99" } }));
    home.plane(&["replay", &run]).ok();
    let mut amounts = Vec::from_iter(server.requests().iter().map(|sent| sent.json()["amount"].take()));
    amounts.sort_by_key(ToString::to_string);
    assert_eq!(amounts, ["0.30", "1250.00", "19.99", "430.10", "89.90"]);
}

#[test]
fn one_wrong_row_stops_every_payout() {
    let (home, server) = (home(), TestServer::start(|_| Response::ok("")));
    for (rows, complaint) in [
        ("b,x,1.005,EUR\n", "line 3: the amount"),
        ("A,y,2,EUR\n", "lines 2 and 3 have the same id"),
        ("b,x,1,250.00,EUR\n", "line 3"),
    ] {
        let run = start_payouts(&home, &server, format!("id,payee,amount,currency\na,x,1,EUR\n{rows}"));
        let message = home.wait_for_status(&run, "failed")["error"]["message"].to_string();
        assert!(message.contains(complaint), "{message}");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn each_step_of_the_benchmark_is_a_node() {
    let (home, bench) = (home(), in_repository("plugins/bench/ts"));
    for (workload, result) in [("chain", 4), ("fanout", 10)] {
        assert_eq!(home.run(&[&bench, workload, "--n", "4"]), result);
        assert_eq!(home.json(&["show", "last"])["nodes"].as_array().unwrap().len(), 5);
    }
}
