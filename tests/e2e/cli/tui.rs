//! The terminal UI, in a real terminal.

use std::time::Duration;

use super::{home, plane};
use crate::support::{Running, TestHome, wait_until};

fn open(home: &TestHome) -> Running {
    let ui = Running::on_whole_terminal(home.command(&[]));
    ui.wait_to_see("Ctrl-C leave");
    ui
}

/// Types `line` as a person would, who first reads the item that `sign` is a part of.
fn decide(ui: &mut Running, sign: &str, line: &str) {
    ui.wait_to_see(sign);
    std::thread::sleep(Duration::from_millis(400));
    ui.type_in(&format!("{line}\r"));
}

#[test]
fn runs_are_started_answered_and_commanded() {
    let home = home();
    let mut ui = open(&home);
    ui.wait_to_see("There are no runs yet");
    ui.type_in(":run nodes.wasm interview\r");
    decide(&mut ui, "What is your name?", "Ada");
    decide(&mut ui, "--city <TEXT>", "--floor 2");
    decide(&mut ui, "missing `--city`", "--city Turin");
    ui.wait_to_see(r#"result: ["Ada",{"city":"Turin""#);

    ui.type_in(":run nodes.wasm keep_tally\r");
    ui.wait_to_see("/help the run's commands");
    ui.type_in("/add --amount 41\r");
    ui.wait_to_see("reply: 41");
    home.kill_runtime();
    ui.type_in("/add --amount 1\r");
    ui.wait_to_see("reply: 42");
    ui.type_in(":cancel\r");
    ui.wait_to_see("cancelled: 1 node");

    ui.type_in("\t");
    let list = ui.wait_to_see("STATUS");
    assert!(list.contains("keep_tally") && list.contains("interview"), "{list}");
    ui.type_in("\x1b[B\r");
    ui.wait_to_see("Turin");
    ui.type_in(":q\r");
    wait_until("the screen to be given back", || !ui.screen().alternate_screen());
    ui.finish().ok();
}

#[test]
fn a_run_from_elsewhere_gets_a_tab_with_its_live_tree() {
    let home = home();
    let mut ui = open(&home);
    ui.wait_to_see("There are no runs yet");
    let run = home.detach(&["nodes.wasm", "doze_in_crowd", "--width", "500", "--seconds", "1000"]);
    ui.wait_to_see(&run);
    ui.type_in("\t");
    ui.wait_to_see("doze: waiting");
    let screen = ui.wait_to_see("496 more pass_on: done");
    assert!(screen.contains("stumble: failed"), "{screen}");
    ui.type_in("\x03");
    ui.finish().ok();
    assert_eq!(home.json(&["show", &run])["status"], "waiting");
}

#[test]
fn only_a_yes_to_an_item_that_was_read_approves_and_its_text_stays_text() {
    let home = home();
    let action = "pay 9\r\x1b[2Kpay 1\x1b]0;title\x07\u{9b}31m\u{202e}";
    let run = home.detach(&["nodes.wasm", "seek_approvals", "--action", action, "--count", "2"]);
    home.wait_for_pending(2);
    let mut ui = open(&home);
    ui.wait_to_see("! ");
    ui.type_in("\t");
    // The second yes is for the same item, and a pasted one sends nothing.
    decide(&mut ui, "1 of 2 waiting for you", "y\ry\r\x1b[200~y\r\x1b[201~\x15");
    let screen = ui.wait_to_see("1 of 1 waiting for you");
    assert!(screen.contains(r"| pay 9\r\u{1b}[2Kpay 1"), "{screen}");
    assert!(!ui.stderr().contains(['\x07', '\u{9b}', '\u{202e}']));
    decide(&mut ui, "1 of 1 waiting for you", "n");
    let result = home.wait_for_status(&run, "done")["result"].clone();
    assert_eq!(result.as_array().unwrap().iter().filter(|by| *by == "tester").count(), 1, "{result}");
}

#[test]
fn commands_go_to_the_server_that_is_on_the_screen() {
    let (home, there) = (TestHome::new(), home());
    let (server, token) = (there.serve(), there.token("ci", "admin"));
    let run = there.detach(&["nodes.wasm", "keep_tally"]);
    let mut command = home.command(&["--server", &server.address, "tui"]);
    command.env("PLANE_TOKEN", token);
    let mut ui = Running::on_whole_terminal(command);
    ui.wait_to_see("keep_tally");
    ui.type_in(&format!(":cancel {run}\r"));
    there.wait_for_status(&run, "cancelled");
}

#[test]
fn without_a_terminal_there_is_help() {
    let home = home();
    plane(&home, "").exits(2).says("Usage: plane");
    plane(&home, "tui").exits(2).says("needs a terminal");
}

#[test]
fn a_purge_in_a_tab_takes_only_its_run() {
    let home = home();
    for item in ["1", "2"] {
        home.run(&["nodes.wasm", "pass_on", "--item", item]);
    }
    let mut ui = open(&home);
    ui.type_in(":follow last\r");
    ui.wait_to_see("result: 2");
    ui.type_in(":purge --yes\r");
    ui.wait_to_see("purged 1 run");
    assert_eq!(home.json(&["show", "last"])["result"], 1);
}
