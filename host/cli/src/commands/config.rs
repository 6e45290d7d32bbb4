//! `plane config`.

use std::path::PathBuf;

use plane_graph::text::shorten;
use plane_server::config::ShowConfig;

use crate::{
    context::{Context, Result},
    target::Target,
};

/// Check `config.toml`, and show each value and where it came from
#[derive(clap::Args)]
pub struct Args {
    /// Show what holds for this plugin's runs, its bundled defaults included
    target: Option<PathBuf>,
    /// Show what this node of it reads
    node: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let mut request = ShowConfig::default();
        if let Some(path) = &self.target {
            let target = Target::load(context, path).await?;
            let node = self.node.map(|name| target.node(Some(&name)).map(|node| node.name.clone()));
            let node = node.transpose().map_err(crate::context::Error::Usage)?;
            let is_packed = target.pack.is_some_and(|pack| pack.label.digest.is_some());
            request = ShowConfig { plugin: Some(target.main.pin), source: path.canonicalize().ok(), node, is_packed };
        }
        let rows = context.call(&request).await?;
        context.print(&rows, || {
            const WIDEST: usize = 72;
            let settings = Vec::from_iter(rows.iter().map(|row| format!("{} = {}", row.key, row.value)));
            let width = settings.iter().map(|it| shorten(it, WIDEST).chars().count()).max().unwrap_or_default();
            settings.into_iter().zip(&rows).map(move |(setting, row)| format!("{setting:width$}  # {}", row.source))
        })
    }
}
