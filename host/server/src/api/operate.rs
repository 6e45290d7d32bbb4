//! What people do to one run, and to the items that wait for them.
//!
//! Invariant: a request that changes a run names it by its whole id, so `last` is resolved once.

use std::sync::Arc;

use futures::StreamExt;
use plane_effects::Supplies;
use plane_engine::{Cancelled, Delivery, History, Outcome, PendingId, Replayed, Resolution, Until, Upgraded};
use plane_graph::{
    Failure, NodeId, RunId, Seq,
    call::Message,
    description::CommandType,
    event::{PendingKind, Pin, Settings},
    grants::SecretGrant,
};
use serde::{Deserialize, Serialize};

use super::{Caller, Identity, Request, Role};
use crate::{Runtime, access::check_no_more, views::find_run};

/// Decisions in flight together share their commits.
const DECISIONS_AT_ONCE: usize = 512;

/// The run that an id, the start of one, or `last` means.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FindRun(pub String);

impl Request for FindRun {
    const NAME: &str = "find-run";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = RunId;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<RunId, Failure> {
        find_run(&runtime.engine, &self.0).await
    }
}

/// Waits for a run's durable outcome.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Await {
    pub run: RunId,
    pub until: Until,
}

impl Request for Await {
    const NAME: &str = "await";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Outcome;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Outcome, Failure> {
        caller.waits_for(runtime.engine.outcome(self.run, self.until)).await
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Cancel {
    pub run: RunId,
    pub force: bool,
}

impl Request for Cancel {
    const NAME: &str = "cancel";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Cancelled;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        runtime.check_own(self.run, by).await
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Cancelled, Failure> {
        runtime.engine.cancel(self.run, self.force, caller.user).await
    }
}

/// What a client must look up again before it retries or resumes a run.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ListSecrets(pub RunId);

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Secrets {
    pub granted: Vec<SecretGrant>,
    /// Whether a node waits for one.
    pub awaited: bool,
}

impl Request for ListSecrets {
    const NAME: &str = "list-secrets";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Secrets;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Secrets, Failure> {
        let history = runtime.engine.history(self.0).await?;
        let settings: Settings = history.log.value(history.state.settings).await?;
        let awaited = history.state.pending.values().any(|item| item.kind == PendingKind::Secret);
        let of_servers = runtime.config().map(|config| config.tool_variables(&settings.grants)).unwrap_or_default();
        Ok(Secrets { granted: [settings.grants.secrets, of_servers].concat(), awaited })
    }
}

/// Replies with the event from which to follow the run.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Retry {
    pub run: RunId,
    pub retry: plane_engine::Retry,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub supplies: Supplies,
}

impl Request for Retry {
    const NAME: &str = "retry";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = Seq;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        let plane_engine::Retry { more, timeout, .. } = &mut self.retry;
        by.localise(&mut more.grants, &mut self.supplies)?;
        if !by.is_admin() {
            let allowed = plane_engine::Retry { more: more.clone(), timeout: *timeout, ..Default::default() };
            check_no_more(&self.retry, &allowed)?;
        }
        runtime.check_own(self.run, by).await?;
        self.supplies.secrets.extend(runtime.check_steering(self.run, by, &self.retry.more.limits).await?.secrets);
        Ok(())
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Seq, Failure> {
        runtime.check_consent(self.run, &self.retry.with).await?;
        let top = runtime.supply_family(self.run, self.supplies).await?;
        let retried = runtime.engine.retry(self.run, self.retry, caller.user).await;
        if retried.is_err() {
            runtime.release_unless_live(top).await;
        }
        retried
    }
}

/// Replies with how many nodes were waiting for a secret.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Resume {
    pub run: RunId,
    pub more: plane_engine::Resume,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub supplies: Supplies,
}

impl Request for Resume {
    const NAME: &str = "resume";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = usize;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        by.localise(&mut self.more.grants, &mut self.supplies)?;
        runtime.check_own(self.run, by).await?;
        self.supplies.secrets.extend(runtime.check_steering(self.run, by, &self.more.limits).await?.secrets);
        Ok(())
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<usize, Failure> {
        let top = runtime.supply_family(self.run, self.supplies).await?;
        let resumed = runtime.engine.resume(self.run, self.more, caller.user).await;
        runtime.release_unless_live(top).await;
        resumed
    }
}

