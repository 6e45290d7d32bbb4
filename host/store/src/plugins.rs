//! What both back ends know about keeping plugins.
//!
//! Invariant: a plugin is deleted only when no run pins it, no document lists it, and each `put` of
//! it has been followed by one of those. Checked by `purge_spares_plugins_that_are_needed`.

use std::collections::HashMap;

use parking_lot::Mutex;
use plane_graph::{Digest, source};

use crate::Commit;

/// The plugins that this process has put.
#[derive(Default)]
pub struct Holds(Mutex<HashMap<Digest, Hold>>);

#[derive(Default)]
struct Hold {
    /// Puts whose run or document has yet to come.
    open: u64,
    stored: bool,
}

impl Holds {
    /// Whether the plugin is known to be stored.
    pub fn take(&self, digest: Digest) -> bool {
        let mut holds = self.0.lock();
        let hold = holds.entry(digest).or_default();
        hold.open += 1;
        hold.stored
    }

    pub fn note_stored(&self, digest: Digest) {
        self.0.lock().entry(digest).and_modify(|hold| hold.stored = true);
    }

    pub fn release(&self, digests: &[Digest]) {
        for &digest in digests {
            self.0.lock().entry(digest).and_modify(|hold| hold.open = hold.open.saturating_sub(1));
        }
    }

    /// Whether the plugin may be deleted. If so, the next `put` writes it again.
    pub fn give_up(&self, digest: Digest) -> bool {
        let mut holds = self.0.lock();
        let is_free = holds.get(&digest).is_none_or(|hold| hold.open == 0);
        if is_free {
            holds.remove(&digest);
        }
        is_free
    }

    /// Gives up all that may be deleted, and lists the rest.
    pub fn give_up_unneeded(&self) -> Vec<Digest> {
        let mut holds = self.0.lock();
        holds.retain(|_, hold| hold.open > 0);
        holds.keys().copied().collect()
    }

    /// For when another process may have deleted any of them.
    pub fn doubt_all(&self) {
        self.0.lock().values_mut().for_each(|hold| hold.stored = false);
    }
}

/// The puts that a commit follows. A child run pins its parent's plugin, which nobody has put for it.
pub fn awaited_by(commit: &Commit) -> Vec<Digest> {
    if commit.summary.parent.is_none() { commit.pins.clone() } else { Vec::new() }
}

/// A plugin's interpreter with its key, and the rest. An interpreter gets a row of its own, so that
/// an edit to a plugin's source costs only that source.
pub fn split(wasm: &[u8]) -> (Option<(Digest, &[u8])>, &[u8]) {
    match source::interpreter(wasm) {
        // Hashed twice, so that this row is never also some plugin's own.
        Some(start) => (Some((Digest::of(&Digest::of(start).0), start)), &wasm[start.len()..]),
        None => (None, wasm),
    }
}
