//! A runtime that serves queues and no client.
//!
//! Invariant: it takes no lock on its home, so any number of workers may share one.

use std::{path::PathBuf, sync::Arc};

use plane_graph::Failure;
use plane_store::Member;
use tokio::task::JoinSet;

use super::{Duty, unshared};
use crate::{Home, Runtime, server::LAST_WRITES};

pub struct Worker {
    runtime: Arc<Runtime>,
    member: Member,
    chores: JoinSet<()>,
}

impl Worker {
    /// It claims runs from now on.
    pub async fn start(home: Home, program: PathBuf, duty: Duty) -> Result<Self, Failure> {
        let runtime = Runtime::open_member(home, program, duty).await?;
        let member = runtime.engine.fleet().ok_or_else(unshared)?.member().clone();
        Ok(Self { chores: runtime.start_chores(), runtime, member })
    }

    pub fn member(&self) -> &Member {
        &self.member
    }

    /// Claims no more, lets writes under way end, and hands its runs to the others.
    pub async fn drain(mut self) {
        self.chores.shutdown().await;
        self.runtime.engine.shut_down(LAST_WRITES).await;
        // Whatever is left, another member seals.
        _ = self.runtime.engine.seal().await;
    }
}
