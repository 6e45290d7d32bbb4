//! `plane cancel`.

use plane_engine::{Cancelled, Until};
use plane_graph::{Failure, fold::RunStatus};
use plane_server::{
    api::{Await, Cancel, FindRun},
    views::ListPending,
};
use serde_json::json;

use crate::{
    attach::print_pending,
    context::{Context, Result},
};

/// Cancel a run, with its nodes and child runs, and wait until it has stopped
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, or `last`
    run: String,
    /// Leave its nodes no time to clean up
    #[arg(long)]
    force: bool,
    /// Do not wait
    #[arg(short, long)]
    detach: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let run = context.call(&FindRun(self.run)).await?;
        let status = match context.call(&Cancel { run, force: self.force }).await? {
            Cancelled::Stopping if self.detach => "cancelling",
            Cancelled::Stopping => context.call(&Await { run, until: Until::Ended }).await?.status.name(),
            Cancelled::AlreadyEnded(status @ RunStatus::Cancelled) => status.name(),
            Cancelled::AlreadyEnded(status) => {
                let failure =
                    Failure::error(format!("run {run} was not cancelled: it had ended, as {}", status.name()));
                return Err(failure.hint(format!("`plane show {run}` gives its outcome")).into());
            }
        };
        if !self.detach {
            context.call(&ListPending { run: Some(run.to_string()) }).await?.iter().for_each(print_pending);
        }
        context.print(&json!({ "id": run, "status": status }), || [format!("{run} {status}")])
    }
}
