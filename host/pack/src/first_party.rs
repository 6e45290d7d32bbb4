//! The packs in `plugins/`, whose source the binary carries, since it is built without a wasm target.

use plane_graph::Failure;

use crate::{
    Cache, Language, Project, Purpose,
    carried::{self, Files},
    pack::Pack,
    project::SDK_DIRECTORY,
    rust::Rust,
    tool,
};

pub const NAMES: &[&str] = &["agent", "deliver", "linkcheck", "script", "tables"];

/// Builds one of [`NAMES`].
pub async fn build(name: &str, cache: &Cache) -> Result<Pack, Failure> {
    let place = cache.directory().join("first-party");
    let source =
        carried::under(&format!("plugins/{name}")).replacing("../../guest-sdk/rust", &format!("../{SDK_DIRECTORY}"));
    // A workspace of its own, whatever lies around the home.
    let source = source.replacing("[lib]", "[workspace]\n\n[lib]");
    Files::default().with(name, source).with(SDK_DIRECTORY, Rust.sdk()?).write_into(&place)?;
    tool::say(&format!("building {name}, which comes with plane"));
    // Python and JavaScript then run on the interpreters that every project shares.
    Pack::assemble(&Project::open(&place.join(name))?, Purpose::Quick, cache).await
}
