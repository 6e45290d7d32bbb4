//! Hooks: what a signed webhook sets off, and what plane starts when something waits for a person.
//!
//! Invariant: the record that a hook has acted is the run or the event that it made, under a name that
//! follows from its cause. So no crash, restart or repeated delivery makes it act twice.

mod deliver;
mod input;
mod notice;
mod requests;
mod signature;

use std::{path::PathBuf, time::Duration};

use plane_engine::{QUEUE_LABEL, are_local};
use plane_graph::{Failure, RunId, Time};
use plane_store::{Document, Store};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    deliver::{Receipt, deliver},
    notice::ABOUT,
};
pub use self::{
    requests::{AddHook, AddedHook, HookRow, ListHooks, RemoveHook},
    signature::Scheme,
};
use crate::api::Start;

pub(crate) const KIND: &str = "hook";
/// Each run that a hook starts has this label, with the hook's name.
pub(crate) const LABEL: &str = "hook";

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Starts a run for each delivery. If the start has a key, that is a template over the body.
    Start { start: Start, door: Door },
    /// Sends a command to a run for each delivery.
    Send { command: String, to: Addressee, door: Door },
    /// Starts a run when something waits for a person.
    Notify { start: Start },
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Addressee {
    Run(RunId),
    /// A template over the body, such as `order-{order.id}`.
    Key(String),
}

/// How deliveries come in.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Door {
    pub scheme: Scheme,
    /// How far a signed time may be from the server's.
    pub window: Duration,
    /// On the server, with a secret on each line. By default the runtime makes one, in its home.
    pub secret_file: Option<PathBuf>,
    /// The field of the input that takes the whole body. By default the body's fields are the input's.
    pub body_as: Option<String>,
}

impl Action {
    fn start(&mut self) -> Option<&mut Start> {
        match self {
            Self::Start { start, .. } | Self::Notify { start } => Some(start),
            Self::Send { .. } => None,
        }
    }

    /// In a fleet, has runs with this machine's files or programs come here, whoever starts them.
    fn tie(&mut self, store: &dyn Store) {
        if let (Some(start), Some(fleet)) = (self.start().filter(|it| are_local(&it.permissions.grants)), store.fleet())
        {
            start.labels.insert(QUEUE_LABEL.into(), fleet.member().machine.clone());
        }
    }

    fn door(&self) -> Option<&Door> {
        match self {
            Self::Start { door, .. } | Self::Send { door, .. } => Some(door),
            Self::Notify { .. } => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Hook {
    /// It has no supplies, so it holds no secret.
    action: Action,
    by: String,
    added: Time,
}

impl Hook {
    /// By name, and each read only when it is asked for.
    async fn all(store: &dyn Store) -> Result<Vec<(String, impl Fn() -> Result<Self, Failure> + use<>)>, Failure> {
        let entry = |Document { name, body, .. }| (name, move || Self::read(&body));
        Ok(store.documents(KIND).await?.into_iter().map(entry).collect())
    }

    fn read(body: &[u8]) -> Result<Self, Failure> {
        let damaged =
            |error| Failure::error(format!("the hook is damaged: {error}")).hint("add it again with `--replace`");
        serde_json::from_slice(body).map_err(damaged)
    }
}

/// For a document that moves to a shared store. Any other kind is left as it is.
pub(crate) fn tie_to_machine(document: Document, store: &dyn Store) -> Result<Document, Failure> {
    let hook = serde_json::from_slice::<Hook>(&document.body).ok().filter(|_| document.kind == KIND);
    let Some(mut hook) = hook else { return Ok(document) };
    hook.action.tie(store);
    let body = serde_json::to_vec(&hook).map_err(|error| Failure::error(error.to_string()))?.into();
    Ok(Document { body, ..document })
}

/// What the runtime holds in memory for hooks. All of it can be made again.
#[derive(Default)]
pub(crate) struct Hooks {
    /// Held while one is added or removed.
    changing: tokio::sync::Mutex<()>,
    deliveries: deliver::Deliveries,
    pub askers: notice::Askers,
}

fn actor(hook: &str) -> String {
    format!("hook:{hook}")
}
