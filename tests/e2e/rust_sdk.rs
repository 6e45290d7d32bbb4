//! What the Rust SDK does beyond `conformance`.

use serde_json::json;

use crate::support::{Response, TestHome, TestServer, guest};

#[test]
fn a_redirect_to_another_origin_carries_no_header_or_body() {
    let other = TestServer::start(|_| Response::json(&json!("here")));
    let target = other.url("/landing");
    let first = TestServer::start(move |request| match request.path[1..].parse() {
        Ok(status) => Response::new(status, "").header("location", &target),
        Err(_) => Response::new(302, "").header("location", "loop"),
    });
    let home = TestHome::new();
    let post = |path: &str| {
        let input = json!({ "url": first.url(path), "body": "private", "headers": { "X-Key": "private" } }).to_string();
        let grants = ["--allow-net", &first.host(), "--allow-net", &other.host()];
        home.plane(&[&["run", guest("conformance"), "post", "--input", &input][..], &grants].concat())
    };
    post("/307").exits(1).says("where it was not sent again");
    assert!(other.requests().is_empty());
    assert_eq!(post("/303").ok().json()["body"], "here");
    let landed = &other.requests()[0];
    assert_eq!((&*landed.method, landed.header("x-key"), &*landed.text()), ("GET", None, ""));
    post("/loop").exits(1).says("more than 10 redirects");
}

#[test]
fn a_wrong_url_or_setting_is_named() {
    let home = TestHome::new();
    for url in ["example.com/path", "ftp://example.com", "http://"] {
        home.plane(&["run", guest("conformance"), "get", "--url", url]).exits(1).says("is not an HTTP URL");
    }
    home.configure("[plugins.conformance.config]\ndigits = \"many\"\n");
    home.plane(&["run", guest("conformance"), "settings"]).exits(1).says("digits").says("plane config");
}
