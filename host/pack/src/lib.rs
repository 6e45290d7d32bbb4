//! Starts projects and builds plugins from source, with a module for each language.
//!
//! Invariant: a build runs the project's own build scripts outside the sandbox, so only a client
//! builds, and only a local directory that the user named. Nothing here writes to stdout.

mod c;
pub mod cache;
pub mod carried;
mod core_module;
mod go;
pub mod init;
mod js;
pub mod manifest;
pub mod project;
mod python;
mod rust;
pub mod tool;
pub mod workflow;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use cache::Cache;
use plane_graph::Failure;
pub use project::Project;

/// A directory is in the first language that recognises it.
const LANGUAGES: &[&dyn Language] = &[&rust::Rust, &python::Python, &js::JavaScript, &go::Go, &c::C];

pub trait Language: Sync {
    /// Its values of `plane init --lang`. Each is a directory of `host/pack/templates`, in which
    /// `my-plugin` stands for the project's name and `my_plugin` for that name as an identifier.
    /// `plane init` adds `plane.toml`, a test case and the SDK.
    fn templates(&self) -> &'static [&'static str];

    fn recognises(&self, project: &Project) -> bool;

    /// What a project gets in its [`project::SDK_DIRECTORY`].
    fn sdk(&self) -> Result<carried::Files, Failure>;

    /// Gives the path of the `.wasm`. It does no work that [`Cache::made`] can skip.
    fn build(&self, project: &Project, purpose: Purpose, cache: &Cache) -> Result<PathBuf, Failure>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// `plane build`: the plugin whose nodes start fastest.
    Release,
    /// `plane run DIR` and `plane test`: the shortest time from an edit to a result.
    Quick,
}

/// Builds the project in `directory` and gives the path of its `.wasm`. Progress and the compiler's
/// errors go to stderr as they come.
pub fn build(directory: &Path, purpose: Purpose, cache: &Cache) -> Result<PathBuf, Failure> {
    let project = Project::open(directory)?;
    project.language()?.build(&project, purpose, cache)
}

/// For `map_err`: "cannot `verb` `path`: why".
pub fn io_failure(verb: &str, path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::error(format!("cannot {verb} `{}`: {error}", path.display()))
}
