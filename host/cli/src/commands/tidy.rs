//! `plane clear` and `plane purge`.

use std::io::{self, IsTerminal, Write};

use plane_graph::{Failure, limits::parse_duration};
use plane_server::api::{self, Select, Selection};
use serde_json::json;

use crate::{
    context::{Context, Error, Result, labelled, say},
    views::phrases::count,
};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Runs {
    /// Ids, starts of ids, or `last`. Without any, every run that has ended
    #[arg(value_name = "RUN")]
    named: Vec<String>,
    /// Only runs that ended at least this long ago
    #[arg(long, value_name = "DURATION", conflicts_with = "named")]
    older_than: Option<String>,
}

/// Hide runs that have ended from `plane ls`
#[derive(clap::Args)]
pub struct Clear {
    #[command(flatten)]
    runs: Runs,
}

/// Delete runs that have ended, for good, and give their space back
#[derive(clap::Args)]
pub struct Purge {
    #[command(flatten)]
    runs: Runs,
    /// Do not ask first. Without a terminal, deleting every run takes this
    #[arg(short, long)]
    yes: bool,
}

impl Clear {
    pub async fn run(self, context: &Context) -> Result {
        let selection = self.runs.select(context, false).await?;
        context.call(&api::Clear(selection.runs.clone())).await?;
        report(context, &selection, "cleared")
    }
}

impl Purge {
    pub async fn run(self, context: &Context) -> Result {
        let selection = self.runs.select(context, true).await?;
        if !selection.runs.is_empty() {
            let (runs, is_agreed) =
                (count(selection.runs.len() as u64, "run"), self.yes || !self.runs.named.is_empty());
            if !is_agreed && io::stdin().is_terminal() {
                confirm(&format!("delete {runs} for good?"))?;
            } else if !is_agreed && self.runs.older_than.is_none() {
                // A script's `plane purge $RUN` comes here if the variable is empty.
                let failure = Failure::invalid(format!("no run is named, so this would delete {runs} for good"));
                return Err(Error::Usage(failure.hint("name the runs, give `--older-than`, or agree with `--yes`")));
            }
            context.call(&api::Purge(selection.runs.clone())).await?;
        }
        report(context, &selection, "purged")
    }
}

impl Runs {
    async fn select(&self, context: &Context, include_cleared: bool) -> Result<Selection> {
        let older_than = self.older_than.as_deref().map(parse_duration).transpose();
        let older_than = older_than.map_err(|failure| Error::Usage(failure.context("`--older-than`")))?;
        context.call(&Select { named: self.named.clone(), older_than, include_cleared }).await
    }
}

fn confirm(question: &str) -> Result {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let answer = io::stdin().lines().next().and_then(io::Result::ok).unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::error("nothing was deleted").into()),
    }
}

fn report(context: &Context, Selection { runs, in_doubt }: &Selection, verb: &str) -> Result {
    if !in_doubt.is_empty() {
        let kept = count(in_doubt.len() as u64, "run");
        say(&labelled("note", &format!("kept {kept} with an effect in doubt; see `plane pending`")));
    }
    context
        .print(&json!({ verb: runs, "in_doubt": in_doubt }), || [format!("{verb} {}", count(runs.len() as u64, "run"))])
}
