//! Random file calls give what they give on stock wasmtime, and leave the same files.
//!
//! The guest `wander` makes them up from seeds. It names the few points in which hosts may differ.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{TARGETS, assert_replays, command_for, files::tree};
use crate::support::{TestHome, full, stock::Stock, wait_until};

const ROUNDS: usize = 4;
/// Together they stay below the files that a preview 1 module can hold open.
const CASES: usize = 25;

static STOCK: LazyLock<[Stock; 2]> =
    LazyLock::new(|| TARGETS.map(|target| Stock::compile(&command_for("wander", target)).unwrap()));

/// The index of a target and a first seed, for each run.
fn runs(usually: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..usually * if full() { 10 } else { 1 }).map(|run| (run % TARGETS.len(), run * CASES))
}

fn lay_out(work: &Path) {
    for name in ["data", "tmp", "gates", "outside"] {
        fs::create_dir(work.join(name)).unwrap();
    }
    fs::write(work.join("outside/a"), "not granted").unwrap();
}

fn open_gate(work: &Path, round: usize) {
    fs::write(work.join(format!("gates/{round}")), "").unwrap();
}

/// The contents of each file and the target of each link.
fn left_in(work: &Path) -> BTreeMap<PathBuf, (Option<Vec<u8>>, Option<PathBuf>)> {
    let names = ["data", "outside"].into_iter().flat_map(|name| tree(&work.join(name)));
    names.map(|(path, bytes)| (path.strip_prefix(work).unwrap().into(), (bytes, path.read_link().ok()))).collect()
}

/// Compares what plane's last run printed and left with the same on stock wasmtime, and replays it.
fn assert_as_on_stock(home: &TestHome, target: usize, args: &[&str], printed: &str) {
    let stock = TempDir::new().unwrap();
    lay_out(stock.path());
    (0..ROUNDS).for_each(|round| open_gate(stock.path(), round));
    let expected = STOCK[target].run(stock.path(), &["data", "tmp", "gates"], args).unwrap();
    assert!(expected.matches("= Ok").count() * 4 > expected.lines().count(), "most calls fail:\n{expected}");
    for (ours, theirs) in printed.split("\n\n").zip(expected.split("\n\n")) {
        for (index, (own, other)) in ours.lines().zip(theirs.lines()).enumerate() {
            let before = || Vec::from_iter(ours.lines().take(index)).join("\n");
            assert!(own == other, "{} {args:?}\n{}\nplane: {own}\nstock: {other}", TARGETS[target], before());
        }
    }
    assert_eq!(printed.trim().len(), expected.trim().len());
    assert!(left_in(&home.work) == left_in(stock.path()), "{args:?} left other files");

    fs::remove_dir_all(home.work.join("data")).unwrap();
    assert_replays(home, "last");
    assert!(!home.work.join("data").exists());
}

fn wander_in(top: &str, usual_runs: usize) {
    for (target, seed) in runs(usual_runs) {
        let (home, wasm) = (TestHome::new(), command_for("wander", TARGETS[target]));
        lay_out(&home.work);
        let [seed, cases, rounds] = [seed, CASES, ROUNDS].map(|number| number.to_string());
        let args = [top, &seed, &cases, &rounds];
        let printed = home.plane(&[&["run", &wasm, "--allow-write", "data", "--"], &args[..]].concat()).ok().stdout;
        assert_as_on_stock(&home, target, &args, &printed);
    }
}

#[test]
fn in_a_granted_directory() {
    wander_in("data", 2);
}

#[test]
fn in_the_private_tmp() {
    wander_in("/tmp", 4);
}

/// Each crash finds every case with files open. It comes in the middle of a round, at whichever call.
#[test]
fn across_crashes() {
    for (target, seed) in runs(2) {
        let (home, wasm) = (TestHome::new(), command_for("wander", TARGETS[target]));
        lay_out(&home.work);
        let [seed, cases, rounds] = [1000 + seed, CASES, ROUNDS].map(|number| number.to_string());
        let args = ["data", &seed, &cases, &rounds, "gates"];
        let run = home.detach(&[&[&wasm, "--allow-write", "data", "--allow-read", "gates", "--"], &args[..]].concat());
        for round in 0..ROUNDS {
            let pid = home.runtime_pid();
            open_gate(&home.work, round);
            wait_until("the round to be under way", || home.work.join(format!("data/round-{round}")).exists());
            kill_process(Pid::from_raw(pid.unwrap()).unwrap(), Signal::KILL).unwrap();
            wait_until("the runtime to die", || home.runtime_pid() != pid);
            home.plane(&["runtime", "start"]).ok();
        }
        home.wait_for_status(&run, "done");
        let lines = home.plane(&["logs", &run, "--json"]).ok().json_lines();
        let printed = lines.iter().filter(|line| line["source"] == "stdout").map(|line| line["text"].as_str().unwrap());
        assert_as_on_stock(&home, target, &args, &Vec::from_iter(printed).join("\n"));
    }
}
