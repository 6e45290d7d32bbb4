//! Guests in WebAssembly's text format, and a host that answers as a test says.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use plane_graph::{
    Digest, Failure, Json, Time,
    call::{Call, Note, Reply, Request},
    limits::{Limit, Limits},
    seam::{Exit, Halt, Host, Job, Plugin, Sandbox},
};
use plane_sandbox::{Compiler, Options, Wasm};
use wit_component::{StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

/// An argument that the test harness accepts and ignores.
const AS_COMPILER: &str = "--skip=as-compiler";

/// Given [`AS_COMPILER`], this is the compiling child of the other tests.
#[test]
fn this_binary_is_its_own_compiler() {
    if std::env::args().any(|argument| argument == AS_COMPILER) {
        plane_sandbox::compile_child_main();
        return;
    }
    let plugin = tokio::runtime::Runtime::new().unwrap().block_on(load(&reactor(ONE_NODE, "", ECHO)));
    assert_eq!(plugin.description().name, "test");
}

pub fn options(cache_dir: &Path) -> Options {
    let args = ["--exact", "--nocapture", "support::this_binary_is_its_own_compiler", AS_COMPILER];
    let args = args.map(Into::into).into();
    Options { slots: 64, ..Options::new(cache_dir, Compiler { program: std::env::current_exe().unwrap(), args }) }
}

/// Its cache lasts only as long as the process, so that a change to the compiler shows.
pub fn sandbox_with(change: impl FnOnce(&mut Options)) -> Wasm {
    static CACHE: LazyLock<std::path::PathBuf> = LazyLock::new(|| {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sandbox-cache");
        let _ = std::fs::remove_dir_all(&cache);
        cache
    });
    let mut options = options(&CACHE);
    change(&mut options);
    Wasm::new(options).unwrap()
}

pub fn sandbox() -> &'static Wasm {
    static SHARED: LazyLock<Wasm> = LazyLock::new(|| sandbox_with(|_| ()));
    &SHARED
}

pub async fn compile(sandbox: &Wasm, wasm: &[u8]) -> Result<Arc<dyn Plugin>, Failure> {
    sandbox.compile(Digest::of(wasm), wasm.to_vec().into()).await
}

pub async fn load(wasm: &[u8]) -> Arc<dyn Plugin> {
    compile(sandbox(), wasm).await.unwrap()
}

/// A preview 1 command. `$print` writes `(fd, address, length)`, and uses addresses below 16.
pub fn command(items: &str, main: &str) -> Vec<u8> {
    let import =
        |name: &str, kind: &str| format!(r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} {kind}))"#);
    let imports = [
        import("fd_write", "(param i32 i32 i32 i32) (result i32)"),
        import("fd_read", "(param i32 i32 i32 i32) (result i32)"),
        import("poll_oneoff", "(param i32 i32 i32 i32) (result i32)"),
        import("args_get", "(param i32 i32) (result i32)"),
        import("random_get", "(param i32 i32) (result i32)"),
        import("clock_time_get", "(param i32 i64 i32) (result i32)"),
        import("proc_exit", "(param i32)"),
    ];
    let text = format!(
        r#"(module {} (memory (export "memory") 1)
            (func $print (param $fd i32) (param $at i32) (param $length i32) (local $wrote i32)
                (loop $more
                    (i32.store (i32.const 0) (local.get $at))
                    (i32.store (i32.const 4) (local.get $length))
                    (if (call $fd_write (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8)) (then unreachable))
                    (local.set $wrote (i32.load (i32.const 8)))
                    (local.set $at (i32.add (local.get $at) (local.get $wrote)))
                    (br_if $more (local.tee $length (i32.sub (local.get $length) (local.get $wrote))))))
            {items}
            (func $main (export "_start") (local $i i32) {main}))"#,
        imports.concat()
    );
    wat::parse_str(text).unwrap()
}

