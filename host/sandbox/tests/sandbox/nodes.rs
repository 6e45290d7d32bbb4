//! The imports of `plane:node` and `wasi:config`, as guests with no SDK use them.

use plane_graph::{
    Failure, FailureKind, Json,
    call::{Call, Deadline, Reply, Sources, Wait},
    effect::{Effect, EffectReply},
    seam::Job,
};

use crate::support::{ECHO, FakeHost, ONE_NODE, done, failure, job, load, reactor, run};

#[tokio::test]
async fn a_reactor_with_a_component_type_is_a_plugin() {
    let import = r#"(import "plane:node/wait@0.1.0" "sleep" (func $sleep (param i64 i32)))"#;
    let plugin = load(&reactor(ONE_NODE, import, &format!("(call $sleep (i64.const 5) (i32.const 512)) {ECHO}"))).await;
    let description = plugin.description();
    assert_eq!((description.name.as_str(), description.command), ("test", false));
    assert_eq!(description.imports, ["plane:node/wait@0.1.0"]);

    let host = FakeHost::new(|_| Some(Ok(Reply::Done)));
    assert_eq!(plugin.run(Job { input: Json("[1]".into()), ..job() }, host.clone()).await, done("[1]"));
    assert_eq!(host.calls(), [Call::Wait(Wait::Sleep, Some(Deadline::After(std::time::Duration::from_millis(5))))]);
}

#[tokio::test]
async fn abort_ends_the_node_with_its_failure() {
    let import = format!(r#"(import "plane:node/report@0.1.0" "abort" (func $abort (param {})))"#, "i32 ".repeat(12));
    let text = "(local.get $input) (local.get $length)";
    let body = format!("(call $abort (i32.const 1) {text} {} (i32.const 1) {text}) {ECHO}", "(i32.const 0) ".repeat(6));
    let (exit, _) = run(&reactor(ONE_NODE, &import, &body), Job { input: Json("oh no".into()), ..job() }).await;
    let data = Some(Json(r#""oh no""#.into()));
    assert_eq!(failure(exit), Failure { data, ..Failure::new(FailureKind::Panic, "oh no") });
}

/// A command that succeeds if `check` gives 1. `lowered` are `(interface, function, core type)`.
fn component(imports: &str, lowered: &[(&str, &str, &str)], check: &str) -> Vec<u8> {
    let each = |line: fn(&str, &str, &str) -> String| lowered.iter().map(|(a, b, c)| line(a, b, c)).collect::<String>();
    let lowerings = each(|from, name, _| {
        format!(
            r#"(core func ${name} (canon lower (func ${from} "{name}")
                (memory (core memory $heap "memory")) (realloc (core func $heap "realloc"))))"#
        )
    });
    let core_imports = each(|_, name, kind| format!(r#"(import "" "{name}" (func ${name} {kind}))"#));
    let exports = each(|_, name, _| format!(r#"(export "{name}" (func ${name}))"#));
    let text = format!(
        r#"(component {imports}
            (core module $heap (memory (export "memory") 1) (data (i32.const 100) "model.name")
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024)))
            (core instance $heap (instantiate $heap))
            {lowerings}
            (core module $main (import "heap" "memory" (memory 1)) {core_imports}
                (func (export "run") (result i32) (i32.eqz (block (result i32) {check}))))
            (core instance $main (instantiate $main (with "heap" (instance $heap)) (with "" (instance {exports}))))
            (func $run (result (result)) (canon lift (core func $main "run")))
            (instance $cli (export "run" (func $run)))
            (export "wasi:cli/run@0.2.3" (instance $cli)))"#
    );
    wat::parse_str(text).unwrap()
}

#[tokio::test]
async fn configuration_is_read_once_under_each_name_of_its_interface() {
    for version in ["0.2.0-draft", "0.2.0-rc.1"] {
        let imports = format!(
            r#"(import "wasi:config/store@{version}" (instance $config
                (type $cases (variant (case "upstream" string) (case "io" string)))
                (export "error" (type $error (eq $cases)))
                (export "get" (func (param "key" string) (result (result (option string) (error $error)))))))"#
        );
        let check = "(call $get (i32.const 100) (i32.const 5) (i32.const 0))
            (call $get (i32.const 100) (i32.const 10) (i32.const 32))
            (i32.and (i32.eqz (i32.load8_u (i32.const 4))) (i32.eq (i32.load8_u (i32.const 1024)) (i32.const 120)))";
        let plugin = load(&component(&imports, &[("config", "get", "(param i32 i32 i32)")], check)).await;
        let entries = || vec![("model.name".into(), "x".into())];
        let host = FakeHost::new(move |_| Some(Ok(Reply::Effect(EffectReply::Config(entries())))));
        assert_eq!(plugin.run(job(), host.clone()).await, done("null"));
        assert_eq!(host.calls(), [Effect::Config.into()]);
    }
}

#[tokio::test]
async fn one_poll_waits_for_children_and_messages() {
    let imports = r#"
        (import "wasi:io/poll@0.2.0" (instance $io
            (export "pollable" (type $pollable (sub resource)))
            (export "poll" (func (param "in" (list (borrow $pollable))) (result (list u32))))))
        (alias export $io "pollable" (type $pollable))
        (import "plane:node/pollables@0.1.0" (instance $plane
            (export "child-ended" (func (result (own $pollable))))
            (export "message-arrived" (func (result (own $pollable))))))"#;
    let lowered = [
        ("io", "poll", "(param i32 i32 i32)"),
        ("plane", "child-ended", "(result i32)"),
        ("plane", "message-arrived", "(result i32)"),
    ];
    let check = "(i32.store (i32.const 16) (call $child-ended)) (i32.store (i32.const 20) (call $message-arrived))
        (call $poll (i32.const 16) (i32.const 2) (i32.const 0))
        (i32.and (i32.eq (i32.load (i32.const 4)) (i32.const 1)) (i32.load (i32.const 1024)))";
    let plugin = load(&component(imports, &lowered, check)).await;
    let finding = |found| FakeHost::new(move |_| Some(Ok(Reply::Ready(found, FakeHost::NOW))));

    let host = finding(Sources { message: true, ..Sources::default() });
    assert_eq!(plugin.run(job(), host.clone()).await, done("null"));
    assert_eq!(host.calls(), [Call::Wait(Wait::Any(Sources { child: true, message: true, effect: false }), None)]);
    let other = plugin.run(job(), finding(Sources { child: true, ..Sources::default() })).await;
    assert_eq!(failure(other).message, "exited with status 1");
}
