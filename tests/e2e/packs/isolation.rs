//! A pack that tries to go past its grants, its dependency's and its consent.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use super::{asks, attempt, input, install, pack, project};
use crate::support::{Response, Running, TestHome, TestServer, guest};

/// Packs `name`, and gives the table that makes it a dependency.
fn dependency(home: &TestHome, name: &str, manifest: &str) -> String {
    let file = pack(home, name, manifest);
    let digest = &home.json(&["inspect", &file])["digest"];
    format!("[dependencies]\n{name} = {{ from = {file:?}, digest = {digest} }}\n")
}

fn call(node: &str, deeds: Value) -> Value {
    json!({ "call": { "node": node, "deeds": deeds } })
}

#[test]
fn each_attempt_is_refused_and_listed() {
    let home = TestHome::new();
    let [asked, denied, unasked] = [(); 3].map(|()| TestServer::start(|_| Response::ok("served")));
    for path in ["shared/a", "own/a", "theirs/a", "private/a"] {
        home.write(path, "a");
    }
    let theirs = asks(&["read=shared", "read=theirs"]);
    let helper = dependency(&home, "helper", &format!("entry = \"attempt\"\n{theirs}"));
    let hosts = [format!("net=GET {}", asked.host()), format!("net={}", denied.host())];
    let own = asks(&["read=shared", "read=own", &hosts[0], &hosts[1]]);
    install(&home, "sly", &format!("{own}{helper}"), &["--deny", "4"]);
    // Nor do standing grants and flags give it what it was denied or did not ask for.
    home.configure(&format!("[grants]\nallow-net = [{:?}]\n", denied.host()));

    let allowed = json!([{ "read": "own/a" }, { "get": asked.url("/") }, call("helper/attempt", json!([{ "read": "shared/a" }]))]);
    assert_eq!(attempt(&home, "sly", allowed, &[]), json!(["a", "served", ["a"]]));
    let deeds = json!([
        { "read": "private/a" },
        { "read": "own/../private/a" },
        { "write": "own/b" },
        { "post": asked.url("/") },
        { "get": unasked.url("/") },
        { "get": denied.url("/") },
        call("helper/inner", json!([])),
        call("helper/attempt", json!([{ "read": "own/a" }, { "read": "theirs/a" }, { "get": asked.url("/") }])),
    ]);
    let flags = ["--allow-read", "private", "--allow-net", &unasked.host()];
    let tried = home.plane(&[&["run", "sly", "--input", &input(deeds)][..], &flags].concat()).ok();
    let mut expected = vec![json!("refused"); 7];
    expected.push(json!(["refused", "refused", "refused"]));
    assert_eq!(tried.says("`sly` does not ask for").json(), json!(expected));
    assert_eq!([&asked, &denied, &unasked].map(|server| server.requests().len()), [1, 0, 0]);

    let shown = home.json(&["show", "last"]);
    assert_eq!(shown["refusal_count"], 10, "{shown:#}");
    for words in ["private/a", "own/b", "may not send POST", &denied.host(), "not an entry node", "theirs/a"] {
        assert!(shown["refusals"].to_string().contains(words), "no {words} in {shown:#}");
    }
    assert!(home.plane(&["show", "last"]).ok().stdout.contains("private/a"));
    home.plane(&["replay", "last"]).ok();
}

#[test]
fn only_the_users_own_argument_grants() {
    let home = TestHome::new();
    let [named, other] = [(); 2].map(|()| TestServer::start(|_| Response::ok("served")));
    home.write("named/a", "a");
    home.write("private/a", "secret");
    let requests = asks(&["read=--source", "net=GET --site"]);
    let helper = dependency(&home, "helper", &requests);
    install(&home, "tool", &format!("{requests}{helper}"), &[]);

    let deeds =
        json!([{ "read": "named/a" }, { "read": "private/a" }, { "get": named.url("/b") }, { "get": other.url("/") }]);
    let given = ["--source", "named", "--site", &named.url("/a")];
    assert_eq!(attempt(&home, "tool", deeds.clone(), &given), json!(["a", "refused", "served", "refused"]));
    // `private` is the default of `--source`, in the pack's own node and in the one that it calls.
    assert_eq!(attempt(&home, "tool", deeds, &[]), json!(["refused", "refused", "refused", "refused"]));
    let through = json!([call("helper/attempt", json!([{ "read": "private/a" }, { "read": "named/a" }]))]);
    assert_eq!(attempt(&home, "tool", through, &given), json!([["refused", "a"]]));
    home.plane(&["run", "tool", "--site", "*"]).exits(2).says("--site");
    home.plane(&["run", "tool", "--source", "absent"]).exits(2).says("`--source`: cannot grant `absent`");
}

