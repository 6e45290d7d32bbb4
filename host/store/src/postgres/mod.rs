//! The store of a fleet: a PostgreSQL database.
//!
//! Invariant: plane adds no coordination of its own. Ownership, leases, order and limits are rows,
//! which change only in the functions of `sql/`, or in single statements.

mod address;
mod archive;
mod budgets;
mod fleet;
mod index;
mod link;
mod origin;
mod presence;
mod rows;
mod schema;
mod writer;

use std::{collections::HashMap, sync::Arc};

pub use address::Address;
use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{Digest, RunId, Seq, Time, chain::Batch};
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    task::JoinSet,
};

use self::{link::Link, presence::Presence, rows::signed};
use crate::{
    Archive, Claim, Commit, Document, Fleet, Frontier, Indexed, Letter, Member, Records, RunQuery, RunRow, Sought,
    Store, StoreError, plugins,
};

/// Beside the one for commits, and the one for the lease.
const CONNECTIONS: usize = 4;
const PURGED_AT_ONCE: usize = 256;

pub struct Postgres {
    link: Link,
    presence: Arc<Presence>,
    identity: u64,
    commits: mpsc::Sender<writer::Waiting>,
    /// Held while the member's list of plugins changes.
    holding: Mutex<()>,
    lines: budgets::Lines,
    renewing: parking_lot::Mutex<JoinSet<()>>,
}

impl Postgres {
    /// Joins the fleet of the database at `address`, which is laid out if it is new.
    pub async fn open(address: &Address, member: Member) -> Result<Self, StoreError> {
        let presence = Presence::new(address.clone(), address.tls()?, member);
        let unopened = |why: String| StoreError::Unopened { address: address.to_string(), why };
        let connected = tokio::time::timeout(Member::USUAL_LEASE, presence.connect()).await;
        let line = connected.map_err(|_| unopened("it does not answer".into()))?;
        let line = line.map_err(|error| unopened(link::explain(&error)))?;
        let identity = schema::migrate(&line.client).await.map_err(|error| match error {
            StoreError::Other(why) | StoreError::Away(why) => unopened(why),
            error => error,
        })?;
        presence.renew(&line).await?;
        let link = |connections| Link::new(address, presence.tls.clone(), connections);
        let ((commits, queue), mut renewing) = (mpsc::channel(writer::QUEUE), JoinSet::new());
        tokio::spawn(writer::serve(link(1)?, presence.lease.subscribe(), queue));
        renewing.spawn(presence.clone().keep(line));
        Ok(Self {
            link: link(CONNECTIONS)?,
            presence,
            identity,
            commits,
            holding: Mutex::default(),
            lines: Default::default(),
            renewing: renewing.into(),
        })
    }

    /// Whether the plugin is stored. Either way, no purge takes it from now on.
    async fn hold_plugin(&self, digest: Digest) -> Result<bool, StoreError> {
        if self.presence.holds.take(digest) {
            return Ok(true);
        }
        let _holding = self.holding.lock().await;
        let stored = self.link.first("SELECT hold_plugin($1, $2)", &[&self.presence.id(), &digest.to_string()]).await?;
        if stored == Some(true) {
            self.presence.holds.note_stored(digest);
        }
        Ok(stored == Some(true))
    }
}

#[async_trait]
impl Records for Postgres {
    async fn batches(&self, run: RunId, from: Seq, bytes: usize) -> Result<Vec<Batch>, StoreError> {
        let select = "SELECT page(number, $2, $3) AS batches FROM runs WHERE id = $1";
        let found = self.link.all(select, &[&run.to_string(), &signed(from), &signed(bytes)], rows::batches).await?;
        Ok(found.into_iter().next().unwrap_or_default())
    }

    async fn chunks(&self, digests: &[Digest]) -> Result<Vec<Bytes>, StoreError> {
        let keys = Vec::from_iter(digests.iter().map(|digest| &digest.0[..]));
        let chunk = |row: &_| Ok((rows::bytes(row, "digest")?, rows::bytes(row, "bytes")?));
        let found = self.link.all("SELECT digest, bytes FROM chunks WHERE digest = ANY ($1)", &[&keys], chunk).await?;
        let found: HashMap<Bytes, Bytes> = found.into_iter().collect();
        digests.iter().map(|digest| StoreError::check_chunk(*digest, found.get(&digest.0[..]).cloned())).collect()
    }

    async fn plugin(&self, digest: Digest) -> Result<Option<Bytes>, StoreError> {
        let select = "SELECT coalesce((SELECT wasm FROM plugins WHERE digest = own.interpreter), '') || wasm
            FROM plugins own WHERE digest = $1";
        Ok(self.link.first::<Vec<u8>>(select, &[&digest.to_string()]).await?.map(Bytes::from))
    }
}

#[async_trait]
impl Store for Postgres {
    fn archive(&self) -> Option<&dyn Archive> {
        Some(self)
    }

    fn fleet(&self) -> Option<&dyn Fleet> {
        Some(self)
    }

