//! `plane run`, `build` and `inspect`.

use std::{fs, process::Stdio};

use rustix::process::Signal;
use serde_json::json;

use super::{command, home, plane, text};
use crate::support::{Response, Running, TestHome, TestServer, blocks, guest, repository, wait_until};

#[test]
fn parameters_become_flags() {
    let home = home();
    let flags = "--cups=2 --cup Extra-Large --to-go --extras milk --label a=b --extras sugar --address.city Rome";
    let order =
        plane(&home, &format!("run nodes.wasm take-order {flags} --address.floor -1 -- --key mine")).ok().json();
    let address = json!({ "city": "Rome", "floor": -1 });
    let extras = ["milk", "sugar"];
    assert_eq!(
        order,
        json!({ "cups": 2, "cup": "extra-large", "to_go": true, "extras": extras, "address": address, "key": "mine" })
    );
    assert_eq!(home.json(&["show", "last"])["labels"], json!({ "a": "b" }));
    plane(&home, "run nodes.wasm take_order --cups 1 --key mine").ok().says("plane took `--key`");
}

#[test]
fn input_comes_from_a_flag_a_file_or_a_pipe() {
    let home = home();
    home.write("order.json", "\u{feff}{\r\n  \"cups\": 3,\r\n  \"to_go\": true\r\n}\r\n\r\n");
    let order = plane(&home, "run nodes.wasm take_order --input @order.json --no-to-go").ok().json();
    assert_eq!((&order["cups"], &order["to_go"]), (&json!(3), &json!(false)));
    assert_eq!(home.run(&["nodes.wasm", "take_order", "--input", r#"{"cups":4}"#])["cups"], 4);
    let mut piped =
        Running::start(home.command(&["run", "nodes.wasm", "take_order", "--input", "-"]).stdin(Stdio::piped()));
    piped.type_in(r#"{"cups":5}"#);
    assert_eq!(piped.finish().ok().json()["cups"], 5);
}

#[test]
fn help_comes_from_the_schema() {
    let home = home();
    insta::assert_snapshot!(plane(&home, "run nodes.wasm take_order --help").ok().stdout, @r#"
    plane run nodes.wasm take_order
      Gives back its parameters.
      --cups <INTEGER>           How many cups. [at least 1; at most 9; required]
      --cup <small|extra-large>  [default: small]
      --to-go                    [default: false]
      --extras <TEXT>...
      --address <JSON>           [fields: city, floor]
      --key <TEXT>
    "#);
    assert_eq!(home.json(&["ls"]), json!([]));
    let described = home.json(&["inspect", guest("hello")]);
    assert_eq!((text(&described["name"]), text(&described["nodes"][0]["name"])), ("hello", "hello"));
    assert!(plane(&home, "inspect nodes.wasm keep_tally").ok().stdout.contains("plane send RUN add"));
}

#[test]
fn a_source_directory_is_built_first() {
    let (home, hello) = (TestHome::new(), repository().join("examples/hello"));
    assert_eq!(home.run(&[hello.to_str().unwrap(), "--name", "Ada"]), "Hello, Ada!");
    assert_eq!(home.json(&["build", hello.to_str().unwrap(), "-o", "out.wasm"])["path"], "out.wasm");
    assert_eq!(home.run(&["out.wasm"]), "Hello, World!");
}

#[test]
fn a_plain_command_has_the_streams_to_itself() {
    let home = TestHome::new();
    let input = "a line with an \x1b[1mescape\n".repeat(50_000);
    let file = fs::File::open(home.write("input", &input)).unwrap();
    let echo = command("echo");
    let output = Running::start(home.command(&["run", &echo, "--", "--json", "-d"]).stdin(file)).finish().ok();
    assert!(output.stdout == format!("--json -d\n{input}"), "{} bytes", output.stdout.len());
    assert_eq!(output.stderr, "");
    assert_eq!(plane(&home, "follow last").ok().stdout.len(), output.stdout.len());
    assert_eq!(home.plane(&["run", &command("probe"), "--", "exit", "1"]).exits(1).stderr, "giving up\n");
}

#[test]
fn a_detached_command_is_not_given_empty_input_in_silence() {
    let home = TestHome::new();
    let run = home.detach(&[&command("echo")]);
    home.plane(&["follow", &run]).exits(1);
}

#[test]
fn one_key_gives_one_run() {
    let (home, server) = (home(), TestServer::start(|_| Response::ok("paid")));
    let line = format!("run nodes.wasm post_once --url {} --allow-net {} --key june", server.url("/"), server.host());
    assert_eq!(plane(&home, &line).ok().json(), "paid");
    assert_eq!(plane(&home, &line).ok().json(), "paid");
    assert_eq!(plane(&home, &format!("{line} -d --json")).ok().json()["created"], false);
    plane(&home, &format!("{line} --wait")).exits(1).says("another node or input");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_changed_file_is_never_taken_for_the_old_one() {
    let home = TestHome::new();
    let module = |status: u8| {
        let exit = r#"(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))"#;
        let start = format!(r#"(func (export "_start") (call $exit (i32.const {status})))"#);
        wat::parse_str(format!(r#"(module {exit} (memory (export "memory") 1) {start})"#)).unwrap()
    };
    let path = home.write("exit.wasm", module(41));
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    // Only a file that has been left alone for a while is remembered.
    wait_until("the file to age", || modified.elapsed().unwrap().as_secs() >= 3);
    (0..2).for_each(|_| drop(plane(&home, "run exit.wasm").exits(41)));
    plane(&home, "purge --yes").ok();
    plane(&home, "run exit.wasm").exits(41);
    assert_eq!(home.json(&["replay", "last"])["same"], true);

    fs::write(&path, module(42)).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    plane(&home, "run exit.wasm").exits(42);
}

#[test]
fn without_a_terminal_progress_is_a_few_plain_lines() {
    let output = plane(&home(), "run nodes.wasm doze_in_crowd --width 1000 --seconds 0").ok();
    assert_eq!(output.stdout, "1000\n");
    assert!(output.stderr.lines().count() < 200 && !output.stderr.contains('\x1b'), "{}", output.stderr);
    output.says("#1 stumble: failed").says("pass_on: done").says("done: 1002 nodes");
}

#[test]
fn an_interrupt_detaches() {
    let home = home();
    let attached = home.spawn(&["run", "nodes.wasm", "seek_approvals", "--action", "pay"]);
    attached.wait_for("plane approve");
    attached.signal(Signal::INT);
    let run = text(&home.json(&["show", "last"])["id"]).to_owned();
    attached.finish().exits(130).says(&format!("plane follow {run}")).says(&format!("plane cancel {run}"));
    plane(&home, "approve --all").ok();
    assert_eq!(home.plane(&["follow", &run]).ok().json(), json!(["tester"]));
}

#[test]
fn a_timeout_and_a_limit_name_themselves() {
    let home = home();
    plane(&home, "run nodes.wasm doze --seconds 1000 --timeout 100ms").exits(1).says("--timeout");
    plane(&home, "run nodes.wasm doze_in_crowd --width 9 --seconds 0 --max-nodes 5").exits(1).says("`--max-nodes`");
    assert_eq!(plane(&home, "retry last --max-nodes 100").ok().json(), 9);
}

#[test]
fn a_refusal_names_its_flag_once() {
    let (home, server) = (home(), TestServer::start(|_| Response::ok("paid")));
    let refused = plane(&home, &format!("run nodes.wasm post_once --url {} --json", server.url("/"))).exits(1);
    assert_eq!(refused.stderr.matches("--allow-net").count(), 1, "{}", refused.stderr);
    assert_eq!(refused.json()["error"]["kind"], "refused");
    let flag = refused.stderr.rsplit('`').nth(1).unwrap();
    assert_eq!(plane(&home, &format!("retry last {flag}")).ok().json(), "paid");

    // A plain command knows only that it may not, and says no more.
    let file = home.write("notes/today", "");
    home.plane(&["run", &command("probe"), "--allow-read", "notes", "--", "write", &file])
        .exits(1)
        .says("--allow-write");
}

#[test]
fn the_manuals_commands_work() {
    let home = TestHome::new();
    home.write("hello.wasm", fs::read(guest("hello")).unwrap());
    for page in ["cli.md", "operating.md"] {
        let script = blocks(page, "sh").concat();
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-ec", &script]).current_dir(&home.work).env("PLANE_HOME", &home.path).stdin(Stdio::null());
        let output = Running::start(shell.env("PATH", home.program.parent().unwrap())).finish().ok();
        assert!(output.stdout.contains("Hello, "), "{output:?}");
    }
}

#[test]
fn a_key_does_not_give_the_run_of_another_plugin() {
    let home = crate::support::TestHome::new();
    let run = |name| home.plane(&["run", &crate::sandbox::command(name), "--key", "k"]);
    run("echo").ok();
    run("files").exits(1).says("of another plugin, `echo`");
}

#[test]
fn the_last_of_a_switch_and_its_negation_counts() {
    let home = home();
    for (flags, to_go) in [("--no-to-go --to-go", true), ("--to-go --no-to-go", false)] {
        assert_eq!(plane(&home, &format!("run nodes.wasm take_order --cups 1 {flags}")).ok().json()["to_go"], to_go);
    }
}
