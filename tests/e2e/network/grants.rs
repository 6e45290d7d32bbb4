use serde_json::json;

use crate::support::{Response, Running, TestHome, TestServer, guest};

#[test]
fn no_request_reaches_what_was_not_granted() {
    let home = TestHome::new();
    let other = TestServer::start(|_| Response::ok("other"));
    let elsewhere = other.url("/v1/x");
    let server = TestServer::start(move |request| match request.path.as_str() {
        "/v1/away" => Response::new(302, "").header("location", &elsewhere),
        "/v1/up" => Response::new(302, "").header("location", "/admin"),
        "/v1/along" => Response::new(302, "").header("location", "/v1/x"),
        _ => Response::ok("granted"),
    });
    let grant = format!("GET {}", server.url("/v1/"));
    let get = |url: &str| home.plane(&["run", guest("guests"), "net_get", "--url", url, "--allow-net", &grant]);

    assert_eq!(get(&server.url("/v1/along")).ok().json(), "granted");
    get(&server.url("/v1/away")).exits(1).says(&format!("--allow-net {}", other.host()));
    get(&other.url("/v1/x")).exits(1).says("may not connect");
    get(&format!("http://{}@{}/v1/x", server.host(), other.host())).exits(1);
    get(&server.url("/v1/x").replace("127.0.0.1", "127.0.0.1.localhost")).exits(1).says("may not connect");
    for path in ["/v1/up", "/v1/../admin", "/v1/%2e%2e/admin", "/v1/..%2fadmin", "/v12"] {
        get(&server.url(path)).exits(1).says("may not send GET");
    }
    let post = ["net_send", "--method", "POST", "--url", &server.url("/v1/x"), "--allow-net", &grant];
    home.plane(&[&["run", guest("guests")], &post[..]].concat()).exits(1).says("--allow-net 'POST http://");

    assert!(other.requests().is_empty());
    let paths = Vec::from_iter(server.requests().into_iter().map(|request| request.path));
    assert_eq!(paths, ["/v1/along", "/v1/x", "/v1/away", "/v1/up"]);
}

#[test]
fn a_child_keeps_only_what_it_is_passed_and_gains_nothing() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("ok")));
    let run = |path: &str, keep: &str| {
        let (url, keep, grant) = (server.url(path), format!("net={}", server.url(keep)), server.url("/a"));
        home.plane(&["run", guest("guests"), "net_narrowed", "--url", &url, "--keep", &keep, "--allow-net", &grant])
    };
    run("/a/b", "/a/b").ok();
    run("/a/c", "/a/b").exits(1);
    run("/z", "/").exits(1);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_request_under_an_ask_waits_for_a_person() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let (url, host, ask) = (server.url("/pay"), server.host(), format!("POST {}", server.host()));
    let pay = [guest("guests"), "net_send", "--method", "POST", "--url", &url, "--body", "100 to Ada"];
    let pay = [&pay[..], &["--allow-net", &host, "--ask-net", &ask]].concat();
    let decide = |decision: &str| {
        let run = home.detach(&pay);
        let item = home.wait_for_pending(1).remove(0);
        assert!(item["kind"] == "approval" && item.to_string().contains("100 to Ada"), "{item}");
        home.kill_runtime();
        assert!(server.requests().is_empty());
        home.plane(&[decision, item["id"].as_str().unwrap()]).ok();
        run
    };
    home.wait_for_status(&decide("reject"), "failed");
    assert_eq!(home.wait_for_status(&decide("approve"), "done")["result"]["body"], "paid");
    assert!(matches!(&server.requests()[..], [only] if only.text() == "100 to Ada"));
}

#[test]
fn a_request_goes_through_the_proxy_of_the_shell_that_started_its_run() {
    let (home, proxy) = (TestHome::new(), TestServer::start(|_| Response::ok("proxied")));
    home.plane(&["runtime", "start"]).ok();
    // Plane never proxies 127.0.0.1. This address also means this machine, and takes no look-up.
    let target = TestServer::start(|_| Response::ok("direct"));
    let url = target.url("/x").replace("127.0.0.1", "0.0.0.0");
    let mut command = home.command(&["run", guest("guests"), "net_get", "--url", &url, "--allow-net", &url]);
    let output = Running::start(command.env("http_proxy", format!("http://me:hunter2@{}", proxy.host()))).finish();
    assert_eq!(output.ok().json(), "proxied");
    assert_eq!(proxy.requests()[0].path, url);
    assert!(!home.plane(&["events", "last", "--json"]).ok().stdout.contains("hunter2"));
}

#[test]
fn a_node_sees_only_the_variables_that_it_was_granted() {
    let home = TestHome::new();
    let run = |flags: &[&str]| {
        let mut command = home.command(&[&["run", guest("guests"), "net_variables"], flags].concat());
        Running::start(command.env("REGION", "north").env("API_TOKEN", "hunter2").env_remove("ABSENT")).finish()
    };
    assert_eq!(run(&[]).ok().json(), json!({}));
    let granted = run(&["--allow-env", "REGION", "--allow-env", "MODE=a=b"]).ok().json();
    assert_eq!(granted, json!({ "REGION": "north", "MODE": "a=b" }));
    home.plane(&["replay", "last"]).ok();
    run(&["--allow-env", "API_TOKEN"]).exits(2).says("--secret API_TOKEN@HOST");
    run(&["--allow-env", "ABSENT"]).exits(2).says("is not set");
}
