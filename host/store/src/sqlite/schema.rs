//! Opens a store's file, and lays out a new one.
//!
//! Invariant: nothing is written to a file until it is known to be empty, or a store of this format.
//! Checked by `other_files_are_refused_untouched`.

use std::{fs, path::Path, time::Duration};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use crate::StoreError;

/// `plan` in ASCII.
const APPLICATION_ID: i64 = 0x706c_616e;
const FORMAT: i64 = 1;
const SMALLEST_DATABASE: u64 = 512;
/// Only another program, or a checkpoint that waits for a reader, is ever kept waiting.
const PATIENCE: Duration = Duration::from_secs(30);

const RECORD_TABLES: &[&str] =
    &["logs", "batches", "chunks", "uses", "plugins", "pins", "letters", "documents", "seals"];
const INDEX_TABLES: &[&str] = &["runs", "labels", "terms", "terms_position", "outlines"];

/// Other tables name a run by its `number`, which grows, so that runs in progress share pages.
const RECORD: &str = "
    CREATE TABLE logs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, fence INTEGER NOT NULL) STRICT;
    CREATE TABLE batches (
        number INTEGER PRIMARY KEY, run INTEGER NOT NULL, first INTEGER NOT NULL, len INTEGER NOT NULL,
        hash BLOB NOT NULL, bytes BLOB NOT NULL
    ) STRICT;
    CREATE UNIQUE INDEX batches_in_order ON batches (run, len);
    CREATE TABLE chunks (number INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL) STRICT;
    CREATE TABLE uses (run INTEGER, chunk INTEGER, PRIMARY KEY (run, chunk)) STRICT, WITHOUT ROWID;
    CREATE INDEX uses_by_chunk ON uses (chunk);
    CREATE TABLE plugins (digest BLOB NOT NULL UNIQUE, interpreter BLOB, wasm BLOB NOT NULL) STRICT;
    CREATE TABLE pins (run INTEGER, plugin BLOB, PRIMARY KEY (run, plugin)) STRICT, WITHOUT ROWID;
    CREATE TABLE letters (id INTEGER PRIMARY KEY AUTOINCREMENT, recipient TEXT NOT NULL, body BLOB NOT NULL) STRICT;
    CREATE INDEX letters_by_recipient ON letters (recipient);
    CREATE TABLE documents (kind TEXT, name TEXT, body BLOB NOT NULL, plugins BLOB NOT NULL, PRIMARY KEY (kind, name))
        STRICT;
    CREATE TABLE seals (number INTEGER PRIMARY KEY, bytes BLOB NOT NULL) STRICT;
";

/// Replaces the index tables with empty ones.
pub const EMPTY_INDEX: &str = "
    DROP TABLE IF EXISTS runs;
    DROP TABLE IF EXISTS labels;
    DROP TABLE IF EXISTS terms;
    DROP TABLE IF EXISTS terms_position;
    DROP TABLE IF EXISTS outlines;
    CREATE TABLE runs (
        run INTEGER PRIMARY KEY, status TEXT NOT NULL, plugin TEXT NOT NULL, started INTEGER NOT NULL,
        child INTEGER NOT NULL, cleared INTEGER NOT NULL, pending INTEGER NOT NULL, wake INTEGER,
        len INTEGER NOT NULL, hash BLOB NOT NULL, summary BLOB NOT NULL
    ) STRICT;
    CREATE INDEX runs_by_wake ON runs (wake) WHERE wake IS NOT NULL;
    CREATE INDEX runs_pending ON runs (run) WHERE pending;
    CREATE TABLE labels (name TEXT, value TEXT, run INTEGER, PRIMARY KEY (name, value, run)) STRICT, WITHOUT ROWID;
    CREATE TABLE terms (term TEXT, run INTEGER, PRIMARY KEY (term, run)) STRICT, WITHOUT ROWID;
    CREATE INDEX terms_by_run ON terms (run);
    CREATE TABLE terms_position (position INTEGER NOT NULL) STRICT;
    INSERT INTO terms_position VALUES (0);
    CREATE TABLE outlines (run INTEGER, len INTEGER, part INTEGER, bytes BLOB NOT NULL, PRIMARY KEY (run, part)) STRICT;
";

/// `secure_delete` clears deleted rows within pages; whole free pages are cut off by `purge`. The
/// write-ahead log is kept at its usual size, because syncing a file that grows takes longer.
const WRITER_SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = FAST;
    PRAGMA cache_size = -8192;
    PRAGMA journal_size_limit = 16777216;
";

pub fn open_reader(path: &Path) -> Result<Connection, StoreError> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

pub fn open_writer(path: &Path) -> Result<Connection, StoreError> {
    check_size(path)?;
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let is_new = is_empty(&db)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    db.execute_batch(WRITER_SETTINGS)?;
    if is_new {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    db.execute_batch("PRAGMA journal_mode = WAL")?;
    if is_new {
        let stamp = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};");
        db.execute_batch(&format!("BEGIN IMMEDIATE; {RECORD} {EMPTY_INDEX} {stamp} COMMIT"))?;
    } else if !has_tables(&db, INDEX_TABLES)? {
        db.execute_batch(&format!("BEGIN IMMEDIATE; {EMPTY_INDEX} COMMIT"))?;
    }
    Ok(db)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, StoreError> {
    let db = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(PATIENCE)?;
    db.set_prepared_statement_cache_capacity(48);
    Ok(db)
}

/// SQLite takes a file of one byte for an empty one, and deletes the write-ahead log of an empty one.
fn check_size(path: &Path) -> Result<(), StoreError> {
    let size = |path: &Path| fs::metadata(path).map_or(0, |file| file.len());
    let mut wal = path.as_os_str().to_owned();
    wal.push("-wal");
    match size(path) {
        0 if size(wal.as_ref()) > 0 => Err(StoreError::Damaged("only its write-ahead log is left".into())),
        1..SMALLEST_DATABASE => Err(StoreError::Damaged("the file is too short to be a database".into())),
        _ => Ok(()),
    }
}

/// Refuses a database that is neither empty nor a store of this format.
fn is_empty(db: &Connection) -> Result<bool, StoreError> {
    let number = |sql: &str| db.query_one(sql, [], |row| row.get::<_, i64>(0));
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FORMAT) if has_tables(db, RECORD_TABLES)? => Ok(false),
        (APPLICATION_ID, FORMAT) => Err(StoreError::Damaged("one of its tables is missing".into())),
        (APPLICATION_ID, found) if found > FORMAT => Err(StoreError::Newer { found, known: FORMAT }),
        (0, 0) if number("SELECT count(*) FROM sqlite_schema")? == 0 => Ok(true),
        _ => Err(StoreError::Damaged("the file is some other program's database".into())),
    }
}

fn has_tables(db: &Connection, names: &[&str]) -> rusqlite::Result<bool> {
    let mut select = db.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?")?;
    names.iter().try_fold(true, |all, name| Ok(all && select.exists([name])?))
}
