//! `plane pending`.
//!
//! Invariant: whatever a guest wrote stands behind a margin, so that it cannot pass for another item
//! or for advice, and wherever a request is cut short, it says so.

use plane_graph::{event::PendingKind, text::shorten};
use plane_server::views::{ListPending, PendingItem};

use super::phrases::{moment, title};
use crate::context::{Context, Result, say};

const MOST_LINES: usize = 12;
const LONGEST_LINE: usize = 400;
const USUAL_LIMIT: usize = 20;

/// List what waits for a person: approvals, questions, effects in doubt, missing secrets and forks' proposals
#[derive(clap::Args)]
pub struct Args {
    /// Only the items of this run
    run: Option<String>,
    /// Print every item, and every byte of its request
    #[arg(long)]
    full: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let items = context.call(&ListPending { run: self.run }).await?;
        let most = if self.full || context.json { usize::MAX } else { USUAL_LIMIT };
        context.print(&items, || {
            let blocks = items.iter().take(most).map(|item| describe(item, self.full));
            blocks.collect::<Vec<_>>().join(&String::new())
        })?;
        if items.len() > most {
            say(&format!("\n{} more are pending; `--full` lists them all", items.len() - most));
        } else if items.is_empty() && !context.json {
            say("nothing is pending");
        }
        Ok(())
    }
}

/// The lines are not yet safe to print.
pub fn describe(item: &PendingItem, full: bool) -> Vec<String> {
    let PendingItem { id, run, .. } = item;
    let (kind, advice) = match item.kind {
        PendingKind::Approval => ("approval", format!("plane approve {id}, or plane reject {id}")),
        PendingKind::Question => ("question", format!("plane answer {id} VALUE, or plane reject {id}")),
        PendingKind::InDoubt => ("in doubt", format!("plane resolve {id} --happened, --again or --fail")),
        PendingKind::Proposal => {
            ("proposal", format!("plane answer {id} REPLY to stand in for it, or plane approve {id} to really send it"))
        }
        PendingKind::Secret => ("secret", format!("plane resume {run}")),
    };
    let until = item.deadline.map(|deadline| format!(", until {}", moment(deadline))).unwrap_or_default();
    let node = title(item.node, &item.name, item.label.as_deref());
    let mut lines =
        vec![format!("{id}  {kind}  since {}{until}  {} {node}", moment(item.asked), shorten(&item.plugin, 60))];
    let request = item.request_lines();
    let is_cut = !full && (request.len() > MOST_LINES || request.iter().any(|it| it.chars().count() > LONGEST_LINE));
    let (most, longest) = if full { (usize::MAX, usize::MAX) } else { (MOST_LINES, LONGEST_LINE) };
    lines.extend(request.iter().take(most).map(|line| format!("  | {}", shorten(line, longest))));
    lines.extend(is_cut.then(|| format!("  this is only a part; `plane pending {run} --full` prints all of it")));
    lines.extend(item.why.as_ref().map(|why| format!("  why: {}", shorten(why, longest))));
    lines.push(format!("  {advice}"));
    lines
}
