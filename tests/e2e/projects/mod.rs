//! Starting, building, mixing, watching, testing and installing.

mod cases;
mod installing;
mod languages;
mod mixing;
mod readme;
mod starting;
mod tutorial;

use std::{fs, path::Path, process::Command};

use crate::support::{Output, TestHome, repository};

/// The blocks of one language in a page of the manual.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(repository().join("docs").join(page)).unwrap();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

/// Puts `plane` and Go on a command's path, and has Rust reuse the crates that the guests compiled.
fn with_tools<'a>(command: &'a mut Command, home: &TestHome) -> &'a mut Command {
    let path = std::env::var_os("PATH").unwrap();
    let ours = [home.program.parent().unwrap().into(), repository().join("target/tools/go/bin")];
    command.env("PATH", std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&path))).unwrap());
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    command.env("CARGO_TARGET_DIR", scratch.parent().unwrap()).env("GOCACHE", scratch.join("go-cache"))
}

/// Has no deadline, as a first build may take minutes.
fn finish(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Output { code: output.status.code(), stdout, stderr }
}

/// `plane ARGS`, where that may build.
pub fn building(home: &TestHome, args: &[&str]) -> Output {
    finish(with_tools(&mut home.command(args), home))
}

/// Has a new Rust project take the versions of its crates from the repository.
pub fn pin_crates(project: &Path) {
    fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
}
