//! The PostgreSQL store's side of [`Fleet`].

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::{RunId, Time, usage::Charge};
use tokio::{
    sync::{broadcast, watch},
    time::{sleep, timeout},
};
use tokio_postgres::Row;

use super::{
    Postgres,
    link::{Link, PAUSE},
    rows::{self, signed},
};
use crate::{
    Backlog, Budgets, Claim, Claimed, Document, Draw, Fence, Fleet, Haul, Holder, Holders, Lease, Letter, Member,
    MemberRow, Notice, Pass, Sought, StoreError,
};

/// How often whoever waits for a notification looks without one.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(500);
const LONGEST_ERRAND: Duration = Duration::from_secs(120);
const LONGEST_FAREWELL: Duration = Duration::from_secs(2);

fn claimed(row: &Row) -> Result<Claimed, StoreError> {
    Ok(Claimed {
        run: rows::id(row)?,
        claim: Claim { fence: Fence(rows::number(row, "fence")?), head: rows::head(row)? },
        queue: row.try_get("queue")?,
        has_letters: row.try_get("has_letters")?,
        batches: rows::batches(row)?,
    })
}

impl Postgres {
    pub(super) async fn seek(&self, run: RunId, force: bool) -> Result<Sought, StoreError> {
        let claim = "SELECT * FROM claim_named($1, $2, $3)";
        let found = self.link.rows(claim, &[&self.presence.id(), &run.to_string(), &force]).await?;
        let Some(row) = found.first() else { return Ok(Sought::Absent) };
        Ok(match row.try_get::<_, Option<i64>>("holder")? {
            Some(id) => {
                let name = row.try_get::<_, Option<String>>("holder_name")?.unwrap_or_default();
                Sought::Held(Holder { id: id.cast_unsigned(), name })
            }
            None => Sought::Claimed(claimed(row)?),
        })
    }
}

/// Runs a statement that takes something, even if its caller gives up. The statement holds what gives
/// that back, which could otherwise overtake it on another connection, and leave it taken for good.
pub(super) async fn to_its_end<T: Send + 'static>(
    statement: impl Future<Output = Result<T, StoreError>> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::spawn(statement).await.map_err(|error| StoreError::Other(error.to_string()))?
}

/// It is made before it is asked for, since the answer may be lost.
struct Place {
    link: Link,
    id: i64,
}

impl Drop for Place {
    fn drop(&mut self) {
        let (link, id) = (self.link.clone(), self.id);
        let give_back = "DELETE FROM passes WHERE id = $1 RETURNING pg_notify('plane', 'freed')";
        tokio::spawn(async move {
            while link.run(give_back, &[&id]).await.is_err() {
                sleep(LOOK_EVERY).await;
            }
        });
    }
}

#[async_trait]
impl Fleet for Postgres {
    fn identity(&self) -> u64 {
        self.identity
    }

    fn member(&self) -> &Member {
        &self.presence.member
    }

    fn lease(&self) -> watch::Receiver<Lease> {
        self.presence.lease.subscribe()
    }

    fn notices(&self) -> broadcast::Receiver<Notice> {
        self.presence.notices.subscribe()
    }

    async fn claim_ready(&self, queues: &[String], most: usize) -> Result<Haul, StoreError> {
        let claim = "SELECT * FROM claim_ready($1, $2, $3)";
        let found = self.link.rows(claim, &[&self.presence.id(), &queues, &signed(most)]).await?;
        let Some((last, runs)) = found.split_last() else { return Ok(Haul::default()) };
        let pause =
            last.try_get::<_, Option<i64>>("pause")?.map(|micros| Duration::from_micros(micros.cast_unsigned()));
        Ok(Haul { runs: runs.iter().map(claimed).collect::<Result<_, _>>()?, pause })
    }

    async fn claim_named(&self, run: RunId) -> Result<Sought, StoreError> {
        self.seek(run, false).await
    }

    async fn survey(&self) -> Result<Vec<(RunId, bool)>, StoreError> {
        let owned = "SELECT id, (SELECT 1 FROM letters WHERE recipient = runs.id LIMIT 1) IS NOT NULL
            FROM runs WHERE owner = $1";
        let me = self.presence.id();
        self.link.run("SELECT dismiss_expired($1)", &[&me]).await?;
        self.link.all(owned, &[&me], |row| Ok((rows::id(row)?, row.try_get(1)?))).await
    }

    async fn standings(&self, runs: &[RunId]) -> Result<Vec<(RunId, Bytes)>, StoreError> {
        let select = "SELECT id, standing FROM runs WHERE id = ANY ($1) AND standing IS NOT NULL";
        self.link.all(select, &[&rows::texts(runs)], |row| Ok((rows::id(row)?, rows::bytes(row, "standing")?))).await
    }

    async fn ask(&self, holder: &Holder, errand: Bytes) -> Result<Option<Bytes>, StoreError> {
        const SEND: &str = "INSERT INTO errands VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING
            RETURNING pg_notify('plane', 'errand ' || member)";
        const COLLECT: &str = "DELETE FROM errands WHERE id = $1
            AND (reply IS NOT NULL OR $2 OR NOT EXISTS (SELECT FROM members WHERE id = member)) RETURNING reply, taken";
        let (id, began, mut freed) = (rand::random::<i64>(), Instant::now(), self.presence.freed.subscribe());
        self.link.run(SEND, &[&id, &self.presence.id(), &holder.id.cast_signed(), &&errand[..]]).await?;
        let unanswered = || {
            StoreError::Other(format!(
                "{} has the run and gave no answer, so look whether this took effect",
                holder.name
            ))
        };
        loop {
            _ = timeout(LOOK_EVERY, freed.changed()).await;
            let is_late = began.elapsed() > LONGEST_ERRAND;
            match self.link.rows(COLLECT, &[&id, &is_late]).await?.first() {
                Some(row) if row.try_get::<_, Option<&[u8]>>("reply")?.is_some() => {
                    return rows::bytes(row, "reply").map(Some);
                }
                Some(row) if !row.try_get::<_, bool>("taken")? && !is_late => return Ok(None),
                None if !is_late => {}
                _ => return Err(unanswered()),
            }
        }
    }

