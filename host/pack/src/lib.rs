//! Starts projects, builds plugins from source with a module for each language, and makes packs of them.
//!
//! Invariant: a build runs the project's own build scripts outside the sandbox, so only a client
//! builds, and only a local directory that the user named. Nothing here writes to stdout.

pub mod archive;
mod assemble;
mod c;
pub mod cache;
pub mod carried;
pub mod consent;
mod core_module;
pub mod first_party;
mod go;
pub mod init;
mod js;
pub mod keys;
pub mod manifest;
pub mod pack;
pub mod project;
mod python;
pub mod remote;
pub mod request;
mod rust;
pub mod shelf;
pub mod tool;
pub mod workflow;

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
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

/// Replaces `path` in one step, and returns once that is on disk.
pub fn save(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    if path.symlink_metadata().is_ok_and(|old| !old.is_file()) {
        return Err(io_failure("replace", path)(io::Error::other("it is not a plain file")));
    }
    let directory = path.parent().unwrap_or(path);
    let saved = fs::create_dir_all(directory).and_then(|()| {
        let usual = fs::Permissions::from_mode(0o666);
        let mut draft = tempfile::Builder::new().permissions(usual).tempfile_in(directory)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        fs::File::open(directory)?.sync_all()
    });
    saved.map_err(io_failure("write", path))
}

/// None if there is no such file.
fn read_text(path: &Path) -> Result<Option<String>, Failure> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(io_failure("read", path))?,
    };
    let text = plane_graph::text::decode(&bytes).map_err(|failure| failure.context(path.display()))?;
    Ok(Some(text.into()))
}

/// For `map_err`: "cannot `verb` `path`: why".
pub fn io_failure(verb: &str, path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::error(format!("cannot {verb} `{}`: {error}", path.display()))
}
