//! Keeps a home's installed packs, with the consent to them, the same as the shared store's.
//!
//! Invariant: what has changed on the shelf since it was last in step goes to the store, and all else
//! comes from the store. If both have changed, the store wins, so withdrawn consent never comes back.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::Arc,
};

use plane_graph::{Digest, Failure};
use plane_pack::{
    pack::PackFile,
    shelf::{Installed, Shelf},
};
use plane_store::{Backend, Document};
use serde::{Deserialize, Serialize};

use crate::{
    Home, Runtime,
    api::{Caller, Request},
    runtime::blocking,
};

pub(super) const KIND: &str = "pack";
/// Whom the history of consent names for a change that was made on another machine.
const ACTOR: &str = "the shared store";

/// A pack's command is a file of one machine.
fn shared_form(installed: &Installed) -> Result<Vec<u8>, Failure> {
    serde_json::to_vec(&Installed { command: None, ..installed.clone() }).map_err(|it| Failure::error(it.to_string()))
}

async fn on_shelf<T: Send + 'static>(
    home: &Home,
    work: impl FnOnce(Shelf) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let shelf = Shelf::of(home.path());
    blocking(move || work(shelf)).await
}

/// Does nothing if the store is not shared.
pub(crate) async fn sync(home: &Home, store: &dyn Backend) -> Result<(), Failure> {
    let Some(fleet) = store.fleet() else { return Ok(()) };
    let _alone = home.lock("packs.lock").await?;
    let ledger = home.path().join(format!("plane.{:016x}.packs", fleet.identity()));
    let before: BTreeMap<String, Digest> =
        fs::read(&ledger).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let mut stored = BTreeMap::from_iter(store.documents(KIND).await?.into_iter().map(|it| (it.name.clone(), it)));
    let mut own =
        BTreeMap::from_iter(Shelf::of(home.path()).all()?.into_iter().map(|it| (it.label.about.name.clone(), it)));
    let mut after = BTreeMap::new();
    for name in BTreeSet::from_iter(stored.keys().chain(own.keys()).cloned()) {
        let (ours, theirs) = (own.remove(&name), stored.remove(&name));
        let here = ours.as_ref().map(shared_form).transpose()?.map(|body| Digest::of(&body));
        let there = theirs.as_ref().map(|document| Digest::of(&document.body));
        let agreed = if here == there {
            here
        } else if there.as_ref() == before.get(&name) {
            push(home, store, &name, ours).await.map(|()| here)?
        } else {
            pull(home, store, ours, theirs).await.map(|()| there)?
        };
        after.extend(agreed.map(|digest| (name, digest)));
    }
    if after != before {
        let json = serde_json::to_vec(&after).map_err(|error| Failure::error(error.to_string()))?;
        plane_pack::save(&ledger, &json)?;
    }
    Ok(())
}

async fn push(home: &Home, store: &dyn Backend, name: &str, ours: Option<Installed>) -> Result<(), Failure> {
    let Some(installed) = ours else { return Ok(store.delete_document(KIND, name).await.map(drop)?) };
    let body = shared_form(&installed)?.into();
    let open = move |shelf: Shelf| shelf.open(&installed.label.about.name, installed.label.digest.as_deref());
    let file = on_shelf(home, open).await?.bytes;
    let digest = Digest::of(&file);
    store.put_plugin(digest, file).await?;
    Ok(store.put_document(Document { kind: KIND.into(), name: name.into(), body, plugins: vec![digest] }).await?)
}

async fn pull(
    home: &Home,
    store: &dyn Backend,
    ours: Option<Installed>,
    theirs: Option<Document>,
) -> Result<(), Failure> {
    let Some(Document { name, body, plugins, .. }) = theirs else {
        return on_shelf(home, move |shelf| ours.map_or(Ok(()), |installed| shelf.keep()?.remove(&installed, ACTOR)))
            .await;
    };
    let damaged = || Failure::error(format!("the store's pack `{name}` is damaged")).hint("install it again");
    let installed: Installed = serde_json::from_slice(&body).map_err(|_| damaged())?;
    let installed = Installed { command: ours.and_then(|ours| ours.command), ..installed };
    plane_pack::manifest::check_name(&installed.label.about.name)?;
    let bytes = store.plugin(*plugins.first().ok_or_else(damaged)?).await?.ok_or_else(damaged)?;
    on_shelf(home, move |shelf| shelf.keep()?.install(&installed, &PackFile::read(bytes, &name)?, ACTOR)).await
}

/// A client sends it before it reads the shelf, and after it has changed it.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SyncPacks;

impl Request for SyncPacks {
    const NAME: &str = "sync-packs";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<(), Failure> {
        sync(&runtime.home, &*runtime.store).await
    }
}
