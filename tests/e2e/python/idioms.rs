//! Type hints and the standard library. The nodes are in `tests/python`.

use serde_json::{Value, json};

use crate::support::{Output, Response, TestHome, TestServer, guest, python};

fn attempt(home: &TestHome, node: &str, input: &Value, flags: &[&str]) -> Output {
    home.plane(&[&["run", python::source("tests/python"), node, "--input", &input.to_string()], flags].concat())
}

#[track_caller]
fn run(home: &TestHome, node: &str, input: Value) -> Value {
    let output = attempt(home, node, &input, &[]).ok();
    assert!(!output.stderr.contains("refused"), "{}", output.stderr);
    output.json()
}

#[test]
fn every_supported_type_passes_through_a_child() {
    let home = TestHome::new();
    let value = json!({
        "day": "2024-02-29", "moment": "2024-02-29T10:30:00+01:00", "span": 1.5,
        "amount": "12345678901234567890.10", "id": "12345678-1234-5678-1234-567812345678", "path": "a/b.txt",
        "blob": "AP8=", "level": 2, "mode": null, "point": [1.0, 2.5], "tags": { "owner": "Zoë" },
        "tree": { "name": "a", "children": [{ "name": "b", "children": [] }] }, "box": { "items": ["2020-01-01"] },
        "ways": [{ "number": "1", "bank": "b" }, { "number": "2" }], "by_year": { "2024": "1.0" },
        "unique": ["a", "b", "c"], "number": 9_007_199_254_740_993_u64,
    });
    let types = "Decimal Level Point Tree date Transfer Card int int";
    assert_eq!(run(&home, "through_a_child", value.clone()), json!([value, types]));
    assert!(attempt(&home, "echo", &value, &["--help"]).ok().stdout.contains("When it happens."));

    let nested_typo = json!({ "name": "a", "children": [{ "name": "b", "chlidren": [] }] });
    let misfits = [
        ("amount", json!(1.1)),
        ("day", json!("2023-02-29")),
        ("unique", json!(["a", "b", "c", "d"])),
        ("tree", nested_typo),
    ];
    for (field, wrong) in misfits {
        let mut value = value.clone();
        value[field] = wrong;
        assert_ne!(attempt(&home, "echo", &value, &[]).says(field).code, Some(0));
    }
}

#[test]
fn a_value_that_does_not_fit_is_named() {
    let home = TestHome::new();
    assert_eq!(run(&home, "expect_boxes", json!({ "value": { "items": [1] } })), "Box(items=[1])");
    let misfit = attempt(&home, "expect_boxes", &json!({ "value": { "items": [1, true] } }), &[]);
    misfit.exits(1).says("at `items[1]`: expected an integer, found true");
    for (what, complaint) in
        [("nan", "no JSON form"), ("object", "`object`"), ("surrogate", "surrogate"), ("type", "schema")]
    {
        attempt(&home, "unfit", &json!({ "what": what }), &[]).exits(1).says(complaint);
        assert_eq!(home.json(&["show", "last"])["error"]["kind"], "invalid");
    }
}

#[test]
fn children_are_awaited_settled_and_handed_on() {
    let home = TestHome::new();
    assert_eq!(run(&home, "gather", json!({})), json!([1, 2, 3]));
    home.plane(&["replay", "last"]).ok();
    assert_eq!(run(&home, "pass_on", json!({})), json!([1, 2]));
    assert_eq!(run(&home, "settle", json!({ "numbers": [1, 0, 2, 4] })), json!([1.0, "panic", 0.5, 0.25]));
}

#[test]
fn a_task_whose_exception_nothing_asks_for_fails_its_node() {
    let home = TestHome::new();
    attempt(&home, "leave_task", &json!({ "how": "unheard" }), &[]).exits(1).says("ZeroDivisionError");
    for how in ["heard", "cancelled"] {
        assert_eq!(run(&home, "leave_task", json!({ "how": how })), how);
    }
}

