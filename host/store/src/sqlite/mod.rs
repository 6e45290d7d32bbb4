//! The store of one machine: a SQLite file.
//!
//! Invariant: no call blocks an async worker. Writes go to one thread, and each read takes a
//! connection of its own and sees one snapshot.

mod archive;
mod index;
mod logs;
mod plugins;
mod purge;
mod schema;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use plane_graph::{Digest, RunId, Seq, Time, chain::Batch};
use rusqlite::{Connection, Error, ErrorCode, ffi::SQLITE_IOERR_SHMSIZE};
use tokio::sync::{Semaphore, watch};

use self::{logs::Log, writer::Writer};
use crate::{
    Archive, Claim, Commit, Document, Frontier, Indexed, Letter, Records, RunQuery, RunRow, Store, StoreError,
    plugins::{Holds, awaited_by},
};

const READERS: usize = 4;

pub struct Sqlite {
    path: PathBuf,
    turns: Semaphore,
    holds: Arc<Holds>,
    news: watch::Sender<()>,
    readers: Mutex<Vec<Connection>>,
    /// Dropped last, since the last connection moves the write-ahead log into the file.
    writer: Writer,
}

impl Sqlite {
    /// Opens the store at `path`, or makes one. Any other file is refused and left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref().to_owned();
        let db = schema::open_writer(&path).map_err(|error| match error {
            StoreError::Damaged(why) => StoreError::Damaged(format!("{}: {why}", path.display())),
            error => error,
        })?;
        let (turns, writer) = (Semaphore::new(READERS), Writer::start(db)?);
        Ok(Self { path, turns, holds: Arc::default(), news: watch::Sender::new(()), readers: Mutex::default(), writer })
    }

    /// Copies the store at `from` as of one instant, even while another process writes to it.
    pub async fn copy(from: &Path, to: &Path) -> Result<(), StoreError> {
        let (from, to) = (from.to_owned(), to.as_os_str().as_encoded_bytes().to_vec());
        let copy = move || Ok(schema::open_reader(&from)?.execute("VACUUM INTO CAST(? AS TEXT)", [to]).map(drop)?);
        tokio::task::spawn_blocking(copy).await.map_err(|error| StoreError::Other(error.to_string()))?
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let _turn = self.turns.acquire().await;
        let idle = self.readers.lock().pop().ok_or_else(|| self.path.clone());
        let reading = tokio::task::spawn_blocking(move || {
            let mut db = idle.or_else(|path| schema::open_reader(&path))?;
            let found = query(&*db.transaction()?);
            Ok::<_, StoreError>((db, found))
        });
        let (db, found) = reading.await.map_err(|error| StoreError::Other(error.to_string()))??;
        self.readers.lock().push(db);
        found
    }
}

#[async_trait]
impl Records for Sqlite {
    async fn batches(&self, run: RunId, from: Seq, bytes: usize) -> Result<Vec<Batch>, StoreError> {
        self.read(move |db| logs::batches(db, run, from, bytes)).await
    }

    async fn chunks(&self, digests: &[Digest]) -> Result<Vec<Bytes>, StoreError> {
        let digests = digests.to_vec();
        self.read(move |db| logs::chunks(db, &digests)).await
    }

    async fn plugin(&self, digest: Digest) -> Result<Option<Bytes>, StoreError> {
        self.read(move |db| plugins::get(db, digest)).await
    }
}

#[async_trait]
impl Store for Sqlite {
    fn archive(&self) -> Option<&dyn Archive> {
        Some(self)
    }

    async fn claim(&self, run: RunId) -> Result<Claim, StoreError> {
        self.writer.write(move |db| logs::claim(db, run)).await
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let awaited = awaited_by(&commit);
        self.writer.write(move |db| logs::commit(db, &commit)).await?;
        self.news.send_replace(());
        self.holds.release(&awaited);
        Ok(())
    }

    async fn inbox(&self, run: RunId) -> Result<Vec<Letter>, StoreError> {
        self.read(move |db| logs::inbox(db, run)).await
    }

    async fn frontier(&self, now: Time) -> Result<Frontier, StoreError> {
        self.read(move |db| index::frontier(db, now)).await
    }

    async fn runs(&self, query: &RunQuery) -> Result<Vec<RunRow>, StoreError> {
        let query = query.clone();
        self.read(move |db| index::runs(db, &query)).await
    }

    async fn purge(&self, runs: &[RunId]) -> Result<(), StoreError> {
        for runs in runs.chunks(purge::RUNS_AT_ONCE).map(<[RunId]>::to_vec) {
            self.writer.write(move |db| runs.iter().try_for_each(|&run| purge::delete(db, run))).await?;
        }
        let holds = self.holds.clone();
        self.writer.write(move |db| plugins::delete_unused(db, &holds)).await?;
        while self.writer.write(purge::shrink).await? {}
        self.writer.alone(purge::empty_wal).await?;
        self.writer.alone(purge::rewrite).await?;
        self.writer.alone(purge::empty_wal).await
    }

    async fn put_plugin(&self, digest: Digest, wasm: Bytes) -> Result<(), StoreError> {
        if !self.holds.take(digest) {
            self.writer.write(move |db| plugins::put(db, digest, &wasm)).await?;
            self.holds.note_stored(digest);
        }
        Ok(())
    }

    async fn keep_plugin(&self, digest: Digest) -> Result<bool, StoreError> {
        if self.holds.take(digest) {
            return Ok(true);
        }
        // Through the writer, so that it comes after any purge that has given the plugin up.
        let stored = self.writer.write(move |db| Ok(plugins::has(db, digest)?)).await?;
        if stored {
            self.holds.note_stored(digest)
        } else {
            self.holds.release(&[digest])
        }
        Ok(stored)
    }

    async fn put_document(&self, document: Document) -> Result<(), StoreError> {
        let awaited = document.plugins.clone();
        self.writer.write(move |db| plugins::put_document(db, &document)).await?;
        self.holds.release(&awaited);
        Ok(())
    }

    async fn delete_document(&self, kind: &str, name: &str) -> Result<bool, StoreError> {
        let (kind, name) = (kind.to_owned(), name.to_owned());
        self.writer.write(move |db| plugins::delete_document(db, &kind, &name)).await
    }

    async fn documents(&self, kind: &str) -> Result<Vec<Document>, StoreError> {
        let kind = kind.to_owned();
        self.read(move |db| plugins::documents(db, &kind)).await
    }

    async fn indexed(&self, run: RunId) -> Result<Option<Indexed>, StoreError> {
        self.read(move |db| Ok(Log::find(db, run)?.and_then(|log| log.indexed))).await
    }

    async fn drop_index(&self) -> Result<(), StoreError> {
        self.writer.write(|db| Ok(db.execute_batch(schema::EMPTY_INDEX)?)).await
    }

    async fn unindexed(&self) -> Result<Vec<RunId>, StoreError> {
        self.read(index::unindexed).await
    }

    async fn reindex(&self, run: RunId, indexed: Indexed) -> Result<(), StoreError> {
        self.writer.write(move |db| index::restore(db, run, &indexed)).await
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        match &error {
            Error::SqliteFailure(failure, _) => match failure.code {
                ErrorCode::DiskFull => Self::Full,
                ErrorCode::SystemIoFailure if failure.extended_code.get() == SQLITE_IOERR_SHMSIZE => Self::Full,
                ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => Self::Damaged(error.to_string()),
                _ => Self::Other(error.to_string()),
            },
            Error::FromSqlConversionFailure(..) | Error::InvalidColumnType(..) => Self::Damaged(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}
