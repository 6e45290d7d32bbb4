//! `plane graph`.
//!
//! Invariant: a guest's text appears only inside a quoted label, in a form that the format cannot
//! read as anything but text.

use plane_graph::{Failure, fold::NodeStatus, text::shorten};
use plane_server::{
    layout::{Plate, picture},
    views::{Drawing, Figure, Graph, Vertex},
};

use super::{phrases::title, subject::RunArg, text::safe};
use crate::context::{Context, Result, say};

/// In vertices and edges. Mermaid refuses more than 500 edges.
const LARGEST_READABLE: usize = 400;
/// Past this, laying out takes too long.
const LARGEST_LAID_OUT: usize = 1_000;

/// Draw a run's nodes, with an arrow from each cause to its consequence
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Mermaid)]
    format: Format,
    /// Draw every node of a large run, and not one box for each type and status
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
    Svg,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let fold_above = (!self.all).then_some(LARGEST_READABLE);
        let drawing = context.call(&Graph { run: self.run.subject()?, fold_above }).await?;
        if matches!(self.format, Format::Svg) && !context.json && drawing.size() > LARGEST_LAID_OUT {
            let failure = Failure::error(format!("plane lays out at most {LARGEST_LAID_OUT} boxes and arrows"));
            return Err(failure.hint("use `--format dot`, and give that to Graphviz").into());
        }
        if drawing.vertices.iter().any(|vertex| matches!(vertex.figure, Figure::Group { .. })) {
            say("note: nodes of one type and status are drawn as one; `--all` draws each");
        }
        context.print(&drawing, || match self.format {
            Format::Mermaid => mermaid(&drawing),
            Format::Dot => dot(&drawing),
            Format::Svg => svg(&drawing),
        })
    }
}

/// The lines of a vertex's label, each safe for a terminal.
fn caption(vertex: &Vertex) -> Vec<String> {
    let status = vertex.status.map_or("", NodeStatus::name);
    let lines = match &vertex.figure {
        Figure::Node { id, name, label, failure } => {
            let note = failure.as_ref().map_or(status.into(), |message| format!("{status}: {}", shorten(message, 60)));
            vec![title(id, name, label.as_deref()), note]
        }
        Figure::Group { name, count } => vec![format!("{count} × {}", shorten(name, 60)), status.into()],
        Figure::Junction => vec![" ".into()],
        Figure::Outcome => vec![format!("run {status}")],
    };
    lines.iter().map(|line| safe(line).into_owned()).collect()
}

/// A name, and a colour to fill with.
fn look(vertex: &Vertex) -> (&'static str, u32) {
    match vertex.status {
        Some(NodeStatus::Done | NodeStatus::Continued) => ("done", 0xd7f5dd),
        Some(NodeStatus::Failed) => ("failed", 0xffd9d6),
        Some(NodeStatus::Queued | NodeStatus::Running | NodeStatus::Waiting) => ("live", 0xfff2c6),
        Some(NodeStatus::Cancelled) | None => ("plain", 0xe6e6e6),
    }
}

fn mermaid(drawing: &Drawing) -> Vec<String> {
    let mut lines = vec!["flowchart TD".to_owned()];
    for (index, vertex) in drawing.vertices.iter().enumerate() {
        let label: Vec<String> = caption(vertex).iter().map(|line| mermaid_text(line)).collect();
        let (open, close) = if is_round(vertex) { ("([", "])") } else { ("[", "]") };
        lines.push(format!("  n{index}{open}\"{}\"{close}:::{}", label.join("<br>"), look(vertex).0));
    }
    lines.extend(drawing.edges.iter().map(|(from, to)| format!("  n{from} --> n{to}")));
    let looks: std::collections::BTreeSet<_> = drawing.vertices.iter().map(look).collect();
    lines.extend(looks.iter().map(|(name, fill)| format!("  classDef {name} fill:#{fill:06x},color:#000")));
    lines
}

/// Mermaid reads HTML, Markdown, formulas, icons and directives even between quotes, so all but the
/// plainest characters are written by their codes.
fn mermaid_text(text: &str) -> String {
    let is_word = |next: Option<char>| next.is_some_and(|it| it.is_ascii_alphanumeric());
    let code = |(at, character): (usize, char)| {
        let (before, after) = (text[..at].chars().next_back(), text[at..].chars().nth(1));
        let is_plain = match character {
            '_' => is_word(before) && is_word(after),
            ':' => after == Some(' '),
            // Mermaid itself marks codes with these while it parses.
            'ﬂ' | '°' | '¶' | 'ß' => false,
            ' ' | '.' | ',' | '-' | '/' | '\u{a0}'.. => true,
            _ => character.is_ascii_alphanumeric(),
        };
        if is_plain { character.into() } else { format!("#{};", u32::from(character)) }
    };
    text.char_indices().map(code).collect()
}

fn dot(drawing: &Drawing) -> Vec<String> {
    let quoted = |line: &String| line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    let mut lines = vec!["digraph run {".to_owned(), "  node [style=filled, fontname=\"sans-serif\"];".into()];
    for (index, vertex) in drawing.vertices.iter().enumerate() {
        let label = caption(vertex).iter().map(quoted).collect::<Vec<_>>().join(r"\n");
        let (shape, fill) = (if is_round(vertex) { "ellipse" } else { "box" }, look(vertex).1);
        lines.push(format!("  n{index} [label=\"{label}\", shape={shape}, fillcolor=\"#{fill:06x}\"];"));
    }
    lines.extend(drawing.edges.iter().map(|(from, to)| format!("  n{from} -> n{to};")));
    lines.push("}".into());
    lines
}

fn svg(drawing: &Drawing) -> Vec<String> {
    let plate = |vertex| Plate { lines: caption(vertex), fill: look(vertex).1, is_round: is_round(vertex) };
    vec![picture(&Vec::from_iter(drawing.vertices.iter().map(plate)), &drawing.edges)]
}

fn is_round(vertex: &Vertex) -> bool {
    matches!(vertex.figure, Figure::Junction | Figure::Outcome)
}
