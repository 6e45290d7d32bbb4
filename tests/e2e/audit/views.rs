use std::{fs, process::Command};

use serde_json::json;

use super::{CUSTOMER, approve_next, child_of, list, order, order_args, store, text, words};
use crate::support::{Response, Running, TestHome, TestServer, blocks, guest, repository, wait_until};

#[test]
fn why_says_that_the_join_exists_because_of_the_failure() {
    let (home, data) = (TestHome::new(), repository().join("examples/revenue/data"));
    home.run(&[guest("revenue"), "--data", data.to_str().unwrap(), "--allow-read", data.to_str().unwrap()]);
    let why = home.plane(&["why", "last"]).ok().stdout;
    assert!(why.contains("#4 repair_sql, #5 run_sql, #6 check_result exist because #3 run_sql failed."), "{why}");
    assert!(why.contains("error  evaluate: identifier not found: region"), "{why}");
    assert!(why.contains(r#""join":{"table":"customers""#) && why.contains("orders.csv"), "{why}");
    assert!(why.lines().count() < 40, "{why}");
    let graph = home.plane(&["graph", "last"]).ok().stdout;
    assert!(graph.contains("n3 --> n4") && graph.contains("run_sql<br>failed"), "{graph}");
}

#[test]
fn why_tells_who_approved_an_effect_and_under_which_grant() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let asked = ["--url", &server.url("/pay"), "--ask-net", &server.host()];
    let run = home.detach(&words(&order_args(&home, CUSTOMER, None), &asked));
    let item = &home.wait_for_pending(1)[0];
    assert_eq!((&item["run"], &item["kind"]), (&json!(run), &json!("approval")));
    let pending = home.plane(&["pending"]).ok().stdout;
    assert!(pending.contains(&format!("  | \"{CUSTOMER}\"")) && pending.contains("  | POST http"), "{pending}");
    approve_next(&home);
    let shown = home.wait_for_status(&run, "done");

    let events = home.plane(&["events", &run, "--json"]).ok().json_lines();
    let decided = events.iter().find(|event| event["kind"] == "decided").unwrap();
    assert_eq!(decided["actor"], "person:tester");
    let why = home.plane(&["why", &run, "--event", &decided["seq"].to_string()]).ok().stdout;
    let digest = &text(&shown["digest"])[..12];
    for part in ["#3 charge", "this   POST", "status 200", "approved by tester", &server.host(), "; ask", digest] {
        assert!(why.contains(part), "no `{part}` in {why}");
    }
    assert!(why.contains("#3 charge exists because #2 find_discount failed."), "{why}");
    assert_eq!(home.json(&["why", &run, "notes"])["subject"]["node"]["name"], "read_notes");
    home.plane(&["why", &run, "chrage"]).exits(1).says("did you mean `charge`?");
    assert!(home.plane(&["logs", &run, "--node", "charge"]).ok().stdout.contains("#3 charge: charging zoe"));
}

#[test]
fn ls_finds_runs_by_what_they_are_and_what_they_touched() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let paid = order(&home, "Ann", Some(&server));
    let waiting = home.detach(&[guest("shop"), "order", "--customer", "Bo", "--confirm", "--label", "team=ops"]);
    home.wait_for_status(&waiting, "waiting");
    let hello = home.detach(&[guest("hello")]);
    let digest = text(&home.wait_for_status(&hello, "done")["digest"]);
    let found =
        |args: &[&str]| Vec::from_iter(list(&home.json(&[&["ls"], args].concat())).iter().map(|run| text(&run["id"])));

    assert_eq!(found(&[]), [&*hello, &waiting, &child_of(&home, &paid), &paid]);
    assert_eq!(found(&["--status", "Waiting,failed"]), [&*waiting]);
    assert_eq!(found(&["--label", "team=ops"]), [&*waiting]);
    assert_eq!(found(&["--plugin", "hello", "--since", "1h"]), [&*hello]);
    assert_eq!((found(&["--until", "2001-01-01"]).len(), found(&["--since", "2001-01-01 09:30"]).len()), (0, 4));
    assert_eq!(found(&["-n", "1"]), [&*hello]);
    for host in ["127.0.0.1", &server.host(), &server.url("/any")] {
        assert_eq!(found(&["--host", host]), [&*paid]);
    }
    assert!(found(&["--host", "127.0.0"]).is_empty());
    assert_eq!(found(&["--file", "./data/NOTES", "--error", "discount for ann"]), [&*paid]);
    assert_eq!(found(&["--digest", &digest[..10]]), [&*hello]);
    assert!(found(&["--approver", "tester"]).is_empty());
    approve_next(&home);
    assert_eq!((found(&["--approver", "tester"]), found(&["--approver", "test"]).len()), (vec![waiting], 0));
    home.plane(&["ls", "--status", "faild"]).exits(2).says("did you mean `failed`?");
    home.plane(&["ls", "--since", "yesterweek"]).exits(2).says("is not a time");
    home.plane(&["show", "zzzz"]).exits(1).says("there is no run `zzzz`");
}

