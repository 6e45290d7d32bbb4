use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::{call, command, home_with, passes_as_a_case, pending, result};
use crate::support::{Running, TestHome, blocks, guest, wait_until};

fn shop() -> TestHome {
    home_with(&json!({ "look": { "text": "3 left", "read_only": true }, "buy": { "does": "echo" } }))
}

#[test]
fn a_node_sees_and_calls_only_what_it_was_granted() {
    let home = shop();
    let list = |flags: &[&str]| home.run(&[&[guest("guests"), "tool_list"], flags].concat());
    assert_eq!(list(&[]), json!([]));
    assert_eq!(list(&["--allow-tool", "*"]), json!(["box/buy", "box/look reads"]));
    assert_eq!(list(&["--allow-tool", "box/look"]), json!(["box/look reads"]));
    let narrowed = ["tool_list_narrowed", "--keep", "tool=box/buy", "--allow-tool", "box"];
    assert_eq!(home.run(&[&[guest("guests")], &narrowed[..]].concat()), json!(["box/buy"]));
    home.plane(&["run", guest("guests"), "tool_list", "--of", "box"]).exits(1).says("--allow-tool box");

    call(&home, "box/buy", &json!({}), &["--allow-tool", "box/look"]).exits(1).says("--allow-tool box/buy");
    call(&home, "box/lok", &json!({}), &[]).exits(1).says("did you mean `box/look`?");
    call(&home, "bag/look", &json!({}), &[]).exits(1).says("[tools.bag]");
    call(&home, "box/buy", &json!([1]), &[]).exits(1).says("JSON object");
    assert_eq!(home.tool_calls("box"), [] as [Value; 0]);
    assert_eq!(call(&home, "box/look", &json!({}), &["--allow-tool", "box/look"]).ok().json(), "3 left");
}

