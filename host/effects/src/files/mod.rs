//! Performs file calls within a node's grants.
//!
//! Invariant: checking a call changes nothing. It yields a reply, or else a change that is made
//! under a lock on its paths, is on disk when it returns, and can be repeated after a crash.

mod data;
mod entries;
mod error;
mod held;
mod homes;
mod locks;
mod lookup;
mod overlay;
mod place;
mod plan;
mod programs;
mod refusal;

use std::{path::PathBuf, sync::Arc};

use plane_graph::{
    Time,
    effect::{Class, EffectReply, Verdict},
    file::{FileCall, FileReply},
    grants::Grants,
    seam::{Acted, Attempt, Denial, Intent, Permit},
    value,
};

pub use self::overlay::Overlay;
use self::{
    error::Stop,
    held::{Handles, Held},
    homes::Homes,
    locks::{Locked, Locks},
    plan::{Change, Earlier, Plan, Planner},
};

/// The file systems of one host.
pub struct Files {
    shared: Arc<Shared>,
    held: Arc<Held>,
}

struct Shared {
    homes: Homes,
    locks: Locks,
    /// Held while an overlay takes a path over.
    taking: parking_lot::Mutex<()>,
    /// When each directory that a program was given was last found to hold no home.
    homeless: parking_lot::Mutex<std::collections::HashMap<PathBuf, std::time::Instant>>,
}

impl Files {
    /// No guest reaches the `protected` directories, whatever it is granted.
    pub fn new(protected: Vec<PathBuf>) -> Self {
        let (homes, locks) = (Homes::new(&protected), Locks::new());
        let shared = Shared { homes, locks, taking: Default::default(), homeless: Default::default() };
        Self { shared: Arc::new(shared), held: Arc::default() }
    }

    pub fn session(&self) -> FileSession {
        FileSession { shared: self.shared.clone(), handles: self.held.session(), overlay: None }
    }
}

/// One sandbox's use of files. Dropping it closes what it has open.
pub struct FileSession {
    shared: Arc<Shared>,
    handles: Arc<Handles>,
    overlay: Option<Overlay>,
}

impl FileSession {
    /// Given an overlay, it makes every change there.
    #[must_use]
    pub fn behind(self, overlay: Option<Overlay>) -> Self {
        Self { overlay, ..self }
    }

    /// Whether the overlay differs from the disk in what `call` would read.
    pub async fn has_changed(&self, call: &FileCall, grants: &Grants) -> bool {
        let (planner, call) = (self.planner(grants, Time::default(), None), call.clone());
        blocking(move || call.paths().into_iter().any(|path| planner.has_changed(path))).await
    }

    fn planner(&self, grants: &Grants, now: Time, earlier: Option<Earlier>) -> Planner {
        Planner {
            shared: self.shared.clone(),
            handles: self.handles.clone(),
            overlay: self.overlay.clone(),
            met_overlay: Default::default(),
            grants: grants.files.clone(),
            now,
            earlier,
        }
    }

    /// Whether it holds a removed file, which another session could not open.
    pub fn holds_open(&self) -> bool {
        self.handles.holds_nameless()
    }

    pub async fn check(&self, call: &FileCall, attempt: &Attempt<'_>) -> Result<Permit, Denial> {
        let noted = attempt.earlier.as_ref().and_then(|earlier| value::decode(&earlier.prior).ok());
        let (prior, plain): (Option<u64>, Vec<String>) = noted.unwrap_or_default();
        let earlier = attempt.earlier.as_ref().map(|_| Earlier { prior });
        let now = attempt.earlier.as_ref().map_or(attempt.now, |earlier| earlier.time);
        let planner = Arc::new(self.planner(attempt.grants, now, earlier));
        let (locks, mut locked) = (&self.shared.locks, None::<Locked>);
        // A plan tells which paths to lock. If another change came between, it is made again under the locks.
        loop {
            let (planner, call, changes) = (planner.clone(), by_plain_paths(call, &plain), locks.changes());
            let change = match blocking(move || planner.plan(call)).await {
                Ok(Plan::Change(change)) => change,
                Ok(Plan::Reply { reply, ask, digest_only }) => return Ok(replying(reply, ask, digest_only)),
                Err(Stop::Error(error)) => return Ok(replying(FileReply::Error(error), false, false)),
                Err(Stop::Refused(failure)) => return Err(Denial::Refused(failure)),
            };
            let needed = locks.indexes(&change.paths);
            let held = locked.take().filter(|locked| locked.is_for(&needed));
            if let Some(locked) = held.or_else(|| locks.lock_unchanged(&needed, changes)) {
                return Ok(changing(if plain.is_empty() { change } else { Change { plain, ..change } }, locked));
            }
            drop(change);
            locked = Some(locks.lock(needed).await);
        }
    }
}

/// An earlier attempt may have moved or removed a link that the call's own paths pass through.
fn by_plain_paths(call: &FileCall, plain: &[String]) -> FileCall {
    match (call, plain) {
        (FileCall::RemoveFile { .. }, [path]) => FileCall::RemoveFile { path: path.clone() },
        (FileCall::RemoveDirectory { .. }, [path]) => FileCall::RemoveDirectory { path: path.clone() },
        (FileCall::Rename { .. }, [from, to]) => FileCall::Rename { from: from.clone(), to: to.clone() },
        _ => call.clone(),
    }
}

fn replying(reply: FileReply, ask: bool, digest_only: bool) -> Permit {
    Permit { intent: None, ask, digest_only, action: Box::pin(std::future::ready(acted(reply))) }
}

fn changing(change: Change, locked: Locked) -> Permit {
    let Change { ask, disk_bytes, prior, plain, act, .. } = change;
    let intent = Intent { class: Class::Idempotent, disk_bytes, prior: value::encode(&(prior, &plain)) };
    let action = blocking(move || {
        // The thread holds the locks, because it goes on even if the action is dropped.
        let _locked = locked;
        acted(match act() {
            Ok(_) if !plain.is_empty() => FileReply::DoneAt(plain),
            Ok(reply) => reply,
            Err(error) => FileReply::Error(error::code(&error)),
        })
    });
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
