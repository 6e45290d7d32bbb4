//! Who may do what.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{id, offering, remote, start};
use crate::support::{Response, TestHome, TestServer, guest, repository};

const ROLES: [&str; 4] = ["view", "run", "approve", "admin"];

/// `path` with a word in the place of each part that varies.
fn filled(path: &str) -> String {
    Vec::from_iter(path.split('/').map(|part| if part.starts_with('{') { "guests" } else { part })).join("/")
}

/// The path of every route that the source under `directory` mounts.
fn mounted(directory: &Path) -> Vec<String> {
    let of_file = |path: &Path| {
        let source = fs::read_to_string(path).unwrap_or_default();
        let after_calls = source.split(".route(").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('"'));
        Vec::from_iter(after_calls.map(|rest| rest.split('"').next().unwrap().to_owned()))
    };
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { mounted(&path) } else { of_file(&path) }).collect()
}

#[test]
fn every_route_holds_each_caller_to_its_role() {
    let home = offering("");
    let (server, tokens) = (home.serve(), ROLES.map(|role| format!("Bearer {}", home.token(role, role))));
    // No body is whole, so whoever is let in gets no further.
    let send = |method: &str, path: &str, token: Option<&str>| {
        let body = if method == "POST" { "{\"" } else { "" };
        server.send(method, &filled(path), token.map(|token| ("Authorization", token)).as_slice(), body.as_bytes())
    };
    let document = send("GET", "/api/openapi.json", Some(&tokens[0])).json(200);
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let status = |token| send(&method.to_uppercase(), path, token).status;
            let Some(needs) = operation["x-roles"].as_array() else {
                assert!(["/healthz", "/hooks/{name}"].contains(&&**path), "{path} is open to all");
                continue;
            };
            assert_eq!([status(None), status(Some("Bearer plane_0"))], [401; 2], "{method} {path}");
            for (role, token) in ROLES.iter().zip(&tokens) {
                let (is_allowed, status) =
                    (*role == "admin" || needs.iter().any(|it| it == role || it == "view"), status(Some(token)));
                let expected: &[u16] = if is_allowed { &[200, 400, 404] } else { &[403] };
                assert!(expected.contains(&status), "{method} {path} gives {role} {status}");
            }
        }
    }
    let requests = "stop listen add-plugin find-plugin open-pack change-pack upgrade purge clear erase export back-up release \
        show-config add-schedule pause-schedule remove-schedule add-hook remove-hook create-token revoke-token list-tokens";
    for name in requests.split_whitespace() {
        assert_eq!(document["paths"][format!("/api/requests/{name}")]["post"]["x-roles"], json!(["admin"]), "{name}");
    }

    let mut others = mounted(&repository().join("host/server/src"));
    others.retain(|path| document["paths"].get(path).is_none() && !path.starts_with("/api/requests/"));
    assert!(others.iter().any(|path| path == "/mcp"), "{others:?}");
    for (path, method) in others.iter().flat_map(|path| [(path, "GET"), (path, "POST"), (path, "DELETE")]) {
        let reply = send(method, path, None);
        let is_sent_to_sign_in = reply.status == 303 && reply.header("location").unwrap().starts_with("/sign-in");
        let is_open = ["/sign-in", "/sign-out", "/assets/"].iter().any(|start| path.starts_with(start));
        assert!(
            [401, 403, 405].contains(&reply.status) || is_sent_to_sign_in || is_open,
            "{method} {path}: {}",
            reply.status
        );
        for token in &tokens {
            assert!(send(method, path, Some(token)).status < 500, "{method} {path}");
        }
    }
    assert_eq!(home.json(&["ls"]), json!([]));
}

