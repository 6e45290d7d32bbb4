//! Installed packs, as the runtime sees them.
//!
//! Invariant: the store is only a cache of a pack's plugins, so a purge, or a home that has never
//! run the pack, needs nothing but the shelf.

mod needs;
mod shelving;

use std::{path::Path, sync::Arc};

pub use needs::Needs;
use plane_engine::{Engine, InstalledPacks};
use plane_graph::{
    Failure, RunId,
    event::{Pin, Settings},
    grants::Grants,
    pack,
};
use plane_pack::{
    consent::{Consent, Decision, lost_ask},
    shelf::{Installed, Shelf},
};
use plane_store::Backend;
use serde::{Deserialize, Serialize};
pub use shelving::{ChangePack, ListPacks};

use crate::{
    Home, Runtime,
    api::{Caller, Plugin, Request},
    fleet::sync_packs,
    runtime::blocking,
};

pub(crate) struct Packs {
    pub home: Home,
    pub store: Arc<dyn Backend>,
}

/// Gives the plugins of an installed pack, the main one first.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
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
        let shelf = Shelf::of(self.home.path());
        let members = blocking(move || shelf.open(&pack.name, pack.digest.as_deref())?.pack.members());
        let mut pins = Vec::new();
        for (name, wasm) in members.await? {
            pins.push(Pin { name: name.into(), ..engine.add_plugin(wasm).await?.pin("") });
        }
        Ok(pins)
    }
}

#[async_trait::async_trait]
impl InstalledPacks for Packs {
    async fn add(&self, engine: &Engine, name: &str) -> Result<Vec<Pin>, Failure> {
        sync_packs(&self.home, &*self.store).await?;
        // A guest is not told what else is installed.
        let installed =
            Shelf::of(self.home.path()).get(name).map_err(|failure| failure.hint("install it with `plane install`"))?;
        self.open(engine, OpenPack::of(&installed)).await
    }
}

impl Request for OpenPack {
    const NAME: &str = "open-pack";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<Plugin>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<Plugin>, Failure> {
        let packs = Packs { home: runtime.home.clone(), store: runtime.store.clone() };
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
    /// A schedule keeps its start and a run its grants, and neither may outlast the consent in them.
    pub(crate) fn check(&self, home: &Home) -> Result<(), Failure> {
        let present = Shelf::of(home.path()).find(&self.pack)?.map(|installed| installed.consents).unwrap_or_default();
        let still_holds = |used: &Consent| {
            present.iter().any(|now| now.decision >= used.decision && now.granted().covers(&used.granted()))
        };
        let gone = self.consents.iter().find(|used| used.decision != Decision::Denied && !still_holds(used));
        let what = match (gone, lost_ask(&present, &self.consents)) {
            (Some(gone), _) => format!("`{}`", gone.granted().written()),
            (None, Some(asked)) => format!("`{}` without asking", asked.written()),
            (None, None) => return Ok(()),
        };
        Err(Failure::invalid(format!("`{}` is no longer allowed {what}", self.pack)))
    }
}

impl Runtime {
    pub(crate) async fn open_installed(&self, installed: &Installed) -> Result<Vec<Pin>, Failure> {
        let packs = Packs { home: self.home.clone(), store: self.store.clone() };
        packs.open(&self.engine, OpenPack::of(installed)).await
    }

    /// Refuses to put the grants of a pack's `run` to new use once consent to them has been withdrawn.
    pub(crate) async fn check_consent(&self, run: RunId, with: &[Pin]) -> Result<(), Failure> {
        let history = self.engine.history(run).await?;
        let settings: Option<Settings> = history.log.kept(history.state.settings).await?;
        let Some(agreed) = settings.and_then(|settings| settings.agreed) else { return Ok(()) };
        let mut agreed: Agreed = serde_json::from_value(agreed)
            .map_err(|error| Failure::error(format!("the consent of run {run} is damaged: {error}")))?;
        sync_packs(&self.home, &*self.store).await?;
        // The installed version gets only what it asks for, so nothing else of the run's matters.
        let is_taken = |installed: &Installed| installed.pins.iter().all(|pin| with.contains(pin));
        let installed = Shelf::of(self.home.path()).find(&agreed.pack)?;
        if let Some(installed) = installed.filter(|it| is_taken(it) && it.label.about.grants.is_some()) {
            let asked = |used: &Consent| {
                let parts = installed.consents.iter().filter_map(|now| match used.granted() {
                    granted if granted.covers(&now.request) => Some(now.request.clone()),
                    granted if now.request.covers(&granted) => Some(granted),
                    granted => now.request.shared_with(&granted).filter(|part| granted.covers(part)),
                });
                Vec::from_iter(parts.map(|request| Consent { request, narrowed: None, ..used.clone() }))
            };
            agreed.consents = agreed.consents.iter().flat_map(asked).collect();
        }
        let hint = format!("start a new run, or allow it again; `plane grants {}` lists your answers", agreed.pack);
        agreed.check(&self.home).map_err(|failure| failure.hint(hint))
    }

    /// Renames the plugins that only call themselves after an installed pack, since configuration
    /// and mailboxes go by name. `source` is as in a start.
    pub(crate) fn set_apart(&self, pins: &mut [Pin], source: Option<&Path>) -> Result<(), Failure> {
        let (shelf, config) = (Shelf::of(self.home.path()), self.config()?);
        let mut taken = Vec::new();
        for pin in &*pins {
            let owner = pack::owner(&pin.name);
            if shelf.find(owner)?.is_some() && !config.ties(owner, pin.digest, source) {
                taken.push(owner.to_owned());
            }
        }
        for pin in pins.iter_mut().filter(|pin| taken.iter().any(|name| name == pack::owner(&pin.name))) {
            pin.name = pack::local(&pin.name).into();
        }
        Ok(())
    }
}

/// Standing grants give a pack nothing, since nobody agreed to them for it. But where they have a
/// person asked about what it was `given`, that holds.
pub(crate) fn standing_asks(standing: &Grants, given: &Grants) -> Result<Grants, Failure> {
    let files = given.files.iter().map(|grant| format!("{}={}", grant.access, grant.host.display()));
    let hosts = given.net.iter().map(|grant| format!("net={}", grant.scope));
    let services = given.services.iter().map(|grant| format!("{}={}", grant.service.key(), grant.name));
    let mut asks = standing.narrow(&files.chain(hosts).chain(services).collect::<Vec<_>>())?;
    asks.files.retain(|grant| grant.ask);
    asks.net.retain(|grant| grant.ask);
    asks.services.retain(|grant| grant.ask);
    Ok(asks)
}
