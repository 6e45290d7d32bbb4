//! The packs in `plugins/`, installed by name.

use serde_json::{Value, json};

use crate::{
    deliveries::mail_server,
    projects::building,
    support::{Response, Running, TestHome, TestServer},
};

fn with(pack: &str) -> TestHome {
    let home = TestHome::new();
    building(&home, &["install", pack, "--yes"]).ok();
    home
}

#[test]
fn linkcheck_reports_broken_links_and_stays_on_its_site() {
    let home = with("linkcheck");
    let other = TestServer::start(|_| Response::new(404, ""));
    let elsewhere = other.url("/gone");
    let site = TestServer::start(move |request| {
        let page = |html: &str| Response::ok(html).header("content-type", "text/html; charset=utf-8");
        match &*request.path {
            "/" => page(&format!(
                "<A HREF=docs>d</A><a href='/#top'></a><a href=mailto:a@example.com></a><a href={elsewhere}></a>\
                 <!-- <a href=/comment> --><script>'<a href=/script>'</script><a href=/members></a>"
            )),
            "/docs" => Response::new(301, "").header("location", "/docs/"),
            "/docs/" => page("<img src=\"logo.png\"><a href=\"../q?a=1&amp;b=2\"></a><a href=/></a>"),
            "/q?a=1&b=2" => Response::ok("<a href=/plain-text>"),
            "/members" => Response::new(403, ""),
            _ => Response::new(404, ""),
        }
    });
    let report = home.run(&["linkcheck", "--url", &site.url("/")]);
    let broken =
        json!([{ "url": site.url("/docs/logo.png"), "problem": "status 404", "found_on": [site.url("/docs/")] }]);
    assert_eq!((&report["broken"], &report["checked"], &report["external_skipped"]), (&broken, &json!(5), &json!(1)));
    assert_eq!(report["unchecked"][0]["url"], site.url("/members"));

    let report = home.run(&["linkcheck", "--url", &site.url("/"), "--external"]);
    assert_eq!((report["unchecked"].as_array().unwrap().len(), other.requests().len()), (2, 0));
    let report = home.run(&["linkcheck", "--url", &site.url("/"), "--external", "--allow-net", &other.host()]);
    assert_eq!(report["broken"].as_array().unwrap().len(), 2);
    assert_eq!(home.run(&["linkcheck", "--url", &site.url("/"), "--max-urls", "1"])["over_limit"], 2);
    home.plane(&["run", "linkcheck", "--url", &site.url("/absent")]).exits(1).says("answered 404");
}

#[test]
fn tables_reads_files_as_people_save_them() {
    let home = with("tables");
    let clean = "name,amount,zip\nZoë,1.5,01234\nAl,2.5,\n";
    home.write("data/a.csv", clean);
    home.write("data/b.CSV", format!("\u{feff}\r\n{}\r\n;;\r\n", clean.replace(',', ";").replace('\n', "\r\n")));
    let wide = format!("\u{feff}{}", clean.replace(',', "\t"));
    home.write("data/c.tsv", Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes)));
    home.write("data/d.json", r#"[{"name": "Zoë", "amount": 1.5, "zip": "01234"}, {"name": "Al", "amount": 2.5}]"#);
    home.write(
        "data/e/f.jsonl",
        "{\"name\":\"Zoë\",\"amount\":1.5,\"zip\":\"01234\"}\n\n{\"name\":\"Al\",\"amount\":2.5}\n",
    );
    home.write("data/ragged.csv", "a,b\n1,2,3\n");
    home.write("data/notes.txt", "not a table");

    let summary = home.run(&["tables", "--source", "data"]);
    let by_name = |table: &Value| {
        let columns = table["columns"].as_array().unwrap().iter();
        Value::from_iter(columns.map(|column| (column["name"].as_str().unwrap().to_owned(), column.clone())))
    };
    let tables = Vec::from_iter(summary["files"].as_array().unwrap().iter().map(by_name));
    assert!(tables.len() == 5 && tables.iter().all(|table| *table == tables[0]), "{summary:#}");
    assert_eq!(tables[0]["amount"]["numbers"], json!({ "min": 1.5, "max": 2.5, "mean": 2.0, "sum": 4.0 }));
    assert_eq!((&tables[0]["zip"]["type"], &tables[0]["zip"]["missing"]), (&json!("text"), &json!(1)));
    assert_eq!(summary["rows"], 10);
    assert!(summary["unreadable"][0]["problem"].as_str().unwrap().contains("row 1 has 3 cells"));
}

#[test]
fn deliver_posts_and_mails_only_where_it_is_told_to() {
    let (home, server) = (with("deliver"), TestServer::start(|_| Response::ok("")));
    let hooks = server.url("/hooks");
    let chat = ["run", "deliver", "chat", "--text", "Done", "--hooks", &hooks];
    home.plane(&chat).exits(1).says("CHAT_WEBHOOK");
    let post = |flags: &[&str]| {
        let mut command = home.command(&[&chat[..], flags].concat());
        Running::start(command.env("CHAT_WEBHOOK", format!("{hooks}/k3y"))).finish()
    };
    post(&["--secret", &format!("CHAT_WEBHOOK@{hooks}; path")]).ok();
    let posted = Vec::from_iter(server.requests().iter().map(|it| (it.path.clone(), it.json()["text"].take())));
    assert_eq!(posted, [("/hooks/k3y".into(), json!("Done"))]);

    let (port, heard) = mail_server(Some("250 queued"));
    home.configure(&format!("[mail]\nurl = \"smtp://127.0.0.1:{port}\"\nfrom = \"plane@example.com\"\n"));
    let email = ["run", "deliver", "email", "--to", "ops@example.com", "--text", "Done"];
    home.plane(&email).exits(1).says("--allow-mail");
    assert_eq!(home.plane(&[&email[..], &["--allow-mail", "@example.com"]].concat()).ok().json(), "queued");
    assert_eq!(heard.try_iter().count(), 1);
}
