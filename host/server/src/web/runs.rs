//! The list of runs, with its search and filters.

use axum::response::Response;
use maud::{Markup, html};
use plane_engine::{Clock, SystemClock, Touched};
use plane_graph::{Failure, Time, fold::RunStatus, limits::parse_duration};
use plane_store::RunQuery;
use serde::Deserialize;

use super::{
    frame::{Page, Section},
    parts::{self, Icon, Look, Rights, parameter},
    visitor::{View, Visitor},
};
use crate::{
    access::Access,
    http::Params,
    views::{List, Listed, status_named},
};

const PER_PAGE: usize = 50;
/// The store has no index of plain words, so one page looks for them in this many runs.
const MOST_SEARCHED: usize = 5_000;
const SPANS: [(&str, &str); 4] = [("", "Any time"), ("1h", "Hour"), ("24h", "Day"), ("7d", "Week")];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Search {
    q: String,
    status: String,
    since: String,
    /// The latest start, in microseconds.
    until: String,
}

pub(super) async fn list(visitor: Visitor, Params(search): Params<Search>) -> Response {
    visitor.show(search).await
}

impl Search {
    /// With the words that the store cannot look for.
    fn request(&self) -> Result<(List, Vec<String>), Failure> {
        let (mut query, mut touched, mut words) = (RunQuery::default(), Vec::new(), Vec::new());
        for word in self.q.split_whitespace() {
            let field = word.split_once(':').map(|(name, value)| (name.to_lowercase(), value.to_owned()));
            match (field.as_ref().map(|(name, value)| (name.as_str(), value.clone())), word.split_once('=')) {
                (Some(("plugin", name)), _) => query.plugin = Some(name),
                (Some(("host", host)), _) => touched.push(Touched::Host(host)),
                (Some(("file", part)), _) => touched.push(Touched::File(part)),
                (Some(("build", start)), _) => touched.push(Touched::Digest(start)),
                (Some(("approver", name)), _) => touched.push(Touched::Approver(name)),
                (Some(("error", part)), _) => touched.push(Touched::Error(part)),
                (_, Some((name, value))) => drop(query.labels.insert(name.into(), value.into())),
                _ if word.parse::<plane_graph::RunId>().is_ok() && !word.chars().all(char::is_alphabetic) => {
                    query.prefix = Some(word.into());
                }
                _ => words.push(word.to_lowercase()),
            }
        }
        if !self.status.is_empty() {
            query.statuses.push(status_named(&self.status).map_err(|failure| failure.context("`status`"))?);
        }
        if !self.since.is_empty() {
            let span = parse_duration(&self.since).map_err(|failure| failure.context("`since`"))?;
            query.since = Some(Time(SystemClock.now().0.saturating_sub(Time::default().after(span).0)));
        }
        query.until = parameter("until", &self.until)?.map(|micros: u64| Time(micros).min(Time::MAX));
        Ok((List(query, touched), words))
    }

    fn filters(&self) -> Markup {
        let choice = |name: &str, value: &str, words: &str, chosen: &str| {
            html! { label { input type="radio" name=(name) value=(value) checked[value == chosen]; span { (words) } } }
        };
        html! {
            form.filters #filters method="get" role="search" {
                label.search {
                    (Icon::Search)
                    input type="search" name="q" value=(self.q) aria-label="Search" aria-keyshortcuts="/"
                        autocomplete="off" placeholder="Name, id, label=value, host:, file:, error:, approver:";
                }
                .segments role="radiogroup" aria-label="Status" {
                    (choice("status", "", "All", &self.status))
                    @for status in RunStatus::ALL { (choice("status", status.name(), status.name(), &self.status)) }
                }
                .segments role="radiogroup" aria-label="Started within" {
                    @for (value, words) in SPANS { (choice("since", value, words, &self.since)) }
                }
            }
        }
    }
}

fn matches(run: &Listed, word: &str) -> bool {
    let labels = run.labels.iter().flat_map(|(name, value)| [name, value]);
    let mut texts = [&run.plugin, &run.node].into_iter().chain(&run.key).chain(labels);
    run.id.to_string().starts_with(word) || texts.any(|text| text.to_lowercase().contains(word))
}

impl View for Search {
    async fn page(&self, access: &Access) -> Result<Page, Failure> {
        let (mut request, mut words) = self.request()?;
        // A key or a label may look like an id.
        if request.0.prefix.is_some() && access.call(List(request.0.clone(), Vec::new())).await?.is_empty() {
            words.extend(request.0.prefix.take().map(|word| word.to_lowercase()));
        }
        request.0.limit = Some(if words.is_empty() { PER_PAGE + 1 } else { MOST_SEARCHED + 1 } as u64);
        let (mut runs, mut older) = (Vec::new(), None);
        for (searched, run) in access.call(request).await?.into_iter().enumerate() {
            if runs.len() == PER_PAGE || searched == MOST_SEARCHED {
                older = Some(run.started.0.0);
                break;
            }
            if words.iter().all(|word| matches(&run, word)) {
                runs.push(run);
            }
        }
        let is_filtered = [&self.q, &self.status, &self.since, &self.until].iter().any(|given| !given.is_empty());
        let main = html! {
            h1 { "Runs" }
            (self.filters())
            @if !runs.is_empty() {
                (table(&runs, |run| format!("/runs/{}", run.id)))
            } @else if is_filtered {
                .empty { h2 { "No run matches" } @if older.is_some() { p { "Older runs have not been searched." } } }
            } @else {
                .empty {
                    h2 { "No runs yet" }
                    p { "Start one with " code { "plane run" } ", and it appears here as it begins." }
                    @if Rights::of(&access.identity).run { a.button href="/new" { "Start one here" } }
                }
            }
            nav.pager aria-label="Pages" {
                @if !self.until.is_empty() { a.button href="?until=" { "Newest" } }
                @if let Some(until) = older { a.button href={ "?until=" (until) } { "Older" } }
            }
        };
        Ok(Page::new("Runs", Section::Runs, "list", main).live(true))
    }
}

pub(super) fn table(runs: &[Listed], link: impl Fn(&Listed) -> String) -> Markup {
    html! {
        .sheet.rows {
            .row.heading aria-hidden="true" {
                span {} span { "Run" } span { "Id" } span.figure { "Nodes" } span.figure { "Took" }
                span.figure { "Started" }
            }
            @for run in runs {
                a.row data-key=(run.id) data-stop href=(link(run)) {
                    (Look::of_run(run.status, run.pending).mark())
                    span.what {
                        strong { (parts::title(&run.plugin, &run.node)) }
                        @if run.pending > 0 { span.tag.person { (parts::number(run.pending)) " to decide" } }
                        @if run.parent.is_some() { span.tag { "child run" } }
                        @if let Some(usage) = run.usage { span.tag { (usage) } }
                        (parts::labels(&run.labels, 3))
                    }
                    span.id { (format!("{:.8}", run.id)) }
                    span.figure.wide { (parts::number(run.nodes)) }
                    span.figure.wide { @if let Some(ended) = run.ended { (parts::between(run.started, ended)) } }
                    span.figure { (parts::time(run.started)) }
                }
            }
        }
    }
}