/// Decides each item on its own, and replies with how each went, in order.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Decide {
    pub items: Vec<PendingId>,
    pub resolution: Resolution,
}

impl Request for Decide {
    const NAME: &str = "decide";
    const ROLE: Role = Role::Approve;
    const OR_ROLE: Option<Role> = Some(Role::Run);
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = Vec<Result<(), Failure>>;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        let Err(refusal) = by.require(Role::Approve) else { return Ok(()) };
        // Whoever started a run may answer its questions, which grants nothing.
        let mut is_own = matches!(self.resolution, Resolution::Answer(_));
        for run in std::collections::BTreeSet::from_iter(self.items.iter().map(|item| item.run)) {
            is_own = is_own && runtime.was_started_by(run, by).await?;
        }
        if is_own { Ok(()) } else { Err(refusal) }
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Self::Reply, Failure> {
        let (resolution, user) = (&self.resolution, caller.user);
        let decisions = futures::stream::iter(self.items).map(|id| runtime.engine.decide(id, resolution, user));
        Ok(decisions.buffered(DECISIONS_AT_ONCE).collect().await)
    }
}

/// The commands that a run's live nodes take, or one of them.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ListCommands {
    pub run: RunId,
    pub node: Option<NodeId>,
}

impl Request for ListCommands {
    const NAME: &str = "list-commands";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<CommandType>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<CommandType>, Failure> {
        let watched = runtime.engine.watch(self.run).await?;
        if watched.status().has_ended() {
            return Err(Failure::error(format!("run {} has ended, so it takes no commands", self.run)));
        }
        let mut commands: Vec<CommandType> = Vec::new();
        for (digest, name) in watched.live_types(self.node) {
            let plugin = runtime.engine.plugin(digest).await?;
            for command in plugin.description().node(&name).iter().flat_map(|node| &node.commands) {
                if !commands.contains(command) {
                    commands.push(command.clone());
                }
            }
        }
        Ok(commands)
    }
}

/// Puts a command in a node's mailbox, and replies with the event for [`AwaitDelivery`].
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SendCommand {
    pub run: RunId,
    pub node: Option<NodeId>,
    pub message: Message,
}

impl Request for SendCommand {
    const NAME: &str = "send";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = Seq;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        runtime.check_own(self.run, by).await?;
        runtime.check_steering(self.run, by, &[]).await.map(drop)
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Seq, Failure> {
        runtime.engine.send(self.run, self.node, &self.message, caller.user).await
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AwaitDelivery {
    pub run: RunId,
    pub message: Seq,
}

impl Request for AwaitDelivery {
    const NAME: &str = "await-delivery";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Delivery;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Delivery, Failure> {
        let len = runtime.engine.store().indexed(self.run).await?.map_or(0, |indexed| indexed.head.len);
        let log = plane_engine::Log::new(runtime.engine.store().clone(), self.run);
        if self.message >= len
            || !matches!(log.event(self.message).await?.kind, plane_graph::event::Kind::Delivered { .. })
        {
            return Err(Failure::missing(format!("there is no command at event {} of run {}", self.message, self.run)));
        }
        caller.waits_for(runtime.engine.delivery(self.run, self.message)).await
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Replay {
    pub run: crate::views::Subject,
    /// Builds to try in place of the run's own.
    pub with: Vec<Pin>,
}

impl Request for Replay {
    const NAME: &str = "replay";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Replayed;

    async fn admit(&mut self, _: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        by.check_builds(&self.with)
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Replayed, Failure> {
        let history = History::read(self.run.log(&runtime.engine).await?).await?;
        caller.waits_for(runtime.engine.replay_with(history, &self.with)).await
    }
}

/// Moves a live run to other builds, or only says what that would do.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Upgrade {
    pub run: RunId,
    pub with: Vec<Pin>,
    pub dry: bool,
}

impl Request for Upgrade {
    const NAME: &str = "upgrade";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<Upgraded>;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Vec<Upgraded>, Failure> {
        runtime.check_consent(self.run, &self.with).await?;
        runtime.engine.upgrade(self.run, &self.with, self.dry, caller.user).await
    }
}
