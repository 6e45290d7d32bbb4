use std::{fs, path::Path};

use plane_graph::grants::Target;
use plane_pack::{
    consent::{self, Consent, Decision, Occasion},
    manifest::{self, Manifest},
    remote::{Reference, check_hop},
    request::{self, Kind, Request},
};
use proptest::prelude::*;
use serde_json::json;

fn request(written: &str) -> Request {
    let (key, what) = written.split_once('=').unwrap();
    let kind = Kind::ALL.into_iter().find(|kind| kind.key() == key).unwrap();
    Request { kind, what: what.into(), reason: "why".into(), optional: false }
}

#[test]
fn an_update_carries_over_only_what_was_agreed_to() {
    for (old, new, is_covered) in [
        ("read=data", "read=./data/2026", true),
        ("write=data", "read=data", true),
        ("read=data", "write=data", false),
        ("read=data", "read=database", false),
        ("read=.", "read=/etc", false),
        ("read=.", "read=~/.ssh", false),
        ("read=.", "read=--source", false),
        ("read=--source", "read=--other", false),
        ("net=*.example.com", "net=GET api.example.com/v1", true),
        ("net=*", "net=localhost", false),
        ("net=GET --url", "net=--url", false),
        ("secret=KEY@*.example.com", "secret=KEY@api.example.com", true),
        ("secret=KEY@example.com", "secret=OTHER@example.com", false),
        ("secret=KEY@example.com", "secret=KEY@http://example.com", false),
        ("secret=KEY@example.com", "secret=KEY@example.com; query=q", false),
    ] {
        let mut earlier = [Consent::offered(&request(old), "me")];
        assert_eq!(Consent::carried_over(&earlier, &request(new)).is_some(), is_covered, "{old} to {new}");
        earlier[0].decide(Decision::Denied, "me").unwrap();
        assert_eq!(Consent::carried_over(&earlier, &request(new)), None);
    }
}

#[test]
fn dangers_are_called_out_however_they_are_spelt() {
    let count = |written: &[&str]| {
        let requests = Vec::from_iter(written.iter().map(|it| request(it)));
        request::dangers(&Vec::from_iter(&requests)).len()
    };
    for lone in ["net=*", "net=POST https://*:8443/a", "net=*.com", "secret=K@*", "net=127.1", "read=//.", "exec=ls"] {
        assert_eq!(count(&[lone]), 1, "{lone}");
    }
    assert_eq!([count(&["write=out", "net=--url"]), count(&["read=data"]), count(&["net=*.example.com"])], [1, 0, 0]);
    assert!(request("net=аpple.com").words().contains("xn--"));
}

#[test]
fn a_manifest_reads_alike_however_it_was_saved() {
    let directory = tempfile::tempdir().unwrap();
    let read = |text: &str| {
        fs::write(directory.path().join(manifest::FILE), text).unwrap();
        Manifest::read(directory.path()).unwrap().about
    };
    let requests = vec![request("read=a \"b\""), request("net=GET --url")];
    let clean = format!("version = \"1\"\n{}", manifest::section(&requests));
    assert_eq!(read(&clean).grants, Some(requests));
    assert_eq!(read(&format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n"))), read(&clean));
}

#[test]
fn only_this_machine_is_reached_in_the_clear() {
    for (from, to, is_allowed) in [
        ("https://a.example", "https://b.example", true),
        ("http://127.0.0.1:5000", "http://localhost:5001", true),
        ("http://a.example", "http://a.example", false),
        ("https://a.example", "http://b.example", false),
        ("http://localhost", "http://b.example", false),
        ("https://a.example", "https://127.0.0.1", false),
    ] {
        assert_eq!(check_hop(&from.parse().unwrap(), &to.parse().unwrap()).is_ok(), is_allowed, "{from} to {to}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_tied_grant_reaches_one_site(argument in "(https?://)?[a-b*.;, ]{1,6}(:8)?(/[a;= ]{0,4})?") {
        let occasion = Occasion { input: &json!({ "url": argument }), directory: Path::new("/"), variable: &|_| None };
        if let Ok((grants, _)) = consent::grants(&[Consent::offered(&request("net=GET --url"), "me")], &occasion) {
            for (method, url) in [("GET", "https://c.a"), ("GET", "https://c.invalid"), ("POST", "https://a")] {
                prop_assert!(grants.net_access(&Target::new(method, url).unwrap()).is_err());
            }
        }
    }

    #[test]
    fn whatever_passes_the_check_covers_itself_and_has_words(kind in 0..9usize, what in "[a-cK*./~@:;=é -]{0,12}") {
        let request = Request { kind: Kind::ALL[kind], what, ..request("read=a") };
        if request.check().is_ok() {
            prop_assert!(request.covers(&request) && !request.words().contains("``"), "{request:?}");
        }
    }

    #[test]
    fn a_reference_reads_back_the_same(text in "[a-bA.:1]{1,6}/[a-bA./:@_-]{0,10}") {
        if let Ok(reference) = Reference::parse(&text) {
            prop_assert!(!reference.repository.split('/').any(|part| part.starts_with('.')));
            prop_assert_eq!(Reference::parse(&reference.to_string()), Ok(reference));
        }
    }
}
