use crate::support::{Output, Response, Running, TestHome, TestServer, guest, stored_under};

const VALUE: &str = "correct-horse-battery-staple";

fn echoing() -> TestServer {
    TestServer::start(|request| {
        let given = request.header("authorization").unwrap_or_default();
        Response::new(401, format!("`{given}` is not a key; body: {}", request.text())).header("x-given", given)
    })
}

fn with_key(home: &TestHome, args: &[&str]) -> Output {
    Running::start(home.command(args).env("KEY", VALUE)).finish()
}

#[test]
fn a_secret_reaches_its_host_and_no_other_place() {
    let (home, bound, other) = (TestHome::new(), echoing(), echoing());
    let secret = format!("KEY@{}", bound.host());
    let mut printed = String::new();
    for server in [&bound, &other] {
        let request = ["--method", "POST", "--url", &server.url("/"), "--header", "authorization: Bearer $KEY"];
        let flags = ["--body", "key=$KEY", "--allow-net", &server.host(), "--secret", &secret];
        let output = with_key(&home, &[&["run", guest("guests"), "net_send"], &request[..], &flags].concat()).ok();
        let key = "plane-secret-KEY-placeholder";
        assert_eq!(output.json()["body"], format!("`Bearer {key}` is not a key; body: key={key}"));
        printed += &format!("{output:?}");
        for view in ["show", "events", "logs", "why", "replay"] {
            printed += &format!("{:?}", home.plane(&[view, "last", "--json"]).ok());
        }
    }
    assert_eq!(bound.requests()[0].header("authorization"), Some(&*format!("Bearer {VALUE}")));
    assert!(!bound.requests()[0].text().contains(VALUE) && !format!("{:?}", other.requests()).contains(VALUE));

    home.kill_runtime();
    let stored = String::from_utf8_lossy(&stored_under(&home.path)).into_owned();
    for text in [stored, printed] {
        assert!(text.contains("is not a key"));
        assert!(!text.contains(VALUE) && !text.contains(&String::from_iter(VALUE.chars().rev())));
    }
}

#[test]
fn after_a_crash_a_file_or_command_is_read_again_and_a_variable_is_waited_for() {
    let home = TestHome::new();
    home.write("key.txt", format!("{VALUE}\n"));
    for source in ["=file:key.txt", "=cmd:cat key.txt", ""] {
        let server = echoing();
        let (url, host, secret) = (server.url("/"), server.host(), format!("KEY{source}@{}", server.host()));
        let flags = ["--url", &url, "--header", "authorization: $KEY", "--ask-net", &host, "--secret", &secret];
        let run = with_key(&home, &[&["run", "-d", guest("guests"), "net_send"], &flags[..]].concat()).ok().stdout;
        let approval = home.wait_for_pending(1).remove(0);
        assert!(!approval.to_string().contains(VALUE));
        home.kill_runtime();
        home.plane(&["approve", approval["id"].as_str().unwrap()]).ok();
        if source.is_empty() {
            assert_eq!(home.wait_for_pending(1)[0]["kind"], "secret");
            assert!(server.requests().is_empty());
            with_key(&home, &["resume", run.trim()]).ok();
        }
        home.wait_for_status(run.trim(), "done");
        assert!(matches!(&server.requests()[..], [only] if only.header("authorization") == Some(VALUE)));
    }
}

#[test]
fn a_secret_that_cannot_be_read_stops_the_run_before_it_starts() {
    let home = TestHome::new();
    let run = |secret| home.plane(&["run", guest("guests"), "net_variables", "--secret", secret]).exits(2);
    run("UNSET_KEY@api.test").says("the variable is not set");
    run("KEY=file:absent@api.test").says("absent");
    run("KEY=cmd:false@api.test").says("its command failed");
    run("KEY").says("needs the host");
}

#[test]
fn no_file_grant_may_reach_the_file_of_a_secret() {
    const REFUSAL: &str = "which holds the secret `KEY`";
    let (home, server) = (TestHome::new(), echoing());
    std::os::unix::fs::symlink(home.write("keys/key", VALUE), home.work.join("link")).unwrap();
    let (url, host, secret) = (server.url("/"), server.host(), format!("KEY=file:link@{}", server.host()));
    let start = [guest("guests"), "net_send", "--url", &url, "--ask-net", &host, "--secret", &secret];
    let refused = |args: &[&str]| home.plane(&[args, &["--allow-read", "keys"]].concat()).says(REFUSAL);
    refused(&[&["run"], &start[..]].concat());
    let run = home.detach(&start);
    home.wait_for_pending(1);
    refused(&["resume", &run]);
    home.plane(&["cancel", &run, "--force"]).ok();
    home.wait_for_status(&run, "cancelled");
    refused(&["retry", &run]);
    refused(&["fork", &run, "--secret", &secret]);
}

#[test]
fn repeating_a_keyed_start_supplies_the_secret_that_its_run_waits_for() {
    for mode in ["--detach", "--no-wait", "--json"] {
        let (home, server) = (TestHome::new(), echoing());
        let (url, host, secret) = (server.url("/"), server.host(), format!("KEY@{}", server.host()));
        let start = ["run", guest("guests"), "net_send", "--url", &url, "--ask-net", &host, "--secret", &secret];
        let start = |mode| with_key(&home, &[&start[..], &["--key", "once", mode]].concat()).ok();
        let run = start("--detach").stdout;
        let approval = home.wait_for_pending(1).remove(0);
        home.kill_runtime();
        home.plane(&["approve", approval["id"].as_str().unwrap()]).ok();
        assert_eq!(home.wait_for_pending(1)[0]["kind"], "secret");
        assert!(home.plane(&["pending"]).stdout.trim_end().ends_with(&format!("plane resume {}", run.trim())));
        start(mode);
        home.wait_for_status(run.trim(), "done");
        start(mode);
        assert_eq!(server.requests().len(), 1);
    }
}
