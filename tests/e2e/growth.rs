//! Jobs that are very large, and input that is too large.

use std::{fs, net::TcpListener};

use serde_json::{Map, Value, json};

use crate::support::{TestHome, full, guest, repository, wait_until};

/// The most memory that the runtime has held.
fn peak_megabytes(home: &TestHome) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", home.runtime_pid().unwrap())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}

#[test]
fn a_wide_run_a_large_result_and_a_deep_recursion_fit_in_a_gigabyte() {
    let (part, most) = if full() { (1, 1000) } else { (200, 400) };
    for (node, n) in [("grow_wide", 1_000_000 / part), ("make_text", 50_000_000 / part), ("grow_deep", 10_000 / part)] {
        let home = TestHome::new();
        let run = home.detach(&[guest("guests"), node, "--n", &n.to_string()]);
        let follower = home.spawn(&["follow", &run]);
        let mut shown = String::new();
        // The whole run may take many times a test's patience, but no part of it should.
        while !shown.contains("status   done") {
            let before = std::mem::take(&mut shown);
            wait_until("the run to move", || {
                shown = home.plane(&["show", &run]).ok().stdout;
                shown != before
            });
            assert!(shown.lines().count() < 100 && shown.len() < 10_000 && !shown.contains("failed"), "{shown}");
            std::thread::sleep(std::time::Duration::from_millis(if full() { 2000 } else { 50 }));
        }
        let result = follower.finish().ok().json();
        assert_eq!(result.as_u64().or(result.as_str().map(|text| text.len() as u64)), Some(n));
        let peak = peak_megabytes(&home);
        assert!(peak < most, "{node} took {peak} MB");
    }
}

#[test]
fn followers_of_a_large_run_share_its_graph() {
    let (home, nodes) = (TestHome::new(), 6_000);
    // The second run is measured, since the first grows the runtime to what one such run needs.
    let [alone, followed] = [1, 30].map(|count| {
        let run = home.detach(&[guest("guests"), "grow_after_approval", "--n", &nodes.to_string()]);
        let followers = Vec::from_iter((0..count).map(|_| home.spawn(&["follow", &run])));
        followers.iter().for_each(|follower| follower.wait_for("go on"));
        home.plane(&["approve", home.wait_for_pending(1)[0]["id"].as_str().unwrap()]).ok();
        followers.into_iter().for_each(|follower| assert_eq!(follower.finish().ok().json(), nodes));
        peak_megabytes(&home)
    });
    assert!(followed < alone + 50, "{alone} MB with one follower, and {followed} MB with 30");
}

#[test]
fn fan_outs_to_a_host_that_never_answers_hold_up_no_other_run() {
    let (home, listener) = (TestHome::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let host = listener.local_addr().unwrap().to_string();
    let input = json!({ "n": 520, "method": "GET", "url": format!("http://{host}/") }).to_string();
    for _ in 0..12 {
        let run = home.detach(&[guest("guests"), "grow_requests", "--input", &input, "--allow-net", &host]);
        wait_until("the fan-out", || home.plane(&["show", &run]).ok().stdout.contains("521 nodes"));
    }
    assert_eq!(home.run(&[guest("guests"), "grow_wide", "--n", "20"]), 20);
}

/// A schema whose root is the last of `length` definitions, each made from a reference to the one before.
fn chained(length: usize, first: Value, link: impl Fn(Value) -> Value) -> Value {
    let reference = |index: usize| json!({ "$ref": format!("#/$defs/{index}") });
    let mut definitions = Map::from_iter((1..=length).map(|index| (index.to_string(), link(reference(index - 1)))));
    definitions.insert("0".into(), first);
    json!({ "$defs": definitions, "$ref": format!("#/$defs/{length}") })
}

#[test]
fn input_past_a_limit_is_refused_by_its_name() {
    let home = TestHome::new();
    let file = |name: &str, text: String| format!("--input @{}", home.write(name, text));
    let check = |name, schema: Value, value: Value| {
        format!("check_against {}", file(name, json!({ "schema": schema, "value": value }).to_string()))
    };
    let nested = (0..120).fold(json!([]), |inner, _| json!([inner]));
    let circle = json!({ "type": "array", "items": { "$ref": "#" } });
    let labels: String = (0..65).map(|label| format!(" --label {label}=x")).collect();
    let cases = [
        (format!("count_one --input {}", "[".repeat(100_000)), "nests at most 127 deep; make it flatter"),
        ("overdo --what nesting --n 200".into(), "nests at most 127 deep"),
        (format!("count_items {}", file("items", format!("[{}0]", "0,".repeat(10_000_000)))), "at most 10000000 items"),
        ("make_text --n 2000 --max-value 1KiB".into(), "raise it with `--max-value`"),
        ("overdo --what failure --n 3000000 --max-value 1KiB".into(), "raise it with `--max-value`"),
        ("overdo --what question --n 2000 --max-value 1KiB".into(), "raise it with `--max-value`"),
        ("grow_calls --n 1 --width 2000 --max-value 1KiB".into(), "raise it with `--max-value`"),
        ("overdo --what label --n 1001".into(), "a label has at most 1000 bytes"),
        ("overdo --what grants --n 1001".into(), "at most 1000 grants"),
        ("overdo --what child-runs --n 33".into(), "child runs nest at most 32 deep"),
        ("overdo --what path --n 4097".into(), "too long"),
        (format!("count_one --value 1{labels}"), "a run has at most 64"),
        (format!("count_one --value 1 --key {}", "k".repeat(1025)), "at most 1024 bytes"),
        (check("long", chained(5_000, json!({}), |to| to), json!(1)), "at most 5000 objects"),
        (check("deep", chained(300, circle, |to| json!({ "allOf": [to, { "minimum": 0 }] })), nested), "of stack"),
        (check("forked", chained(40, json!(false), |to| json!({ "anyOf": [to, to] })), json!(1)), "too many ways"),
        (check("many", json!({ "items": { "type": "string" } }), json!(vec![0; 20_000])), "`0`: 0 is not of type"),
    ];
    home.run(&[guest("guests"), "count_one", "--value", "1"]);
    let runtime = home.runtime_pid();
    for (line, message) in cases {
        let output = home.plane(&[vec!["run", guest("guests")], line.split(' ').collect()].concat()).says(message);
        assert!(matches!(output.code, Some(1 | 2)) && output.stderr.len() < 5_000, "{message}: {output:?}");
        assert_eq!(home.runtime_pid(), runtime, "{message}");
    }
    assert!(peak_megabytes(&home) < 400);
}

#[test]
fn the_manual_gives_the_default_of_each_limit() {
    let page = fs::read_to_string(repository().join("docs/limits.md")).unwrap();
    for limit in plane_graph::limits::Limit::ALL {
        let row = page.lines().find_map(|line| line.strip_prefix(&format!("| `{}` | ", limit.name()))).unwrap();
        let amount = row.split(" |").next().unwrap().replace(',', "");
        assert_eq!(limit.parse(&amount), Ok(plane_graph::limits::Limits::default().get(limit)), "{row}");
    }
}