#[test]
fn only_an_admin_goes_beyond_what_is_on_offer() {
    let (open, closed) = (TestServer::start(|_| Response::ok("open")), TestServer::start(|_| Response::ok("closed")));
    let home = offering(&format!("grants.allow-net = {:?}\nlimits.memory = \"64MiB\"", open.host()));
    let (server, token) = (home.serve(), home.token("ci", "run"));
    let refused = |path: &str, body: Value| {
        server.post(&token, &format!("/api/{path}"), &body).json(403)["error"]["field"].take()
    };
    let standing = start(&server, &token, "net_get", json!({ "url": open.url("/") }));
    assert_eq!(standing["result"], "open");
    let failed = start(&server, &token, "net_get", json!({ "url": closed.url("/") }));
    let digest = home.json(&["show", "last"])["digest"].take();

    let begin = |field: &str, value: Value| {
        let mut body = json!({ "plugin": "guests", "node": "net_get", "input": { "url": closed.url("/") } });
        body[field] = value;
        body
    };
    let (grants, higher) = (json!({ "allow-net": [closed.host()] }), json!({ "memory": "65MiB" }));
    for (field, value) in [
        ("grants", &grants),
        ("limits", &higher),
        ("plugin", &digest),
        ("key", &json!("schedule/nightly/1")),
        ("key", &json!("caller/other/guests/m-1")),
        ("labels", &json!({ "notice": "x" })),
        ("labels", &json!({ "caller": "other" })),
        ("labels", &json!({ "queue": "vault" })),
    ] {
        assert_eq!(refused("runs", begin(field, value.clone())), field);
    }
    server.post(&token, "/api/runs", &begin("limits", json!({ "memory": "32MiB" }))).json(201);
    for (action, field, value) in [
        ("retry", "grants", &grants),
        ("retry", "limits", &higher),
        ("retry", "from", &json!(4)),
        ("retry", "with", &json!([digest])),
        ("resume", "grants", &grants),
        ("resume", "limits", &higher),
        ("fork", "grants", &grants),
        ("fork", "limits", &higher),
        ("fork", "with", &json!([digest])),
        ("fork", "labels", &json!({ "queue": "vault" })),
        ("fork", "config", &json!({ "a": "b" })),
        ("fork", "models", &json!({ "*": "b" })),
    ] {
        assert_eq!(refused(&format!("runs/{}/{action}", id(&failed)), json!({ field: value })), field);
    }
    assert_eq!(closed.requests().len(), 0);

    // A run that an admin gave more is no way to borrow it.
    let keeper = home.token("keeper", "run,approve");
    for more in [&["--allow-net", &closed.host()], &["--max-memory", "1GiB"]] {
        let wider = home.detach(&[&[guest("guests"), "keep_tally"], &more[..]].concat());
        let post = |action: &str, body: Value| server.post(&keeper, &format!("/api/runs/{wider}/{action}"), &body);
        for (action, body) in [("fork", json!({})), ("resume", json!({})), ("send", json!({ "command": "finish" }))] {
            assert_eq!(post(action, body).json(403)["error"]["field"], "run");
        }
        post("cancel", json!({ "force": true, "wait": 170 })).json(200);
        assert_eq!(post("retry", json!({})).json(403)["error"]["field"], "run");
    }
    start(&server, &token, "seek_approvals", json!({ "action": "pay" }));
    assert_eq!(refused("runs/last/fork", json!({ "at": "1", "input": { "action": "x", "item": 0 } })), "input");

    home.plane(&["export", id(&standing), "-o", "run.plane"]).ok();
    let file = json!({ "exported": { "file": home.work.join("run.plane") } });
    assert_eq!(refused("requests/show", json!({ "run": file, "complete": true })), "run");
    server
        .post(&home.token("root", "admin"), "/api/requests/show", &json!({ "run": file, "complete": true }))
        .json(200);

    home.configure(&format!("[plugins.guests]\npath = {:?}\nexpose = [\"pass_on\"]", guest("guests")));
    assert_eq!(server.post(&token, "/api/runs", &begin("wait", json!(0))).json(400)["error"]["field"], "node");
    assert_eq!(refused("runs/last/fork", json!({})), "run");
}