/// A preview 1 reactor with the `plugin` world embedded. `run` has its input in `$input` and
/// `$length`, and gives the address of its outcome; `$done` makes one of an address and a length.
pub fn reactor(description: &str, items: &str, run: &str) -> Vec<u8> {
    let describe = format!("(i32.store (i32.const 4) (i32.const {})) (i32.const 0)", description.len());
    let escaped: String = description.bytes().map(|byte| format!("\\{byte:02x}")).collect();
    reactor_describing(&describe, &format!(r#"{items} (data (i32.const 4096) "{escaped}")"#), run)
}

pub fn reactor_describing(describe: &str, items: &str, run: &str) -> Vec<u8> {
    let text = format!(
        r#"(module {items} (memory (export "memory") 64)
            (global $free (mut i32) (i32.const 65536))
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                (global.get $free)
                (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get 3)) (i32.const 7)) (i32.const -8))))
            (func $done (param i32 i32) (result i32)
                (i32.store (i32.const 16) (i32.const 0))
                (i32.store (i32.const 24) (local.get 0))
                (i32.store (i32.const 28) (local.get 1))
                (i32.const 16))
            (func (export "plane:node/nodes@0.1.0#describe") (result i32)
                (i32.store (i32.const 0) (i32.const 4096)) {describe})
            (func (export "plane:node/nodes@0.1.0#run") (param i32 i32) (param $input i32) (param $length i32) (result i32)
                {run}))"#
    );
    let (mut wasm, mut resolve) = (wat::parse_str(text).unwrap(), Resolve::new());
    let package = resolve.push_str("node.wit", include_str!("../../../../wit/node.wit")).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    embed_component_metadata(&mut wasm, &resolve, world, StringEncoding::UTF8).unwrap();
    wasm
}

pub const ONE_NODE: &str = r#"{"name": "test", "nodes": [{"name": "main"}]}"#;
pub const ECHO: &str = "(call $done (local.get $input) (local.get $length))";

/// An attached job.
pub fn job() -> Job {
    Job {
        plugin_name: "test".into(),
        node_type: "main".into(),
        input: Json("[]".into()),
        attached: true,
        seed: Digest::of(b"seed"),
        limits: Limits::default(),
    }
}

pub fn limited(limit: Limit, amount: u64) -> Job {
    let mut job = job();
    job.limits.set(limit, amount);
    job
}

type Answers = dyn FnMut(&Call) -> Option<Result<Reply, Halt>> + Send;

/// Keeps every call. Where `answers` gives nothing, it has a usual answer to the usual calls.
pub struct FakeHost {
    answers: Mutex<Box<Answers>>,
    calls: Mutex<Vec<Call>>,
}

impl FakeHost {
    pub const NOW: Time = Time(1_700_000_000_000_000);

    pub fn new(answers: impl FnMut(&Call) -> Option<Result<Reply, Halt>> + Send + 'static) -> Arc<Self> {
        Arc::new(Self { answers: Mutex::new(Box::new(answers)), calls: Mutex::default() })
    }

    pub fn usual() -> Arc<Self> {
        Self::new(|_| None)
    }

    /// Without the adapter's one look at the mounts.
    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().iter().filter(|call| **call != Call::Request(Request::Mounts)).cloned().collect()
    }

    pub fn stdout(&self) -> Vec<u8> {
        let written = |call| match call {
            Call::Request(Request::Note(Note::Stdout(bytes))) => bytes.to_vec(),
            _ => Vec::new(),
        };
        self.calls().into_iter().flat_map(written).collect()
    }
}

#[async_trait]
impl Host for FakeHost {
    async fn call(&self, call: Call) -> Result<Reply, Halt> {
        self.calls.lock().push(call.clone());
        self.answers.lock()(&call).unwrap_or_else(|| {
            Ok(match call {
                Call::Clock => Reply::Time(Self::NOW),
                Call::Request(Request::Note(_)) | Call::Begin(_) | Call::Abandon => Reply::Done,
                Call::Request(Request::Mounts) => Reply::Mounts(Vec::new()),
                other => panic!("the test has no answer to {other:?}"),
            })
        })
    }
}

/// Runs a guest that needs only the usual answers.
pub async fn run(wasm: &[u8], job: Job) -> (Exit, Arc<FakeHost>) {
    let host = FakeHost::usual();
    (load(wasm).await.run(job, host.clone()).await, host)
}

#[track_caller]
pub fn failure(exit: Exit) -> Failure {
    match exit {
        Exit::Failed(failure) => failure,
        other => panic!("it was to fail: {other:?}"),
    }
}

pub fn done(json: &str) -> Exit {
    Exit::Done(Json(json.into()))
}
