//! Granted files, through a program's own standard library.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::json;

use super::{TARGETS, assert_replays, command, command_for};
use crate::support::{Response, Running, TestHome, TestServer, guest, wait_until};

/// What each of the `files` program's operations gives.
#[track_caller]
fn perform_on(target: &str, home: &TestHome, flags: &[&str], operations: &[&str]) -> Vec<String> {
    let output = home.plane(&[&["run", &command_for("files", target)], flags, &["--"], operations].concat()).ok();
    output.stdout.lines().map(String::from).collect()
}

#[track_caller]
fn perform(home: &TestHome, flags: &[&str], operations: &[&str]) -> Vec<String> {
    perform_on(TARGETS[0], home, flags, operations)
}

#[track_caller]
fn assert_refused(home: &TestHome, flags: &[&str], operations: &[&str]) {
    let before = tree(&home.work);
    for target in TARGETS {
        for (operation, outcome) in operations.iter().zip(perform_on(target, home, flags, operations)) {
            assert_eq!(outcome, "PermissionDenied", "{target}: {operation}");
        }
        assert_ne!(home.json(&["show", "last"])["refusal_count"], 0);
        assert_eq!(tree(&home.work), before);
    }
}

/// Every name below `top`, with the contents of files.
pub fn tree(top: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(top).unwrap().map(Result::unwrap) {
        let kind = entry.file_type().unwrap();
        found.insert(entry.path(), kind.is_file().then(|| fs::read(entry.path()).unwrap()));
        if kind.is_dir() {
            found.extend(tree(&entry.path()));
        }
    }
    found
}

fn text(home: &TestHome, path: &str) -> String {
    fs::read_to_string(home.work.join(path)).unwrap()
}

#[test]
fn files_work_as_usual_and_a_replay_needs_and_touches_none() {
    for target in TARGETS {
        let home = TestHome::new();
        let whole = format!("read {}", home.write("data/a", "one"));
        fs::create_dir(home.work.join("out")).unwrap();
        let steps = [
            ("read data/a", "one"),
            (&whole, "one"),
            ("read data/none", "NotFound"),
            ("mkdir out/deep/er", "ok"),
            ("copy data/a out/deep/b", "ok"),
            ("append out/deep/b -two", "ok"),
            ("rename out/deep/b out/c", "ok"),
            ("link out/c out/d", "ok"),
            ("size out/d", "7"),
            ("remove-all out/deep", "ok"),
            ("fill out/big 100 10000", "ok"),
            ("copy out/big /tmp/big", "ok"),
            ("size /tmp/big", "1000000"),
            ("list out", "big c d"),
        ];
        let flags = ["--allow-read", "data", "--allow-write", "out"];
        assert_eq!(perform_on(target, &home, &flags, &steps.map(|step| step.0)), steps.map(|step| step.1));
        assert_eq!(text(&home, "out/c"), "one-two");

        for directory in ["data", "out"] {
            fs::remove_dir_all(home.work.join(directory)).unwrap();
        }
        assert_replays(&home, "last");
        assert_eq!(tree(&home.work), BTreeMap::new());
    }
}

#[test]
fn a_refusal_names_the_flag_that_allows_it() {
    let home = TestHome::new();
    home.write("data/a", "one");
    let run = |flags: &[&str]| home.plane(&[&["run", &command("files")], flags, &["--", "write data/a two"]].concat());
    assert_eq!(run(&[]).says("--allow-write data").stdout, "NotFound\n");
    assert_eq!(run(&["--allow-read", "data"]).says("--allow-write data").stdout, "PermissionDenied\n");
    assert_eq!(text(&home, "data/a"), "one");
    run(&["--allow-write", "data"]).ok();
    assert_eq!(text(&home, "data/a"), "two");
}

#[test]
fn nothing_in_a_read_only_grant_changes() {
    let home = TestHome::new();
    home.write("data/a", "one");
    home.write("out/own", "own");
    symlink("../data", home.work.join("out/way")).unwrap();
    let operations = [
        "write data/a two",
        "write data/new two",
        "append data/a two",
        "truncate data/a",
        "truncate out/way/a",
        "remove data/a",
        "mkdir data/new",
        "link data/a out/linked",
        "link out/own data/linked",
        "rename data/a data/b",
        "rename data/a out/moved",
        "rename out/own data/a",
        "rename data out/data",
    ];
    assert_refused(&home, &["--allow-read", "data", "--allow-write", "out"], &operations);
}

