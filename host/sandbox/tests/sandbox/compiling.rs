//! Files that cannot be run, and the cache of those that can.

use std::{
    fs,
    time::{Duration, UNIX_EPOCH},
};

use plane_graph::{Digest, Failure, FailureKind, seam::Sandbox};
use plane_sandbox::{Compiler, Options, Wasm};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::support::{
    ECHO, FakeHost, ONE_NODE, command, compile, done, job, options, reactor, reactor_describing, sandbox,
};

async fn refusal(sandbox: &Wasm, wasm: &[u8]) -> Failure {
    compile(sandbox, wasm).await.err().expect("a refusal")
}

async fn assert_refused(wasm: &[u8], cause: &str, fix: &str) {
    let failure = refusal(sandbox(), wasm).await;
    assert!(failure.message.contains(cause), "no `{cause}` in {failure:?}");
    assert!(failure.hint.as_ref().unwrap().contains(fix), "no `{fix}` in {failure:?}");
}

fn wat(text: &str) -> Vec<u8> {
    wat::parse_str(text).unwrap()
}

#[tokio::test]
async fn a_foreign_or_broken_file_is_named_for_what_it_is() {
    let whole = command("", "");
    assert_refused(b"", "it is empty", "again").await;
    assert_refused(b"\0as", "truncated", "again").await;
    assert_refused(&whole[..whole.len() / 2], "truncated", "again").await;
    assert_refused(b"<!doctype html>", "it is text", "compiled").await;
    assert_refused("\u{feff}\r\n(module)".as_bytes(), "text format", "wasm-tools parse").await;
    assert_refused(b"\x7fELF\x02\x01\x01\0\xff", "a native program", "wasm32-wasip2").await;

    let precompiled = wasmtime::Engine::default().precompile_module(&whole).unwrap();
    assert_refused(&precompiled, "precompiled code", "compiled from").await;
}

