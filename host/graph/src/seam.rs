//! The traits between the engine, which records, and the sandbox and effects, which do not.

use std::{future::Future, pin::Pin, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use smol_str::SmolStr;

use crate::{
    Digest, Failure, Json, NodeId, RunId, Time,
    call::{Call, Reply},
    description::Description,
    effect::{Class, Effect, EffectReply, Verdict},
    file::FileCall,
    grants::Grants,
    limits::Limits,
    step::Step,
    usage::Meter,
};

/// Turns `.wasm` files into something that runs.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// The plugin, if its compiled code is at hand.
    async fn cached(&self, digest: Digest) -> Option<Arc<dyn Plugin>>;

    async fn compile(&self, digest: Digest, wasm: Bytes) -> Result<Arc<dyn Plugin>, Failure>;
}

#[async_trait]
pub trait Plugin: Send + Sync {
    fn description(&self) -> &Description;

    /// Runs one node in a fresh instance. The calls that it makes depend on nothing but `job` and
    /// the replies. Dropping the future stops the guest, even one that never calls.
    async fn run(&self, job: Job, host: Arc<dyn Host>) -> Exit;
}

#[derive(Clone, Debug)]
pub struct Job {
    /// The plugin's name in this run, which a command sees as its first argument.
    pub plugin_name: SmolStr,
    pub node_type: SmolStr,
    pub input: Json,
    /// For a command that a person started: `input` is the array of its arguments, its streams are
    /// calls, and its result is `null`. A command that a node started gets `input` on standard
    /// input, and its standard output is its result.
    pub attached: bool,
    /// The source of all the node's randomness.
    pub seed: Digest,
    pub limits: Limits,
}

/// How a sandbox ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Exit {
    Done(Json),
    Next(Box<Step>),
    /// Its own failure, a trap or a limit. A command's exit status is in `data`, as `{"exit": N}`.
    Failed(Failure),
    /// A call got [`Halt`].
    Halted,
    /// Other sandboxes hold the room that this one needs. It is run again once one has ended.
    Crowded,
}

/// The node must stop at once and make no further call. The host knows why.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the host stopped the node")]
pub struct Halt;

/// A node's only way out of its sandbox.
#[async_trait]
pub trait Host: Send + Sync {
    async fn call(&self, call: Call) -> Result<Reply, Halt>;

    /// Whether the guest is only catching up with its record, which no budget is charged for.
    fn is_replaying(&self) -> bool {
        false
    }
}

/// Everything outside plane.
#[async_trait]
pub trait World: Send + Sync {
    /// Called at a sandbox's first live effect. What the result holds open is lost with the
    /// sandbox, so a later effect may name a file or a response that it has never seen.
    fn enter(&self, node: NodeContext) -> Arc<dyn Effects>;

    /// Refuses grants under which a guest could reach the credentials or the code of the operator's services.
    fn check_exposure(&self, _grants: &Grants) -> Result<(), Failure> {
        Ok(())
    }

    /// Forgets whatever was kept for a run that has been deleted.
    async fn purge(&self, run: RunId);
}

#[derive(Clone, Debug)]
pub struct NodeContext {
    /// The run that a person started. Its child runs share its secrets.
    pub run: RunId,
    pub node: NodeId,
    pub plugin_name: SmolStr,
    pub node_type: SmolStr,
    /// The plugin's bundled configuration.
    pub config_defaults: Option<serde_json::Value>,
    /// The run is a fork, so no change to a file may reach the file itself.
    pub in_fork: bool,
    /// Standard input is empty, and not lost, while no client supplies it.
    pub empty_stdin: bool,
}

#[async_trait]
pub trait Effects: Send + Sync {
    /// Checks the grant and waits for any lock or rate limit. Nothing leaves the host until the
    /// permit's action is polled.
    async fn check(&self, attempt: Attempt<'_>) -> Result<Permit, Denial>;

    /// As [`Self::check`], for a model call whose text and usage go to `meter`.
    async fn check_metered(&self, attempt: Attempt<'_>, _meter: Arc<Meter>) -> Result<Permit, Denial> {
        self.check(attempt).await
    }

    /// Whether it holds something that could not be opened again, such as an unfinished response or
    /// a removed file. The engine then keeps it for the node's next sandbox.
    fn holds_open(&self) -> bool {
        false
    }

    /// In a fork: whether it has changed what `call` would read.
    async fn has_changed(&self, _call: &FileCall, _grants: &Grants) -> bool {
        false
    }
}

pub struct Attempt<'a> {
    pub effect: &'a Effect,
    pub grants: &'a Grants,
    pub limits: &'a Limits,
    pub now: Time,
    /// Present if this same call has been attempted before, with unknown result.
    pub earlier: Option<EarlierAttempt>,
}

pub struct EarlierAttempt {
    /// When it was first attempted.
    pub time: Time,
    /// The last attempt's [`Intent::prior`].
    pub prior: Bytes,
}

pub enum Denial {
    Refused(Failure),
    /// The node waits until an operator supplies the named secret.
    NeedsSecret {
        name: String,
        why: String,
    },
}

/// Leave to act. Dropping it releases whatever it holds.
pub struct Permit {
    /// None for a read that leaves no trace outside the host, and so needs no commit.
    pub intent: Option<Intent>,
    /// A person must approve first. The effect is checked again when they have.
    pub ask: bool,
    /// Record only the reply's digest, and act again to replay it.
    pub digest_only: bool,
    pub action: Action,
}

pub type Action = Pin<Box<dyn Future<Output = Acted> + Send>>;

pub struct Intent {
    pub class: Class,
    /// Counts against the `disk` budget.
    pub disk_bytes: u64,
    /// What a later attempt needs in order to tell whether this one happened.
    pub prior: Bytes,
}

pub enum Acted {
    Replied(EffectReply, Verdict),
    /// No reply came to something that was sent. The engine goes by the class, and gives the guest
    /// this error if it gives up.
    Lost {
        error: EffectReply,
        why: String,
    },
    /// Found out only while acting, as when a name resolves to a private address.
    Failed(Failure),
    /// What a repeatable effect waits for has not come. The node is parked, and it is done again later.
    NotYet,
    /// The host stopped it part way, which leaves its call as a crash would.
    CutOff,
}
