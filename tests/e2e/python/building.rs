//! Projects, their dependencies, snapshots and the quick path.

use std::{fs, path::Path, process::Command};

use serde_json::json;

use crate::support::{Response, TestHome, TestServer, full, python};

const NODE: &str = "import plane\n\n@plane.node\n";

#[test]
fn a_run_keeps_the_source_that_it_started_with() {
    let write = |word: &str| {
        let main = format!(
            "{NODE}def main() -> str:\n    answer = plane.ask('Well?')\n    from words import WORD\n    return WORD + answer\n"
        );
        python::project("edited", &[("main.py", &main), ("words.py", &format!("WORD = {word:?}"))])
    };
    let home = TestHome::new();
    let runs = ["old", "new"].map(|word| home.detach(&[write(word)]));
    let questions = home.wait_for_pending(2);
    fs::remove_dir_all(write("never")).unwrap();
    home.kill_runtime();
    for question in questions {
        home.plane(&["answer", question["id"].as_str().unwrap(), "!"]).ok();
    }
    assert_eq!(runs.each_ref().map(|run| home.wait_for_status(run, "done")["result"].take()), ["old!", "new!"]);
    home.plane(&["replay", &runs[0]]).ok();
}

#[test]
fn a_fault_in_the_project_names_its_place_and_the_fix() {
    let home = TestHome::new();
    let fine = format!("{NODE}def one(): pass\n");
    for (main, settings, said) in [
        (format!("{NODE}def one(:\n"), "", &["main.py:4: SyntaxError", "def one(:"][..]),
        (format!("{NODE}def one(x: complex): pass\n"), "", &["main.py:3", "`complex` cannot pass", "dataclasses"]),
        (format!("{NODE}def one(*names): pass\n"), "", &["main.py:3", "`*names`"]),
        (format!("{fine}@plane.node\ndef one(): pass\n"), "", &["main.py:5", "already a node `one`"]),
        (format!("{fine}import os\nos.environ['KEY']\n"), "", &["KeyError", "line 6", "into a node"]),
        (format!("{fine}import leftpad\n"), "", &["leftpad", "`dependencies`"]),
        (String::new(), "", &["defines no nodes", "@plane.node"]),
        (fine.clone(), "[tool.plane]\nmodul = 'x'", &["pyproject.toml:2", "`modul`"]),
        (fine.clone(), "[tool.plane]\nmodule = 'x'", &["no module `x`"]),
        (fine.clone(), "[tool.plane]\ninclude = ['../private']", &["`../private`", "inside the project"]),
        (fine.clone(), "[project]\ndependencies = ['NumPy>=2']", &["`numpy` needs native code", "`statistics`"]),
        (fine.clone(), "[project]\ndependencies = ['redis']", &["`redis` needs sockets"]),
    ] {
        let project = python::project("faulty", &[("main.py", &main), ("pyproject.toml", settings)]);
        said.iter().fold(home.plane(&["run", project]).exits(1), |output, part| output.says(part));
    }
}

#[test]
fn a_package_under_src_saved_on_windows_runs() {
    let files = [
        ("pyproject.toml", "\u{feff}[project]\r\nname = \"Two-Words\"\r\n"),
        ("src/two_words/__init__.py", "\u{feff}from . import nodes\r\n"),
        ("src/two_words/nodes.py", "import plane\r\n@plane.node\r\ndef one[T](x: T = 1) -> T:\r\n\treturn x\r\n"),
    ];
    assert_eq!(TestHome::new().run(&[python::project("layout", &files)]), 1);
}

