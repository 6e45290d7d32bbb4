//! Limits on tokens and money.

use std::{io::Write, time::Duration};

use serde_json::{Value, json};

use super::{HeldProvider, ending, granted, home_with, run, stream, total, used, words};
use crate::support::{TestHome, TestServer, chat::proposals};

const PRICE: &str = "price = { input = 1000, output = 2000 }";

/// It reads 20 tokens and writes 100, or as many as it is allowed, and is slow enough for calls to overlap.
fn thorough() -> TestServer {
    TestServer::start(|request| {
        std::thread::sleep(Duration::from_millis(10));
        let most = request.json()["max_completion_tokens"].as_u64().unwrap();
        stream(&[words("text"), ending(if most < 100 { "length" } else { "stop" }), used(20, most.min(100))])
    })
}

fn tokens(total: &Value) -> u64 {
    total["input_tokens"].as_u64().unwrap() + total["output_tokens"].as_u64().unwrap()
}

#[test]
fn a_budget_holds_across_a_fan_out_and_is_used_up() {
    let server = thorough();
    let home = home_with(&server, &format!("max_tokens = 100\n{PRICE}"));
    assert_eq!(run(&home, "model_fan_out", &["--n", "40", "--max-tokens", "1040"]).ok().json(), 8);
    assert!((960..=1040).contains(&tokens(&total(&home, "last"))));

    // Each call costs 0.22.
    assert_eq!(run(&home, "model_fan_out", &["--n", "40", "--max-cost", "$2.50"]).ok().json(), 11);
    assert!((2.42..=2.5).contains(&total(&home, "last")["cost"].as_f64().unwrap()));
    assert!(server.requests().len() <= 22);
}

#[test]
fn a_step_has_its_own_budget_and_child_runs_draw_on_their_parents() {
    let server = thorough();
    let home = home_with(&server, "");
    assert_eq!(run(&home, "model_limited", &["--n", "10", "--tokens", "440"]).ok().json(), json!([3, "text"]));
    assert_eq!(run(&home, "model_child_runs", &["--n", "6", "--max-tokens", "440"]).ok().json(), 3);
    let usage = home.json(&["usage", "last"]);
    assert_eq!((tokens(&usage["total"]), usage["runs"].as_array().unwrap().len()), (360, 3));
}

#[test]
fn a_spent_budget_names_its_flag_and_a_retry_may_raise_it() {
    let server = thorough();
    let home = home_with(&server, "");
    run(&home, "model_say", &["--text", "hi", "--max-tokens", "5"]).exits(1).says("--max-tokens");
    run(&home, "model_say", &["--text", "hi", "--max-cost", "1"]).exits(1).says("has no price");
    run(&home, "model_say", &["--text", "hi", "--max-cost", "lots"]).exits(2).says("not an amount of money");
    assert!(server.requests().is_empty());
    run(&home, "model_say", &["--text", "hi", "--max-tokens", "150"])
        .exits(1)
        .says("all that the `tokens` and `cost` limits left");
    home.plane(&["retry", "last", "--max-tokens", "1000"]).ok();
}

#[test]
fn a_request_of_a_token_to_each_byte_does_not_overrun_the_budget() {
    let (server, dense) =
        (TestServer::start(|_| stream(&[words("a"), ending("stop"), used(2000, 1)])), "7".repeat(2000));
    let home = home_with(&server, "");
    run(&home, "model_say", &["--text", &format!("#{dense}"), "--max-tokens", "1000"])
        .exits(1)
        .says("of up to 2081 tokens");
    assert!(server.requests().is_empty());
}

#[test]
fn calls_of_unknown_usage_still_spend_the_budget() {
    let server = TestServer::start(|_| stream(&[words(&"long ".repeat(100)), ending("stop")]));
    let home = home_with(&server, "");
    let answered = run(&home, "model_fan_out", &["--n", "20", "--max-tokens", "1000"]).ok().json();
    assert!((3..=7).contains(&answered.as_u64().unwrap()), "{answered}");
    assert_eq!((tokens(&total(&home, "last")), &total(&home, "last")["unknown_calls"]), (0, &answered));
}

#[test]
fn so_do_their_tool_calls() {
    let long = proposals(&[("note", "long ".repeat(100).into())]);
    let server = TestServer::start(move |_| stream(&[long.clone(), ending("tool_calls")]));
    run(&home_with(&server, ""), "model_fan_out", &["--n", "20", "--max-tokens", "1000"]).ok();
    assert!((3..=7).contains(&server.requests().len()));
}

#[test]
fn more_calls_wait_at_once_than_a_run_has_sandboxes_and_none_is_sent_twice() {
    const CALLS: usize = 600;
    let (home, provider) = (TestHome::new(), HeldProvider::start());
    home.configure(&provider.section());
    for cancels in [false, true] {
        let id = home.detach(&granted("model_fan_out", &["--n", &CALLS.to_string()]));
        let mut waiting = Vec::from_iter((0..CALLS).map(|_| provider.begin_reply()));
        if cancels {
            home.plane(&["cancel", &id]).ok();
            home.wait_for_status(&id, "cancelled");
        } else {
            waiting.drain(..).for_each(|mut socket| write!(socket, "{}{}", ending("stop"), used(1, 2)).unwrap());
            assert_eq!(home.wait_for_status(&id, "done")["result"], CALLS);
            home.plane(&["replay", &id]).ok();
        }
        let total = total(&home, &id);
        assert_eq!([&total["calls"], &total["unknown_calls"]], [CALLS, if cancels { CALLS } else { 0 }]);
    }
}