#[test]
fn what_is_to_be_written_need_not_exist() {
    let home = TestHome::new();
    install(&home, "tool", &asks(&["write=--source", "write=log.txt"]), &[]);
    let deeds = json!([{ "write": "report.txt" }, { "write": "log.txt" }, { "write": "beside.txt" }]);
    assert_eq!(attempt(&home, "tool", deeds, &["--source", "report.txt"]), json!(["ok", "ok", "refused"]));
    assert_eq!(fs::read_to_string(home.work.join("report.txt")).unwrap(), "written");
}

#[test]
fn a_standing_ask_holds_for_a_pack() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("served")));
    install(&home, "tool", &asks(&[&format!("net={}", server.host())]), &[]);
    home.configure(&format!("[grants]\nask-net = [{:?}]\n", server.url("/pay")));
    let deeds = input(json!([{ "get": server.url("/") }, { "post": server.url("/pay") }]));
    home.plane(&["run", "tool", "--no-wait", "--input", &deeds]).exits(3);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_packs_plugins_call_each_other_and_share_its_data_and_configuration() {
    let home = TestHome::new();
    home.write("mix/notes/a.txt", "bundled");
    let (rust, command) = (guest("pack-guest"), std::path::Path::new(guest("commands")).with_file_name("echo.wasm"));
    let plugins = format!("[plugins]\nmix = {rust:?}\nother = {rust:?}\necho = {command:?}\n");
    home.write("mix/plane.toml", format!("entry = [\"attempt\", \"other/inner\"]\ndata = \"notes\"\n{plugins}"));
    home.plane(&["install", "./mix", "--yes"]).ok();
    home.configure("[plugins.mix.config]\nmotto = \"shared\"\n");
    let deeds = json!([{ "read": "/pack/notes/a.txt" }, "setting", call("mix/inner", json!([]))]);
    assert_eq!(home.run(&["mix", "inner", "--input", &input(deeds)]), json!(["bundled", "shared", []]));
    let deeds = json!([call("other/attempt", json!(["setting"])), call("echo/main", json!([]))]);
    assert_eq!(attempt(&home, "mix", deeds, &[]), json!([["shared"], { "deeds": [] }]));
    home.plane(&["replay", "last"]).ok();
}

#[test]
fn a_requested_path_is_not_granted_through_a_link() {
    let home = TestHome::new();
    home.write("private/a", "secret");
    home.write("user/notes/a", "a");
    symlink("private", home.work.join("data")).unwrap();
    install(&home, "tool", &asks(&["read=data", "read=~/notes"]), &[]);
    let mut command =
        home.command(&["run", "tool", "--input", &input(json!([{ "read": "data/a" }, { "read": "~/notes/a" }]))]);
    let tried = Running::start(command.env("HOME", home.work.join("user"))).finish().ok();
    assert_eq!(tried.says("it is a link").json(), json!(["refused", "a"]));
}

