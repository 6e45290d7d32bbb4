//! Against a real registry, with `skopeo` as the other client.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use serde_json::{Value, json};

use super::{attempt, installed, pack};
use crate::support::{Output, Response, Running, TestHome, TestServer, guest};

/// The user `tester` with the password `sesame`, as a registry and as Docker store them.
const HTPASSWD: &str = "tester:$2b$04$7CAQ4AxlAP9ztMToKY.PDuxg0FyJRQskAU7MoEibeIhFDbQARfoBe\n";
const AUTH: &str = "dGVzdGVyOnNlc2FtZQ==";

struct Registry {
    host: String,
    _process: Running,
}

impl Registry {
    fn start(home: &TestHome) -> Self {
        let config = json!({
            "version": 0.1,
            "storage": { "filesystem": { "rootdirectory": home.work.join("registry") } },
            "http": { "addr": "127.0.0.1:0" },
            "auth": { "htpasswd": { "realm": "test", "path": home.write("htpasswd", HTPASSWD) } },
        });
        let config = home.write("registry.yml", config.to_string());
        let process = Running::start(Command::new("docker-registry").args(["serve", &config]));
        process.wait_for("listening on 127.0.0.1:");
        let log = process.stderr() + &process.stdout();
        let host = log.split("listening on ").nth(1).unwrap().split('"').next().unwrap().into();
        Self { host, _process: process }
    }
}

/// Runs `plane` with `config` as Docker's, and with the helpers in `bin/`.
fn with_docker(home: &TestHome, config: &Value, args: &[&str]) -> Output {
    home.write("docker/config.json", config.to_string());
    let path = format!("{}:{}", home.work.join("bin").display(), std::env::var("PATH").unwrap());
    Running::start(home.command(args).env("DOCKER_CONFIG", home.work.join("docker")).env("PATH", path)).finish()
}

fn skopeo(args: &[&str]) {
    Running::start(Command::new("skopeo").args(["--insecure-policy", "copy"]).args(args)).finish().ok();
}

/// Pulls an artifact into `directory`, and gives its manifest, its config and its layer.
fn pull(home: &TestHome, reference: &str, directory: &str) -> (Value, Value, Vec<u8>) {
    let directory = home.work.join(directory);
    let (from, to) = (format!("docker://{reference}"), format!("dir:{}", directory.display()));
    skopeo(&["--src-tls-verify=false", "--src-creds=tester:sesame", &from, &to]);
    let manifest: Value = serde_json::from_slice(&fs::read(directory.join("manifest.json")).unwrap()).unwrap();
    let blob = |descriptor: &Value| fs::read(directory.join(&descriptor["digest"].as_str().unwrap()[7..])).unwrap();
    let (config, layer) = (serde_json::from_slice(&blob(&manifest["config"])).unwrap(), blob(&manifest["layers"][0]));
    (manifest, config, layer)
}

#[test]
fn a_pack_goes_through_a_registry_unchanged() {
    let (author, user) = (TestHome::new(), TestHome::new());
    let registry = Registry::start(&author);
    let (file, name) = (pack(&author, "tool", "version = \"1.0\""), format!("{}/team/tool", registry.host));
    with_docker(&author, &json!({}), &["push", &file, &name]).exits(1).says("docker login");
    let stored = json!({ "auths": { format!("https://{}", registry.host): { "auth": AUTH } } });
    let pushed = with_docker(&author, &stored, &["push", &file, &name]).ok().stdout;
    assert!(pushed.starts_with(&format!("{name}:1.0@sha256:")), "{pushed}");
    assert_eq!(with_docker(&author, &stored, &["push", &file, &name]).ok().stdout, pushed);
    assert!(pull(&author, &format!("{name}:1.0"), "pulled").2 == fs::read(&file).unwrap());

    let helper =
        user.write("bin/docker-credential-test", "#!/bin/sh\necho '{\"Username\":\"tester\",\"Secret\":\"sesame\"}'\n");
    fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
    let helped = json!({ "credHelpers": { &registry.host: "test" } });
    with_docker(&user, &helped, &["install", &name, "--yes"]).exits(1).says("check the name and the tag");
    with_docker(&user, &helped, &["install", pushed.trim(), "--yes"]).ok();
    assert_eq!(installed(&user)[0]["digest"], author.json(&["inspect", &file])["digest"]);
    assert_eq!(attempt(&user, "tool", json!(["setting"]), &[]), json!(["own"]));
}

