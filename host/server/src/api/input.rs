//! Carries a client's standard input to the command that it started.
//!
//! Invariant: the client reads only what the command asks for, and a client that has left is never
//! taken for the end of the input.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use plane_effects::Stdin;
use plane_graph::{Blob, Failure, RunId};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};

use super::{Caller, Identity, Request, Role};
use crate::Runtime;

#[derive(Default)]
pub(crate) struct Inputs(Mutex<HashMap<RunId, mpsc::Sender<Bytes>>>);

struct Pipe {
    wanted: Arc<Notify>,
    /// With whether the client has been asked for the next block.
    blocks: tokio::sync::Mutex<(mpsc::Receiver<Bytes>, bool)>,
}

#[async_trait]
impl Stdin for Pipe {
    async fn read(&self) -> Result<Bytes, Failure> {
        let (blocks, asked) = &mut *self.blocks.lock().await;
        if !std::mem::replace(asked, true) {
            self.wanted.notify_one();
        }
        let block = blocks.recv().await;
        *asked = false;
        block.ok_or_else(|| {
            Failure::error("the command that supplied standard input has left")
                .hint("run the command again and stay attached, or have it read a granted file")
        })
    }
}

/// A run's standard input is connected for as long as this lives.
pub(super) struct Connection<'a> {
    inputs: &'a Inputs,
    run: RunId,
    pub wanted: Arc<Notify>,
}

impl<'a> Connection<'a> {
    /// None if another client supplies the run's input.
    pub fn open(runtime: &'a Runtime, run: RunId) -> Option<Self> {
        let ((sender, blocks), wanted) = (mpsc::channel(1), Arc::<Notify>::default());
        let mut inputs = runtime.inputs.0.lock();
        if inputs.contains_key(&run) {
            return None;
        }
        inputs.insert(run, sender);
        runtime.outside.attach_stdin(run, Arc::new(Pipe { wanted: wanted.clone(), blocks: (blocks, false).into() }));
        Some(Self { inputs: &runtime.inputs, run, wanted })
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.inputs.0.lock().remove(&self.run);
    }
}

/// The answer to [`super::Report::WantsInput`]. No bytes mean the end of the input.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FeedInput {
    pub run: RunId,
    pub bytes: Blob,
}

impl Request for FeedInput {
    const NAME: &str = "feed-input";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = ();

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        runtime.check_own(self.run, by).await?;
        runtime.check_steering(self.run, by, &[]).await.map(drop)
    }

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<(), Failure> {
        let taken = runtime.inputs.0.lock().get(&self.run).is_some_and(|pipe| pipe.try_send(self.bytes.0).is_ok());
        if taken { Ok(()) } else { Err(Failure::error(format!("run {} is not waiting for input", self.run))) }
    }
}
