//! The one thread that writes. Whatever waits for it shares a transaction, and so a sync.
//!
//! Invariant: a write is answered only after its transaction has ended, and fails only for a reason
//! that it would also have met alone. Checked by `a_failing_commit_spares_the_others`.

use std::thread::{self, JoinHandle};

use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use crate::StoreError;

const QUEUE: usize = 1024;

pub struct Writer {
    // Fields are dropped in order: closing the queue ends the thread.
    queue: mpsc::Sender<Task>,
    _thread: Joined,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

enum Task {
    Shared(Box<dyn Write>),
    Alone(Box<dyn FnOnce(&Connection) + Send>),
}

trait Write: Send {
    /// An error means that the transaction may hold a part of this write.
    fn apply(&mut self, db: &Connection) -> Result<(), StoreError>;

    fn answer(self: Box<Self>, transaction: Result<(), StoreError>);
}

struct Waiting<F, T> {
    change: F,
    outcome: Result<T, StoreError>,
    reply: oneshot::Sender<Result<T, StoreError>>,
}

impl<F: Fn(&Connection) -> Result<T, StoreError> + Send, T: Send> Write for Waiting<F, T> {
    fn apply(&mut self, db: &Connection) -> Result<(), StoreError> {
        self.outcome = (self.change)(db);
        match &self.outcome {
            Ok(_) | Err(StoreError::Fenced) => Ok(()),
            Err(error) => Err(error.clone()),
        }
    }

    fn answer(self: Box<Self>, transaction: Result<(), StoreError>) {
        let _ = self.reply.send(transaction.and(self.outcome));
    }
}

impl Writer {
    pub fn start(db: Connection) -> Result<Self, StoreError> {
        let (queue, tasks) = mpsc::channel(QUEUE);
        let thread = thread::Builder::new().name("store".into()).spawn(move || serve(&db, tasks));
        let thread = thread.map_err(|error| StoreError::Other(error.to_string()))?;
        Ok(Self { queue, _thread: Joined(Some(thread)) })
    }

    /// Makes `change` in a transaction. It may be tried twice, and may give [`StoreError::Fenced`]
    /// only before it has written anything.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl Fn(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.ask(|reply| Task::Shared(Box::new(Waiting { change, outcome: Err(stopped()), reply }))).await
    }

    /// Does `work` between transactions.
    pub async fn alone(&self, work: fn(&Connection) -> Result<(), StoreError>) -> Result<(), StoreError> {
        self.ask(|reply| Task::Alone(Box::new(move |db| drop(reply.send(work(db)))))).await
    }

    async fn ask<T>(&self, task: impl FnOnce(oneshot::Sender<Result<T, StoreError>>) -> Task) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.queue.send(task(reply)).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

fn stopped() -> StoreError {
    StoreError::Other("its writer has stopped".into())
}

fn serve(db: &Connection, mut queue: mpsc::Receiver<Task>) {
    let (mut tasks, mut group) = (Vec::new(), Vec::new());
    while queue.blocking_recv_many(&mut tasks, QUEUE) > 0 {
        for task in tasks.drain(..) {
            match task {
                Task::Shared(write) => group.push(write),
                Task::Alone(work) => {
                    commit(db, &mut group);
                    work(db);
                }
            }
        }
        commit(db, &mut group);
    }
}

/// Failures are rare, so trying each write again alone costs less than a savepoint around every one.
fn commit(db: &Connection, group: &mut Vec<Box<dyn Write>>) {
    if group.len() > 1 && transact(db, group).is_ok() {
        group.drain(..).for_each(|write| write.answer(Ok(())));
    }
    for mut write in group.drain(..) {
        let transaction = transact(db, std::slice::from_mut(&mut write));
        write.answer(transaction);
    }
}

fn transact(db: &Connection, writes: &mut [Box<dyn Write>]) -> Result<(), StoreError> {
    let run = |sql| Ok(db.prepare_cached(sql)?.execute([]).map(drop)?);
    let outcome = run("BEGIN IMMEDIATE")
        .and_then(|()| writes.iter_mut().try_for_each(|write| write.apply(db)))
        .and_then(|()| run("COMMIT"));
    // After some errors SQLite has rolled back already.
    if !db.is_autocommit() {
        run("ROLLBACK")?;
    }
    outcome
}
