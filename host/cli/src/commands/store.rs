//! `plane store`.

use std::path::PathBuf;

use plane_engine::Choice;
use plane_graph::Failure;
use plane_server::{
    Client, Home, Launch,
    upkeep::{BackUp, Erase, Erased, ErasedRun, Release, restore},
    views::LatestHead,
};
use serde_json::json;

use crate::{
    context::{Context, Error, Result, explain, program, say},
    packs::app,
    views::{
        phrases::count,
        subject::{absolute, subject},
    },
};

/// Look after the store: its head, erasing values, backups, and moving to PostgreSQL
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the head of the seals and the home's public key, to keep elsewhere for `plane verify`
    Head,
    Erase(EraseArgs),
    /// Copy the home, with its keys, to a new directory while runs go on
    Backup {
        directory: PathBuf,
    },
    /// Fill a new home from a backup. Each write of a restored run waits for a person
    Restore {
        directory: PathBuf,
    },
    /// Let a restored run write freely again, once its record lacks nothing that it did
    Release {
        run: String,
    },
    /// Take the home's runs, waiting ones included, from its SQLite file to PostgreSQL
    Move {
        /// By default, PLANE_STORE
        url: Option<String>,
    },
}

/// Remove values for good from runs that have ended, or from an export
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("choice").required(true).multiple(true))]
struct EraseArgs {
    /// A run with its child runs, or a file that `plane export` wrote. By default, every run
    #[arg(value_name = "RUN|FILE")]
    run: Option<PathBuf>,
    /// Each value that holds this text
    #[arg(long, group = "choice", value_name = "TEXT")]
    containing: Vec<String>,
    /// The value of this event
    #[arg(long, group = "choice", requires = "run", value_name = "SEQ", value_delimiter = ',')]
    event: Vec<u64>,
    /// Every value of this node: its number, type or label
    #[arg(long, group = "choice", requires = "run")]
    node: Vec<String>,
    /// Every value
    #[arg(long, group = "choice", requires = "run")]
    all: bool,
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
    /// Only say what would be erased
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        match self.action {
            Action::Head => {
                let latest = context.call(&LatestHead).await?;
                context.print(&latest, || [format!("head  {}", latest.head), format!("key   {}", latest.key)])
            }
            Action::Erase(args) => args.run(context).await,
            Action::Backup { directory } => {
                let directory = absolute(&directory)?;
                crate::output::check_place(context, &directory)?;
                let head = context.call(&BackUp { directory: directory.clone() }).await?;
                let directory = directory.display().to_string();
                context.print(&json!({ "directory": directory, "head": head }), || {
                    [format!("backed up to {directory}; it holds the home's keys"), format!("head  {head}")]
                })
            }
            Action::Restore { directory } => {
                let live = restore(context.client.home(), &directory, context.client.user()).await?;
                let home = context.client.home().path();
                let applications = Home::applications_in(home)?;
                applications.iter().try_for_each(|name| app::make_home(home, name))?;
                context.print(&json!({ "unfinished": live }), || {
                    let theirs = String::from_iter(applications.iter().map(|name| format!(" or `{name} pending`")));
                    let advice = format!(
                        "they carry on when the runtime starts, and each of their writes waits in `plane pending`{theirs}"
                    );
                    let first = format!("restored, with {}", count(live.len() as u64, "unfinished run"));
                    [first].into_iter().chain((!live.is_empty()).then_some(advice))
                })
            }
            Action::Move { url } => super::fleet::move_runs(context, url).await,
            Action::Release { run } => {
                let released = context.call(&Release { run }).await?;
                context.print(&json!({ "released": released }), || match released.len() {
                    0 => ["the run was not held back".into()],
                    runs => [format!("released {}", count(runs as u64, "run"))],
                })
            }
        }
    }
}

impl EraseArgs {
    async fn run(self, context: &Context) -> Result {
        let Self { run, containing, event, node, all, reason, dry_run } = self;
        if containing.iter().any(|text| text.trim().is_empty()) {
            return Err(Error::Usage(
                Failure::invalid("`--containing` is empty").hint("`--all` erases every value of a run"),
            ));
        }
        let subject = run.as_deref().map(|run| subject(run, None)).transpose()?;
        let choice = Choice { events: event, nodes: Vec::new(), containing, all };
        let request = Erase { subject, choice, nodes: node, reason, dry_run };
        let (mut erased, mut is_unsearched) = (context.call(&request).await?, false);
        let home = context.client.home();
        for name in if run.is_none() { Home::applications_in(home.path())? } else { Vec::new() } {
            match erase_in(home, &name, &request).await {
                Ok(Erased { runs, schedules, hooks }) => {
                    erased
                        .runs
                        .extend(runs.into_iter().map(|run| ErasedRun { application: Some(name.clone()), ..run }));
                    erased.schedules.extend(schedules.iter().map(|schedule| format!("{schedule} of `{name}`")));
                    erased.hooks.extend(hooks.iter().map(|hook| format!("{hook} of `{name}`")));
                }
                Err(failure) => {
                    say(&explain("error", &failure.context(format_args!("the runs of `{name}` were NOT erased"))));
                    is_unsearched = true;
                }
            }
        }
        context.print(&erased, || {
            let lines = erased.runs.iter().flat_map(|run| describe(run, dry_run));
            let mut lines = Vec::from_iter(lines);
            for (kind, names) in [("schedule", &erased.schedules), ("hook", &erased.hooks)] {
                let advice = format!("NOT erased; remove it with `{kind} rm`, and erase again");
                lines.extend(names.iter().map(|name| format!("{kind} {name}: {advice}")));
            }
            lines.extend((lines.is_empty() && !is_unsearched).then(|| "there is nothing to erase".into()));
            lines
        })?;
        let is_left = is_unsearched || erased.runs.iter().any(|run| run.failure.is_some() || run.left_in_structure);
        if is_left || !erased.schedules.is_empty() || !erased.hooks.is_empty() {
            Err(Error::Exit(Error::FAILED))
        } else {
            Ok(())
        }
    }
}

/// Through the application's own runtime, which alone writes to its store.
async fn erase_in(home: &Home, name: &str, request: &Erase) -> Result<Erased, Failure> {
    let home = home.application(name)?;
    if !home.store().exists() {
        return Ok(Erased::default());
    }
    Ok(Client::new(home, program()?, Launch::Background).call(request).await?)
}

fn describe(
    ErasedRun { run, application, events, files, failure, left_in_structure }: &ErasedRun,
    dry_run: bool,
) -> Vec<String> {
    let run = application.as_ref().map_or(run.to_string(), |name| format!("{run} of `{name}`"));
    let values = count(events.len() as u64, "value");
    let mut lines = vec![match failure {
        Some(failure) => format!("run {run}: NOT erased: {failure}"),
        None if dry_run => format!("run {run}: would erase {values}"),
        None => format!("run {run}: erased {values}"),
    }];
    lines.extend(files.iter().map(|file| format!("  and {}", file.display())));
    lines.extend(failure.iter().flat_map(|failure| &failure.hint).map(|hint| format!("  {hint}")));
    lines.extend(
        left_in_structure.then(|| "  the text stays in a label, key or name; only purging the run removes it".into()),
    );
    lines
}
