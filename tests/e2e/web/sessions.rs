//! Signing in, and what a cookie is good for.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::support::{Running, Served, TestHome, blocks, guest, wait_for};

const JSON: (&str, &str) = ("Content-Type", "application/json");

fn sign_in(served: &Served, token: &str) -> String {
    let reply = served.send("POST", "/sign-in", &[JSON], json!({ "token": token }).to_string().as_bytes());
    let cookie = reply.header("set-cookie").unwrap();
    assert!(cookie.contains("; HttpOnly; SameSite=Lax") && !cookie.contains(token), "{cookie}");
    cookie.split(';').next().unwrap().into()
}

#[test]
fn ui_hands_the_browser_a_private_file_whose_link_works_once() {
    let home = TestHome::new();
    let served = home.serve();
    let opener =
        home.write("bin/xdg-open", "#!/bin/sh\necho \"$@\" > \"$0.part\" && /bin/mv \"$0.part\" \"$0.args\"\n");
    fs::set_permissions(&opener, fs::Permissions::from_mode(0o755)).unwrap();
    let link = Running::start(home.command(&["ui"]).env("PATH", home.work.join("bin"))).finish().ok().stdout;
    let opened = wait_for("the browser", || fs::read_to_string(format!("{opener}.args")).ok());
    assert!(opened.starts_with(home.path.to_str().unwrap()), "{opened}");
    assert!(fs::read_to_string(opened.trim()).unwrap().contains(link.trim()));

    let (site, path) = link.trim().split_at(link.find("/sign-in").unwrap());
    // No other server on this machine goes by that name, so none is sent the cookie.
    let own = served.address.replace("127.0.0.1", ".localhost");
    assert!(site.starts_with("http://plane-") && site.ends_with(&own), "{site}");
    let first = served.send("GET", &format!("{path}&next=//elsewhere.example"), &[], b"");
    assert_eq!((first.status, first.header("location")), (303, Some("/")));
    let cookie = first.header("set-cookie").unwrap().split(';').next().unwrap();
    assert_eq!(served.send("GET", "/new", &[("Cookie", cookie)], b"").status, 200);
    let mut second = served.send("GET", path, &[], b"");
    assert!(second.header("set-cookie").is_none() && second.text().contains("That link has been used"));
}

#[test]
fn a_session_has_its_tokens_roles_and_serves_only_the_page() {
    let home = TestHome::new();
    home.expose("guests", guest("guests"), "");
    let served = home.serve();
    let run = home.detach(&[guest("guests"), "web_terms"]);
    let item = home.wait_for_pending(1)[0]["id"].as_str().unwrap().to_owned();
    let [viewer, admin] = [("v", "view"), ("o", "admin")].map(|(name, role)| sign_in(&served, &home.token(name, role)));
    let send = |method, path: &str, headers: &[(&str, &str)]| {
        let body = json!({ "name": "submit", "context": {}, "items": [item], "decision": "reject" }).to_string();
        served.send(method, path, headers, if method == "POST" { body.as_bytes() } else { b"" }).status
    };
    for page in
        ["/", "/inbox", &format!("/inbox/{item}"), &format!("/runs/{run}"), &format!("/compare?a={run}&b={run}")]
    {
        assert_eq!([send("GET", page, &[]), send("GET", page, &[("Cookie", &viewer)])], [303, 200], "{page}");
        assert_eq!(send("GET", page, &[("Accept", "text/event-stream")]), 401, "{page}");
    }
    let of_run = ["retry", "cancel", "fork", "send"].map(|verb| format!("/runs/{run}/{verb}"));
    for action in
        of_run.into_iter().chain(["/inbox".into(), format!("/inbox/{item}"), "/new?offer=guests&node=web_terms".into()])
    {
        let refusals = [
            send("POST", &action, &[JSON]),
            send("POST", &action, &[JSON, ("Cookie", &viewer)]),
            send("POST", &action, &[JSON, ("Cookie", &admin), ("Origin", "http://127.0.0.1:1")]),
            send("POST", &action, &[("Content-Type", "text/plain"), ("Cookie", &admin)]),
        ];
        assert_eq!(refusals, [401, 403, 403, 415], "{action}");
    }
    assert_eq!(send("POST", "/api/requests/status", &[JSON, ("Cookie", &admin)]), 401);
    assert_eq!((home.json(&["ls"]).as_array().unwrap().len(), home.wait_for_pending(1).len()), (1, 1));

    let mut changes = served.send("GET", "/inbox", &[("Cookie", &admin), ("Accept", "text/event-stream")], b"");
    assert!(changes.event().unwrap()["data"].as_str().unwrap().contains("On what terms"));
    assert_eq!(send("POST", "/sign-out", &[JSON, ("Cookie", &admin)]), 200);
    home.plane(&["reject", &item]).ok();
    assert_eq!((changes.event(), send("GET", "/", &[("Cookie", &admin)])), (None, 303));
    for bad in ["/runs/last?at=x", "/runs/last?view=x", "/?status=x", "/?since=x", "/inbox/x", "/compare"] {
        assert_eq!(send("GET", bad, &[("Cookie", &viewer)]), 400, "{bad}");
    }
}

#[test]
fn a_hundred_and_first_session_ends_the_oldest() {
    let home = TestHome::new();
    let (served, token) = (home.serve(), home.token("ada", "view"));
    let cookies = Vec::from_iter((0..101).map(|_| sign_in(&served, &token)));
    assert_eq!([0, 1, 100].map(|at| served.send("GET", "/", &[("Cookie", &cookies[at])], b"").status), [303, 200, 200]);
}

#[test]
fn the_manuals_commands_work() {
    let home = TestHome::new();
    let _served = home.serve();
    home.run(&[guest("guests"), "web_grow", "--wide", "3"]);
    for line in blocks("web.md", "sh").concat().lines() {
        let words = Vec::from_iter(line.split('#').next().unwrap().split_whitespace().skip(1));
        // With nothing on the path, no browser opens.
        Running::start(home.command(&words).env("PATH", &home.work)).finish().ok();
    }
    let page = home.work.join("run.html");
    assert!(fs::read_to_string(&page).unwrap().contains("web_check"));
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o077, 0);
}
