//! A run's graph as SVG.

use std::collections::BTreeSet;

use maud::{Markup, html};
use plane_graph::{NodeId, event::Origin, fold::NodeStatus};

use crate::{
    layout::{Layout, arrowhead},
    views::{Card, Group, Sketch, Tile},
    web::parts::{self, Icon, Look, brief},
};

const WIDTH: f64 = 216.0;
const NODE_HEIGHT: f64 = 52.0;
const GROUP_HEIGHT: f64 = 76.0;
/// The cards that peep out beneath a group's.
const STACK: f64 = 8.0;
const BAR: f64 = WIDTH - 28.0;

/// Names a tile for as long as it stands for the same thing.
pub(super) fn key(tile: &Tile, position: usize) -> String {
    match tile {
        Tile::Node(card) => format!("n{}", card.id),
        Tile::Group(group) => format!("g{}", group.first),
        Tile::Junction => format!("j{position}"),
        Tile::Outcome(_) => "end".into(),
    }
}

pub(super) fn node_link(node: NodeId) -> String {
    format!("?node={node}&group=&why=")
}

pub(super) fn group_link(group: &Group) -> String {
    format!("?group={}&node=&why=&skip=", group.first)
}

impl Card {
    pub(super) fn look(&self) -> Look {
        Look::of_node(self.span.status, self.needs_person)
    }

    /// How it stands, in a few words.
    pub(super) fn remark(&self) -> String {
        let took = self.span.began.zip(self.span.ended).map(|(began, ended)| parts::between(began, ended));
        let mut remark = match (&self.failure, &self.waits_for, took) {
            (Some(failure), ..) => return failure.lines().next().unwrap_or_default().into(),
            (_, Some(what), _) => return format!("waits for {what}"),
            (.., Some(took)) if self.span.status == NodeStatus::Done => took,
            _ => self.span.status.name().into(),
        };
        remark.extend(self.usage.filter(|_| self.span.status.has_ended()).map(|usage| format!(" · {usage}")));
        remark.extend(self.run.map(|_| " · child run"));
        remark.extend(matches!(self.origin, Origin::Retry { .. }).then_some(" · a retry"));
        remark
    }
}

impl Group {
    pub(super) fn title(&self, most: usize) -> String {
        self.name.as_deref().map_or("various".into(), |name| brief(name, most))
    }

    /// That of its most interesting member.
    pub(super) fn look(&self) -> Look {
        Look::Status(self.tally.first().map_or(NodeStatus::Done, |(status, _)| *status))
    }

    pub(super) fn remark(&self) -> String {
        let counts = self.tally.iter().map(|(status, count)| format!("{} {}", parts::number(*count), status.name()));
        Vec::from_iter(counts).join(" · ")
    }

    /// Its statuses in proportion, `width` wide. Even one failure in a million can be seen.
    pub(super) fn bar(&self, width: f64) -> Markup {
        const LEAST: f64 = 5.0;
        let shared = width - LEAST * self.tally.len() as f64;
        let stretches = self.tally.iter().rev().scan(0.0, |left, (status, count)| {
            let length = (LEAST + shared * *count as f64 / self.count as f64).round();
            Some((status.name(), std::mem::replace(left, *left + length), length))
        });
        html! {
            @for (class, left, length) in stretches {
                rect.stretch.(class) x=(left) width=(length - 1.0) height="5" rx="2" {}
            }
        }
    }
}

