//! Native programs under `--allow-exec`.

use std::{fs, os::unix::net::UnixListener, path::Path};

use serde_json::{Value, json};

use crate::support::{Output, Response, TestHome, TestServer, blocks, guest, wait_for, wait_until};

fn words<'a>(input: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&[guest("guests"), "run_program", "--input", input], flags].concat()
}

fn run(home: &TestHome, input: Value, flags: &[&str]) -> Output {
    home.plane(&[&["run"], &words(&input.to_string(), flags)[..]].concat())
}

fn shell(script: &str) -> Value {
    json!({ "program": "sh", "args": ["-c", script] })
}

/// Starts a shell that leaves a child behind and waits, and gives the run and the child's pid.
fn start_sleeper(home: &TestHome) -> (String, String) {
    let input = json!({ "program": "sh", "args": ["-c", "sleep 1000 & echo $! > pid; wait"], "cwd": "out" });
    home.write("out/keep", "");
    let run = home.detach(&words(&input.to_string(), &["--allow-exec", "sh", "--allow-write", "out"]));
    let written = || fs::read_to_string(home.work.join("out/pid")).ok().filter(|pid| pid.ends_with('\n'));
    (run, wait_for("the program to start", written).trim().into())
}

fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn arguments_reach_a_granted_program_as_they_are() {
    let home = TestHome::new();
    let input = json!({ "program": "printf", "args": ["%s|", "a b", "$HOME; *", "`id`"] });
    run(&home, input.clone(), &[]).exits(1).says("--allow-exec printf");
    run(&home, input.clone(), &["--allow-exec", "cat"]).exits(1).says("may not run the program `printf`");
    assert_eq!(run(&home, input, &["--allow-exec", "printf"]).ok().json()["stdout"], "a b|$HOME; *|`id`|");
    run(&home, json!({}), &["--allow-exec", "ls -l"]).exits(2).says("there is no program `ls -l`");

    let long = "line\n".repeat(20_000);
    let echoed = run(&home, json!({ "program": "cat", "stdin": long }), &["--allow-exec", "cat"]).ok().json();
    assert_eq!(echoed["stdout"], long);
    let failed = run(&home, shell("echo no >&2; exit 3"), &["--allow-exec", "sh"]).ok().json();
    assert_eq!((&failed["status"], &failed["stderr"]), (&json!(3), &json!("no\n")));
}

#[test]
fn a_program_sees_only_the_variables_that_were_granted() {
    let home = TestHome::new();
    let seen = run(&home, json!({ "program": "env" }), &["--allow-exec", "env", "--allow-env", "REGION=north"]).ok();
    let seen = seen.json()["stdout"].as_str().unwrap().to_owned();
    let names = Vec::from_iter(seen.lines().map(|line| line.split('=').next().unwrap()));
    assert_eq!(names, ["HOME", "LANG", "PATH", "REGION", "TMPDIR"]);
    assert!(!Path::new(seen.lines().next().unwrap().strip_prefix("HOME=").unwrap()).exists());
}

#[test]
fn declared_paths_are_checked_and_made_real() {
    let home = TestHome::new();
    let (_, private, _) = (home.write("in/a", "rows"), home.write("private", "mine"), home.write("out/keep", ""));
    std::os::unix::fs::symlink(&private, home.work.join("in/link")).unwrap();
    let flags = ["--allow-exec", "cp", "--allow-read", "in::/data", "--allow-write", "out"];
    let copy = |from: &str, to: &str| run(&home, json!({ "program": "cp", "args": [from, to] }), &flags);
    assert_eq!(copy("read:/data/a", "write:out/b").ok().json()["status"], 0);
    assert_eq!(fs::read_to_string(home.work.join("out/b")).unwrap(), "rows");
    copy("read:private", "write:out/c").exits(1).says("--allow-read");
    copy("read:/data/link", "write:out/c").exits(1).says("--allow-read");
    copy("read:out/b", "write:/data/c").exits(1).says("--allow-write");
    run(&home, json!({ "program": "cp", "cwd": "elsewhere" }), &flags).exits(1).says("--allow-read");
}

#[test]
fn the_kernel_holds_a_program_to_its_nodes_grants() {
    let home = TestHome::new();
    let (data, private, out) = (home.write("in/a", "rows"), home.write("private", "mine"), home.write("out/a", ""));
    let store = home.path.join("plane.db").display().to_string();
    let status = |script: String, program: &str| {
        let flags = ["--allow-exec", program, "--allow-read", "in", "--allow-write", "out"];
        run(&home, shell(&script), &flags).ok().json()["status"].clone()
    };
    assert_eq!(status(format!("cat {data} > {out} && echo x > $TMPDIR/scratch"), "sh"), 0);
    for script in [format!("cat {private}"), format!(": > {data}"), format!("rm {data}"), format!("cat {store}")] {
        assert_ne!(status(script.clone(), "sh"), 0, "{script}");
    }
    assert_ne!(status(format!("echo again > {out}"), "sh; repeatable"), 0);
    assert_eq!([&data, &out].map(|path| fs::read_to_string(path).unwrap()), ["rows", "rows"]);
    assert_eq!(status(format!("cat {private}"), "sh; unconfined"), 0);

    let around = home.path.parent().unwrap().to_str().unwrap();
    run(&home, shell("true"), &["--allow-exec", "sh", "--allow-read", around]).exits(1).says("plane home");
    home.write("other/deep/plane.db", "");
    run(&home, shell("true"), &["--allow-exec", "sh", "--allow-read", "other"]).exits(1).says("plane home");
    fs::copy("/bin/sh", home.work.join("out/tool")).unwrap();
    run(&home, shell("true"), &["--allow-exec", "out/tool; unconfined", "--allow-write", "out"]).says("rewrite");
}

