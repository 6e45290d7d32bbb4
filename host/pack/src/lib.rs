//! Builds plugins from source, with a module for each language.
//!
//! Invariant: a build runs the project's own build scripts outside the sandbox, so only a client
//! builds, and only a local directory that the user named. Nothing here writes to stdout.

mod rust;

use std::path::{Path, PathBuf};

use plane_graph::Failure;

/// Builds the project in `dir` and gives the path of its `.wasm`. The compiler's progress and
/// errors go to stderr as they come.
pub fn build(dir: &Path) -> Result<PathBuf, Failure> {
    let absolute = dir.canonicalize().map_err(|error| {
        Failure::invalid(format!("cannot open `{}`: {error}", dir.display())).hint("name a project's directory")
    })?;
    if absolute.join(rust::MANIFEST).is_file() {
        return rust::build(&absolute);
    }
    Err(Failure::invalid(format!("`{}` has no {}, so there is nothing to build", dir.display(), rust::MANIFEST))
        .hint("name the directory of a Rust package"))
}
