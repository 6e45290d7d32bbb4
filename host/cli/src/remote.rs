//! `--server`: makes a command's requests of a server, in place of this machine's runtime.
//!
//! Invariant: a command that is meant for a server never acts on the local home instead, and nothing
//! that a server says makes it read a file or run a program here.

use std::{io::Write, sync::OnceLock};

use plane_graph::{Failure, description::Description, event::Pin, text::shorten};
use plane_pack::io_failure;
use plane_server::{
    Next, Remote,
    api::Plugin,
    export::{Download, Export, Exported},
    offers::{FindOffer, ListOffers, Offer},
};

use crate::{
    context::{Context, Error, Result},
    target::Target,
    views::phrases::table,
};

/// The id of `--server`, which leaves that word to commands that have a server of their own to name.
pub const FLAG: &str = "plane-server";

static SERVER: OnceLock<String> = OnceLock::new();

/// Comes before the first [`Context`]. An application's runs are always its own.
pub fn choose(server: Option<String>) {
    if let Some(server) = server.filter(|server| !server.trim().is_empty() && crate::packs::app::current().is_none()) {
        SERVER.get_or_init(|| server);
    }
}

pub fn is_chosen() -> bool {
    SERVER.get().is_some()
}

/// Has a `plane` that this one starts go where this one does, whatever the environment says.
pub fn pass_on(command: &mut tokio::process::Command) {
    command.env("PLANE_SERVER", SERVER.get().map_or("", String::as_str));
}

pub fn connect() -> Result<Option<Remote>> {
    let Some(server) = SERVER.get() else { return Ok(None) };
    let token = std::env::var("PLANE_TOKEN").ok().filter(|token| !token.trim().is_empty()).ok_or_else(|| {
        let failure = Failure::invalid("a server needs a token, and `PLANE_TOKEN` is not set");
        Error::Usage(failure.hint("an admin makes one with `plane token create NAME --role ROLE`"))
    })?;
    Remote::new(server, &token).map(Some).map_err(Error::Usage)
}

/// For what only the machine that has the home or the file can do.
pub fn refuse(what: &str) -> Result {
    if !is_chosen() {
        return Ok(());
    }
    let failure = Failure::invalid(format!("{what} does not work through a server"));
    Err(Error::Usage(failure.hint("do it on the server's machine or, to do it here, add `--server=`")))
}

/// Writes the export on this machine, whole or not at all.
pub async fn download(context: &Context, Export { run, file, force }: Export) -> Result<Exported> {
    let unwritable = || io_failure("write", &file);
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file)).map_err(unwritable())?;
    let mut answer = context.client.send(&Download { run, force }).await?;
    loop {
        match answer.next().await? {
            Next::Item(block) => draft.write_all(&block).map_err(unwritable())?,
            Next::Reply(exported) => {
                draft.as_file().sync_all().and_then(|()| Ok(draft.persist(&file)?)).map_err(unwritable())?;
                return Ok(exported);
            }
        }
    }
}

/// What `plane packs` shows of a server.
pub async fn list_offers(context: &Context) -> Result {
    let offers = context.call(&ListOffers).await?;
    let row = |offer: &Offer| {
        let nodes = Vec::from_iter(offer.nodes.iter().map(|node| node.name.as_str())).join(", ");
        [offer.name.clone(), offer.version.clone().unwrap_or_default(), shorten(&nodes, 80)]
    };
    context.print(&offers, || {
        table([["NAME", "VERSION", "NODES"].map(String::from)].into_iter().chain(offers.iter().map(row)))
    })
}

impl Target {
    /// What the server offers under `name`. None if there is no server, or `name` is a path.
    pub async fn load_offer(context: &Context, name: &std::path::Path) -> Result<Option<Self>> {
        let is_name = |text: &&str| !text.contains('/') && !text.starts_with('.') && !name.is_file();
        let Some(name) = name.to_str().filter(|text| is_chosen() && is_name(text)) else { return Ok(None) };
        let offer = context.client.call(&FindOffer { name: name.into() }).await.map_err(|error| {
            let failure = Failure::from(error);
            if std::path::Path::new(name).is_dir() {
                failure.hint(format!("for the one here, write `./{name}`"))
            } else {
                failure
            }
        })?;
        let Offer { name, version, description, nodes, entry, command, digest, .. } = offer;
        let pin = Pin { name: name.as_str().into(), digest };
        let description = Description { name, version, description, nodes, entry, command, ..Description::default() };
        let main = Plugin { pin, description };
        Ok(Some(Self { main, others: Vec::new(), files: Vec::new(), pack: None, is_offered: true }))
    }
}
