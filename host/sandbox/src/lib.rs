//! Runs nodes in WebAssembly sandboxes, on wasmtime.
//!
//! Invariant: every import that a guest can reach is a `Call`, or is derived from the `Job` and the
//! replies so far. No real clock, randomness, readiness or text of the host's reaches a guest, so
//! the same replies always lead to the same calls.

mod cache;
mod compile;
mod compute;
mod ending;
mod files;
mod http;
mod instance;
mod io;
mod link;
mod machine;
mod memory;
mod node;
mod plugin;
mod state;
mod stock;
mod wasi;
mod wasm;

pub use compile::{Compiler, compile_child_main};
pub use link::{Import, Origin};
pub use wasm::{Options, Wasm};