#[test]
fn whoever_starts_a_run_answers_its_questions_but_approves_nothing() {
    let home = offering("");
    let (server, ci, other) = (home.serve(), home.token("ci", "run"), home.token("other", "run"));
    let decide =
        |token, item: &Value, how: &str, body| server.post(token, &format!("/api/pending/{}/{how}", id(item)), &body);
    start(&server, &ci, "interview", json!({}));
    start(&server, &ci, "seek_approvals", json!({ "action": "pay" }));
    let [question, approval] = &home.wait_for_pending(2)[..] else { panic!() };
    decide(&other, question, "answer", json!({ "value": "Bo" })).json(403);
    assert_eq!(decide(&ci, question, "answer", json!({ "value": 7 })).json(400)["error"]["field"], "value");
    decide(&ci, question, "answer", json!({ "value": "Ada" })).json(200);
    decide(&ci, approval, "answer", json!({ "value": "yes" })).json(400);
    let by_name = json!({ "items": [approval["id"]], "resolution": { "approve": {} } });
    server.post(&ci, "/api/requests/decide", &by_name).json(403);
}

#[test]
fn a_token_that_starts_runs_changes_only_its_own() {
    let home = offering("");
    let (server, ci, other) = (home.serve(), home.token("ci", "run"), home.token("other", "run"));
    let run = server.post(&ci, "/api/runs", &json!({ "plugin": "guests", "node": "keep_tally" })).json(201);
    let post = |token, action: &str, body: &Value| server.post(token, &format!("/api/runs/last/{action}"), body);
    for (action, body) in [
        ("send", json!({ "command": "add", "input": { "amount": 1 } })),
        ("resume", json!({})),
        ("cancel", json!({ "force": true, "wait": 170 })),
        ("retry", json!({})),
    ] {
        assert!(post(&other, action, &body).json(403).to_string().contains("someone else started"), "{action}");
        post(&ci, action, &body).json(200);
    }
    let may_cancel = |token| server.get(token, &format!("/runs/{}", id(&run))).text().contains("/cancel\"");
    assert!(!may_cancel(&other));
    crate::support::wait_until("the page to offer a cancel", || may_cancel(&ci));
}

#[test]
fn an_installed_pack_gets_no_grant_from_its_callers_input() {
    let home = TestHome::new();
    let (agreed, private) = (home.write("agreed/a", "agreed"), home.write("private/b", "private"));
    let asks = [&agreed, "--source", "."].map(|what| format!("[[grants]]\nread = {what:?}\nreason = \"To read\"\n"));
    home.write(
        "src/plane.toml",
        format!("name = \"reader\"\n{}[plugins]\nreader = {:?}\n", asks.concat(), guest("pack-guest")),
    );
    home.plane(&["pack", "src", "-o", "reader.pack"]).ok();
    let (server, token, admin) = (home.serve(), home.token("ci", "run"), home.token("root", "admin"));
    remote::plane(&server, &token, &["install", "reader.pack", "--yes"]).exits(1).says("the role `admin`");
    remote::plane(&server, &admin, &["install", "reader.pack", "--yes"]).ok();
    let input = json!({ "source": private, "deeds": [{ "read": agreed }, { "read": private }] });
    let body = json!({ "plugin": "reader", "node": "attempt", "input": input, "wait": 170 });
    assert_eq!(home.run(&["reader", "attempt", "--input", &input.to_string()]), json!(["agreed", "private"]));
    let result = server.post(&token, "/api/runs", &body).json(201)["result"].take();
    assert!(result[0] == "agreed" && result[1] != "private", "{result}");

    remote::plane(&server, &admin, &["grants", "reader", "--revoke", "1"]).ok();
    assert_ne!(server.post(&token, "/api/runs", &body).json(201)["result"][0], "agreed");
    home.configure("[plugins.reader]\nexpose = false");
    server.post(&token, "/api/runs", &body).json(404);
    assert_eq!(server.get(&token, "/api/offers").json(200), json!([]));
    remote::plane(&server, &admin, &["uninstall", "reader"]).ok();
    assert_eq!(home.json(&["packs"]), json!([]));
}

