//! Input that is just past one of the fixed limits, and what is just within it.

use std::{fs::File, os::unix::fs::symlink, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Output, Response, Running, TestHome, TestServer, chat, guest};

/// `plane run` of the tests' guests, with the words of `line`.
fn run(home: &TestHome, line: &str) -> Output {
    home.plane(&[vec!["run", guest("guests")], line.split(' ').collect()].concat())
}

/// A file of zeros that takes no room.
fn hollow(home: &TestHome, name: &str, size: u64) -> String {
    let path = home.write(name, "");
    File::options().write(true).open(&path).unwrap().set_len(size).unwrap();
    path
}

#[test]
fn a_dotted_flag_has_32_parts() {
    let home = TestHome::new();
    let with = |parts: usize| run(&home, &format!("check_against --schema true --value{} 1", ".a".repeat(parts - 1)));
    with(32).ok();
    with(33).exits(2).says("at most 32 parts");
}

#[test]
fn five_problems_of_a_value_are_told() {
    let input = json!({ "schema": { "items": { "type": "string" } }, "value": vec![0; 6] });
    let told = run(&TestHome::new(), &format!("check_against --input {input}")).exits(1).says("`4`: 0 is not");
    assert!(!told.stderr.contains("`5`"), "{told:?}");
}

#[test]
fn a_call_past_a_limit_fails_its_node() {
    let home = TestHome::new();
    let many = |count: usize| Value::from(vec!["a@b.test"; count]);
    let arguments = home.write("arguments", json!({ "program": "true", "args": many(10_001) }).to_string());
    for (line, message) in [
        ("overdo --what grant --n 8189".into(), "of at most 8192 bytes each"),
        ("overdo --what headers --n 1048576".into(), "headers of one HTTP message are at most 1 MiB"),
        ("overdo --what path --n 256".into(), "too long"),
        (format!("run_program --input @{arguments} --allow-exec true"), "at most 10000 arguments"),
    ] {
        run(&home, &line).exits(1).says(message);
    }
    run(&home, "overdo --what path --n 255").ok();
    assert_eq!([65_536, 65_537].map(|n| run(&home, &format!("overdo --what url --n {n}")).ok().json()), [true, false]);
    let mail = json!({ "to": many(101), "text": "" }).to_string();
    home.plane(&["run", guest("deliver"), "email", "--input", &mail]).exits(1).says("1 to 100 addresses");
}

#[test]
fn a_path_leads_through_40_links() {
    let home = TestHome::new();
    home.write("data/0", "found");
    (1..=41).for_each(|link| symlink((link - 1).to_string(), home.work.join(format!("data/{link}"))).unwrap());
    assert_eq!(run(&home, "read_each --paths data/40 data/41 --allow-read data").ok().json(), json!(["found", null]));
}

#[test]
fn a_preview_1_module_holds_128_files() {
    let (home, probe) = (TestHome::new(), crate::sandbox::command_for("probe", "wasm32-wasip1"));
    home.plane(&["run", &probe, "--", "open"]).exits(1).says("OutOfMemory");
}

#[test]
fn a_long_line_is_told_in_parts() {
    let (home, echo) = (TestHome::new(), crate::sandbox::command("echo"));
    let line = File::open(home.write("line", "x".repeat(5 << 19))).unwrap();
    Running::start(home.command(&["run", &echo]).stdin(Stdio::from(line))).finish().ok();
    let told = home.plane(&["logs", "last", "--json"]).ok().json_lines();
    let lengths = Vec::from_iter(told.iter().map(|line| line["text"].as_str().unwrap().len()));
    // A part ends with the write that fills it.
    assert!(lengths.iter().all(|&length| length < 3 << 19) && lengths.iter().sum::<usize>() == 5 << 19, "{lengths:?}");
}

#[test]
fn a_secret_has_from_4_bytes_to_16_kib_though_its_command_never_ends() {
    let home = TestHome::new();
    home.write("short", "abc");
    home.write("long", "x".repeat((16 << 10) + 1));
    for (source, message) in [("file:short", "than 4"), ("file:long", "than 16384"), ("cmd:yes", "than 16384")] {
        run(&home, &format!("net_variables --secret KEY={source}@api.test")).exits(2).says(message);
    }

    // The runtime runs a command again after a crash.
    let server = TestServer::start(|_| Response::ok(""));
    let (url, host) = (server.url("/"), server.host());
    let secret = format!("KEY=cmd:test -e again && yes; touch again; echo first@{host}");
    let flags = ["--url", &url, "--header", "authorization: $KEY", "--ask-net", &host, "--secret", &secret];
    home.detach(&[&[guest("guests"), "net_send"], &flags[..]].concat());
    let approval = home.wait_for_pending(1).remove(0);
    home.kill_runtime();
    home.plane(&["approve", approval["id"].as_str().unwrap()]).ok();
    let item = home.wait_for_pending(1).remove(0);
    assert!(item["kind"] == "secret" && item.to_string().contains("than 16384"), "{item}");
}

