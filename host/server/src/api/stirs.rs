//! Tells a page when to look again, and passes on what is not recorded.
//!
//! Invariant: it folds no log, so it costs the same however large a run is. The first stir comes once
//! it listens, so whoever looks after each one misses nothing.

use std::{collections::HashSet, sync::Arc, time::Duration};

use plane_engine::Update;
use plane_graph::{Failure, NodeId, call::Progress, event::Kind};
use serde::{Deserialize, Serialize};

use super::{Caller, Request, Role};
use crate::{Runtime, views::find_run};

/// Purges are not announced, nor is a run on another machine until it waits or ends.
const LONGEST_QUIET: Duration = Duration::from_secs(5);

/// It goes on until its caller or the runtime leaves.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Stirs {
    /// By default, every run.
    pub run: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stir {
    Changed,
    Streamed(Streamed),
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Streamed {
    pub node: NodeId,
    /// More of a model's reply.
    pub text: String,
    pub progress: Option<Progress>,
    /// What the node streamed so far is over.
    pub ends: bool,
}

impl Request for Stirs {
    const NAME: &str = "stirs";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = Stir;
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, Stir>) -> Result<(), Failure> {
        let (engine, mut commits) = (&runtime.engine, runtime.commits.subscribe());
        let mut follower = None;
        if let Some(run) = &self.run {
            let run = find_run(engine, run).await?;
            follower = Some(engine.follow(run, engine.store().indexed(run).await?.map_or(0, |it| it.head.len)));
        }
        let (mut stirs, mut progressing) = (vec![Stir::Changed], HashSet::new());
        let streamed = |node, text, progress, ends| Stir::Streamed(Streamed { node, text, progress, ends });
        loop {
            for stir in stirs.drain(..) {
                caller.push(stir).await?;
            }
            caller.flush().await?;
            tokio::select! {
                _ = runtime.leaving() => return Ok(()),
                gone = caller.gone() => return Err(gone),
                _ = tokio::time::timeout(LONGEST_QUIET, commits.changed()), if self.run.is_none() => {
                    stirs.push(Stir::Changed);
                }
                Some(update) = async { Some(follower.as_mut()?.next().await) } => match update? {
                    Update::Events(events) => {
                        let ended = events.iter().filter(|event| matches!(event.kind, Kind::Ended(_)));
                        let ended = ended.filter_map(|event| progressing.take(&event.node?));
                        stirs.extend(ended.map(|node| streamed(node, String::new(), None, true)));
                        stirs.push(Stir::Changed);
                    }
                    Update::Progress(node, progress) => {
                        progressing.insert(node);
                        stirs.push(streamed(node, String::new(), Some(progress), false));
                    }
                    Update::Tokens(tokens) => stirs.push(streamed(tokens.node, tokens.text, None, tokens.last)),
                    Update::Stalled(_) => {}
                },
            }
        }
    }
}
