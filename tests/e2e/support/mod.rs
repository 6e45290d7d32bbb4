//! What end-to-end tests share: homes, guests, a loopback server and a terminal.
//!
//! Invariant: a test touches only what it made, and leaves no process behind.

pub mod chat;
mod home;
mod http;
pub mod postgres;
mod process;
pub mod python;
mod served;
pub mod stock;
pub mod tools;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

pub use home::TestHome;
pub use http::{Request, Response, TestServer};
pub use process::{Output, Running, finish};
use serde_json::Value;
pub use served::{Reply, Served};

/// How long a test waits before it gives up. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(180);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The blocks of one language in a page of the manual.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

/// The bytes of every file under a directory.
/// It follows no link, and so leaves out the shared cache.
pub fn stored_under(directory: &Path) -> Vec<u8> {
    let read = |entry: std::fs::DirEntry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => stored_under(&entry.path()),
        kind if kind.is_file() => std::fs::read(entry.path()).unwrap(),
        _ => Vec::new(),
    };
    std::fs::read_dir(directory).unwrap().map(Result::unwrap).flat_map(read).collect()
}

/// Whether the long tests are wanted.
pub fn full() -> bool {
    std::env::var_os("PLANE_TEST_FULL").is_some()
}

/// Looks until `found` gives something. `what` is for the failure.
#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// The path of a workspace package's `.wasm`, which is built once for each test process.
pub fn guest(package: &str) -> &'static str {
    guest_for(package, "wasm32-wasip2")
}

pub fn guest_for(package: &str, target: &str) -> &'static str {
    static BUILT: LazyLock<Mutex<HashMap<(String, String), &str>>> = LazyLock::new(Mutex::default);
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry((package.into(), target.into())).or_insert_with(|| build(package, target).leak())
}

fn build(package: &str, target: &str) -> String {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--release", "--message-format=json-render-diagnostics", "--target", target, "-p", package])
        .current_dir(repository())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let files = messages.filter_map(|message| message["filenames"].as_array().cloned()).flatten();
    let modules = files.filter_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(String::from));
    modules.last().unwrap_or_else(|| panic!("{package} builds no .wasm"))
}
