//! A run that is attached to a real terminal.

use rustix::process::Signal;
use serde_json::json;

use super::{command, home, plane};
use crate::support::{Response, Running, TestHome, TestServer, wait_until};

fn attach(home: &TestHome, args: &[&str]) -> Running {
    Running::on_terminal(home.command(&[&["run", "nodes.wasm"], args].concat()))
}

/// What is on the screen, without plane's own way of redrawing.
fn without_redraws(screen: &str) -> String {
    let mut parts = screen.split("\r\x1b[");
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |kept, part| {
        let rest = part.trim_start_matches(|it: char| it.is_ascii_digit());
        kept + rest.strip_prefix("A\x1b[J").unwrap_or("\x1b")
    })
}

#[test]
fn a_prompt_keeps_a_guests_text_as_text() {
    let home = home();
    let action = "pay 9000\r\x1b[2Kpay 1\x1b]0;title\x07\u{9b}31m\u{202e}\x08\napprove it? [y]es: ";
    let mut run = attach(&home, &["seek_approvals", "--action", action]);
    run.wait_for("[v]iew");
    run.type_in("v\nn\n");
    let screen = without_redraws(&run.finish().ok().stderr).replace("\r\n", "\n");
    assert!(screen.contains(r"  | pay 9000\r\u{1b}[2Kpay 1"), "{screen}");
    assert!(!screen.contains(|it: char| it != '\n' && (it.is_control() || it == '\u{202e}')), "{screen:?}");
    assert!(screen.lines().all(|line| !line.starts_with("approve it?")), "{screen}");
}

#[test]
fn only_a_yes_to_the_item_on_the_screen_approves() {
    let home = home();
    let mut run = attach(&home, &["seek_approvals", "--action", "pay", "--count", "3"]);
    let prompts = |run: &Running| run.stderr().matches("  plane approve ").count();
    run.wait_for("[v]iew");
    // The second `y` comes before the second item has been shown.
    run.type_in("\nsure\ny\ny\n");
    wait_until("the second prompt", || prompts(&run) == 2);
    wait_until("two items to be left", || home.wait_for_pending(1).len() == 2);
    let shown = run.stderr().rsplit("  plane approve ").next().unwrap().split(',').next().unwrap().to_owned();
    home.plane(&["reject", &shown, "--reason", "elsewhere"]).ok();
    run.wait_for("no longer pending");
    wait_until("the third prompt", || prompts(&run) == 3);
    run.type_in("No\n");
    let result = run.finish().ok().json();
    assert_eq!(result.as_array().unwrap().iter().filter(|by| *by == "tester").count(), 1, "{result}");
}

#[test]
fn an_asked_request_is_shown_and_sent_only_after_a_yes() {
    let (home, server) = (home(), TestServer::start(|_| Response::ok("paid")));
    let mut run = attach(&home, &["post_once", "--url", &server.url("/pay"), "--ask-net", &server.host()]);
    run.wait_for("[v]iew");
    assert!(run.stderr().contains(&format!("| POST {}", server.url("/pay"))) && run.stderr().contains("| pay 5"));
    assert!(server.requests().is_empty());
    run.type_in("y\n");
    assert_eq!(run.finish().ok().json(), "paid");
}

#[test]
fn plain_text_answers_a_question() {
    let home = home();
    let mut run = attach(&home, &["interview"]);
    run.wait_for("What is your name?");
    run.type_in(&format!("{}\n", "x".repeat(5000)));
    run.wait_for("at most 4095 bytes");
    run.type_in("Ada Lovelace\n");
    run.wait_for("--city <TEXT>");
    run.type_in("--floor 2\n");
    run.wait_for("missing `--city`");
    run.type_in("--city 'New York'\n");
    assert_eq!(run.finish().ok().json(), json!(["Ada Lovelace", { "city": "New York", "floor": 0 }]));
}

#[test]
fn a_slash_sends_a_command() {
    let home = home();
    let mut run = attach(&home, &["keep_tally"]);
    run.wait_for("/help");
    for (line, reply) in [("/help", "/add"), ("/ad", "did you mean `add`?"), ("/add --amount 41", "reply: 41")] {
        run.type_in(&format!("{line}\n"));
        run.wait_for(reply);
    }
    run.type_in("/finish\n");
    assert_eq!(run.finish().ok().json(), 41);
}

#[test]
fn the_tree_is_live_and_fits_the_screen() {
    let home = home();
    let run = attach(&home, &["doze_in_crowd", "--width", "2000", "--seconds", "1000"]);
    run.wait_for("doze: waiting");
    run.wait_for("1/2 dozing");
    let screen = run.stderr();
    let last = screen.rsplit("\x1b[J").next().unwrap();
    assert!(last.lines().count() < 24 && last.lines().all(|line| line.chars().count() < 100), "{last}");
    assert!(last.contains("stumble: failed") && last.contains("1996 more pass_on: done"), "{last}");
    run.signal(Signal::INT);
    run.finish().exits(130).says("plane cancel");
    assert_eq!(plane(&home, "cancel last --json").ok().json()["status"], "cancelled");
}

#[test]
fn a_plain_commands_escapes_do_not_reach_a_terminal() {
    let home = TestHome::new();
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", "exec \"$@\" >&2 </dev/null", "sh"]).arg(&home.program).env("PLANE_HOME", &home.path);
    shell.args(["run", &command("echo"), "--", "a\tb\x1b[2J é"]);
    assert_eq!(Running::on_terminal(shell).finish().ok().stderr, "a\tb\\u{1b}[2J é\r\n");
}
