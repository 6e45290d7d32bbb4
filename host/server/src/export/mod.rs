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
    api::{Caller, Request},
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Export {
    pub run: String,
    /// Absolute. It is replaced whole or not at all.
    pub file: PathBuf,
    /// As for [`plane_engine::Engine::certify`].
    pub force: bool,
}

#[derive(Debug, Serialize, Deserialize)]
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
        let engine = &runtime.engine;
        runtime.home.check_outside(&self.file)?;
        let manifest = engine.certify(find_run(engine, &self.run).await?, self.force, caller.user).await?;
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
