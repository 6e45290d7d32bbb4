//! Deletes runs, and gives their space back.
//!
//! Invariant: each step that frees space is a small transaction, so that other runs commit in between and a nearly
//! full disk has room for it. Checked by `purge_leaves_nothing_behind`.

use plane_graph::RunId;
use rusqlite::{Connection, params};

use super::logs::Log;
use crate::StoreError;

pub const RUNS_AT_ONCE: usize = 256;
/// No run can commit during a rewrite, which takes some seconds at this size.
const LARGEST_REWRITTEN: i64 = 1 << 30;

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
        // The last batch stays as an empty one of no run, so that its number is not given out again.
        "UPDATE OR REPLACE batches SET run = 0, first = 0, len = 0, hash = zeroblob(32), bytes = x''
         WHERE number = (SELECT max(number) FROM batches) AND run = ?",
        "DELETE FROM batches WHERE run = ?",
        "DELETE FROM terms WHERE run = ?",
        "DELETE FROM outlines WHERE run = ?",
        "DELETE FROM runs WHERE run = ?",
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

/// Writes what is left of the store anew, if there is the room and it takes no great time. Rows
/// that SQLite once moved can linger in the unused part of their former page, though they are deleted.
pub fn rewrite(db: &Connection) -> Result<(), StoreError> {
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    if db.query_one(size, [], |row| row.get::<_, i64>(0))? > LARGEST_REWRITTEN {
        return Ok(());
    }
    match db.execute_batch("VACUUM").map_err(StoreError::from) {
        Err(StoreError::Full) => Ok(()),
        rewritten => rewritten,
    }
}

/// Empties the write-ahead log, which holds earlier copies of the pages.
pub fn empty_wal(db: &Connection) -> Result<(), StoreError> {
    match db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        false => Ok(()),
        true => Err(StoreError::Other("the data is deleted, but a program that reads the store still holds it".into())),
    }
}