#[test]
fn a_reply_has_256_headers() {
    let server = TestServer::start(|request| {
        // The server adds its date and the length.
        (2..request.path[1..].parse().unwrap()).fold(Response::ok("ok"), |reply, _| reply.header("a", "b"))
    });
    let home = TestHome::new();
    let get = |path| run(&home, &format!("net_get --url {} --allow-net {}", server.url(path), server.host()));
    get("/256").ok();
    get("/257").exits(1).says("more than 256 headers");
}

#[test]
fn a_models_reply_and_its_script_are_limited() {
    let (home, server) = (TestHome::new(), chat::server(|_| chat::calls(&vec![("look", json!({})); 1025])));
    let script = hollow(&home, "script.json", (16 << 20) + 1);
    let scripted = format!("[models.scripted]\nprovider = 'scripted'\nfile = {script:?}\n");
    home.configure(&(chat::section("eager", &server.url("/v1"), "key = 'none'\nattempts = 1") + &scripted));
    for (model, message) in [("eager", "more than 1024 tool calls"), ("scripted", "larger than 16 MiB")] {
        run(&home, &format!("model_say --text hi --model {model} --allow-model {model}")).exits(1).says(message);
    }
}

#[test]
fn names_and_files_past_a_limit_are_refused() {
    let (home, guests, name) = (TestHome::new(), guest("guests"), "n".repeat(65));
    let hook = |name| ["hook", "start", name, guests, "pass_on"];
    home.write("key", "whsec_b2xk\n".repeat(1490));
    home.write("large/plane.toml", " ".repeat((1 << 20) + 1));
    home.write("named/plane.toml", format!("name = '{}'", &name[..61]));
    let cases: [(&[&str], &str); 7] = [
        (&["token", "create", &name, "--role", "view"], "at most 64"),
        (&hook(&name), "at most 64"),
        (&["schedule", "add", &name, "* * * * *", guests, "interview"], "at most 64"),
        (&["run", guests, "interview", "--queue", &name], "at most 64"),
        (&[&hook("orders")[..], &["--signature-key", "key"]].concat(), "larger than 16 KiB"),
        (&["pack", "large"], "larger than 1 MiB"),
        (&["pack", "named"], "up to 60"),
    ];
    for (args, message) in cases {
        let refused = home.plane(args).says(message);
        assert!(matches!(refused.code, Some(1 | 2)), "{refused:?}");
    }
}

#[test]
fn a_registrys_reply_is_small_and_near() {
    let registry = TestServer::start(|request| match request.path.contains("large") {
        true => Response::ok(vec![b' '; (4 << 20) + 1]),
        false => Response::new(307, "").header("location", &request.path),
    });
    let home = TestHome::new();
    for (name, message) in [("large", "larger than 4 MiB"), ("round", "more than 10 redirects")] {
        let mut install = home.command(&["install", &format!("{}/{name}", registry.host()), "--yes"]);
        Running::start(install.env("DOCKER_CONFIG", &home.work)).finish().exits(1).says(message);
    }
    assert_eq!(registry.requests().len(), 1 + 11);
}

#[test]
fn a_case_skips_2000_waits() {
    let home = TestHome::new();
    home.write("cases/long.json", json!({ "node": "overdo", "input": { "what": "waits", "n": 2001 } }).to_string());
    home.plane(&["test", "--plugin", guest("guests")]).exits(1).says("still going after 2000 waits");
}

#[test]
fn a_request_past_a_limit_is_refused() {
    let home = TestHome::new();
    let (server, token) = (home.serve(), home.token("ada", "admin"));
    let authorization = ("Authorization", &*format!("Bearer {token}"));
    let status = |more: &[(&str, &str)]| server.send("GET", "/api/me", &[&[authorization], more].concat(), b"").status;
    assert_eq!([60_000, 200_000].map(|length| status(&[("a", &"b".repeat(length))])), [200, 431]);
    // Three more are added.
    assert_eq!([96, 97].map(|count| status(&vec![("a", "b"); count])), [200, 431]);

    server.get(&token, "/api/runs?limit=10000").json(200);
    assert!(server.get(&token, "/api/runs?limit=10001").json(400).to_string().contains("from 1 to 10000"));
    let upload = server.send("POST", "/api/plugins", &[authorization, ("Content-Length", "300000000")], b"");
    assert!(upload.json(413).to_string().contains("at most 256 MiB"));
}
