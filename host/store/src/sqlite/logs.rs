//! The record itself: batches, chunks and letters.
//!
//! Invariant: a batch is added only by its run's latest owner, at the end of the log, and together
//! with its chunks.

use bytes::Bytes;
use plane_graph::{
    Digest, RunId, Seq,
    chain::{Batch, Head, Sealed},
};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::index;
use crate::{Claim, Commit, Fence, Indexed, Letter, StoreError};

/// What the store has on a run that has been claimed or has events.
pub struct Log {
    pub number: i64,
    fence: Fence,
    pub indexed: Option<Indexed>,
}

impl Log {
    pub fn find(db: &Connection, run: RunId) -> Result<Option<Self>, StoreError> {
        let mut select = db.prepare_cached("SELECT number, fence FROM logs WHERE id = ?")?;
        let found = select.query_row([run.to_string()], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?))).optional()?;
        let Some((number, fence)) = found else { return Ok(None) };
        Ok(Some(Self { number, fence: Fence(fence.cast_unsigned()), indexed: index::get(db, number)? }))
    }

    fn create(db: &Connection, run: RunId) -> Result<Self, StoreError> {
        let number = db.prepare_cached("INSERT INTO logs (id, fence) VALUES (?, 0)")?.insert([run.to_string()])?;
        Ok(Self { number, fence: Fence::NEW, indexed: None })
    }

    fn head(&self, db: &Connection) -> Result<Head, StoreError> {
        if let Some(indexed) = &self.indexed {
            return Ok(indexed.head);
        }
        let mut last = db.prepare_cached("SELECT len, hash FROM batches WHERE run = ? ORDER BY len DESC LIMIT 1")?;
        Ok(last.query_row([self.number], head).optional()?.unwrap_or_default())
    }
}

/// Reads a row that starts with `len, hash`.
pub fn head(row: &Row) -> rusqlite::Result<Head> {
    Ok(Head { len: row.get::<_, i64>(0)?.cast_unsigned(), hash: Digest(row.get(1)?) })
}

pub fn claim(db: &Connection, run: RunId) -> Result<Claim, StoreError> {
    let log = Log::find(db, run)?.map_or_else(|| Log::create(db, run), Ok)?;
    let fence = Fence(log.fence.0.wrapping_add(1));
    db.prepare_cached("UPDATE logs SET fence = ? WHERE number = ?")?.execute([fence.0.cast_signed(), log.number])?;
    Ok(Claim { fence, head: log.head(db)? })
}

pub fn commit(db: &Connection, commit: &Commit) -> Result<(), StoreError> {
    let log = Log::find(db, commit.run)?;
    let (fence, mut head) = match &log {
        Some(log) => (log.fence, log.head(db)?),
        None => (Fence::NEW, Head::default()),
    };
    let first = commit.sealed.as_ref().map_or(head.len, |sealed| sealed.batch.first);
    // Without a claim, a log that is not where its writer left it was started by another, or purged.
    if fence != commit.fence || (fence == Fence::NEW && first != head.len) {
        return Err(StoreError::Fenced);
    }
    if first != head.len {
        return Err(StoreError::Other(format!("event {first} cannot follow the {} in run {}", head.len, commit.run)));
    }

    let sealed = commit.sealed.as_ref().filter(|sealed| sealed.batch.head.len > first);
    if head.len > 0 || sealed.is_some() {
        let log = log.map_or_else(|| Log::create(db, commit.run), Ok)?;
        if let Some(sealed) = sealed {
            append(db, log.number, sealed)?;
            head = sealed.batch.head;
        }
        for plugin in &commit.pins {
            db.prepare_cached("INSERT OR IGNORE INTO pins VALUES (?, ?)")?.execute(params![log.number, plugin.0])?;
        }
        index::put(db, &log, head, &commit.summary, commit.wake)?;
    }
    for letter in &commit.consumed {
        db.prepare_cached("DELETE FROM letters WHERE id = ? AND recipient = ?")?
            .execute(params![letter.cast_signed(), commit.run.to_string()])?;
    }
    for (recipient, body) in &commit.outbox {
        db.prepare_cached("INSERT INTO letters (recipient, body) VALUES (?, ?)")?
            .execute(params![recipient.to_string(), &body[..]])?;
    }
    Ok(())
}

fn append(db: &Connection, run: i64, Sealed { batch, chunks }: &Sealed) -> Result<(), StoreError> {
    let (first, len) = (batch.first.cast_signed(), batch.head.len.cast_signed());
    let row = params![run, first, len, batch.head.hash.0, &batch.bytes[..]];
    db.prepare_cached("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?)")?.execute(row)?;
    for (digest, bytes) in chunks {
        let mut find = db.prepare_cached("SELECT number FROM chunks WHERE digest = ?")?;
        let chunk = match find.query_row([digest.0], |row| row.get(0)).optional()? {
            Some(chunk) => chunk,
            None => {
                db.prepare_cached("INSERT INTO chunks VALUES (NULL, ?, ?)")?.insert(params![digest.0, &bytes[..]])?
            }
        };
        db.prepare_cached("INSERT OR IGNORE INTO uses VALUES (?, ?)")?.execute([run, chunk])?;
    }
    Ok(())
}

pub fn batches(db: &Connection, run: RunId, from: Seq, enough: usize) -> Result<Vec<Batch>, StoreError> {
    let mut select = db.prepare_cached(
        "SELECT len, hash, first, bytes FROM batches
         WHERE run = (SELECT number FROM logs WHERE id = ?) AND len > ? ORDER BY len",
    )?;
    let mut rows = select.query(params![run.to_string(), i64::try_from(from).unwrap_or(i64::MAX)])?;
    let (mut batches, mut size) = (Vec::new(), 0);
    while let Some(row) = rows.next()? {
        let bytes: Vec<u8> = row.get(3)?;
        size += bytes.len();
        batches.push(Batch { first: row.get::<_, i64>(2)?.cast_unsigned(), head: head(row)?, bytes: bytes.into() });
        if size >= enough {
            break;
        }
    }
    Ok(batches)
}

pub fn chunks(db: &Connection, digests: &[Digest]) -> Result<Vec<Bytes>, StoreError> {
    let mut select = db.prepare_cached("SELECT bytes FROM chunks WHERE digest = ?")?;
    let chunk = |&digest: &Digest| {
        let found = select.query_row([digest.0], |row| row.get::<_, Vec<u8>>(0)).optional()?;
        StoreError::check_chunk(digest, found.map(Bytes::from))
    };
    digests.iter().map(chunk).collect()
}

pub fn inbox(db: &Connection, run: RunId) -> Result<Vec<Letter>, StoreError> {
    let mut select = db.prepare_cached("SELECT id, body FROM letters WHERE recipient = ? ORDER BY id")?;
    let letter =
        |row: &Row| Ok(Letter { id: row.get::<_, i64>(0)?.cast_unsigned(), body: row.get::<_, Vec<u8>>(1)?.into() });
    Ok(select.query_map([run.to_string()], letter)?.collect::<Result<_, _>>()?)
}
