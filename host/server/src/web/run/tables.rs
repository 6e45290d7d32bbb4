//! A run's timeline and its log.

use maud::{Markup, html};
use plane_graph::{Time, text::span};

use super::graph::{group_link, key, node_link};
use crate::{
    views::{EVENTS_PER_PAGE, Span, Stamp, Surveyed, Tile},
    web::parts::{self, Look, between, brief},
};

const TICKS: u32 = 4;

/// A row for each tile of the graph. A group's has a thin bar for each of a sample of its members.
pub(super) fn timeline(Surveyed { shown, sketch, moment, .. }: &Surveyed) -> Markup {
    let (start, end) = (shown.started.0, shown.ended.map_or(moment.time.0, |ended| ended.0));
    let whole = end.since(start);
    let share = |time: Time| (100.0 * time.since(start).as_secs_f64() / whole.as_secs_f64().max(1e-6)).min(100.0);
    let bar = |span: &Span, look: Look, top: f64, height: f64| {
        let Some(Stamp(began)) = span.began else { return html! {} };
        let (left, right) = (share(began).min(99.6), span.ended.map_or(100.0, |ended| share(ended.0)));
        let (left, width) = (format!("{left:.2}%"), format!("{:.2}%", (right - left).max(0.4)));
        html! {
            rect.stretch.(look.class()) x=(left) width=(width) y=(top) height=(height) rx=(height.min(6.0) / 2.0) {}
        }
    };
    html! {
        .timeline.scrolls data-key="timeline" {
            .lane.heading aria-hidden="true" {
                span {}
                span.ticks {
                    @for tick in 0..TICKS { span { @if tick == 0 { "0" } @else { (span(whole * tick / TICKS)) } } }
                }
                span.figure { (span(whole)) }
            }
            @for (position, tile) in sketch.tiles.iter().enumerate() {
                @let key = key(tile, position);
                @if let Tile::Node(card) = tile {
                    a.lane data-key=(key) data-tile=(key) data-stop href=(node_link(card.id)) {
                        span.what {
                            (card.look().mark()) strong { (brief(&card.name, 40)) }
                            @if let Some(label) = &card.label { span.hint { (brief(label, 40)) } }
                        }
                        svg.track height="32" { (bar(&card.span, card.look(), 10.0, 12.0)) }
                        span.figure {
                            @if let Some((began, ended)) = card.span.began.zip(card.span.ended) {
                                (between(began, ended))
                            }
                        }
                    }
                } @else if let Tile::Group(group) = tile {
                    @let step = (48.0 / group.spans.len().max(1) as f64).clamp(2.0, 5.0).floor();
                    a.lane data-key=(key) data-tile=(key) data-stop href=(group_link(group)) {
                        span.what {
                            (group.look().mark()) strong { (group.title(40)) }
                            span.hint { "× " (parts::number(group.count)) }
                        }
                        svg.track height=(16.0 + step * group.spans.len() as f64) {
                            @for (index, member) in group.spans.iter().enumerate() {
                                @let top = 8.0 + step * index as f64;
                                (bar(member, Look::Status(member.status), top, step.max(3.0) - 1.0))
                            }
                        }
                        span {}
                    }
                }
            }
        }
    }
}

pub(super) fn log(Surveyed { shown, events, .. }: &Surveyed) -> Markup {
    let (first, next) = (events.first().map_or(0, |event| event.seq), events.last().map_or(0, |event| event.seq + 1));
    html! {
        .log.scrolls data-key="log" tabindex="0" {
            @if first > 0 {
                nav.pager.served {
                    a.button href="?from=0" { "First" }
                    a.button href={ "?from=" (first.saturating_sub(EVENTS_PER_PAGE)) } { "Earlier" }
                }
            }
            @for event in events {
                .event data-key=(event.seq) {
                    a.id href={ "?view=&at=" (event.seq) } title="See the run as it stood here" { (event.seq) }
                    span.figure { "+" (between(shown.started, event.time)) }
                    span.what {
                        @if let Some((node, name)) = &event.node {
                            a href=(node_link(*node)) { (brief(name, 40)) " " span.id { "#" (node) } }
                        }
                    }
                    span { span.tag { (event.kind) } }
                    span.said {
                        (brief(&event.summary, 400)) @if let Some(by) = &event.by {
                            span.hint { " by " (brief(by, 60)) }
                        }
                    }
                }
            }
            @if next < shown.event_count {
                nav.pager {
                    span.hint { (parts::counted(shown.event_count - next, "more event")) }
                    a.button.served href={ "?from=" (next) } { "Later" } a.button.served href="?from=" { "Last" }
                }
            }
        }
    }
}