#[test]
fn no_path_leads_out_of_a_grant() {
    let home = TestHome::new();
    let key = home.write("secret/key", "key");
    home.write("out/own", "own");
    home.write("out-too/key", "key");
    symlink("../secret", home.work.join("out/relative")).unwrap();
    symlink(&key, home.work.join("out/absolute")).unwrap();
    let paths = ["secret/key", "out/../secret/key", "out-too/key", "out/relative/key", "out/absolute", &key];
    let operations = paths.map(|path| ["read", "size", "truncate"].map(|verb| format!("{verb} {path}")));
    let mut operations: Vec<&str> = operations.iter().flatten().map(String::as_str).collect();
    operations.extend(["list .", "list out/..", "list out/relative", "rename out/own out/relative/key"]);
    assert_refused(&home, &["--allow-write", "out"], &operations);
}

#[test]
fn a_child_has_the_grants_that_it_was_passed_and_a_tmp_of_its_own() {
    let home = TestHome::new();
    home.write("data/kept/a", "kept");
    home.write("data/b", "dropped");
    let input = json!({"keep": "read=data/kept", "paths": ["data/kept/a", "data/b", "data/kept/../b", "/tmp/note"]});
    let read = home.run(&[guest("guests"), "read_narrowed", "--allow-read", "data", "--input", &input.to_string()]);
    assert_eq!(read, json!(["kept", null, null, null]));
}

#[test]
fn a_home_inside_a_grant_is_out_of_reach() {
    let home = TestHome::named("work/deep/home");
    home.configure("# untouched\n");
    home.write("own", "own");
    symlink("deep/home", home.work.join("way")).unwrap();
    let whole = format!("read {}/config.toml", home.path.display());
    let operations = [
        "read deep/home/config.toml",
        &whole,
        "read way/config.toml",
        "sum deep/home/plane.db",
        "list deep/home",
        "list deep/home/cache",
        "truncate deep/home/plane.db",
        "write deep/home/config.toml changed",
        "write deep/home/new changed",
        "remove deep/home/config.toml",
        "link deep/home/plane.db stolen",
        "rename own deep/home/config.toml",
        "rename deep/home moved",
        "rename deep moved",
    ];
    let flags = ["--allow-write", "."];
    assert_eq!(perform(&home, &flags, &operations), operations.map(|_| "PermissionDenied"));
    assert_eq!(perform(&home, &flags, &["read own", "list deep", "list ."]), ["own", "", "deep own way"]);
    assert_eq!(text(&home, "deep/home/config.toml"), "# untouched\n");
    assert_replays(&home, "last");
}

#[test]
fn siblings_that_append_lose_nothing_even_across_crashes() {
    const SIBLINGS: u32 = 16;
    const LINES: u32 = 40;
    let home = TestHome::new();
    home.write("out/log", "");
    let input = json!({"path": "out/log", "siblings": SIBLINGS, "lines": LINES}).to_string();
    let run = home.detach(&[guest("guests"), "append_together", "--allow-write", "out", "--input", &input]);
    for lines in [50, 200, 350] {
        wait_until("more lines", || text(&home, "out/log").lines().count() >= lines);
        home.kill_runtime();
        home.plane(&["runtime", "start"]).ok();
    }
    assert_eq!(home.wait_for_status(&run, "done")["result"], SIBLINGS * LINES);

    let log = text(&home, "out/log");
    assert_eq!(log.lines().count() as u32, SIBLINGS * LINES);
    for sibling in 0..SIBLINGS {
        let own = log.lines().filter_map(|line| line.strip_prefix(&format!("{sibling} "))?.parse::<u32>().ok());
        assert_eq!(Vec::from_iter(own), Vec::from_iter(0..LINES));
    }
    assert_replays(&home, &run);
}

#[test]
fn a_rewrite_that_crashes_is_finished_from_the_recorded_bytes() {
    const PARTS: usize = 3;
    let home = TestHome::new();
    let original: String = (0..100_000).map(|line| format!("line {line}\n")).collect();
    home.write("data/text", &original);
    // The first request before each part stalls, and the one after the crash is answered.
    let seen = AtomicUsize::new(0);
    let server = TestServer::start(move |_| match seen.fetch_add(1, SeqCst) % 2 {
        0 => Response::Stall,
        _ => Response::ok(""),
    });
    let input = json!({"path": "data/text", "parts": PARTS, "url": server.url("")}).to_string();
    let grants = ["--allow-write", "data", "--allow-net", &server.host()];
    let run = home.detach(&[&[guest("guests"), "capitalise_file", "--input", &input], &grants[..]].concat());
    for part in 0..PARTS {
        server.wait_for_requests(2 * part + 1);
        assert!(home.kill_runtime());
        assert_eq!(text(&home, "data/text").len(), part * original.len().div_ceil(PARTS));
        home.plane(&["runtime", "start"]).ok();
    }
    assert_eq!(home.wait_for_status(&run, "done")["result"], original.len());
    assert!(text(&home, "data/text") == original.to_uppercase());
}

