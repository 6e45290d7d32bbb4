//! `plane show`.

use plane_graph::{Json, fold::RunStatus, text::shorten};
use plane_server::views::{Branch, Show, Shown, Twig};

use super::{
    pending,
    phrases::{count, glimpse, headline, moment, span, table},
    subject::RunArg,
};
use crate::context::{Context, Result};

const LONGEST_VALUE: usize = 1_000;
const MOST_LINES_OF_A_FAILURE: usize = 10;

/// Show a run: its outcome, its nodes, and what it waits for
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let shown = context.call(&Show { run: self.run.subject()?, complete: context.json }).await?;
        context.print(&shown, || {
            let mut lines = table(facts(&shown).into_iter().map(|(name, text)| [name.into(), text]));
            lines.push(String::new());
            lines.extend(shown.tree.iter().map(branch));
            lines.extend(concerns(&shown));
            lines
        })
    }
}

fn facts(run: &Shown) -> Vec<(&'static str, String)> {
    let took = run.ended.map(|ended| format!(" in {}", span(ended.0.since(run.started.0)))).unwrap_or_default();
    let size = format!("{}, {}", count(run.node_count, "node"), count(run.event_count, "event"));
    let mut facts = vec![
        ("run", run.id.to_string()),
        ("status", format!("{}{took}: {size}", run.status.name())),
        ("plugin", format!("{} {:.12}", run.plugin, run.digest)),
        ("started", moment(run.started)),
    ];
    facts.extend(run.parent.map(|parent| ("parent", parent.to_string())));
    facts.extend(run.fork_of.map(|original| ("fork of", original.to_string())));
    facts.extend(run.fork_files.as_ref().map(|files| ("files", files.display().to_string())));
    facts.extend(run.key.clone().map(|key| ("key", key)));
    facts.extend(run.labels.iter().map(|(name, value)| ("label", format!("{name}={value}"))));
    facts.extend(run.grants.iter().map(|grant| ("grant", grant.clone())));
    facts.extend(run.usage.map(|usage| ("models", format!("{}, {usage}", count(usage.calls, "call")))));
    facts.extend((run.erased > 0).then(|| ("erased", count(run.erased, "value"))));
    facts.extend(run.restored.then(|| ("restored", format!("writes wait until `plane store release {}`", run.id))));
    let absent = if run.erased > 0 { "(erased, or large)" } else { "(large: `--json` prints it)" };
    let value = |json: &Option<Json>| json.as_ref().map_or(absent.into(), |json| shorten(&json.0, LONGEST_VALUE));
    facts.push(("input", value(&run.input)));
    facts.extend((run.status == RunStatus::Done).then(|| ("result", value(&run.result))));
    if let Some(failure) = &run.error {
        let parts =
            [("error", Some(&*failure.message)), ("at", failure.trace.as_deref()), ("hint", failure.hint.as_deref())];
        for (name, text) in parts {
            let lines = text.unwrap_or_default().lines().take(MOST_LINES_OF_A_FAILURE);
            facts.extend(
                std::iter::once(name).chain(std::iter::repeat("  |")).zip(lines.map(|it| shorten(it, LONGEST_VALUE))),
            );
        }
    }
    facts
}

pub fn branch(Branch { depth, twig }: &Branch) -> String {
    let under = |beneath: u64| if beneath > 0 { format!(" (and {beneath} beneath)") } else { String::new() };
    let text = match twig {
        Twig::Node { node, beneath } => {
            let result = node.result.as_ref().filter(|_| *depth > 0).map(|result| glimpse(result, 50));
            let outcome = node.failure.as_ref().map(|message| shorten(message, 100)).or(result);
            format!("{}{}{}", headline(node), under(*beneath), outcome.map(|it| format!(": {it}")).unwrap_or_default())
        }
        Twig::More { count, like: Some((name, status)), beneath } => {
            format!("… {count} more {}: {}{}", shorten(name, 60), status.name(), under(*beneath))
        }
        Twig::More { count, like: None, beneath } => format!("… {count} others{}", under(*beneath)),
        Twig::Skipped { count: nodes, levels } => format!("… {} on {}", count(*nodes, "node"), count(*levels, "level")),
    };
    format!("{}{text}", "  ".repeat(*depth))
}

/// Refusals, and what waits for a person.
fn concerns(run: &Shown) -> Vec<String> {
    let mut lines = Vec::new();
    if run.refusal_count > 0 {
        lines.extend([String::new(), format!("{}:", count(run.refusal_count, "refusal"))]);
    }
    for refusal in &run.refusals {
        let node = refusal.node.map(|node| format!("#{node} ")).unwrap_or_default();
        lines.push(format!("  {node}{}", shorten(&refusal.message, 300)));
        lines.extend(refusal.hint.as_ref().map(|hint| format!("    {}", shorten(hint, 300))));
    }
    for item in &run.pending {
        lines.push(String::new());
        lines.extend(pending::describe(item, false));
    }
    if run.pending_count > run.pending.len() as u64 {
        lines.extend([String::new(), format!("`plane pending {}` lists all {}", run.id, run.pending_count)]);
    }
    lines
}
