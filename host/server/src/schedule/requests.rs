//! Adds, lists, pauses and removes schedules.
//!
//! Invariant: a change is on disk before it is acknowledged or acted on.

use std::{collections::BTreeMap, sync::Arc};

use plane_effects::Supplies;
use plane_engine::{Clock, SystemClock};
use plane_graph::{Failure, text::shorten};
use serde::{Deserialize, Serialize};

use super::{Entry, KIND, LABEL, Schedule, Timetable, Turn};
use crate::{
    Runtime,
    api::{Caller, Identity, Request, Role, Start},
};

type Entries = BTreeMap<String, Entry>;

/// Times are as in RFC 3339, with the offset of the schedule's zone.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ScheduleRow {
    pub name: String,
    /// None if it is damaged.
    pub timetable: Option<Timetable>,
    pub plugin: String,
    pub node: String,
    pub paused: bool,
    pub next: Option<String>,
    pub last_due: Option<String>,
    pub last: Option<Turn>,
    /// Why it starts no run.
    pub trouble: Option<Failure>,
}

impl Entry {
    fn row(&self, name: &str) -> ScheduleRow {
        let named = ScheduleRow { name: name.into(), ..ScheduleRow::default() };
        let Schedule { timetable, start, paused, handled, last, .. } = match &self.schedule {
            Ok(schedule) => schedule,
            Err(damage) => return ScheduleRow { trouble: Some(damage.clone()), ..named },
        };
        let calendar = timetable.calendar().ok();
        let calendar = calendar.as_ref();
        ScheduleRow {
            timetable: Some(timetable.clone()),
            plugin: start.plugins.first().map(|pin| pin.name.to_string()).unwrap_or_default(),
            node: start.node.clone(),
            paused: *paused,
            next: calendar
                .filter(|_| !paused)
                .and_then(|it| Some(it.show(it.next_after(SystemClock.now().max(*handled))?))),
            last_due: calendar.zip(*last).map(|(calendar, (due, _))| calendar.show(due)),
            last: last.map(|(_, turn)| turn),
            trouble: self.trouble.clone(),
            ..named
        }
    }
}

async fn put(runtime: &Runtime, entries: &mut Entries, name: &str, schedule: Schedule) -> Result<ScheduleRow, Failure> {
    schedule.save(name, &**runtime.engine.store()).await?;
    let entry = Entry::new(Ok(schedule));
    let row = entry.row(name);
    entries.insert(name.into(), entry);
    runtime.schedules.changed.notify_one();
    Ok(row)
}

fn find<'a>(entries: &'a Entries, name: &str) -> Result<&'a Entry, Failure> {
    let unknown = || Failure::unknown("schedule", name, entries.keys().map(String::as_str));
    entries.get(name).ok_or_else(|| Failure { kind: plane_graph::FailureKind::Missing, ..unknown() })
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AddSchedule {
    pub name: String,
    pub timetable: Timetable,
    /// Its id, key and supplies are not used.
    pub start: Start,
    pub replace: bool,
}

impl AddSchedule {
    /// What can be checked without a runtime.
    pub fn check(&self) -> Result<(), Failure> {
        const LONGEST_NAME: usize = 64;
        let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if !(1..=LONGEST_NAME).contains(&self.name.chars().count()) || !self.name.chars().all(is_plain) {
            return Err(Failure::invalid(format!("`{}` cannot name a schedule", shorten(&self.name, 80)))
                .hint(format!("use at most {LONGEST_NAME} letters, digits, `-`, `_` and `.`")));
        }
        if self.start.labels.contains_key(LABEL) {
            return Err(Failure::invalid(format!("a schedule sets the label `{LABEL}` itself")).hint("use another"));
        }
        if self.timetable.calendar()?.next_after(SystemClock.now()).is_none() {
            return Err(Failure::invalid(format!("the cron line `{}` is never due", self.timetable.cron))
                .hint("check that its month has its day"));
        }
        crate::api::check_names(None, &self.start.labels)?;
        self.start.permissions.refuse_variable_secrets()
    }
}

impl Request for AddSchedule {
    const NAME: &str = "add-schedule";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = ScheduleRow;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        self.start.admit(runtime, by).await
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<ScheduleRow, Failure> {
        self.check()?;
        let Self { name, timetable, start, replace } = self;
        // A mistake should show now, and not at half past two.
        runtime.settings_for(&start).await?;
        runtime.first_plugin(&start).await?.check_input(&start.node, &start.input)?;
        let start = Start { supplies: Supplies::default(), ..start };
        let (by, handled) = (caller.user.into(), SystemClock.now());
        let mut schedule =
            Schedule { timetable, start, by, paused: false, handled, last: None, machine: None }.tied(&*runtime.store);

        let mut entries = runtime.schedules.current(&*runtime.store).await?;
        match entries.get(&name).map(|entry| &entry.schedule) {
            Some(_) if !replace => {
                return Err(Failure::invalid(format!("there is a schedule `{name}` already"))
                    .hint("add `--replace`, or choose another name"));
            }
            Some(Ok(old)) => {
                let (was, is) = (&old.timetable, &schedule.timetable);
                let is_same_calendar = (&was.cron, &was.zone) == (&is.cron, &is.zone);
                schedule.handled = if is_same_calendar { old.handled } else { old.handled.max(handled) };
                (schedule.paused, schedule.last) = (old.paused, old.last);
            }
            Some(Err(_)) | None => {}
        }
        put(runtime, &mut entries, &name, schedule).await
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ListSchedules;

impl Request for ListSchedules {
    const NAME: &str = "list-schedules";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<ScheduleRow>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<ScheduleRow>, Failure> {
        Ok(runtime.schedules.current(&*runtime.store).await?.iter().map(|(name, entry)| entry.row(name)).collect())
    }
}

/// Times that pass while it is paused are never made up for.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PauseSchedule {
    pub name: String,
    pub paused: bool,
}

impl Request for PauseSchedule {
    const NAME: &str = "pause-schedule";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = ScheduleRow;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<ScheduleRow, Failure> {
        let mut entries = runtime.schedules.current(&*runtime.store).await?;
        let old = find(&entries, &self.name)?.schedule.clone()?;
        let handled = if old.paused { old.handled.max(SystemClock.now()) } else { old.handled };
        put(runtime, &mut entries, &self.name, Schedule { paused: self.paused, handled, ..old }).await
    }
}

/// The runs that it has started carry on.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RemoveSchedule {
    pub name: String,
}

impl Request for RemoveSchedule {
    const NAME: &str = "remove-schedule";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<(), Failure> {
        let mut entries = runtime.schedules.current(&*runtime.store).await?;
        find(&entries, &self.name)?;
        runtime.engine.store().delete_document(KIND, &self.name).await?;
        entries.remove(&self.name);
        Ok(())
    }
}
