//! Pack files, signers and consent.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::{asks, attempt, input, install, installed, pack, project};
use crate::support::{Response, Running, TestHome, TestServer, blocks, guest, wait_until};

#[test]
fn the_same_plugins_give_the_same_bytes_and_inspecting_grants_nothing() {
    let home = TestHome::new();
    let manifest = format!("version = \"1.2.0\"\nentry = \"attempt\"\n{}", asks(&["read=data", "net=*", "exec=git"]));
    let first = fs::read(pack(&home, "tool", &manifest)).unwrap();
    let file = pack(&home, "tool", &manifest.replace('\n', "\r\n\r\n"));
    assert!(first == fs::read(&file).unwrap());

    let other = TestHome::new();
    let shown = other.json(&["inspect", &file]);
    assert_eq!(shown["signer"], home.json(&["key", "list"])[0]["key"]);
    assert_eq!((&shown["trusted"], &shown["nodes"][0]["name"]), (&json!(false), &json!("attempt")));
    assert_eq!((shown["nodes"].as_array().unwrap().len(), shown["dangers"].as_array().unwrap().len()), (1, 3));
    assert!(shown["nodes"][0]["input"]["properties"]["deeds"].is_object());
    assert!(shown["imports"].to_string().contains("wasi:filesystem"));
    let text = other.plane(&["inspect", &file]).ok().stdout;
    for words in ["any host", "send your files away", "run programs", "not a key that you trust"] {
        assert!(text.contains(words), "{text}");
    }
    other.write("data/a", "a");
    assert_eq!(attempt(&other, &file, json!([{ "read": "data/a" }]), &[]), json!(["refused"]));
    assert_eq!(attempt(&other, &file, json!([{ "read": "data/a" }]), &["--allow-read", "data"]), json!(["a"]));
    other.plane(&["run", &file, "inner"]).exits(2).says("no entry node `inner`");
    assert!(installed(&other).is_empty());
}

#[test]
fn a_mistake_in_the_manifest_is_named() {
    let home = TestHome::new();
    for (manifest, words) in [
        ("[[grants]]\nread = \"data\"".into(), "plane.toml:2: the request for `read=data`: it gives no reason"),
        ("[[grants]]\nraed = \"data\"".into(), "did you mean `read`?"),
        (asks(&["secret=KEY=cmd:true@example.com"]), "only the user says where"),
        (asks(&["net=example.com; at=10.0.0.0/8"]), "only the user can give a grant options"),
        (asks(&["read=data/../.."]), "cannot hold `..`"),
        ("entry = \"atempt\"".into(), "did you mean `attempt`?"),
        ("data = \"../other\"".into(), "not inside the project"),
        ("version = 1".into(), "plane.toml:2"),
    ] {
        project(&home, "tool", &manifest);
        home.plane(&["pack", "src/tool"]).exits(1).says(words);
    }
    assert!(!home.work.join("tool.pack").exists());
}

#[test]
fn a_bad_file_installs_nothing() {
    let home = TestHome::new();
    let file = pack(&home, "tool", "");
    let mut bytes = fs::read(&file).unwrap();
    let cut = home.write("cut.pack", &bytes[..bytes.len() - 1]);
    bytes[5000] ^= 1;
    for bad in [cut, home.write("altered.pack", bytes)] {
        home.plane(&["install", &bad, "--yes"]).exits(1).says("altered or cut short");
    }
    home.plane(&["install", &home.write("page.pack", "<html>"), "--yes"]).exits(1).says("neither a pack nor");
    home.plane(&["install", &file, "--yes", "--digest", "sha256:00"]).exits(1).says("its digest is sha256:");
    home.plane(&["key", "new", "other"]).ok();
    home.plane(&["install", &file, "--yes", "--signer", "other"]).exits(1).says("not the one that you gave");
    home.plane(&["install", &file]).exits(1).says("there is no terminal").says("--yes");
    assert!(installed(&home).is_empty());
}

#[test]
fn an_update_needs_consent_for_more_or_for_another_signer() {
    let home = TestHome::new();
    let version = |number: u32, requests: &[&str]| format!("version = \"{number}\"\n{}", asks(requests));
    install(&home, "tool", &version(1, &["read=data", "read=logs"]), &["--deny", "2"]);
    home.plane(&["install", &pack(&home, "tool", &version(2, &["read=data/new", "read=logs"]))]).ok().says("[denied]");

    let more = pack(&home, "tool", &version(3, &["read=data/new", "write=data"]));
    home.plane(&["install", &more]).exits(1).says("2. NEW: Read, change and delete `data`").says("no longer asks");
    assert_eq!(installed(&home)[0]["version"], "2");

    let stranger = TestHome::new();
    let theirs = pack(&stranger, "tool", &version(4, &[]));
    home.plane(&["install", &theirs]).exits(1).says("has another signer");
    home.plane(&["install", &theirs, "--yes"]).exits(1).says("signed by another key");
    home.plane(&["run", &theirs]).exits(1).says("takes the name of the installed pack");
    let key = stranger.json(&["key"])[0]["key"].as_str().unwrap().to_owned();
    home.plane(&["key", "trust", &key, "friend"]).ok();
    home.plane(&["install", &theirs]).exits(1).says("trusted as `friend`");
    home.plane(&["install", &theirs, "--yes"]).ok();
    assert_eq!(installed(&home)[0]["version"], "4");
    home.plane(&["key", "distrust", "friend"]).ok();
    assert_eq!(installed(&home)[0]["trusted"], false);
    assert_eq!(fs::read_to_string(home.path.join("packs/consent.jsonl")).unwrap().lines().count(), 3);
}

