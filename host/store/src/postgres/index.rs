//! The list of runs: what each is, and when it wakes.

use plane_graph::{RunId, Time, fold::Summary, value::encode};
use tokio_postgres::{Row, types::ToSql};

use super::{link::Link, rows};
use crate::{
    Frontier, Indexed, RunQuery, RunRow, StoreError, TermQuery,
    columns::{self, instant},
};

/// None for a run that the index lacks.
pub fn indexed(row: &Row) -> Result<Option<Indexed>, StoreError> {
    if row.try_get::<_, Option<&[u8]>>("summary")?.is_none() {
        return Ok(None);
    }
    Ok(Some(Indexed {
        head: rows::head(row)?,
        summary: rows::summary(row)?,
        wake: columns::wake(row.try_get("wake")?),
    }))
}

/// A run's head and wake-up are not a part of the index here, and stay as they are.
pub async fn restore(link: &Link, run: RunId, summary: &Summary) -> Result<(), StoreError> {
    let update = "UPDATE runs SET (unlisted, summary, status, plugin, started, child, cleared, pending, labels)
        = (false, $2, $3, $4, $5, $6, $7, $8, string_to_array($9, ' ')) WHERE id = $1 AND summary IS NULL AND len > 0";
    let (id, encoded, labels) = (run.to_string(), encode(summary), rows::labels(&summary.labels));
    let (status, plugin, started) = (summary.status.name(), summary.plugin.as_bytes(), instant(summary.started));
    let (child, pending) = (summary.parent.is_some(), summary.pending > 0);
    link.run(update, &[&id, &&encoded[..], &status, &plugin, &started, &child, &summary.cleared, &pending, &labels])
        .await
}

pub async fn frontier(link: &Link, now: Time) -> Result<Frontier, StoreError> {
    let due = "SELECT id FROM runs WHERE turn IS NOT NULL UNION SELECT id FROM runs WHERE due <= $1
        UNION SELECT id FROM runs WHERE owner IS NOT NULL AND wake <= $1 UNION SELECT recipient FROM letters";
    let next = "SELECT least((SELECT min(due) FROM runs WHERE due > $1),
        (SELECT min(wake) FROM runs WHERE owner IS NOT NULL AND wake > $1))";
    let next_wake = link.first::<i64>(next, &[&instant(now)]).await?.map(|time| Time(time.cast_unsigned()));
    Ok(Frontier { due: link.all(due, &[&instant(now)], rows::id).await?, next_wake })
}

#[derive(Default)]
struct Select {
    conditions: String,
    values: Vec<Box<dyn ToSql + Sync + Send>>,
}

impl Select {
    /// Gives the placeholder that stands for `value`.
    fn bind(&mut self, value: impl ToSql + Sync + Send + 'static) -> String {
        self.values.push(Box::new(value));
        format!("${}", self.values.len())
    }

    /// Each `?` in `condition` stands for `value`.
    fn require(&mut self, condition: &str, value: impl ToSql + Sync + Send + 'static) {
        let placeholder = self.bind(value);
        self.conditions.extend([" AND ", &condition.replace('?', &placeholder)]);
    }
}

pub async fn runs(link: &Link, query: &RunQuery) -> Result<Vec<RunRow>, StoreError> {
    let mut select = Select::default();
    if let Some(prefix) = &query.prefix {
        select.require("id >= ? AND id < (? || '~')", prefix.to_lowercase().replace('\0', " "));
    }
    if let Some(after) = query.after {
        select.require("number < (SELECT number FROM runs WHERE id = ?)", after.to_string());
    }
    if !query.statuses.is_empty() {
        select.require("status = ANY (?)", Vec::from_iter(query.statuses.iter().map(|status| status.name())));
    }
    if let Some(plugin) = &query.plugin {
        select.require("plugin = ?", plugin.clone().into_bytes());
    }
    if let Some(labels) = rows::labels(&query.labels) {
        select.require("labels IS NOT NULL AND labels @> string_to_array(?, ' ')", labels);
    }
    for TermQuery { starts, contains } in &query.terms {
        let contains = select.bind(contains.clone().into_bytes());
        let condition = format!(
            r"number IN (SELECT run FROM terms WHERE substring(term FOR 128) >= substring(?::bytea FOR 128)
              AND substring(term FOR 128) < (substring(?::bytea FOR 128) || '\xff'::bytea)
              AND position(?::bytea IN term) = 1 AND position({contains}::bytea IN term) > 0)"
        );
        select.require(&condition, starts.clone().into_bytes());
    }
    for (condition, bound) in [("started >= ?", query.since), ("started <= ?", query.until)] {
        if let Some(bound) = bound {
            select.require(condition, instant(bound));
        }
    }
    for (condition, wanted) in
        [("pending", query.only_pending), ("NOT child", query.only_top_level), ("NOT cleared", !query.include_cleared)]
    {
        if wanted {
            select.conditions.extend([" AND ", condition]);
        }
    }
    let limit = select.bind(query.limit.map(rows::signed));
    // Adding 0 keeps the planner from walking all runs in order when another index narrows the search.
    let order = if query.prefix.is_some() || !query.labels.is_empty() { "number + 0" } else { "number" };
    let Select { conditions, values } = select;
    let sql = format!(
        "SELECT id, summary FROM runs WHERE summary IS NOT NULL{conditions} ORDER BY {order} DESC LIMIT {limit}"
    );
    let values = Vec::from_iter(values.iter().map(|value| &**value as &(dyn ToSql + Sync)));
    link.all(&sql, &values, |row| Ok(RunRow { id: rows::id(row)?, summary: rows::summary(row)? })).await
}
