//! Python projects. All tests share one interpreter, and their builds last from one test run to the next.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    sync::{LazyLock, Mutex, Once, PoisonError},
};

use super::{TestHome, finish, repository};

/// Gives stdout. Unlike a test's own commands it has no deadline, as a first build takes long.
fn prepare(home: &TestHome, args: &[&str]) -> String {
    finish(&mut home.command(args)).ok().stdout
}

/// The whole path of a project in the repository, once the interpreter for it is compiled.
pub fn source(directory: &str) -> &'static str {
    static INTERPRETER: Once = Once::new();
    let whole = |directory| repository().join(directory).to_str().unwrap().to_owned();
    INTERPRETER.call_once(|| drop(prepare(&TestHome::new(), &["inspect", &whole("plugins/bench/python")])));
    whole(directory).leak()
}

/// The path of a project's snapshot, built and compiled.
pub fn snapshot(directory: &str) -> &'static str {
    static BUILT: LazyLock<Mutex<HashMap<String, &str>>> = LazyLock::new(Mutex::default);
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry(directory.into()).or_insert_with(|| {
        let (home, project) = (TestHome::new(), source(directory));
        let wasm = prepare(&home, &["build", project]).leak().trim();
        prepare(&home, &["inspect", wasm]);
        wasm
    })
}

/// Writes a project afresh, always in the same place, so that the cache holds one build of it.
pub fn project(name: &str, files: &[(&str, &str)]) -> &'static str {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python").join(name);
    let _ = fs::remove_dir_all(&directory);
    for (path, text) in files {
        let path = directory.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    source(directory.to_str().unwrap())
}
