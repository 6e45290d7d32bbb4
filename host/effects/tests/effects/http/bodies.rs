use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use plane_graph::{
    FailureKind,
    http::{Fingerprint, HttpCall, HttpReply},
    limits::Limit,
};

use super::rig::{Rig, Server, get, reply, request};

const STREAM: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

fn large() -> Vec<u8> {
    (0..3_000_000_u32).map(|index| (index % 251) as u8).collect()
}

#[tokio::test]
async fn a_stream_is_read_as_it_comes_and_closing_it_lets_the_server_go() {
    let (server, mut pens) = Server::by_hand().await;
    let mut rig = Rig::new(&[&server.host()]);
    let open = async {
        let pen = pens.recv().await.unwrap();
        pen.send(STREAM.into()).unwrap();
        pen
    };
    let (response, pen) = tokio::join!(rig.begin(get(&server.url("/"))), open);
    let mut rest = response.unwrap().rest.unwrap();
    for word in ["one", "two"] {
        pen.send(format!("3\r\n{word}\r\n").into()).unwrap();
        let Ok((HttpReply::Chunk(chunk, Some(more)), _)) = rig.call(HttpCall::Read(rest)).await else { panic!() };
        assert_eq!(&chunk[..], word.as_bytes());
        rest = more;
    }
    assert!(rig.session.holds_open());
    rig.call(HttpCall::Close(rest)).await.unwrap();
    assert!(!rig.session.holds_open());
    pen.closed().await;

    let open = async { pens.recv().await.unwrap().send(STREAM.into()).unwrap() };
    let rest = tokio::join!(rig.begin(get(&server.url("/"))), open).0.unwrap().rest.unwrap();
    rig.limits.set(Limit::EffectTime, 50);
    assert_eq!(rig.call(HttpCall::Read(rest)).await.unwrap_err().kind, FailureKind::Timeout);
}

#[tokio::test]
async fn a_large_body_comes_in_parts_and_is_decompressed() {
    let server = Server::answering(|request| {
        if request.starts_with("GET /plain") {
            return reply(200, "", large());
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&large()).unwrap();
        reply(200, "content-encoding: gzip\r\n", encoder.finish().unwrap())
    });
    let server = server.await;
    let rig = Rig::new(&[&server.host()]);
    for path in ["/plain", "/gzip"] {
        let first = rig.begin(get(&server.url(path))).await.unwrap();
        assert!(first.body.len() < 1_500_000 && first.rest.is_some());
        let whole = rig.send(get(&server.url(path))).await.unwrap();
        assert!(whole.body[..] == large()[..]);
        assert!(whole.headers.iter().all(|(name, _)| name != "content-encoding"));
    }
}

#[tokio::test]
async fn a_body_that_breaks_off_is_a_failure() {
    for start in [&b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"[..], &[STREAM, b"4\r\nhalf\r\n"].concat()] {
        let start = start.to_vec();
        let server =
            Server::start(None, move |_, pen| [start.clone(), vec![]].into_iter().for_each(|it| _ = pen.send(it)));
        let server = server.await;
        let failure = Rig::new(&[&server.host()]).send(get(&server.url("/"))).await.unwrap_err();
        assert!(failure.message.contains("broke off"), "{failure}");
    }
}

#[tokio::test]
async fn a_lost_body_is_resumed_only_if_that_is_safe_and_it_is_the_same() {
    let server = Server::answering(|request| {
        let mut body = large();
        body[0] = request.starts_with("GET /changed").into();
        reply(200, "", body)
    });
    let server = server.await;
    let mut rig = Rig::new(&[&server.host()]);
    let first = rig.begin(get(&server.url("/"))).await.unwrap();
    let mut fingerprint = Fingerprint::of_head(first.status, &first.headers);
    fingerprint.add(&first.body);
    rig.restart();
    assert_eq!(rig.call(HttpCall::Read(first.rest.unwrap())).await.unwrap().0, HttpReply::Gone);

    let resume = |method, path| HttpCall::Resume {
        request: request(method, &server.url(path), &[], ""),
        read: first.body.len() as u64,
        fingerprint: fingerprint.digest(),
    };
    let (mut next, mut body) = (Some(resume("GET", "/")), first.body.to_vec());
    while let Some(call) = next {
        let Ok((HttpReply::Chunk(chunk, rest), _)) = rig.call(call).await else { panic!() };
        body.extend(&chunk[..]);
        next = rest.map(HttpCall::Read);
    }
    assert!(body == large());
    assert!(rig.call(resume("GET", "/changed")).await.unwrap_err().message.contains("another reply"));
    assert!(rig.call(resume("POST", "/")).await.unwrap_err().message.contains("was lost"));
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn the_oldest_of_65_unfinished_bodies_is_dropped() {
    let server = Server::start(None, |_, pen| pen.send(STREAM.into()).unwrap()).await;
    let (mut rig, mut rests) = (Rig::new(&[&server.host()]), Vec::new());
    for _ in 0..65 {
        rests.push(rig.begin(get(&server.url("/"))).await.unwrap().rest.unwrap());
    }
    rig.limits.set(Limit::EffectTime, 1);
    assert_eq!(rig.call(HttpCall::Read(rests[0])).await.unwrap().0, HttpReply::Gone);
    assert_eq!(rig.call(HttpCall::Read(rests[1])).await.unwrap_err().kind, FailureKind::Timeout);
}
