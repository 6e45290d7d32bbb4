//! Installed packs, as the runtime sees them. Only clients change the shelf.
//!
//! Invariant: the store is only a cache of a pack's plugins, so a purge, or a home that has never
//! run the pack, needs nothing but the shelf.

mod needs;

use std::sync::Arc;

pub use needs::Needs;
use plane_engine::{Engine, InstalledPacks};
use plane_graph::{Failure, event::Pin, grants::Grants};
use plane_pack::{
    consent::{Consent, Decision},
    shelf::{Installed, Shelf},
};
use plane_store::Sqlite;
use serde::{Deserialize, Serialize};

use crate::{
    Home, Runtime,
    api::{Caller, Plugin, Request},
};

pub(crate) struct Packs {
    pub shelf: Shelf,
    pub store: Arc<Sqlite>,
}

/// Gives the plugins of an installed pack, the main one first.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenPack {
    name: String,
    digest: Option<String>,
    pins: Vec<Pin>,
}

impl OpenPack {
    pub fn of(installed: &Installed) -> Self {
        let label = &installed.label;
        Self { name: label.about.name.clone(), digest: label.digest.clone(), pins: installed.pins.clone() }
    }
}

impl Packs {
    async fn open(&self, engine: &Engine, pack: OpenPack) -> Result<Vec<Pin>, Failure> {
        let mut is_stored = true;
        for pin in &pack.pins {
            is_stored = is_stored && self.store.keep_plugin(pin.digest).await?;
        }
        if is_stored {
            return Ok(pack.pins);
        }
        let shelf = self.shelf.clone();
        let members =
            tokio::task::spawn_blocking(move || shelf.open(&pack.name, pack.digest.as_deref())?.pack.members());
        let mut pins = Vec::new();
        for (name, wasm) in members.await.map_err(|error| Failure::error(error.to_string()))?? {
            pins.push(Pin { name: name.into(), ..engine.add_plugin(wasm).await?.pin("") });
        }
        Ok(pins)
    }
}

#[async_trait::async_trait]
impl InstalledPacks for Packs {
    async fn add(&self, engine: &Engine, name: &str) -> Result<Vec<Pin>, Failure> {
        // A guest is not told what else is installed.
        let installed = self.shelf.get(name).map_err(|failure| failure.hint("install it with `plane install`"))?;
        self.open(engine, OpenPack::of(&installed)).await
    }
}

impl Request for OpenPack {
    const NAME: &str = "open-pack";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<Plugin>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<Plugin>, Failure> {
        let packs = Packs { shelf: Shelf::of(runtime.home.path()), store: runtime.store.clone() };
        let mut plugins = Vec::new();
        for pin in packs.open(&runtime.engine, self).await? {
            plugins.push(Plugin { description: runtime.engine.plugin(pin.digest).await?.description().clone(), pin });
        }
        Ok(plugins)
    }
}

/// The consent that a start's grants were made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agreed {
    pub pack: String,
    pub consents: Vec<Consent>,
}

impl Agreed {
    /// A schedule keeps its start, and must not outlast the consent in it.
    pub(crate) fn check(&self, home: &Home) -> Result<(), Failure> {
        let present = Shelf::of(home.path()).find(&self.pack)?.map(|installed| installed.consents).unwrap_or_default();
        let still_holds = |used: &Consent| {
            present.iter().any(|now| now.decision >= used.decision && now.granted().covers(&used.granted()))
        };
        match self.consents.iter().find(|used| used.decision != Decision::Denied && !still_holds(used)) {
            None => Ok(()),
            Some(gone) => {
                let message = format!("`{}` is no longer allowed `{}`", self.pack, gone.granted().written());
                Err(Failure::invalid(message).hint("add the schedule again, so that it has what is allowed now"))
            }
        }
    }
}

/// Standing grants give a pack nothing, since nobody agreed to them for it. But where they have a
/// person asked about what it was `given`, that holds.
pub(crate) fn standing_asks(standing: &Grants, given: &Grants) -> Result<Grants, Failure> {
    let files = given.files.iter().map(|grant| format!("{}={}", grant.access, grant.host.display()));
    let hosts = given.net.iter().map(|grant| format!("net={}", grant.scope));
    let mut asks = standing.narrow(&files.chain(hosts).collect::<Vec<_>>())?;
    asks.files.retain(|grant| grant.ask);
    asks.net.retain(|grant| grant.ask);
    Ok(asks)
}