#[test]
fn a_guests_text_stays_text_in_every_view() {
    const TEXT: &str = "\x1b[2J\u{9b}\u{202e}\"]; x --> y\nFORGED <img src=x>&lt;`$$%%{init}\\\r\\";
    let home = TestHome::new();
    let run = home.detach(&[guest("shop"), "shout", "--text", TEXT, "--label", &format!("note={TEXT}")]);
    home.wait_for_pending(1);
    let check = |args: &[&str]| {
        let output = home.plane(args).ok();
        let all = format!("{}{}", output.stdout, output.stderr);
        assert!(all.contains("2J"), "{args:?} does not show the text: {all}");
        assert!(!all.contains(|it: char| (it.is_control() && it != '\n') || it == '\u{202e}'), "{args:?}: {all:?}");
        assert!(!all.lines().any(|line| line.trim_start().starts_with("FORGED")), "{args:?}: {all}");
        output.stdout
    };
    for view in [&["pending"][..], &["pending", "--full"], &["pending", "--json"], &["show", &run], &["why", &run]] {
        check(view);
    }
    approve_next(&home);
    assert_eq!(home.wait_for_status(&run, "failed")["error"]["message"], TEXT);
    for view in ["show", "why", "logs", "events", "graph"] {
        check(&[view, &run]);
        check(&[view, &run, "--json"]);
    }
    check(&["ls"]);
    check(&["export", &run, "--format", "otlp"]);

    let mermaid = check(&["graph", &run, "--format", "mermaid"]);
    for label in mermaid.lines().filter_map(|line| Some(line.split_once('"')?.1.rsplit_once('"')?.0)) {
        assert!(!label.replace("<br>", "").contains(['"', '<', '>', '&', '`', '$', '%', '[', ']', '\\']), "{label}");
    }
    assert_eq!(mermaid.matches("-->").count(), 3);
    let dot = check(&["graph", &run, "--format", "dot"]).replace(r"\\", "").replace("\\\"", "");
    assert!(dot.lines().filter(|line| line.contains("label=")).all(|line| line.matches('"').count() == 4), "{dot}");
    let svg = home.write("graph.svg", check(&["graph", &run, "--format", "svg"]));
    let read = "import sys, xml.etree.ElementTree as t; r = t.parse(sys.argv[1]).getroot()\n\
                assert not any(e.tag.endswith('img') for e in r.iter()) and '<img src=x>&lt;' in ''.join(r.itertext())";
    assert!(Command::new("python3").args(["-c", read, &svg]).status().unwrap().success());
}

/// Also large enough for its outline to be saved.
#[test]
fn two_wide_waves_take_linear_space_and_short_views() {
    let size = |n: &str| {
        let home = TestHome::new();
        home.run(&[guest("shop"), "two_waves", "--n", n]);
        let bytes: i64 =
            store(&home).query_one("SELECT sum(length(bytes)) FROM batches", [], |row| row.get(0)).unwrap();
        (home, bytes)
    };
    let ((_, small), (home, large)) = (size("500"), size("5000"));
    assert!(large < small * 12, "{small} bytes for 500, {large} for 5,000");

    let outlines = || store(&home).query_one("SELECT count(*) FROM outlines", [], |row| row.get::<_, i64>(0)).unwrap();
    wait_until("the outline to be saved", || outlines() > 0);
    let views = [&["why", "last", "7500"][..], &["why", "last"], &["show", "last"], &["graph", "last"]];
    let print = || views.map(|view| home.plane(view).ok().stdout);
    let saved = print();
    assert!(saved.iter().all(|view| view.lines().count() < 45), "{saved:#?}");
    assert!(saved[0].contains("and 4997 more") && saved[2].contains("9997 more pass: done"), "{saved:#?}");
    assert!(home.plane(&["graph", "last", "--all", "--format", "dot"]).ok().stdout.lines().count() < 35_000);
    assert!(home.plane(&["show", "last", "--json"]).ok().stdout.len() < 4 << 20);

    store(&home)
        .execute("UPDATE outlines SET bytes = (SELECT bytes FROM outlines WHERE part = 3) WHERE part = 2", [])
        .unwrap();
    assert!(home.plane(&["verify"]).exits(1).stdout.contains("saved outline"));
    home.plane(&["verify", "--reindex"]).ok();
    home.plane(&["runtime", "stop"]).ok();
    assert_eq!(outlines(), 0);
    assert_eq!(print(), saved);
}

#[test]
fn dropping_and_rebuilding_the_indexes_changes_nothing() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let done = order(&home, CUSTOMER, Some(&server));
    home.plane(&["clear", &order(&home, "Ann", None)]).ok();
    let waiting = home.detach(&words(&order_args(&home, "Bo", None), &["--confirm", "--label", "team=ops"]));
    home.wait_for_status(&waiting, "waiting");
    let views = [
        &["ls"][..],
        &["ls", "--all"],
        &["ls", "--label", "team=ops"],
        &["ls", "--host", "127.0.0.1"],
        &["pending"],
        &["show", "last"],
        &["why", &done],
        &["verify"],
    ];
    let print = || views.map(|view| home.json(view));
    let before = print();
    home.plane(&["verify", "--reindex"]).ok();
    assert_eq!(print(), before);

    home.plane(&["runtime", "stop"]).ok();
    store(&home).execute_batch("DROP TABLE runs; DROP TABLE labels; DROP TABLE terms; DROP TABLE outlines").unwrap();
    assert_eq!(print(), before);
    fs::remove_dir_all(home.work.join("data")).unwrap();
    approve_next(&home);
    home.wait_for_status(&waiting, "done");
}

#[test]
fn the_manuals_commands_work() {
    let home = TestHome::new();
    home.write("revenue.wasm", fs::read(guest("revenue")).unwrap());
    for file in ["examples/revenue/data/orders.csv", "examples/revenue/data/customers.csv"] {
        home.write(file, fs::read(repository().join(file)).unwrap());
    }
    for page in ["inspecting.md", "audit.md", "tracing.md"] {
        let script = &blocks(page, "sh")[0];
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", script]).current_dir(&home.work).env("PLANE_HOME", &home.path);
        let output = Running::start(shell.env("PATH", home.program.parent().unwrap())).finish().ok();
        assert!(output.stdout.contains("9399.80"), "{output:?}");
    }
}
