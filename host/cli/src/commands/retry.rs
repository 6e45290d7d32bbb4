//! `plane retry`.

use std::path::PathBuf;

use plane_graph::Seq;
use plane_server::api::{FindRun, Retry};
use serde_json::json;

use super::resume::resupply;
use crate::{
    attach::{self, AttachFlags},
    context::{Context, Result},
    grants::GrantFlags,
    target::builds,
    values::timeout,
};

/// Carry on with a run that failed or was cancelled. No write that succeeded is repeated
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, or `last`
    run: String,
    /// Go on with this build: a `.wasm` file or a source directory
    #[arg(long, value_name = "BUILD")]
    with: Vec<PathBuf>,
    /// Run live from this call, even if that repeats writes
    #[arg(long, value_name = "SEQ")]
    from: Option<Seq>,
    /// Fail the run this long from now
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    #[command(flatten)]
    attach: AttachFlags,
    #[command(flatten)]
    grants: GrantFlags,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let (permissions, timeout) = (self.grants.resolve()?, timeout(self.timeout.as_deref())?);
        let run = context.call(&FindRun(self.run)).await?;
        let with = builds(context, &self.with).await?;
        let (more, supplies) = resupply(context, run, permissions).await?;
        let retry = plane_engine::Retry { from: self.from, with, more, timeout };
        let from = context.call(&Retry { run, retry, supplies }).await?;
        if self.attach.detach {
            return context.print(&json!({ "id": run }), || [run.to_string()]);
        }
        attach::follow(context, run, from, self.attach.no_wait).await
    }
}
