use data_encoding::{BASE64, HEXLOWER};
use plane_graph::{
    FailureKind,
    grants::SecretGrant,
    http::{HttpCall, HttpReply},
    seam::Denial,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::rig::{Rig, Server, get, reply, request};

const VALUE: &str = "s3cr3t/va+lue\"<0123456789>";

#[tokio::test]
async fn a_secret_goes_only_where_it_is_bound() {
    let (bound, other) =
        (Server::answering(|_| reply(200, "", "")).await, Server::answering(|_| reply(200, "", "")).await);
    let mut rig = Rig::new(&["127.0.0.1:*"]);
    let key = rig.secret(&format!("\u{feff}{VALUE}\r\n"), &format!("{}/v1", bound.host()));
    let bearer = format!("Bearer {key}");
    let with = |url: &str, header: &str| request("POST", url, &[(header, &bearer)], &key);

    rig.send(with(&bound.url("/v1/x"), "Authorization")).await.unwrap();
    let sent = &bound.requests()[0];
    assert!(sent.contains(&format!("authorization: Bearer {VALUE}\r\n")) && sent.ends_with(&key), "{sent}");

    rig.send(with(&other.url("/v1/x"), "Authorization")).await.unwrap();
    assert!(!other.requests()[0].contains(VALUE));
    let in_query = get(&bound.url(&format!("/v1/x?q={key}")));
    for stray in [with(&bound.url("/v2"), "Authorization"), with(&bound.url("/v1/x"), "X-Note"), in_query] {
        let refusal = rig.send(stray).await.unwrap_err();
        assert!(refusal.kind == FailureKind::Refused && refusal.hint.unwrap().contains("--secret"));
    }
    assert_eq!(bound.requests().len(), 1);
}

#[tokio::test]
async fn a_secret_fits_into_a_parameter_and_into_basic_authentication() {
    let server = Server::answering(|request| reply(200, "", request)).await;
    let mut rig = Rig::new(&[&server.host()]);
    let key = rig.secret("a&b c=d/e", &format!("{}; query=key", server.host()));
    let echo = rig.text(get(&server.url(&format!("/?key={key}&n=1")))).await.unwrap();
    assert!(server.requests()[0].starts_with("GET /?key=a%26b%20c%3Dd%2Fe&n=1 "));
    assert!(echo.starts_with(&format!("GET /?key={key}&n=1 ")), "{echo}");

    rig.secret("a&b c=d/e", &server.host());
    let basic = |password: &str| format!("Basic {}", BASE64.encode(format!("me:{password}").as_bytes()));
    let echo = rig.text(request("GET", &server.url("/"), &[("authorization", &basic(&key))], "")).await.unwrap();
    assert!(server.requests()[1].contains(&basic("a&b c=d/e")));
    assert!(echo.contains(&basic(&key)), "{echo}");
}

#[tokio::test]
async fn a_secret_crosses_no_network_in_the_clear_unless_its_grant_says_http() {
    let server = Server::answering(|_| reply(200, "", "")).await;
    let host = format!("api.test:{}", server.port);
    let mut rig = Rig::new(&[&format!("{host}; at=127.0.0.1")]);
    let key = rig.secret(VALUE, &host);
    let plain = || request("GET", &format!("http://{host}/"), &[("x-api-key", &key)], "");
    assert_eq!(rig.send(plain()).await.unwrap_err().kind, FailureKind::Refused);
    rig.secret(VALUE, &format!("http://{host}"));
    rig.send(plain()).await.unwrap();
    assert!(matches!(&server.requests()[..], [only] if only.contains(VALUE)));
}

#[tokio::test]
async fn echoes_and_tokens_are_taken_out_however_the_body_is_cut() {
    let (server, mut pens) = Server::by_hand().await;
    let mut rig = Rig::new(&[&server.host()]);
    let key = rig.secret(VALUE, &server.host());
    let (json, hex) = (serde_json::to_string(VALUE).unwrap(), HEXLOWER.encode(VALUE.as_bytes()));
    let body = format!("s3cr {VALUE}{VALUE} {json} {hex} \"access_token\" : \"fresh\\/token\", s3c");
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..12 {
        let serve = async {
            let pen = pens.recv().await.unwrap();
            let head = "HTTP/1.1 401 X\r\ncontent-type: application/json\r\ntransfer-encoding: chunked";
            pen.send(format!("{head}\r\nx-bad-key: {VALUE}\r\n\r\n").into()).unwrap();
            let mut rest = body.as_str();
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(random.random_range(1..=rest.len().min(12)));
                pen.send(format!("{:x}\r\n{piece}\r\n", piece.len()).into()).unwrap();
            }
            pen.send(b"0\r\n\r\n".into()).unwrap();
        };
        let response = tokio::join!(rig.send(get(&server.url("/"))), serve).0.unwrap();
        let text = str::from_utf8(&response.body).unwrap();
        let (before, token) = text.split_once("plane-token-").unwrap();
        assert_eq!(before, format!("s3cr {key}{key} \"{key}\" {key} \"access_token\" : \""));
        assert_eq!(&token[32..], "\", s3c");
        assert!(response.headers.iter().any(|(name, value)| name == "x-bad-key" && value[..] == *key.as_bytes()));
    }
}

#[tokio::test]
async fn a_reply_that_cannot_be_searched_for_a_secret_is_withheld() {
    let server = Server::answering(|_| reply(200, "content-encoding: br\r\n", VALUE)).await;
    let mut rig = Rig::new(&[&server.host()]);
    rig.secret(VALUE, &server.host());
    assert!(rig.send(get(&server.url("/"))).await.unwrap_err().message.contains("`br`"));
}

