//! Hands plugins to the runtime. [`crate::Client::add_plugin`] does so for a file.

use std::sync::Arc;

use plane_engine::LoadedPlugin;
use plane_graph::{Blob, Digest, Failure, description::Description, event::Pin};
use serde::{Deserialize, Serialize};

use super::{Caller, Request};
use crate::Runtime;

/// A plugin that runs can pin.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Plugin {
    pub pin: Pin,
    pub description: Description,
}

impl Plugin {
    fn of(loaded: &LoadedPlugin, file_stem: &str) -> Self {
        Self { pin: loaded.pin(file_stem), description: loaded.description().clone() }
    }
}

/// Gives none if the store lacks the plugin.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FindPlugin {
    pub digest: Digest,
    /// Its name, if it has none of its own.
    pub file_stem: String,
}

impl Request for FindPlugin {
    const NAME: &str = "find-plugin";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Option<Plugin>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Option<Plugin>, Failure> {
        if !runtime.store.keep_plugin(self.digest).await? {
            return Ok(None);
        }
        Ok(Some(Plugin::of(&*runtime.engine.plugin(self.digest).await?, &self.file_stem)))
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AddPlugin {
    pub wasm: Blob,
    pub file_stem: String,
}

impl Request for AddPlugin {
    const NAME: &str = "add-plugin";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Plugin;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Plugin, Failure> {
        Ok(Plugin::of(&*runtime.engine.add_plugin(self.wasm.0).await?, &self.file_stem))
    }
}
