//! The SQLite store's side of [`Archive`].

use std::{collections::HashMap, path::Path};

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{Digest, RunId, Seq, chain::Batch};
use rusqlite::{Connection, OptionalExtension, Row, params};
use tokio::sync::watch;

use super::{Sqlite, index, logs, purge};
use crate::{Archive, Change, Changes, Peek, StoreError, archive::unless_damaged};

const SEAL_PAGE_BYTES: usize = 1 << 20;
/// How much of one run is peeked at, and of all.
const PEEKED_BYTES: [usize; 2] = [16 << 10, 4 << 20];

#[async_trait]
impl Archive for Sqlite {
    async fn changes(&self, after: u64, most: u32) -> Result<Changes, StoreError> {
        self.read(move |db| changes(db, after, most)).await
    }

    async fn peek(&self, places: Vec<(RunId, Seq)>) -> Result<Vec<Peek>, StoreError> {
        self.read(move |db| {
            let [each, mut room] = PEEKED_BYTES;
            let peek = |&(run, from): &(RunId, Seq)| {
                let indexed = unless_damaged(logs::Log::find(db, run))?.and_then(|log| log.indexed);
                let batches = if room > 0 { unless_damaged(logs::batches(db, run, from, each))? } else { Vec::new() };
                room = room.saturating_sub(batches.iter().map(|batch| batch.bytes.len()).sum());
                Ok(Peek { indexed, batches })
            };
            places.iter().map(peek).collect()
        })
        .await
    }

    fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    async fn seals(&self, from: u64) -> Result<Vec<(u64, Bytes)>, StoreError> {
        let Ok(from) = i64::try_from(from) else { return Ok(Vec::new()) };
        self.read(move |db| {
            let mut select = db.prepare_cached("SELECT number, bytes FROM seals WHERE number >= ? ORDER BY number")?;
            let (mut rows, mut seals, mut size) = (select.query([from])?, Vec::new(), 0);
            while size < SEAL_PAGE_BYTES
                && let Some(row) = rows.next()?
            {
                let (number, bytes) = seal(row)?;
                size += bytes.len();
                seals.push((number, bytes));
            }
            Ok(seals)
        })
        .await
    }

    async fn last_seal(&self) -> Result<Option<(u64, Bytes)>, StoreError> {
        let last = "SELECT number, bytes FROM seals ORDER BY number DESC LIMIT 1";
        self.read(move |db| Ok(db.query_row(last, [], seal).optional()?)).await
    }

    async fn add_seal(&self, number: u64, seal: Bytes) -> Result<(), StoreError> {
        let add = move |db: &Connection| {
            let mut insert = db.prepare_cached("INSERT OR IGNORE INTO seals VALUES (?, ?)")?;
            if insert.execute(params![number.cast_signed(), &seal[..]])? == 1 {
                Ok(())
            } else {
                Err(StoreError::Fenced)
            }
        };
        self.writer.write(add).await
    }

    async fn erase(&self, run: RunId, batches: Vec<Batch>, unused: Vec<Digest>) -> Result<(), StoreError> {
        self.writer.write(move |db| erase(db, run, &batches, &unused)).await
    }

    async fn scrub(&self) -> Result<(), StoreError> {
        self.writer.alone(|db| Ok(db.execute_batch("VACUUM")?)).await?;
        self.writer.alone(purge::empty_wal).await
    }

    async fn back_up(&self, to: &Path) -> Result<(), StoreError> {
        Self::copy(&self.path, to).await
    }

    async fn document_kinds(&self) -> Result<Vec<String>, StoreError> {
        let select = "SELECT DISTINCT kind FROM documents ORDER BY kind";
        self.read(move |db| Ok(db.prepare(select)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)).await
    }

    async fn terms_position(&self) -> Result<u64, StoreError> {
        let select = "SELECT position FROM terms_position";
        self.read(move |db| Ok(db.query_one(select, [], |row| row.get::<_, i64>(0))?.cast_unsigned())).await
    }