/// Makes a wheel of these files, and gives the requirement for it.
fn wheel(name: &str, files: &[(&str, &str)]) -> String {
    let about = format!("{name}-1.0.dist-info");
    let record: String = files.iter().map(|(path, _)| format!("{path},,\n")).collect();
    let metadata = [
        (format!("{about}/METADATA"), format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")),
        (format!("{about}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into()),
        (format!("{about}/RECORD"), record),
    ];
    let all = Vec::from_iter(metadata.iter().map(|(path, text)| (&**path, &**text)).chain(files.iter().copied()));
    let (directory, file) = (python::project(&format!("wheel-{name}"), &all), format!("{name}-1.0-py3-none-any.whl"));
    let mut zip = Command::new("python3");
    assert!(zip.args(["-m", "zipfile", "-c", &file, name, &about]).current_dir(directory).status().unwrap().success());
    format!("{name} @ file://{}", Path::new(directory).join(file).display())
}

fn depending_on(requirements: &[&str]) -> String {
    format!("[project]\ndependencies = {requirements:?}\n")
}

#[test]
fn a_dependency_with_native_code_is_named() {
    let native = wheel("turbo", &[("turbo/__init__.py", ""), ("turbo/_core.abi3.so", "")]);
    let project = python::project("native", &[("main.py", NODE), ("pyproject.toml", &depending_on(&[&native]))]);
    let refusal = TestHome::new().plane(&["build", project]).exits(1);
    refusal.says("`turbo` needs native code (turbo/_core.abi3.so)").says("native-optional");
}

#[test]
fn a_snapshot_has_its_dependencies_and_freezes_no_chance_or_time() {
    let package = "from importlib import metadata, resources\n\
        ABOUT = [metadata.version('tiny'), resources.files('tiny').joinpath('word.txt').read_text()]\n";
    let files =
        [("tiny/__init__.py", package), ("tiny/word.txt", "hi"), ("tiny/late.py", "X = 1"), ("tiny/late.abi3.so", "")];
    let main = format!(
        "import random, time, tiny, uuid\nFIXED = random.Random(1).random()\nID = uuid.uuid4()\n\
         DICE, STARTED = random.Random(), time.time()\n{NODE}def main() -> list:\n    import tiny.late\n    \
         return [ID, DICE.random(), STARTED, [*tiny.ABOUT, tiny.late.X]]\n"
    );
    let project =
        python::project("live", &[("main.py", &main), ("pyproject.toml", &depending_on(&[&wheel("tiny", &files)]))]);
    let (home, wasm) = (TestHome::new(), python::snapshot(project));
    home.plane(&["build", project]).ok().says("main.py:3 uses random numbers");
    let (first, second) = (home.run(&[wasm]), home.run(&[wasm]));
    assert!((0..3).all(|part| first[part] != second[part]), "{first} {second}");
    assert_eq!(first[3], json!(["1.0", "hi", 1]));
    home.plane(&["replay", "last"]).ok();
}

#[test]
fn a_snapshot_of_constant_modules_keeps_them_imported() {
    python::snapshot("tests/conformance/python");
    let built = TestHome::new().plane(&["build", python::source("tests/conformance/python")]).ok();
    assert_eq!(built.stderr, "");
}

/// It installs them from the package index, and compiles an interpreter for them.
#[test]
fn the_libraries_that_the_manual_names_work() {
    if !full() {
        return eprintln!("skipped: it needs `tests/run --full`");
    }
    let (home, project) = (TestHome::new(), python::source("tests/python-libraries"));
    assert!(home.command(&["inspect", project]).output().unwrap().status.success());
    let server = TestServer::start(|request| Response::json(&json!({ "got": request.json() })));
    let output = home.plane(&["run", project, "--url", &server.url("/"), "--allow-net", &server.host()]).ok();
    let expected = json!({
        "requests": { "got": 1 }, "httpx": [{ "got": 2 }, { "got": 3 }], "yaml": { "a": [1] }, "jinja2": "&lt;b&gt;",
        "bs4": "x", "dateutil": "2021-05-03", "tzdata": "+0200", "attrs": "Pair(left=1)", "pydantic": { "name": "ADA" },
    });
    assert_eq!(output.json(), expected);
    assert!(!output.stderr.contains("refused"), "{}", output.stderr);
}
