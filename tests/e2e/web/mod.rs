//! The web page, in Chromium. `tests/counterparts/page` has the scenarios.

mod sessions;

use std::process::Command;

use serde_json::json;

use crate::support::{Running, TestHome, blocks, guest, repository};

fn in_chromium(scenario: &str) {
    let (home, script) = (TestHome::new(), repository().join("tests/counterparts/page/main.js"));
    let mut node = Command::new("node");
    node.arg(script).arg(scenario).arg(&home.program).arg(guest("guests")).arg(&home.path);
    for (proxy, _) in home.command(&[]).get_envs().filter(|(_, value)| value.is_none()) {
        node.env_remove(proxy);
    }
    Running::start(&mut node).finish().ok();
}

#[test]
fn a_run_is_started_watched_decided_retried_forked_and_compared() {
    in_chromium("payroll");
}

#[test]
fn a_long_request_is_decided_only_whole_and_a_proposal_gets_a_stand_in() {
    in_chromium("deciding");
}

#[test]
fn tokens_stream_and_then_have_a_cost() {
    in_chromium("streaming");
}

#[test]
fn a_pasted_token_gives_its_roles_until_it_is_revoked() {
    in_chromium("roles");
}

#[test]
fn hostile_text_stays_text() {
    in_chromium("hostile");
}

#[test]
fn plane_and_a2ui_agree_on_messages() {
    in_chromium("agreement");
}

#[test]
fn a_nodes_surfaces_are_drawn_and_their_buttons_send_commands() {
    in_chromium("drawing");
}

#[test]
fn a_bad_ui_message_fails_its_node_and_names_the_place() {
    let (home, text) = (TestHome::new(), blocks("web.md", "json").remove(0));
    let send = |message: &str| {
        let input = format!(r#"{{"messages": [{message}]}}"#);
        home.plane(&["run", guest("guests"), "web_send", "--input", &input])
    };
    send(&text).ok();
    let (recorded, sent) = (home.json(&["logs", "last"]), text.parse::<serde_json::Value>().unwrap());
    assert_eq!(recorded["text"].as_str().unwrap().parse::<serde_json::Value>().unwrap(), sent);
    let wrong = send(&text.replace("\"Button\"", "\"Buton\"")).exits(1);
    wrong.says("`createSurface.components[2].component` cannot be \"Buton\"").says("did you mean `Button`?");
    send(&json!({ "card": 1 }).to_string()).exits(1).says("it is not A2UI");
}

#[test]
fn a_key_that_looks_like_an_id_is_found() {
    let home = TestHome::new();
    let (served, token) = (home.serve(), home.token("v", "view"));
    home.run(&[guest("guests"), "--key", "9f86d081884c7d65", "count_one", "--value", "1"]);
    assert!(served.get(&token, "/?q=9f86d081884c7d65").text().contains("count_one"));
}
