//! A runtime whose store is shared: where runs go, and what it keeps in step with other machines.
//!
//! Invariant: no secret's value and no private key enters the store, so a run that may go to another
//! machine is supplied with nothing here.

mod location;
mod relocate;
mod roster;
mod shelf;
mod worker;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

pub use location::SharedStore;
use parking_lot::Mutex;
use plane_effects::SharedGate;
use plane_engine::{MACHINE_MARK, QUEUE_LABEL, are_local, queue_for};
use plane_graph::{Failure, Seq, grants::Grants, text::shorten};
use plane_store::{Backend, DEFAULT_QUEUE, Fleet as _, Member, Notice, Postgres, Sqlite};
pub use relocate::{Moved, move_store};
pub use roster::{IsServed, ListWorkers, QueueRow, Roster, WorkerRow};
pub use shelf::SyncPacks;
pub(crate) use shelf::sync as sync_packs;
pub use worker::Worker;

use crate::{
    Home, Runtime, Tenure,
    api::Start,
    runtime::{blocking, complain},
};

/// How long a queue that was seen to have a worker is taken to have one.
const SERVED_FOR: Duration = Duration::from_secs(1);
const FORGET_EVERY: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What a runtime takes on in a fleet. By default, only the runs that must stay on its machine.
#[derive(Clone, Debug)]
pub struct Duty {
    /// By default, the host's name and the process id.
    pub name: Option<String>,
    pub queues: Vec<String>,
    /// How many runs it has at work at once. With 0 it claims none, and stands in for no worker.
    pub most: usize,
    pub lease: Duration,
}

impl Default for Duty {
    fn default() -> Self {
        Self { name: None, queues: Vec::new(), most: 256, lease: Member::USUAL_LEASE }
    }
}

pub fn check_queue(name: &str) -> Result<(), Failure> {
    const LONGEST: usize = 64;
    let own = name.strip_prefix(MACHINE_MARK).unwrap_or(name);
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c);
    if (1..=LONGEST).contains(&own.len()) && own.chars().all(is_plain) {
        return Ok(());
    }
    Err(Failure::invalid(format!("`{}` cannot name a queue", shorten(name, 80)))
        .hint(format!("use at most {LONGEST} small letters, digits, `-`, `_` and `.`")))
}

pub(crate) fn unshared() -> Failure {
    SharedStore::lacking("a worker or a serverless runtime needs a shared store")
}

impl Home {
    /// Joins the fleet of the shared store. The home's key tells its machine from the others.
    async fn join(&self, shared: &SharedStore, Duty { name, queues, most, lease }: Duty) -> Result<Postgres, Failure> {
        let host = || format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), std::process::id());
        let machine = format!("{MACHINE_MARK}{:.12}", self.key()?.public());
        let member = Member { name: name.unwrap_or_else(host), machine, queues, most, lease };
        let store = Postgres::open(&shared.address, member.clone()).await?;
        if !store.is_restored().await? {
            return Ok(store);
        }
        let store = Arc::new(store);
        let holding = async {
            let live = crate::upkeep::hold_back(store.clone(), &member.name).await?.len();
            complain(format_args!(
                "the store comes from a dump: tokens are revoked, and the writes of {live} runs wait"
            ));
            Ok::<_, Failure>(())
        };
        let held = store.after_restore(holding).await;
        store.leave().await;
        held?;
        Ok(Postgres::open(&shared.address, member).await?)
    }

    pub(crate) async fn open_store(self, duty: Duty) -> Result<Arc<dyn Backend>, Failure> {
        if let Some(shared) = self.shared_store() {
            return Ok(Arc::new(self.join(shared, duty).await?));
        }
        Ok(Arc::new(blocking(move || Ok(Sqlite::open(self.store())?)).await?))
    }
}

/// Holds the limits on hosts for all members together.
pub(crate) fn host_gate(store: Arc<dyn Backend>) -> SharedGate {
    Box::new(move |origin, most, interval| {
        let store = store.clone();
        Box::pin(async move { Some(store.fleet()?.enter(&format!("host {origin}"), most, interval).await) })
    })
}

/// The queues that had workers, when they were last looked at.
#[derive(Default)]
pub(crate) struct Served(Mutex<Option<(Instant, Vec<String>)>>);

impl Runtime {
    /// One that only serves a fleet, and so takes no lock on its home.
    pub(crate) async fn open_member(home: Home, program: PathBuf, duty: Duty) -> Result<Arc<Self>, Failure> {
        home.shared_store().ok_or_else(unshared)?;
        Self::open(home, program, Tenure::Service, duty).await
    }