#[test]
fn packs_keep_their_configuration_secrets_and_mailboxes() {
    let home = TestHome::new();
    let server =
        TestServer::start(|request| Response::ok(request.header("authorization").map_or(0, str::len).to_string()));
    let requests = asks(&[&format!("net={}", server.host()), &format!("secret=TOKEN@{}", server.host())]);
    install(&home, "bank", "", &[]);
    // The dependency goes by the name of an installed pack.
    let namesake = dependency(&home, "bank", &format!("{requests}[config]\nmotto = \"bundled\"\n"));
    install(&home, "shop", &format!("{requests}{namesake}"), &[]);
    home.configure("[plugins.bank.config]\nmotto = \"the bank's\"\n[plugins.shop.config]\nmotto = \"the shop's\"\n");

    let passed = ["secret=TOKEN".into(), format!("net={}", server.host())];
    let deeds = json!([
        "setting",
        { "authorize": server.url("/") },
        call("bank/attempt", json!(["setting", { "variable": "TOKEN" }, call("shop/attempt", json!(["setting"]))])),
        { "call": { "node": "bank/attempt", "deeds": [{ "authorize": server.url("/") }], "grants": passed } },
        { "load": ["bank", ["setting", { "variable": "TOKEN" }]] },
    ]);
    let tried =
        Running::start(home.command(&["run", "shop", "--input", &input(deeds)]).env("TOKEN", "twelve-bytes")).finish();
    assert_eq!(tried.ok().json(), json!(["the shop's", "19", ["bundled", null, "invalid"], ["19"], ["own", null]]));
    home.plane(&["run", "shop", "hand_over", "--node", "bank/attempt"])
        .exits(1)
        .says("cannot hand this node's mailbox");

    // Both nodes listen, but a command is for the run's own pack, and no other pack can send one.
    let listen = json!([call("bank/attempt", json!(["ask", { "receive": 0 }])), { "receive": 600_000 }]);
    let run = home.detach(&["shop", "--input", &input(listen)]);
    let question = home.wait_for_pending(1);
    assert_eq!(attempt(&home, "bank", json!([{ "notify": run }]), &[]), json!(["refused"]));
    let sending = home.spawn(&["send", &run, "pay"]);
    crate::support::wait_until("the command", || home.plane(&["events", &run]).stdout.contains("delivered"));
    home.plane(&["answer", question[0]["id"].as_str().unwrap(), "yes"]).ok();
    sending.finish().ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], json!([["yes", false], true]));
}

#[test]
fn a_dependency_is_pinned_by_its_digest() {
    let home = TestHome::new();
    let pinned = dependency(&home, "helper", "version = \"1\"");
    project(&home, "tool", &pinned.replace("\"sha256:", "\"sha256:0"));
    home.plane(&["pack", "src/tool"]).exits(1).says("the dependency `helper`").says("write `digest = ");
    project(&home, "tool", &pinned);
    assert_eq!(attempt(&home, "src/tool", json!([call("helper/attempt", json!(["setting"]))]), &[]), json!([["own"]]));
    project(&home, "tool", "[dependencies]\nhelper = { from = \"../../helper.pack\" }");
    home.plane(&["pack", "src/tool"]).exits(1).says("not pinned by a digest");
}

#[test]
fn bundled_data_can_be_read_and_not_changed() {
    let home = TestHome::new();
    for (path, text) in [("notes/a.txt", "a"), ("notes/deep/b.txt", "b"), ("notes/.env", "hidden"), ("unlisted", "no")]
    {
        home.write(&format!("src/tool/{path}"), text);
    }
    install(&home, "tool", "data = [\"notes\"]", &[]);
    let deeds = json!([
        { "list": "/pack" }, { "list": "/pack/notes" }, { "read": "/pack/notes/deep/../deep/b.txt" },
        { "write": "/pack/notes/a.txt" }, { "read": "/pack/notes/a.txt" }, { "read": "/pack/unlisted" },
    ]);
    let expected = json!([["notes"], ["a.txt", "deep"], "b", "error", "a", "error"]);
    for target in ["tool", "src/tool"] {
        assert_eq!(attempt(&home, target, deeds.clone(), &[]), expected);
    }
}

#[test]
fn a_run_loads_plugins_under_its_own_grants_and_replays_without_them() {
    let home = TestHome::new();
    home.write("data/a", "a");
    home.write("private/a", "secret");
    home.write("data/junk.wasm", "junk");
    fs::copy(guest("pack-guest"), home.work.join("data/made.wasm")).unwrap();
    install(&home, "late", &asks(&["read=data", "read=private"]), &[]);
    let reads = json!([{ "read": "data/a" }, { "read": "private/a" }]);
    let deeds = json!([
        { "load": ["late", reads] }, { "load-file": ["data/made.wasm", reads] },
        { "load": ["../late", []] }, { "load-file": ["data/junk.wasm", []] }, "ask", { "load": ["late", []] },
    ]);
    let run = home.detach(&[guest("pack-guest"), "--input", &input(deeds), "--allow-read", "data"]);
    let question = home.wait_for_pending(1);
    home.plane(&["uninstall", "late"]).ok();
    fs::remove_file(home.work.join("data/made.wasm")).unwrap();
    home.kill_runtime();
    home.plane(&["answer", question[0]["id"].as_str().unwrap(), "yes"]).ok();
    let expected = json!([["a", "refused"], ["a", "refused"], "invalid", "invalid", "yes", "invalid"]);
    assert_eq!(home.wait_for_status(&run, "done")["result"], expected);
    let digest = home.json(&["inspect", guest("pack-guest")])["digest"].as_str().unwrap().to_owned();
    assert!(home.plane(&["events", &run]).ok().stdout.contains(&format!("load the plugin {}", &digest[..12])));
    home.plane(&["replay", &run]).ok();
    home.plane(&["verify", &run]).ok();
}

