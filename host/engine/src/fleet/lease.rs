//! Keeps effects inside the lease under which their intents were committed.
//!
//! Invariant: an action is polled only while no other member can have taken its run over. A process
//! that is frozen between that check and its next system call can still send late, which is why a
//! doubt names the worker.

use std::{future::poll_fn, task::Poll, time::Instant};

use plane_graph::seam::{Acted, Action};
use plane_store::Lease;
use tokio::sync::watch;

use crate::Engine;

impl Engine {
    /// The name to record with an intent.
    pub(crate) fn worker_name(&self) -> Option<Box<str>> {
        self.fleet().map(|fleet| fleet.member().name.as_str().into())
    }

    /// Must be called before the action's intent is appended.
    pub(crate) fn within_lease(&self, mut action: Action) -> Action {
        let Some(mut lease) = self.fleet().map(|fleet| fleet.lease()) else { return action };
        let term = lease.borrow().term;
        Box::pin(async move {
            // Nothing has left yet, so a lease that is renewed late will do.
            _ = lease.wait_for(|lease| lease.term != term || Instant::now() < lease.until).await;
            let holds = |lease: &Lease| lease.term == term && Instant::now() < lease.until;
            let mut lapse = std::pin::pin!(lapse(lease.clone(), holds));
            // A process that thaws sees its timers fire late, so the time is read at each poll.
            poll_fn(|context| match holds(&{ *lease.borrow() }) && lapse.as_mut().poll(context).is_pending() {
                true => action.as_mut().poll(context),
                false => Poll::Ready(Acted::CutOff),
            })
            .await
        })
    }
}

async fn lapse(lease: watch::Receiver<Lease>, holds: impl Fn(&Lease) -> bool) {
    loop {
        let now = *lease.borrow();
        if !holds(&now) {
            return;
        }
        tokio::time::sleep_until(now.until.into()).await;
    }
}
