//! `plugins/deliver`, against a webhook and a mail server on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    sync::mpsc::{Receiver, channel},
};

use crate::support::{Response, Running, TestHome, TestServer, blocks, guest, tools::python_script};

const PASSWORD: &str = "open-sesame-4471";

/// Gives its port, and what each client said. After a mail's text it answers `verdict`, or hangs up.
pub fn mail_server(verdict: Option<&'static str>) -> (u16, Receiver<String>) {
    let (listener, (tell, told)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let (mut heard, mut in_text) = (String::new(), false);
            stream.write_all(b"220 ready\r\n").unwrap();
            for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
                heard += &format!("{line}\n");
                let reply = match line.split(' ').next().unwrap() {
                    "." if in_text => break,
                    _ if in_text => continue,
                    "EHLO" => "250-hello\r\n250 AUTH PLAIN",
                    "AUTH" => "235 welcome",
                    "DATA" => "354 go on",
                    _ => "250 ok",
                };
                in_text = line == "DATA";
                write!(stream, "{reply}\r\n").unwrap();
            }
            tell.send(heard).unwrap();
            verdict.inspect(|verdict| write!(stream, "{verdict}\r\n").unwrap());
        }
    });
    (port, told)
}

/// A home with the manual's `[mail]`, pointed at `port`.
fn mailing(port: u16) -> TestHome {
    let home = TestHome::new();
    let password = home.write("password", format!("\u{feff}{PASSWORD}\r\n"));
    let config = blocks("deliveries.md", "toml").remove(0).replace("~/.secrets/smtp", &password);
    home.configure(&config.replace("smtps://smtp.example.com", &format!("smtp://127.0.0.1:{port}")));
    home
}

fn email<'a>(to: &'a str, subject: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&["run", guest("deliver"), "email", "--to", to, "--subject", subject, "--text", "one\n.\ntwo"], flags].concat()
}

fn assert_nowhere(home: &TestHome, secret: &str) {
    assert!(!home.plane(&["events", "last", "--json"]).ok().stdout.contains(secret));
    for file in std::fs::read_dir(&home.path).unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_file()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(secret), "{file:?}");
    }
}

#[test]
fn mail_goes_only_to_those_who_were_granted() {
    let (port, heard) = mail_server(Some("250 queued as 7 for open-sesame-4471"));
    let (home, domain) = (mailing(port), ["--allow-mail", "@Example.com"]);
    home.plane(&email("ops@example.org", "Hi", &domain)).exits(1).says("--allow-mail 'ops@example.org'");
    for to in ["ops@evil-example.com", "x%example.org@example.com", "a@example.org,b@example.com", "@example.com"] {
        home.plane(&email(to, "Hi", &domain)).exits(1);
    }
    let exposing = ["--allow-mail", "@example.com", "--allow-read", "."];
    home.plane(&email("ops@example.com", "Hi", &exposing)).exits(1).says("holds the secret `MAIL_PASSWORD`");
    home.plane(&email("ops@example.com", "Hi\r\nBcc: x@example.org", &domain)).exits(1).says("one line");
    assert!(heard.try_recv().is_err());

    assert_eq!(home.plane(&email("Ops@example.com", "Paid", &domain)).ok().json(), "queued as 7 for …");
    let said = heard.recv().unwrap();
    for part in ["AUTH PLAIN ", "RCPT TO:<Ops@example.com>", "Subject: Paid\n", "one\n..\ntwo\n"] {
        assert!(said.contains(part), "{said}");
    }
    home.plane(&["replay", "last"]).ok();
    assert!(heard.try_recv().is_err());
    assert_nowhere(&home, PASSWORD);
}

#[test]
fn a_mail_waits_for_its_approval_and_its_text_cannot_end_it() {
    let (port, heard) = mail_server(Some("250 queued"));
    let (home, text) = (mailing(port), "one\r.\rRCPT TO:<x@example.org>");
    let flags = ["--to", "ops@example.com", "--subject", "Paid", "--text", text, "--ask-mail", "@example.com"];
    let run = home.detach(&[&[guest("deliver"), "email"], &flags[..]].concat());
    let item = home.wait_for_pending(1).remove(0);
    assert!(item.to_string().contains("ops@example.com") && heard.try_recv().is_err(), "{item}");
    home.plane(&["approve", item["id"].as_str().unwrap()]).ok();
    home.wait_for_status(&run, "done");
    let said = heard.recv().unwrap();
    assert!(said.contains("one\n..\nRCPT"), "{said:?}");
}

#[test]
fn mail_goes_over_tls_only_to_a_server_that_is_trusted() {
    let ((port, heard), [python, script]) = (mail_server(Some("250 queued")), python_script("add_tls.py"));
    let (home, mut proxy) = (mailing(port), Command::new(python));
    let proxy = Running::start(proxy.args([script, format!("127.0.0.1:{port}")]).current_dir(&home.work));
    proxy.wait_for("\n");
    let config = std::fs::read_to_string(home.path.join("config.toml")).unwrap();
    home.configure(
        &config.replace(&format!("smtp://127.0.0.1:{port}"), &proxy.stdout().trim().replace("https", "smtps")),
    );
    let mut send = home.command(&email("ops@example.com", "Paid", &["--allow-mail", "@example.com"]));
    Running::start(&mut send).finish().exits(1).says("certificate");
    assert!(heard.try_recv().is_err());
    home.kill_runtime();
    Running::start(send.env("SSL_CERT_FILE", home.work.join("certificate.pem"))).finish().ok();
    assert!(heard.recv().unwrap().contains("Subject: Paid"));
}

#[test]
fn a_mail_without_a_verdict_is_in_doubt_and_a_refused_one_fails() {
    let granted = ["--allow-mail", "ops@example.com", "--no-wait"];
    let (port, heard) = mail_server(None);
    let home = mailing(port);
    home.plane(&email("ops@example.com", "Paid", &granted)).exits(3);
    assert_eq!((&home.wait_for_pending(1)[0]["kind"], heard.try_iter().count()), (&"in-doubt".into(), 1));

    let (port, _heard) = mail_server(Some("554 not wanted"));
    mailing(port).plane(&email("ops@example.com", "Paid", &granted)).exits(1).says("not wanted");
    TestHome::new().plane(&email("ops@example.com", "Paid", &granted)).exits(1).says("[mail]");
}

#[test]
fn a_chat_message_is_text_and_its_webhook_stays_secret() {
    let (home, server) = (TestHome::new(), TestServer::start(|request| Response::ok(request.path.clone())));
    let (hooks, token) = (server.url("/hooks"), "T01/B02/k3y-of-the-webhook");
    let secret = format!("CHAT_WEBHOOK@{hooks}; path");
    let post = |webhook: String, secret: &str| {
        let mut command = home.command(&["run", guest("deliver"), "chat", "--text", "<!channel> & @all", "--hooks"]);
        command.args([&hooks, "--allow-net", &hooks, "--secret", secret]).env("CHAT_WEBHOOK", webhook);
        Running::start(&mut command).finish()
    };
    post(server.url("/elsewhere/k3y"), &secret).exits(1).says("not an address under");
    post(token.into(), &format!("CHAT_WEBHOOK@{hooks}")).exits(1).says("; path");
    for webhook in [token.into(), format!("{hooks}/{token}")] {
        post(webhook, &secret).ok();
    }
    let requests = server.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(|it| it.path.clone())), vec![format!("/hooks/{token}"); 2]);
    assert_eq!(requests[0].json()["text"], "&lt;!channel&gt; &amp; @\u{200b}all");
    assert_nowhere(&home, token);
}
