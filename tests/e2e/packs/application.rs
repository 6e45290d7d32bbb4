//! A pack under a command of its own.

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::json;

use super::{input, install, installed, pack};
use crate::{
    projects::{building, pin_crates},
    support::{Output, Response, Running, TestHome, TestServer, guest, wait_for},
};

/// A command in `bin/`. Dropping it stops its runtime.
struct App<'a>(&'a TestHome, &'a str);

impl App<'_> {
    fn run(&self, args: &[&str]) -> Output {
        let mut command = Command::new(self.0.work.join("bin").join(self.1));
        Running::start(command.args(args).current_dir(&self.0.work).env_remove("PLANE_HOME").stdin(Stdio::null()))
            .finish()
    }

    /// What bash offers for the last of `words`.
    fn complete(&self, words: &str) -> String {
        let script = self.0.write("completions.bash", self.run(&["completions", "bash"]).ok().stdout);
        let press_tab = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); known=$(complete -p "$1"); known=${known#*-F }
            ${known%% *} "$1" "${@: -1}" "${@: -2:1}"; echo $COMPREPLY"#;
        let mut bash = Command::new("bash");
        Running::start(bash.args(["-c", press_tab, &script, self.1]).args(words.split(' ')))
            .finish()
            .ok()
            .stdout
            .trim()
            .into()
    }
}

impl Drop for App<'_> {
    fn drop(&mut self) {
        Running::start(self.0.command(&["runtime", "stop"]).env("PLANE_HOME", self.0.path.join("apps").join(self.1)))
            .finish();
    }
}

#[test]
fn a_new_user_goes_from_init_to_a_command() {
    let (author, user) = (TestHome::new(), TestHome::named("a home"));
    author.plane(&["init", "myapp", "--lang", "rust"]).ok();
    pin_crates(&author.work.join("myapp"));
    building(&author, &["pack", "myapp", "-o", "myapp.pack"]).ok();
    let file = author.work.join("myapp.pack");
    user.plane(&["install", file.to_str().unwrap(), "--yes", "--command", "--bin-dir", "bin"])
        .ok()
        .says("asks for nothing");

    let app = App(&user, "myapp");
    assert_eq!(app.run(&["run", "greet", "--name", "World"]).ok().json(), "Hello, World!");
    assert_eq!(app.run(&["run", "--name", "Ada"]).ok().json(), "Hello, Ada!");
    assert!(app.run(&["list"]).ok().stdout.contains("myapp run greet"));
    let help = app.run(&["--help"]).ok().stdout;
    assert!(["myapp 0.1.0", "--name <TEXT>", "Usage: myapp", "pending"].iter().all(|it| help.contains(it)), "{help}");
    assert!(!help.contains("uninstall"), "{help}");
    app.run(&["run", "greet", "--nmae", "x"]).exits(2).says("did you mean `--name`?");
    app.run(&["show", "zzz"]).exits(1).says("`myapp ls`");
    assert_eq!(app.run(&["ls", "--json"]).ok().json().as_array().unwrap().len(), 2);
    assert_eq!(user.json(&["ls"]), json!([]));

    assert_eq!(app.complete("run greet --na"), "--name");
    assert_eq!(app.run(&["--version"]).ok().stdout, "myapp 0.1.0\n");

    user.plane(&["uninstall", "myapp"]).ok().says("its command's runs are kept");
    assert!(!user.work.join("bin/myapp").exists());
    let mut listing = user.command(&["show", "last", "--json"]);
    let kept = Running::start(listing.env("PLANE_HOME", user.path.join("apps/myapp"))).finish();
    assert_eq!(kept.ok().json()["result"], "Hello, Ada!");
}

#[test]
fn an_application_has_its_own_configuration_and_the_installing_homes_consent() {
    let home = TestHome::new();
    home.write("data/a", "a");
    install(&home, "my-tool", &super::asks(&["read=data"]), &["--command", "--bin-dir", "bin"]);
    home.configure("[plugins.my-tool.config]\nmotto = \"plane's\"\n");
    fs::write(home.path.join("apps/my-tool/config.toml"), "[config]\nmotto = \"the app's\"\n").unwrap();
    let (app, deeds) = (App(&home, "my-tool"), input(json!(["setting", { "read": "data/a" }])));
    assert_eq!(app.run(&["run", "--input", &deeds]).ok().json(), json!(["the app's", "a"]));
    home.plane(&["grants", "my-tool", "--revoke"]).ok();
    assert_eq!(app.run(&["run", "--input", &deeds]).ok().json(), json!(["the app's", "refused"]));
    assert!(app.run(&["grants"]).ok().stdout.contains("[denied]"));
    assert_eq!([app.complete("run ha"), app.complete("run attempt --sou")], ["hand_over", "--source"]);
    app.run(&["schedule", "add", "nightly", "0 2 * * *", "attempt"]).ok();
}