#[test]
fn at_a_terminal_a_person_narrows_denies_and_has_it_ask() {
    let home = TestHome::new();
    for path in ["data/open/a", "data/closed/a", "logs/a", "out/a"] {
        home.write(path, "a");
    }
    let file = pack(&home, "tool", &asks(&["read=data", "read=logs", "write=out"]));
    let mut asking = Running::on_terminal(home.command(&["install", &file]));
    asking.wait_for("Install it?");
    asking.type_in("narrow 1 /etc\nnarrow 1 data/open\ndeny 2\nask 3\nyes\n");
    asking.finish().ok().says("is not a part of `data`").says("[ask each time]");

    let reads = json!([{ "read": "data/open/a" }, { "read": "data/closed/a" }, { "read": "logs/a" }]);
    assert_eq!(attempt(&home, "tool", reads.clone(), &[]), json!(["a", "refused", "refused"]));
    let run = home.detach(&["tool", "--input", &input(json!([{ "write": "out/b" }]))]);
    let pending = home.wait_for_pending(1);
    assert!(!home.work.join("out/b").exists());
    home.plane(&["approve", pending[0]["id"].as_str().unwrap()]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], json!(["ok"]));

    assert_eq!(home.json(&["grants"])[0]["consents"][0]["by"], "tester");
    home.plane(&["grants", "tool", "--revoke", "1", "--allow", "read=logs"]).ok();
    assert_eq!(attempt(&home, "tool", reads, &[]), json!(["refused", "refused", "a"]));
}

#[test]
fn a_schedule_does_not_outlast_the_consent_that_it_uses() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("served")));
    install(&home, "tool", &asks(&[&format!("net={}", server.host())]), &[]);
    home.plane(&[
        "schedule",
        "add",
        "job",
        "* * * * * *",
        "tool",
        "--input",
        &input(json!([{ "get": server.url("/") }])),
    ])
    .ok();
    server.wait_for_requests(1);
    home.plane(&["grants", "tool", "--ask", "1"]).ok();
    wait_until("the schedule to stop", || home.json(&["schedule", "ls"]).to_string().contains("is no longer allowed"));
}

#[test]
fn runs_outlast_an_uninstall_and_a_pack_outlasts_a_purge() {
    let home = TestHome::new();
    home.write("src/tool/notes/a.txt", "bundled");
    install(&home, "tool", "data = \"notes\"", &[]);
    attempt(&home, "tool", json!([]), &[]);
    home.kill_runtime();
    home.plane(&["purge", "last", "--yes"]).ok();
    let run = home.detach(&["tool", "--input", &input(json!(["ask", { "read": "/pack/notes/a.txt" }]))]);
    let pending = home.wait_for_pending(1);
    home.plane(&["uninstall", "tool"]).ok();
    home.kill_runtime();
    home.plane(&["answer", pending[0]["id"].as_str().unwrap(), "yes"]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], json!(["yes", "bundled"]));
    home.plane(&["replay", &run]).ok();
    home.plane(&["uninstall", "tool"]).exits(1).says("no pack `tool` is installed");
}

#[test]
fn an_install_that_is_killed_leaves_a_version_that_works() {
    let home = TestHome::new();
    let motto = |number: u64| format!("version = \"{number}\"\n[config]\nmotto = \"{number}\"");
    install(&home, "tool", &motto(0), &[]);
    for number in 1..6 {
        let installing = home.spawn(&["install", &pack(&home, "tool", &motto(number))]);
        // The heading is the last thing before the shelf changes.
        installing.wait_for("Replaces");
        std::thread::sleep(std::time::Duration::from_micros(400 * (number - 1)));
        installing.signal(Signal::KILL);
        installing.finish();
        assert_eq!(attempt(&home, "tool", json!(["setting"]), &[])[0], installed(&home)[0]["version"]);
    }
}

#[test]
fn a_pack_or_a_lone_plugin_installs_from_a_url() {
    let home = TestHome::new();
    let (file, wasm) = (fs::read(pack(&home, "tool", "")).unwrap(), fs::read(guest("hello")).unwrap());
    let server = TestServer::start(move |request| match &*request.path {
        "/latest?token=private" => Response::new(302, "").header("location", "/files/1"),
        "/files/1" => Response::ok(file.clone()),
        "/any.wasm" => Response::ok(wasm.clone()),
        _ => Response::new(404, ""),
    });
    home.plane(&["install", &server.url("/latest?token=private"), "--yes"]).ok();
    assert_eq!(installed(&home)[0]["source"], server.url("/latest"));
    home.plane(&["install", &server.url("/gone"), "--yes"]).exits(1).says("404");
    home.plane(&["install", &server.url("/any.wasm"), "--yes"]).ok().says("it is not signed");
    assert_eq!(home.run(&["hello", "--name", "Ada"]), home.run(&[guest("hello"), "--name", "Ada"]));
}

#[test]
fn the_manifest_in_the_manual_packs() {
    let home = TestHome::new();
    let manifest = &blocks("packs.md", "toml")[0];
    home.write(
        "report/plane.toml",
        manifest.replace("../charts", guest("pack-guest")).replace("\"summarise\"", "\"attempt\""),
    );
    home.write("report/templates/page.html", "");
    home.plane(&["pack", "report", "-o", "report.pack"]).ok();
    home.plane(&["install", "report.pack", "--yes", "--ask", "net", "--narrow", "2=POST api.example.com/v1/reports"])
        .ok();
    assert_eq!(home.json(&["grants", "report"])[0]["consents"][1]["decision"], "ask");
}
