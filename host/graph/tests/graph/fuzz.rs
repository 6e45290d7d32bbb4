//! What people type for grants and amounts, and what is stored, when it is spoiled.

use std::{fmt::Debug, path::Path};

use plane_fuzz::{Shape, fuzz};
use plane_graph::{
    Digest, NodeId, Time,
    chain::{self, Batch, Head},
    event::{Actor, CallKind, Event, Kind, Payload},
    grants::{Access, EnvGrant, FileGrant, Grants, NetGrant, Scope, SecretGrant, Service, ServiceGrant, Target},
    limits::{Limit, Limits},
    source::{self, Source},
    text,
    value::{decode, encode},
};
use serde::{Serialize, de::DeserializeOwned};

const SCOPES: [&str; 8] = [
    "api.example.com",
    "*.example.com:8443",
    "GET,POST https://api.example.com/v1/orders",
    "http://127.0.0.1:8080/a%20b/",
    "[::1]:80",
    "https://bücher.example/é",
    "DELETE localhost:*",
    "*",
];

fn fuzz_text(name: &str, seeds: &[&str], target: impl Fn(&str) -> bool) {
    fuzz(name, 3000, Shape::Bytes, seeds, |input| target(&String::from_utf8_lossy(input)));
}

/// A run would go on under other grants after a restart, or not open at all.
fn assert_storable<T: Serialize + DeserializeOwned + PartialEq + Debug>(grant: T) {
    assert_eq!(decode::<T>(&encode(&grant)).unwrap(), grant);
}

#[test]
fn a_network_grant_is_stored_as_it_was_read() {
    let options = ["a.test; once; trace", "a.test; at=10.0.0.0/8; tokens-from=b.test; ask", "a.test; idempotent"];
    fuzz_text("net-grants", &[&SCOPES[..], &options].concat(), |text| {
        NetGrant::parse(text, false).map(assert_storable).is_ok()
    });
}

#[test]
fn other_grants_are_stored_as_they_were_read() {
    let seeds = [
        "KEY=file:keys/a@api.example.com; header=X-Key",
        "KEY=cmd:pass show a@GET https://a.test/v1; query=key",
        "data/in::/input",
        "../up/./here",
        "REGION=eu-west-1",
        "kit/echo; repeatable; ask",
        "convert; network; needs=/opt/lib",
        "ops@example.com",
        "https://agent.example/a2a; at=10.1.2.3",
    ];
    fuzz_text("other-grants", &seeds, |text| {
        let directory = Path::new("/work");
        let grants = Grants {
            files: Vec::from_iter(FileGrant::parse(text, Access::Write, false, directory)),
            env: Vec::from_iter(EnvGrant::parse(text, |_| None)),
            secrets: Vec::from_iter(SecretGrant::parse(text, directory)),
            services: Service::ALL.into_iter().flat_map(|service| ServiceGrant::parse(service, text, false)).collect(),
            ..Grants::default()
        };
        for grant in &grants.services {
            assert_eq!(grant.service.parse_name(&grant.name).as_ref(), Ok(&grant.name));
        }
        assert_eq!(grants.mounts().is_empty(), grants.files.is_empty());
        let is_taken = grants != Grants::default();
        assert_storable(grants);
        is_taken
    });
}

#[test]
fn a_step_that_narrows_its_grants_gains_no_request() {
    let urls =
        ["https://api.example.com/v1/orders/7?x=1", "https://a.example.com:8443/", "http://127.0.0.1:8080/a%20b/c"];
    let seeds = Vec::from_iter([2, 1, 3].into_iter().zip(urls).flat_map(|(granted, url)| {
        [granted, 0, 7].map(|kept| format!("{}|net={}|{url}", SCOPES[granted], SCOPES[kept]))
    }));
    fuzz_text("narrowing", &Vec::from_iter(seeds.iter().map(String::as_str)), |text| {
        let [granted, kept, url] = Vec::from_iter(text.splitn(3, '|'))[..] else { return false };
        let (Ok(grant), Ok(target)) = (NetGrant::parse(granted, false), Target::new("GET", url)) else { return false };
        let grants = Grants { net: vec![grant], ..Grants::default() };
        let Ok(narrowed) = grants.narrow(&[kept.into()]) else { return false };
        if narrowed.net_access(&target).is_ok() {
            assert!(grants.net_access(&target).is_ok());
            assert!(Scope::parse(kept.split_once('=').unwrap().1).unwrap().holds(&target));
        }
        assert_storable(narrowed);
        true
    });
}

#[test]
fn an_amount_is_shown_as_one_that_can_be_typed() {
    let seeds = ["memory=256MiB", "disk=1.5 GB", "compute=1h 30m", "effect-time=2days", "nodes=1_000", "cost=$2.50"];
    fuzz_text("limits", &seeds, |text| {
        let Ok(limits) = Limits::default().with(&[text.into()]) else { return false };
        for limit in Limit::ALL {
            limit.parse(&limit.show(limits.get(limit))).unwrap();
        }
        true
    });
}

#[test]
fn a_stored_batch_verifies_only_with_the_events_that_were_sealed() {
    let values =
        [Payload::None, Payload::of("a value"), Payload::of(&"large".repeat(2000)), Payload::Erased { len: 9 }];
    let events = Vec::from_iter((0..).zip(values).map(|(seq, value)| {
        let kind = Kind::Called(CallKind::Clock(seq));
        Event { seq, node: Some(NodeId::ROOT), time: Time(1_000 * seq), actor: Actor::Plugin, kind, value }
    }));
    let sealed = chain::seal(Head::default(), &events).batch;
    let whole = chain::verify(Head::default(), &sealed).unwrap();
    fuzz("batches", 5000, Shape::Bytes, &[&sealed.bytes], |input| {
        let batch = Batch { bytes: input.to_vec().into(), ..sealed.clone() };
        if let Ok(found) = chain::verify(Head::default(), &batch) {
            assert_eq!(found, whole);
        }
        let Ok(opened) = chain::open(&batch) else { return false };
        assert_eq!(chain::open(&chain::erase(&batch, &[]).unwrap()).unwrap(), opened);
        true
    });
}

#[test]
fn source_files_are_found_only_at_the_end_of_a_plugin() {
    let mut files = Source::default();
    files.insert("app/main.py", "print(1)");
    files.insert("data", Digest::of(b"").0);
    let plugin = files.attach_to(b"\0asm\x0d\0\x01\0\x01\x02ab".into());
    fuzz("source", 3000, Shape::Bytes, &[plugin], |input| {
        let (Some(interpreter), Ok(files)) = (source::interpreter(input), Source::of(input)) else { return false };
        assert_eq!(Source::of(&files.attach_to(interpreter.into())), Ok(files));
        true
    });
}

#[test]
fn a_saved_text_is_the_same_in_each_encoding() {
    let wide = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes));
    fuzz("text", 2000, Shape::Bytes, &["\u{feff}é\r\n😀".into(), wide("é\r\n😀")], |input| {
        text::decode(input).map(|text| assert_eq!(text::decode(&wide(&text)).unwrap(), text)).is_ok()
    });
}

#[test]
fn a_stored_value_nests_as_deep_as_json_and_not_much_deeper() {
    let nested = |depth| decode::<serde_json::Value>(&[vec![0x91; depth], vec![0xc0]].concat());
    assert!(nested(150).is_ok() && nested(1000).is_err());
}
