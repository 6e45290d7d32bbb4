//! Why a node is there, and why it ended as it did.

use maud::{Markup, html};
use plane_graph::NodeId;

use super::graph::node_link;
use crate::{
    views::{Glimpse, Passage, Story},
    web::parts::{self, Look, brief},
};

const LONGEST: usize = 160;

pub(super) fn tell(story: &Story) -> Markup {
    let name = |id: NodeId| {
        let told = story.passages.iter().chain([&story.subject]).find(|told| told.node.id == id);
        html! { a href=(node_link(id)) { @if let Some(told) = told { (brief(&told.node.name, 40)) " " } "#" (id) } }
    };
    html! {
        @for point in &story.turning_points {
            p.callout.turning {
                @for (index, &id) in point.consequences.iter().enumerate() { @if index > 0 { ", " } (name(id)) }
                (if point.consequences.len() == 1 { " exists" } else { " exist" }) " because " (name(point.failed))
                " failed."
            }
        }
        @for mention in &story.mentions {
            .callout.turning {
                p {
                    (name(mention.node)) " was given " code { (brief(&mention.text, 200)) }
                    ", which first appears in the result of "
                    a href=(node_link(mention.source)) { (brief(&mention.source_name, 40)) " #" (mention.source) } ":"
                }
                p.hint { (brief(&mention.quote, 500)) }
            }
        }
        ol.story {
            li {
                p {
                    "Started by " strong { (brief(&story.started_by, 60)) } " "
                    span.hint { (parts::time(story.started)) }
                }
                @if story.untold > 0 { p.hint { (parts::counted(story.untold, "node")) " further back are not told." } }
            }
            @for told in story.passages.iter().chain([&story.subject]) { (passage(told)) }
        }
    }
}

fn passage(Passage { node, input, acts, .. }: &Passage) -> Markup {
    let glimpse = |value: &Glimpse| {
        value.text.as_ref().map_or_else(|| parts::counted(value.bytes, "byte"), |text| brief(text, LONGEST))
    };
    html! {
        li {
            a.what href=(node_link(node.id)) {
                (Look::Status(node.status).mark()) strong { (brief(&node.name, 40)) }
                @if let Some(label) = &node.label { span.hint { (brief(label, 40)) } }
                span.id { "#" (node.id) }
            }
            dl {
                dt { "given" } dd { (glimpse(input)) }
                @for act in acts {
                    dt { "did" }
                    dd {
                        (brief(&act.request, LONGEST)) " → "
                        (brief(act.reply.as_deref().unwrap_or("no reply"), LONGEST))
                        @for decision in &act.decisions { br; (brief(decision, LONGEST)) }
                    }
                }
                @if let Some(result) = &node.result { dt { "gave" } dd { (glimpse(result)) } }
                @if let Some(failure) = &node.failure { dt { "error" } dd.problem { (brief(failure, 2 * LONGEST)) } }
            }
        }
    }
}
