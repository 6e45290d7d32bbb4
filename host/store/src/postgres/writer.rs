//! The one task that commits. Whatever waits for it shares a statement, and so a sync.
//!
//! Invariant: a commit fails only for a reason that it would also have met alone. Checked by
//! `a_failing_commit_spares_the_others`.

use std::time::UNIX_EPOCH;

use plane_graph::{chain::Batch, value::encode};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_postgres::types::ToSql;

use super::{link::Link, rows};
use crate::{Commit, DEFAULT_QUEUE, Lease, StoreError, columns};

pub const QUEUE: usize = 1024;
/// A group is closed once it has this many bytes.
const GROUP_BYTES: usize = 16 << 20;

const COMMIT_ALL: &str = "SELECT commit_all($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
    $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31)";

pub type Waiting = (Commit, oneshot::Sender<Result<(), StoreError>>);

pub async fn serve(link: Link, lease: watch::Receiver<Lease>, mut queue: mpsc::Receiver<Waiting>) {
    while let Some(first) = queue.recv().await {
        let (mut size, mut group) = (size_of(&first.0), vec![first]);
        while size < GROUP_BYTES
            && let Ok(next) = queue.try_recv()
        {
            size += size_of(&next.0);
            group.push(next);
        }
        let (commits, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let me = lease.borrow().term.cast_signed();
        let together = apply(&link, me, &commits).await;
        for (place, reply) in replies.into_iter().enumerate() {
            let outcome = match &together {
                Ok(outcomes) => outcomes[place].clone(),
                Err(error) if commits.len() == 1 || matches!(error, StoreError::Away(_)) => Err(error.clone()),
                Err(_) => apply(&link, me, &commits[place..=place]).await.and_then(|mut alone| alone.remove(0)),
            };
            _ = reply.send(outcome);
        }
    }
}

fn size_of(commit: &Commit) -> usize {
    let chunks = commit.sealed.iter().flat_map(|sealed| &sealed.chunks).map(|(_, bytes)| bytes.len());
    let letters = commit.outbox.iter().map(|(_, body)| body.len());
    chunks.chain(letters).chain(batch(commit).map(|batch| batch.bytes.len())).sum()
}

fn batch(commit: &Commit) -> Option<&Batch> {
    commit.sealed.as_ref().map(|sealed| &sealed.batch).filter(|batch| batch.head.len > batch.first)
}

fn column<'a, R, T: ToSql + Sync + Send + 'a>(
    rows: &'a [R],
    value: impl Fn(&'a R) -> T,
) -> Box<dyn ToSql + Sync + Send + 'a> {
    Box::new(Vec::from_iter(rows.iter().map(value)))
}

async fn apply(link: &Link, me: i64, commits: &[Commit]) -> Result<Vec<Result<(), StoreError>>, StoreError> {
    let (mut chunks, mut consumed, mut sent) = (Vec::new(), Vec::new(), Vec::new());
    for (place, commit) in (1_i32..).zip(commits) {
        chunks.extend(commit.sealed.iter().flat_map(|sealed| &sealed.chunks).map(|chunk| (place, chunk)));
        consumed.extend(commit.consumed.iter().map(|letter| (place, letter.cast_signed())));
        let Commit { outbox, placement, .. } = commit;
        let births: std::collections::HashMap<_, _> = placement.births.iter().map(|it| (it.run, it)).collect();
        let own_queue = placement.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
        sent.extend(outbox.iter().map(|letter| match births.get(&letter.0) {
            Some(&birth) => (place, letter, (&*birth.queue, Some(rows::signed(birth.rounds)))),
            None => (place, letter, (own_queue, None)),
        }));
    }
    let columns = [
        Box::new(me) as Box<dyn ToSql + Sync + Send>,
        Box::new(rows::micros(UNIX_EPOCH.elapsed().unwrap_or_default())),
        column(commits, |it| it.run.to_string()),
        column(commits, |it| it.fence.0.cast_signed()),
        column(commits, |it| batch(it).map(|batch| batch.first.cast_signed())),
        column(commits, |it| batch(it).map(|batch| batch.head.len.cast_signed())),
        column(commits, |it| batch(it).map(|batch| &batch.head.hash.0[..])),
        column(commits, |it| batch(it).map(|batch| &batch.bytes[..])),
        column(commits, |it| rows::texts(&it.pins).join(" ")),
        column(commits, |it| columns::of_wake(it.wake)),
        column(commits, |it| it.placement.release),
        column(commits, |it| it.placement.queue.as_deref()),
        column(commits, |it| it.placement.standing.as_deref()),
        column(commits, |it| Vec::from(encode(&it.summary))),
        column(commits, |it| it.summary.status.name()),
        column(commits, |it| it.summary.plugin.as_bytes()),
        column(commits, |it| columns::instant(it.summary.started)),
        column(commits, |it| it.summary.parent.is_some()),
        column(commits, |it| it.summary.cleared),
        column(commits, |it| it.summary.pending > 0),
        column(commits, |it| rows::labels(&it.summary.labels)),
        column(&chunks, |(place, _)| place),
        column(&chunks, |(_, (digest, _))| &digest.0[..]),
        column(&chunks, |(_, (_, bytes))| &bytes[..]),
        column(&consumed, |(place, _)| place),
        column(&consumed, |(_, letter)| letter),
        column(&sent, |(place, ..)| place),
        column(&sent, |(_, (recipient, _), _)| recipient.to_string()),
        column(&sent, |(_, (_, body), _)| &body[..]),
        column(&sent, |(.., (queue, _))| queue),
        column(&sent, |(.., (_, rounds))| rounds),
    ];
    let values = columns.each_ref().map(|column| &**column as &(dyn ToSql + Sync));
    let codes: Vec<i32> = link.first(COMMIT_ALL, &values).await?.unwrap_or_default();
    let outcome = |(place, commit): (usize, &Commit)| match codes.get(place) {
        Some(0) => Ok(()),
        Some(1) => Err(StoreError::Fenced),
        _ => Err(StoreError::Other(format!("the events do not follow those in run {}", commit.run))),
    };
    Ok(commits.iter().enumerate().map(outcome).collect())
}
