//! Plugins that are ready to run, by digest.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{
    Digest, Failure, Json,
    call::Message,
    description::{Description, NodeType},
    event::Pin,
    schema::Schema,
    seam::Plugin,
    text::{shorten, suggest},
};
use plane_store::Records;
use rustc_hash::FxHashMap;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::Engine;

/// Past this many, plugins that no run is using are dropped.
const KEPT_PLUGINS: usize = 32;

#[derive(Default)]
pub(crate) struct Cache(Mutex<FxHashMap<Digest, Arc<OnceCell<Arc<LoadedPlugin>>>>>);

pub struct LoadedPlugin {
    digest: Digest,
    pub(crate) code: Arc<dyn Plugin>,
    /// For each node type, its input and output schemas, compiled at their first use.
    schemas: Vec<[LazySchema; 2]>,
}

type LazySchema = OnceLock<Result<Schema, Failure>>;

fn check(compiled: &LazySchema, schema: Option<&Value>, json: &Json) -> Result<(), Failure> {
    compiled.get_or_init(|| Schema::compile(schema)).as_ref().map_err(Failure::clone)?.check(json)
}

impl LoadedPlugin {
    pub fn description(&self) -> &Description {
        self.code.description()
    }

    /// Pins it under its own name or, if it has none, as `file_stem`.
    pub fn pin(&self, file_stem: &str) -> Pin {
        let name = &self.description().name;
        Pin { name: if name.is_empty() { file_stem } else { name }.into(), digest: self.digest }
    }

    fn position(&self, name: &str) -> Result<usize, Failure> {
        let nodes = &self.description().nodes;
        nodes.iter().position(|node| node.name == name).ok_or_else(|| {
            Failure::invalid(format!("the plugin has no node `{}`", shorten(name, 100)))
                .hint(suggest(name, nodes.iter().map(|node| node.name.as_str())))
        })
    }

    pub fn node(&self, name: &str) -> Result<&NodeType, Failure> {
        Ok(&self.description().nodes[self.position(name)?])
    }

    pub fn check_input(&self, node: &str, input: &Json) -> Result<(), Failure> {
        let index = self.position(node)?;
        check(&self.schemas[index][0], self.description().nodes[index].input.as_ref(), input).map_err(|failure| {
            let hint = format!("`plane run PLUGIN {node} --help` shows what it takes");
            failure.context(format_args!("the input of `{node}` is wrong")).hint(hint)
        })
    }

    pub(crate) fn check_output(&self, node: &str, output: &Json) -> Result<(), Failure> {
        let index = self.position(node)?;
        check(&self.schemas[index][1], self.description().nodes[index].output.as_ref(), output)
            .map_err(|failure| failure.context(format_args!("the result of `{node}` does not fit its schema")))
    }

    /// None if the node type does not declare the command.
    pub(crate) fn check_message(&self, node: &str, message: &Message) -> Option<Result<(), Failure>> {
        let command = self.description().node(node)?.commands.iter().find(|command| command.name == message.name)?;
        let checked = Schema::compile(command.input.as_ref()).and_then(|schema| schema.check(&message.body));
        Some(checked.map_err(|failure| failure.context(format_args!("the command `{}` is wrong", message.name))))
    }
}

/// Where a node's `load` finds a pack by its name.
#[async_trait::async_trait]
pub trait InstalledPacks: Send + Sync {
    /// Adds the plugins of the pack `name` to `engine`. Each is pinned under a name that starts so.
    async fn add(&self, engine: &Engine, name: &str) -> Result<Vec<Pin>, Failure>;
}

impl Engine {
    /// Comes before [`Self::recover`]. Only the first call counts.
    pub fn set_packs(&self, packs: impl InstalledPacks + 'static) {
        self.0.packs.get_or_init(|| Box::new(packs));
    }

    /// Compiles a plugin, unless its code is cached, and keeps it in the store for runs to pin.
    pub async fn add_plugin(&self, wasm: Bytes) -> Result<Arc<LoadedPlugin>, Failure> {
        let digest = Digest::of(&wasm);
        let plugin = self.load_plugin(&*self.0.store, digest, Some(&wasm)).await?;
        self.0.store.put_plugin(digest, wasm).await?;
        Ok(plugin)
    }

    /// A plugin that has been added.
    pub async fn plugin(&self, digest: Digest) -> Result<Arc<LoadedPlugin>, Failure> {
        self.plugin_in(&*self.0.store, digest).await
    }

    pub(crate) async fn plugin_in(&self, records: &dyn Records, digest: Digest) -> Result<Arc<LoadedPlugin>, Failure> {
        self.load_plugin(records, digest, None).await
    }

    async fn load_plugin(
        &self,
        records: &dyn Records,
        digest: Digest,
        wasm: Option<&Bytes>,
    ) -> Result<Arc<LoadedPlugin>, Failure> {
        let cell = {
            let mut cells = self.0.plugins.0.lock();
            if cells.len() >= KEPT_PLUGINS && !cells.contains_key(&digest) {
                let in_use = |plugin: &Arc<LoadedPlugin>| Arc::strong_count(plugin) > 1;
                cells.retain(|_, cell| Arc::strong_count(cell) > 1 || cell.get().is_some_and(in_use));
            }
            cells.entry(digest).or_default().clone()
        };
        if let Some(plugin) = cell.get() {
            return Ok(plugin.clone());
        }
        Box::pin(cell.get_or_try_init(|| self.compile(records, digest, wasm))).await.cloned()
    }

    async fn compile(
        &self,
        records: &dyn Records,
        digest: Digest,
        wasm: Option<&Bytes>,
    ) -> Result<Arc<LoadedPlugin>, Failure> {
        let code = match (self.0.sandbox.cached(digest).await, wasm) {
            (Some(code), _) => code,
            (None, Some(wasm)) => self.0.sandbox.compile(digest, wasm.clone()).await?,
            (None, None) => {
                let stored = records.plugin(digest).await?.filter(|wasm| Digest::of(wasm) == digest);
                let missing = || Failure::error(format!("the store does not hold the plugin {digest}"));
                self.0.sandbox.compile(digest, stored.ok_or_else(missing)?).await?
            }
        };
        let schemas = code.description().nodes.iter().map(|_| Default::default()).collect();
        Ok(Arc::new(LoadedPlugin { digest, code, schemas }))
    }
}
