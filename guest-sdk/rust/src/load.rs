//! Adds node types to a run that is under way.

use crate::{
    Failure, Result,
    bindings::graph::{self, Loadable},
};

/// Adds an installed pack to the run, and gives the `NAME` for `plane::named("NAME/node")`. Its nodes
/// get no grants but the caller's, and only those that the pack asks for.
pub fn load(pack: &str) -> Result<String> {
    graph::load(&Loadable::Installed(pack.into())).map_err(Failure::lift)
}

/// As [`load`], for the bytes of a `.wasm` that the run has made or fetched.
pub fn load_bytes(wasm: impl Into<Vec<u8>>) -> Result<String> {
    graph::load(&Loadable::Bytes(wasm.into())).map_err(Failure::lift)
}