#[test]
fn a_token_ends_at_once_and_is_never_stored() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("ci", "run,approve"));
    assert_eq!(server.get(&token, "/api/me").json(200), json!({ "name": "ci", "roles": ["run", "approve"] }));
    home.plane(&["token", "create", "CI"]).exits(1).says("already");
    home.plane(&["token", "create", "hook:x"]).exits(1).says("cannot name a token");
    home.plane(&["token", "create", "x", "--role", "admn"]).exits(2).says("did you mean `admin`");
    for file in ["plane.db", "plane.db-wal"] {
        assert!(!String::from_utf8_lossy(&fs::read(home.path.join(file)).unwrap()).contains(&token[6..]));
    }
    start(&server, &token, "interview", json!({}));
    let mut stream = server.get(&token, "/api/runs/last/stream");
    stream.event().unwrap();
    home.plane(&["store", "backup", "backup"]).ok();
    home.plane(&["token", "revoke", "ci"]).ok();
    server.get(&token, "/api/me").json(401);
    assert!(!stream.text().contains("event: end"));

    let revoked = server.post(&home.token("root", "admin"), "/api/requests/revoke-token", &json!({ "name": "ci" }));
    assert_eq!(revoked.json(404)["error"]["kind"], "missing");

    let brief = home.plane(&["token", "create", "brief", "--expires", "1ms"]).ok().stdout;
    crate::support::wait_until("the token to expire", || server.get(brief.trim(), "/api/me").status == 401);
    let restored = TestHome::new();
    restored.plane(&["store", "restore", home.work.join("backup").to_str().unwrap()]).ok();
    assert_eq!(restored.json(&["token", "ls"]), json!([]));
}

#[test]
fn a_step_is_on_offer_only_if_it_is_named() {
    let home = TestHome::new();
    let (server, token) = (home.serve(), home.token("ci", "run"));
    let offer = |plugin: &str, expose: &str| {
        home.configure(&format!("[plugins.{plugin}]\npath = {:?}\nexpose = {expose}", guest(plugin)));
        server.get(&token, &format!("/api/offers/{plugin}"))
    };
    let nodes = |expose| {
        let offer = offer("payouts", expose).json(200);
        Vec::from_iter(offer["nodes"].as_array().unwrap().iter().map(|node| node["name"].as_str().unwrap().to_owned()))
    };
    assert_eq!(nodes("true"), ["payouts"]);
    let pay = json!({ "plugin": "payouts", "node": "pay" });
    assert_eq!(server.post(&token, "/api/runs", &pay).json(400)["error"]["field"], "node");
    assert_eq!(nodes("['read-rows', 'pay']"), ["read_rows", "pay"]);
    assert_eq!(nodes("'*'").len(), 4);
    assert!(offer("guests", "true").json(409)["error"]["hint"].as_str().unwrap().contains("expose = ["));
}

#[test]
fn nobody_chooses_the_id_of_a_run_that_is_yet_to_start() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("ci", "run"));
    let due = json!(plane_graph::RunId::for_key("schedule/nightly/tomorrow"));
    let begin = json!({ "id": due, "nonce": due, "offer": "guests", "node": "pass_on", "input": { "item": 1 } });
    let [first, again] = [(); 2].map(|()| server.post(&token, "/api/requests/start", &begin).json(200));
    assert_ne!(first["run"], due);
    assert_eq!(again, json!({ "run": first["run"], "created": false }));

    let (new, supplies) = (plane_engine::NewFork::default(), plane_effects::Supplies::default());
    let mut fork = json!({ "run": { "stored": "last" }, "fork": new, "supplies": supplies });
    fork["fork"]["id"] = due;
    assert_eq!(server.post(&token, "/api/requests/fork", &fork).json(403)["error"]["field"], "id");
}

#[test]
fn a_fork_is_not_the_task_of_its_originals_caller() {
    let home = offering("");
    let (server, alice, bob) = (home.serve(), home.token("alice", "run"), home.token("bob", "run"));
    let labels = json!({ "caller": "alice" });
    let body = json!({ "plugin": "guests", "node": "pass_on", "input": { "item": 1 }, "labels": labels, "wait": 170 });
    server.post(&alice, "/api/runs", &body).json(201);
    server.post(&bob, "/api/runs/last/fork", &json!({ "input": { "item": 2 }, "wait": 170 })).json(201);
    assert_eq!(home.json(&["ls", "--label", "caller=alice"]).as_array().unwrap().len(), 1);
}
