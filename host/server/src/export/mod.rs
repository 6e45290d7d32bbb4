//! One file that holds a run with its values, plugins, child runs and seals.
//! `docs/log-format.md` describes it.
//!
//! Invariant: an export is untrusted. Nothing is shown or replayed from one until all of it has been
//! checked, and the same contents can be laid out in only one order.

mod check;
mod read;
mod write;

use std::{path::PathBuf, sync::Arc};

use plane_engine::Manifest;
use plane_graph::{Failure, RunId};
pub use read::ExportFile;
use serde::{Deserialize, Serialize};
pub(crate) use write::Contents;

use crate::{
    Runtime,
    api::{Caller, Identity, Request, Role},
    views::find_run,
};

const MAGIC: &[u8; 13] = b"plane-export\n";
const FORMAT: u8 = 1;

/// The kinds of frame, in the order in which they come. Each run's batches follow it.
const RUN: u8 = 1;
const BATCH: u8 = 2;
const CHUNK: u8 = 3;
const PLUGIN: u8 = 4;
const SEAL: u8 = 5;
const END: u8 = 6;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Export {
    pub run: String,
    /// Absolute. It is replaced whole or not at all.
    pub file: PathBuf,
    /// As for [`plane_engine::Engine::certify`].
    pub force: bool,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Exported {
    /// The run that was named, and then its child runs.
    pub runs: Vec<RunId>,
    pub events: u64,
    pub bytes: u64,
    pub signer: plane_graph::key::PublicKey,
}

impl Request for Export {
    const NAME: &str = "export";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Exported;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Exported, Failure> {
        runtime.home.check_outside(&self.file)?;
        self.write(runtime, caller.user).await
    }
}

impl Export {
    async fn write(&self, runtime: &Runtime, by: &str) -> Result<Exported, Failure> {
        let engine = &runtime.engine;
        let manifest = engine.certify(find_run(engine, &self.run).await?, self.force, by).await?;
        let Manifest { runs, chunks, plugins, seal, .. } = &manifest;
        let contents = Contents { runs, chunks, plugins, seals: std::slice::from_ref(seal) };
        Ok(Exported {
            bytes: contents.write(&**engine.store(), &self.file).await?,
            runs: runs.iter().map(|&(run, _)| run).collect(),
            events: runs.iter().map(|(_, head)| head.len).sum(),
            signer: runtime.key.public(),
        })
    }
}

/// The same for a client on another machine. Its items are the file's bytes.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Download {
    pub run: String,
    pub force: bool,
}

impl Request for Download {
    const NAME: &str = "download";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = plane_graph::Blob;
    type Reply = Exported;

    async fn admit(&mut self, _: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        if self.force { by.require(Role::Admin) } else { Ok(()) }
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, Self::Item>) -> Result<Exported, Failure> {
        const BLOCK: usize = 64 << 10;
        let unusable = |error| runtime.home.failure(&error);
        let place = tempfile::tempdir_in(runtime.home.path()).map_err(unusable)?;
        let export = Export { run: self.run, file: place.path().join("export"), force: self.force };
        let exported = export.write(runtime, caller.user).await?;
        let mut file = tokio::fs::File::open(&export.file).await.map_err(unusable)?;
        drop(place);
        loop {
            let mut block = Vec::with_capacity(BLOCK);
            if tokio::io::AsyncReadExt::read_buf(&mut file, &mut block).await.map_err(unusable)? == 0 {
                return Ok(exported);
            }
            caller.push(block.into()).await?;
        }
    }
}
