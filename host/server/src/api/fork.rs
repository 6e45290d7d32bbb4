//! Starts forks.
//!
//! Invariant: a fork of an export has its own copy of the file before it starts, so it depends on
//! nothing outside the home.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use plane_effects::{Outside, Supplies};
use plane_engine::{ForkPoint, Forked, History, KeptExports, NewFork};
use plane_graph::{Failure, RunId, event::Pin};
use plane_store::Records;
use serde::{Deserialize, Serialize};

use super::{Caller, Identity, Nonce, Request, Role, runs::check_names};
use crate::{
    Runtime,
    access::{check_marks, check_no_more},
    callers::CALLER,
    export::ExportFile,
    views::{Subject, find_node_in},
};

pub(crate) struct Exports(pub Outside);

pub(crate) fn kept_export(outside: &Outside, fork: RunId) -> PathBuf {
    outside.overlay(fork).directory().join("original.plane")
}

#[async_trait::async_trait]
impl KeptExports for Exports {
    async fn kept_for(&self, fork: RunId) -> Result<Option<Arc<dyn Records>>, Failure> {
        let path = kept_export(&self.0, fork);
        Ok(if path.exists() { Some(ExportFile::open(&path).await? as Arc<dyn Records>) } else { None })
    }
}

/// Replies with the whole id of the run too.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FindForkPoint {
    pub run: Subject,
    /// A node's number, label or type.
    pub at: Option<String>,
    pub with: Vec<Pin>,
}

impl Request for FindForkPoint {
    const NAME: &str = "find-fork-point";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = (RunId, ForkPoint);

    async fn admit(&mut self, _: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        by.check_builds(&self.with)
    }

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Self::Reply, Failure> {
        let (engine, log) = (&runtime.engine, self.run.log(&runtime.engine).await?);
        let at = match &self.at {
            Some(name) => Some(find_node_in(engine, log.clone(), name).await?),
            None => None,
        };
        Ok((log.run(), engine.fork_point(&History::read(log).await?, at, &self.with).await?))
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Fork {
    pub run: Subject,
    pub fork: NewFork,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub supplies: Supplies,
    /// The fork's id follows from it.
    #[serde(default)]
    nonce: Nonce,
}

impl Fork {
    pub fn new(run: Subject, fork: NewFork, supplies: Supplies) -> Self {
        let nonce = Nonce::default();
        Self { run, fork: NewFork { id: nonce.run_id(), ..fork }, supplies, nonce }
    }

    async fn start(mut self, runtime: &Runtime, by: &str) -> Result<Forked, Failure> {
        if let Subject::Exported { file, .. } = &mut self.run {
            let (from, to) = (file.clone(), kept_export(&runtime.outside, self.fork.id));
            file.clone_from(&to);
            let kept = tokio::task::spawn_blocking(move || keep(&from, &to)).await.map_err(io::Error::other).flatten();
            kept.map_err(|error| Failure::error(format!("cannot keep a copy of the export: {error}")))?;
        }
        let original = History::read(self.run.log(&runtime.engine).await?).await?;
        if matches!(self.run, Subject::Stored(_)) && self.fork.grants.is_none() {
            runtime.check_consent(original.log.run(), &self.fork.with).await?;
        }
        // It has its original's labels, but is not the task of whoever called for that.
        if original.state.launch.labels.contains_key(CALLER) {
            self.fork.labels.entry(CALLER.into()).or_insert_with(|| by.into());
        }
        runtime.supply(self.fork.id, self.supplies);
        runtime.engine.fork(original, self.fork, by).await
    }
}

fn keep(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    fs::copy(from, to)?;
    // The file, the fork's directory, that of all forks, and the home.
    to.ancestors().take(4).try_for_each(|path| File::open(path)?.sync_all())
}

impl Request for Fork {
    const NAME: &str = "fork";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = Forked;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        by.localise(self.fork.grants.as_mut().unwrap_or(&mut Default::default()), &mut self.supplies)?;
        check_names(None, &self.fork.labels)?;
        if by.is_admin() {
            return Ok(());
        }
        let (id, NewFork { at, input, limits, labels, timeout, .. }) = (self.nonce.run_id(), self.fork.clone());
        check_marks(None, &labels, Some(&by.name))?;
        // A node further in may count on checks that those before it have made.
        let input = input.filter(|_| at.is_none_or(|node| node == plane_graph::NodeId::ROOT));
        check_no_more(&self.fork, &NewFork { id, at, input, limits, labels, timeout, ..NewFork::default() })?;
        let run = self.run.log(&runtime.engine).await?.run();
        self.run = Subject::Stored(run.to_string());
        self.supplies.secrets.extend(runtime.check_steering(run, by, &self.fork.limits).await?.secrets);
        Ok(())
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Forked, Failure> {
        let (id, store) = (self.fork.id, runtime.engine.store());
        if store.indexed(id).await?.is_some() {
            return Err(Failure::invalid(format!("there is a run {id} already")));
        }
        let forked = self.start(runtime, caller.user).await;
        if forked.is_err() && store.indexed(id).await.is_ok_and(|indexed| indexed.is_none()) {
            runtime.release(id);
            runtime.outside.overlay(id).remove().await;
        }
        forked
    }
}

/// Replies with where the files that a fork changed are, if it changed any.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FindForkFiles(pub RunId);

impl Request for FindForkFiles {
    const NAME: &str = "find-fork-files";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Option<PathBuf>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Option<PathBuf>, Failure> {
        Ok(runtime.outside.overlay(self.0).files())
    }
}
