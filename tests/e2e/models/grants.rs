//! The terms of a model's grant hold however the model is reached.

use super::{run, say, says, section};
use crate::support::{Response, TestHome, TestServer, chat, guest};

#[test]
fn a_model_that_is_asked_about_is_asked_about_by_any_name() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| says("yes")));
    let (twin, other) = (chat::alias("twin", &server), section("other", &server.url(""), "").replace("stub", "small"));
    home.configure(&format!("{}{twin}{other}", chat::alias("default", &server)));
    let ask = |model: &str, allowed: &str| {
        let flags = ["--model", model, "--allow-model", allowed, "--ask-model", "default", "--no-wait"];
        run(&home, "model_say", &[&["--text", "hi"], &flags[..]].concat())
    };
    ask("twin", "*").exits(3);
    assert!(server.requests().is_empty());
    ask("other", "*").ok();
    ask("twin", "twin").ok();
    home.plane(&["fork", "last", "--model", "default", "--no-wait"]).exits(3);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_dated_name_does_not_get_round_the_question() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| says("yes")));
    let anywhere = format!("*; at={}", server.url("/v1"));
    let ask = |model: &str| {
        let flags = ["--model", model, "--allow-model", &anywhere, "--ask-model", "gpt-5.5", "--no-wait"];
        run(&home, "model_say", &[&["--text", "hi"], &flags[..]].concat())
    };
    ask("gpt-5.5-2026-04-23").exits(3);
    ask("openrouter/openai/gpt-5.5").exits(3);
    assert!(server.requests().is_empty());
    ask("gpt-5.4-mini").ok();
}

#[test]
fn a_models_place_outlasts_a_later_grant_and_holds_in_a_fork() {
    let (usual, private) = (TestServer::start(|_| says("usual")), TestServer::start(|_| says("private")));
    let home = TestHome::new();
    home.configure(&format!("{}{}", chat::alias("default", &usual), chat::alias("own", &usual)));
    let placed = format!("own; at={}", private.url("/v1"));
    let flags = ["--text", "hi", "--allow-model", &placed, "--allow-model", "*"];
    assert_eq!(run(&home, "model_say", &[&flags[..], &["--model", "own"]].concat()).ok().json(), "private");
    assert_eq!(run(&home, "model_say", &flags).ok().json(), "usual");
    home.plane(&["fork", "last", "--model", "own"]).ok();
    assert_eq!((usual.requests().len(), private.requests().len()), (1, 2));
}

#[test]
fn no_retry_or_fork_is_given_the_file_of_a_key() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::new(400, "no")));
    let key = home.write("keys/model", "sk-test-5f2c9e0b7a41d3c8");
    home.configure(&section("default", &server.url(""), &format!("key = 'file:{key}'")));
    say(&home, "hi").exits(1);
    for command in ["retry", "fork"] {
        home.plane(&[command, "last", "--allow-read", "keys"]).says("would let the plugin reach");
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_standing_ask_holds_for_a_pack() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| says("yes")));
    let manifest =
        format!("[plugins]\nasker = {:?}\n[[grants]]\nmodel = 'default'\nreason = 'To ask'\n", guest("guests"));
    home.write("asker/plane.toml", manifest);
    home.plane(&["install", "./asker", "--yes"]).ok();
    home.configure(&format!("{}[grants]\nask-model = ['*']\n", chat::alias("default", &server)));
    home.plane(&["run", "asker", "model_say", "--text", "hi", "--no-wait"]).exits(3);
    assert!(server.requests().is_empty());
}
