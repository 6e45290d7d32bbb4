//! `plane upgrade`.

use std::path::PathBuf;

use plane_engine::{Moved, Upgraded};
use plane_graph::{Failure, event::Pin, fold::RunStatus};
use plane_server::{
    api::{FindRun, Upgrade},
    views::{List, Listed},
};
use plane_store::RunQuery;
use serde_json::json;

use crate::{
    context::{Context, Error, Result, explain, say},
    target::builds,
    values::label,
    views::{
        list::instant,
        phrases::{count, title},
    },
};

/// Of each run's nodes that change build, and of those that do not.
const MOST_LISTED: usize = 10;

/// Move live runs to a new build: each node at once if the build replays its record, or else at its next `next`
#[derive(clap::Args)]
pub struct Args {
    /// Each is a run's id, the start of one, or `last`
    #[arg(value_name = "RUN", required_unless_present = "all", conflicts_with_all = ["all", "Among"])]
    runs: Vec<String>,
    /// The new build: a `.wasm` file, a pack or a source directory
    #[arg(long, value_name = "BUILD", required = true)]
    with: Vec<PathBuf>,
    /// Every live run of the build's plugin
    #[arg(long)]
    all: bool,
    /// Only say what it would do
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    among: Among,
}

/// Which runs a build is for, when none is named.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Among {
    /// The runs of the plugin with this name, if it is not the build's
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// Only runs with this label
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// Only runs that started since: `2h`, `2030-05-17` or `2030-05-17 09:30`
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only the newest so many
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<u64>,
}

impl Among {
    /// Finding none is a failure, since a check of nothing would pass.
    pub async fn find(&self, context: &Context, builds: &[Pin], statuses: &[RunStatus]) -> Result<Vec<Listed>> {
        let plugin = self.plugin.clone().or_else(|| builds.first().map(|pin| pin.name.to_string()));
        let none = format!("no run of `{}` fits", plugin.as_deref().unwrap_or_default());
        let query = RunQuery {
            plugin,
            statuses: statuses.into(),
            labels: self.label.iter().map(|text| label(text)).collect::<Result<_>>()?,
            since: self.since.as_deref().map(instant).transpose().map_err(Error::Usage)?,
            limit: self.limit,
            include_cleared: true,
            ..RunQuery::default()
        };
        match context.call(&List(query, Vec::new())).await? {
            runs if runs.is_empty() => {
                Err(Failure::error(none).hint("`plane ls` lists the runs; `--plugin` takes another name").into())
            }
            mut runs => {
                let ids: std::collections::HashSet<_> = runs.iter().map(|run| run.id).collect();
                // A child run goes with its parent.
                runs.retain(|run| run.parent.is_none_or(|parent| !ids.contains(&parent)));
                Ok(runs)
            }
        }
    }
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let mut runs = Vec::new();
        for name in self.runs {
            runs.push(context.call(&FindRun(name)).await?);
        }
        let with = builds(context, &self.with).await?;
        if self.all {
            let live = self.among.find(context, &with, &[RunStatus::Running, RunStatus::Waiting]).await?;
            runs.extend(live.iter().map(|run| run.id));
        }
        let (mut nodes, mut lines, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for run in runs {
            match context.client.call(&Upgrade { run, with: with.clone(), dry: self.dry_run }).await {
                Ok(upgraded) => {
                    lines.extend(describe(&upgraded));
                    lines.extend(upgraded.is_empty().then(|| format!("{run}: no live node is on another build")));
                    nodes.extend(upgraded);
                }
                Err(error) => {
                    let failure = Failure::from(error);
                    say(&explain("error", &failure));
                    failed.push(json!({ "id": run, "error": failure }));
                }
            }
        }
        context.print(&json!({ "nodes": nodes, "failed": failed }), || lines)?;
        if failed.is_empty() { Ok(()) } else { Err(Error::Exit(Error::FAILED)) }
    }
}

/// The lines are not yet safe to print.
pub fn describe(nodes: &[Upgraded]) -> Vec<String> {
    let (now, later): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| matches!(node.moved, Moved::Now(_)));
    let mut lines = Vec::new();
    for (group, rest) in [(now, "at once"), (later, "at their next `next`")] {
        for Upgraded { run, node, name, moved } in group.iter().take(MOST_LISTED) {
            let place = format!("{run} {}", title(node, name, None));
            match moved {
                Moved::Now(Some(successor)) => {
                    lines.push(format!("{place}: goes on with the new build, as #{successor}"))
                }
                Moved::Now(None) => lines.push(format!("{place}: would go on with the new build")),
                Moved::AtNext(why) => {
                    lines.push(format!("{place}: keeps its build until its next `next`"));
                    lines.extend(why.lines().map(|line| format!("  | {line}")));
                }
            }
        }
        let more = group.len().saturating_sub(MOST_LISTED) as u64;
        lines.extend((more > 0).then(|| format!("… and {} {rest}; `--json` lists them", count(more, "more node"))));
    }
    lines
}
