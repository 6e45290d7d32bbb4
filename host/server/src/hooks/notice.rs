//! Starts a node to tell people that something waits for them.
//!
//! Invariant: each item is told of once. A notice is a run, whose labels say up to which event it covers
//! the items of which run, so those that come together share one, and a restart finds what is left.
//! No notice is about a notice.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use plane_engine::PendingId;
use plane_graph::{
    Failure, RunId, Seq, Time,
    event::PendingKind,
    text::{safe, shorten},
};
use plane_store::RunQuery;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{Action, Hook, LABEL, input};
use crate::{Runtime, api::Start, runtime::complain, views::pending_of};

/// A notice's labels: the run that it is about, and the last `Asked` event that it covers.
pub(crate) const ABOUT: &str = "notice";
const THROUGH: &str = "notice-through";
/// The items of a fan-out get this long to gather.
const GATHERING: Duration = Duration::from_millis(500);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(5);
const LONGEST_SUMMARY: usize = 500;

/// The runs that may have items which nobody has been told of.
#[derive(Default)]
pub(crate) struct Askers {
    runs: Mutex<BTreeSet<RunId>>,
    added: Notify,
}

impl Askers {
    pub fn add(&self, run: RunId) {
        self.runs.lock().insert(run);
        self.added.notify_one();
    }
}

/// What a notice can say.
pub(super) struct Facts<'a> {
    pub id: PendingId,
    pub kind: PendingKind,
    pub plugin: &'a str,
    pub summary: &'a str,
    pub count: usize,
}

impl Runtime {
    /// Fills the templates of `start`, and gives the fields that its node may take besides.
    pub(super) fn word_notice(&self, start: &mut Start, facts: &Facts) -> Result<Value, Failure> {
        let Facts { id, kind, plugin, summary, count } = *facts;
        let (plugin, summary) = (safe(plugin), shorten(&safe(summary), LONGEST_SUMMARY));
        let link = format!("{}/inbox/{id}", self.under_own_name(&self.public_url()));
        let more = if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
        let text = format!("{plugin} waits for a person: {summary}{more}\n{link}");
        let told = json!({
            "id": id, "run": id.run, "kind": kind, "plugin": plugin, "summary": summary, "count": count,
            "link": link, "text": text,
        });
        let mut fixed = start.input.parse()?;
        input::render_all(&mut fixed, &told);
        start.input = fixed.into();
        Ok(told)
    }

    /// Sends notices as items come, for as long as it is polled.
    pub(crate) async fn keep_notifying(self: Arc<Self>) {
        let (mut has_looked_back, mut trouble) = (false, None);
        loop {
            tokio::time::sleep(GATHERING).await;
            let runs = std::mem::take(&mut *self.hooks.askers.runs.lock());
            match self.notify_of(&runs, !has_looked_back).await {
                Ok(()) => {
                    (has_looked_back, trouble) = (true, None);
                    self.hooks.askers.added.notified().await;
                }
                Err(failure) => {
                    if trouble.replace(failure.clone()).as_ref() != Some(&failure) {
                        complain(format_args!("cannot tell anyone of what waits: {failure}"));
                    }
                    self.hooks.askers.runs.lock().extend(runs);
                    tokio::time::sleep(TRY_AGAIN_AFTER).await;
                }
            }
        }
    }

    /// For a process that may get no time later. The runs stay noted, as no item is told of twice.
    pub(crate) async fn notify_now(&self) -> Result<(), Failure> {
        let runs = self.hooks.askers.runs.lock().clone();
        self.notify_of(&runs, false).await
    }

    /// A hook or a run that fails holds up no other. `look_back` adds the runs from before this runtime.
    async fn notify_of(&self, runs: &BTreeSet<RunId>, look_back: bool) -> Result<(), Failure> {
        let (store, mut outcome) = (self.engine.store(), Ok(()));
        for (name, read) in Hook::all(&**store).await? {
            let Ok(Hook { action: Action::Notify { start }, added, .. }) = read() else { continue };
            let mut runs = runs.clone();
            if look_back {
                let asking = RunQuery { only_pending: true, include_cleared: true, ..RunQuery::default() };
                runs.extend(store.runs(&asking).await?.iter().map(|row| row.id));
            }
            for run in runs {
                let notified = self.notify(&name, &start, added, run).await;
                outcome = outcome.and(notified.map_err(|failure| failure.context(format_args!("the hook `{name}`"))));
            }
        }
        outcome
    }

    async fn notify(&self, hook: &str, start: &Start, since: Time, run: RunId) -> Result<(), Failure> {
        let (store, top) = (self.engine.store(), self.top_of(run).await?);
        if store.indexed(top).await?.is_none_or(|top| top.summary.labels.contains_key(ABOUT)) {
            return Ok(());
        }
        let mut outline = self.engine.outline(run, true).await?;
        let mut labels = BTreeMap::from([(LABEL.to_owned(), hook.to_owned()), (ABOUT.to_owned(), run.to_string())]);
        // An earlier notice may be about a purged run that had the same key.
        let started = Some(outline.facts.summary.started);
        let query = RunQuery { labels: labels.clone(), since: started, limit: Some(1), ..RunQuery::default() };
        let latest = store.runs(&RunQuery { include_cleared: true, ..query }).await?.pop();
        let told: Option<Seq> = latest.and_then(|row| row.summary.labels.get(THROUGH)?.parse().ok());

        outline.facts.pending.retain(|(_, item)| Some(item.asked) > told && item.asked_at >= since);
        let Some(through) = outline.facts.pending.iter().map(|(_, item)| item.asked).max() else { return Ok(()) };
        let Some(item) = pending_of(&outline, 1).await?.pop() else { return Ok(()) };
        let (id, count) = (item.id, outline.facts.pending.len());
        let mut start = Start { key: Some(format!("{ABOUT}/{hook}/{id}/{}", item.asked.0.0)), ..start.clone() };
        labels.insert(THROUGH.into(), through.to_string());
        start.labels.extend(labels);
        let facts = Facts { id, kind: item.kind, plugin: &item.plugin, summary: &item.summary, count };
        let told = self.word_notice(&mut start, &facts)?;
        self.start_once(hook, start, told).await.map(drop)
    }
}
