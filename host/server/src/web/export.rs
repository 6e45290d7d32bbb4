//! One run and its viewer, as a single file.
//!
//! Invariant: the file runs only the page's own script and style, which its policy names by their
//! hashes, and can load nothing. Its size is bounded however large the run.

use std::{collections::BTreeSet, sync::Arc};

use data_encoding::BASE64;
use maud::{Markup, PreEscaped, html};
use plane_graph::{Failure, NodeId, Seq};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::{
    assets::{ICON, SCRIPT, STYLE},
    parts::Rights,
    run::{self, panel},
};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
    views::{Focus, Stage, Story, Subject, Surveyed, Surveyor},
};

const MOST_NODES: usize = 500;
const MOST_STORIES: usize = 150;
const MOST_EVENTS: Seq = 2_000;
/// The slider's stops, and the events that may be gone through for all of them together.
const MOST_MOMENTS: Seq = 60;
const MOST_SURVEYED: Seq = 5_000_000;
/// No more nodes are added once their panels have this many bytes.
const ENOUGH_BYTES: usize = 16 << 20;

/// Replies with the HTML.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ExportPage {
    pub run: Subject,
}

impl Request for ExportPage {
    const NAME: &str = "export-page";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = String;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<String, Failure> {
        let surveyor = Surveyor::open(runtime, &self.run, false).await?;
        let len = surveyor.outline.facts.len;
        let mut whole = surveyor.survey(runtime, len, Stage::Timeline, Focus::Run).await?;
        let (page, log) = (run::page(&whole, Stage::Graph, Rights::default()), Stage::Log { from: None });
        surveyor.begin_part();
        whole.events = surveyor.events(0, MOST_EVENTS).await?;
        let body = html! {
            #page {}
            (part("page", &page.framed(None)))
            (part("timeline", &run::stage(&whole, Stage::Timeline)))
            (part("log", &run::stage(&whole, log)))
            (panels(&surveyor, &whole).await?)
            (moments(runtime, &surveyor).await?)
        };
        let hash = |text: &str| BASE64.encode(digest(&SHA256, text.as_bytes()).as_ref());
        let policy = format!(
            "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; \
             img-src data:; form-action 'none'; base-uri 'none'",
            hash(&SCRIPT),
            hash(STYLE)
        );
        let head = html! {
            meta http-equiv="Content-Security-Policy" content=(policy);
            link rel="icon" href={ "data:image/svg+xml;base64," (BASE64.encode(ICON.as_bytes())) };
            style { (PreEscaped(STYLE)) }
            script type="module" { (PreEscaped(SCRIPT.as_str())) }
        };
        Ok(page.document(&head, &body).into_string())
    }
}

/// The script puts each of its elements in the place of the one with the same id.
fn part(name: &str, elements: &Markup) -> Markup {
    html! { template id={ "part-" (name) } { (elements) } }
}

/// Of each group, and of as many nodes as there is room for: those that are drawn, and then those that groups list.
async fn panels(surveyor: &Surveyor, whole: &Surveyed) -> Result<Markup, Failure> {
    let (folding, notes) = (surveyor.fold([]), surveyor.notes(None).await?);
    let (mut drawn, mut listed, mut parts) = (Vec::<NodeId>::new(), Vec::new(), String::new());
    for set in &folding.sets {
        if set.len() > 1 {
            surveyor.begin_part();
            let group = surveyor.group(set, 0).await?;
            listed.extend(group.members.iter().map(|card| card.id));
            parts += &part(&format!("group-{}", set[0]), &panel::group(&group)).0;
        } else {
            drawn.extend(set);
        }
    }
    let mut seen = BTreeSet::new();
    let wanted = whole.root.into_iter().chain(drawn).chain(listed).chain(surveyor.outline.shape.ids());
    for (index, id) in Vec::from_iter(wanted.filter(|&id| seen.insert(id)).take(MOST_NODES)).into_iter().enumerate() {
        if parts.len() > ENOUGH_BYTES {
            break;
        }
        surveyor.begin_part();
        let mut node = surveyor.node(id, notes.only(Some(id)), None).await?;
        parts += &part(&format!("node-{id}"), &panel::node(&whole.shown, &node, whole.root, Rights::default())).0;
        if index < MOST_STORIES {
            node.story = Some(Story::of(&surveyor.outline, id, None).await?);
            parts += &part(&format!("why-{id}"), &panel::node(&whole.shown, &node, whole.root, Rights::default())).0;
        }
    }
    Ok(PreEscaped(parts))
}

/// The graph at evenly spaced events.
async fn moments(runtime: &Runtime, last: &Surveyor) -> Result<Markup, Failure> {
    let (log, len) = (&last.outline.log, last.outline.facts.len);
    let count = (MOST_SURVEYED / len).clamp(2, MOST_MOMENTS).min(len);
    let (mut walk, mut parts) = (log.walk(), String::new());
    for at in (0..count).map(|index| index * len / count) {
        if at < walk.state.len || walk.state.len + 1 >= len {
            continue;
        }
        let surveyor = Surveyor::advance(&mut walk, log.clone(), at).await?;
        let then = surveyor.survey(runtime, len, Stage::Graph, Focus::Run).await?;
        walk.state = surveyor.outline.into_fold().unwrap_or_default();
        let moment = html! {
            template id={ "part-at-" (then.moment.seq) } data-at=(then.moment.seq) {
                (run::heading(&then, Rights::default()))
                (run::stage(&then, Stage::Graph))
                (run::moment(&then.moment, len, &then.shown))
            }
        };
        parts += &moment.0;
    }
    Ok(PreEscaped(parts))
}
