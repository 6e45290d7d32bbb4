use serde_json::json;

use super::{last, pending};
use crate::support::{Response, TestHome, TestServer, guest, wait_until};

#[test]
fn a_difference_inside_a_child_run_is_found() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let (url, host) = (server.url(""), server.host());
    let later = ["crash_later", "--server", &url, "--millis", "0", "--count", "1", "--allow-net", &host];
    // Each child run sends another random key, and gives the same result.
    let [a, b] = [(); 2].map(|()| {
        let run = home.detach(&[&[guest("guests")], &later[..]].concat());
        home.plane(&["approve", &pending(&home, "approval")]).ok();
        home.wait_for_status(&run, "done");
        run
    });
    let compared = home.json(&["diff", &a, &b]);
    let first = &compared["differences"][0];
    assert_eq!([&first["name"], &first["what"]], ["crash_post", "call"], "{compared}");
    assert_eq!(compared["runs"][0]["writes"], 1);
}

#[test]
fn loops_side_by_side_are_paired_whichever_goes_on_first() {
    let home = TestHome::new();
    let [a, b] = [[0, 1], [1, 0]].map(|order| {
        let run = home.detach(&[guest("shop"), "two_tills"]);
        let mut items = home.wait_for_pending(2);
        items.sort_by_key(|item| item["request"].to_string());
        for (count, index) in (4..).zip(order) {
            home.plane(&["approve", items[index]["id"].as_str().unwrap()]).ok();
            wait_until("the successor", || home.json(&["show", &run])["nodes"].get(count - 1).is_some());
        }
        home.wait_for_status(&run, "done");
        run
    });
    home.plane(&["diff", &a, &b, "--exit-code"]).ok();
}

#[test]
fn what_a_program_printed_is_compared() {
    let (home, input) = (TestHome::new(), json!({ "program": "cat", "args": ["read:d/rate"] }).to_string());
    let [a, b] = ["1.5", "2.5"].map(|rate| {
        home.write("d/rate", rate);
        home.run(&[guest("guests"), "run_program", "--input", &input, "--allow-exec", "cat", "--allow-read", "d"]);
        last(&home)
    });
    let first = home.json(&["diff", &a, &b])["differences"][0].take();
    assert_eq!((&first["what"], &first["sides"][1]), (&json!("reply"), &json!("exit status 0 2.5")));
}

#[test]
fn erased_values_are_not_called_alike() {
    let home = TestHome::new();
    let [a, b] = ["abc", "abcdefgh"].map(|text| {
        home.run(&[guest("guests"), "measure_text", "--text", text]);
        home.plane(&["store", "erase", "last", "--all", "--reason", "test"]).ok();
        last(&home)
    });
    home.plane(&["diff", &a, &b, "--exit-code"]).exits(1);
}
