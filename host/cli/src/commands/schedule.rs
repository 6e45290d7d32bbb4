//! `plane schedule`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use plane_effects::Supplies;
use plane_server::schedule::{
    AddSchedule, Calendar, ListSchedules, Missed, Overlap, PauseSchedule, RemoveSchedule, ScheduleRow, Timetable, Turn,
};

use super::run::Plan;
use crate::context::{Context, Error, Result};

/// Start runs at set times
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a schedule. After the cron line, it takes what `plane run` does
    Add(Box<Add>),
    /// List the schedules, with their last and next times
    #[command(visible_alias = "list")]
    Ls,
    /// Start no runs until it is resumed
    Pause { name: String },
    /// Start runs again, from its next time on
    Resume { name: String },
    /// Remove a schedule. Its runs carry on
    #[command(visible_alias = "remove")]
    Rm { name: String },
}

#[derive(clap::Args)]
struct Add {
    name: String,
    /// Minute, hour, day of the month, month and day of the week, in quotes: '30 2 * * mon-fri'
    cron: String,
    #[command(flatten)]
    plan: Plan,
    /// The time zone, such as Europe/London [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// After downtime, start one run for all the missed times, or none
    #[arg(long, default_value = "once", value_parser = either(("once", Missed::Once), ("skip", Missed::Skip)))]
    missed: Missed,
    /// Whether to start a run while an earlier one has not ended
    #[arg(long, default_value = "skip", value_parser = either(("skip", Overlap::Skip), ("allow", Overlap::Allow)))]
    overlap: Overlap,
    /// Take the place of the schedule of this name, if there is one
    #[arg(long)]
    replace: bool,
}

fn either<T: Copy + Send + Sync + 'static>(
    first: (&'static str, T),
    second: (&'static str, T),
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new([first.0, second.0]).map(move |typed| if typed == first.0 { first.1 } else { second.1 })
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let row = match self.action.unwrap_or(Action::Ls) {
            Action::Add(add) => match add.request(context).await? {
                Some(request) => context.call(&request).await?,
                None => return Ok(()),
            },
            Action::Pause { name } => context.call(&PauseSchedule { name, paused: true }).await?,
            Action::Resume { name } => context.call(&PauseSchedule { name, paused: false }).await?,
            Action::Rm { name } => {
                context.call(&RemoveSchedule { name: name.clone() }).await?;
                return context.confirm("removed", &name);
            }
            Action::Ls => {
                let none = "there are no schedules; add one with `plane schedule add`";
                return context.list(&context.call(&ListSchedules).await?, none, lines);
            }
        };
        context.print(&row, || lines(&row))
    }
}

impl Add {
    /// None if it printed help instead.
    async fn request(self, context: &Context) -> Result<Option<AddSchedule>> {
        let Self { name, cron, plan, tz, missed, overlap, replace } = self;
        let zone = tz.map_or_else(Calendar::local_zone, Ok).map_err(Error::Usage)?;
        let timetable = Timetable { cron, zone, missed, overlap };
        timetable.calendar().map_err(Error::Usage)?;
        let Some(start) = plan.prepare(context).await? else { return Ok(None) };
        let request = AddSchedule { name, timetable, start, replace };
        request.check().map_err(Error::Usage)?;
        check_secrets(&request.start).map(|()| Some(request))
    }
}

/// Only to find a mistake now: each run reads its secrets afresh, on the runtime's machine.
pub fn check_secrets(start: &plane_server::api::Start) -> Result {
    if !crate::remote::is_chosen() {
        Supplies::gather(&start.permissions.grants).map_err(Error::Usage)?;
    }
    Ok(())
}

fn lines(row: &ScheduleRow) -> Vec<String> {
    let ScheduleRow { name, timetable, plugin, node, paused, next, last_due, last, trouble } = row;
    let what = timetable.as_ref().map(|it| format!(": {plugin} {node} at '{}' in {}", it.cron, it.zone));
    let next = next.as_ref().map(|time| format!("  next  {time}")).or(paused.then(|| "  paused".into()));
    let last = last_due.as_ref().zip(*last).map(|(due, turn)| match turn {
        Turn::Started(run) => format!("  last  {due}  started {run}"),
        Turn::Missed => format!("  last  {due}  missed"),
        Turn::Overlapped(run) => format!("  last  {due}  skipped, as {run} had not ended"),
    });
    let (error, hint) = trouble.as_ref().map(|it| (format!("  error {it}"), it.hint.as_ref())).unzip();
    let hint = hint.flatten().map(|hint| format!("  hint  {hint}"));
    [Some(format!("{name}{}", what.unwrap_or_default())), next, last, error, hint].into_iter().flatten().collect()
}