    async fn add_terms(&self, terms: Vec<(RunId, Vec<String>)>, span: [u64; 2]) -> Result<(), StoreError> {
        let add = move |db: &Connection| {
            let mut insert =
                db.prepare_cached("INSERT OR IGNORE INTO terms SELECT ?, number FROM logs WHERE id = ?")?;
            for (run, terms) in &terms {
                let run = run.to_string();
                terms.iter().try_for_each(|term| insert.execute([term, &run]).map(drop))?;
            }
            let advance = "UPDATE terms_position SET position = ?2 WHERE position = ?1";
            Ok(db.prepare_cached(advance)?.execute(span.map(u64::cast_signed)).map(drop)?)
        };
        self.writer.write(add).await
    }

    async fn save_outline(&self, run: RunId, len: Seq, parts: Vec<Bytes>) -> Result<(), StoreError> {
        let save = move |db: &Connection| {
            let Some(log) = logs::Log::find(db, run)? else { return Ok(()) };
            db.execute("DELETE FROM outlines WHERE run = ?", [log.number])?;
            let mut insert = db.prepare("INSERT INTO outlines VALUES (?, ?, ?, ?)")?;
            for (part, bytes) in (0..).zip(&parts) {
                insert.execute(params![log.number, len.cast_signed(), part, &bytes[..]])?;
            }
            Ok(())
        };
        self.writer.write(save).await
    }

    async fn outline_part(&self, run: RunId, len: Seq, part: u32) -> Result<Option<Bytes>, StoreError> {
        self.read(move |db| {
            let mut select = db.prepare_cached(
                "SELECT bytes FROM outlines WHERE run = (SELECT number FROM logs WHERE id = ?) AND len = ? AND part = ?",
            )?;
            let found = select.query_row(params![run.to_string(), len.cast_signed(), part], |row| row.get::<_, Vec<u8>>(0));
            Ok(found.optional()?.map(Bytes::from))
        })
        .await
    }
}

fn seal(row: &Row) -> rusqlite::Result<(u64, Bytes)> {
    Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get::<_, Vec<u8>>(1)?.into()))
}

fn changes(db: &Connection, after: u64, most: u32) -> Result<Changes, StoreError> {
    let mut added = db
        .prepare_cached("SELECT len, hash, first, run, number FROM batches WHERE number > ? ORDER BY number LIMIT ?")?;
    let mut about = db.prepare_cached(
        "SELECT id, status IS NOT 'running' FROM logs LEFT JOIN runs ON run = number WHERE number = ?",
    )?;
    let mut rows = added.query([after.cast_signed(), most.into()])?;
    let (mut changes, mut places, mut count) = (Changes { position: after, ..Changes::default() }, HashMap::new(), 0);
    while let Some(row) = rows.next()? {
        let (head, from, number) = (logs::head(row)?, row.get::<_, i64>(2)?.cast_unsigned(), row.get::<_, i64>(3)?);
        (changes.position, count) = (row.get::<_, i64>(4)?.cast_unsigned(), count + 1);
        if let Some(change) = places.get(&number).and_then(|&place: &usize| changes.runs.get_mut(place)) {
            change.head = head;
        } else if let Some((run, resting)) =
            about.query_row([number], |row| Ok((index::id(row)?, row.get(1)?))).optional()?
        {
            places.insert(number, changes.runs.len());
            changes.runs.push(Change { run, from, head, resting });
        }
    }
    Ok(Changes { has_more: count == most, ..changes })
}

fn erase(db: &Connection, run: RunId, batches: &[Batch], unused: &[Digest]) -> Result<(), StoreError> {
    let Some(logs::Log { number, .. }) = logs::Log::find(db, run)? else { return Ok(()) };
    for Batch { head, bytes, .. } in batches {
        db.prepare_cached("UPDATE batches SET bytes = ? WHERE run = ? AND len = ? AND hash = ?")?.execute(params![
            &bytes[..],
            number,
            head.len.cast_signed(),
            head.hash.0
        ])?;
    }
    for digest in unused {
        db.prepare_cached("DELETE FROM uses WHERE run = ? AND chunk = (SELECT number FROM chunks WHERE digest = ?)")?
            .execute(params![number, digest.0])?;
        db.prepare_cached(
            "DELETE FROM chunks WHERE digest = ? AND NOT EXISTS (SELECT 1 FROM uses WHERE chunk = number)",
        )?
        .execute([digest.0])?;
    }
    Ok(db.execute("DELETE FROM terms WHERE run = ?", [number]).map(drop)?)
}
