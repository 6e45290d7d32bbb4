//! `plane diff`.

use std::{path::PathBuf, time::Duration};

use plane_server::views::{Comparison, Diff, Mismatch, Totals};

use super::{
    phrases::{count, span, table},
    subject::subject,
};
use crate::context::{Context, Error, Result};

const USUAL_LIMIT: usize = 10;

/// Compare two runs: the first difference, then nodes, effects, results, time and cost
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, `last`, or a file that `plane export` wrote
    #[arg(value_name = "A")]
    first: PathBuf,
    /// Another
    #[arg(value_name = "B")]
    second: PathBuf,
    /// List every node that differs
    #[arg(short, long)]
    all: bool,
    /// Exit with status 1 if they differ
    #[arg(long)]
    exit_code: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let runs = [subject(&self.first, None)?, subject(&self.second, None)?];
        let most = if self.all || context.json { usize::MAX } else { USUAL_LIMIT };
        let compared = context.call(&Diff { runs, most }).await?;
        context.print(&compared, || lines(&compared))?;
        if self.exit_code && !compared.same { Err(Error::Exit(Error::FAILED)) } else { Ok(()) }
    }
}

fn lines(Comparison { runs, alike, differing, differences, .. }: &Comparison) -> Vec<String> {
    let mut lines = match differences.first() {
        None => vec!["no difference in inputs, calls, replies or results".into()],
        Some(first) => {
            let [a, b] = &first.sides;
            vec![format!("first difference: {}", headline(first)), format!("  A  {a}"), format!("  B  {b}")]
        }
    };
    lines.push(String::new());
    let row = |name: &str, cell: fn(&Totals) -> String| [name.into(), cell(&runs[0]), cell(&runs[1])];
    let rows = [
        ["", "A", "B"].map(String::from),
        row("run", |run| run.id.to_string()),
        row("status", |run| run.status.name().into()),
        row("build", |run| run.build.clone()),
        row("nodes", |run| format!("{} ({} failed)", run.nodes, run.failed_nodes)),
        row("effects", |run| run.effects.to_string()),
        row("writes", |run| run.writes.to_string()),
        row("recalled", |run| run.recalled.to_string()),
        row("took", |run| span(Duration::from_micros(run.took_micros))),
        row("recorded", |run| count(run.record_bytes, "byte")),
        row("written", |run| count(run.disk_bytes, "byte")),
    ];
    let usage = [
        row("models", |run| Vec::from_iter(run.models.iter().cloned()).join(", ")),
        row("model calls", |run| run.usage.unwrap_or_default().calls.to_string()),
        row("tokens", |run| run.usage.map_or("0".into(), |usage| usage.tokens_text())),
        row("cost", |run| run.usage.map_or("0".into(), |usage| usage.cost_text())),
    ];
    let has_usage = runs.iter().any(|run| run.usage.is_some());
    lines.extend(table(rows.into_iter().chain(usage.into_iter().filter(|_| has_usage))));
    lines.push(String::new());
    let outcomes = ["A", "B"].iter().zip(runs);
    lines.extend(outcomes.filter_map(|(side, run)| Some(format!("result of {side}  {}", run.outcome.as_ref()?))));
    if *differing > 0 {
        lines.extend([String::new(), format!("{} alike, {differing} not:", count(*alike, "step"))]);
        lines.extend(differences.iter().map(|found| format!("  {}", headline(found))));
        let more = differing - differences.len() as u64;
        lines.extend((more > 0).then(|| format!("  … {more} more; `--all` lists them")));
    }
    lines
}

fn headline(found: &Mismatch) -> String {
    let name = plane_graph::text::shorten(&found.name, 60);
    let what = match (&found.call, found.what.as_str()) {
        (Some(call), _) => format!("the reply to {call}"),
        (None, "call") => "a call".into(),
        (None, what) => format!("its {what}"),
    };
    match found.nodes {
        [Some(a), Some(b)] if a == b => format!("#{a} {name}: {what}"),
        [Some(a), Some(b)] => format!("#{a} and #{b} {name}: {what}"),
        [Some(only), None] => format!("#{only} {name}: only in A"),
        [None, only] => format!("#{} {name}: only in B", only.unwrap_or(plane_graph::NodeId::ROOT)),
    }
}
