//! `plane packs`.

use plane_pack::shelf::Installed;
use serde_json::{Value, json};

use super::inspect;
use crate::{
    context::{Context, Result},
    views::phrases::table,
};

/// List the installed packs
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        if crate::remote::is_chosen() {
            return crate::remote::list_offers(context).await;
        }
        let (packs, keys) = (context.shelf().all()?, context.keys().all()?);
        let rows = packs.iter().map(|pack| row(context, pack)).collect::<Result<Vec<_>>>()?;
        let cells = |pack: &Installed| {
            let label = &pack.label;
            let known = keys.iter().find(|known| Some(known.key) == label.signer).map(|known| known.name.clone());
            let signer = known.or(label.signer.map(|key| format!("{key:.12}"))).unwrap_or_else(|| "unsigned".into());
            let digest = format!("{:.19}", label.digest.as_deref().unwrap_or_default());
            [
                label.about.name.clone(),
                label.about.version.clone().unwrap_or_default(),
                digest,
                signer,
                pack.source.clone(),
            ]
        };
        context.print(&rows, || match packs.is_empty() {
            true => vec!["no packs are installed; see `plane install --help`".into()],
            false => table(
                [["NAME", "VERSION", "DIGEST", "SIGNER", "FROM"].map(String::from)]
                    .into_iter()
                    .chain(packs.iter().map(cells)),
            ),
        })
    }
}

pub fn row(context: &Context, pack: &Installed) -> Result<Value> {
    let mut row = inspect::summary(context, &pack.label)?;
    (row["source"], row["command"]) = (json!(pack.source), json!(pack.command));
    Ok(row)
}
