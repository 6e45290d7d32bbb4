//! Performs file calls within a node's grants.
//!
//! Invariant: checking a call changes nothing. It yields a reply, or else a change that is made
//! under a lock on its paths, is on disk when it returns, and can be repeated after a crash.

mod data;
mod entries;
mod error;
mod held;
mod homes;
mod lookup;
mod place;
mod plan;
mod refusal;

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
    path::PathBuf,
    sync::Arc,
};

use plane_graph::{
    effect::{Class, EffectReply, Verdict},
    file::{FileCall, FileReply},
    seam::{Acted, Attempt, Denial, Intent, Permit},
    value,
};
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::{
    error::Stop,
    held::{Handles, Held},
    homes::Homes,
    plan::{Change, Earlier, Plan, Planner},
};

/// Paths share this many locks, which also bounds the descriptors that unfinished changes hold.
const LOCKS: usize = 128;

/// The file systems of one host.
pub struct Files {
    shared: Arc<Shared>,
    held: Arc<Held>,
}

struct Shared {
    homes: Homes,
    locks: Vec<Arc<Mutex<()>>>,
    hasher: RandomState,
}

impl Files {
    /// No guest reaches the `protected` directories, whatever it is granted.
    pub fn new(protected: Vec<PathBuf>) -> Self {
        let locks = (0..LOCKS).map(|_| Arc::default()).collect();
        let shared = Shared { homes: Homes::new(&protected), locks, hasher: RandomState::new() };
        Self { shared: Arc::new(shared), held: Arc::default() }
    }

    pub fn session(&self) -> FileSession {
        FileSession { shared: self.shared.clone(), handles: self.held.session() }
    }
}

/// One sandbox's use of files. Dropping it closes what it has open.
pub struct FileSession {
    shared: Arc<Shared>,
    handles: Arc<Handles>,
}

impl FileSession {
    /// Whether it holds a removed file, which another session could not open.
    pub fn holds_open(&self) -> bool {
        self.handles.holds_nameless()
    }

    pub async fn check(&self, call: &FileCall, attempt: &Attempt<'_>) -> Result<Permit, Denial> {
        let earlier = (attempt.earlier.as_ref())
            .map(|earlier| Earlier { prior: value::decode(&earlier.prior).unwrap_or_default() });
        let planner = Arc::new(Planner {
            shared: self.shared.clone(),
            handles: self.handles.clone(),
            grants: attempt.grants.files.clone(),
            now: attempt.earlier.as_ref().map_or(attempt.now, |earlier| earlier.time),
            earlier,
        });
        let (mut locked, mut guards) = (BTreeSet::new(), Vec::new());
        // A plan tells which paths to lock, and holds only if it was made under those locks.
        loop {
            let (planner, call) = (planner.clone(), call.clone());
            let change = match blocking(move || planner.plan(call)).await {
                Ok(Plan::Change(change)) => change,
                Ok(Plan::Reply { reply, ask, digest_only }) => return Ok(replying(reply, ask, digest_only)),
                Err(Stop::Error(error)) => return Ok(replying(FileReply::Error(error), false, false)),
                Err(Stop::Refused(failure)) => return Err(Denial::Refused(failure)),
            };
            let lock_of = |path| self.shared.hasher.hash_one(path) as usize % LOCKS;
            let needed: BTreeSet<usize> = change.paths.iter().map(lock_of).collect();
            if needed == locked {
                return Ok(changing(change, guards));
            }
            drop(change);
            guards.clear();
            for &lock in &needed {
                guards.push(self.shared.locks[lock].clone().lock_owned().await);
            }
            locked = needed;
        }
    }
}

fn replying(reply: FileReply, ask: bool, digest_only: bool) -> Permit {
    Permit { intent: None, ask, digest_only, action: Box::pin(std::future::ready(acted(reply))) }
}

fn changing(change: Change, guards: Vec<OwnedMutexGuard<()>>) -> Permit {
    let Change { ask, disk_bytes, prior, act, .. } = change;
    let action = blocking(move || {
        // The thread holds the locks, because it goes on even if the action is dropped.
        let _guards = guards;
        acted(act().unwrap_or_else(|error| FileReply::Error(error::code(&error))))
    });
    let intent = Intent { class: Class::Idempotent, disk_bytes, prior: value::encode(&prior) };
    Permit { intent: Some(intent), ask, digest_only: false, action: Box::pin(action) }
}

fn acted(reply: FileReply) -> Acted {
    let verdict = if matches!(reply, FileReply::Error(_)) { Verdict::NotApplied } else { Verdict::Applied };
    Acted::Replied(EffectReply::File(reply), verdict)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and no reply is the truthful one.
        Err(Err(_)) => std::future::pending().await,
    }
}
