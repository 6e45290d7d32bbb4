//! Works on one named run for a limited time, for a process that claims nothing by itself.
//!
//! Invariant: when it returns well, the run has been let go in a commit that holds all it did.

use std::{sync::Arc, time::Duration};

use plane_graph::{Failure, RunId};
use plane_store::Wake;
use tokio::time::{Instant, timeout_at};

use crate::Engine;

#[derive(Clone, Debug, PartialEq)]
pub enum Expanded {
    /// The member of this name has the run, and nothing was done.
    Elsewhere(String),
    LetGo {
        /// When the run next needs expanding. It is now if it has work left, or letters.
        wake: Wake,
        /// The runs that it has sent letters to, each once. They need expanding now.
        letters_to: Vec<RunId>,
    },
}

impl Engine {
    /// Claims a run of a shared store, whatever its queue, and works on it until it waits or ends, or
    /// until `deadline`. Writes that are under way by then get `patience` to end.
    pub async fn expand(&self, id: RunId, deadline: Instant, patience: Duration) -> Result<Expanded, Failure> {
        let fleet = self.fleet().ok_or_else(|| Failure::error("only the runs of a shared store can be expanded"))?;
        match self.0.crew.expanding.lock().entry(id) {
            std::collections::hash_map::Entry::Vacant(entry) => drop(entry.insert(Vec::new())),
            _ => return Ok(Expanded::Elsewhere(fleet.member().name.clone())),
        }
        // A caller that gives up half way must not leave the run at work.
        let engine = self.clone();
        let expanding = tokio::spawn(async move {
            let holder = engine.work_until(id, deadline, patience).await;
            let mut letters_to = engine.0.crew.expanding.lock().remove(&id).unwrap_or_default();
            if let Some(name) = holder? {
                return Ok(Expanded::Elsewhere(name));
            }
            letters_to.sort_unstable();
            letters_to.dedup();
            let wake = match engine.0.store.inbox(id).await?.is_empty() {
                true => engine.0.store.indexed(id).await?.map_or(Wake::Never, |indexed| indexed.wake),
                false => Wake::Now,
            };
            Ok(Expanded::LetGo { wake, letters_to })
        });
        expanding.await.map_err(|error| Failure::error(error.to_string()))?
    }

    /// Gives the name of the run's owner, if that is another member.
    async fn work_until(&self, id: RunId, deadline: Instant, patience: Duration) -> Result<Option<String>, Failure> {
        let open = loop {
            let open = match self.try_open(id).await? {
                Ok(open) => open,
                Err(holder) => return Ok(Some(holder.name)),
            };
            if open.lock().is_active() {
                break open;
            }
            let run = Arc::clone(&open);
            drop(open);
            run.unloaded().await;
        };
        let read = timeout_at(deadline, open.read_inbox()).await.unwrap_or(Ok(()));
        _ = timeout_at(deadline, open.quiet()).await;
        open.hand_over(patience).await.and(read).map(|()| None)
    }

    pub(crate) fn is_expanding(&self, run: RunId) -> bool {
        self.0.crew.expanding.lock().contains_key(&run)
    }

    /// Called once a letter is on disk.
    pub(crate) fn note_letter(&self, from: RunId, to: RunId) {
        match self.fleet() {
            // The store tells whichever member must know.
            Some(_) => self.0.crew.expanding.lock().get_mut(&from).into_iter().for_each(|sent| sent.push(to)),
            None => self.knock(to),
        }
    }
}
