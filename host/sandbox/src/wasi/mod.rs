//! WASI 0.2, apart from streams, files and HTTP.

mod clocks;
mod config;
mod process;
mod random;
mod sockets;
mod stdio;

pub use clocks::Datetime;
pub use process::Exited;
pub use stdio::{Stdio, flush_output};

/// What these interfaces keep for one node. Each part is filled at its first use.
#[derive(Default)]
pub struct Wasi {
    environment: Option<Vec<(String, String)>>,
    config: Option<Vec<(String, String)>>,
    generators: random::Generators,
    sockets_refused: bool,
    pub stdio: Stdio,
}

pub fn link(links: &mut crate::link::Links) -> wasmtime::Result<()> {
    clocks::link(links)?;
    config::link(links)?;
    process::link(links)?;
    random::link(links)?;
    sockets::link(links)?;
    stdio::link(links)
}
