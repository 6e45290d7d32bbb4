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

use plane_pack::{keys::Keys, shelf::Shelf};

use crate::context::Context;

impl Context {
    pub fn shelf(&self) -> Shelf {
        Shelf::of(self.client.home().path())
    }

    pub fn keys(&self) -> Keys {
        Keys::of(app::current().map_or(self.client.home().path(), |app| &app.installed_in))
    }
}
