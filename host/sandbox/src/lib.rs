//! Runs nodes in WebAssembly sandboxes, on wasmtime.
//!
//! Invariant: every import that a guest can reach is a `Call`, or is derived from the `Job` and the
//! replies so far. No real clock, randomness, readiness or text of the host's reaches a guest, so
//! the same replies always lead to the same calls.

mod io;
mod link;
mod memory;
mod state;
mod wasm;

pub use link::{Import, Origin};
pub use wasm::{Compiler, Options, Wasm, compile_child_main};
