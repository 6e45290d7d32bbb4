//! `plane follow`.

use plane_server::api::FindRun;

use crate::{
    attach,
    context::{Context, Result},
};

/// Attach to a run: show what it does, ask its questions, and print its result
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, or `last`
    run: String,
    /// Leave, with exit status 3, when the run waits for a person
    #[arg(long)]
    no_wait: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        attach::follow(context, context.call(&FindRun(self.run)).await?, 0, self.no_wait).await
    }
}
