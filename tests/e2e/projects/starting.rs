//! `plane init`, and `plane run --watch`.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{TestHome, guest, wait_until};

#[test]
fn init_replaces_no_file_and_refresh_only_the_sdk() {
    let home = TestHome::new();
    let ignores = home.write("2 My Café/.gitignore", "mine\n");
    assert_eq!(home.json(&["init", "2 My Café", "--lang", "Rust"])["name"], "plugin-2-My-Caf");
    assert_eq!(fs::read_to_string(ignores).unwrap(), "mine\n");

    let edited = home.write("2 My Café/src/lib.rs", "// mine");
    let (sdk, stale) = (home.write("2 My Café/plane-sdk/src/lib.rs", ""), home.write("2 My Café/plane-sdk/old.rs", ""));
    for language in ["rust", "go"] {
        home.plane(&["init", "2 My Café", "--lang", language]).exits(1).says("already exists").says("--refresh");
    }
    home.plane(&["init", "2 My Café", "--refresh"]).ok();
    assert!(fs::read_to_string(sdk).unwrap().contains("pub mod http") && !fs::exists(stale).unwrap());
    assert_eq!(fs::read_to_string(edited).unwrap(), "// mine");

    home.plane(&["init", "new", "--lang", "pyton"]).exits(1).says("did you mean `python`?");
    assert!(!home.work.join("new").exists());
    home.write("theirs/go.mod", "module theirs");
    home.plane(&["init", "theirs", "--lang", "c"]).exits(1).says("already holds a project");
    home.plane(&["build", "."]).exits(1).says("plane init");
}

#[test]
fn a_missing_compiler_gets_the_way_to_install_it() {
    let home = TestHome::new();
    for (language, advice) in [("rust", "https://rustup.rs"), ("go", "https://go.dev/dl")] {
        home.plane(&["init", language, "--lang", language]).ok();
        super::finish(home.command(&["build", language]).env("PATH", "")).exits(1).says(advice);
    }
}

#[test]
fn a_watch_outlives_a_broken_build_and_cancels_the_run_before() {
    let home = TestHome::new();
    let save = |bytes: &[u8]| fs::rename(home.write("draft", bytes), home.work.join("plugin.wasm")).unwrap();
    let plugin = fs::read(guest("conformance")).unwrap();
    save(&plugin);
    let watch = home.spawn(&["run", "plugin.wasm", "interview", "--watch"]);
    let first = home.wait_for_pending(1)[0]["run"].as_str().unwrap().to_owned();

    save(b"half a file");
    watch.wait_for("Waiting for a change");
    assert_eq!(home.json(&["show", &first])["status"], "cancelled");
    save(&plugin);
    let question = home.wait_for_pending(1)[0]["id"].as_str().unwrap().to_owned();
    home.plane(&["reject", &question]).ok();
    wait_until("the second run's end", || watch.stderr().matches("Waiting for a change").count() == 2);
    assert_eq!(home.json(&["ls"]).as_array().map(Vec::len), Some(2));
    assert_eq!(home.json(&["pending"]), json!([]));
    watch.signal(Signal::INT);
    watch.finish().exits(130);
}

#[test]
fn a_watch_ends_on_sigterm_during_a_run() {
    let home = TestHome::new();
    let watch = home.spawn(&["run", guest("guests"), "interview", "--watch", "--foreground"]);
    watch.wait_for("What is your name?");
    watch.signal(Signal::TERM);
    watch.finish().exits(143);
}
