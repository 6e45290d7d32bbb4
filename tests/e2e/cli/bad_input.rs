//! Each mistake gets one error, with its cause and its fix, and starts nothing.

use std::fs;

use serde_json::json;

use super::{command, home, plane};
use crate::support::{TestHome, guest};

/// What a person sees for each line.
fn transcript(home: &TestHome, lines: &[&str]) -> String {
    let shown = lines.iter().map(|line| {
        let output = plane(home, line);
        format!("$ plane {line}\n{}{}[exit {}]\n", output.stdout, output.stderr, output.code.unwrap())
    });
    let root = home.work.parent().unwrap().to_str().unwrap();
    shown.collect::<String>().replace(root, "…")
}

#[test]
fn files_that_are_no_plugins() {
    let home = TestHome::new();
    home.write("cut.wasm", &fs::read(guest("hello")).unwrap()[..5_000]);
    home.write("page.wasm", "<!doctype html><title>Not found</title>");
    home.write("empty.wasm", "");
    let import = r#"(module (import "env" "launch" (func)) (memory (export "memory") 1) (func (export "_start")))"#;
    home.write("import.wasm", wat::parse_str(import).unwrap());
    home.write("folder/notes.txt", "");
    let lines = ["run missing.wasm", "run cut.wasm", "run page.wasm", "inspect empty.wasm", "run import.wasm"];
    let shown = transcript(&home, &lines);
    // Where a cut falls depends on the compiler.
    let steady = shown.lines().map(|line| line.split_inclusive("truncated or damaged").next().unwrap_or_default());
    insta::assert_snapshot!(steady.collect::<Vec<_>>().join("\n"), @r#"
    $ plane run missing.wasm
    error: cannot read `missing.wasm`: No such file or directory (os error 2)
    hint: name a `.wasm` file or a source directory
    [exit 1]
    $ plane run cut.wasm
    error: `cut.wasm`: the WebAssembly file is truncated or damaged
    hint: build, copy or download it again
    [exit 1]
    $ plane run page.wasm
    error: `page.wasm`: not a WebAssembly file: it is text
    hint: give a compiled `.wasm` file, or a source directory
    [exit 1]
    $ plane inspect empty.wasm
    error: `empty.wasm`: not a WebAssembly file: it is empty
    hint: build, copy or download it again
    [exit 1]
    $ plane run import.wasm
    error: `import.wasm`: the plugin imports `env.launch`, which plane does not offer
    hint: build it for WASI: the target `wasm32-wasip2`, or `GOOS=wasip1 GOARCH=wasm` in Go
    [exit 1]
    "#);
    plane(&home, "run folder").exits(1).says("folder").says("hint:");
    assert_eq!(home.json(&["ls"]), json!([]));
}

#[test]
fn nodes_and_their_input() {
    let home = home();
    home.write("order.json", "{}");
    home.write("wide.json", b"{\0}\0");
    fs::copy(command("echo"), home.work.join("echo.wasm")).unwrap();
    let lines = [
        "run nodes.wasm take_ordr",
        "run nodes.wasm take_order",
        "run nodes.wasm take_order --cusp 1",
        "run nodes.wasm take_order --cups many",
        "run nodes.wasm take_order --cups 12",
        "run nodes.wasm take_order --cups 1 --cups 2",
        "run nodes.wasm take_order --cups 1 --cup smal",
        "run nodes.wasm take_order --cups 1 --alow-net example.com",
        "run nodes.wasm take_order --input order.json",
        "run nodes.wasm take_order --input @absent.json",
        "run nodes.wasm take_order --input @wide.json",
        "run echo.wasm hello",
        "run echo.wasm --ask-nett example.com",
    ];
    insta::assert_snapshot!(transcript(&home, &lines), @r#"
    $ plane run nodes.wasm take_ordr
    error: `guests` has no node `take_ordr`
    hint: did you mean `take_order`?
    [exit 2]
    $ plane run nodes.wasm take_order
    error: missing `--cups`
    hint: see `--help`
    [exit 2]
    $ plane run nodes.wasm take_order --cusp 1
    error: there is no flag `--cusp`
    hint: did you mean `--cup`?
    [exit 2]
    $ plane run nodes.wasm take_order --cups many
    error: `--cups`: `many` is not a whole number
    [exit 2]
    $ plane run nodes.wasm take_order --cups 12
    error: the input of `take_order` is wrong: `cups`: 12 is greater than the maximum of 9
    hint: `plane run PLUGIN take_order --help` shows what it takes
    [exit 1]
    $ plane run nodes.wasm take_order --cups 1 --cups 2
    error: `--cups`: it takes one value, and got 2
    hint: give it once, and put quotes around a value that has spaces
    [exit 2]
    $ plane run nodes.wasm take_order --cups 1 --cup smal
    error: `--cup`: `smal` is not one of its choices
    hint: did you mean `small`?
    [exit 2]
    $ plane run nodes.wasm take_order --cups 1 --alow-net example.com
    error: there is no flag `--alow-net`
    hint: did you mean `--allow-net`?
    [exit 2]
    $ plane run nodes.wasm take_order --input order.json
    error: `--input`: not valid JSON: expected value at line 1 column 1
    hint: to read the file, write `@order.json`
    [exit 2]
    $ plane run nodes.wasm take_order --input @absent.json
    error: `--input`: cannot read `absent.json`: No such file or directory (os error 2)
    [exit 2]
    $ plane run nodes.wasm take_order --input @wide.json
    error: `--input`: line 1 is not UTF-8 text
    hint: save it as UTF-8
    [exit 2]
    $ plane run echo.wasm hello
    error: `echo` has no node `hello`
    hint: it is a plain command, whose arguments go after `--`
    [exit 2]
    $ plane run echo.wasm --ask-nett example.com
    error: plane has no flag `--ask-nett`
    hint: did you mean `--ask-net`? a plain command's own arguments go after `--`
    [exit 2]
    "#);
    assert_eq!(home.json(&["ls"]), json!([]));
}

#[test]
fn grants_and_limits() {
    let home = home();
    let flags = [
        "--allow-read absent",
        "--allow-write out/report.csv",
        "--timeout 5",
        "--timeout 5minuts",
        "--max-memory lots",
        "--label team",
        "--key ''",
        "--secret PLANE_UNSET@example.com",
    ];
    let lines = flags.map(|flags| format!("run nodes.wasm stumble {flags}"));
    insta::assert_snapshot!(transcript(&home, &lines.each_ref().map(String::as_str)), @r#"
    $ plane run nodes.wasm stumble --allow-read absent
    error: cannot grant `…/work/absent`: No such file or directory (os error 2)
    hint: name a directory or a file that exists and that you can open
    [exit 2]
    $ plane run nodes.wasm stumble --allow-write out/report.csv
    error: cannot grant `…/work/out/report.csv`: No such file or directory (os error 2)
    hint: make it first, or grant the directory that is to hold it
    [exit 2]
    $ plane run nodes.wasm stumble --timeout 5
    error: `--timeout`: `5` is not a duration
    hint: write a number and a unit, such as `30s`, `5m` or `2h`
    [exit 2]
    $ plane run nodes.wasm stumble --timeout 5minuts
    error: `--timeout`: `5minuts` is not a duration
    hint: did you mean `minutes`?
    [exit 2]
    $ plane run nodes.wasm stumble --max-memory lots
    error: `--max-memory`: `lots` is not an amount of memory for one node
    hint: write it like `256MiB`
    [exit 2]
    $ plane run nodes.wasm stumble --label team
    error: `team` is not a label
    hint: write it like `team=ops`
    [exit 2]
    $ plane run nodes.wasm stumble --key ''
    error: `--key` is empty
    hint: give each task a key of its own
    [exit 2]
    $ plane run nodes.wasm stumble --secret PLANE_UNSET@example.com
    error: cannot read the secret `PLANE_UNSET`: the variable is not set
    hint: give the value alone, on one line, in `$PLANE_UNSET`, in `PLANE_UNSET=file:PATH` or from `PLANE_UNSET=cmd:PROGRAM`
    [exit 2]
    "#);
    assert_eq!(home.json(&["ls"]), json!([]));
}

#[test]
fn runs_items_and_commands() {
    let home = home();
    let before = transcript(&home, &["follow last", "cancel zzz", "approve 12"]);
    let run = home.detach(&["nodes.wasm", "keep_tally"]);
    let lines = [
        "send last ad --amount 1",
        "send last add --amount 1.5",
        "send last add",
        "approve last.1",
        "retry last",
        "purge last",
        "clear last",
        "purge --older-than 3dyas",
    ];
    insta::assert_snapshot!(before + &transcript(&home, &lines).replace(&run, "RUN"), @r#"
    $ plane follow last
    error: there are no runs yet
    hint: start one with `plane run`
    [exit 1]
    $ plane cancel zzz
    error: there is no run `zzz`
    hint: `plane ls` lists the runs
    [exit 1]
    $ plane approve 12
    error: `12` is not the id of a pending item
    hint: `plane pending` lists them
    [exit 2]
    $ plane send last ad --amount 1
    error: no node of run RUN takes the command `ad`
    hint: did you mean `add`?
    [exit 2]
    $ plane send last add --amount 1.5
    error: `--amount`: `1.5` is not a whole number
    [exit 2]
    $ plane send last add
    error: missing `--amount`
    hint: see `--help`
    [exit 2]
    $ plane approve last.1
    error: there is no pending item RUN.1
    hint: `plane pending` lists them
    [exit 1]
    $ plane retry last
    error: run RUN has not ended
    hint: wait for it, or stop it with `plane cancel RUN`
    [exit 1]
    $ plane purge last
    error: run RUN has not ended
    hint: wait for it, or stop it with `plane cancel RUN`
    [exit 1]
    $ plane clear last
    error: run RUN has not ended
    hint: wait for it, or stop it with `plane cancel RUN`
    [exit 1]
    $ plane purge --older-than 3dyas
    error: `--older-than`: `3dyas` is not a duration
    hint: did you mean `days`?
    [exit 2]
    "#);
}

#[test]
fn a_damaged_or_newer_store_is_left_as_it_is() {
    let home = TestHome::new();
    home.run(&[guest("hello")]);
    plane(&home, "purge --yes").ok();
    plane(&home, "runtime stop").ok();
    let store = home.path.join("plane.db");
    let mut newer = fs::read(&store).unwrap();
    // SQLite keeps the application's own version number here.
    newer[60..64].copy_from_slice(&999_u32.to_be_bytes());
    for (bytes, cause, fix) in [(newer, "a newer plane", "upgrade plane"), (vec![b'x'; 8192], "damaged", "backup")] {
        ["plane.db-wal", "plane.db-shm"].iter().for_each(|name| drop(fs::remove_file(home.path.join(name))));
        fs::write(&store, &bytes).unwrap();
        for line in [&["ls"][..], &["run", guest("hello")], &["run", "--foreground", guest("hello")]] {
            let output = home.plane(line).exits(1).says(cause).says(fix);
            assert_eq!(output.stderr.matches("error:").count(), 1, "{}", output.stderr);
        }
        assert!(fs::read(&store).unwrap() == bytes);
        assert!(fs::read_to_string(home.path.join("runtime.log")).unwrap().contains(cause));
    }
}

#[test]
fn a_short_flag_after_a_switch_is_told_where_to_go() {
    let order = ["run", guest("shop"), "order", "--customer", "Ann", "--confirm", "-d"];
    TestHome::new().plane(&order).exits(2).says("put that before `--confirm`");
}

#[test]
fn a_flag_is_never_suggested_in_place_of_itself() {
    let order = ["run", guest("shop"), "order", "--", "--customer", "Ann", "--timeout", "3s"];
    let refused = TestHome::new().plane(&order).exits(2).says("the parameters are `--");
    assert!(!refused.stderr.contains("did you mean"), "{}", refused.stderr);
}

#[test]
fn a_mistyped_flag_is_told_in_json_too() {
    let error = plane(&home(), "ls --json --bogus").exits(2).json()["error"].take();
    assert!(error["message"].as_str().unwrap().contains("--bogus"), "{error}");
}
