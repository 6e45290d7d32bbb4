//! The commands that make, move, install and trust packs.

pub mod app;
pub mod command;
pub mod completions;
pub mod consent;
pub mod inspect;
pub mod install;
pub mod key;
pub mod list;
pub mod open;
pub mod publish;

use plane_pack::{
    keys::Keys,
    shelf::{Installed, Shelf, not_installed},
};
use plane_server::packs::{ChangePack, ListPacks};

use crate::{
    context::{Context, Result},
    remote,
};

impl Context {
    pub fn shelf(&self) -> Shelf {
        Shelf::of(self.client.home().path())
    }

    /// The pack of this name, on the server if there is one.
    async fn find_pack(&self, name: &str) -> Result<Option<Installed>> {
        if !remote::is_chosen() {
            return Ok(self.shelf().find(name)?);
        }
        Ok(self.all_packs().await?.into_iter().find(|pack| pack.label.about.name == name))
    }

    async fn get_pack(&self, name: &str) -> Result<Installed> {
        match self.find_pack(name).await? {
            Some(installed) => Ok(installed),
            None => Err(not_installed(name, self.all_packs().await?.iter().map(|pack| &*pack.label.about.name)).into()),
        }
    }

    async fn all_packs(&self) -> Result<Vec<Installed>> {
        if remote::is_chosen() { self.call(&ListPacks).await } else { Ok(self.shelf().all()?) }
    }

    async fn change_pack(&self, change: ChangePack) -> Result {
        if remote::is_chosen() { self.call(&change).await } else { Ok(change.make(&self.shelf(), self.client.user())?) }
    }

    pub fn keys(&self) -> Keys {
        Keys::of(app::current().map_or(self.client.home().path(), |app| &app.installed_in))
    }
}
