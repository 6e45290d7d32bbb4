//! Builds a Rust package with cargo: its `cdylib` as a plugin, or else its binary as a command.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use plane_graph::Failure;
use serde::Deserialize;

pub const MANIFEST: &str = "Cargo.toml";
const TARGET: &str = "wasm32-wasip2";

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    default_run: Option<String>,
    targets: Vec<Target>,
}

#[derive(Deserialize, PartialEq)]
struct Target {
    name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    target: Target,
    filenames: Vec<PathBuf>,
}

pub fn build(dir: &Path) -> Result<PathBuf, Failure> {
    let package = Package::in_dir(dir)?;
    let product = package.product()?;
    install_target(dir)?;
    let mut build = Command::new("cargo");
    build.args(["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    build.args(["--package", &package.id]);
    if product.is("bin") {
        build.args(["--bin", &product.name]);
    } else {
        build.arg("--lib");
    }
    let messages = output(&mut build, dir)?.ok_or_else(|| {
        Failure::error(format!("`{}` did not compile", package.name)).hint("fix the errors that cargo printed")
    })?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .filter(|artifact| artifact.package_id == package.id && artifact.target == *product)
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .ok_or_else(|| Failure::error(format!("cargo built `{}` but named no .wasm file", package.name)))
}

impl Package {
    fn in_dir(dir: &Path) -> Result<Self, Failure> {
        let manifest = dir.join(MANIFEST);
        let metadata = output(Command::new("cargo").args(["metadata", "--no-deps", "--format-version=1"]), dir)?
            .ok_or_else(|| {
                Failure::invalid(format!("cargo cannot read `{}`", manifest.display()))
                    .hint("fix the errors that cargo printed")
            })?;
        let workspace: Workspace = serde_json::from_str(&metadata)
            .map_err(|error| Failure::error(format!("cannot read the output of `cargo metadata`: {error}")))?;
        workspace.packages.into_iter().find(|package| package.manifest_path == manifest).ok_or_else(|| {
            Failure::invalid(format!("`{}` is a workspace, not a package", dir.display()))
                .hint("name the directory of one of its members")
        })
    }

    fn product(&self) -> Result<&Target, Failure> {
        if let Some(plugin) = self.targets.iter().find(|target| target.is("cdylib")) {
            return Ok(plugin);
        }
        let chosen = |target: &&Target| self.default_run.as_ref().is_none_or(|name| *name == target.name);
        match self.targets.iter().filter(|target| target.is("bin")).filter(chosen).collect::<Vec<_>>()[..] {
            [binary] => Ok(binary),
            [] => Err(Failure::invalid(format!("`{}` has neither a cdylib nor a binary", self.name))
                .hint("for a plugin, put `crate-type = [\"cdylib\"]` under `[lib]` in its Cargo.toml")),
            [first, ..] => Err(Failure::invalid(format!("`{}` has several binaries", self.name))
                .hint(format!("choose one under `[package]` in its Cargo.toml: `default-run = \"{}\"`", first.name))),
        }
    }
}

impl Target {
    fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }
}

/// Runs in `dir`, since a project may choose its own toolchain.
fn install_target(dir: &Path) -> Result<(), Failure> {
    let libraries = output(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]), dir)?;
    if libraries.is_some_and(|path| Path::new(path.trim_end()).is_dir()) {
        return Ok(());
    }
    // A closed stderr is no reason to stop building.
    let _ = writeln!(io::stderr(), "Rust's {TARGET} target is missing; adding it with `rustup target add {TARGET}`");
    match output(Command::new("rustup").args(["target", "add", TARGET]), dir) {
        Ok(Some(_)) => Ok(()),
        Ok(None) | Err(_) => Err(Failure::error(format!("rustup could not add Rust's {TARGET} target"))
            .hint(format!("install Rust from https://rustup.rs, then run `rustup target add {TARGET}`"))),
    }
}

/// A tool's stdout, or none if it failed, in which case it has said why on stderr.
fn output(command: &mut Command, dir: &Path) -> Result<Option<String>, Failure> {
    let output = command.current_dir(dir).stdin(Stdio::null()).stderr(Stdio::inherit()).output().map_err(|error| {
        Failure::error(format!("cannot run `{}`, which building Rust needs: {error}", command.get_program().display()))
            .hint("install Rust from https://rustup.rs")
    })?;
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}
