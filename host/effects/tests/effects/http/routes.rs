use std::{net::Ipv4Addr, sync::Arc};

use plane_effects::{Proxy, Supplies};
use plane_graph::{FailureKind, grants::NetGrant};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::rig::{RUN, Rig, Server, get, read_request, reply};

/// A server with a certificate for `api.test`, and the certificate of the authority that signed it.
async fn secure_server() -> (Server, Vec<u8>) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new(["api.test".into()]).unwrap().signed_by(&key, &authority).unwrap();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    #[allow(deprecated, reason = "it is the provider that plane builds with")]
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.der().clone()], key)
        .unwrap();
    let server = Server::start(Some(Arc::new(config).into()), |_, pen| pen.send(reply(200, "", "secure")).unwrap());
    (server.await, authority.der().to_vec())
}

#[tokio::test]
async fn https_needs_a_trusted_certificate_for_the_very_name() {
    let (server, authority) = secure_server().await;
    let grant = ["*.test:*; at=127.0.0.1"];
    let at = |name: &str| get(&format!("https://{name}:{}/", server.port));

    let unknown = Rig::new(&grant).send(at("api.test")).await.unwrap_err();
    assert!(unknown.message.contains("certificate"), "{unknown}");
    let trusting = Rig::with(&grant, |options| options.extra_roots = vec![authority]);
    let misnamed = trusting.send(at("other.test")).await.unwrap_err();
    assert!(misnamed.message.contains("not valid for name"), "{misnamed}");
    assert!(server.requests().is_empty());

    for _ in 0..3 {
        assert_eq!(trusting.text(at("api.test")).await.unwrap(), "secure");
    }
    assert_eq!(server.connections(), [2, 2, 2]);
}

#[tokio::test]
async fn a_name_whose_address_changes_is_checked_again() {
    let server = Server::answering(|_| reply(200, "connection: close\r\n", "ok")).await;
    let rig = Rig::new(&["api.test:*; at=127.0.0.1"]);
    let url = format!("http://api.test:{}/", server.port);
    assert_eq!(rig.text(get(&url)).await.unwrap(), "ok");

    let elsewhere = std::net::TcpListener::bind(("127.0.0.2", server.port)).ok();
    *rig.names.0.lock() = Some(Ipv4Addr::new(127, 0, 0, 2));
    let refusal = rig.send(get(&url)).await.unwrap_err();
    assert_eq!(refusal.kind, FailureKind::Refused);
    assert!(refusal.hint.unwrap().contains("at=127.0.0.2"));
    if let Some(listener) = elsewhere {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}

#[tokio::test]
async fn a_kept_connection_is_not_lent_to_a_node_that_may_not_reach_its_address() {
    let server = Server::answering(|_| reply(200, "", "ok")).await;
    let mut rig = Rig::new(&["api.test:*; at=127.0.0.1"]);
    let url = format!("http://api.test:{}/", server.port);
    rig.send(get(&url)).await.unwrap();
    rig.grants.net = vec![NetGrant::parse("api.test:*", false).unwrap()];
    assert_eq!(rig.send(get(&url)).await.unwrap_err().kind, FailureKind::Refused);
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn plain_requests_go_through_the_operators_proxy_unless_exempt() {
    let proxy = Server::answering(|_| reply(200, "", "proxied")).await;
    let server = Server::answering(|_| reply(200, "", "direct")).await;
    let rig = Rig::new(&["*.test:*; at=127.0.0.1", &server.host()]);
    let setting =
        Proxy { http: format!("http://me:pw@{}", proxy.host()), no_proxy: "near.test".into(), ..Proxy::default() };
    rig.world.supply(RUN, Supplies { proxy: setting, ..Supplies::default() });
    let at = |name: &str| format!("http://{name}:{}/x", server.port);

    assert_eq!(rig.text(get(&at("far.test"))).await.unwrap(), "proxied");
    assert_eq!(rig.text(get(&at("near.test"))).await.unwrap(), "direct");
    assert_eq!(rig.text(get(&at("127.0.0.1"))).await.unwrap(), "direct");
    let [forwarded] = &proxy.requests()[..] else { panic!() };
    assert!(forwarded.starts_with(&format!("GET {} ", at("far.test"))), "{forwarded}");
    assert!(forwarded.contains("proxy-authorization: Basic bWU6cHc="), "{forwarded}");
    assert!(!server.requests().concat().contains("proxy-authorization"));

    *rig.names.0.lock() = Some(Ipv4Addr::new(127, 0, 0, 2));
    assert_eq!(rig.send(get(&at("moved.test"))).await.unwrap_err().kind, FailureKind::Refused);
    assert_eq!(proxy.requests().len(), 1);
}

#[tokio::test]
async fn https_goes_through_a_tunnel_even_if_only_the_proxy_knows_the_name() {
    let (server, authority) = secure_server().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Proxy { https: listener.local_addr().unwrap().to_string(), ..Proxy::default() };
    let rig = Rig::with(&["api.test"], |options| (options.proxy, options.extra_roots) = (proxy, vec![authority]));
    *rig.names.0.lock() = None;
    let beyond = server.host();
    tokio::spawn(async move {
        let mut client = BufReader::new(listener.accept().await.unwrap().0);
        assert!(read_request(&mut client).await.unwrap().starts_with("CONNECT api.test:443 "));
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(beyond).await.unwrap()).await
    });
    assert_eq!(rig.text(get("https://api.test/x")).await.unwrap(), "secure");
    assert!(server.requests()[0].starts_with("GET /x "));
}
