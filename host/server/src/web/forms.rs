//! The forms that start a run and a fork.

use axum::{extract::Path, response::Response};
use maud::{Markup, html};
use plane_engine::{ForkPoint, NewFork};
use plane_graph::{Failure, RunId, description::NodeType, text::suggest};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    frame::{Page, Section},
    parts::{self, address, brief},
    visitor::{Acted, View, Visitor},
};
use crate::{
    a2ui::Form,
    access::{Access, Role},
    api::{FindForkPoint, Fork, Start},
    http::{ApiError, Body, Params},
    offers::{FindOffer, ListOffers, Offer},
    views::Subject,
};

/// What a button of an A2UI surface sends.
#[derive(Deserialize)]
pub(super) struct Action {
    pub name: String,
    pub context: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    offer: String,
    pub node: String,
}

impl Choice {
    async fn node_type(&self, access: &Access) -> Result<NodeType, Failure> {
        let Offer { nodes, entry, .. } = access.call(FindOffer { name: self.offer.clone() }).await?;
        let wanted = if self.node.is_empty() { entry.unwrap_or_default() } else { self.node.clone() };
        nodes.iter().find(|node| node.name == wanted).cloned().ok_or_else(|| {
            Failure::missing(format!("there is no node `{}` on offer in `{}`", brief(&wanted, 60), self.offer))
                .hint(suggest(&wanted, nodes.iter().map(|node| node.name.as_str())))
        })
    }
}

pub(super) async fn new_run(visitor: Visitor, Params(choice): Params<Choice>) -> Response {
    visitor.show(choice).await
}

impl View for Choice {
    async fn page(&self, access: &Access) -> Result<Page, Failure> {
        access.identity.require(Role::Run)?;
        if self.offer.is_empty() {
            return Ok(Page::new("New run", Section::None, "narrow", offers(&access.call(ListOffers).await?)));
        }
        let node = self.node_type(access).await?;
        let post = address("/new", [("offer", &*self.offer), ("node", &node.name)]);
        let form = Form::new(node.input, None).message("start", "Start");
        let main = html! {
            a.back href="/new" { "New run" }
            h1 { (parts::title(&self.offer, &node.name)) }
            @if let Some(description) = &node.description { p.lead { (parts::message(description)) } }
            .sheet.padded { (parts::surfaces(&post, &form.to_string(), Some(&post))) }
        };
        Ok(Page::new(&format!("New {}", brief(&node.name, 60)), Section::None, "narrow", main))
    }
}

fn offers(offers: &[Offer]) -> Markup {
    html! {
        h1 { "New run" }
        @for offer in offers {
            section.offer {
                h2 {
                    (brief(&offer.name, 60)) @if let Some(version) = &offer.version {
                        span.tag { (brief(version, 24)) }
                    }
                }
                @if let Some(description) = &offer.description { p.hint { (brief(description, 200)) } }
                .sheet.rows {
                    @for node in &offer.nodes {
                        a.entry data-stop href=(address("/new", [("offer", &*offer.name), ("node", &node.name)])) {
                            strong { (brief(&node.name, 60)) }
                            @if let Some(line) = node.description.as_ref().and_then(|it| it.lines().next()) {
                                span.hint { (parts::message(&brief(line, 160))) }
                            }
                        }
                    }
                }
            }
        }
        @if offers.is_empty() {
            .empty {
                h2 { "Nothing is on offer yet" }
                p {
                    "Install a pack with " code { "plane install" } ", or expose a plugin in "
                    code { "config.toml" } ":"
                }
                pre.code { "[plugins.report]\npath = \"/srv/report.wasm\"\nexpose = true" }
            }
        }
    }
}

pub(super) async fn start(
    Visitor { access, .. }: Visitor,
    Params(choice): Params<Choice>,
    Body(action): Body<Action>,
) -> Result<Acted, ApiError> {
    let node = choice.node_type(&access).await?;
    let start = Start::offered(choice.offer, node.name, Form::new(node.input, None).read(&action.context)?);
    let run = start.run_id();
    access.call(start).await?;
    Ok(Acted::Go(format!("/runs/{run}")))
}

struct Forking {
    run: String,
    /// Empty for the first.
    node: String,
}

impl Forking {
    async fn find(&self, access: &Access) -> Result<(RunId, ForkPoint, Form), Failure> {
        let (run, at) = (Subject::Stored(self.run.clone()), Some(self.node.clone()).filter(|node| !node.is_empty()));
        let (original, point) = access.call(FindForkPoint { run, at, with: Vec::new() }).await?;
        let form = Form::new(point.node_type.input.clone(), point.input.as_ref().and_then(|it| it.parse().ok()));
        Ok((original, point, form))
    }
}

pub(super) async fn new_fork(visitor: Visitor, Path(run): Path<String>, Params(choice): Params<Choice>) -> Response {
    visitor.show(Forking { run, node: choice.node }).await
}

impl View for Forking {
    async fn page(&self, access: &Access) -> Result<Page, Failure> {
        access.identity.require(Role::Run)?;
        let (original, point, form) = self.find(access).await?;
        let post = format!("/runs/{original}/fork?node={}", point.node);
        let main = html! {
            a.back href={ "/runs/" (original) } { "Run " (format!("{original:.8}")) }
            h1 { "Fork at " (brief(&point.node_type.name, 60)) " " span.id { "#" (point.node) } }
            p.lead {
                "The fork keeps all that happened before this node, and goes on with the input below. "
                "It changes nothing: a write that the original did not make waits in the inbox."
            }
            .sheet.padded { (parts::surfaces(&post, &form.message("fork", "Fork").to_string(), Some(&post))) }
        };
        Ok(Page::new("Fork", Section::Runs, "narrow", main))
    }
}

pub(super) async fn fork(
    Visitor { access, .. }: Visitor,
    Path(run): Path<String>,
    Params(choice): Params<Choice>,
    Body(action): Body<Action>,
) -> Result<Acted, ApiError> {
    let (original, point, form) = Forking { run, node: choice.node }.find(&access).await?;
    let is_new = |input: &plane_graph::Json| point.input.as_ref().is_none_or(|before| !before.same_meaning(input));
    let input = Some(form.read(&action.context)?).filter(is_new);
    let new = NewFork { at: Some(point.node), input, ..NewFork::default() };
    let fork = Fork::new(Subject::Stored(original.to_string()), new, Default::default());
    let id = fork.fork.id;
    access.call(fork).await?;
    Ok(Acted::Go(format!("/runs/{id}")))
}
