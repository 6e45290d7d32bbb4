//! Starts runs.
//!
//! Invariant: a run's id follows from its start, so a start that is sent twice gives one run.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use plane_effects::Supplies;
use plane_engine::{Clock, NewRun, Outcome, Resume, Started, SystemClock, Until};
use plane_graph::{Failure, Json, RunId, Time, event::Pin, grants::Service};
use serde::{Deserialize, Serialize};

use super::{Caller, Identity, Request, Role};
use crate::{
    Runtime,
    access::{admins_only, check_marks},
    permissions::Permissions,
};

/// What a client makes a new run's id from. One that chose the id itself could take the place of a run
/// that a schedule, a hook or a parent is yet to start.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Nonce(RunId);

impl Default for Nonce {
    fn default() -> Self {
        Self(RunId(rand::random()))
    }
}

impl Nonce {
    pub fn run_id(self) -> RunId {
        RunId::for_key(&format!("nonce/{}", self.0))
    }
}

/// Every list of runs carries these, and PostgreSQL keeps no NUL in text.
pub(crate) fn check_names(key: Option<&str>, labels: &BTreeMap<String, String>) -> Result<(), Failure> {
    const LONGEST: usize = 1024;
    const MOST_LABELS: usize = 64;
    if labels.len() > MOST_LABELS {
        return Err(
            Failure::invalid(format!("`labels`: a run has at most {MOST_LABELS}")).hint("put the rest in its input")
        );
    }
    let texts = labels.iter().flat_map(|(name, value)| [("labels", name.as_str()), ("labels", value.as_str())]);
    let unfit = texts.chain(key.map(|key| ("key", key))).find(|(_, text)| text.len() > LONGEST || text.contains('\0'));
    let refuse = |field| Failure::invalid(format!("`{field}`: its text may have at most {LONGEST} bytes, and no NUL"));
    unfit.map_or(Ok(()), |(field, _)| Err(refuse(field)))
}

/// Replies once the run's start is on disk.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Start {
    /// Unused if there is a key.
    #[serde(default)]
    #[schemars(transform = |schema: &mut schemars::Schema| _ = schema.remove("default"))]
    pub nonce: Nonce,
    /// When the nonce was chosen. No runtime that had stopped by then can have seen it.
    #[serde(default)]
    pub made: Time,
    /// The first offers `node`, and its nodes can call the others'.
    #[serde(default)]
    pub plugins: Vec<Pin>,
    #[serde(default)]
    pub node: String,
    /// For a plain command, the array of its arguments.
    pub input: Json,
    /// With their paths resolved.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub permissions: Permissions,
    /// The real path that the first plugin was named by, which standing grants may be tied to.
    pub source: Option<PathBuf>,
    /// Where a guest's relative paths start, for standing grants.
    pub directory: Option<PathBuf>,
    /// Present for a pack's run, which has what was agreed to and no standing grants.
    #[serde(default)]
    #[schemars(skip)]
    pub agreed: Option<crate::packs::Agreed>,
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub supplies: Supplies,
    pub timeout: Option<Duration>,
    pub key: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The client's, for all the run's write grants.
    #[serde(default)]
    pub umask: Option<u32>,
    /// Names a [`crate::offers::Offer`], from which the runtime takes the plugins. Only an admin may do without.
    #[serde(default)]
    pub offer: Option<String>,
    /// The starter has no way to give a plain command its standard input, which is then empty.
    #[serde(default)]
    pub empty_stdin: bool,
}

impl Start {
    /// A new run with no grants. The plugins are ones that the runtime has been given.
    pub fn new(plugins: Vec<Pin>, node: impl Into<String>, input: Json) -> Self {
        Self {
            nonce: Nonce::default(),
            made: SystemClock.now(),
            plugins,
            node: node.into(),
            input,
            permissions: Permissions::default(),
            source: None,
            directory: None,
            agreed: None,
            supplies: Supplies::default(),
            timeout: None,
            key: None,
            labels: BTreeMap::new(),
            umask: Some(crate::permissions::umask()),
            offer: None,
            empty_stdin: false,
        }
    }

    /// A new run of what is on offer as `name`. With an empty `node`, it starts with the offer's entry.
    pub fn offered(name: impl Into<String>, node: impl Into<String>, input: Json) -> Self {
        Self { offer: Some(name.into()), empty_stdin: true, ..Self::new(Vec::new(), node, input) }
    }

