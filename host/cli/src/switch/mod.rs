//! `plane switch`.

mod text;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use plane_graph::Failure;
use plane_pack::io_failure;
use plane_server::switch::{
    self, CaseOptions, EditOptions, ImportOptions, News, ReplayOptions, Replayed, RunOptions, with_state,
};
use plane_switch::{SKILL, State, map, profile, report, status};
use serde_json::json;

use crate::context::{Context, Error, Result, labelled, say};

/// Find out what a move to another model provider would break
#[derive(clap::Args)]
pub struct Args {
    /// Where the stages keep their files
    #[arg(long, global = true, value_name = "DIR", default_value = State::DEFAULT_DIRECTORY)]
    state_dir: PathBuf,
    #[command(subcommand)]
    stage: Stage,
}

#[derive(clap::Subcommand)]
enum Stage {
    /// Do every stage in turn, keeping edits
    Run(RunOptions),
    /// Read traces, and redact them. Windsurf has no public format
    Import(ImportOptions),
    /// List the prompts, tools, models and usage
    Profile,
    /// Propose the workflows in use, in workflows.json
    Map(EditOptions),
    /// Pick cases with fixtures and checks, in cases.json
    Cases(CaseOptions),
    /// Play the cases on a target, or resume doing so
    Replay(ReplayOptions),
    /// Write report.json and report.html
    Report,
    /// Say which stages are done
    Status,
    /// List the targets
    Providers,
    /// Give coding agents the skill that guides a migration
    InstallSkill {
        /// The directory of skills [default: ~/.agents/skills]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
        /// Replace a copy that differs
        #[arg(long)]
        force: bool,
    },
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let (client, directory, tenths) = (&context.client, &*self.state_dir, AtomicU64::new(0));
        let tell = |news: News| match news {
            News::Starting { text, run } => {
                say(&labelled(
                    "replay",
                    &format!("{text}\nrun {run} goes on without this command; `plane cancel {run}` stops it"),
                ));
            }
            News::Progress { done, total } => {
                let tenth = done * 10 / total.max(1);
                if tenths.fetch_max(tenth, Ordering::Relaxed) < tenth {
                    say(&format!("replay: {done} of {total}"));
                }
            }
        };
        match self.stage {
            Stage::Run(options) => {
                let ran = switch::run(client, directory, options, &tell).await?;
                context.print(&ran, || text::ran(&ran, directory))?;
                check_answered(&ran.replay)
            }
            Stage::Import(options) => {
                let outcome = switch::import(client, directory, &options).await?;
                context.print(&outcome, || text::import(&outcome))
            }
            Stage::Profile => {
                let profile = with_state(directory, profile::profile).await?;
                context.print(&profile, || text::profile(&profile, directory))
            }
            Stage::Map(edits) => {
                let map = with_state(directory, move |state| map::map(state, edits.into())).await?;
                context.print(&map, || text::map(&map, directory))
            }
            Stage::Cases(options) => {
                let picked = with_state(directory, move |state| options.pick(state)).await?;
                context.print(&picked, || text::cases(&picked, directory))
            }
            Stage::Replay(options) => {
                let replayed = switch::replay(client, directory, &options, &tell).await?;
                context.print(&replayed, || text::replay(&replayed))?;
                check_answered(&replayed)
            }
            Stage::Report => {
                let report = with_state(directory, report::report).await?;
                context.print(&report, || text::report(&report, directory))
            }
            Stage::Status => {
                let status = status::status(directory)?;
                context.print(&status, || text::status(&status))
            }
            Stage::Providers => {
                let targets = switch::targets();
                context.print(&targets, || text::targets(&targets))
            }
            Stage::InstallSkill { to, force } => {
                let usual = || std::env::home_dir().map(|home| home.join(".agents/skills"));
                let skills = to
                    .or_else(usual)
                    .ok_or_else(|| Failure::invalid("there is no home directory").hint("pass `--to DIR`"))?;
                let path = install_skill(&skills.join("plane-switch"), force)?;
                context.print(&json!({ "path": path }), || [format!("installed {}", path.display())])
            }
        }
    }
}

/// Cases that fail are a finding. Requests that fail leave the work undone.
fn check_answered(replayed: &Replayed) -> Result {
    if replayed.unanswered.is_empty() { Ok(()) } else { Err(Error::Exit(Error::FAILED)) }
}

fn install_skill(directory: &Path, force: bool) -> Result<PathBuf, Failure> {
    let path = directory.join("SKILL.md");
    if !force && fs::read(&path).is_ok_and(|present| present != SKILL.as_bytes()) {
        return Err(
            Failure::invalid(format!("`{}` exists, and differs", path.display())).hint("replace it with `--force`")
        );
    }
    fs::create_dir_all(directory).and_then(|()| fs::write(&path, SKILL)).map_err(io_failure("write", &path))?;
    Ok(path)
}