#[test]
fn a_node_loads_another_plugin() {
    let wasm = guest("conformance");
    let greeted = attempt(&TestHome::new(), "load_and_greet", &json!({ "wasm": wasm }), &["--allow-read", wasm]);
    assert_eq!(greeted.ok().json(), "Hello, Python!");
}

#[test]
fn the_standard_library_is_there_without_grants() {
    let home = TestHome::new();
    assert_eq!(run(&home, "lazy_imports", json!({})), json!(["2021-05-03", 42, 5, "c", "e9"]));
    assert!(home.plane(&["logs", "last"]).ok().stdout.contains("from logging"));
    let missing = run(&home, "missing_modules", json!({}));
    let manual = std::fs::read_to_string(crate::support::repository().join("docs/migrating.md")).unwrap();
    let unlisted =
        missing.as_array().unwrap().iter().filter(|it| !manual.contains(&format!("`{}`", it.as_str().unwrap())));
    assert_eq!(Vec::from_iter(unlisted), [] as [&Value; 0], "docs/migrating.md lists the missing modules");
}

#[test]
fn what_a_sandbox_lacks_gets_a_hint() {
    let home = TestHome::new();
    for (expression, hint) in [
        ("__import__('ssl')", "plane.http"),
        ("__import__('leftpad')", "`dependencies`"),
        ("__import__('threading').Thread().start()", "`spawn`"),
        ("__import__('zoneinfo').ZoneInfo('Europe/Oslo')", "`tzdata`"),
        ("(Path(__file__).parent / 'private.txt').read_text()", r#"include = ["private.txt"]"#),
    ] {
        let output = attempt(&home, "evaluate", &json!({ "expression": expression }), &[]).exits(1).says(hint);
        assert!(
            !output.stderr.contains("--allow-read") && !output.stderr.contains("plane_runtime"),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn included_files_are_read_and_open_files_are_flushed() {
    let home = TestHome::new();
    assert_eq!(run(&home, "evaluate", json!({ "expression": "PROMPTS" })), json!({ "system.txt": "Be brief, Zoë.\n" }));
    let path = home.write("out/note.txt", "");
    attempt(&home, "leave_open", &json!({ "path": path }), &["--allow-write", "out"]).ok();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "kept");
}

#[test]
fn urllib_goes_through_the_host() {
    let server = TestServer::start(|request| match &*request.path {
        "/moved" => Response::new(303, "").header("location", "/there"),
        "/there" => Response::ok("found").header("x-reply", "yes"),
        _ => Response::new(404, "no such thing"),
    });
    let (home, input) = (TestHome::new(), json!({ "url": server.url("") }));
    attempt(&home, "with_urllib", &input, &[]).exits(1).says("--allow-net");
    let result = attempt(&home, "with_urllib", &input, &["--allow-net", &server.host()]).ok().json();
    assert_eq!(result, json!([200, "yes", "found", 404, "no such thing"]));
    assert_eq!(server.requests()[0].text(), "a=1");
}

#[test]
fn a_redirect_takes_no_credential_or_body_to_another_origin() {
    let other = TestServer::start(|_| Response::ok(format!("one\r\n{}\nlast", "é".repeat(200_000))));
    let target = other.url("/there");
    let first = TestServer::start(move |_| Response::new(307, "").header("location", &target));
    let (home, grants) = (TestHome::new(), ["--allow-net", &first.host(), "--allow-net", &other.host()]);
    let lines = attempt(&home, "lines", &json!({ "url": first.url("/?x=1") }), &grants).ok().json();
    assert_eq!(lines, json!(["one", "é".repeat(200_000), "last"]));
    let (sent, passed_on) = (&first.requests()[0], &other.requests()[0]);
    assert_eq!((&*sent.path, sent.header("authorization")), ("/?x=1&q=a+b%26c&on=true", Some("Bearer t")));
    assert_eq!(
        ["authorization", "x-key", "accept"].map(|name| passed_on.header(name)),
        [None, None, Some("text/plain")]
    );

    let post = json!({ "url": first.url("/"), "method": "POST", "body": "pay" });
    attempt(&home, "lines", &post, &grants).exits(1).says("not sent again");
    assert_eq!(other.requests().len(), 1);
}
