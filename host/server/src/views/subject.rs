//! Finds the run that a person names.

use std::{path::PathBuf, sync::Arc};

use plane_engine::{Engine, History, Log, Outline};
use plane_graph::{Failure, NodeId, RunId, text::shorten};
use plane_store::RunQuery;
use serde::{Deserialize, Serialize};

use super::brief::find_node;
use crate::export::ExportFile;

/// The run that a view is of.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    /// As for [`find_run`].
    Stored(String),
    /// An absolute path on the runtime's machine, and the start of a run's id if it is not the first.
    Exported { file: PathBuf, run: Option<String> },
}

impl Subject {
    pub async fn log(&self, engine: &Engine) -> Result<Arc<Log>, Failure> {
        match self {
            Self::Stored(name) => Ok(Log::new(engine.store().clone(), find_run(engine, name).await?).into()),
            Self::Exported { file, run } => {
                crate::access::check_server_path()?;
                let (export, start) =
                    (ExportFile::open(file).await?, run.as_deref().unwrap_or("").trim().to_lowercase());
                let run =
                    export.runs.iter().copied().find(|run| run.to_string().starts_with(&start)).ok_or_else(|| {
                        Failure::invalid(format!("{} holds no run `{}`", file.display(), shorten(&start, 40)))
                            .hint("`plane show FILE` names the child runs")
                    })?;
                Ok(Log::new(export, run).into())
            }
        }
    }
}

/// `few_details` is as for [`Engine::outline`].
pub(super) async fn outline(engine: &Engine, log: Arc<Log>, few_details: bool) -> Result<Outline, Failure> {
    match log.records().are_foreign() {
        true => Ok(History::read(log).await?.into()),
        false => engine.outline(log.run(), few_details).await,
    }
}

pub(crate) async fn find_node_in(engine: &Engine, log: Arc<Log>, name: &str) -> Result<NodeId, Failure> {
    find_node(&outline(engine, log, false).await?, name).await
}

/// The run that `name` means: an id, the start of only one, or `last`.
pub async fn find_run(engine: &Engine, name: &str) -> Result<RunId, Failure> {
    const MOST_SUGGESTED: u64 = 5;
    let name = name.trim();
    let query = match name.eq_ignore_ascii_case("last") {
        true => RunQuery { only_top_level: true, limit: Some(1), ..RunQuery::default() },
        false => RunQuery { prefix: Some(name.into()), limit: Some(MOST_SUGGESTED), ..RunQuery::default() },
    };
    let found = engine.store().runs(&RunQuery { include_cleared: true, ..query.clone() }).await?;
    match &found[..] {
        [] if query.prefix.is_none() => {
            Err(Failure::missing("there are no runs yet").hint("start one with `plane run`"))
        }
        [only] if !name.is_empty() => Ok(only.id),
        [_, _, ..] if !name.is_empty() => {
            let ids: Vec<_> = found.iter().map(|row| row.id.to_string()).collect();
            let failure = Failure::invalid(format!("more than one run starts with `{name}`"));
            Err(failure.hint(format!("give more of its id, such as {}", ids.join(" or "))))
        }
        _ => {
            Err(Failure::missing(format!("there is no run `{}`", shorten(name, 40))).hint("`plane ls` lists the runs"))
        }
    }
}
