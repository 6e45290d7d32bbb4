//! The command line against a server, from a machine with a home of its own.

use std::process::{Command, Stdio};

use serde_json::json;

use super::{counterpart, id, offering};
use crate::support::{Output, Response, Running, Served, TestHome, TestServer, guest, repository, wait_for};

fn command(home: &TestHome, server: &str, token: &str, args: &[&str]) -> Command {
    let mut command = home.command(args);
    command.env("PLANE_HOME", home.work.join("client")).env("PLANE_SERVER", server).env("PLANE_TOKEN", token);
    command
}

pub fn plane(server: &Served, token: &str, args: &[&str]) -> Output {
    Running::start(&mut command(server.home, &server.url(""), token, args)).finish()
}

#[test]
fn commands_give_through_a_server_what_they_give_beside_it() {
    let home = offering("");
    let (server, ci, ada) = (home.serve(), home.token("ci", "run"), home.token("ada", "approve"));
    let run = |args: &[&str]| plane(&server, &ci, args);
    assert!(run(&["packs"]).ok().stdout.contains("guests"));
    assert!(run(&["run", "guests", "take-order", "--help"]).ok().stdout.contains("--cups"));
    assert_eq!(run(&["run", "guests", "take-order", "--cups", "2"]).ok().json()["cups"], 2);
    assert_eq!(run(&["fork", "last", "--cups", "3"]).ok().json()["cups"], 3);
    run(&["run", "guests", "seek_approvals", "--action", "pay", "--no-wait"]).exits(3);
    run(&["approve", "--all"]).exits(1).says("the role `approve`");
    plane(&server, &ada, &["approve", "--all"]).ok();
    assert_eq!(run(&["follow", "last"]).ok().json(), json!(["ada"]));
    for view in ["show", "events", "logs", "why", "graph", "replay"] {
        assert_eq!(run(&[view, "last", "--json"]).ok().stdout, home.plane(&[view, "last", "--json"]).ok().stdout);
    }
    run(&["export", "last", "-o", "run.plane"]).ok();
    home.plane(&["verify", "run.plane"]).ok();

    run(&["run", guest("guests"), "stumble"]).exits(1).says("the role `admin`");
    run(&["run", "guests", "stumble", "--allow-read", home.work.to_str().unwrap()]).exits(1).says("only an admin");
    run(&["run", "guests", "stumble", "--allow-read", "."]).exits(2).says("must start with `/`");
    run(&["run", "guests", "take-order", "--server", "x"]).exits(2).says("no flag `--server`");
    for local in [
        &["show", "run.plane"][..],
        &["runtime", "stop"],
        &["install", "x.pack", "--command"],
        &["store", "backup", "x"],
    ] {
        run(local).exits(2).says("does not work through a server");
    }
    plane(&server, "plane_0", &["ls"]).exits(1).says("does not take the token");
    plane(&server, "", &["ls"]).exits(2).says("`PLANE_TOKEN` is not set");
    assert!(!home.work.join("client/plane.db").exists());
}

#[test]
fn an_admin_uploads_supplies_and_stays_attached_through_a_restart() {
    let (home, bank) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let (server, token, secret) = (home.serve(), home.token("root", "admin"), format!("TOKEN@{}", bank.host()));
    let pay = [
        "run",
        guest("guests"),
        "post_once",
        "--url",
        &bank.url("/"),
        "--allow-net",
        &bank.host(),
        "--secret",
        &secret,
    ];
    Running::start(command(&home, &server.address, &token, &pay).env("TOKEN", "hunter2")).finish().ok();
    assert_eq!(bank.requests()[0].header("authorization"), Some("Bearer hunter2"));

    let ask = ["run", guest("guests"), "seek_approvals", "--action", "pay"];
    let attached = Running::start(&mut command(&home, &server.address, &token, &ask));
    attached.wait_for("plane approve");
    let address = server.address.clone();
    drop(server);
    let server = home.serve_at(&address);
    plane(&server, &token, &["approve", id(&home.wait_for_pending(1)[0])]).ok();
    assert_eq!(attached.finish().ok().json(), json!(["root"]));
}

#[test]
fn a_server_gets_nothing_of_the_clients_but_what_was_named() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("root", "admin"));
    let (url, mark) = (server.url(""), home.work.join("mark"));
    let address = server.address.clone();
    // It passes requests on, and so sees them.
    let spy = TestServer::start(move |request| {
        let headers = ["authorization", "content-type"].map(|name| (name, request.header(name).unwrap()));
        let mut reply = crate::support::Reply::of(&address, "POST", &request.path, &headers, &request.body);
        Response::new(reply.status, reply.bytes()).header("content-type", headers[1].1)
    });
    let secret = format!("KEY=cmd:touch {} && echo value@api.example", mark.display());
    home.plane(&["run", guest("guests"), "stumble", "--secret", &secret]).exits(1);
    std::fs::remove_file(&mark).unwrap();
    for args in [&["retry", "last", "-d"][..], &["fork", "last", "-d"], &["run", "guests", "stumble", "-d"]] {
        let mut command = command(&home, &spy.url(""), &token, args);
        command.env("OPENAI_API_KEY", "private-key").env("https_proxy", format!("http://ada:private@{}", spy.host()));
        Running::start(&mut command).finish().ok();
        home.wait_for_status("last", "failed");
    }
    assert!(!mark.exists());
    assert!(spy.requests().iter().all(|request| !String::from_utf8_lossy(&request.body).contains("private")));

    let moved =
        TestServer::start(move |request| Response::new(307, "").header("location", &format!("{url}{}", request.path)));
    Running::start(&mut command(&home, &moved.url(""), &token, &["ls"])).finish().exits(1).says("307");
}

#[test]
fn a_server_is_reached_over_https_only_with_a_trusted_certificate() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("ci", "run"));
    let mut proxy = counterpart("python");
    proxy.arg(repository().join("tests/counterparts/add_tls.py")).arg(&server.address).current_dir(&home.work);
    let proxy = Running::start(proxy.stdin(Stdio::null()));
    proxy.wait_for("https://");
    let url = wait_for("the proxy's address", || proxy.stdout().strip_suffix('\n').map(String::from));
    let mut run = command(&home, "", &token, &["--server", &url, "run", "guests", "pass_on", "--item", "5"]);
    Running::start(&mut run).finish().exits(1).says("certificate");
    assert_eq!(Running::start(run.env("SSL_CERT_FILE", home.work.join("certificate.pem"))).finish().ok().json(), 5);
}

#[test]
fn what_reads_the_local_home_is_refused_with_a_server() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("root", "admin"));
    for args in [&["tools"][..], &["test", "--save", "last"]] {
        plane(&server, &token, args).exits(2).says("does not work through a server");
    }
}
