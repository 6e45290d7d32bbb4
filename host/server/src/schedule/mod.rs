//! Starts runs at the times that cron lines name.
//!
//! Invariant: a run's key is its schedule's name and the time at which it was due, and the schedule
//! moves on only once that run is on disk. So a crash at any point neither loses a start nor
//! doubles it. Checked by `a_schedule_survives_crashes_without_a_double_start`. For the same reason,
//! any number of a fleet's members may attend to one schedule.

mod calendar;
mod requests;
mod timetable;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use plane_engine::{Clock, SystemClock, are_local};
use plane_graph::{Failure, RunId, Time, fold::RunStatus};
use plane_store::{Document, RunQuery, Store};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard, Notify};

pub use self::{
    calendar::Calendar,
    requests::{AddSchedule, ListSchedules, PauseSchedule, RemoveSchedule, ScheduleRow},
    timetable::{Missed, Overlap, Timetable, Turn},
};
use crate::{Runtime, Tenure, api::Start};

pub(crate) const KIND: &str = "schedule";
/// Each run has this label, with its schedule's name.
const LABEL: &str = "schedule";
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// Tokio's clock stands still while a laptop sleeps, and ignores a corrected wall clock.
const LONGEST_NAP: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Schedule {
    timetable: Timetable,
    /// It has no supplies, so it holds no secret.
    start: Start,
    by: String,
    paused: bool,
    /// Every time up to this one has been dealt with.
    handled: Time,
    last: Option<(Time, Turn)>,
    /// In a fleet: the machine whose files it names, which alone attends to it.
    #[serde(default)]
    machine: Option<String>,
}

struct Entry {
    /// A failure if the stored one is damaged. It can still be replaced or removed.
    schedule: Result<Schedule, Failure>,
    /// When it next needs a look.
    wake: Option<Time>,
    /// Why the run that is due has not started.
    trouble: Option<Failure>,
    /// What it was read from, if it was.
    stored: Option<Document>,
}

impl Entry {
    fn new(schedule: Result<Schedule, Failure>) -> Self {
        let wake = schedule.as_ref().is_ok_and(|schedule| !schedule.paused).then(Time::default);
        Self { schedule, wake, trouble: None, stored: None }
    }

    fn read(document: Document) -> Self {
        let damaged = |error| Failure::error(format!("it is damaged: {error}")).hint("add it again with `--replace`");
        let schedule = serde_json::from_slice(&document.body).map_err(damaged);
        Self { stored: Some(document), ..Self::new(schedule) }
    }
}

pub(crate) struct Schedules {
    /// Held while one is started or stored, so a schedule that has been removed starts nothing.
    entries: Mutex<BTreeMap<String, Entry>>,
    changed: Notify,
}

impl Schedules {
    pub async fn load(store: &dyn Store) -> Result<Self, Failure> {
        let entry = |document: Document| (document.name.clone(), Entry::read(document));
        let entries = store.documents(KIND).await?.into_iter().map(entry).collect();
        Ok(Self { entries: Mutex::new(entries), changed: Notify::new() })
    }

    /// The entries, which in a fleet are first read again.
    async fn current(&self, store: &dyn Store) -> Result<MutexGuard<'_, BTreeMap<String, Entry>>, Failure> {
        let mut entries = self.entries.lock().await;
        if store.fleet().is_some() {
            let documents = store.documents(KIND).await?;
            let mut known = std::mem::take(&mut *entries);
            entries.extend(documents.into_iter().map(|document| {
                let same = known.remove(&document.name).filter(|entry| entry.stored.as_ref() == Some(&document));
                if same.is_none() {
                    self.reconsider();
                }
                (document.name.clone(), same.unwrap_or_else(|| Entry::read(document)))
            }));
        }
        Ok(entries)
    }

    /// Another member may have changed one.
    pub fn reconsider(&self) {
        self.changed.notify_one();
    }

    /// For a document that moves to a shared store. Any other kind is left as it is.
    pub fn tie_to_machine(document: Document, store: &dyn Store) -> Result<Document, Failure> {
        match serde_json::from_slice::<Schedule>(&document.body) {
            Ok(schedule) if document.kind == KIND => schedule.tied(store).document(&document.name),
            _ => Ok(document),
        }
    }

    /// For a store from a backup, which knows nothing of the runs that were started since it was made.
    pub async fn skip_until(store: &dyn Store, now: Time) -> Result<(), Failure> {
        for (name, entry) in Self::load(store).await?.entries.into_inner() {
            if let Ok(schedule) = entry.schedule {
                Schedule { handled: schedule.handled.max(now), ..schedule }.save(&name, store).await?;
            }
        }
        Ok(())
    }

    /// Whether any will start a run.
    pub async fn are_active(&self) -> bool {
        self.entries.lock().await.values().any(|entry| entry.wake.is_some())
    }
}

