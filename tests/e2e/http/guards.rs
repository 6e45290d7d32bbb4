//! What stands in front of every route.

use std::{io::Write, net::TcpStream};

use serde_json::json;

use super::offering;
use crate::support::{Response, TestHome, TestServer, guest, wait_until};

#[test]
fn other_sites_and_names_are_refused_unless_the_operator_lists_them() {
    let home = TestHome::new();
    home.configure(
        "[server]\nurl = 'https://plane.example'\nhosts = 'Inner.Example'\norigins = ['https://app.example/']",
    );
    let (server, token) = (home.serve(), format!("Bearer {}", home.token("ada", "view")));
    let with = |name, value: &str| server.send("GET", "/api/me", &[("Authorization", &token), (name, value)], b"");
    for host in ["localhost:1", "[::1]:1", "plane.example", "INNER.example.:7526"] {
        with("Host", host).json(200);
    }
    for host in ["evil.example", "localhost.evil.example", "evil.example@localhost", ""] {
        assert_eq!(with("Host", host).json(403)["error"]["field"], "Host");
    }
    server.send("GET", "/healthz", &[("Host", "balancer")], b"").json(200);
    for origin in ["https://evil.example", "null", "http://localhost:1", "http://app.example"] {
        assert_eq!(with("Origin", origin).json(403)["error"]["field"], "Origin");
    }
    for origin in [&server.url(""), "https://plane.example"] {
        let reply = with("Origin", origin);
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), (200, None));
        assert!(reply.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
        assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
    }
    let asks = [("Origin", "https://app.example"), ("Access-Control-Request-Headers", "authorization")];
    let reply = server.send("OPTIONS", "/api/runs", &asks, b"");
    assert_eq!((reply.status, reply.header("access-control-allow-origin")), (204, Some("https://app.example")));
    assert_eq!(reply.header("access-control-allow-credentials"), None);
    server.send("GET", "/api/runs", &asks, b"").json(401);
}

#[test]
fn size_and_rate_are_limited() {
    let home = offering("[server]\nmax-body = '1KiB'");
    let (server, token, other) = (home.serve(), home.token("ci", "run"), home.token("other", "view"));
    let authorization = ("Authorization", &*format!("Bearer {token}"));
    // It is refused without a wait for the body that it announces.
    server.send("POST", "/api/runs", &[authorization, ("Content-Length", "9000000000")], b"").json(413);
    let chunked = format!("800\r\n{}\r\n0\r\n\r\n", " ".repeat(0x800));
    let reply =
        server.send("POST", "/api/runs", &[authorization, ("Transfer-Encoding", "chunked")], chunked.as_bytes());
    assert_eq!(reply.json(413)["error"]["field"], "body");

    home.configure("[server]\nrate = 1");
    let is_slowed = || server.get(&token, "/api/me").header("retry-after").is_some();
    wait_until("the rate to hold", || is_slowed() || is_slowed() || is_slowed());
    server.get(&other, "/api/me").json(200);
}

#[test]
fn keys_and_labels_are_short_text() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("ci", "run"));
    let many = serde_json::Map::from_iter((0..65).map(|name| (name.to_string(), json!(""))));
    for (field, value) in [
        ("key", json!("k".repeat(1025))),
        ("key", json!("a\0")),
        ("labels", json!({ "a": "v".repeat(1025) })),
        ("labels", many.into()),
    ] {
        let body = json!({ "plugin": "guests", "node": "interview", field: value });
        assert_eq!(server.post(&token, "/api/runs", &body).json(400)["error"]["field"], field);
    }
}

#[test]
fn clients_without_a_token_share_a_bounded_memory() {
    let home = TestHome::new();
    home.configure("[server]\nmax-body = '128KiB'");
    let (server, mut stalled) = (home.serve(), Vec::new());
    let send = |size| server.send("POST", "/sign-in", &[], &vec![b'x'; size]).status;
    wait_until("a large body to be refused", || {
        let (mut stream, size) = (TcpStream::connect(&server.address).unwrap(), 128 << 10);
        let head = format!("POST /sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n");
        let _ = stream.write_all((head + &" ".repeat(size - 1)).as_bytes());
        stalled.push(stream);
        send((64 << 10) + 1) == 429
    });
    assert_eq!(send(64 << 10), 400);
    stalled.clear();
    wait_until("room again", || send((64 << 10) + 1) == 400);
}

#[test]
fn a_guest_that_is_granted_the_servers_address_cannot_reach_it() {
    let (home, site) = (TestHome::new(), TestServer::start(|_| Response::ok("fine")));
    let server = home.serve();
    let get = |url: &str| {
        let anywhere = format!("{url}; at=0.0.0.0/0; at=::/0");
        home.plane(&["run", guest("guests"), "net_get", "--url", &format!("{url}/healthz"), "--allow-net", &anywhere])
    };
    let port = server.address.rsplit(':').next().unwrap();
    for host in ["127.0.0.1", "localhost", "api.localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        get(&format!("http://{host}:{port}")).exits(1).says("plane's own API");
    }
    let (agent, tools) = (server.url("/a2a/guests"), format!("http://localhost:{port}/mcp"));
    home.configure(&format!("tools.own.url = {tools:?}"));
    for how in [
        &["agent_card", "--url", &agent, "--allow-agent", &agent][..],
        &["agent_send", "--url", &agent, "--text", "hello", "--allow-agent", &agent],
        &["tool_call", "--tool", "own/stumble", "--allow-tool", "own"],
    ] {
        home.plane(&[&["run", guest("guests")], how].concat()).exits(1).says("plane's own API");
    }
    let token = home.token("ada", "view");
    assert!(!server.get(&token, "/metrics").text().contains("plane_http_requests_total{"));

    // The proxy in front of it is closed too.
    assert_eq!(get(&site.url("")).ok().json(), json!("fine"));
    home.configure(&format!("server.url = {:?}", site.url("")));
    get(&site.url("")).exits(1).says("plane's own API");
}

#[test]
fn serving_says_why_it_cannot_listen_and_stops_on_a_signal() {
    let (home, taken) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    home.plane(&["serve", "--listen", &taken.host()]).exits(1).says("cannot listen on");
    home.plane(&["serve", "--listen", "127.0.0.1"]).exits(1).says("not an address to listen on");
    let server = home.serve_at("0");
    assert!(server.address.starts_with("127.0.0.1:"));
    server.process.wait_for("plane token create");
    home.plane(&["serve", "--listen", "0"]).exits(1).says("another runtime");
    server.process.signal(rustix::process::Signal::TERM);
    server.process.finish().ok();
}