#[tokio::test]
async fn imports_and_exports_that_do_not_fit_are_named() {
    let importing = |name: &str| wat(&format!(r#"(component (import "{name}" (instance (export "open" (func)))))"#));
    assert_refused(&importing("acme:db/query@1.0.0"), "imports `acme:db/query@1.0.0`", "plane:node").await;
    assert_refused(&importing("wasi:cli/stdout@0.3.0"), "WASI 0.3", "WASI 0.2").await;
    assert_refused(&importing("plane:node/graph@0.9.0"), "plane:node/graph@0.9.0", "plane:node@0.1.0").await;
    assert_refused(&wat("(component)"), "it exports nothing", "SDK").await;
    assert_refused(&wat("(module)"), "no `_start`", "SDK").await;

    let module = |item: &str| wat(&format!(r#"(module {item} (func (export "_start")))"#));
    assert_refused(&module(r#"(import "gojs" "debug" (func))"#), "imports `gojs.debug`", "GOOS=wasip1").await;
    assert_refused(&module("(memory 1 1 shared)"), "cannot be compiled", "without threads").await;
}

#[tokio::test]
async fn a_bad_description_is_refused() {
    let cases = [
        ("{", "EOF while parsing", "must return JSON"),
        ("[]", "not a JSON object", "must return JSON"),
        (r#"{"name": "a"}"#, "no node types", "must return JSON"),
        (r#"{"nodes": [{"name": "x"}]}"#, "cannot name a plugin", "letters"),
        (r#"{"name": "a", "nodes": [{"name": "x/\u001b"}]}"#, r#""x/\u{1b}" cannot name a node type"#, "letters"),
        (r#"{"name": "a", "nodes": [{"name": "x"}, {"name": "x"}]}"#, "`x` twice", "rename"),
        (r#"{"name": "a", "entry": "gret", "nodes": [{"name": "greet"}]}"#, "entry \"gret\"", "`greet`"),
    ];
    for (description, cause, fix) in cases {
        assert_refused(&reactor(description, "", ECHO), cause, fix).await;
    }
    assert_refused(&reactor_describing("unreachable", "", ECHO), "`describe` failed", "in a node").await;
    let greedy = reactor_describing("(memory.grow (i32.const 10000))", "", ECHO);
    assert_refused(&greedy, "over the `memory` limit", "in a node").await;
}

#[tokio::test]
async fn a_plugin_past_a_limit_is_told_which() {
    let instances = |item: &str, count| {
        wat(&format!("(component (core module $m {item}) {})", "(core instance (instantiate $m))".repeat(count)))
    };
    for (wasm, most) in [
        (command(&"(memory 0)".repeat(16), ""), "of 16"),
        (instances("(memory 0)", 17), "of 16"),
        (instances("(table 0 funcref)", 65), "of 64"),
        (instances("", 513), "of 512"),
        (instances("(table 500001 funcref)", 1), "of 500000"),
    ] {
        assert_refused(&wasm, most, "at most 16 memories").await;
    }
    assert_refused(&vec![0; (256 << 20) + 1], "larger than 256.0 MiB", "split it").await;

    let long = format!(r#"{{"name": "{}", "nodes": [{{"name": "x"}}]}}"#, "n".repeat(101));
    assert_refused(&reactor(&long, "", ECHO), "cannot name a plugin", "1 to 100 letters").await;
    let wordy = "(drop (memory.grow (i32.const 100))) (i32.store (i32.const 4) (i32.const 8388609)) (i32.const 0)";
    assert_refused(&reactor_describing(wordy, "", ECHO), "at most 8.0 MiB", "in a node").await;
    let progress = r#"(import "plane:node/report@0.1.0" "progress" (func $tell (param i64 i32 i64 i32 i32)))"#;
    let busy =
        "(loop $more (call $tell (i64.const 0) (i32.const 0) (i64.const 0) (i32.const 0) (i32.const 0)) (br $more))
        unreachable";
    assert_refused(&reactor_describing(busy, progress, ECHO), "more than 1000000 calls", "in a node").await;
}

#[tokio::test]
async fn a_full_cache_drops_its_oldest_code() {
    let dir = tempfile::tempdir().unwrap();
    let kept = [0, 1].map(|age| {
        let path = dir.path().join(format!("{age}.code"));
        let file = fs::File::create(&path).unwrap();
        file.set_len(2 << 30).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(2 - age)).unwrap();
        path
    });
    compile(&Wasm::new(options(dir.path())).unwrap(), &command("", "")).await.unwrap();
    assert_eq!(kept.map(|path| path.exists()), [true, false]);
}

fn without_compiler(options: Options) -> Wasm {
    Wasm::new(Options { compiler: Compiler { program: "false".into(), args: Vec::new() }, ..options }).unwrap()
}

#[tokio::test]
async fn cached_code_needs_no_compiler_and_damaged_code_is_compiled_again() {
    let (dir, wasm) = (tempfile::tempdir().unwrap(), reactor(ONE_NODE, "", ECHO));
    let cached = async |wasm: &[u8]| without_compiler(options(dir.path())).cached(Digest::of(wasm)).await;
    let compile_anew = async || drop(compile(&Wasm::new(options(dir.path())).unwrap(), &wasm).await.unwrap());
    assert!(cached(&wasm).await.is_none());
    tokio::join!(compile_anew(), compile_anew(), compile_anew());
    let entries: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
    let [entry] = &entries[..] else { panic!("{entries:?}") };

    let whole = fs::read(entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() - 1], &[]] {
        // A disk that loses a bit leaves the time as it was.
        let modified = entry.metadata().unwrap().modified().unwrap();
        fs::write(entry, damaged).unwrap();
        fs::File::open(entry).unwrap().set_modified(modified).unwrap();
        assert!(cached(&wasm).await.is_none());
        compile_anew().await;
        let plugin = cached(&wasm).await.unwrap();
        assert_eq!(plugin.description().name, "test");
        assert_eq!(plugin.run(job(), FakeHost::usual()).await, done("[]"));
    }

    let renamed = entry.to_str().unwrap().replace(&Digest::of(&wasm).to_string(), &Digest::of(b"other").to_string());
    fs::rename(entry, renamed).unwrap();
    assert!(cached(b"other").await.is_none());
}

#[tokio::test]
async fn the_hosts_own_trouble_is_told_apart_from_the_plugins() {
    let (dir, wasm) = (tempfile::tempdir().unwrap(), command("", ""));
    let failure = refusal(&without_compiler(options(dir.path())), &wasm).await;
    assert!(failure.message.starts_with("the compiler failed"), "{failure:?}");

    fs::write(dir.path().join("file"), "").unwrap();
    let failure = refusal(&Wasm::new(options(&dir.path().join("file"))).unwrap(), &wasm).await;
    assert!(failure.message.starts_with("cannot save compiled code in"), "{failure:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: if std::env::var_os("PLANE_TEST_FULL").is_some() { 2000 } else { 40 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_changed_byte_never_crashes_the_compiler(place: Index, byte: u8) {
        let mut wasm = command("(table 1 funcref) (global i32 (i32.const 0))", "(drop (memory.grow (i32.const 1)))");
        *place.get_mut(&mut wasm) = byte;
        if let Err(failure) = tokio::runtime::Runtime::new().unwrap().block_on(compile(sandbox(), &wasm)) {
            prop_assert!(failure.kind == FailureKind::Invalid && failure.hint.is_some(), "{failure:?}");
        }
    }
}
