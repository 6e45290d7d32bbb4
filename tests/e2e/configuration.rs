//! `config.toml` and `plane config`.

use serde_json::{Value, json};

use crate::support::{Response, TestHome, TestServer, blocks, guest};

const LAYERED: &str = r#"[config]
greeting = "hi"
mail.port = 1

[plugins.guests.config.mail]
port = 2

[plugins.guests.nodes.settings.config]
mail = { server = "mail.test" }

[limits]
memory = "64MiB"
"#;

#[test]
fn layers_merge_deeply_and_each_value_has_its_source() {
    let home = TestHome::new();
    let settings = || home.run(&[guest("guests"), "settings"]);
    assert_eq!(
        settings(),
        json!({ "greeting": "hello", "mail": { "server": "localhost", "port": 25, "sender": "plane" } })
    );
    let runtime = home.runtime_pid();

    home.configure(LAYERED);
    assert_eq!(
        settings(),
        json!({ "greeting": "hi", "mail": { "server": "mail.test", "port": 2, "sender": "plane" } })
    );
    let rows = home.json(&["config", guest("guests"), "settings"]);
    let row = |key: &str| rows.as_array().unwrap().iter().find(|row| row["key"] == key).unwrap().clone();
    let line = |number: u32| format!("{}:{number}", home.path.join("config.toml").display());
    for (key, value, source) in [
        ("config.greeting", Value::from("hi"), line(2)),
        ("config.mail.port", 2.into(), line(6)),
        ("config.mail.server", "mail.test".into(), line(9)),
        ("config.mail.sender", "plane".into(), "plugin".into()),
        ("limits.memory", "64MiB".into(), line(12)),
        ("limits.compute", "10m".into(), "default".into()),
    ] {
        assert_eq!(row(key), json!({ "key": key, "value": value, "source": source }));
    }

    std::fs::write(home.path.join("config.toml"), LAYERED.replace("hi", "yo")).unwrap();
    assert_eq!(settings()["greeting"], "yo");
    std::fs::remove_file(home.path.join("config.toml")).unwrap();
    home.plane(&["replay", "last"]).ok();
    assert_eq!(settings()["greeting"], "hello");
    assert_eq!(home.runtime_pid(), runtime);
}

#[test]
fn a_mistake_starts_no_run_and_names_its_place_and_the_nearest_spelling() {
    let home = TestHome::new();
    for (text, nearest) in [
        ("[limits]\nmemroy = \"1GiB\"", "`memory`"),
        ("\n[plugins.guests.nodes.setings]", "`settings`"),
        ("\n[plugins.gusets]", "`guests`"),
        ("[plugins.guests.config]\nmail.sevrer = \"x\"", "`mail.server`"),
    ] {
        home.configure(text);
        for command in ["run", "config"] {
            home.plane(&[command, guest("guests"), "settings"]).exits(1).says("config.toml:2:").says(nearest);
        }
    }
    assert_eq!(home.json(&["ls"]), json!([]));
    home.configure("[plugins.gusets]\n[plugins.guests.config]\nmail.sevrer = \"x\"\nmail.server = \"y\"");
    assert_eq!(home.run(&[guest("guests"), "settings"])["mail"]["server"], "y");
}

#[test]
fn standing_grants_go_to_the_plugin_that_was_meant_and_not_to_its_namesake() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("ok")));
    let wasm = std::fs::read(guest("guests")).unwrap();
    let (own, key, host) = (home.write("own.wasm", &wasm), home.write("key", "hunter2"), server.host());
    home.write("namesake.wasm", &wasm);
    home.configure(&format!(
        "grants.allow-env = 'REGION=north'\n[plugins.guests]\npath = '{own}'\n\
         [plugins.guests.grants]\nallow-net = ['{host}']\nsecret = 'KEY=file:{key}@{host}'"
    ));
    let send = |file| home.plane(&["run", file, "net_send", "--url", &server.url("/"), "--header", "x-api-key: $KEY"]);
    send("own.wasm").ok();
    send("namesake.wasm").exits(1).says("--allow-net");
    assert!(matches!(&server.requests()[..], [only] if only.header("x-api-key") == Some("hunter2")));
    assert!(home.plane(&["config", "namesake.wasm"]).ok().stdout.contains("withheld"));
    assert_eq!(home.run(&["namesake.wasm", "net_variables"]), json!({ "REGION": "north" }));
    assert_eq!(
        home.run(&["namesake.wasm", "net_variables", "--allow-env", "REGION=south"]),
        json!({ "REGION": "south" })
    );
}

#[test]
fn an_operator_declares_which_writes_may_be_sent_again() {
    let home = TestHome::new();
    for (declared, sent) in [("", 1), ("; keys-last=24h", 2)] {
        let is_first = std::sync::atomic::AtomicBool::new(true);
        let server = TestServer::start(move |_| match is_first.swap(false, std::sync::atomic::Ordering::SeqCst) {
            true => Response::HangUp,
            false => Response::ok("paid"),
        });
        home.configure(&format!("[grants]\nallow-net = '{}{declared}'", server.host()));
        let flags = ["--method", "POST", "--url", &server.url("/"), "--header", "idempotency-key: 7", "--no-wait"];
        home.plane(&[&["run", guest("guests"), "net_send"], &flags[..]].concat()).exits(if sent == 1 { 3 } else { 0 });
        assert_eq!(server.requests().len(), sent);
    }
}

#[test]
fn the_manuals_example_is_a_valid_file() {
    let home = TestHome::new();
    home.configure(&blocks("configuration.md", "toml")[0]);
    assert!(home.plane(&["config"]).ok().stdout.contains("plugins.payouts.nodes.pay.rate = \"10/s\""));
}

#[test]
fn a_packs_configuration_shows_its_models_and_only_the_grants_that_reach_it() {
    let home = TestHome::new();
    home.configure("grants.allow-net = ['free.example', 'asks.example; ask']\nmodels.default.model = 'gpt-5'");
    home.plane(&["install", guest("guests"), "--yes"]).ok();
    let shown = home.plane(&["config", "guests"]).ok().stdout;
    assert!(shown.contains("models.default.model") && shown.contains("asks.example"), "{shown}");
    assert!(!shown.contains("free.example"), "{shown}");
}