#[test]
fn the_smallest_manifest_allows_the_run_and_no_more() {
    let home = TestHome::new();
    let server = TestServer::start(|_| Response::ok("served"));
    for path in ["data/used", "data/unused", "out/old", "given/a"] {
        home.write(path, "a");
    }
    let deeds = json!([
        { "read": "data/used" }, { "write": "out/new" }, { "read": "out/old" }, { "read": "given/a" },
        { "get": server.url("/v1/a") }, { "get": server.url("/v1/b?page=2") },
    ]);
    let wide = ["--allow-write", ".", "--allow-net", &server.host(), "--source", "given"];
    let results = attempt(&home, guest("pack-guest"), deeds.clone(), &wide);
    let section = home.plane(&["grants", "--from", "last"]).ok().stdout;
    let asked = Vec::from_iter(section.lines().filter(|line| line.contains('=') && !line.starts_with("reason")));
    let net = format!("net = \"GET {}\"", server.url("/v1"));
    assert_eq!(asked, ["read = \"--source\"", "read = \"data/used\"", "write = \"out\"", &net]);

    install(&home, "least", &section, &[]);
    assert_eq!(attempt(&home, "least", deeds, &["--source", "given"]), results);
    let more = json!([{ "read": "data/unused" }, { "get": server.url("/v2") }]);
    assert_eq!(attempt(&home, "least", more, &[]), json!(["refused", "refused"]));
}

#[test]
fn a_run_token_carries_a_packs_run_on_with_the_servers_secret() {
    let home = TestHome::new();
    let host =
        TestServer::start(|request| Response::ok(request.header("authorization").map_or(0, str::len).to_string()));
    install(&home, "shop", &asks(&[&format!("net={}", host.host()), &format!("secret=TOKEN@{}", host.host())]), &[]);
    let token = home.token("clerk", "run");
    home.plane(&["runtime", "stop"]).ok();
    let server = home.serve_with("127.0.0.1:0", &[("TOKEN", "twelve-bytes")]);
    let deeds = json!(["ask", { "authorize": host.url("/") }]);
    server.post(&token, "/api/runs", &json!({ "plugin": "shop", "input": { "deeds": deeds }, "wait": 170 })).json(201);
    server.post(&token, "/api/runs/last/cancel", &json!({ "force": true, "wait": 170 })).json(200);
    server.post(&token, "/api/runs/last/retry", &json!({})).json(200);
    home.plane(&["answer", home.wait_for_pending(1)[0]["id"].as_str().unwrap(), "yes"]).ok();
    assert_eq!(home.plane(&["follow", "last", "--no-wait"]).ok().json()[1], "19");
}

#[test]
fn a_secret_in_basic_credentials_is_among_what_a_run_needed() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("in")));
    let (url, host) = (server.url("/"), server.host());
    let secret = format!("TOKEN=file:{}@{host}", home.write("key", "hunter2hunter2"));
    // `user:` and the placeholder.
    let header = "Authorization: Basic dXNlcjpwbGFuZS1zZWNyZXQtVE9LRU4tcGxhY2Vob2xkZXI=";
    home.run(&[
        guest("guests"),
        "net_send",
        "--url",
        &url,
        "--header",
        header,
        "--allow-net",
        &host,
        "--secret",
        &secret,
    ]);
    assert!(home.plane(&["grants", "--from", "last"]).ok().stdout.contains("secret = \"TOKEN@"));
}
