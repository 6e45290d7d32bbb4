//! `plane replay`.

use std::path::PathBuf;

use plane_engine::{Difference, Replayed};
use plane_graph::{Failure, event::Pin};
use plane_server::{api::Replay, views::Subject};
use serde_json::json;

use super::upgrade::Among;
use crate::{
    context::{Context, Error, Result, explain, labelled, print_json, say},
    target::builds,
    views::{
        phrases::{count, title},
        subject::subject,
    },
};

/// Run a run's code again from its record alone, and say whether every call and result is the same
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, `last`, or a file that `plane export` wrote. With `--with`, several or none
    #[arg(value_name = "RUN|FILE", required_unless_present = "with", conflicts_with = "Among")]
    runs: Vec<PathBuf>,
    /// In a file: one of the child runs
    #[arg(long, value_name = "RUN", requires = "runs")]
    child: Option<String>,
    /// Try this build on the records, by default of all the runs of its plugin
    #[arg(long, value_name = "BUILD")]
    with: Vec<PathBuf>,
    #[command(flatten)]
    among: Among,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let named = self.runs.iter().map(|run| Ok((run.display().to_string(), subject(run, self.child.clone())?)));
        let (mut runs, with): (Vec<_>, _) = (named.collect::<Result<_>>()?, builds(context, &self.with).await?);
        match &runs[..] {
            [(_, run)] if with.is_empty() => {
                return report(context, context.call(&Replay { run: run.clone(), with }).await?);
            }
            [] => {
                let found = self.among.find(context, &with, &[]).await?;
                runs.extend(found.iter().map(|run| (run.id.to_string(), Subject::Stored(run.id.to_string()))));
            }
            _ => {}
        }
        survey(context, runs, with).await
    }
}

/// Replays each run, and fails unless all are the same.
async fn survey(context: &Context, runs: Vec<(String, Subject)>, with: Vec<Pin>) -> Result {
    let (mut rows, mut differing, mut unknown) = (Vec::new(), 0, 0);
    for (name, run) in runs {
        let (differences, error) = match context.client.call(&Replay { run, with: with.clone() }).await {
            Ok(replayed) => (replayed.differences, None),
            Err(error) => (Vec::new(), Some(Failure::from(error))),
        };
        let same = differences.is_empty() && error.is_none();
        let differs = differences.iter().any(|difference| !difference.lacking);
        (differing, unknown) = (differing + u64::from(differs), unknown + u64::from(!same && !differs));
        if !context.json {
            error.iter().for_each(|error| say(&explain("error", &error.clone().context(&name))));
            differences.iter().take(1).for_each(|first| say(&describe(first, &format!("{name}, "))));
        }
        rows.push(json!({ "run": name, "same": same, "differences": differences, "error": error }));
    }
    let same = differing + unknown == 0;
    let unchecked = if unknown > 0 { format!(", and {unknown} could not be checked") } else { String::new() };
    let line = format!("replayed {}: {differing} would behave differently{unchecked}", count(rows.len() as u64, "run"));
    context.print(&json!({ "same": same, "runs": rows }), || [line])?;
    if same { Ok(()) } else { Err(Error::Exit(Error::FAILED)) }
}

fn describe(difference: &Difference, within: &str) -> String {
    let child_run = difference.child_run.map(|run| format!("child run {run}, ")).unwrap_or_default();
    let place = format!("{within}{child_run}{}", title(difference.node, &difference.name, None));
    explain(if difference.lacking { "lacks" } else { "differs" }, &Failure::error(&difference.what).context(place))
}

fn report(context: &Context, Replayed { nodes, calls, differences, outcome }: Replayed) -> Result {
    let same = differences.is_empty();
    let result = outcome.result.as_ref().and_then(|result| result.as_ref().ok());
    let error = outcome.result.as_ref().and_then(|result| result.as_ref().err());
    let size = format!("{} and {}", count(nodes, "node"), count(calls, "call"));
    if context.json {
        let status = outcome.status;
        print_json(&json!({
            "same": same, "nodes": nodes, "calls": calls, "differences": differences,
            "status": status, "result": result, "error": error,
        }))?;
    } else if same {
        say(&format!("replayed {size}: every call and result was the same"));
        error.inspect(|failure| say(&labelled("it failed, as before", &failure.message)));
        result.map(print_json).transpose()?;
    } else {
        differences.iter().for_each(|difference| say(&describe(difference, "")));
        let verdict = match differences.iter().all(|difference| difference.lacking) {
            true => "the record lacks what some nodes need; all else was the same",
            false => "the code did not do what the record says",
        };
        say(&format!("replayed {size}: {verdict}"));
    }
    if same { Ok(()) } else { Err(Error::Exit(Error::FAILED)) }
}
