//! `plane ls`.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use plane_engine::Touched;
use plane_graph::{Failure, Time, limits::parse_duration, text::shorten};
use plane_server::views::{List, Listed};
use plane_store::RunQuery;

use super::phrases::{moment, span, table};
use crate::{
    context::{Context, Error, Result, say},
    values::label,
};

const USUAL_LIMIT: u64 = 20;

/// List runs, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Only runs that are running, waiting, done, failed or cancelled
    #[arg(long, value_delimiter = ',')]
    status: Vec<String>,
    /// Only runs with this label
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// Only runs of the plugin with this name
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// Only runs that started since: `2h`, `2030-05-17` or `2030-05-17 09:30`
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only runs that started before this
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only runs that sent a request to this host, or tried to
    #[arg(long, value_name = "HOST[:PORT]")]
    host: Vec<String>,
    /// Only runs that touched a file with this in its path, or tried to
    #[arg(long, value_name = "TEXT")]
    file: Vec<String>,
    /// Only runs that used the build whose digest starts so
    #[arg(long)]
    digest: Vec<String>,
    /// Only runs in which this person approved something
    #[arg(long, value_name = "NAME")]
    approver: Vec<String>,
    /// Only runs in which a node failed with this in its message
    #[arg(long, value_name = "TEXT")]
    error: Vec<String>,
    /// Also list runs that have been cleared, and set no limit
    #[arg(short, long)]
    all: bool,
    /// List at most this many [default: 20, or all with --json]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<u64>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let limit = self.limit.or((!self.all && !context.json).then_some(USUAL_LIMIT));
        let bound = |text: &Option<String>| text.as_deref().map(instant).transpose().map_err(Error::Usage);
        let query = RunQuery {
            statuses: self
                .status
                .iter()
                .map(|name| plane_server::views::status_named(name))
                .collect::<Result<_, _>>()
                .map_err(Error::Usage)?,
            labels: self.label.iter().map(|text| label(text)).collect::<Result<_>>()?,
            since: bound(&self.since)?,
            until: bound(&self.until)?,
            plugin: self.plugin,
            include_cleared: self.all,
            // One more tells whether the list is whole.
            limit: limit.map(|limit| limit.saturating_add(1)),
            ..RunQuery::default()
        };
        let touched = (self.host.into_iter().map(Touched::Host))
            .chain(self.file.into_iter().map(Touched::File))
            .chain(self.digest.into_iter().map(Touched::Digest))
            .chain(self.approver.into_iter().map(Touched::Approver))
            .chain(self.error.into_iter().map(Touched::Error));
        let mut runs = context.call(&List(query, touched.collect())).await?;
        let has_more = limit.is_some_and(|limit| runs.len() as u64 > limit);
        runs.truncate(runs.len() - usize::from(has_more));
        let heading = ["RUN", "STATUS", "WHAT", "STARTED", "TOOK", "NODES", ""].map(String::from);
        context
            .print(&runs, || table((!runs.is_empty()).then_some(heading).into_iter().chain(runs.iter().map(row))))?;
        match (context.json, has_more, runs.is_empty()) {
            (false, true, _) => say("there are more; `--limit` or `--all` lists them"),
            (false, false, true) => say("no runs"),
            _ => {}
        }
        Ok(())
    }
}

fn row(run: &Listed) -> [String; 7] {
    let mut notes = Vec::from_iter((run.pending > 0).then(|| format!("{} pending", run.pending)));
    notes.extend(run.parent.map(|parent| format!("child of {parent}")));
    notes.extend(run.labels.iter().map(|(name, value)| format!("{name}={value}")));
    [
        run.id.to_string(),
        run.status.name().into(),
        shorten(&format!("{} {}", run.plugin, run.node), 40),
        moment(run.started),
        run.ended.map(|ended| span(ended.0.since(run.started.0))).unwrap_or_default(),
        run.nodes.to_string(),
        shorten(&notes.join(" "), 80),
    ]
}

/// Reads a date, which is local unless it has an offset, or a span before now.
pub fn instant(text: &str) -> Result<Time, Failure> {
    let text = text.trim();
    let local =
        || text.parse::<DateTime>().and_then(|it| it.to_zoned_datetime(TimeZone::system())).map(|it| it.timestamp());
    let micros = |instant: Timestamp| Time(instant.as_microsecond().max(0).cast_unsigned());
    if let Ok(instant) = text.parse().or_else(|_| local()) {
        return Ok(micros(instant));
    }
    let span = parse_duration(text.strip_suffix(" ago").unwrap_or(text)).map_err(|_| {
        Failure::invalid(format!("`{text}` is not a time"))
            .hint("write it like `30m`, `2h`, `2030-05-17` or `2030-05-17 09:30`")
    })?;
    Ok(Time(micros(Timestamp::now()).0.saturating_sub(Time::default().after(span).0)))
}