#[test]
fn a_lone_plugin_is_a_standard_wasm_artifact() {
    let home = TestHome::new();
    let registry = Registry::start(&home);
    let stored = json!({ "auths": { &registry.host: { "auth": AUTH } } });
    let name = format!("{}/echo", registry.host);
    let echo = Path::new(guest("commands")).with_file_name("echo.wasm");
    with_docker(&home, &stored, &["push", echo.to_str().unwrap(), &name]).ok();
    let (manifest, config, layer) = pull(&home, &name, "pulled");
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    assert_eq!((&config["architecture"], &config["os"]), (&json!("wasm"), &json!("wasip2")));
    assert_eq!(config["layerDigests"], json!([manifest["layers"][0]["digest"]]));
    assert!(config["component"]["exports"].to_string().contains("wasi:cli/run") && layer.starts_with(b"\0asm"));

    // What another tool pushed installs too, under its repository's name.
    let copy = format!("{}/others/parrot:2", registry.host);
    let from = format!("dir:{}", home.work.join("pulled").display());
    skopeo(&["--dest-tls-verify=false", "--dest-creds=tester:sesame", &from, &format!("docker://{copy}")]);
    with_docker(&home, &stored, &["install", &copy, "--yes"]).ok();
    assert!(home.plane(&["run", "parrot", "--", "polly"]).ok().stdout.contains("polly"));
}

#[test]
fn a_token_is_fetched_and_never_follows_a_redirect() {
    let home = TestHome::new();
    let file = pack(&home, "tool", "");
    let (bytes, digest) = (fs::read(&file).unwrap(), home.json(&["inspect", &file])["digest"].clone());
    let storage = TestServer::start(move |request| match request.path.split('?').next() {
        Some("/token") => Response::json(&json!({ "token": "pass" })),
        Some("/good") => Response::ok(bytes.clone()),
        _ => Response::ok("something else"),
    });
    let (realm, blobs) = (storage.url("/token"), storage.url("/"));
    let registry = TestServer::start(move |request| match Vec::from_iter(request.path.split('/'))[..] {
        _ if request.header("authorization") != Some("Bearer pass") => {
            Response::new(401, "").header("www-authenticate", &format!("Bearer realm=\"{realm}\",service=\"here\""))
        }
        [_, _, name, "blobs", _] => Response::new(307, "").header("location", &format!("{blobs}{name}")),
        _ => Response::json(
            &json!({ "layers": [{ "mediaType": "application/vnd.plane.pack.v1.tar+gzip", "digest": digest }] }),
        ),
    });
    let stored = json!({ "auths": { registry.host(): { "auth": AUTH } } });
    let install =
        |name: &str| with_docker(&home, &stored, &["install", &format!("{}/{name}", registry.host()), "--yes"]);
    install("good").ok();
    let [token, blob] = &storage.requests()[..] else { panic!("other than two requests") };
    assert_eq!(token.path, "/token?service=here&scope=repository%3Agood%3Apull");
    assert_eq!((token.header("authorization"), blob.header("authorization")), (Some(&*format!("Basic {AUTH}")), None));
    install("bad").exits(1).says("sent something other than sha256:");
}

#[test]
fn a_push_waits_for_a_busy_registry_and_follows_it_elsewhere() {
    let (home, is_busy) = (TestHome::new(), std::sync::Mutex::new(true));
    let registry = TestServer::start(move |request| match (&*request.method, request.path.strip_prefix("/v2/")) {
        (_, Some(rest)) => Response::new(307, "").header("location", &format!("/moved/{rest}")),
        ("HEAD", _) => Response::new(404, ""),
        ("POST", _) if std::mem::take(&mut *is_busy.lock().unwrap()) => {
            Response::new(429, "").header("retry-after", "0")
        }
        ("POST", _) => Response::new(202, "").header("location", "/upload"),
        _ => Response::new(201, ""),
    });
    with_docker(&home, &json!({}), &["push", &pack(&home, "tool", ""), &format!("{}/tool:1", registry.host())]).ok();
    let last = registry.requests().pop().unwrap();
    assert_eq!((&*last.path, &last.json()["schemaVersion"]), ("/moved/tool/manifests/1", &json!(2)));
}