    pub fn run_id(&self) -> RunId {
        self.key.as_deref().map_or_else(|| self.nonce.run_id(), RunId::for_key)
    }
}

impl Runtime {
    pub async fn start(&self, start: Start, by: &str) -> Result<Started, Failure> {
        let (run, has_secrets) = (start.run_id(), !start.supplies.secrets.is_empty());
        let started = self.engine.start(self.prepare(start, by).await?).await;
        if !started.as_ref().is_ok_and(|started| started.created) {
            self.release_unless_live(run).await;
        }
        let started = started?;
        // The run may be waiting for the secrets that a repeated start has just supplied.
        if has_secrets
            && !started.created
            && let Err(failure) = self.engine.resume(run, Resume::default(), by).await
            && !self.engine.history(run).await?.state.status().has_ended()
        {
            return Err(failure);
        }
        Ok(started)
    }

    async fn prepare(&self, mut start: Start, by: &str) -> Result<NewRun, Failure> {
        check_names(start.key.as_deref(), &start.labels)?;
        if start.agreed.is_none() {
            self.set_apart(&mut start.plugins, start.source.as_deref())?;
        }
        let (run, settings) = (start.run_id(), self.settings_for(&start).await?);
        let Start { plugins, node, input, mut supplies, timeout, key, labels, empty_stdin, .. } = start;
        supplies.keys.take_if(|_| settings.grants.of_service(Service::Model).next().is_none());
        if self.keeps(&settings.grants, &labels)? {
            self.supply(run, supplies);
        }
        Ok(NewRun { plugins, node, input, settings, timeout, key, id: Some(run), labels, empty_stdin, by: by.into() })
    }
}

impl Request for Start {
    const NAME: &str = "start";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Started;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        by.localise(&mut self.permissions.grants, &mut self.supplies)?;
        if by.is_admin() {
            return runtime.fill_offered(self).await;
        }
        let offer = self.offer.take().ok_or_else(|| admins_only("plugins", "start what is not on offer"))?;
        check_marks(self.key.as_deref(), &self.labels, Some(&by.name))?;
        // Made anew, so that a field added later starts out closed.
        let new = Self::offered(offer, "", Json::null());
        let Self { nonce, made, node, input, permissions, timeout, key, labels, empty_stdin, .. } =
            std::mem::replace(self, new);
        (self.nonce, self.made, self.node, self.input) = (nonce, made, node, input);
        (self.timeout, self.key, self.labels, self.empty_stdin) = (timeout, key, labels, empty_stdin);
        runtime.fill_offered(self).await?;
        if !permissions.limits.is_empty() {
            by.check_limits(&runtime.settings_for(self).await?.limits, &permissions.limits)?;
        }
        self.permissions.limits = permissions.limits;
        Ok(())
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Started, Failure> {
        runtime.start(self, caller.user).await
    }
}

/// Starts a run and replies with its durable outcome. A short run costs one commit.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct StartAndAwait {
    pub start: Start,
    pub until: Until,
}

impl Request for StartAndAwait {
    const NAME: &str = "start-and-await";
    const ROLE: Role = Role::Run;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = (Started, Outcome);

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        self.start.admit(runtime, by).await
    }

    async fn serve(mut self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Self::Reply, Failure> {
        runtime.place_awaited(&mut self.start, false).await?;
        let (run, is_unseen) = (self.start.run_id(), self.start.made > runtime.started);
        if !self.start.supplies.secrets.is_empty() && (self.start.key.is_some() || !is_unseen) {
            let started = runtime.start(self.start, caller.user).await?;
            return Ok((started, caller.waits_for(runtime.engine.outcome(run, self.until)).await?));
        }
        let (new, engine) = (runtime.prepare(self.start, caller.user).await?, &runtime.engine);
        caller
            .waits_for(async {
                let ended = if is_unseen {
                    engine.run_unseen(new, self.until).await
                } else {
                    engine.run(new, self.until).await
                };
                if !ended.as_ref().is_ok_and(|(started, _)| started.created) {
                    runtime.release_unless_live(run).await;
                }
                ended
            })
            .await
    }
}
