//! The prebuilt preview 1 programs of WebAssembly/wasi-testsuite, live and replayed.
//!
//! `PLANE_WASI_TESTSUITE` names a checkout of that repository's branch `prod/testsuite-base`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde::Deserialize;

use crate::support::TestHome;

/// The `.json` file beside a program.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Specification {
    args: Vec<String>,
    env: BTreeMap<String, String>,
    root: Option<String>,
    exit_code: i32,
    stdout: Option<String>,
}

fn programs(suite: &Path) -> Vec<PathBuf> {
    let entries = |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    let files = entries(suite.join("tests")).flat_map(|language| entries(language.join("testsuite/wasm32-wasip1")));
    let mut programs: Vec<_> = files.filter(|file| file.extension().is_some_and(|it| it == "wasm")).collect();
    programs.sort();
    programs
}

fn check(home: &TestHome, program: &Path) -> Result<(), String> {
    let text = fs::read(program.with_extension("json")).ok();
    let wanted: Specification = text.map(|text| serde_json::from_slice(&text).unwrap()).unwrap_or_default();
    let mut args = vec!["run".into(), program.to_str().unwrap().to_owned()];
    args.extend(wanted.env.iter().map(|(name, value)| format!("--allow-env={name}={value}")));
    let root = home.work.join("root");
    if let Some(name) = &wanted.root {
        assert!(Command::new("cp").arg("-R").arg(program.with_file_name(name)).arg(&root).status().unwrap().success());
        args.push("--allow-write=root::/".into());
    }
    args.extend(["--".into()].into_iter().chain(wanted.args));

    let live = home.plane(&Vec::from_iter(args.iter().map(String::as_str)));
    if wanted.root.is_some() {
        fs::remove_dir_all(&root).unwrap();
    }
    if live.code != Some(wanted.exit_code) || wanted.stdout.is_some_and(|stdout| stdout != live.stdout) {
        return Err(format!("live: {:?}\n{}{}", live.code, live.stdout, live.stderr));
    }
    let replay = home.plane(&["replay", "last"]);
    if replay.code == Some(0) { Ok(()) } else { Err(format!("replayed:\n{}{}", replay.stdout, replay.stderr)) }
}

#[test]
fn the_wasi_testsuite_passes_live_and_replayed() {
    let Some(suite) = std::env::var_os("PLANE_WASI_TESTSUITE") else {
        return eprintln!("skipped: PLANE_WASI_TESTSUITE does not name a checkout of WebAssembly/wasi-testsuite");
    };
    let (home, all) = (TestHome::new(), programs(&fs::canonicalize(suite).unwrap()));
    let is_for_sockets = |program: &&PathBuf| program.file_name().unwrap().to_string_lossy().starts_with("sock_");
    let (sockets, programs): (Vec<_>, Vec<_>) = all.iter().partition(is_for_sockets);
    assert!(!programs.is_empty(), "PLANE_WASI_TESTSUITE holds no prebuilt programs");
    let failure = |program: &&PathBuf| check(&home, program).err().map(|why| format!("{}: {why}", program.display()));
    let failures: Vec<_> = programs.iter().filter_map(failure).collect();
    eprintln!("{} of {} pass; {} for sockets left out", programs.len() - failures.len(), programs.len(), sockets.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
