use plane_graph::{
    FailureKind,
    effect::{Class, Verdict},
    http::HttpCall,
    limits::Limit,
    seam::Acted,
};

use super::rig::{Rig, Server, get, reply, request};

#[tokio::test]
async fn nothing_is_sent_until_the_action_runs_and_the_connection_is_kept() {
    let server = Server::answering(|_| reply(200, "", "paid")).await;
    let rig = Rig::new(&[&server.host()]);
    let pay = || request("POST", &server.url("/pay"), &[("X-Id", "7"), ("Plane-Effect", "idempotent")], "body");
    let unused = rig.check(HttpCall::Send(pay())).await.ok().unwrap();
    assert_eq!(unused.intent.unwrap().class, Class::Idempotent);
    for _ in 0..3 {
        assert_eq!(rig.text(pay()).await.unwrap(), "paid");
    }
    assert_eq!(server.connections(), [0, 0, 0]);
    let sent = &server.requests()[0];
    assert!(sent.starts_with("POST /pay HTTP/1.1\r\n") && sent.ends_with("\r\n\r\nbody"), "{sent}");
    assert!(sent.contains("x-id: 7\r\n") && !sent.contains("plane-effect"), "{sent}");
}

#[tokio::test]
async fn the_status_says_whether_a_write_was_applied() {
    let server = Server::answering(|request| reply(request[6..9].parse().unwrap(), "", "")).await;
    let rig = Rig::new(&[&server.host()]);
    for (statuses, expected) in [
        (&[200, 201, 303][..], Verdict::Applied),
        (&[307, 400, 429, 503], Verdict::NotApplied),
        (&[408, 500, 502, 504], Verdict::Unclear),
    ] {
        for status in statuses {
            let call = HttpCall::Send(request("POST", &server.url(&format!("/{status}")), &[], ""));
            assert_eq!(rig.call(call).await.unwrap().1, expected, "{status}");
        }
    }
}

#[tokio::test]
async fn a_write_without_a_reply_is_lost_and_is_not_sent_again() {
    let (hangs_up, (stalls, _pens)) = (Server::answering(|_| Vec::new()).await, Server::by_hand().await);
    let mut rig = Rig::new(&["127.0.0.1:*"]);
    let post = |server: &Server| HttpCall::Send(request("POST", &server.url("/"), &[], "x"));
    assert!(matches!(rig.act(post(&hangs_up)).await, Acted::Lost { .. }));
    assert_eq!(hangs_up.requests().len(), 1);
    rig.limits.set(Limit::EffectTime, 1000);
    assert!(matches!(rig.act(post(&stalls)).await, Acted::Lost { why, .. } if why.contains("effect-time")));
}

#[tokio::test]
async fn a_write_that_finds_no_listener_was_not_applied() {
    let bound = tokio::net::TcpSocket::new_v4().unwrap();
    bound.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", bound.local_addr().unwrap());
    let acted = Rig::new(&[&url]).act(HttpCall::Send(request("POST", &url, &[], "x"))).await;
    assert!(matches!(acted, Acted::Replied(_, Verdict::NotApplied)));
}

#[tokio::test]
async fn a_connection_that_the_server_has_closed_puts_no_write_in_doubt() {
    let (server, mut pens) = Server::by_hand().await;
    let rig = Rig::new(&[&server.host()]);
    for _ in 0..3 {
        let answer = async {
            let pen = pens.recv().await.unwrap();
            pen.send(reply(200, "", "ok")).unwrap();
            pen
        };
        let (text, pen) = tokio::join!(rig.text(request("POST", &server.url("/"), &[], "x")), answer);
        assert_eq!(text.unwrap(), "ok");
        pen.send(Vec::new()).unwrap();
        pen.closed().await;
    }
    assert_eq!(server.connections(), [0, 1, 2]);
}

#[tokio::test]
async fn a_connection_that_is_too_old_for_a_write_is_closed_when_another_replaces_it() {
    let (server, mut pens) = Server::by_hand().await;
    let rig = Rig::new(&[&server.host()]);
    let mut post = async || {
        let answer = async {
            let pen = pens.recv().await.unwrap();
            pen.send(reply(200, "", "ok")).unwrap();
            pen
        };
        tokio::join!(rig.text(request("POST", &server.url("/"), &[], "x")), answer).1
    };
    let first = post().await;
    tokio::time::sleep(std::time::Duration::from_millis(800)).await;
    let _second = post().await;
    // Left to itself, it would stay open for half a minute.
    tokio::time::timeout(std::time::Duration::from_secs(25), first.closed()).await.unwrap();
}

#[tokio::test]
async fn no_header_takes_a_request_outside_its_grant() {
    let server = Server::answering(|_| reply(200, "", "")).await;
    let rig = Rig::new(&[&format!("GET {}/v1", server.host())]);
    for header in [("Host", "other.test"), ("X-HTTP-Method-Override", "delete"), ("X-Original-URL", "/admin")] {
        let refusal = rig.send(request("GET", &server.url("/v1"), &[header], "")).await.unwrap_err();
        assert_eq!(refusal.kind, FailureKind::Refused, "{header:?}");
    }
    let two_lines = [("x-note", "a\r\nhost: other.test")];
    assert!(rig.send(request("GET", &server.url("/v1"), &two_lines, "")).await.is_err());
    assert!(server.requests().is_empty());
    rig.send(get(&server.url("/v1"))).await.unwrap();
}
