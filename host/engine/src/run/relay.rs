//! Runs a node's only new child on the parent's own task, for as long as the child need not wait.
//!
//! A task each would move a chain of brief steps from core to core, which costs more than the steps.
//!
//! Invariant: a child gets one poll here and then, unless it has ended, a task of its own. So it never depends on
//! its parent's task.

use std::{cell::Cell, future::poll_fn, task::Context, task::Poll};

use futures::future::BoxFuture;

type Work = BoxFuture<'static, ()>;

/// What the work that is being polled has started.
enum Started {
    Nothing,
    One(Work),
    /// Each has a task, in the order in which they came.
    Several,
}

tokio::task_local! {
    static STARTED: Cell<Started>;
}

pub fn start(work: Work) {
    match STARTED.try_with(|started| started.replace(Started::Several)) {
        Ok(Started::Nothing) => STARTED.with(|started| started.set(Started::One(work))),
        Ok(Started::One(first)) => [first, work].into_iter().for_each(spawn),
        Ok(Started::Several) | Err(_) => spawn(work),
    }
}

/// Each round takes from the task's budget, so tokio ends the loop when others are due.
fn spawn(mut own: Work) {
    tokio::spawn(poll_fn(move |context| {
        loop {
            let (progress, started) = poll(&mut own, context);
            let Some(mut child) = started else { return progress };
            if progress.is_ready() {
                own = child;
                continue;
            }
            let (progress, started) = poll(&mut child, context);
            let waiting = progress.is_pending().then_some(child);
            let has_ended = waiting.is_none();
            waiting.into_iter().chain(started).for_each(spawn);
            if !has_ended {
                return Poll::Pending;
            }
        }
    }));
}

fn poll(work: &mut Work, context: &mut Context) -> (Poll<()>, Option<Work>) {
    STARTED.sync_scope(Cell::new(Started::Nothing), || {
        let progress = work.as_mut().poll(context);
        match STARTED.with(|started| started.replace(Started::Several)) {
            Started::One(child) => (progress, Some(child)),
            Started::Nothing | Started::Several => (progress, None),
        }
    })
}
