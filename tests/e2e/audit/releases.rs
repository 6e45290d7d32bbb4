//! A store and an export that an earlier build recorded, which every later one must read.
//!
//! `PLANE_RECORD_FIXTURES=1` records them anew. After a release, that would defeat their purpose.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{CUSTOMER, approve_next, list, notes, text};
use crate::support::{Response, TestHome, TestServer, guest, repository};

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(name)
}

/// The guest, without the paths of this machine that its panic messages hold.
fn anonymous_guest(home: &TestHome) -> String {
    let mut wasm = fs::read(guest("shop")).unwrap();
    let marker = b"/registry/src/";
    while let Some(at) = wasm.windows(marker.len()).position(|window| window == marker) {
        let cargo_home = std::env::var("CARGO_HOME").unwrap_or_else(|_| std::env::var("HOME").unwrap() + "/.cargo");
        let start = if wasm[..at].ends_with(cargo_home.as_bytes()) { at - cargo_home.len() } else { at };
        let end = at + marker.len() + wasm[at + marker.len()..].iter().position(|&byte| byte == b'/').unwrap();
        wasm[start..end].fill(b'_');
    }
    home.write("shop.wasm", wasm)
}

fn record() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let shop = anonymous_guest(&home);
    home.write("data/notes.txt", notes());
    let order = [&*shop, "order", "--customer", CUSTOMER, "--allow-read", "data"];
    let (url, host) = (server.url("/pay"), server.host());
    let result = home.run(&[&order[..], &["--url", &url, "--allow-net", &host]].concat());
    let done = home.json(&["show", "last"])["id"].clone();
    home.plane(&["run", &shop, "find_discount", "--customer", "Ann"]).exits(1);
    home.plane(&["store", "erase", "last", "--event", "3"]).ok();
    home.run(&[&shop, "pass", "--item", "1"]);
    home.plane(&["purge", "last"]).ok();
    let waiting = home.detach(&[&order[..], &["--confirm"]].concat());
    home.wait_for_status(&waiting, "waiting");
    fs::create_dir_all(fixture("")).unwrap();
    home.plane(&["export", &text(&done), "-o", fixture("order.plane").to_str().unwrap()]).ok();
    let signed = home.json(&["store", "head"]);
    home.plane(&["store", "backup", "backup"]).ok();
    fs::copy(home.work.join("backup/backup.db"), fixture("store.db")).unwrap();
    let facts =
        json!({ "done": done, "result": result, "waiting": waiting, "head": signed["head"], "key": signed["key"] });
    fs::write(fixture("expected.json"), format!("{facts:#}\n")).unwrap();
}

#[test]
fn records_of_an_earlier_build_open_replay_and_resume() {
    if std::env::var_os("PLANE_RECORD_FIXTURES").is_some() {
        record();
    }
    let expected: Value = serde_json::from_slice(&fs::read(fixture("expected.json")).unwrap()).unwrap();
    let [done, waiting, head, key] = ["done", "waiting", "head", "key"].map(|name| text(&expected[name]));
    let (home, export) = (TestHome::new(), fixture("order.plane").to_str().unwrap().to_owned());
    fs::copy(fixture("store.db"), home.path.join("plane.db")).unwrap();
    let statuses = Vec::from_iter(list(&home.json(&["ls"])).iter().map(|run| text(&run["status"])));
    assert_eq!(statuses, ["waiting", "failed", "done", "done"]);
    let verified = home.json(&["verify", "--key", &key, "--head", &head]);
    assert_eq!((&verified["erased"], &verified["purged"]), (&json!(1), &json!(1)));
    home.plane(&["verify", &export, "--key", &key]).ok();
    for run in [&done, &export] {
        assert_eq!(home.json(&["show", run])["result"], expected["result"]);
        assert_eq!(home.plane(&["replay", run]).ok().json(), expected["result"]);
        assert!(home.plane(&["why", run]).ok().stdout.contains("because #2 find_discount failed"));
    }

    approve_next(&home);
    let result = &home.wait_for_status(&waiting, "done")["result"];
    assert_eq!((&result["notes"], &result["approver"]), (&expected["result"]["notes"], &json!("tester")));
    home.plane(&["replay", &waiting]).ok();
    home.plane(&["verify", "--key", &key, "--key", &text(&home.json(&["store", "head"])["key"])]).ok();
}