    async fn is_served(&self, queue: &str) -> Result<bool, Failure> {
        let Some(fleet) = self.engine.fleet() else { return Ok(true) };
        let has = |(when, queues): &(Instant, Vec<String>)| {
            when.elapsed() < SERVED_FOR && queues.iter().any(|it| it == queue)
        };
        if self.served.0.lock().as_ref().is_some_and(has) {
            return Ok(true);
        }
        let members = fleet.members().await?.into_iter().map(|row| row.member);
        let queues = members.flat_map(|member| member.queues.into_iter().chain([member.machine])).collect();
        Ok(has(self.served.0.lock().insert((Instant::now(), queues))))
    }

    /// For a start whose caller waits, and names no queue. It stays on this machine if it reads the
    /// caller's input, or if there is no worker to take it.
    pub(crate) async fn place_awaited(&self, start: &mut Start, reads_input: bool) -> Result<(), Failure> {
        let member = self.engine.fleet().map(|fleet| fleet.member()).filter(|member| member.most > 0);
        if let Some(member) = member.filter(|_| !start.labels.contains_key(QUEUE_LABEL))
            && (reads_input || !self.is_served(DEFAULT_QUEUE).await?)
        {
            start.labels.insert(QUEUE_LABEL.into(), member.machine.clone());
        }
        Ok(())
    }

    /// Whether a new run is sure to stay on this machine.
    pub(crate) fn keeps(&self, grants: &Grants, labels: &BTreeMap<String, String>) -> Result<bool, Failure> {
        let Some(machine) = self.engine.fleet().map(|fleet| &fleet.member().machine) else { return Ok(true) };
        labels.get(QUEUE_LABEL).map_or(Ok(()), |queue| check_queue(queue))?;
        match labels.get(QUEUE_LABEL).filter(|queue| queue.starts_with(MACHINE_MARK) && *queue != machine) {
            Some(other) if are_local(grants) && !labels.contains_key(crate::hooks::LABEL) => Err(Failure::invalid(
                format!("{other} is another machine, and the run has files or programs of this one"),
            )
            .hint("start it from that machine, or leave out `--queue`")),
            Some(_) => Ok(false),
            None => Ok(queue_for(grants, labels, machine) == machine),
        }
    }

    /// Acts on what other members do, for as long as it is polled.
    pub(crate) async fn keep_in_step(self: Arc<Self>) {
        let Some(fleet) = self.engine.fleet() else { return };
        let (mut notices, mut news, mut lease) = (fleet.notices(), self.store.news(), fleet.lease());
        let documents = async {
            loop {
                let changed = match notices.recv().await.unwrap_or(Notice::Missed) {
                    Notice::Document(kind) => Some(kind),
                    Notice::Missed => None,
                    _ => continue,
                };
                self.schedules.reconsider();
                if changed.is_none_or(|kind| kind == shelf::KIND)
                    && let Err(failure) = sync_packs(&self.home, &*self.store).await
                {
                    complain(failure.context("cannot keep packs in step with the store"));
                }
            }
        };
        let other_runs = async {
            while news.changed().await.is_ok() {
                self.child_commits.send_replace(());
                self.commits.send_replace(());
            }
        };
        let health = async {
            let (mut was_held, mut term) = (true, lease.borrow().term);
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                // No request comes to a worker, which is when the file is read otherwise.
                _ = self.config();
                let now = *lease.borrow_and_update();
                let is_held = Instant::now() < now.until;
                match (std::mem::replace(&mut was_held, is_held), is_held) {
                    _ if std::mem::replace(&mut term, now.term) != now.term => {
                        complain("the lease was lost, and its runs went to others; carrying on with a new one");
                    }
                    (true, false) => complain("the lease cannot be renewed, so no effect starts until it is"),
                    (false, true) => complain("the lease is renewed"),
                    _ => {}
                }
            }
        };
        let forgetting = async {
            loop {
                tokio::time::sleep(FORGET_EVERY).await;
                self.forget_ended().await;
            }
        };
        tokio::join!(documents, other_runs, health, forgetting);
    }

    /// Drops what is held in memory for runs that have ended on other machines.
    async fn forget_ended(&self) {
        for runs in self.outside.remembered().chunks(1024) {
            let peeks = self.store.peek(runs.iter().map(|&run| (run, Seq::MAX)).collect()).await;
            for (&run, peek) in runs.iter().zip(peeks.unwrap_or_default()) {
                if peek.indexed.is_some_and(|indexed| indexed.summary.status.has_ended()) {
                    self.release(run);
                }
            }
        }
    }
}
