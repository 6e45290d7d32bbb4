//! `plane events`.

use plane_graph::text::shorten;
use plane_server::views::{EventRow, Events};

use super::{phrases::clock, stream::print_items, subject::RunArg};
use crate::context::{Context, Result};

/// Print a run's log, event by event
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Only the events of this node: its number, type or label
    #[arg(long)]
    node: Option<String>,
    /// Start at this event
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    from: u64,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let request = Events { run: self.run.subject()?, node: self.node, from: self.from, complete: context.json };
        print_items(context, &request, |EventRow { seq, node, kind, time, actor, summary, .. }| {
            let node = node.map(|node| format!("#{node}")).unwrap_or_default();
            let person = actor.strip_prefix("person:").map(|name| format!("({name}) ")).unwrap_or_default();
            let line = format!("{seq:>6}  {}  {node:<6} {kind:<10}  {person}{}", clock(*time), shorten(summary, 160));
            [line.trim_end().to_owned()]
        })
        .await
    }
}
