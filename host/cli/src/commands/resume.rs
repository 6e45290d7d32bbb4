//! `plane resume`.

use plane_effects::Supplies;
use plane_graph::{RunId, grants::Grants};
use plane_server::{
    api::{FindRun, ListSecrets, Resume},
    permissions::Permissions,
};
use serde_json::json;

use crate::{
    context::{Context, Error, Result, explain, say},
    grants::GrantFlags,
};

/// Give a live run the secrets, grants or limits that it lacks
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, or `last`
    run: String,
    #[command(flatten)]
    grants: GrantFlags,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let permissions = self.grants.resolve()?;
        let run = context.call(&FindRun(self.run)).await?;
        let (more, supplies) = resupply(context, run, permissions).await?;
        let woken = context.call(&Resume { run, more, supplies }).await?;
        context.print(&json!({ "id": run, "woken": woken }), || [format!("{run} resumed")])
    }
}

/// Looks up the secrets of `added`, and those that the run has already, in this process.
pub async fn resupply(context: &Context, run: RunId, added: Permissions) -> Result<(plane_engine::Resume, Supplies)> {
    let mut supplies = Supplies::gather(&added.grants).map_err(Error::Usage)?;
    super::tools::supply(context, &mut supplies, &added.grants);
    let secrets = context.call(&ListSecrets(run)).await?;
    let mut missing = Vec::new();
    let mut tried: Vec<String> = added.grants.secrets.iter().map(|grant| grant.name.clone()).collect();
    // Which files are read here, and which commands are run, is not for a server to say.
    for grant in secrets.granted.into_iter().filter(|_| !crate::remote::is_chosen()) {
        if !tried.contains(&grant.name) && !tried.contains(&grant.reference()) {
            tried.push(grant.reference());
            match Supplies::gather(&Grants { secrets: vec![grant], ..Grants::default() }) {
                Ok(found) => supplies.secrets.extend(found.secrets),
                Err(failure) => missing.push(failure),
            }
        }
    }
    match missing.first() {
        Some(first) if secrets.awaited && supplies.secrets.is_empty() => return Err(first.clone().into()),
        // The runtime may still hold them, and a node that needs one that it lacks waits for it.
        _ => missing.iter().for_each(|failure| say(&explain("warning", failure))),
    }
    Ok((plane_engine::Resume { grants: added.grants, limits: added.limits }, supplies))
}
