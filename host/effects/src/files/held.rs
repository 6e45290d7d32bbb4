//! The files that sandboxes have open.
//!
//! Invariant: this is a cache of bounded size. A file that is not here is opened again by its path.

use std::{
    collections::HashMap,
    fs::File,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use cap_std::fs::Metadata;
use parking_lot::Mutex;
use plane_graph::file::Handle;

use super::{lookup::id, place::Place};

/// For all sandboxes together.
const MOST_HELD: usize = 256;

#[derive(Clone)]
pub struct OpenFile {
    pub file: Arc<File>,
    pub real: PathBuf,
    pub writable: bool,
}

struct Entry {
    open: OpenFile,
    /// As the guest names it.
    path: String,
    last_used: u64,
    /// The sandbox has removed one of its names.
    lost_name: bool,
}

impl Entry {
    /// Such a file cannot be opened again, so it is the last to be closed.
    fn is_nameless(&self) -> bool {
        self.lost_name || self.open.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }
}

#[derive(Default)]
pub struct Held {
    /// By session and handle.
    entries: Mutex<HashMap<(u64, u32), Entry>>,
    counter: AtomicU64,
}

impl Held {
    pub fn session(self: &Arc<Self>) -> Arc<Handles> {
        Arc::new(Handles { held: self.clone(), session: self.tick() })
    }

    fn tick(&self) -> u64 {
        self.counter.fetch_add(1, Relaxed)
    }
}

/// One sandbox's share of [`Held`].
pub struct Handles {
    held: Arc<Held>,
    session: u64,
}

impl Handles {
    pub fn get(&self, handle: &Handle) -> Option<OpenFile> {
        let mut entries = self.held.entries.lock();
        // A replay opens nothing, so the number may have passed to another file unseen.
        let entry = entries.get_mut(&(self.session, handle.number));
        let entry = entry.filter(|entry| entry.path == handle.path || (handle.removed && entry.is_nameless()))?;
        entry.last_used = self.held.tick();
        Some(entry.open.clone())
    }

    pub fn keep(&self, handle: &Handle, open: OpenFile) {
        let entry = Entry { open, path: handle.path.clone(), last_used: self.held.tick(), lost_name: false };
        let mut entries = self.held.entries.lock();
        entries.insert((self.session, handle.number), entry);
        if entries.len() > MOST_HELD {
            let mut by_age: Vec<_> = entries.iter().collect();
            by_age.sort_unstable_by_key(|(_, entry)| entry.last_used);
            let key = *by_age.iter().find(|(_, entry)| !entry.is_nameless()).unwrap_or(&by_age[0]).0;
            entries.remove(&key);
        }
    }

    /// The name is about to go. A file that has others, or that an overlay hides, would not show it.
    pub fn keep_past_name(&self, place: &Place) {
        let Some(doomed) = place.found.as_ref().map(id) else { return };
        for (_, entry) in self.held.entries.lock().iter_mut().filter(|((session, _), _)| *session == self.session) {
            entry.lost_name |= entry.open.real == place.real
                || Metadata::from_file(&entry.open.file).is_ok_and(|held| id(&held) == doomed);
        }
    }

    pub fn holds_nameless(&self) -> bool {
        self.held.entries.lock().iter().any(|((session, _), entry)| *session == self.session && entry.is_nameless())
    }

    pub fn forget(&self, handle: &Handle) {
        self.held.entries.lock().remove(&(self.session, handle.number));
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        self.held.entries.lock().retain(|(session, _), _| *session != self.session);
    }
}
