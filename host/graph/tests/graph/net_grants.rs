use std::{net::IpAddr, path::Path, time::Duration};

use plane_graph::{
    FailureKind,
    effect::Class,
    grants::{EnvGrant, Grants, NetGrant, Scope, SecretGrant, Target, address::is_public},
    http::{Declaration, HttpRequest},
    value,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

fn granting(specs: &[&str]) -> Grants {
    Grants { net: specs.iter().map(|spec| NetGrant::parse(spec, false).unwrap()).collect(), ..Grants::default() }
}

/// `request` is `METHOD URL`, or a URL to GET.
fn target(request: &str) -> Option<Target> {
    let (method, url) = request.split_once(' ').unwrap_or(("GET", request));
    Target::new(method, url).ok()
}

fn allows(grants: &Grants, request: &str) -> bool {
    target(request).is_some_and(|target| grants.net_access(&target).is_ok())
}

#[test]
fn a_grant_matches_parsed_parts() {
    let cases: [(&str, &[&str], &[&str]); 6] = [
        (
            "api.example.com",
            &["https://api.example.com/x", "http://API.example.com.:80", "POST https://api.example.com:443/"],
            &[
                "https://api.example.com.evil.test/",
                "https://evilapi.example.com/",
                "https://api.example.com@evil.test/",
                "https://evil.test@api.example.com/",
                "https://evil.test\\@api.example.com/",
                "https://evil.test#api.example.com",
                "https://api.example.com:8443/",
                "http://api.example.com:443/",
                "ftp://api.example.com/",
            ],
        ),
        ("*.example.com", &["https://a.b.example.com/"], &["https://example.com/", "https://badexample.com/"]),
        ("https://example.com", &["https://example.com/"], &["http://example.com/"]),
        ("*", &["https://example.com/"], &["http://localhost/", "http://127.1/", "http://[::1]/", "http://10.0.0.1/"]),
        ("127.0.0.1:*", &["http://127.0.0.1:9/", "http://[::ffff:127.0.0.1]:9/"], &["http://127.0.0.2:9/"]),
        (
            "get, post example.com/v1/",
            &["https://example.com/v1", "POST https://example.com/v1/a?b=../..", "https://example.com/x/../v1/a"],
            &[
                "DELETE https://example.com/v1/a",
                "https://example.com/v12",
                "https://example.com/v1/../admin",
                "https://example.com/v1/%2e%2e/admin",
                "https://example.com/v1/..%2fadmin",
                "https://example.com/v1/%252e%252e/admin",
                "https://example.com/v1/..;/admin",
            ],
        ),
    ];
    for (spec, inside, outside) in cases {
        let grants = granting(&[spec]);
        inside.iter().for_each(|request| assert!(allows(&grants, request), "{spec} refuses {request}"));
        outside.iter().for_each(|request| assert!(!allows(&grants, request), "{spec} allows {request}"));
    }
}

#[test]
fn a_mistyped_grant_names_the_fix() {
    for (spec, expected) in [
        ("PSOT example.com", "POST"),
        ("example.com; idempotant", "`idempotent`"),
        ("example.com; keys-last=2huors", "did you mean"),
        ("example.com; once; repeatable", "keep one"),
        ("a.example.com b.example.com", "a flag of its own"),
        ("::1", "brackets"),
        ("example.com:http", "not a port"),
        ("example.com/a?b", "query"),
        ("example.com/a/../b", "`..`"),
        ("", "not a host"),
        ("127.0.0.1..", "not a host name"),
    ] {
        let failure = NetGrant::parse(spec, false).unwrap_err();
        assert!(format!("{failure} {:?}", failure.hint).contains(expected), "{spec}: {failure:?}");
    }
}

#[test]
fn a_name_reaches_a_private_address_only_if_a_grant_names_that() {
    let reaches = |specs: &[&str], address: &str| {
        let access = granting(specs).net_access(&target("https://db.example.com/").unwrap()).unwrap();
        access.check_address(address.parse().unwrap()).is_ok()
    };
    let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 \
                   :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
    for address in private.split_whitespace() {
        assert!(!is_public(address.parse::<IpAddr>().unwrap()), "{address}");
        assert!(!reaches(&["db.example.com", "*"], address), "{address}");
    }
    assert!(reaches(&["db.example.com"], "93.184.216.34"));
    assert!(reaches(&["db.example.com; at=10.0.0.0/8"], "10.1.2.3"));
    assert!(!reaches(&["db.example.com; at=10.0.0.0/8"], "127.0.0.1"));
    assert!(reaches(&["db.example.com", "10.1.2.3"], "10.1.2.3"));
    assert!(!reaches(&["db.example.com", "10.1.2.3:8080"], "10.1.2.3"));
    assert!(!reaches(&["db.example.com", "10.1.2.3", "10.1.2.3/pay; ask"], "10.1.2.3"));
}

#[test]
fn the_operator_outranks_the_author_who_outranks_the_method() {
    let class = |method: &str, headers: &[(&str, &'static str)], operator: &[&str], hours: u64| {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let (method, url) = (method.into(), "https://example.com".into());
        let request = HttpRequest { method, url, headers, body: "".into(), timeouts: Default::default() };
        let declared: Vec<_> = operator.iter().map(|text| Declaration::parse(text).unwrap()).collect();
        request.class(&declared, Duration::from_secs(hours * 3600)).unwrap()
    };
    let (key, safe) = (("Idempotency-Key", "k"), ("Plane-Effect", "repeatable"));
    assert_eq!(class("GET", &[], &[], 0), Class::Repeatable);
    assert_eq!(class("PUT", &[], &[], 0), Class::Idempotent);
    assert_eq!(class("POST", &[key], &[], 0), Class::Once);
    assert_eq!(class("POST", &[safe], &[], 0), Class::Repeatable);
    assert_eq!(class("POST", &[safe], &["once"], 0), Class::Once);
    assert_eq!(class("GET", &[], &["idempotent", "once"], 0), Class::Once);
    assert_eq!(class("POST", &[key], &["keys-last=24h"], 23), Class::Idempotent);
    assert_eq!(class("POST", &[key], &["keys-last=24h"], 25), Class::Once);
    assert_eq!(class("POST", &[], &["keys-last=24h"], 0), Class::Once);
}

#[test]
fn a_variable_that_looks_like_a_credential_is_refused_without_being_repeated() {
    let parse = |text: &str| EnvGrant::parse(text, |_| Some("plain".into()));
    for text in ["REGION", "MAX_TOKENS=5", "TOKEN_URL=https://example.com/t", "SORT_KEY=id", "PWD", "EMPTY="] {
        assert!(parse(text).is_ok(), "{text}");
    }
    for text in [
        "GITHUB_TOKEN",
        "stripe_key=hunter2",
        "PGPASSWORD=hunter2",
        "DB=postgres://me:hunter2@db/x",
        "X=Bearer hunter2",
        "X=sk-hunter2hunter2hunter2",
    ] {
        let failure = parse(text).unwrap_err();
        assert_eq!(failure.kind, FailureKind::Refused, "{text}");
        assert!(format!("{failure:?}").contains("--secret") && !format!("{failure:?}").contains("hunter2"), "{text}");
    }
}

#[test]
fn a_value_pasted_in_place_of_a_secrets_source_is_not_repeated() {
    for text in ["KEY=hunter2@example.com", "hunter2-x@example.com", "KEY=hunter2", "KEY=env:hunter2@example.com"] {
        let failure = SecretGrant::parse(text, Path::new("/")).unwrap_err();
        assert!(!format!("{failure:?}").contains("hunter2"), "{text}");
    }
}

#[test]
fn a_step_keeps_only_the_variables_and_secrets_that_it_lists() {
    let grants = Grants {
        env: ["A=1", "B=2"].map(|text| EnvGrant::parse(text, |_| None).unwrap()).into(),
        secrets: ["C@c.test", "D@d.test"].map(|text| SecretGrant::parse(text, Path::new("/")).unwrap()).into(),
        ..granting(&["c.test"])
    };
    let narrowed = grants.narrow(&["env=B", "env=Z", "secret=C", "env=D"].map(String::from)).unwrap();
    assert_eq!(Vec::from_iter(narrowed.environment().into_iter().map(|(name, _)| name)), ["B", "C"]);
    assert!(narrowed.net.is_empty());
    assert!(grants.narrow(&["net=c.test; repeatable".into()]).is_err());
}

fn joined(parts: &'static [&'static [&'static str]]) -> impl Strategy<Value = String> {
    Vec::from_iter(parts.iter().map(|&choices| select(choices))).prop_map(|parts| parts.concat())
}

fn scopes() -> impl Strategy<Value = String> {
    joined(&[
        &["", "", "GET ", "POST,GET "],
        &["", "", "http://", "https://"],
        &["*", "*.a.test", "*.b.a.test", "b.a.test", "c.b.a.test", "127.0.0.1"],
        &["", "", ":443", ":*"],
        &["", "", "/pay", "/PAY", "/pay/x", "/p%20y"],
    ])
}

fn net_grants() -> impl Strategy<Value = NetGrant> {
    let options = select(&["", "", "; ask", "; once", "; keys-last=1h", "; at=10.0.0.0/8; tokens-from=a.test"][..]);
    (scopes(), options).prop_map(|(scope, options)| NetGrant::parse(&(scope + options), false).unwrap())
}

fn targets() -> impl Strategy<Value = Target> {
    let requests = joined(&[
        &["GET ", "POST ", "PUT "],
        &["http://", "https://"],
        &["a.test", "b.a.test", "c.b.a.test", "127.0.0.1"],
        &["", "", ":443", ":81"],
        &["/", "/pay", "/PAY/x", "/pay/x/y", "/p%20y", "//pay", "/pay;v/x", "/pay/..%2fx"],
    ]);
    requests.prop_map(|request| target(&request).unwrap())
}

/// Text that is often nearly a grant.
fn near_grants() -> impl Strategy<Value = String> {
    let pieces = "GET|,| |https://|*|.|a|É|1|:|[|]|::1|/|..|%|%2e|;|=|@|ask|at=|keys-last=|file:|cmd:|header=|net=|\0";
    vec(select(Vec::from_iter(pieces.split('|'))), 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn narrowing_is_an_intersection(
        net in vec(net_grants(), 0..5),
        steps in vec(vec(scopes(), 0..4), 1..3),
        targets in vec(targets(), 30),
    ) {
        let given = Grants { net, ..Grants::default() };
        let keep = |step: &Vec<String>| Vec::from_iter(step.iter().map(|scope| format!("net={scope}")));
        let narrowed = steps.iter().fold(given.clone(), |grants, step| grants.narrow(&keep(step)).unwrap());
        for target in &targets {
            let is_kept = steps.iter().all(|step| step.iter().any(|scope| Scope::parse(scope).unwrap().holds(target)));
            let (before, after) = (given.net_access(target).ok(), narrowed.net_access(target).ok());
            prop_assert_eq!(after.is_some(), before.is_some() && is_kept, "{} {}", target.method, target.url);
            if let Some((before, after)) = before.zip(after) {
                prop_assert!(after.ask || !before.ask, "{} {}", target.method, target.url);
                prop_assert!(before.declared.iter().all(|it| after.declared.contains(it)));
                for address in ["127.0.0.1", "10.0.0.1"].map(|address| address.parse().unwrap()) {
                    prop_assert!(before.check_address(address).is_ok() || after.check_address(address).is_err());
                }
            }
        }
    }

    #[test]
    fn narrowed_grants_are_stored_as_they_are(net in vec(net_grants(), 0..5), keep in scopes()) {
        let grants = Grants { net, ..Grants::default() }.narrow(&[format!("net={keep}")]).unwrap();
        prop_assert_eq!(value::decode::<Grants>(&value::encode(&grants)).unwrap(), grants);
    }

    #[test]
    fn the_flag_that_a_refusal_names_allows_the_request(net in vec(net_grants(), 0..3), target in targets()) {
        if let Err(refusal) = (Grants { net, ..Grants::default() }).net_access(&target) {
            let hint = refusal.hint.unwrap();
            let spec = hint.split_once("--allow-net ").unwrap().1.trim_matches(['`', '\'']);
            prop_assert!(granting(&[spec]).net_access(&target).is_ok(), "{hint}");
        }
    }

    #[test]
    fn any_text_is_refused_or_reads_back_as_it_is_shown(text in near_grants(), host in scopes()) {
        for text in [text.clone(), format!("{host}{text}")] {
            if let Ok(grant) = NetGrant::parse(&text, false) {
                prop_assert_eq!(NetGrant::parse(&grant.to_string(), false), Ok(grant));
            }
        }
        for text in [format!("KEY{text}@{host}"), format!("KEY@{host}{text}")] {
            if let Ok(grant) = SecretGrant::parse(&text, Path::new("/")) {
                prop_assert_eq!(SecretGrant::parse(&grant.to_string(), Path::new("/")), Ok(grant));
            }
        }
        if let Ok(grant) = EnvGrant::parse(&text, |_| Some("x".into())) {
            prop_assert_eq!(EnvGrant::parse(&grant.to_string(), |_| None), Ok(grant));
        }
        if let Ok(narrowed) = Grants::default().narrow(&[text]) {
            prop_assert_eq!(narrowed, Grants::default());
        }
    }
}
