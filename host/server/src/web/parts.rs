//! Small pieces that several views draw.

use std::{collections::BTreeMap, str::FromStr};

use maud::{Markup, PreEscaped, Render, html};
use plane_graph::{
    Failure, RunId,
    fold::{NodeStatus, RunStatus},
    text::{safe, shorten},
};

use super::assets;
use crate::{
    access::{Identity, Role},
    views::Stamp,
};

/// Which controls are drawn. The requests behind them check for themselves.
#[derive(Clone, Copy, Default)]
pub(super) struct Rights {
    pub run: bool,
    pub approve: bool,
    /// To cancel, retry or command the run that is shown.
    pub change: bool,
}

impl Rights {
    pub fn of(identity: &Identity) -> Self {
        Self { run: identity.has(Role::Run), approve: identity.has(Role::Approve), change: false }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Icon {
    Plus,
    Minus,
    Fit,
    Theme,
    Leave,
    Search,
    Retry,
    Fork,
    Compare,
    Close,
    Why,
    Check,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        let path = match self {
            Self::Plus => "M8 3v10M3 8h10",
            Self::Minus => "M3 8h10",
            Self::Fit => "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
            Self::Theme => "M13.5 9.6A5.8 5.8 0 1 1 6.4 2.5a4.7 4.7 0 0 0 7.1 7.1z",
            Self::Leave => "M6.5 2.5h-3v11h3M10.5 5l3 3-3 3M13.5 8h-7",
            Self::Search => "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.4 10.4l3.1 3.1",
            Self::Retry => "M13 8a5 5 0 1 1-1.6-3.7L13 6M13 2.5V6H9.5",
            Self::Fork => "M8 13.5V9M8 9C8 6.5 4 7 4 3M8 9c0-2.5 4-2 4-6M2.2 4.5 4 2.5l1.8 2M10.2 4.5 12 2.5l1.8 2",
            Self::Compare => "M2.5 3h4v10h-4zM9.5 3h4v10h-4z",
            Self::Close => "M4 4l8 8M12 4l-8 8",
            Self::Why => "M6.3 13.8h3.4M6.2 11.5c0-2-2.2-2.4-2.2-5a4 4 0 0 1 8 0c0 2.6-2.2 3-2.2 5z",
            Self::Check => "M3 8.5l3.3 3.3L13 4.5",
        };
        html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
    }
}

pub(super) fn logo() -> Markup {
    html! { span.logo aria-hidden="true" { (PreEscaped(assets::ICON)) } }
}

/// A status as it is drawn. A wait for a person is set apart from any other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Status(NodeStatus),
    NeedsPerson,
}

impl Look {
    pub fn of_node(status: NodeStatus, needs_person: bool) -> Self {
        if needs_person { Self::NeedsPerson } else { Self::Status(status) }
    }

    pub fn of_run(status: RunStatus, pending: u64) -> Self {
        match status {
            RunStatus::Waiting if pending > 0 => Self::NeedsPerson,
            RunStatus::Waiting => Self::Status(NodeStatus::Waiting),
            RunStatus::Running => Self::Status(NodeStatus::Running),
            RunStatus::Done => Self::Status(NodeStatus::Done),
            RunStatus::Failed => Self::Status(NodeStatus::Failed),
            RunStatus::Cancelled => Self::Status(NodeStatus::Cancelled),
        }
    }

