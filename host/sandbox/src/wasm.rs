//! The sandbox that the runtime holds.
//!
//! Invariant: this process never parses a plugin's code. It loads only what its own compiler has cached.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{
    Digest, Failure,
    description::Description,
    seam::{Plugin, Sandbox},
    source::{self, Source},
};
use tokio::{
    sync::{OnceCell, Semaphore},
    task::spawn_blocking,
};

use crate::{Compiler, Import, cache::Cache, compile::describe, machine::Machine, memory, plugin::Program};

/// Past this many, plugins that nothing else holds are unloaded.
const MOST_LOADED: usize = 32;
/// Each uses every core. With two, one slow plugin does not hold up the rest.
const MOST_COMPILERS: usize = 2;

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

/// Whoever asks first loads or compiles the plugin, and the others wait for that.
type Loading = Arc<OnceCell<Arc<Program>>>;

pub struct Wasm {
    machine: Arc<Machine>,
    cache: Arc<Cache>,
    compiler: Compiler,
    compilers: Semaphore,
    loaded: Mutex<HashMap<Digest, Loading>>,
}

impl Wasm {
    pub fn new(options: Options) -> Result<Self, Failure> {
        let budget = options.memory_budget.unwrap_or_else(|| memory::of_process() / 2);
        let machine = Machine::new(options.slots, budget)?;
        Ok(Self {
            cache: Arc::new(Cache::new(options.cache_dir, machine.engine.clone())),
            machine,
            compiler: options.compiler,
            compilers: Semaphore::new(MOST_COMPILERS),
            loaded: Mutex::default(),
        })
    }

    /// Every function that a guest can import.
    pub fn imports(&self) -> &[Import] {
        &self.machine.links.imports
    }

    fn loading(&self, digest: Digest) -> Loading {
        let mut loaded = self.loaded.lock();
        if loaded.len() >= MOST_LOADED && !loaded.contains_key(&digest) {
            loaded.retain(|_, loading| {
                Arc::strong_count(loading) > 1 || loading.get().is_some_and(|program| Arc::strong_count(program) > 1)
            });
        }
        loaded.entry(digest).or_default().clone()
    }

    async fn load(&self, digest: Digest) -> Result<Arc<Program>, Failure> {
        let (machine, cache) = (self.machine.clone(), self.cache.clone());
        blocking(move || {
            let unloadable = |error| Failure::error(format!("cannot load compiled code: {error:#}"));
            let (component, description) = cache.load(digest).map_err(unloadable)?;
            Program::new(machine, &component, description).map(Arc::new)
        })
        .await
    }

    async fn load_or_compile(&self, digest: Digest, wasm: Bytes) -> Result<Arc<Program>, Failure> {
        if let Ok(program) = self.load(digest).await {
            return Ok(program);
        }
        let _turn = self.compilers.acquire().await;
        let (code, description) = self.compiler.compile(&wasm).await?;
        let cache = self.cache.clone();
        blocking(move || cache.store(digest, &code, &description)).await?;
        self.load(digest).await
    }

    /// Shares the compiled code of every plugin that has the same interpreter.
    async fn prepare(&self, digest: Digest, wasm: Bytes) -> Result<Arc<Program>, Failure> {
        let Some(interpreter) = source::interpreter(&wasm).map(|start| wasm.slice_ref(start)) else {
            return self.load_or_compile(digest, wasm).await;
        };
        // Not the interpreter's own digest, under which it would be cached with a description.
        let key = Digest::of(&blocking(move || Ok(Digest::of(&interpreter))).await?.0);
        let (source, loading) = (Source::of(&wasm)?, self.loading(key));
        let mut program = Program::clone(loading.get_or_try_init(|| self.load_or_compile(key, wasm)).await?);
        program.source = Arc::new(source);
        let described = describe(&program).await?;
        program.description =
            Description { imports: program.description.imports, ..described }.with_terms_in(&program.source)?;
        Ok(Arc::new(program))
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Failure> + Send + 'static) -> Result<T, Failure> {
    spawn_blocking(work).await.map_err(|error| Failure::error(error.to_string()))?
}

#[async_trait]
impl Sandbox for Wasm {
    async fn cached(&self, digest: Digest) -> Option<Arc<dyn Plugin>> {
        Some(self.loading(digest).get_or_try_init(|| self.load(digest)).await.ok()?.clone())
    }

    async fn compile(&self, digest: Digest, wasm: Bytes) -> Result<Arc<dyn Plugin>, Failure> {
        Ok(self.loading(digest).get_or_try_init(|| self.prepare(digest, wasm)).await?.clone())
    }
}
