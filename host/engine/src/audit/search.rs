//! Finds runs by what they touched.
//!
//! Invariant: a run's search terms follow from its log, and a search first gathers any that are
//! missing, so its answer does not depend on when it is asked.

use std::{collections::BTreeSet, ops::Range};

use plane_graph::{
    Failure, RunId, Seq,
    call::Request,
    chain::{self, Batch},
    effect::Effect,
    event::{Actor, CallKind, Decision, Ending, Event, Kind},
    grants::Target,
    http::HttpCall,
    text::shorten,
};
use plane_store::{RunQuery, RunRow, TermQuery};
use serde::{Deserialize, Serialize};

use super::walk::PAGE_BYTES;
use crate::{Engine, Log};

const BATCHES_AT_ONCE: u32 = 1_024;
const LONGEST_TERM: usize = 1_000;

/// What a run touched or tried to, in any letter case.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Touched {
    /// `HOST`, `HOST:PORT`, or a URL that stands for them.
    Host(String),
    /// A part of a path, as the guest named it.
    File(String),
    /// The start of a plugin's digest.
    Digest(String),
    Approver(String),
    /// A part of the message of any node's failure.
    Error(String),
}

impl Touched {
    fn query(&self) -> TermQuery {
        let (starts, contains) = match self {
            Self::Host(given) => match Target::new("GET", given.trim()) {
                Ok(Target { origin, .. }) => (format!("host {}:{}:", origin.host, origin.port), ""),
                Err(_) => (format!("host {}:", given.trim()), ""),
            },
            Self::File(part) => ("file ".into(), part.trim_start_matches("./")),
            Self::Digest(start) => (format!("build {}", start.trim()), ""),
            Self::Approver(name) => (format!("approver {}\n", name.trim()), ""),
            Self::Error(part) => ("error ".into(), part.as_str()),
        };
        TermQuery { starts: starts.to_lowercase(), contains: contains.to_lowercase() }
    }
}

impl Engine {
    /// The runs that meet `query` and have touched each of `touched`.
    pub async fn search(&self, mut query: RunQuery, touched: &[Touched]) -> Result<Vec<RunRow>, Failure> {
        while !touched.is_empty() && self.gather_terms().await? {}
        query.terms.extend(touched.iter().map(Touched::query));
        Ok(self.0.store.runs(&query).await?)
    }

    /// Gathers the terms of some more changes, and tells whether any are left.
    pub(super) async fn gather_terms(&self) -> Result<bool, Failure> {
        let _reading = self.0.audit.removing.read().await;
        let position = self.archive()?.terms_position().await?;
        let changes = self.archive()?.changes(position, BATCHES_AT_ONCE).await?;
        let mut terms = Vec::new();
        let peeks = self.archive()?.peek(changes.runs.iter().map(|change| (change.run, change.from)).collect()).await?;
        for (change, peek) in changes.runs.iter().zip(peeks) {
            terms.push((change.run, self.terms(change.run, change.from..change.head.len, peek.batches).await));
        }
        if changes.position != position {
            self.archive()?.add_terms(terms, [position, changes.position]).await?;
        }
        Ok(changes.has_more)
    }

    /// `batches` are any that are at hand from the first of `events` on. The terms of a damaged log
    /// are those of as much as can be read.
    pub(super) async fn terms(&self, run: RunId, mut events: Range<Seq>, mut batches: Vec<Batch>) -> Vec<String> {
        let (log, mut terms) = (Log::new(self.0.store.clone(), run), BTreeSet::new());
        while !events.is_empty() {
            if batches.is_empty() {
                batches = self.0.store.batches(run, events.start, PAGE_BYTES).await.unwrap_or_default();
            }
            events.start = batches.last().map_or(events.end, |batch| batch.head.len);
            for event in batches.drain(..).flat_map(|batch| chain::open(&batch).unwrap_or_default()) {
                let found = terms_of(&log, &event).await.unwrap_or_default();
                terms.extend(found.iter().map(|term| shorten(term, LONGEST_TERM).to_lowercase()));
            }
        }
        terms.into_iter().collect()
    }
}

async fn terms_of(log: &Log, event: &Event) -> Result<Vec<String>, Failure> {
    Ok(match (&event.kind, &event.actor) {
        (Kind::Pinned(pin), _) => vec![format!("build {}", pin.digest)],
        (Kind::Decided { decision: Decision::Approved | Decision::LetThrough, .. }, Actor::Person(name)) => {
            vec![format!("approver {name}\n")]
        }
        (Kind::Returned { ok: false } | Kind::Ended(Ending::Failed), _) => {
            Vec::from_iter(log.kept_of::<Failure>(event).await?.map(|failure| format!("error {failure}")))
        }
        (Kind::Called(CallKind::Effect), _) => match log.kept_of(event).await? {
            Some(Request::Effect(Effect::Http(HttpCall::Send(request)))) => {
                let origin = Target::new("GET", &request.url)?.origin;
                vec![format!("host {}:{}:", origin.host, origin.port)]
            }
            Some(Request::Effect(Effect::File(call))) => {
                call.paths().iter().map(|path| format!("file {path}")).collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    })
}
