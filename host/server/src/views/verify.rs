//! Checks the store, one of its runs, or an export.

use std::sync::Arc;

use plane_engine::{Trust, Verified};
use plane_graph::{Failure, RunId, key::PublicKey};
use serde::{Deserialize, Serialize};

use super::{Subject, find_run};
use crate::{
    Runtime,
    api::{Caller, Identity, Request, Role},
    export::ExportFile,
};

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Verify {
    /// By default, the whole store.
    pub subject: Option<Subject>,
    pub trust: Trust,
    /// First rebuilds the store's indexes from its logs.
    pub reindex: bool,
}

impl Request for Verify {
    const NAME: &str = "verify";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Verified;

    async fn admit(&mut self, _: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        match (&self.subject, self.reindex) {
            (Some(Subject::Stored(_)), false) => Ok(()),
            _ => by.require(Role::Admin),
        }
    }

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Verified, Failure> {
        let engine = &runtime.engine;
        if self.reindex {
            engine.rebuild_index().await?;
        }
        let run = match &self.subject {
            None => None,
            Some(Subject::Exported { file, .. }) => return Ok(ExportFile::verify(file, &self.trust).await?.0),
            // A whole id also finds a run that has gone from the list.
            Some(Subject::Stored(name)) => match name.trim().parse::<RunId>() {
                Ok(run) => Some(run),
                Err(_) => Some(find_run(engine, name).await?),
            },
        };
        engine.verify(run, &self.trust).await
    }
}

/// Seals what is due, and gives the chain's head.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct LatestHead;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SignedHead {
    pub head: String,
    pub key: PublicKey,
}

impl Request for LatestHead {
    const NAME: &str = "latest-head";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = SignedHead;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<SignedHead, Failure> {
        Ok(SignedHead { head: runtime.engine.seal().await?.to_string(), key: runtime.key.public() })
    }
}
