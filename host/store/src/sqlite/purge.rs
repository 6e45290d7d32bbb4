//! Deletes runs, and gives their space back.
//!
//! Invariant: each step is a small transaction, so that other runs commit in between and a nearly
//! full disk has room for it. Checked by `purge_leaves_nothing_behind`.

use plane_graph::RunId;
use rusqlite::{Connection, params};

use super::logs::Log;
use crate::StoreError;

pub const RUNS_AT_ONCE: usize = 256;

pub fn delete(db: &Connection, run: RunId) -> Result<(), StoreError> {
    let Some(log) = Log::find(db, run)? else { return Ok(()) };
    for (name, value) in log.indexed.iter().flat_map(|indexed| &indexed.summary.labels) {
        db.prepare_cached("DELETE FROM labels WHERE name = ? AND value = ? AND run = ?")?
            .execute(params![name, value, log.number])?;
    }
    for sql in [
        "DELETE FROM chunks WHERE number IN (SELECT chunk FROM uses WHERE run = ?1)
         AND NOT EXISTS (SELECT 1 FROM uses WHERE chunk = number AND run != ?1)",
        "DELETE FROM uses WHERE run = ?",
        "DELETE FROM pins WHERE run = ?",
        "DELETE FROM batches WHERE run = ?",
        "DELETE FROM runs WHERE run = ?",
        "DELETE FROM unindexed WHERE run = ?",
        "DELETE FROM logs WHERE number = ?",
    ] {
        db.prepare_cached(sql)?.execute([log.number])?;
    }
    Ok(())
}

/// Cuts some free pages off the file, and tells whether there were any.
pub fn shrink(db: &Connection) -> Result<bool, StoreError> {
    let mut vacuum = db.prepare_cached("PRAGMA incremental_vacuum(512)")?;
    let pages = vacuum.query_map([], |_| Ok(()))?.collect::<Result<Vec<()>, _>>()?;
    Ok(!pages.is_empty())
}

/// Empties the write-ahead log, which holds earlier copies of the pages.
pub fn empty_wal(db: &Connection) -> Result<(), StoreError> {
    match db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        false => Ok(()),
        true => {
            Err(StoreError::Other("the runs are deleted, but a program that reads the store holds their space".into()))
        }
    }
}