    pub fn class(self) -> &'static str {
        match self {
            Self::Status(status) => status.name(),
            Self::NeedsPerson => "person",
        }
    }

    pub fn words(self) -> &'static str {
        if self == Self::NeedsPerson { "needs a person" } else { self.class() }
    }

    /// Each has a shape of its own, so that none is told by its colour alone. It is 18 wide and high.
    pub fn shape(self) -> Markup {
        let path = match self {
            Self::Status(NodeStatus::Done) => "M5.5 9.3l2.4 2.4 4.6-5",
            Self::Status(NodeStatus::Failed) => "M6.2 6.2l5.6 5.6M11.8 6.2l-5.6 5.6",
            Self::Status(NodeStatus::Running) => "M9 4.5A4.5 4.5 0 1 1 4.5 9",
            Self::Status(NodeStatus::Waiting) => "M9 5v4.2l2.7 1.6",
            Self::Status(NodeStatus::Queued) => "M5.5 9h.01M9 9h.01M12.5 9h.01",
            Self::Status(NodeStatus::Continued) => "M9 5v8M6 10l3 3 3-3",
            Self::Status(NodeStatus::Cancelled) => "M5.5 9h7",
            Self::NeedsPerson => "M9 5v4.7M9 12.8v.01",
        };
        html! { g.mark.(self.class()) { circle cx="9" cy="9" r="9" {} path d=(path) {} } }
    }

    pub fn mark(self) -> Markup {
        html! { svg.status viewBox="0 0 18 18" role="img" aria-label=(self.words()) { (self.shape()) } }
    }

    pub fn pill(self) -> Markup {
        html! {
            span.pill.(self.class()) {
                svg.status viewBox="0 0 18 18" aria-hidden="true" { (self.shape()) } (self.words())
            }
        }
    }
}

/// One line of a guest's text, of at most so many characters.
pub(super) fn brief(text: &str, most: usize) -> String {
    shorten(&safe(&shorten(text, most)), most)
}

/// A guest's text, with its lines and tabs.
pub(super) fn prose(text: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.split('\t').map(safe)).join("\t");
    Vec::from_iter(text.split('\n').map(line)).join("\n")
}

/// As [`prose`], for messages and descriptions, which put commands and names between backquotes.
pub(super) fn message(text: &str) -> Markup {
    const LONGEST: usize = 8_000;
    let text = prose(&shorten(text, LONGEST));
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

pub(super) fn callout(class: &str, text: &str, hint: Option<&str>) -> Markup {
    html! { .callout.(class) { p { (message(text)) } @if let Some(hint) = hint { p.hint { (message(hint)) } } } }
}

pub(super) fn failure(failure: &Failure) -> Markup {
    html! {
        (callout("failed", &failure.message, failure.hint.as_deref()))
        @if let Some(trace) = &failure.trace {
            details { summary { "Trace" } pre.code { (prose(&shorten(trace, 20_000))) } }
        }
        @if let Some(data) = &failure.data { details { summary { "Data" } (super::json::view(&data.0)) } }
    }
}

/// The script puts it in the reader's own terms.
pub(super) fn time(stamp: Stamp) -> Markup {
    html! { time datetime=(stamp.0) { (stamp.0) } }
}

pub(super) fn between(from: Stamp, to: Stamp) -> String {
    plane_graph::text::span(to.0.since(from.0))
}

/// With a comma before each three digits.
pub(super) fn number(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", self::number(number / 1000), number % 1000) }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(super) fn run_link(run: RunId) -> Markup {
    html! { a.id href={ "/runs/" (run) } { (format!("{run:.8}")) } }
}

/// A plugin and one of its nodes, as one name where they share it.
pub(super) fn title(plugin: &str, node: &str) -> Markup {
    html! { @if plugin != node { span.owner { (brief(plugin, 40)) " / " } } (brief(node, 60)) }
}

pub(super) fn labels(labels: &BTreeMap<String, String>, most: usize) -> Markup {
    html! { @for (name, value) in labels.iter().take(most) { span.tag { (brief(name, 24)) "=" (brief(value, 32)) } } }
}

/// `path` with those of the parameters that are not empty.
pub(super) fn address<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

/// A parameter of an address, which is none if it is empty.
pub(super) fn parameter<T: FromStr>(name: &str, text: &str) -> Result<Option<T>, Failure> {
    let parsed = Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
    parsed.map_err(|_| Failure::invalid(format!("`{name}`: it cannot be `{}`", shorten(text, 40))))
}

/// Where the script draws A2UI `messages`, which are JSON with commas between. Their actions go to `post`.
pub(super) fn surfaces(key: &str, messages: &str, post: Option<&str>) -> Markup {
    html! { .surfaces data-key=(key) data-keep data-messages=(messages) data-post=[post] {} }
}