#[tokio::test]
async fn cookies_and_tokens_outlive_the_runtime_encrypted_and_go_only_to_their_issuer() {
    let body = r#"{"access_token":"access-0123","refresh_token":"refresh-0123"}"#;
    let headers = "content-type: application/json\r\nset-cookie: sid=cookie-0123; HttpOnly\r\n";
    let (issuer, other) = (Server::answering(move |_| reply(200, headers, body)).await, Server::by_hand().await.0);
    let mut rig = Rig::new(&["127.0.0.1:*"]);
    let response = rig.send(request("POST", &issuer.url("/token"), &[], "")).await.unwrap();
    let seen = serde_json::to_string(&HttpReply::Response(response.clone())).unwrap();
    assert!(!seen.contains("-0123\\\"") && !seen.contains("cookie-0123"), "{seen}");
    let tokens: serde_json::Value = serde_json::from_slice(&response.body).unwrap();
    let set_cookie = &response.headers.iter().find(|(name, _)| name == "set-cookie").unwrap().1;
    let cookie = str::from_utf8(set_cookie).unwrap().strip_suffix("; HttpOnly").unwrap();
    assert!(cookie.starts_with("sid=plane-token-"));

    rig.restart();
    let bearer = format!("Bearer {}", tokens["access_token"].as_str().unwrap());
    let form = format!("grant_type=refresh_token&refresh_token={}", tokens["refresh_token"].as_str().unwrap());
    let again = |url: &str| request("POST", url, &[("cookie", cookie), ("authorization", &bearer)], &form);
    rig.send(again(&issuer.url("/token"))).await.unwrap();
    let sent = &issuer.requests()[1];
    assert!(["sid=cookie-0123", "Bearer access-0123", "=refresh-0123"].iter().all(|it| sent.contains(it)), "{sent}");
    assert!(rig.send(again(&other.url("/token"))).await.unwrap_err().hint.unwrap().contains("tokens-from"));

    let vault = rig.home.path().join("vault").join(super::rig::RUN.to_string());
    let lines = std::fs::read_to_string(&vault).unwrap();
    let stored: Vec<_> = lines.split_whitespace().map(|line| BASE64.decode(line.as_bytes()).unwrap()).collect();
    assert!(stored.len() == 3 && !String::from_utf8_lossy(&stored.concat()).contains("-0123"));
    plane_graph::seam::World::purge(&rig.world, super::rig::RUN).await;
    assert!(!vault.exists());
}

#[tokio::test]
async fn a_secret_that_cannot_be_read_is_waited_for() {
    let mut rig = Rig::new(&["api.test"]);
    for (source, expected) in [("", "variable"), ("=file:absent", "absent"), ("=cmd:echo hunter2; exit 3", "3")] {
        rig.grants.secrets = vec![SecretGrant::parse(&format!("KEY{source}@api.test"), rig.home.path()).unwrap()];
        let Err(Denial::NeedsSecret { name, why }) = rig.check(HttpCall::Send(get("https://api.test/"))).await else {
            panic!("{source}")
        };
        assert!(name == "KEY" && why.contains(expected) && !why.contains("hunter2"), "{why}");
    }
}

#[tokio::test]
async fn only_cookies_that_are_plainly_credentials_are_taken_out_of_bodies() {
    for (cookie, is_credential) in [
        ("uid=12345678; HttpOnly", false),
        ("session=12345678; HttpOnly", false),
        ("account=DE89370400440532013000; HttpOnly", false),
        ("author=shakespeare", false),
        ("connect.sid=cookie-0123", true),
        ("s=0123456789abcdef0123456789abcdef; HttpOnly", true),
    ] {
        let body = format!("99{}", cookie.split(['=', ';']).nth(1).unwrap());
        let (headers, sent) = (format!("set-cookie: {cookie}\r\n"), body.clone());
        let server = Server::answering(move |_| reply(200, &headers, &sent)).await;
        let rig = Rig::new(&[&server.host()]);
        let response = rig.send(get(&server.url("/"))).await.unwrap();
        assert_eq!(response.body[..] != *body.as_bytes(), is_credential, "{cookie}");
        let header = &response.headers.iter().find(|(name, _)| name == "set-cookie").unwrap().1;
        let header = str::from_utf8(header).unwrap();
        assert!(header.contains("=plane-token-"), "{header}");
        let again = request("GET", &server.url("/"), &[("cookie", header.split(';').next().unwrap())], "");
        assert_eq!(rig.text(again).await.unwrap() != body, is_credential, "{cookie}");
    }
}

#[tokio::test]
async fn a_short_secret_is_sought_only_in_the_replies_of_its_own_host() {
    let amount = || Server::answering(|_| reply(200, "", "991234500"));
    let (bound, other) = (amount().await, amount().await);
    let mut rig = Rig::new(&["127.0.0.1:*"]);
    let key = rig.secret("1234", &bound.host());
    assert_eq!(rig.text(get(&bound.url("/"))).await.unwrap(), format!("99{key}500"));
    assert_eq!(rig.text(get(&other.url("/"))).await.unwrap(), "991234500");
}

#[tokio::test]
async fn a_field_of_over_64_kib_is_data_whatever_its_name() {
    for (length, is_replaced) in [(65_000, true), (65_537, false)] {
        let body = format!(r#"{{"access_token":"{}"}}"#, "t".repeat(length));
        let whole = reply(200, "content-type: application/json\r\n", &body);
        let server = Server::answering(move |_| whole.clone()).await;
        let text = Rig::new(&[&server.host()]).text(get(&server.url("/"))).await.unwrap();
        assert_eq!((text.contains("plane-token-"), text == body), (is_replaced, !is_replaced));
    }
}
