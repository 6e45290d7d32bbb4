//! Programs that know nothing of plane, and files that are no programs.

use std::{
    fs,
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;

use super::{TARGETS, assert_replays, command, command_for};
use crate::support::{Output, Running, TestHome, repository};

fn with_input(home: &TestHome, args: &[&str], input: &str) -> Output {
    let mut running = Running::start(home.command(args).stdin(Stdio::piped()));
    running.type_in(input);
    running.finish()
}

#[test]
fn a_command_has_its_arguments_streams_and_status() {
    let home = TestHome::new();
    let input = "a line\r\n\0é\n".repeat(100_000);
    for target in TARGETS {
        let echo = with_input(&home, &["run", &command_for("echo", target), "--", "--json", "a b", ""], &input).ok();
        assert!(echo.stdout == format!("--json a b \n{input}"), "{target}: {} bytes", echo.stdout.len());
        assert_replays(&home, "last");

        // Rust's library for WASI 0.2 reports every failure as 1.
        let status = if target == "wasm32-wasip1" { 42 } else { 1 };
        home.plane(&["run", &command_for("probe", target), "--", "exit", "42"]).exits(status).says("giving up");
        assert_replays(&home, "last");
        home.plane(&["run", &command_for("probe", target), "--", "panic"]).exits(1).says("the books do not balance");
    }
}

#[test]
fn all_that_a_command_finds_out_is_replayed() {
    let home = TestHome::new();
    for target in TARGETS {
        let args = ["run", &command_for("probe", target), "--allow-env", "GREETING=hello", "--", "look"];
        let [first, second] = [(); 2].map(|()| with_input(&home, &args, "typed").ok().stdout);
        let (fixed, varying) = first.split_once("varies").unwrap();
        assert_eq!(fixed, "slept: true\nterminal: false\nvariables: [(\"GREETING\", \"hello\")]\ninput: typed\n");
        assert!(!second.ends_with(varying));
        assert_replays(&home, "last");
    }
}

#[test]
fn a_socket_is_refused_even_to_a_granted_host() {
    let (home, listener) = (TestHome::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    let output = home.plane(&["run", &command("probe"), "--allow-net", &address, "--", "connect", &address]).ok();
    assert_eq!(output.stdout, "Err(PermissionDenied)\n");
    assert!(home.plane(&["logs", "last"]).ok().stdout.contains("cannot open sockets"));
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

fn build_go() -> String {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (installed, wasm) = (repository().join("target/tools/go/bin/go"), scratch.join("go.wasm"));
    let built = Command::new(if installed.exists() { installed } else { "go".into() })
        .args(["build", "-buildvcs=false", "-o", wasm.to_str().unwrap(), "."])
        .current_dir(repository().join("tests/go"))
        .envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("GOTOOLCHAIN", "local")])
        .env("GOCACHE", scratch.join("go-cache"))
        .output()
        .expect("Go, which tests/run installs");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    wasm.to_str().unwrap().into()
}

#[test]
fn a_stock_go_command_runs_unchanged() {
    let (home, wasm) = (TestHome::new(), build_go());
    home.write("data/name", "gopher");
    let args = ["run", &wasm, "--allow-env", "GREETING=hello", "--allow-write", "data", "--", "7"];
    assert_eq!(with_input(&home, &args, "quiet").exits(7).stdout, "QUIET 32 true hello gopher\n");
    assert_eq!(fs::read_to_string(home.work.join("data/copy")).unwrap(), "gopher");
    fs::remove_dir_all(home.work.join("data")).unwrap();
    assert_replays(&home, "last");
}

#[test]
fn a_file_that_cannot_run_gets_its_cause_and_fix_and_starts_nothing() {
    let home = TestHome::new();
    let whole = fs::read(command("echo")).unwrap();
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let cases = [
        (Vec::new(), "it is empty", "download it again"),
        (whole[..whole.len() / 2].to_vec(), "truncated", "download it again"),
        (b"<!doctype html>".to_vec(), "it is text", "give a compiled"),
        (b"\xef\xbb\xbf(module)\r\n".to_vec(), "text format", "wasm-tools parse"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS", "git lfs pull"),
        (b"\x7fELF\x02\x01\x01\0\xff".to_vec(), "a native program", "wasm32-wasip2"),
        (wat(r#"(component (import "acme:db/query" (instance (export "f" (func)))))"#), "acme:db/query", "can import"),
        (wat(r#"(module (import "gojs" "debug" (func)) (func (export "_start")))"#), "gojs.debug", "GOOS=wasip1"),
        (wat(r#"(module (memory 1 1 shared) (func (export "_start")))"#), "cannot be compiled", "without threads"),
        (wat("(module)"), "nothing to run", "with a `main`"),
    ];
    for (bytes, cause, fix) in cases {
        home.write("bad.wasm", bytes);
        home.plane(&["run", "bad.wasm"]).exits(1).says("bad.wasm").says(cause).says(fix);
    }
    assert_eq!(home.json(&["ls"]), json!([]));
}