#[test]
fn a_call_is_approved_shown_replayed_forked_and_saved() {
    let (home, order) = (shop(), json!({ "item": "tea" }));
    call(&home, "box/buy", &order, &["--ask-tool", "box", "--no-wait"]).exits(3);
    assert!(home.plane(&["pending"]).ok().stdout.contains("tea") && home.tool_calls("box").is_empty());
    home.plane(&["approve", &pending(&home, "approval", "box/buy")]).ok();
    assert_eq!(result(&home), order);
    assert_eq!(call(&home, "box/buy", &order, &[]).ok().json(), order);
    let run = home.json(&["show", "last"])["id"].as_str().unwrap().to_owned();
    for view in ["why", "events"] {
        let shown = home.plane(&[view, &run]).ok().stdout;
        assert!(shown.contains(r#"use the tool box/buy: {"item":"tea"}"#), "{shown}");
    }

    home.plane(&["replay", &run]).ok();
    assert_eq!(home.plane(&["fork", &run]).ok().json(), order);
    passes_as_a_case(&home, &run);
    let other = json!({ "tool": "box/buy", "arguments": { "item": "gin" } }).to_string();
    home.plane(&["fork", &run, "--input", &other, "--no-wait"]).exits(3);
    home.plane(&["answer", &pending(&home, "proposal", "gin"), "sold out"]).ok();
    assert_eq!(result(&home), "sold out");
    assert!(home.plane(&["diff", &run, "last"]).stdout.contains("gin"));
    assert_eq!(home.tool_calls("box").len(), 2);
}

#[test]
fn a_program_is_shared_gets_a_clean_environment_and_dies_with_the_runtime() {
    let home = TestHome::new();
    let server = home.tool_server("box", &json!({ "where": { "does": "surroundings" }, "spawn": { "does": "spawn" } }));
    home.configure(&format!("{server}env.MODE = \"quiet\"\n"));
    let mut in_foreground = command(&home, "box/where", &json!({}), &["--foreground"]);
    let seen = Running::start(in_foreground.env("UNRELATED", "yes")).finish().ok().json();
    assert_eq!((&seen["variables"]["MODE"], &seen["directory"]), (&json!("quiet"), &json!("/")));
    assert!(["UNRELATED", "PLANE_HOME"].iter().all(|name| seen["variables"].get(name).is_none()), "{seen}");

    let calls = json!({ "calls": vec![("box/where", json!({})); 20] }).to_string();
    let all = home.run(&[guest("guests"), "tool_fan_out", "--input", &calls, "--allow-tool", "box"]);
    let pids = call(&home, "box/spawn", &json!({}), &[]).ok().json();
    assert!(all.as_array().unwrap().iter().all(|seen| seen["pid"] == pids[0]));
    // Where nothing reaps orphans, a dead process keeps its number.
    let lives = |pid: &Value| {
        let is_dead = std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
        test_kill_process(Pid::from_raw(pid.as_i64().unwrap() as i32).unwrap()).is_ok() && !is_dead
    };
    assert!(lives(&pids[0]) && lives(&pids[1]));
    home.kill_runtime();
    wait_until("the servers and their children to end", || ![&seen["pid"], &pids[0], &pids[1]].into_iter().any(lives));
}

#[test]
fn an_operator_lists_servers_and_tools() {
    let home =
        home_with(&json!({ "look": { "text": "", "read_only": true, "description": "Looks.\u{1b}[2J\nMore." } }));
    assert_eq!(home.json(&["tools"])[0]["name"], "box");
    let listed = home.plane(&["tools", "box"]).ok().stdout;
    assert!(listed.starts_with("box/look  read-only  Looks.") && !listed.contains('\u{1b}'), "{listed}");
    assert_eq!(home.json(&["tools", "box/look"])["input_schema"], json!({ "type": "object" }));
    home.plane(&["tools", "bx"]).exits(2).says("`box`");
}

#[test]
fn the_manuals_servers_are_read_and_mistakes_are_named() {
    let home = TestHome::new();
    for example in blocks("tools.md", "toml") {
        home.configure(&format!("\u{feff}{}", example.replace('\n', "\r\n")));
        assert_ne!(home.json(&["tools"]), json!([]));
    }
    for (section, problem) in [
        ("", "either `command` or `url`"),
        ("command = 'npx -y server'", "`args"),
        ("command = 'bin/server'", "tools.a.command"),
        ("command = 'a'\narg = []", "did you mean `args`?"),
        ("url = 'example.com'", "tools.a.url"),
        ("url = 'https://example.com'\nheaders.Authorization = 'Bearer hunter22'", "looks like a credential"),
        ("command = 'a'\nenv.KEY = '${KEY'", "starts no reference"),
    ] {
        home.configure(&format!("[tools.a]\n{section}\n"));
        assert!(!home.plane(&["tools"]).exits(1).says("config.toml:").says(problem).stderr.contains("hunter22"));
    }
}

#[test]
fn a_guest_may_neither_read_a_servers_secret_nor_rewrite_the_server() {
    let home = TestHome::new();
    let (key, script) = (home.write("keys/key", "hunter22"), home.write("code/server.py", ""));
    home.configure(&format!("[tools.a]\ncommand = 'python3'\nargs = ['{script}']\nenv.KEY = '${{file:{key}}}'\n"));
    call(&home, "a/b", &json!({}), &["--allow-read", "keys"]).exits(1).says("holds the secret `KEY`");
    call(&home, "a/b", &json!({}), &["--allow-write", "code"]).exits(1).says("which the server `a` runs");
}

#[test]
fn the_manuals_cases_pass() {
    let home = TestHome::new();
    let search = json!({ "tool": "wiki/search", "arguments": { "query": "refunds" } });
    let booking = json!({ "url": "https://clerk.example.com", "text": "book a table" });
    home.write("Cargo.toml", "[package]\nname = \"cases\"\n");
    for (page, node, input, result) in [
        ("tools.md", "tool_call", search, json!("within 30 days")),
        ("remote-agents.md", "agent_send", booking, json!({ "text": "booked", "data": [] })),
    ] {
        let mut case: Value = serde_json::from_str(&blocks(page, "json")[0]).unwrap();
        (case["node"], case["input"], case["result"]) = (node.into(), input, result);
        home.write("cases/case.json", case.to_string());
        home.plane(&["test", "--plugin", guest("guests")]).ok();
        (case["node"], case["input"], case["result"]) = ("tool_list".into(), json!({ "of": "other" }), json!([]));
        home.write("cases/case.json", case.to_string());
        assert_eq!(home.plane(&["test", "--plugin", guest("guests")]).code, Some((page == "remote-agents.md").into()));
    }
}

#[test]
fn an_empty_cursor_is_not_the_end_of_a_list() {
    let server = crate::support::TestServer::start(|request| {
        let request = request.json();
        let page = |name| json!([{ "name": name, "inputSchema": { "type": "object" } }]);
        let mut result = match (request["method"].as_str().unwrap(), request["params"]["cursor"].as_str()) {
            ("server/discover", _) => json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } }),
            (_, None) => json!({ "tools": page("first"), "nextCursor": "" }),
            (_, Some(_)) => json!({ "tools": page("second") }),
        };
        (result["resultType"], result["ttlMs"], result["cacheScope"]) = (json!("complete"), json!(0), json!("private"));
        crate::support::Response::json(&json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    });
    let home = crate::support::TestHome::new();
    home.configure(&format!("[tools.paged]\nurl = '{}'", server.url("/mcp")));
    assert_eq!(home.json(&["tools", "paged"])[1]["name"], "paged/second");
}

#[test]
fn a_tools_structured_value_is_compared() {
    let home = TestHome::new();
    let [a, b] = [5, 900].map(|n| {
        let look = json!({ "text": "ok", "more": { "structuredContent": { "n": n } } });
        home.configure(&home.tool_server("box", &json!({ "look": look })));
        call(&home, "box/look", &json!({}), &[]).ok();
        home.plane(&["runtime", "stop"]).ok();
        home.json(&["show", "last"])["id"].as_str().unwrap().to_owned()
    });
    assert_eq!(home.json(&["diff", &a, &b])["differences"][0]["what"], "reply");
}