#[test]
fn an_application_starts_no_run_here_that_is_meant_for_elsewhere() {
    let home = TestHome::new();
    install(&home, "my-tool", "", &["--command", "--bin-dir", "bin"]);
    let app = App(&home, "my-tool");
    for (variable, value) in [("PLANE_STORE", "postgres://plane@127.0.0.1:1/plane"), ("PLANE_SERVER", "127.0.0.1:1")] {
        let mut command = Command::new(home.work.join("bin/my-tool"));
        let run = command.args(["run", "--source", "x"]).env(variable, value).stdin(Stdio::null());
        Running::start(run).finish().exits(2).says(&format!("`{variable}` is set"));
    }
    assert_eq!(app.run(&["ls", "--json"]).ok().json(), json!([]));
}

#[test]
fn a_command_never_replaces_or_hides_another() {
    let home = TestHome::new();
    let taken = home.write("bin/tool", "mine");
    for name in ["tool", "sh", "cd"] {
        let file = pack(&home, name, "");
        home.plane(&["install", &file, "--yes", "--command", "--bin-dir", "bin"]).exits(1).says("already");
    }
    assert_eq!((fs::read_to_string(taken).unwrap(), installed(&home)), ("mine".into(), vec![]));
}

#[test]
fn a_restored_application_holds_its_writes_and_follows_consent() {
    let (home, copy, server) = (TestHome::new(), TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let requests = super::asks(&[&format!("net={}", server.host())]);
    install(&home, "my-pay", &requests, &["--command", "--bin-dir", "bin"]);
    let (app, _restored, post) = (App(&home, "my-pay"), App(&copy, "my-pay"), json!({ "post": server.url("/pay") }));
    app.run(&["run", "--detach", "--input", &input(json!(["ask", post]))]).ok();
    let backup = home.work.join("backup").display().to_string();
    home.plane(&["store", "backup", &backup]).ok();
    assert_eq!(copy.json(&["store", "restore", &backup])["unfinished"].as_array().unwrap().len(), 1);

    let restored = |args: &[&str]| {
        Running::start(copy.command(args).env("PLANE_HOME", copy.path.join("apps/my-pay"))).finish().ok()
    };
    let pending = || wait_for("an item", || restored(&["pending", "--json"]).json().get(0).cloned());
    restored(&["answer", pending()["id"].as_str().unwrap(), "yes"]);
    assert_eq!(pending()["kind"], "in-doubt");
    copy.plane(&["grants", "my-pay", "--revoke"]).ok();
    assert_eq!(restored(&["run", "my-pay", "--input", &input(json!([post]))]).json(), json!(["refused"]));
    assert!(server.requests().is_empty());
}

#[test]
fn erasing_a_text_searches_applications_too() {
    let home = TestHome::new();
    install(&home, "my-crm", "", &["--command", "--bin-dir", "bin"]);
    let app = App(&home, "my-crm");
    app.run(&["run", "--source", "zoe@customer.example"]).ok();
    assert!(app.run(&["events", "last", "--json"]).ok().stdout.contains("zoe@"));
    assert_eq!(home.json(&["store", "erase", "--containing", "zoe@"])["runs"][0]["application"], "my-crm");
    assert!(!app.run(&["events", "last", "--json"]).ok().stdout.contains("zoe@"));
}

#[test]
fn an_application_shows_a_request_as_it_was_made_and_is_its_own_target() {
    let home = TestHome::new();
    home.plane(&["install", guest("guests"), "--name", "myapp", "-y", "--command", "--bin-dir", "bin"]).ok();
    let app = App(&home, "myapp");
    app.run(&["run", "seek_approvals", "--action", "plane purge --yes", "--no-wait"]).exits(3);
    let shown = app.run(&["pending", "--full"]).ok().stdout;
    assert!(shown.contains("| plane purge --yes") && shown.contains("myapp approve"), "{shown}");
    app.run(&["schedule", "add", "--replace", "nightly", "--tz", "UTC", "0 3 * * *", "pass_on", "--item", "1"]).ok();
    app.run(&["hook", "start", "--signature", "github", "ordered", "take_order"]).ok();
    assert_eq!(app.run(&["hook", "ls", "--json"]).ok().json()[0]["does"], "starts myapp take_order");
    app.run(&["mcp", "--node", "take_ordre"]).exits(2).says("did you mean `take_order`?");
}
