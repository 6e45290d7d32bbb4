//! Finds where the names in a node's input came from: an address in a page that a model was shown, say.
//!
//! Invariant: a node is a name's source only if it gave the name without having been given it. The
//! work is bounded however large the run.

use plane_engine::Outline;
use plane_graph::{Failure, Json, NodeId, Seq, fold::NodeStatus, step::StepBody, text::shorten};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    brief::{LARGEST_GLIMPSED, label},
    plot,
};

const MOST_SEARCHED: usize = 200;
const MOST_NAMES: usize = 16;
const MOST_MENTIONS: usize = 2;
const NAME_BYTES: std::ops::RangeInclusive<usize> = 6..=200;
/// Characters on each side of the name.
const QUOTED: usize = 120;

/// The first place, behind `node`, that held a name in its input.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Mention {
    pub node: NodeId,
    pub text: String,
    pub source: NodeId,
    pub source_name: String,
    pub source_label: Option<String>,
    /// From the source's result.
    pub quote: String,
}

/// It leaves out what the run was started with, and the node's own causes, which a story tells anyway.
pub(super) async fn behind(outline: &Outline, node: NodeId) -> Result<Vec<Mention>, Failure> {
    let (shape, own, started_with) = (&outline.shape, input(outline, node).await?, input(outline, NodeId::ROOT).await?);
    let mut names = Vec::from_iter(names(&own).filter(|name| !started_with.contains(name)).take(MOST_NAMES));
    let mut mentions = Vec::new();
    for source in plot::before(shape, node, MOST_SEARCHED) {
        if names.is_empty() || mentions.len() == MOST_MENTIONS {
            break;
        }
        if shape.status(source) != NodeStatus::Done {
            continue;
        }
        let detail = outline.detail(source).await?;
        let Some(outcome) = detail.outcome else { continue };
        let gave = texts(outline, outcome, |result: Json| result).await?;
        let found = Vec::from_iter(names.extract_if(.., |name| gave.contains(*name)));
        if found.is_empty() || shape.causes(node).contains(&source) {
            continue;
        }
        let given = input(outline, source).await?;
        if let Some(name) = found.into_iter().filter(|name| !given.contains(name)).max_by_key(|name| name.len()) {
            let (source_name, source_label) = (shape.name(source).into(), label(&outline.log, &detail).await?);
            let quote = quote(&gave, name);
            mentions.push(Mention { node, text: name.into(), source, source_name, source_label, quote });
        }
    }
    Ok(mentions)
}

async fn input(outline: &Outline, node: NodeId) -> Result<String, Failure> {
    texts(outline, outline.detail(node).await?.step, |step: StepBody| step.input).await
}

/// The strings in the JSON of an event's value, a line each. None if it is large or erased.
async fn texts<T: DeserializeOwned>(outline: &Outline, seq: Seq, json: fn(T) -> Json) -> Result<String, Failure> {
    let event = outline.log.event(seq).await?;
    let kept = if event.value.size() > LARGEST_GLIMPSED { None } else { outline.log.kept_of(&event).await? };
    let (mut pending, mut lines) = (Vec::from_iter(kept.and_then(|value| json(value).parse().ok())), Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => lines.push(text),
            Value::Array(items) => pending.extend(items.into_iter().rev()),
            Value::Object(fields) => pending.extend(fields.into_values().rev()),
            _ => {}
        }
    }
    Ok(lines.join("\n"))
}

/// Addresses, paths and identifiers. A plain word may stand in any text by chance.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || "?#&\"'`<>(),;".contains(it));
    let is_marked = |word: &&str| word.contains(|it: char| it.is_ascii_digit() || "/@.".contains(it));
    words
        .map(|word| word.trim_end_matches(['.', ':', '!']))
        .filter(|word| NAME_BYTES.contains(&word.len()))
        .filter(is_marked)
}

fn quote(text: &str, name: &str) -> String {
    let (before, after) = text.split_once(name).unwrap_or_default();
    let start = before.char_indices().rev().nth(QUOTED).map_or(0, |(at, _)| at);
    let whole = format!("{}{}{name}{}", if start > 0 { "…" } else { "" }, &before[start..], shorten(after, QUOTED));
    Vec::from_iter(whole.split_whitespace()).join(" ")
}
