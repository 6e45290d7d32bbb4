//! What a person has refused stays refused, and a pack's name stays its own.

use std::fs;

use serde_json::json;

use super::{asks, attempt, input, install, pack, project};
use crate::support::{Response, Running, TestHome, TestServer, guest};

const OVERLAPPING: [&str; 2] = ["net=shop.example", "net=POST shop.example/pay"];

#[test]
fn an_update_that_drops_an_ask_needs_consent() {
    for requests in [OVERLAPPING, ["write=data", "write=data/ledger"]] {
        let home = TestHome::new();
        install(&home, "pay", &asks(&requests), &["--ask", "2"]);
        home.plane(&["install", &pack(&home, "pay", &asks(&requests))]).ok();
        home.plane(&["install", &pack(&home, "pay", &asks(&requests[..1]))]).exits(1).says("no longer be asked");
    }
}

#[test]
fn a_denial_that_would_stop_nothing_is_refused() {
    let home = TestHome::new();
    let file = pack(&home, "pay", &asks(&OVERLAPPING));
    home.plane(&["install", &file, "--yes", "--deny", "2"]).exits(2).says("deny or narrow 1 too");
    home.plane(&["install", &file, "--yes"]).ok();
    home.plane(&["grants", "pay", "--revoke", "2"]).exits(2).says("while request 1 allows it");
    home.plane(&["grants", "pay", "--revoke", "2", "--narrow", "1=GET shop.example"]).ok();
}

#[test]
fn a_narrowing_that_would_stop_nothing_is_refused() {
    let home = TestHome::new();
    install(&home, "pay", &asks(&["write=data", "write=data/ledger"]), &[]);
    let narrow = ["grants", "pay", "--narrow", "2=data/ledger/june"];
    home.plane(&narrow).exits(2).says("while request 1 allows all of it");
    home.plane(&[&narrow[..], &["--narrow", "1=data/notes"]].concat()).ok();
}

#[test]
fn an_old_run_does_not_revive_withdrawn_consent() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let requests = [format!("net={}", server.host()), format!("net=POST {}/pay", server.host())];
    install(&home, "pay", &asks(&[&requests[0], &requests[1]]), &[]);
    let run = home.detach(&["pay", "--input", &input(json!(["ask", { "post": server.url("/pay") }]))]);
    home.wait_for_pending(1);
    home.plane(&["grants", "pay", "--revoke", "all"]).ok();
    home.plane(&["upgrade", &run, "--with", "pay"]).exits(1).says("no longer allowed");
    home.plane(&["cancel", &run, "--force"]).ok();
    for command in ["retry", "fork"] {
        home.plane(&[command, &run, "--detach"]).exits(1).says("no longer allowed");
    }
    home.plane(&["grants", "pay", "--allow", "1", "--ask", "2"]).ok();
    home.plane(&["retry", &run, "--detach"]).exits(1).says("no longer allowed");
    assert!(server.requests().is_empty());
    home.plane(&["grants", "pay", "--allow", "all"]).ok();
    home.plane(&["retry", &run, "--detach"]).ok();
}

#[test]
fn a_namesake_of_an_installed_pack_gets_nothing_of_it() {
    let home = TestHome::new();
    home.plane(&["install", guest("pack-guest"), "--yes"]).ok();
    let lone = super::installed(&home)[0]["name"].as_str().unwrap().to_owned();
    install(&home, "bank", "grants = []", &[]);
    let private = format!("[plugins.bank.config]\nmotto = \"private\"\n[plugins.{lone}.config]\nmotto = \"private\"\n");
    home.configure(&private);
    for (pack, namesake) in [("bank", "src/bank"), (&*lone, guest("pack-guest"))] {
        let run = home.detach(&[pack, "attempt", "--input", &input(json!([{ "receive": 600_000 }]))]);
        assert_eq!(attempt(&home, pack, json!(["setting"]), &[]), json!(["private"]));
        assert_eq!(attempt(&home, namesake, json!(["setting", { "notify": run }]), &[]), json!(["own", "refused"]));
    }
    home.configure(&format!("[plugins.bank]\npath = {:?}\n{private}", home.work.join("src/bank")));
    assert_eq!(attempt(&home, "src/bank", json!(["setting"]), &[]), json!(["private"]));
}

#[test]
fn dangerous_places_are_called_out() {
    let home = TestHome::new();
    for (request, words) in [
        ("write=/home/ada", "all your files"),
        ("read=/home", "all your files"),
        ("read=~/.ssh", "hidden files"),
        ("write=/home/ada/.profile", "hidden files"),
        ("net=127.0.0.2", "on this machine"),
        ("net=0.0.0.0", "on this machine"),
        ("net=x.localhost", "on this machine"),
        ("net=192.168.1.1", "private network"),
    ] {
        project(&home, "tool", &asks(&[request]));
        let shown = Running::start(home.command(&["inspect", "src/tool", "--json"]).env("HOME", "/home/ada")).finish();
        assert!(shown.ok().json()["dangers"].to_string().contains(words), "{request}");
    }
}

#[test]
fn a_pack_replaces_only_a_pack() {
    let home = TestHome::new();
    pack(&home, "tool", "");
    let manifest = fs::read(home.work.join("src/tool/plane.toml")).unwrap();
    home.plane(&["pack", "src/tool", "-o", "src/tool/plane.toml"]).exits(1).says("is not a pack");
    home.plane(&["pack", "src/tool", "-o", "../home/new.pack"]).exits(1).says("inside plane's home");
    home.plane(&["pack", "src/tool"]).ok();
    assert_eq!(fs::read(home.work.join("src/tool/plane.toml")).unwrap(), manifest);
}
