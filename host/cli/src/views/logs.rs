//! `plane logs`.

use plane_server::views::{Logs, Source};

use super::{
    phrases::{clock, title},
    stream::print_items,
    subject::RunArg,
};
use crate::context::{Context, Result};

/// Print what a run's nodes logged and printed
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Only the lines of this node: its number, type or label
    #[arg(long)]
    node: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        print_items(context, &Logs { run: self.run.subject()?, node: self.node }, |line| {
            let source = match line.source {
                Source::Debug => "debug",
                Source::Info => "info",
                Source::Warn => "warn",
                Source::Error => "error",
                Source::Stdout => "stdout",
                Source::Stderr => "stderr",
                Source::Ui => "ui",
            };
            let start = format!("{}  {source:<6}  {}:", clock(line.time), title(line.node, &line.name, None));
            // Later lines stand behind a margin, so that none passes for another node's.
            let starts = std::iter::once(start.as_str()).chain(std::iter::repeat("  |"));
            starts.zip(line.text.split('\n')).map(|(start, text)| format!("{start} {text}")).collect::<Vec<_>>()
        })
        .await
    }
}
