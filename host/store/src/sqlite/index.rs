//! The list of runs: what each is, and when it wakes.
//!
//! Invariant: these tables hold nothing that the logs do not, and a commit writes only to those of
//! their pages whose meaning it changes.

use plane_graph::{
    RunId, Time,
    chain::Head,
    fold::Summary,
    value::{decode, encode},
};
use rusqlite::{
    Connection, OptionalExtension, Params, Row, params, params_from_iter,
    types::{FromSqlError, Value},
};

use super::logs::{self, Log};
use crate::{
    Frontier, Indexed, RunQuery, RunRow, StoreError, TermQuery, Wake,
    columns::{self, instant},
};

pub fn get(db: &Connection, run: i64) -> Result<Option<Indexed>, StoreError> {
    let mut select = db.prepare_cached("SELECT len, hash, summary, wake FROM runs WHERE run = ?")?;
    let indexed = select.query_row([run], |row| {
        Ok(Indexed { head: logs::head(row)?, summary: summary(row, 2)?, wake: columns::wake(row.get(3)?) })
    });
    Ok(indexed.optional()?)
}

pub fn put(db: &Connection, log: &Log, head: Head, summary: &Summary, wake: Wake) -> Result<(), StoreError> {
    let (run, len, encoded) = (log.number, head.len.cast_signed(), encode(summary));
    let (status, pending) = (summary.status.name(), summary.pending > 0);
    let (plugin, started, child) = (summary.plugin.as_str(), instant(summary.started), summary.parent.is_some());
    let wake_at = columns::of_wake(wake);
    let row = params![run, status, plugin, started, child, summary.cleared, len, head.hash.0, &encoded[..]];
    let Some(before) = &log.indexed else {
        db.prepare_cached("INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?10, ?11, ?7, ?8, ?9)")?
            .execute(&*[row, params![pending, wake_at]].concat())?;
        // A run's labels are those of its first event.
        for (name, value) in &summary.labels {
            db.prepare_cached("INSERT OR IGNORE INTO labels VALUES (?, ?, ?)")?.execute(params![name, value, run])?;
        }
        return Ok(());
    };
    if before.head != head || before.summary != *summary {
        db.prepare_cached(
            "UPDATE runs SET status = ?2, plugin = ?3, started = ?4, child = ?5, cleared = ?6, len = ?7, hash = ?8,
             summary = ?9 WHERE run = ?1",
        )?
        .execute(row)?;
    }
    // Setting an indexed column rewrites its index, even to the same value.
    if before.wake != wake {
        db.prepare_cached("UPDATE runs SET wake = ? WHERE run = ?")?.execute(params![wake_at, run])?;
    }
    if (before.summary.pending > 0) != pending {
        db.prepare_cached("UPDATE runs SET pending = ? WHERE run = ?")?.execute(params![pending, run])?;
    }
    Ok(())
}

pub fn restore(db: &Connection, run: RunId, indexed: &Indexed) -> Result<(), StoreError> {
    match Log::find(db, run)? {
        Some(log) if log.indexed.is_none() => put(db, &log, indexed.head, &indexed.summary, indexed.wake),
        _ => Ok(()),
    }
}

pub fn unindexed(db: &Connection) -> Result<Vec<RunId>, StoreError> {
    let missing = "SELECT id FROM logs WHERE number NOT IN (SELECT run FROM runs)
                   AND EXISTS (SELECT 1 FROM batches WHERE run = number) ORDER BY number";
    ids(db, missing, [])
}

pub fn frontier(db: &Connection, now: Time) -> Result<Frontier, StoreError> {
    let due = "SELECT id FROM runs CROSS JOIN logs ON number = run WHERE wake <= ? UNION SELECT recipient FROM letters";
    let mut next = db.prepare_cached("SELECT min(wake) FROM runs WHERE wake > ?")?;
    let next_wake = next.query_one([instant(now)], |row| row.get::<_, Option<i64>>(0))?;
    Ok(Frontier { due: ids(db, due, [instant(now)])?, next_wake: next_wake.map(|time| Time(time.cast_unsigned())) })
}

pub fn runs(db: &Connection, query: &RunQuery) -> Result<Vec<RunRow>, StoreError> {
    // A cross join fixes the order of the loops: the table that narrows the search comes first.
    let tables = if query.prefix.is_some() { "logs CROSS JOIN runs" } else { "runs CROSS JOIN logs" };
    let mut sql = format!("SELECT id, summary FROM {tables} ON number = run WHERE true");
    let mut values: Vec<Value> = Vec::new();
    let mut require = |condition: &str, given: &[Value]| {
        sql.extend([" AND ", condition]);
        values.extend_from_slice(given);
    };
    if let Some(prefix) = query.prefix.as_ref().map(|prefix| prefix.to_lowercase()) {
        require("id >= ? AND id < ?", &[prefix.clone().into(), format!("{prefix}~").into()]);
    }
    if let Some(after) = query.after {
        require("run < (SELECT number FROM logs WHERE id = ?)", &[after.to_string().into()]);
    }
    if !query.statuses.is_empty() {
        let names: Vec<Value> = query.statuses.iter().map(|status| status.name().to_owned().into()).collect();
        require(&format!("status IN ({})", vec!["?"; names.len()].join(", ")), &names);
    }
    if let Some(plugin) = &query.plugin {
        require("plugin = ?", &[plugin.clone().into()]);
    }
    for (name, value) in &query.labels {
        require(
            "run IN (SELECT run FROM labels WHERE name = ? AND value = ?)",
            &[name, value].map(|it| it.clone().into()),
        );
    }
    for TermQuery { starts, contains } in &query.terms {
        require(
            "run IN (SELECT run FROM terms WHERE term >= ? AND term < ? AND instr(term, ?))",
            &[starts.clone().into(), format!("{starts}{}", char::MAX).into(), contains.clone().into()],
        );
    }
    for (condition, bound) in [("started >= ?", query.since), ("started <= ?", query.until)] {
        if let Some(bound) = bound {
            require(condition, &[instant(bound).into()]);
        }
    }
    for (condition, wanted) in
        [("pending", query.only_pending), ("NOT child", query.only_top_level), ("NOT cleared", !query.include_cleared)]
    {
        if wanted {
            require(condition, &[]);
        }
    }
    sql.push_str(" ORDER BY run DESC LIMIT ?");
    values.push(query.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1).into());
    let mut select = db.prepare_cached(&sql)?;
    let rows = select.query_map(params_from_iter(values), |row| Ok(RunRow { id: id(row)?, summary: summary(row, 1)? }));
    Ok(rows?.collect::<Result<_, _>>()?)
}

fn ids(db: &Connection, sql: &str, values: impl Params) -> Result<Vec<RunId>, StoreError> {
    Ok(db.prepare_cached(sql)?.query_map(values, id)?.collect::<Result<_, _>>()?)
}

pub fn id(row: &Row) -> rusqlite::Result<RunId> {
    Ok(row.get_ref(0)?.as_str()?.parse().map_err(FromSqlError::other)?)
}

fn summary(row: &Row, column: usize) -> rusqlite::Result<Summary> {
    Ok(decode(row.get_ref(column)?.as_blob()?).map_err(FromSqlError::other)?)
}