#[test]
fn a_program_changes_no_mode_or_time_of_a_file_that_it_was_not_granted() {
    let home = TestHome::new();
    let (data, private, out) = (home.write("in/a", "rows"), home.write("private", "mine"), home.write("out/a", ""));
    let status = |script: String, flags: &[&str]| {
        run(&home, shell(&script), &[&["--allow-read", "in"], flags].concat()).ok().json()["status"].clone()
    };
    let state = |path: &str| fs::metadata(path).map(|it| (it.permissions(), it.modified().unwrap())).unwrap();
    let (before, writing) = ([state(&data), state(&private)], ["--allow-exec", "sh", "--allow-write", "out"]);
    for script in [format!("chmod 777 {private}"), format!("touch -d 2001-01-01 {private}")] {
        assert_ne!(status(script.clone(), &writing), 0, "{script}");
    }
    assert_ne!(status(format!("perl -e 'open F, shift; exit !chmod 0777, *F' {data}"), &writing[..2]), 0);
    assert_eq!([state(&data), state(&private)], before);

    assert_eq!(status(format!("touch {out} && cp -p {data} {out}"), &writing), 0);
    assert_eq!(state(&out), before[0]);
    assert_eq!(status(format!("chmod +x {out}"), &["--allow-exec", "sh; modes", "--allow-write", "out"]), 0);
}

#[test]
fn a_program_has_no_socket_unless_its_grant_says_so() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let path = home.write("out/keep", "").replace("keep", "socket");
    let _listener = UnixListener::bind(&path).unwrap();
    let perl = |script: &str, grant: &str| {
        let input = json!({ "program": "perl", "args": ["-MIO::Socket", "-e", format!("exit !({script})")] });
        run(&home, input, &["--allow-exec", grant, "--allow-write", "out"]).ok().json()["status"].clone()
    };
    let (tcp, local) =
        (format!("IO::Socket::INET->new('{}')", server.host()), format!("IO::Socket::UNIX->new('{path}')"));
    assert_eq!([perl(&tcp, "perl"), perl(&tcp, "perl; network")], [1, 0]);
    assert_eq!([perl(&local, "perl; network"), perl(&local, "perl; unconfined")], [1, 0]);
    assert_eq!([perl("setpgrp(0, 0)", "perl"), perl("setpgrp(0, 0)", "perl; unconfined")], [1, 0]);
}

#[test]
fn time_and_output_are_limited() {
    let home = TestHome::new();
    let slow = json!({ "program": "sleep", "args": ["1000"], "millis": 50 });
    run(&home, slow, &["--allow-exec", "sleep"]).exits(1).says("stopped after 50 ms");
    run(&home, json!({ "program": "yes" }), &["--allow-exec", "yes", "--max-value", "1MiB"])
        .exits(1)
        .says("--max-value");
    let left = run(&home, shell("sleep 1000 & echo $!"), &["--allow-exec", "sh"]).ok().json();
    wait_until("the child to end", || !is_alive(left["stdout"].as_str().unwrap().trim()));
}

#[test]
fn a_cancel_ends_the_whole_group() {
    let home = TestHome::new();
    let (run, pid) = start_sleeper(&home);
    assert!(is_alive(&pid));
    home.plane(&["cancel", &run, "--force"]).ok();
    wait_until("the child to end", || !is_alive(&pid));
}

#[test]
fn a_crash_ends_the_group_and_leaves_the_program_in_doubt() {
    let home = TestHome::new();
    let (run, pid) = start_sleeper(&home);
    home.kill_runtime();
    wait_until("the child to end", || !is_alive(&pid));
    let item = home.wait_for_pending(1).remove(0);
    assert_eq!(item["kind"], "in-doubt");
    home.plane(&["resolve", item["id"].as_str().unwrap(), "--happened"]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"]["status"], 0);
    home.plane(&["replay", &run]).ok();
    assert_eq!(fs::read_to_string(home.work.join("out/pid")).unwrap().trim(), pid);
}

#[test]
fn a_program_that_could_touch_an_asked_file_is_asked_about() {
    let home = TestHome::new();
    let file = home.write("out/a", "");
    let input = shell(&format!("echo done > {file}")).to_string();
    let run = home.detach(&words(&input, &["--allow-exec", "sh", "--ask-write", "out"]));
    let item = home.wait_for_pending(1).remove(0);
    assert!(home.plane(&["pending"]).ok().stdout.contains("run sh -c 'echo done"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "");
    home.plane(&["approve", item["id"].as_str().unwrap()]).ok();
    home.wait_for_status(&run, "done");
    assert_eq!(fs::read_to_string(&file).unwrap(), "done\n");
}

#[test]
fn a_program_that_is_asked_about_runs_only_once_approved() {
    let home = TestHome::new();
    let file = home.write("out/a", "");
    let input = shell(&format!("echo ran >> {file}")).to_string();
    for (decision, status, written) in [("reject", "failed", ""), ("approve", "done", "ran\n")] {
        let run = home.detach(&words(&input, &["--ask-exec", "sh", "--allow-write", "out"]));
        home.plane(&[decision, home.wait_for_pending(1)[0]["id"].as_str().unwrap()]).ok();
        home.wait_for_status(&run, status);
        assert_eq!(fs::read_to_string(&file).unwrap(), written);
    }
}

#[test]
fn the_manuals_grants_are_taken() {
    let home = TestHome::new();
    home.write("data/a", "");
    for line in blocks("programs.md", "text").concat().lines() {
        let flags = shlex::split(line).unwrap();
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        assert_eq!(run(&home, json!({ "program": "sort", "stdin": "b\na\n" }), &flags).ok().json()["stdout"], "a\nb\n");
    }
}
