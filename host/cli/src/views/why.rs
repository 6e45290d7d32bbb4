//! `plane why`.

use plane_graph::{NodeId, text::shorten};
use plane_server::views::{Act, Mention, Passage, Story, Why};

use super::{
    phrases::{count, glimpse, headline, moment, title},
    subject::RunArg,
};
use crate::context::{Context, Result};

/// How much of a value is printed, and how much of one that the story turns on.
const SHORT: usize = 100;
const LONG: usize = 400;

/// Tell how a run's result, a node or an effect came about
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// A node's number, type or label. By default, the node whose outcome is the run's
    node: Option<String>,
    /// In place of a node: an effect, by the number of any of its events
    #[arg(long, value_name = "SEQ", conflicts_with = "node")]
    event: Option<u64>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let story = context.call(&Why { run: self.run.subject()?, node: self.node, event: self.event }).await?;
        context.print(&story, || tell(&story))
    }
}

fn tell(story: &Story) -> Vec<String> {
    let mut lines = passage(story, &story.subject, LONG);
    if !story.passages.is_empty() {
        lines.extend([String::new(), "What led to it:".into()]);
    }
    for told in &story.passages {
        let is_pivotal = story.turning_points.iter().any(|point| point.consequences.first() == Some(&told.node.id));
        lines
            .extend(passage(story, told, if is_pivotal { LONG } else { SHORT }).iter().map(|line| format!("  {line}")));
    }
    lines.extend((story.untold > 0).then(|| format!("  … and {} further back", count(story.untold, "node"))));
    lines.push(String::new());
    for point in &story.turning_points {
        let consequences: Vec<_> = point.consequences.iter().map(|&id| name(story, id)).collect();
        let verb = if consequences.len() == 1 { "exists" } else { "exist" };
        lines.push(format!("{} {verb} because {} failed.", consequences.join(", "), name(story, point.failed)));
    }
    for Mention { node, text, source, source_name, source_label, quote } in &story.mentions {
        let source = title(source, source_name, source_label.as_deref());
        lines
            .push(format!("{} was given `{text}`, which first appears in the result of {source}:", name(story, *node)));
        lines.push(format!("  | {quote}"));
    }
    let Story { run, started_by, started, subject, .. } = story;
    lines.push(format!("Run {run} was started by {started_by} at {}.", moment(*started)));
    lines.push(format!("Build: {} {:.12}", subject.plugin, subject.digest));
    let listed = |grants: &[String]| if grants.is_empty() { "none".into() } else { shorten(&grants.join(" "), LONG) };
    lines.push(format!("Grants: {}", listed(&story.grants)));
    lines.extend(story.narrowed_to.as_ref().map(|kept| format!("Narrowed to: {}", listed(kept))));
    lines
}

fn name(story: &Story, id: NodeId) -> String {
    let told = story.passages.iter().chain([&story.subject]).find(|told| told.node.id == id);
    told.map_or_else(|| format!("#{id}"), |told| title(id, &told.node.name, told.node.label.as_deref()))
}

fn passage(story: &Story, told: &Passage, most: usize) -> Vec<String> {
    let mut heading = headline(&told.node);
    if !told.causes.is_empty() {
        let lead = if told.parent.as_slice() == told.causes { "started by" } else { "because of" };
        heading.push_str(&format!(", {lead} {}", NodeId::list(&told.causes)));
    }
    let others = told.cause_count - told.causes.len() as u64;
    heading.extend((others > 0).then(|| format!(" and {others} more")));
    heading.extend((told.digest != story.subject.digest).then(|| format!(", on {} {:.12}", told.plugin, told.digest)));
    let mut lines = vec![heading, format!("  given  {}", glimpse(&told.input, most))];
    let is_alike = |(a, b): (&Act, &Act)| a.request == b.request && a.reply == b.reply && b.decisions.is_empty();
    let earlier =
        story.passages.iter().filter(|other| other.node.id < told.node.id && told.node.id != story.subject.node.id);
    let mut alike = earlier.filter(|other| told.acts.len() > 1 && other.acts.len() == told.acts.len());
    let same = alike.find(|other| other.acts.iter().zip(&told.acts).all(is_alike));
    lines.extend(same.map(|other| format!("  did    the like of what #{} did", other.node.id)));
    for Act { call, request, reply, decisions } in told.acts.iter().filter(|_| same.is_none()) {
        let (verb, most) = if story.call == Some(*call) { ("this ", LONG) } else { ("did  ", SHORT) };
        let reply = reply.as_ref().map_or("no reply".into(), |reply| shorten(reply, most));
        lines.push(format!("  {verb}  {} → {reply} (event {call})", shorten(request, most)));
        lines.extend(decisions.iter().map(|decision| format!("         {decision}")));
    }
    lines.extend(told.node.result.as_ref().map(|result| format!("  gave   {}", glimpse(result, most))));
    lines.extend(told.node.failure.as_ref().map(|message| format!("  error  {message}")));
    lines
}