impl Schedule {
    fn tied(self, store: &dyn Store) -> Self {
        let fleet = store.fleet().filter(|_| are_local(&self.start.permissions.grants));
        Self { machine: fleet.map(|fleet| fleet.member().machine.clone()), ..self }
    }

    /// One that names no machine is left to services, so that no laptop stays up for it.
    fn is_for(&self, runtime: &Runtime) -> bool {
        runtime.engine.fleet().is_none_or(|fleet| match &self.machine {
            Some(machine) => *machine == fleet.member().machine,
            None => runtime.tenure == Tenure::Service,
        })
    }

    async fn save(&self, name: &str, store: &dyn Store) -> Result<(), Failure> {
        Ok(store.put_document(self.document(name)?).await?)
    }

    fn document(&self, name: &str) -> Result<Document, Failure> {
        let body = serde_json::to_vec(self).map_err(|error| Failure::invalid(error.to_string()))?.into();
        let plugins = self.start.plugins.iter().map(|pin| pin.digest).collect();
        Ok(Document { kind: KIND.into(), name: name.into(), body, plugins })
    }

    /// Deals with the time that is due, if one is, and gives the next.
    async fn advance(
        &mut self,
        name: &str,
        stored: Option<&Document>,
        runtime: &Runtime,
        now: Time,
    ) -> Result<Option<Time>, Failure> {
        let (calendar, store) = (self.timetable.calendar()?, runtime.engine.store());
        if let Some(due) = Timetable::due(&calendar, self.handled, now) {
            let key = format!("schedule/{name}/{}", calendar.show(due));
            let labels = BTreeMap::from([(LABEL.to_owned(), name.to_owned())]);
            let statuses = vec![RunStatus::Running, RunStatus::Waiting];
            let query = RunQuery { labels: labels.clone(), statuses, only_top_level: true, ..RunQuery::default() };
            // A fork has its original's labels, but no key.
            let own = store.runs(&query).await?.into_iter().filter(|row| row.summary.key.is_some());
            let unended = Vec::from_iter(own.map(|row| row.id));
            let turn = self.timetable.turn(due, now, RunId::for_key(&key), &unended);
            if let Turn::Started(_) = turn {
                let mut start = Start { key: Some(key), empty_stdin: true, ..self.start.clone() };
                start.labels.extend(labels);
                runtime.start(start, &format!("{} (schedule {name})", self.by)).await?;
            }
            let moved_on = Self { handled: due, last: Some((due, turn)), ..self.clone() };
            match store.fleet().zip(stored) {
                // Another member may have moved it on, paused it or removed it meanwhile.
                Some((fleet, stored)) => _ = fleet.swap_document(stored, moved_on.document(name)?.body).await?,
                None => moved_on.save(name, &**store).await?,
            }
            *self = moved_on;
        }
        Ok(calendar.next_after(self.handled))
    }
}

impl Runtime {
    /// Starts runs as they come due, for as long as it is polled.
    pub(crate) async fn keep_schedules(self: Arc<Self>) {
        loop {
            let changed = self.schedules.changed.notified();
            match self.attend_to_schedules().await {
                Some(wake) => _ = tokio::time::timeout(wake.since(SystemClock.now()).min(LONGEST_NAP), changed).await,
                None => changed.await,
            }
        }
    }

    /// Gives the time at which one next needs a look.
    pub(crate) async fn attend_to_schedules(&self) -> Option<Time> {
        let Ok(mut entries) = self.schedules.current(&*self.store).await else {
            return Some(SystemClock.now().after(TRY_AGAIN_AFTER));
        };
        for (name, Entry { schedule, wake, trouble, stored }) in entries.iter_mut() {
            wake.take_if(|_| schedule.as_ref().is_ok_and(|schedule| !schedule.is_for(self)));
            let now = SystemClock.now();
            let Some(schedule) = schedule.as_mut().ok().filter(|_| wake.is_some_and(|wake| wake <= now)) else {
                continue;
            };
            match schedule.advance(name, stored.as_ref(), self, now).await {
                Ok(next) => (*wake, *trouble) = (next, None),
                Err(failure) => {
                    if trouble.as_ref() != Some(&failure) {
                        crate::runtime::complain(format_args!("the schedule `{name}` cannot start its run: {failure}"));
                    }
                    (*wake, *trouble) = (Some(now.after(TRY_AGAIN_AFTER)), Some(failure));
                }
            }
        }
        entries.values().filter_map(|entry| entry.wake).min()
    }
}
