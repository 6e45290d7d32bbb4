//! Server-sent events.

use serde_json::{Value, json};

use super::{HOSTILE, id, offering, start};
use crate::support::{Reply, Served, wait_until};

fn resume(server: &Served, token: &str, run: &Value, last: &str) -> Reply {
    let headers = [("Authorization", &*format!("Bearer {token}")), ("Last-Event-ID", last)];
    server.send("GET", &format!("/api/runs/{}/stream?complete=true", id(run)), &headers, b"")
}

/// The events of the log up to the stream's end, and the status that it ends with.
fn rest(stream: &mut Reply) -> (Vec<Value>, Value) {
    let mut all = Vec::from_iter(std::iter::from_fn(|| stream.event()));
    let mut end = all.pop().unwrap();
    assert_eq!(end["event"], "end");
    all.retain(|event| event.get("id").is_some());
    assert!(all.iter().all(|event| event["id"].as_str().unwrap().parse().ok() == event["data"]["seq"].as_u64()));
    (all.into_iter().map(|mut event| event["data"].take()).collect(), end["data"]["status"].take())
}

#[test]
fn a_stream_resumes_from_any_event_also_after_a_crash() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("ci", "run"));
    let run = server.post(&token, "/api/runs", &json!({ "plugin": "guests", "node": "keep_tally" })).json(201);
    let send = |server: &Served, body| server.post(&token, "/api/runs/last/send", &body).json(200);
    let (mut seen, add) = (Vec::new(), json!({ "command": "add", "input": { "amount": 1 } }));
    let mut take = |server: &Served, count| {
        let last = seen.last().map(|event: &Value| event["seq"].to_string()).unwrap_or_default();
        let mut stream = resume(server, &token, &run, &last);
        send(server, add.clone());
        seen.extend((0..count).map(|_| stream.event().unwrap()["data"].take()));
    };
    (1..=4).for_each(|count| take(&server, count));
    drop(server);
    let server = home.serve();
    take(&server, 3);
    let mut streams = [seen.len() - 1, 0].map(|last| resume(&server, &token, &run, &last.to_string()));
    send(&server, json!({ "command": "finish" }));

    let [(tail, status), (nearly_all, _)] = streams.each_mut().map(rest);
    let whole = home.plane(&["events", "last", "--json"]).ok().json_lines();
    assert_eq!(([seen, tail].concat(), status), (whole.clone(), json!("done")));
    assert_eq!(nearly_all, whole[1..]);
    assert_eq!(rest(&mut resume(&server, &token, &run, "4")).0, whole[5..]);
    assert_eq!(resume(&server, &token, &run, &(whole.len() - 1).to_string()).status, 204);
    for wrong in ["x", "-1", "100000", "18446744073709551615"] {
        assert_eq!(resume(&server, &token, &run, wrong).json(400)["error"]["field"], "Last-Event-ID");
    }
}

#[test]
fn a_client_that_reads_nothing_holds_up_nobody_and_misses_nothing() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("ci", "run,approve"));
    let run = start(&server, &token, "seek_approvals", json!({ "action": "pay", "count": 60 }));
    let pending = home.wait_for_pending(60);
    let [mut stalled, mut eager, vanished] = [(); 3].map(|()| resume(&server, &token, &run, ""));
    drop(vanished);
    // Together these are more than sockets hold, in more batches than are kept.
    let reason = json!({ "reason": "x".repeat(100_000) });
    let eager = std::thread::spawn(move || rest(&mut eager));
    for item in pending {
        server.post(&token, &format!("/api/pending/{}/reject", id(&item)), &reason).json(200);
    }
    let (events, status) = eager.join().unwrap();
    assert_eq!(
        (events.len(), status),
        (home.json(&["show", "last"])["event_count"].as_u64().unwrap() as usize, json!("done"))
    );
    assert!(rest(&mut stalled).0 == events);
    wait_until("no followers", || server.get(&token, "/metrics").text().contains("plane_http_followers 0\n"));
}

#[test]
fn a_guests_text_stays_text() {
    let home = offering("");
    let (server, token) = (home.serve(), home.token("ci", "run,approve"));
    let run = start(&server, &token, "seek_approvals", json!({ "action": HOSTILE }));
    let (mut stream, pending) = (resume(&server, &token, &run, ""), server.get(&token, "/api/pending"));
    assert_eq!(pending.header("content-type"), Some("application/json"));
    let item = pending.json(200)["items"][0].take();
    assert_eq!(item["request"]["approve"]["action"], HOSTILE);
    let shown = super::remote::plane(&server, &token, &["pending"]).ok().stdout;
    assert!(shown.contains("<script>") && !shown.contains(['\u{1b}', '\u{202e}', '\r']), "{shown:?}");
    server.post(&token, &format!("/api/pending/{}/approve", id(&item)), &json!({})).json(200);
    assert_eq!(rest(&mut stream).0, home.plane(&["events", "last", "--json"]).ok().json_lines());
}
