//! Lets one change at a time be made to a path.
//!
//! Invariant: a plan is acted on only if no change to its paths has ended since planning began.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// Paths share this many locks, which also bounds the descriptors that unfinished changes hold.
const LOCKS: usize = 128;

pub struct Locks {
    /// Each holds the count of `changes` at the end of the last change made under it.
    locks: Vec<Arc<Mutex<u64>>>,
    changes: Arc<AtomicU64>,
    hasher: RandomState,
}

pub struct Locked {
    indexes: BTreeSet<usize>,
    guards: Vec<OwnedMutexGuard<u64>>,
    changes: Arc<AtomicU64>,
}

impl Locks {
    pub fn new() -> Self {
        Self {
            locks: (0..LOCKS).map(|_| Arc::default()).collect(),
            changes: Arc::default(),
            hasher: RandomState::new(),
        }
    }

    /// How many changes have ended.
    pub fn changes(&self) -> u64 {
        self.changes.load(SeqCst)
    }

    pub fn indexes(&self, paths: &[PathBuf]) -> BTreeSet<usize> {
        paths.iter().map(|path| self.hasher.hash_one(path) as usize % LOCKS).collect()
    }

    /// Gives none if a lock is taken, or has seen a change since there had been `changes`.
    pub fn lock_unchanged(&self, indexes: &BTreeSet<usize>, changes: u64) -> Option<Locked> {
        let lock = |&index: &usize| self.locks[index].clone().try_lock_owned().ok().filter(|last| **last <= changes);
        let guards = indexes.iter().map(lock).collect::<Option<_>>()?;
        Some(Locked { indexes: indexes.clone(), guards, changes: self.changes.clone() })
    }

    pub async fn lock(&self, indexes: BTreeSet<usize>) -> Locked {
        let mut guards = Vec::new();
        for &index in &indexes {
            guards.push(self.locks[index].clone().lock_owned().await);
        }
        Locked { indexes, guards, changes: self.changes.clone() }
    }
}

impl Locked {
    pub fn is_for(&self, indexes: &BTreeSet<usize>) -> bool {
        self.indexes == *indexes
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let changes = self.changes.fetch_add(1, SeqCst) + 1;
        self.guards.iter_mut().for_each(|last| **last = changes);
    }
}