/// `page` is where its links lead, or empty for this one. `marked` nodes are ringed.
pub(in crate::web) fn canvas(sketch: &Sketch, page: &str, marked: &BTreeSet<NodeId>) -> Markup {
    let size = |tile: &Tile| match tile {
        Tile::Node(_) => (WIDTH, NODE_HEIGHT),
        Tile::Group(_) => (WIDTH, GROUP_HEIGHT),
        Tile::Junction => (10.0, 10.0),
        Tile::Outcome(_) => (140.0, 34.0),
    };
    let Layout { boxes, routes, bounds } = Layout::of(&Vec::from_iter(sketch.tiles.iter().map(size)), &sketch.edges);
    let keys = Vec::from_iter(sketch.tiles.iter().enumerate().map(|(position, tile)| key(tile, position)));
    html! {
        .canvas data-key="graph" tabindex="0" role="group"
            aria-label="The run's graph. Arrow keys move it, and plus and minus zoom." {
            svg viewBox=(bounds.view_box()) width=(bounds.width) height=(bounds.height) {
                defs { (arrowhead("head")) }
                g {
                    @for route in &routes {
                        @let (from, to) = (&keys[route.from], &keys[route.to]);
                        @let is_broken = carries_failure(&sketch.tiles[route.from], &sketch.tiles[route.to]);
                        path.edge.broken[is_broken] data-key={ (from) "-" (to) } data-from=(from)
                            data-to=(to) d=(route.path) marker-end=[(!to.starts_with('j')).then_some("url(#head)")] {}
                    }
                }
                @for ((tile, frame), key) in sketch.tiles.iter().zip(&boxes).zip(&keys) {
                    @let place = format!("translate({} {})", frame.left, frame.top);
                    @match tile {
                        Tile::Node(card) => {
                            a.tile.(card.look().class()).marked[marked.contains(&card.id)] data-key=(key)
                                data-tile=(key) data-stop href={ (page) (node_link(card.id)) } {
                                g transform=(place) { (node(card)) }
                            }
                        }
                        Tile::Group(members) => {
                            a.tile.group.(members.look().class()) data-key=(key) data-tile=(key) data-stop
                                href={ (page) (group_link(members)) } { g transform=(place) { (group(members)) } }
                        }
                        Tile::Junction => {
                            g.junction data-key=(key) data-tile=(key) transform=(place) {
                                circle cx="5" cy="5" r="4" {}
                            }
                        }
                        Tile::Outcome(status) => {
                            g.outcome.(status.name()) data-key=(key) data-tile=(key) transform=(place) {
                                rect width=(frame.width) height=(frame.height) rx="17" {}
                                text x="70" y="21.5" text-anchor="middle" { "run " (status.name()) }
                            }
                        }
                    }
                }
            }
            @if sketch.edges_left_out > 0 {
                p.aside { (parts::counted(sketch.edges_left_out, "long arrow")) " left out" }
            }
            .zoom {
                button.button.square data-move="+" aria-label="Zoom in" { (Icon::Plus) }
                button.button.square data-move="-" aria-label="Zoom out" { (Icon::Minus) }
                button.button.square data-move="0" aria-label="Show all of it" { (Icon::Fit) }
            }
        }
    }
}

/// A parent had not failed yet when it started its children.
fn carries_failure(cause: &Tile, consequence: &Tile) -> bool {
    let parent = match consequence {
        Tile::Node(card) => card.parent,
        Tile::Group(group) => group.parent,
        Tile::Junction | Tile::Outcome(_) => None,
    };
    matches!(cause, Tile::Node(card) if card.failure.is_some() && parent != Some(card.id))
}

/// A nested `svg` clips text that is wider than its count of characters suggests.
fn node(card: &Card) -> Markup {
    const ROOM: usize = 22;
    let (number, remark) = (format!("#{}", card.id), card.remark());
    let name = brief(&card.name, ROOM.saturating_sub(number.len()));
    let left = ROOM.saturating_sub(name.chars().count() + number.len() - 1);
    html! {
        title {
            (brief(&card.name, 80)) " " (number) @if let Some(label) = &card.label { " " (brief(label, 80)) } ": "
            (brief(&remark, 300))
        }
        rect.face width=(WIDTH) height=(NODE_HEIGHT) rx="10" {}
        g transform="translate(12 17)" { (card.look().shape()) }
        svg x="39" width=(WIDTH - 53.0 - 6.5 * number.len() as f64) height="28" {
            text.name y="22" {
                (name) @if let Some(label) = card.label.as_ref().filter(|_| left > 2) {
                    tspan.label dx="6" { (brief(label, left)) }
                }
            }
        }
        text.number x=(WIDTH - 10.0) y="21.5" text-anchor="end" { (number) }
        svg x="39" width=(WIDTH - 47.0) height=(NODE_HEIGHT) { text.remark y="39" { (brief(&remark, 28)) } }
    }
}

fn group(group: &Group) -> Markup {
    let (height, count) = (GROUP_HEIGHT - STACK, format!("× {}", parts::number(group.count)));
    html! {
        title { (group.title(80)) " " (count) ": " (group.remark()) }
        rect.under x="14" y=(STACK) width=(WIDTH - 28.0) height=(height) rx="10" {}
        rect.under x="7" y=(STACK / 2.0) width=(WIDTH - 14.0) height=(height) rx="10" {}
        rect.face width=(WIDTH) height=(height) rx="10" {}
        svg x="14" width=(BAR - 7.5 * count.len() as f64) height="30" {
            text.name y="23" { (group.title(24 - count.len().min(16))) }
        }
        text.times x=(WIDTH - 14.0) y="23" text-anchor="end" { (count) }
        g transform="translate(14 32)" { (group.bar(BAR)) }
        svg x="14" width=(BAR) height=(height) { text.remark y="55" { (brief(&group.remark(), 32)) } }
    }
}