    async fn errands(&self) -> Result<Vec<Letter>, StoreError> {
        let take = "UPDATE errands SET taken = true WHERE member = $1 AND NOT taken RETURNING id, body";
        self.link.all(take, &[&self.presence.id()], rows::letter).await
    }

    async fn reply(&self, errand: u64, reply: Bytes) -> Result<(), StoreError> {
        let answer = "UPDATE errands SET reply = $2 WHERE id = $1 RETURNING pg_notify('plane', 'freed')";
        self.link.run(answer, &[&errand.cast_signed(), &&reply[..]]).await
    }

    async fn enter(&self, gate: &str, most: Option<u64>, interval: Duration) -> Pass {
        let (id, mut freed) = (rand::random::<i64>(), self.presence.freed.subscribe());
        let place = most.map(|_| Arc::new(Place { link: self.link.clone(), id }));
        let (most, interval) = (most.map(signed), rows::micros(interval));
        loop {
            let (link, me, gate, held) = (self.link.clone(), self.presence.id(), Vec::from(gate), place.clone());
            let entered = to_its_end(async move {
                let _held = held;
                link.first::<i64>("SELECT enter($1, $2, $3, $4, $5)", &[&me, &id, &gate, &most, &interval]).await
            });
            match entered.await {
                Ok(Some(0)) => return Box::new(place),
                Ok(Some(shut @ 1..)) => sleep(Duration::from_micros(shut.cast_unsigned())).await,
                Ok(_) => _ = timeout(LOOK_EVERY, freed.changed()).await,
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    async fn nest(&self, budgets: &Budgets) {
        self.nest_budgets(budgets).await;
    }

    async fn draw(&self, budgets: &Budgets, charge: Charge) -> Result<Arc<dyn Draw>, Vec<Charge>> {
        self.draw_on(budgets, charge).await
    }

    async fn swap_document(&self, old: &Document, body: Bytes) -> Result<bool, StoreError> {
        let swap = "UPDATE documents SET body = $4 WHERE kind = $1 AND name = $2 AND body = $3 RETURNING true";
        Ok(!self.link.rows(swap, &[&old.kind, &old.name.as_bytes(), &&old.body[..], &&body[..]]).await?.is_empty())
    }

    async fn strip_queues(&self, prefix: &str) -> Result<(), StoreError> {
        let strip = "UPDATE runs SET queue = substr(queue, length($1) + 1) WHERE starts_with(queue, $1)";
        self.link.run(strip, &[&prefix]).await
    }

    async fn members(&self) -> Result<Vec<MemberRow>, StoreError> {
        const MEMBERS: &str = "SELECT name, machine, queues, most, (date_part('epoch', lease) * 1e6)::bigint AS lease,
                (date_part('epoch', joined) * 1e6)::bigint AS joined,
                (SELECT count(*) FROM runs WHERE owner = members.id) AS runs
            FROM members WHERE renewed + members.lease > now() ORDER BY id";
        let read = |row: &Row| {
            let (name, machine, queues) = (row.try_get("name")?, row.try_get("machine")?, row.try_get("queues")?);
            let (most, lease) =
                (rows::number(row, "most")? as usize, Duration::from_micros(rows::number(row, "lease")?));
            let member = Member { name, machine, queues, most, lease };
            Ok(MemberRow { member, joined: Time(rows::number(row, "joined")?), runs: rows::number(row, "runs")? })
        };
        self.link.all(MEMBERS, &[], read).await
    }

    async fn backlog(&self) -> Result<Vec<Backlog>, StoreError> {
        const BACKLOG: &str =
            "SELECT queue, count(*) FILTER (WHERE is_ready) AS ready, count(*) FILTER (WHERE NOT is_ready) AS timed
            FROM (
                SELECT queue, true AS is_ready FROM runs WHERE turn IS NOT NULL
                UNION ALL SELECT queue, due <= (SELECT micros()) FROM runs WHERE due IS NOT NULL
            ) waiting GROUP BY queue ORDER BY queue";
        let read = |row: &Row| {
            Ok(Backlog {
                queue: row.try_get("queue")?,
                ready: rows::number(row, "ready")?,
                timed: rows::number(row, "timed")?,
            })
        };
        self.link.all(BACKLOG, &[], read).await
    }

    async fn holders(&self, queues: &[String]) -> Result<Holders, StoreError> {
        const HOLDERS: &str = "SELECT renewed + lease > now() FROM members
            WHERE id <> $1 AND EXISTS (SELECT FROM runs WHERE owner = members.id AND queue = ANY ($2))";
        let leases: Vec<bool> =
            self.link.all(HOLDERS, &[&self.presence.id(), &queues], |row| Ok(row.try_get(0)?)).await?;
        Ok(Holders { living: leases.contains(&true), lapsed: leases.contains(&false) })
    }

    async fn leave(&self) {
        let mut renewing = std::mem::take(&mut *self.renewing.lock());
        renewing.shutdown().await;
        let me = self.presence.id();
        self.presence.lease.send_modify(|lease| lease.until = Instant::now());
        // If the database is away, the lease runs out by itself.
        _ = timeout(LONGEST_FAREWELL, self.link.run("SELECT dismiss($1)", &[&me])).await;
    }
}
