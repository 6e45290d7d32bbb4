//! Builds a Rust package with cargo: its `cdylib` as a plugin, or else its binary as a command.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use plane_graph::Failure;
use serde::Deserialize;

use crate::{
    Cache, Language, Project, Purpose,
    carried::{self, Files},
    tool,
};

const MANIFEST: &str = "Cargo.toml";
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

pub struct Rust;

impl Language for Rust {
    fn templates(&self) -> &'static [&'static str] {
        &["rust"]
    }

    fn recognises(&self, project: &Project) -> bool {
        project.has(MANIFEST)
    }

    /// Outside the repository it has no workspace to inherit from, and keeps the WIT with it.
    fn sdk(&self) -> Result<Files, Failure> {
        let inherited = [
            ("rust-version", env!("CARGO_PKG_RUST_VERSION")),
            ("version", env!("CARGO_PKG_VERSION")),
            ("edition", "2024"),
            ("license", env!("CARGO_PKG_LICENSE")),
        ];
        let sdk = inherited.iter().fold(carried::under("guest-sdk/rust"), |sdk, (key, value)| {
            sdk.replacing(&format!("{key}.workspace = true"), &format!("{key} = \"{value}\""))
        });
        let sdk = sdk.replacing("[lints]\nworkspace = true\n\n", "").replacing("../../wit/", "wit/");
        Ok(sdk.with("wit", carried::under("wit")))
    }

    /// Cargo skips unchanged work itself.
    fn build(&self, project: &Project, _: Purpose, _: &Cache) -> Result<PathBuf, Failure> {
        build(&project.directory)
    }
}

fn build(dir: &Path) -> Result<PathBuf, Failure> {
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
    tool::say(&format!("Rust's {TARGET} target is missing; adding it with `rustup target add {TARGET}`"));
    match output(Command::new("rustup").args(["target", "add", TARGET]), dir) {
        Ok(Some(_)) => Ok(()),
        Ok(None) | Err(_) => Err(Failure::error(format!("rustup could not add Rust's {TARGET} target"))
            .hint(format!("install Rust from https://rustup.rs, then run `rustup target add {TARGET}`"))),
    }
}

fn output(command: &mut Command, dir: &Path) -> Result<Option<String>, Failure> {
    tool::output(command.current_dir(dir), "install Rust from https://rustup.rs")
}
