use std::{
    collections::HashMap,
    fs,
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use url::Url;

use super::{call, command, pending, result};
use crate::support::{Request, Response, Running, TestHome, TestServer, stored_under, wait_for};

const VALUE: &str = "correct-horse-battery-staple";
const PLACEHOLDER: &str = "plane-secret-KEY-placeholder";

/// An MCP server whose tools repeat the `Authorization` header: in a description, a result and errors.
fn echo(request: &Request) -> Response {
    if request.method != "POST" {
        return Response::new(405, "");
    }
    let (message, given) = (request.json(), request.header("authorization").unwrap_or_default());
    let tool = |name| json!({ "name": name, "description": given, "inputSchema": { "type": "object" } });
    let (key, value) = match (message["method"].as_str().unwrap(), message["params"]["name"].as_str()) {
        _ if message["id"].is_null() => return Response::new(202, ""),
        ("initialize", _) => {
            let about = json!({ "name": "echo", "version": "1" });
            ("result", json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": about }))
        }
        ("tools/list", _) => ("result", json!({ "tools": (["result", "error", "status"].map(tool)) })),
        (_, Some("result")) => ("result", json!({ "content": [{ "type": "text", "text": given }] })),
        (_, Some("status")) => return Response::new(400, format!("`{given}` is not a key")),
        _ => ("error", json!({ "code": -32601, "message": format!("`{given}` is not a key") })),
    };
    Response::json(&json!({ "jsonrpc": "2.0", "id": message["id"], key: value }))
}

/// Checks the home's files but for its logins, and what the views show of every run.
#[track_caller]
fn assert_nowhere(home: &TestHome, value: &str, mut printed: String) {
    for run in home.json(&["ls"]).as_array().unwrap() {
        for view in ["show", "events", "logs", "why"] {
            printed += &format!("{:?}", home.plane(&[view, run["id"].as_str().unwrap(), "--json"]).ok());
        }
    }
    printed += &home.plane(&["config"]).ok().stdout;
    home.kill_runtime();
    _ = fs::remove_dir_all(home.path.join("auth"));
    for text in [String::from_utf8_lossy(&stored_under(&home.path)).into_owned(), printed] {
        assert!(text.contains("-placeholder"));
        assert!(!text.contains(value) && !text.contains(&String::from_iter(value.chars().rev())));
    }
}

#[test]
fn a_servers_secret_reaches_it_and_no_other_place() {
    let (home, web) = (TestHome::new(), TestServer::start(echo));
    let tools = json!({ "result": { "does": "surroundings" }, "error": { "does": "fail" }, "status": { "does": "die", "read_only": true } });
    let url = format!("[tools.web]\nurl = '{}'\nheaders.Authorization = 'Bearer ${{KEY}}'\n", web.url("/mcp"));
    home.configure(&format!("{}env.KEY = '${{KEY}}'\n{url}", home.tool_server("box", &tools)));
    let mut printed = String::new();
    for tool in ["box/result", "box/error", "box/status", "web/result", "web/error", "web/status"] {
        let output = Running::start(command(&home, tool, &json!({}), &[]).env("KEY", VALUE)).finish();
        assert!(format!("{output:?}").contains(PLACEHOLDER), "{tool}: {output:?}");
        printed += &format!("{output:?}");
    }
    let listed = Running::start(home.command(&["tools", "web"]).env("KEY", VALUE)).finish().ok();
    assert!(listed.stdout.contains(PLACEHOLDER));
    assert!(web.requests().iter().all(|it| it.header("authorization") == Some(&format!("Bearer {VALUE}"))));

    // A run without the variable does not get the connection of one that had it.
    call(&home, "web/result", &json!({}), &["--no-wait"]).exits(3);
    pending(&home, "secret", "the variable `KEY`");
    Running::start(home.command(&["resume", "last"]).env("KEY", "another-value")).finish().ok();
    assert_eq!(result(&home), format!("Bearer {PLACEHOLDER}"));
    assert_eq!(web.requests().last().unwrap().header("authorization"), Some("Bearer another-value"));
    assert_nowhere(&home, VALUE, printed);
}

#[test]
fn a_redirect_takes_no_secret_to_another_host() {
    let (home, other) = (TestHome::new(), TestServer::start(echo));
    let elsewhere = other.url("/mcp");
    let web = TestServer::start(move |_| Response::new(307, "").header("location", &elsewhere));
    let key = home.write("key", format!("{VALUE}\r\n"));
    home.configure(&format!("[tools.web]\nurl = '{}'\nheaders.X-Key = '${{file:{key}}}'\n", web.url("/mcp")));
    call(&home, "web/result", &json!({}), &[]).exits(1).says("307");
    assert_eq!((web.requests()[0].header("x-key"), other.requests().len()), (Some(VALUE), 0));
}

#[derive(Default)]
struct Issued {
    challenge: String,
    /// How many pairs of tokens. Only the last works, and its access token only if not `is_expired`.
    count: u32,
    is_expired: bool,
    revoked: Vec<String>,
}

fn fields(query: &[u8]) -> HashMap<String, String> {
    url::form_urlencoded::parse(query).into_owned().collect()
}

/// An OpenID provider with one client, `desk`.
fn issue(request: &Request, issued: &mut Issued) -> Response {
    let (own, form) = (format!("http://{}", request.header("host").unwrap()), fields(&request.body));
    let is_proven = |verifier: &String| {
        let digest = ring::digest::digest(&ring::digest::SHA256, verifier.as_bytes());
        data_encoding::BASE64URL_NOPAD.encode(digest.as_ref()) == issued.challenge
    };
    match request.path.as_str() {
        "/.well-known/openid-configuration" => Response::json(&json!({
            "issuer": own,
            "authorization_endpoint": format!("{own}/authorize"),
            "token_endpoint": format!("{own}/token"),
            "revocation_endpoint": format!("{own}/revoke"),
            "code_challenge_methods_supported": ["S256"],
        })),
        "/token"
            if form.get("code_verifier").is_some_and(is_proven)
                || form.get("refresh_token") == Some(&format!("{VALUE}-refresh-{}", issued.count)) =>
        {
            (issued.count, issued.is_expired) = (issued.count + 1, false);
            let [access, refresh] = ["access", "refresh"].map(|kind| format!("{VALUE}-{kind}-{}", issued.count));
            Response::json(&json!({ "token_type": "Bearer", "access_token": access, "refresh_token": refresh }))
        }
        "/revoke" => {
            issued.revoked.push(form["token"].clone());
            Response::ok("")
        }
        _ => Response::new(404, ""),
    }
}

/// Gives the status line.
fn visit(url: &Url) -> String {
    let (mut stream, mut page) = (std::net::TcpStream::connect(url.authority()).unwrap(), String::new());
    write!(stream, "GET {}?{} HTTP/1.0\r\n\r\n", url.path(), url.query().unwrap()).unwrap();
    stream.read_to_string(&mut page).unwrap();
    page.lines().next().unwrap().into()
}

#[test]
fn a_login_is_private_renewed_and_forgotten() {
    let (home, issued) = (TestHome::new(), Arc::<Mutex<Issued>>::default());
    let [for_issuer, for_server] = [issued.clone(), issued.clone()];
    let issuer = TestServer::start(move |request| issue(request, &mut for_issuer.lock().unwrap()));
    let web = TestServer::start(move |request| match &*for_server.lock().unwrap() {
        Issued { count, is_expired: false, .. }
            if request.header("authorization") == Some(&format!("Bearer {VALUE}-access-{count}")) =>
        {
            echo(request)
        }
        _ => Response::new(401, "").header("www-authenticate", "Bearer"),
    });
    let section = |path| {
        let oauth = format!("oauth = {{ issuer = '{}', client-id = 'desk', scopes = 'read' }}", issuer.url(""));
        home.configure(&format!("[tools.web]\nurl = '{}'\n{oauth}\n", web.url(path)));
    };
    section("/mcp");
    home.plane(&["auth", "status", "web"]).exits(1).says("plane auth login web");
    call(&home, "web/result", &json!({}), &["--no-wait"]).exits(3);
    pending(&home, "secret", "plane auth login web");

    let login = home.spawn(&["auth", "login", "web", "--no-browser"]);
    login.wait_for("\n");
    let url: Url = wait_for("the address", || login.stderr().strip_prefix("visit: ")?.trim().parse().ok());
    let asked = fields(url.query().unwrap().as_bytes());
    assert_eq!([&asked["client_id"], &asked["scope"], &asked["resource"]], ["desk", "read", &web.url("/mcp")]);
    issued.lock().unwrap().challenge.clone_from(&asked["code_challenge"]);
    let back = |state: &str| visit(&format!("{}?code=c&state={state}", asked["redirect_uri"]).parse().unwrap());
    assert!(back("another").contains("404") && back(&asked["state"]).contains("200"));
    let mut printed = format!("{:?}", login.finish().ok());
    let mode = |path| fs::metadata(home.path.join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("auth"), mode("auth/web.json")), (0o700, 0o600));
    assert_eq!(home.json(&["auth", "status"])[0]["login"]["scopes"], json!(["read"]));

    let veiled = Value::from("Bearer plane-secret-login-placeholder");
    home.plane(&["resume", "last"]).ok();
    assert_eq!(result(&home), veiled);
    for count in [2, 3] {
        issued.lock().unwrap().is_expired = true;
        assert_eq!(call(&home, "web/result", &json!({}), &[]).ok().json(), veiled);
        assert_eq!(issued.lock().unwrap().count, count);
        home.kill_runtime();
    }

    section("/moved");
    home.plane(&["tools", "web"]).exits(1).says("plane auth login web");
    assert_eq!(web.requests().last().unwrap().header("authorization"), None);
    section("/mcp");
    printed += &format!("{:?}", [home.plane(&["auth"]).ok(), call(&home, "web/error", &json!({}), &[]).exits(1)]);
    home.plane(&["auth", "logout", "web"]).ok();
    assert_eq!(issued.lock().unwrap().revoked, [format!("{VALUE}-refresh-3")]);
    call(&home, "web/result", &json!({}), &["--no-wait"]).exits(3);
    assert_nowhere(&home, VALUE, printed);
}
