//! Reads and changes the shelf. A client beside the home does so itself, and any other by a request.
//!
//! Invariant: a change is made only to the very record that the person saw when they agreed to it.

use std::sync::Arc;

use plane_graph::{Blob, Failure};
use plane_pack::{
    pack::PackFile,
    shelf::{Installed, Shelf},
};
use serde::{Deserialize, Serialize};

use crate::{
    Runtime,
    api::{Caller, Request},
    runtime::blocking,
};

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ListPacks;

impl Request for ListPacks {
    const NAME: &str = "list-packs";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<Installed>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<Installed>, Failure> {
        Shelf::of(runtime.home.path()).all()
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ChangePack {
    pub name: String,
    pub earlier: Option<Installed>,
    /// None removes it.
    pub now: Option<Installed>,
    /// Present if it is to be installed, and not only given other consents.
    pub file: Option<Blob>,
}

impl ChangePack {
    pub fn make(self, shelf: &Shelf, by: &str) -> Result<(), Failure> {
        let (Self { name, earlier, now, file }, keeper) = (self, shelf.keep()?);
        if shelf.find(&name)? != earlier {
            return Err(Failure::error(format!("`{name}` was changed in the meantime")).hint("try again"));
        }
        let file = file.map(|bytes| PackFile::read(bytes.0, &name)).transpose()?;
        match (earlier, now, file) {
            (Some(earlier), None, None) => keeper.remove(&earlier, by),
            (Some(earlier), Some(now), None) if earlier.label == now.label => keeper.update(&now, by),
            (_, Some(now), Some(file))
                if now.label.digest.as_ref() == Some(&file.digest)
                    && [&now.label.about.name, &file.pack.about.name] == [&name; 2] =>
            {
                keeper.install(&now, &file, by)
            }
            _ => Err(Failure::invalid("`now`: it does not describe that pack")),
        }
    }
}

impl Request for ChangePack {
    const NAME: &str = "change-pack";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<(), Failure> {
        let (shelf, by) = (Shelf::of(runtime.home.path()), caller.user.to_owned());
        blocking(move || self.make(&shelf, &by)).await
    }
}
