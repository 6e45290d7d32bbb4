//! The sandbox that the runtime holds.

use std::{ffi::OsString, path::PathBuf, process::ExitCode, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{
    Digest, Failure,
    seam::{Plugin, Sandbox},
};

#[derive(Clone, Debug)]
pub struct Options {
    /// Holds compiled code. Whoever can write to it can run code as the host.
    pub cache_dir: PathBuf,
    pub compiler: Compiler,
    /// How many sandboxes may exist at once.
    pub slots: u32,
    /// The memory that all sandboxes together may hold. By default, half of what the process may.
    pub memory_budget: Option<u64>,
}

impl Options {
    pub fn new(cache_dir: impl Into<PathBuf>, compiler: Compiler) -> Self {
        Self { cache_dir: cache_dir.into(), compiler, slots: 1024, memory_budget: None }
    }
}

/// A command that calls [`compile_child_main`].
#[derive(Clone, Debug)]
pub struct Compiler {
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

pub struct Wasm {}

impl Wasm {
    pub fn new(_options: Options) -> Result<Self, Failure> {
        Ok(Self {})
    }
}

#[async_trait]
impl Sandbox for Wasm {
    async fn cached(&self, _digest: Digest) -> Option<Arc<dyn Plugin>> {
        None
    }

    async fn compile(&self, _digest: Digest, _wasm: Bytes) -> Result<Arc<dyn Plugin>, Failure> {
        Err(Failure::error("this build cannot compile plugins yet"))
    }
}

/// All that the compiling child process does. It needs no arguments and no async runtime.
pub fn compile_child_main() -> ExitCode {
    ExitCode::FAILURE
}