    async fn claim(&self, run: RunId) -> Result<Claim, StoreError> {
        match self.seek(run, true).await? {
            Sought::Claimed(claimed) => Ok(claimed.claim),
            Sought::Held(_) | Sought::Absent => Err(StoreError::Fenced),
        }
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let stopped = || StoreError::Other("its writer has stopped".into());
        let (awaited, (reply, answer)) = (plugins::awaited_by(&commit), oneshot::channel());
        self.commits.send((commit, reply)).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())??;
        self.presence.news.send_replace(());
        self.presence.holds.release(&awaited);
        Ok(())
    }

    async fn inbox(&self, run: RunId) -> Result<Vec<Letter>, StoreError> {
        let select = "SELECT id, body FROM letters WHERE recipient = $1 ORDER BY id";
        self.link.all(select, &[&run.to_string()], rows::letter).await
    }

    async fn frontier(&self, now: Time) -> Result<Frontier, StoreError> {
        index::frontier(&self.link, now).await
    }

    async fn runs(&self, query: &RunQuery) -> Result<Vec<RunRow>, StoreError> {
        index::runs(&self.link, query).await
    }

    async fn purge(&self, runs: &[RunId]) -> Result<(), StoreError> {
        let me = self.presence.id();
        for runs in runs.chunks(PURGED_AT_ONCE) {
            if self.link.first("SELECT purge($1, $2)", &[&me, &rows::texts(runs)]).await? != Some(true) {
                return Err(StoreError::Fenced);
            }
        }
        let _holding = self.holding.lock().await;
        let held = rows::texts(&self.presence.holds.give_up_unneeded());
        self.link.run("SELECT drop_unused_plugins($1, $2)", &[&me, &held]).await
    }

    async fn put_plugin(&self, digest: Digest, wasm: Bytes) -> Result<(), StoreError> {
        if self.hold_plugin(digest).await? {
            return Ok(());
        }
        let (interpreter, own) = plugins::split(&wasm);
        let key = interpreter.map(|(key, _)| key.to_string());
        let insert = "INSERT INTO plugins VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        if let Some((held, start)) = interpreter {
            if !self.hold_plugin(held).await? {
                self.link.run(insert, &[&key, &None::<&str>, &start]).await?;
            }
            self.link.run(insert, &[&digest.to_string(), &key, &own]).await?;
            self.presence.holds.release(&[held]);
        } else {
            self.link.run(insert, &[&digest.to_string(), &key, &own]).await?;
        }
        self.presence.holds.note_stored(digest);
        Ok(())
    }

    async fn keep_plugin(&self, digest: Digest) -> Result<bool, StoreError> {
        let stored = self.hold_plugin(digest).await?;
        if !stored {
            self.presence.holds.release(&[digest]);
        }
        Ok(stored)
    }

    async fn put_document(&self, Document { kind, name, body, plugins }: Document) -> Result<(), StoreError> {
        let put = "INSERT INTO documents VALUES ($1, $2, $3, $4)
            ON CONFLICT (kind, name) DO UPDATE SET body = $3, plugins = $4
            RETURNING pg_notify('plane', 'document ' || kind)";
        self.link.run(put, &[&kind, &name.as_bytes(), &&body[..], &rows::texts(&plugins)]).await?;
        self.presence.holds.release(&plugins);
        Ok(())
    }

    async fn delete_document(&self, kind: &str, name: &str) -> Result<bool, StoreError> {
        let delete =
            "DELETE FROM documents WHERE kind = $1 AND name = $2 RETURNING pg_notify('plane', 'document ' || kind)";
        Ok(!self.link.rows(delete, &[&kind, &name.as_bytes()]).await?.is_empty())
    }

    async fn documents(&self, kind: &str) -> Result<Vec<Document>, StoreError> {
        let document = |row: &tokio_postgres::Row| {
            let plugins =
                row.try_get::<_, Vec<&str>>("plugins")?.into_iter().map(rows::parse).collect::<Result<_, _>>()?;
            let name = String::from_utf8_lossy(row.try_get("name")?).into();
            Ok(Document { kind: kind.into(), name, body: rows::bytes(row, "body")?, plugins })
        };
        self.link
            .all("SELECT name, body, plugins FROM documents WHERE kind = $1 ORDER BY name", &[&kind], document)
            .await
    }

    async fn indexed(&self, run: RunId) -> Result<Option<Indexed>, StoreError> {
        let select = "SELECT len, hash, summary, wake FROM runs WHERE id = $1";
        Ok(self.link.all(select, &[&run.to_string()], index::indexed).await?.pop().flatten())
    }

    async fn drop_index(&self) -> Result<(), StoreError> {
        let drop =
            "WITH a AS (DELETE FROM terms), b AS (DELETE FROM outlines), c AS (UPDATE terms_position SET position = 0)
            UPDATE runs SET unlisted = true, summary = NULL WHERE len > 0";
        self.link.run(drop, &[]).await
    }

    async fn unindexed(&self) -> Result<Vec<RunId>, StoreError> {
        self.link.all("SELECT id FROM runs WHERE unlisted ORDER BY number", &[], rows::id).await
    }

    async fn reindex(&self, run: RunId, indexed: Indexed) -> Result<(), StoreError> {
        index::restore(&self.link, run, &indexed.summary).await
    }
}
