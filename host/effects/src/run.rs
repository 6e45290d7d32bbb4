//! What the host holds for one run and never records: secret values, the proxy, standard input.

use std::{collections::HashMap, path::Path, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{
    Failure, RunId,
    grants::{Grants, SecretGrant},
};
use serde::{Deserialize, Serialize};

use crate::{
    Proxy,
    model::{KeyVariables, aws},
    secrets::{Keyring, SecretValue, Vault, Vaults, source},
};

/// What only the user's own process knows. The client sends it along with a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Supplies {
    pub secrets: Vec<(SecretGrant, SecretValue)>,
    pub proxy: Proxy,
    /// For models. Without them, those of a runtime that was started as a service are used.
    #[serde(default)]
    pub keys: Option<KeyVariables>,
}

impl Supplies {
    /// Adds those of `secrets` that this process has as variables. A node that needs another waits for it.
    pub fn add_variables(&mut self, secrets: Vec<SecretGrant>) {
        let variables =
            secrets.into_iter().filter(|secret| secret.source == plane_graph::grants::SecretSource::Variable);
        self.secrets.extend(variables.filter_map(|it| source::resolve_for_user(&it).ok().map(|value| (it, value))));
    }

    /// Resolves every secret of `grants`, and the proxy, in this process. A command may prompt.
    pub fn gather(grants: &Grants) -> Result<Self, Failure> {
        let mut secrets: Vec<(SecretGrant, SecretValue)> = Vec::new();
        for grant in &grants.secrets {
            if secrets.iter().all(|(known, _)| known.reference() != grant.reference()) {
                secrets.push((grant.clone(), source::resolve_for_user(grant)?));
            }
        }
        Ok(Self { secrets, proxy: Proxy::from_env(), keys: None })
    }

    /// For a start made in the runtime, which reads files and runs commands when their secrets are needed.
    pub fn from_variables(grants: &Grants) -> Result<Self, Failure> {
        let named = grants.secrets.iter().filter(|grant| grant.source == plane_graph::grants::SecretSource::Variable);
        let mut supplies = Self::default();
        for grant in named {
            supplies.secrets.push((grant.clone(), source::resolve_for_user(grant)?));
        }
        Ok(supplies)
    }
}

/// The standard input of the person who started a run.
#[async_trait]
pub trait Stdin: Send + Sync {
    /// The next bytes, or none at the true end of the input. If the client has gone, that is a
    /// failure. Nothing may be lost if the future is dropped.
    async fn read(&self) -> Result<Bytes, Failure>;
}

pub(crate) struct Run {
    pub keyring: Keyring,
    pub vault: Vault,
    pub key_variables: Mutex<Option<Arc<KeyVariables>>>,
    pub aws: aws::Kept,
    pub interrupted: Arc<crate::tools::Interrupted>,
    pub agents: crate::agents::Acquaintances,
    pub proxy: Mutex<Option<Arc<Proxy>>>,
    pub stdin: Mutex<Option<Arc<dyn Stdin>>>,
}

pub(crate) struct Runs {
    reads_variables: bool,
    pub vaults: Arc<Vaults>,
    open: Mutex<HashMap<RunId, Arc<Run>>>,
}

impl Runs {
    pub fn new(home: &Path, reads_variables: bool) -> Self {
        Self { reads_variables, vaults: Arc::new(Vaults::new(home)), open: Mutex::default() }
    }

    pub fn get(&self, id: RunId) -> Arc<Run> {
        let new = || Run {
            keyring: Keyring::new(self.reads_variables),
            vault: Vault::new(self.vaults.clone(), id),
            interrupted: Arc::default(),
            agents: Default::default(),
            key_variables: Mutex::default(),
            aws: Default::default(),
            proxy: Mutex::default(),
            stdin: Mutex::default(),
        };
        self.open.lock().entry(id).or_insert_with(|| Arc::new(new())).clone()
    }

    pub fn supply(&self, id: RunId, supplies: Supplies) {
        for (grant, value) in supplies.secrets {
            self.get(id).keyring.insert(&grant, value);
        }
        if let Some(keys) = supplies.keys {
            Arc::make_mut(self.get(id).key_variables.lock().get_or_insert_default()).0.extend(keys.0);
        }
        if supplies.proxy.is_set() {
            *self.get(id).proxy.lock() = Some(Arc::new(supplies.proxy));
        }
    }

    pub fn any(&self, holds: impl Fn(&Run) -> bool) -> bool {
        self.open.lock().values().any(|run| holds(run))
    }

    pub fn ids(&self) -> Vec<RunId> {
        self.open.lock().keys().copied().collect()
    }

    pub fn forget(&self, id: RunId) {
        self.open.lock().remove(&id);
    }
}