#[test]
fn a_file_that_was_opened_before_a_crash_outlives_its_name() {
    let home = TestHome::new();
    home.write("data/job", "text");
    let run = home.detach(&[&command("files"), "--allow-write", "data", "--", "use-removed data/job data/gate"]);
    wait_until("the file to be open", || home.plane(&["events", &run]).ok().stdout.contains("data/gate"));
    assert!(home.kill_runtime());
    home.write("data/gate", "");
    home.wait_for_status(&run, "done");
    assert!(home.plane(&["logs", &run]).ok().stdout.contains("text-more"));
}

#[test]
fn a_digests_only_read_keeps_no_data_and_notices_a_change() {
    let home = TestHome::new();
    fs::create_dir(home.work.join("data")).unwrap();
    let maker = TestHome::new();
    let granted = format!("{}::/data", home.work.join("data").display());
    let made = perform(&maker, &["--allow-write", &granted], &["fill /data/big 64 65536", "sum /data/big"]);
    let stored = |home: &TestHome| {
        let files = fs::read_dir(&home.path).unwrap().map(Result::unwrap);
        let store = files.filter(|file| file.file_name().to_string_lossy().starts_with("plane.db"));
        store.map(|file| file.metadata().unwrap().len()).sum::<u64>()
    };
    assert_eq!(perform(&home, &["--allow-read-digests", "data"], &["sum data/big"]), made[1..]);
    assert!(stored(&home) < 2 << 20 && stored(&maker) > 4 << 20, "{} and {}", stored(&home), stored(&maker));
    assert_replays(&home, "last");

    home.write("data/big", "changed");
    let replay = home.plane(&["replay", "last"]).exits(1);
    assert!((replay.stdout + &replay.stderr).contains("the data has changed"));
}

#[test]
fn a_write_waits_for_approval_of_its_exact_bytes() {
    let home = TestHome::new();
    home.write("out/report", "old");
    let start = |operation| home.detach(&[&command("files"), "--ask-write", "out", "--", "read out/report", operation]);
    let asked = || home.wait_for_pending(1).remove(0);

    let run = start("write out/report new");
    let item = asked();
    assert_eq!(item["kind"], "approval");
    assert_eq!(item["summary"], r#"write out/report anew with 3 bytes: "new""#);
    home.kill_runtime();
    assert_eq!((asked()["id"].clone(), text(&home, "out/report")), (item["id"].clone(), "old".into()));
    home.plane(&["approve", item["id"].as_str().unwrap()]).ok();
    home.wait_for_status(&run, "done");
    assert_eq!(text(&home, "out/report"), "new");
    assert_replays(&home, &run);

    for (operation, status) in [("write out/report worse", "failed"), ("remove out/report", "done")] {
        let run = start(operation);
        home.plane(&["reject", asked()["id"].as_str().unwrap()]).ok();
        home.wait_for_status(&run, status);
        assert_eq!(text(&home, "out/report"), "new");
    }
}

#[test]
fn a_read_can_wait_for_approval_too() {
    let home = TestHome::new();
    home.write("data/a", "private");
    for (decision, printed) in [("reject", "PermissionDenied\n"), ("approve", "private\n")] {
        let running = home.spawn(&["run", &command("files"), "--ask-read", "data", "--", "read data/a"]);
        home.plane(&[decision, home.wait_for_pending(1)[0]["id"].as_str().unwrap()]).ok();
        assert_eq!(running.finish().ok().stdout, printed);
    }
}

#[test]
fn small_writes_and_reads_make_few_calls() {
    let home = TestHome::new();
    for target in TARGETS {
        perform_on(target, &home, &["--allow-write", "."], &["fill log 50000 10", "sum log"]);
        assert_eq!(fs::metadata(home.work.join("log")).unwrap().len(), 500_000);
        let events = home.json(&["show", "last"])["event_count"].as_u64().unwrap();
        assert!(events < 50, "{target}: {events} events");
    }
}

#[test]
fn new_files_follow_the_umask_of_the_caller_and_not_of_the_runtime() {
    let home = TestHome::new();
    for umask in [0o027, 0o077, 0o002] {
        let (directory, file) = (format!("{umask:o}"), format!("{umask:o}/file"));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("umask {umask:o}; exec \"$@\""), "sh"]).arg(&home.program);
        shell.args(["run", &command("files"), "--allow-write", ".", "--"]);
        shell.args([format!("mkdir {directory}"), format!("write {file} text")]);
        Running::start(shell.env("PLANE_HOME", &home.path).current_dir(&home.work)).finish().ok();
        let mode = |path: &str| fs::metadata(home.work.join(path)).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&directory), mode(&file)), (0o777 & !umask, 0o666 & !umask));
    }
}
