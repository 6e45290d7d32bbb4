//! Starting, building, mixing, watching, testing and installing.

mod cases;
mod installing;
mod languages;
mod mixing;
mod readme;
mod starting;
mod tutorial;

use std::{fs, path::Path, process::Command};

use crate::support::{Output, TestHome, blocks, finish, repository};

/// Puts `plane` and Go on a command's path, and has Rust reuse the crates that the guests compiled.
pub fn with_tools<'a>(command: &'a mut Command, home: &TestHome) -> &'a mut Command {
    let path = std::env::var_os("PATH").unwrap();
    let ours = [home.program.parent().unwrap().into(), repository().join("target/tools/go/bin")];
    command.env("PATH", std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&path))).unwrap());
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    command.env("CARGO_TARGET_DIR", scratch.parent().unwrap()).env("GOCACHE", scratch.join("go-cache"))
}

/// `plane ARGS`, where that may build.
pub fn building(home: &TestHome, args: &[&str]) -> Output {
    finish(with_tools(&mut home.command(args), home))
}

/// Has a new Rust project take the versions of its crates from the repository.
pub fn pin_crates(project: &Path) {
    fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
}
