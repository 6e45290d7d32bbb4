//! The PostgreSQL store's side of [`Archive`].
//!
//! Invariant: changes are read only up to a position below which no commit is still under way, so
//! none is missed, in whatever order members commit.

use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{Digest, RunId, Seq, chain::Batch};
use tokio::sync::watch;
use tokio_postgres::Row;

use super::{
    Postgres, index,
    rows::{self, signed},
};
use crate::{Archive, Change, Changes, Peek, StoreError, archive::unless_damaged};

fn seal(row: &Row) -> Result<(u64, Bytes), StoreError> {
    Ok((rows::number(row, "number")?, rows::bytes(row, "bytes")?))
}

#[async_trait]
impl Archive for Postgres {
    async fn changes(&self, after: u64, most: u32) -> Result<Changes, StoreError> {
        const ADDED: &str = "SELECT id, added.*, status IS DISTINCT FROM 'running' AS resting FROM (
                SELECT run, min(first) AS first, max(len) AS len, (array_agg(hash ORDER BY len DESC))[1] AS hash,
                    min(number) AS earliest, max(number) AS latest, count(*) AS count
                FROM (SELECT * FROM batches WHERE number > $1 AND number <= $2 ORDER BY number LIMIT $3) page
                GROUP BY run
            ) added, LATERAL (SELECT id, status FROM runs WHERE number = run LIMIT 1) about ORDER BY earliest";
        let after = signed(after);
        let horizon: i64 = self.link.first("SELECT horizon($1)", &[&after]).await?.unwrap_or(after);
        let (mut changes, mut count) = (Changes::default(), 0);
        if horizon > after {
            for row in &self.link.rows(ADDED, &[&after, &horizon, &i64::from(most)]).await? {
                let (run, from, head) = (rows::id(row)?, rows::number(row, "first")?, rows::head(row)?);
                changes.runs.push(Change { run, from, head, resting: row.try_get("resting")? });
                changes.position = changes.position.max(rows::number(row, "latest")?);
                count += rows::number(row, "count")?;
            }
        }
        let has_more = count == u64::from(most);
        Ok(Changes { has_more, position: if has_more { changes.position } else { horizon.cast_unsigned() }, ..changes })
    }

    async fn peek(&self, places: Vec<(RunId, Seq)>) -> Result<Vec<Peek>, StoreError> {
        // Of a long log, a single batch may be large.
        const PEEK: &str = "SELECT len, hash, summary, wake,
                CASE WHEN len - since <= 256 THEN page(number, since, 16384) ELSE '{}' END AS batches
            FROM unnest($1::text[], $2::bigint[]) WITH ORDINALITY AS u(wanted, since, place)
            LEFT JOIN LATERAL (SELECT * FROM runs WHERE id = wanted LIMIT 1) run ON true ORDER BY place";
        let (runs, starts): (Vec<_>, Vec<_>) =
            places.iter().map(|&(run, from)| (run.to_string(), signed(from))).unzip();
        let peek = |row: &Row| {
            Ok(Peek { indexed: unless_damaged(index::indexed(row))?, batches: unless_damaged(rows::batches(row))? })
        };
        self.link.all(PEEK, &[&runs, &starts], peek).await
    }

    fn news(&self) -> watch::Receiver<()> {
        self.presence.news.subscribe()
    }

    async fn seals(&self, from: u64) -> Result<Vec<(u64, Bytes)>, StoreError> {
        self.link.all("SELECT * FROM seals WHERE number >= $1 ORDER BY number LIMIT 256", &[&signed(from)], seal).await
    }

    async fn last_seal(&self) -> Result<Option<(u64, Bytes)>, StoreError> {
        Ok(self.link.all("SELECT * FROM seals ORDER BY number DESC LIMIT 1", &[], seal).await?.pop())
    }

    async fn add_seal(&self, number: u64, seal: Bytes) -> Result<(), StoreError> {
        let insert = "INSERT INTO seals VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true";
        self.link.first::<bool>(insert, &[&signed(number), &&seal[..]]).await?.map(drop).ok_or(StoreError::Fenced)
    }

    async fn erase(&self, run: RunId, batches: Vec<Batch>, unused: Vec<Digest>) -> Result<(), StoreError> {
        let (lens, hashes, bodies): (Vec<_>, Vec<_>, Vec<_>) =
            batches.iter().map(|Batch { head, bytes, .. }| (signed(head.len), &head.hash.0[..], &bytes[..])).collect();
        let unused = Vec::from_iter(unused.iter().map(|digest| &digest.0[..]));
        self.link.run("SELECT erase($1, $2, $3, $4, $5)", &[&run.to_string(), &lens, &hashes, &bodies, &unused]).await
    }

    /// The server's write-ahead log and its backups are out of reach.
    async fn scrub(&self) -> Result<(), StoreError> {
        self.link.run("VACUUM batches, chunks, terms, letters, errands", &[]).await
    }

    async fn back_up(&self, _: &Path) -> Result<(), StoreError> {
        Err(StoreError::Other(
            "a PostgreSQL store is backed up with its own tools, such as `pg_dump --schema plane`".into(),
        ))
    }

    async fn document_kinds(&self) -> Result<Vec<String>, StoreError> {
        self.link.all("SELECT DISTINCT kind FROM documents ORDER BY kind", &[], |row| Ok(row.try_get(0)?)).await
    }

    async fn terms_position(&self) -> Result<u64, StoreError> {
        Ok(self.link.first("SELECT position FROM terms_position", &[]).await?.map_or(0, i64::cast_unsigned))
    }

    async fn add_terms(&self, terms: Vec<(RunId, Vec<String>)>, span: [u64; 2]) -> Result<(), StoreError> {
        // Of the members that have gathered one span, only the first adds its terms.
        const ADD: &str = "WITH moved AS (UPDATE terms_position SET position = $4 WHERE position = $3 RETURNING true)
            INSERT INTO terms SELECT number, term FROM unnest($1::text[], $2::bytea[]) AS u(wanted, term),
                LATERAL (SELECT number FROM runs WHERE id = wanted LIMIT 1) run
            WHERE EXISTS (SELECT FROM moved) OR $3 = $4 ON CONFLICT DO NOTHING";
        let (mut runs, mut words) = (Vec::new(), Vec::new());
        for (run, terms) in &terms {
            runs.resize(runs.len() + terms.len(), run.to_string());
            words.extend(terms.iter().map(String::as_bytes));
        }
        self.link.run(ADD, &[&runs, &words, &signed(span[0]), &signed(span[1])]).await
    }

    async fn save_outline(&self, run: RunId, len: Seq, parts: Vec<Bytes>) -> Result<(), StoreError> {
        const SAVE: &str = "WITH stale AS (
                DELETE FROM outlines WHERE run = (SELECT number FROM runs WHERE id = $1)
                AND part >= cardinality($3::bytea[])
            )
            INSERT INTO outlines SELECT number, place - 1, $2, bytes
            FROM runs, unnest($3) WITH ORDINALITY AS u(bytes, place)
            WHERE id = $1 ON CONFLICT (run, part) DO UPDATE SET len = excluded.len, bytes = excluded.bytes";
        let parts = Vec::from_iter(parts.iter().map(|part| &part[..]));
        self.link.run(SAVE, &[&run.to_string(), &signed(len), &parts]).await
    }

    async fn outline_part(&self, run: RunId, len: Seq, part: u32) -> Result<Option<Bytes>, StoreError> {
        let select =
            "SELECT bytes FROM outlines WHERE run = (SELECT number FROM runs WHERE id = $1) AND len = $2 AND part = $3";
        Ok(self
            .link
            .first::<Vec<u8>>(select, &[&run.to_string(), &signed(len), &i64::from(part)])
            .await?
            .map(Bytes::from))
    }
}
